"""Proves that a function keeps its sign between two points, or finds a point where it does not."""

import heapq
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import gmpy2
import sympy
from gmpy2 import mpq
from sympy import Expr

from backdoor_theory.losses.expression.forms import equal_forms
from backdoor_theory.losses.expression.intervals import TINY, Bounds, Interval, as_ratio, as_rational
from backdoor_theory.losses.expression.series import Series

#: A proof covers |t| ≤ REACH, which is every double, and comes within a relative distance GAP of the ends of a piece.
REACH, GAP = mpq(2) ** 1024, mpq(2) ** -900
#: The most cells that one proof examines.
MOST_CELLS = 3000


class Undecided(Exception):
    """A sign could be neither proved nor refuted. The argument is the margin nearest to zero that is still in doubt."""


@sympy.cacheit
def bounds_on(formula: Expr) -> Bounds:
    return Bounds(equal_forms(formula))


def inner_ends(low: Expr, high: Expr) -> tuple[mpq, mpq]:
    """Ratios just inside two exact ends, which may be infinite."""
    a, b = (int(sympy.sign(end)) * REACH if end.is_infinite else as_ratio(end) for end in (low, high))
    return a + GAP * max(1, abs(a)), b - GAP * max(1, abs(b))


def _middle(a: mpq, b: mpq) -> mpq:
    """A point that halves the orders of magnitude in a wide cell, and the length of any other."""
    if b - a < 4 * max(1, min(abs(a), abs(b))):
        return (a + b) / 2
    return mpq(math.sinh(sum(math.asinh(max(-1e308, min(end, 1e308))) for end in (a, b)) / 2))


def _plainest(a: mpq, b: mpq) -> sympy.Rational:
    """A simple fraction from `a` to `b` if there is one, as functions tend to vanish at those. Otherwise the middle."""
    middle = Fraction(*map(int, _middle(a, b).as_integer_ratio()))
    fractions = (middle.limit_denominator(limit) for limit in (1, 10**2, 10**4, 10**8))
    return sympy.Rational(next((fraction for fraction in fractions if a <= fraction <= b), middle))


def _bits(a: mpq, b: mpq, ends: Sequence[mpq]) -> int:
    """Enough bits to tell the ends of a cell from each other, and from those of its piece."""
    return 1024 if a in ends or b in ends or b - a < max(abs(a), abs(b)) / 2**40 else 128


def find_exception(
    bounds: Bounds, series: Series, sign: int, places: Sequence[Expr], *, strict: bool = False
) -> sympy.Rational | None:
    """A point at which a function has the opposite of `sign`, or is zero if `strict`. None proves that there is none.

    `places` holds the two ends of the range, and between them any further points at which to expand the function.
    The range is halved into cells, nearest to zero first, until `bounds` or `series` gives the sign on each.
    """
    first, *middle_places, last = places
    ends = inner_ends(first, last)
    exact = {as_ratio(place): place for place in middle_places}
    exact |= {end: place for end, place in zip(ends, (first, last), strict=True) if place.is_finite}
    cells = [_cell(*ends)] if ends[0] < ends[1] else []
    examined = 0
    while cells:
        _, a, b = heapq.heappop(cells)
        if (examined := examined + 1) > MOST_CELLS:
            raise Undecided(float(gmpy2.mpfr(min(max(a, 0), b))))
        bits = _bits(a, b, ends)
        least, most = _oriented(bounds.over(a, b, bits), sign)
        if least > 0 or (least > -TINY and (not strict or most - least < TINY)):
            continue

        # On this cell the function has the sign of leading·(t − point)^order. Only sides within the range count.
        point = next((place for at, place in exact.items() if a <= at <= b), _plainest(a, b))
        leading, order = series.sign(point, a, b)
        sides = [side for side, end in ((-1, first), (1, last)) if point != end]
        if strict and leading and order and len(sides) == 2:
            return point
        if all(leading * side**order == sign for side in sides):
            continue

        middle = _middle(a, b)
        if _oriented(bounds.over(middle, middle, bits), sign)[1] < -TINY:
            return as_rational(middle)
        heapq.heappush(cells, _cell(a, middle))
        heapq.heappush(cells, _cell(middle, b))
    return None


def _cell(a: mpq, b: mpq) -> tuple[mpq | int, mpq, mpq]:
    """A cell as an entry of the queue, which is ordered by the distance from zero."""
    return max(a, -b, 0), a, b


def _oriented(bounds: Interval, sign: int) -> Interval:
    """Bounds on `sign` times a function, from those on the function."""
    low, high = bounds
    return (low, high) if sign > 0 else (-high, -low)


def zero_between(formula: Expr, start: sympy.Rational, stop: sympy.Rational) -> Expr:
    """A zero of a formula that is not zero at `start`, and is zero or has the other sign at `stop`."""
    bounds, a, b = bounds_on(formula), as_ratio(start), as_ratio(stop)
    positive = bounds.resolve(a, 8) > 0
    while bounds.resolve(b, 8) != 0 and abs(b - a) > max(abs(a), GAP) / 2**100:
        middle = as_ratio(_plainest(*sorted([(3 * a + b) / 4, (a + 3 * b) / 4])))
        value = bounds.resolve(middle, 8)
        a, b = (middle, b) if value != 0 and (value > 0) == positive else (a, middle)
    return as_rational(b) if bounds.resolve(b, 8) == 0 else Crossing(formula, a, b)


class Crossing(sympy.AtomicExpr):
    """The exact number at which a formula changes sign between two close ratios. It evaluates to any precision."""

    is_number = is_real = is_commutative = True
    __slots__ = ("formula", "start", "stop")

    def __new__(cls, formula: Expr, start: mpq, stop: mpq) -> "Crossing":
        self = super().__new__(cls)
        self.formula, self.start, self.stop = formula, start, stop
        return self

    def _hashable_content(self) -> tuple[Expr, mpq, mpq]:
        return self.formula, self.start, self.stop

    __getnewargs__ = _hashable_content

    def _sympystr(self, printer: Any) -> str:
        return f"{self.evalf(15)}…"

    def _eval_evalf(self, bits: int) -> sympy.Float:
        zero = _narrow(self.formula, self.start, self.stop, 2 ** max(bits, 1024).bit_length())
        return sympy.Float(as_rational(zero), precision=bits)


@sympy.cacheit
def _narrow(formula: Expr, start: mpq, stop: mpq, bits: int) -> gmpy2.mpfr:
    """The zero to `bits` bits, by regula falsi. Each step gains as many bits as the first bracket has."""
    bounds = bounds_on(formula)
    with gmpy2.context(precision=bits + 64):
        fixed, x = gmpy2.mpfr(start), gmpy2.mpfr(stop)
        height = bounds.resolve(fixed, 128)
        for _ in range(bits // 64):
            value = bounds.over(x, x, 2 * bits)[0]
            x -= value * (x - fixed) / (value - height)
        return x
