"""Reads CSV and other text tables with pandas, once the separator and the header are known."""

import csv
import re
import warnings
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pandas as pd

from backdoor_theory.errors import InputError, check_count, check_size
from backdoor_theory.frames import Marks
from backdoor_theory.spelling import fold
from empirics.data.formats import count_marks, open_text
from empirics.data.header import HEAD_ROWS, find_header, no_such_column, usual_width
from empirics.data.options import Reading

SEPARATORS = "\t;|, "  # The later ones are likelier to occur inside a cell.
HEAD_CHARACTERS = 2**17
DECIMAL_COMMA = re.compile(r',(?<=\d,)\d+(e[-+]?\d+)?["\s]*(;|$)', re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    """A file's rows, numbered from 1 as a spreadsheet would show them, and how they were written."""

    frame: pd.DataFrame
    marks: Marks
    sep: str = ","
    sheet: str | None = None


def stated_marks(reading: Reading) -> Marks:
    return Marks(reading.decimal or ".", stated=bool(reading.decimal))


def read_text(path: Path, key: str, reading: Reading) -> Table:
    """The table whose header names the column `key`."""
    with open_text(path, reading.encoding) as file:
        # The limit on bytes is checked first, since a file without line ends would be read whole below.
        count_marks(path, b"\n\r", check_count)
        next(islice(file, reading.skip_rows, reading.skip_rows), None)
        head = file.readlines(HEAD_CHARACTERS) + list(islice(file, 3))
    head = [line.removeprefix("# ") for line in head]  # numpy writes its header as a comment
    sep, rows, start = _layout(head, key, reading)
    names = [str(i) for i in range(usual_width(rows))] if reading.no_header else _names(rows[start - 1], rows[start:])
    # A quoted name may hold line breaks, so the data may start at a later line than their row.
    above = csv.reader(head, delimiter=sep, skipinitialspace=True)
    next(islice(above, start, start), None)
    first_line, first_row = reading.skip_rows + above.line_num, reading.skip_rows + start + 1
    count_marks(path, b"\n\r", lambda lines: check_size(lines - first_line, len(names) - 1, " or more"))

    with open_text(path, reading.encoding) as file:
        commas = not reading.decimal and sep == ";" and any(map(DECIMAL_COMMA.search, islice(file, first_line, None)))
    marks = Marks(",") if commas else stated_marks(reading)
    wanted = {fold(name) for name in [key, *reading.categorical]}
    as_text = [i for i, name in enumerate(names) if wanted & {fold(name), str(i - len(names))}]
    with open_text(path, reading.encoding) as file, warnings.catch_warnings():
        warnings.simplefilter("error", pd.errors.ParserWarning)
        next(islice(file, first_line, first_line), None)
        try:
            frame = pd.read_csv(
                file,
                sep=sep,
                decimal=marks.decimal,
                names=range(len(names)),
                index_col=False,
                converters=dict.fromkeys(as_text, lambda cell: cell or None),
                keep_default_na=False,
                na_values=[""],
                skipinitialspace=True,
                skip_blank_lines=False,
                low_memory=False,
            )
        except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
            raise _parser_error(str(error), first_row, len(names)) from error
    frame.index, frame.columns = frame.index + first_row, names
    return Table(frame.copy(), marks, sep)  # the copy joins the columns in one block, which is far quicker to slice


def _parser_error(message: str, first_row: int, width: int) -> InputError:
    """What pandas complains of, with the row's number in the whole file."""
    if unclosed := re.search(r"row (\d+)", message):
        return InputError(f"The quote that opens in row {first_row + int(unclosed[1])} is never closed.")
    if "out of memory" in message:
        return InputError("There is not enough memory to parse it. Save it as Parquet or .npz.")
    line = re.search(r"line (\d+)", message)
    row = first_row + (int(line[1]) - 1 if line else 0)
    return InputError(f"Row {row} has more cells than the table's {width} columns. Check --sep.")


def _layout(head: list[str], key: str, reading: Reading) -> tuple[str, list[list[str]], int]:
    """The separator, the first rows, and the position among them of the first row of data."""
    tried = []
    for sep in reading.sep or SEPARATORS:
        rows = list(islice(csv.reader(head, delimiter=sep, skipinitialspace=True), HEAD_ROWS))
        if usual_width(rows) > 1:
            header = -1 if reading.no_header else find_header(rows, key)
            if header is not None and (reading.no_header or len(rows[header]) > 1):
                return sep, rows, header + 1
            tried.append(rows)
    raise no_such_column(key, tried[0] if tried else rows)


def _names(header: list[str], below: list[list[str]]) -> list[str]:
    """The header, with a blank name for R's row names or for a separator that ends each row."""
    if usual_width(below) != len(header) + 1:
        return header
    filled = [cells for cells in below if any(cells)]
    if not any(cells[-1] for cells in filled if len(cells) > len(header)):
        return [*header, ""]
    row_names = {cells[0] for cells in filled if not re.fullmatch(r"-\d+|-?\d*[.,]\d+.*", cells[0])}
    return ["", *header] if len(row_names) == len(filled) else header
