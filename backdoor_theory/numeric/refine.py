"""From doubles to any number of digits: climb in precision until two runs agree."""

import numpy as np

from backdoor_theory.numeric import squared
from backdoor_theory.numeric.arithmetic import Array, precise, precision, tiny
from backdoor_theory.numeric.equations import PUBLIC
from backdoor_theory.numeric.problem import Parameters, Problem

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

    error, todo = np.full(len(pinned), np.inf, object), np.arange(len(pinned))
    for extra in (GUARD, 4 * GUARD, 12 * GUARD + digits, 14 * GUARD + digits):
        old = fields[:, todo]
        new = _step(problem, p.flat(todo), old, pinned[todo], working + extra)
        with precision(working + extra), np.errstate(invalid="ignore"):
            # A value that is rounding at every precision, and shrinks as the precision grows, is zero.
            vanishes = (abs(new) < precise(10) ** (2 * GUARD - working - extra)) & (abs(new) * 10**GUARD < abs(old))
            new = np.where(vanishes & (extra > 4 * GUARD), 0 * new, new)
            change = np.where(new == 0, 0 * new, abs(new - old) / (abs(new) + tiny(new)))[:PUBLIC]
            agree = (change < precise(10) ** -(digits + 2)).all(axis=0)
        fields[:, todo], error[todo[agree]] = new, change.max(axis=0)[agree]
        if not len(todo := todo[~agree & (new[0] == new[0])]):
            break
    return fields, error


def _step(problem: Problem, p: Parameters, fields: Array, pinned: Array, digits: int) -> Array:
    with precision(digits):
        p = p.map(precise)
        if not problem.closed_form:
            return problem.polish(p, precise(fields), pinned).fields
        found, _ = squared.closed_form(problem.spectrum(fields), problem.inverse_n(p.n), p.lam, p.phi, p.alpha)
        return precise(np.array([np.broadcast_to(row, pinned.shape) for row in found]))
