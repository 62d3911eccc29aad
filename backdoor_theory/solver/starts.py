"""Where Newton's method starts: near a known root, from a quadratic loss, or from a problem with a larger λ."""

import math

from backdoor_theory.arithmetic import Array, Real, compilable, exp, log, sqrt
from backdoor_theory.model import correction
from backdoor_theory.solver.equations import linearise
from backdoor_theory.solver.evaluation import evaluate, parts
from backdoor_theory.solver.graph import RISE
from backdoor_theory.solver.linear import SIDES, eliminate
from backdoor_theory.solver.newton import Attempt, newton
from backdoor_theory.solver.workspace import (
    BLUR,
    EFFORT,
    INVERSE_N,
    LAM,
    SIGMA2,
    STEP,
    B,
    H,
    T,
    Task,
    Workspace,
)

WARM_STEPS, COLD_STEPS, PATH_STEPS = 10, 40, 12  # Newton steps from each kind of start
MAX_EXCESS = 200.0  # λ is raised by at most the exponential of this
FOCUS = 45.0  # the blur of a kink starts at the exponential of minus this
MAX_STAGES = 200
MIN_PACE = 1e-3
PATH_TOLERANCE = 0.01
POWER_LAW = 2.5  # a field that changes no faster than this power of a parameter is extrapolated as a power


@compilable
def find(task: Task, work: Workspace, distance: float, tolerance: Real) -> Attempt:
    """The root at `work.setting`. If `distance` is finite, `work.fields` lie about so far from it."""
    attempt = Attempt(math.inf, math.inf, 0)
    if distance < math.inf:
        attempt = newton(task, work, distance, tolerance, WARM_STEPS)
        if attempt.error < math.inf:
            return attempt
    lam, height, excess = work.setting[LAM], 0.0, 0.0
    while excess < MAX_EXCESS:
        _ease(task, work, lam, height)
        _rough(task, work)
        attempt = newton(task, work, 1.0, PATH_TOLERANCE if height else tolerance, COLD_STEPS)
        if attempt.error < math.inf:
            attempt = _descend(task, work, lam, height, tolerance) if height else attempt
            break
        excess = 2 * excess + 1 if height or not _focus(task) else 0.0
        height = _focus(task) + excess
    _ease(task, work, lam, 0.0)
    return attempt


@compilable
def _focus(task: Task) -> float:
    return FOCUS if len(task.loss.pieces) > 1 else 0.0


@compilable
def _ease(task: Task, work: Workspace, lam: Real, height: float) -> None:
    """Pose an easier problem. As the `height` rises from 0, any kinks of the loss are blurred, and then λ grows."""
    excess = height - _focus(task)
    work.setting[LAM] = lam * exp(excess) if excess > 0 else lam
    work.setting[BLUR] = exp(min(excess, 0.0)) if height and _focus(task) else 0.0


@compilable
def _descend(task: Task, work: Workspace, lam: Real, height: float, tolerance: Real) -> Attempt:
    """Follow the root in `work.fields`, which is that of the problem at `height`, down to 0."""
    x, (last, slope), pace = work.fields, (work.path[0], work.path[1]), 0.5
    for field in range(len(x)):
        last[field], slope[field] = x[field], 0.0
    attempt = Attempt(math.inf, math.inf, 0)
    for _ in range(MAX_STAGES):
        lower = max(height - pace, 0.0)
        _ease(task, work, lam, lower)
        extrapolate(last, slope, lower - height, x)
        attempt = newton(task, work, 1.0, PATH_TOLERANCE if lower else tolerance, PATH_STEPS if lower else COLD_STEPS)
        if not attempt.error < math.inf:
            pace = (height - lower) / 4
            if pace < MIN_PACE:
                extrapolate(last, slope, 0.0, x)
                break
        elif not lower:
            return attempt
        else:
            for field in range(len(x)):
                power = x[field] * last[field] > 0
                change = x[field] * log(x[field] / last[field]) if power else x[field] - last[field]
                last[field], slope[field] = x[field], change / (lower - height)
            height, pace = lower, pace * (2.0 if attempt.iterations < 5 else 1.2)
    return Attempt(math.inf, attempt.stride, attempt.iterations)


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
def _rough(task: Task, work: Workspace) -> None:
    """Set the fields to the root for a quadratic loss that resembles the real one."""
    x, data, loss, G = work.fields, task.data, task.parabola, work.grams[0]
    for field in range(len(x)):
        x[field] = 0.0
    for c in range(len(work.components)):
        work.components[c, EFFORT] = 1.0
    inverse_n = work.setting[INVERSE_N]
    if 0 < data.freedom <= data.rank:  # a wide sample has no root for this loss at a larger n
        inverse_n = max(inverse_n, 1 / data.rank)
    x[T] = quadratic_t(task, work, inverse_n, loss.pieces[0, RISE], 0.0, 0.3)[0]

    # With t known, the equations of b, h and w are linear, and σ² does not enter them.
    linearise(task, work, evaluate(task, loss, work, 4.0, False))
    rows, unknowns = work.rows, work.rows.shape[1] - SIDES
    for column in range(rows.shape[1]):
        rows[SIGMA2, column] = rows[T, column] = 0.0
    rows[SIGMA2, SIGMA2] = rows[T, T] = 1.0
    work.sizes[B] = work.sizes[SIGMA2] = work.sizes[T] = 1.0
    for i in range(len(G)):  # the natural units of h and w
        work.sizes[H + i] = sqrt(abs(G[i, i])) + 1e-100
        work.sizes[H + len(G) + i] = 1 / work.sizes[H + i]
    eliminate(rows, work.sizes, work.moves)
    for field in range(unknowns):
        x[field] += work.moves[STEP, field]

    sums = evaluate(task, loss, work, 4.0, False)
    feedback = min(sums.tau * sums.tau * sums.tr_C2R2 * inverse_n, 0.9)
    x[SIGMA2] = abs(work.implied[SIGMA2]) / (1 - feedback)
    eta, found = parts(x, len(G))[2], parts(work.implied, len(G))[2]
    for c in range(len(eta)):
        eta[c] = found[c]


@compilable
def quadratic_t(
    task: Task, work: Workspace, inverse_n: Real, curvature: Real, t: Real, tolerance: Real
) -> tuple[Real, correction.Sums]:
    """Solve τ(1/curvature + δ) = 1, which is eq 12 for the squared loss, from a guess `t`. It gives NaN for no root.

    The left side is concave in t, so Newton's method climbs to the root from any point below it. The
    error is about the square of `tolerance`.
    """
    lam, G, A = work.setting[LAM], work.grams[0], work.grams[1]
    arrived = False
    for _ in range(500):
        s = correction.sums(task.data, lam, t, work.scratch, G, A)
        compliance = 1 / curvature + s.tr_CR * inverse_n
        step = (1 - s.tau * compliance) / (s.rate * (compliance - s.tau * s.tr_C2R2 * inverse_n))
        if not abs(step) < math.inf:
            break
        if arrived or abs(step) <= tolerance * tolerance * t:
            return t, s
        t, arrived = max(t + step, 0.0), abs(step) <= tolerance * t
    return math.nan, s
