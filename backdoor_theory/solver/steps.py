"""One Newton step: the linear solve, and the guards that keep it where the linear model can be trusted."""

import numpy as np

from backdoor_theory.arithmetic import Array, solve_linear
from backdoor_theory.solver.dual import value
from backdoor_theory.solver.equations import (
    ETA2,
    ETA_MU,
    H_MU,
    H_V,
    INTERCEPT,
    LOG_SIGMA2,
    LOG_T,
    Evaluation,
    Setting,
    System,
)
from backdoor_theory.solver.prox import outline

# Two ways to deal signs to the noise of the residuals. Between them they find the sensitive direction.
SIGNS = np.array([[1, -1, 1, -0.7, 0.9, 1, -1], [1, 0.8, -0.6, -1, 1, -1, -0.9]]).T[:, :, None]


def moves(found: Evaluation, damped: bool) -> Array:
    """The Newton step, the root's derivative along a parameter if there is one, and two moves by noise."""
    data, size = found.residuals.data, len(found.noise)
    if damped:  # while the η are far off, their linear model must not drag σ and τ along
        *clean, poisoned = abs(data[2:-2, 0])
        drag = 0.1 * (np.max(clean, axis=0) + 0.2 * poisoned)
        data[-2, 1 + LOG_SIGMA2] -= drag
        data[-1, 1 + LOG_T] -= drag
    sides = np.concatenate([data[:, :1], data[:, size + 1 :], found.noise[:, None] * SIGNS[:size]], axis=1)
    return -solve_linear(data[:, 1 : size + 1].transpose(2, 0, 1), sides.transpose(2, 0, 1)).T


def guarded(system: System, setting: Setting, state: Array, step: Array, found: Evaluation) -> Array:
    """A step in doubles that equals `step` when that is small."""
    step = step / np.maximum(1, np.maximum(abs(step[LOG_SIGMA2]), abs(step[LOG_T])) / 2)
    if not system.loss.decreasing or system.pinned:
        return step
    new = state + step
    _hold_margins(system, setting.alpha, state, new, found)
    _keep_eta_positive(0 if system.intercept else setting.poisoned, state, new, found)
    return new - state


def _hold_margins(system: System, alpha: Array, old: Array, new: Array, found: Evaluation) -> None:
    """Stop each margin from jumping over the bend of the loss, or far away from it."""
    shape = outline(system.loss)
    knee = shape.knee(value(found.fields.delta))
    unit = np.exp(np.maximum(old[LOG_SIGMA2], new[LOG_SIGMA2]) / 2) + shape.width * system.loss.smooth

    def correction(before: Array, after: Array, free: Array = False) -> Array:
        start, end = (before - knee) / unit, (after - knee) / unit
        low = np.where(start > 2, 1, np.minimum(start, 2 * start) - 1.5)
        high = np.where(free, np.inf, np.where(start < -2, 0, np.maximum(start, 2 * start) + 1.5))
        return (np.minimum(np.maximum(end, low), high) - end) * unit

    if system.intercept:
        plus, minus = (correction(old[H_MU] + y * old[INTERCEPT], new[H_MU] + y * new[INTERCEPT]) for y in (1, -1))
        new[H_MU] += (plus + minus) / 2
        new[INTERCEPT] += (plus - minus) / 2
    else:
        new[H_MU] += correction(old[H_MU], new[H_MU])
    margin = alpha * new[H_V] - new[H_MU] + (new[INTERCEPT] if system.intercept else 0)
    shift = correction(value(found.fields.margin), margin, free=old[ETA2] < 30 * found.eta2_floor)
    new[H_V] += np.where(alpha * (abs(old[H_V]) + abs(new[H_V])) > unit, shift / alpha, 0)


def _keep_eta_positive(share: Array, old: Array, new: Array, found: Evaluation) -> None:
    """Let each η grow as its resolvent shrinks with τ, and fall only by factors. The clean η is η_μ + share·η₂/φ."""
    r, log_t = found.resolvent, new[LOG_T] - old[LOG_T]
    with_mu, with_v = (np.clip(-g.data[1 + LOG_T] / (value(g) + 1e-300), 0, 1) * log_t for g in (r.g_mumu, r.g_vv))
    eta2 = old[ETA2] + found.eta2_floor
    growth = (new[ETA2] - old[ETA2]) / eta2 - with_v
    factor = np.where(growth > 0, 1 + growth, np.exp(np.maximum(growth, -30))) * np.exp(with_v)
    new[ETA2] = old[ETA2] + eta2 * (factor - 1)
    least = (old[ETA_MU] + share * old[ETA2] + found.eta1_floor) * 0.1 * np.exp(np.minimum(log_t, 0))
    scaled = (new[ETA_MU] - old[ETA_MU] * with_mu) * np.exp(with_mu)
    new[ETA_MU] = np.maximum(scaled, least - found.eta1_floor - share * new[ETA2])
