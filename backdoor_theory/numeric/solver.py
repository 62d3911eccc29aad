"""`solve` and `benign`: the fixed point of Theorem 1."""

from dataclasses import replace
from typing import Any

import numpy as np

from backdoor_theory.errors import ConvergenceError, InputError
from backdoor_theory.numeric import squared
from backdoor_theory.numeric.arithmetic import Array, floats
from backdoor_theory.numeric.equations import PUBLIC, Fields
from backdoor_theory.numeric.geometry import Geometry
from backdoor_theory.numeric.losses import Loss
from backdoor_theory.numeric.problem import Parameters, Problem, pose
from backdoor_theory.numeric.refine import refine
from backdoor_theory.numeric.solution import Solution
from backdoor_theory.numeric.starts import find, sweep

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


def answer(problem: Problem, p: Parameters, guess: Array | None = None) -> Solution:
    """Solve in doubles, from the flat fields `guess` if there are any, and refine what needs more digits."""
    rounded, shape = p.map(floats), p.shape
    fields, error, iterations, pinned = _in_doubles(problem, rounded, guess)
    check(problem, rounded, error, fields.t)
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
        fields, error = Fields(*merged[:-1]), merged[-1]
        check(problem, rounded, floats(error))
    return Solution(problem, p, fields, error, iterations, pinned)


def _in_doubles(problem: Problem, p: Parameters, guess: Array | None) -> tuple[Fields, Array, Array, Array]:
    """The fields, their error, the Newton steps taken, and where α = ∞ pins h_v to 0."""
    spectrum, limit = problem.geometry.spectrum, p.alpha == np.inf
    pinned = limit & (p.phi > 0) & (not problem.benign) if limit.any() else np.array(False)
    if problem.closed_form:
        return *squared.closed_form(spectrum, problem.inverse_n(p.n), p.lam, p.phi, p.alpha), np.array(0), pinned
    shape, flat = p.shape, p.flat()
    system, setting = problem.system(p.lam), problem.setting(flat)
    root = sweep(system, setting, shape) if guess is None else find(system, setting, guess)
    pinned = np.broadcast_to(pinned, shape).flatten()
    if pinned.any() and problem.loss.decreasing:
        if problem.loss.derivatives(np.array([1e200]))[0][0] < -1e-100:
            raise InputError("alpha=inf has no limit for this loss, whose slope does not tend to 0")
        pinned &= Fields(*root.fields).h_v < 0  # otherwise the poisoned samples escape at no cost
    if pinned.any():
        part = flat.flat(pinned)
        large = 1e7 * np.sqrt((part.lam + spectrum.largest + problem.geometry.mean @ problem.geometry.mean) / part.phi)
        near = find(system, problem.setting(part._replace(alpha=large)))
        root.put(pinned, problem.polish(part, near.fields, pinned[pinned]))
    fields = Fields(*root.fields.reshape(-1, *shape))
    return fields, root.error.reshape(shape), root.iterations.reshape(shape), pinned.reshape(shape)


def check(problem: Problem, p: Parameters, error: Array, t: Array | None = None) -> None:
    """Raise if a point has failed, or if a sample cannot carry the prediction at the solutions' `t`."""
    spectrum, failed = problem.geometry.spectrum, ~(error < np.inf)
    if spectrum.sample and t is not None:
        # Where no root was found, the curvature of the logistic loss stands in for t.
        (g_mumu,) = squared.blockwise(lambda *a: [spectrum.resolvent(*a).g_mumu], p.lam, np.where(failed, 0.25, t))
        if np.any(g_mumu <= 0):
            raise InputError(
                "the two classes of the sample differ by no more than its sampling noise: the estimate of μ'Rμ is not "
                f"positive at {p.name(int(np.argmax(np.broadcast_to(g_mumu <= 0, p.shape))))}. More rows are needed."
            )
    if not failed.any():
        return
    index = int(np.argmax(np.broadcast_to(failed, p.shape)))
    point = p.flat([index])
    if spectrum.saturated and point.n[0] > sum(spectrum.sample or ()):
        raise InputError(
            f"n is too large for this sample at {p.name(index)}: it has fewer rows than features, and at this lam it "
            f"can predict only up to n = {_largest_n(problem, point)}"
        )
    count = np.broadcast_to(failed, p.shape).sum()
    advice = "Try more nodes, or the default quadrature." if problem.hermite else "Try a larger lam or a finite n."
    if problem.intercept and problem.loss.jumps:
        advice = "With this loss and unequal classes the best model can be a constant, θ = 0, for which τ is infinite."
    more = f" and {count - 1} more" if count > 1 else ""
    raise ConvergenceError(f"the {problem.loss.name} loss has not converged at {p.name(index)}{more}. {advice}")


def _largest_n(problem: Problem, point: Parameters) -> int:
    works, fails = sum(problem.geometry.sample or ()), np.ceil(min(point.n[0], 1e12))
    while fails - works > 1:
        trials = np.unique(np.geomspace(works + 1, fails - 1, 40).round())
        solved = _in_doubles(problem, point._replace(n=trials), None)[1] < np.inf
        first = int(np.argmin(np.r_[solved, False]))
        works, fails = np.r_[works, trials, fails][first : first + 2]
    return int(works)
