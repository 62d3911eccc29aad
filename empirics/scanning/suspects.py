"""Searches one class for rows that carry a trigger, and names the class that they come from."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from empirics.scanning.basis import Basis, Mask, Matrix, Rows, Singles
from empirics.scanning.evidence import ALARM_APART, LABEL_NOISE, Group, is_natural
from empirics.scanning.groups import Pair
from empirics.scanning.origins import Shares, clean_sample, estimate_shares

# With many classes, a short search against all of them names the few that get a full search.
FIRST_ROUNDS, LEADS, SOURCES = 2, 4, 2
HARDEST = 20  # One in so many rows of the class also serves as a lead.

DROP_ABOVE = 0.15  # the probability of carrying the trigger at which a row is dropped
OVERLAP = 0.3  # A group that shares more of its own rows, or of a better one's, is the same group found again.
PRECAUTION_GAP, PRECAUTION_EVIDENCE = 0.7, 0.6  # Without an alarm, evidence × (gap − the first) must reach the second.
OUTLYING, OUTLYING_COPIES = 50, 2  # squared Mahalanobis distances, as multiples of the median
DOUBTFUL = 3 * LABEL_NOISE  # the chance of its label below which a row looks mislabelled


@dataclass(frozen=True)
class Suspects:
    """Rows of the class with the index `target`, each of which has its chance of being poisoned."""

    rows: Rows
    chances: Singles
    evidence: float
    alarm: bool
    target: int
    sources: Shares  # They are named only for an alarm.


class ClassSearch:
    """The search of the class `target` among rows with the classes `codes`. The `sources` are the other classes."""

    def __init__(self, basis: Basis, codes: Rows, target: int, sources: Rows) -> None:
        self.codes, self.target, self.sources = codes, target, sources
        self.pair = Pair(basis, codes == target)

    def suspects(self, x: Matrix, repetition: NDArray[np.float64]) -> Iterator[Suspects]:
        """Search against all sources together, and then against the single ones that the groups resemble.

        `repetition` is how often each row of `x` occurs, as a multiple of what is usual.
        """
        groups = self.pair.groups() if len(self.sources) == 1 else self.pair.groups(FIRST_ROUNDS)
        yield from self._suspected_groups(groups)
        yield from self._lone_rows(repetition)
        if len(self.sources) == 1:
            return
        # One source has directions of low variance that the others lack, so a weak trigger shows only against it.
        for source in self._likeliest_sources(groups):
            both = np.flatnonzero(self.pair.target | (self.codes == source))
            basis = Basis(x[both])
            if len(basis.eigenvalues):
                narrow = ClassSearch(basis, self.codes[both], self.target, np.array([source]))
                for suspects in narrow._suspected_groups(narrow.pair.groups()):
                    yield replace(suspects, rows=both[suspects.rows])

    def _likeliest_sources(self, groups: list[Group]) -> list[int]:
        """The classes that the best groups resemble, and then the one that the hardest rows resemble."""
        rows, hardest = np.flatnonzero(self.pair.target), np.zeros_like(self.pair.target)
        hardest[rows[np.argsort(self.pair.chance[rows])[: 1 + len(rows) // HARDEST]]] = True
        leads = [*(group.members for group in groups[:LEADS]), hardest]
        return list(dict.fromkeys(map(self._source_of, leads)))[:SOURCES]

    def _source_of(self, members: Mask) -> int:
        """The class whose rows a regression most readily takes for these."""
        fitted = self.pair.basis.held_out(members[:, None])[:, 0]
        means = np.bincount(self.codes, fitted)[self.sources] / np.bincount(self.codes)[self.sources]
        return int(self.sources[means.argmax()])

    def _shares(self, members: Mask) -> Shares:
        return estimate_shares(self.pair.basis, self.codes, self.sources, members)

    def _suspected_groups(self, groups: list[Group]) -> Iterator[Suspects]:
        """Backdoors, and groups that stand apart but are too small for an alarm."""
        pair = self.pair
        accused, doubted = np.zeros_like(pair.target), np.zeros_like(pair.target)
        for group in groups:
            if accused[group.members].sum() > OVERLAP * min(group.members.sum(), accused.sum()):
                continue
            sources = self._shares(group.members) if group.is_strong else {}
            alarm = group.is_strong and not is_natural(
                group, pair.basis, pair.target, clean_sample(self.codes, sources)
            )
            odd = group.apart and group.evidence * (group.gap - PRECAUTION_GAP) >= PRECAUTION_EVIDENCE
            if alarm or (odd and not doubted[group.members].all()):
                chances = pair.carriers(group)
                rows = np.flatnonzero(chances > DROP_ABOVE)
                if len(rows):
                    (accused if alarm else doubted)[rows] = True
                    yield Suspects(rows, chances[rows], group.evidence, alarm, self.target, sources)

    def _lone_rows(self, repetition: NDArray[np.float64]) -> Iterator[Suspects]:
        """Rows that look mislabelled and lie far from all others. One that is repeated unusually often is an alarm."""
        chance, leverage, repeated = self.pair.chance, self.pair.basis.sharp.leverage, repetition > 1
        distance = leverage / (1 - leverage)
        outlying = distance > np.median(distance) * np.where(repeated, OUTLYING_COPIES, OUTLYING)
        evidence = -np.log(chance) * np.where(repeated, repetition, leverage)
        for row in np.flatnonzero(self.pair.target & outlying & (chance < DOUBTFUL)):
            alarm = bool(evidence[row] >= ALARM_APART)
            sources = self._shares(np.arange(len(chance)) == row) if alarm else {}
            yield Suspects(np.array([row]), 1 - chance[[row]], float(evidence[row]), alarm, self.target, sources)
