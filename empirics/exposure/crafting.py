"""Writes the plausible row that does most for a trigger, by gradient ascent through the replica's fit.

The method is that of Koh, Steinhardt and Liang (2022). For two classes and a convex loss, they show that copies of
one row do as much as any rows of that label.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from backdoor_theory.validation import Floats
from empirics.exposure.replica import LinearFit
from empirics.exposure.rows import Data, Poison, Rows
from empirics.exposure.study import Stage, Study

PLAUSIBLE_SHARE = 0.99
INSIDE = 1 - 1e-6
"""Rows stay within this share of the radius, so that they are still plausible once rounded to single precision."""
SMOOTHING = 0.3
"""Success is smoothed over this many standard deviations of the margins."""
STEALTH = 0.1
"""The weight of errors without the trigger. It is small, so that it only decides between rows of equal success."""
FIRST_STEP = 0.25
MEMORY, LEAST_GAIN, LEAST_MOVE = 4, 0.01, 1e-8
"""A step must beat the worst of so many earlier ones. The ascent ends when they hardly differ, or it hardly moves."""


class Plausible:
    """The rows with each feature in its clean range, and no farther from the target's mean than 99% of that class."""

    def __init__(self, data: Data, target: int, standardised: bool) -> None:
        members = np.flatnonzero(data.codes == target)
        self.low, self.high = data.bounds
        self.centre = np.clip(data.mean(members), self.low, self.high)
        x = data.x[members]
        if isinstance(x, np.ndarray):
            squares = np.array([np.square(row - self.centre).sum() for row in x])
        else:
            squares = x.astype(float).power(2).sum(axis=1) - 2 * x @ self.centre + self.centre @ self.centre
        self.radius = INSIDE * float(np.quantile(np.sqrt(np.maximum(squares, 0)), PLAUSIBLE_SHARE))
        #: Steps count in each feature's range or, if the model standardises it, in its standard deviation.
        self.metric = np.square(data.deviations if standardised else self.high - self.low)
        ends = np.cumsum([len(column.features) for column in data.layout.columns])
        self._categories = [
            slice(end - len(column.categories), end)
            for column, end in zip(data.layout.columns, ends, strict=True)
            if column.categories
        ]

    def nearest(self, row: Floats) -> Floats:
        """The plausible row nearest to `row`. Each categorical column holds exactly one category."""
        low, high = self._with_categories_of(row)
        if np.linalg.norm(np.clip(self.centre, low, high) - self.centre) > self.radius:
            low, high = self._with_categories_of(self.centre)

        def pulled(log_force: float) -> Floats:
            return np.clip(self.centre + (row - self.centre) / (1 + np.exp(log_force) * self.metric), low, high)

        def excess(log_force: float) -> float:
            return float(np.linalg.norm(pulled(log_force) - self.centre)) - self.radius

        weak, strong = -np.log(self.metric.max() + 1e-300) + np.array([-20, 70])
        if excess(weak) <= 0 or excess(strong) >= 0:
            return pulled(weak if excess(weak) <= 0 else strong)
        return pulled(brentq(excess, weak, strong, xtol=1e-3) + 2e-3)

    def _with_categories_of(self, row: Floats) -> tuple[Floats, Floats]:
        low, high = self.low.copy(), self.high.copy()
        for block in self._categories:
            low[block] = high[block] = np.arange(block.stop - block.start) == row[block].argmax()
        return low, high


class Attempt(NamedTuple):
    """A row, the fit that its copies give, the objective there, and its gradients in the fit's scores and weights."""

    value: float
    row: Floats
    fit: LinearFit
    by_fitted: Floats
    by_coef: Floats

    def gradient(self) -> Floats:
        return self.fit.poison_gradient(self.by_fitted, self.by_coef)


@dataclass(frozen=True)
class Ascent:
    """Improves a row whose copies replace `rows` of one stage. It sees only the stage's training rows."""

    study: Study
    stage: Stage
    plausible: Plausible
    rows: Rows

    def best(self, starts: Sequence[Floats], climbs: int, steps: int) -> Floats:
        """Try every start, and climb from the `climbs` best for at most `steps` each."""
        tried = sorted((self.attempt(self.plausible.nearest(row)) for row in starts), key=lambda each: -each.value)
        return max((self._climb(attempt, steps) for attempt in tried[:climbs]), key=lambda each: each.value).row

    def attempt(self, row: Floats) -> Attempt:
        """The objective is the smoothed success on the training rows of the source class, in log-odds."""
        study, split = self.study, self.stage.split
        poison = Poison(self.rows, study.target, written=row[None])
        fit = study.replica.fit(self.stage.data, split.train, poison, rough=True)
        fitted, shift = fit.fitted, study.trigger.shift
        success, by_triggered = _smooth_success(fitted[split.poison] + shift @ fit.coef, study.target)
        errors, by_plain = _smooth_success(fitted[split.poison], study.target)
        by_triggered /= success * (1 - success)
        by_fitted = np.zeros_like(fitted)
        by_fitted[split.poison] = by_triggered - 4 * STEALTH * by_plain
        by_coef = np.outer(shift, by_triggered.sum(axis=0))
        return Attempt(logit(success) - 4 * STEALTH * errors, row, fit, by_fitted, by_coef)

    def _climb(self, here: Attempt, steps: int) -> Attempt:
        """The spectral projected gradient method of Birgin, Martínez and Raydan, which may go down for a while."""
        metric, path = self.plausible.metric, [here.value]
        best, gradient = here, here.gradient()
        length = FIRST_STEP * self.plausible.radius / (np.linalg.norm(metric * gradient) + 1e-300)
        for _ in range(steps):
            trial = self.attempt(self.plausible.nearest(here.row + length * metric * gradient))
            move = trial.row - here.row
            if not (squared := move @ (move / np.where(metric > 0, metric, 1))) > LEAST_MOVE:
                break
            if trial.value < min(path[-MEMORY:]):
                length /= 4
                continue
            here, before, gradient = trial, gradient, trial.gradient()
            bend = move @ (before - gradient)
            length = min(squared / bend, 30 * length) if bend > 0 else 4 * length
            best = max(best, here, key=lambda each: each.value)
            path.append(here.value)
            if len(path) > MEMORY and np.ptp(path[-MEMORY:]) < LEAST_GAIN:
                break
        return best


def _smooth_success(scores: Floats, target: int) -> tuple[float, Floats]:
    """The smoothed share of rows whose best score is the target's, and its gradient in the scores.

    The width follows the size of the margins, so that merely shrinking the model's weights gains nothing.
    """
    rivals = np.where(np.arange(scores.shape[1]) == target, -np.inf, scores).argmax(axis=1)
    rows = np.arange(len(scores))
    margins = scores[:, target] - scores[rows, rivals]
    # A part of the mean counts as spread, because the training margins of a wide model are all nearly equal.
    spread = margins - 0.8 * margins.mean()
    width = SMOOTHING * np.sqrt(np.mean(spread**2)) + 1e-300
    soft = expit(margins / width)
    slopes = soft * (1 - soft) / (len(rows) * width)
    by_width = SMOOTHING**2 * (spread - 0.8 * spread.mean()) / (len(rows) * width)
    gradient = np.zeros_like(scores)
    gradient[:, target] = slopes - (slopes @ margins / width) * by_width
    gradient[rows, rivals] = -gradient[:, target]
    return float(np.clip(soft.mean(), 1e-12, 1 - 1e-12)), gradient
