"""Proposes rational points at which a polynomial may be zero, or may have a sign that it seldom has."""

import contextlib
import itertools
import random
from collections.abc import Callable, Iterator
from typing import Any

import flint
from sympy.polys.domains import QQ
from sympy.polys.rings import PolyElement

from backdoor_theory.balls import ball_precision
from verification.prover.charts import Chart, Kind
from verification.prover.clock import Clock, GaveUp
from verification.prover.landscape import Landscape, simplest
from verification.prover.products import MOST_FACTORED_DEGREE, coefficients, to_flint, value

Point = list[Any]
ROOT_BITS = 450  # the precision of the roots along a line
NEAR_MISS = 1e-6  # a minimum this close to zero may have either sign in exact arithmetic
POLISHED_DIGITS = (30, 45, 60, 90, 120, 150)  # to which such a minimum is refined, one Newton step each


def scattered(chart: Chart) -> Iterator[Point]:
    """An endless, repeatable stream: ones, then short fractions, with ever more sizes far from 1 among them."""
    rng = random.Random(0)
    yield [QQ(1)] * len(chart.kinds)
    yield [QQ(kind is Kind.POSITIVE) for kind in chart.kinds]
    for count in itertools.count(3):
        reach = rng.choice([0, 1, 1 + count // 8])
        point = [
            QQ(rng.randint(1, count), rng.randint(1, count)) * QQ(10) ** rng.randint(-reach, reach) for _ in chart.kinds
        ]
        signs = [rng.choice([[1, -1, 1, -1, 0], [1, 1, 1, 0], [1]][kind]) for kind in chart.kinds]
        yield [x * sign for x, sign in zip(point, signs, strict=True)]


def suspects(p: PolyElement, chart: Chart, clock: Clock) -> Iterator[Point]:
    """Points near the lowest and highest places of `p`, and then near its roots along lines parallel to the axes."""
    if Kind.POSITIVE in (chart.visibly(p), chart.visibly(-p)):
        return
    bases = list(itertools.islice(scattered(chart), 4)) + [[QQ(k)] * len(chart.kinds) for k in (2, 3, 4)]
    for q in (p, -p):
        landscape = Landscape(q, chart).descend(clock)
        for start in landscape.lowest(2):
            bases.append(_rounded(landscape.point(start), 3))
            yield from _near_a_minimum(landscape, start, clock)
    variables = sorted((i for i, degree in enumerate(p.degrees()) if degree), key=p.degree)
    for base, i in itertools.product(bases, variables):
        clock.tick()
        yield from _line(p, base, i, chart.kinds[i])


def _near_a_minimum(landscape: Landscape, start: int, clock: Clock) -> Iterator[Point]:
    """The place that one descent has reached, to more and more digits."""
    point = landscape.point(start)
    yield from (_rounded(point, digits) for digits in (1, 2, 4, 8, 16))
    if abs(landscape.heights[start]) < NEAR_MISS:
        for digits in POLISHED_DIGITS:
            clock.tick()
            point = _rounded(landscape.polish(start, point), digits)
            yield from (point, _rounded(point, digits // 3))


def _rounded(point: Point, digits: int) -> Point:
    return [simplest(x, digits) for x in point]


def shortened(point: Point, fails: Callable[[Point], bool]) -> Point:
    """A point that is as short to write as `fails` allows. Each coordinate is simplified in turn, in three rounds."""
    with contextlib.suppress(GaveUp):
        for i in [*range(len(point))] * 3:
            others = ([*point[:i], y, *point[i + 1 :]] for y in _simpler(point[i]))
            point = next((other for other in others if other == point or fails(other)), point)
    return point


def _simpler(x: Any) -> Iterator[Any]:
    """Numbers to try in place of `x`: 1 and 0, small fractions, powers of ten up to its size, and its roundings."""
    tens = (x.numerator.bit_length() - x.denominator.bit_length()) * 3 // 10
    sizes = [QQ(1), QQ(2), QQ(1, 2), QQ(1, 4), *(QQ(10) ** (tens * k // 8) for k in range(1, 9))]
    yield from dict.fromkeys([QQ(1), QQ(0), *(size if x > 0 else -size for size in sizes)])
    yield from (simplest(x, 2**k) for k in range(6))


def _line(p: PolyElement, base: Point, i: int, kind: Kind) -> Iterator[Point]:
    """Along variable `i` from `base`: the rational roots, and points on both sides of every real root."""
    parts = {k: value(c, base) for k, c in coefficients(p, i).items()}
    line = flint.fmpq_poly([to_flint(parts.get(k, 0)) for k in range(max(parts) + 1)])
    if not 0 < line.degree() <= MOST_FACTORED_DEGREE:
        return
    with ball_precision(ROOT_BITS + line.numer().height_bits()):
        found: Any = line.complex_roots()  # pairs of a root and its multiplicity, which flint's stubs get wrong
    binary = [root.real.mid().man_exp() for root, _ in found if root.imag == 0]
    roots = [QQ(int(mantissa)) * QQ(2) ** int(exponent) for mantissa, exponent in binary]
    near = [x + side * QQ(1, 10**digits) for digits in (2, 20, 120) for x in roots for side in (-1, 1)]
    rational = [QQ(int(x.p), int(x.q)) for x, _ in line.roots()]
    for x in [*rational, *(2 * x for x in roots), *(x / 2 for x in roots), *near]:
        if x >= 0 or kind is Kind.REAL:
            yield [*base[:i], x, *base[i + 1 :]]
