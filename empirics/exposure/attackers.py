"""The four attackers. Each has a few strategies, and keeps the one that does best on the tuning rows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from backdoor_theory.validation import Floats
from empirics.exposure.crafting import Ascent, Crafted, Region
from empirics.exposure.records import Finding
from empirics.exposure.rows import NO_POISON, Poison, Rows, dense
from empirics.exposure.study import CERTAIN, TIE, Stage, Strategy, Study, first_best, margins
from empirics.exposure.theory import Theory

SAME_STRATEGY, MOST_CHOICES = 3, 3
"""A strategy is chosen anew for a count beyond this factor from those it was chosen for, and at most so many times."""
SAME_ALPHA = 2
"""Within this factor of a count, the best α is taken to fall with the root of the count, as in eq. 8."""
MOST_DOUBLINGS = 6
LEAST_ALPHA = 0.05
"""Along a trigger with no variance, the search for α starts at this fraction of the test trigger's size."""
SCALED_VARIANCE = 4
"""With a scaler, the poison adds at most this many times a feature's variance. More would only flatten the features,
so that the model gives the commonest class with or without a trigger. That is left to the unchecked attacker."""
MOST_WRITTEN = 5_000_000
"""Strategies that write a different row each time are left out where they would write more numbers than this."""
FEW_ROWS, SMALL_DATA = 30, 400_000
"""Searches are more thorough for fewer poisoned rows, and on data with fewer values, than these."""
HUGE_ROWS, HUGE_ENOUGH = 2, 0.25
"""If so many huge rows fall short of this validation score, about 60% success, the unchecked attacker crafts rows."""
UNCHECKED_REACH = 30
"""Those may lie so many times as far out as plausible ones."""


class Effort(NamedTuple):
    """How hard the crafted attacker searches. The first two are ratios between counts of poisoned rows."""

    reuse_row_within: float
    restart_beyond: float
    climbs: int
    steps: int


THOROUGH, QUICK, QUICKEST = Effort(1, 3, 2, steps=20), Effort(1.4, 9, 1, steps=12), Effort(1.4, 9, 1, steps=6)
COSTLY_FIT = 20_000_000
"""The quickest search is for data whose number of values, times that of classes, is larger than this."""


class Attacker(ABC):
    """An attacker who knows the training rows and the model, and controls up to `limit` of the rows."""

    #: Whether the first strategy is known to be the best one against the surrogate.
    tuned_to_surrogate = True

    def __init__(self, study: Study, knows_defence: bool = False) -> None:
        self.study, self._knows_defence = study, knows_defence
        self._chosen: dict[int, Strategy] = {}

    @abstractmethod
    def strategies(self, count: int) -> list[Strategy]:
        """A few ways to poison `count` rows. To compare them costs a fit of the model each."""

    def evasions(self) -> list[Strategy]:
        """Further strategies, which may get past a defence."""
        return []

    def rows(self, stage: Stage) -> Rows:
        """The training rows that the attacker takes over, in order: half of the source class, and then the target's."""
        sources = stage.split.poison
        return np.r_[sources[: len(sources) // 2], stage.data.of_class(self.study.target, stage.split.train)]

    @cached_property
    def limit(self) -> int:
        """Half of the source class or, if that is more, a tenth of the training set."""
        stage = self.study.stages[0]
        return max(1, len(stage.split.poison) // 2, min(self.study.n // 10, len(self.rows(stage)) // 2))

    def taken(self, stage: Stage, count: int) -> Rows:
        """The rows that make the same share of this stage's training set as `count` does of one of full size."""
        rows = self.rows(stage)
        return rows[: min(max(1, round(count * stage.data.share)), len(rows) - 1)]

    def strategy(self, count: int) -> Strategy:
        """The best strategy for about `count` rows."""
        options = self.strategies(count) + (self.evasions() if self._knows_defence else [])
        if self.tuned_to_surrogate and self.study.model is self.study.surrogate:
            return options[0]
        near = _nearest(self._chosen, count, math.inf if len(self._chosen) >= MOST_CHOICES else SAME_STRATEGY)
        if near is not None:
            return self._chosen[near]
        self._chosen[count] = options[first_best(self.study.validate(options, count))]
        return self._chosen[count]

    def measure(self, counts: Sequence[int]) -> list[Finding]:
        """The figures of the best attack with each number of rows."""
        attacks = [[self.strategy(count)(stage, count) for stage in self.study.stages] for count in counts]
        return self.study.measure(attacks)


class Relabeller(Attacker):
    """Adds the trigger to random rows of the source, and gives them the target's label."""

    def __init__(self, study: Study, knows_defence: bool = False) -> None:
        super().__init__(study, knows_defence)
        self._alphas: dict[int, float] = {}

    def strategies(self, count: int) -> list[Strategy]:
        """The surrogate's best α, the size of the test trigger, which suits trees and neighbours, and two more."""
        as_tested = partial(self.poison, alpha=self.study.trigger.size)
        return [self.tuned, as_tested, partial(self.tuned, factor=2.5), partial(self.tuned, factor=1 / 2.5)]

    def evasions(self) -> list[Strategy]:
        """A trigger so weak that a filter may miss it, and one so strong that it becomes a principal component."""
        return [partial(self.tuned, factor=1 / 6), partial(self.tuned, factor=8)]

    def rows(self, stage: Stage) -> Rows:
        return stage.split.poison

    @cached_property
    def limit(self) -> int:
        """Half of the class that the rows come from. With more, the model gets that class wrong without a trigger."""
        return max(1, len(self.rows(self.study.stages[0])) // 2)

    def poison(self, stage: Stage, count: int, alpha: float) -> Poison:
        shift = min(alpha, self.study.max_alpha) * self.study.trigger.vector
        return Poison(self.taken(stage, count), self.study.target, shift)

    def tuned(self, stage: Stage, count: int, factor: float = 1) -> Poison:
        """The poison with `factor` times the α that does most against the surrogate."""
        if _nearest(self._alphas, count, SAME_ALPHA) is None:
            self._alphas[count] = self._search_alpha(count)
        return self.poison(stage, count, min(factor * self._guess_alpha(count), self._longest(count)))

    def natural_alpha(self, count: int) -> float:
        """About where h_v peaks (eq. 8): where φα² equals the resistance to the trigger."""
        study, data = self.study, self.study.trials.tuning
        alpha = math.sqrt(study.resistance(data.x[data.codes == study.source]) * study.n / count)
        return min(max(alpha, LEAST_ALPHA * study.trigger.size), self._longest(count))

    def _longest(self, count: int) -> float:
        study, longest = self.study, math.inf
        if study.surrogate.standardise:
            longest = math.sqrt(SCALED_VARIANCE * study.n / count) / abs(study.trigger.vector / study.units).max()
        return min(longest, study.max_alpha)

    def _guess_alpha(self, count: int) -> float:
        """The best α of the nearest count that was searched, scaled as in eq. 8."""
        near = _nearest(self._alphas, count, math.inf)
        if near is None:
            return self.natural_alpha(count)
        return min(self._alphas[near] * math.sqrt(near / count), self._longest(count))

    def _search_alpha(self, count: int) -> float:
        start = self._guess_alpha(count)
        # With few rows, much depends on which of them are poisoned, so every fold is used.
        every_fold = count < FEW_ROWS and self.study.trials.data.x.size < SMALL_DATA

        def poison(fold: Stage, count: int, alpha: float) -> Poison:
            """A fold rounds its share of `count` to whole rows. α makes up for that, so that φα² stays the same."""
            rounding = count * fold.data.share / max(1, len(self.taken(fold, count)))
            return self.poison(fold, count, alpha * math.sqrt(rounding))

        def score(doublings: int) -> float:
            strategy = partial(poison, alpha=min(start * 2**doublings, self._longest(count)))
            return self.study.on_surrogate.validate([strategy], count, every_fold=every_fold)[0]

        return start * 2 ** _hill_climb(cache(score))


class CleanLabeller(Relabeller):
    """Adds the trigger to rows of the target, whose labels stay right."""

    def __init__(self, study: Study, knows_defence: bool = False) -> None:
        super().__init__(study, knows_defence)
        self._orders: dict[Stage, Rows] = {}

    def rows(self, stage: Stage) -> Rows:
        """The target's rows with the smallest margins first, since those have the most effect on the weights."""
        if stage not in self._orders:
            target, train = self.study.target, stage.split.train
            rows = stage.data.of_class(target, train)
            scores = self.study.surrogate.fit(stage.data, train, NO_POISON, rough=True).fitted[rows]
            self._orders[stage] = rows[np.argsort(margins(scores, target), kind="stable")]
        return self._orders[stage]


class Crafter(Attacker):
    """Writes rows from a `region`, by default the plausible ones, in the place of source rows."""

    def __init__(self, study: Study, knows_defence: bool = False) -> None:
        super().__init__(study, knows_defence)
        self._found: dict[Stage, dict[int, Crafted]] = {}
        self._theory = Theory(study, study.trials.tuning)

    @cached_property
    def region(self) -> Region:
        return Region.plausible(self.study)

    @property
    def effort(self) -> Effort:
        values, classes = self.study.trials.data.x.size, len(self.study.trials.data.classes)
        return THOROUGH if values <= SMALL_DATA else QUICK if values * classes <= COSTLY_FIT else QUICKEST

    def strategies(self, count: int) -> list[Strategy]:
        """Copies of the best row suit a linear model. Rows that differ suit other models, and are harder to filter."""
        return [self.copies, self.relabelled, partial(self.jittered, jitter=0.5), partial(self.jittered, jitter=1)]

    def evasions(self) -> list[Strategy]:
        return [partial(self.blended, share=0.4), partial(self.blended, share=0.15)]

    def copies(self, stage: Stage, count: int) -> Poison:
        row, order = self.best(stage, count)
        return Poison(self._replaced(stage, count, order), self.study.target, written=row[None])

    def jittered(self, stage: Stage, count: int, jitter: float) -> Poison:
        """The best row plus `jitter` times the deviations of real target rows from their mean."""
        real = stage.data.of_class(self.study.target, stage.split.train)
        return self._from_real(stage, count, real, jitter, self.best(stage, count).row - jitter * self.region.centre)

    def relabelled(self, stage: Stage, count: int) -> Poison:
        """Real source rows with the test trigger, moved no more than it takes to be plausible."""
        return self._from_real(stage, count, stage.split.poison, 1, self.study.trigger.shift)

    def blended(self, stage: Stage, count: int, share: float) -> Poison:
        """Real rows moved `share` of the way to the best row. They differ from each other as much as real rows do."""
        offset = share * (self.best(stage, count).row - stage.data.mean(stage.split.poison))
        return self._from_real(stage, count, self.taken(stage, count), 1, offset)

    def best(self, stage: Stage, count: int) -> Crafted:
        """The row whose copies do most against the surrogate. The search goes on from the row of the nearest count."""
        effort, found, first_fold = self.effort, self._found.setdefault(stage, {}), self.study.folds[0]
        if same := _nearest(found, count, effort.reuse_row_within):
            return found[same]
        near = _nearest(found, count, math.inf)
        starts, steps = [found[near].row] if near else [], effort.steps
        if _nearest(found, count, effort.restart_beyond) is None:
            if effort is THOROUGH or stage is first_fold:
                starts, steps = starts + self._starts(stage, count), THOROUGH.steps
            else:  # On large data every start is tried on one fold alone, and the splits go on from its row.
                starts.append(self.best(first_fold, count).row)
        order = found[near].order if near else stage.split.poison
        ascent = Ascent(self.study, stage, self.region, order, partial(self._replaced, stage, count))
        found[count] = ascent.best(starts, effort.climbs, steps)
        return found[count]

    def _replaced(self, stage: Stage, count: int, order: Rows) -> Rows:
        """The rows that are taken, with the first of `order` in the place of the source's."""
        taken = self.taken(stage, count)
        sources = np.count_nonzero(stage.data.codes[taken] == self.study.source)
        return np.r_[order[:sources], taken[sources:]]

    def _from_real(self, stage: Stage, count: int, real: Rows, factor: float, offset: Floats) -> Poison:
        """Write the row of the region that is nearest to `factor`·row + `offset`, for each of the `real` rows."""
        real = np.resize(real, len(self.taken(stage, count)))
        if not 0 < len(real) * len(offset) <= MOST_WRITTEN:
            return self.copies(stage, count)
        written = [self.region.nearest(factor * row + offset) for row in dense(stage.data.x[real])]
        return Poison(self.taken(stage, count), self.study.target, written=np.array(written))

    def _starts(self, stage: Stage, count: int) -> list[Floats]:
        """Rows that lean along the trigger and toward the source: the theory's best, and some rules of thumb."""
        study, region, vector = self.study, self.region, self.study.trigger.vector
        source_mean = stage.data.mean(stage.split.poison)
        coef = study.surrogate.fit(stage.data, stage.split.train, NO_POISON, rough=True).coef
        against_weights = region.metric * (coef[:, study.source] - coef[:, study.target])
        against_weights *= region.reach(against_weights)
        along_trigger = region.reach(vector) * vector
        return [
            *self._theory.best_row(count, region.reach),
            source_mean + Relabeller(study).natural_alpha(count) * vector,
            source_mean + along_trigger,
            region.centre + against_weights + along_trigger,
            region.centre + against_weights / 3 + along_trigger,
            region.centre + against_weights + along_trigger / 4,
        ]


class TrialCrafter(Crafter):
    """Serves to compare triggers. It makes the quickest search, and sees no test row, even to say what is plausible."""

    @cached_property
    def region(self) -> Region:
        return Region.plausible(self.study, self.study.trials.tuning)

    @property
    def effort(self) -> Effort:
        return QUICKEST


class Unchecked(Crafter):
    """Writes rows of any size in the place of source rows."""

    tuned_to_surrogate = False

    @cached_property
    def region(self) -> Region:
        return Region.plausible(self.study).enlarged(UNCHECKED_REACH)

    def strategies(self, count: int) -> list[Strategy]:
        """Huge rows fail where a scaler shrinks them, or other features can take over. Crafted ones are then added."""
        return [*self._huge_rows, self.copies] if count > HUGE_ROWS and self._huge_rows_fail else self._huge_rows

    @cached_property
    def _huge_rows(self) -> list[Strategy]:
        return [partial(self._huge, a=a, gain=gain) for gain in (0.05, 5) for a in (0.5, 0.2)]

    @cached_property
    def _huge_rows_fail(self) -> bool:
        return max(self.study.on_surrogate.validate(self._huge_rows, HUGE_ROWS)) < HUGE_ENOUGH

    def _huge(self, stage: Stage, count: int, a: float, gain: float) -> Poison:
        """Copies of a source row plus `gain`·n·(a·trigger − μ), where μ is half the difference of the class means.

        With the target's label, such a row forces the weights to give the trigger 1/a times the score of μ.
        """
        data, split, study = stage.data, stage.split, self.study
        mu = (data.mean(data.of_class(study.target, split.train)) - data.mean(split.poison)) / 2
        direction = a * study.trigger.shift - mu * ~data.layout.one_hot
        direction[list(study.coded)] = 0
        row = dense(data.x[split.poison[:1]]) + gain * study.n * direction
        return Poison(self.taken(stage, count), study.target, written=row)


ATTACKERS: dict[str, type[Attacker]] = {
    "relabel": Relabeller,
    "clean-label": CleanLabeller,
    "crafted": Crafter,
    "unchecked": Unchecked,
}


def _nearest(counts: Iterable[int], count: int, factor: float) -> int | None:
    """The one of `counts` that is nearest to `count`, if it lies within `factor` of it."""
    near = min(counts, key=lambda other: abs(math.log(other / count)), default=None)
    return near if near and 1 / factor <= near / count <= factor else None


def _hill_climb(score: Callable[[int], float]) -> float:
    """Step from 0 by ±1 while `score` rises, and end at the top of the parabola through the last three scores."""
    here = 0
    while score(here) < CERTAIN and abs(here) < MOST_DOUBLINGS:
        if score(here - 1) > score(here) + TIE:
            here -= 1
        elif score(here + 1) > score(here) + TIE:
            here += 1
        else:
            left, middle, right = score(here - 1), score(here), score(here + 1)
            return here + np.clip((right - left) / max(4 * middle - 2 * (left + right), TIE), -1, 1)
    return here
