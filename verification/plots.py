"""The figures of the derivations and counterexamples. ``python -m verification.plots FOLDER`` writes them."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import backdoor_theory as bt
from backdoor_theory.style import BLUE, GREY, ORANGE, figure_style
from verification import cases
from verification.trained import QUANTITIES, predicted, trained


def _level(axes: Axes, height: float, label: str, color: str = GREY) -> None:
    axes.axhline(height, color=color, linestyle="--", linewidth=1, label=label)


def accuracy(left: Axes, right: Axes) -> None:
    alphas = np.linspace(0, 20, 201)
    for axes, case, loss, title in [
        (left, cases.FIGURE_4, "squared", "Squared loss: a dip, then a gain"),
        (right, cases.SKEW_MEAN, "logistic", "Logistic loss: a net loss"),
    ]:
        curve = case.solve(loss=loss, alpha=alphas).clean_accuracy
        axes.plot(alphas, curve)
        _level(axes, curve[0], "α = 0")
        _level(axes, case.solve(loss=loss, alpha=np.inf).clean_accuracy, "α = ∞", ORANGE)
        axes.set(title=title, xlabel="α", ylabel="clean accuracy")


def ordering(left: Axes, right: Axes) -> None:
    alphas = np.geomspace(8, 1000, 120)
    for axes, loss in [(left, "logistic"), (right, "exponential")]:
        model = replace(cases.NOISY_TRIGGER, loss=loss)
        axes.semilogx(alphas, model.solve(alpha=alphas).h_mu, label="μ'θ(α)")
        _level(axes, model.benign().h_mu, "benign value")
        axes.set(title=f"{loss.capitalize()} loss", xlabel="α", ylabel="$h_\\mu$")


def peaks(left: Axes, right: Axes) -> None:
    alphas, model = np.linspace(0, 8, 161), cases.PLANE
    solution = model.solve(alpha=alphas)
    left.set_title("Trigger projection")
    right.set_title("Attack success peaks earlier")
    for axes, curve, label in [(left, solution.h_v, "$h_v$"), (right, solution.attack_success(0.5), "attack success")]:
        axes.plot(alphas, curve, color=GREY)
        for of, color, name in [("h_v", BLUE, "$h_v$"), ("attack_success", ORANGE, "attack success")]:
            axes.axvline(model.peak(of=of).alpha, color=color, linewidth=1, label=f"peak of {name}")
        axes.set(xlabel="α", ylabel=label)


def best_trigger(left: Axes, right: Axes) -> None:
    def solved(case: cases.Model, alpha: Any, *trigger: float) -> "bt.Solution":
        return replace(case, trigger=trigger).solve(alpha=alpha)

    degrees, alphas = np.linspace(0, 90, 46), np.linspace(0, 8, 161)
    turned = [solved(cases.FLAT_PLANE, 1, np.sin(angle), np.cos(angle)).h_v for angle in np.radians(degrees)]
    left.plot(degrees, turned)
    _level(left, turned[0], "minimum eigenvector")
    left.set(title="Turning the trigger toward μ raises $h_v$", xlabel="angle in degrees", ylabel="$h_v$ at α = 1")
    for trigger, label in [((0, 1, 0), "variance 1/4"), ((0, 0, 1), "variance 4")]:
        right.plot(alphas, solved(cases.THREE_AXES, alphas, *trigger).attack_success(0.5), label=label)
    right.set(title="Below 50%, a noisy direction can win", xlabel="α", ylabel="attack success")


def monotone(left: Axes, right: Axes) -> None:
    alphas = np.linspace(0, 20, 201)
    for axes, sign, title in [(left, 1, "v = (3/5, 4/5)"), (right, -1, "v = (−3/5, 4/5)")]:
        for trigger, label in [((3 * sign, 4), "tilted trigger"), ((0, 1), "orthogonal trigger")]:
            model = replace(cases.PLANE, trigger=trigger)
            axes.plot(alphas, model.solve(alpha=alphas).h_mu, label=label)
        axes.set(title=title, xlabel="α", ylabel="$h_\\mu$")


def hypotheses(left: Axes, right: Axes) -> None:
    means, alphas = np.linspace(0, 8, 81), np.linspace(0, 10, 101)
    left.plot(means, 1 + np.exp(0.5 - means), label="$L(t) = 1 + e^{-t}$")
    _level(left, 0, "limit as printed")
    left.set(title="Lemma 13 without inf L = 0", xlabel="n", ylabel="E L(X), for X ~ N(n, 1)")
    right.plot(alphas, -cases.PLANE.solve(alpha=alphas).h_v, label="$L(t) = (1 + t)^2/2$")
    right.set(title="Proposition 6 without Assumption 3", xlabel="α", ylabel="$h_v$")


def projections(left: Axes, right: Axes) -> None:
    alphas = np.linspace(0, 20, 201)
    for trigger, label in [((0, 1), "μ'v = 0"), ((3, 4), "μ'v = 3/5"), ((-3, 4), "μ'v = −3/5")]:
        model = replace(cases.EXAMPLE, trigger=trigger)
        solution, peak = model.solve(alpha=alphas), model.peak()
        (line,) = left.plot(alphas, solution.h_v, label=label)
        left.plot(peak.alpha, peak.h_v, "o", color=line.get_color())
        right.plot(alphas, solution.h_mu)
    left.set(title="The trigger projection and its peak", xlabel="α", ylabel="$h_v$")
    right.set(title="The benign projection", xlabel="α", ylabel="$h_\\mu$")


def decay(left: Axes, right: Axes) -> None:
    alphas = np.geomspace(0.3, 1e4, 120)
    for loss in ("logistic", "exponential", "squared"):
        solution = cases.EXAMPLE.solve(loss=loss, alpha=alphas)
        left.loglog(alphas, solution.h_v, label=loss)
        right.semilogx(alphas, alphas * solution.h_v - solution.h_mu, label=loss)
    left.set(title="The trigger projection decays", xlabel="α", ylabel="$h_v$")
    right.set(title="The mean margin of the poison", xlabel="α", ylabel="$M_2$")


def _compare(axes: Axes, name: str, attack: str, places: Any, setting: Callable[[Any], Any], label: str) -> None:
    """Draw a formula at `places`, and trained models at every fifth. `setting` gives the attack at each place."""
    (line,) = axes.plot(places, [predicted(name, attack, **setting(place)) for place in places], label=label)
    runs = np.array([trained(attack, **setting(place))[:, QUANTITIES.index(name)] for place in places[::5]])
    axes.errorbar(places[::5], runs.mean(axis=1), runs.std(axis=1, ddof=1), fmt="o", ms=4, color=line.get_color())


def clean_label(left: Axes, right: Axes) -> None:
    for axes, name, label in [(left, "h-v", "$h_v$"), (right, "attack-success", "attack success")]:
        for attack in ("relabel", "clean-label"):
            _compare(axes, name, attack, np.arange(41) * 0.4, lambda a: {"phi": 0.1, "alpha": a}, attack)
        axes.set(xlabel="α", ylabel=label)


def leaning(left: Axes, right: Axes) -> None:
    def at_the_peak(lean: float) -> dict[str, float]:
        return {"phi": 0.1, "lean": lean, "alpha": predicted("alpha-star", "leaning", phi=0.1, lean=lean) ** 0.5}

    def scaled(lean: float, phi: float) -> dict[str, float]:
        return {"phi": phi, "alpha": 2 / phi**0.5, "lean": lean / phi**0.5}

    _compare(left, "h-v", "leaning", np.arange(41.0), at_the_peak, "φ = 0.1, at the best α")
    left.axvline(8, color=GREY, linestyle="--", linewidth=1, label="(1 − 2φ)/φ")
    left.set(xlabel="ℓ", ylabel="$h_v$")
    shares = np.geomspace(1e-3, 1e-1, 21)
    for lean, label in [(5, "ℓ = 5/√φ"), (0, "no lean")]:
        _compare(right, "attack-success", "leaning", shares, partial(scaled, lean), label)
    right.set(xscale="log", xlabel="φ, with α = 2/√φ", ylabel="attack success")


#: The drawings by the prefix of their files.
DRAWINGS = {
    "errors": [accuracy, ordering, peaks, best_trigger, monotone, hypotheses],
    "theory": [projections, decay, clean_label, leaning],
}


def save(folder: Path) -> None:
    """Write one figure of two panels for each drawing."""
    folder.mkdir(parents=True, exist_ok=True)
    for prefix, draw in ((prefix, draw) for prefix, drawings in DRAWINGS.items() for draw in drawings):
        with figure_style():
            figure = Figure(figsize=(8, 3))
            draw(*figure.subplots(1, 2))
            for axes in figure.axes:
                if axes.get_legend_handles_labels()[0]:
                    axes.legend()
            figure.savefig(folder / f"{prefix}-{draw.__name__.replace('_', '-')}.png")


if __name__ == "__main__":
    save(Path(sys.argv[1]))
