"""Where Newton's method starts: near a known root, from a quadratic loss, or from a problem with a larger λ."""

import math

from backdoor_theory.arithmetic import Array, Real, compilable, exp, log, sqrt
from backdoor_theory.model import correction
from backdoor_theory.solver.equations import linearise
from backdoor_theory.solver.evaluation import evaluate
from backdoor_theory.solver.graph import RISE
from backdoor_theory.solver.linear import eliminate
from backdoor_theory.solver.newton import ROUGH_DIGITS, Attempt, newton
from backdoor_theory.solver.workspace import (
    BLUR,
    INVERSE_N,
    LAM,
    SIDES,
    SIGMA2,
    STEP,
    B,
    H,
    T,
    Task,
    Workspace,
    copy,
    parts,
)

WARM_STEPS, COLD_STEPS, PATH_STEPS = 10, 40, 12  # Newton steps from a near root, from a quadratic loss, and on a path
MAX_LOG_FACTOR = 200.0  # λ is raised by at most the exponential of this
BLUR_RANGE = 45.0  # the variance that blurs a kink runs from exp(−BLUR_RANGE) to 1
MAX_STAGES, MIN_STAGE, PATH_TOLERANCE = 200, 1e-3, 0.01  # of a path from an easier problem
POWER_LAW = 2.5  # a field that changes no faster than this power of a parameter is extrapolated as a power


@compilable
def find(task: Task, work: Workspace, distance: float, tolerance: Real) -> Attempt:
    """The root at `work.setting`. If `distance` is finite, `work.fields` lie about so far from it."""
    if distance < math.inf:
        attempt = newton(task, work, distance, tolerance, WARM_STEPS)
        if attempt.error < math.inf:
            return attempt
    _start_from_quadratic(task, work)
    attempt = newton(task, work, 1.0, tolerance, COLD_STEPS)
    return attempt if attempt.error < math.inf else _by_continuation(task, work, tolerance)


@compilable
def _by_continuation(task: Task, work: Workspace, tolerance: Real) -> Attempt:
    """Try easier and easier problems until one is solved, and follow its root back to the real problem."""
    lam, attempt = work.setting[LAM], Attempt(math.inf, math.inf, 0)
    log_factor = 0.0 if _blur_range(task) else 1.0  # of λ. A loss with kinks is first only blurred.
    while log_factor < MAX_LOG_FACTOR:
        ease = _blur_range(task) + log_factor
        _make_easier(task, work, lam, ease)
        _start_from_quadratic(task, work)
        if newton(task, work, 1.0, PATH_TOLERANCE, COLD_STEPS).error < math.inf:
            attempt = _follow_path(task, work, lam, ease, tolerance)
            break
        log_factor = 2 * log_factor + 1
    _make_easier(task, work, lam, 0.0)
    return attempt


@compilable
def _blur_range(task: Task) -> float:
    return BLUR_RANGE if len(task.loss.pieces) > 1 else 0.0


@compilable
def _make_easier(task: Task, work: Workspace, lam: Real, ease: float) -> None:
    """`ease` = 0 sets the real problem. As it rises, any kinks of the loss are blurred first, and then λ grows."""
    log_factor = ease - _blur_range(task)
    work.setting[LAM] = lam * exp(log_factor) if log_factor > 0 else lam
    work.setting[BLUR] = exp(min(log_factor, 0.0)) if ease and _blur_range(task) else 0.0


@compilable
def _follow_path(task: Task, work: Workspace, lam: Real, ease: float, tolerance: Real) -> Attempt:
    """Follow the root in `work.fields` from this `ease` down to 0, in stages that grow unless one fails."""
    x, last, slope, stage = work.fields, work.path[0], work.path[1], 0.5
    for field in range(len(x)):
        last[field], slope[field] = x[field], 0.0
    for _ in range(MAX_STAGES):
        lower = max(ease - stage, 0.0)
        _make_easier(task, work, lam, lower)
        extrapolate(last, slope, lower - ease, x)
        attempt = newton(task, work, 1.0, PATH_TOLERANCE if lower else tolerance, PATH_STEPS if lower else COLD_STEPS)
        if not attempt.error < math.inf:
            stage = (ease - lower) / 4
            if stage < MIN_STAGE:
                copy(last, x)
                break
        elif not lower:
            return attempt
        else:
            for field in range(len(x)):
                same_sign = x[field] * last[field] > 0
                change = x[field] * log(x[field] / last[field]) if same_sign else x[field] - last[field]
                last[field], slope[field] = x[field], change / (lower - ease)
            ease, stage = lower, stage * (2.0 if attempt.iterations < 5 else 1.2)
    return Attempt(math.inf, math.inf, 0)


@compilable
def extrapolate(known: Array, slope: Array, change: float, fields: Array) -> None:
    """The `fields` after a `change` in the logarithm of a parameter, from their `known` values and slopes in it."""
    for field in range(len(fields)):
        value = known[field]
        if abs(slope[field]) < POWER_LAW * abs(value):
            fields[field] = value * exp(slope[field] / value * change)
        else:
            fields[field] = value + slope[field] * change
    fields[SIGMA2] = max(fields[SIGMA2], known[SIGMA2] / 10 * exp(-POWER_LAW * abs(change)))
    fields[T] = max(fields[T], known[T] / 10 * exp(-POWER_LAW * abs(change)))


@compilable
def _start_from_quadratic(task: Task, work: Workspace) -> None:
    """Set the fields to the root for a quadratic loss that resembles the real one. It finds t, the means, then σ²."""
    x, data, loss, d = work.fields, task.data, task.parabola, len(work.G)
    for field in range(len(x)):
        x[field] = 0.0
    for c in range(len(work.effort)):
        work.effort[c] = 1.0
    inverse_n = work.setting[INVERSE_N]
    if 0 < data.freedom <= data.rank:  # with more features than rows, a sample has no root for this loss at a larger n
        inverse_n = max(inverse_n, 1 / data.rank)
    x[T] = quadratic_t(task, work, inverse_n, loss.pieces[0, RISE], 0.0, 0.3)[0]

    linearise(task, work, evaluate(task, loss, work, ROUGH_DIGITS, False))
    _solve_for_means(work)

    # For a quadratic loss, the equation of σ² reads σ² = (its right side at σ² = 0) + ρ·σ².
    sums = evaluate(task, loss, work, ROUGH_DIGITS, False)
    rho = min(sums.tau * sums.tau * sums.tr_C2R2 * inverse_n, 0.9)
    x[SIGMA2] = abs(work.implied[SIGMA2]) / (1 - rho)
    copy(parts(work.implied, d)[2], parts(x, d)[2])


@compilable
def _solve_for_means(work: Workspace) -> None:
    """One Newton step in b, h and w alone. For a quadratic loss their equations are linear, so it solves them."""
    rows, sizes, d = work.rows, work.sizes, len(work.G)
    for column in range(rows.shape[1]):
        rows[SIGMA2, column] = rows[T, column] = 0.0
    rows[SIGMA2, SIGMA2] = rows[T, T] = 1.0
    sizes[B] = sizes[SIGMA2] = sizes[T] = 1.0
    for i in range(d):  # the natural units of h and w
        sizes[H + i] = sqrt(abs(work.G[i, i])) + 1e-100
        sizes[H + d + i] = 1 / sizes[H + i]
    eliminate(rows, sizes, work.moves)
    for field in range(rows.shape[1] - SIDES):
        work.fields[field] += work.moves[STEP, field]


@compilable
def quadratic_t(
    task: Task, work: Workspace, inverse_n: Real, curvature: Real, t: Real, tolerance: Real
) -> tuple[Real, correction.Sums]:
    """Solve τ(1/curvature + δ) = 1, which is eq 12 for the squared loss, from a guess `t`. It gives NaN for no root.

    The left side is concave in t, so Newton's method rises to the root from any point below it. The error is about
    the square of `tolerance`.
    """
    arrived = False
    for _ in range(500):
        s = correction.sums(task.data, work.setting[LAM], t, work.scratch, work.G, work.A)
        factor = 1 / curvature + s.tr_CR * inverse_n
        step = (1 - s.tau * factor) / (s.rate * (factor - s.tau * s.tr_C2R2 * inverse_n))
        if not abs(step) < math.inf:
            break
        if arrived or abs(step) <= tolerance * tolerance * t:
            return t, s
        t, arrived = max(t + step, 0.0), abs(step) <= tolerance * t
    return math.nan, s
