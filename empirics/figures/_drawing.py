"""The marks that figures share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from backdoor_theory.style import GREY
from backdoor_theory.validation import Floats

ALPHA = r"Training trigger strength $\alpha$"
LABELS = {
    "clean_accuracy": "Clean accuracy",
    "attack_success": "Attack success",
    "h_mu": r"Benign alignment $h_\mu$",
    "h_v": r"Trigger alignment $h_v$",
}


def ordered_colours(count: int) -> Floats:
    """Colours from dark to light, for curves that differ in one parameter."""
    return colormaps["viridis"](np.linspace(0, 0.85, count))


def band(ax: Axes, x: ArrayLike, runs: Floats, colour: Any, label: str | None = None) -> None:
    """The mean over the first axis of `runs`, shaded to one standard deviation where there are several."""
    mean = runs.mean(axis=0)
    ax.plot(x, mean, color=colour, label=label)
    if len(runs) > 1:
        sd = runs.std(axis=0, ddof=1)
        ax.fill_between(x, mean - sd, mean + sd, color=colour, alpha=0.18, linewidth=0)


def dots(ax: Axes, x: ArrayLike, runs: Floats, colour: Any, **style: Any) -> None:
    """The mean over the first axis of `runs`, with bars of one standard error."""
    sem = runs.std(axis=0, ddof=1) / np.sqrt(len(runs))
    marks: dict[str, Any] = {
        "marker": "o",
        "markersize": 4,
        "linestyle": "",
        "elinewidth": 1,
        "markeredgewidth": 1,
    } | style
    ax.errorbar(x, runs.mean(axis=0), sem, color=colour, **marks)


def key(label: str, colour: Any = GREY, **style: Any) -> Line2D:
    """An entry for a legend that explains a kind of mark."""
    return Line2D([], [], color=colour, label=label, markersize=4, **style)


def sensitivity(
    alphas: Floats, alpha_tests: Sequence[float], success: Floats, title: str
) -> tuple[Figure, list[dict[str, Any]], list[str]]:
    """A panel of Figure 6, its rows and its findings, from attack success of shape (seeds, α_test, α)."""
    figure = Figure(figsize=(7, 4.2))
    ax = figure.subplots()
    means = success.mean(axis=0)
    rows, peaks = [], []
    for i, (alpha_test, colour) in enumerate(zip(alpha_tests, ordered_colours(len(alpha_tests)), strict=True)):
        band(ax, alphas, success[:, i], colour, rf"$\alpha_\mathrm{{test}}$ = {alpha_test:g}")
        best = means[i].argmax()
        ax.plot(alphas[best], means[i, best], "*", color=colour, markersize=13, markeredgecolor="white", zorder=3)
        peaks.append(f"{means[i, best]:.3f} at α = {alphas[best]:.2f} for α_test = {alpha_test:g}")
        for alpha, runs in zip(alphas, success[:, i].T, strict=True):
            sd = runs.std(ddof=1) if len(runs) > 1 else None
            rows.append({"alpha_test": alpha_test, "alpha": alpha, "mean": runs.mean(), "sd": sd})
    matched = [np.interp(a, alphas, mean, np.nan, np.nan) for a, mean in zip(alpha_tests, means, strict=True)]
    ax.plot(
        alpha_tests, matched, "o:", color="black", linewidth=1, markersize=4, label=r"$\alpha = \alpha_\mathrm{test}$"
    )
    ax.plot([], [], "*", color=GREY, markersize=9, label="Maximum")
    ax.set(xlabel=ALPHA, ylabel=LABELS["attack_success"], title=title)
    figure.legend(loc="outside right center")
    return figure, rows, [f"Mean attack success is highest at {'; '.join(peaks)}."]
