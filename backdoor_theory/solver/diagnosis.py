"""Why a point has no answer: a sample that cannot carry the prediction, a limit that does not exist, or a failure."""

from typing import NoReturn

import numpy as np

from backdoor_theory.arithmetic import Array, floats
from backdoor_theory.errors import ConvergenceError, InputError
from backdoor_theory.model.correction import FEW_FREE_SLOTS
from backdoor_theory.solver.doubles import in_doubles
from backdoor_theory.solver.problem import Parameters, Problem, everywhere
from backdoor_theory.solver.roots import Roots, residuals


def unanswered(problem: Problem, p: Parameters, roots: Roots) -> Array:
    """Where there is no answer to give."""
    failed = np.logical_not(roots.error < np.inf)
    return failed | _unfounded(problem, p, roots) if problem.geometry.sample else failed


def explain(problem: Problem, p: Parameters, roots: Roots, indexed: bool = True) -> NoReturn:
    """Raise for the first point that has no answer. `indexed` says whether its index means anything to the caller."""
    sample, error = problem.geometry.sample, np.broadcast_to(roots.error, p.shape)
    if sample and (unfounded := np.broadcast_to(_unfounded(problem, p, roots), p.shape)).any():
        index = int(unfounded.argmax())
        point, name, rows = _by_n(problem, p.flat([index])), p.name(index, indexed), sum(sample)
        if point["n"][0] > rows and _works(problem, point.having(n=np.array([float(rows)]))):
            raise InputError(
                f"n is too large at {name}: at this lam, a sample of {rows} rows and {problem.geometry.p} features "
                f"can predict only up to n = {_largest_n(problem, point, rows)}"
            )
        raise InputError(
            f"the two classes of the sample differ by no more than its sampling noise at {name}. "
            "More rows are needed, or a larger lam."
        )
    failed = ~(error < np.inf)
    index = int(failed.argmax())
    name = p.name(index, indexed) + (f" and {failed.sum() - 1} more" if indexed and failed.sum() > 1 else "")
    if np.isnan(error.flat[index]):
        raise InputError(
            f"lam=0 has no limit at {name}: θ grows without bound, as it does exactly at a threshold of κ, or where a "
            "feature without variance separates some of the rows. Give a small lam."
        )
    last = roots.fields.map(lambda a: floats(np.broadcast_to(a, p.shape).reshape(-1)[[index]]))
    regime = np.broadcast_to(roots.regime, p.shape).reshape(-1)[[index]]
    residual = residuals(problem, p.flat([index]), regime, last)[0]
    raise ConvergenceError(
        f"the {problem.loss.name} loss has not converged at {name}; the residual reached is {residual:.1e}. "
        + _advice(problem)
    )


def _advice(problem: Problem) -> str:
    if problem.hermite:
        return "Try more nodes, or the default quadrature."
    if problem.intercept and problem.loss.jumps:
        return "With this loss and unequal classes the best model can be a constant, θ = 0, for which τ is infinite."
    if problem.loss.derivatives(np.zeros(1))[0][0] == 0:
        return "Its slope at 0 is 0, so training never leaves θ = 0."
    return "It is most reliable at a finite n with lam from 1e-7 to 100. With errors='nan', other points are returned."


def _unfounded(problem: Problem, p: Parameters, roots: Roots) -> Array:
    """Where the correction for a sample has no root, or its own noise is as large as what it estimates."""
    data, f, (g_mumu, a_mumu, doubt, free) = problem.geometry.summary, roots.fields, roots.trust
    noisy, thin = f.sigma2 < doubt * f.w[0] ** 2, free < min(FEW_FREE_SLOTS, data.freedom / 4)
    if not everywhere(solved := roots.error < np.inf):
        noisy, thin = np.where(solved, noisy, a_mumu < doubt), np.where(solved, thin, data.rank > 0.9 * data.freedom)
    return noisy | (g_mumu <= 0) | (thin & (problem.n(p) > data.freedom + 2))


def _by_n(problem: Problem, p: Parameters) -> Parameters:
    return Parameters({name: a for name, a in p.items() if name != "kappa"}, n=problem.n(p))


def _works(problem: Problem, p: Parameters) -> Array:
    return ~np.broadcast_to(unanswered(problem, p, in_doubles(problem, p)), p.shape)


def _largest_n(problem: Problem, point: Parameters, works: float) -> int:
    fails = np.ceil(min(point["n"][0], 1e12))
    while fails - works > 1:
        middle = np.clip(np.round(np.sqrt(works * fails)), works + 1, fails - 1)
        works, fails = (middle, fails) if _works(problem, point.having(n=np.array([middle]))) else (works, middle)
    return int(works)
