"""Quadrature over a curved piece of the graph of L′.

The substitution r = u + δL′(u), with dr = (1 + δL″(u))du, removes the prox from the integrand. The nodes are then
placed in x, where u = knee + scale·sinh(x), so that they are dense where L″ varies and sparse in the tails.
"""

import math
from typing import Any, NamedTuple

from backdoor_theory.arithmetic import Array, Real, asinh, compilable, exp, sqrt
from backdoor_theory.solver.graph import (
    CURVATURE,
    KIND,
    SINGULAR,
    SLOPE,
    U_HIGH,
    U_LOW,
    WEIGHT,
    Graph,
    U,
    fill_derivatives,
)
from backdoor_theory.solver.nodes import Totals, add_node
from backdoor_theory.solver.prox import edges, knee, on_curved

GRADING = 1.2  # the nodes are evenly spaced within this many widths of the knee
MAX_DENSITY = 60.0  # nodes for each digit in a first pass
CUT_DENSITY, SINGULAR_DENSITY = 3.0, 16.0  # a factor for a kink at an end, and the nodes per digit at a singular one
SPARE_DIGITS = 1.5  # the window leaves out a tail this much smaller than the digits asked for


class Rule(NamedTuple):
    """Nodes u = centre + scale·sinh(x), for x from `start` to `start + span`."""

    centre: Real
    scale: Real
    start: Real
    span: Real
    intervals: int
    cut: bool  # whether a kink cuts the integrand off. The nodes in x are then tanh-sinh, and otherwise evenly spaced.


@compilable
def add_curved(
    totals: Totals,
    loss: Graph,
    piece: Array,
    M: Real,
    sigma: Real,
    delta: Real,
    digits: float,
    effort: float,
    block: Array,
) -> Totals:
    """Add a piece to the `totals` for r ~ N(M, σ²). The rule aims at `digits`, with `effort` times the usual nodes."""
    low, high = edges(piece, delta)
    low, high = (low - M) / sigma, (high - M) / sigma  # the ends of the piece in z
    nearest = min(max(low, 0.0), high)  # the z on the piece at which the density is highest
    if not exp(-nearest * nearest / 2) > 0:
        return totals

    # The integrands are negligible outside −left < z < right. A kink within that window cuts them off.
    centre = knee(loss.outline, delta / (1 + 8 * sigma))  # the nodes must be densest where the law ends on the left
    reach = math.sqrt(2 * math.log(10) * (digits + SPARE_DIGITS) * max(1.0, effort / 3))
    right = sqrt(nearest * nearest + reach * reach)
    left = max(right, _tilted_reach(loss, (M - centre) / sigma, sigma, delta, reach))
    cut = low > -left or high < right
    if cut and piece[KIND] == SINGULAR:
        count = int(SINGULAR_DENSITY * effort * (digits + 1))
        return _through_prox(totals, loss, piece, M, sigma, delta, max(low, -left), min(high, right), count)

    first = piece[U_LOW] if low > -left else on_curved(loss, piece, M - sigma * left, delta, sigma / 16)[0]
    last = piece[U_HIGH] if high < right else on_curved(loss, piece, M + sigma * right, delta, sigma / 16)[0]
    scale = GRADING * loss.outline.width
    start = asinh((first - centre) / scale)
    span = asinh((last - centre) / scale) - start
    density = _nodes_per_digit(loss, M - centre, sigma, span) * (CUT_DENSITY if cut else 1.0)
    rule = Rule(centre, scale, start, span, int(density * effort * (digits + 1)), cut)
    return _by_substitution(totals, loss, rule, M, sigma, delta, digits, block)


@compilable
def _nodes_per_digit(loss: Graph, distance: Real, sigma: Real, span: Real) -> float:
    """A rule of thumb. A wide law at some `distance` from the knee is narrow in x, so it needs more nodes."""
    squeeze = min(abs(distance) / (10 * sigma), 1.0) * min(sigma / (3 * loss.outline.width), 1.0)
    density = 1.55 + float(span * max(0.55, 0.3 + squeeze))
    return density if density < MAX_DENSITY else MAX_DENSITY


@compilable
def _by_substitution(
    totals: Totals, loss: Graph, rule: Rule, M: Real, sigma: Real, delta: Real, digits: float, block: Array
) -> Totals:
    """Place the nodes of the `rule`, one block at a time, and add them."""
    centre, scale, start, span, count, cut = rule
    weight, normal = span / count, scale / (2 * sigma * loss.rounding.root_two_pi)
    rising, growth = exp(start), exp(weight)
    for first_node in range(0, count + 1, block.shape[1]):
        size = min(block.shape[1], count + 1 - first_node)
        for j in range(size):
            if cut:
                position, weight = tanh_sinh(first_node + j, count, digits + 1, span)
                rising = exp(start + position)
            falling = 1 / rising  # exp(−x), where `rising` is exp(x)
            block[U, j] = centre + scale / 2 * (rising - falling)
            block[WEIGHT, j] = (rising + falling) * weight * normal
            rising *= growth  # the next node of the trapezoid rule
        fill_derivatives(loss, block, size)
        totals = add_block(totals, block, size, M, 1 / sigma, delta)
    return totals


@compilable
def add_block(totals: Totals, block: Array, size: int, M: Real, per_sigma: Real, delta: Real) -> Totals:
    """Add the first nodes of a block. This loop is apart from the others so that it can run on vector instructions."""
    for j in range(size):
        z = (block[U, j] + delta * block[SLOPE, j] - M) * per_sigma
        measure = exp(-0.5 * z * z) * block[WEIGHT, j]
        bend = measure * block[CURVATURE, j]
        totals = add_node(totals, z, -block[SLOPE, j], measure + delta * bend, bend)
    return totals


@compilable
def _tilted_reach(loss: Graph, distance: Real, sigma: Real, delta: Real, reach: float) -> Real:
    """How far to the left the integrands reach, in units of σ, for a law at `distance` right of the knee.

    Where f² decays exponentially, the product with the density has its mass further left. If f levels off at the
    knee, that mass lies no further left than the knee.
    """
    outline, distance = loss.outline, max(distance, 0.0)
    if not exp(-distance * min(distance, outline.tail_decay * sigma) / 2) > loss.rounding.tiny:
        return reach  # f underflows
    left = reach + 2 * sigma * (outline.decay if distance < 5 * reach else outline.tail_decay)
    return min(left, sqrt(distance * distance + reach * reach) + 0.4) if delta > 0 or outline.bounded else left


@compilable
def _through_prox(
    totals: Totals, loss: Graph, piece: Array, M: Real, sigma: Real, delta: Real, low: Real, high: Real, count: int
) -> Totals:
    """Integrate in z from `low` to `high`. Unlike L″, −f′ stays bounded at a singular kink."""
    for j in range(count + 1):
        position, weight = tanh_sinh(j, count, loss.rounding.digits, high - low + 0 * M)
        z = low + position
        _, f, bend = on_curved(loss, piece, M + sigma * z, delta, 0.0)
        mass = exp(-0.5 * z * z) * weight / loss.rounding.root_two_pi
        totals = add_node(totals, z, f, mass, mass * bend)
    return totals


@compilable
def tanh_sinh(j: Any, count: int, digits: float, length: Any) -> tuple[Any, Any]:
    """Node j, or an array of them, and its weight on [0, `length`], for an integrand that is cut off at the ends."""
    reach = math.asinh(digits) + 0 * length
    rising = exp(reach * (2 * j - count) / count)
    odds = exp(1.5 * (rising - 1 / rising))
    return length * odds / (1 + odds), length * 3 * reach / count * (rising + 1 / rising) / (odds + 2 + 1 / odds)
