"""Encloses the value of an expression at a rational point. A rational function is evaluated exactly."""

import math
from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import cache, reduce

from verification.checker.trees import Tree, number, raised, require, sign

Interval = tuple[Fraction, ...]  # one exact number, or the two ends of a range that holds it

BITS = 256
LARGEST_EXPONENT, LARGEST_SCORE = 2000, 20  # exp and Φ are not summed beyond these arguments
ZERO, HALF, ONE = Fraction(0), Fraction(1, 2), Fraction(1)


def enclose(node: Tree, known: dict[str | int, Interval], tick: Callable[[], None]) -> Interval:
    """`known` holds the values of the names, and remembers those of the other nodes by their identity."""
    if isinstance(node, str):
        return known[node] if node in known else (number(node),)
    if id(node) not in known:
        tick()
        if node[0] == "^":
            known[id(node)] = _power(enclose(node[1], known, tick), node[2])
        else:
            operation = {"+": _add, "*": _multiply}[node[0]]
            known[id(node)] = reduce(operation, (enclose(part, known, tick) for part in node[1:]))
    return known[id(node)]


def apply(function: str, argument: Interval) -> Interval:
    """No function here decreases, so its values at the two ends enclose the rest."""
    at = {"sqrt": _sqrt, "exp": _exp, "Phi": _phi, "pi": lambda _: _pi()}[function]
    return _hull(end for x in argument for end in at(x))


def signs(a: Interval, b: Interval) -> set[int]:
    """The signs that a − b may have."""
    return set(range(sign(a[0] - b[-1]), sign(a[-1] - b[0]) + 1))


def _hull(values: Iterable[Fraction]) -> Interval:
    ends = sorted(values)
    return (ends[0],) if ends[0] == ends[-1] else (_rounded_down(ends[0]), -_rounded_down(-ends[-1]))


def _rounded_down(x: Fraction) -> Fraction:
    unit = Fraction(2) ** (x.numerator.bit_length() - x.denominator.bit_length() - BITS)
    return x // unit * unit


def _add(a: Interval, b: Interval) -> Interval:
    return _hull(x + y for x in a for y in b)


def _multiply(a: Interval, b: Interval) -> Interval:
    return _hull(x * y for x in a for y in b)


def _power(base: Interval, exponent: int) -> Interval:
    require(isinstance(exponent, int), "an exponent is not an integer")
    extremes = [*base, ZERO] if base[0] < 0 < base[-1] else base  # a negative power of zero raises
    return _hull(raised(x, exponent) for x in extremes)


def _sqrt(x: Fraction) -> Interval:
    square, bottom = x.numerator * x.denominator << 2 * BITS, x.denominator << BITS
    root = math.isqrt(square)  # it raises if x is negative
    return Fraction(root, bottom), Fraction(root + (root**2 < square), bottom)


def _exp(x: Fraction) -> Interval:
    if x < -LARGEST_EXPONENT:
        return ZERO, HALF**LARGEST_EXPONENT
    require(x <= LARGEST_EXPONENT, "an exponential is too large to check")
    return _power(_series(lambda k: abs(x) / k), sign(x))


def _phi(x: Fraction) -> Interval:
    """Φ(x) = 1/2 + exp(−x²/2)/√(2π) · (x + x³/3 + x⁵/(3·5) + …)."""
    if abs(x) > LARGEST_SCORE:
        tail = _exp(Fraction(-(LARGEST_SCORE**2), 2))[-1]  # Φ(−x) ≤ exp(−x²/2) for x ≥ 0
        return (ZERO, tail) if x < 0 else (1 - tail, ONE)
    density = _multiply(_exp(-(x**2) / 2), _power(apply("sqrt", _add(_pi(), _pi())), -1))
    return _add((HALF,), reduce(_multiply, [density, (x,), _series(lambda k: x**2 / (2 * k + 1))]))


@cache
def _pi() -> Interval:
    """π = 2·(1 + 1/3 + (1·2)/(3·5) + …)."""
    half = _series(lambda k: Fraction(k, 2 * k + 1))
    return _add(half, half)


def _series(ratio: Callable[[int], Fraction]) -> Interval:
    """Encloses 1 + r₁ + r₁r₂ + …, for ratios that are not negative and that stay at most 1/2 once they are."""
    unit = low = high = low_total = high_total = 1 << BITS
    k = 1
    while (r := ratio(k)) > HALF or high > 1:
        low, high = low * r.numerator // r.denominator, -(-high * r.numerator // r.denominator)
        low_total, high_total, k = low_total + low, high_total + high, k + 1
    return Fraction(low_total, unit), Fraction(high_total + high, unit)  # the rest is at most the last term
