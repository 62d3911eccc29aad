"""Checks numbers, features, labels and triggers where they enter. Every message names the argument and the cause."""

import math
import sys
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from backdoor_theory import spelling
from backdoor_theory.errors import LARGEST_FEATURE, InputError, check_size
from backdoor_theory.spelling import listing

if TYPE_CHECKING:
    from pandas import DataFrame
    from scipy.sparse import csr_array

    from backdoor_theory.frames import Column

Floats = NDArray[np.float64]


def as_array(name: str, given: Any) -> NDArray[Any]:
    """A list, an array, a tensor or a sparse matrix as a dense numpy array. Masked entries become NaN."""
    if hasattr(given, "detach"):
        if "sparse" in str(given.layout):
            check_size(len(given), math.prod(given.shape[1:]), ", once made dense,")
        given = given.detach().cpu().to_dense()
        given = given.float() if given.is_floating_point() and given.itemsize < 4 else given
        return np.asarray(given.numpy(force=True))
    if hasattr(given, "toarray"):
        check_size(given.shape[0], math.prod(given.shape[1:]), ", once made dense,")
        return np.asarray(given.toarray())
    if hasattr(given, "filled") and given.mask.any():
        return np.asarray(given.astype(float if given.dtype.kind in "biuf" else object).filled(np.nan))
    try:
        return np.asarray(given)
    except ValueError:
        raise InputError(f"the rows of {name} differ in length") from None
    except (TypeError, RuntimeError):  # a list of tensors that numpy cannot take
        return as_array(name, [as_array(name, row) for row in given])


def numbers(name: str, given: object, ndim: int | None = None, infinite: bool = False) -> Floats:
    """`given` as an array of doubles, with no NaN and, unless allowed, no infinity. Text such as "1/3" is read."""
    if isinstance(given, (float, int)) and not ndim and -1e300 < given < 1e300:
        return np.array(given, float)
    try:
        array = as_array(name, given)
        if given is None or array.dtype.kind in "cmMV":
            raise TypeError
        try:
            array = array.astype(float, copy=False)
        except (ValueError, OverflowError):
            array = np.vectorize(lambda v: float(Fraction(v) if "/" in str(v) else str(v)), otypes=[float])(array)
    except (TypeError, ValueError, ArithmeticError):
        raise InputError(f"{name} must be made of real numbers; got {repr(given)[:60]}") from None
    if ndim is not None and array.ndim != ndim:
        kind = ["a single number", "a vector", "a matrix"][ndim]
        raise InputError(f"{name} must be {kind}; got shape {array.shape}")
    require(name, array, (lambda a: a == a) if infinite else np.isfinite, "a number" if infinite else "finite")
    return array


def require(name: str, values: Any, test: Callable[[Any], Any], must_be: str) -> None:
    """Refuse a number or an array unless `test` holds for every entry."""
    passed = test(values)
    if passed is True or passed is np.True_ or np.all(passed):
        return
    index = np.unravel_index(np.argmin(passed), np.shape(passed))
    found = np.broadcast_to(values, np.shape(passed))[index]
    place = f" at index {', '.join(map(str, index))}" if np.size(values) > 1 else ""
    raise InputError(f"{name} must be {must_be}; got {float(found):.15g}{place}")


def broadcast(name: str, given: object, shape: tuple[int, ...], infinite: bool = False) -> tuple[int, ...]:
    """The shape that the numbers `given` and the other arguments, of `shape`, have together."""
    array = numbers(name, given, infinite=infinite)
    if not array.size:
        raise InputError(f"{name} must not be empty")
    try:
        return np.broadcast_shapes(array.shape, shape)
    except ValueError:
        raise InputError(f"{name} of shape {array.shape} does not broadcast against the others, of {shape}") from None


def unit(name: str, vectors: Floats) -> Floats:
    """The vectors along the last axis, at length 1."""
    largest = abs(vectors).max(axis=-1, keepdims=True, initial=0)
    if not largest.all():
        raise InputError(f"{name} must not be zero")
    scaled = vectors / largest  # so that the squares neither overflow nor vanish
    return scaled / np.linalg.norm(scaled, axis=-1, keepdims=True)


def whole(name: str, given: object, low: int, high: float) -> int:
    """`given` as an integer from `low` to `high`."""
    number = float(numbers(name, given, ndim=0))
    if isinstance(given, bool) or number != int(number) or not low <= number <= high:
        limits = f"from {low} to {high}" if high < np.inf else f"of at least {low}"
        raise InputError(f"{name} must be a whole number {limits}; got {given!r}")
    return given if isinstance(given, int) else int(number)


@dataclass(frozen=True)
class Layout:
    """How one sample became a flat row of features. It reads triggers and further samples in the same way."""

    #: The shape of one sample, such as (32, 32, 3) for an image, or (p,).
    shape: tuple[int, ...]
    #: The columns of the table, if the samples came as one.
    columns: tuple["Column", ...] = ()

    @cached_property
    def names(self) -> list[str]:
        """A name for each feature."""
        named = [name for column in self.columns for name in column.features]
        return named or [f"x{list(index)}" for index in np.ndindex(self.shape)]

    @cached_property
    def one_hot(self) -> NDArray[np.bool_]:
        """Which features encode a category."""
        flags = [bool(column.categories) for column in self.columns for _ in column.features]
        return np.array(flags) if flags else np.zeros(math.prod(self.shape), bool)

    def matches(self, shape: tuple[int, ...]) -> bool:
        """Whether an array of this shape can stand for a sample. An image with its axes in another order cannot."""
        ours, theirs = ([size for size in sizes if size != 1] for sizes in (self.shape, shape))
        return math.prod(ours) == math.prod(theirs) and (ours == theirs or min(len(ours), len(theirs)) == 1)

    def triggers(self, given: Any, name: str = "trigger") -> Floats:
        """Triggers along the last axis, at their given length. Each is flat, shaped like a sample, or keyed by name."""
        p = math.prod(self.shape)
        keyed = hasattr(given, "keys") and self.columns and any(isinstance(key, str) for key in list(given.keys()))
        if keyed or isinstance(given, Mapping):
            entries = {str(key): value for key, value in given.items()}
            if unknown := sorted(entries.keys() - set(self.names)):
                raise InputError(f"{name} names {listing(unknown)}, but the features are {listing(self.names)}")
            given = np.stack(np.broadcast_arrays(*(entries.get(feature, 0) for feature in self.names)), axis=-1)
        v = numbers(name, given)
        if hasattr(given, "toarray") and v.shape == (1, p):  # a sparse matrix has two axes even for one row
            return v.ravel()
        if v.shape[-len(self.shape) :] == self.shape:
            return v.reshape(*v.shape[: -len(self.shape)], p)
        if v.shape[-1:] == (p,):
            return v
        if self.matches(v.shape):
            return v.reshape(p)
        if v.shape[-1:] != ((~self.one_hot).sum(),):
            axes = f" of a {self.shape} sample, flat or with its axes in that order" if len(self.shape) > 1 else ""
            raise InputError(f"{name} must have an entry for each of the {p:,} features{axes}; got shape {v.shape}")
        padded = np.zeros((*v.shape[:-1], p))
        padded[..., ~self.one_hot] = v
        return padded

    def trigger(self, given: object, name: str = "trigger") -> Floats:
        """One trigger as a flat vector, at its given length."""
        v = self.triggers(given, name)
        if v.size != v.shape[-1]:
            raise InputError(f"{name} must be one vector of {v.shape[-1]:,} entries; got shape {v.shape}")
        return v.ravel()

    def restore(self, rows: NDArray[np.floating]) -> "NDArray[np.floating] | DataFrame":
        """Flat rows in the form in which the samples came: a table with its own columns, images, or the same rows."""
        if not self.columns:
            return rows.reshape(-1, *self.shape) if len(self.shape) > 1 else rows
        from backdoor_theory import frames

        return frames.restore(as_array("x", rows), self.columns)


@dataclass(frozen=True)
class Features:
    """A matrix of finite numbers with a row for each sample. It may share memory with the caller's array."""

    #: In single precision where that holds the given values exactly, and otherwise in double.
    values: "NDArray[np.floating] | csr_array"
    layout: Layout

    @property
    def notes(self) -> list[str]:
        """What the user should be told about the encoding."""
        columns = [column for column in self.layout.columns if column.categories]
        encoded = [column.name for column in columns if column.features]
        if len(encoded) < 2:
            return [column.note for column in columns]
        left_out = [column.note for column in columns if not column.features]
        return [f"The columns {listing(encoded)} are one-hot encoded.", *left_out]


def features(x: Any, name: str = "x", *, sparse: bool = False, like: Layout | None = None) -> Features:
    """Samples along the first axis of an array, tensor, sparse matrix or DataFrame, as flat rows.

    A sparse matrix stays sparse if `sparse` is set. `like` is the layout of training rows that these must match.
    """
    if isinstance(x, Features):
        values, layout = x.values, x.layout
    elif hasattr(x, "columns"):
        values, layout = _table(x, name, like.columns if like else ())
    else:
        values = x if hasattr(x, "tocsr") and x.ndim == 2 else as_array(name, x)
        if values.dtype == object and values.ndim == 1:  # such as a pandas column of embeddings
            values = as_array(name, values.tolist())
        layout = Layout(values.shape[1:])
    if values.ndim < 2 or 0 in values.shape:
        raise InputError(f"{name} must have a row of features for each sample; got shape {values.shape}")
    if like and not like.matches(layout.shape):
        raise InputError(f"{name} must hold samples of shape {like.shape}; got shape {values.shape}")
    if sparse and hasattr(values, "tocsr"):
        values = sys.modules["scipy.sparse"].csr_array(values)
    else:
        values = as_array(name, values).reshape(values.shape[0], -1)
    if values.dtype.kind not in "biuf":
        values = numbers(name, values)
    values = values.astype(np.float32 if np.can_cast(values.dtype, np.float32) else float, copy=False)
    stored = values if isinstance(values, np.ndarray) else values.data
    if not -LARGEST_FEATURE < stored.min(initial=0) <= stored.max(initial=0) < LARGEST_FEATURE:
        rows, columns = (values != values if np.isnan(stored).any() else abs(values) >= LARGEST_FEATURE).nonzero()
        place = f"row {rows[0]}, column {layout.names[columns[0]]!r}"
        found = values[rows[0], columns[0]]
        raise InputError(f"{name} must be finite and below {LARGEST_FEATURE:g} in size, but {place} is {found:g}")
    return Features(values, like or layout)


def _table(x: Any, name: str, like: tuple["Column", ...]) -> tuple[NDArray[np.floating], Layout]:
    import pandas as pd

    from backdoor_theory import frames

    frame = x if isinstance(x, pd.DataFrame) else pd.DataFrame(as_array(name, x), columns=list(x.columns))
    wanted = [column.name for column in like]
    if like and list(frame.columns) != wanted:
        if absent := [column for column in wanted if column not in frame.columns]:
            raise InputError(f"{name} lacks the columns {listing(absent)}")
        frame = frame[wanted]
    if frame.empty:
        return np.empty(frame.shape), Layout(frame.shape[1:])
    values, columns = frames.encode(frame, like=like)
    return values, Layout(values.shape[1:], columns)


@dataclass(frozen=True)
class Labels:
    """The class of each sample. Classes are in rising order: by value if all are numbers, or else by their text."""

    #: The index of each sample's class.
    codes: NDArray[np.intp]
    #: Each class as it was most often given, so that ``classes[codes]`` are the labels.
    classes: NDArray[Any]
    notes: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        return [text.strip(" \t\r\n\0") for text in _texts(self.classes)]

    def find(self, label: object, role: str = "target") -> int:
        """The index of the class that `label` spells. An exact spelling comes before one of the same meaning."""
        text = ", ".join(_texts(as_array(role, label).ravel()))
        for form in (spelling.tidy, spelling.meaning):
            if len(found := [i for i, name in enumerate(self.names) if form(name) == form(text)]) == 1:
                return found[0]
        raise InputError(f"The {role} {text!r} is not a class. The classes are {listing(self.names)}.")

    def positive(self, target: object = None) -> NDArray[np.bool_]:
        """Which samples are of class +1, where there are exactly two classes. By default that is the larger."""
        if len(self.classes) != 2:
            raise InputError(f"y must hold exactly two classes; got {len(self.classes):,}: {listing(self.names, 5)}")
        return self.codes == (1 if target is None else self.find(target))


def labels(y: Any, rows: int, *, spellings: Literal["same", "distinct"] | None = None) -> Labels:
    """One label for each of `rows` samples: words, numbers or booleans.

    A stray spelling joins its class. Where two spellings of one meaning are both common, `spellings` must say
    whether they are the same class, unless they are the only labels or `y` is categorical.
    """
    given = y.codes if isinstance(y, Labels) else as_array("y", y)
    if given.shape[:1] != (rows,) or given.size != rows:
        raise InputError(f"y must hold one label for each of the {rows:,} rows of x; got shape {given.shape}")
    if isinstance(y, Labels):
        return y
    given = given.ravel()
    if (missing := missing_labels(given)).any():
        row = y.index[missing.argmax()] if hasattr(y, "iloc") else missing.argmax()
        raise InputError(
            f"The label in row {row} is missing: it reads {_texts(given[missing])[0]!r}. Fill it in, leave such rows "
            "out (--drop-missing), or give them another name if they are a class."
        )
    if given.dtype.kind in "biuf":
        classes, codes = np.unique(given, return_inverse=True)
        return Labels(codes, classes)
    return _spelled_labels(given, spellings, declared=str(getattr(y, "dtype", "")) == "category")


def _spelled_labels(given: NDArray[Any], spellings: str | None, declared: bool) -> Labels:
    """The classes of labels that are text. If the user `declared` the classes, two may differ only in spelling."""
    texts = _texts(given)
    counts = Counter(texts)
    usual = spelling.usual_spellings(counts, spellings)
    meanings = {name: spelling.meaning(name) for name in sorted(set(usual.values()), key=str.strip)}
    shared = Counter(meanings.values())
    if not (declared or spellings) and 1 < len(shared) < len(meanings):
        rivals = [name for name in meanings if shared[meanings[name]] > 1]
        raise InputError(
            f"The labels {listing(rivals)} are all common, and differ only in spelling. Which is meant: one class or "
            "several? Set --spellings same or distinct; in Python, respell them or make y a pandas Categorical."
        )
    numeric = all(isinstance(value, Decimal) for value in shared)
    order = {name: i for i, name in enumerate(sorted(meanings, key=meanings.__getitem__) if numeric else meanings)}
    notes = [
        f"The label {name!r} is read as {usual[name]!r} in {count:,} of the rows."
        for name, count in counts.items()
        if spelling.tidy(name) != spelling.tidy(usual[name])
    ]
    notes += [f"The label {name!r} is read as a class." for name in order if spelling.fold(name) in spelling.MISSING]
    codes = np.array([order[usual[text]] for text in texts])
    single = [name for name, size in zip(order, np.bincount(codes), strict=True) if size == 1]
    if len(single) <= spelling.FEW_ROWS < len(texts) / len(order):  # otherwise small classes are usual in these data
        notes += [f"Class {name!r} has fewer than two rows. Its label may be cut off or mistyped." for name in single]
    example = {text: i for i, text in enumerate(texts)}
    return Labels(codes, given[[example[name] for name in order]], tuple(notes))


def missing_labels(given: NDArray[Any]) -> NDArray[np.bool_]:
    """Which entries of a vector of labels are missing."""
    if given.dtype.kind in "biuf":
        return ~np.isfinite(given)
    texts = _texts(given)
    marks = spelling.missing_marks(Counter(texts))
    return np.array([text in marks for text in texts], bool)


def _texts(given: NDArray[Any]) -> list[str]:
    """Each label as text, which is empty for None, NaN and their like in pandas."""
    nothing = ("None", "nan", "<NA>", "NaT")
    cells = (np.char.decode(given, "utf-8", "replace") if given.dtype.kind == "S" else given).tolist()
    return [cell if isinstance(cell, str) else "" if str(cell) in nothing else str(cell) for cell in cells]
