"""The pictures of the page. Lines are predictions and dots are trained models. They hold none of the user's text."""

import base64
import io
from collections.abc import Sequence
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter, StrMethodFormatter

from backdoor_theory.style import BLUE, GREEN, GREY, RED, figure_style
from empirics.exposure import report
from empirics.exposure.report import Audit


class Picture(NamedTuple):
    address: str
    description: str


def draw(name: str, audit: Audit) -> Picture:
    """The chart called `name`, as an SVG inside a data address."""
    chart = {"success": _success, "spectrum": _spectrum, "accuracy": _accuracy, "penalty": _penalty}[name]
    with figure_style(), matplotlib.rc_context({"svg.hashsalt": name}):
        figure = Figure(figsize=(7.4, 3.1))
        axes = figure.add_subplot(xscale="log")
        axes.xaxis.set(major_formatter=StrMethodFormatter("{x:,g}"), minor_locator=NullLocator())
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        chart(axes, audit)
        figure.legend(loc="outside upper left", ncols=5, handletextpad=0.4, columnspacing=1.2)
        figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    address = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    return Picture(address, f"Chart of {axes.get_ylabel()} against {axes.get_xlabel()}")


def _dots(axes: Axes, x: Sequence[float], figures: Sequence[report.Figure], colour: str, label: str) -> None:
    means, spreads = [figure.trained for figure in figures], [figure.sd for figure in figures]
    axes.errorbar(x, means, spreads, fmt="o", markersize=5, linewidth=1, color=colour, label=label, zorder=3)


def _along_counts(axes: Axes, audit: Audit, name: str, colour: str) -> None:
    exposure = audit.exposure
    attacks = [*exposure.rates, *(threshold.attack for threshold in exposure.thresholds if threshold.attack.poisoned)]
    curve = exposure.curve[1:]
    axes.plot([f.poisoned for f in curve], [getattr(f, name).predicted for f in curve], color=colour, label="predicted")
    _dots(axes, [f.poisoned for f in attacks], [getattr(f, name) for f in attacks], colour, "trained, ± s.d.")
    axes.set_xlabel(f"poisoned samples among {exposure.n:,}")


def _success(axes: Axes, audit: Audit) -> None:
    _along_counts(axes, audit, "success", RED)
    axes.axhline(audit.exposure.clean.success.trained, color=GREY, linestyle="--", label="unpoisoned model")
    if patch := {count: figure for count, figure in audit.patch.items() if count}:
        _dots(axes, list(patch), list(patch.values()), BLUE, "real patch")
    axes.set(ylabel="attack success", ylim=(-0.04, 1.04))


def _accuracy(axes: Axes, audit: Audit) -> None:
    _along_counts(axes, audit, "accuracy_change", BLUE)
    axes.axhline(0, color=GREY, linewidth=1)
    axes.yaxis.set_major_formatter(lambda value, _: f"{100 * value:z.3g}")
    axes.set_ylabel("change in clean accuracy (points)")


def _spectrum(axes: Axes, audit: Audit) -> None:
    assert audit.spectrum
    directions, worst = audit.spectrum.directions, audit.spectrum.worst
    deviations = np.sqrt([direction.variance for direction in directions])
    # The axis is logarithmic over the directions that vary, and reaches 0 for those that do not.
    least = deviations[deviations > 1e-5 * deviations.max()].min(initial=audit.alpha_test)
    axes.set_xscale("symlog", linthresh=(linear := 10 ** np.floor(np.log10(least))), linscale=0.4)
    axes.xaxis.set(major_formatter=StrMethodFormatter("{x:,g}"), minor_locator=NullLocator())
    gains = [(d.attack.success.predicted - d.attack.unpoisoned.predicted) for d in directions]
    axes.plot(deviations, gains, ".", color=RED, label="predicted")
    trained = [
        report.Figure(d.attack.success.trained - d.attack.unpoisoned.trained, d.attack.success.sd) for d in directions
    ]
    _dots(axes, deviations.tolist(), trained, BLUE, "trained, ± s.d.")
    where = next(x for x, direction in zip(deviations, directions, strict=True) if direction is worst)
    axes.plot(where, worst.attack.gain, "o", markersize=13, fillstyle="none", color=GREY, label="the worst")
    axes.set_xlim(-linear / 5, 1.5 * max(deviations.max(), linear))
    axes.set(xlabel="standard deviation of the data along the trigger", ylabel="gain in attack success")


def _penalty(axes: Axes, audit: Audit) -> None:
    path = audit.regularisation
    for name, colour, label in [("accuracy", BLUE, "clean accuracy"), ("success", RED, "attack success")]:
        predicted = [getattr(f, name).predicted for f in path.curve]
        axes.plot([f.lam for f in path.curve], predicted, color=colour, label=f"{label}, predicted")
        _dots(axes, [f.lam for f in path.trained], [getattr(f, name) for f in path.trained], colour, "_")
    axes.plot([], [], "o", markersize=5, color=GREY, label="trained, ± s.d.")
    axes.axvline(path.recommended.lam, color=GREEN, linestyle="--", linewidth=1.2, label="recommended")
    axes.set(xlabel="penalty λ", ylabel="accuracy and success", ylim=(-0.04, 1.04))
