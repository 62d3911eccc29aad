"""Runs the benchmarks.

A benchmark is a module ``bench_NAME.py`` of this folder. The first line of its docstring is the title, and the rest
is the method. Its ``run()`` yields ``(caption, rows)`` for each table, where a row maps headings to cells.
"""

import os
import platform
from importlib import import_module
from pathlib import Path

import click

HERE = Path(__file__).parent
NAMES = sorted(path.stem.removeprefix("bench_") for path in HERE.glob("bench_*.py"))


def markdown(rows):
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def sections(name):
    module = import_module(f"benchmarks.bench_{name}")
    title, _, method = module.__doc__.strip().partition("\n")
    yield f"## {title.rstrip('.')}"
    yield method.strip()
    yield f"`python -m benchmarks {name}`, on {os.cpu_count()} cores with Python {platform.python_version()}."
    for caption, rows in module.run():
        yield caption
        yield markdown(rows)


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
@click.option("--save", is_flag=True, help="Also write the tables that the manual includes.")
def main(names, save):
    """Run the named benchmarks, or all of them."""
    for name in names or NAMES:
        text = ""
        for section in sections(name):
            click.echo(section + "\n")
            text += section + "\n\n"
        if save:
            header = f"<!-- Written by `python -m benchmarks {name} --save`. -->\n\n"
            (HERE.parent / "docs" / "measured" / f"{name}.md").write_text(header + text[:-1], encoding="utf-8")


main()
