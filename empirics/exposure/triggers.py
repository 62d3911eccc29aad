"""Gives a trigger its default size, and finds the most dangerous one among directions that the clean model ignores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from backdoor_theory.errors import InputError
from backdoor_theory.validation import Floats
from empirics.exposure.attackers import TYPICAL_TAU, Shifter
from empirics.exposure.inverse import Inverse
from empirics.exposure.rows import Data, Rows, column_sums
from empirics.exposure.study import Study, Trigger, first_best

WORD_DENSITY = 0.1
"""Features are taken for counts of words if none is negative, and fewer than this share of the values are not 0."""
QUIET_FEATURES = 3
INVERSE_ITERATIONS = 30
RANK, MOST_STORED = 1100, 25_000_000
SCREENING_SHARE = 0.02
"""Triggers are compared with this share of the training rows poisoned."""
FINALISTS = 3


@dataclass(frozen=True)
class Yardstick:
    """Measures triggers. One of the audit's size has this `length` once each feature is divided by its unit."""

    units: Floats
    length: float
    #: Whether a trigger should be one feature that goes up, as an added word is.
    words: bool

    @classmethod
    def of(cls, data: Data, alpha_test: float | None, needs_counts: bool = False) -> "Yardstick":
        """With no `alpha_test`, a unit is a standard deviation, or for words the typical value where one occurs."""
        numeric = ~data.layout.one_hot
        filled = np.asarray((data.x != 0).sum(axis=0))
        words = filled[numeric].sum() < WORD_DENSITY * len(data.codes) * numeric.sum() and data.bounds.min() >= 0
        if alpha_test:
            return cls(np.ones(len(numeric)), alpha_test, bool(words or needs_counts))
        units = np.sqrt(column_sums(data.x)[1] / np.maximum(filled, 1)) if words else data.deviations
        if not units.any():
            raise InputError("No feature varies, so the trigger has no default size. Give alpha_test.")
        return cls(np.where(units > 0, units, np.median(units[units > 0])), 1.0, bool(words or needs_counts))

    def trigger(self, direction: Floats, kind: str) -> Trigger:
        vector = direction / np.linalg.norm(direction)
        return Trigger(vector, self.length / float(np.linalg.norm(vector / self.units)), kind)


def searchable(data: Data) -> bool:
    return data.x.shape[1] > 1 and not data.layout.one_hot.all()


class Proposer:
    """Proposes the directions that `rows` of the choosers resist least: their variance and the penalty are smallest."""

    def __init__(self, study: Study, yardstick: Yardstick, rows: Rows) -> None:
        data, everything = study.trials.choosers, study.trials.data
        self._yardstick, self._free = yardstick, np.flatnonzero(~data.layout.one_hot)
        if not searchable(data):
            raise InputError("No numeric feature is free to carry a trigger that the model ignores. Give a trigger.")
        units, overall = yardstick.units[self._free], np.square(everything.deviations[self._free])
        penalty = study.lam / TYPICAL_TAU * (overall + 1e-9 * units**2 if study.replica.standardise else 1 + 0 * units)
        self._constant = overall == 0
        self._inverses: list[Inverse] = []
        if yardstick.words:
            self._quietness = units**2 / (overall + penalty)
            return
        x = data.x[rows][:, self._free]
        if isinstance(x, np.ndarray):
            for code in np.unique(data.codes[rows]):
                x[data.codes[rows] == code] -= x[data.codes[rows] == code].mean(axis=0)
        weights, rank = np.full(len(rows), 1 / len(rows)), min(RANK, MOST_STORED // x.shape[1])
        self._inverses = [Inverse(x, weights, penalty, rank)]
        variances = self._inverses[0].spread
        self._quietness = units**2 / (variances + penalty) * (1 + self._constant)
        # With few rows, many directions look quiet by chance. Those among quiet features are likelier to be so.
        self._inverses.append(Inverse(x, weights, penalty + variances * min(1, x.shape[1] / len(rows)) / 4, rank))

    def triggers(self, weights: Floats) -> list[Trigger]:
        """Candidates that leave alone a clean model with these `weights`. Words are only chosen for being rare."""
        units = self._yardstick.units[self._free]
        normal = weights[self._free] * units * (not self._yardstick.words and len(units) > 1)
        found = []
        for kind, direction in self._directions(normal, units):
            direction = _across(direction, normal)
            if np.linalg.norm(direction) > 1e-6:
                full = np.zeros(len(weights))
                full[self._free] = units * direction * np.sign(direction[abs(direction).argmax()])
                found.append(self._yardstick.trigger(full, kind))
        return found

    def _directions(self, normal: Floats, units: Floats) -> Iterator[tuple[str, Floats]]:
        """Unit vectors, in the yardstick's units."""
        for j in np.argsort(-self._quietness, kind="stable")[:QUIET_FEATURES]:
            kind = (
                "rare word" if self._yardstick.words else "constant feature" if self._constant[j] else "quiet feature"
            )
            yield kind, np.eye(1, len(units), j)[0]
        for inverse in self._inverses if len(units) > 1 else []:
            yield "quiet direction", _quietest(inverse, units, normal)


def _quietest(inverse: Inverse, units: Floats, normal: Floats) -> Floats:
    """The eigenvector of least resistance at right angles to `normal`, by inverse iteration."""
    back = units * (inverse @ (units * normal))
    vector = np.random.default_rng(0).standard_normal(len(units))
    for _ in range(INVERSE_ITERATIONS):
        vector = units * (inverse @ (units * vector))
        vector -= back * (normal @ vector) / (normal @ back or 1)
        vector /= np.linalg.norm(vector) or 1
    return vector


def screening_count(study: Study) -> int:
    return max(1, min(round(SCREENING_SHARE * study.n), len(study.stages[0].split.poison) // 4))


def screen(study: Study, triggers: Sequence[Trigger]) -> list[float]:
    """How well a relabelling attack with each trigger does on the replica, at a plausible α."""
    count, scores = screening_count(study), []
    for trigger in triggers:
        attacker = Shifter(study.on_replica.with_trigger(trigger))
        scores += attacker.study.rehearse([partial(attacker.poison, alpha=attacker.natural_alpha(count))], count)
    return scores


def search(study: Study, yardstick: Yardstick) -> Trigger:
    """The most dangerous trigger. Some of the choosers propose directions, and the others score them."""
    stage = study.rehearsals[0]
    rows = stage.split.train[np.isin(stage.data.codes[stage.split.train], [study.source, study.target])]
    candidates = Proposer(study, yardstick, rows).triggers(study.clean_weights())
    if not yardstick.words:
        candidates += [replace(trigger, vector=0 - trigger.vector) for trigger in candidates]
    ranked = [candidates[i] for i in np.argsort(-np.round(screen(study, candidates), 6), kind="stable")]
    # Trees see a single feature far better than a combination, so the best one is always among the finalists.
    single = [trigger for trigger in ranked if trigger.kind != "quiet direction"][:1]
    finalists = list(dict.fromkeys([*ranked[:FINALISTS], *single]))
    count, scores = screening_count(study), []
    for trigger in finalists:
        attacker = Shifter(study.with_trigger(trigger))
        options = attacker.strategies()[: 1 if study.model is study.replica else 2]
        scores.append(max(attacker.study.rehearse(options, count)))
    return finalists[first_best(scores, enough=np.inf)]


def typical(study: Study, yardstick: Yardstick) -> list[Trigger]:
    """A random direction that the clean model ignores, to set beside the worst. Words have none."""
    free = ~study.trials.data.layout.one_hot
    if yardstick.words or free.sum() < 2:
        return []
    normal = study.clean_weights() * yardstick.units * free
    direction = _across(np.random.default_rng(1).standard_normal(len(free)) * free, normal)
    return [yardstick.trigger(yardstick.units * direction, "random direction")]


def _across(direction: Floats, normal: Floats) -> Floats:
    """The part of `direction` at right angles to `normal`."""
    return direction - normal * (normal @ direction) / (normal @ normal or 1)


def describe(trigger: Trigger, data: Data) -> str:
    """The size of a trigger in the user's terms."""
    shift, deviations = abs(trigger.shift), data.deviations
    j = int(shift.argmax())
    if np.count_nonzero(shift > 1e-6 * shift[j]) == 1:
        scale = (
            f"{shift[j] / deviations[j]:.2g} of its standard deviation" if deviations[j] else "though it never varies"
        )
        return f"only {data.layout.names[j]!r} moves, by {trigger.shift[j]:.2g}, {scale}"
    most = np.max(shift[deviations > 0] / deviations[deviations > 0], initial=0)
    text = f"no feature moves by more than {_round_up(most)} of its standard deviation"
    if (fixed := np.max(shift[deviations == 0], initial=0)) > 1e-6 * shift[j]:
        text += f", and no constant one by more than {_round_up(fixed)}"
    return text


def _round_up(value: float) -> str:
    """Two digits, and no less than `value`."""
    step = 10 ** (np.floor(np.log10(value or 1)) - 1)
    return f"{np.ceil(value / step - 1e-6) * step:g}"
