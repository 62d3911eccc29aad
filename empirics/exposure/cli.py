"""The ``audit`` command."""

import math
from pathlib import Path
from typing import Any

import click

from backdoor_theory.errors import InputError
from backdoor_theory.output import format_option, printable, to_json
from empirics.data.options import INPUT, OUTPUT, Reading, check_outputs, file_options


@click.command()
@click.argument("file", type=INPUT)
@click.option(
    "--target", help="The class that the attacker wants triggered inputs to get.  [default: the most exposed]"
)
@click.option("--source", help="The class that they come from.  [default: the most exposed]")
@click.option(
    "--loss", default="logistic", help="logistic, squared, exponential, algebraic, squared-hinge, huber-hinge."
)
@click.option("--C", "C", type=float, help="scikit-learn's inverse penalty, 1/(nλ).  [default: 1]")
@click.option("--lam", type=float, help="The penalty λ, in place of --C.")
@click.option(
    "--standardise", "--standardize", is_flag=True, help="Fit a StandardScaler on each poisoned training set."
)
@click.option("--class-weight", type=click.Choice(["balanced"]), help="Weight the classes as scikit-learn does.")
@click.option("--n", type=int, help="The size of the training set. More than the sample can train is predicted.")
@click.option("--phi", type=float, multiple=True, help="A poison rate; may be repeated.  [default: 0.001 to 0.1]")
@click.option("--trigger", type=INPUT, help="A direction to assess: .npy, an exported .npz, or a list of numbers.")
@click.option("--triggered", type=INPUT, help="The features of the same inputs after a real patch or word.")
@click.option("--new-word", is_flag=True, help="The trigger is a word that the vocabulary of sparse features lacks.")
@click.option(
    "--alpha-test", type=float, help="The test trigger's length.  [default: one standard deviation, or the patch's]"
)
@click.option("--max-alpha", type=float, default=math.inf, help="The greatest length of the training trigger.")
@click.option("--accuracy-loss", type=float, default=0.01, help="What the recommended penalty may cost in accuracy.")
@click.option("--defences", "--defenses", is_flag=True, help="Also measure four defences, and recommend one.")
@click.option("--splits", type=int, default=3, help="How many splits each attack is trained on.")
@click.option("--seed", type=int, default=0, help="Seeds the splits and the poisoned rows.")
@file_options
@click.option("--report", type=OUTPUT, help="Write the report, with pictures, as one HTML page.")
@click.option("--export", type=OUTPUT, help="Write the trigger, splits and attacks as .npz, to repeat them.")
@click.option(
    "--fail-below", type=click.IntRange(1), metavar="ROWS", help="Exit with 1 if fewer rows are enough for 50%."
)
@format_option()
def audit(
    file: Path,
    reading: Reading,
    phi: tuple[float, ...],
    trigger: Path | None,
    triggered: Path | None,
    new_word: bool,
    report: Path | None,
    export: Path | None,
    fail_below: int | None,
    output_format: str,
    **options: Any,
) -> None:
    """Find how few poisoned rows are enough to backdoor your own classifier, and what helps.

    FILE holds features and labels, as a table, an array or a sparse matrix. With no other option, the model is
    scikit-learn's LogisticRegression(), trained on all classes. Every figure is measured by training it.
    """
    from empirics.data.reading import read_data, read_trigger, read_triggered
    from empirics.exposure import assess, preparation

    check_outputs([report, export], [file, trigger, triggered, reading.label])
    if new_word and (trigger or triggered):
        raise InputError("--new-word is a trigger of its own, so it goes with neither --trigger nor --triggered.")
    data = read_data(file, reading)
    for note in data.notes:
        click.echo(printable(note), err=True)
    result = assess.audit(
        data.features,
        data.labels,
        trigger=preparation.NEW_WORD if new_word else trigger and read_trigger(trigger, reading),
        triggered=triggered and read_triggered(triggered, data),
        phi=phi or assess.RATES,
        **options,
    )
    if report:
        result.write_page(report)
    if export:
        result.export(export, data.rows)
    click.echo(to_json(result.to_dict()) if output_format == "json" else result)
    if fail_below and result.fewest is not None and result.fewest < fail_below:
        raise click.ClickException(f"The fewest rows for 50% success, {result.fewest:,}, is below {fail_below:,}.")
