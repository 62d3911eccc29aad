"""Why a point has no answer: a sample that is too small, a limit that does not exist, or a failure."""

from typing import NoReturn

import numpy as np

from backdoor_theory.arithmetic import Array, floats
from backdoor_theory.errors import ConvergenceError, InputError
from backdoor_theory.solver.doubles import in_doubles
from backdoor_theory.solver.problem import MAX_MARGIN, Parameters, Problem, everywhere
from backdoor_theory.solver.roots import Roots, residuals

LEAST_SPARE_FREEDOM = 10  # with fewer degrees of freedom left over, a sample says nothing about a larger one
NEAR_ONE = 1e-6  # a κ this close to 1 counts as the threshold of interpolation


def unanswered(problem: Problem, p: Parameters, roots: Roots) -> Array:
    """Where there is no answer to give."""
    failed = np.logical_not(roots.error < np.inf)
    return failed | _sample_too_small(problem, p, roots) if problem.geometry.sample else failed


def explain(problem: Problem, p: Parameters, roots: Roots, indexed: bool = True) -> NoReturn:
    """Raise for the first point that has no answer. `indexed` says whether its index means anything to the caller."""
    sample, error = problem.geometry.sample, np.broadcast_to(roots.error, p.shape)
    if sample and (too_small := np.broadcast_to(_sample_too_small(problem, p, roots), p.shape)).any():
        index = int(too_small.argmax())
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
    point, regime = p.flat([index]), np.broadcast_to(roots.regime, p.shape).reshape(-1)[[index]]
    loss = problem.loss
    may_fit_exactly = regime[0] & MAX_MARGIN or not loss.decreasing or loss.lines[-1]  # else the loss has no minimum
    if point["lam"][0] == 0 and may_fit_exactly and problem.has_identical_rows(point)[0]:
        raise InputError(
            f"lam=0 cannot be solved at {name}, because of the identical rows, of scale 0. Once the model fits them "
            "exactly, or has them on its margin, Theorem 1 does not determine their η. Give a small lam."
        )
    interpolates = not loss.decreasing and problem.geometry.summary.rank * problem.inverse_n(point)[0] > 1 + NEAR_ONE
    if np.isnan(error.flat[index]) and not (loss.least_at_zero or interpolates):
        raise InputError(
            f"lam=0 has no limit at {name}: θ grows without bound. That happens, for example, exactly at a threshold "
            "of κ, or where some of the rows are separable and others are not. Give a small lam."
        )
    last = roots.fields.map(lambda a: floats(np.broadcast_to(a, p.shape).reshape(-1)[[index]]))
    residual = residuals(problem, point, regime, last)[0]
    raise ConvergenceError(
        f"the {problem.loss.name} loss has not converged at {name}; the residual reached is {residual:.1e}. "
        + _advice(problem)
    )


def _advice(problem: Problem) -> str:
    if problem.hermite:
        return "Try more nodes, or the default quadrature."
    if problem.intercept and problem.loss.jumps:
        return "With this loss and unequal classes the best model can be a constant, θ = 0, for which τ is infinite."
    if problem.loss.least_at_zero:
        return "Its slope at 0 is 0, so training never leaves θ = 0."
    return "It is most reliable at a finite n with lam from 1e-7 to 100. With errors='nan', other points are returned."


def _sample_too_small(problem: Problem, p: Parameters, roots: Roots) -> Array:
    """Where the correction for a sample has no root, or its own noise is as large as what it estimates."""
    data, f, (g_mumu, a_mumu, a_mumu_error, spare) = problem.geometry.summary, roots.fields, roots.reliability
    noisy = f.sigma2 < a_mumu_error * f.w[0] ** 2  # σ² is below its own standard error
    used_up = spare < min(LEAST_SPARE_FREEDOM, data.freedom / 4)  # the fit takes nearly all degrees of freedom
    if not everywhere(solved := roots.error < np.inf):  # without a root, the sample alone must tell
        noisy = np.where(solved, noisy, a_mumu < a_mumu_error)
        used_up = np.where(solved, used_up, data.rank > 0.9 * data.freedom)
    return noisy | (g_mumu <= 0) | (used_up & (problem.n(p) > data.freedom + 2))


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
