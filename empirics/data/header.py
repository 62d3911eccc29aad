"""Finds the header among the first rows of a text table or a sheet, by a column name that the user gave."""

import re
from collections.abc import Sequence
from statistics import mode

from backdoor_theory.errors import InputError
from backdoor_theory.spelling import MISSING, fold, listing

HEAD_ROWS = 200
NUMBER = re.compile(r"\s*[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*")
Rows = Sequence[Sequence[str]]


def find_header(rows: Rows, key: str) -> int | None:
    """The position of the row that names the column `key`. Titles may precede it, but no row of data."""
    width, filled = usual_width(rows), usual_width([[cell for cell in cells if cell.strip()] for cells in rows])
    for i, cells in enumerate(rows):
        names = [fold(cell) for cell in cells]
        wide = len(cells) >= width - 1 and sum(map(bool, names)) > filled / 2
        if wide and fold(key) in names:
            return i if _is_header(names, names.index(fold(key)), rows[i + 1 :]) else None
        if wide and (_mostly_numbers(cells) or NUMBER.fullmatch(key)):
            break
    return None


def usual_width(rows: Rows) -> int:
    return mode([len(cells) for cells in rows if any(map(str.strip, cells))] or [0])


def no_such_column(key: str, rows: Rows) -> InputError:
    """The error for a table whose header was not found. It names the likely cause."""
    width = usual_width(rows)
    first = next((cells for cells in rows if sum(bool(cell.strip()) for cell in cells) >= max(1, width - 1)), None)
    if first is None:
        return InputError("There are no rows to read.")
    if any(re.fullmatch(r"\d+:[-+.\de]+", cell) for cell in first):
        return InputError("It looks like a LIBSVM file. To have it read as one, give it the extension .libsvm.")
    advice = "Check --label, or set --sep or --skip-rows."
    if _mostly_numbers(first) or (len(first) > 1 and fold(key) in map(fold, first)):
        advice = "That looks like data. If there is no header, set --no-header, and give --label a column's number."
    elif NUMBER.fullmatch(key):
        advice = "Give --label one of these names. Columns have numbers only in a table read with --no-header."
    return InputError(f"No column is called {key!r} in the table that begins {listing(first)}. {advice}")


def _is_header(names: list[str], key: int, below: Rows) -> bool:
    """Whether a row that holds the wanted name at position `key` is a header, and not data that happen to match."""
    has_row_names = usual_width(below) == len(names) + 1 and any(cells[-1].strip() for cells in below if cells)
    below = [cells[1:] for cells in below] if has_row_names else below

    def column(i: int) -> list[str]:
        return [fold(cells[i]) for cells in below if i < len(cells) and cells[i].strip()]

    def is_like_data(i: int) -> bool:
        return bool(NUMBER.fullmatch(names[i])) or names[i] in column(i)

    # A word above a column of numbers shows a header.
    words = (i for i, name in enumerate(names) if name not in MISSING and not NUMBER.fullmatch(name))
    if any(_mostly_numbers(column(i)) for i in words):
        return True
    # Otherwise a number is a name only among 0, 1, 2 and so on, which pandas writes for columns without names.
    if NUMBER.fullmatch(names[key]):
        return list(filter(None, names)) == [str(i) for i in range(sum(map(bool, names)))]
    # A label column may be named after one of its classes, if no other cell of the row is like data.
    return not is_like_data(key) or not any(is_like_data(i) for i in range(len(names)) if i != key)


def _mostly_numbers(cells: Sequence[str]) -> bool:
    return 2 * sum(bool(NUMBER.fullmatch(cell)) for cell in cells) > len(cells)
