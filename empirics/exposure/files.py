"""Reads the files that the ``audit`` command takes. Nothing is unpickled."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from backdoor_theory.arrays import read_array
from backdoor_theory.errors import InputError
from empirics.exposure.sample import check_size, numbers
from empirics.exposure.tables import Dialect, position, read_table, without_index


def read_sample(path: Path, label: str | None, ignore: Sequence[str], dialect: Dialect) -> tuple[Any, Any]:
    """Features and labels. `label` names a table's column, an array of an .npz, or the label file of an .npy."""
    if _is_array(path) and ignore:
        raise InputError("--ignore needs a table, whose columns have names.")
    if path.suffix.lower() == ".npz":
        return read_array(path, "x", check_size), read_array(path, label or "y", check_size)
    if label is None:
        raise InputError(f"--label must name the {'file' if _is_array(path) else 'column'} of labels.")
    if _is_array(path):
        x = read_array(path, "x", check_size)
        return x, _labels(Path(label), x.shape[:1], dialect)
    with _reading(path):
        frame, decimal = read_table(path, label, dialect)
        labels = frame.iloc[:, position(frame, label)]
        if decimal == ",":
            labels = labels.replace(r"^\s*([-+]?\d+),(\d+)\s*$", r"\1.\2", regex=True)
        unused = {position(frame, name) for name in [label, *ignore]}
        return numbers(without_index(frame.iloc[:, sorted({*range(frame.shape[1])} - unused)]), decimal), labels


def read_triggered(path: Path, x: Any, dialect: Dialect) -> Any:
    """The features of the rows of `x` after a patch. Columns are matched by name where both have names."""
    if _is_array(path):
        return read_array(path, "x", check_size)
    if not isinstance(x, pd.DataFrame):
        raise InputError("The clean features are an array, so the triggered ones must be an .npy or .npz too.")
    with _reading(path):
        frame, decimal = read_table(path, x.columns[0], dialect)
        return numbers(frame.iloc[:, [position(frame, name) for name in x.columns]], decimal)


def read_trigger(path: Path, dialect: Dialect) -> np.ndarray:
    """A vector: an .npy, the array ``trigger`` of an .npz, or one row or column of numbers."""
    if _is_array(path):
        return read_array(path, "trigger", lambda shape: check_size((1, *shape)))
    with _reading(path):
        text = path.read_text(dialect.encoding)
        commas = "." if dialect.decimal == "," or ";" in text else " "
        return np.array(text.replace(",", commas).replace(";", " ").replace('"', " ").split(), float)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Put the file's name on whatever its readers reject."""
    try:
        yield
    except UnicodeError as error:
        raise InputError(
            f"{str(path)!r} is not text in the encoding that was expected ({error}). Set --encoding, for instance to "
            "cp1252 or utf-16, or save it as CSV in UTF-8, Parquet, .npz or .npy."
        ) from error
    except pd.errors.ParserWarning as error:
        raise InputError(f"{str(path)!r}: The first row has more cells than the header. Check --sep.") from error
    except (ValueError, csv.Error, duckdb.Error) as error:
        raise InputError(f"{str(path)!r}: {str(error).strip().splitlines()[0]}") from error


def _is_array(path: Path) -> bool:
    return path.suffix.lower() in {".npy", ".npz"}


def _labels(path: Path, shape: tuple[int, ...], dialect: Dialect) -> np.ndarray:
    """An array, or one label on each line, perhaps under a heading and after an index."""
    if _is_array(path):
        return read_array(path, "y", check_size)
    with _reading(path):
        with path.open(encoding=dialect.encoding) as file:
            lines = csv.reader(file, delimiter=dialect.sep or ",")
            rows = [cells for line in lines if (cells := [cell for cell in line if cell.strip()])]
        width = len(rows[-1]) if rows else 0
        body = rows[1:] if (len(rows) - 1,) == shape and rows[0] not in rows[1:] else rows
        indexed = width == 2 and len({row[0] for row in body}) == len(body)
        if not (width == 1 or indexed) or any(len(row) != width for row in body):
            raise InputError("A label file needs one label on each line, and at most an index before it.")
    return np.array([row[-1] for row in body])
