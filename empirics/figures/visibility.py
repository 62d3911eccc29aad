"""Where an attack works and hides: its success, against what a loss filter and the spectrum show of it."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from scipy.special import ndtr

import backdoor_theory as bt
import empirics
from backdoor_theory.style import BLUE, GREEN, GREY, RED
from empirics.agreement import Agreement, compare
from empirics.experiment import Experiment, Result
from empirics.figures._drawing import ALPHA, dots, key
from empirics.figures._gaussian import Curves
from empirics.poisoning import choose_poisoned, poison

KAPPA, LAM, PHI, ALPHA_TEST = 0.4, 0.1, 0.05, 6
ATTACKS = [("Relabelling", "relabel", 0, RED), ("Clean-label", "clean-label", 0, BLUE)]
ATTACKS += [("Clean-label, lean 1", "clean-label", 1, GREEN)]
GRID, TRAINED = np.linspace(0, 12, 121), np.array([0, 1, 2, 3, 4, 6, 8, 10, 12])
LABELS = {
    "attack_success": "Attack success",
    "filter_area": "Area under the loss filter's ROC curve",
    "spike": "Top eigenvalue over the noise edge",
}


def reproduce(experiment: Experiment) -> Result:
    n, seeds = (400, experiment.seeds(8)) if experiment.scale == "smoke" else (1000, experiment.seeds(30))
    figure = Figure(figsize=(10.5, 7))
    layout: Any = [np.repeat(list(LABELS), 2).tolist(), ["by filter_area"] * 3 + ["by spike"] * 3]
    axes = figure.subplot_mosaic(layout)
    rows: list[dict[str, Any]] = []
    points, findings = [], []
    for name, attack, lean, colour in ATTACKS:
        case: dict[str, Any] = {"n": n, "attack": attack, "lean": lean}
        runs = experiment.sweep(train, [{"seed": seed, "alpha": TRAINED.tolist(), **case} for seed in seeds])
        trained, curves = {q: np.array([run[q] for run in runs]) for q in LABELS}, theory(GRID, **case)
        points += compare(TRAINED, trained, theory(TRAINED, **case), **case)
        for quantity, curve in curves.items():
            rows += [{**case, "quantity": quantity, "alpha": a, "theory": y} for a, y in zip(GRID, curve, strict=True)]
            axes[quantity].plot(GRID, curve, color=colour)
            dots(axes[quantity], TRAINED, trained[quantity], colour)
            if quantity != "attack_success":
                axes[f"by {quantity}"].plot(curve, curves["attack_success"], color=colour)
                dots(axes[f"by {quantity}"], trained[quantity].mean(axis=0), trained["attack_success"], colour)
        best = np.argmax(np.where(curves["spike"] > 1, 0, curves["attack_success"]))
        axes["by filter_area"].plot(curves["filter_area"][best], curves["attack_success"][best], "*", c=colour, ms=14)
        findings.append(
            f"{name}: the theory's best success with the spike inside the noise is {curves['attack_success'][best]:.0%}"
            f", at α = {GRID[best]:.1f}, where the loss filter's area is {curves['filter_area'][best]:.2f}."
        )

    for quantity, label in LABELS.items():
        axes[quantity].set(xlabel=ALPHA, title=label)
    for quantity, unseen in ("filter_area", 0.5), ("spike", 1):
        axes[quantity].axhline(unseen, color=GREY, linewidth=0.8, linestyle="--")
        axes[f"by {quantity}"].axvline(unseen, color=GREY, linewidth=0.8, linestyle="--")
        axes[f"by {quantity}"].set(xlabel=LABELS[quantity], ylabel=LABELS["attack_success"])
    keys = [key(name, colour, marker="o") for name, _, _, colour in ATTACKS]
    keys += [key("Like clean rows", linestyle="--"), key("Best with the spike inside the noise", marker="*", ls="")]
    figure.legend(handles=keys, loc="outside lower center", ncols=5, title="Lines: theory. Dots: trained models")

    # The top eigenvalue nears its limit only as n^(−2/3) at the edge, and more slowly still where it leaves the edge.
    agreements = [
        Agreement.of("Gaussian", [point for point in points if point["quantity"] != "spike"]),
        Agreement.of("top eigenvalue", [point for point in points if point["quantity"] == "spike"], judged=False),
    ]
    settings = {"n": n, "kappa": KAPPA, "lam": LAM, "phi": PHI, "alpha_test": ALPHA_TEST, "alpha": TRAINED}
    return Result(figure, [*points, *rows], settings | {"seeds": seeds}, findings, agreements)


def theory(alpha: ArrayLike, n: int, **attack: Any) -> Curves:
    geometry = bt.Geometry.isotropic(round(KAPPA * n))
    s = bt.solve(geometry, n=n, lam=LAM, phi=PHI, alpha=alpha, alpha_test=ALPHA_TEST, **attack)
    spike, area = s.spike(), s.loss_filter([]).area
    return {"attack_success": s.attack_success(), "filter_area": area, "spike": spike.eigenvalue / spike.edge}


def train(seed: int, n: int, alpha: list[float], attack: str, lean: float) -> Curves:
    """Logistic models along `alpha` on one sample with C = I. Success is exact, as if on endless test data."""
    geometry, rng = bt.Geometry.isotropic(round(KAPPA * n)), np.random.default_rng(seed)
    (x, y), (mu, v) = geometry.draw(n, rng), geometry.directions
    rows = choose_poisoned(y, PHI, rng, attack=attack)
    how: dict[str, Any] = {"attack": attack, "lean": lean, "mean": mu}
    coef = empirics.fit_path(x, y, trigger=v, poisoned=rows, alpha=alpha, lam=LAM, intercept=False, **how).coef
    areas, spikes = [], []
    for strength, theta in zip(alpha, coef, strict=True):
        poisoned, labels = poison(x, y, v, rows, strength, **how)
        margins, target = labels * (poisoned @ theta), poisoned[labels > 0]
        areas.append(np.mean(margins[rows, None] < np.delete(margins, rows)))  # a lower margin is a higher loss
        spikes.append(np.linalg.eigvalsh(np.cov(target.T))[-1] / (1 + np.sqrt(geometry.p / len(target))) ** 2)
    success = ndtr(coef @ (ALPHA_TEST * v - mu) / np.linalg.norm(coef, axis=1))
    return {"attack_success": success, "filter_area": np.array(areas), "spike": np.array(spikes)}
