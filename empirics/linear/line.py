"""A nearly exact line search, on margins alone."""

import numpy as np
from numpy.typing import NDArray

from backdoor_theory.losses.loss import Loss
from empirics.linear.algebra import dot

TRIALS = 60


class Margins:
    """The margins ``t`` of some rows in each fit, with the loss's slopes and curvatures there."""

    def __init__(self, loss: Loss, t: NDArray) -> None:
        self.loss, self.t = loss, t
        self.slope, self.curvature = loss.derivatives(t)

    def keep(self, fits: NDArray) -> None:
        """Forget all other fits."""
        self.t, self.slope, self.curvature = self.t[fits], self.slope[fits], self.curvature[fits]

    def advance(self, dt: NDArray, descent: NDArray, stiffness: NDArray) -> tuple[NDArray, NDArray]:
        """Move each fit to the minimum along ``t + step * dt``. Return the steps, and how the slopes changed.

        At step 0 the objective falls at the rate ``descent``, and ``stiffness`` is the penalty's second derivative.
        The rows only tell how that rate changes, so a sample of them will do.
        """
        n, dt = dt.shape[1], dt.astype(self.t.dtype, copy=False)
        squares = dt * dt
        step = descent / (dot(self.curvature, squares) / n + stiffness)
        step = np.where((step > 0) & np.isfinite(step), step, 1)
        low, high = np.zeros_like(step), np.full_like(step, np.inf)
        for trial in range(TRIALS):
            t = dt * step.astype(dt.dtype)[:, None]
            t += self.t
            slope, curvature = self.loss.derivatives(t)
            change = slope - self.slope
            rate = dot(change, dt) / n + step * stiffness - descent
            correction = rate / (dot(curvature, squares) / n + stiffness)
            gentle = np.abs(rate) <= descent / 4
            cornered = (high - low <= step / 100) & (rate < descent)  # against a wall, and not up it
            found = gentle & (np.abs(correction) <= step / 10) | cornered | ~(descent > 0)
            if found.all() or trial == TRIALS - 1:
                break
            low, high = np.where(rate < 0, step, low), np.where(rate < 0, high, step)
            # Newton's method, unless it leaves the bracket or would crawl down the steep side of an exponential.
            newton = step - correction
            trusted = (low < newton) & (newton < high) & (rate < descent) & (trial < 6)
            split = np.where(high == np.inf, 4 * step, np.where(low == 0, high / 8, np.sqrt(low * high)))
            step = np.where(found, step, np.where(trusted, newton, split))
        self.t, self.slope, self.curvature = t, slope, curvature
        return step, change
