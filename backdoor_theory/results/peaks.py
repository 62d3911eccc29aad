"""`peak`: the trigger strength at which h_v or attack success is largest."""

from dataclasses import replace
from typing import Any

import numpy as np

from backdoor_theory.arithmetic import (
    Array,
    as_given,
    epsilon,
    floats,
    log,
    precise,
    precision,
    working_digits,
)
from backdoor_theory.errors import ConvergenceError, InputError
from backdoor_theory.losses.loss import Loss
from backdoor_theory.model.geometry import Geometry
from backdoor_theory.results.solution import Solution
from backdoor_theory.results.solving import answer
from backdoor_theory.results.summits import FLAT, Curves, search
from backdoor_theory.solver import squared
from backdoor_theory.solver.equations import Fields
from backdoor_theory.solver.problem import MAX_ALPHA, Parameters, pose
from backdoor_theory.solver.refine import GUARD
from backdoor_theory.validation import broadcast, require


def peak(
    geometry: Geometry,
    of: str = "h_v",
    *,
    loss: str | Loss = "logistic",
    n: Any,
    lam: Any,
    phi: Any,
    alpha_test: Any = 0.5,
    max_alpha: Any = np.inf,
    intercept: bool = False,
    positive: Any = None,
    digits: int | None = None,
    closed_form: bool = True,
) -> Solution:
    """The `Solution` at the α from 0 to `max_alpha` at which ``"h_v"`` or ``"attack_success"`` is largest.

    The other arguments are those of `solve`; `alpha_test` and `max_alpha` broadcast with them. Where there is no
    interior peak, `Solution.interior` is False and `Solution.alpha` is the better end of the range. Where θ = 0 at
    α = 0, attack success jumps there, and the range starts at 1e-6.
    """
    if of not in ("h_v", "attack_success"):
        raise InputError(f"of must be 'h_v' or 'attack_success'; got {of!r}")
    given = Parameters(n, lam, phi, 0, positive)
    problem, p = pose(geometry, loss, given, intercept, digits, closed_form=closed_form)
    shape = broadcast("alpha_test", alpha_test, broadcast("max_alpha", max_alpha, p.shape, infinite=True))
    limits = f"positive, and at most {MAX_ALPHA:g} or inf"
    require("max_alpha", floats(max_alpha), lambda a: (a > 0) & ((a <= MAX_ALPHA) | (a == np.inf)), limits)
    keep = as_given if digits else floats
    p = p._replace(alpha=keep(max_alpha))
    p = p.map(lambda a: np.broadcast_to(a, shape)).flat()
    sizes = None if of == "h_v" else np.broadcast_to(keep(alpha_test), shape).ravel()

    rounded = Curves(replace(problem, digits=None), p.map(floats), None if sizes is None else floats(sizes))
    alpha, height, guess, hopeful = _stationary(rounded) if problem.closed_form else search(rounded)
    interior = alpha > rounded.start
    if len(ends := np.flatnonzero(hopeful)):
        last = answer(rounded.problem, rounded.p.flat(ends), indexed=False).flat_fields()
        # A summit that is no higher than the far end is the start of a plateau.
        margin = np.where(interior[ends], -FLAT, FLAT) * abs(height[ends])
        ends = ends[rounded.height(ends, Fields(*last)) > height[ends] + margin]
    interior[ends] = False
    if digits:
        alpha = alpha.astype(object)
        if len(index := np.flatnonzero(interior)):
            alpha[index] = _sharpen(Curves(problem, p, sizes), index, floats(alpha[index]), guess[:, index], digits)
    alpha[ends], guess[0, ends] = p.alpha[ends], np.nan
    solution = answer(problem, p._replace(alpha=alpha).map(lambda a: a.reshape(shape)), guess)
    return replace(solution, _interior=interior.reshape(shape))


def _stationary(curves: Curves) -> tuple[Array, Array, Array, Array]:
    """The best of α = 0 and the stationary points that the closed forms give; the far end is always worth a look."""
    problem, p, every = curves.problem, curves.p, np.arange(len(curves.p.n))
    found = squared.stationary(problem.geometry.spectrum, problem.inverse_n(p.n), p.lam, p.phi, curves.alpha_test)
    alpha = np.r_[[curves.start], np.where(found < np.minimum(p.alpha, MAX_ALPHA), found, curves.start)]
    fields = answer(problem, p._replace(alpha=alpha), indexed=False).flat_fields().reshape(-1, *alpha.shape)
    height = curves.height(every, Fields(*fields))
    best = height.argmax(axis=0)
    return alpha[best, every], height[best, every], fields[:, best, every], p.phi > 0


def _sharpen(curves: Curves, index: Array, rough: Array, fields: Array, digits: int) -> Array:
    """Peaks to `digits`, from doubles: by the closed forms, or by the secant method on the slope."""
    problem, top = curves.problem, digits + 2 * GUARD
    with precision(top + GUARD):
        alpha = precise(rough)
        spectrum = problem.spectrum(alpha)
        if problem.closed_form:
            p, size = curves.p.flat(index).map(precise), curves.alpha_test
            found = squared.stationary(
                spectrum, problem.inverse_n(p.n), p.lam, p.phi, None if size is None else precise(size[index])
            )
            return found[np.nanargmin(abs(floats(found) - rough), axis=0), np.arange(len(index))]
    old, known = None, 12.0
    for _ in range(40):
        with precision(min(top, int(2 * known) + 2 * GUARD)):
            root, _, slope = curves.probe(index, alpha, precise(fields))
            if old is None:
                step = alpha * 1e-13
            else:
                step = np.where(slope == old[1], 0 * slope, slope * (old[0] - alpha) / (slope - old[1]))
                sizes = (np.max(abs(change / alpha)) for change in (step, alpha - old[0]))
                known = sum(-floats(log(size + epsilon(alpha))) / np.log(10) for size in sizes)
                if known > digits + GUARD // 2 and working_digits(alpha) >= top:
                    return alpha + step
            old, alpha, fields = (alpha, slope), alpha + step, root.fields + root.slopes * step
    raise ConvergenceError(f"the peak did not reach {digits} digits at {curves.p.flat(index[:1]).name(0, False)}")
