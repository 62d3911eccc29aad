"""The ``verify`` command."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from backdoor_theory.output import format_option, print_table, to_csv, to_json

if TYPE_CHECKING:
    from verification.catalogue import Finding


@click.command()
@click.argument("ids", nargs=-1, metavar="[CLAIM]...")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="Write each certificate to this folder.")
@format_option("csv")
def verify(ids: tuple[str, ...], out: Path | None, output_format: str) -> None:
    """Check every claim of the paper, or show the named claims in full.

    The verdict says what was shown: proved or refuted by exact certificates, argued in the manual, or cited. The note
    lists all that it takes on trust. The exit status is 1 if a verdict differs from the one on record.
    """
    from verification import catalogue

    findings = [catalogue.verify(id) for id in ids or catalogue.claims()]
    if out:
        out.mkdir(parents=True, exist_ok=True)
        for finding in findings:
            for number, (_, outcome) in enumerate(finding.checked, 1):
                if outcome.certificate:
                    (out / f"{finding.claim.id}.{number}.json").write_text(outcome.certificate.to_json())
    rows = [_row(finding) for finding in findings]
    if output_format == "json":
        click.echo(to_json([finding.to_dict(certificates=bool(ids)) for finding in findings]))
    elif output_format == "csv":
        click.echo(to_csv(rows), nl=False)
    elif ids:
        click.echo("\n\n".join(map(repr, findings)))
    else:
        print_table([{key: row[key] for key in ("claim", "verdict", "note")} for row in rows])
        click.echo("\nShow one in full with, for instance: backdoor-theory verify prop9")
    if changed := [finding for finding in findings if finding.verdict != finding.claim.expected]:
        lines = (f"{f.claim.id} is {f.verdict}, but is on record as {f.claim.expected}" for f in changed)
        raise click.ClickException("; ".join(lines))


def _row(finding: "Finding") -> dict[str, object]:
    claim = finding.claim
    note = f"given {', '.join(finding.assumed)}" if finding.assumed else ""
    return {"claim": claim.id, "source": claim.title, "verdict": str(finding.verdict), "note": note}
