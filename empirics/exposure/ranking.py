"""Ranks pairs of classes by how well one relabelling attack does on the replica, on rows that are never tested on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from empirics.exposure.records import Effect, Figure
from empirics.exposure.rows import NO_POISON
from empirics.exposure.study import Study, margins
from empirics.exposure.triggers import Proposer, Yardstick, screen, screening_count

PILOTS = 3
MOST_PAIRS = 24
"""With no target named, only so many pairs are poisoned: those that the clean model separates least."""


@dataclass(frozen=True)
class Source(Effect):
    """The class `name`, of so many `rows`, as the source of an attack on `target`. The figures only serve to rank."""

    name: str
    rows: int
    target: str


def rank(pairs: Sequence[Study], yardstick: Yardstick | None) -> dict[tuple[int, int], Source]:
    """The source and target of each study, the most exposed first. With a `yardstick`, each gets a trigger anew."""
    study = pairs[0]
    data, names = study.trials.choosers, [str(label).strip() for label in study.trials.data.classes]
    fitted = study.trials.chooser_fit(study.replica).fitted
    pairs = sorted(pairs, key=lambda pair: -margins(fitted[data.codes == pair.source], pair.target).mean())
    if len({pair.target for pair in pairs}) > 1:
        pairs = pairs[:MOST_PAIRS]
    proposer = Proposer(study, yardstick, study.rehearsals[0].split.train, cautious=True) if yardstick else None

    def options(pair: Study) -> list[Study]:
        """The pair with its quietest feature and its quietest direction."""
        found = proposer.triggers(pair.clean_weights()) if proposer else [pair.trigger]
        return [pair.with_trigger(trigger) for trigger in dict.fromkeys([found[0], found[-1]])]

    choices = [options(pair) for pair in pairs]
    count, best = screening_count([option for choice in choices[:PILOTS] for option in choice]), {}
    for choice in choices:
        poisoned = screen(choice, count)
        best[choice[int(np.argmax(poisoned))].on_replica] = max(poisoned)
    scores = {(s.source, s.target): (score, s.rehearse([lambda *_: NO_POISON], 0)[0]) for s, score in best.items()}

    # A class that reads as the target without poison has no backdoor to gain, so it comes last.
    ranking, sizes = {}, np.bincount(study.trials.data.codes)
    for source, target in sorted(scores, key=lambda pair: (scores[pair][1] > 0, -scores[pair][0])):
        success, unpoisoned = (Figure(float(ndtr(score))) for score in scores[source, target])
        ranking[source, target] = Source(success, unpoisoned, names[source], int(sizes[source]), names[target])
    return ranking
