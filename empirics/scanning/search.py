"""Searches every class for backdoors, and decides which rows to drop."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from empirics.scanning.basis import Basis, Matrix, Rows
from empirics.scanning.origins import Shares, estimate_shares
from empirics.scanning.suspects import OVERLAP, Comparison, Suspects

FEWEST_ROWS = 5  # distinct rows, for a class to be searched
USUAL_COPIES = 0.99  # A row is repeated unusually often if its count lies above this quantile.
PRECAUTION_SHARE, PRECAUTION_ROWS = 0.004, 4  # The larger of these limits the rows dropped without an alarm.
#: Scores below `DROP` say how doubtful a label is. Above it come the precautions, and from `POISONED` on the backdoors.
DROP, POISONED = 0.5, 0.6


@dataclass(frozen=True)
class Search:
    #: The rows of each backdoor, and the classes that they come from.
    backdoors: list[tuple[Suspects, Shares]]
    #: Every row to drop: those of the backdoors, and a few mislabelled outliers.
    rows: Rows
    scores: NDArray[np.float64]


def search(x: Matrix, codes: Rows) -> Search:
    """Search features `x` with the classes `codes`. Exact copies of a row count once, and are dropped together."""
    first, original, copies = distinct_rows(x, codes)
    if len(first) < len(codes):
        x, codes = x[first], codes[first]
    scores = np.zeros(len(codes))
    found: list[Suspects] = []
    basis, repetition = Basis(x), copies / np.quantile(copies, USUAL_COPIES)
    for whole in against_all_others(basis, codes):
        scores[whole.pair.target] = DROP * (1 - whole.pair.chance[whole.pair.target])
        found += whole.lone_rows(repetition)
        for comparison in chain([whole], whole.narrower(x)):
            found += comparison.suspected_groups()
    found.sort(key=lambda suspects: -suspects.evidence)
    backdoors = _mark_backdoors([suspects for suspects in found if suspects.alarm], scores)
    _mark_precautions([suspects for suspects in found if not suspects.alarm], scores)
    named = [(_with_copies(suspects, original), _sources(basis, codes, suspects)) for suspects in backdoors]
    return Search(named, np.flatnonzero(scores[original] >= DROP), scores[original])


def against_all_others(basis: Basis, codes: Rows) -> Iterator[Comparison]:
    """The comparison of each class with all the others. The rows must be distinct."""
    classes = _searched_classes(codes)
    if len(classes) > 1 and len(basis.eigenvalues):
        for target in classes:
            yield Comparison(basis, np.arange(len(codes)), codes, int(target), classes[classes != target])


def _searched_classes(codes: Rows) -> Rows:
    return np.flatnonzero(np.bincount(codes) >= FEWEST_ROWS)


def _sources(basis: Basis, codes: Rows, suspects: Suspects) -> Shares:
    others = np.setdiff1d(_searched_classes(codes), suspects.target)
    return estimate_shares(basis, codes, others, np.isin(np.arange(len(codes)), suspects.rows))


def _mark_backdoors(alarms: list[Suspects], scores: NDArray[np.float64]) -> list[Suspects]:
    """Raise the scores of each group that is not an earlier one found again, and return those groups."""
    backdoors: list[Suspects] = []
    for suspects in alarms:
        marked = scores[suspects.rows] >= DROP
        shares = [marked.mean(), *(np.isin(earlier.rows, suspects.rows).mean() for earlier in backdoors)]
        if max(shares) <= OVERLAP:
            scores[suspects.rows[~marked]] = POISONED + (1 - POISONED) * suspects.chances[~marked]
            backdoors.append(suspects)
    return backdoors


def _mark_precautions(doubts: list[Suspects], scores: NDArray[np.float64]) -> None:
    """Raise the scores of as many of these groups as the allowance of rows permits."""
    allowance = max(PRECAUTION_ROWS, PRECAUTION_SHARE * len(scores))
    for suspects in doubts:
        new = scores[suspects.rows] < DROP
        if new.sum() <= allowance:
            scores[suspects.rows[new]] = DROP + (POISONED - DROP) * suspects.chances[new]
            allowance -= new.sum()


def _with_copies(suspects: Suspects, original: Rows) -> Suspects:
    """The same suspects among all rows, where `original` says which distinct row each of those is."""
    rows = np.flatnonzero(np.isin(original, suspects.rows))
    return replace(suspects, rows=rows, chances=suspects.chances[np.searchsorted(suspects.rows, original[rows])])


def distinct_rows(x: Matrix, codes: Rows) -> tuple[Rows, Rows, Rows]:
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
