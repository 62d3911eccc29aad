"""Looks in floating point for where a polynomial is least, relative to the size of its terms.

The coordinates are the logarithms of the variables' sizes, and the height is log(positive terms / negative terms), so
that very large and very small values are reached in a few steps.
What is found here only guides the exact search.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from sympy.polys.domains import QQ
from sympy.polys.rings import PolyElement

from verification.prover.charts import Chart, Kind
from verification.prover.clock import Clock
from verification.prover.products import terms_at

STARTS, STEPS = 24, 60  # how many descents run side by side, and the most steps of each


class Landscape:
    """Random starting points. Each has the logarithms `places`, the signs `flips`, and one of the `heights`."""

    def __init__(self, p: PolyElement, chart: Chart) -> None:
        self.p = p
        self.exponents = np.array(list(p), dtype=float)
        self.logs = np.array([math.log(abs(int(c.numerator))) - math.log(int(c.denominator)) for c in p.values()])
        rng, shape = np.random.default_rng(0), (STARTS, len(chart.kinds))
        self.flips = (rng.random(shape) < 0.5) & np.array([kind is Kind.REAL for kind in chart.kinds])
        self.negative = (self.flips @ self.exponents.T % 2 == 1) ^ np.array([c < 0 for c in p.values()])
        self.places = rng.normal(size=shape) * np.geomspace(0.3, 12, STARTS)[:, None] * self.exponents.any(axis=0)
        self.heights = self._height(self.places)

    @property
    def dips(self) -> bool:
        """Whether a point has been seen where the polynomial is negative beyond rounding."""
        return bool(self.heights.min() < -1e-9)

    def descend(self, clock: Clock) -> "Landscape":
        """Move each start downhill, by Newton steps that ignore the sign of the curvature.

        `reach` limits the length of a step. It doubles after a step that goes down, and shrinks after any other.
        """
        reach = np.full(STARTS, 2.0)
        for _ in range(STEPS):
            clock.tick()
            if self.heights.min() < -0.1 or reach.max() < 1e-9:
                break
            slope, curvature = self._derivatives()
            sizes, axes = np.linalg.eigh(curvature)
            along = np.einsum("sij,si->sj", axes, slope)
            step = np.einsum("sij,sj->si", axes, along / (abs(sizes) + abs(along) / reach[:, None] + 1e-12))
            heights = self._height(self.places - step)
            better = heights < self.heights
            self.places[better] -= step[better]
            self.heights[better] = heights[better]
            reach = np.where(better, np.minimum(reach * 2, 500), np.minimum(reach, abs(step).max(axis=1) + 1e-12) / 4)
        return self

    def lowest(self, count: int) -> list[int]:
        """The best starts. Of those that are nearly level, the ones with moderate coordinates come first."""
        return np.lexsort((abs(self.places).max(axis=1), np.round(self.heights, 9)))[:count].tolist()

    def point(self, start: int) -> list[Any]:
        """The place that a start has reached, in rationals."""
        sizes = map(exponential, self.places[start])
        return [-size if flip else size for size, flip in zip(sizes, self.flips[start], strict=True)]

    def leading(self, start: int, negative: bool) -> list[int]:
        """The terms of one sign at a start, largest first."""
        order = np.argsort(-(self.logs + self.exponents @ self.places[start]))
        return [int(k) for k in order if self.negative[start, k] == negative]

    def polish(self, start: int, point: Sequence[Any]) -> list[Any]:
        """One Newton step with an exact gradient, which gains digits past those of a double."""
        terms = list(zip(self.p, terms_at(self.p, point), strict=True))
        above, below = (sum(t for _, t in terms if t * sign > 0) or 1 for sign in (1, -1))
        slope = [sum(m[i] * (t / above if t > 0 else -t / below) for m, t in terms) for i in range(len(point))]
        step = np.linalg.lstsq(self._derivatives()[1][start], np.array(slope, dtype=float), rcond=1e-11)[0]
        return [x * (1 - QQ(*d.as_integer_ratio())) for x, d in zip(point, step.clip(-0.5, 0.5).tolist(), strict=True)]

    def _shares(self, places: np.ndarray, negative: bool) -> tuple[np.ndarray, np.ndarray]:
        """The logarithm of the total of the terms of one sign, and each term's share of it."""
        logs = np.where(self.negative == negative, self.logs + places @ self.exponents.T, -1e30)
        top = logs.max(axis=1, keepdims=True)
        sizes = np.exp(logs - top)
        total = sizes.sum(axis=1, keepdims=True)
        return (top + np.log(total))[:, 0], sizes / total

    def _height(self, places: np.ndarray) -> np.ndarray:
        return self._shares(places, False)[0] - self._shares(places, True)[0]

    def _derivatives(self) -> tuple[np.ndarray, np.ndarray]:
        up, down = (self._shares(self.places, negative)[1] for negative in (False, True))
        a, b = up @ self.exponents, down @ self.exponents
        second = self.exponents.T * (up - down)[:, None, :] @ self.exponents
        return a - b, second - a[:, :, None] * a[:, None, :] + b[:, :, None] * b[:, None, :]


def exponential(log: float) -> Any:
    """exp(`log`) as a rational, however far outside the range of a double."""
    twos, rest = divmod(min(max(log, -8000.0), 8000.0), math.log(2))
    return QQ(*math.exp(rest).as_integer_ratio()) * QQ(2) ** int(twos)


def simplest(x: Any, digits: int) -> Any:
    """A short rational that agrees with `x` to about that many digits."""
    exact = Fraction(int(x.numerator), int(x.denominator))
    if abs(exact) < 1:
        return 1 / simplest(1 / x, digits) if x else x
    tens = 10 ** max(int(int(abs(exact)).bit_length() * math.log10(2)) - digits, 0)
    near = (exact / tens).limit_denominator(10 ** (digits // 2)) * tens
    return QQ(near.numerator, near.denominator)
