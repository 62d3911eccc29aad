"""The search along α for the highest point of curves that have no closed form."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from backdoor_theory.arithmetic import Array, floats, like
from backdoor_theory.errors import ConvergenceError
from backdoor_theory.results import rates
from backdoor_theory.solver.diagnosis import check
from backdoor_theory.solver.dual import along, value
from backdoor_theory.solver.equations import Fields
from backdoor_theory.solver.newton import Root
from backdoor_theory.solver.problem import Parameters, Problem
from backdoor_theory.solver.prox import outline
from backdoor_theory.solver.starts import find

ALPHA, HEIGHT, SLOPE, FIELDS = 0, 1, 2, slice(3, None)  # the rows of a probe
FLAT = 1e-11  # heights that are closer than this, relatively, cannot be told apart
SCAN = 4.0 ** np.arange(-1.5, 2)  # the first α tried, in units of the strength at which the poison starts to be fitted


@dataclass(frozen=True)
class Curves:
    """One curve in α for each of the flat parameters `p`, whose `alpha` is the end of its range."""

    problem: Problem
    p: Parameters
    alpha_test: Array | None

    @property
    def start(self) -> Array:
        """The lowest α. It is just above 0 where θ = 0 there, since a tie says nothing about the curve."""
        p, signal = self.p, self.problem.geometry.mean.any()
        tie = (p.n == np.inf) & (p.phi > 0) & ((p.phi == 0.5) | (not signal)) & (self.alpha_test is not None)
        return np.where(tie, np.minimum(1e-6, p.alpha), 0)

    def height(self, index: Array, f: Fields) -> Any:
        """h_v, or the score of attack success, which has the same peak and is kept finite even at σ = 0."""
        if self.alpha_test is None:
            return f.h_v
        return rates.attack_score(f._replace(sigma2=f.sigma2 + 1e-200 * (value(f.sigma2) == 0)), self.alpha_test[index])

    def probe(self, index: Array, alpha: Array, guess: Array | None = None) -> tuple[Root, Array, Array]:
        """The root, the height and its slope on the curves `index` at `alpha`."""
        p = self.p.flat(index).map(lambda a: like(alpha, a))._replace(alpha=alpha)
        if guess is None:
            root = find(self.problem.system(alpha), self.problem.setting(p), wrt="alpha")
        else:
            root = self.problem.polish(p, guess, np.zeros(len(index), bool), "alpha")
        if root.failed.any():
            check(self.problem, p.map(floats), Fields(*floats(root.fields)), floats(root.error), False)
        exact = replace(self, alpha_test=None if self.alpha_test is None else like(alpha, self.alpha_test))
        height, slope = exact.height(index, Fields(*map(along, root.fields, root.slopes))).data
        return root, height, slope


@np.errstate(all="ignore")
def search(curves: Curves) -> tuple[Array, Array, Array, Array]:
    """The best of α = 0 and the highest summit that a scan brackets, with its height and fields.

    The last result says for which curves the far end of the range may be higher.
    """
    problem, p, every = curves.problem, curves.p, np.arange(len(curves.p.n))
    origin = _row(curves, every, curves.start)
    f = Fields(*origin[FIELDS])
    pull = np.maximum(abs(f.eta2), p.phi * np.sqrt(f.gamma) / 10) * problem.geometry.spectrum.resolvent(p.lam, f.t).g_vv
    unit = np.where(p.phi > 0, np.sqrt((outline(problem.loss).width + abs(f.h_mu) + np.sqrt(abs(f.sigma2))) / pull), 1)
    unit = np.minimum(unit, p.alpha / SCAN[-2])

    alpha = np.minimum(unit * SCAN[:, None], p.alpha)
    rows = [origin, *np.split(_row(curves, np.tile(every, len(SCAN)), alpha.ravel()), len(SCAN), axis=1)]
    while True:  # a curve is followed further for as long as it has not come down from a summit
        top = np.max([row[HEIGHT] for row in rows], axis=0)
        alpha, height, slope = rows[-1][:3]
        falling = (slope * alpha < -FLAT * abs(top)) | ((slope <= 0) & (height < top - FLAT * abs(top)))
        hopeful = (p.phi > 0) & ~(falling & (top > origin[HEIGHT]))
        if not len(index := np.flatnonzero(hopeful & (alpha < np.minimum(p.alpha, 1e5 * unit)))):
            break
        rows.append(rows[-1].copy())
        rows[-1][:, index] = _row(curves, index, np.minimum(4 * alpha[index], p.alpha[index]))

    table, best = np.stack(rows, axis=1), origin.copy()
    left, right = table[:, :-1], table[:, 1:]
    steep = left[SLOPE] * right[ALPHA] > FLAT * abs(left[HEIGHT])
    step, index = np.nonzero(steep & ~_rises(left[HEIGHT], right))
    if len(index):
        summits = _climb(curves, index, left[:, step, index], right[:, step, index], unit[index] / 30)
        order = np.argsort(summits[HEIGHT])  # of two summits on one curve, the higher is written last
        order = order[summits[HEIGHT, order] > best[HEIGHT, index[order]]]
        best[:, index[order]] = summits[:, order]
    return best[ALPHA], best[HEIGHT], best[FIELDS], hopeful


def _climb(curves: Curves, index: Array, left: Array, right: Array, unit: Array) -> Array:
    """The summit in each bracket, from the cubic through the last two probes, in x = asinh(α/unit)."""
    summits, active = np.empty_like(left), np.arange(len(index))
    low, high, floor = np.arcsinh(left[ALPHA] / unit), np.arcsinh(right[ALPHA] / unit), left[HEIGHT]
    old, new = left, right
    for _ in range(100):
        x0, x1 = np.arcsinh(old[ALPHA] / unit), np.arcsinh(new[ALPHA] / unit)
        d0, d1, width = old[SLOPE] * np.hypot(old[ALPHA], unit), new[SLOPE] * np.hypot(new[ALPHA], unit), x1 - x0
        # The slope is d1 + b·s + a·s² at x1 + s·width. Heights cancel over a short step, which leaves the secant.
        a = np.where(abs(width) > 3e-4, 3 * (d0 + d1) - 6 * (new[HEIGHT] - old[HEIGHT]) / width, 0)
        b = d1 - d0 + a
        x = x1 + 2 * d1 * width / (np.sign(width) * np.sqrt(b * b - 4 * a * d1) - b)
        plateau = (abs(width) > 1e-2) & (abs(x - x1) < 1e-6 * abs(width))
        trusted = (x >= low) & (x <= high) & ~plateau
        x = np.where(trusted, x, (low + high) / 2)
        alpha = unit * np.sinh(x)
        done = (trusted & (abs((x - x1) * width) < 1e-14 * x * x) & (abs(x - x1) < 1e-7 * x)) | (high - low < 1e-12 * x)
        summits[:, active[done]] = np.vstack([alpha, new[HEIGHT:]])[:, done]
        if done.all():
            return summits
        guess = new[FIELDS] + (new[FIELDS] - old[FIELDS]) * ((x - x1) / width)
        kept = (active, unit, x, alpha, low, high, floor, new, guess)
        active, unit, x, alpha, low, high, floor, old, guess = (array[..., ~done] for array in kept)
        new = _row(curves, index[active], alpha, guess)
        rises = _rises(floor, new)
        low, high, floor = np.where(rises, x, low), np.where(rises, high, x), np.where(rises, new[HEIGHT], floor)
    point = curves.p.flat(index[active[:1]])._replace(alpha=alpha[:1])
    raise ConvergenceError(f"the peak was not found near {point.name(0, False)}")


def _row(curves: Curves, index: Array, alpha: Array, guess: Array | None = None) -> Array:
    """α, height, slope and fields, one above the other."""
    root, height, slope = curves.probe(index, alpha, guess)
    return np.vstack([alpha, height, slope, root.fields])


def _rises(floor: Array, row: Array) -> Array:
    """Whether a curve still rises at `row`, and has not come down from the height `floor` on its way there."""
    return (row[SLOPE] > 0) & (row[HEIGHT] > floor - FLAT * abs(floor))
