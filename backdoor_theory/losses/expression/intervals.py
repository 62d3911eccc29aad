"""Bounds on formulas, by interval arithmetic on MPFR's directed rounding.

An interval is a pair of object arrays, the lower and the upper ends. Both are NaN where a formula may be undefined.
"""

from collections.abc import Callable, Sequence
from functools import reduce

import gmpy2
import numpy as np
import sympy

from backdoor_theory.arithmetic import Array, precise
from backdoor_theory.errors import ConvergenceError
from backdoor_theory.losses.expression.functions import PRECISE
from backdoor_theory.losses.expression.tape import Tape

Interval = tuple[Array, Array]

NAN, INF, ZERO = gmpy2.nan(), gmpy2.inf(), gmpy2.zero()
#: Near the ends of MPFR's exponent range. Beyond these, a result counts as zero or infinite.
TINY, HUGE = gmpy2.exp2(-(2**29)), gmpy2.exp2(2**29)
#: The most bits that `resolve` adds to those asked for.
SPARE_BITS = 4096

lesser, greater = np.frompyfunc(gmpy2.minnum, 2, 1), np.frompyfunc(gmpy2.maxnum, 2, 1)  # these pass over NaN


def _outward(low: Callable[[], Array], high: Callable[[], Array]) -> Interval:
    with gmpy2.context(gmpy2.get_context(), round=gmpy2.RoundDown):
        lower = low()
    with gmpy2.context(gmpy2.get_context(), round=gmpy2.RoundUp):
        return lower, high()


def _where(defined: Array, x: Interval) -> Interval:
    return np.where(defined, x[0], NAN), np.where(defined, x[1], NAN)


def _corners(operation: Callable[[Array, Array], Array], x: Interval, y: Interval) -> Interval:
    return _outward(
        lambda: reduce(lesser, [operation(a, b) for a in x for b in y]),
        lambda: reduce(greater, [operation(a, b) for a in x for b in y]),
    )


def _rising(function: Callable[[Array], Array], x: Interval) -> Interval:
    return _outward(lambda: function(x[0]), lambda: function(x[1]))


def _even(function: Callable[[Array], Array], x: Interval) -> Interval:
    return _rising(function, (np.where(x[0] < 0, greater(-x[1], ZERO), x[0]), greater(-x[0], x[1])))


def _wave(function: Callable[[Array], Array], x: Interval) -> Interval:
    low, high = _outward(lambda: function(x[0]) + (x[0] - x[1]), lambda: function(x[0]) + (x[1] - x[0]))
    return _where(x[0] <= x[1], (greater(low, -1), lesser(high, 1)))


def _widened(x: Interval) -> Interval:
    """For bounds that were rounded from a few more bits, and so are not certain."""
    return _outward(lambda: x[0] - TINY, lambda: x[1] + TINY)


def _unary(name: str) -> Callable[[Interval], Interval]:
    rule = {"square": _even, "cosh": _even, "sin": _wave, "cos": _wave}.get(name, _rising)
    order = -1 if name in ("negative", "erfc", "Acot") else 1
    return lambda x: rule(PRECISE[name], x[::order])


INTERVALS: dict[str, Callable[..., Interval]] = {name: _unary(name) for name in PRECISE} | {
    "add": lambda x, y: _outward(lambda: x[0] + y[0], lambda: x[1] + y[1]),
    "subtract": lambda x, y: _outward(lambda: x[0] - y[1], lambda: x[1] - y[0]),
    "multiply": lambda x, y: _corners(np.multiply, x, y),
    "divide": lambda x, y: _corners(np.divide, x, _where((y[0] > 0) | (y[1] < 0), y)),
    "power": lambda x, p: _corners(np.power, _where(x[0] >= 0, x), p),
    "sqrt": lambda x: _rising(PRECISE["sqrt"], _where(x[0] >= 0, x)),
    "log": lambda x: _rising(PRECISE["log"], _where(x[0] > 0, x)),
    "Log1p": lambda x: _rising(PRECISE["Log1p"], _where(x[0] > -1, x)),
    "Excess": lambda x: _widened(_rising(PRECISE["Excess"], x[::-1])),
    "fill": lambda x, c: (np.full(len(x[0]), c[0]), np.full(len(x[0]), c[1])),
}


def _constant(value: sympy.Expr) -> Interval:
    bounds = _outward(lambda: precise(value), lambda: precise(value))
    return bounds if value.is_Rational else _widened(bounds)


def _flush(x: Array) -> Array:
    size = abs(x)
    x[size < TINY] = ZERO
    x[size > HUGE] *= INF
    return x


class Enclosure:
    """Bounds on one function, from several formulas that equal it wherever they are defined."""

    def __init__(self, formulas: Sequence[sympy.Expr]) -> None:
        self.formulas, self._tape = formulas, Tape(formulas)

    @np.errstate(all="ignore")
    def each(self, low: Array, high: Array, bits: int) -> list[Interval]:
        """The bounds that each formula gives for t between `low` and `high`."""
        with gmpy2.context(precision=bits):
            bounds = self._tape.bind(INTERVALS, _constant)(_rising(np.frompyfunc(gmpy2.mpfr, 1, 1), (low, high)))
            return [(_flush(lower), _flush(upper)) for lower, upper in bounds]

    def over(self, low: Array, high: Array, bits: int = 96) -> Interval:
        """The tightest of those bounds."""
        return tightest(self.each(low, high, bits), bits)

    @np.errstate(all="ignore")
    def resolve(self, points: Array, bits: int, first: Interval | None = None) -> Array:
        """The values at `points` to `bits` bits, by raising the precision until the bounds meet.

        A value that `SPARE_BITS` more bits cannot tell from zero is zero. Any other that they cannot settle is NaN.
        `first` holds bounds that are already known.
        """
        values, open_, spare = np.full(len(points), NAN), np.arange(len(points)), 64
        while len(open_) and spare <= SPARE_BITS:
            low, high = first or self.over(points[open_], points[open_], bits + spare)
            met = (low == high) | (high - low < abs(low) * gmpy2.exp2(-bits))
            values[open_[met]] = low[met]
            if spare == SPARE_BITS:
                values[open_[~met & (high - low < gmpy2.exp2(-spare // 2))]] = ZERO
            overflowed = ~(high - low < INF) & (abs(points[open_]) > 1e6)  # more bits would not help
            open_, spare, first = open_[~met & ~overflowed], spare * 4, None
        return values


@np.errstate(all="ignore")
def tightest(bounds: Sequence[Interval], bits: int) -> Interval:
    """What several bounds on the same values have in common. This also checks the rewriting that they came from."""
    with gmpy2.context(precision=bits):
        low, high = reduce(greater, [low for low, _ in bounds]), reduce(lesser, [high for _, high in bounds])
    if np.any(low > high):
        raise ConvergenceError("two formulas for this loss disagree, which is a fault in backdoor-theory")
    return low, high
