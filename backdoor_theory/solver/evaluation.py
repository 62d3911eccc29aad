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
    EFFORT,
    GAMMA,
    INVERSE_N,
    LAM,
    MARGIN,
    SHARES,
    SHIFT,
    SIGMA2,
    TAU,
    VARIANCE,
    B,
    H,
    T,
    Task,
    Workspace,
)

NEGLIGIBLE_MOVE = 0.3  # of a margin, relative to its size
SIGMA2_FLOOR = 1e-6  # times the rounding of the loss's squared width. It is added to σ², which can vanish.


@compilable
def parts(fields: Array, d: int) -> tuple[Array, Array, Array]:
    """h, w and η, as views of a row of fields."""
    return fields[H : H + d], fields[H + d : H + 2 * d], fields[H + 2 * d : TAU]


@compilable
def sigma2_floor(loss: Graph, work: Workspace) -> Real:
    return SIGMA2_FLOOR * loss.rounding.epsilon * loss.outline.width**2 + work.setting[BLUR]


@compilable
def t_floor(task: Task, lam: Real) -> Real:
    """Below this, t hardly changes the resolvent. It keeps the logarithm finite where τ vanishes."""
    return lam / (4 * task.data.largest)


@compilable
def evaluate(task: Task, loss: Graph, work: Workspace, digits: float, tempered: bool) -> Sums:
    """Fill `work.implied`, with a quadrature that aims at `digits`. In the place of b it holds Σ y·η."""
    x, new, G, A = work.fields, work.implied, work.grams[0], work.grams[1]
    (h, w, _), (new_h, new_w, new_eta) = parts(x, len(G)), parts(new, len(G))
    sums = correction.sums(task.data, work.setting[LAM], x[T], work.scratch, G, A)
    new[TAU], new[GAMMA], new[DELTA], new[SIGMA2], new[B] = theorem.right_hand_sides(
        work.mixture,
        work.setting[INVERSE_N],
        (G, A, sums.tr_CR, sums.tr_C2R2),
        (h, w, x[B], x[SIGMA2] + sigma2_floor(loss, work)),
        _expectations,
        (loss, work, digits, tempered),
        (new_eta, new_h, new_w),
    )
    return sums


@compilable
def _expectations(
    context: tuple[Graph, Workspace, float, bool], c: int, M: Real, variance: Real, step: Real
) -> tuple[Real, Real, Real]:
    """The `expectations` of Theorem 1. Components without a share are skipped, and equal ones are integrated once."""
    loss, work, digits, tempered = context
    x, pi, table, kept = work.fields, work.mixture.pi, work.tables[c], work.components
    variance = variance if variance else work.setting[BLUR]  # identical rows must be blurred too
    kept[c, MARGIN], kept[c, VARIANCE], kept[c, SHIFT] = M, variance, 0.0
    twin = 0
    while twin < c and not (pi[twin] > 0 and kept[twin, MARGIN] == M and kept[twin, VARIANCE] == variance):
        twin += 1
    if pi[c] == 0 and work.direction[SHARES + c] == 0:
        _copy(table, table, 0.0)
    elif twin < c:
        _copy(work.tables[twin], table, 1.0)
        kept[c, SHIFT] = kept[twin, SHIFT]
    else:
        terms = abs(x[B]) + loss.outline.width  # M is rounded in proportion to its terms, which may cancel
        for i in range(work.mixture.m.shape[1]):
            terms += abs(work.mixture.m[c, i] * x[H + i])
        jitter = loss.rounding.epsilon * terms
        effort = max(float(kept[c, EFFORT]), 1.0)
        kept[c, EFFORT] = expectations(loss, M, variance, step, jitter, digits, effort, table, work.block)
        if tempered and (work.mixture.s[c] > 0 or len(loss.pieces) == 1):  # at a bare kink, η is linear
            ratio = _tempering(loss, work, c, pi[c] * table[E_F, VALUE])
            _copy(table, table, ratio)
            kept[c, SHIFT] = -log(ratio)
    return table[E_F, VALUE], table[E_SLOPE, VALUE], table[E_F2, VALUE]


@compilable
def _tempering(loss: Graph, work: Workspace, c: int, found: Real) -> Real:
    """The factor that brings the η `found` at the current margin to the η that the last step expected.

    Far from the root, η of a decreasing loss can be wrong by many orders, as it falls exponentially with the margin.
    Newton's method is then linearised at the expected η, and mends log η. An expected η that is too small to move
    its own margin is not believed.
    """
    m, G, stiffness = work.mixture.m, work.grams[0], 0.0
    for i in range(len(G)):
        stiffness += m[c, i] * dot(G[i], m[c])
    least = NEGLIGIBLE_MOVE * (sqrt(work.components[c, VARIANCE]) + abs(work.components[c, MARGIN])) / abs(stiffness)
    expected = max(work.fields[TAU - len(m) + c], min(found, least))
    return expected / found if found > loss.rounding.tiny and expected > 0 else 1.0


@compilable
def _copy(source: Array, table: Array, factor: Real) -> None:
    for q in range(3):
        for column in range(5):
            table[q, column] = source[q, column] * factor if factor else 0.0
