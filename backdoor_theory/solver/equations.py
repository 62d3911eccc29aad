"""The equations of Theorem 1, linearised where they were last evaluated.

Each row of `work.rows` has a column for every unknown, and four more: what is left to mend, the slope along the chosen
direction, and two patterns of error. σ² and τ are compared in logarithms, since they range over many orders.
"""

import numpy as np

from backdoor_theory.arithmetic import Array, Real, compilable, dot, log
from backdoor_theory.model import correction
from backdoor_theory.model.correction import Sums
from backdoor_theory.solver.evaluation import parts, sigma2_floor, t_floor
from backdoor_theory.solver.quadrature import BY_MEAN, BY_STEP, BY_VARIANCE, E_F, E_F2, E_SLOPE, ERROR, VALUE
from backdoor_theory.solver.workspace import (
    DELTA,
    GAMMA,
    INVERSE_N,
    LAM,
    MORE_NOISE,
    NOISE,
    PINNED,
    SHARES,
    SHIFT,
    SIGMA2,
    SLOPE,
    STEP,
    TAU,
    B,
    H,
    T,
    Task,
    Workspace,
)

# Two ways to deal signs to the sources of error. Between them they find the direction in which the root is sensitive.
SIGNS = np.array([[1, -1, 1, -0.7, 0.9, 1, -1], [1, 0.8, -0.6, -1, 1, -1, -0.9]])
Slopes = tuple[Real, Real, Real]  # of τ, tr[CR] and tr[C²R²]


@compilable
def linearise(task: Task, work: Workspace, sums: Sums) -> None:
    rows, grams, lam, t = work.rows, work.grams, work.setting[LAM], work.fields[T]
    for row in range(rows.shape[0]):
        for column in range(rows.shape[1]):
            rows[row, column] = 0.0
    along_t = correction.slopes(task.data, lam, t, sums, grams[1], 0.0, 1.0, work.scratch, grams[2], grams[3])
    along = _slopes_of_sums(task, work, sums)
    inverse_n = work.setting[INVERSE_N]
    rows[DELTA, T] = along_t[1] * inverse_n
    rows[DELTA, SLOPE] = along[1] * inverse_n + sums.tr_CR * work.direction[INVERSE_N]
    _expectation_rows(work)
    _mean_rows(task, work)
    _variance_rows(task, work, sums, along_t, along)


@compilable
def _slopes_of_sums(task: Task, work: Workspace, sums: Sums) -> Slopes:
    """Along the direction, at a fixed t. Those of G and A are left in the last two `grams`."""
    direction, grams, d = work.direction, work.grams, work.grams.shape[1]
    d_lam, along = direction[LAM], (0.0, 0.0, 0.0)
    if d_lam != 0:
        lam, t = work.setting[LAM], work.fields[T]
        along = correction.slopes(task.data, lam, t, sums, grams[1], d_lam, 0.0, work.scratch, grams[4], grams[5])
    offset = len(work.setting)
    for which in range(4, 6):
        for i in range(d):
            for j in range(d):
                grams[which, i, j] = direction[offset] + (grams[which, i, j] if d_lam != 0 else 0.0)
                offset += 1
    return along


@compilable
def _expectation_rows(work: Workspace) -> None:
    """The gradients of each η, of τ and of γ."""
    (pi, y, m, s), rows = work.mixture, work.rows
    k, d = m.shape
    h = parts(work.fields, d)[0]
    for c in range(k):
        d_pi, d_m = work.direction[SHARES + c], work.mean_direction[c]
        d_margin = y[c] * dot(d_m, h)
        for q in (E_F, E_SLOPE, E_F2):
            field, scale = (TAU - k + c, 1.0) if q == E_F else (TAU if q == E_SLOPE else GAMMA, s[c])
            row, E, weight = rows[field], work.tables[c, q], pi[c] * scale
            by_mean, by_delta = weight * E[BY_MEAN], weight * E[BY_STEP] * s[c]
            row[B] += by_mean * y[c]
            for i in range(d):
                row[H + i] += by_mean * y[c] * m[c, i]
            row[SIGMA2] += weight * E[BY_VARIANCE] * s[c]
            row[T] += by_delta * rows[DELTA, T]
            row[STEP] += weight * E[VALUE] * work.components[c, SHIFT]
            row[SLOPE] += d_pi * scale * E[VALUE] + by_mean * d_margin + by_delta * rows[DELTA, SLOPE]
            _add_noise(row, 3 * c + q, weight * E[ERROR])


@compilable
def _mean_rows(task: Task, work: Workspace) -> None:
    """h = G·w and w = Σ η·a, and for the intercept Σ y·η = 0.

    Where α = ∞ pins h_v, the unknown in its place is α·h_v, and both equations of the trigger are divided by α.
    """
    (_, y, m, _), rows, grams, eps = work.mixture, work.rows, work.grams, task.loss.rounding.epsilon
    k, d = m.shape
    (h, w, _), (new_h, new_w, eta) = parts(work.fields, d), parts(work.implied, d)
    for i in range(d):
        pinned = i == 1 and work.setting[PINNED] != 0
        kept, h_row, w_row, size = 0.0 if pinned else 1.0, rows[H + i], rows[H + d + i], abs(h[i])
        for j in range(d):
            h_row[H + d + j] = grams[0, i, j]
            size += abs(grams[0, i, j] * w[j])
        h_row[H + i], h_row[STEP] = -kept, new_h[i] - kept * h[i]
        h_row[T], h_row[SLOPE] = dot(grams[2, i], w), dot(grams[4, i], w)
        _add_noise(h_row, i + 2, eps * size)
        if pinned and task.loss.decreasing:  # the poisoned rows have left the loss, and remain as the bound h_v ≥ 0
            w_row[H + i], w_row[STEP] = -1.0, -h[i]
            continue
        for c in range(k):
            _add_multiple(w_row, y[c] * m[c, i], rows[TAU - k + c])
            w_row[SLOPE] += eta[c] * y[c] * work.mean_direction[c, i]
        w_row[H + d + i] -= kept
        w_row[STEP] += new_w[i] - kept * w[i]
    if task.intercept:
        for c in range(k):
            _add_multiple(rows[B], y[c], rows[TAU - k + c])
        rows[B, STEP] += work.implied[B]
        rows[B, B] -= 1e-9 * abs(work.implied[B])  # where no margin meets any curvature, this keeps the step finite
    else:
        rows[B, B] = -1.0


@compilable
def _variance_rows(task: Task, work: Workspace, sums: Sums, along_t: Slopes, along: Slopes) -> None:
    """σ² = w'Aw + γ·tr[C²R²]/n, and the equation of τ, which stands in the row of t."""
    x, new, rows, grams, eps = work.fields, work.implied, work.rows, work.grams, task.loss.rounding.epsilon
    d, inverse_n, row = grams.shape[1], work.setting[INVERSE_N], rows[SIGMA2]
    w, size = parts(x, d)[1], 0.0
    _add_multiple(row, sums.tr_C2R2 * inverse_n, rows[GAMMA])
    row[T] += new[GAMMA] * along_t[2] * inverse_n
    row[SLOPE] += new[GAMMA] * (along[2] * inverse_n + sums.tr_C2R2 * work.direction[INVERSE_N])
    for i in range(d):
        row[H + d + i] += 2 * dot(grams[1, i], w)
        row[T] += w[i] * dot(grams[3, i], w)
        row[SLOPE] += w[i] * dot(grams[5, i], w)
        for j in range(d):
            size += abs(w[i] * grams[1, i, j] * w[j])
    floor, lost = sigma2_floor(task.loss, work), 2 * eps * size  # what cancellation loses must not make σ² negative
    _add_noise(row, 0, 2 * lost + eps * floor)
    _in_logarithms(row, new[SIGMA2] + floor + lost, x[SIGMA2] + floor)
    row[SIGMA2] -= 1 / (x[SIGMA2] + floor)

    row, floor = rows[T], t_floor(task, work.setting[LAM])
    _add_multiple(row, 1.0, rows[TAU])
    _add_noise(row, 5, 2 * eps * (sums.tau + floor))
    _in_logarithms(row, new[TAU] + floor, sums.tau + floor)
    row[T] -= along_t[0] / (sums.tau + floor)
    row[SLOPE] -= along[0] / (sums.tau + floor)


@compilable
def _in_logarithms(row: Array, implied: Real, current: Real) -> None:
    """Turn the gradient of `implied` into the equation log(implied/current) = 0, less the slopes of `current`."""
    scale = 1 / implied
    for column in range(len(row)):
        row[column] *= scale
    row[STEP] += log(implied / current)


@compilable
def _add_multiple(row: Array, factor: Real, other: Array) -> None:
    for column in range(len(row)):
        row[column] += factor * other[column]


@compilable
def _add_noise(row: Array, source: int, size: Real) -> None:
    row[NOISE] += size * SIGNS[0, source % SIGNS.shape[1]]
    row[MORE_NOISE] += size * SIGNS[1, source % SIGNS.shape[1]]
