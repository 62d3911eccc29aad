"""The ``formula`` command. It reads the results from ``generated.json``, and imports sympy only to evaluate."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from backdoor_theory.errors import InputError
from backdoor_theory.output import format_option, print_table, to_csv, to_json

TABLE = json.loads(Path(__file__).with_name("generated.json").read_bytes())
FORMULAS = TABLE["formulas"]
HEADINGS = {"text": "{}:", "latex": "% {}"}


def _dashed(name: str) -> str:
    return name.replace("_", "-")


def _parameter_options(command: Callable[..., None]) -> Callable[..., None]:
    for name, meaning in reversed(TABLE["parameters"].items()):
        command = click.option(f"--{_dashed(name)}", metavar="NUMBER", help=f"{meaning}.")(command)
    return command


@click.command(context_settings={"token_normalize_func": _dashed})
@click.argument("name", required=False, type=click.Choice(FORMULAS), metavar="[NAME]")
@click.option(
    "--case",
    type=click.Choice(FORMULAS["alpha-star"]["cases"]),
    help="One case only. The default prints them all, or evaluates the one that fits the values.",
)
@format_option("csv", "text", "latex", "python")
@click.option(
    "--digits", type=click.IntRange(1, 10_000), default=15, help="Digits of the decimal beside an exact value."
)
@_parameter_options
def formula(name: str | None, case: str | None, output_format: str, digits: int, **options: str | None) -> None:
    """List the squared-loss closed forms, print the one called NAME, or evaluate it exactly.

    To evaluate, give its parameters as decimals or fractions. For isotropic data --kappa may replace --tau.

    \b
      backdoor-theory formula alpha-star
      backdoor-theory formula h-v --case orthogonal --format latex
      backdoor-theory formula alpha-star --kappa 0.3 --lam 2/5 --phi 0.1 --mean-norm 1
    """
    values = {key: value for key, value in options.items() if value is not None}
    style = "text" if output_format == "table" else output_format
    if name is None:
        if values or style in ("latex", "python"):
            raise InputError("name a formula; `backdoor-theory formula` lists them")
        return _list(case, style)
    cases = FORMULAS[name]["cases"]
    if case and case not in cases:
        raise InputError(f"{name} has no {case} case; choose from {', '.join(cases)}")
    if values:
        return _evaluate(name, case or _best_fit(cases, set(values)), values, digits, style)
    return _print({key: cases[key] for key in ([case] if case else cases)}, name, style)


def _list(case: str | None, style: str) -> None:
    listed = {name: entry for name, entry in FORMULAS.items() if case is None or case in entry["cases"]}
    rows = [{"name": name, "gives": e["summary"], "widest case": next(iter(e["cases"]))} for name, e in listed.items()]
    if style == "json":
        click.echo(to_json([{"name": n, "gives": e["summary"], "cases": list(e["cases"])} for n, e in listed.items()]))
    elif style == "csv":
        click.echo(to_csv(rows), nl=False)
    else:
        print_table(rows)


def _print(cases: dict[str, Any], name: str, style: str) -> None:
    if style == "json":
        click.echo(to_json({"name": name, "gives": FORMULAS[name]["summary"], "cases": cases}))
    elif style == "csv":
        rows = [
            {"case": case} | {key: forms[key] for key in ("text", "latex", "python")} for case, forms in cases.items()
        ]
        click.echo(to_csv(rows), nl=False)
    elif style == "python" or len(cases) == 1:
        click.echo("\n\n\n".join(forms[style] for forms in cases.values()))
    else:
        click.echo("\n\n".join(f"{HEADINGS[style].format(case)}\n{forms[style]}" for case, forms in cases.items()))


def _best_fit(cases: dict[str, Any], given: set[str]) -> str:
    """The case that uses the most of the `given` parameters, and then lacks the fewest."""
    needs = {case: set(forms["parameters"]) for case, forms in cases.items()}
    return max(needs, key=lambda case: (len(needs[case] & given), -len(needs[case] - given)))


def _evaluate(name: str, case: str, values: dict[str, str], digits: int, style: str) -> None:
    import sympy

    from backdoor_theory.symbolic import closed_form, printing

    chosen = closed_form.restored(name, case, FORMULAS[name]["cases"][case])
    exact = chosen.evaluate(**values)
    row = {
        "name": name,
        "case": case,
        "exact": printing.python(exact),
        "decimal": sympy.sstr(exact.evalf(digits), full_prec=False),
    }
    lines = {
        "text": f"{printing.text(chosen.quantity)} = {printing.text(exact)} ≈ {row['decimal']}  ({case})",
        "latex": f"{printing.latex(chosen.quantity)} = {printing.latex(exact)}",
        "python": row["exact"],
        "json": to_json(row),
        "csv": to_csv([row]).rstrip(),
    }
    click.echo(lines[style])
