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


def descend(
    risk: Risk, w: Reals, gradient: Reals, preconditioner: Preconditioner, dtype: DTypeLike, sample: Indices | None
) -> Reals:
    """Improve the weights until each fit seems done, or stops making progress. The caller must check which.

    `dtype` is the precision in which the loss is evaluated. Lines are searched on the rows `sample`. If that is
    None all margins are at hand, and the gradient follows from how they change, so that the rounding in float32
    products shrinks with the steps.
    """
    rows = ALL if sample is None else sample
    z, block = risk.design.single[rows], Block(risk, rows)
    margins = Margins(block, block.margins(z, w).astype(dtype) if w.any() else np.zeros((len(w), len(z)), dtype))
    # A loss in float32 rounds the margins themselves, however good the start.
    scale = dot(margins.curvature * margins.t, margins.t) / len(z) if dtype == np.float32 else np.zeros(len(w))
    history, progress = History(len(w), risk.design.d), Progress(scale)
    result, active, log_excesses = w.copy(), np.arange(len(w)), []
    initial: Operator | None = None
    for iteration in range(ITERATIONS):
        if initial is None or iteration in RESCALINGS:
            initial = preconditioner.operator(risk, margins)
        direction = history.direction(gradient, initial)
        descent, stiffness = -dot(gradient, direction), dot(direction, risk.penalty(direction))
        step, margins, change = margins.search(block.margins(z, direction), descent, stiffness)
        s = step[:, None] * direction
        if sample is None:
            y = block.combine(z, change) / len(z) + risk.penalty(s)
        else:
            y = risk.gradient(w + s, dtype) - gradient
        w, gradient = w + s, gradient + y
        history.add(s, y)

        improved = (descent > 0) & (dot(gradient, direction) < descent)
        result[active[improved]] = w[improved]
        excess = risk.excess(w, gradient)
        going = np.flatnonzero(improved & (excess > AIM) & progress.continues(descent))
        if not going.size:
            break
        if going.size < len(w):
            risk, active, w, gradient = risk[going], active[going], w[going], gradient[going]
            block, initial = Block(risk, rows), None
            margins = Margins(block, margins.t[going])
            history.keep(going)
            progress.keep(going)
        log_excesses.append(np.log(excess[going]).mean())
        if preconditioner.outdated(len(w), log_excesses):
            preconditioner.reweigh(risk, w)
            log_excesses, initial = [], None
    return result
