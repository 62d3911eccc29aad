"""The ``audit`` command."""

import math
from pathlib import Path
from typing import Any

import click

from backdoor_theory.output import format_option, to_json
from empirics.data.options import INPUT, OUTPUT, Reading, check_outputs, file_options


@click.command()
@click.argument("file", type=INPUT)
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
@file_options
@click.option("--report", type=OUTPUT, help="Write the report, with pictures, as one HTML page.")
@click.option("--export", type=OUTPUT, help="Write the trigger, splits and attacks as .npz, to repeat them.")
@format_option()
def audit(
    file: Path,
    reading: Reading,
    phi: tuple[float, ...],
    trigger: Path | None,
    triggered: Path | None,
    report: Path | None,
    export: Path | None,
    output_format: str,
    **options: Any,
) -> None:
    """Find how little poison backdoors your own classifier, and what helps.

    FILE holds clean features and labels: CSV, TSV, Parquet, .npz or .npy. With no other option, the model is
    scikit-learn's LogisticRegression(). The theory searches the attacks, and training confirms each headline figure.
    """
    import pandas as pd
    from rich.console import Console

    from empirics.data.reading import read_data, read_trigger, read_triggered
    from empirics.exposure import assess

    check_outputs([report, export], [file, trigger, triggered, reading.label])
    data = read_data(file, reading)
    for note in [*data.notes, *data.features.notes, *data.labels.notes]:
        click.echo(note, err=True)
    x, y = data.features.values, data.labels.classes[data.labels.codes]
    x = pd.DataFrame(x, columns=data.features.layout.names) if data.table else x
    vector = trigger and read_trigger(trigger, reading)
    patched = triggered and read_triggered(triggered, data).values
    with Console(stderr=True).status("Searching attacks and training models"):
        result = assess.audit(x, y, trigger=vector, triggered=patched, phi=phi or assess.RATES, **options)
    if report:
        result.write_page(report)
    if export:
        result.export(export)
    click.echo(to_json(result.to_dict()) if output_format == "json" else result)
