"""Proposes rational points at which a polynomial on an orthant may be zero, or have its rarer sign."""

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
from verification.prover.clock import GaveUp
from verification.prover.landscape import Landscape, simplest
from verification.prover.products import MOST_FACTORED_DEGREE, Algebra, coefficients, to_flint, value

Point = list[Any]
ROOT_BITS = 450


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


def suspects(p: PolyElement, chart: Chart, algebra: Algebra) -> Iterator[Point]:
    if Kind.POSITIVE in (chart.visibly(p), chart.visibly(-p)):
        return
    clock, variables = algebra.clock, sorted((i for i, d in enumerate(p.degrees()) if d), key=p.degree)
    bases = list(itertools.islice(scattered(chart), 4)) + [[QQ(k)] * len(chart.kinds) for k in (2, 3, 4)]
    for landscape in (Landscape(q, chart).descend(clock) for q in (p, -p)):
        for start in landscape.lowest(2):
            yield from ([simplest(x, 2) for x in landscape.point(start, pull)] for pull in (0.1, 0.2, 0.4, 0.7))
            point = landscape.point(start)
            yield from ([simplest(x, digits) for x in point] for digits in (1, 2, 4, 8, 16))
            bases.append([simplest(x, 3) for x in point])
            if abs(landscape.heights[start]) < 1e-6:  # a valley whose floor is below what a double can see
                for digits in (30, 45, 60, 90, 120, 150):
                    clock.tick()
                    point = [simplest(x, digits) for x in landscape.polish(start, point)]
                    yield from (point, [simplest(x, digits // 3) for x in point])
    for base, i in itertools.product(bases, variables):
        clock.tick()
        yield from _line(p, base, i)
    # Drop a variable: at zero if it may vanish, and at the bottom of the parabola if the polynomial is quadratic in it.
    for i in variables if len(variables) > 1 else []:
        parts = coefficients(p, i)
        if chart.kinds[i] is not Kind.POSITIVE and 0 in parts:
            yield from ([*point[:i], QQ(0), *point[i + 1 :]] for point in suspects(parts[0], chart, algebra))
        if list(parts) == [0, 1, 2]:
            gap = 4 * algebra.multiply(parts[0], parts[2]) - algebra.multiply(parts[1], parts[1])
            for factor in algebra.factor(gap).powers if not gap.is_ground else []:
                for point in suspects(factor, chart, algebra):
                    if lead := value(parts[2], point):
                        yield [*point[:i], -value(parts[1], point) / (2 * lead), *point[i + 1 :]]


def shortened(point: Point, fails: Callable[[Point], bool]) -> Point:
    """A point near to `point`, as short to write as `fails` allows."""
    with contextlib.suppress(GaveUp):
        for i in [*range(len(point))] * 3:
            x = point[i]
            tens = (x.numerator.bit_length() - x.denominator.bit_length()) * 3 // 10
            sizes = [QQ(1), QQ(2), QQ(1, 2), QQ(1, 4), *(QQ(10) ** (tens * k // 8) for k in range(1, 9))]
            short = [QQ(0), *(y if x > 0 else -y for y in sizes), *(simplest(x, 2**k) for k in range(6))]
            others = ([*point[:i], y, *point[i + 1 :]] for y in dict.fromkeys([QQ(1), *short]))
            point = next((other for other in others if other == point or fails(other)), point)
    return point


def _line(p: PolyElement, base: Point, i: int) -> Iterator[Point]:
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
        yield [*base[:i], x, *base[i + 1 :]]
