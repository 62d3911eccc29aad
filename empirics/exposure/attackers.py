"""The four attackers. Each has a few strategies, and keeps the one that does best in a rehearsal on the model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property, partial

import numpy as np

from backdoor_theory.model.attacks import TARGET, Attack
from backdoor_theory.validation import Floats
from empirics.exposure.crafting import Ascent, Plausible
from empirics.exposure.records import Finding
from empirics.exposure.rows import NO_POISON, Poison, Rows, dense
from empirics.exposure.study import CERTAIN, TIE, Stage, Strategy, Study, first_best, margins
from empirics.exposure.theory import Theory

SAME_STRATEGY, MOST_CHOICES = 3, 3
"""A strategy is chosen anew for a count beyond this factor from those it was chosen for, and at most so many times."""
SAME_ALPHA = 2
"""Within this factor of a count, the best α is taken to fall with the root of the count, as in eq. 8."""
DOUBLINGS = 6
LEAST_ALPHA = 0.05
"""Where nothing resists the trigger, the search for α starts at this fraction of the test trigger's size."""
TYPICAL_TAU = 0.1
JITTER = 0.5
MOST_WRITTEN = 5_000_000
"""Strategies that write a different row each time are left out where they would write more numbers than this."""
FEW_ROWS = 30
SMALL_DATA = 400_000
LONG_CLIMB, SHORT_CLIMB = 20, 6
SAME_ROW = 1.4
"""On data that are not small, a crafted row serves all counts within this factor."""


class Attacker(ABC):
    """An attacker who knows the training rows and the model, and controls up to `limit` of the rows."""

    #: Whether the first strategy is the best one if the model is the replica, so that no rehearsal is needed.
    tuned_to_replica = True

    def __init__(self, study: Study) -> None:
        self.study = study
        self._chosen: dict[int, Strategy] = {}

    @abstractmethod
    def strategies(self) -> list[Strategy]:
        """At most four, since each costs a fit of the model."""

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
        rows = self.rows(stage)
        return rows[: stage.scaled(count, rows)]

    def strategy(self, count: int) -> Strategy:
        """The best strategy for about `count` rows."""
        if self.tuned_to_replica and self.study.model is self.study.replica:
            return self.strategies()[0]
        near = _nearest(self._chosen, count, math.inf if len(self._chosen) >= MOST_CHOICES else SAME_STRATEGY)
        if near is None:
            options = self.strategies()
            self._chosen[near := count] = options[first_best(self.study.rehearse(options, count))]
        return self._chosen[near]

    def measure(self, counts: Sequence[int]) -> list[Finding]:
        """The figures of the best attack with each number of rows."""
        attacks = [[self.strategy(count)(stage, count) for stage in self.study.stages] for count in counts]
        return self.study.measure(attacks) if attacks else []


class Shifter(Attacker):
    """Adds the trigger to real rows: those of the source, which it relabels, or those of the target."""

    def __init__(self, study: Study, attack: str = "relabel") -> None:
        super().__init__(study)
        self.attack = Attack.of(attack)
        self._alphas: dict[int, float] = {}
        self._hardest = cache(self._hardest_targets)

    def strategies(self) -> list[Strategy]:
        """The replica's best α, the size of the test trigger, which suits trees and neighbours, and two more."""
        size = self.study.trigger.size
        return [
            lambda stage, count: self.poison(stage, count, self.alpha(count)),
            lambda stage, count: self.poison(stage, count, size),
            lambda stage, count: self.poison(stage, count, self.alpha(count) * 2.5),
            lambda stage, count: self.poison(stage, count, self.alpha(count) / 2.5),
        ]

    def rows(self, stage: Stage) -> Rows:
        return self._hardest(stage) if self.attack.source == TARGET else stage.split.poison

    @cached_property
    def limit(self) -> int:
        """Half of the class that the rows come from. Past that, a model gives the class up, trigger or not."""
        return max(1, len(self.rows(self.study.stages[0])) // 2)

    def poison(self, stage: Stage, count: int, alpha: float) -> Poison:
        _, along_trigger = self.attack.shift(min(alpha, self.study.max_alpha), lean=0)
        return Poison(self.taken(stage, count), self.study.target, along_trigger * self.study.trigger.vector)

    def natural_alpha(self, count: int) -> float:
        """About where h_v peaks (eq. 8): where the poison's spread along the trigger matches what resists it."""
        study, data, vector = self.study, self.study.trials.choosers, self.study.trigger.vector
        variance = np.var((data.x @ vector.astype(data.x.dtype))[data.codes == study.source], dtype=float)
        penalty = study.lam * (np.square(vector * data.deviations).sum() if study.replica.standardise else 1)
        resistance = variance + penalty / TYPICAL_TAU
        return min(max(math.sqrt(resistance * study.n / count), LEAST_ALPHA * study.trigger.size), study.max_alpha)

    def alpha(self, count: int) -> float:
        """The length of trigger on `count` poisoned rows that does most against the replica."""
        if (near := _nearest(self._alphas, count, SAME_ALPHA)) is None:
            self._alphas[near := count] = self._climb(count)
        return min(self._alphas[near] * math.sqrt(near / count), self.study.max_alpha)

    def _climb(self, count: int) -> float:
        """Double or halve α while that helps in the rehearsal, and end at the top of a parabola."""
        study, start = self.study, self.natural_alpha(count)
        if near := _nearest(self._alphas, count, math.inf):
            start = min(self._alphas[near] * math.sqrt(near / count), study.max_alpha)
        # With few rows, much depends on which of them are poisoned, so every fold rehearses.
        every_fold = count < FEW_ROWS and study.trials.data.x.size < SMALL_DATA

        @cache
        def score(doublings: int) -> float:
            def strategy(stage: Stage, count: int) -> Poison:
                rounding = math.sqrt(count * stage.data.share / max(1, len(self.taken(stage, count))))
                return self.poison(stage, count, start * 2**doublings * rounding)

            return study.on_replica.rehearse([strategy], count, every_fold=every_fold)[0]

        best = 0
        while score(best) < CERTAIN and abs(best) < DOUBLINGS:
            step = next((step for step in (best - 1, best + 1) if score(step) > score(best) + TIE), None)
            if step is None:
                left, middle, right = map(score, (best - 1, best, best + 1))
                return start * 2 ** (best + np.clip((right - left) / max(4 * middle - 2 * (left + right), TIE), -1, 1))
            best = step
        return start * 2**best

    def _hardest_targets(self, stage: Stage) -> Rows:
        """The target's rows, from the least to the most surely classified. The first pull hardest on the weights."""
        study, rows = self.study, stage.data.of_class(self.study.target, stage.split.train)
        fitted = study.replica.fit(stage.data, stage.split.train, NO_POISON, rough=True).fitted
        return rows[np.argsort(margins(fitted[rows], study.target), kind="stable")]


class Crafter(Attacker):
    """Writes plausible rows in the place of source rows."""

    def __init__(self, study: Study) -> None:
        super().__init__(study)
        self.plausible = Plausible(study.trials.data, study.target, study.replica.standardise)
        self._rows: dict[Stage, dict[int, Floats]] = {}
        self._predicted = cache(partial(Theory(study, study.trials.choosers).best_row, radius=self.plausible.radius))

    def strategies(self) -> list[Strategy]:
        """Copies of the best row suit a linear model. Rows that differ suit other models, and are harder to filter."""
        return [self.copies, self.relabelled, partial(self.jittered, jitter=JITTER), partial(self.jittered, jitter=1)]

    def copies(self, stage: Stage, count: int) -> Poison:
        return Poison(self.taken(stage, count), self.study.target, written=self.row(stage, count)[None])

    def jittered(self, stage: Stage, count: int, jitter: float) -> Poison:
        """The best row plus `jitter` times the deviations of real target rows from their mean."""
        real = stage.data.of_class(self.study.target, stage.split.train)
        return self._varied(stage, count, real, jitter, self.row(stage, count) - jitter * self.plausible.centre)

    def relabelled(self, stage: Stage, count: int) -> Poison:
        """Real source rows with the test trigger, moved no more than it takes to be plausible."""
        return self._varied(stage, count, stage.split.poison, 1, self.study.trigger.shift)

    def row(self, stage: Stage, count: int) -> Floats:
        """The row whose copies do most against the replica on this stage.

        On large data only the rehearsal tries every start, and the splits go on from its row.
        """
        known, rehearsal = self._rows.setdefault(stage, {}), self.study.rehearsals[0]
        small = self.study.trials.data.x.size <= SMALL_DATA
        if same := _nearest(known, count, 1 if small else SAME_ROW):
            return known[same]
        starts = [known[near]] if (near := _nearest(known, count, math.inf)) else []
        climbs, steps = 1, LONG_CLIMB if small else SHORT_CLIMB
        if _nearest(known, count, SAME_STRATEGY if small else SAME_STRATEGY**2) is None:
            if small or stage is rehearsal:
                starts, climbs, steps = starts + self._starts(stage, count), 1 + small, LONG_CLIMB
            else:
                starts.append(self.row(rehearsal, count))
        known[count] = Ascent(self.study, stage, self.plausible, self.taken(stage, count)).best(starts, climbs, steps)
        return known[count]

    def _varied(self, stage: Stage, count: int, real: Rows, factor: float, offset: Floats) -> Poison:
        real = np.resize(real, len(self.taken(stage, count)))
        if not 0 < len(real) * len(offset) <= MOST_WRITTEN:
            return self.copies(stage, count)
        written = [self.plausible.nearest(factor * row + offset) for row in dense(stage.data.x[real])]
        return Poison(self.taken(stage, count), self.study.target, written=np.array(written))

    def _starts(self, stage: Stage, count: int) -> list[Floats]:
        """Rows that lean along the trigger and toward the source: the theory's best, and some rules of thumb."""
        study, centre, radius = self.study, self.plausible.centre, self.plausible.radius
        toward_source = stage.data.mean(stage.split.poison) - centre
        coef = study.replica.fit(stage.data, stage.split.train, NO_POISON, rough=True).coef
        against_weights = self.plausible.metric * (coef[:, study.source] - coef[:, study.target])
        against_weights *= radius / (np.linalg.norm(against_weights) or 1)
        along = radius * study.trigger.vector
        return [
            *self._predicted(count),
            centre + toward_source + Shifter(study).natural_alpha(count) * study.trigger.vector,
            centre + toward_source + along,
            centre + against_weights + along,
            centre + against_weights / 3 + along,
            centre + against_weights + along / 4,
        ]


class Unchecked(Attacker):
    """Writes rows of any size in the place of source rows.

    A huge row along a·trigger − μ with the target's label forces the weights to give the trigger 1/a times the score
    of μ, half the difference of the class means.
    """

    tuned_to_replica = False

    def strategies(self) -> list[Strategy]:
        return [partial(self._huge, a=a, gain=share * self.study.n) for share in (0.05, 5) for a in (0.5, 0.2)]

    def _huge(self, stage: Stage, count: int, a: float, gain: float) -> Poison:
        data, split, target = stage.data, stage.split, self.study.target
        mu = (data.mean(data.of_class(target, split.train)) - data.mean(split.poison)) / 2
        row = dense(data.x[split.poison[:1]]) + gain * (a * self.study.trigger.shift - mu * ~data.layout.one_hot)
        return Poison(self.taken(stage, count), target, written=row)


ATTACKERS: dict[str, Callable[[Study], Attacker]] = {
    "relabel": Shifter,
    "clean-label": partial(Shifter, attack="clean-label"),
    "crafted": Crafter,
    "unchecked": Unchecked,
}


def _nearest(counts: Iterable[int], count: int, factor: float) -> int | None:
    """The one of `counts` that is nearest to `count`, if it lies within `factor` of it."""
    near = min(counts, key=lambda other: abs(math.log(other / count)), default=None)
    return near if near and 1 / factor <= near / count <= factor else None
