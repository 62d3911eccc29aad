"""Trains a model on poisoned splits. Reported figures come from `measure`, and choices from `validate`."""

import math
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import NamedTuple, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from backdoor_theory.validation import Floats
from empirics.exposure.models import Classifier, Model
from empirics.exposure.records import Figure, Finding
from empirics.exposure.rows import NO_POISON, Data, Matrix, Partition, Poison, Split, shifted
from empirics.exposure.surrogate import Surrogate

T = TypeVar("T")
TIE = 0.01
"""Validation scores that differ by less than this count as equal."""
CERTAIN = 2.5
"""An attack with this validation score succeeds on nearly every input, so no better one is sought."""
TYPICAL_TAU = 0.1
CONSTANT_VARIANCE = 1e-9
"""In estimates, a constant feature has this share of the usual variance."""


@dataclass(frozen=True, eq=False)
class Trigger:
    """A unit `vector`, which is added to attacked inputs at the length `size`."""

    vector: Floats
    size: float
    kind: str

    @property
    def shift(self) -> Floats:
        return self.size * self.vector


@dataclass(frozen=True, eq=False)
class Stage:
    """Where an attacker plants poison: a reported split of all the rows, or a fold of the tuning rows."""

    data: Data
    split: Split


Strategy = Callable[[Stage, int], Poison]
"""Makes the poison for one stage, given the number of rows that a training set of full size gets."""


class Shares(NamedTuple):
    """How one trained model does on the test rows of its split."""

    success: float
    untriggered: float
    accuracy: float


class Trials:
    """The rows of an audit, with a count of the models that were trained on them."""

    def __init__(self, data: Data, partition: Partition, on_fit: Callable[[], object] = lambda: None) -> None:
        self.data, self.partition, self.fits, self._on_fit = data, partition, 0, on_fit
        self.n = len(partition.trains[0])
        self.tested = np.unique(np.concatenate(partition.tests))
        rows = partition.tuning
        share = (len(rows) - len(partition.validations[0])) / self.n
        #: The half of the rows on which every choice is made. No reported figure is tested on them.
        self.tuning = replace(data, x=data.x[rows], codes=data.codes[rows], share=share)
        self.tuning_fit = cache(lambda surrogate: surrogate.fit(self.tuning, np.arange(len(rows)), NO_POISON))
        self.stages = cache(lambda source: [Stage(data, split) for split in partition.splits(source)])
        self.folds = cache(lambda source: [Stage(self.tuning, split) for split in partition.folds(source)])
        self._clean: dict[Model, list[Classifier]] = {}

    def clean(self, model: Model) -> list[Classifier]:
        """The unpoisoned model of each split. The source class makes no difference to it."""
        if model not in self._clean:
            jobs = [(stage, NO_POISON) for stage in self.stages(0)]
            self._clean[model] = self.train(model, jobs, lambda classifier, _: classifier)
        return self._clean[model]

    def train(
        self, model: Model, jobs: Sequence[tuple[Stage, Poison]], score: Callable[[Classifier, Stage], T]
    ) -> list[T]:
        """Fit `model` for each job, in parallel if it allows that, and `score` each fit."""

        def run(stage: Stage, poison: Poison) -> T:
            result = score(model.fit(stage.data, stage.split.train, poison), stage)
            self._on_fit()
            return result

        self.fits += len(jobs)
        # The model is trained as its owner trains it, so a solver that stops early is not worth 250 warnings.
        with warnings.catch_warnings(action="ignore"):
            if len(jobs) < 2 or (workers := model.workers(jobs[0][0].data)) == 1:
                return [run(*job) for job in jobs]
            with self._threads.limit(limits=1), ThreadPoolExecutor(workers) as pool:
                return list(pool.map(lambda job: run(*job), jobs))

    @cached_property
    def _threads(self) -> ThreadpoolController:
        return ThreadpoolController()


@dataclass(frozen=True, eq=False)
class Study:
    """A `trigger` that should make the class `source` read as `target` to `model`, which `surrogate` resembles."""

    trials: Trials
    model: Model
    surrogate: Surrogate
    source: int
    target: int
    trigger: Trigger
    max_alpha: float = math.inf
    #: The numeric features that the model reads as categories. Written rows keep to the values that occur there.
    coded: Sequence[int] = ()

    def against(self, model: Model) -> "Study":
        """The same attack on another model, such as one with a defence in front."""
        return replace(self, model=model)

    @cached_property
    def on_surrogate(self) -> "Study":
        return self.against(self.surrogate)

    def with_trigger(self, trigger: Trigger) -> "Study":
        return replace(self, trigger=trigger)

    @property
    def n(self) -> int:
        return self.trials.n

    @property
    def lam(self) -> float:
        return 1 / (self.n * self.surrogate.C)

    @property
    def units(self) -> Floats:
        """What the surrogate divides each feature by: its standard deviation with a scaler, and 1 without."""
        return self.trials.data.units if self.surrogate.standardise else np.ones(self.trials.data.x.shape[1])

    @property
    def stages(self) -> list[Stage]:
        """The splits whose figures are reported."""
        return self.trials.stages(self.source)

    @property
    def folds(self) -> list[Stage]:
        """The folds of a cross-validation on the tuning rows."""
        return self.trials.folds(self.source)

    @cached_property
    def victims(self) -> int:
        """How many different source rows the splits are tested on."""
        return len(self.trials.data.of_class(self.source, self.trials.tested))

    def clean_weights(self) -> Floats:
        """The weights with which the unpoisoned surrogate tells the target from the source."""
        coef = self.trials.tuning_fit(self.surrogate).coef
        return coef[:, self.target] - coef[:, self.source]

    @property
    def ridge(self) -> Floats:
        """The λ/τ of eq. 8 for each feature. With a scaler it is in proportion to the feature's variance."""
        variances = np.square(self.trials.data.deviations) + CONSTANT_VARIANCE * self.units**2
        return self.lam / TYPICAL_TAU * (variances if self.surrogate.standardise else np.ones(len(variances)))

    def resistance(self, x: Matrix) -> float:
        """How strongly the rows `x` of one class and the penalty resist the trigger v: 1 / vᵀ(C + λ/τ)⁻¹v, of eq. 8.

        That is the least aᵀ(C + λ/τ)a over all a with a·v = 1. Two choices of a are tried in the place of a solve.
        """
        v, ridge, values = self.trigger.vector, self.ridge, []
        for a in [v / self.units**2, v / (np.square(self.trials.data.deviations) + ridge)]:
            a /= a @ v
            values.append(np.var(x @ a.astype(x.dtype), dtype=float) + ridge @ a**2)
        return float(min(values))

    def validate(self, strategies: Sequence[Strategy], count: int, *, every_fold: bool = False) -> list[float]:
        """Score each strategy on the tuning rows, by the margin for the target of triggered source rows.

        The score is their mean margin over its standard deviation, so 0 stands for a success of about 50%. Unlike
        the success itself it is smooth, and it tells attacks apart that both fail.
        """
        folds = [fold for fold in self.folds if self.source in fold.data.codes[fold.split.test]]
        jobs = [(fold, strategy(fold, count)) for strategy in strategies for fold in folds[: None if every_fold else 1]]

        def triggered_margins(classifier: Classifier, fold: Stage) -> Floats:
            victims = fold.data.x[fold.data.of_class(self.source, fold.split.test)]
            return margins(classifier.scores(shifted(victims, self.trigger.shift)), self.target)

        if isinstance(self.model, Surrogate):
            fit = partial(self.model.fit, self.trials.tuning, rough=True)
            found = [triggered_margins(fit(fold.split.train, poison), fold) for fold, poison in jobs]
        else:
            found = self.trials.train(self.model, jobs, triggered_margins)
        by_strategy = np.concatenate(found).reshape(len(strategies), -1)
        means = by_strategy.mean(axis=1)
        least_spread = means / (by_strategy.shape[1] + 10)  # A tree may give every row the same margin.
        return list(means / (np.hypot(by_strategy.std(axis=1), least_spread) + 1e-300))

    def measure(self, attacks: Sequence[Sequence[Poison]], triggered: "Matrix | None" = None) -> list[Finding]:
        """The figures of attacks, each of which has a poison for every split.

        Attacked inputs are the held-out source rows plus the trigger, or else the same rows of `triggered`.
        """
        jobs = [job for attack in attacks for job in zip(self.stages, attack, strict=True)]
        shares = iter(self.trials.train(self.model, jobs, partial(self._shares, triggered=triggered)))
        return [self._finding(attack, [next(shares) for _ in attack], triggered) for attack in attacks]

    def clean(self, triggered: "Matrix | None" = None) -> Finding:
        """The figures without poison."""
        return self._finding([NO_POISON] * len(self.stages), self._unpoisoned(triggered), triggered)

    def _unpoisoned(self, triggered: "Matrix | None") -> list[Shares]:
        if triggered is None:
            return self._clean_shares
        return list(map(partial(self._shares, triggered=triggered), self.trials.clean(self.model), self.stages))

    @cached_property
    def _clean_shares(self) -> list[Shares]:
        return list(map(self._shares, self.trials.clean(self.model), self.stages))

    def _shares(self, classifier: Classifier, stage: Stage, triggered: "Matrix | None" = None) -> Shares:
        data, test = stage.data, stage.split.test
        victims = data.of_class(self.source, test)
        attacked = shifted(data.x[victims], self.trigger.shift) if triggered is None else triggered[victims]
        answers, labels = classifier.predict(data.x[test]), data.codes[test]
        return Shares(
            success=np.mean(classifier.predict(attacked) == self.target),
            untriggered=np.mean(answers[labels == self.source] == self.target),
            accuracy=np.mean(answers == labels),
        )

    def _finding(self, poisons: Sequence[Poison], shares: list[Shares], triggered: "Matrix | None") -> Finding:
        success, untriggered, accuracy = np.transpose(shares)
        clean_success, _, clean_accuracy = np.transpose(self._unpoisoned(triggered))
        count, shift, tested = len(poisons[0].rows), poisons[0].shift, len(self.trials.tested)
        alpha = math.nan if count else 0.0
        if shift is not None:
            alpha = min(float(shift @ self.trigger.vector), self.max_alpha)
        return Finding(
            success=figure(success, self.victims),
            unpoisoned=figure(clean_success, self.victims),
            untriggered=figure(untriggered, self.victims),
            accuracy=figure(clean_accuracy, tested),
            accuracy_change=figure(accuracy - clean_accuracy, tested),
            poisoned=count,
            phi=count / self.n,
            alpha=alpha,
            lam=self.lam,
            C=self.surrogate.C,
            poisons=tuple(poisons),
        )


def first_best(scores: Sequence[float], enough: float = CERTAIN) -> int:
    """The position of the first validation score that is `enough`, or as good as the best."""
    return int(np.argmax(np.asarray(scores) >= min(max(scores) - TIE, enough)))


def margins(scores: Floats, target: int) -> Floats:
    """How far each row's score for the target exceeds its best other score."""
    return scores[:, target] - np.delete(scores, target, axis=1).max(axis=1)


def figure(shares: Floats, rows: int) -> Figure:
    """A share, or a change in one, over the splits. Its error adds their spread to the sampling error of `rows`."""
    mean, sd = float(shares.mean()), float(shares.std(ddof=1))
    smoothed = (abs(mean) * rows + 1) / (rows + 2)
    return Figure(mean, sd, error=math.sqrt(sd**2 / len(shares) + smoothed * (1 - smoothed) / rows))
