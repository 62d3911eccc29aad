"""From doubles to any number of digits: raise the precision until two runs agree."""

from collections.abc import Callable

import numpy as np

from backdoor_theory.arithmetic import Array, precise, precision, tiny
from backdoor_theory.solver import ridgeless
from backdoor_theory.solver.accuracy import is_reported
from backdoor_theory.solver.points import ERROR
from backdoor_theory.solver.problem import PINS, Parameters, Problem
from backdoor_theory.solver.roots import solve_rows
from backdoor_theory.solver.squared import closed_form

DOUBLE_DIGITS = 15
GUARD = 10  # digits carried beyond those asked for


def refine(problem: Problem, p: Parameters, rows: Array, regime: Array, digits: int | None) -> tuple[Array, Array]:
    """For flat arguments: precise rows of fields from rough ones, and their error, infinite if `digits` were missed.

    Without `digits`, they are to be rounded to doubles, and a small estimate of their error needs no second run.
    """
    working, d = (digits or DOUBLE_DIGITS) + GUARD, problem.vectors
    with precision(working + GUARD):
        rows = ridgeless.at_working_precision(problem, rows, regime)
    precisions = [working]
    while precisions[0] > 28 and not problem.closed_form:  # a Newton step doubles the digits
        precisions.insert(0, precisions[0] // 2 + 5)
    for each in precisions:
        rows, error = _solve(problem, p, rows, regime, each)

    unsure, count = np.flatnonzero(~(error < 10.0**-DOUBLE_DIGITS) | bool(digits)), rows.shape[1]
    reported = np.array([[is_reported(field, d, count, pinned) for field in range(count)] for pinned in (False, True)])

    def again(todo: Array, old: Array, working: int) -> Array:
        return _solve(problem, p.flat(unsure[todo]), old, regime[unsure[todo]], working)[0]

    if len(unsure):
        compared = reported[regime[unsure] & PINS]
        rows[unsure], error[unsure] = confirm(again, rows[unsure], digits or DOUBLE_DIGITS, compared)
    return rows, error if digits else error + 2.0**-53


def confirm(
    run: Callable[[Array, Array, int], Array], rows: Array, digits: int, compared: Array
) -> tuple[Array, Array]:
    """Redo `rows` at rising precision until their `compared` entries agree, and give their relative error.

    `run` takes the indices of the rows, their last values and the working digits. The error is infinite where they
    never agree.
    """
    error, todo = np.full(len(rows), np.inf, object), np.arange(len(rows))
    for working in (digits + 2 * GUARD, digits + 5 * GUARD, 2 * digits + 13 * GUARD, 2 * digits + 15 * GUARD):
        old = rows[todo]
        new = run(todo, old, working)
        with precision(working), np.errstate(invalid="ignore"):
            # A value that is rounding at every precision, and shrinks as the precision grows, is zero.
            vanishes = (abs(new) < precise(10) ** (2 * GUARD - working)) & (abs(new) * 10**GUARD < abs(old))
            new = np.where(vanishes & (working > digits + 5 * GUARD), 0 * new, new)
            change = np.where((new == 0) | ~compared[todo], 0 * new, abs(new - old) / (abs(new) + tiny(new)))
            agree = (change < precise(10) ** -(digits + 2)).all(axis=1)
        rows[todo], error[todo[agree]] = new, change.max(axis=1)[agree]
        todo = todo[~agree & (new[:, 0] == new[:, 0])]  # a row of NaN has failed
        if not len(todo):
            break
    return rows, error


def _solve(problem: Problem, p: Parameters, start: Array, regime: Array, digits: int) -> tuple[Array, Array]:
    """Rows of fields at this precision, which are NaN where Newton's method fails, and their estimated error."""
    with precision(digits):
        p = p.map(precise)
        if problem.closed_form:
            roots = closed_form(problem, p)
            return roots.fields.rows(p.shape), precise(np.broadcast_to(roots.error, p.shape))
        rows, _, notes = solve_rows(problem, p, regime, start)
        rows[~(notes[:, ERROR] < np.inf)] = np.nan
        return precise(rows), precise(notes[:, ERROR])
