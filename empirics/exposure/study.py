"""Sets theory beside training on one pair of classes, and searches by training where the two differ."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from backdoor_theory.losses.loss import Loss
from empirics.exposure.report import Figure, Finding
from empirics.exposure.theory import Theory
from empirics.exposure.trials import Attack, Trials, Trigger, draw_split

AGREEMENT = 0.03
"""Two successes that are this close count as the same."""

DOUBLINGS = 4
"""How far training may move from the predicted strength, in factors of two."""


@dataclass(frozen=True)
class Settings:
    """The arguments of :func:`empirics.audit` that describe the model and the attacker, once checked."""

    loss: Loss
    lam: float | None
    C: float
    n: int | None
    phi: Sequence[float]
    alpha_test: float | None
    max_alpha: float
    splits: int
    seed: int

    def penalty(self, n: int) -> float:
        """λ for a training set of `n` rows."""
        return self.lam or 1 / (n * self.C)


class Study:
    """Theory and trials on `rows` of the sample `x`, whose labels `y` are −1 (source) and +1 (target)."""

    def __init__(self, x: np.ndarray, y: np.ndarray, rows: np.ndarray, settings: Settings) -> None:
        rng = np.random.default_rng(settings.seed)
        splits = [draw_split(rows, y, settings.n or math.inf, rng) for _ in range(settings.splits)]
        self.settings, self.rows = settings, rows
        self.n, self.limit = len(splits[0].train), max(1, len(splits[0].poison) // 2)
        self.lam = settings.penalty(self.n)
        self.trials = Trials(x, y, splits, settings.loss)
        self.theory = Theory(x[rows], y[rows], settings.loss, settings.max_alpha)

    def counts(self, n: int, limit: int) -> list[int]:
        """The number of poisoned samples at each poison rate."""
        return [min(max(1, round(phi * n)), limit) for phi in self.settings.phi]

    def predict(self, trigger: Trigger, counts: ArrayLike, lams: ArrayLike | None = None) -> list[Finding]:
        return self.theory.predict(trigger, self.n, counts, self.lam if lams is None else lams)

    def confirm(self, triggers: Sequence[Trigger], findings: Sequence[Finding]) -> list[Finding]:
        """Each finding with the trained figures of its attack, made with its trigger."""
        attacks = [Attack(v, f.poisoned, f.alpha, f.lam) for v, f in zip(triggers, findings, strict=True)]
        scores = self.trials.measure(attacks + [attack._replace(count=0) for attack in attacks])
        return [
            replace(
                finding,
                success=trained(poisoned.success, finding.success),
                unpoisoned=trained(clean.success, finding.unpoisoned),
                untriggered=trained(poisoned.untriggered, finding.untriggered),
                accuracy=trained(clean.accuracy, finding.accuracy),
                accuracy_change=trained(poisoned.accuracy - clean.accuracy, finding.accuracy_change),
            )
            for finding, poisoned, clean in zip(findings, scores, scores[len(attacks) :], strict=False)
        ]

    def strongest(self, trigger: Trigger, predictions: Sequence[Finding]) -> list[Finding]:
        """Confirm each prediction and, where training disagrees, climb from its strength to a better one."""
        best = self.confirm([trigger] * len(predictions), predictions)
        climbing = [i for i, f in enumerate(best) if f.poisoned and not _agrees(f.success)]
        for _ in range(DOUBLINGS):
            steps = [(i, min(best[i].alpha * by, self.settings.max_alpha)) for i in climbing for by in (0.5, 2)]
            tried = self.confirm([trigger] * len(steps), [replace(best[i], alpha=alpha) for i, alpha in steps])
            start = [finding.success.trained for finding in best]
            for (i, _), finding in zip(steps, tried, strict=True):
                best[i] = max(best[i], finding, key=lambda f: f.success.trained)
            climbing = [i for i in climbing if start[i] + AGREEMENT / 3 < best[i].success.trained < 1]
        return best


def trained(values: np.ndarray, figure: Figure) -> Figure:
    """`figure` with the mean and spread of its `values` on the splits."""
    return Figure(float(values.mean()), float(values.std(ddof=1)), figure.predicted)


def _agrees(success: Figure) -> bool:
    return success.trained == 1 or abs(success.trained - success.predicted) <= AGREEMENT
