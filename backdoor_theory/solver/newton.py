"""Newton's method on a batch of points, with a quadrature that tightens as the steps shrink."""

from typing import Any, NamedTuple

import numpy as np

from backdoor_theory.arithmetic import Array, epsilon, exp, floats, is_precise, log, tiny, working_digits
from backdoor_theory.solver import dual, steps
from backdoor_theory.solver.dual import value
from backdoor_theory.solver.equations import H_MU, LOG_SIGMA2, LOG_T, PUBLIC, Evaluation, Fields, Setting, System
from backdoor_theory.solver.quadrature import Rule

MAX_EFFORT = 64  # times the usual number of nodes


class Root(NamedTuple):
    """Rows of `Fields` over a batch, and of their `slopes` if asked for. The error is infinite where Newton failed."""

    fields: Array
    slopes: Array
    error: Array
    iterations: Array

    @classmethod
    def blank(cls, points: int, dtype: Any, wrt: str | None) -> "Root":
        fields, slopes = (
            np.full((rows, points), np.nan, dtype) for rows in len(Fields._fields) * np.array([1, bool(wrt)])
        )
        return cls(fields, slopes, np.full(points, np.inf, dtype), np.zeros(points, int))

    @property
    def failed(self) -> Array:
        return ~(self.error < np.inf)

    def take(self, index: Any) -> "Root":
        return Root(*(part[..., index] for part in self))

    def put(self, index: Any, other: "Root") -> None:
        for part, new in zip(self, other, strict=True):
            part[..., index] = new


class Schedule:
    """What the quadrature aims at in each pass: the digits that the next step can use, and the nodes for them."""

    def __init__(self, state: Array, near: bool) -> None:
        self.full = working_digits(state) - 2
        self.digits, self.effort = self.full if near else 4, 1.0
        self._before, self._stalled = np.full(state.shape[1], -np.inf), np.zeros(state.shape[1], bool)

    @property
    def final(self) -> bool:
        return self.digits == self.full

    def judge(self, found: Evaluation, stride: Array) -> tuple[Array, Array]:
        """Where the rule was as good as it can be, and where that is too poor to go on. Adds nodes for the others."""
        reached, close = floats(log(found.quadrature)) / -np.log(10), stride < 0.1
        # A miss that more nodes do not mend is rounding. It counts in the error, which then calls for more digits.
        self._stalled |= (self.effort > 3) & close & (reached > 3) & (reached < self._before + 0.3)
        coarse = (reached < self.digits - 1.3) & ~self._stalled & (self.effort < MAX_EFFORT)
        hopeless = ~coarse & close & (reached < 0.45 * self.digits)
        wanting = coarse & (close | (20 * found.quadrature > abs(value(found.residuals)).max(axis=0)))
        self._before = np.where(wanting, reached, -np.inf)
        if wanting.any():
            shortfall = self.digits / max(1, reached[wanting].min())
            self.effort = min(MAX_EFFORT, self.effort * min(2, max(1.25, shortfall)))
        return ~coarse & ~hopeless, hopeless

    def advance(self, going: Array, stride: float, iteration: int) -> None:
        """Keep the points `going`. The next step will be about the square of `stride`, and needs twice those digits."""
        self._before, self._stalled = self._before[going], self._stalled[going]
        # A slow root may be ill-conditioned, as near p = n, and then the error of a rough rule sets the stride.
        least = min(max(4, iteration - 2), 10)
        self.digits = min(self.full, max(least, 2 - 4 * np.log10(stride))) if stride < 1 else least


@np.errstate(all="ignore")
def newton(system: System, setting: Setting, state: Array, near: bool, wrt: str | None = None, limit: int = 30) -> Root:
    """Iterate from `state`, which is expected to be `near` the root or not. Precise numbers must be near it.

    A point is done when its step is so small that the square of it is rounding. With `wrt`, the root comes with its
    derivatives along that parameter.
    """
    points, small = state.shape[1], (400 * epsilon(state)) ** 0.5
    root, schedule = Root.blank(points, state.dtype, wrt), Schedule(state, near)
    active, arrived, last = np.arange(points), np.zeros(points, bool), np.zeros_like(state)
    for iteration in range(1, limit + 1):
        found = system.evaluate(state, setting, Rule(schedule.digits, schedule.effort, system.hermite), wrt)
        moves = steps.moves(found, damped=system.loss.decreasing and not schedule.final)
        stride = _stride(state, moves, schedule.final)
        integrated, hopeless = schedule.judge(found, stride)
        done = integrated & (stride < 1e-5) & schedule.final
        if done.any():
            result, change = _result(found, moves, iteration)
            done &= change < small
            if wrt:  # the Jacobian is only as good as the state at which it was taken
                done, arrived = done & (arrived | (change < 20 * small * small)), done
            root.put(active[done], result.take(done))
        sound = stride < np.inf
        going = ~done & ~hopeless & (sound | (iteration > 1))
        if not going.any():
            break
        trusted = is_precise(state) or (schedule.final and np.all(stride < 1e-3))
        step = moves[0] if trusted else steps.guarded(system, setting, state, moves[0], found)
        # Where the equations overflowed, go half of the last step back.
        state, last = state + np.where(sound, step, -last / 2), np.where(sound, step, last / 2)
        if not going.all():
            active, arrived, state, last = (array[..., going] for array in (active, arrived, state, last))
            setting = setting.take(going)
        # The median point sets the pace, and later the best, so that points that are lost hold up no others.
        pace = np.sort(stride[going])[len(active) // 2 if iteration < 10 else 0]
        schedule.advance(going, 0 if is_precise(state) else pace, iteration)
    return root


def _stride(state: Array, moves: Array, beyond_noise: bool) -> Array:
    """The relative size of the step, in σ², t and h_μ."""
    step = abs(moves[0])
    if beyond_noise:
        step = np.maximum(step - 30 * abs(moves[-2:]).max(axis=0), 0)
    margin = abs(state[H_MU]) + exp(state[LOG_SIGMA2] / 2)
    return floats(np.maximum(step[LOG_SIGMA2], step[LOG_T]) + step[H_MU] / margin)


def _result(found: Evaluation, moves: Array, iteration: int) -> tuple[Root, Array]:
    """The fields after the step, and the largest relative change that the step makes in them beyond their noise."""
    fields = dual.stack(found.fields).data
    changes = np.einsum("fkp,rkp->rfp", fields[:, 1 : moves.shape[1] + 1], moves)
    values = fields[:, 0] + changes[0]
    slopes = fields[:, -1] + changes[1] if len(moves) == 4 else values[:0]
    magnitude = abs(values[:PUBLIC]) + tiny(values)
    noise = abs(changes[-2:, :PUBLIC]).max(axis=0) / magnitude + found.direct
    change = np.maximum(abs(changes[0, :PUBLIC]) / magnitude - 30 * noise, 0).max(axis=0)
    change = np.maximum(change, (abs(value(found.residuals)) - 30 * found.noise).max(axis=0))
    error = np.minimum(noise.max(axis=0) + change * change, 1e100)
    return Root(values, slopes, error, np.full(len(error), iteration)), change
