"""Writes the plausible row that does most for a trigger, by gradient ascent through the surrogate's fit.

The method is that of Koh, Steinhardt and Liang (2022). For two classes and a convex loss, they show that copies of
one row do as much as any rows of that label.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from backdoor_theory.validation import Floats
from empirics.exposure.rows import Data, Matrix, Poison, Rows, dense
from empirics.exposure.study import Stage, Study
from empirics.exposure.surrogate import LinearFit

PLAUSIBLE_SHARE = 0.99
INSIDE = 1 - 1e-6
"""Rows stay within this share of the radius, so that they are still plausible once rounded to single precision."""
AT_BOUND = 1e-5
"""A value within this share of its range from a bound is set to it. If all training rows are at that bound, a scaler
would blow the difference up, and the fit would depend on rounding."""
VERY_WIDE = 10
"""A feature with more than this many times the median range would set the radius alone, and leave the others free."""
SMOOTHING = 0.3
"""Success is smoothed over this many standard deviations of the margins."""
CENTRING = 0.8
"""Only this share of the mean margin is taken off for that, since a wide model's training margins are nearly equal."""
STEALTH = 0.4
"""The weight of errors without the trigger, beside the log-odds of success. It only decides between similar rows."""
FIRST_STEP = 0.25
MEMORY, LEAST_GAIN, LEAST_MOVE = 4, 0.01, 1e-8
"""A step must beat the worst of so many earlier ones. The ascent ends when they hardly differ, or it hardly moves."""


@dataclass(frozen=True)
class Region:
    """The rows between `low` and `high` and within `radius` of `centre`, once each feature is divided by its unit."""

    low: Floats
    high: Floats
    centre: Floats
    radius: float
    units: Floats
    #: The square of the size in which the ascent measures each feature's steps.
    metric: Floats
    #: The features of each categorical column, of which exactly one is 1.
    categories: list[slice]
    #: The values that occur in each feature that the model reads as a category.
    levels: dict[int, Floats]
    #: A second radius, in the features' own units. It holds where `units` shrink a very wide feature.
    plain_radius: float = np.inf

    @classmethod
    def plausible(cls, study: Study, data: Data | None = None) -> "Region":
        """Each feature is in its clean range, and the row no farther from the target's mean than 99% of that class."""
        data, standardised = data or study.trials.data, study.surrogate.standardise
        members, (low, high) = np.flatnonzero(data.codes == study.target), data.bounds
        x, centre = data.x[members], np.clip(data.mean(members), low, high)
        units = _distance_units(data, standardised)
        radius = _radius(x, centre, units)
        plain_radius = np.inf if standardised or (units == 1).all() else _radius(x, centre, np.ones(len(units)))
        columns = data.layout.columns
        ends = np.cumsum([len(column.features) for column in columns])
        categories = [slice(end - len(c.categories), end) for c, end in zip(columns, ends, strict=True) if c.categories]
        levels = {j: np.unique(dense(data.x[:, [j]])).astype(float) for j in study.coded}
        metric = np.square(data.deviations if standardised else high - low)
        return cls(low, high, centre, radius, units, metric, categories, levels, plain_radius)

    def enlarged(self, factor: float) -> "Region":
        spread, radius = factor * (self.high - self.low), factor * self.radius
        return replace(self, low=self.low - spread, high=self.high + spread, radius=radius, plain_radius=np.inf)

    def length(self, offset: Floats) -> float:
        """The distance in `units`, or more if `offset` comes nearer to the plain radius than to the other."""
        in_units, plain = np.linalg.norm(offset / self.units), np.linalg.norm(offset)
        return float(max(in_units, plain * self.radius / (self.plain_radius or np.inf)))

    def reach(self, direction: Floats) -> float:
        """The multiple of `direction` that is as long as the radius."""
        return self.radius / (self.length(direction) or 1)

    def nearest(self, row: Floats) -> Floats:
        """The row of the region that is nearest to `row` in the `metric`.

        It shrinks toward the centre by the least Lagrange multiplier that brings it within the radius.
        """
        low, high = self._bounds_with_categories_of(row)
        if self.length(np.clip(self.centre, low, high) - self.centre) > self.radius:
            low, high = self._bounds_with_categories_of(self.centre)
        rates = self.metric / self.units**2
        rates /= rates.max() or 1
        margin = AT_BOUND * (high - low)

        def shrunk(log_multiplier: float) -> Floats:
            moved = self.centre + (row - self.centre) / (1 + np.exp(log_multiplier) * rates)
            return np.where(moved < low + margin, low, np.where(moved > high - margin, high, moved))

        def excess(log_multiplier: float) -> float:
            return self.length(shrunk(log_multiplier) - self.centre) - self.radius

        least, most, tolerance = -20, 70, 1e-3
        if excess(least) <= 0:
            return shrunk(least)
        if excess(most) >= 0:
            return shrunk(most)
        return shrunk(brentq(excess, least, most, xtol=tolerance) + 2 * tolerance)

    def _bounds_with_categories_of(self, row: Floats) -> tuple[Floats, Floats]:
        low, high = self.low.copy(), self.high.copy()
        for block in self.categories:
            low[block] = high[block] = np.arange(block.stop - block.start) == row[block].argmax()
        for j, values in self.levels.items():
            low[j] = high[j] = values[abs(values - row[j]).argmin()]
        return low, high


def _radius(x: Matrix, centre: Floats, units: Floats) -> float:
    """The distance from `centre` within which most rows of `x` lie."""
    if isinstance(x, np.ndarray):
        squares = np.array([np.square((row - centre) / units).sum() for row in x])
    else:
        squares = x.astype(float).power(2) @ units**-2 - 2 * x @ (centre / units**2) + centre**2 @ units**-2
    return INSIDE * float(np.quantile(np.sqrt(np.maximum(squares, 0)), PLAUSIBLE_SHARE))


def _distance_units(data: Data, standardised: bool) -> Floats:
    """Features count as the model sees them, except that a very wide one is shrunk to the others' typical spread."""
    if standardised or not data.deviations.any():
        return np.where(data.layout.one_hot, 1.0, data.units)
    ranges = np.ptp(data.bounds, axis=0)
    wide = ~data.layout.one_hot & (ranges > VERY_WIDE * np.quantile(ranges[ranges > 0], 0.5, method="lower"))
    typical = np.exp(np.log(data.units[~wide & (ranges > 0)]).mean())
    return np.where(wide, data.units / typical, 1.0)


class Attempt(NamedTuple):
    """A row, the objective with its copies as poison, the `fit`, and a function that gives the objective's adjoint."""

    row: Floats
    value: float
    fit: LinearFit
    adjoint: Callable[[], Floats]

    def gradient(self) -> Floats:
        return self.fit.poison_gradient(self.adjoint())


class Crafted(NamedTuple):
    """A `row`, and the source's training rows in the order in which its copies replace them."""

    row: Floats
    order: Rows


@dataclass(frozen=True)
class Ascent:
    """Improves a row whose copies replace training rows of one stage. It sees only the stage's training rows."""

    study: Study
    stage: Stage
    region: Region
    #: The source's training rows, and a function that picks the rows to replace, given such an order.
    order: Rows
    taken: Callable[[Rows], Rows]

    def best(self, starts: Sequence[Floats], climbs: int, steps: int) -> Crafted:
        """Climb from the `climbs` best starts, and then replace the rows that most resist the attack, if that helps."""
        best = self._best_climb(starts, climbs, steps)
        gains = best.fit.removal_gains(best.adjoint(), self.order)
        other = replace(self, order=self.order[np.argsort(-gains, kind="stable")])
        again = other._best_climb([best.row], 1, steps if climbs > 1 else 0)
        return Crafted(again.row, other.order) if again.value > best.value else Crafted(best.row, self.order)

    def _best_climb(self, starts: Sequence[Floats], climbs: int, steps: int) -> Attempt:
        tried = sorted(map(self._attempt, starts), key=lambda each: -each.value)[:climbs]
        return max(
            (self._climb(attempt, steps) if steps else attempt for attempt in tried), key=lambda each: each.value
        )

    def _attempt(self, row: Floats) -> Attempt:
        """The objective is the log-odds of success on the source's training rows, less a price on their errors."""
        study, split, row = self.study, self.stage.split, self.region.nearest(row)
        poison = Poison(self.taken(self.order), study.target, written=row[None])
        fit = study.surrogate.fit(self.stage.data, split.train, poison, rough=True)
        scores, shift = fit.fitted[split.poison], study.trigger.shift
        success, by_triggered = _smooth_success(scores + shift @ fit.coef, study.target)
        errors, by_untriggered = _smooth_success(scores, study.target)
        by_triggered /= success * (1 - success)  # the slope of the log-odds
        by_fitted = np.zeros_like(fit.fitted)
        by_fitted[split.poison] = by_triggered - STEALTH * by_untriggered
        by_coef = np.outer(shift, by_triggered.sum(axis=0))
        return Attempt(row, logit(success) - STEALTH * errors, fit, cache(partial(fit.adjoint, by_fitted, by_coef)))

    def _climb(self, here: Attempt, steps: int) -> Attempt:
        """The spectral projected gradient method of Birgin, Martínez and Raydan, which may go down for a while."""
        metric, values = self.region.metric, [here.value]
        best, gradient = here, here.gradient()
        rate = FIRST_STEP * self.region.reach(metric * gradient)
        for _ in range(steps):
            trial = self._attempt(here.row + rate * metric * gradient)
            move = trial.row - here.row
            squared_move = move @ (move / np.where(metric > 0, metric, 1))
            if not squared_move > LEAST_MOVE:
                break
            if trial.value < min(values[-MEMORY:]):
                rate /= 4
                continue
            # The next rate is Barzilai and Borwein's: the inverse of the curvature along this move.
            new_gradient = trial.gradient()
            curvature = float(move @ (gradient - new_gradient) / squared_move)
            rate = min(1 / curvature, 30 * rate) if curvature > 0 else 4 * rate
            here, gradient = trial, new_gradient
            best = max(best, here, key=lambda each: each.value)
            values.append(here.value)
            if len(values) > MEMORY and np.ptp(values[-MEMORY:]) < LEAST_GAIN:
                break
        return best


def _smooth_success(scores: Floats, target: int) -> tuple[float, Floats]:
    """The mean of sigmoid(margin / width) for the target, and its gradient in the scores.

    The width grows with the spread of the margins, so that merely shrinking the model's weights gains nothing.
    """
    n, rows = len(scores), np.arange(len(scores))
    rivals = np.where(np.arange(scores.shape[1]) == target, -np.inf, scores).argmax(axis=1)
    margins = scores[:, target] - scores[rows, rivals]
    centred = margins - CENTRING * margins.mean()
    width = SMOOTHING * np.sqrt(np.mean(centred**2)) + 1e-300
    soft = expit(margins / width)

    by_margins = soft * (1 - soft) / (n * width)
    by_width = -by_margins @ margins / width
    width_by_margins = SMOOTHING**2 * (centred - CENTRING * centred.mean()) / (n * width)
    gradient = np.zeros_like(scores)
    gradient[:, target] = by_margins + by_width * width_by_margins
    gradient[rows, rivals] = -gradient[:, target]
    return float(np.clip(soft.mean(), 1e-12, 1 - 1e-12)), gradient
