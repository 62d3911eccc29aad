"""The Gaussian expectations of Theorem 1, with their slopes and errors.

These are E f, E[−f′] and E f² for r ~ N(M, σ²), with f = −L′∘prox. A small residual says nothing about a quadrature, so
each pass is checked: the law must have mass 1, and Stein's identity E[g(r)z] = σE[g′(r)] must hold for g = f and f².
"""

import math

from backdoor_theory.arithmetic import Array, Real, compilable, log, sqrt
from backdoor_theory.solver.curved import add_curved
from backdoor_theory.solver.graph import KIND, STRAIGHT, Graph
from backdoor_theory.solver.nodes import NOTHING, Totals, add_node
from backdoor_theory.solver.prox import f_and_slope
from backdoor_theory.solver.straight import add_straight

# The rows and the columns of a table of expectations. The slopes are along M, σ² and δ, and the error is absolute.
E_F, E_SLOPE, E_F2 = range(3)
VALUE, BY_MEAN, BY_VARIANCE, BY_STEP, ERROR = range(5)
MAX_EFFORT = 64.0  # times the usual number of nodes
SLACK = 1.3  # a pass may miss the digits asked for by this much


@compilable
def expectations(
    loss: Graph,
    M: Real,
    variance: Real,
    delta: Real,
    M_error: Real,
    digits: float,
    effort: float,
    table: Array,
    block: Array,
) -> float:
    """Fill the `table` to about `digits`, where M is known to within `M_error`. Returns the `effort` needed."""
    eps, tiny = loss.rounding.epsilon, loss.rounding.tiny
    if variance == 0:
        f, bend = f_and_slope(loss, M, delta)
        _fill(table, add_node(NOTHING, 0.0, f, 1.0, bend), 1.0, eps, M_error)
        return effort
    sigma = max(sqrt(variance), abs(M) * sqrt(eps) / 1000)  # any narrower, and the nodes would round to one
    if loss.hermite.shape[1]:
        _by_gauss_hermite(loss, M, sigma, delta, M_error, table)
        return effort

    before = -math.inf
    while True:
        totals = NOTHING
        for index in range(len(loss.pieces)):
            piece = loss.pieces[index]
            if piece[KIND] == STRAIGHT:
                totals = add_straight(totals, loss, piece, M, sigma, delta, digits)
            else:
                totals = add_curved(totals, loss, piece, M, sigma, delta, digits, effort, block)
        error = _error(loss, totals, sigma, M_error)
        reached = -float(log(error + tiny)) / math.log(10)
        stalled = effort > 3 and 3 < reached < before + 0.3  # if more nodes do not help, the error is rounding
        if stalled or effort >= MAX_EFFORT or not reached < digits - SLACK:
            _fill(table, totals, sigma, error + 2 * eps, M_error)
            return effort
        before, effort = reached, effort * min(2.0, max(1.25, digits / max(1.0, reached)))


@compilable
def _error(loss: Graph, s: Totals, sigma: Real, M_error: Real) -> Real:
    """The relative error of a pass, beyond what rounding explains."""
    tiny = loss.rounding.tiny
    size = (s.f if loss.decreasing else sqrt(s.ff)) + tiny
    rounding = 2 * loss.rounding.epsilon + M_error * s.b / size
    stein = abs(s.fz - s.f * s.z + sigma * s.b) / (size + sigma * s.b)
    stein += abs(s.ffz - s.ff * s.z + 2 * sigma * s.bf) / (s.ff + 2 * sigma * abs(s.bf) + tiny)
    mass = abs(s.mass - 1) - 16 * (M_error / sigma + loss.rounding.epsilon)
    return max(stein - 16 * rounding, 0.0) + max(mass, 0.0) + 0 * s.mass  # the last term passes on a NaN


@compilable
def _fill(table: Array, s: Totals, sigma: Real, error: Real, M_error: Real) -> None:
    """The slopes of E f and E f² follow from ∂f/∂δ = f·f′, and those of E[−f′] from Stein's identity."""
    per_mass = 1 / (s.mass + 0 * sigma)  # in the type of σ, since a Python float would raise if no node has any mass
    # Centring on the rule's own moments of z cancels the rounding in z, which is large where σ is small.
    z, zz = s.z * per_mass, s.zz * per_mass
    bz, bzz, bfz = s.bz - s.b * z, s.bzz - s.b * zz, s.bfz - s.bf * z
    rows = (
        (s.f, -s.b, -bz / (2 * sigma), -s.bf),
        (s.b, bz / sigma, bzz / (2 * sigma * sigma), bfz / sigma),
        (s.ff, -2 * s.bf, -bfz / sigma, -2 * s.bff),
    )
    for q in range(3):
        for column in range(4):
            table[q, column] = rows[q][column] * per_mass
        table[q, ERROR] = error * abs(table[q, VALUE]) + M_error * abs(table[q, BY_MEAN])
    if s.f * s.f < 0.1 * sigma * sigma * s.b * s.b:  # E f is small beside the spread of f, which then sets its error
        table[E_F, ERROR] += error * sigma * table[E_SLOPE, VALUE]


@compilable
def _by_gauss_hermite(loss: Graph, M: Real, sigma: Real, delta: Real, M_error: Real, table: Array) -> None:
    """The paper's rule. It need not obey Stein's identity, so the slopes of E[−f′] are finite differences."""
    h = sqrt(loss.rounding.epsilon) * (1 + sigma)
    moves = ((0.0, 0.0, 0.0), (h, 0.0, 0.0), (0.0, h, 0.0), (0.0, 0.0, h * (1 + delta)))
    for column in range(4):
        d_M, d_sigma, d_delta = moves[column]
        totals = NOTHING
        for j in range(loss.hermite.shape[1]):
            z, mass = loss.hermite[0, j], loss.hermite[1, j]
            f, bend = f_and_slope(loss, M + d_M + (sigma + d_sigma) * z, delta + d_delta)
            totals = add_node(totals, z, f, mass, mass * bend)
        if column == VALUE:
            _fill(table, totals, sigma, 2 * loss.rounding.epsilon, M_error)
        else:
            change = totals.b / totals.mass - table[E_SLOPE, VALUE]
            table[E_SLOPE, column] = change / (d_M + 2 * sigma * d_sigma + d_delta)
