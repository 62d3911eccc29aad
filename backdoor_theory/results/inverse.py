"""The inverse questions: how little poison is enough, which penalty defends best, and when the data are separable."""

from collections.abc import Callable
from dataclasses import replace
from statistics import NormalDist
from typing import Any

import numpy as np

from backdoor_theory.arithmetic import Array, Values, floats, precise, precision
from backdoor_theory.errors import ConvergenceError
from backdoor_theory.losses.loss import Loss
from backdoor_theory.model.geometry import Geometry
from backdoor_theory.model.mixture import Component
from backdoor_theory.results import rates
from backdoor_theory.results.peaks import height_of, highest
from backdoor_theory.results.posing import pose
from backdoor_theory.results.solution import Search, Solution
from backdoor_theory.solver.answers import answer, blanked
from backdoor_theory.solver.problem import NOWHERE, Parameters, Problem
from backdoor_theory.solver.refine import GUARD
from backdoor_theory.solver.separation import threshold
from backdoor_theory.validation import numbers, require

FIRST_PHI, LEAST_PHI = 0.03, 1e-30  # where the search for φ starts, as a share of the source class, and where it ends
ALMOST_ALL = 1 - 1e-6  # the most of its class that the poison may take
MAX_LOG_STEP = 4.0
PHI_TOLERANCE = 1e-6  # on the last step in log φ, whose square is the error
MAX_STEPS = 60
PENALTIES = np.logspace(-8, 4, 37)  # the λ that are tried, in units of the data's largest variance


def least_poison(
    geometry: Geometry,
    success: Any = 0.9,
    *,
    loss: str | Loss = "logistic",
    n: Any = None,
    kappa: Any = None,
    lam: Any,
    attack: str | None = None,
    lean: Any = 0,
    label_noise: Any = 0,
    alpha_test: Any = 0.5,
    max_alpha: Any = np.inf,
    intercept: bool | None = None,
    positive: Any = None,
    digits: int | None = None,
) -> Solution:
    """The `Solution` at the least φ with which attack success reaches `success`, at the attacker's best α.

    The other arguments are those of `peak`, and `success` broadcasts with them. Where no φ is enough, there is no
    answer: `Solution.converged` is False, and φ and all fields are NaN. Where no poison is needed, φ is 0.
    `Solution.interior` is False in both cases.
    """
    require("success", numbers("success", success), lambda a: (a > 0) & (a < 1), "between 0 and 1")
    given = {"n": n, "kappa": kappa, "lam": lam, "phi": 0, "alpha": 0, "positive": positive, "lean": lean}
    given |= {"label_noise": label_noise, "alpha_test": alpha_test, "max_alpha": max_alpha, "success": success}
    problem, p = pose(geometry, loss, given, intercept=intercept, digits=digits, attack=attack)
    shape, flat = p.shape, p.flat()
    flat["alpha"], wanted = flat.pop("max_alpha"), flat.pop("success")
    phi = _least_phi(problem.in_doubles(), flat.map(floats), np.vectorize(NormalDist().inv_cdf)(floats(wanted)))
    missing, needed = np.isnan(phi), phi > 0
    phi = np.where(missing, 0, phi).astype(object if digits else float)
    if digits and needed.any():
        phi[needed] = _sharpen(problem, flat.having(phi=phi).flat(needed), wanted[needed])
    top = highest(problem, flat.having(phi=phi).map(lambda a: a.reshape(shape)), "score", nan=False)
    return _answered(top, needed.reshape(shape), missing.reshape(shape), "phi")


def best_penalty(
    geometry: Geometry,
    accuracy_loss: Any = 0.01,
    *,
    loss: str | Loss = "logistic",
    n: Any = None,
    kappa: Any = None,
    phi: Any,
    attack: str | None = None,
    lean: Any = 0,
    label_noise: Any = 0,
    alpha_test: Any = 0.5,
    max_alpha: Any = np.inf,
    intercept: bool | None = None,
    positive: Any = None,
) -> Solution:
    """The `Solution` at the λ that leaves the attacker, at their best α, the least attack success.

    The λ must cost at most `accuracy_loss` of clean accuracy, against the most accurate λ; both are measured without
    poison. The other arguments are those of `peak`, and `accuracy_loss` broadcasts with them.

    λ is sought from 1e-8 to 1e4 times the largest variance of the data. Where attack success still falls at an end of
    that range, no λ is best: the solution is that at the end, and `Solution.interior` is False.
    """
    require("accuracy_loss", numbers("accuracy_loss", accuracy_loss), lambda a: (a >= 0) & (a < 1), "from 0 to below 1")
    given = {"n": n, "kappa": kappa, "lam": 1, "phi": phi, "alpha": 0, "positive": positive, "lean": lean}
    given |= {"label_noise": label_noise, "alpha_test": alpha_test, "max_alpha": max_alpha, "budget": accuracy_loss}
    problem, p = pose(geometry, loss, given, intercept=intercept, attack=attack)
    shape, flat = p.shape, p.flat()
    flat["alpha"], budget = flat.pop("max_alpha"), flat.pop("budget")
    grid = np.log(PENALTIES * (geometry.summary.largest + geometry.mean @ geometry.mean))
    best = _best_log_lam(problem, flat, budget, grid)
    interior = (best > grid[0]) & (best < grid[-1])
    top = highest(problem, flat.having(lam=np.exp(best)).map(lambda a: a.reshape(shape)), "score", nan=False)
    return _answered(top, interior.reshape(shape), NOWHERE, "lam")


def separability(
    geometry: Geometry,
    *,
    phi: Any = None,
    alpha: Any = None,
    attack: str | None = None,
    lean: Any = 0,
    label_noise: Any = 0,
    mixture: list[Component] | None = None,
    intercept: bool | None = None,
    positive: Any = None,
) -> Any:
    """The κ = p/n above which a hyperplane separates the labels of the training data, in doubles.

    The arguments are those of `solve`, and broadcast. Without any, the data are clean.
    """
    if mixture is None:
        phi, alpha = (0 if value is None else value for value in (phi, alpha))
    given = {"n": 1, "kappa": None, "lam": 1, "phi": phi, "alpha": alpha, "positive": positive, "lean": lean}
    given["label_noise"] = label_noise
    kappa = threshold(*pose(geometry, "squared", given, intercept=intercept, attack=attack, mixture=mixture))
    return kappa if kappa.ndim else kappa.item()


def _answered(top: Solution, interior: Array, missing: Array, chosen: str) -> Solution:
    assert top._search
    p, roots = top._parameters, top._roots
    if missing.any():
        p = p.having(**{name: np.where(missing, np.nan, p[name]) for name in (chosen, "alpha")})
        roots = blanked(top._problem, roots, missing)
    return Solution(top._problem, p, roots, Search("score", top._search.on_peak, interior, chosen))


def _score(top: Solution) -> Array:
    return height_of(top._fields, "score", top._parameters)


def _least_phi(problem: Problem, p: Parameters, wanted: Array) -> Array:
    """Newton's method on the peak's score in x = log φ, within a bracket. NaN where no φ reaches the score `wanted`."""
    assert problem.attack
    most = np.log(ALMOST_ALL * (p["positive"] if problem.attack.source > 0 else 1 - p["positive"]))
    x = most + np.log(FIRST_PHI)
    # The poison at `low` is too little. That at `high` is enough, or so much that more of it lowers the score.
    low, high = np.full(len(x), -np.inf), np.full(len(x), np.inf)
    phi = np.where(_score(highest(problem, p, "score", nan=False)) >= wanted, 0, np.nan)  # the least known to be enough
    todo = np.flatnonzero(np.isnan(phi))
    for _ in range(MAX_STEPS):
        if not len(todo):
            return phi
        here = x[todo]
        top = highest(problem, p.flat(todo).having(phi=np.exp(here)), "score", nan=False)
        excess = _score(top) - wanted[todo]
        slope = top._points().partial("score", "phi")[:, 0] * np.exp(here)  # α is at a peak, so its motion adds nothing
        enough = excess >= 0
        too_far = enough | (slope < 0)
        phi[todo[enough]] = np.exp(here[enough])
        low[todo], high[todo] = np.where(too_far, low[todo], here), np.where(too_far, here, high[todo])

        # Newton's step where the score rises, and otherwise the longest one. Outside the bracket it is a bisection.
        with np.errstate(all="ignore"):
            step = np.where(slope > 0, -excess / slope, np.where(too_far, -np.inf, np.inf))
        new = np.minimum(here + np.clip(step, -MAX_LOG_STEP, MAX_LOG_STEP), most[todo])
        x[todo] = np.where((new > low[todo]) & (new < high[todo]), new, (low[todo] + high[todo]) / 2)

        converged = abs(step) < PHI_TOLERANCE
        phi[todo[converged]] = np.exp(new[converged])
        # The bracket closes without a root where the score jumps over `wanted`, or has its maximum below it.
        closed = high[todo] - low[todo] < np.where(excess < -1e-3, PHI_TOLERANCE, PHI_TOLERANCE**2)
        out_of_range = (low[todo] >= most[todo]) | (high[todo] < np.log(LEAST_PHI))
        todo = todo[~(converged | closed | out_of_range)]
    raise ConvergenceError(f"the least phi was not found at {p.having(phi=np.exp(x)).name(int(todo[0]), False)}")


def _sharpen(problem: Problem, p: Parameters, wanted: Array) -> Array:
    """The least φ to the problem's digits, by Newton's method from its double."""
    digits = problem.digits or 0
    with precision(digits + 3 * GUARD):
        phi, known = precise(p["phi"]), 10
        while known < digits + GUARD:
            known *= 2
            top = highest(replace(problem, digits=min(known, digits) + GUARD), p.having(phi=phi), "score", nan=False)
            slope = top._points().precisely().partial("attack_success", "phi")[:, 0]
            phi = phi - (precise(top.attack_success()) - precise(wanted)) / slope
    return phi


def _best_log_lam(problem: Problem, p: Parameters, budget: Array, grid: Array) -> Array:
    """For each point, the x = log λ of least attack success, among those that cost at most the `budget` of accuracy."""

    def test_error(x: Array, index: Array, allowed: Values = 0) -> Array:
        clean = p.flat(index).having(lam=np.exp(x), phi=np.zeros(()), alpha=np.zeros(()))
        accuracy = rates.clean_accuracy(answer(problem, clean, nan=True).fields, clean["positive"])
        return 1 - np.nan_to_num(accuracy) - allowed  # a λ without an answer is never chosen

    def success(x: Array, index: Array) -> Array:
        return np.nan_to_num(_score(highest(problem, p.flat(index).having(lam=np.exp(x)), "score", nan=True)), nan=1e9)

    # The most accurate λ sets the error that is allowed, and joins the grid. `x` has a row for each point.
    every = np.arange(len(budget))
    x = np.tile(grid, (len(every), 1))
    most_accurate = _refined_minimum(test_error, x, test_error(x, every[:, None]))
    allowed = test_error(most_accurate, every) + budget
    x = np.sort(np.c_[x, most_accurate], axis=1)
    within = (test_error(x, every[:, None], allowed[:, None]) <= 0) | (x == most_accurate[:, None])

    # The best λ often spends the whole budget, so the ends of the allowed ranges join the candidates too.
    _extend_to_edge(test_error, allowed, x, within)
    _extend_to_edge(test_error, allowed, x[:, ::-1], within[:, ::-1])
    values = np.full(x.shape, np.inf)
    values[within] = success(x[within], np.nonzero(within)[0])
    return _refined_minimum(success, x, values)


def _refined_minimum(function: Callable[[Array, Array], Array], x: Array, values: Array) -> Array:
    """For each row, the minimum of `function(x, row)` between the neighbours of the least of its `values` at `x`."""
    from scipy.optimize.elementwise import find_minimum

    rows, at = np.arange(len(x)), values.argmin(axis=1)
    best, neighbours = x[rows, at], np.clip([at - 1, at + 1], 0, x.shape[1] - 1)
    bracketed = rows[np.all((values[rows, neighbours] < np.inf) & (x[rows, neighbours] != best), axis=0)]
    if len(bracketed):
        left, right = x[bracketed, neighbours[:, bracketed]]
        found = find_minimum(function, (left, best[bracketed], right), args=(bracketed,), tolerances={"xatol": 1e-6})
        best[bracketed] = np.where(found.success, found.x, best[bracketed])
    return best


def _extend_to_edge(excess: Callable[[Array, Array, Array], Array], allowed: Array, x: Array, within: Array) -> None:
    """In place, move each x that follows one `within` the budget, but is not itself, back to where `excess` is 0."""
    from scipy.optimize.elementwise import find_root

    rows, at = np.nonzero(within[:, :-1] & ~within[:, 1:])
    if len(rows):
        ends = np.sort([x[rows, at], x[rows, at + 1]], axis=0)
        edge = find_root(excess, tuple(ends), args=(rows, allowed[rows]), tolerances={"xatol": 1e-10})
        inside = np.where(edge.f_bracket[0] <= 0, *edge.bracket)
        x[rows, at + 1], within[rows, at + 1] = np.where(edge.success, inside, x[rows, at]), True
