"""The ``scan`` command."""

from pathlib import Path

import click

from backdoor_theory.errors import InputError
from backdoor_theory.output import format_option, printable, to_csv, to_json
from empirics.data.options import INPUT, OUTPUT, Reading, check_outputs, file_options

PICTURES = (".png", ".pdf", ".svg")


def _shape(context: click.Context, option: click.Parameter, text: str | None) -> tuple[int, ...] | None:
    sides = (text or "").replace("x", ",").split(",")
    if text is not None and not (len(sides) in (2, 3) and all(side.strip().isdecimal() for side in sides)):
        raise click.BadParameter(f"give two or three whole numbers, such as 28,28 or 32,32,3, not {text!r}")
    return tuple(map(int, sides)) if text else None


@click.command()
@click.argument("file", type=INPUT)
@file_options
@click.option("--cleaned", type=OUTPUT, help="Write a copy of FILE without the rows to drop.")
@click.option("--scores", type=OUTPUT, help="Write each row's position from 0, its label and its score, as CSV.")
@click.option("--picture", type=OUTPUT, help="Draw the trigger, if there is one, as .png, .pdf or .svg.")
@click.option("--image-shape", callback=_shape, help="The shape of flattened images, such as 28,28, for --picture.")
@click.option(
    "--C", "C", type=click.FloatRange(1e-12, 1e12), default=1.0, help="The C of the model that measures the effect."
)
@click.option("--standardise", "--standardize", is_flag=True, help="That model standardises its features.")
@format_option()
def scan(
    file: Path,
    reading: Reading,
    cleaned: Path | None,
    scores: Path | None,
    picture: Path | None,
    image_shape: tuple[int, ...] | None,
    C: float,
    standardise: bool,
    output_format: str,
) -> None:
    """Look for a backdoor that is already in your training data.

    FILE holds features and labels, and is never changed. The exit status is 1 on an alarm, 0 without one, and 2 for
    bad input.
    """
    import numpy as np

    from empirics.data.formats import format_of
    from empirics.data.reading import read_data
    from empirics.data.writing import check_copy, write_without
    from empirics.scanning import report, scanner

    check_outputs([cleaned, scores, picture], [file, reading.label])
    if cleaned:
        check_copy(file, cleaned, reading)
    if picture and picture.suffix.lower() not in PICTURES:
        raise InputError(f"--picture must end in {', '.join(PICTURES)}; got {picture.name!r}.")
    data = read_data(file, reading)
    for note in data.notes:
        click.echo(printable(note), err=True)
    if image_shape:
        report.check_shape(image_shape, data.features.values.shape[1])
    found = scanner.scan(data.features, data.labels, C=C, standardise=standardise)
    if cleaned:
        write_without(data, found.rows, cleaned)
        click.echo(printable(f"Wrote {cleaned}, without {len(found.rows):,} of {len(data.rows):,} rows."), err=True)
    if scores:
        labels = np.array(data.labels.names)[data.labels.codes].tolist()
        drop = np.isin(np.arange(len(labels)), found.rows).astype(int)
        table = to_csv({"row": data.rows, "label": labels, "score": found.scores, "drop": drop})
        scores.write_text(table, encoding="utf-8")
    if picture and found.alarm:
        found.plot(image_shape).savefig(picture)
    if output_format == "json":
        click.echo(to_json(found.to_dict(data.rows)))
    else:
        in_sheet = format_of(file) in ("text", "workbook")
        click.echo(found.summary(data.row_numbers, "as a spreadsheet does") if in_sheet else found.summary(data.rows))
        if len(found.rows) and not cleaned:
            click.echo("\n--cleaned writes a copy of the file without these rows, and --scores lists every row.")
    click.get_current_context().exit(int(found.alarm))
