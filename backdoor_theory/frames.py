"""Turns the columns of a DataFrame into features: numbers as they are, lists spread out, and categories one-hot."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from backdoor_theory.errors import InputError, check_size
from backdoor_theory.spelling import MISSING, TRUTH, listing, usual_spellings

FORMATTED_NUMBER = re.compile(r"[^\w<>]*\d[\d\s.,'’]*(e[-+]?\d+)?[^\w+]*")
DATE = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}.*|\d+:\d\d.*")
MOST_FAULTS = 30


@dataclass(frozen=True)
class Column:
    """One column of a table, and the features that it becomes."""

    name: Hashable
    #: The category behind each one-hot feature, if the column holds categories.
    categories: tuple[Hashable, ...] = ()
    #: The length of its lists, if it holds lists.
    length: int = 0

    @property
    def features(self) -> list[str]:
        if self.categories:
            return [f"{self.name}={category}" for category in self.categories]
        return [f"{self.name}[{i}]" for i in range(self.length)] or [str(self.name)]


Parsed = tuple[Column, NDArray[np.floating]]  # Categories are given by their index. NaN is a missing cell.


def parse(frame: pd.DataFrame, decimal: str = ".", like: Sequence[Column] = ()) -> list[Parsed]:
    """Each column as numbers, read as those of `like` were. One message lists all the columns that cannot be used."""
    parsed, faults = [], []
    for i, (name, cells) in enumerate(frame.items()):
        try:
            known = like and like[i].categories
            parsed.append(_known_categories(like[i], cells) if known else _parse(name, cells, decimal))
        except InputError as error:
            faults.append(str(error))
    _refuse(faults, "Correct each, or leave its column out (--ignore).")
    return parsed


def missing_rows(parsed: Sequence[Parsed]) -> NDArray[np.bool_]:
    """Which rows have a missing cell."""
    missing = np.zeros(len(parsed[0][1]), bool)
    for _, values in parsed:
        missing |= np.isnan(values).reshape(len(values), -1).any(axis=1)
    return missing


def assemble(parsed: Sequence[Parsed], index: pd.Index) -> NDArray[np.floating]:
    """The matrix of features. `index` names the rows in messages."""
    faults = []
    for column, values in parsed:
        if not np.isfinite(values).all():
            wrong = ~np.isfinite(values).reshape(len(values), -1).all(axis=1)
            first = values[~np.isfinite(values)][0]
            others = f", and {wrong.sum() - 1:,} more are not finite numbers" if wrong.sum() > 1 else ""
            state = "missing" if np.isnan(first) else first
            faults.append(f"The value in {_place(index[wrong.argmax()], column.name)} is {state}{others}.")
    _refuse(faults, "Fill them in, or leave out their columns (--ignore) or the incomplete rows (--drop-missing).")
    widths = [len(column.categories) or column.length or 1 for column, _ in parsed]
    if sum(widths) > len(parsed):
        check_size(len(index), sum(widths), " after encoding")
    matrix = np.zeros((len(index), sum(widths)), np.result_type(*{values.dtype for _, values in parsed}), order="F")
    for (column, values), end, width in zip(parsed, np.cumsum(widths), widths, strict=True):
        if column.categories:
            matrix[np.arange(len(index)), end - width + values.astype(int)] = 1
        else:
            matrix[:, end - width : end] = values.reshape(len(index), width)
    return np.ascontiguousarray(matrix)


def restore(matrix: NDArray[np.floating], columns: Sequence[Column]) -> pd.DataFrame:
    """The table that `matrix` encodes. Among one-hot features, the largest names the category."""
    cells, start = {}, 0
    for i, column in enumerate(columns):
        block = matrix[:, start : (start := start + len(column.features))]
        if column.categories:
            cells[i] = pd.Series(column.categories).to_numpy()[block.argmax(axis=1)]
        else:
            cells[i] = list(block) if column.length else block[:, 0]
    return pd.DataFrame(cells).set_axis([column.name for column in columns], axis=1)


def to_numbers(text: pd.Series, decimal: str) -> NDArray[np.float64]:
    """The number in each cell of text, or NaN."""
    # Swapping the two marks makes the wrong one fail: beside decimal commas, 1.234 may well be a thousand.
    marks = str.maketrans({"−": "-", ".": decimal, decimal: "."})
    plain = text.str.strip().str.lower().replace(TRUTH).str.translate(marks)
    valid = pd.to_numeric(plain, errors="coerce").notna()
    return plain.where(valid, "nan").to_numpy(object).astype(float)  # Python's own parser rounds correctly


def _parse(name: Hashable, cells: pd.Series, decimal: str) -> Parsed:
    if cells.dtype.kind in "biuf":
        single = isinstance(cells.dtype, np.dtype) and np.can_cast(cells.dtype, np.float32)
        return Column(name), cells.to_numpy(np.float32 if single else float, na_value=np.nan)
    if cells.dtype.kind in "cmM":
        raise InputError(f"Column {name!r} holds {cells.dtype} values, which are not real numbers or categories.")
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return _categories(name, cells)
    present = cells.dropna()
    if len(present) and (np.ndim(present.iloc[0]) or str(present.iloc[0]).lstrip().startswith("[")):
        return _lists(name, cells)

    codes, distinct = pd.factorize(cells.astype("string").fillna(""))
    text = pd.Series(distinct)
    values = to_numbers(text, decimal)
    words = np.isnan(values) & ~text.str.strip().str.lower().isin(MISSING).to_numpy()
    if not words.any():
        return Column(name), values[codes]
    row = int(words[codes].argmax())
    example = f"{text[codes[row]][:60]!r} in {_place(cells.index[row], name)}"
    if text[words].str.strip().str.fullmatch(DATE).all():
        raise InputError(f"{example} is a date or a time.")
    if text[words].str.lower().str.fullmatch(FORMATTED_NUMBER).all():
        raise InputError(f"{example} is not a plain number with the decimal mark {decimal!r} (--decimal).")
    if np.isfinite(values)[codes].sum() >= words[codes].sum():
        raise InputError(f"{example} is text among numbers. If they are all categories, say so (--categorical).")
    if words.sum() > max(2, len(cells) / 2):
        raise InputError(f"{example} is one of {words.sum():,} different texts, too many for categories.")
    return _categories(name, cells)


def _categories(name: Hashable, cells: pd.Series) -> Parsed:
    counts = {cell: count for cell, count in cells.value_counts().items() if count and str(cell).strip()}
    usual = usual_spellings({str(cell): count for cell, count in counts.items()})
    categories = sorted((cell for cell in counts if usual[str(cell)] == str(cell)), key=str)
    position = {str(cell): i for i, cell in enumerate(categories)}
    codes = cells.astype(object).map({cell: position[usual[str(cell)]] for cell in counts})
    return Column(name, tuple(categories)), codes.to_numpy(np.float32, na_value=np.nan)


def _known_categories(column: Column, cells: pd.Series) -> Parsed:
    found, codes = _categories(column.name, cells)
    position = {str(category).strip(): i for i, category in enumerate(column.categories)}
    if new := [category for category in found.categories if str(category).strip() not in position]:
        raise InputError(f"Column {column.name!r} has categories that the training data lack: {listing(new)}.")
    return column, pd.Series(codes).map(dict(enumerate(position[str(c).strip()] for c in found.categories))).to_numpy()


def _lists(name: Hashable, cells: pd.Series) -> Parsed:
    lists = {}
    for i in np.flatnonzero(cells.notna()):
        cell = cells.iloc[i]
        try:
            entries = re.sub(r"[][,]", " ", cell).split() if isinstance(cell, str) else cell
            single = getattr(entries, "dtype", None) == np.float32
            lists[i] = np.ma.filled(np.asanyarray(entries, np.float32 if single else float), np.nan).ravel()
        except (TypeError, ValueError):
            raise InputError(f"{str(cell)[:60]!r} in {_place(cells.index[i], name)} is no list of numbers.") from None
    lengths = sorted({len(entries) for entries in lists.values()})
    if len(lengths) > 1 or not lengths[0]:
        raise InputError(f"Column {name!r} holds lists of {lengths[0]} to {lengths[-1]} numbers, not of one length.")
    check_size(len(cells), lengths[0])
    values = np.full((len(cells), lengths[0]), np.nan, np.result_type(*{row.dtype for row in lists.values()}))
    for i, entries in lists.items():
        values[i] = entries
    return Column(name, length=lengths[0]), values


def _place(row: Hashable, name: Hashable) -> str:
    return f"row {row}, column {str(name)!r}"


def _refuse(faults: list[str], advice: str) -> None:
    if faults:
        rest = [f"So it is with {len(faults) - MOST_FAULTS:,} more columns."] if len(faults) > MOST_FAULTS else []
        raise InputError("\n".join([*faults[:MOST_FAULTS], *rest, advice]))
