"""The fast solver: preconditioned L-BFGS on all fits at once, as matrix products in float32."""

import numpy as np
from numpy.typing import DTypeLike, NDArray

from empirics.linear.algebra import dot
from empirics.linear.design import ALL
from empirics.linear.line import Margins
from empirics.linear.preconditioner import Operator, Preconditioner
from empirics.linear.risk import Risk

PAIRS = 6
MARGIN = 0.8  # the share of the tolerance to aim for, so that rounding does not fail the check
ITERATIONS = 400
PATIENCE = 30  # iterations without progress
RESOLUTION = 1e-13  # the fall in the squared gradient that float32 can follow


class History:
    """Each fit's latest steps s and changes of gradient y, in the compact form of Byrd, Nocedal and Schnabel."""

    def __init__(self, fits: int, d: int) -> None:
        self.s, self.y = np.zeros((2, fits, PAIRS, d))
        self.inverse = np.zeros((fits, PAIRS, PAIRS))  # of the matrix of s_i·y_j, where i is no later than j
        self.sy = np.zeros((fits, PAIRS, 1))
        self.count = 0

    def keep(self, fits: NDArray) -> None:
        """Forget all other fits."""
        self.s, self.y, self.inverse, self.sy = self.s[fits], self.y[fits], self.inverse[fits], self.sy[fits]

    def add(self, s: NDArray, y: NDArray) -> None:
        """Replace the oldest pair."""
        i = self.count % PAIRS
        self.count += 1
        self.s[:, i], self.y[:, i], self.inverse[:, i], self.inverse[:, :, i] = s, y, 0, 0
        column = self.s @ y[..., None]
        self.sy[:, i] = column[:, i]
        reciprocal = np.where(column[:, i] > 0, 1 / column[:, i], 0)
        self.inverse[:, :, i] = -(self.inverse @ column)[..., 0] * reciprocal
        self.inverse[:, i, i] = reciprocal[:, 0]

    def direction(self, gradient: NDArray, initial: Operator) -> NDArray:
        """The quasi-Newton step."""
        m = min(self.count, PAIRS)
        s, y, inverse = self.s[:, :m], self.y[:, :m], self.inverse[:, :m, :m]
        a = inverse @ (s @ gradient[..., None])
        r = initial(gradient - (a.mT @ y)[:, 0])
        b = inverse.mT @ (self.sy[:, :m] * a - y @ r[..., None])
        return -r - (b.mT @ s)[:, 0]


class Progress:
    """How each fit's gradient has been falling. Rounding hides a descent far below ``scale``, or below the first."""

    def __init__(self, excess: NDArray, scale: NDArray) -> None:
        self.excess, self.scale, self.rate = excess, scale, np.ones_like(excess)
        self.record, self.waited = np.full((2, len(excess)), np.inf)

    def keep(self, fits: NDArray) -> None:
        """Forget all other fits."""
        vars(self).update({name: values[fits] for name, values in vars(self).items()})

    def continues(self, excess: NDArray, descent: NDArray) -> NDArray:
        """Record a step, and return which fits both need another and can profit from it."""
        self.excess, self.rate = excess, excess / self.excess
        self.scale = np.where(self.record == np.inf, np.maximum(descent, self.scale), self.scale)
        self.waited = np.where(descent < self.record / 2, 0, self.waited + 1)
        self.record = np.where(self.waited, self.record, descent)
        return (excess > MARGIN) & (descent > RESOLUTION * self.scale) & (self.waited < PATIENCE)

    def about_to_finish(self) -> bool:
        """Whether one more step, even a third as good as the last, will finish every fit."""
        return bool(((self.rate > 0) & (self.excess * self.rate < 1 / 3)).all())


def descend(
    risk: Risk, w: NDArray, gradient: NDArray, preconditioner: Preconditioner, dtype: DTypeLike, sample: NDArray | None
) -> NDArray:
    """Improve the weights until each fit seems done, or stops making progress. The caller must check which.

    ``dtype`` is the precision in which the loss is evaluated. Lines are searched on the rows ``sample``. If that is
    None all margins are at hand, and the gradient follows from how they change, so that the rounding in float32
    products shrinks with the steps.
    """
    rows = ALL if sample is None else sample
    z, poison, cold = risk.design.single[rows], risk.poison(rows), not w.any()
    margins = Margins(risk.loss, np.zeros((len(w), len(z)), dtype) if cold else poison.margins(z, w).astype(dtype))
    # A loss in float32 rounds the margins themselves, however good the start.
    scale = dot(margins.curvature * margins.t, margins.t) / len(z) if dtype == np.float32 else np.zeros(len(w))
    history, progress = History(*w.shape), Progress(risk.excess(w, gradient), scale)
    result, active, trail = w.copy(), np.arange(len(w)), []
    preconditioner.prepare(len(w))
    initial: Operator | None = None
    for iteration in range(ITERATIONS):
        if initial is None or iteration in (1, 3, 9, 27):
            h = margins.curvature + np.abs(margins.slope) / 1000  # A piecewise loss may have no curvature here.
            initial = preconditioner.operator(risk, h.mean(axis=1), poison.total(h) / len(z), cold and not iteration)
        direction = history.direction(gradient, initial)
        descent = -dot(gradient, direction)
        step, change = margins.advance(poison.margins(z, direction), descent, dot(direction, risk.penalty(direction)))
        s = step[:, None] * direction
        if progress.about_to_finish():  # The caller's check will be the gradient after this step.
            result[active] = w + s
            break
        if sample is None:
            y = poison.combine(z, change) / len(z) + risk.penalty(s)
        else:
            y = risk.gradient(w + s, dtype) - gradient
        w, gradient = w + s, gradient + y
        history.add(s, y)

        sound = (descent > 0) & (dot(gradient, direction) < descent)
        result[active[sound]] = w[sound]
        going = np.flatnonzero(sound & progress.continues(risk.excess(w, gradient), descent))
        if not going.size:
            break
        if going.size < len(w):
            risk, active, w, gradient = risk[going], active[going], w[going], gradient[going]
            poison, initial = risk.poison(rows), None
            for state in margins, history, progress:
                state.keep(going)
        trail.append(np.log(progress.excess).mean())
        if preconditioner.outdated(len(w), trail):
            preconditioner.reweigh(risk, w)
            trail, initial = [], None
    return result
