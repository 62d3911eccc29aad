"""From doubles to any number of digits: climb in precision until two runs agree."""

from collections.abc import Callable

import numpy as np

from backdoor_theory.arithmetic import Array, precise, precision, tiny
from backdoor_theory.solver import squared
from backdoor_theory.solver.equations import PUBLIC
from backdoor_theory.solver.problem import Parameters, Problem

GUARD = 10  # digits carried beyond those asked for


def refine(problem: Problem, p: Parameters, fields: Array, pinned: Array, digits: int) -> tuple[Array, Array]:
    """Precise fields from rough ones, and their relative error, which is infinite where the digits were not reached."""
    working = digits + GUARD
    with precision(working + GUARD):
        fields = precise(fields)
        problem.spectrum(fields)  # diagonalise once, for all lower precisions too
    rungs = [working]
    while rungs[0] > 28 and not problem.closed_form:  # a Newton step doubles the digits
        rungs.insert(0, rungs[0] // 2 + 5)
    for rung in rungs:
        fields = _step(problem, p, fields, pinned, rung)

    def again(todo: Array, old: Array, working: int) -> Array:
        return _step(problem, p.flat(todo), old, pinned[todo], working)

    return confirm(again, fields, digits, PUBLIC)


def confirm(run: Callable[[Array, Array, int], Array], values: Array, digits: int, rows: int) -> tuple[Array, Array]:
    """Redo the columns of `values` at rising precision until their first `rows` agree, and give their relative error.

    `run` takes the columns, their last values and the working digits. The error is infinite where they never agree.
    """
    error, todo = np.full(values.shape[1], np.inf, object), np.arange(values.shape[1])
    for working in (digits + 2 * GUARD, digits + 5 * GUARD, 2 * digits + 13 * GUARD, 2 * digits + 15 * GUARD):
        old = values[:, todo]
        new = run(todo, old, working)
        with precision(working), np.errstate(invalid="ignore"):
            # A value that is rounding at every precision, and shrinks as the precision grows, is zero.
            vanishes = (abs(new) < precise(10) ** (2 * GUARD - working)) & (abs(new) * 10**GUARD < abs(old))
            new = np.where(vanishes & (working > digits + 5 * GUARD), 0 * new, new)
            change = np.where(new == 0, 0 * new, abs(new - old) / (abs(new) + tiny(new)))[:rows]
            agree = (change < precise(10) ** -(digits + 2)).all(axis=0)
        values[:, todo], error[todo[agree]] = new, change.max(axis=0)[agree]
        if not len(todo := todo[~agree & (new[0] == new[0])]):
            break
    return values, error


def _step(problem: Problem, p: Parameters, fields: Array, pinned: Array, digits: int) -> Array:
    with precision(digits):
        p = p.map(precise)
        if not problem.closed_form:
            return problem.polish(p, precise(fields), pinned).fields
        found, _ = squared.closed_form(problem.spectrum(fields), problem.inverse_n(p.n), p.lam, p.phi, p.alpha)
        return precise(np.array([np.broadcast_to(row, pinned.shape) for row in found]))
