"""Solves a problem in doubles, refines the points that need more digits, and reports those that have no answer."""

import numpy as np

from backdoor_theory.arithmetic import Array, floats, precise, precision
from backdoor_theory.solver.diagnosis import explain, unanswered
from backdoor_theory.solver.doubles import in_doubles
from backdoor_theory.solver.problem import Parameters, Problem, everywhere, nowhere
from backdoor_theory.solver.refine import GUARD, refine
from backdoor_theory.solver.roots import Fields, Roots

TOLERANCE = 2e-11  # a point whose estimated error in doubles is larger is solved again with more digits


def answer(
    problem: Problem, p: Parameters, start: Array | None = None, nan: bool = False, indexed: bool = True
) -> Roots:
    """The roots, from the rows of `start` where there are any. A point without an answer raises, or is NaN if `nan`."""
    rounded = p.map(floats) if problem.digits else p
    roots = doubles = in_doubles(problem.in_doubles(), rounded, start)
    missing = unanswered(problem, rounded, doubles)
    if (nan or nowhere(missing)) and (problem.digits or not everywhere(missing | (doubles.error <= TOLERANCE))):
        rough = ~missing & ((doubles.error > TOLERANCE) | bool(problem.digits))
        roots = _refined(problem, p, doubles, np.flatnonzero(np.broadcast_to(rough, p.shape)))
        missing = missing | ~(roots.error < np.inf)
    if nowhere(missing):
        return roots
    if not nan:
        explain(problem.in_doubles(), rounded, doubles._replace(error=floats(roots.error)), indexed)
    return blanked(problem, roots, missing)


def blanked(problem: Problem, roots: Roots, missing: Array) -> Roots:
    """The roots with no answer at the points `missing`."""
    with precision((problem.digits or 0) + 2 * GUARD):
        blank = precise(np.nan) if problem.digits else np.nan
    fields = roots.fields.map(lambda a: np.where(missing, blank, a))
    return roots._replace(fields=fields, error=np.where(missing, np.inf, roots.error))


@np.errstate(invalid="ignore")
def _refined(problem: Problem, p: Parameters, roots: Roots, index: Array) -> Roots:
    shape, kind = p.shape, object if problem.digits else float
    rows, error = roots.fields.rows(shape).astype(kind), np.broadcast_to(roots.error, shape).astype(kind).reshape(-1)
    if len(index):
        regime = np.broadcast_to(roots.regime, shape).reshape(-1)[index]
        rows[index], error[index] = refine(problem, p.flat(index), rows[index], regime, problem.digits)
    fields = Fields.of(rows, problem.vectors, shape).map(lambda a: np.asarray(a, kind))
    return roots._replace(fields=fields, error=error.reshape(shape))
