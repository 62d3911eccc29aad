"""Searches the classes for backdoors, and decides which rows to drop."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from empirics.scanning.basis import Basis, Matrix, Rows, Singles
from empirics.scanning.evidence import ALARM_APART, LABEL_NOISE, Group, is_backdoor
from empirics.scanning.groups import Pair

FEWEST_ROWS = 5  # distinct rows, for a class to be searched
FIRST_ROUNDS, LEADS, SOURCES = 2, 4, 2  # With many classes, a short search names the sources that get a full one.
DROP_ABOVE = 0.15  # the probability of carrying the trigger at which a row is dropped
OVERLAP = 0.3  # A group that shares more of its own rows, or of a better one's, is another view of that one.
PRECAUTION_SHARE, PRECAUTION_ROWS = 0.004, 4  # The larger of these limits the rows dropped without an alarm.
PRECAUTION_GAP, PRECAUTION_EVIDENCE = 0.7, 0.6  # Such a group's evidence times its gap beyond this is at least this.
OUTLYING, OUTLYING_COPIES = 50, 2  # squared Mahalanobis distances, as multiples of the median


@dataclass(frozen=True)
class Suspects:
    """Rows of the class with the index `target`, each of which has its chance of being a poisoned `source` row."""

    rows: Rows
    chances: Singles
    evidence: float
    alarm: bool
    source: int = -1
    target: int = -1


@dataclass(frozen=True)
class Search:
    backdoors: list[Suspects]
    #: Every row to drop: those of the backdoors, and a few mislabelled outliers.
    rows: Rows
    scores: NDArray[np.float64]


def search(x: Matrix, codes: Rows) -> Search:
    """Search features `x` with the classes `codes`. Exact copies of a row count once, and are dropped together."""
    first, original, copies = _distinct_rows(x, codes)
    x, codes = (x, codes) if len(first) == len(codes) else (x[first], codes[first])
    basis, classes = Basis(x), np.flatnonzero(np.bincount(codes) >= FEWEST_ROWS)
    scores, found = np.zeros(len(codes)), []
    for target in classes if len(classes) > 1 and len(basis.eigenvalues) else []:
        pair = Pair(basis, codes == target)
        scores[pair.target] = (1 - pair.chance[pair.target]) / 2
        suspected = _search_class(x, codes, pair, classes[classes != target], copies / np.quantile(copies, 0.99))
        found += [replace(suspects, target=int(target)) for suspects in suspected]

    backdoors: list[Suspects] = []
    allowance = max(PRECAUTION_ROWS, PRECAUTION_SHARE * len(codes))
    for suspects in sorted(found, key=lambda suspects: (not suspects.alarm, -suspects.evidence)):
        new = scores[suspects.rows] < 0.5
        shared = (np.isin(original[other.rows], suspects.rows).mean() for other in backdoors)
        if suspects.alarm and max([1 - new.mean(), *shared]) <= OVERLAP:
            scores[suspects.rows[new]] = 0.6 + 0.4 * suspects.chances[new]
            rows = np.flatnonzero(np.isin(original, suspects.rows))
            chances = suspects.chances[np.searchsorted(suspects.rows, original[rows])]
            backdoors.append(replace(suspects, rows=rows, chances=chances))
        elif not suspects.alarm and new.sum() <= allowance:
            scores[suspects.rows[new]] = 0.5 + 0.1 * suspects.chances[new]
            allowance -= new.sum()
    return Search(backdoors, np.flatnonzero(scores[original] >= 0.5), scores[original])


def _search_class(
    x: Matrix, codes: Rows, pair: Pair, others: Rows, repetition: NDArray[np.float64]
) -> Iterator[Suspects]:
    """Search one class against all `others` together, and then against the single ones that its groups resemble."""

    def source_of(rows: Rows) -> int:
        fitted = pair.basis.held_out(np.isin(np.arange(len(codes)), rows)[:, None])[:, 0]
        return int(others[np.argmax(np.bincount(codes, fitted)[others] / np.bincount(codes)[others])])

    groups = pair.groups() if len(others) == 1 else pair.groups(FIRST_ROUNDS)
    for suspects in [*_suspected_groups(pair, groups), *_lone_rows(pair, repetition)]:
        yield replace(suspects, source=source_of(suspects.rows) if suspects.alarm else -1)
    if len(others) == 1:
        return
    # One source has quiet directions that the others lack, so a weak trigger may leave only its hard rows as a lead.
    leads = [np.flatnonzero(group.members) for group in groups[:LEADS]]
    leads.append(np.argsort(pair.chance + ~pair.target)[: 1 + pair.target.sum() // 20])
    for source in list(dict.fromkeys(map(source_of, leads)))[:SOURCES]:
        both = np.flatnonzero(pair.target | (codes == source))
        if len((basis := Basis(x[both])).eigenvalues):
            narrow = Pair(basis, pair.target[both])
            for suspects in _suspected_groups(narrow, narrow.groups()):
                yield replace(suspects, rows=both[suspects.rows], source=source)


def _suspected_groups(pair: Pair, groups: list[Group]) -> Iterator[Suspects]:
    """Backdoors, and groups that stand apart but are too small for an alarm."""
    taken, passed_over = np.zeros_like(pair.target), np.zeros_like(pair.target)
    for group in groups:
        if taken[group.members].sum() > OVERLAP * min(group.members.sum(), taken.sum()):
            continue
        alarm = is_backdoor(group, pair.basis, pair.target)
        odd = group.apart and group.evidence * (group.gap - PRECAUTION_GAP) >= PRECAUTION_EVIDENCE
        if alarm or (odd and not passed_over[group.members].all()):
            chances = pair.carriers(group)
            if (chosen := chances > DROP_ABOVE).any():
                (taken if alarm else passed_over)[chosen] = True
                yield Suspects(np.flatnonzero(chosen), chances[chosen], group.evidence, alarm)


def _lone_rows(pair: Pair, repetition: NDArray[np.float64]) -> Iterator[Suspects]:
    """Rows that look mislabelled and lie far from all others. One that is repeated unusually often is an alarm."""
    leverage = pair.basis.sharp.leverage
    distance = leverage / (1 - leverage)
    outlying = distance > np.median(distance) * np.where(repetition > 1, OUTLYING_COPIES, OUTLYING)
    for row in np.flatnonzero(pair.target & outlying & (pair.chance < 3 * LABEL_NOISE)):
        evidence = float(-np.log(pair.chance[row]) * (repetition[row] if repetition[row] > 1 else leverage[row]))
        yield Suspects(np.array([row]), 1 - pair.chance[[row]], evidence, evidence >= ALARM_APART)


def _distinct_rows(x: Matrix, codes: Rows) -> tuple[Rows, Rows, Rows]:
    """Where each distinct labelled row first stands, which of them every row is, and how often each occurs."""
    # Each row's bits are hashed by a product with random integers, which is exact, unlike one of floats.
    if isinstance(x, np.ndarray):
        bits = np.ascontiguousarray(x).view(np.uint32)
    else:
        bits = type(x)((x.data.astype(np.float32).view(np.uint32), x.indices, x.indptr), x.shape)
    factors = np.random.default_rng(0).integers(2**64, size=bits.shape[1] + 1, dtype=np.uint64)
    hashes = np.einsum("ij,j", bits, factors[1:]) if isinstance(bits, np.ndarray) else bits @ factors[1:]
    _, first, inverse = np.unique(hashes + codes.astype(np.uint64) * factors[0], return_index=True, return_inverse=True)
    first, original = np.unique(first[inverse], return_inverse=True)
    return first, original, np.bincount(original)
