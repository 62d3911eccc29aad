"""How large a Newton step is, and how much of a large one can be trusted."""

from backdoor_theory.arithmetic import Array, Real, compilable, dot, exp, sqrt
from backdoor_theory.solver.evaluation import sigma2_floor, t_floor
from backdoor_theory.solver.prox import knee
from backdoor_theory.solver.workspace import DELTA, LAM, SIGMA2, STEP, B, H, T, Task, Workspace, parts

MAX_LOG_STEP = 2.0  # of σ² and t
# In units of its own spread, a margin within NEAR of the knee of the loss is near it, and may move by NEAR_STEP.
NEAR, NEAR_STEP = 2.0, 1.5


@compilable
def size_of(task: Task, work: Workspace, move: Array) -> Real:
    """The size of a `move` of the fields, on a scale on which the equations are about linear up to 1.

    It sums the relative changes of σ² and t, the change of θ̄ in units of σ, and the largest change of a margin.
    """
    x, (pi, _, _, s), A, outline = work.fields, work.mixture, work.A, task.loss.outline
    dw = parts(move, len(A))[1]
    sigma2, theta_change = x[SIGMA2] + sigma2_floor(task.loss, work), 0.0
    for i in range(len(A)):
        theta_change += dw[i] * dot(A[i], dw)
    size = abs(move[SIGMA2]) / sigma2 + abs(move[T]) / (x[T] + t_floor(task, work.setting[LAM]))
    size += sqrt(abs(theta_change) / sigma2)
    sigma, largest = sqrt(sigma2), 0.0
    for c in range(len(pi)):
        if pi[c] > 0:  # a margin far from the bend of the loss may move further
            unit = sigma + abs(work.margin[c] - outline.centre) / 4 + (outline.width if s[c] == 0 else 0.0)
            largest = max(largest, abs(_margin_change(work, move, c)) / unit)
    return size + largest


@compilable
def take_damped_step(task: Task, work: Workspace) -> None:
    """Take the share of a large Newton step that can be trusted. σ² and t move by factors, so they stay positive."""
    x, move = work.fields, work.moves[STEP]
    sigma2, t = x[SIGMA2] + sigma2_floor(task.loss, work), x[T] + t_floor(task, work.setting[LAM])
    d_log_sigma2, d_log_t = move[SIGMA2] / sigma2, move[T] / t
    share = 1 / max(1.0, abs(d_log_sigma2) / MAX_LOG_STEP, abs(d_log_t) / MAX_LOG_STEP)
    if task.loss.decreasing:
        larger_sigma = sqrt(sigma2 * exp(max(0.0, share * d_log_sigma2)))  # of those before and after the step
        share = _limit_by_margins(task, work, share, larger_sigma)
    x[SIGMA2] += sigma2 * (exp(share * d_log_sigma2) - 1)
    x[T] += t * (exp(share * d_log_t) - 1)
    x[B] += share * move[B]
    _move_means(work, share, t, share * d_log_t)


@compilable
def _move_means(work: Workspace, share: Real, t: Real, d_log_t: Real) -> None:
    """Move h, w and η by a `share` of the step.

    If G_ii falls like t^(−power), then w_i must grow like t^power for h = G·w to hold, and η grows with w.
    """
    x, move, G, d = work.fields, work.moves[STEP], work.G, len(work.G)
    mean_growth = 0.0
    for i in range(d):
        power = min(max(-work.by_t[0, i, i] * t / G[i, i], 0.0), 1.0) if G[i, i] > 0 else 0.0
        x[H + i] += share * move[H + i]
        x[H + d + i] = _grown(x[H + d + i], share * move[H + d + i], power * d_log_t)
        mean_growth += power * d_log_t / d
    for c in range(len(work.margin)):
        eta = H + 2 * d + c
        if work.log_excess[c] > 1 and _margin_change(work, move, c) < 0:
            # η was scaled down, but its margin falls, which would raise it further. So the scaling is undone.
            x[eta] = work.implied[eta] * exp(work.log_excess[c])
        else:
            x[eta] = _grown(work.implied[eta], share * move[eta], mean_growth)


@compilable
def _grown(value: Real, change: Real, growth: Real) -> Real:
    """`value + change` to first order, with the part `growth·value` of the change applied as a factor."""
    return (value * (1 - growth) + change) * exp(growth)


@compilable
def _margin_change(work: Workspace, move: Array, c: int) -> Real:
    return work.mixture.y[c] * (dot(work.mixture.m[c], move[H : H + len(work.G)]) + move[B])


@compilable
def _limit_by_margins(task: Task, work: Workspace, share: Real, sigma: Real) -> Real:
    """The share of the step with which no margin jumps over the knee of the loss, or far to the left of it."""
    (pi, _, _, s), move, outline = work.mixture, work.moves[STEP], task.loss.outline
    for c in range(len(pi)):
        if pi[c] > 0:
            spread = sigma * sqrt(s[c]) + (outline.width if len(task.loss.pieces) == 1 or s[c] == 0 else 0.0)
            start = (work.margin[c] - knee(outline, s[c] * work.implied[DELTA])) / spread
            change = _margin_change(work, move, c) / spread
            if change < 0:
                lowest = 1.0 if start > NEAR else min(start, 2 * start) - NEAR_STEP
                share = min(share, (lowest - start) / change)
            elif change > 0 and start < 0:
                highest = 0.0 if start < -NEAR else NEAR_STEP
                share = min(share, (highest - start) / change)
    return share
