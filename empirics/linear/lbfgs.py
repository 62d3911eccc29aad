"""The fast solver: preconditioned L-BFGS on all fits at once, as matrix products in float32."""

import numpy as np
from numpy.typing import DTypeLike

from empirics.linear.algebra import Indices, Mask, Reals, dot
from empirics.linear.design import ALL
from empirics.linear.line import Margins
from empirics.linear.preconditioner import Operator, Preconditioner
from empirics.linear.risk import Block, Risk

PAIRS = 6
AIM = 0.8  # the share of the tolerance to aim for, so that rounding does not fail the check
ITERATIONS = 400
PATIENCE = 30  # iterations without progress
RESOLUTION = 1e-13  # the fall in the squared gradient that float32 can follow
RESCALINGS = (0, 1, 3, 9, 27)  # the iterations at which the preconditioner is adapted to the loss's curvature


class History:
    """Each fit's latest steps s and changes of gradient y, in the compact form of Byrd, Nocedal and Schnabel."""

    def __init__(self, fits: int, d: int) -> None:
        self.s, self.y = np.zeros((2, fits, PAIRS, d))
        self.inverse = np.zeros((fits, PAIRS, PAIRS))  # of the matrix of s_i·y_j, where i is no later than j
        self.sy = np.zeros((fits, PAIRS, 1))
        self.count = 0

    def keep(self, fits: Indices) -> None:
        """Forget all other fits."""
        self.s, self.y, self.inverse, self.sy = self.s[fits], self.y[fits], self.inverse[fits], self.sy[fits]

    def add(self, s: Reals, y: Reals) -> None:
        """Replace the oldest pair."""
        i = self.count % PAIRS
        self.count += 1
        self.s[:, i], self.y[:, i], self.inverse[:, i], self.inverse[:, :, i] = s, y, 0, 0
        column = self.s @ y[..., None]
        self.sy[:, i] = column[:, i]
        reciprocal = np.where(column[:, i] > 0, 1 / column[:, i], 0)
        self.inverse[:, :, i] = -(self.inverse @ column)[..., 0] * reciprocal
        self.inverse[:, i, i] = reciprocal[:, 0]

    def direction(self, gradient: Reals, initial: Operator) -> Reals:
        """The quasi-Newton step."""
        m = min(self.count, PAIRS)
        s, y, inverse = self.s[:, :m], self.y[:, :m], self.inverse[:, :m, :m]
        a = inverse @ (s @ gradient[..., None])
        r = initial(gradient - (a.mT @ y)[:, 0])
        b = inverse.mT @ (self.sy[:, :m] * a - y @ r[..., None])
        return -r - (b.mT @ s)[:, 0]


class Progress:
    """How fast each fit's objective still falls. Rounding hides a descent that is far below `scale`."""

    def __init__(self, scale: Reals) -> None:
        self.scale, self.least, self.waited = scale, np.full_like(scale, np.inf), np.zeros(len(scale), int)

    def keep(self, fits: Indices) -> None:
        """Forget all other fits."""
        self.scale, self.least, self.waited = self.scale[fits], self.least[fits], self.waited[fits]

    def continues(self, descent: Reals) -> Mask:
        """Record the rate of descent at the start of a step, and return which fits can profit from another."""
        self.scale = np.where(self.least == np.inf, np.maximum(descent, self.scale), self.scale)
        self.waited = np.where(descent < self.least / 2, 0, self.waited + 1)
        self.least = np.where(self.waited, self.least, descent)
        return (descent > RESOLUTION * self.scale) & (self.waited < PATIENCE)


class Descent:
    """The state of the fits that are still being improved. :func:`descend` explains the arguments."""

    def __init__(self, risk: Risk, w: Reals, gradient: Reals, dtype: DTypeLike, sample: Indices | None) -> None:
        self.risk, self.w, self.gradient, self.dtype = risk, w, gradient, dtype
        self.sampled, self.rows = sample is not None, ALL if sample is None else sample
        self.z, block = risk.design.single[self.rows], Block(risk, self.rows)
        t = block.margins(self.z, w).astype(dtype) if w.any() else np.zeros((len(w), len(self.z)), dtype)
        self.margins = Margins(block, t)
        # A loss in float32 rounds the margins themselves, however good the start.
        scale = dot(self.margins.curvature * t, t) / len(self.z) if dtype == np.float32 else np.zeros(len(w))
        self.history, self.progress = History(len(w), risk.design.d), Progress(scale)

    def step(self, initial: Operator) -> tuple[Mask, Mask]:
        """Move each fit to its minimum along the L-BFGS direction. Returns which improved, and which still can."""
        risk, block = self.risk, self.margins.block
        direction = self.history.direction(self.gradient, initial)
        descent, stiffness = -dot(self.gradient, direction), dot(direction, risk.penalty(direction))
        length, self.margins, change = self.margins.search(block.margins(self.z, direction), descent, stiffness)
        s = length[:, None] * direction
        if self.sampled:
            y = risk.gradient(self.w + s, self.dtype) - self.gradient
        else:  # The change of the slopes gives that of the gradient, so the rounding shrinks with the steps.
            y = block.combine(self.z, change) / len(self.z) + risk.penalty(s)
        self.w, self.gradient = self.w + s, self.gradient + y
        self.history.add(s, y)
        improved = (descent > 0) & (dot(self.gradient, direction) < descent)
        return improved, improved & self.progress.continues(descent)

    def keep(self, fits: Indices) -> None:
        """Forget all other fits."""
        self.risk, self.w, self.gradient = self.risk[fits], self.w[fits], self.gradient[fits]
        self.margins = Margins(Block(self.risk, self.rows), self.margins.t[fits])
        self.history.keep(fits)
        self.progress.keep(fits)


def descend(
    risk: Risk, w: Reals, gradient: Reals, preconditioner: Preconditioner, dtype: DTypeLike, sample: Indices | None
) -> Reals:
    """Improve the weights until each fit seems done, or stops making progress. The caller must check which.

    `dtype` is the precision in which the loss is evaluated. Lines are searched on the rows `sample`, or on all rows.
    """
    state, result, active = Descent(risk, w, gradient, dtype, sample), w.copy(), np.arange(len(w))
    log_excesses: list[float] = []
    initial: Operator | None = None
    for iteration in range(ITERATIONS):
        if initial is None or iteration in RESCALINGS:
            initial = preconditioner.operator(state.risk, state.margins)
        improved, promising = state.step(initial)
        result[active[improved]] = state.w[improved]

        excess = state.risk.excess(state.w, state.gradient)
        going = np.flatnonzero(promising & (excess > AIM))
        if not going.size:
            break
        if going.size < len(active):
            state.keep(going)
            active, initial = active[going], None
        log_excesses.append(np.log(excess[going]).mean())
        if preconditioner.outdated(len(active), log_excesses):
            preconditioner.reweigh(state.risk, state.w)
            log_excesses, initial = [], None
    return result
