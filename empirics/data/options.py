"""The options that say how a file is read, which every command that reads data shares."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal

import click

from backdoor_theory.errors import InputError

INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)


@dataclass(frozen=True)
class Reading:
    """How to read a file. Each field is the command-line option of the same name."""

    label: str | None = None
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    drop_missing: bool = False
    spellings: Literal["same", "distinct"] | None = None
    no_header: bool = False
    skip_rows: int = 0
    sheet: str | None = None
    sep: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        for name in ("ignore", "categorical"):
            if isinstance(getattr(self, name), str):
                object.__setattr__(self, name, [getattr(self, name)])
        if self.sep == r"\t":
            object.__setattr__(self, "sep", "\t")
        if self.sep is not None and (len(self.sep) != 1 or not self.sep.isascii() or self.sep in '"\r\n'):
            raise InputError(f"--sep must be one character of ASCII, and no quote or line break, not {self.sep!r}.")
        try:
            "a".encode(self.encoding)
        except (LookupError, ValueError):
            raise InputError(f"--encoding {self.encoding!r} is not known as an encoding of text.") from None


OPTIONS = [
    click.option("--label", help="The column of labels; for arrays, their name in the .npz (y by default) or file."),
    click.option("--ignore", multiple=True, metavar="COLUMN", help="A column to leave out; may be repeated."),
    click.option("--categorical", multiple=True, metavar="COLUMN", help="A column to one-hot encode; may be repeated."),
    click.option("--drop-missing", is_flag=True, help="Leave out the rows that lack a value or a label."),
    click.option(
        "--spellings",
        type=click.Choice(["same", "distinct"]),
        help="Whether common labels that differ only in spelling, such as q and Q, are one class.",
    ),
    click.option("--no-header", is_flag=True, help="The table has no header. Columns count from 0; -1 is the last."),
    click.option("--skip-rows", type=click.IntRange(0, 10**9), default=0, help="Lines to pass over before the table."),
    click.option("--sheet", help="The sheet of a workbook.  [default: the first that has the label column]"),
    click.option("--sep", help=r"The separator of a text table, such as ';' or '\t'. Detected by default."),
    click.option("--decimal", type=click.Choice(".,"), help="The decimal mark.  [default: '.', or ',' beside ';']"),
    click.option("--encoding", default="utf-8", help="The encoding of text files."),
]


def file_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of :class:`Reading`, which it receives as the one argument `reading`."""

    @functools.wraps(command)
    def with_reading(**options: Any) -> None:
        reading = Reading(**{field.name: options.pop(field.name) for field in fields(Reading)})
        command(reading=reading, **options)

    return functools.reduce(lambda decorated, option: option(decorated), reversed(OPTIONS), with_reading)


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | str | None]) -> None:
    """Fail before the work if an output has no folder, or would replace an input or another output.

    Pass ``reading.label`` among the inputs, since it may name a file.
    """
    existing = [Path(path) for path in inputs if path and Path(path).is_file()]
    planned = set()
    for path in filter(None, outputs):
        if not path.parent.is_dir():
            raise InputError(f"The folder of {str(path)!r} does not exist.")
        # Files that exist are compared by identity, which sees through links. Letter case may not tell new ones apart.
        name = str(path.resolve()).casefold()
        if name in planned or (path.exists() and any(map(path.samefile, existing))):
            raise InputError(f"The file {str(path)!r} is used twice, and would be overwritten. Write to another file.")
        planned.add(name)
        existing += [path] if path.exists() else []
