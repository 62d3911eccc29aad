"""Newton's method on a batch of points, with a quadrature that tightens as the steps shrink."""

from typing import Any, NamedTuple

import numpy as np

from backdoor_theory.numeric import dual
from backdoor_theory.numeric.arithmetic import (
    Array,
    epsilon,
    exp,
    floats,
    is_precise,
    log,
    solve_linear,
    tiny,
    working_digits,
)
from backdoor_theory.numeric.dual import value
from backdoor_theory.numeric.equations import PUBLIC, Evaluation, Fields, Setting, System
from backdoor_theory.numeric.prox import outline
from backdoor_theory.numeric.quadrature import Rule

MAX_EFFORT = 64  # times the usual number of nodes
# Two ways to deal signs to the noise of the residuals. Between them they find the sensitive direction.
SIGNS = np.array([[1, -1, 1, -0.7, 0.9, 1, -1], [1, 0.8, -0.6, -1, 1, -1, -0.9]]).T[:, :, None]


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


@np.errstate(all="ignore")
def newton(system: System, setting: Setting, state: Array, near: bool, wrt: str | None = None, limit: int = 30) -> Root:
    """Iterate from `state`, which is expected to be `near` the root or not.

    A point is done when its step is so small that the square of it is rounding. With `wrt`, the root comes with its
    derivatives along that parameter.
    """
    size, points = state.shape
    full = working_digits(state) - 2
    small = (400 * epsilon(state)) ** 0.5
    root = Root.blank(points, state.dtype, wrt)
    active, digits, effort, step = np.arange(points), full if near else 4, 1.0, np.zeros_like(state)
    before, stalled, arrived = np.full(points, -np.inf), np.zeros(points, bool), np.zeros(points, bool)
    for iteration in range(1, limit + 1):
        found = system.evaluate(state, setting, Rule(digits, effort, system.hermite), wrt)
        moves = _moves(system, found, size, damped=digits < full)
        noise = 30 * abs(moves[-2:]).max(axis=0) if digits == full else 0
        stride = floats(_stride(state, np.maximum(abs(moves[0]) - noise, 0)))
        sound, reached = stride < np.inf, _digits(found.quadrature)
        # A miss that more nodes do not mend is rounding. It counts in the error, which then calls for more digits.
        stalled |= (effort > 3) & (stride < 0.1) & (reached > 3) & (reached < before + 0.3)
        coarse = sound & (reached < digits - 1.3) & ~stalled & (effort < MAX_EFFORT)
        hopeless = ~coarse & (reached < 0.45 * digits) & (stride < 0.1)
        done = (stride < 1e-5) & ~coarse & ~hopeless & (digits == full)
        if done.any():
            result, change = _result(found, moves, size, iteration)
            done &= change < small
            if wrt:  # the Jacobian is only as good as the state at which it was taken
                done, arrived = done & (arrived | (change < 20 * small * small)), done
            root.put(active[done], result.take(done))
        if done.all():
            break
        # Where the equations overflowed, go half of the last step back.
        taken = (
            moves[0]
            if is_precise(state) or (digits == full and np.all(stride < 1e-3))
            else _guarded(system, setting, state, moves[0], found)
        )
        state, step = state + np.where(sound, taken, -step / 2), np.where(sound, taken, step / 2)
        going = ~done & ~hopeless & (sound | (step != 0).any(axis=0))
        if not going.all():
            if not going.any():
                break
            active, state, step, setting = active[going], state[:, going], step[:, going], setting.take(going)
        wanting = coarse & ((stride < 0.1) | (found.quadrature > abs(value(found.residuals)).max(axis=0) / 20))
        before, stalled, arrived = np.where(wanting, reached, -np.inf)[going], stalled[going], arrived[going]
        if wanting.any():
            effort = min(MAX_EFFORT, effort * min(2, max(1.25, digits / max(1, reached[wanting].min()))))
        if not is_precise(state):  # the next step will be about the square of this one, and needs twice those digits
            typical = np.sort(stride[going])[going.sum() // 2 if iteration < 10 else 0]  # lost points must not lead
            digits = min(full, max(4, 2 - 4 * np.log10(typical))) if typical < 1 else 4
    return root


def _digits(error: Array) -> Array:
    return floats(log(error)) / -np.log(10)


def _stride(state: Array, move: Array) -> Array:
    return np.maximum(move[4], move[5]) + move[0] / (abs(state[0]) + exp(state[4] / 2))


def _moves(system: System, found: Evaluation, size: int, damped: bool) -> Array:
    """The Newton step, the move of the root along the parameter if there is one, and two moves by noise."""
    data = found.residuals.data
    if damped and system.loss.decreasing:
        # While the η are far off, their linear model must not drag σ and τ along.
        drag = 0.1 * (abs(data[2:-3, 0]).max(axis=0) + 0.2 * abs(data[-3, 0]))
        data[-2, 5] -= drag
        data[-1, 6] -= drag
    sides = np.concatenate([data[:, :1], data[:, size + 1 :], found.noise[:, None] * SIGNS[:size]], axis=1)
    return -solve_linear(data[:, 1 : size + 1].transpose(2, 0, 1), sides.transpose(2, 0, 1)).T


def _result(found: Evaluation, moves: Array, size: int, iteration: int) -> tuple[Root, Array]:
    """The fields after the step, and the largest relative change that the step makes in them beyond their noise."""
    fields = dual.stack(found.fields).data
    changes = np.einsum("fkp,rkp->rfp", fields[:, 1 : size + 1], moves)
    values = fields[:, 0] + changes[0]
    slopes = fields[:, -1] + changes[1] if len(moves) == 4 else values[:0]
    magnitude = abs(values[:PUBLIC]) + tiny(values)
    noise = abs(changes[-2:, :PUBLIC]).max(axis=0) / magnitude + found.direct
    change = np.maximum(abs(changes[0, :PUBLIC]) / magnitude - 30 * noise, 0).max(axis=0)
    change = np.maximum(change, (abs(value(found.residuals)) - 30 * found.noise).max(axis=0))
    error = np.minimum(noise.max(axis=0) + change * change, 1e100)
    return Root(values, slopes, error, np.full(len(error), iteration)), change


def _guarded(system: System, setting: Setting, state: Array, move: Array, found: Evaluation) -> Array:
    """A step that agrees with Newton's to first order, and stays where the linear model can be trusted."""
    move = move / np.maximum(1, np.maximum(abs(move[4]), abs(move[5])) / 2)
    if not system.loss.decreasing or system.pinned:
        return move
    new, r, shape = state + move, found.resolvent, outline(system.loss)
    knee = shape.knee(value(found.fields.delta))
    unit = np.exp(np.maximum(state[4], new[4]) / 2) + shape.width * system.loss.smooth

    def held(old: Array, margin: Array, free: Array = False) -> Array:
        """The correction that stops a margin from jumping over the bend of the loss, or far away from it."""
        start, end = (old - knee) / unit, (margin - knee) / unit
        low = np.where(start > 2, 1, np.minimum(start, 2 * start) - 1.5)
        high = np.where(free, np.inf, np.where(start < -2, 0, np.maximum(start, 2 * start) + 1.5))
        return (np.minimum(np.maximum(end, low), high) - end) * unit

    b = 0
    if system.intercept:
        plus, minus = (held(state[0] + y * state[6], new[0] + y * new[6]) for y in (1, -1))
        new[0] += (plus + minus) / 2
        new[6] = b = new[6] + (plus - minus) / 2
    else:
        new[0] += held(state[0], new[0])
    alpha = setting.alpha
    correction = held(value(found.fields.margin), alpha * new[1] - new[0] + b, state[3] < 30 * found.eta2_floor)
    new[1] += np.where(alpha * (abs(state[1]) + abs(new[1])) > unit, correction / alpha, 0)

    # Each η grows as its resolvent shrinks with τ, and stays positive.
    shift_mu, shift_v = (np.clip(-g.data[6] / (value(g) + 1e-300), 0, 1) * move[5] for g in (r.g_mumu, r.g_vv))
    eta2 = state[3] + found.eta2_floor
    growth = move[3] / eta2 - shift_v
    new[3] = state[3] + eta2 * (np.where(growth > 0, 1 + growth, np.exp(np.maximum(growth, -30))) * np.exp(shift_v) - 1)
    share = 0 if system.intercept else setting.poisoned
    least = (state[2] + share * state[3] + found.eta1_floor) * 0.1 * np.exp(np.minimum(move[5], 0))
    least -= found.eta1_floor + share * new[3]
    new[2] = np.maximum((new[2] - state[2] * shift_mu) * np.exp(shift_mu), least)
    return new - state
