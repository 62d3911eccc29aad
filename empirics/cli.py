"""The ``reproduce`` command."""

from pathlib import Path
from typing import Any

import click

from backdoor_theory.output import format_option, print_table, printable, to_csv, to_json
from empirics.figures import GROUPS, SCALES


@click.command(epilog=f"NAME is one of {', '.join(GROUPS)}.")
@click.argument("name", type=click.Choice(list(GROUPS)), metavar="NAME")
@click.option("--scale", type=click.Choice(SCALES), default="laptop", help="How large an experiment to run.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for figures and saved runs.  [default: results/SCALE]",
)
@click.option(
    "--cifar10",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="CIFAR-10's binary archive, or an .npz.  [default: $BACKDOOR_THEORY_CIFAR10, or a download]",
)
@click.option(
    "--classes",
    nargs=2,
    metavar="CLASS CLASS",
    default=("airplane", "automobile"),
    help="Class −1, then the attacker's target.",
)
@click.option("--seed", type=click.IntRange(min=0), default=42, help="The first seed.")
@click.option("--jobs", type=click.IntRange(min=1), help="Local processes.  [default: one per core, up to 4]")
@click.option("--scheduler", metavar="ADDRESS", help="Train on this Dask cluster instead.")
@format_option("csv")
def reproduce(name: str, scale: str, out: Path | None, output_format: str, **options: Any) -> None:
    """Train models and draw the paper's figures.

    Writes NAME.png, .pdf, .csv and .json, and resumes where an earlier run stopped. Exits with 1 if theory and
    training disagree on Gaussian data.
    """
    from empirics.reproduction import records

    done = []
    for record in records(name, scale, out, **options):
        done.append(record)
        if "skipped" in record:
            click.echo(f"Skipped {record['name']}, which {record['skipped']}", err=True)
        elif output_format == "table":
            click.secho(record["title"], bold=True)
            for line in [*record["findings"], "Wrote " + ", ".join(record["files"])]:
                click.echo(click.wrap_text(printable(line), initial_indent="- ", subsequent_indent="  "))
            click.echo()
    rows = [_row(record["name"], **agreement) for record in done for agreement in record.get("agreements", ())]
    if output_format == "json":
        click.echo(to_json(done))
    elif rows and output_format == "csv":
        click.echo(to_csv(rows), nl=False)
    elif rows:
        print_table([_brief(row) for row in rows], "Gaps between theory and training, in standard errors")
    if failed := [record["name"] for record in done if record["agrees"] is False]:
        raise click.ClickException(f"theory and training disagree on Gaussian data in {', '.join(failed)}")


def _row(figure: str, name: str, judged: bool, agrees: bool | None, **numbers: float) -> dict[str, Any]:
    verdict = "agrees" if agrees else "FAILS" if judged else "none"
    return {"figure": figure, "data": name, **numbers, "verdict": verdict}


def _brief(row: dict[str, Any]) -> dict[str, str]:
    """As much of a row as fits in 80 columns."""
    excess, rms_excess = (f"{row[f'{kind}excess']:.1f} of {row[f'{kind}limit']:.1f}" for kind in ("", "rms_"))
    numbers = {"rms": f"{row['rms']:.1f}", "excess": excess, "rms_excess": rms_excess}
    return {"figure": row["figure"], "data": row["data"], **numbers, "verdict": row["verdict"]}
