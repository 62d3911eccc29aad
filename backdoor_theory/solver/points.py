"""The loops over the points of a call. Each point starts from those before it, where the settings run smoothly."""

import math

from backdoor_theory.arithmetic import Array, Real, compilable, sqrt
from backdoor_theory.model import correction
from backdoor_theory.solver.equations import linearise
from backdoor_theory.solver.evaluation import evaluate
from backdoor_theory.solver.linear import SIDES, measure_rows
from backdoor_theory.solver.starts import find, quadratic_t
from backdoor_theory.solver.workspace import (
    EFFORT,
    HISTORY,
    INVERSE_N,
    LAM,
    SIGMA2,
    SLOPE,
    STEP,
    H,
    T,
    Task,
    Workspace,
    copy,
)

# The notes on a point. The last four say how far a corrected sample can be trusted there.
ERROR, ITERATIONS, RESIDUAL, G_MUMU, A_MUMU, DOUBT, FREE_SLOTS = range(7)
NOTES = 7
CLOSE = 0.3  # a relative change of the setting or of the root, beyond which a neighbour is no better than a cold start
TYPICAL_T = 0.25  # the curvature of the logistic loss stands in for t where no root was found


@compilable
def solve_points(
    task: Task, work: Workspace, settings: Array, directions: Array, fields: Array, slopes: Array, notes: Array
) -> None:
    """Solve each row of `settings` into `fields`, from the start found there unless that is NaN.

    `slopes` receives the derivatives along `directions`, unless both have no columns.
    """
    x, known, eps = work.fields, 0, task.loss.rounding.epsilon
    # Slopes are only as accurate as the point at which they are taken, and not as its square.
    tolerance = 1000 * eps if slopes.shape[1] else sqrt(16 * eps)
    for point in range(len(settings)):
        copy(settings[point], work.setting)
        copy(directions[point], work.direction)
        known = _usable(settings, point, known)
        distance = _extrapolate(work.history, known, x)
        if fields[point, SIGMA2] == fields[point, SIGMA2]:
            copy(fields[point], x)
            distance = 0.0
        attempt = find(task, work, distance, tolerance)
        copy(x, fields[point])
        copy(work.moves[SLOPE, : slopes.shape[1]], slopes[point])
        notes[point, ERROR], notes[point, ITERATIONS] = attempt.error, attempt.iterations
        found = attempt.error < math.inf
        known = _remember(work.history, known, x) if found else 0
        if task.data.freedom:
            sums = correction.sums(
                task.data, work.setting[LAM], x[T] if found else TYPICAL_T, work.scratch, work.grams[0], work.grams[1]
            )
            _note_reliability(task, work, sums, notes[point])


@compilable
def recheck_points(task: Task, work: Workspace, settings: Array, fields: Array, notes: Array) -> None:
    """Put each row of `fields` into Theorem 1, with more nodes than a solve takes, and note the largest residual.

    A residual is relative to the terms of its equation.
    """
    x, rows, unknowns = work.fields, work.rows, work.rows.shape[1] - SIDES
    for point in range(len(settings)):
        copy(settings[point], work.setting)
        copy(fields[point], x)
        for c in range(len(work.components)):
            work.components[c, EFFORT] = 2.0
        linearise(task, work, evaluate(task, task.loss, work, task.loss.rounding.digits - 2, False))
        measure_rows(rows, x, work.sizes, task.loss.rounding.tiny)
        worst, G = 0.0, work.grams[0]
        for i in range(len(G)):  # a w that is too small to show in its h is measured against one that just does
            work.sizes[H + len(G) + i] += task.loss.rounding.epsilon * abs(x[H + i]) / (abs(G[i, i]) + 1e-300)
        for field in range(len(x)):
            if field < unknowns:
                residual = abs(rows[field, STEP]) / (work.sizes[field] + (SIGMA2 <= field <= T))
            else:
                residual = abs(work.implied[field] - x[field]) / (work.sizes[field] + abs(x[field]))
            worst = max(worst, residual) if residual == residual else math.inf
        notes[point, RESIDUAL] = worst


@compilable
def sum_points(task: Task, work: Workspace, settings: Array, sums: Array, notes: Array) -> None:
    """For rows of 1/n, λ, t, dλ and dt, write t, τ, both traces, G and A, or with dλ or dt their slopes, into `sums`.

    Where t is NaN, it is that of the squared loss.
    """
    t = before = 0.0
    d, grams = work.grams.shape[1], work.grams
    for point in range(len(settings)):
        row = settings[point]
        inverse_n, lam, given, d_lam, d_t = row[0], row[1], row[2], row[3], row[4]
        work.setting[INVERSE_N], work.setting[LAM] = inverse_n, lam
        if given == given:
            t, at = given, correction.sums(task.data, lam, given, work.scratch, grams[0], grams[1])
        else:
            guess, before = 2 * t - before if abs(t - before) < CLOSE * t else t if t == t else 0.0, t
            t, at = quadratic_t(task, work, inverse_n, 1.0, guess, sqrt(task.loss.rounding.epsilon))
        if task.data.freedom:
            if t != t:
                at = correction.sums(task.data, lam, TYPICAL_T, work.scratch, grams[0], grams[1])
            _note_reliability(task, work, at, notes[point])
        row, first = sums[point], 0
        row[0], row[1], row[2], row[3] = t, at.tau if t == t else t, at.tr_CR, at.tr_C2R2
        if d_lam != 0 or d_t != 0:
            along = correction.slopes(task.data, lam, t, at, grams[1], d_lam, d_t, work.scratch, grams[2], grams[3])
            row[0], (row[1], row[2], row[3]), first = d_t, along, 2
        for i in range(d):
            for j in range(d):
                row[4 + i * d + j], row[4 + (d + i) * d + j] = grams[first, i, j], grams[first + 1, i, j]


@compilable
def _note_reliability(task: Task, work: Workspace, sums: correction.Sums, notes: Array) -> None:
    notes[G_MUMU], notes[A_MUMU] = work.grams[0, 0, 0], work.grams[1, 0, 0]
    notes[DOUBT], notes[FREE_SLOTS] = correction.doubt(task.data, sums), correction.free_slots(task.data, sums)


@compilable
def _usable(settings: Array, point: int, known: int) -> int:
    """How many of the `known` roots before `point` lie on a smooth path to it, or −1 if even the last is far off."""
    if not known:
        return 0
    smooth, near = known > 1, True
    for j in range(settings.shape[1]):
        value, last = settings[point, j], settings[point - 1, j]
        near = near and abs(value - last) <= CLOSE * abs(value)
        if smooth:
            change, before = value - last, last - settings[point - 2, j]
            smooth = abs(change - before) <= CLOSE * (abs(change) + abs(before))
    return known if smooth else 1 if near else -1


@compilable
def _extrapolate(differences: Array, known: int, x: Array) -> float:
    """Sum Newton's backward series into `x` for as long as its terms shrink, and estimate the distance to the root."""
    if known < 1:
        return math.inf
    copy(differences[0], x)
    distance: Real = math.inf if known > 1 else CLOSE**2
    for order in range(1, known):
        size = 0.0
        for field in (SIGMA2, T, H, H + 1):
            size += abs(differences[order, field]) / (abs(differences[0, field]) + abs(differences[1, field]) + 1e-300)
        if size >= distance:
            break
        for field in range(len(x)):
            x[field] += differences[order, field]
        distance = size
    return float(distance) if distance < 3 * CLOSE and x[SIGMA2] >= 0 and x[T] >= 0 else math.inf


@compilable
def _remember(differences: Array, known: int, x: Array) -> int:
    """Add the root `x` to the table of backward differences. Returns how many roots it then spans."""
    known = min(abs(known) + 1, HISTORY)
    for field in range(len(x)):
        new = x[field]
        for order in range(known):
            differences[order, field], new = new, new - differences[order, field]
    return known
