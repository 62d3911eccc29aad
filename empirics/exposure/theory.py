"""Predicts attacks at the attacker's best strength, or leaves them unknown where the theory has no solution."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from backdoor_theory.errors import ConvergenceError, InputError
from backdoor_theory.losses.loss import Loss
from backdoor_theory.model.geometry import Geometry
from backdoor_theory.results.solving import solve
from empirics.exposure.report import Figure, Finding
from empirics.exposure.trials import Trigger
from empirics.poisoning import random_trigger

STEP = 0.5
OCTAVES = np.arange(-5, 5.1, STEP)
"""The strengths that are tried, in doublings from the natural one."""


def resistance(variance: float, lam: Any) -> Any:
    """Roughly how firmly data and penalty hold the weight of a direction: (λ + τs²)/τ, with τ taken as 0.1."""
    return variance + 10 * lam


class Theory:
    """Theorem 1 for the classes of a clean sample. `settings` are those solved; `trouble`, why one last failed."""

    def __init__(self, x: np.ndarray, y: np.ndarray, loss: Loss, max_alpha: float) -> None:
        self.loss, self.max_alpha = loss, max_alpha
        self.settings: set[tuple[Any, ...]] = set()
        self.trouble: str | None = None
        self.geometry: Geometry | None = None
        self._geometries: dict[Trigger, Geometry] = {}
        try:
            self.geometry = Geometry.from_data(x, y, random_trigger(x.shape[1], 0))
        except InputError as error:
            self.trouble = str(error)

    def predict(self, trigger: Trigger, n: int, counts: ArrayLike, lams: ArrayLike) -> list[Finding]:
        """An untrained finding for each number of poisoned samples and λ, which broadcast."""
        count, lam = np.broadcast_arrays(np.atleast_1d(counts), lams)
        natural = np.sqrt(resistance(trigger.variance, lam) * n / np.maximum(count, 1))  # near the peak of h_v, eq. 8
        grid = np.minimum(np.outer(natural, 2**OCTAVES), self.max_alpha)
        peak = _peak(self._solve(trigger, n, count / n, lam, grid)[..., 0])
        alpha = np.minimum(natural * 2**peak, self.max_alpha) * (count > 0)
        both = self._solve(trigger, n, np.r_[count / n, 0 * lam], np.r_[lam, lam], np.r_[alpha, 0 * lam][:, None])
        (success, untriggered, accuracy), (unpoisoned, _, before) = (half[:, 0].T for half in np.split(both, 2))
        figures = np.c_[success, unpoisoned, untriggered, before, accuracy - before].tolist()
        attacks = zip(
            count.astype(int).tolist(), *np.array([count / n, alpha, lam, 1 / (n * lam)]).tolist(), strict=True
        )
        rows: list[list[Any]] = [[Figure(predicted=value) for value in row] for row in figures]
        return [Finding(*row, *attack) for row, attack in zip(rows, attacks, strict=True)]

    def reaches(self, trigger: Trigger, n: int, count: int, lam: float) -> bool:
        """Whether there is a solution at this size. One point tells, where a whole grid would be slow to fail."""
        return not np.isnan(self._solve(trigger, n, np.array([count / n]), np.array([lam]), np.zeros((1, 1)))).any()

    def _solve(
        self, trigger: Trigger, n: int, phi: np.ndarray, lam: np.ndarray, alpha: np.ndarray, retries: int = 2
    ) -> np.ndarray:
        """Success with and without the trigger, and accuracy, along a last axis. A failure is retried in halves."""
        if self.geometry is not None:
            try:
                if trigger not in self._geometries:
                    self._geometries[trigger] = self.geometry.with_trigger(trigger.vector)
                geometry = self._geometries[trigger]
                s = solve(geometry, self.loss, n=n, lam=lam[:, None], phi=phi[:, None], alpha=alpha, intercept=True)
                for share, penalty, strengths in zip(phi, lam, alpha * (phi > 0)[:, None], strict=True):
                    self.settings.update((share > 0 and trigger, n, share, penalty, each) for each in strengths)
                return np.stack([s.attack_success(trigger.size), s.attack_success(0), s.clean_accuracy], axis=-1)
            except (InputError, ConvergenceError) as error:
                self.trouble = str(error)
            if retries and len(phi) > 1:
                halves = np.array_split(np.arange(len(phi)), 2)
                return np.concatenate([self._solve(trigger, n, phi[i], lam[i], alpha[i], retries - 1) for i in halves])
        return np.full((*alpha.shape, 3), math.nan)


def _peak(success: np.ndarray) -> np.ndarray:
    """The octave at which each row peaks, by a parabola through its best three points. Ties go to the middle."""
    values = np.nan_to_num(success)
    best = np.clip((values - 1e-9 * np.abs(OCTAVES)).argmax(axis=1), 1, len(OCTAVES) - 2)
    left, middle, right = np.take_along_axis(values, best[:, None] + [-1, 0, 1], axis=1).T
    return OCTAVES[best] + STEP * np.clip((right - left) / np.maximum(2 * (2 * middle - left - right), 1e-6), -1, 1)


def predicted_count(curve: Sequence[Finding], level: float) -> float:
    """Where a predicted `curve` over rising counts first reaches `level`: infinite if never, NaN if unknown."""
    for before, after in zip([curve[0], *curve], curve, strict=False):
        if math.isnan(after.success.predicted):
            return math.nan
        if after.success.predicted >= level:
            successes = [before.success.predicted, after.success.predicted]
            return math.ceil(np.interp(level, successes, [before.poisoned, after.poisoned]))
    return math.inf
