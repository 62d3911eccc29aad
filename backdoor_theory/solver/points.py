"""The loops over the points of a call. Each point starts from those before it, where the settings run smoothly."""

import math

from backdoor_theory.arithmetic import Array, Real, compilable, sqrt
from backdoor_theory.model import correction
from backdoor_theory.solver.equations import linearise, slopes_of_sums
from backdoor_theory.solver.evaluation import evaluate
from backdoor_theory.solver.linear import measure_rows
from backdoor_theory.solver.starts import find, quadratic_t
from backdoor_theory.solver.workspace import (
    HISTORY,
    INVERSE_N,
    LAM,
    SIDES,
    SIGMA2,
    SLOPE,
    STEP,
    H,
    T,
    Task,
    Workspace,
    copy,
)

# The notes on a point. Any columns from RELIABILITY on are for a sample; see `_note_reliability`.
ERROR, ITERATIONS, RELIABILITY = range(3)
RELIABILITY_COLUMNS = 4
CLOSE = 0.3  # a relative change of the setting or of the root, beyond which the last root is of no use as a start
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
        if notes.shape[1] > RELIABILITY:
            _note_reliability(task, work, _sums(task, work, x[T] if found else TYPICAL_T), notes[point, RELIABILITY:])


@compilable
def recheck_points(task: Task, work: Workspace, settings: Array, fields: Array, residuals: Array) -> None:
    """Put each row of `fields` into Theorem 1, with more nodes than a solve takes, and write the largest residual.

    A residual is relative to the terms of its equation.
    """
    x, rows, sizes, rounding, d = work.fields, work.rows, work.sizes, task.loss.rounding, len(work.G)
    for point in range(len(settings)):
        copy(settings[point], work.setting)
        copy(fields[point], x)
        for c in range(len(work.effort)):
            work.effort[c] = 2.0
        linearise(task, work, evaluate(task, task.loss, work, rounding.digits - 2, False))
        measure_rows(rows, x, sizes, rounding.tiny)
        sizes[SIGMA2] += 1  # these two equations are in logarithms, so their residuals are already relative
        sizes[T] += 1
        for i in range(d):  # a w that is too small to change its h is measured against the least that does
            sizes[H + d + i] += rounding.epsilon * abs(x[H + i]) / (abs(work.G[i, i]) + 1e-300)
        worst = 0.0
        for field in range(len(x)):
            if field < rows.shape[1] - SIDES:
                residual = abs(rows[field, STEP]) / sizes[field]
            else:
                residual = abs(work.implied[field] - x[field]) / (sizes[field] + abs(x[field]))
            worst = max(worst, residual) if residual == residual else math.inf
        residuals[point, 0] = worst


@compilable
def squared_points(task: Task, work: Workspace, settings: Array, sums: Array, reliability: Array) -> None:
    """For rows of 1/n and λ, find the t of the squared loss, and write the sums over the spectrum there."""
    t = before = 0.0
    for point in range(len(settings)):
        copy(settings[point], work.setting)
        guess = 2 * t - before if abs(t - before) < CLOSE * t else t
        before = t
        t, at = quadratic_t(task, work, work.setting[INVERSE_N], 1.0, guess, sqrt(task.loss.rounding.epsilon))
        _write_sums(sums[point], t, (at.tau, at.tr_CR, at.tr_C2R2), work.G, work.A)
        if t != t:  # there is no root
            sums[point, 1], t, at = math.nan, 0.0, _sums(task, work, TYPICAL_T)
        if reliability.shape[1]:
            _note_reliability(task, work, at, reliability[point])


@compilable
def sum_points(task: Task, work: Workspace, settings: Array, sums: Array, slopes: Array) -> None:
    """For rows of λ, t, dλ and dt, write the sums over the spectrum, and their slopes along (dλ, dt)."""
    for point in range(len(settings)):
        row = settings[point]
        work.setting[LAM], work.fields[T], d_lam, d_t = row[0], row[1], row[2], row[3]
        at = _sums(task, work, work.fields[T])
        _write_sums(sums[point], work.fields[T], (at.tau, at.tr_CR, at.tr_C2R2), work.G, work.A)
        along = slopes_of_sums(task, work, at, d_lam, d_t, work.along)
        _write_sums(slopes[point], d_t, along, work.along[0], work.along[1])


@compilable
def _sums(task: Task, work: Workspace, t: Real) -> correction.Sums:
    return correction.sums(task.data, work.setting[LAM], t, work.scratch, work.G, work.A)


@compilable
def _write_sums(row: Array, t: Real, sums: tuple[Real, Real, Real], G: Array, A: Array) -> None:
    """A row of sums holds t, τ, tr[CR] and tr[C²R²], and then the entries of G and of A."""
    row[0], (row[1], row[2], row[3]), d = t, sums, len(G)
    for i in range(d):
        for j in range(d):
            row[4 + i * d + j], row[4 + (d + i) * d + j] = G[i, j], A[i, j]


@compilable
def _note_reliability(task: Task, work: Workspace, sums: correction.Sums, row: Array) -> None:
    """Write what `diagnosis` needs to tell whether a sample is large enough for a prediction."""
    row[0], row[1] = work.G[0, 0], work.A[0, 0]
    row[2], row[3] = correction.a_mumu_error(task.data, sums), correction.spare_freedom(task.data, sums)


@compilable
def _usable(settings: Array, point: int, known: int) -> int:
    """How many of the `known` roots before `point` lie on a smooth path to it.

    −1 means that the last root is too far off to start from. It is still kept, since it may begin a smooth path.
    """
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
