"""The fast solver: preconditioned L-BFGS on all fits at once, as matrix products in float32."""

import numpy as np
from numpy.typing import DTypeLike, NDArray

from empirics.linear.algebra import dot
from empirics.linear.design import EVERY_ROW
from empirics.linear.line import Margins
from empirics.linear.preconditioner import Operator, Preconditioner
from empirics.linear.risk import Risk

PAIRS = 10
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


def descend(
    risk: Risk, w: NDArray, gradient: NDArray, preconditioner: Preconditioner, dtype: DTypeLike, sample: NDArray | None
) -> NDArray:
    """Improve the weights until each fit seems done, or stops making progress. The caller must check which.

    ``dtype`` is the precision in which the loss is evaluated. Lines are searched on the rows ``sample``. If that is
    None all margins are at hand, and the gradient follows from how they change, so that the rounding in float32
    products shrinks with the steps.
    """
    rows = EVERY_ROW if sample is None else sample
    z, poison = risk.design.single[rows], risk.poison(rows)
    margins = Margins(risk.loss, poison.margins(z, w).astype(dtype, copy=False))
    history, result, active = History(*w.shape), w.copy(), np.arange(len(w))
    preconditioner.prepare(len(w))
    record, waited, trail = np.full(len(w), np.inf), np.zeros(len(w)), []
    initial: Operator | None = None
    for iteration in range(ITERATIONS):
        if initial is None or not iteration & (iteration - 1):
            curvature = margins.curvature + np.abs(margins.slope) / 1000
            initial = preconditioner.operator(risk, curvature.mean(axis=1) + 1e-30, poison.total(curvature) / len(z))
        direction = history.direction(gradient, initial)
        descent = -dot(gradient, direction)
        step, change = margins.advance(poison.margins(z, direction), descent, dot(direction, risk.penalty(direction)))
        s = step[:, None] * direction
        if sample is None:
            y = poison.combine(z, change) / len(z) + risk.penalty(s)
        else:
            y = risk.gradient(w + s, dtype) - gradient
        w, gradient = w + s, gradient + y
        history.add(s, y)

        sound = (descent > 0) & (dot(gradient, direction) < descent)
        result[active[sound]] = w[sound]
        if not iteration:
            floor = RESOLUTION * descent
        excess = risk.excess(w, gradient)
        waited = np.where(descent < record / 2, 0, waited + 1)
        record = np.where(waited, record, descent)
        going = np.flatnonzero(sound & ~(excess <= 0.8) & (descent > floor) & (waited < PATIENCE))
        if not going.size:
            break
        trail.append(np.log(excess[going]).mean())
        if going.size < len(w):
            risk, active, w, gradient = risk[going], active[going], w[going], gradient[going]
            record, waited, floor, poison, initial = record[going], waited[going], floor[going], risk.poison(rows), None
            margins.keep(going)
            history.keep(going)
        if worth_reweighing(trail, preconditioner.cost(len(w))):
            preconditioner.reweigh(risk, w)
            trail, initial = [], None
    return result


def worth_reweighing(trail: list[float], cost: float) -> bool:
    """Whether a fresh Gram matrix, which about halves the iterations that remain, would save more than it costs.

    ``trail`` is the logarithm of the gradient's excess at each iteration since the last one was built.
    """
    if len(trail) < max(5, cost / 2):
        return False
    return trail[-1] > (2 * cost + 6) * (trail[-4] - trail[-1]) / 3
