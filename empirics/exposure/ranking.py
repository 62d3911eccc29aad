"""Ranks pairs of classes by how well one relabelling attack does on the replica, on rows that are never tested on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from empirics.exposure.records import Effect, Figure
from empirics.exposure.rows import NO_POISON
from empirics.exposure.study import Study, margins
from empirics.exposure.triggers import Proposer, Yardstick, screen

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
    if len({pair.target for pair in pairs}) > 1:
        fitted = study.trials.chooser_fit(study.replica).fitted
        pairs = sorted(pairs, key=lambda pair: -margins(fitted[data.codes == pair.source], pair.target).mean())
        pairs = pairs[:MOST_PAIRS]
    proposer = Proposer(study, yardstick, study.rehearsals[0].split.train) if yardstick else None

    scores = {}
    for pair in pairs:
        triggers = proposer.triggers(pair.clean_weights()) if proposer else [pair.trigger]
        triggers = list(dict.fromkeys([triggers[0], triggers[-1]]))
        poisoned = screen(pair, triggers)
        best = pair.with_trigger(triggers[int(np.argmax(poisoned))])
        scores[pair.source, pair.target] = max(poisoned), best.on_replica.rehearse([lambda *_: NO_POISON], 0)[0]

    # A class that reads as the target without poison has no backdoor to gain, so it comes last.
    ranking, sizes = {}, np.bincount(study.trials.data.codes)
    for source, target in sorted(scores, key=lambda pair: (scores[pair][1] > 0, -scores[pair][0])):
        success, unpoisoned = (Figure(float(ndtr(score))) for score in scores[source, target])
        ranking[source, target] = Source(success, unpoisoned, names[source], int(sizes[source]), names[target])
    return ranking
