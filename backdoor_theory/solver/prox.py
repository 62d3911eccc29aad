"""The proximal map of a convex loss: the u at which u + δL′(u) = r."""

import math

from backdoor_theory.arithmetic import Array, Real, compilable, log, sqrt
from backdoor_theory.solver import graph
from backdoor_theory.solver.graph import FLATNESS, SLOPE, Graph, Outline, U, derivatives

MAX_STEPS = 200  # enough to bisect a cell of the table down to rounding, should Newton's steps all fail


@compilable
def edges(piece: Array, delta: Real) -> tuple[Real, Real]:
    """The range of r that the prox maps onto a piece."""
    return piece[graph.U_LOW] + delta * piece[graph.SLOPE_LOW], piece[graph.U_HIGH] + delta * piece[graph.SLOPE_HIGH]


@compilable
def on_straight(piece: Array, r: Real, delta: Real) -> tuple[Real, Real]:
    """f(r) and −f′(r) on a straight piece."""
    stiffness = piece[graph.RUN] + delta * piece[graph.RISE]
    return -(piece[graph.OFFSET] + piece[graph.RISE] * r) / stiffness, piece[graph.RISE] / stiffness


@compilable
def on_curved(loss: Graph, piece: Array, r: Real, delta: Real, tolerance: Real) -> tuple[Real, Real, Real]:
    """The u on a curved piece with |u + δL′(u) − r| ≤ `tolerance`, with f(r) and −f′(r)."""
    u, low, high = _from_table(loss.outline.table, r, delta)
    low, high = max(low, piece[graph.U_LOW]), min(high, piece[graph.U_HIGH])
    rounding = 4 * loss.rounding.epsilon
    u = u + 0 * r  # in the precision of r
    f = bend = step = 0.0
    for _ in range(MAX_STEPS):
        if not low < u < high:
            u = _inside(piece, low, high, rounding)
        slope, curvature = derivatives(loss, u)
        miss, stiffness = u + delta * slope - r, 1 + delta * curvature
        step = miss / stiffness
        f, bend = curvature * step - slope, curvature / stiffness  # f takes the last step, which may not move u
        if not abs(miss) > tolerance or min(abs(step), high - low) <= rounding * (abs(u) + abs(r) / stiffness):
            break
        low, high = (low, u) if miss > 0 else (u, high)
        u -= step
    return u, f, bend


@compilable
def _inside(piece: Array, low: Real, high: Real, rounding: Real) -> Real:
    """A point of a bracket that Newton's method has left.

    The prox can lie closer to a singular kink by many orders of magnitude, so there the logarithm of the distance
    to the kink is bisected.
    """
    if not high - low < math.inf:
        return low + 1 + abs(low) if low > -math.inf else high - 1 - abs(high)
    if piece[graph.KIND] != graph.SINGULAR:
        return (low + high) / 2
    kink = piece[graph.U_LOW] if low - piece[graph.U_LOW] < piece[graph.U_HIGH] - high else piece[graph.U_HIGH]
    least = rounding * (abs(kink) + rounding * (high - low))
    near, far = sqrt(abs(low - kink) + least), sqrt(abs(high - kink) + least)
    return low + (high - low) * near / (near + far)


@compilable
def f_and_slope(loss: Graph, r: Real, delta: Real) -> tuple[Real, Real]:
    """f(r) = −L′(prox(r)) and −f′(r), on whichever piece r falls."""
    for index in range(len(loss.pieces)):
        piece = loss.pieces[index]
        low, high = edges(piece, delta)
        if low <= r < high:
            if piece[graph.KIND] == graph.STRAIGHT:
                return on_straight(piece, r, delta)
            return on_curved(loss, piece, r, delta, 0.0)[1:]
    return math.nan, math.nan


@compilable
def knee(outline: Outline, delta: Real) -> float:
    """The knee of a loss: the last u at which δL″(u) = 1, or else its centre. To its right, prox(r) is near r."""
    table, level = outline.table, float(log(delta + 1e-300))
    if not table[FLATNESS, 0] < level < table[FLATNESS, -1]:
        return outline.centre
    i = _cell(table[FLATNESS], table[FLATNESS], 0.0, level)
    share = (level - table[FLATNESS, i]) / (table[FLATNESS, i + 1] - table[FLATNESS, i])
    return max(outline.centre, table[U, i] + share * (table[U, i + 1] - table[U, i]))


@compilable
def _from_table(table: Array, r: Real, delta: Real) -> tuple[Real, Real, Real]:
    """A first guess at the prox, and a bracket around it."""
    u, slope, shift, last = table[U], table[SLOPE], float(delta), table.shape[1] - 1
    i = _cell(u, slope, shift, float(r))
    left, right = u[i] + shift * slope[i], u[i + 1] + shift * slope[i + 1]
    guess = u[i] + (u[i + 1] - u[i]) * ((r - left) / (right - left))
    # The bracket reaches into the neighbouring cells, as the table is rounded.
    return guess, u[i - 1] if i > 0 else -math.inf, u[i + 2] if i + 1 < last else math.inf


@compilable
def _cell(first: Array, second: Array, factor: float, target: float) -> int:
    """The last index, short of the end, at which the rising first + factor·second is below `target`."""
    low, high = 0, len(first) - 1
    while high - low > 1:
        middle = (low + high) // 2
        if first[middle] + factor * second[middle] < target:
            low = middle
        else:
            high = middle
    return low
