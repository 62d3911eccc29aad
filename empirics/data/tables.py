"""Reads a table in any format as a DataFrame, and finds its columns."""

import glob
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from backdoor_theory.errors import InputError, check_count, check_size
from backdoor_theory.spelling import fold, listing
from empirics.data.formats import check_bytes, count_marks, format_of, open_text
from empirics.data.header import HEAD_ROWS, find_header, no_such_column
from empirics.data.options import Reading
from empirics.data.text import Table, read_text, stated_marks

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation

MAX_WORKBOOK_BYTES = 2**29
MAX_SHEET_CELLS = 20_000_000
INDEX_NAME = re.compile(r"(?i:(.*[\W_])?id|index|row[\W_]?names?)|.*[a-z]I[dD]")  # such as patient_id or PassengerId
DISTINCT_IDS = 0.9  # the share of such a column's values that must differ, as a few subjects may have several rows
SCALARS = ("integer", "floating", "string")
NO_NAME = re.compile(r"|unnamed: \d+|__index_level_\d+__")


def read_table(path: Path, key: str, reading: Reading) -> Table:
    """The table that has the column `key`, without its blank rows."""
    readers = {"text": read_text, "workbook": _workbook, "parquet": _parquet, "arff": _arff, "jsonl": _json_lines}
    table = readers[format_of(path)](path, key, reading)
    frame = table.frame
    names = range(frame.shape[1]) if reading.no_header else frame.columns
    frame.columns = [" ".join(str(name).split()) for name in names]
    if frame.iloc[:, :1].isna().any(axis=None):
        frame = frame.dropna(how="all")
    if frame.empty:
        raise InputError("There are no rows under the header.")
    _refuse_repeated_header(frame)
    return replace(table, frame=frame)


def _refuse_repeated_header(frame: pd.DataFrame) -> None:
    if frame.shape[1] > 1 and infer_dtype(frame.iloc[:, -1]) in ("string", "mixed", "mixed-integer"):
        candidates = frame[frame.iloc[:, -1].astype(str) == frame.columns[-1]].fillna("").astype(str)
        if len(repeats := candidates.index[(candidates == frame.columns).all(axis=1)]):
            raise InputError(f"Row {repeats[0]} repeats the header, as if two files had been joined. Delete that row.")


def position(frame: pd.DataFrame, name: str, numbered: bool = False) -> int:
    """Where the one column called `name` is. An exact match comes before one in another letter case."""
    columns = frame.columns
    if numbered:
        if not re.fullmatch(r"-?\d+", name) or not -len(columns) <= int(name) < len(columns):
            raise InputError(f"With --no-header, a column is a number from 0 to {len(columns) - 1}, not {name!r}.")
        return int(name) % len(columns)
    found = [int(i) for i in columns.get_indexer_for([name]) if i >= 0]
    found = found or [i for i, column in enumerate(columns) if fold(column) == fold(name)]
    if len(found) != 1:
        count = f"{len(found)} columns are" if found else "No column is"
        raise InputError(f"{count} called {name!r}. The columns are {listing(list(columns))}.")
    return found[0]


def index_columns(frame: pd.DataFrame) -> Iterator[int]:
    """The positions of the columns that only number or name the rows, and of empty ones that have no name."""
    for i, name in enumerate(frame.columns):
        if NO_NAME.fullmatch(fold(name)):
            found = frame.iloc[:, i].isna().all() or _identifies_rows(frame.iloc[:, i], distinct=1)
        elif INDEX_NAME.fullmatch(name):
            found = _identifies_rows(frame.iloc[:, i], DISTINCT_IDS)
        else:
            found = i == 0 and _counts_rows(frame.iloc[:, i])
        if found:
            yield i


def _identifies_rows(cells: pd.Series, distinct: float) -> bool:
    """Whether the cells are all whole numbers or all words, and at least the share `distinct` of them differ."""
    if infer_dtype(cells) not in SCALARS or cells.isna().any() or cells.nunique() < distinct * len(cells):
        return False
    values = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
    return bool((values == values.round()).all() or np.isnan(values).all())


def _counts_rows(cells: pd.Series) -> bool:
    if infer_dtype(cells) not in SCALARS:
        return False
    values = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
    return bool(values[0] in (0, 1) and (np.diff(values) == 1).all())


@contextmanager
def open_parquet(path: Path, output: Path | None = None) -> Iterator["DuckDBPyRelation"]:
    """The file in a database that can open it and `output`, but no other file, no address and no extension."""
    import duckdb

    pattern = glob.escape(str(path.resolve()))
    allowed = [pattern, *(str(file.resolve()) for file in (path, output) if file)]
    with duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}) as database:
        database.execute("SET temp_directory = ''; SET allowed_paths = ?", [allowed])
        database.execute("SET enable_external_access = false; SET enable_progress_bar = false")
        try:
            yield database.read_parquet(pattern, hive_partitioning=False)
        except duckdb.Error as error:
            raise InputError(str(error).splitlines()[0]) from error


def read_sheets(path: Path, only: str | None) -> Iterator[tuple[str, list[list]]]:
    """The name and the cells of each visible sheet of a workbook, or of the sheet `only`."""
    import python_calamine as calamine

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_bytes(sum(member.file_size for member in archive.infolist()), MAX_WORKBOOK_BYTES)
    try:
        with path.open("rb") as file:
            book = calamine.load_workbook(file)
        visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == calamine.SheetVisibleEnum.Visible]
        names = [name for name in book.sheet_names if fold(name) == fold(only)] if only else visible
        if not names:
            raise InputError(f"No sheet is called {only!r}. The sheets are {listing(book.sheet_names)}.")
        for name in names:
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            if sheet.total_height * sheet.total_width > MAX_SHEET_CELLS:
                raise InputError(
                    f"Sheet {name!r} spans more cells than the limit of {MAX_SHEET_CELLS:,}. Save it as CSV."
                )
            yield name, sheet.to_python(skip_empty_area=False)
    except calamine.CalamineError as error:
        raise InputError(f"It cannot be read as a workbook: {error}") from error


def _workbook(path: Path, key: str, reading: Reading) -> Table:
    fullest: list[list[str]] = []
    for sheet, cells in read_sheets(path, reading.sheet):
        head = [[_plain(cell) for cell in row] for row in cells[reading.skip_rows :][:HEAD_ROWS]]
        header = -1 if reading.no_header and head else find_header(head, key)
        if header is not None:
            start = reading.skip_rows + header + 1
            frame = pd.DataFrame(cells[start:], range(start + 1, len(cells) + 1), head[header], dtype=object)
            return Table(frame.mask(frame == "").infer_objects(), stated_marks(reading), sheet=sheet)
        fullest = max(fullest, head, key=len)
    raise no_such_column(key, fullest)


def _plain(cell: object) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _parquet(path: Path, key: str, reading: Reading) -> Table:
    with open_parquet(path) as table:
        rows, width = len(table), 0
        for i, kind in enumerate(map(str, table.types), 1):
            check_size(rows, width, " or more")
            width += table.aggregate(f"coalesce(max(len(#{i})), 1)").fetchall()[0][0] if kind.endswith("]") else 1
        check_size(rows, width - 1)
        frame = table.df()
    return Table(frame.set_axis(frame.index + 1), stated_marks(reading))


def _arff(path: Path, key: str, reading: Reading) -> Table:
    from scipy.io import arff

    count_marks(path, b",", check_count)
    try:
        with open_text(path, reading.encoding) as file:
            records, attributes = arff.loadarff(file)
    except (NotImplementedError, StopIteration, IndexError, UnicodeEncodeError, ValueError) as error:
        raise InputError(
            f"It cannot be read as dense ARFF with numeric and ASCII nominal attributes ({error}). Save it as CSV."
        ) from error
    frame = pd.DataFrame(records, index=range(1, len(records) + 1))
    for name, kind in zip(attributes.names(), attributes.types(), strict=True):
        if kind == "nominal":
            frame[name] = frame[name].str.decode("ascii").mask(frame[name] == b"?").astype("category")
    return Table(frame, stated_marks(reading))


def _json_lines(path: Path, key: str, reading: Reading) -> Table:
    count_marks(path, b",", check_count)
    with open_text(path, reading.encoding) as file:
        frame = pd.read_json(file, lines=True, dtype=False, precise_float=True)
    return Table(frame.set_axis(range(1, len(frame) + 1)), stated_marks(reading))
