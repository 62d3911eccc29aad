"""How large a Newton step is, and how much of a large one can be trusted."""

from backdoor_theory.arithmetic import Array, Real, compilable, dot, exp, sqrt
from backdoor_theory.solver.evaluation import parts, sigma2_floor, t_floor
from backdoor_theory.solver.prox import knee
from backdoor_theory.solver.workspace import DELTA, LAM, MARGIN, SHIFT, SIGMA2, STEP, B, H, T, Task, Workspace

MAX_LOG_STEP = 2.0  # of σ² and t
NEAR, STRIDE = 2.0, 1.5  # in a margin's own units: what counts as near the knee, and how far it may move there


@compilable
def stride(task: Task, work: Workspace, move: Array) -> Real:
    """The size of a `move` of the fields, on a scale on which the equations are about linear up to 1."""
    x, (pi, _, _, s), A = work.fields, work.mixture, work.grams[1]
    dw = parts(move, len(A))[1]
    sigma2, curvature = x[SIGMA2] + sigma2_floor(task.loss, work), 0.0
    for i in range(len(A)):
        curvature += dw[i] * dot(A[i], dw)
    size = abs(move[SIGMA2]) / sigma2 + abs(move[T]) / (x[T] + t_floor(task, work.setting[LAM]))
    size += sqrt(abs(curvature) / sigma2)
    sigma, largest = sqrt(sigma2), 0.0
    for c in range(len(pi)):
        if pi[c] > 0:
            distance = abs(work.components[c, MARGIN] - task.loss.outline.centre)  # from the bend of the loss
            unit = sigma + distance / 4 + (task.loss.outline.width if s[c] == 0 else 0.0)
            largest = max(largest, abs(_margin_change(work, move, c)) / unit)
    return size + largest


@compilable
def advance(task: Task, work: Workspace) -> None:
    """Take as much of the Newton step as can be trusted. σ² and t move by factors, and w with the inverse of R."""
    x, move, G, dG = work.fields, work.moves[STEP], work.grams[0], work.grams[2]
    sigma2, t = x[SIGMA2] + sigma2_floor(task.loss, work), x[T] + t_floor(task, work.setting[LAM])
    share = 1 / max(1.0, abs(move[SIGMA2]) / sigma2 / MAX_LOG_STEP, abs(move[T]) / t / MAX_LOG_STEP)
    if task.loss.decreasing:
        share = _hold_margins(task, work, share, sqrt(sigma2 * exp(max(0.0, share * move[SIGMA2] / sigma2))))
    log_t = share * move[T] / t
    x[SIGMA2] += sigma2 * (exp(share * move[SIGMA2] / sigma2) - 1)
    x[T] += t * (exp(log_t) - 1)
    x[B] += share * move[B]
    d, mean_growth = len(G), 0.0
    for i in range(d):
        growth = min(max(-dG[i, i] * t / G[i, i], 0.0), 1.0) * log_t if G[i, i] > 0 else 0.0
        x[H + i] += share * move[H + i]
        x[H + d + i] = (x[H + d + i] * (1 - growth) + share * move[H + d + i]) * exp(growth)
        mean_growth += growth / d
    for c in range(len(work.components)):
        field, shift = H + 2 * d + c, work.components[c, SHIFT]
        if shift > 1 and _margin_change(work, move, c) < 0:  # the expected η was too small to hold its margin
            x[field] = work.implied[field] * exp(shift)
        else:
            x[field] = (work.implied[field] * (1 - mean_growth) + share * move[field]) * exp(mean_growth)


@compilable
def _margin_change(work: Workspace, move: Array, c: int) -> Real:
    m = work.mixture.m
    return work.mixture.y[c] * (dot(m[c], move[H : H + m.shape[1]]) + move[B])


@compilable
def _hold_margins(task: Task, work: Workspace, share: Real, sigma: Real) -> Real:
    """The share of the step with which no margin jumps over the knee of the loss, or far to the left of it."""
    (pi, _, _, s), move, outline = work.mixture, work.moves[STEP], task.loss.outline
    for c in range(len(pi)):
        if pi[c] > 0:
            unit = sigma * sqrt(s[c]) + (outline.width if len(task.loss.pieces) == 1 or s[c] == 0 else 0.0)
            start = (work.components[c, MARGIN] - knee(outline, s[c] * work.implied[DELTA])) / unit
            change = _margin_change(work, move, c) / unit
            if change < 0:
                end = 1.0 if start > NEAR else min(start, 2 * start) - STRIDE
                share = min(share, (end - start) / change)
            elif change > 0 and start < 0:
                share = min(share, ((0.0 if start < -NEAR else STRIDE) - start) / change)
    return share
