"""The accuracy dip: a stronger trigger first lowers clean accuracy, in the setting of Figure 4."""

import numpy as np
from matplotlib.figure import Figure

from backdoor_theory.validation import Floats
from empirics.experiment import Experiment, Result
from empirics.figures._drawing import ALPHA, dots, key, ordered_colours
from empirics.figures._gaussian import Case, result, train_cases

SAMPLES, LOSSES = [5000, 1000, 300], ["squared", "logistic"]
GRID, TRAINED = np.linspace(0, 16, 161), np.array([0, 1, 2, 3, 4, 6, 8, 12, 16])


def reproduce(experiment: Experiment) -> Result:
    shrink = 4 if experiment.scale == "smoke" else 1
    seeds = experiment.seeds(10 if experiment.scale == "smoke" else 40)
    cases = [Case(loss, 300 // shrink, n // shrink, var_v=1.8) for loss in LOSSES for n in SAMPLES]
    trained = train_cases(experiment, cases, TRAINED, seeds)

    figure = Figure(figsize=(10, 4))
    axes = dict(zip(LOSSES, figure.subplots(1, 2, sharey=True), strict=True))
    colours, findings = list(ordered_colours(len(SAMPLES))), []
    for case, runs, colour in zip(cases, trained, colours * 2, strict=True):
        ax = axes[case.loss]
        ax.plot(GRID, change(case.theory(GRID)["clean_accuracy"]), color=colour)
        dots(ax, TRAINED, change(runs["clean_accuracy"]), colour)
        if case.n == cases[0].n:
            predicted = change(case.theory(TRAINED)["clean_accuracy"])
            lowest = predicted.argmin()  # chosen by the theory, as the lowest of noisy means would be biased
            measured = change(runs["clean_accuracy"])[:, lowest]
            findings.append(
                f"With the {case.loss} loss and n = {case.n}, accuracy changes by {measured.mean():+.2f} ± "
                f"{measured.std(ddof=1) / np.sqrt(len(measured)):.2f} points from α = 0 to {TRAINED[lowest]}; "
                f"the theory gives {predicted[lowest]:+.2f}."
            )
    for loss, ax in axes.items():
        ax.axhline(0, color="black", linewidth=0.8)
        ax.set(xlabel=ALPHA, title=f"{loss.capitalize()} loss")
    axes["squared"].set_ylabel("Change in clean accuracy, in points")
    keys = [key(rf"$\kappa$ = {c.p / c.n:.2f}", colour, marker="o") for c, colour in zip(cases, colours, strict=False)]
    figure.legend(handles=keys, loc="outside right center", title="Lines: theory\nDots: trained")

    curves = [row for case in cases for row in case.rows(GRID)]
    return result(figure, findings, cases, trained, curves, alpha=TRAINED, seeds=seeds)


def change(accuracy: Floats) -> Floats:
    """The difference from α = 0, in percentage points."""
    return 100 * (accuracy - accuracy[..., :1])
