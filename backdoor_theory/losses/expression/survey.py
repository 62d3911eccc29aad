"""Measures where each of several equal formulas is accurate, on a few hundred margins called probes."""

import math

import gmpy2
import numpy as np
from gmpy2 import mpfr
from numpy.typing import NDArray
from sympy import Expr

from backdoor_theory.losses.expression.algebra import centres
from backdoor_theory.losses.expression.functions import ON_ARRAYS, Horner, t
from backdoor_theory.losses.expression.intervals import Bounds, as_precise, as_ratio, tightest
from backdoor_theory.losses.expression.pieces import Piece
from backdoor_theory.losses.expression.series import Series
from backdoor_theory.losses.expression.tape import Tape

#: The precision at which formulas are examined, and the extra bits with which they run on precise numbers.
BITS, GUARD_BITS = 96, 40
GUARDED = 2.0 ** (GUARD_BITS - 8)  # the roundings that those bits absorb
#: A formula in doubles may be off by this many roundings. Interval arithmetic may overstate them this many times.
ROUNDINGS, PESSIMISM = 24, 4
#: The terms of a Taylor polynomial that stands in where every formula cancels.
TERMS = 40
#: This share of the error that no formula can avoid counts as one rounding.
UNAVOIDABLE = 1 / 16
#: The relative step by which the effect of rounding t is estimated.
STEP = 2.0**-36

# Distances from a centre: close together where losses bend and exponentials overflow, and ever sparser beyond. The
# odd factor fills every mantissa, so that no arithmetic on them is exact by luck.
_NEAR = 0.9876543210987654 * 2.0 ** np.r_[-32:-4:4, -4:11:0.5]
_FAR = 0.9876543210987654 * 2.0 ** np.r_[-np.geomspace(25, 1000, 8), np.geomspace(11, 1023, 28)]


def _probes(piece: Piece, places: list[Expr]) -> NDArray[np.float64]:
    """Doubles inside a piece, ascending, crowded around its ends and around the given places."""
    ends = np.array([float(piece.low), float(piece.high)])
    around = np.unique(np.r_[np.array(places, float), ends])
    around = around[np.isfinite(around)]
    points = around[:, None] + np.r_[-_NEAR, _NEAR]
    nearest = abs(points[..., None] - around).argmin(axis=-1) == np.arange(len(around))[:, None]
    inner = np.nextafter(ends, ends[::-1])[np.isfinite(ends)]
    points = np.r_[points[nearest], -_FAR, _FAR, inner, np.array(piece.seams, float)]
    return np.unique(points[(points > ends[0]) & (points < ends[1])])


class Survey:
    """Where each formula for one of L, L′ and L″ is accurate on a piece."""

    def __init__(self, piece: Piece, order: int, formulas: list[Expr]) -> None:
        self.piece, self.bounds, self.series = piece, Bounds(formulas), Series(piece.formula, order)
        places = list(dict.fromkeys([*piece.seams, *centres(piece.formula)]))
        self.probes = _probes(piece, places)
        with gmpy2.context(precision=BITS):
            measured = [self._measure(probe) for probe in self.probes.tolist()]
        self.values = [value for value, _, _ in measured]
        self._errors = np.array([error for _, error, _ in measured])
        lost = {formula: np.array([row[i] for _, _, row in measured]) for i, formula in enumerate(formulas)}
        # A formula that can lose many digits may match at a probe by luck, unless its value is out of range anyway.
        size = abs(np.array(self.values, float))
        most = np.where((size >= np.finfo(float).tiny) & (size < np.inf), PESSIMISM * ROUNDINGS, GUARDED)
        #: For each formula, at which probes it is accurate on precise numbers, and in doubles.
        self.precise = {formula: lost[formula] <= GUARDED for formula in formulas}
        self.double = {formula: (lost[formula] <= most) & self._matches(formula) for formula in formulas}
        for place in places:
            if not np.any(list(self.double.values()), axis=0)[abs(self.probes - float(place)) < 1].all():
                self._add_polynomial(place)

    def resolve(self, point: float | mpfr, bits: int) -> mpfr:
        """The value at any point of the piece, slowly. A 0/0 is filled in."""
        value = self.bounds.resolve(point, bits)
        for seam in (self.piece.low, *self.piece.seams) if gmpy2.is_nan(value) else ():
            if seam.is_Rational and point == as_ratio(seam) and (filled := self.series.coefficients(seam)):
                return as_precise(filled[0], bits)
        return value

    def _measure(self, probe: float) -> tuple[mpfr, float, list[float]]:
        """The value at a probe, the error that counts as one rounding, and how many roundings each formula loses."""
        each = self.bounds.each(probe, probe, BITS)
        value, high = tightest(each)
        if value != high and not high - value < abs(value) / 2**60:  # no formula has the digits of a double yet
            value = self.resolve(probe, 60)
        # The width of a formula's bounds, over the precision, is the size of the numbers whose rounding it suffers.
        widths = [0 if low == high else (high - low) * 2**BITS for low, high in each]
        narrowest = min((width for width in widths if not gmpy2.is_nan(width)), default=math.inf)
        size = self._unavoidable(probe, value, narrowest)
        return value, float(size) * np.finfo(float).eps, [float(width and width / size) for width in widths]

    def _unavoidable(self, probe: float, value: mpfr, narrowest: mpfr | float) -> mpfr:
        """The size of a number whose rounding is as large as the error that every formula must have at a probe."""
        if not value:
            return value
        size = abs(value) * (1 + abs(gmpy2.log(abs(value))) * UNAVOIDABLE)  # an exponential's argument is rounded
        if narrowest > ROUNDINGS * size:  # every formula cancels here, as near a zero, so allow for the rounding of t
            step = abs(probe) * STEP
            beside = probe + step if probe + step < float(self.piece.high) else probe - step
            sensitivity = abs(self.resolve(beside, 50) - value) / STEP  # about |t·f′(t)|
            size += min(narrowest / ROUNDINGS, sensitivity * UNAVOIDABLE, size / STEP)
        return size

    @np.errstate(all="ignore")
    def _matches(self, formula: Expr) -> NDArray[np.bool_]:
        """At which probes a formula in doubles comes close to the true value, without overflowing on the way."""
        [found], exact = Tape([formula]).bind(ON_ARRAYS, float)(self.probes), np.array(self.values, float)
        close = abs(found - exact) <= ROUNDINGS * self._errors + np.finfo(float).tiny
        return (found == exact) | (close & np.isfinite(found) & np.isfinite(exact))

    def _add_polynomial(self, place: Expr) -> None:
        if coefficients := self.series.coefficients(place, TERMS):
            polynomial = Horner(t - place, *reversed(coefficients))
            self.double[polynomial] = self._matches(polynomial) & (abs(self.probes - float(place)) < TERMS)
