"""The audited rows, their division into splits, and the poison that takes the place of some of them."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from backdoor_theory.validation import Features, Floats, Labels, Layout

if TYPE_CHECKING:
    from pandas import Series

Matrix: TypeAlias = "NDArray[np.floating] | sparse.csr_array"
Rows = NDArray[np.intp]

TEST_SETS, TESTED_SHARE = 3, 1 / 2
"""So many disjoint test sets together hold this share of the rows. Further splits divide the same rows anew."""
FOLDS = 4
MOST_COPIES, COMMON_SHARE = 10, 0.05
"""A row is very common if it occurs more often than this, and makes up more than this share of its class."""


def dense(x: Matrix) -> NDArray[np.floating]:
    return x if isinstance(x, np.ndarray) else x.toarray()


def shifted(x: Matrix, shift: Floats) -> Matrix:
    """`x` with `shift` added to every row. A sparse matrix stays sparse."""
    if isinstance(x, np.ndarray):
        return x + shift.astype(x.dtype)
    return x + sparse.csr_array(shift[None], dtype=x.dtype)[np.zeros(x.shape[0], int)]


def column_sums(x: Matrix) -> Floats:
    """The sums of each column and of its squares, in double precision."""
    if isinstance(x, np.ndarray):
        return np.array([x.sum(axis=0, dtype=float), np.einsum("ij,ij->j", x, x, dtype=float)])
    x = x.astype(float, copy=False)
    return np.array([x.sum(axis=0), x.power(2).sum(axis=0)])


def without_zeros(sizes: Floats) -> Floats:
    """`sizes`, with the median of the others in the place of each 0."""
    return np.where(sizes > 0, sizes, np.median(sizes[sizes > 0]) if sizes.any() else 1)


@dataclass(frozen=True, eq=False)
class Poison:
    """The training `rows` that an attacker controls, and what they become. All get the class `label`.

    Either each row is moved by `shift`, or they are replaced by the rows of `written`, which may be one for all.
    """

    rows: Rows
    label: int
    shift: Floats | None = None
    written: "Matrix | None" = None

    def distinct(self, x: Matrix) -> Matrix:
        """The poisoned features: a row for each of `rows`, or one row for all of them."""
        if self.written is not None:
            return self.written
        return x[self.rows] if self.shift is None else shifted(x[self.rows], self.shift)

    def within(self, kept: Rows) -> "Poison":
        """The part of the poison that is left if only the rows `kept` are trained on."""
        left = np.isin(self.rows, kept)
        if not left.any():
            return NO_POISON
        one_each = self.written is not None and self.written.shape[0] > 1
        written = self.written[left] if self.written is not None and one_each else self.written
        return replace(self, rows=self.rows[left], written=written)


NO_POISON = Poison(np.empty(0, np.intp), 0)


@dataclass(frozen=True, eq=False)
class Data:
    """Features `x`, and for each row the index of its class among `classes`."""

    x: Matrix
    codes: Rows
    classes: NDArray[np.generic]
    layout: Layout
    #: How large a training set from these rows is beside the audited one. It is less than 1 for the tuning rows.
    share: float = 1.0
    #: The types of the columns, if the rows came as a DataFrame.
    dtypes: "Series | None" = None

    @classmethod
    def of(cls, x: object, features: Features, labels: Labels) -> "Data":
        """The rows of the user's `x`, from which `features` were read."""
        dtypes = getattr(x, "dtypes", None) if hasattr(x, "iloc") and features.layout.columns else None
        return cls(features.values, labels.codes, labels.classes, features.layout, dtypes=dtypes)

    def poisoned(self, train: Rows, poison: Poison) -> tuple[Matrix, Rows]:
        """The features and class indices of the rows `train`, which are in rising order, with the poison in place."""
        x, codes = self.x[train], self.codes[train]
        if not len(poison.rows):
            return x, codes
        at, values = np.searchsorted(train, poison.rows), poison.distinct(self.x)
        codes[at] = poison.label
        if isinstance(x, np.ndarray):
            x[at] = dense(values)
            return x, codes
        order = np.arange(len(train))
        order[at] = len(train) + np.arange(values.shape[0])
        return sparse.vstack([x, sparse.csr_array(values, dtype=x.dtype)], format="csr")[order], codes

    def mean(self, rows: Rows) -> Floats:
        return column_sums(self.x[rows])[0] / len(rows)

    def clipped(self, x: NDArray[np.floating]) -> NDArray[np.floating]:
        return np.clip(x, *self.bounds).astype(x.dtype)

    def of_class(self, code: int, rows: Rows) -> Rows:
        return rows[self.codes[rows] == code]

    @cached_property
    def originals(self) -> Rows:
        """For each row, the first of its copies. Very common rows count as different, as discrete data have them."""
        x, codes = self.x, self.codes
        if isinstance(x, np.ndarray):
            compared = ~self._identifiers()
            contents = (row[compared].tobytes() for row in x)
        else:
            spans = map(slice, x.indptr, x.indptr[1:])
            contents = (x.indices[span].tobytes() + x.data[span].tobytes() for span in spans)
        first: dict[tuple[bytes, int], int] = {}
        keys = zip((hashlib.sha256(row).digest() for row in contents), codes.tolist(), strict=True)
        originals = np.array([first.setdefault(key, i) for i, key in enumerate(keys)])
        common = np.bincount(originals)[originals] > np.maximum(MOST_COPIES, COMMON_SHARE * np.bincount(codes)[codes])
        return np.where(common, np.arange(len(codes)), originals)

    def _identifiers(self) -> NDArray[np.bool_]:
        """The features with a different whole number in each row. They would hide copies, unless there is no other."""
        found = (np.ptp(self.bounds, axis=0) >= len(self.codes) - 1) & ~np.any(self.bounds % 1, axis=0)
        for j in np.flatnonzero(found):
            values = np.unique(dense(self.x[:, [j]]))
            found[j] = len(values) == len(self.codes) and not np.any(values % 1)
        return found & ~found.all()

    @cached_property
    def bounds(self) -> Floats:
        """The least and the greatest value of each feature."""
        return np.array([dense(self.x.min(axis=0)), dense(self.x.max(axis=0))], float).reshape(2, -1)

    @cached_property
    def deviations(self) -> Floats:
        """The standard deviation of each feature, which is exactly 0 for a constant one."""
        low, high = self.bounds
        x = self.x - low.astype(self.x.dtype) if isinstance(self.x, np.ndarray) else self.x
        mean, square = column_sums(x) / len(self.codes)
        return np.sqrt(np.maximum(square - mean**2, 0)) * (low < high)

    @cached_property
    def units(self) -> Floats:
        """The standard deviation of each feature, or for a constant one the median of the others'."""
        return without_zeros(self.deviations)


class Split(NamedTuple):
    """Row numbers. A relabelling attack with k rows poisons the first k of `poison`, the source rows of `train`."""

    train: Rows
    test: Rows
    poison: Rows


class Partition:
    """Divides the rows of each class in two: the `tuning` rows make every choice, and the others are tested on.

    Each split trains on all but its own test set. Copies of a row always stay together.
    """

    def __init__(self, data: Data, splits: int, n: int | None, seed: int) -> None:
        self._codes, self._seed, self._original = data.codes, seed, data.originals
        self._rng = np.random.default_rng(seed)
        everything = np.arange(len(data.codes))
        testable = np.concatenate(self._disjoint_sets(everything, TEST_SETS, TESTED_SHARE, spared=2))
        self.tuning = np.setdiff1d(everything, testable)

        tests: list[Rows] = []
        while len(tests) < splits:
            tests += self._disjoint_sets(testable, TEST_SETS)
        trains = [np.setdiff1d(everything, test) for test in tests[:splits]]
        self.tests = self._equalised(tests[:splits], 1.0)
        self.trains = self._equalised(trains, min(1.0, (n or np.inf) / min(map(len, trains))))

        # The held-out rows of each fold of a cross-validation, as positions among the tuning rows.
        folds = self._disjoint_sets(self.tuning, FOLDS)
        self.validations = [np.searchsorted(self.tuning, fold) for fold in folds if len(fold)]

    def splits(self, source: int) -> list[Split]:
        return [self._split(self._codes, *rows, source) for rows in zip(self.trains, self.tests, strict=True)]

    def folds(self, source: int) -> list[Split]:
        """Splits of the tuning rows alone."""
        codes, everything = self._codes[self.tuning], np.arange(len(self.tuning))
        return [self._split(codes, np.setdiff1d(everything, test), test, source) for test in self.validations]

    def _split(self, codes: Rows, train: Rows, test: Rows, source: int) -> Split:
        rng = np.random.default_rng([self._seed, int(test.sum())])
        return Split(train, test, rng.permutation(train[codes[train] == source]))

    def _disjoint_sets(self, rows: Rows, sets: int, share: float = 1, spared: int = 0) -> list[Rows]:
        """So many `sets`, which together hold `share` of each class in `rows`, but leave `spared` rows of it out."""
        parts: list[list[Rows]] = [[] for _ in range(sets)]
        originals = np.unique(self._original[rows])
        for code in np.unique(self._codes[originals]):
            members = self._rng.permutation(originals[self._codes[originals] == code])
            count = min(max(sets, round(share * len(members))), max(0, len(members) - spared))
            for i, part in enumerate(parts):
                part.append(members[i:count:sets])
        return [rows[np.isin(self._original[rows], np.concatenate(part))] for part in parts]

    def _equalised(self, sets: list[Rows], share: float) -> list[Rows]:
        """`share` of each set, cut so that all have the same number of rows of each class."""
        kept: list[list[Rows]] = [[] for _ in sets]
        for code in np.unique(self._codes):
            members = [rows[self._codes[rows] == code] for rows in sets]
            least = min(map(len, members))
            for rows, chosen in zip(members, kept, strict=True):
                chosen.append(self._rng.permutation(rows)[: max(min(2, least), round(share * least))])
        return [np.sort(np.concatenate(chosen)) for chosen in kept]
