"""A loss as the solver reads it: the graph of L′ in pieces, and a table that tells a quadrature where to look."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from backdoor_theory.arithmetic import Array, Real, Values, epsilon, is_precise, like, pi, sqrt, tiny, working_digits
from backdoor_theory.losses.loss import Loss

# A row of `Graph.pieces`: u and L′(u) at both ends, the kind, and for a straight piece RUN·L′ = OFFSET + RISE·u.
U_LOW, SLOPE_LOW, U_HIGH, SLOPE_HIGH, KIND, RUN, OFFSET, RISE = range(8)
STRAIGHT, CURVED, SINGULAR = range(3)  # a jump of L′ is straight, and a singular piece has an unbounded L″ at a kink
# The rows of `Graph.table`. FLATNESS is −log of the largest L″ to the right of u.
U, SLOPE, FLATNESS = range(3)
CURVATURE, WEIGHT = 2, 3  # after U and SLOPE, the rows of a block of nodes
_EVEN = np.linspace(-1, 1, 1024)
SPACING = np.sinh(12 * _EVEN + 150 * _EVEN**15)  # of the table: fine near the bend, and out to 1e70
HUGE = 1e150  # the table is clipped here, so that products of its entries stay finite


class Outline(NamedTuple):
    """The shape of a loss. These numbers decide only how fast a solve is, never what it returns."""

    centre: float  # where the loss bends most
    width: float  # the half-width of that bend
    decay: float  # the fastest rate at which L′ decays exponentially
    tail_decay: float  # that rate far to the right
    bounded: bool  # whether L′ stays below HUGE on the left
    table: Array


class Rounding(NamedTuple):
    """The constants of one precision."""

    digits: float
    epsilon: Real
    tiny: Real
    root_two_pi: Real


class Graph(NamedTuple):
    derivatives: Any  # a function from u to L′(u) and L″(u), or the address of its compiled form
    block_derivatives: Any  # the same for many u
    decreasing: bool
    pieces: Array
    outline: Outline
    rounding: Rounding
    hermite: Array  # Gauss–Hermite nodes and weights, or none for the default rule


def derivatives(loss: Graph, u: Real) -> tuple[Real, Real]:
    """L′(u) and L″(u)."""
    return loss.derivatives(u)


def fill_derivatives(loss: Graph, block: Array, size: int) -> None:
    """L′ and L″ at the first nodes of a block."""
    block[SLOPE, :size], block[CURVATURE, :size] = loss.block_derivatives(block[U, :size])


def graph_of(loss: Loss, model: Values, hermite: int | None = None) -> Graph:
    """`loss` in numbers of the kind of `model`."""
    ends = [(-math.inf, 0), *((kink.at, slope) for kink in loss.kinks for slope in kink[1:]), (math.inf, 0)]
    pieces = []
    for line, low, high in zip(loss.lines, ends[::2], ends[1::2], strict=True):
        kind = STRAIGHT if line else SINGULAR if _singular(loss, float(low[0]), float(high[0])) else CURVED
        pieces.append([*low, *high, kind, 1, *(line or (0, 0))])
    pieces += [[at, before, at, after, STRAIGHT, 0, -like(model, at), 1] for at, before, after in loss.jumps]
    rounding = Rounding(float(working_digits(model)), epsilon(model), tiny(model), sqrt(2 * pi(model)))
    return Graph(
        loss.derivatives if is_precise(model) else loss.kernel,
        loss.derivatives,
        loss.decreasing,
        like(model, np.array(pieces, object)),
        outline(loss),
        rounding,
        _gauss_hermite(hermite, model) if hermite else like(model, np.empty((2, 0))),
    )


def parabola(loss: Loss, graph: Graph) -> Graph:
    """A quadratic loss with the slope of `loss` at 0, and with its mean curvature around the bend."""
    reach = outline(loss).width + abs(outline(loss).centre)
    left, slope, right = loss.derivatives(np.array([-reach, 0, reach]))[0]
    curvature = max((right - left) / (2 * reach), 1e-3 * abs(slope))
    if loss.kinks and outline(loss).centre > 0:  # its minimum must not lie beyond the kink, where L′ is 0
        curvature = max(curvature, -slope / outline(loss).centre)
    pieces = like(graph.pieces, [[-np.inf, 0, np.inf, 0, STRAIGHT, 1, slope, curvature]])
    return Graph(0, 0, False, pieces, graph.outline, graph.rounding, graph.hermite[:, :0].copy())  # it needs no calls


@lru_cache(64)
@np.errstate(all="ignore")
def outline(loss: Loss) -> Outline:
    probe = np.sinh(np.linspace(-12, 12, 4801)) / 20
    curvature = loss.derivatives(probe)[1]
    top = int(np.argmax(np.minimum(curvature, HUGE)))
    peaked = curvature[top] > 2 * max(curvature[0], curvature[-1])
    centre = float(loss.kinks[-1].at) if loss.kinks else float(probe[top]) if peaked else 0.0
    width = float(np.ptp(probe[curvature > curvature[top] / 2]) / 2 + 1e-3) if peaked else 1.0
    u = centre + width * SPACING
    slope, curvature = np.clip(loss.derivatives(u), -HUGE, HUGE)
    rates = np.r_[0, (curvature / -slope)[(slope < -1e-100) & loss.decreasing]]
    flatness = -np.log(np.maximum.accumulate(curvature[::-1])[::-1] + 1e-300)
    table = np.array([u, slope, flatness])
    return Outline(centre, width, float(rates.max()), float(rates[-1]), bool(slope[0] > -HUGE), table)


@np.errstate(all="ignore")
def _singular(loss: Loss, low: float, high: float) -> bool:
    """Whether L″ keeps growing towards an end of the piece."""
    ends = [(end, inward) for end, inward in ((low, 1), (high, -1)) if math.isfinite(end)]
    near = [loss.derivatives(end + inward * (1 + abs(end)) * np.array([1e-8, 1e-13]))[1] for end, inward in ends]
    return any(nearest > 1.01 * nearer for nearer, nearest in near)


def _gauss_hermite(count: int, model: Values) -> Array:
    """Nodes and weights for the standard normal law."""
    from scipy.special import roots_hermitenorm

    z, weights = roots_hermitenorm(count)
    if is_precise(model):
        z, roots = like(model, z), sqrt(like(model, np.arange(count + 1)))
        for _ in range(int(np.log2(working_digits(model) / 6)) + 2):  # Newton on the orthonormal polynomial
            before, last = 0 * z, 0 * z + 1
            for k in range(count):
                before, last = last, (z * last - roots[k] * before) / roots[k + 1]
            z = z - last / (roots[count] * before)
        weights = 1 / (before * before)
    keep = weights > 0
    return np.array([z[keep], weights[keep] / weights.sum()])
