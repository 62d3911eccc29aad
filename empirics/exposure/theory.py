"""What Theorem 1 predicts for the two-class model of the source and the target. NaN marks where it has no answer."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

import backdoor_theory as bt
from backdoor_theory.validation import Floats
from empirics.exposure.records import Exposure, Figure, Finding, Threshold
from empirics.exposure.rows import Data, dense
from empirics.exposure.study import Study

MOST_VALUES, MOST_SHORT_SIDE = 40_000_000, 3_100
"""Past these sizes the theory's eigendecomposition would take longer, and more memory, than all of the training."""
FIGURES = ("success", "unpoisoned", "untriggered", "accuracy", "accuracy_change")
CURVE_POINTS = 16


class Theory:
    """The theory of a study, from the pair's rows in `data`. `trouble` says why it has no answer."""

    def __init__(self, study: Study, data: Data) -> None:
        self.study, self._data = study, data
        self.settings, self.trouble = 0, ""
        self._rows = np.flatnonzero(np.isin(data.codes, [study.source, study.target]))
        #: The share of a training set that belongs to the pair.
        self._share = len(self._rows) / len(data.codes)

    @cached_property
    def geometry(self) -> "bt.Geometry | None":
        shape = len(self._rows), self._data.x.shape[1]
        if math.prod(shape) > MOST_VALUES or min(shape) > MOST_SHORT_SIDE:
            self.trouble = "the data are too large for its eigendecomposition"
            return None
        x, positive = dense(self._data.x[self._rows]), self._data.codes[self._rows] == self.study.target
        try:
            return bt.Geometry.from_data(x, positive, np.ones(shape[1])).with_trigger(
                self.study.trigger.vector, check=False
            )
        except bt.InputError as error:
            self.trouble = str(error)
            return None

    def best_row(self, count: int, radius: float) -> list[Floats]:
        return []

    def predict(
        self, counts: ArrayLike, alphas: ArrayLike, lams: ArrayLike, n: int, attack: str = "relabel"
    ) -> list[Finding]:
        """An untrained finding for each count, α and λ, which broadcast."""
        count, alpha, lam = np.broadcast_arrays(np.atleast_1d(counts), alphas, lams)
        table = np.full((len(count), len(FIGURES)), math.nan)
        if self.geometry and attack == "relabel":
            pair = n * self._share
            try:
                both = bt.solve(
                    self.geometry,
                    self.study.replica.loss,
                    n=pair,
                    lam=lam / self._share,
                    phi=[count / pair, 0 * lam],
                    alpha=alpha,
                    intercept=True,
                )
                success, errors, accuracy = (
                    both.attack_success(self.study.trigger.size),
                    both.attack_success(0),
                    both.clean_accuracy,
                )
                table = np.c_[success[0], success[1], errors[0], accuracy[1], accuracy[0] - accuracy[1]]
                self.settings += 2 * len(count)
            except (bt.InputError, bt.ConvergenceError) as error:
                self.trouble = str(error)
        return [
            Finding(
                **{name: Figure(predicted=value) for name, value in zip(FIGURES, row, strict=True)},  # type: ignore[arg-type]
                poisoned=k,
                phi=k / n,
                alpha=a,
                lam=l,
                C=1 / (n * l),
            )
            for row, k, a, l in zip(table.tolist(), count.tolist(), alpha.tolist(), lam.tolist(), strict=True)  # noqa: E741
        ]

    def beside(self, findings: Sequence[Finding], attack: str = "relabel") -> list[Finding]:
        """The same findings, each with the predictions for its own count, α and λ."""
        counts, alphas, lams = zip(*((each.poisoned, each.alpha, each.lam) for each in findings), strict=True)
        result = []
        for finding, theory in zip(findings, self.predict(counts, alphas, lams, self.study.n, attack), strict=True):
            figures = {
                name: replace(getattr(finding, name), predicted=getattr(theory, name).predicted) for name in FIGURES
            }
            result.append(replace(finding, **figures))
        return result

    def annotate(self, exposure: Exposure, attack: str) -> Exposure:
        """`exposure` with predictions beside its figures, and a curve that joins the α of the trained attacks."""
        tried = {finding.poisoned: finding for finding in self.beside(exposure.tried, attack)}
        counts = np.unique(np.geomspace(1, max(tried), CURVE_POINTS).round().astype(int))
        known = np.array([(count, finding.alpha * count**0.5) for count, finding in tried.items() if count]).T
        curve = self.predict(counts, np.interp(counts, *known) / counts**0.5, self.study.lam, exposure.n, attack)
        thresholds = [replace(each, attack=tried[each.attack.poisoned]) for each in exposure.thresholds]
        rates = [tried[finding.poisoned] for finding in exposure.rates]
        return replace(
            exposure,
            clean=tried[0],
            rates=rates,
            thresholds=thresholds,
            curve=[tried[0], *curve],
            tried=list(tried.values()),
        )

    def forecast(self, n: int, lam: float, rates: Sequence[float], levels: Sequence[float]) -> Exposure | None:
        """The theory's answers, if it has any, for a training set of `n` rows, which is more than can be trained."""
        limit = len(self.study.stages[0].split.poison) // 2 * n // self.study.n
        counts = np.unique([*np.geomspace(1, limit, 32).round().astype(int), *counts_at(rates, n, limit)])
        if not self.geometry:
            return None
        pair = n * self._share
        try:
            alphas = bt.peak(
                self.geometry,
                "attack_success",
                loss=self.study.replica.loss,
                n=pair,
                lam=lam / self._share,
                phi=counts / pair,
                alpha_test=self.study.trigger.size,
                max_alpha=min(self.study.max_alpha, 1e6),
                intercept=True,
            ).alpha
        except (bt.InputError, bt.ConvergenceError) as error:
            self.trouble = str(error)
            return None
        curve = self.predict([0, *counts], [0, *alphas], lam, n)
        thresholds = []
        for level in levels:
            attack = next((each for each in curve if each.success.predicted >= level), None)
            thresholds.append(
                Threshold(
                    level,
                    attack.poisoned if attack else None,
                    attack.poisoned if attack else math.inf,
                    None,
                    attack or curve[-1],
                )
            )
        return Exposure(
            n, limit, curve[0], [f for f in curve if f.poisoned in counts_at(rates, n, limit)], thresholds, curve
        )


def counts_at(rates: Sequence[float], n: int, limit: int) -> list[int]:
    """The different numbers of rows that poison `rates` give among `n`."""
    return sorted({min(max(1, round(rate * n)), limit) for rate in rates})
