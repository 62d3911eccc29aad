"""Turns the columns of a DataFrame into features: numbers as they are, lists spread out, and categories one-hot."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from backdoor_theory.errors import LARGEST_FEATURE, InputError, check_size
from backdoor_theory.spelling import MISSING, TRUTH, listing, meaning, usual_spellings

FORMATTED_NUMBER = r"[^\w<>[]*\d[\d\s.,'’]*(e[-+]?\d+)?[^\w+\]]*"  # such as $1,200 or 5%, but not >5 or (0,5]
DATE = r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}(\W.*|t\d.*)?|\d+:\d\d.*"
BRACKETS = str.maketrans("[],", "   ")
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
        if self.categories:  # A text that every row has tells nothing about them.
            return [f"{self.name}={category}" for category in self.categories if len(self.categories) > 1]
        return [f"{self.name}[{i}]" for i in range(self.length)] or [str(self.name)]

    @property
    def note(self) -> str:
        """What became of a column of categories."""
        fate = "one-hot encoded, for" if self.features else "left out, as every row holds"
        return f"Column {self.name!r} is {fate} {listing(self.categories, 5)}."


class Marks(NamedTuple):
    """The decimal mark of numbers in text, and whether the user stated it."""

    decimal: str = "."
    stated: bool = False


class _WrongDecimalMark(InputError):
    """Text would be numbers with another decimal mark, or once the mark is stated."""


POINT = Marks()
Matrix = NDArray[np.floating]
Parsed = tuple[Column, Matrix]  # A category is given by its index, and a missing cell by NaN.


def encode(frame: pd.DataFrame, marks: Marks = POINT, like: Sequence[Column] = ()) -> tuple[Matrix, tuple[Column, ...]]:
    """The matrix of features, and the columns behind it. `like` gives the columns of training rows to match."""
    numeric, block, parsed = _parse_all(frame, marks, like)
    columns = tuple(parsed[i][0] if i in parsed else Column(name) for i, name in enumerate(frame.columns))
    gaps = {int(numeric[j]): block[:, j] for j in np.flatnonzero(_unusable(block).any(axis=0))}
    gaps |= {i: values for i, (_, values) in parsed.items() if _unusable(values).any()}
    _refuse(
        [_describe_gap(gaps[i], frame.index, columns[i].name) for i in sorted(gaps)],
        "Fill in the values, or leave out those columns (--ignore) or the incomplete rows (--drop-missing).",
    )
    if not parsed:
        return np.ascontiguousarray(block), columns

    edges = np.cumsum([0, *(len(column.features) for column in columns)])
    check_size(len(frame), edges[-1], " after encoding")
    dtype = np.result_type(block.dtype, *{values.dtype for _, values in parsed.values()})
    matrix = np.zeros((len(frame), edges[-1]), dtype)
    matrix[:, edges[numeric]] = block
    for i, (column, values) in parsed.items():
        if len(column.categories) > 1:
            matrix[np.arange(len(frame)), edges[i] + values.astype(int)] = 1
        elif not column.categories:
            matrix[:, edges[i] : edges[i + 1]] = values.reshape(len(frame), -1)
    return matrix, columns


def missing_rows(frame: pd.DataFrame, marks: Marks) -> NDArray[np.bool_]:
    """Which rows have a missing cell."""
    _, block, parsed = _parse_all(frame, marks, ())
    parts = [block, *(values.reshape(len(frame), -1) for _, values in parsed.values())]
    return np.asarray(np.any([np.isnan(part).any(axis=1) for part in parts], axis=0))


def restore(matrix: Matrix, columns: Sequence[Column]) -> pd.DataFrame:
    """The table that `matrix` encodes. Among the one-hot features of a column, the largest names the category."""
    names = pd.Index([column.name for column in columns])
    if not any(column.categories or column.length for column in columns):
        return pd.DataFrame(matrix, columns=names)
    blocks = np.split(matrix, np.cumsum([len(column.features) for column in columns])[:-1], axis=1)
    cells = {}
    for i, (column, block) in enumerate(zip(columns, blocks, strict=True)):
        if column.categories:
            cells[i] = pd.Series(column.categories).to_numpy()[block.argmax(axis=1) if block.size else [0] * len(block)]
        else:
            cells[i] = list(block) if column.length else block[:, 0]
    return pd.DataFrame(cells).set_axis(names, axis=1)


def _parse_all(
    frame: pd.DataFrame, marks: Marks, like: Sequence[Column]
) -> tuple[NDArray[np.intp], Matrix, dict[int, Parsed]]:
    """The positions and values of the numeric columns, and each other column by its position."""
    is_numeric = np.array([isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in frame.dtypes], bool)
    is_numeric[[i for i, column in enumerate(like) if column.categories]] = False
    check_size(len(frame), (~is_numeric).sum())
    numeric = frame.iloc[:, is_numeric]
    single = all(np.can_cast(dtype, np.float32) for dtype in set(numeric.dtypes))
    parsed, faults = {}, []
    for i in np.flatnonzero(~is_numeric).tolist():
        cells = frame.iloc[:, i]
        try:
            parsed[i] = _known_categories(cells, like[i]) if like and like[i].categories else _parse(cells, marks)
        except _WrongDecimalMark:
            raise  # it is the same for the whole table, so it is said once
        except InputError as error:
            faults.append(str(error))
    _refuse(faults, "Correct the values, or leave out those columns (--ignore).")
    return np.flatnonzero(is_numeric), numeric.to_numpy(np.float32 if single else float), parsed


def _parse(cells: pd.Series, marks: Marks) -> Parsed:
    if cells.dtype.kind in "biuf":
        return Column(cells.name), cells.to_numpy(float, na_value=np.nan)
    if cells.dtype.kind in "cmM":
        raise InputError(f"Column {cells.name!r} holds {cells.dtype} values, which are not real numbers or categories.")
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return _categories(cells)
    first = next((cell for cell in cells.dropna() if not _is_mark(cell)), "")
    if isinstance(first, list | tuple) or np.ndim(first) or re.match(r"\s*\[[][\s]*[-+.\d][^)]*\]\s*$", str(first)):
        return _lists(cells)
    if marks.decimal == "," and cells.dtype == object:  # a sheet may hold true numbers beside those typed as text
        cells = cells.map(lambda cell: str(cell).replace(".", ",") if isinstance(cell, float) else cell, "ignore")

    codes, distinct = pd.factorize(cells.astype("string").fillna(""))
    text = pd.Series(distinct).str.normalize("NFKC").str.strip().str.lower()
    values = _numbers(text, marks)
    is_word = np.isnan(values) & ~text.isin(MISSING).to_numpy()
    if not is_word.any():
        return Column(cells.name), values[codes]
    row = int(is_word[codes].argmax())
    example = f"{distinct[codes[row]][:60]!r} in {_place(cells.index[row], cells.name)}"
    if text[is_word].str.fullmatch(DATE).all():
        raise InputError(f"{example} is a date or a time.")
    if text[is_word].str.fullmatch(FORMATTED_NUMBER).all():
        raise _formatted_number(example, text[is_word], marks)
    if np.isfinite(values)[codes].sum() >= is_word[codes].sum():
        raise InputError(f"{example} is text among numbers. If they are all categories, say so (--categorical).")
    if is_word.sum() > max(2, len(cells) / 2):
        raise InputError(f"{example} is one of {is_word.sum():,} different texts, too many for categories.")
    return _categories(cells.astype("string"))


def _formatted_number(example: str, text: pd.Series, marks: Marks) -> InputError:
    """Why these cells, which look like numbers, could not be read."""
    possible = [mark for mark in ".," if not np.isnan(_numbers(text, Marks(mark, stated=True))).any()]
    if not possible:
        return InputError(f"{example} is not a plain number. Remove units and signs such as $ or %.")
    if len(possible) == 2:
        return _WrongDecimalMark(f"{example} may have decimals or thousands. Give --decimal ',' or '.' to say which.")
    name, instead = "comma" if possible == [","] else "point", f" in place of {marks.decimal!r}" * marks.stated
    return _WrongDecimalMark(f"{example} seems to have a decimal {name}. Give --decimal {possible[0]!r}{instead}.")


def _numbers(text: pd.Series, marks: Marks) -> NDArray[np.float64]:
    """The number in each cell of text, or NaN."""
    # With a decimal comma the two marks are swapped, so that the comma is always the mark of thousands below.
    text = text.replace(TRUTH).str.translate(str.maketrans("−.,", "-,." if marks.decimal == "," else "-.,"))
    grouped = text.str.fullmatch(r"[-+]?[1-9]\d{0,2}([, '’]\d{3})+(\.\d+)?")
    # Alone, 1,234 may have a decimal comma. The user or another cell, such as 1,234.5, can rule that out.
    if not text[grouped].str.fullmatch(r"[-+]?\d+,\d+").all() or (marks.stated and grouped.any()):
        text = text.mask(grouped, text.str.replace(r"[, '’]", "", regex=True))
    valid = pd.to_numeric(text, errors="coerce").notna()
    return np.asarray(text.where(valid, "nan").to_numpy(object), float)  # Python's own parser rounds correctly


def _categories(cells: pd.Series) -> Parsed:
    counts = {cell: count for cell, count in cells.value_counts().items() if count and str(cell).strip()}
    usual = usual_spellings({str(cell): count for cell, count in counts.items()})
    categories = sorted((cell for cell in counts if usual[str(cell)] == str(cell)), key=lambda cell: str(cell).strip())
    position = {str(cell): i for i, cell in enumerate(categories)}
    codes = cells.astype(object).map({cell: position[usual[str(cell)]] for cell in counts})
    return Column(cells.name, tuple(categories)), codes.to_numpy(np.float32, na_value=np.nan)


def _known_categories(cells: pd.Series, column: Column) -> Parsed:
    exact = {str(category): i for i, category in enumerate(column.categories)}
    loose = {meaning(name): i for name, i in exact.items()}
    position = {cell: exact.get(str(cell), loose.get(meaning(str(cell)))) for cell in cells.dropna().unique()}
    if new := [cell for cell, i in position.items() if i is None]:
        raise InputError(f"Column {column.name!r} has categories that the training data lack: {listing(new)}.")
    return column, cells.astype(object).map(position).to_numpy(np.float32, na_value=np.nan)


def _lists(cells: pd.Series) -> Parsed:
    present, lists = (cells.notna() & ~cells.map(_is_mark)).to_numpy(bool), []
    for row, cell in cells[present].items():
        try:
            entries = list(map(float, cell.translate(BRACKETS).split())) if isinstance(cell, str) else cell
            dtype = np.float32 if getattr(entries, "dtype", None) == np.float32 else float
            lists.append(np.ma.filled(np.asanyarray(entries, dtype), np.nan).ravel())
        except (TypeError, ValueError):
            raise InputError(f"{str(cell)[:60]!r} in {_place(row, cells.name)} is not a list of numbers.") from None
        length = len(lists[0])
        if len(lists[-1]) != length or not length:
            raise InputError(
                f"The list in {_place(row, cells.name)} has {len(lists[-1])} numbers, not {length or 'some'}."
            )
        check_size(len(cells), length)
    values = np.full((len(cells), length), np.nan, np.result_type(*{entries.dtype for entries in lists}))
    for i, entries in zip(np.flatnonzero(present), lists, strict=True):
        values[i] = entries
    return Column(cells.name, length=length), values


def _unusable(values: Matrix) -> NDArray[np.bool_]:
    return ~((values > -LARGEST_FEATURE) & (values < LARGEST_FEATURE))


def _is_mark(cell: object) -> bool:
    return isinstance(cell, str) and cell.strip().lower() in MISSING


def _describe_gap(values: Matrix, rows: pd.Index, name: Hashable) -> str:
    wrong, first = _unusable(values).reshape(len(values), -1).any(axis=1), values[_unusable(values)][0]
    fault = "missing" if np.isnan(first) else f"{first:g}, past the limit of ±{LARGEST_FEATURE:g}"
    count = f" ({wrong.sum():,} rows lack a usable value there)" if wrong.sum() > 1 else ""
    return f"The value in {_place(rows[wrong.argmax()], name)} is {fault}{count}."


def _place(row: Hashable, name: Hashable) -> str:
    return f"row {row}, column {str(name)!r}"


def _refuse(faults: list[str], advice: str) -> None:
    """Raise one error that lists every column at fault."""
    if faults:
        rest = [f"{len(faults) - MOST_FAULTS:,} more columns have such faults."] if len(faults) > MOST_FAULTS else []
        raise InputError("\n".join([*faults[:MOST_FAULTS], *rest, advice]))
