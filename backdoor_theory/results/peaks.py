"""`peak`: the trigger strength at which h_v or attack success is largest."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from backdoor_theory.arithmetic import Array, Values, epsilon, floats, log, precise, precision, working_digits
from backdoor_theory.errors import ConvergenceError, InputError
from backdoor_theory.losses.loss import Loss
from backdoor_theory.model.geometry import Geometry
from backdoor_theory.results import rates
from backdoor_theory.results.derivatives import Points
from backdoor_theory.results.posing import pose, tolerates_failure
from backdoor_theory.results.solution import Search, Solution
from backdoor_theory.solver import ridgeless, summits
from backdoor_theory.solver.answers import answer, blanked
from backdoor_theory.solver.problem import Parameters, Problem, everywhere, nowhere, table
from backdoor_theory.solver.refine import GUARD
from backdoor_theory.solver.roots import Fields
from backdoor_theory.solver.workspace import field_count

CURVES = {"h_v": "h_v", "attack_success": "score"}  # the height that is searched; the score has the same peak
PEAK_COST = 0.02  # the least time that a curve takes in plain Python, in seconds
ABOVE_A_TIE = 1e-6  # the lowest α, where θ = 0 at α = 0


def peak(
    geometry: Geometry,
    of: str = "h_v",
    *,
    loss: str | Loss = "logistic",
    n: Any = None,
    kappa: Any = None,
    lam: Any,
    phi: Any,
    attack: str | None = None,
    lean: Any = 0,
    label_noise: Any = 0,
    alpha_test: Any = 0.5,
    max_alpha: Any = np.inf,
    intercept: bool | None = None,
    positive: Any = None,
    digits: int | None = None,
    errors: str = "raise",
    closed_form: bool = True,
) -> Solution:
    """The `Solution` at the α from 0 to `max_alpha` at which ``"h_v"`` or ``"attack_success"`` is largest.

    The other arguments are those of `solve`, and `max_alpha` broadcasts with them. Only a named attack has an α, so
    there is no `mixture`. Where there is no interior peak, `Solution.interior` is False and `Solution.alpha` is the
    better end of the range. Where θ = 0 at α = 0, attack success jumps there, and the range starts at 1e-6.
    """
    if of not in CURVES:
        raise InputError(f"of must be 'h_v' or 'attack_success'; got {of!r}")
    given = {"n": n, "kappa": kappa, "lam": lam, "phi": phi, "alpha": 0, "positive": positive, "lean": lean}
    given |= {"label_noise": label_noise, "alpha_test": alpha_test, "max_alpha": max_alpha}
    problem, p = pose(geometry, loss, given, intercept=intercept, digits=digits, attack=attack, closed_form=closed_form)
    return highest(problem, p.having(alpha=p.pop("max_alpha")), CURVES[of], tolerates_failure(errors))


class Candidates(NamedTuple):
    """The best point that the search in doubles found on each curve, in flat arrays."""

    alpha: Array
    height: Array
    fields: Array  # a row for each curve
    regime: Array
    ending: Array  # how the search ended; see `summits`
    interior: Array  # whether the point lies above the lowest α


def highest(problem: Problem, p: Parameters, curve: str, nan: bool) -> Solution:
    """The peak of `curve` between α = 0 and p["alpha"]."""
    shape, doubles, rounded = p.shape, problem.in_doubles(), p.map(floats) if problem.digits else p
    if problem.loss.keeps_falling and np.any((rounded["alpha"] == np.inf) & (rounded["phi"] > 0)):
        raise InputError("the slope of this loss does not tend to 0, so h_v grows without bound; give max_alpha")
    best = _search(doubles, rounded, curve)
    failed, at_end = best.ending == summits.FAILED, _end_is_higher(doubles, rounded, curve, best, nan)
    interior = best.interior & ~(failed | at_end)

    # Choose α: the candidate, to the digits asked for, or the end of the range as it was given.
    alpha = best.alpha.astype(object if problem.digits else float)
    if problem.digits and interior.any():
        points = Points(problem, p.flat().having(alpha=alpha), best.fields, best.regime)
        alpha[interior] = _sharpen(points.take(interior), curve)
    if at_end.any():
        alpha[at_end] = p.flat(at_end)["alpha"]
    p = p.having(alpha=alpha.reshape(shape) if shape or problem.digits else alpha[0])

    # Solve there. After a failed search α is the point that failed, so this usually raises with the cause.
    best.fields[at_end | failed] = np.nan  # these are no start
    roots = answer(problem, p, best.fields, nan)
    if failed.any():
        if not nan:
            raise ConvergenceError(f"the search for the peak has not converged at {p.name(int(failed.argmax()))}")
        roots = blanked(problem, roots, failed.reshape(shape))
    if nan and not everywhere(roots.error < np.inf):
        p = p.having(alpha=np.where(roots.error < np.inf, p["alpha"], np.nan))
    return Solution(problem, p, roots, Search(curve, interior.reshape(shape), interior.reshape(shape)))


def _search(problem: Problem, p: Parameters, curve: str) -> Candidates:
    shape, zero = p.shape, np.float64(0)
    origin, regime = p.having(alpha=np.zeros(shape) if shape else zero), np.zeros(shape, int)
    if not everywhere(p["lam"] > 0):
        regime = regime + ridgeless.regime_along_alpha(problem, origin)
    lowest = np.where(_is_tie(problem, origin) & (curve == "score"), np.minimum(ABOVE_A_TIE, p["alpha"]), zero)
    alpha_test: Values = p["alpha_test"] if curve == "score" else np.nan
    curves = table([lowest, p["alpha"], alpha_test], shape, zero)
    count = field_count(len(problem.labels), problem.vectors)
    found = np.empty((len(curves), summits.FIELDS + count))
    tables = [problem.settings(origin, regime), problem.directions(origin, "alpha"), curves, found]
    problem.run(summits.search_curves, tables, regime, PEAK_COST, scratch=(5, summits.FIELDS + 2 * count))
    alpha, height, ending = found[:, summits.ALPHA], found[:, summits.HEIGHT], found[:, summits.X]
    interior = alpha > curves[:, summits.LOWEST]
    return Candidates(alpha, height, found[:, summits.FIELDS :], regime.ravel(), ending, interior)


def _end_is_higher(problem: Problem, p: Parameters, curve: str, best: Candidates, nan: bool) -> Array:
    """Where the far end of the range replaces the `best` point. An end without an answer does, so the peak has none."""
    higher = best.ending == summits.OPEN
    if higher.any():
        index = np.flatnonzero(higher)
        end = answer(problem, p.flat(index), nan=nan, indexed=False)
        height = height_of(rates.in_the_limit(end.fields, end.regime), curve, p.flat(index))
        # In a tie, an interior point is only the start of a plateau and loses, but the lowest α wins.
        tie = np.where(best.interior[index], -summits.FLAT, summits.FLAT) * abs(best.height[index])
        higher[index] = ~(height <= best.height[index] + tie)
    return higher


def _is_tie(problem: Problem, origin: Parameters) -> Array:
    """Where θ = 0 at α = 0, so that attack success there says nothing about the curve."""
    population = problem.n(origin) == np.inf
    if nowhere(population):
        return population
    rows = problem.mixture(origin)
    signal = sum(row.share * row.label * row.mean[0] for row in rows) * problem.geometry.mean.any()
    return population & (origin["phi"] > 0) & (signal == 0)


def height_of(f: Fields, curve: str, p: Parameters) -> Array:
    """h_v or the score of attack success, as `summits` measures it."""
    return f.h[1] if curve == "h_v" else rates.score(f._replace(sigma2=f.sigma2 + 1e-200), [-1, p["alpha_test"]])


def _sharpen(points: Points, curve: str) -> Array:
    """Peaks to the problem's digits, from those in doubles, by the secant method on the slope."""
    problem, digits = points.problem, points.problem.digits or 0
    most = digits + 2 * GUARD
    with precision(most + GUARD):
        alpha, rows = precise(points.p["alpha"]), ridgeless.at_working_precision(problem, points.fields, points.regime)
    correct_digits, last_alpha, last_slope = 12.0, None, None
    for _ in range(40):
        with precision(min(most, int(2 * correct_digits) + 2 * GUARD)):
            here = replace(points, p=points.p.having(alpha=alpha), fields=rows).precisely()
            f, df = here.slopes(problem.directions(here.p, "alpha"))
            slope = df.h[1] if curve == "h_v" else rates.score_slope(f, df, [-1, here.p["alpha_test"]])
            if last_alpha is None:
                step = alpha * 1e-13  # to the second point of the first secant
            else:
                step = np.where(slope == last_slope, 0 * slope, slope * (last_alpha - alpha) / (slope - last_slope))
                # The error after a secant step is about the product of the last two steps.
                correct_digits = _leading_zeros(step / alpha) + _leading_zeros(1 - last_alpha / alpha)
                if correct_digits > digits + GUARD // 2 and working_digits(alpha) >= most:
                    return alpha + step
            last_alpha, last_slope, alpha = alpha, slope, alpha + step
            rows = f.rows(alpha.shape) + df.rows(alpha.shape) * step[:, None]
    raise ConvergenceError(f"the peak did not reach {digits} digits at {points.p.name(0, False)}")


def _leading_zeros(x: Array) -> float:
    """−log₁₀ of the largest of these precise numbers, but no more than the working digits."""
    return -float(log(np.max(abs(x)) + epsilon(x))) / np.log(10)
