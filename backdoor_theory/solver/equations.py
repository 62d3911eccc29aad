"""The equations of Theorem 1, linearised where they were last evaluated.

Each row of `work.rows` has a column for every unknown, and four more: the residual, the slope along the chosen
direction, and two samples of the error. σ² and τ are compared in logarithms, since they range over many orders.
"""

import numpy as np

from backdoor_theory.arithmetic import Array, Real, compilable, dot, log
from backdoor_theory.model import correction
from backdoor_theory.model.correction import Sums
from backdoor_theory.solver.evaluation import sigma2_floor, t_floor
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
    SIGMA2,
    SLOPE,
    STEP,
    TAU,
    B,
    H,
    T,
    Task,
    Workspace,
    parts,
)

# Each source of error enters the two samples with one of these signs. It is unlikely that the errors cancel in both.
SIGNS = np.array([[1, -1, 1, -0.7, 0.9, 1, -1], [1, 0.8, -0.6, -1, 1, -1, -0.9]])
Slopes = tuple[Real, Real, Real]  # of τ, tr[CR] and tr[C²R²]


@compilable
def linearise(task: Task, work: Workspace, sums: Sums) -> None:
    """Fill `work.rows`, just after `evaluate`."""
    rows, inverse_n = work.rows, work.setting[INVERSE_N]
    for row in range(rows.shape[0]):
        for column in range(rows.shape[1]):
            rows[row, column] = 0.0
    by_t, along = slopes_of_sums(task, work, sums, 0.0, 1.0, work.by_t), _along_direction(task, work, sums)
    rows[DELTA, T] = by_t[1] * inverse_n
    rows[DELTA, SLOPE] = along[1] * inverse_n + sums.tr_CR * work.direction[INVERSE_N]
    _expectation_rows(task, work)
    _mean_rows(task, work)
    _intercept_row(task, work)
    _sigma2_row(task, work, sums, by_t, along)
    _tau_row(task, work, sums, by_t, along)


@compilable
def slopes_of_sums(task: Task, work: Workspace, sums: Sums, d_lam: Real, d_t: Real, grams: Array) -> Slopes:
    """The slopes of the sums along (d_lam, d_t). Those of G and A are written into `grams`."""
    lam, t = work.setting[LAM], work.fields[T]
    return correction.slopes(task.data, lam, t, sums, work.A, d_lam, d_t, work.scratch, grams[0], grams[1])


@compilable
def _along_direction(task: Task, work: Workspace, sums: Sums) -> Slopes:
    """The slopes of the sums along `work.direction`, at a fixed t. Fills `work.along`."""
    d_lam = work.direction[LAM]
    slopes = slopes_of_sums(task, work, sums, d_lam, 0.0, work.along) if d_lam != 0 else (0.0, 0.0, 0.0)
    for gram in range(2):
        for i in range(len(work.G)):
            for j in range(len(work.G)):
                through_lam = work.along[gram, i, j] if d_lam != 0 else 0.0
                work.along[gram, i, j] = through_lam + work.gram_direction[gram, i, j]
    return slopes


@compilable
def _expectation_rows(task: Task, work: Workspace) -> None:
    """The gradients of η_c = π_c·E f, τ = Σ π_c·s_c·E[−f′] and γ = Σ π_c·s_c·E f², by the chain rule."""
    (pi, y, m, s), rows = work.mixture, work.rows
    k, d = m.shape
    h = parts(work.fields, d)[0]
    for c in range(k):
        d_pi, d_margin = work.direction[SHARES + c], y[c] * dot(work.mean_direction[c], h)
        for q in (E_F, E_SLOPE, E_F2):
            field, scale = (TAU - k + c, 1.0) if q == E_F else (TAU if q == E_SLOPE else GAMMA, s[c])
            row, E, weight = rows[field], work.tables[c, q], pi[c] * scale
            by_mean, by_delta = weight * E[BY_MEAN], weight * E[BY_STEP] * s[c]
            if task.intercept:  # otherwise the column of b stays empty, so that no rounding can move b from 0
                row[B] += by_mean * y[c]
            for i in range(d):
                row[H + i] += by_mean * y[c] * m[c, i]
            row[SIGMA2] += weight * E[BY_VARIANCE] * s[c]
            row[T] += by_delta * rows[DELTA, T]
            row[STEP] += weight * E[VALUE] * work.log_excess[c]
            row[SLOPE] += d_pi * scale * E[VALUE] + by_mean * d_margin + by_delta * rows[DELTA, SLOPE]
            _add_noise(row, 3 * c + q, weight * E[ERROR])


@compilable
def _mean_rows(task: Task, work: Workspace) -> None:
    """G·w − h = 0 and Σ η_c·a_c − w = 0.

    Where α = ∞ forces h_v to 0, the unknown in its place is α·h_v, and both equations of the trigger are divided by α.
    Their last terms, h and w, then vanish.
    """
    (_, y, m, _), rows, G = work.mixture, work.rows, work.G
    k, d = m.shape
    (h, w, _), (new_h, new_w, eta) = parts(work.fields, d), parts(work.implied, d)
    for i in range(d):
        pinned = i == 1 and work.setting[PINNED] != 0
        last_term = 0.0 if pinned else 1.0

        row, size = rows[H + i], abs(h[i])
        for j in range(d):
            row[H + d + j] = G[i, j]
            size += abs(G[i, j] * w[j])
        row[H + i], row[STEP] = -last_term, new_h[i] - last_term * h[i]
        row[T], row[SLOPE] = dot(work.by_t[0, i], w), dot(work.along[0, i], w)
        _add_noise(row, i + 2, task.loss.rounding.epsilon * size)

        row = rows[H + d + i]
        if pinned and task.loss.decreasing:  # the poisoned rows cost no loss, and only impose h_v ≥ 0
            row[H + i], row[STEP] = -1.0, -h[i]
            continue
        for c in range(k):
            _add_multiple(row, y[c] * m[c, i], rows[TAU - k + c])
            row[SLOPE] += eta[c] * y[c] * work.mean_direction[c, i]
        row[H + d + i] -= last_term
        row[STEP] += new_w[i] - last_term * w[i]


@compilable
def _intercept_row(task: Task, work: Workspace) -> None:
    """Σ y_c·η_c = 0, or without an intercept b = 0."""
    y, row = work.mixture.y, work.rows[B]
    if not task.intercept:
        row[B] = -1.0
        return
    for c in range(len(y)):
        _add_multiple(row, y[c], work.rows[TAU - len(y) + c])
    row[STEP] += work.implied[B]
    row[B] -= 1e-9 * abs(work.implied[B])  # where L″ = 0 at all margins, this keeps the step finite


@compilable
def _sigma2_row(task: Task, work: Workspace, sums: Sums, by_t: Slopes, along: Slopes) -> None:
    """σ² = w'Aw + γ·tr[C²R²]/n."""
    x, new, A, eps = work.fields, work.implied, work.A, task.loss.rounding.epsilon
    d, inverse_n, row = len(A), work.setting[INVERSE_N], work.rows[SIGMA2]
    w, size = parts(x, d)[1], 0.0
    _add_multiple(row, sums.tr_C2R2 * inverse_n, work.rows[GAMMA])
    row[T] += new[GAMMA] * by_t[2] * inverse_n
    row[SLOPE] += new[GAMMA] * (along[2] * inverse_n + sums.tr_C2R2 * work.direction[INVERSE_N])
    for i in range(d):
        row[H + d + i] += 2 * dot(A[i], w)
        row[T] += w[i] * dot(work.by_t[1, i], w)
        row[SLOPE] += w[i] * dot(work.along[1, i], w)
        for j in range(d):
            size += abs(w[i] * A[i, j] * w[j])
    floor, rounding = sigma2_floor(task.loss, work), 2 * eps * size  # adding the rounding keeps w'Aw positive
    _add_noise(row, 0, 2 * rounding + eps * floor)
    _in_logarithms(row, new[SIGMA2] + floor + rounding, x[SIGMA2] + floor)
    row[SIGMA2] -= 1 / (x[SIGMA2] + floor)


@compilable
def _tau_row(task: Task, work: Workspace, sums: Sums, by_t: Slopes, along: Slopes) -> None:
    """The τ of the expectations equals the τ in the resolvent, which is a function of the unknown t."""
    row, floor = work.rows[T], t_floor(task, work.setting[LAM])
    _add_multiple(row, 1.0, work.rows[TAU])
    _add_noise(row, 5, 2 * task.loss.rounding.epsilon * (sums.tau + floor))
    _in_logarithms(row, work.implied[TAU] + floor, sums.tau + floor)
    row[T] -= by_t[0] / (sums.tau + floor)
    row[SLOPE] -= along[0] / (sums.tau + floor)


@compilable
def _in_logarithms(row: Array, implied: Real, current: Real) -> None:
    """Turn the gradient of `implied` into the row of log(implied/current) = 0. The caller adds that of `current`."""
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
