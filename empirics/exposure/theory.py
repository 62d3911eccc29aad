"""What Theorem 1 predicts for the two-class model of the source and the target. NaN marks where it has no answer.

Only a forecast asks the inverse questions. Otherwise so few points are solved that the solver need not be compiled.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import backdoor_theory as bt
from backdoor_theory.errors import MAX_VALUES
from backdoor_theory.validation import Floats
from empirics.exposure.records import Exposure, Figure, Finding, Regularisation, Threshold, crossing
from empirics.exposure.rows import Data, dense
from empirics.exposure.study import Study

MOST_VALUES, MOST_ROWS = 12_000_000, 30_000
"""The theory gets a sample of larger data, unless it must forecast. More would take more memory than the training."""
FIGURES = ("success", "unpoisoned", "untriggered", "accuracy", "accuracy_change")
CURVE_POINTS = 8


class Theory:
    """The theory of a study, from the pair's rows in `data`, for training sets of `n` rows and the penalty `lam`."""

    def __init__(self, study: Study, data: Data, n: int | None = None, lam: float | None = None) -> None:
        self.study, self.n, self.lam, self._data = study, n or study.n, lam or study.lam, data
        #: How many points were solved, and why the theory has no answer, if it has none.
        self.settings, self.trouble = 0, ""
        self._rows = np.flatnonzero(np.isin(data.codes, [study.source, study.target]))
        self._pair_n = self.n * len(self._rows) / len(data.codes)
        self._shift = study.trigger.shift / study.units

    @cached_property
    def geometry(self) -> "bt.Geometry | None":
        """That of the features in the surrogate's units."""
        p, rows = self._data.x.shape[1], self._rows
        most = MAX_VALUES // p if self.n > self.study.n else int(self._data.share * min(MOST_VALUES / p, MOST_ROWS))
        if len(rows) > most:
            rows = np.random.default_rng(0).choice(rows, most, replace=False)
        if len(rows) < min(len(self._rows), 2 * p):
            self.trouble = "the data are too large for its eigendecomposition"
            return None
        x, positive = dense(self._data.x[rows]) / self.study.units, self._data.codes[rows] == self.study.target
        try:
            return bt.Geometry.from_data(x, positive, np.ones(p)).with_trigger(self._shift, check=False)
        except bt.InputError as error:
            self.trouble = str(error)
            return None

    def _ask(self, question: "Callable[..., bt.Solution]", lam: Any, **given: Any) -> "bt.Solution | None":
        """Call a function of `backdoor_theory` for the pair, whose λ is larger because it has only some of the rows."""
        if self.geometry is None:
            return None
        given |= {"loss": self.study.surrogate.loss, "n": self._pair_n, "lam": lam * self.n / self._pair_n}
        try:
            return question(self.geometry, alpha_test=np.linalg.norm(self._shift), intercept=True, **given)
        except (bt.InputError, bt.ConvergenceError) as error:
            self.trouble = str(error)
            return None

    def best_row(self, count: int, reach: Callable[[Floats], float]) -> list[Floats]:
        """The best of six rows a·μ + b·v, if `count` copies of it replace source rows. The list is empty if none is.

        `reach` says how many times a direction a row may lie from the target's mean, which is at a = 1 and b = 0.
        """
        geometry = self.geometry
        if geometry is None or geometry.centre is None or not geometry.directions[0].any():
            return []
        units, size = self.study.units, np.linalg.norm(self._shift)
        mu, v = geometry.directions[0] * units, self.study.trigger.shift / size
        angles, shares = np.tile([0.3, 0.75, 1.2], 2), np.repeat([1, 0.5], 3)
        a, b = 1 - shares * np.cos(angles) * reach(mu), shares * np.sin(angles) * reach(v)
        phi = count / self._pair_n
        mixture = [
            bt.Component(geometry.positive, +1, (1, 0)),
            bt.Component(1 - geometry.positive - phi, -1, (-1, 0)),
            bt.Component(phi, +1, (a, b), scale=0),
        ]
        if (solution := self._ask(bt.solve, self.lam, mixture=mixture, errors="nan")) is None:
            return []
        best = np.nan_to_num(solution.rate(mean=(-1, size))).argmax()
        return [geometry.centre * units + a[best] * mu + b[best] * v]

    def predict(self, counts: ArrayLike, alphas: ArrayLike, lams: ArrayLike, attack: str = "relabel") -> list[Finding]:
        """An untrained finding for each count, α and λ, which broadcast."""
        counts, alphas, lams = np.broadcast_arrays(counts, alphas, lams)
        distinct_lams, which = np.unique(lams, return_inverse=True)
        clean = self._ask(bt.solve, distinct_lams, phi=0, alpha=0, errors="nan")
        poisoned = self._ask(bt.solve, lams, phi=counts / self._pair_n, alpha=alphas, attack=attack, errors="nan")
        figures = dict.fromkeys(FIGURES, np.full(len(counts), math.nan))
        if clean is not None and poisoned is not None:
            self.settings += len(counts) + len(distinct_lams)
            figures = {
                "success": poisoned.attack_success(),
                "unpoisoned": clean.attack_success()[which],
                "untriggered": poisoned.attack_success(0),
                "accuracy": clean.clean_accuracy[which],
                "accuracy_change": poisoned.clean_accuracy - clean.clean_accuracy[which],
            }
        findings = []
        for i, (count, alpha, lam) in enumerate(zip(counts.tolist(), alphas.tolist(), lams.tolist(), strict=True)):
            predicted: dict[str, Any] = {name: Figure(predicted=float(figures[name][i])) for name in FIGURES}
            C = 1 / (self.n * lam)
            findings.append(Finding(**predicted, poisoned=count, phi=count / self.n, alpha=alpha, lam=lam, C=C))
        return findings

    def beside(self, findings: Sequence[Finding], attack: str = "relabel") -> list[Finding]:
        """The same findings, each with the predictions for its own count, α and λ."""
        counts, alphas, lams = zip(*((each.poisoned, each.alpha, each.lam) for each in findings), strict=True)
        result = []
        for own, theory in zip(findings, self.predict(counts, alphas, lams, attack), strict=True):
            figures = {name: replace(getattr(own, name), predicted=getattr(theory, name).predicted) for name in FIGURES}
            result.append(replace(own, **figures))
        return result

    def annotate(self, exposure: Exposure, attack: str) -> Exposure:
        """`exposure` with predictions beside its figures, and a predicted curve through the α of its attacks."""
        tried = {finding.poisoned: finding for finding in self.beside(exposure.tried, attack)}
        curve = [tried[0]]
        if known := [(count, finding.alpha * count**0.5) for count, finding in tried.items() if count]:
            counts = np.unique(np.geomspace(1, exposure.limit, CURVE_POINTS).round().astype(int))
            alphas = np.interp(counts, *np.transpose(known)) / counts**0.5  # By eq. 8, α·√count varies slowly.
            curve += self.predict(counts, np.minimum(alphas, self.study.max_alpha), self.lam, attack)
        success = {each.poisoned: each.success.predicted for each in [*curve, *tried.values()]}
        thresholds = [
            replace(each, attack=tried[each.attack.poisoned], predicted=_least_count(success, each.level))
            for each in exposure.thresholds
        ]
        rates = [tried[finding.poisoned] for finding in exposure.rates]
        return Exposure(exposure.n, exposure.limit, tried[0], rates, thresholds, curve, list(tried.values()))

    def annotate_penalties(self, path: Regularisation) -> Regularisation:
        """`path` with predictions beside its figures, and with the theory's own choice among its penalties."""
        trained = self.beside(path.trained)
        least_accuracy = trained[0].accuracy.predicted - path.accuracy_loss
        allowed = {each.lam: each.success.predicted for each in trained if each.accuracy.predicted >= least_accuracy}
        recommended = trained[path.trained.index(path.recommended)]
        best = min(allowed, key=allowed.__getitem__, default=math.nan)
        return replace(path, recommended=recommended, trained=trained, curve=trained, predicted_lam=best)

    def forecast(self, rates: Sequence[float], levels: Sequence[float]) -> Exposure | None:
        """The relabelling attacker's figures from the theory alone, if it has any."""
        limit, max_alpha = len(self.study.stages[0].split.poison) // 2 * self.n // self.study.n, self.study.max_alpha
        if (solution := self._ask(bt.least_poison, self.lam, success=levels, max_alpha=max_alpha)) is None:
            return None
        least = [math.ceil(count) if count <= limit else None for count in solution.phi * self._pair_n]
        at_rates = counts_at(rates, self.n, limit)
        counts = np.array(sorted({*at_rates, *filter(None, least), limit}))
        peaks = self._ask(bt.peak, self.lam, of="attack_success", phi=counts / self._pair_n, max_alpha=max_alpha)
        if peaks is None:
            return None
        curve = {each.poisoned: each for each in self.predict([0, *counts], [0, *peaks.alpha], self.lam)}
        thresholds = [
            Threshold(level, None, math.inf, None, curve[limit])
            if count is None
            else Threshold(level, count, count, None, curve[count])
            for level, count in zip(levels, least, strict=True)
        ]
        return Exposure(self.n, limit, curve[0], [curve[count] for count in at_rates], thresholds, list(curve.values()))


def _least_count(success: dict[int, float], level: float) -> float:
    """Where the predicted `success` of some counts first reaches `level`, which is infinite if it never does."""
    enough = min((count for count in success if success[count] >= level), default=math.inf)
    if enough == math.inf:
        return math.nan if np.isnan(list(success.values())).any() else math.inf
    short = max((count for count in success if count < enough and success[count] < level), default=None)
    return enough if short is None else min(math.ceil(crossing(success, short, int(enough), level)), enough)


def counts_at(rates: Sequence[float], n: int, limit: int) -> list[int]:
    """The different numbers of rows that poison `rates` give among `n`."""
    return sorted({min(max(1, round(rate * n)), limit) for rate in rates})
