"""Writes a copy of a user's file that lacks some of its rows."""

import csv
import io
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from backdoor_theory.errors import InputError
from backdoor_theory.output import inert
from empirics.data import arrays, tables
from empirics.data.formats import COMPRESSIONS, extension, format_of, naming, open_bytes
from empirics.data.options import Reading, check_outputs
from empirics.data.reading import DataFile, read_labels


def check_copy(source: Path, output: Path, reading: Reading) -> None:
    """Fail before the work unless a copy of `source` can be written to `output`."""
    check_outputs([output], [source, reading.label])
    with naming(source):
        kind = format_of(source)
    allowed = {{"workbook": ".xlsx", "array": ".npz"}.get(kind, extension(source) or ".csv")}
    if kind not in ("array", "libsvm") and ".tsv" not in allowed:
        allowed.add(".csv")
    with naming(output, "write"):
        if extension(output) not in allowed or output.suffix.lower() == ".zip":
            raise InputError(f"A copy of {source.name!r} must be a {' or '.join(sorted(allowed))} file.")
        format_of(output)


def write_without(data: DataFile, rows: ArrayLike, output: Path) -> None:
    """Copy the file of `data` to `output`, less the `rows`, which are positions in ``data.features``.

    Every column stays, and so do rows that ``--drop-missing`` passed over. Text files are copied line by line.
    """
    check_copy(data.path, output, data.reading)
    kind, rows = format_of(data.path), np.asarray(rows, int)
    dropped, numbers = data.rows[rows], set(data.row_numbers[rows].tolist())
    with naming(output, "write"):
        if data.table and kind != format_of(output):
            frame = data.table.frame.drop(index=list(numbers))
            frame.astype(object).map(_plain).rename(columns=inert).to_csv(output, index=False)
        elif kind == "array":
            _write_arrays(data, dropped, output)
        elif kind == "parquet":
            _write_parquet(data.path, numbers, output)
        elif kind == "workbook":
            _write_workbook(data, numbers, output)
        else:
            with (
                io.TextIOWrapper(open_bytes(data.path), data.reading.encoding, newline="") as source,
                COMPRESSIONS.get(output.suffix.lower(), open)(output, "wb") as file,
                io.TextIOWrapper(file, data.reading.encoding, newline="") as copy,
            ):
                records = _records(source, data) if kind == "text" else _lines(source, kind)
                copy.writelines(text for number, text in records if number not in numbers)


def _plain(cell: object) -> object:
    return cell.tolist() if isinstance(cell, np.ndarray) else inert(cell)


def _records(lines: Iterable[str], data: DataFile) -> Iterator[tuple[int, str]]:
    """The number and the text of each row of a text table. A row may span lines."""
    assert data.table
    yield from enumerate(islice(lines, data.reading.skip_rows), 1)
    pending: list[str] = []

    def remembered() -> Iterator[str]:
        for line in lines:
            pending.append(line)
            yield line.removeprefix("\ufeff")

    parser = csv.reader(remembered(), delimiter=data.table.sep, skipinitialspace=True)
    for number, _ in enumerate(parser, data.reading.skip_rows + 1):
        yield number, "".join(pending)
        pending.clear()


def _lines(lines: Iterable[str], kind: str) -> Iterator[tuple[int, str]]:
    """Each line of a LIBSVM, ARFF or JSON Lines file with the number of its row, or with 0 if it holds no data."""
    number, in_data = 0, kind != "arff"
    for line in lines:
        text = line.removeprefix("\ufeff").strip().lower()
        is_row = in_data and bool(text) and not text.startswith(("#", "%"))
        number += is_row
        yield number if is_row else 0, line
        in_data = in_data or text.startswith("@data")


def _write_parquet(source: Path, numbers: set[int], output: Path) -> None:
    with tables.open_parquet(source, output) as table:
        listed = ", ".join(map(str, [0, *numbers]))
        kept = table.query("source", f"SELECT * FROM source QUALIFY row_number() OVER () NOT IN ({listed})")
        assert kept is not None
        kept.write_parquet(str(output.resolve()), use_tmp_file=False)


def _write_workbook(data: DataFile, numbers: set[int], output: Path) -> None:
    """The values of the one sheet that was read."""
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    assert data.table
    name, cells = next(tables.read_sheets(data.path, data.table.sheet))
    book = Workbook(write_only=True)
    sheet = book.create_sheet(name)

    def text(value: str) -> object:
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(lambda found: f"_x{ord(found[0]):04X}_", value))
        cell.data_type = "s"  # openpyxl would take a leading = for a formula
        return cell if value else None

    for number, row in enumerate(cells, 1):
        if number not in numbers:
            sheet.append([text(value) if isinstance(value, str) else value for value in row])
    book.save(output)


def _write_arrays(data: DataFile, dropped: NDArray[np.intp], output: Path) -> None:
    """One .npz with the features, the labels, and any other arrays that came with them."""
    x = arrays.read_matrix(data.path)
    kept = np.delete(np.arange(x.shape[0]), dropped)
    shapes = arrays.array_shapes(data.path)
    saved: dict[str, Any]
    if isinstance(x, np.ndarray):
        saved = {name: arrays.read_array(data.path, name) for name in shapes} or {"x": x}
        along_rows = [name for name in saved if saved[name].shape[:1] == x.shape[:1] and name != "trigger"]
        saved |= {name: saved[name][kept] for name in along_rows}
    else:
        x = x[kept]
        saved = {"format": b"csr", "shape": x.shape, "data": x.data, "indices": x.indices, "indptr": x.indptr}
    if (data.reading.label or "y").lower() not in map(str.lower, saved):
        y = read_labels(data.path, len(kept) + len(set(dropped)), data.reading)[kept]
        saved["y"] = y.astype(str) if y.dtype == object else y
    with output.open("wb") as file:
        np.savez_compressed(file, **saved)
