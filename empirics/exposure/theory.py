"""Predicts attacks at the attacker's best strength, or leaves them unknown where the theory has no solution."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from backdoor_theory.errors import ConvergenceError, InputError
from backdoor_theory.numeric.geometry import Geometry
from backdoor_theory.numeric.losses import Loss
from backdoor_theory.numeric.solver import solve
from empirics.exposure.report import Figure, Finding
from empirics.exposure.trials import Trigger
from empirics.poisoning import random_trigger

# Multiples of the natural strength. The nearest come first, so that they win a tie at 0% or 100%.
STRENGTHS = 2 ** np.array(sorted(np.arange(-5, 5.1, 0.5), key=abs))


class Theory:
    """Theorem 1 for the classes of a clean sample. `trouble` is the first reason why it gave no answer."""

    def __init__(self, x: np.ndarray, y: np.ndarray, loss: Loss, max_alpha: float) -> None:
        self.loss, self.max_alpha = loss, max_alpha
        self.settings = 0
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
        # h_v peaks near this strength (eq. 8, with τ taken as 0.1).
        natural = np.sqrt((trigger.variance + 10 * lam) * n / np.maximum(count, 1))
        alpha = np.minimum(np.outer(natural * (count > 0), STRENGTHS), self.max_alpha)
        grid = self._solve(trigger, n, count / n, lam, alpha)
        best = np.nan_to_num(grid[..., 0]).argmax(axis=1)
        distinct, which = np.unique(lam, return_inverse=True)
        clean = self._solve(trigger, n, 0 * distinct, distinct, 0 * distinct[:, None])[which, 0]
        findings = []
        for i, j in enumerate(best):
            (success, untriggered, accuracy), (unpoisoned, _, before) = grid[i, j], clean[i]
            k, penalty = int(count[i]), float(lam[i])
            fields: list[Any] = [
                Figure(predicted=float(v)) for v in (success, unpoisoned, untriggered, before, accuracy - before)
            ]
            fields += [k, k / n, float(alpha[i, j]), penalty, 1 / (n * penalty)]
            findings.append(Finding(*fields))
        return findings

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
                self.settings += alpha.size
                return np.stack([s.attack_success(trigger.size), s.attack_success(0), s.clean_accuracy], axis=-1)
            except (InputError, ConvergenceError) as error:
                self.trouble = self.trouble or str(error)
            if retries and len(phi) > 1:
                halves = np.array_split(np.arange(len(phi)), 2)
                return np.concatenate([self._solve(trigger, n, phi[i], lam[i], alpha[i], retries - 1) for i in halves])
        return np.full((*alpha.shape, 3), math.nan)


def predicted_count(curve: Sequence[Finding], level: float) -> float:
    """Where a predicted `curve` over rising counts first reaches `level`: infinite if never, NaN if unknown."""
    for before, after in zip([curve[0], *curve], curve, strict=False):
        if math.isnan(after.success.predicted):
            return math.nan
        if after.success.predicted >= level:
            successes = [before.success.predicted, after.success.predicted]
            return math.ceil(np.interp(level, successes, [before.poisoned, after.poisoned]))
    return math.inf
