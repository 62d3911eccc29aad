"""The ``audit`` command."""

import math
from pathlib import Path
from typing import Any

import click

from backdoor_theory.errors import InputError
from backdoor_theory.output import format_option, to_json

INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)


@click.command()
@click.argument("file", type=INPUT)
@click.option("--label", help="The column of labels; for .npz, their array (y by default); for .npy, their file.")
@click.option("--target", required=True, help="The class that the attacker wants triggered inputs to get.")
@click.option("--source", help="The class that they come from. By default, the most exposed one.")
@click.option(
    "--loss", default="logistic", help="logistic, squared, exponential, algebraic, squared-hinge, huber-hinge."
)
@click.option("--C", "C", type=float, help="scikit-learn's inverse penalty, 1/(nλ).  [default: 1]")
@click.option("--lam", type=float, help="The penalty λ, in place of --C.")
@click.option("--n", type=int, help="The size of the training set. More than the sample can train is predicted.")
@click.option("--phi", type=float, multiple=True, help="A poison rate; may be repeated.  [default: 0.001 to 0.1]")
@click.option("--trigger", type=INPUT, help="A direction to assess: .npy, an exported .npz, or a list of numbers.")
@click.option("--triggered", type=INPUT, help="The features of the same inputs after a real patch.")
@click.option("--alpha-test", type=float, help="The test trigger's length.  [default: 3% of √tr C, or the patch's]")
@click.option("--max-alpha", type=float, default=math.inf, help="The greatest length of the training trigger.")
@click.option("--accuracy-loss", type=float, default=0.01, help="What the recommended λ may cost in accuracy.")
@click.option("--splits", type=int, default=3, help="How many random splits each attack is trained on.")
@click.option("--seed", type=int, default=0, help="Seeds the splits and the poisoned rows.")
@click.option("--ignore", multiple=True, metavar="COLUMN", help="A column to leave out; may be repeated.")
@click.option("--sep", help=r"The separator of a text table, such as ';' or '\t'. Detected by default.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark.  [default: '.', or ',' beside ';']")
@click.option(
    "--skip-rows", type=click.IntRange(0), default=0, help="Lines to pass over before looking for the header."
)
@click.option("--encoding", default="utf-8", help="The encoding of text files.")
@click.option("--report", type=OUTPUT, help="Write the report, with pictures, as one HTML page.")
@click.option("--export", type=OUTPUT, help="Write the trigger, splits and attacks as .npz, to repeat them.")
@format_option()
def audit(
    file: Path,
    label: str | None,
    phi: tuple[float, ...],
    trigger: Path | None,
    triggered: Path | None,
    ignore: tuple[str, ...],
    report: Path | None,
    export: Path | None,
    output_format: str,
    **options: Any,
) -> None:
    """Find how little poison backdoors your own classifier, and what helps.

    FILE holds clean features and labels: CSV, TSV, Parquet, .npz or .npy. With no other option, the model is
    scikit-learn's LogisticRegression(). The theory searches the attacks, and training confirms each headline figure.
    """
    from rich.console import Console

    from empirics.exposure import assess, files, tables

    _check_outputs([report, export], [file, trigger, triggered, Path(label or "")])
    dialect = tables.Dialect.of(*(options.pop(name) for name in ["sep", "decimal", "skip_rows", "encoding"]))
    x, y = files.read_sample(file, label, ignore, dialect)
    vector = trigger and files.read_trigger(trigger, dialect)
    patched = triggered and files.read_triggered(triggered, x, dialect)
    with Console(stderr=True).status("Searching attacks and training models"):
        result = assess.audit(x, y, trigger=vector, triggered=patched, phi=phi or assess.RATES, **options)
    if report:
        result.write_page(report)
    if export:
        result.export(export)
    click.echo(to_json(result.to_dict()) if output_format == "json" else result)


def _check_outputs(outputs: list[Path | None], inputs: list[Path | None]) -> None:
    """Fail before the work if an output has no folder, or would replace another file of the command."""
    for path in filter(None, outputs):
        if not path.parent.is_dir():
            raise InputError(f"The folder of {str(path)!r} does not exist.")
        if any(other and path.resolve() == other.resolve() for other in inputs):
            raise InputError(f"{str(path)!r} is used twice. Write to another file.")
        inputs = [*inputs, path]
