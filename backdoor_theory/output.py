"""How every command prints: a table for people, JSON and CSV for programs."""

import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import click

Rows = Sequence[Mapping[str, Any]]


def format_option(*extra: str) -> Callable[[Any], Any]:
    """``--format table|json`` and any `extra` choices. The command receives it as `output_format`."""
    choices = click.Choice(["table", "json", *extra])
    return click.option("--format", "output_format", type=choices, default="table", help="How to print the result.")


def printable(text: object) -> str:
    """`text` with its control characters spelled out, so that a terminal cannot act on them."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def print_table(rows: Rows, title: str | None = None) -> None:
    """Print `rows`, whose keys are the headings. Floats get four digits, and no text is read as markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading, value in rows[0].items():
        table.add_column(
            Text(printable(heading)), justify="left" if isinstance(value, str) else "right", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(f"{v:#.4g}" if isinstance(v, float) else printable(v)) for v in row.values()))
    console = Console(highlight=False)
    if title:
        console.print(Text(printable(title), style="bold"))
    console.print(table)


def to_json(value: Any) -> str:
    """Strict JSON. NaN becomes null; infinities, fractions and mpmath numbers become strings."""
    return json.dumps(_plain(value), indent=2, ensure_ascii=False, allow_nan=False)


def to_csv(table: Rows | Mapping[str, Any]) -> str:
    """CSV from rows, or from named columns, which is far quicker for long arrays. Floats keep every digit."""
    columns = table if isinstance(table, Mapping) else {name: [row[name] for row in table] for name in table[0]}
    lines = [map(_csv_cell, columns), *zip(*map(_csv_column, columns.values()), strict=True)]
    return "\n".join(map(",".join, lines)) + "\n"


def inert(cell: object) -> object:
    """`cell`, marked with an apostrophe if it is text that a spreadsheet would run as a formula."""
    risky = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if risky and not re.fullmatch(r"[-+][\d.]+(e[-+]?\d+)?", str(cell)) else cell


def _csv_column(column: Any) -> list[str]:
    if getattr(column, "dtype", None) != "float64" or not len(column):
        return [_csv_cell(cell) for cell in column]
    import orjson  # ten times as quick as repr, but it writes null for inf and nan

    cells = orjson.dumps(column.tolist()).decode()[1:-1].split(",")
    for row in (~(abs(column) < math.inf)).nonzero()[0]:
        cells[row] = str(column[row])
    return cells


def _csv_cell(cell: object) -> str:
    text = "" if cell is None else str(inert(cell))
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",\r\n]', text) else text


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if value is None or isinstance(value, str | int | float) else str(value)
