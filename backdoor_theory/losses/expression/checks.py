"""Refuses a loss that the theory does not cover: one that is not finite, not convex, or grows too fast."""

from collections.abc import Callable
from typing import NoReturn

import numpy as np
import sympy
from sympy import Expr

from backdoor_theory.arithmetic import Array
from backdoor_theory.errors import InputError
from backdoor_theory.losses.expression.functions import t
from backdoor_theory.losses.expression.intervals import Enclosure
from backdoor_theory.losses.expression.pieces import Piece, not_finite
from backdoor_theory.losses.expression.tails import Tail, mp
from backdoor_theory.losses.kinks import Kink

#: The search covers |t| up to REACH. In each round it cuts the most doubtful CELLS intervals into PARTS each.
REACH, CELLS, PARTS, ROUNDS = 1e12, 24, 8, 16


def _not_convex(evidence: str) -> NoReturn:
    raise InputError(f"the loss is not convex: {evidence}")


def check_growth(formula: Expr, side: int) -> None:
    """E L(σZ) is finite for every σ only if log L(t) / t² tends to zero."""
    near, far = (mp.log(1 + abs(tail.size(formula))) / tail.far**2 for tail in [Tail(side, 1e30), Tail(side, 1e60)])
    if far > 0.99 * near or near > 1:
        raise InputError(
            f"the loss grows like exp(t²) or faster as t → {'+' if side > 0 else '−'}∞, "
            "so its Gaussian expectations diverge"
        )


@np.errstate(invalid="ignore")
def _search(bounds: Enclosure, points: Array, doubt: Callable[[Array], Array], test: Callable[[Array], None]) -> Array:
    """Subdivide the intervals between `points` whose lower bound leaves `doubt`, and `test` their midpoints.

    Returns a point of each interval that is still in doubt when it has become as narrow as doubles allow.
    """
    points = points[abs(points) <= REACH]
    low, high, origins = points[:-1], points[1:], np.arange(len(points) - 1)
    for _ in range(ROUNDS):
        doubts = doubt(bounds.over(low, high)[0].astype(float))
        # The first intervals take turns, so that one which cannot be cleared does not starve the others.
        order = np.lexsort((abs(low), -doubts, origins))
        turns = np.arange(len(order)) - np.searchsorted(origins[order], origins[order])
        order = order[np.lexsort((abs(low[order]), -doubts[order], turns))]
        worst = order[doubts[order] > 0][:CELLS]
        middles = (low[worst] + high[worst]) / 2
        if not len(worst):
            break
        test(middles)
        edges = np.linspace(low[worst], high[worst], PARTS + 1)
        low, high, origins = edges[:-1].ravel(), edges[1:].ravel(), np.tile(origins[worst], PARTS)
    return middles


def check_finite(value: Enclosure, points: Array) -> None:
    """L is defined at the probes and between them."""

    def test(points: Array) -> None:
        if len(undefined := points[np.isnan(value.over(points, points, 256)[0].astype(float))]):
            not_finite(_plainest(undefined))

    test(points[abs(points) < 1e3])
    if len(poles := _search(value, points, lambda low: 1.0 * np.isnan(low), test)):
        not_finite(round(_plainest(poles), 12))


@np.errstate(invalid="ignore")
def check_convex(curvature: Enclosure, points: Array) -> None:
    """L″ is not negative at the probes, nor wherever the search between them leads."""

    def test(points: Array) -> None:
        if len(dents := points[curvature.over(points, points)[1] < 0]):
            at = _plainest(dents)
            short = np.array([float(f"{at:.{digits}g}") for digits in range(1, 18)])
            short = short[(short > low) & (short < high)]
            values = curvature.resolve(short, 24)
            first = np.argmax(values < 0)
            _not_convex(f"L″({short[first].item()!r}) = {values[first]:.3g}")

    low, high = np.nextafter(points[[0, -1]], [-np.inf, np.inf])
    test(points)
    _search(curvature, points, lambda low: np.nan_to_num(np.maximum(-low, 1e-300 * np.signbit(low)), nan=np.inf), test)


def _plainest(points: Array) -> float:
    """The point that is nearest to 1 in size."""
    return points[np.argmin(abs(np.log(abs(points) + 1e-9)))].item()


def kink(left: Piece, right: Piece, tolerance: float) -> Kink:
    """The kink between two pieces. The loss must not jump there, nor its slope fall, by more than `tolerance`."""
    at = left.high
    step = sympy.Dummy(positive=True)  # its sign lets sympy differentiate (−t)^(3/2) without dividing by t
    sides = [(-1, left.formula.subs(t, at - step)), (1, right.formula.subs(t, at + step))]
    values = [formula.subs(step, 0) for _, formula in sides]
    slopes = [side * sympy.powsimp(formula.diff(step)).subs(step, 0) for side, formula in sides]
    a, b, before, after = (number.evalf(60, chop=1e-100) for number in values + slopes)
    if not (a.is_real and b.is_real):
        not_finite(at)
    if not (before.is_real and after.is_real):
        _not_convex(f"it has no finite slope at t = {at}")
    scale = max(abs(a), abs(before), abs(after), abs(at * before), 1e-30)
    if abs(a - b) > tolerance * max(scale, 1):
        _not_convex(f"it jumps from {float(a):.6g} to {float(b):.6g} at t = {at}")
    if abs(after - before) <= tolerance * scale:
        return Kink(at, *[min(slopes, key=sympy.count_ops)] * 2)
    if after < before:
        _not_convex(f"its slope falls from {float(before):.6g} to {float(after):.6g} at t = {at}")
    return Kink(at, *slopes)
