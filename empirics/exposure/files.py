"""Reads the files that the ``audit`` command takes. Nothing is unpickled."""

import csv
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from backdoor_theory.errors import InputError
from empirics.exposure.sample import check_size, fold, listing, numbers
from empirics.exposure.tables import Dialect, position, read_table, without_index


def read_sample(path: Path, label: str | None, ignore: Sequence[str], dialect: Dialect) -> tuple[Any, Any]:
    """Features and labels. `label` names a table's column, an array of an .npz, or the label file of an .npy."""
    with _reading(path):
        if _is_array(path) and ignore:
            raise InputError("--ignore needs a table, whose columns have names.")
        if path.suffix.lower() == ".npz":
            return _array(path, "x"), _array(path, label or "y")
        if label is None:
            raise InputError(f"--label must name the {'file' if _is_array(path) else 'column'} of labels.")
        if not _is_array(path):
            frame, decimal = read_table(path, label, dialect)
            labels = frame.iloc[:, position(frame, label)]
            if decimal == ",":
                labels = labels.replace(r"^\s*([-+]?\d+),(\d+)\s*$", r"\1.\2", regex=True)
            unused = {position(frame, name) for name in [label, *ignore]}
            return numbers(without_index(frame.iloc[:, sorted({*range(frame.shape[1])} - unused)]), decimal), labels
        x = _array(path, "x")
    return x, _labels(Path(label), x.shape[:1], dialect)


def read_triggered(path: Path, x: Any, dialect: Dialect) -> Any:
    """The features of the rows of `x` after a patch. Columns are matched by name where both have names."""
    with _reading(path):
        if _is_array(path):
            return _array(path, "x")
        if not isinstance(x, pd.DataFrame):
            raise InputError("The clean features are an array, so the triggered ones must be an .npy or .npz too.")
        frame, decimal = read_table(path, x.columns[0], dialect)
        return numbers(frame.iloc[:, [position(frame, name) for name in x.columns]], decimal)


def read_trigger(path: Path, dialect: Dialect) -> np.ndarray:
    """A vector: an .npy, the array ``trigger`` of an .npz, or one row or column of numbers."""
    with _reading(path):
        if _is_array(path):
            return _array(path, "trigger")
        text = path.read_text(dialect.encoding)
        commas = "." if dialect.decimal == "," or ";" in text else " "
        return np.array(text.replace(",", commas).replace(";", " ").split(), float)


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
    except (ValueError, EOFError, csv.Error, duckdb.Error, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{str(path)!r}: {str(error).strip().splitlines()[0]}") from error


def _is_array(path: Path) -> bool:
    return path.suffix.lower() in {".npy", ".npz"}


def _array(path: Path, name: str) -> np.ndarray:
    """An .npy, or the array `name` of an .npz. Features may have any name if no other array could be them."""
    if path.suffix.lower() == ".npy":
        with path.open("rb") as file:
            check_size(_shape(file))
        return np.load(path)
    with zipfile.ZipFile(path) as archive:
        shapes = {member.removesuffix(".npy"): _shape(archive.open(member)) for member in archive.namelist()}
    found = [key for key in shapes if fold(key) == fold(name)]
    found = found or [key for key, shape in shapes.items() if len(shape) > 1 and name == "x"]
    if len(found) != 1:
        raise InputError(f"It needs one array called {name!r}, and has {listing(list(shapes)) or 'none'}.")
    check_size(shapes[found[0]])
    with np.load(path) as arrays:
        return arrays[found[0]]


def _shape(file: Any) -> tuple[int, ...]:
    """The shape in an array's header, which is read before its values are."""
    old = np.lib.format.read_magic(file) == (1, 0)
    return (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(file)[0]


def _labels(path: Path, shape: tuple[int, ...], dialect: Dialect) -> np.ndarray:
    """An array, or one label on each line, perhaps under a heading."""
    with _reading(path):
        if _is_array(path):
            return _array(path, "y")
        with path.open(encoding=dialect.encoding) as file:
            labels = [row[-1] for row in csv.reader(file, delimiter=dialect.sep or ",") if "".join(row).strip()]
    heading = (len(labels) - 1,) == shape and labels[0] not in labels[1:]
    return np.array(labels[heading:])
