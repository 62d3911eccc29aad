"""A whole problem in double precision, with its limits α = ∞ and λ = 0."""

import numpy as np

from backdoor_theory.arithmetic import Array
from backdoor_theory.errors import InputError
from backdoor_theory.losses.loss import Loss
from backdoor_theory.solver import ridgeless
from backdoor_theory.solver.problem import NOWHERE, PINS, Parameters, Problem, Regime, everywhere, nowhere
from backdoor_theory.solver.roots import Fields, Roots, columns, solve_rows
from backdoor_theory.solver.route import route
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
    limit = problem.at_limit(p) & (p["phi"] > 0) if problem.attack and not problem.benign else NOWHERE
    if nowhere(limit):
        rows, notes = _along_route(problem, p, regime, start)
    else:
        rows, notes, regime = _with_limit(problem, p, regime, start, np.broadcast_to(limit, p.shape))
    fields, (error, iterations, *reliability) = Fields.of(rows, problem.vectors, p.shape), columns(notes, p.shape)
    if problem.intercept and problem.loss.jumps:
        error = np.where(_is_constant(problem.loss, fields), np.inf, error)
    return Roots(fields, error, iterations, regime, reliability)


def _along_route(problem: Problem, p: Parameters, regime: Regime, start: Array | None) -> tuple[Array, Array]:
    """The rows of fields and the notes, in the order of `p`. Scattered points are solved in another."""
    order = route(p) if start is None and not np.ndim(regime) else None
    rows, _, notes = solve_rows(problem, p if order is None else p.flat(order), regime, start)
    if order is not None:
        rows[order], notes[order] = rows.copy(), notes.copy()
    return rows, notes


def _with_limit(
    problem: Problem, p: Parameters, regime: Regime, start: Array | None, limit: Array
) -> tuple[Array, Array, Regime]:
    """The rows of fields, the notes and the regime, where α = ∞ at the points `limit`."""
    if not problem.loss.decreasing:  # the margin of the poisoned rows must stay finite, which forces h_v to 0
        rows, _, notes = solve_rows(problem, p, regime + PINS * limit, start)
        return rows, notes, regime + PINS * limit
    if problem.loss.keeps_falling:
        raise InputError("alpha=inf has no limit for this loss, whose slope does not tend to 0")
    # The poisoned rows cost no loss if h_v ≥ 0. So solve without them, and again with h_v = 0 where that gives h_v < 0.
    rows, _, notes = solve_rows(problem, p, regime, start)
    pinned = limit & (rows[:, H + 1].reshape(p.shape) < 0)
    regime, index = regime + PINS * pinned, np.flatnonzero(pinned)
    if len(index):
        rows[index], _, notes[index] = solve_rows(problem, p.flat(index), np.ravel(regime)[index])
    return rows, notes, regime


def _is_constant(loss: Loss, f: Fields) -> Array:
    """Where θ has shrunk to 0 and the intercept sits on a jump of L′. τ is infinite there, so there is no root."""
    on_jump = np.any([abs(abs(f.intercept) - abs(float(kink.at))) < 1e-5 for kink in loss.jumps], axis=0)
    return on_jump & (f.sigma2 < 1e-14) & (f.tau > 1e5)
