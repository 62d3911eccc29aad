"""Figure 3: alignments across aspect ratios κ = p/n, for C = I.

The paper gives neither λ nor φ nor ‖μ‖, and shows the theory alone. Here trained models are laid over it.
"""

import numpy as np
from matplotlib.figure import Figure

import backdoor_theory as bt
from empirics.experiment import Experiment, Result
from empirics.figures._drawing import ALPHA, LABELS, dots, key, ordered_colours
from empirics.figures._gaussian import Case, result, train_cases

SHAPES = [(1100, 1000), (1050, 1000), (1000, 2000), (1000, 5000)]
CHOSEN = {"lam": 0.1, "phi": 0.1, "var_mu": 1.0}
GRID, TRAINED = np.linspace(0, 30, 241), [0, 1, 2, 4, 7, 10, 15, 22, 30]
LINES = {"logistic": "-", "squared": "--"}


def reproduce(experiment: Experiment) -> Result:
    shrink = 5 if experiment.scale == "smoke" else 1
    seeds = experiment.seeds(16)
    cases = [Case(loss, p // shrink, n // shrink, **CHOSEN) for loss in LINES for p, n in SHAPES]
    trained = train_cases(experiment, cases, TRAINED, seeds)

    figure = Figure(figsize=(10, 4))
    axes = dict(zip(("h_v", "h_mu"), figure.subplots(1, 2), strict=True))
    colours = list(ordered_colours(len(SHAPES)))
    for case, runs, colour in zip(cases, trained, colours * 2, strict=True):
        theory = case.theory(GRID)
        for quantity, ax in axes.items():
            ax.plot(GRID, theory[quantity], LINES[case.loss], color=colour, linewidth=1.4)
            dots(ax, TRAINED, runs[quantity], colour, markerfacecolor="white" if case.loss == "squared" else colour)
            ax.set(xlabel=ALPHA, ylabel=LABELS[quantity])
    keys = [key(rf"$\kappa$ = {p / n:.2f}", colour) for (p, n), colour in zip(SHAPES, colours, strict=True)]
    keys += [key("Logistic", marker="o"), key("Squared", linestyle="--", marker="o", markerfacecolor="white")]
    figure.legend(handles=keys, loc="outside right center", title="Lines: theory\nDots: trained")

    peaks = [bt.peak(**case.problem).alpha for case in cases]
    rising = sum(bool((np.diff(case.theory(GRID)["h_mu"]) > 0).all()) for case in cases)
    finding = (
        f"In theory h_v peaks between α = {min(peaks):.2f} and {max(peaks):.2f}, and h_μ rises throughout on "
        f"{rising} of the {len(cases)} curves."
    )
    curves = [row for case in cases for row in case.rows(GRID)]
    return result(figure, [finding], cases, trained, curves, alpha=TRAINED, seeds=seeds, chosen=[*CHOSEN])
