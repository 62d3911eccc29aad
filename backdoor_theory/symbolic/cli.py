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
ATTACKS = FORMULAS["h-v"]["attacks"]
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
    type=click.Choice(ATTACKS["relabel"]),
    help="One case only. The default prints them all, or evaluates the one that fits the values.",
)
@click.option("--attack", type=click.Choice(ATTACKS), default="relabel", help="The paper's is relabel.")
@click.option("--eliminate-tau", is_flag=True, help="Print the isotropic case in terms of κ and λ.")
@format_option("csv", "text", "latex", "python")
@click.option(
    "--digits", type=click.IntRange(1, 10_000), default=15, help="Digits of the decimal beside an exact value."
)
@_parameter_options
def formula(
    name: str | None,
    case: str | None,
    attack: str,
    eliminate_tau: bool,
    output_format: str,
    digits: int,
    **options: str | None,
) -> None:
    """List the squared-loss closed forms, print the one called NAME, or evaluate it exactly.

    To evaluate, give its parameters as decimals or fractions. For isotropic data --kappa may replace --tau, and
    --lam 0 gives the ridgeless limit.

    \b
      backdoor-theory formula alpha-star
      backdoor-theory formula h-v --case orthogonal --attack clean-label --format latex
      backdoor-theory formula alpha-star --kappa 0.3 --lam 2/5 --phi 0.1 --mean-norm 1
    """
    values = {key: value for key, value in options.items() if value is not None}
    style = "text" if output_format == "table" else output_format
    if name is None:
        if values or style in ("latex", "python"):
            raise InputError("name a formula; `backdoor-theory formula` lists them")
        return _list(case, attack, style)
    attack = (
        "leaning" if attack == "relabel" and "lean" in values and "leaning" in FORMULAS[name]["attacks"] else attack
    )
    cases = _cases(name, attack, eliminate_tau)
    if case and case not in cases:
        raise InputError(f"{name} has no {case} case{' without τ' * eliminate_tau}; choose from {', '.join(cases)}")
    if values:
        case = case or _best_fit(cases, set(values))
        return _evaluate(name, case, attack, values, digits, style)
    return _print({key: cases[key] for key in ([case] if case else cases)}, name, style)


def _cases(name: str, attack: str, eliminate_tau: bool) -> dict[str, Any]:
    """The printed forms of a formula, by case."""
    attacks, without_tau = FORMULAS[name]["attacks"], FORMULAS[name]["without_tau"]
    if attack not in attacks:
        raise InputError(f"{name} is derived only for --attack {', '.join(attacks)}")
    if eliminate_tau and not without_tau:
        raise InputError(f"τ is explicit only in the isotropic case, which {name} does not have")
    return {"isotropic": without_tau[attack]} if eliminate_tau else attacks[attack]


def _list(case: str | None, attack: str, style: str) -> None:
    cases = {name: list(entry["attacks"].get(attack, ())) for name, entry in FORMULAS.items()}
    listed = {name: FORMULAS[name]["summary"] for name in cases if cases[name] and case in (None, *cases[name])}
    rows = [{"name": name, "gives": summary, "widest case": cases[name][0]} for name, summary in listed.items()]
    if style == "json":
        click.echo(to_json([{"name": name, "gives": listed[name], "cases": cases[name]} for name in listed]))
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


def _evaluate(name: str, case: str, attack: str, values: dict[str, str], digits: int, style: str) -> None:
    import sympy

    from backdoor_theory.symbolic import closed_form, printing

    chosen = closed_form.restored(name, case, attack, FORMULAS[name]["attacks"][attack][case])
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
