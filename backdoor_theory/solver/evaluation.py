"""Theorem 1 at the current fields of a workspace."""

from backdoor_theory import theorem
from backdoor_theory.arithmetic import Array, Real, compilable, dot, log, sqrt
from backdoor_theory.model import correction
from backdoor_theory.model.correction import Sums
from backdoor_theory.solver.graph import Graph
from backdoor_theory.solver.quadrature import E_F, E_F2, E_SLOPE, VALUE, expectations
from backdoor_theory.solver.workspace import (
    BLUR,
    DELTA,
    GAMMA,
    INVERSE_N,
    LAM,
    SHARES,
    SIGMA2,
    TAU,
    B,
    H,
    T,
    Task,
    Workspace,
    parts,
)

NEGLIGIBLE_MOVE = 0.3  # of a margin, relative to its size
SIGMA2_FLOOR = 1e-6  # times the rounding of the loss's squared width. It is added to σ², which can vanish.


@compilable
def sigma2_floor(loss: Graph, work: Workspace) -> Real:
    return SIGMA2_FLOOR * loss.rounding.epsilon * loss.outline.width**2 + work.setting[BLUR]


@compilable
def t_floor(task: Task, lam: Real) -> Real:
    """Below this, t hardly changes the resolvent. It keeps the logarithm finite where τ vanishes."""
    return lam / (4 * task.data.largest)


@compilable
def evaluate(task: Task, loss: Graph, work: Workspace, digits: float, rescale: bool) -> Sums:
    """Fill `work.implied`, with a quadrature that aims at `digits`. In the place of b it holds Σ y·η.

    `rescale` is for points far from the root; see `_rescaling`.
    """
    x, new, G, A = work.fields, work.implied, work.G, work.A
    (h, w, _), (new_h, new_w, new_eta) = parts(x, len(G)), parts(new, len(G))
    sums = correction.sums(task.data, work.setting[LAM], x[T], work.scratch, G, A)
    new[TAU], new[GAMMA], new[DELTA], new[SIGMA2], new[B] = theorem.right_hand_sides(
        work.mixture,
        work.setting[INVERSE_N],
        (G, A, sums.tr_CR, sums.tr_C2R2),
        (h, w, x[B], x[SIGMA2] + sigma2_floor(loss, work)),
        _expectations,
        (loss, work, digits, rescale),
        (new_eta, new_h, new_w),
    )
    return sums


@compilable
def _expectations(
    context: tuple[Graph, Workspace, float, bool], c: int, M: Real, variance: Real, step: Real
) -> tuple[Real, Real, Real]:
    """The `expectations` of Theorem 1. Components without a share are skipped, and equal ones are integrated once."""
    loss, work, digits, rescale = context
    pi, table = work.mixture.pi, work.tables[c]
    variance = variance if variance else work.setting[BLUR]  # identical rows must be blurred too
    work.margin[c], work.variance[c], work.log_excess[c] = M, variance, 0.0
    twin = 0
    while twin < c and not (pi[twin] > 0 and work.margin[twin] == M and work.variance[twin] == variance):
        twin += 1
    if pi[c] == 0 and work.direction[SHARES + c] == 0:
        _copy(table, table, 0.0)
    elif twin < c:
        _copy(work.tables[twin], table, 1.0)
        work.log_excess[c] = work.log_excess[twin]
    else:
        rounding, effort = _rounding_of_margin(loss, work, c), max(float(work.effort[c]), 1.0)
        work.effort[c] = expectations(loss, M, variance, step, rounding, digits, effort, table, work.block)
        if rescale and (work.mixture.s[c] > 0 or len(loss.pieces) == 1):  # for identical rows near a kink, η is linear
            factor = _rescaling(loss, work, c, pi[c] * table[E_F, VALUE])
            _copy(table, table, factor)
            work.log_excess[c] = -log(factor)
    return table[E_F, VALUE], table[E_SLOPE, VALUE], table[E_F2, VALUE]


@compilable
def _rounding_of_margin(loss: Graph, work: Workspace, c: int) -> Real:
    """The absolute error of M_c. It is in proportion to the terms of M_c, which may cancel."""
    terms = abs(work.fields[B]) + loss.outline.width
    for i in range(len(work.G)):
        terms += abs(work.mixture.m[c, i] * work.fields[H + i])
    return loss.rounding.epsilon * terms


@compilable
def _rescaling(loss: Graph, work: Workspace, c: int, found: Real) -> Real:
    """The factor that brings the η `found` at the current margin to the η that the last Newton step predicted.

    Far from the root, η of a decreasing loss can be wrong by many orders, as it falls exponentially with the margin.
    The equations are then linearised at the predicted η, and the step corrects log η. A predicted η that is too small
    to move its own margin is raised to the least that does.
    """
    m, margin_per_eta = work.mixture.m, 0.0
    for i in range(len(work.G)):
        margin_per_eta += m[c, i] * dot(work.G[i], m[c])
    least = NEGLIGIBLE_MOVE * (sqrt(work.variance[c]) + abs(work.margin[c])) / abs(margin_per_eta)
    predicted = max(work.fields[TAU - len(m) + c], min(found, least))
    return predicted / found if found > loss.rounding.tiny and predicted > 0 else 1.0


@compilable
def _copy(source: Array, table: Array, factor: Real) -> None:
    for q in range(3):
        for column in range(5):
            table[q, column] = source[q, column] * factor if factor else 0.0
