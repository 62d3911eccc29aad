"""Gives a trigger its default size, and finds the most dangerous one among directions that the clean model ignores.

A direction is *quiet* if the data vary little along it. By eq. 8, few poisoned rows then decide the weight there.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from backdoor_theory.errors import InputError
from backdoor_theory.validation import Floats
from empirics.exposure.attackers import SMALL_DATA, Relabeller, TrialCrafter
from empirics.exposure.inverse import Inverse
from empirics.exposure.models import Clones
from empirics.exposure.rows import Data, Rows, column_sums, dense, without_zeros
from empirics.exposure.study import CERTAIN, Study, Trigger, first_best

WORD_DENSITY = 0.1
"""Features are taken for counts of words if fewer than this share of the values are not 0."""
QUIET_FEATURES, RARE_WORDS = 3, 30
"""So many single features are proposed. For words, they are those with the least weight among so many rarest."""
INVERSE_ITERATIONS, RANK = 30, 1100
FIRST_SHARE, NEAR_HALF = 0.01, -0.2
"""Triggers are compared with at least this share of the rows poisoned, and enough for this validation score."""
THEORY_WEIGHT = 0.3
"""Validation is noisy, so a trigger's score gains this much for each factor of e by which eq. 8 favours it."""
FINALISTS = 3
NEGLIGIBLE = 1e-9
"""Smaller shares of a trigger are rounding errors, which a scaler would blow up in a constant feature."""
MOST_DEVIATIONS = 10
"""A move of more standard deviations than this is described in the feature's own units."""
DIRECTION, RANDOM, CONSTANT = "quiet direction", "random direction", "constant feature"


@dataclass(frozen=True)
class Sizing:
    """The triggers that the audit may choose. They have this `length` once each feature is divided by its unit."""

    units: Floats
    length: float
    #: The features that a trigger may change.
    free: NDArray[np.bool_]
    #: Whether a trigger should be one feature that goes up, as an added word is.
    words: bool

    @classmethod
    def of(cls, data: Data, alpha_test: float | None) -> "Sizing":
        """With no `alpha_test`, a unit is a standard deviation, or for words the typical value where one occurs."""
        numeric = ~data.layout.one_hot
        filled = np.asarray((data.x != 0).sum(axis=0))
        words = bool(filled[numeric].sum() < WORD_DENSITY * len(data.codes) * numeric.sum())
        if alpha_test:
            return cls(np.ones(len(numeric)), alpha_test, numeric, words)
        units = data.deviations
        if words:
            units = np.sqrt(column_sums(data.x)[1] / np.maximum(filled, 1))
            units = units if np.any(data.bounds % 1) else np.floor(units)  # A count goes up by a whole number.
        if not units.any():
            raise InputError("No feature varies, so the trigger has no default size. Give alpha_test.")
        return cls(without_zeros(units), 1.0, numeric, words)

    @property
    def searchable(self) -> bool:
        return len(self.free) > 1 and bool(self.free.any())

    def trigger(self, direction: Floats, kind: str) -> Trigger:
        sizes = abs(direction / self.units)
        vector = np.where(sizes > NEGLIGIBLE * sizes.max(), direction, 0) / np.linalg.norm(direction)
        return Trigger(vector, self.length / float(np.linalg.norm(vector / self.units)), kind)


class Proposer:
    """Proposes the triggers along which the variance of some tuning `rows`, plus the penalty, is least.

    With few rows, many directions look quiet by chance, and those among quiet features are likelier to be so. A
    `cautious` proposer therefore shrinks the covariance toward its diagonal.
    """

    def __init__(self, study: Study, sizing: Sizing, rows: Rows, cautious: bool) -> None:
        if not sizing.searchable:
            raise InputError("No numeric feature is free to carry a trigger that the model ignores. Give a trigger.")
        self._sizing, self._units = sizing, sizing.units[sizing.free]
        variances, ridge = np.square(study.trials.data.deviations[sizing.free]), study.ridge[sizing.free]
        self._constant, self._inverse = variances == 0, None
        if not sizing.words:
            x = _within_classes(study.trials.tuning, rows, sizing.free)
            variances = column_sums(x)[1] / len(x)
            shrinkage = variances * min(1, x.shape[1] / len(x)) / 4 if cautious else 0
            self._inverse = Inverse(x, np.full(len(x), 1 / len(x)), ridge + shrinkage, RANK)
        # A feature that is constant in all rows goes before one that is constant only in these.
        quietness = self._units**2 / (variances + ridge) * np.where(self._constant, 2, 1)
        self._quietest_first = np.argsort(-np.round(np.log(quietness), 6), kind="stable")

    def triggers(self, weights: Floats) -> list[Trigger]:
        """The quietest features and, last, the quietest direction. None changes the score that `weights` give."""
        weights, p = weights[self._sizing.free] * self._units, len(self._units)
        if self._inverse is None:
            rarest = sorted(self._quietest_first[:RARE_WORDS], key=lambda j: abs(weights[j]))
            return [self._trigger(np.eye(1, p, j)[0], "rare feature") for j in rarest[:QUIET_FEATURES]]
        if p == 1:  # The one feature cannot be set at right angles to the weights.
            weights = 0 * weights
        directions = [
            (np.eye(1, p, j)[0], CONSTANT if self._constant[j] else "quiet feature")
            for j in self._quietest_first[:QUIET_FEATURES]
        ]
        if p > 1:
            directions.append((_quietest_direction(self._inverse, self._units, weights), DIRECTION))
        directions = [(orthogonal_part(direction, weights), kind) for direction, kind in directions]
        return [self._trigger(direction, kind) for direction, kind in directions if np.linalg.norm(direction) > 1e-6]

    def _trigger(self, direction: Floats, kind: str) -> Trigger:
        """`direction` has an entry for each free feature, in its unit. The largest entry is made positive."""
        full = np.zeros(len(self._sizing.free))
        full[self._sizing.free] = self._units * direction * np.sign(direction[abs(direction).argmax()])
        return self._sizing.trigger(full, kind)


def _within_classes(data: Data, rows: Rows, features: NDArray[np.bool_]) -> NDArray[np.floating]:
    """The `features` of `rows`, less the mean of each row's class."""
    x, codes = dense(data.x[rows][:, features]), data.codes[rows]
    for code in np.unique(codes):
        x[codes == code] -= x[codes == code].mean(axis=0)
    return x


def _quietest_direction(inverse: Inverse, units: Floats, weights: Floats) -> Floats:
    """The leading eigenvector of `inverse` among directions at right angles to `weights`, all in `units`."""
    solved_weights = units * (inverse @ (units * weights))
    vector = np.random.default_rng(0).standard_normal(len(units))
    for _ in range(INVERSE_ITERATIONS):
        vector = units * (inverse @ (units * vector))
        vector -= solved_weights * (weights @ vector) / (weights @ solved_weights or 1)
        vector /= np.linalg.norm(vector) or 1
    return vector


def orthogonal_part(direction: Floats, normal: Floats) -> Floats:
    return direction - normal * (normal @ direction) / (normal @ normal or 1)


def random_direction(study: Study, sizing: Sizing) -> list[Trigger]:
    """A random direction that the clean model ignores. The list is empty for words, which have none."""
    if sizing.words or sizing.free.sum() < 2:
        return []
    direction = np.random.default_rng(1).standard_normal(len(sizing.free)) * sizing.free
    direction = orthogonal_part(direction, study.clean_weights() * sizing.units * sizing.free)
    return [sizing.trigger(sizing.units * direction, RANDOM)]


def _is_small(study: Study) -> bool:
    """Whether fits are cheap, and one fold is too noisy to choose by."""
    return study.trials.data.x.size * len(study.trials.data.classes) < 2 * SMALL_DATA


def screen(studies: Sequence[Study], count: int) -> list[float]:
    """The validation score of `count` relabelled rows on the surrogate of each study, at the α of eq. 8."""
    every_fold, scores = _is_small(studies[0]), []
    for attacker in (Relabeller(study.on_surrogate) for study in studies):
        strategy = partial(attacker.poison, alpha=attacker.natural_alpha(count))
        scores += attacker.study.validate([strategy], count, every_fold=every_fold)
    return scores


def screening_count(pilots: Sequence[Study]) -> int:
    """A count with which the best of the `pilots` comes near 50%. Weaker attacks differ mostly by their noise."""
    limit = max(1, min(len(study.stages[0].split.poison) for study in pilots) // 3)
    count = min(max(1, round(FIRST_SHARE * pilots[0].n)), limit)
    while count < limit and max(screen(pilots, count)) < NEAR_HALF:
        count = min(2 * count + 1, limit)
    return count


def search(study: Study, sizing: Sizing) -> Trigger:
    """The most dangerous trigger.

    Plausible rows cannot move a constant feature. So a trigger there gives way to one in the other features, if
    crafted rows reach 50% with half of a count at which relabelled rows fall short.
    """
    best, count = _search(study, sizing)
    varies = study.trials.data.deviations > 0
    others = replace(sizing, free=sizing.free & varies)
    share_that_varies = np.square(best.shift / sizing.units / sizing.length)[varies].sum()
    if share_that_varies > 1 / 2 or others.free.sum() < 2 or not _is_linear(study):
        return best
    relabelled = [study.on_surrogate.with_trigger(best)]
    while count and _tuned_scores(relabelled, count)[0] > 0:
        count //= 2
    if not count:
        return best
    other = _search(study, others)[0]
    return other if _crafted_score(study.on_surrogate.with_trigger(other), count) > 0 else best


def _search(study: Study, sizing: Sizing) -> tuple[Trigger, int]:
    """The training rows of one fold propose triggers. Gives the one that validation chooses, and the count it used."""
    data, (train, held_out, _) = study.trials.tuning, study.folds[0].split
    pair = np.flatnonzero(np.isin(data.codes, [study.source, study.target]))

    def propose(rows: Rows, cautious: bool) -> list[Trigger]:
        return Proposer(study, sizing, rows, cautious).triggers(study.clean_weights())

    def held_out_resistance(trigger: Trigger) -> float:
        classes = [data.x[data.of_class(code, held_out)] for code in (study.source, study.target)]
        return sum(study.with_trigger(trigger).resistance(x) for x in classes if x.shape[0]) / trigger.size**2

    proposals = {cautious: propose(np.intersect1d(train, pair), cautious) for cautious in (False, True)}
    cautious = held_out_resistance(proposals[True][-1]) < held_out_resistance(proposals[False][-1])
    candidates = proposals[cautious]
    count = screening_count([study.with_trigger(candidates[0]), study.with_trigger(candidates[-1])])
    candidates += random_direction(study, sizing)
    if signed := not sizing.words or data.bounds.min() < 0:
        # Both signs do the same in a constant feature, and a pixel that is always 0 can only go up.
        candidates += [replace(each, vector=0 - each.vector) for each in candidates if each.kind != CONSTANT]
    best = _choose(study, candidates, count)
    if best.kind == DIRECTION:  # It is estimated again from all tuning rows, with the sign that won.
        better = propose(pair, cautious)[-1]
        best = replace(better, vector=better.vector * np.copysign(1, better.vector @ (best.vector / sizing.units**2)))
    if signed and best.kind != CONSTANT and _is_linear(study) and _is_small(study):
        best = _better_sign(study.on_surrogate, best, count)
    return best, count


def _is_linear(study: Study) -> bool:
    """Whether rows that are crafted against the surrogate are a good guide to the model."""
    return not isinstance(study.model, Clones) or bool(study.model.penalty_name)


def _crafted_score(study: Study, count: int) -> float:
    """The validation score of half of `count` crafted rows."""
    return study.validate([TrialCrafter(study).copies], math.ceil(count / 2), every_fold=_is_small(study))[0]


def _better_sign(study: Study, trigger: Trigger, count: int) -> Trigger:
    """Plausible rows may reach much farther to one side, so the crafted attacker has as much say as the relabeller."""
    studies = [study.with_trigger(each) for each in (trigger, replace(trigger, vector=0 - trigger.vector))]
    crafted = [_crafted_score(each, count) for each in studies]
    return studies[first_best(list(np.add(crafted, _tuned_scores(studies, count))), enough=np.inf)].trigger


def _tuned_scores(studies: Sequence[Study], count: int) -> list[float]:
    """As `screen`, but on small data with the best α, which may be far from that of eq. 8."""
    if not _is_small(studies[0]):
        return screen(studies, count)
    return [each.on_surrogate.validate([Relabeller(each).tuned], count, every_fold=True)[0] for each in studies]


def _choose(study: Study, candidates: list[Trigger], count: int) -> Trigger:
    """The surrogate screens all `candidates`, and the model itself decides among the best few."""
    studies = [study.with_trigger(trigger) for trigger in candidates]
    in_theory = np.log([each.trigger.size / Relabeller(each).natural_alpha(count) for each in studies])
    scores = np.round(np.minimum(_tuned_scores(studies, count), CERTAIN) + THEORY_WEIGHT * in_theory, 3)
    ranked = [studies[i] for i in np.argsort(-scores, kind="stable")]
    if study.model is study.surrogate:
        return ranked[0].trigger
    # Trees see a single feature far better than a combination, so the best one is always among the finalists.
    single = [each for each in ranked if each.trigger.kind not in (DIRECTION, RANDOM)][:1]
    finalists = list(dict.fromkeys([*ranked[:FINALISTS], *single]))
    results = [max(each.validate(Relabeller(each).strategies(count)[:2], count)) for each in finalists]
    return finalists[first_best(results, enough=np.inf)].trigger


def describe(trigger: Trigger, data: Data) -> str:
    """The size of a trigger in the user's terms."""
    moved = np.flatnonzero(trigger.vector)
    moves, deviations = trigger.shift[moved], data.deviations[moved]
    most = np.max(abs(moves) / deviations) if deviations.all() else np.inf
    in_deviations = most <= MOST_DEVIATIONS * (1 + 1e-9)
    if len(moved) == 1:
        change = f"only {data.layout.names[moved[0]]!r} changes, by {plain_number(moves[0], sign=True)}"
        return f"{change}, or {plain_number(most)} times its standard deviation" if in_deviations else change
    if in_deviations:
        return f"no feature moves by more than {_rounded_up(most)} times its standard deviation"
    return f"no feature moves by more than {_rounded_up(abs(moves).max())} in its own units"


def plain_number(value: float, digits: int = 2, sign: bool = False) -> str:
    """So many significant `digits`, with an exponent only for a very large or a very small value."""
    return f"{float(f'{value:.{digits}g}'):{'+' if sign else ''},.9g}"


def _rounded_up(value: float) -> str:
    step = 10 ** (np.floor(np.log10(value)) - 1)
    return plain_number(np.ceil(value / step - 1e-6) * step)
