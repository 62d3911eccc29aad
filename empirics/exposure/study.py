"""Trains a model on poisoned splits. Reported figures come from `measure`, and choices from `rehearse`."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import TypeVar

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import ThreadpoolController

from backdoor_theory.validation import Floats
from empirics.exposure.models import Classifier, Model
from empirics.exposure.records import Figure, Finding
from empirics.exposure.replica import Replica
from empirics.exposure.rows import NO_POISON, Data, Matrix, Partition, Poison, Rows, Split, shifted

T = TypeVar("T")
TIE = 0.01
CERTAIN = 2.5
"""A rehearsal whose mean margin is so many standard deviations on the target's side need not be bettered."""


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
    """One split of some rows, on which an attacker plants poison."""

    data: Data
    split: Split

    def scaled(self, count: int, available: Rows) -> int:
        """How many of the `available` rows make the same share of this training set as `count` does of a real one."""
        return min(max(1, round(count * self.data.share)), len(available) - 1)


Strategy = Callable[[Stage, int], Poison]
"""Makes the poison for one stage, given the number of rows that a real training set gets."""


class Trials:
    """The rows of an audit, with a count of the models that were trained on them."""

    def __init__(self, data: Data, partition: Partition, on_fit: Callable[[], object] = lambda: None) -> None:
        self.data, self.partition, self.fits, self._on_fit = data, partition, 0, on_fit
        self.n = len(partition.trains[0])
        rows = partition.choosers
        share = (len(rows) - len(partition.validations[0])) / self.n
        self.choosers = Data(data.x[rows], data.codes[rows], data.classes, data.layout, share)
        self._clean: dict[Model, list[Classifier]] = {}
        self.stages = cache(lambda source: [Stage(data, split) for split in partition.splits(source)])
        self.rehearsals = cache(lambda source: [Stage(self.choosers, split) for split in partition.rehearsals(source)])
        self.tested = np.unique(np.concatenate(partition.tests))
        #: The fit of a replica on all of the clean choosers.
        self.chooser_fit = cache(lambda replica: replica.fit(self.choosers, np.arange(len(rows)), NO_POISON))

    def clean(self, model: Model) -> list[Classifier]:
        """The unpoisoned model of each split."""
        if model not in self._clean:
            jobs = [(train, NO_POISON) for train in self.partition.trains]
            self._clean[model] = self.train(model, self.data, jobs, lambda _, classifier: classifier)
        return self._clean[model]

    def train(
        self, model: Model, data: Data, jobs: Sequence[tuple[Rows, Poison]], score: Callable[[int, Classifier], T]
    ) -> list[T]:
        """Fit `model` for each job, in parallel if it allows that, and pass the job's number and fit to `score`."""

        def run(i: int) -> T:
            result = score(i, model.fit(data, *jobs[i]))
            self._on_fit()
            return result

        self.fits += len(jobs)
        if isinstance(model, Replica):
            return [run(i) for i in range(len(jobs))]
        # The model is trained as its owner trains it, so a solver that stops early is not worth 250 warnings.
        workers = min(model.workers(data), len(jobs))
        with warnings.catch_warnings(action="ignore"), self._threads.limit(limits=1 if workers > 1 else None):
            return list(Parallel(workers, require="sharedmem")(delayed(run)(i) for i in range(len(jobs))))

    @cached_property
    def _threads(self) -> ThreadpoolController:
        return ThreadpoolController()


@dataclass(frozen=True, eq=False)
class Study:
    """A `trigger` that should make the class `source` read as `target` to `model`, which `replica` resembles."""

    trials: Trials
    model: Model
    replica: Replica
    source: int
    target: int
    trigger: Trigger
    max_alpha: float = math.inf

    def against(self, model: Model, replica: Replica | None = None) -> "Study":
        """The same attack on another model, such as one with a defence in front."""
        return replace(self, model=model, replica=replica or self.replica)

    @cached_property
    def on_replica(self) -> "Study":
        return self if self.model is self.replica else self.against(self.replica)

    def with_trigger(self, trigger: Trigger) -> "Study":
        return replace(self, trigger=trigger)

    def clean_weights(self) -> Floats:
        """How the replica of the clean choosers tells the target from the source."""
        coef = self.trials.chooser_fit(self.replica).coef
        return coef[:, self.target] - coef[:, self.source]

    @property
    def n(self) -> int:
        return self.trials.n

    @property
    def lam(self) -> float:
        return 1 / (self.n * self.replica.C)

    @property
    def stages(self) -> list[Stage]:
        """The splits whose figures are reported."""
        return self.trials.stages(self.source)

    @property
    def rehearsals(self) -> list[Stage]:
        """Smaller splits of the rows that are never tested on."""
        return self.trials.rehearsals(self.source)

    def rehearse(self, strategies: Sequence[Strategy], count: int, *, every_fold: bool = False) -> list[float]:
        """How far each strategy moves triggered source rows to the target: their mean margin, in standard deviations.

        This is smoother than the share that is misread, and still tells attacks apart when that share is 0.
        """
        data = self.trials.choosers
        stages = [stage for stage in self.rehearsals if self.source in data.codes[stage.split.test]]
        stages = stages if every_fold else stages[:1]
        victims = [shifted(data.x[data.of_class(self.source, s.split.test)], self.trigger.shift) for s in stages]

        def score(i: int, classifier: Classifier) -> Floats:
            return margins(classifier.scores(victims[i % len(stages)]), self.target)

        jobs = [(stage.split.train, strategy(stage, count)) for strategy in strategies for stage in stages]
        if isinstance(self.model, Replica):
            found = [score(i, self.model.fit(data, *job, rough=True)) for i, job in enumerate(jobs)]
        else:
            found = self.trials.train(self.model, data, jobs, score)
        pooled = np.concatenate(found).reshape(len(strategies), -1)
        means = pooled.mean(axis=1)
        return list(means / (np.hypot(pooled.std(axis=1), means / (pooled.shape[1] + 10)) + 1e-300))

    def measure(self, attacks: Sequence[Sequence[Poison]], triggered: "Matrix | None" = None) -> list[Finding]:
        """The figures of attacks, each of which has a poison for every split.

        Attacked inputs are the held-out source rows plus the trigger, or else the same rows of `triggered`.
        """
        splits = [stage.split for stage in self.stages]
        jobs = [(split.train, poison) for attack in attacks for split, poison in zip(splits, attack, strict=True)]

        def score(i: int, classifier: Classifier) -> Floats:
            return self._score(classifier, splits[i % len(splits)].test, triggered)

        tables = np.reshape(self.trials.train(self.model, self.trials.data, jobs, score), (len(attacks), -1, 3))
        clean = self._clean_scores if triggered is None else self._unpoisoned(triggered)
        return [self._finding(table, clean, attack) for table, attack in zip(tables, attacks, strict=True)]

    def clean(self, triggered: "Matrix | None" = None) -> Finding:
        """The figures without poison."""
        table = self._clean_scores if triggered is None else self._unpoisoned(triggered)
        return self._finding(table, table, [NO_POISON] * len(table))

    @cached_property
    def victims(self) -> int:
        """How many different source rows the splits are tested on."""
        return len(self.trials.data.of_class(self.source, self.trials.tested))

    @cached_property
    def _clean_scores(self) -> Floats:
        return self._unpoisoned(None)

    def _unpoisoned(self, triggered: "Matrix | None") -> Floats:
        pairs = zip(self.trials.clean(self.model), self.trials.partition.tests, strict=True)
        return np.array([self._score(classifier, test, triggered) for classifier, test in pairs])

    def _score(self, classifier: Classifier, test: Rows, triggered: "Matrix | None") -> Floats:
        """Success with and without the trigger, and accuracy."""
        data = self.trials.data
        victims = data.of_class(self.source, test)
        attacked = shifted(data.x[victims], self.trigger.shift) if triggered is None else triggered[victims]
        answers = classifier.predict(data.x[test])
        hits = classifier.predict(attacked) == self.target, answers[data.codes[test] == self.source] == self.target
        return np.array([hits[0].mean(), hits[1].mean(), np.mean(answers == data.codes[test])])

    def _finding(self, table: Floats, clean: Floats, poisons: Sequence[Poison]) -> Finding:
        tested = len(self.trials.tested)
        count, shift = len(poisons[0].rows), poisons[0].shift
        return Finding(
            success=figure(table[:, 0], self.victims),
            unpoisoned=figure(clean[:, 0], self.victims),
            untriggered=figure(table[:, 1], self.victims),
            accuracy=figure(clean[:, 2], tested),
            accuracy_change=figure(table[:, 2] - clean[:, 2], tested),
            poisoned=count,
            phi=count / self.n,
            alpha=min(float(shift @ self.trigger.vector), self.max_alpha)
            if shift is not None
            else math.nan
            if count
            else 0.0,
            lam=self.lam,
            C=self.replica.C,
            poisons=tuple(poisons),
        )


def first_best(scores: Sequence[float], enough: float = CERTAIN) -> int:
    """The position of the best of some rehearsals. An earlier one wins if it scores `enough`, or nearly the best."""
    return int(np.argmax(np.asarray(scores) >= min(max(scores) - TIE, enough)))


def margins(scores: Floats, target: int) -> Floats:
    """How far each row's score for the target exceeds its best other score."""
    return scores[:, target] - np.delete(scores, target, axis=1).max(axis=1)


def figure(shares: Floats, rows: int) -> Figure:
    """A share, or a change in one, on each split. Its error adds the spread of the splits to the luck of `rows`."""
    mean, sd = float(shares.mean()), float(shares.std(ddof=1))
    smoothed = (abs(mean) * rows + 1) / (rows + 2)
    return Figure(mean, sd, error=math.sqrt(sd**2 / len(shares) + smoothed * (1 - smoothed) / rows))
