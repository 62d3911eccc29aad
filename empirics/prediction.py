"""The ``predict`` command."""

import math
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import backdoor_theory as bt
from backdoor_theory.output import format_option, printable, to_csv, to_json

if TYPE_CHECKING:
    from backdoor_theory import Geometry, Solution

PAPER_N = 9600
MAX_STEPS = 1_000_000
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
COLUMNS = {  # a heading and a width
    "alpha": ("α", 9),
    "clean_accuracy": ("clean accuracy", 16),
    "attack_success": ("attack success", 16),
    "h_mu": ("h_μ", 12),
    "h_v": ("h_v", 12),
    "sigma2": ("σ²", 12),
}


@click.command()
@click.option(
    "--loss", default="logistic", help="squared, logistic, exponential, algebraic, hinge, squared-hinge or huber-hinge."
)
@click.option("--n", metavar="NUMBER", help="Training samples, or inf.  [default: 9600, or the rows of --data]")
@click.option("--lam", default="1e-4", metavar="NUMBER", help="The penalty λ.")
@click.option("--phi", default="0.05", metavar="NUMBER", help="The poisoned share φ of the training set.")
@click.option(
    "--alpha",
    multiple=True,
    metavar="LIST",
    help="Training trigger strengths, as 0,0.5,2,inf or as START:STOP:COUNT.  [default: from 0 to past the peaks]",
)
@click.option("--alpha-test", default="0.5", metavar="NUMBER", help="The strength of the trigger at test time.")
@click.option("--intercept/--no-intercept", help="Whether the model has an unpenalised intercept.")
@click.option("--positive", metavar="NUMBER", help="The share of the target class.  [default: 0.5, or that in --data]")
@click.option("--isotropic", type=int, metavar="P", help="Use C = I in P dimensions instead of CIFAR-10.")
@click.option("--mean-norm", metavar="NUMBER", help="‖μ‖ for --isotropic.  [default: 1]")
@click.option("--data", type=FILE, help="Use a clean sample instead: an .npz with the arrays x, y and trigger.")
@click.option("--trigger", type=FILE, help="An .npy with the trigger for --data.")
@click.option("--digits", type=int, help="Solve to this many correct digits, up to 1000.")
@click.option("--plot", type=click.Path(dir_okay=False, path_type=Path), help="Save a picture as .png, .pdf or .svg.")
@format_option("csv")
def predict(
    loss: str,
    n: str | None,
    lam: str,
    phi: str,
    alpha: tuple[str, ...],
    alpha_test: str,
    intercept: bool,
    positive: str | None,
    digits: int | None,
    plot: Path | None,
    output_format: str,
    **source: Any,
) -> None:
    """Predict clean accuracy and attack success along the training trigger strength α, and find their peaks.

    With no options, this is the paper's setting: CIFAR-10 airplanes against automobiles, with a 2×2 corner trigger.
    Numbers may be decimals or fractions.
    """
    if plot and (plot.suffix.lower() not in (".png", ".pdf", ".svg") or not plot.parent.is_dir()):
        raise bt.InputError(f"--plot must be a .png, .pdf or .svg file in a folder that exists; got {str(plot)!r}")
    from backdoor_theory.arithmetic import floats

    strengths = [value for spec in alpha for value in _strengths(spec)]
    geometry, subject, rows = _geometry(**source)
    n = str(rows) if n is None else n
    setting: dict[str, Any] = {
        "loss": loss,
        "n": n,
        "lam": lam,
        "phi": phi,
        "intercept": intercept,
        "positive": positive,
    }
    peaks = {
        of: bt.peak(geometry, of, alpha_test=alpha_test, digits=digits, **setting) for of in ("attack_success", "h_v")
    }
    solution = bt.solve(geometry, alpha=strengths or _past(peaks), digits=digits, **setting)
    model = f"{solution.loss.name} loss{' with an intercept' * intercept}"
    model += f", n = {n}, λ = {lam}, φ = {phi}, α_test = {alpha_test}"

    curve = _rows(solution, alpha_test)
    if output_format == "table":
        click.echo(f"{printable(subject)}\n{printable(model)}\n")
        _print(solution, curve)
        click.echo(f"\n{_sentence('Attack success', 'attack_success', peaks['attack_success'], alpha_test)}")
        click.echo(_sentence("h_v", "h_v", peaks["h_v"], alpha_test))
    elif output_format == "csv":
        click.echo(to_csv(curve), nl=False)
    else:
        summits = {of: _rows(top, alpha_test)[0] for of, top in peaks.items()}
        report = {"version": 1, "data": subject, "loss": solution.loss.name, "intercept": intercept, "digits": digits}
        click.echo(to_json(report | {"alpha_test": float(floats(alpha_test)), "curve": curve, "peaks": summits}))
    if plot:
        drawn = solution if strengths else bt.solve(geometry, alpha=_past(peaks, 200), **setting)
        bt.plots.curves(drawn, alpha_test, peaks, f"{printable(subject)}. {model[0].upper()}{model[1:]}").savefig(
            plot, dpi=160
        )
        click.echo(f"Saved {plot}", err=True)


def _geometry(
    isotropic: int | None, mean_norm: str | None, data: Path | None, trigger: Path | None
) -> tuple["Geometry", str, int]:
    """The geometry, its description and the default n."""
    if isotropic is not None and data:
        raise bt.InputError("give either --isotropic or --data, not both")
    if mean_norm is not None and isotropic is None:
        raise bt.InputError("--mean-norm needs --isotropic")
    if trigger and not data:
        raise bt.InputError("--trigger needs --data")
    if isotropic is not None:
        norm = "1" if mean_norm is None else mean_norm
        return bt.Geometry.isotropic(isotropic, norm), f"Isotropic data, p = {isotropic}, ‖μ‖ = {norm}", PAPER_N
    if not data:
        return bt.Geometry.cifar10(), "CIFAR-10, airplane against automobile, 2×2 corner trigger", PAPER_N
    from empirics.data.arrays import read_array

    if data.suffix.lower() != ".npz":
        raise bt.InputError(f"--data must be an .npz with the arrays x, y and trigger; got {str(data)!r}")
    v, y, x = read_array(trigger or data, "trigger"), read_array(data, "y"), read_array(data, "x")
    flat = x.reshape(len(x), math.prod(x.shape[1:])) if x.ndim > 2 else x
    geometry, target = bt.Geometry.from_data(flat, y.squeeze(), v.ravel()), max(y.ravel().tolist())
    return geometry, f"{data.name}, {len(x)} rows of {geometry.p} features, target class {target}", len(x)


def _strengths(spec: str) -> list[Any]:
    """The values of one ``--alpha``, kept exact."""
    if ":" not in spec:
        return spec.split(",")
    from decimal import Decimal

    try:
        start, stop, count = spec.split(":")
        ends = [Fraction(end) for end in (start, stop) if "/" in end or abs(Decimal(end).adjusted()) < 100]
        steps, (first, last) = int(count) - 1, ends
    except (ValueError, ArithmeticError):
        raise bt.InputError(
            f"--alpha must be a list like 0,0.5,2 or START:STOP:COUNT like 0:1.5:20; got {spec!r}"
        ) from None
    if not 1 <= steps < MAX_STEPS:
        raise bt.InputError(f"the COUNT of --alpha must be from 2 to {MAX_STEPS:,}; got {count}")
    scale = first.denominator * last.denominator * steps
    low, stride = int(first * scale), int((last - first) * scale / steps)
    return [Fraction(low + i * stride, scale) for i in range(steps + 1)]


def _past(peaks: dict[str, "Solution"], steps: int = 15) -> list[Fraction]:
    """Round strengths from 0 to about twice the later peak."""
    reach = 2 * max((float(top.alpha) for top in peaks.values() if top.interior), default=5) / 15
    unit = Fraction(10) ** math.floor(math.log10(reach))
    step = unit * min((1, 2, 5, 10), key=lambda digit: abs(math.log(digit * unit / reach)))
    return [15 * step * i / steps for i in range(steps + 1)]


def _rows(solution: "Solution", alpha_test: str) -> list[dict[str, Any]]:
    """Floats, or with ``--digits`` decimals, which print every digit."""
    from decimal import Decimal

    columns = solution.columns(alpha_test)
    cells = (
        [Decimal(solution.text(x)) for x in column] if column.dtype == object else column.tolist()
        for column in columns.values()
    )
    return [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]


def _print(solution: "Solution", rows: list[dict[str, Any]]) -> None:
    if solution.digits:  # a table would break the numbers across lines
        lines = ["".join(f"{heading:16}{row[name]}\n" for name, (heading, _) in COLUMNS.items()) for row in rows]
    else:
        lines = ["".join(f"{heading:>{width}}" for heading, width in COLUMNS.values())]
        lines += ["".join(f"{row[name]:#{width}.4g}" for name, (_, width) in COLUMNS.items()) for row in rows]
    click.echo("\n".join(lines).rstrip())


def _sentence(title: str, name: str, top: "Solution", alpha_test: str) -> str:
    alpha, height = (top.text(x) if top.digits else f"{x:.4g}" for x in (top.alpha, top.columns(alpha_test)[name][0]))
    if top.interior:
        return f"{title} peaks at α = {alpha}, where it is {height}."
    return f"{title} has no interior peak: it is highest at α = {alpha}, where it is {height}."
