"""The proximal map of any convex loss, and the outline of a loss that tells a quadrature where to look."""

from functools import lru_cache

import numpy as np

from backdoor_theory.arithmetic import Array, epsilon, floats, like
from backdoor_theory.losses.loss import Loss

_EVEN = np.linspace(-1, 1, 1024)
TABLE = np.sinh(12 * _EVEN + 150 * _EVEN**15)  # fine near 0, and out to 1e70


class Outline:
    """A loss in a table. Its numbers decide only how fast a solve is, never what it returns."""

    @np.errstate(all="ignore")
    def __init__(self, loss: Loss) -> None:
        probe = np.sinh(np.linspace(-12, 12, 4801)) / 20
        slope, curvature = loss.derivatives(probe)
        top = int(np.argmax(np.minimum(curvature, 1e150)))
        peaked = curvature[top] > 2 * max(curvature[0], curvature[-1])
        #: Where the loss bends most, and the half-width of the bend.
        self.centre = float(probe[top]) if peaked else 0.0
        self.width = float(np.ptp(probe[curvature > curvature[top] / 2]) / 2 + 1e-3) if peaked else 1.0
        if loss.kinks:
            self.centre = float(loss.kinks[-1].at)
        self.u = self.centre + self.width * TABLE
        slope, curvature = np.clip(loss.derivatives(self.u), -1e150, 1e150)
        self.slope = slope
        self.bounded = slope[0] > -1e150
        #: The rate at which L′ decays exponentially: at its fastest, and far to the right.
        rates = np.r_[0, (curvature / -slope)[(slope < -1e-100) & loss.decreasing]]
        self.decay, self.tail_decay = float(rates.max()), float(rates[-1])
        self._flatness = -np.log(np.maximum.accumulate(curvature[::-1])[::-1] + 1e-300)

    def knee(self, delta: Array) -> Array:
        """The last u at which δL″(u) = 1, or else the centre. Right of it, the prox hardly moves a margin."""
        u = np.interp(np.log(delta + 1e-300), self._flatness, self.u)
        return np.where((u > self.centre) & (u < self.u[-1]), u, self.centre)


outline = lru_cache(64)(Outline)


def prox(loss: Loss, x: Array, delta: Array, tolerance: Array) -> tuple[Array, Array, Array]:
    """The u with |u + δL′(u) − x| ≤ `tolerance`, with f(x) = −L′(u) and −f′(x). `x` has shape (rows, points)."""
    table, target, shift = outline(loss), floats(x), floats(delta)
    cell = np.zeros(target.shape, int)
    arity = 32 if target.size < 64 else 4 if target.size < 1000 else 2  # few calls, or few comparisons
    stride, offsets = len(TABLE), np.arange(1, arity)[:, None, None]
    while stride := stride // arity:
        trial = cell + stride * offsets
        cell += stride * (table.u.take(trial) + shift * table.slope.take(trial) < target).sum(axis=0)
    ends = np.minimum(cell, len(TABLE) - 2) + np.arange(2)[:, None, None]
    u = table.u.take(ends)
    image = u + shift * table.slope.take(ends)
    floor = np.where(cell > 0, u[0], -np.inf)  # in a slow tail, Newton would overshoot the cell and crawl back
    u = like(x, u[0] + (u[1] - u[0]) * ((target - image[0]) / (image[1] - image[0])))
    low: Array = -np.inf  # the kinks on either side of the answer, or twice the kink that it sticks to
    high: Array = np.inf
    for kink in loss.kinks:
        at, before, after = like(x, list(kink))
        low = np.where(x >= at + delta * before, at, low)
        high = np.where(x <= at + delta * after, np.minimum(high, at), high)
    stuck = low == high
    for _ in range(30):
        if loss.kinks:
            nudge = epsilon(x) * 4 * (1 + abs(u))
            u = np.where(stuck, low, np.minimum(np.maximum(u, low + nudge), high - nudge))
        slope, curvature = loss.derivatives(u)
        miss = u + delta * slope - x
        stiffness = 1 + delta * curvature
        step = miss / stiffness
        rounding = 8 * epsilon(x) * (abs(u) + abs(x) / stiffness)
        if not np.any((abs(miss) > tolerance) & (abs(step) > rounding) & np.logical_not(stuck)):
            break
        u = np.maximum(u - step, floor - 1e-9)
    f, bend = curvature * step - slope, curvature / stiffness  # f takes the last step, which u may be too coarse for
    if loss.kinks:
        stuck &= delta > 0
        f, bend = np.where(stuck, (u - x) / delta, f), np.where(stuck, 1 / delta, bend)
    return u, f, bend
