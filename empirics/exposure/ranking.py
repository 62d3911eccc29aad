"""Ranks pairs of classes by how well one relabelling attack does on the surrogate, on rows that are never tested on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from empirics.exposure.records import Effect, Figure
from empirics.exposure.rows import NO_POISON
from empirics.exposure.study import Study, margins
from empirics.exposure.triggers import Proposer, Sizing, screen, screening_count

PILOTS = 3
MOST_PAIRS = 24
"""With no target named, only so many pairs are poisoned: those that the clean model separates least."""


@dataclass(frozen=True)
class Source(Effect):
    """The class `name`, of so many `rows`, as the source of an attack on `target`. The figures only serve to rank."""

    name: str
    rows: int
    target: str


def rank(pairs: Sequence[Study], sizing: Sizing | None) -> dict[Study, Source]:
    """The studies of `pairs`, the most exposed first. With a `sizing`, each is tried with triggers of its own."""
    pairs = _least_separated(pairs)
    if sizing:
        proposer = Proposer(pairs[0], sizing, pairs[0].folds[0].split.train, cautious=True)
        proposed = [proposer.triggers(pair.clean_weights()) for pair in pairs]
        ends = [dict.fromkeys([found[0], found[-1]]) for found in proposed]  # the quietest feature and direction
        options = [list(map(pair.with_trigger, triggers)) for pair, triggers in zip(pairs, ends, strict=True)]
    else:
        options = [[pair] for pair in pairs]
    count = screening_count([study for studies in options[:PILOTS] for study in studies])

    poisoned, clean = {}, {}
    for pair, studies in zip(pairs, options, strict=True):
        scores = screen(studies, count)
        poisoned[pair] = max(scores)
        clean[pair] = studies[int(np.argmax(scores))].on_surrogate.validate([lambda *_: NO_POISON], 0)[0]
    # A class that reads as the target without any poison needs no backdoor, so it comes last.
    ranked = sorted(pairs, key=lambda pair: (clean[pair] > 0, -poisoned[pair]))
    return {pair: _source(pair, poisoned[pair], clean[pair]) for pair in ranked}


def _least_separated(pairs: Sequence[Study]) -> list[Study]:
    trials = pairs[0].trials
    fitted, codes = trials.tuning_fit(pairs[0].surrogate).fitted, trials.tuning.codes
    ordered = sorted(pairs, key=lambda pair: -margins(fitted[codes == pair.source], pair.target).mean())
    return ordered[:MOST_PAIRS] if len({pair.target for pair in pairs}) > 1 else ordered


def _source(pair: Study, poisoned: float, clean: float) -> Source:
    """The record of a pair, from its validation scores with and without poison."""
    data = pair.trials.data
    name, target = (str(data.classes[code]).strip() for code in (pair.source, pair.target))
    rows = int(np.sum(data.codes == pair.source))
    return Source(Figure(float(ndtr(poisoned))), Figure(float(ndtr(clean))), name, rows, target)
