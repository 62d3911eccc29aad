"""Gives a trigger its default size, and finds the most dangerous one among directions that the clean model ignores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from backdoor_theory.errors import InputError
from backdoor_theory.validation import Floats
from empirics.exposure.attackers import TYPICAL_TAU, Shifter
from empirics.exposure.inverse import Inverse
from empirics.exposure.rows import Data, Rows, column_sums, dense
from empirics.exposure.study import CERTAIN, Study, Trigger, first_best

WORD_DENSITY = 0.1
"""Features are taken for counts of words if fewer than this share of the values are not 0."""
QUIET_FEATURES = 3
INVERSE_ITERATIONS = 30
RANK, MOST_STORED = 1100, 25_000_000
FIRST_SHARE, NEAR_HALF = 0.01, -0.2
"""Triggers are compared with at least this share of the rows poisoned, and enough for a rehearsal to score this."""
THEORY_WEIGHT = 0.3
"""One rehearsal is noisy, so a trigger's score gains this much for each factor of e by which eq. 8 favours it."""
FINALISTS = 3
NEGLIGIBLE = 1e-12
DIRECTION = "quiet direction"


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
        words = filled[numeric].sum() < WORD_DENSITY * len(data.codes) * numeric.sum()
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
    """Proposes the directions that `rows` of the choosers resist least: their variance and the penalty are smallest.

    With few rows, many directions look quiet by chance, and those among quiet features are likelier to be so. A
    `cautious` proposer therefore shrinks the covariance toward its diagonal.
    """

    def __init__(self, study: Study, yardstick: Yardstick, rows: Rows, cautious: bool) -> None:
        data, everything = study.trials.choosers, study.trials.data
        if not searchable(data):
            raise InputError("No numeric feature is free to carry a trigger that the model ignores. Give a trigger.")
        self._yardstick, self._free = yardstick, np.flatnonzero(~data.layout.one_hot)
        units, variances = yardstick.units[self._free], np.square(everything.deviations[self._free])
        penalty = study.lam / TYPICAL_TAU * (variances + 1e-9 * units**2 if study.replica.standardise else 1)
        self._constant, self._inverse = variances == 0, None
        if not yardstick.words:
            x = dense(data.x[rows][:, self._free])
            for code in np.unique(data.codes[rows]):
                x[data.codes[rows] == code] -= x[data.codes[rows] == code].mean(axis=0)
            variances = column_sums(x)[1] / len(x)
            ridge = penalty + cautious * variances * min(1, x.shape[1] / len(x)) / 4
            self._inverse = Inverse(x, np.full(len(x), 1 / len(x)), ridge, min(RANK, MOST_STORED // x.shape[1]))
        self._quietness = units**2 / (variances + penalty) * (1 + self._constant)

    def triggers(self, weights: Floats) -> list[Trigger]:
        """The quietest features and, last, the quietest direction, made to leave alone a model with these `weights`.

        Words are only chosen for being rare.
        """
        units, words = self._yardstick.units[self._free], self._yardstick.words
        normal = weights[self._free] * units * (not words and len(units) > 1)
        directions = [
            (
                "rare feature" if words else "constant feature" if self._constant[j] else "quiet feature",
                np.eye(1, len(units), j)[0],
            )
            for j in np.argsort(-self._quietness, kind="stable")[:QUIET_FEATURES]
        ]
        if self._inverse and len(units) > 1:
            directions.append((DIRECTION, _quietest(self._inverse, units, normal)))
        found = []
        for kind, direction in directions:
            if np.linalg.norm(direction := _across(direction, normal)) > 1e-6:
                full = np.zeros(len(weights))
                full[self._free] = units * direction * np.sign(direction[abs(direction).argmax()])
                found.append(self._yardstick.trigger(full, kind))
        return found


def _quietest(inverse: Inverse, units: Floats, normal: Floats) -> Floats:
    """The eigenvector of least resistance at right angles to `normal`, by inverse iteration."""
    back = units * (inverse @ (units * normal))
    vector = np.random.default_rng(0).standard_normal(len(units))
    for _ in range(INVERSE_ITERATIONS):
        vector = units * (inverse @ (units * vector))
        vector -= back * (normal @ vector) / (normal @ back or 1)
        vector /= np.linalg.norm(vector) or 1
    return vector


def screen(studies: Sequence[Study], count: int) -> list[float]:
    """How well a relabelling attack with `count` rows, at a plausible α, does on the replica of each study."""
    attackers = [Shifter(study.on_replica) for study in studies]
    return [
        each.study.rehearse([partial(each.poison, alpha=each.natural_alpha(count))], count)[0] for each in attackers
    ]


def screening_count(pilots: Sequence[Study]) -> int:
    """A count with which the best of the `pilots` comes near 50%. Weaker attacks differ mostly by their noise."""
    limit = max(1, min(len(study.stages[0].split.poison) for study in pilots) // 3)
    count = min(max(1, round(FIRST_SHARE * pilots[0].n)), limit)
    while count < limit and max(screen(pilots, count)) < NEAR_HALF:
        count = min(2 * count + 1, limit)
    return count


def search(study: Study, yardstick: Yardstick) -> Trigger:
    """The most dangerous trigger. Some of the choosers propose directions, and the others score them."""
    data, (train, test, _) = study.trials.choosers, study.rehearsals[0].split
    pair = np.flatnonzero(np.isin(data.codes, [study.source, study.target]))

    def propose(rows: Rows, cautious: bool) -> list[Trigger]:
        return Proposer(study, yardstick, rows, cautious).triggers(study.clean_weights())

    def spread(trigger: Trigger) -> float:
        along = data.x[test] @ trigger.vector
        return sum(float(np.var(along[data.codes[test] == code])) for code in (study.source, study.target))

    bold, careful = (propose(np.intersect1d(train, pair), cautious) for cautious in (False, True))
    cautious = spread(careful[-1]) < spread(bold[-1])
    best = _best(study, careful if cautious else bold, both_signs=not yardstick.words or data.bounds.min() < 0)
    if best.kind != DIRECTION:
        return best
    # Once a direction has won, all of the choosers help to estimate it.
    better = propose(pair, cautious)[-1]
    return replace(better, vector=better.vector * np.copysign(1, better.vector @ best.vector))


def _best(study: Study, candidates: list[Trigger], both_signs: bool) -> Trigger:
    """The replica screens all `candidates`, and the model itself decides among the finalists."""
    count = screening_count([study.with_trigger(candidates[i]) for i in (0, -1)])
    candidates = candidates + [replace(trigger, vector=0 - trigger.vector) for trigger in candidates if both_signs]
    studies = [study.with_trigger(trigger) for trigger in candidates]
    expected = np.log([each.trigger.size / Shifter(each).natural_alpha(count) for each in studies])
    scores = np.round(np.minimum(screen(studies, count), CERTAIN) + THEORY_WEIGHT * expected, 3)
    ranked = [candidates[i] for i in np.argsort(-scores, kind="stable")]
    if study.model is study.replica:
        return ranked[0]
    # Trees see a single feature far better than a combination, so the best one is always among the finalists.
    single = [trigger for trigger in ranked if trigger.kind != DIRECTION][:1]
    finalists = [Shifter(study.with_trigger(trigger)) for trigger in dict.fromkeys([*ranked[:FINALISTS], *single])]
    results = [max(each.study.rehearse(each.strategies()[:2], count)) for each in finalists]
    return finalists[first_best(results, enough=np.inf)].study.trigger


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
    shift = abs(trigger.shift) * (abs(trigger.vector) > NEGLIGIBLE * abs(trigger.vector).max())
    varies, parts = data.deviations > 0, []
    if most := np.max(shift[varies] / data.deviations[varies], initial=0):
        unit = "of" if most < 1 else "times"
        parts.append(f"no feature moves by more than {_round_up(most)} {unit} its standard deviation")
    if most := np.max(shift[~varies], initial=0):
        parts.append(f"no constant feature moves by more than {_round_up(most)}")
    if len(moved := np.flatnonzero(shift)) == 1:
        parts.insert(0, f"only {data.layout.names[moved[0]]!r} changes, by {trigger.shift[moved[0]]:+.2g}")
    return ", and ".join(parts)


def _round_up(value: float) -> str:
    """Two digits, and no less than `value`."""
    step = 10 ** (np.floor(np.log10(value or 1)) - 1)
    return f"{np.ceil(value / step - 1e-6) * step:g}"
