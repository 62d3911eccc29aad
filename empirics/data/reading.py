"""Reads a user's labelled data, and the triggers that go with them, from files."""

import csv
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from backdoor_theory import frames, validation
from backdoor_theory.errors import InputError, check_count
from backdoor_theory.spelling import fold, listing
from backdoor_theory.validation import Features, Labels, Layout
from empirics.data import arrays, tables
from empirics.data.formats import count_marks, format_of, naming, open_text
from empirics.data.options import Reading
from empirics.data.text import Table


@dataclass(frozen=True)
class DataFile:
    """The usable rows of a file. `features` and `labels` go wherever `x` and `y` do."""

    #: ``features.values`` is the matrix, which is sparse if the file is. ``features.layout`` names its columns.
    features: Features
    labels: Labels
    #: The position of each row in the file, counted from 0 without the header and blank rows.
    rows: NDArray[np.intp]
    #: What was left out. The features and the labels have notes of their own.
    notes: tuple[str, ...]
    path: Path
    reading: Reading
    #: Every row and column of a table, as it was read.
    table: Table | None = None

    @property
    def row_numbers(self) -> NDArray[np.intp]:
        """The number of each row: in a table as a spreadsheet would show it, and in any other file from 1."""
        return self.table.frame.index.to_numpy()[self.rows] if self.table else self.rows + 1


def read_data(path: str | os.PathLike[str], reading: Reading | None = None, **options: Any) -> DataFile:
    """Read features and labels from a file, in the format that its extension names.

    Give the options as a :class:`Reading` or by name, as in ``read_data("table.csv", label="diagnosis")``.
    """
    path, reading = Path(path), replace(reading or Reading(), **options)
    with naming(path):
        if reading.sheet and format_of(path) != "workbook":
            raise InputError("--sheet needs a workbook, such as an .xlsx file.")
        return _from_arrays(path, reading) if format_of(path) in ("array", "libsvm") else _from_table(path, reading)


def read_triggered(path: Path, data: DataFile) -> Features:
    """The rows of `data` after a patch, from a file like its own. Columns are matched by name where both have names."""
    layout, reading = data.features.layout, replace(data.reading, sheet=None)
    with naming(path):
        if format_of(path) in ("array", "libsvm"):
            x = arrays.read_matrix(path) if format_of(path) == "array" else arrays.read_libsvm(path)[0]
            x = x[data.rows] if x.shape[:1] > (data.rows[-1],) and reading.drop_missing else x
            new_words = not isinstance(data.features.values, np.ndarray) and x.shape[1:] > layout.shape
            return validation.features(x, "triggered", sparse=True, like=None if new_words else layout)
        if not layout.columns:
            raise InputError("The clean features are an array, so the triggered ones must be an .npy or .npz too.")
        names = [str(column.name) for column in layout.columns]
        table = tables.read_table(path, names[0], reading)
        frame = table.frame.iloc[:, [tables.position(table.frame, name, reading.no_header) for name in names]]
        frame = frame.iloc[data.rows] if len(frame) > data.rows[-1] and reading.drop_missing else frame
        values, _ = frames.encode(frame, table.marks, layout.columns)
        return validation.features(Features(values, layout), "triggered")


def read_trigger(path: Path, reading: Reading) -> NDArray[Any]:
    """A vector: an .npy, the array ``trigger`` of an .npz, or one row or column of numbers."""
    with naming(path):
        if format_of(path) == "array":
            return arrays.read_array(path, "trigger")
        count_marks(path, b"\n", check_count)
        with open_text(path, reading.encoding) as file:
            text = file.read()
        commas = "." if reading.decimal == "," or ";" in text else " "
        cells = text.replace(",", commas).translate(str.maketrans('−;"[]', "-    ")).split()
        return validation.numbers("A trigger in a text file", cells)


def read_labels(path: Path, rows: int, reading: Reading) -> NDArray[Any]:
    """The labels that go with the `rows` rows of an array: another array of its .npz, or a file of their own."""
    names = [fold(name) for name in arrays.array_shapes(path)]
    if fold(reading.label or "y") in names:
        return arrays.read_array(path, reading.label or "y")
    if not os.path.isfile(reading.label or ""):
        inside = f", or one of the arrays {listing(names)}" if names and "format" not in names else ""
        given = f"; there is no {reading.label!r}" if reading.label else ""
        raise InputError(f"--label must name the file of labels{inside}{given}.")
    with naming(path := Path(reading.label or "")):
        if format_of(path) == "array":
            return arrays.read_array(path, "y")
        count_marks(path, b"\n", check_count)
        with open_text(path, reading.encoding) as file:
            lines = csv.reader(file, delimiter=reading.sep or ("\t" if ".tsv" in path.name.lower() else ","))
            filled = [cells for line in lines if (cells := [cell for cell in line if cell.strip()])]
        width = len(filled[-1]) if filled else 0
        body = filled[1:] if len(filled) == rows + 1 and filled[0] not in filled[1:] else filled
        indexed = width == 2 and len({cells[0] for cells in body}) == len(body)
        if not (width == 1 or indexed) or any(len(cells) != width for cells in body):
            raise InputError("A label file needs one label on each line, and at most an index before it.")
    return np.array([cells[-1] for cells in body], object)


def _from_arrays(path: Path, reading: Reading) -> DataFile:
    if reading.ignore or reading.categorical:
        raise InputError("--ignore and --categorical need a table, whose columns have names.")
    if format_of(path) == "libsvm":
        x, y = arrays.read_libsvm(path)
        y = _whole_where_possible(y)
    else:
        x = arrays.read_matrix(path)
        y = read_labels(path, x.shape[0] if x.ndim else 0, reading)
    complete = np.ones(x.shape[:1], bool)
    if reading.drop_missing and x.ndim > 1 and y.size == x.shape[0]:
        complete = ~validation.missing_labels(y.ravel())
        complete[(x != x).nonzero()[0]] = False
        x, y = x[complete], y.ravel()[complete]
    notes = _dropped(complete)
    features = validation.features(x, sparse=True)
    labels = validation.labels(y, x.shape[0], spellings=reading.spellings)
    return DataFile(features, labels, np.flatnonzero(complete), tuple(notes), path, reading)


def _from_table(path: Path, reading: Reading) -> DataFile:
    if reading.label is None:
        raise InputError("--label must name the column of labels. A LIBSVM file needs the extension .libsvm instead.")
    table = tables.read_table(path, str(reading.label), reading)
    x, y, notes = _features_and_labels(table, reading)
    complete = np.ones(len(x), bool)
    if reading.drop_missing:
        complete = ~(frames.missing_rows(x, table.marks) | validation.missing_labels(y.to_numpy()))
        if complete.any():  # or else the error below names the columns that lack values
            x, y, notes = x[complete], y[complete], notes + _dropped(complete)
    values, columns = frames.encode(x, table.marks)
    if not values.size:
        raise InputError("No column is left to serve as a feature.")
    features = validation.features(Features(values, Layout(values.shape[1:], columns)))
    if y.dtype.kind == "f":
        y = pd.Series(_whole_where_possible(y.to_numpy()), y.index)
    labels = validation.labels(y, len(x), spellings=reading.spellings)
    return DataFile(features, labels, np.flatnonzero(complete), tuple(notes), path, reading, table)


def _features_and_labels(table: Table, reading: Reading) -> tuple[pd.DataFrame, pd.Series, list[str]]:
    """The columns of features, the column of labels, and notes on what is left out."""
    frame = table.frame.copy(deep=False)
    label, *ignored = (
        tables.position(frame, str(name), reading.no_header) for name in [reading.label, *reading.ignore]
    )
    if label in ignored:
        raise InputError(f"Column {frame.columns[label]!r} holds the labels, so --ignore cannot leave it out.")
    y = frame.iloc[:, label]
    if table.marks.decimal == ",":
        y = y.replace(r"^\s*([-+]?\d+),(\d+)\s*$", r"\1.\2", regex=True)
    for i in (tables.position(frame, name, reading.no_header) for name in reading.categorical):
        frame.isetitem(i, frame.iloc[:, i].astype("string").astype("category"))
    indexes = sorted(set(tables.index_columns(frame)) - {label, *ignored})
    notes = [
        f"Column {repr(frame.columns[i]) if frame.columns[i] else i + 1} is an index of the rows, and is left out."
        for i in indexes
        if frame.iloc[:, i].notna().any()
    ]
    x = frame.iloc[:, np.setdiff1d(range(frame.shape[1]), [label, *ignored, *indexes])]
    return x, y, notes


def _whole_where_possible(y: NDArray[np.float64]) -> NDArray[Any]:
    """Labels from a format that stores every number as a float."""
    return y.astype(int) if (abs(y) < 2**53).all() and (y == y.round()).all() else y


def _dropped(complete: NDArray[np.bool_]) -> list[str]:
    count = (~complete).sum()
    return [f"Dropped {count:,} of the {complete.size:,} rows, for a missing value or label."] if count else []
