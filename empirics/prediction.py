"""The ``predict`` command. It imports numpy only when it runs, so that its help is quick."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

import backdoor_theory as bt
from backdoor_theory.output import format_option, printable
from empirics.data.options import INPUT, OUTPUT, Reading, check_outputs, file_options

if TYPE_CHECKING:
    from backdoor_theory import Geometry, Solution

PAPER_N, PAPER_PHI = 9600, "0.05"
MAX_STEPS = 1_000_000
PLOT_STEPS = 45
SHORT_CURVE = 100  # so few strengths are not worth compiling the solver for, however slow the machine


class Subject(NamedTuple):
    """The data of a prediction, in words too, and the default n."""

    geometry: "Geometry"
    description: str
    n: int = PAPER_N
    notes: tuple[str, ...] = ()


@click.command()
@click.option(
    "--loss", default="logistic", help="squared, logistic, exponential, algebraic, hinge, squared-hinge or huber-hinge."
)
@click.option("--n", metavar="NUMBER", help="Training samples, or inf.  [default: 9600, or the rows of --data]")
@click.option("--kappa", metavar="NUMBER", help="Features per training sample, in place of --n.")
@click.option("--lam", default="1e-4", metavar="NUMBER", help="The penalty λ; 0 gives the ridgeless limit.")
@click.option("--phi", metavar="NUMBER", help=f"The poisoned share φ of the training set.  [default: {PAPER_PHI}]")
@click.option("--least-poison", metavar="SUCCESS", help="In place of --phi, find the least φ with this attack success.")
@click.option(
    "--alpha",
    multiple=True,
    metavar="LIST",
    help="Training trigger strengths, as 0,0.5,2,inf or as START:STOP:COUNT.  [default: from 0 to past the peaks]",
)
@click.option("--alpha-test", default="0.5", metavar="NUMBER", help="The strength of the trigger at test time.")
@click.option("--attack", default="relabel", help="relabel poisons rows of class −1, and clean-label rows of class +1.")
@click.option("--lean", default="0", metavar="NUMBER", help="Also move each poisoned row by −lean·μ.")
@click.option("--label-noise", metavar="NUMBER", help="Flip this share of the unpoisoned labels.")
@click.option(
    "--intercept/--no-intercept",
    default=None,
    help="Whether the model has an unpenalised intercept.  [default: none; needed if --data are not centred]",
)
@click.option("--positive", metavar="NUMBER", help="The share of the target class.  [default: 0.5, or that in --data]")
@click.option("--digits", type=int, help="Solve to this many correct digits, up to 1000.")
@click.option("--plot", type=OUTPUT, help="Save a picture as .png, .pdf or .svg.")
@format_option("csv")
@click.option("--isotropic", type=int, metavar="P", help="Use C = I in P dimensions instead of CIFAR-10.")
@click.option("--mean-norm", metavar="NUMBER", help="‖μ‖ for --isotropic.  [default: 1]")
@click.option("--data", type=INPUT, help="Use a clean sample of two classes instead, in any format that audit reads.")
@click.option(
    "--trigger",
    metavar="FILE",
    help="The trigger for --data: a file with a vector, or 'quietest'.  [default: the array 'trigger' of an .npz]",
)
@click.option("--target", metavar="LABEL", help="The attacker's target class in --data.  [default: the larger label]")
@file_options
def predict(
    alpha: tuple[str, ...], least_poison: str | None, plot: Path | None, output_format: str, **options: Any
) -> None:
    """Predict clean accuracy and attack success along the training trigger strength α, and find their peaks.

    With no options, this is the paper's setting: CIFAR-10 airplanes against automobiles, with a 2×2 corner trigger.
    Numbers may be decimals or fractions.
    """
    from empirics.predicted import Prediction

    if plot and plot.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise bt.InputError(f"--plot must be a .png, .pdf or .svg file; got {str(plot)!r}")
    check_outputs([plot], [options["data"], options["trigger"], options["reading"].label])
    if least_poison is not None and options["phi"] is not None:
        raise bt.InputError("give either --phi or --least-poison, not both")
    strengths = [value for spec in alpha for value in _strengths(spec, exact=bool(options["digits"]))]
    subject = _subject(*map(options.pop, ("isotropic", "mean_norm", "data", "trigger", "target", "reading")))
    geometry, setting = subject.geometry, _setting(subject, **options)
    if len(strengths) <= SHORT_CURVE:
        click.get_current_context().with_resource(_without_compiling())

    least = None
    if least_poison is not None:
        del setting["phi"]
        least = bt.least_poison(geometry, success=least_poison, **setting)
        if not least.converged:
            raise click.ClickException(
                f"no share of poison reaches an attack success of {least_poison} with a test trigger of strength "
                f"{setting['alpha_test']}. Try a larger --alpha-test."
            )
        setting["phi"] = least.phi
    # A long curve loads the compiled solver, so it comes before the peaks, which then use that too.
    curve = bt.solve(geometry, alpha=strengths, **setting) if strengths else None
    peaks = {of: bt.peak(geometry, of, **setting) for of in ("attack_success", "h_v")}
    curve = curve or bt.solve(geometry, alpha=_past(peaks), **setting)
    without_poison: dict[str, Any] = setting | {"phi": 0, "alpha": 0}
    unpoisoned = bt.solve(geometry, **without_poison)

    prediction = Prediction(subject.description, subject.notes, setting, curve, peaks, unpoisoned, least)
    click.echo(getattr(prediction, output_format)())
    if output_format == "csv":
        for remark in prediction.remarks():
            click.echo(printable(remark), err=True)
    if plot:
        smooth: dict[str, Any] = setting | {"alpha": _past(peaks, PLOT_STEPS), "digits": None}
        drawn = curve if strengths else bt.solve(geometry, **smooth)
        marked = {} if prediction.answers_only() == 1 else peaks
        bt.plots.curves(drawn, None, marked, "\n".join(prediction.heading())).savefig(plot, dpi=160)
        click.echo(f"Saved {printable(plot)}", err=True)


@contextmanager
def _without_compiling() -> Iterator[None]:
    from backdoor_theory.solver.runner import pace

    spent, pace.spent = pace.spent, -math.inf
    try:
        yield
    finally:
        pace.spent = spent


def _subject(
    isotropic: int | None,
    mean_norm: str | None,
    data: Path | None,
    trigger: str | None,
    target: str | None,
    reading: Reading,
) -> Subject:
    if isotropic is not None and data:
        raise bt.InputError("give either --isotropic or --data, not both")
    if mean_norm is not None and isotropic is None:
        raise bt.InputError("--mean-norm needs --isotropic")
    if not data and (trigger or target or reading != Reading()):
        raise bt.InputError("--trigger, --target and the options for reading a file need --data")
    if isotropic is not None:
        norm = "1" if mean_norm is None else mean_norm
        return Subject(bt.Geometry.isotropic(isotropic, norm), f"Isotropic data, p = {isotropic}, ‖μ‖ = {norm}")
    if not data:
        return Subject(bt.Geometry.cifar10(), "CIFAR-10, airplane against automobile, 2×2 corner trigger")
    from backdoor_theory.spelling import listing
    from empirics.data.reading import read_data, read_trigger

    if not trigger and data.suffix.lower() != ".npz":
        raise bt.InputError("--data needs a --trigger: a file with a vector, or 'quietest'")
    v = trigger if trigger == "quietest" else read_trigger(Path(trigger or data), reading)
    sample = read_data(data, reading)
    if (count := len(sample.labels.classes)) != 2:
        raise bt.InputError(
            f"predict needs exactly two classes, but {data.name} has {count:,}: {listing(sample.labels.names, 5)}. "
            "Keep the rows of two classes, or use audit, which takes any number."
        )
    geometry = bt.Geometry.from_data(sample.features, sample.labels, v, target=target)
    name, rows = sample.labels.names[1 if target is None else sample.labels.find(target)], len(sample.rows)
    description = f"{data.name}, {rows} rows of {geometry.p} features, target class {name}"
    return Subject(geometry, description, rows, (*sample.notes, *geometry.notes))


def _setting(subject: Subject, n: str | None, kappa: str | None, intercept: bool | None, **rest: Any) -> dict[str, Any]:
    """The arguments that `solve` and `peak` share."""
    from backdoor_theory.validation import numbers, whole

    if n is not None and kappa is not None:
        raise bt.InputError("give either --n or --kappa, not both")
    if n is not None and numbers("--n", n, infinite=True) != math.inf:
        whole("--n", n, 1, math.inf)
    try:
        intercept = subject.geometry.resolve_intercept(intercept)
    except bt.InputError as error:
        message = str(error).replace("intercept=True", "--intercept").replace("intercept=False", "--no-intercept")
        raise bt.InputError(message.replace("x - geometry.centre, ", "")) from None
    size = {"n": n or subject.n} if kappa is None else {"kappa": kappa}
    given = {name: value for name, value in rest.items() if value is not None}
    return {**size, "intercept": intercept, "phi": PAPER_PHI, **given}


def _strengths(spec: str, exact: bool) -> list[str] | list[Fraction] | list[float]:
    """The values of one ``--alpha``. Those of a range are fractions if `exact`, and else the nearest floats."""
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
    tops = (low + i * stride for i in range(steps + 1))
    return [Fraction(top, scale) for top in tops] if exact else [top / scale for top in tops]


def _past(peaks: dict[str, "Solution"], steps: int = 15) -> list[Fraction]:
    """Round strengths from 0 to about twice the later peak."""
    reach = 2 * max((float(top.alpha) for top in peaks.values() if top.interior), default=5) / 15
    unit = Fraction(10) ** math.floor(math.log10(reach))
    step = unit * min((1, 2, 5, 10), key=lambda digit: abs(math.log(digit * unit / reach)))
    return [15 * step * i / steps for i in range(steps + 1)]
