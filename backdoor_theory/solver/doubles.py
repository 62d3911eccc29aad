"""A whole problem in double precision, with its limits α = ∞ and λ = 0."""

import numpy as np

from backdoor_theory.arithmetic import Array
from backdoor_theory.errors import InputError
from backdoor_theory.losses.loss import Loss
from backdoor_theory.solver import ridgeless
from backdoor_theory.solver.problem import NOWHERE, PINS, Parameters, Problem, Regime, everywhere, nowhere
from backdoor_theory.solver.roots import Fields, Roots, solve_rows
from backdoor_theory.solver.squared import closed_form
from backdoor_theory.solver.workspace import H


def in_doubles(problem: Problem, p: Parameters, start: Array | None = None) -> Roots:
    """The roots, from the rows of `start` where there are any."""
    if everywhere(p["lam"] > 0):
        return _solve(problem, p, 0, start)
    regime = ridgeless.regime(problem, p)
    return ridgeless.confirmed(problem, p, lambda at: _solve(problem, at, regime, None))


def _solve(problem: Problem, p: Parameters, regime: Regime, start: Array | None) -> Roots:
    if problem.closed_form:
        return closed_form(problem, p)
    shape, loss = p.shape, problem.loss
    limit = problem.at_limit(p) & (p["phi"] > 0) if problem.attack and not problem.benign else NOWHERE
    at_limit = not nowhere(limit)
    if at_limit and not loss.decreasing:
        regime = regime + PINS * limit
    if np.ndim(regime):
        regime = np.broadcast_to(regime, shape)
    rows, _, notes = solve_rows(problem, p, regime, start)
    if at_limit and loss.decreasing:
        if loss.derivatives(np.array([1e200]))[0][0] < -1e-100:
            raise InputError("alpha=inf has no limit for this loss, whose slope does not tend to 0")
        # The poisoned rows escape at no cost, unless the model without them has h_v < 0.
        pinned = limit & (rows[:, H + 1].reshape(shape) < 0)
        regime, index = regime + PINS * pinned, np.flatnonzero(pinned)
        if len(index):
            rows[index], _, notes[index] = solve_rows(problem, p.flat(index), np.ravel(regime)[index])
    fields, (error, iterations, _, *trust) = Fields.of(rows, problem.vectors, shape), notes.T.reshape(-1, *shape)
    if problem.intercept and loss.jumps:
        error = np.where(_collapsed(loss, fields), np.inf, error)
    return Roots(fields, error, iterations, regime, trust)


def _collapsed(loss: Loss, f: Fields) -> Array:
    """Where θ has shrunk to 0 and the intercept sits on a jump of L′. τ is infinite there, so there is no root."""
    on_jump = np.any([abs(abs(f.intercept) - abs(float(kink.at))) < 1e-5 for kink in loss.jumps], axis=0)
    return on_jump & (f.sigma2 < 1e-14) & (f.tau > 1e5)
