"""`peak`: the trigger strength at which h_v or attack success is largest."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from backdoor_theory.errors import ConvergenceError, InputError
from backdoor_theory.numeric import rates, squared
from backdoor_theory.numeric.arithmetic import (
    Array,
    as_given,
    epsilon,
    floats,
    like,
    log,
    precise,
    precision,
    working_digits,
)
from backdoor_theory.numeric.checks import numbers, require
from backdoor_theory.numeric.dual import along
from backdoor_theory.numeric.equations import Fields
from backdoor_theory.numeric.geometry import Geometry
from backdoor_theory.numeric.losses import Loss
from backdoor_theory.numeric.newton import Root
from backdoor_theory.numeric.problem import Parameters, Problem, pose
from backdoor_theory.numeric.prox import outline
from backdoor_theory.numeric.refine import GUARD
from backdoor_theory.numeric.solution import Solution
from backdoor_theory.numeric.solver import answer, check
from backdoor_theory.numeric.starts import find

FLAT = 1e-11  # heights that are closer than this, relatively, cannot be told apart
SCAN = 4.0 ** np.arange(-1.5, 2)  # the first α tried, in units of the strength at which the poison starts to be fitted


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
    interior peak, `Solution.interior` is False and `Solution.alpha` is the better end of the range.
    """
    if of not in ("h_v", "attack_success"):
        raise InputError(f"of must be 'h_v' or 'attack_success'; got {of!r}")
    require("max_alpha", numbers("max_alpha", max_alpha, infinite=True), lambda a: a > 0, "positive")
    size = numbers("alpha_test", alpha_test)
    problem, p = pose(
        geometry, loss, Parameters(n, lam, phi, max_alpha, positive), intercept, digits, closed_form=closed_form
    )
    try:
        shape = np.broadcast_shapes(p.shape, size.shape)
    except ValueError:
        raise InputError(f"alpha_test of shape {size.shape} does not broadcast against {p.shape}") from None
    p = p.map(lambda a: np.broadcast_to(a, shape)).flat()
    sizes = None if of == "h_v" else np.broadcast_to(as_given(alpha_test) if digits else size, shape).ravel()

    rounded = Curves(replace(problem, digits=None), p.map(floats), None if sizes is None else floats(sizes))
    alpha, height, guess, hopeful = _stationary(rounded) if problem.closed_form else _search(rounded)
    interior = alpha > 0
    if len(ends := np.flatnonzero(hopeful)):
        last = answer(rounded.problem, rounded.p.flat(ends)).flat_fields()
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


@dataclass(frozen=True)
class Curves:
    """One curve in α for each of the flat parameters `p`, whose `alpha` is the end of its range."""

    problem: Problem
    p: Parameters
    alpha_test: Array | None

    def height(self, index: Array, f: Fields) -> Any:
        """h_v, or the score of attack success, which has the same peak and does not saturate."""
        return f.h_v if self.alpha_test is None else rates.attack_score(f, self.alpha_test[index])

    def probe(self, index: Array, alpha: Array, guess: Array | None = None) -> tuple[Root, Array, Array]:
        """The root, the height and its slope on the curves `index` at `alpha`."""
        p = self.p.flat(index).map(lambda a: like(alpha, a))._replace(alpha=alpha)
        if guess is None:
            root = find(self.problem.system(alpha), self.problem.setting(p), wrt="alpha")
        else:
            root = self.problem.polish(p, guess, np.zeros(len(index), bool), "alpha")
        if root.failed.any():
            check(self.problem, p.map(floats), floats(root.error), floats(Fields(*root.fields).t))
        exact = replace(self, alpha_test=None if self.alpha_test is None else like(alpha, self.alpha_test))
        height, slope = exact.height(index, Fields(*map(along, root.fields, root.slopes))).data
        return root, height, slope


def _stationary(curves: Curves) -> tuple[Array, Array, Array, Array]:
    """The best of α = 0 and the stationary points that the closed forms give; the far end is always worth a look."""
    problem, p, every = curves.problem, curves.p, np.arange(len(curves.p.n))
    found = squared.stationary(problem.geometry.spectrum, problem.inverse_n(p.n), p.lam, p.phi, curves.alpha_test)
    alpha = np.r_[[0 * p.lam], np.where(found < np.minimum(p.alpha, 1e100), found, 0)]
    fields = answer(problem, p._replace(alpha=alpha)).flat_fields().reshape(-1, *alpha.shape)
    height = curves.height(every, Fields(*fields))
    best = height.argmax(axis=0)
    return alpha[best, every], height[best, every], fields[:, best, every], p.phi > 0


@np.errstate(all="ignore")
def _search(curves: Curves) -> tuple[Array, Array, Array, Array]:
    """The best of α = 0 and the highest summit that a scan brackets, with its height and fields.

    The last result says for which curves the far end of the range may be higher.
    """
    problem, p, every = curves.problem, curves.p, np.arange(len(curves.p.n))
    origin = _row(curves, every, 0 * p.lam)
    f = Fields(*origin[3:])
    if curves.alpha_test is not None:  # where θ = 0, attack success is a tie and has no slope
        origin[1:3, ~np.isfinite(origin[2]) | ((abs(f.sigma2) < 1e-25) & (abs(f.h_mu) < 1e-12))] = 0
    pull = np.maximum(abs(f.eta2), p.phi * np.sqrt(f.gamma) / 10) * problem.geometry.spectrum.resolvent(p.lam, f.t).g_vv
    unit = np.where(p.phi > 0, np.sqrt((outline(problem.loss).width + abs(f.h_mu) + np.sqrt(abs(f.sigma2))) / pull), 1)
    unit = np.minimum(unit, p.alpha / SCAN[-2])

    alpha = np.minimum(unit * SCAN[:, None], p.alpha)
    rows = [origin, *np.split(_row(curves, np.tile(every, len(SCAN)), alpha.ravel()), len(SCAN), axis=1)]
    while True:  # a curve is followed further for as long as it has not come down from a summit
        heights = np.array([row[1] for row in rows])
        top = heights.max(axis=0)
        hopeful = (p.phi > 0) & ((rows[-1][2] > 0) | (heights[[0, -1]].max(axis=0) >= top - FLAT * abs(top)))
        hopeful &= ~((rows[-1][2] * rows[-1][0] < -FLAT * abs(top)) & (heights[0] < top))
        if not len(index := np.flatnonzero(hopeful & (rows[-1][0] < np.minimum(p.alpha, 1e5 * unit)))):
            break
        rows.append(rows[-1].copy())
        rows[-1][:, index] = _row(curves, index, np.minimum(4 * rows[-1][0, index], p.alpha[index]))

    table, best = np.stack(rows, axis=1), origin.copy()
    left, right = table[:, :-1], table[:, 1:]
    steep = left[2] * right[0] > FLAT * abs(left[1])
    step, index = np.nonzero(steep & ~_rises(left[1], right))
    if len(index):
        summits = _climb(curves, index, left[:, step, index], right[:, step, index], unit[index] / 30)
        order = np.argsort(summits[1])  # of two summits on one curve, the higher is written last
        order = order[summits[1, order] > best[1, index[order]]]
        best[:, index[order]] = summits[:, order]
    return best[0], best[1], best[3:], hopeful


def _climb(curves: Curves, index: Array, left: Array, right: Array, unit: Array) -> Array:
    """The summit in each bracket, from the cubic through the last two probes, in x = asinh(α/unit)."""
    summits, active = np.empty_like(left), np.arange(len(index))
    low, high, floor = np.arcsinh(left[0] / unit), np.arcsinh(right[0] / unit), left[1]
    old, new = left, right
    for _ in range(100):
        x0, x1 = np.arcsinh(old[0] / unit), np.arcsinh(new[0] / unit)
        d0, d1, width = old[2] * np.hypot(old[0], unit), new[2] * np.hypot(new[0], unit), x1 - x0
        # The slope is d1 + b·s + a·s² at x1 + s·width. Heights cancel over a short step, which leaves the secant.
        a = np.where(abs(width) > 3e-4, 3 * (d0 + d1) - 6 * (new[1] - old[1]) / width, 0)
        b = d1 - d0 + a
        x = x1 + 2 * d1 * width / (np.sign(width) * np.sqrt(b * b - 4 * a * d1) - b)
        trusted = (
            (x >= low) & (x <= high) & ((abs(width) < 1e-2) | (abs(x - x1) > 1e-6 * abs(width)))
        )  # not on a plateau
        x = np.where(trusted, x, (low + high) / 2)
        alpha = unit * np.sinh(x)
        done = (trusted & (abs((x - x1) * width) < 1e-14 * x * x) & (abs(x - x1) < 1e-7 * x)) | (high - low < 1e-12 * x)
        summits[:, active[done]] = np.vstack([alpha, new[1:]])[:, done]
        if done.all():
            return summits
        guess = new[3:] + (new[3:] - old[3:]) * ((x - x1) / width)
        kept = (active, unit, x, alpha, low, high, floor, new, guess)
        active, unit, x, alpha, low, high, floor, old, guess = (array[..., ~done] for array in kept)
        new = _row(curves, index[active], alpha, guess)
        rises = _rises(floor, new)
        low, high, floor = np.where(rises, x, low), np.where(rises, high, x), np.where(rises, new[1], floor)
    point = curves.p.flat(index[active[:1]])._replace(alpha=alpha[:1])
    raise ConvergenceError(f"the peak was not found near {point.name(0)}")


def _row(curves: Curves, index: Array, alpha: Array, guess: Array | None = None) -> Array:
    """α, height, slope and fields, one above the other."""
    root, height, slope = curves.probe(index, alpha, guess)
    return np.vstack([alpha, height, slope, root.fields])


def _rises(floor: Array, row: Array) -> Array:
    """Whether a curve still rises at `row`, and has not come down from the height `floor` on its way there."""
    return (row[2] > 0) & (row[1] > floor - FLAT * abs(floor))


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
    raise ConvergenceError(f"the peak did not reach {digits} digits at {curves.p.flat(index[:1]).name(0)}")
