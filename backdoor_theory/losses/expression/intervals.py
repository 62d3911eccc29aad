"""Bounds on formulas, by interval arithmetic with MPFR's directed rounding.

Flint's balls are not used here, as they lose the sign of a wide interval such as [1, 10³⁰⁰].
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial, reduce
from typing import TypeAlias

import gmpy2
import sympy
from gmpy2 import mpfr

from backdoor_theory.arithmetic import precise
from backdoor_theory.errors import ConvergenceError
from backdoor_theory.losses.expression.functions import ON_PRECISE
from backdoor_theory.losses.expression.tape import Tape

#: The lower and the upper end. Both are NaN where a formula may be undefined.
Interval = tuple[mpfr, mpfr]
Point: TypeAlias = float | mpfr | gmpy2.mpq

NAN, INF, ZERO = gmpy2.nan(), gmpy2.inf(), gmpy2.zero()
#: Near the ends of MPFR's range of exponents. Beyond these, a result counts as zero or infinite.
TINY, HUGE = gmpy2.exp2(-(2**29)), gmpy2.exp2(2**29)
#: The extra bits with which `Bounds.resolve` tries, in turn.
SPARE_BITS = (64, 256, 1024, 4096)


class Intervals:
    """The operations of a `Tape` on intervals, at one precision."""

    def __init__(self, bits: int) -> None:
        self.bits = bits
        self.down = down = gmpy2.context(precision=bits, round=gmpy2.RoundDown)
        self.up = up = gmpy2.context(precision=bits, round=gmpy2.RoundUp)
        self.operations: dict[str, Callable[..., Interval]] = {
            **{name: partial(self._rising, name) for name in ON_PRECISE},
            **{name: partial(self._even, name) for name in ("square", "cosh")},
            **{name: partial(self._wave, name) for name in ("sin", "cos")},
            **{name: partial(self._falling, name) for name in ("erfc", "Acot")},
            "+": lambda x, y: (down.add(x[0], y[0]), up.add(x[1], y[1])),
            "-": lambda x, y: (down.sub(x[0], y[1]), up.sub(x[1], y[0])),
            "*": lambda x, y: _corners(down.mul, up.mul, x, y),
            "/": lambda x, y: _corners(down.div, up.div, x, y) if y[0] > 0 or y[1] < 0 else (NAN, NAN),
            "**": lambda x, p: _corners(down.pow, up.pow, x, p) if x[0] >= 0 else (NAN, NAN),
            "sqrt": lambda x: self._rising("sqrt", x) if x[0] >= 0 else (NAN, NAN),
            "log": lambda x: self._rising("log", x) if x[0] > 0 else (NAN, NAN),
            "Log1p": lambda x: self._rising("Log1p", x) if x[0] > -1 else (NAN, NAN),
            "Share": lambda x: (min(x[0], ZERO), max(x[1], ZERO)) if x[0] > -1 else (NAN, NAN),
            "Excess": lambda x: self._widened(self._falling("Excess", x)),
        }

    def between(self, low: Point, high: Point) -> Interval:
        return mpfr(low, 0, self.down), mpfr(high, 0, self.up)

    def constant(self, value: sympy.Expr) -> Interval:
        if value.is_Rational:
            return self.between(*[as_ratio(value)] * 2)
        number = as_precise(value, self.bits + 32)
        return self._widened(self.between(min(number, HUGE), max(number, -HUGE)))

    def _rising(self, name: str, x: Interval) -> Interval:
        with gmpy2.context(self.down):
            low = ON_PRECISE[name](x[0])
        with gmpy2.context(self.up):
            return low, ON_PRECISE[name](x[1])

    def _falling(self, name: str, x: Interval) -> Interval:
        return self._rising(name, (x[1], x[0]))

    def _even(self, name: str, x: Interval) -> Interval:
        if x[0] < 0 < x[1]:
            return self._rising(name, (ZERO, max(self.up.minus(x[0]), x[1])))
        return self._falling(name, x) if x[0] < 0 else self._rising(name, x)

    def _wave(self, name: str, x: Interval) -> Interval:
        """The value at one end, and a slope of at most 1."""
        (low, high), width = self._rising(name, (x[0], x[0])), self.up.sub(x[1], x[0])
        if gmpy2.is_nan(width):
            return NAN, NAN
        return self.down.maxnum(self.down.sub(low, width), -1), self.up.minnum(self.up.add(high, width), 1)

    def _widened(self, x: Interval) -> Interval:
        """For bounds that were rounded from a few more bits, and so may be wrong by one unit in the last place."""
        return self.down.sub(x[0], TINY), self.up.add(x[1], TINY)


def _corners(down: Callable, up: Callable, x: Interval, y: Interval) -> Interval:
    """A corner such as 0·∞ is NaN, and the other corners then span the result."""
    lows = [value for a in x for b in y if (value := down(a, b)) == value]
    highs = [value for a in x for b in y if (value := up(a, b)) == value]
    return min(lows, default=NAN), max(highs, default=NAN)


def as_precise(number: sympy.Expr, bits: int) -> mpfr:
    with gmpy2.context(precision=bits):
        return precise(number if number.is_Rational else number.evalf(bits // 3 + 2, maxn=2 * bits))[()]


def as_ratio(number: sympy.Expr) -> gmpy2.mpq:
    """A sympy number as a ratio: exactly if it is rational, and otherwise to 1024 bits."""
    return gmpy2.mpq(int(number.p), int(number.q)) if number.is_Rational else gmpy2.mpq(as_precise(number, 1024))


def as_rational(number: Point) -> sympy.Rational:
    return sympy.Rational(*map(int, number.as_integer_ratio()))


def tightest(bounds: Sequence[Interval]) -> Interval:
    """What several bounds on one value have in common. This also checks the rewriting that they came from."""
    defined = [(low, high) for low, high in bounds if low <= high] or [(NAN, NAN)]
    low, high = reduce(lambda x, y: (max(x[0], y[0]), min(x[1], y[1])), defined)
    if low > high:
        raise ConvergenceError("two formulas for this loss disagree, which is a fault in backdoor-theory")
    return low, high


def _flush(x: mpfr) -> mpfr:
    """Zero for a number below `TINY` in size, and infinity for one above `HUGE`."""
    return ZERO if -TINY < x < TINY else INF if x > HUGE else -INF if x < -HUGE else x


class Bounds:
    """Bounds on one function, from several formulas that equal it wherever they are defined."""

    def __init__(self, formulas: Sequence[sympy.Expr]) -> None:
        self.formulas, self.tape = formulas, Tape(formulas)
        self._bound = lru_cache(16)(self._bind)

    def _bind(self, bits: int) -> Callable[[Point, Point], list[Interval]]:
        arithmetic = Intervals(bits)
        run = self.tape.bind(arithmetic.operations, arithmetic.constant)
        return lambda low, high: run(arithmetic.between(low, high))

    def each(self, low: Point, high: Point, bits: int) -> list[Interval]:
        """The bounds that each formula gives for t between `low` and `high`, with `_flush` at the ends of the range."""
        return [(_flush(lower), _flush(upper)) for lower, upper in self._bound(bits)(low, high)]

    def over(self, low: Point, high: Point, bits: int) -> Interval:
        """The tightest of those bounds, as they were computed."""
        return tightest(self._bound(bits)(low, high))

    def resolve(self, point: Point, bits: int) -> mpfr:
        """The value at `point` to `bits` bits, by raising the precision until the bounds meet.

        A value that the last of `SPARE_BITS` cannot tell from zero is zero. Any other that it cannot settle is NaN.
        """
        with gmpy2.context():
            for spare in SPARE_BITS:
                low, high = tightest(self.each(point, point, bits + spare))
                if low == high or high - low < abs(low) * gmpy2.exp2(-bits):
                    return low
            return ZERO if low <= 0 <= high and high - low < gmpy2.exp2(-spare // 2) else NAN
