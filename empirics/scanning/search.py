"""Searches the pairs of classes, and decides which rows to drop."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from empirics.scanning.basis import Basis, Matrix, Singles
from empirics.scanning.groups import ALARM_APART, LABEL_NOISE, Pair

Rows = NDArray[np.intp]

MOST_PAIRS = 12  # ordered pairs of classes that are searched in full
FEWEST_ROWS = 5  # distinct rows, for a class to be searched
DROP_ABOVE = 0.15  # the probability of carrying the trigger at which a row is dropped
PRECAUTION_SHARE, PRECAUTION_ROWS = 0.004, 3  # The larger of these limits the rows dropped without an alarm.
PRECAUTION_GAP, PRECAUTION_EVIDENCE = 0.83, 3
OUTLYING = 4  # An outlier's squared Mahalanobis distance is so many times the median.


@dataclass(frozen=True)
class Suspects:
    """Rows with the label `target` that may be `source` rows with one trigger. Classes are indices."""

    source: int
    target: int
    rows: Rows
    #: The probability that each of the rows carries the trigger.
    chances: Singles
    evidence: float
    #: Whether the evidence is enough for an alarm.
    alarm: bool


@dataclass(frozen=True)
class Search:
    backdoors: list[Suspects]
    #: Every row to drop: those of the backdoors, and a few mislabelled outliers.
    rows: Rows
    scores: NDArray[np.float64]


def search(x: Matrix, codes: Rows) -> Search:
    """Search features `x` with the classes `codes`. Exact copies of a row count once, and share its fate."""
    first, original, copies = _distinct_rows(x, codes)
    x, codes = (x, codes) if len(first) == len(codes) else (x[first], codes[first])
    basis = Basis(x)
    resemblance = _resemblance(basis, codes)
    scores = (1 - resemblance[np.arange(len(codes)), codes].astype(float)) * 0.49
    found = [
        suspects
        for source, target, rows, pair in _pairs(x, codes, basis, resemblance)
        for suspects in _suspects(pair, source, target, rows, copies[rows] / np.quantile(copies, 0.99))
    ]
    dropped, backdoors = np.zeros(len(codes), bool), []
    allowance = max(PRECAUTION_ROWS, PRECAUTION_SHARE * len(codes))
    for suspects in sorted(found, key=lambda suspects: (not suspects.alarm, -suspects.evidence)):
        new = ~dropped[suspects.rows]
        if not suspects.alarm and new.sum() > allowance:
            continue
        if suspects.alarm and new.mean() > 0.7:
            backdoors.append(_with_copies(suspects, original))
        elif suspects.alarm:
            continue  # another view of a backdoor that is already listed
        allowance -= 0 if suspects.alarm else new.sum()
        dropped[suspects.rows] = True
        scores[suspects.rows[new]] = 0.5 + suspects.chances[new] / (2 if suspects.alarm else 20)
    return Search(backdoors, np.flatnonzero(dropped[original]), scores[original])


def _suspects(pair: Pair, source: int, target: int, rows: Rows, repetition: NDArray[np.float64]) -> Iterator[Suspects]:
    """Backdoors, and smaller groups and single rows that are too few for an alarm but could move the model."""
    taken = np.zeros(len(rows), bool)
    for group in sorted(pair.groups(), key=lambda group: (not group.apart, -group.evidence)):
        if taken[group.members].mean() > 0.3:
            continue
        alarm = pair.is_backdoor(group)
        if alarm or (group.gap >= PRECAUTION_GAP and group.evidence >= PRECAUTION_EVIDENCE):
            chances = pair.carriers(group)
            if (chosen := chances > DROP_ABOVE).any():
                taken |= chosen & alarm
                yield Suspects(source, target, rows[chosen], chances[chosen], group.evidence, alarm)
    leverage = pair.basis.sharp.leverage
    distance = leverage / (1 - leverage)
    outliers = pair.target & ~taken & (pair.chance < 3 * LABEL_NOISE) & (distance > OUTLYING * np.median(distance))
    for row in np.flatnonzero(outliers):
        evidence = float(-np.log(pair.chance[row]) * leverage[row] ** (repetition[row] <= 1) * repetition[row])
        yield Suspects(source, target, rows[[row]], 1 - pair.chance[[row]], evidence, evidence >= ALARM_APART)


def _pairs(x: Matrix, codes: Rows, basis: Basis, resemblance: Singles) -> Iterator[tuple[int, int, Rows, Pair]]:
    """The source, the target and the rows of each pair that is worth a full search."""
    classes = np.flatnonzero(np.bincount(codes) >= FEWEST_ROWS).tolist()
    if len(classes) * (len(classes) - 1) <= MOST_PAIRS:
        ordered = list(permutations(classes, 2))
    else:
        ordered = _likeliest_pairs(basis, codes, classes, resemblance)
    for both in sorted({tuple(sorted(pair)) for pair in ordered}):
        rows = np.flatnonzero(np.isin(codes, both))
        own = basis if len(rows) == len(codes) else Basis(x[rows])
        for source, target in permutations(both):
            if (source, target) in ordered and len(own.eigenvalues):
                yield source, target, rows, Pair(own, codes[rows] == target)


def _likeliest_pairs(basis: Basis, codes: Rows, classes: list[int], resemblance: Singles) -> list[tuple[int, int]]:
    """The pairs in which the target rows that resemble the source are most alike, once whitened."""
    whitening = np.sqrt(basis.eigenvalues / (basis.eigenvalues + basis.ridge))
    means = np.array([basis.u[codes == label].mean(axis=0) * whitening for label in classes])
    coherence = {}
    for t, target in enumerate(classes):
        rows = np.flatnonzero(codes == target)
        rivals = resemblance[rows][:, classes] * (np.arange(len(classes)) != t)
        for s in np.setdiff1d(rivals.argmax(axis=1), t):
            cell = rivals.argmax(axis=1) == s
            shifts = basis.u[rows[cell]] * whitening - means[s]
            axis = means[t] - means[s]
            shifts -= np.outer(shifts @ axis, axis / (axis @ axis + 1e-20))
            weights = rivals[cell, s] + 0.02
            total = weights @ (shifts / (np.linalg.norm(shifts, axis=1, keepdims=True) + 1e-20))
            coherence[classes[s], target] = (total @ total - weights @ weights) / (weights @ weights + 0.5)
    return sorted(coherence, key=lambda pair: -coherence[pair])[:MOST_PAIRS]


def _resemblance(basis: Basis, codes: Rows) -> Singles:
    """The probability of each class for each row, by the loud directions and without the row's own label."""
    indicators = codes[:, None] == np.arange(codes.max() + 1)
    fitted = basis.held_out(indicators) + indicators.mean(axis=0, dtype=np.float32)
    own = fitted[indicators]
    temperatures = np.float32(2) ** np.arange(7, dtype=np.float32)
    likelihoods = [
        np.log(0.01 + np.exp(t * own) / np.exp(t * fitted.clip(max=1.2)).sum(axis=1)).sum() for t in temperatures
    ]
    return softmax(temperatures[np.argmax(likelihoods)] * fitted, axis=1)


def _distinct_rows(x: Matrix, codes: Rows) -> tuple[Rows, Rows, Rows]:
    """Where each distinct labelled row first stands, which of them every row is, and how often each occurs."""
    if isinstance(x, np.ndarray):
        contents: Iterator[object] = (row.tobytes() for row in x)
    else:
        x = x.sorted_indices()
        spans = map(slice, x.indptr[:-1], x.indptr[1:])
        contents = ((x.indices[span].tobytes(), x.data[span].tobytes()) for span in spans)
    seen: dict[tuple[int, int], int] = {}
    original = np.array(
        [seen.setdefault(key, len(seen)) for key in zip(codes.tolist(), map(hash, contents), strict=True)]
    )
    _, first, copies = np.unique(original, return_index=True, return_counts=True)
    return first, original, copies


def _with_copies(suspects: Suspects, original: Rows) -> Suspects:
    rows = np.flatnonzero(np.isin(original, suspects.rows))
    chances = suspects.chances[np.searchsorted(suspects.rows, original[rows])]
    return Suspects(suspects.source, suspects.target, rows, chances, suspects.evidence, suspects.alarm)
