"""`peak`: the trigger strength at which h_v or attack success is largest."""

from dataclasses import replace
from typing import Any

import numpy as np

from backdoor_theory.arithmetic import Array, Values, epsilon, floats, log, precise, precision, working_digits
from backdoor_theory.errors import ConvergenceError, InputError
from backdoor_theory.losses.loss import Loss
from backdoor_theory.model.geometry import Geometry
from backdoor_theory.results import rates
from backdoor_theory.results.derivatives import Points
from backdoor_theory.results.posing import pose, tolerates_failure
from backdoor_theory.results.solution import Search, Solution
from backdoor_theory.solver import probes, ridgeless, summits
from backdoor_theory.solver.answers import answer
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

    The other arguments are those of `solve`, and `max_alpha` broadcasts with them. Where there is no interior peak,
    `Solution.interior` is False and `Solution.alpha` is the better end of the range. Where θ = 0 at α = 0, attack
    success jumps there, and the range starts at 1e-6.
    """
    if of not in CURVES:
        raise InputError(f"of must be 'h_v' or 'attack_success'; got {of!r}")
    given = {"n": n, "kappa": kappa, "lam": lam, "phi": phi, "alpha": 0, "positive": positive, "lean": lean}
    given |= {"label_noise": label_noise, "alpha_test": alpha_test, "max_alpha": max_alpha}
    problem, p = pose(geometry, loss, given, intercept=intercept, digits=digits, attack=attack, closed_form=closed_form)
    return highest(problem, p.having(alpha=p.pop("max_alpha")), CURVES[of], tolerates_failure(errors))


def highest(problem: Problem, p: Parameters, curve: str, nan: bool) -> Solution:
    """The peak of `curve` between α = 0 and p["alpha"]."""
    shape, doubles = p.shape, problem.in_doubles()
    rounded = p.map(floats) if problem.digits else p
    found, lowest, regime = _search(doubles, rounded, curve)
    alpha, height, start = found[:, probes.ALPHA], found[:, probes.HEIGHT], found[:, probes.FIELDS :]
    failed = found[:, probes.X] == summits.FAILED
    interior, at_end = (alpha > lowest) & ~failed, found[:, probes.X] == summits.OPEN
    if at_end.any():
        ends = np.flatnonzero(at_end)
        last = answer(doubles, rounded.flat(ends), nan=nan, indexed=False)
        # A summit that is no higher than the far end is the start of a plateau. A NaN end makes the answer NaN.
        margin = np.where(interior[ends], -summits.FLAT, summits.FLAT) * abs(height[ends])
        top = height_of(rates.in_the_limit(last.fields, last.regime), curve, rounded.flat(ends))
        at_end[ends] = ~(top <= height[ends] + margin)
        interior &= ~at_end
    start[at_end | failed] = np.nan
    if problem.digits:
        alpha = alpha.astype(object)
        if len(index := np.flatnonzero(interior)):
            points = Points(problem, p.having(alpha=alpha.reshape(shape)).flat(), start, regime)
            alpha[index] = _sharpen(points.take(index), curve)
    if at_end.any():
        alpha[at_end] = p.flat(at_end)["alpha"]
    p = p.having(alpha=alpha.reshape(shape) if shape or problem.digits else alpha[0])
    roots = answer(problem, p, start, nan)
    if failed.any():  # the point at which the search failed has just raised, unless a fresh start has mended it
        if not nan:
            raise ConvergenceError(f"the search for the peak has not converged at {p.name(int(failed.argmax()))}")
        failed = failed.reshape(shape)
        fields = roots.fields.map(lambda a: np.where(failed, a * np.nan, a))
        roots = roots._replace(fields=fields, error=np.where(failed, np.inf, roots.error))
    if nan and not everywhere(roots.error < np.inf):
        p = p.having(alpha=np.where(roots.error < np.inf, p["alpha"], np.nan))
    interior = interior.reshape(shape)
    return Solution(problem, p, roots, Search(curve, interior, interior))


def _search(problem: Problem, p: Parameters, curve: str) -> tuple[Array, Array, Array]:
    """The best probe of each curve in flat rows, with the lowest α of its range and its regime."""
    shape, zero = p.shape, np.float64(0)
    origin, regime = p.having(alpha=np.zeros(shape) if shape else zero), np.zeros(shape, int)
    if not everywhere(p["lam"] > 0):
        regime = regime + ridgeless.regime_along_alpha(problem, origin)
    lowest = np.where(_is_tie(problem, origin) & (curve == "score"), np.minimum(ABOVE_A_TIE, p["alpha"]), zero)
    alpha_test: Values = p["alpha_test"] if curve == "score" else np.nan
    curves = table([lowest, p["alpha"], alpha_test], shape, zero)
    count = field_count(len(problem.labels), problem.vectors)
    found = np.empty((len(curves), probes.FIELDS + count))
    tables = [problem.settings(origin, regime), problem.directions(origin, "alpha"), curves, found]
    problem.run(summits.search_curves, tables, regime, PEAK_COST, scratch=(5, probes.FIELDS + 2 * count))
    return found, curves[:, probes.LOWEST], regime.ravel()


def _is_tie(problem: Problem, origin: Parameters) -> Array:
    """Where θ = 0 at α = 0, so that attack success there says nothing about the curve."""
    population = problem.n(origin) == np.inf
    if nowhere(population):
        return population
    rows = problem.mixture(origin)
    signal = sum(row.share * row.label * row.mean[0] for row in rows) * problem.geometry.mean.any()
    return population & (origin["phi"] > 0) & (signal == 0)


def height_of(f: Fields, curve: str, p: Parameters) -> Array:
    """As the search measures it."""
    return f.h[1] if curve == "h_v" else rates.score(f._replace(sigma2=f.sigma2 + 1e-200), [-1, p["alpha_test"]])


def _sharpen(points: Points, curve: str) -> Array:
    """Peaks to the problem's digits, from those in doubles, by the secant method on the slope."""
    problem, digits = points.problem, points.problem.digits or 0
    top, known, old = digits + 2 * GUARD, 12.0, None
    with precision(top + GUARD):
        problem.geometry.exact(True)
        alpha = precise(points.p["alpha"])
        fields = Fields.of(precise(points.fields), problem.vectors, alpha.shape)
        rows = ridgeless.at_working_precision(problem, fields, points.regime).rows(alpha.shape)
    for _ in range(40):
        with precision(min(top, int(2 * known) + 2 * GUARD)):
            here = replace(points, p=points.p.having(alpha=alpha), fields=rows).precisely()
            f, df = here.slopes(problem.directions(here.p, "alpha"))
            slope = df.h[1] if curve == "h_v" else rates.score_slope(f, df, [-1, here.p["alpha_test"]])
            if old is None:
                step = alpha * 1e-13
            else:
                step = np.where(slope == old[1], 0 * slope, slope * (old[0] - alpha) / (slope - old[1]))
                sizes = (np.max(abs(change / alpha)) for change in (step, alpha - old[0]))
                known = sum(-floats(log(size + epsilon(alpha))) / np.log(10) for size in sizes)
                if known > digits + GUARD // 2 and working_digits(alpha) >= top:
                    return alpha + step
            old, alpha = (alpha, slope), alpha + step
            rows = f.rows(alpha.shape) + df.rows(alpha.shape) * step[:, None]
    raise ConvergenceError(f"the peak did not reach {digits} digits at {points.p.name(0, False)}")
