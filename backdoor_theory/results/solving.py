"""`solve` and `benign`: the fixed point of Theorem 1."""

from dataclasses import replace
from typing import Any

import numpy as np

from backdoor_theory.arithmetic import Array, floats
from backdoor_theory.losses.loss import Loss
from backdoor_theory.model.geometry import Geometry
from backdoor_theory.results.solution import Solution
from backdoor_theory.solver.diagnosis import check
from backdoor_theory.solver.doubles import in_doubles
from backdoor_theory.solver.equations import PUBLIC, Fields
from backdoor_theory.solver.problem import Parameters, Problem, pose
from backdoor_theory.solver.refine import refine

TOLERANCE = 2e-11  # a point whose estimated error in doubles is larger is solved again with more digits


def solve(
    geometry: Geometry,
    loss: str | Loss = "logistic",
    *,
    n: Any,
    lam: Any,
    phi: Any,
    alpha: Any,
    intercept: bool = False,
    positive: Any = None,
    digits: int | None = None,
    quadrature: str = "adaptive",
    nodes: int | None = None,
    closed_form: bool = True,
) -> Solution:
    """Solve Theorem 1. `n`, `lam`, `phi`, `alpha` and `positive` broadcast, and scalars in give scalars out.

    :param loss: one of `Loss.names`, or a `Loss`.
    :param n: the size of the training set; ``math.inf`` gives the population minimiser.
    :param lam: the penalty λ of eq 2. scikit-learn's C is 1/(nλ).
    :param phi: the poisoned share of the training set, all taken from class −1.
    :param alpha: the length of the training trigger; ``math.inf`` gives the limit.
    :param intercept: whether the model has an unpenalised intercept. If not, it is trained on ``x - geometry.centre``.
    :param positive: the share of class +1 before poisoning; by default the geometry's.
    :param digits: return mpmath numbers with this many correct digits, up to 1000. Strings and fractions stay exact.
    :param quadrature: ``"gauss-hermite"`` gives that rule's answer with `nodes` nodes (100, as in the paper), and its
        distance from the right one as the error.
    :param closed_form: whether the squared loss may use its formulas instead of the general solver.
    :raises InputError: if an argument is not valid.
    :raises ConvergenceError: if a point does not reach its tolerance.
    """
    given = Parameters(n, lam, phi, alpha, positive)
    problem, p = pose(geometry, loss, given, intercept, digits, quadrature, nodes, closed_form)
    if not problem.hermite:
        return answer(problem, p)
    right = answer(replace(problem, hermite=None), p)
    solution = answer(problem, p, floats(right.flat_fields()))
    ours, theirs = (s.flat_fields()[:PUBLIC] for s in (solution, right))
    gap = (abs(ours - theirs) / np.where(theirs == 0, 1, abs(theirs))).max(axis=0)
    return replace(solution, _error=gap.reshape(p.shape) + right._error)


def benign(
    geometry: Geometry,
    loss: str | Loss = "logistic",
    *,
    n: Any,
    lam: Any,
    phi: Any,
    intercept: bool = False,
    positive: Any = None,
    digits: int | None = None,
) -> Solution:
    """The benign minimiser of eq 4: the poisoned samples are dropped, and the clean ones keep their weight 1 − φ.

    The arguments are those of `solve`. For a decreasing loss this is also the limit ``alpha=math.inf``, unless its h_v
    is negative.
    """
    problem, p = pose(geometry, loss, Parameters(n, lam, phi, np.inf, positive), intercept, digits, closed_form=False)
    return answer(replace(problem, benign=True), p)


def answer(problem: Problem, p: Parameters, guess: Array | None = None, indexed: bool = True) -> Solution:
    """Solve in doubles, from the flat fields `guess` if there are any, and refine what needs more digits."""
    rounded, shape = p.map(floats), p.shape
    fields, error, iterations, pinned = in_doubles(problem, rounded, guess)
    check(problem, rounded, fields, error, indexed)
    rough = np.broadcast_to((error > TOLERANCE) | bool(problem.digits), shape)
    if problem.digits or np.any(error > TOLERANCE):
        start = np.array([np.broadcast_to(row, shape)[rough] for row in fields])
        index, limit = np.flatnonzero(rough), np.broadcast_to(pinned, shape)[rough]
        better, remaining = refine(problem, p.flat(index), start, limit, problem.digits or 15)
        merged = [
            np.array(np.broadcast_to(row, shape), object if problem.digits else float) for row in (*fields, error)
        ]
        for row, new in zip(merged, [*better, remaining if problem.digits else remaining + 2.0**-53], strict=True):
            row[rough] = new
        check(problem, rounded, fields, floats(merged[-1]), indexed)
        fields, error = Fields(*merged[:-1]), merged[-1]
    return Solution(problem, p, fields, error, iterations, pinned)
