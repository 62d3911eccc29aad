"""The audit of the two-class model of one source and the target."""

import math
from collections.abc import Iterator
from dataclasses import astuple
from functools import cached_property

import numpy as np

from backdoor_theory.errors import InputError
from empirics.exposure.budgets import exposure, forecast
from empirics.exposure.directions import as_triggers, residuals, search
from empirics.exposure.regularisation import regularisation
from empirics.exposure.report import Audit, Exposure, Figure, Source, Spectrum
from empirics.exposure.sample import Sample
from empirics.exposure.study import Settings, Study, trained
from empirics.exposure.trials import Attack, Split, Trigger

TRIGGER_SHARE = 0.03


class Pair:
    """Holds the `study` and the `trigger` of the headline figures: the user's own, or else the most dangerous one."""

    def __init__(
        self,
        sample: Sample,
        source: int,
        target: int,
        settings: Settings,
        vector: np.ndarray | None,
        triggered: np.ndarray | None,
    ) -> None:
        self.sample, self.settings, self.names = sample, settings, (sample.classes[source], sample.classes[target])
        self.rows = np.flatnonzero(np.isin(sample.codes, [source, target]))
        self.x, self.y = sample.x[self.rows], np.where(sample.codes[self.rows] == target, 1, -1)
        self.triggered = None if triggered is None else triggered[self.rows]
        spread = residuals(self.x, self.y)
        self.trace = float(np.einsum("ij,ij->", spread, spread, dtype=float)) / (len(self.y) - 2)
        self.size, kind = TRIGGER_SHARE * math.sqrt(self.trace), "given"
        if self.triggered is not None:
            vector = (self.triggered - self.x)[self.y < 0].mean(axis=0, dtype=float)
            self.size, kind = float(np.linalg.norm(vector)), "patch"
            if not self.size:
                raise InputError(f"The triggered features of class {self.names[0]!r} are the same as the clean ones.")
        self.size = settings.alpha_test or self.size
        if not self.size:
            raise InputError("No feature varies within a class, so the trigger has no default size. Give alpha_test.")
        if vector is not None:
            self.study = Study(self.x, self.y, np.arange(len(self.y)), settings)
            self.trigger = as_triggers(vector[None], [kind], self.size, spread)[0]
        elif self.x.shape[1] > 1:
            self.study, self.trigger, _ = self.searched
        else:
            raise InputError("The model uses its only feature, so there is no direction to search. Give a trigger.")

    @cached_property
    def searched(self) -> tuple[Study, Trigger, Spectrum]:
        return search(self.x, self.y, self.settings, self.size, self.sample.features)

    @cached_property
    def as_source(self) -> Source:
        """The mean success over the poison rates, trained at the predicted strengths."""
        rates = self.study.predict(self.trigger, self.study.counts(self.study.n, self.study.limit))
        rates = self.study.confirm([self.trigger] * len(rates), rates)
        success = Figure(*np.mean([astuple(rate.success) for rate in rates], axis=0).tolist())
        return Source(success, rates[0].unpoisoned, self.names[0], int(np.sum(self.y < 0)))

    def report(self, accuracy_loss: float, sources: list[Source], notes: list[str]) -> Audit:
        study, trigger, n = self.study, self.trigger, self.settings.n or 0
        found = exposure(study, trigger)
        notes = [*notes, *self._caveats(found)]
        # λ is judged against the attack that reaches the highest level, or else against the highest poison rate.
        count = max(1, min(found.thresholds[-1].poisoned or study.limit, found.rates[-1].poisoned))
        penalties = regularisation(study, trigger, count, self.trace, accuracy_loss)
        larger = None
        if n > study.n + 1 and not (larger := forecast(study, trigger, n)):
            notes.append(f"n = {n:,} is more than can be trained or predicted: {study.theory.trouble}")
        patch = {}
        if self.triggered is not None:
            for k in [0, *(rate.poisoned for rate in found.rates)]:
                successes = study.trials.measure_patch(self.triggered, Attack(trigger, k, 0, study.lam))
                patch[k] = trained(successes, Figure())
        other, _, spectrum = self.searched if self.x.shape[1] > 1 else (study, trigger, None)
        return Audit(
            *self.names,
            classes=len(self.sample.classes),
            rows=len(self.y),
            loss=self.settings.loss.name,
            trigger_kind=trigger.kind,
            trigger=trigger.vector,
            alpha_test=self.size,
            exposure=found,
            forecast=larger,
            spectrum=spectrum,
            regularisation=penalties,
            patch=patch,
            sources=sources,
            splits=[Split(*(self.rows[rows] for rows in split)) for split in study.trials.splits],
            notes=notes,
            settings=sum(len(each.theory.settings) for each in {study, other}),
            fits=sum(each.trials.fits for each in {study, other}),
        )

    def _caveats(self, found: Exposure) -> Iterator[str]:
        study = self.study
        balanced = study.trials.measure([Attack(self.trigger, 0, 0, study.lam)])[0].balanced_accuracy.mean()
        if balanced < 0.6:
            yield f"The clean model barely tells the classes apart: its balanced accuracy is {balanced:.0%}."
        if any(math.isnan(rate.success.predicted) for rate in found.rates):
            yield f"Where the theory has no answer, the search was by training alone: {study.theory.trouble}"
