"""What Theorem 1 predicts for the two-class model of the source and the target. NaN marks where it has no answer."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import backdoor_theory as bt
from backdoor_theory.errors import MAX_VALUES
from backdoor_theory.validation import Floats
from empirics.exposure.records import Exposure, Figure, Finding, Regularisation, Threshold
from empirics.exposure.rows import Data, dense
from empirics.exposure.study import Study

MOST_VALUES = 12_000_000
"""The theory gets no more values than this, unless it must forecast: more would take more memory than the training."""
FEWEST_ROWS = 1000
"""With fewer rows, the inverse questions would take longer than the rest of the audit, so they are not asked."""
FIGURES = ("success", "unpoisoned", "untriggered", "accuracy", "accuracy_change")
CURVE_POINTS = 8


class Theory:
    """The theory of a study, from the pair's rows in `data`, for training sets of `n` rows and the penalty `lam`."""

    def __init__(self, study: Study, data: Data, n: int | None = None, lam: float | None = None) -> None:
        self.study, self.n, self.lam, self._data = study, n or study.n, lam or study.lam, data
        #: How many points were solved, and why the theory has no answer, if it has none.
        self.settings, self.trouble = 0, ""
        self._rows = np.flatnonzero(np.isin(data.codes, [study.source, study.target]))
        self._share = len(self._rows) / len(data.codes)
        self._pair_n = self.n * self._share

    @cached_property
    def geometry(self) -> "bt.Geometry | None":
        p, rows = self._data.x.shape[1], self._rows
        most = MAX_VALUES if self.n > self.study.n else MOST_VALUES
        if len(rows) * p > most:
            rows = np.random.default_rng(0).choice(rows, most // p, replace=False)
        if len(rows) < min(len(self._rows), 2 * p):
            self.trouble = "the data are too large for its eigendecomposition"
            return None
        x, positive = dense(self._data.x[rows]), self._data.codes[rows] == self.study.target
        try:
            return bt.Geometry.from_data(x, positive, np.ones(p)).with_trigger(self.study.trigger.vector, check=False)
        except bt.InputError as error:
            self.trouble = str(error)
            return None

    def _ask(self, question: str, *first: object, **given: Any) -> "bt.Solution | None":
        """Call a function of `backdoor_theory` for this study, with what is `given` besides."""
        if self.geometry is None:
            return None
        model = {"loss": self.study.replica.loss, "n": self._pair_n, "intercept": True}
        try:
            return getattr(bt, question)(self.geometry, *first, alpha_test=self.study.trigger.size, **model, **given)
        except (bt.InputError, bt.ConvergenceError) as error:
            self.trouble = str(error)
            return None

    def best_row(self, count: int, radius: float) -> list[Floats]:
        """The best row a·μ + b·v within `radius` of the target's mean, if `count` copies of it replace source rows."""
        if (g := self.geometry) is None or not (mu := g.directions[0]).any():
            return []
        angles, lengths = np.tile([0.3, 0.75, 1.2], 2), np.repeat([radius, radius / 2], 3)
        a, b = 1 - lengths * np.cos(angles) / np.linalg.norm(mu), lengths * np.sin(angles)
        phi = count / self._pair_n
        mixture = [
            bt.Component(g.positive, +1, (1, 0)),
            bt.Component(1 - g.positive - phi, -1, (-1, 0)),
            bt.Component(phi, +1, (a, b), scale=0),
        ]
        if (solution := self._ask("solve", lam=self.lam / self._share, mixture=mixture, errors="nan")) is None:
            return []
        best = np.nan_to_num(solution.rate(mean=(-1, self.study.trigger.size))).argmax()
        return [g.centre + a[best] * mu + b[best] * self.study.trigger.vector]

    def predict(self, counts: ArrayLike, alphas: ArrayLike, lams: ArrayLike, attack: str = "relabel") -> list[Finding]:
        """An untrained finding for each count, α and λ, which broadcast."""
        count, alpha, lam = np.broadcast_arrays(np.atleast_1d(counts), alphas, lams)
        table = np.full((len(count), len(FIGURES)), math.nan)
        penalties, which = np.unique(lam / self._share, return_inverse=True)
        clean = self._ask("solve", lam=penalties, phi=0, alpha=0, errors="nan")
        poisoned = self._ask(
            "solve", lam=penalties[which], phi=count / self._pair_n, alpha=alpha, attack=attack, errors="nan"
        )
        if clean is not None and poisoned is not None:
            self.settings += len(count) + len(penalties)
            unpoisoned, accuracy = clean.attack_success()[which], clean.clean_accuracy[which]
            change = poisoned.clean_accuracy - accuracy
            table = np.c_[poisoned.attack_success(), unpoisoned, poisoned.attack_success(0), accuracy, change]
        findings = []
        for row, k, a, penalty in zip(table.tolist(), count.tolist(), alpha.tolist(), lam.tolist(), strict=True):
            figures: list[Any] = [Figure(predicted=value) for value in row]
            findings.append(Finding(*figures, *[k, k / self.n, a, penalty, 1 / (self.n * penalty)]))
        return findings

    def beside(self, findings: Sequence[Finding], attack: str = "relabel") -> list[Finding]:
        """The same findings, each with the predictions for its own count, α and λ."""
        counts, alphas, lams = zip(*((each.poisoned, each.alpha, each.lam) for each in findings), strict=True)
        result = []
        for own, theory in zip(findings, self.predict(counts, alphas, lams, attack), strict=True):
            figures = {name: replace(getattr(own, name), predicted=getattr(theory, name).predicted) for name in FIGURES}
            result.append(replace(own, **figures))
        return result

    def least_counts(self, levels: Sequence[float], limit: int, attack: str = "relabel") -> list[float]:
        """The fewest rows for each level of success, which is infinite if `limit` rows are not enough."""
        given = {"lam": self.lam / self._share, "attack": attack, "max_alpha": self.study.max_alpha}
        if (solution := self._ask("least_poison", levels, **given)) is None:
            return [math.nan] * len(levels)
        return [math.ceil(count) if count <= limit else math.inf for count in solution.phi * self._pair_n]

    def annotate(self, exposure: Exposure, attack: str) -> Exposure:
        """`exposure` with predictions beside its figures, and a curve that joins the α of the trained attacks."""
        tried = {finding.poisoned: finding for finding in self.beside(exposure.tried, attack)}
        thresholds = [replace(each, attack=tried[each.attack.poisoned]) for each in exposure.thresholds]
        if len(self._rows) >= FEWEST_ROWS:
            least = self.least_counts([each.level for each in thresholds], exposure.limit, attack)
            thresholds = [replace(each, predicted=count) for each, count in zip(thresholds, least, strict=True)]
        rates, curve = [tried[finding.poisoned] for finding in exposure.rates], []
        if rates:
            counts = np.unique(np.geomspace(1, max(tried), CURVE_POINTS).round().astype(int))
            known = np.array([(count, finding.alpha * count**0.5) for count, finding in tried.items() if count]).T
            curve = [tried[0], *self.predict(counts, np.interp(counts, *known) / counts**0.5, self.lam)]
        return Exposure(exposure.n, exposure.limit, tried[0], rates, thresholds, curve, list(tried.values()))

    def annotate_penalties(self, path: Regularisation) -> Regularisation:
        """`path` with predictions beside its figures, and with the theory's own best penalty on its curve."""
        trained, count = self.beside(path.trained), path.recommended.poisoned
        curve = list(trained)
        given = {"phi": count / self._pair_n, "max_alpha": self.study.max_alpha}
        if len(self._rows) >= FEWEST_ROWS and (best := self._ask("best_penalty", path.accuracy_loss, **given)):
            curve += self.predict(count, best.alpha, best.lam)
            path = replace(path, predicted_lam=float(best.lam))
        recommended = trained[path.trained.index(path.recommended)]
        return replace(path, recommended=recommended, trained=trained, curve=sorted(curve, key=lambda each: each.lam))

    def forecast(self, rates: Sequence[float], levels: Sequence[float]) -> Exposure | None:
        """The relabelling attacker's figures from the theory alone, if it has any."""
        limit = len(self.study.stages[0].split.poison) // 2 * self.n // self.study.n
        least, at_rates = self.least_counts(levels, limit), counts_at(rates, self.n, limit)
        counts = np.array(sorted({*at_rates, limit, *(int(count) for count in least if 0 < count < math.inf)}))
        given = {"lam": self.lam / self._share, "phi": counts / self._pair_n, "max_alpha": self.study.max_alpha}
        if np.isnan(least).any() or (peaks := self._ask("peak", "attack_success", **given)) is None:
            return None
        curve = {each.poisoned: each for each in self.predict([0, *counts], [0, *peaks.alpha], self.lam)}
        thresholds = [
            Threshold(level, int(count) if count <= limit else None, count, None, curve[int(min(count, limit))])
            for level, count in zip(levels, least, strict=True)
        ]
        return Exposure(self.n, limit, curve[0], [curve[count] for count in at_rates], thresholds, list(curve.values()))


def counts_at(rates: Sequence[float], n: int, limit: int) -> list[int]:
    """The different numbers of rows that poison `rates` give among `n`."""
    return sorted({min(max(1, round(rate * n)), limit) for rate in rates})
