"""Taylor series of a formula with certain remainders, in flint's balls.

They show the sign of a function whose terms cancel, or which touches zero, and they fill in a 0/0 such as t/(eᵗ − 1).
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import sympy
from flint import arb, arb_series
from gmpy2 import is_regular, mpq

from backdoor_theory.balls import ball, ball_precision
from backdoor_theory.losses.expression.functions import OPERATORS
from backdoor_theory.losses.expression.intervals import as_precise, as_ratio
from backdoor_theory.losses.expression.tape import Tape

#: A coefficient that this many bits cannot tell from zero counts as zero.
BITS, DIGITS = 1024, 280
TERMS = 16

ON_SERIES: dict[str, Callable[..., arb_series]] = OPERATORS | {
    **{name: getattr(arb_series, name) for name in ("exp", "log", "sqrt", "atan", "sin", "cos", "erf", "erfc")},
    "**": lambda x, p: (p * x.log()).exp(),
    "sinh": lambda x: (x.exp() - (-x).exp()) / 2,
    "cosh": lambda x: (x.exp() + (-x).exp()) / 2,
    "tanh": lambda x: 1 - 2 / ((2 * x).exp() + 1),
    "asinh": lambda x: (x + (1 + x * x).sqrt()).log(),
}


class Expansion(NamedTuple):
    """The Taylor coefficients of a function at one point, and bounds on them throughout a cell that holds the point."""

    point: arb_series
    cell: arb_series


def _apply(name: str, *operands: Expansion) -> Expansion:
    return Expansion(*(ON_SERIES[name](*series) for series in zip(*operands, strict=True)))


def _zeros(series: arb_series) -> int:
    """How many leading coefficients are zero."""
    return next((k for k in range(series.prec) if not (series[k].is_finite() and 0 in series[k])), series.prec)


def _divide(above: Expansion, below: Expansion) -> Expansion:
    """If both vanish to order k at the point c, both are first divided by (t − c)ᵏ.

    Throughout the cell, coefficient j of f/(t − c)ᵏ is an average of coefficient j + k of f.
    """
    k = min(_zeros(above.point), _zeros(below.point))
    shifted = [Expansion(*(arb_series(s.coeffs()[k:], prec=s.prec - k) for s in x)) for x in (above, below)]
    return _apply("/", *shifted)


def _constant(value: sympy.Expr) -> arb:
    if value.is_Rational:
        return ball(as_ratio(value))
    number = as_precise(value, BITS + 32)  # it is 0 or infinite if it is out of MPFR's range
    return ball(number) * arb(1, (1, -BITS)) if is_regular(number) else arb("nan")


class Series:
    """Expands the derivative of a formula of the given order."""

    def __init__(self, formula: sympy.Expr, order: int = 0) -> None:
        self._tape, self._order = Tape([sympy.together(formula, deep=True)]), order
        self._runs: dict[int, Callable[[Expansion], list[Expansion]]] = {}

    def _expand(self, point: arb, cell: arb, terms: int) -> Expansion | None:
        """None unless the formula is analytic throughout the cell, once each 0/0 at the point is filled in."""
        if terms not in self._runs:
            operations = {name: partial(_apply, name) for name in ON_SERIES} | {"/": _divide}
            self._runs[terms] = self._tape.bind(operations, lambda c: Expansion(*[arb_series([_constant(c)])] * 2))
        try:
            [expansion] = self._runs[terms](Expansion(arb_series([point, 1]), arb_series([cell, 1])))
        except (ValueError, ZeroDivisionError):  # a divisor may be zero
            return None
        for _ in range(self._order):
            expansion = Expansion(*(series.derivative() for series in expansion))
        return expansion if expansion.cell.prec and all(c.is_finite() for c in expansion.cell.coeffs()) else None

    def coefficients(self, point: sympy.Expr, terms: int = TERMS) -> list[sympy.Float]:
        """The first Taylor coefficients at `point`, or none if the formula is not analytic there."""
        with ball_precision(BITS, terms):
            expansion = self._expand(_constant(point), _constant(point), terms)
            found = [expansion.point[k] for k in range(expansion.point.prec)] if expansion else []
            return [sympy.Float("0" if 0 in c else c.mid().str(DIGITS, radius=False), DIGITS) for c in found]

    def sign(self, point: sympy.Expr, low: mpq, high: mpq) -> tuple[int, int]:
        """(s, k) such that the function has the sign of s·(t − point)ᵏ from `low` to `high`. If in doubt, s is 0."""
        with ball_precision(BITS, TERMS):
            centre = _constant(point)
            cell = centre.union(ball(low)).union(ball(high))
            if not (expansion := self._expand(centre, cell, TERMS)):
                return 0, 0
            last = expansion.cell.prec - 1
            k, quotient = min(_zeros(expansion.point), last), expansion.cell[last]
            for j in reversed(range(k, last)):
                quotient = expansion.point[j] + (cell - centre) * quotient
            return (quotient > 0) - (quotient < 0), k
