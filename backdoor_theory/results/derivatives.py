"""Derivatives of a solution along one parameter, by the implicit function theorem."""

from dataclasses import dataclass, replace

import numpy as np

from backdoor_theory.arithmetic import Array, Values, floats, like, precise, precision, sqrt, total, working_digits
from backdoor_theory.errors import ConvergenceError, InputError
from backdoor_theory.results import rates
from backdoor_theory.results.posing import NOISY_LABELS
from backdoor_theory.solver.answers import answer
from backdoor_theory.solver.points import ERROR
from backdoor_theory.solver.problem import PINS, Parameters, Problem
from backdoor_theory.solver.refine import GUARD, confirm
from backdoor_theory.solver.roots import Fields, Roots, solve_rows, sums_at
from backdoor_theory.solver.workspace import INVERSE_N, LAM

#: A central difference of fourth order: the steps, and twelve times their weights.
STENCIL = ((-2, 1), (-1, -8), (1, 8), (2, -1))


@dataclass(frozen=True)
class Points:
    """Solved points in flat arrays, with a row of `fields` for each."""

    problem: Problem
    p: Parameters
    fields: Array
    regime: Array

    @staticmethod
    def of(problem: Problem, p: Parameters, roots: Roots) -> "Points":
        return Points(problem, p.flat(), roots.fields.rows(p.shape), np.broadcast_to(roots.regime, p.shape).ravel())

    def take(self, index: Array) -> "Points":
        return Points(self.problem, self.p.flat(index), self.fields[index], self.regime[index])

    def precisely(self) -> "Points":
        return Points(self.problem, self.p.map(precise), precise(self.fields), self.regime)

    def slopes(self, directions: Array) -> tuple[Fields, Fields]:
        """The fields, and their slopes along rows of `directions`: a change of the setting, then of G and of A."""
        rows, slopes, notes = solve_rows(self.problem, self.p, self.regime, self.fields, directions)
        if (failed := ~(notes[:, ERROR] < np.inf)).any():
            raise ConvergenceError(f"no derivative at {self.p.name(int(failed.argmax()), False)}")
        f, df = (Fields.of(like(rows, matrix), self.problem.vectors, self.p.shape) for matrix in (rows, slopes))
        return rates.in_the_limit(f, self.regime & PINS), df

    def partial(self, of: str, wrt: str) -> Array:
        """Rows with the derivative of one quantity, or of the four terms of σ². "score" is Φ⁻¹ of attack success."""
        problem, p = self.problem, self.p
        directions = problem.directions(p, wrt)
        f, df = self.slopes(directions)
        if of != "sigma2_terms":
            return slope_of(of, p, f, rates.in_the_limit(df, self.regime, 0), wrt)[:, None]
        # The product rule. The first three terms are quadratic in w, and the last is γ·tr[C²R²]/n.
        (s, ds), inverse_n = sums_at(problem, p, f.t, directions[:, LAM], df.t), problem.inverse_n(p)
        by_fields, by_sums = rates.variance_terms(s, inverse_n, df, f), rates.variance_terms(ds, inverse_n, f, f)
        terms = np.array(by_fields) * [[2], [2], [2], [1]] + np.array(by_sums)
        terms[-1] += f.gamma * s.tr_C2R2 * directions[:, INVERSE_N]
        return terms.T

    def along_peak(self, of: str, wrt: str, height: "Points", curve: str) -> Array:
        """The same as α stays on the peak of `curve`. There dα*/dp = −H_αp/H_αα, for the height H at `height`."""
        alpha = height.p["alpha"]
        step = alpha * like(alpha, 10) ** -int(working_digits(alpha) / 5)

        def mixed_derivative(wrt: str) -> Array:
            moved = ((replace(height, p=height.p.having(alpha=alpha + k * step)), weight) for k, weight in STENCIL)
            return total(weight * points.partial(curve, wrt) for points, weight in moved)

        motion = -mixed_derivative(wrt) / mixed_derivative("alpha")
        return motion if of == "alpha" else self.partial(of, wrt) + self.partial(of, "alpha") * motion


def slope_of(of: str, p: Parameters, f: Fields, df: Fields, wrt: str = "") -> Array:
    """The slope of a field or a rate, from those of the fields and from its own dependence on `wrt`."""
    if of in rates.OUTPUTS:
        return rates.output(df, of)
    if of == "alpha":
        return 0 * f.t + (wrt == "alpha")
    if np.any(f.sigma2 == 0):
        raise InputError(f"{of} has no derivative where σ² = 0")
    if of == "clean_accuracy":
        z_plus, z_minus = rates.score(f, [1]), rates.score(f, [-1])
        slope = p["positive"] * rates.normal_density(z_plus) * rates.score_slope(f, df, [1])
        slope = slope - (1 - p["positive"]) * rates.normal_density(z_minus) * rates.score_slope(f, df, [-1])
        return slope + (rates.normal_cdf(z_plus) - rates.normal_cdf(-z_minus) if wrt == "positive" else 0)
    triggered: list[Values] = [-1, p["alpha_test"]]
    slope = rates.score_slope(f, df, triggered) + (f.h[1] / sqrt(f.sigma2) if wrt == "alpha_test" else 0)
    return slope if of == "score" else slope * rates.normal_density(rates.score(f, triggered))


def derivative(
    problem: Problem, p: Parameters, roots: Roots, of: str, wrt: str, alpha_test: Array, curve: str, on_peak: Values
) -> list[Array]:
    """One array of derivatives, or four for the terms of σ², which are NaN at the points without an answer.

    Attack success is taken at `alpha_test`. Where `on_peak`, α follows the peak of `curve`.
    """
    of_attack = [] if problem.attack is None else ["alpha", "label_noise"]
    quantities = [*rates.OUTPUTS, "clean_accuracy", "attack_success", "sigma2_terms", *of_attack[:1]]
    inputs = dict.fromkeys(["n", "kappa", *(name for name in p if not name.endswith((".share", ".scale"))), *of_attack])
    for argument, value, choices in ("of", of, quantities), ("wrt", wrt, inputs):
        if value not in choices:
            raise InputError(f"{argument} must be one of {', '.join(choices)}; got {value!r}")
    if wrt == "label_noise" and wrt not in p:  # the flipped rows must be among the components
        problem, p = replace(problem, labels=NOISY_LABELS, closed_form=False), p.having(label_noise=np.array(0.0))
        roots = answer(problem, p, nan=True)

    sizes = alpha_test if of == "attack_success" else np.zeros(())
    numbering = np.arange(np.prod(p.shape, dtype=int)).reshape(p.shape)
    index, sizes, follows, solved = np.broadcast_arrays(numbering, sizes, on_peak, roots.error < np.inf)
    slopes = np.full((*index.shape, 4 if of == "sigma2_terms" else 1), np.nan, object if problem.digits else float)
    if solved.any():
        points = Points.of(problem, p, roots).take(index[solved])
        slopes[solved] = _at_points(points, of, wrt, sizes[solved], curve, follows[solved] & (wrt != "alpha"))
    return [slopes[..., column] for column in range(slopes.shape[-1])]


def _at_points(points: Points, of: str, wrt: str, alpha_test: Array, curve: str, on_peak: Array) -> Array:
    problem, p, digits = points.problem, points.p.map(floats), points.problem.digits
    if wrt == "lam" and np.any(p["lam"] == 0):
        raise InputError("there is no derivative in lam at the limit lam=0")
    if wrt == "phi" and not problem.benign:
        h_v = Fields.of(points.fields, problem.vectors, p.shape).h[1]
        if np.any((p["alpha"] == np.inf) & (p["phi"] == 0) & ((h_v < 0) | (not problem.loss.decreasing))):
            raise InputError("the limit alpha=inf jumps at phi=0, so it has no derivative there")

    def slopes(index: Array, at: Points) -> Array:
        asked = replace(at, p=at.p.having(alpha_test=like(at.fields, alpha_test[index])))
        rows = asked.partial(of, wrt)
        if len(peaks := np.flatnonzero(on_peak[index])):
            rows[peaks] = asked.take(peaks).along_peak(of, wrt, at.take(peaks), curve)
        return rows

    def precisely(index: Array, _: Array, working: int) -> Array:
        with precision(working * 5 // 4 if on_peak.any() else working):  # differences keep four fifths of the digits
            return precise(slopes(index, points.take(index).precisely()))

    every = np.arange(len(on_peak))
    if not digits:
        return slopes(every, points)
    first = precisely(every, every, digits + GUARD)
    rows, error = confirm(precisely, first, digits, np.ones(first.shape, bool))
    if not np.all(error < np.inf):
        raise ConvergenceError(f"the derivative did not reach {digits} digits at {p.name(int(error.argmax()), False)}")
    return rows
