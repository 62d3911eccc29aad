"""How every command prints: a table for people, JSON and CSV for programs."""

import csv
import io
import json
import math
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


def to_csv(rows: Rows) -> str:
    """CSV in which text that a spreadsheet would run as a formula is marked with an apostrophe."""
    out = io.StringIO()
    lines = [list(rows[0]), *(list(row.values()) for row in rows)]
    csv.writer(out, lineterminator="\n").writerows([_inert(cell) for cell in line] for line in lines)
    return out.getvalue()


def _inert(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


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
