"""Compares one class with others, and names the rows of it that may carry a trigger."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from empirics.scanning import trees
from empirics.scanning.basis import Basis, Mask, Matrix, Rows, Singles
from empirics.scanning.evidence import LABEL_NOISE, Group, Measures, clumping
from empirics.scanning.groups import ROUNDS, Pair
from empirics.scanning.origins import clean_sample, estimate_shares

# With many classes, a short search against all of them names the few that get a full search.
FIRST_ROUNDS, LEADS, SOURCES = 2, 4, 2
HARDEST = 20  # One in so many rows of the class also serves as a lead.

DROP_ABOVE = 0.15  # the probability of carrying the trigger at which a row is dropped
OVERLAP = 0.3  # A group that shares more of its own rows, or of a better one's, is the same group found again.
ALARM, PRECAUTION = 0, -6  # From the second score on, a small group that stands apart is dropped without an alarm.
OUTLYING, OUTLYING_COPIES = 50, 2  # squared Mahalanobis distances, as multiples of the median
DOUBTFUL = 3 * LABEL_NOISE  # the chance of its label below which a row looks mislabelled
LONE_ALARM = 12  # the log likelihood ratio at which the copies of one row raise an alarm


@dataclass(frozen=True)
class Suspects:
    """Rows of the class with the index `target`, each of which has its chance of being poisoned."""

    rows: Rows
    chances: Singles
    #: The log likelihood ratio of their labels, for relabelling against chance.
    evidence: float
    alarm: bool
    target: int


class Comparison:
    """The class `target` against the classes `sources`, on some `rows` of the data, whose classes are `codes`."""

    def __init__(self, basis: Basis, rows: Rows, codes: Rows, target: int, sources: Rows) -> None:
        self.basis, self.rows, self.codes, self.target, self.sources = basis, rows, codes, target, sources
        self.pair = Pair(basis, codes == target)
        self.groups = self.pair.groups(ROUNDS if len(sources) == 1 else FIRST_ROUNDS)
        self._bounds = trees.score([group.measures for group in self.groups])  # on the scores, before any clumping

    def narrower(self, x: Matrix) -> Iterator["Comparison"]:
        """If there are several sources, the comparisons with the single ones that the best groups resemble.

        One class has directions of low variance that the others lack, so a weak trigger may show only against it.
        """
        if len(self.sources) == 1:
            return
        rows, hardest = np.flatnonzero(self.pair.target), np.zeros_like(self.pair.target)
        hardest[rows[np.argsort(self.pair.chance[rows])[: 1 + len(rows) // HARDEST]]] = True
        leads = [*(self.groups[i].members for i in np.argsort(-self._bounds, kind="stable")[:LEADS]), hardest]
        for source in list(dict.fromkeys(map(self._most_like, leads)))[:SOURCES]:
            both = np.flatnonzero(self.pair.target | (self.codes == source))
            basis = Basis(x[both])
            if len(basis.eigenvalues):
                yield Comparison(basis, both, self.codes[both], self.target, np.array([source]))

    def suspected_groups(self) -> Iterator[Suspects]:
        """Backdoors, and groups that stand apart but do not reach an alarm.

        A part of a backdoor may score higher than the whole. So the groups with most evidence in their labels go first.
        """
        accused, doubted = np.zeros_like(self.pair.target), np.zeros_like(self.pair.target)
        for i in np.argsort([-group.measures.against_noise for group in self.groups], kind="stable"):
            group = self.groups[i]
            if accused[group.members].sum() > OVERLAP * min(group.members.sum(), accused.sum()):
                continue
            least = PRECAUTION if group.apart and not doubted[group.members].all() else ALARM
            if self._bounds[i] < least or (score := trees.score([self.measured_in_full(group)])[0]) < least:
                continue
            chances, alarm = self.pair.carriers(group), bool(score >= ALARM)
            if len(rows := np.flatnonzero(chances > DROP_ABOVE)):
                (accused if alarm else doubted)[rows] = True
                yield Suspects(self.rows[rows], chances[rows], float(group.measures.against_noise), alarm, self.target)

    def lone_rows(self, repetition: NDArray[np.float64]) -> Iterator[Suspects]:
        """Rows that look mislabelled and lie far from all others. One that is repeated unusually often is an alarm.

        `repetition` is how often each row occurs, as a multiple of what is usual.
        """
        chance, leverage, repeated = self.pair.chance, self.basis.sharp.leverage, repetition > 1
        distance = leverage / (1 - leverage)
        outlying = distance > np.median(distance) * np.where(repeated, OUTLYING_COPIES, OUTLYING)
        evidence = -np.log(chance) * np.where(repeated, repetition, leverage)
        for row in np.flatnonzero(self.pair.target & outlying & (chance < DOUBTFUL)):
            alarm = bool(evidence[row] >= LONE_ALARM)
            yield Suspects(np.array([row]), 1 - chance[[row]], float(evidence[row]), alarm, self.target)

    def measured_in_full(self, group: Group) -> Measures:
        """The group's measures with its clumping."""
        sample = clean_sample(self.codes, estimate_shares(self.basis, self.codes, self.sources, group.members))
        return group.measures._replace(clumping=clumping(group.members, self.basis, sample))

    def _most_like(self, members: Mask) -> int:
        """The source whose rows a regression most readily takes for these."""
        fitted = self.basis.held_out(members[:, None])[:, 0]
        means = np.bincount(self.codes, fitted)[self.sources] / np.bincount(self.codes)[self.sources]
        return int(self.sources[means.argmax()])
