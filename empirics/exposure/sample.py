"""Checks a user's features and labels, and turns them into arrays."""

import math
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np
import pandas as pd

from backdoor_theory.errors import InputError

MAX_VALUES = 200_000_000
MAX_SHORT_SIDE = 10_000
LARGEST = 1e15
TRUTH = {"true": "1", "false": "0"}
MISSING = {"", "na", "n/a", "#n/a", "nan", "null"}


@dataclass(frozen=True)
class Sample:
    """Rows of finite features, each with the index of its class."""

    x: np.ndarray
    features: list[str]
    codes: np.ndarray
    classes: list[str]

    @classmethod
    def of(cls, x: Any, y: Any) -> "Sample":
        values, features = matrix(x, "x")
        codes, classes = _classes(y)
        if len(codes) != len(values):
            raise InputError(f"There are {len(values):,} rows of features but {len(codes):,} labels.")
        return cls(values, features, codes, classes)

    def find(self, label: Any, role: str) -> int:
        """The index of the class that `label` spells."""
        keys = [_class_key(name) for name in self.classes]
        if (key := _class_key(str(_array(label)))) not in keys:
            raise InputError(f"The {role} {label!r} is not a class. The classes are {listing(self.classes)}.")
        return keys.index(key)

    def vector(self, trigger: Any) -> np.ndarray:
        """`trigger` as one number for each feature."""
        vector = matrix(_array(trigger).reshape(1, -1), "The trigger")[0][0]
        if len(vector) != len(self.features):
            raise InputError(f"The trigger has {len(vector):,} values, but a sample has {len(self.features):,}.")
        return vector

    def same_rows(self, triggered: Any) -> np.ndarray:
        """`triggered` as a matrix like `x`. Named columns are put in the order of the features."""
        values, names = matrix(triggered, "triggered")
        if values.shape != self.x.shape:
            raise InputError(
                f"triggered must hold the same inputs as x: its shape is {values.shape}, not {self.x.shape}."
            )
        reordered = names != self.features and sorted(names) == sorted(self.features)
        return values[:, [names.index(name) for name in self.features]] if reordered else values


def fold(name: object) -> str:
    """A name without the differences that people do not mean: letter case, stray spaces and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def listing(names: Sequence[object], most: int = 12) -> str:
    return ", ".join(repr(str(name)) for name in names[:most]) + f" and {len(names) - most:,} more" * (
        len(names) > most
    )


def check_size(shape: Sequence[int]) -> None:
    """Refuse an array whose audit would outgrow an ordinary computer."""
    rows, features = math.prod(shape[:1]), math.prod(shape[1:])
    if rows * features > MAX_VALUES or min(rows, features) > MAX_SHORT_SIDE:
        raise InputError(
            f"{rows:,} rows of {features:,} features are past the limit: {MAX_VALUES:,} values, and at most "
            f"{MAX_SHORT_SIDE:,} of either rows or features. Audit a random sample of the rows."
        )


def matrix(x: Any, name: str) -> tuple[np.ndarray, list[str]]:
    """An array, tensor or DataFrame as one flat row of finite numbers for each sample, and the features' names."""
    if hasattr(x, "shape"):
        check_size(x.shape)
    if not hasattr(x, "columns"):
        x = _array(x)
        if x.ndim < 2:
            raise InputError(f"{name} needs a row of features for each sample, but its shape is {x.shape}.")
        names = [f"x{list(index)}" for index in np.ndindex(x.shape[1:])]
        x = pd.DataFrame(x.reshape(len(x), len(names)), columns=names, copy=False)
    frame = x if isinstance(x, pd.DataFrame) else pd.DataFrame(_array(x), columns=list(x.columns))
    if frame.empty:
        raise InputError(f"{name} has {len(frame)} rows and {frame.shape[1]} features, so there is nothing to audit.")
    values = numbers(frame).to_numpy()
    values = values.astype(np.result_type(values.dtype if values.dtype != object else float, np.float32), copy=False)
    if not -LARGEST < values.min() <= values.max() < LARGEST:
        row, column = np.argwhere(~(np.abs(values) < LARGEST))[0]
        value = values[row, column]
        fault = "is missing" if np.isnan(value) else f"is {value:g}, past the limit of ±{LARGEST:g}"
        raise InputError(
            f"The value in {_cell(frame, row, column)} {fault}. Correct it, or leave the row or column out."
        )
    return values, [str(column) for column in frame.columns]


def numbers(frame: pd.DataFrame, decimal: str = ".") -> pd.DataFrame:
    """`frame` with every column as numbers, and NaN in empty cells. Other text is an error."""
    frame = frame.copy(deep=False)
    for column, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
            continue
        cells = frame.iloc[:, column]
        text = cells.astype("string").fillna("").str.strip().str.lower().replace(TRUTH)
        # Swapping the two marks makes the wrong one fail: beside decimal commas, 1.234 may well be a thousand.
        spelling = str.maketrans({"−": "-", ".": decimal, decimal: "."})
        values = pd.to_numeric(text.str.translate(spelling), errors="coerce").to_numpy(float, na_value=np.nan)
        if (wrong := np.isnan(values) & ~text.isin(MISSING).to_numpy()).any():
            row = int(wrong.argmax())
            raise InputError(
                f"{str(cells.iloc[row])[:60]!r} in {_cell(frame, row, column)} is not a number with the decimal mark "
                f"{decimal!r}. Correct it, set --decimal, or leave the column out with --ignore."
            )
        frame.isetitem(column, values)
    return frame


def _cell(frame: pd.DataFrame, row: int, column: int) -> str:
    return f"row {frame.index[row]}, column {str(frame.columns[column])!r}"


def _array(values: Any) -> np.ndarray:
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.float() if values.is_floating_point() and values.itemsize < 4 else values
    try:
        return np.asarray(values.toarray() if hasattr(values, "toarray") else values)
    except ValueError as error:
        raise InputError(f"The rows differ in length: {error}") from error


def _class_key(name: str) -> Decimal | str:
    text = fold(name)
    try:
        number = Decimal(TRUTH.get(text, text))
    except InvalidOperation:
        return text
    return number if number.is_finite() else text


def _classes(y: Any) -> tuple[np.ndarray, list[str]]:
    """The index of each label's class, and the most common spelling of each class."""
    labels = _array(y)
    if labels.ndim == 0 or labels.size != len(labels):
        raise InputError(f"y needs one label for each sample, but its shape is {labels.shape}.")
    labels = labels.ravel()
    spellings, inverse, counts = np.unique(labels.astype(str), return_inverse=True, return_counts=True)
    missing = pd.isna(labels) | np.array([fold(spelling) in MISSING for spelling in spellings])[inverse]
    if missing.any():
        row = missing.argmax()
        place = f"row {y.index[row]}, column {y.name!r}" if isinstance(y, pd.Series) else f"row {row}"
        raise InputError(f"The label in {place} is missing. Fill it in, or leave the row out.")
    keys = [_class_key(spelling) for spelling in spellings]
    names = {keys[i]: str(spellings[i]).strip() for i in np.argsort(counts, kind="stable")}
    order = {key: i for i, key in enumerate(sorted(names, key=lambda key: (isinstance(key, str), key)))}
    if len(order) < 2:
        raise InputError(f"Every label is {listing(list(names.values()))}. An audit needs two classes.")
    return np.array([order[key] for key in keys])[inverse], [names[key] for key in order]
