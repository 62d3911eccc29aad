"""Why a point has no answer: a sample that cannot carry the prediction, or a solve that has failed."""

import numpy as np

from backdoor_theory.arithmetic import Array, blockwise
from backdoor_theory.errors import ConvergenceError, InputError
from backdoor_theory.solver.doubles import in_doubles
from backdoor_theory.solver.equations import Fields
from backdoor_theory.solver.problem import Parameters, Problem


def check(problem: Problem, p: Parameters, fields: Fields, error: Array, indexed: bool = True) -> None:
    """Raise at the first point that has no answer. `indexed` says whether its index means anything to the caller."""
    sample = problem.geometry.sample
    failed = np.broadcast_to(~(error < np.inf), p.shape)
    if sample and (unfounded := _unfounded(problem, p, fields, failed)).any():
        index = int(unfounded.argmax())
        point, name, rows = p.flat([index]), p.name(index, indexed), sum(sample)
        if point.n[0] > rows and _works(problem, point._replace(n=np.array([float(rows)]))):
            raise InputError(
                f"n is too large at {name}: at this lam, a sample of {rows} rows and {problem.geometry.p} features "
                f"can predict only up to n = {_largest_n(problem, point, rows)}"
            )
        raise InputError(
            f"the two classes of the sample differ by no more than its sampling noise at {name}. "
            "More rows are needed, or a larger lam."
        )
    if failed.any():
        more = f" and {failed.sum() - 1} more" if indexed and failed.sum() > 1 else ""
        name = p.name(int(failed.argmax()), indexed)
        raise ConvergenceError(f"the {problem.loss.name} loss has not converged at {name}{more}. {_advice(problem)}")


def _advice(problem: Problem) -> str:
    if problem.hermite:
        return "Try more nodes, or the default quadrature."
    if problem.intercept and problem.loss.jumps:
        return "With this loss and unequal classes the best model can be a constant, θ = 0, for which τ is infinite."
    if problem.loss.derivatives(np.zeros(1))[0][0] == 0:
        return "Its slope at 0 is 0, so training never leaves θ = 0."
    return "Try a finite n, and lam from 1e-7 to 100."


@np.errstate(all="ignore")
def _unfounded(problem: Problem, p: Parameters, f: Fields, failed: Array) -> Array:
    """Where the correction for a sample has no root, or its own noise is as large as what it estimates."""
    spectrum = problem.geometry.spectrum
    assert spectrum.sample
    # Where no root was found, the curvature of the logistic loss stands in for t.
    g_mumu, a_mumu, doubt, free = blockwise(
        spectrum.reliability, p.lam, np.where(failed, 0.25, f.t) if failed.any() else f.t
    )
    thin = np.where(failed, spectrum.rank > 0.9 * spectrum.sample.freedom, free < min(10, spectrum.sample.freedom / 4))
    noisy = (g_mumu <= 0) | np.where(failed, a_mumu < doubt, f.sigma2 < doubt * f.eta_mu**2)
    return noisy | (thin & (p.n > sum(spectrum.sample)))


def _works(problem: Problem, p: Parameters) -> Array:
    fields, error, *_ = in_doubles(problem, p)
    failed = np.broadcast_to(~(error < np.inf), p.shape)
    return ~failed & ~_unfounded(problem, p, fields, failed)


def _largest_n(problem: Problem, point: Parameters, works: float) -> int:
    fails = np.ceil(min(point.n[0], 1e12))
    while fails - works > 1:
        trials = np.unique(np.geomspace(works + 1, fails - 1, 40).round())
        first = int(np.argmin(np.r_[_works(problem, point._replace(n=trials)), False]))
        works, fails = np.r_[works, trials, fails][first : first + 2]
    return int(works)
