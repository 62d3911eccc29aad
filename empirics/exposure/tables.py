"""Reads CSV, TSV and Parquet files. DuckDB detects how a text table is laid out, and reads Parquet."""

import codecs
import csv
import glob
import logging
import re
import tempfile
import warnings
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TextIO

import duckdb
import numpy as np
import pandas as pd

from backdoor_theory.errors import InputError
from empirics.exposure.sample import check_size, fold, listing

MAX_BYTES = 2 * 2**30
HEAD_ROWS = 100
SNIFFED = 2000
DECIMAL_COMMA = re.compile(r',(?<=\d,)\d+(e[-+]?\d+)?["\s]*(;|$)', re.IGNORECASE)
INDEX_NAMES = {"id", "index"}
NO_NAME = re.compile(r"|unnamed: \d+|__index_level_\d+__")


@dataclass(frozen=True)
class Dialect:
    """How a text table is written. What is None is detected."""

    sep: str | None = None
    decimal: str | None = None
    skip_rows: int = 0
    encoding: str = "utf-8-sig"

    @classmethod
    def of(cls, sep: str | None, decimal: str | None, skip_rows: int, encoding: str) -> "Dialect":
        """The dialect that the command's options spell."""
        sep = "\t" if sep == r"\t" else sep
        if sep is not None and len(sep) != 1:
            raise InputError(f"--sep must be one character, not {sep!r}.")
        try:
            utf8 = codecs.lookup(encoding).name == "utf-8"
        except LookupError as error:
            raise InputError(f"--encoding {encoding!r} is not known.") from error
        return cls(sep, decimal, skip_rows, cls.encoding if utf8 else encoding)


def read_table(path: Path, key: str, dialect: Dialect) -> tuple[pd.DataFrame, str]:
    """The table whose header names the column `key`, and its decimal mark. Rows are numbered as in a spreadsheet."""
    if path.suffix.lower() in {".parquet", ".pq"}:
        frame, decimal = _parquet(path), dialect.decimal or "."
    elif path.stat().st_size > MAX_BYTES:
        raise InputError(f"A text table may hold at most {MAX_BYTES >> 30} GiB. Save it as Parquet or .npz.")
    else:
        with path.open(encoding=dialect.encoding) as file:
            frame, decimal = _text(file, key, dialect)
    frame.columns = [" ".join(str(name).split()) for name in frame.columns]
    frame = frame.dropna(how="all")
    if frame.empty:
        raise InputError("There are no rows under the header.")
    return frame, decimal


def position(frame: pd.DataFrame, name: str) -> int:
    """Where the one column called `name` is. An exact match comes before one in another letter case."""
    columns = frame.columns
    found = [int(i) for i in columns.get_indexer_for([name]) if i >= 0]
    found = found or [i for i, column in enumerate(columns) if fold(column) == fold(name)]
    if len(found) != 1:
        raise InputError(f"{len(found) or 'No'} columns are called {name!r}. The columns are {listing(list(columns))}.")
    return found[0]


def without_index(frame: pd.DataFrame) -> pd.DataFrame:
    """`frame` without the columns that only number its rows, and without empty ones that have no name."""
    keep = np.ones(frame.shape[1], bool)
    for i, name in enumerate(frame.columns):
        unnamed = bool(NO_NAME.fullmatch(fold(name)))
        if not (unnamed or i == 0 or fold(name) in INDEX_NAMES):
            continue
        cells = frame.iloc[:, i]
        values = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
        distinct, whole = cells.is_unique and cells.notna().all(), (values == values.round()).all()
        named = whole and (fold(name) in INDEX_NAMES or (values[0] in (0, 1) and (np.diff(values) == 1).all()))
        if unnamed and cells.isna().all():
            keep[i] = False
        elif distinct and (named or (unnamed and (whole or np.isnan(values).all()))):
            keep[i] = False
            logging.getLogger(__name__).warning("Column %d (%r) is an index of the rows, and is left out.", i + 1, name)
    return frame.loc[:, keep]


def _connect(path: Path) -> duckdb.DuckDBPyConnection:
    """A database that can open `path` and nothing else: no other file, no address and no extension."""
    settings = {"autoinstall_known_extensions": False, "autoload_known_extensions": False, "temp_directory": ""}
    database = duckdb.connect(config=settings)  # type: ignore[arg-type]
    database.execute("SET allowed_paths = ?", [[str(path), glob.escape(str(path))]])
    database.execute("SET enable_external_access = false; SET enable_progress_bar = false")
    return database


def _parquet(path: Path) -> pd.DataFrame:
    """The table, with a column of embeddings spread into one column for each entry."""
    path = path.resolve(strict=True)
    with _connect(path) as database:
        table = database.read_parquet(glob.escape(str(path)), hive_partitioning=False)
        check_size(table.shape)
        names: list[str] = []
        cells: list[str] = []
        for i, (name, kind) in enumerate(zip(table.columns, table.types, strict=True), 1):
            width = str(kind).startswith(("FLOAT[", "DOUBLE[")) and table.aggregate(f"max(len(#{i}))").fetchall()[0][0]
            check_size((len(table), len(names) + width) if width else ())
            names += [f"{name}[{j}]" for j in range(width)] if width else [name]
            cells += [f"#{i}[{j + 1}]" for j in range(width)] if width else [f"#{i}"]
        frame = table.project(", ".join(cells)).df()
    return frame.set_axis(frame.index + 1).set_axis(names, axis=1)


def _separator(lines: list[str]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder).resolve() / "head.csv"
        # The start of each line is enough, and DuckDB is slow on thousands of columns.
        path.write_text("".join(line[:SNIFFED].rstrip("\n") + "\n" for line in lines), encoding="utf-8")
        with _connect(path) as database:
            # Rows of the wrong length must not sway the choice. They are reported when the table is read.
            options = "all_varchar = true, ignore_errors = true, max_line_size = 30_000_000"
            return database.execute(f"SELECT Delimiter FROM sniff_csv(?, {options})", [str(path)]).fetchall()[0][0]


def _header(head: list[str], key: str, given: str | None) -> tuple[int, str, list[str]]:
    """The first line that has `key` among several cells, its separator and its cells. A title may precede it."""
    for i, line in enumerate(head):
        if fold(key) in fold(line.replace('""', '"')):
            sep = given or _separator([text for text in head[i:] if text.strip()][:3])
            names = next(csv.reader(head[i:], delimiter=sep, skipinitialspace=True))
            if fold(key) in map(fold, names) and sum(bool(name.strip()) for name in names) > 1:
                return i, sep, names
    raise InputError(
        f"No column is called {key!r} in the table that begins {''.join(head[:3])[:300]!r}. "
        "Check --label, or set --sep or --skip-rows."
    )


def _text(file: TextIO, key: str, dialect: Dialect) -> tuple[pd.DataFrame, str]:
    head = list(islice(file, dialect.skip_rows, dialect.skip_rows + HEAD_ROWS))
    if not "".join(head).strip():
        raise InputError("There are no rows to read.")
    title, sep, names = _header(head, key, dialect.sep)
    above = dialect.skip_rows + title + 1
    file.seek(0)
    decimal = dialect.decimal or (
        "," if sep == ";" and any(map(DECIMAL_COMMA.search, islice(file, above, None))) else "."
    )
    file.seek(0)
    with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
        frame = pd.read_csv(
            file,
            sep=sep,
            decimal=decimal,
            skiprows=above - 1,
            header=0,
            index_col=False,
            names=range(len(names)),
            dtype={i: str for i, name in enumerate(names) if fold(name) == fold(key)},
            keep_default_na=False,
            na_values=[""],
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
        )
    return frame.set_axis(frame.index + above + 1).set_axis(names, axis=1), decimal
