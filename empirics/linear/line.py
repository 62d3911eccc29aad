"""A nearly exact line search, which needs only the margins and how they change along the line."""

import numpy as np

from empirics.linear.algebra import Reals, dot
from empirics.linear.risk import Block

TRIALS = 60
NEWTON_TRIALS = 6  # After these, the search only splits its bracket.


class Margins:
    """The margins `t` of a block's rows in each fit, with the loss's slopes and curvatures there."""

    def __init__(self, block: Block, t: Reals) -> None:
        self.block, self.t = block, t
        self.slope, self.curvature = block.derivatives(t)

    def search(self, dt: Reals, descent: Reals, stiffness: Reals) -> tuple[Reals, "Margins", Reals]:
        """The step to each fit's minimum along ``t + step * dt``, the margins there, and how the slopes changed.

        At step 0 the objective falls at the rate `descent`, and `stiffness` is the penalty's second derivative.
        The rows only tell how that rate changes, so a sample of them will do.
        """
        n, dt = dt.shape[1], dt.astype(self.t.dtype, copy=False)
        squares = dt * dt
        step = descent / (dot(self.curvature, squares) / n + stiffness)
        step = np.where((step > 0) & np.isfinite(step), step, 1)
        low, high = np.zeros_like(step), np.full_like(step, np.inf)
        for trial in range(TRIALS):
            moved = Margins(self.block, dt * step.astype(dt.dtype)[:, None] + self.t)
            change = moved.slope - self.slope
            rate = dot(change, dt) / n + step * stiffness - descent
            correction = rate / (dot(moved.curvature, squares) / n + stiffness)
            nearly_flat = (np.abs(rate) <= descent / 4) & (np.abs(correction) <= step / 10)
            narrow_bracket = (high - low <= step / 100) & (rate < descent)
            found = nearly_flat | narrow_bracket | ~(descent > 0)
            if found.all() or trial == TRIALS - 1:
                break
            low, high = np.where(rate < 0, step, low), np.where(rate < 0, high, step)
            # Newton's method is slow where the objective rises steeply, as an exponential does.
            newton = step - correction
            trusted = (low < newton) & (newton < high) & (rate < descent) & (trial < NEWTON_TRIALS)
            split = np.where(high == np.inf, 4 * step, np.where(low == 0, high / 8, np.sqrt(low * high)))
            step = np.where(found, step, np.where(trusted, newton, split))
        return step, moved, change
