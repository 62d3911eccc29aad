"""Figure 5: the effect of the poisoning fraction φ under the squared loss.

The paper does not give the data's parameters. Here they are p, n and λ of Figure 4, with C = I.
"""

import numpy as np
from matplotlib.figure import Figure

from empirics.experiment import Experiment, Result
from empirics.figures._drawing import ALPHA, LABELS, dots, key, ordered_colours
from empirics.figures._gaussian import Case, result, train_cases

FRACTIONS = [0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5]
CHOSEN = ["p", "n", "lam", "var_mu", "var_v"]
GRID, TRAINED = np.linspace(0, 10, 101), np.linspace(0, 10, 21)


def reproduce(experiment: Experiment) -> Result:
    p, n = (60, 1000) if experiment.scale == "smoke" else (300, 5000)
    seeds = experiment.seeds(16)
    cases = [Case(phi=phi, var_mu=1.0, p=p, n=n) for phi in FRACTIONS]
    trained = train_cases(experiment, cases, TRAINED, seeds)

    figure = Figure(figsize=(10, 4))
    axes = dict(zip(("h_v", "h_mu"), figure.subplots(1, 2), strict=True))
    keys = []
    for case, runs, colour in zip(cases, trained, ordered_colours(len(cases)), strict=True):
        theory = case.theory(GRID)
        for quantity, ax in axes.items():
            ax.plot(GRID, theory[quantity], color=colour, linewidth=1.4)
            dots(ax, TRAINED, runs[quantity], colour, markersize=3)
            ax.set(xlabel=ALPHA, ylabel=LABELS[quantity])
        keys.append(key(rf"$\phi$ = {case.phi:g}", colour, marker="o"))
    figure.legend(handles=keys, loc="outside right center", title="Lines: theory\nDots: trained")

    best = np.array(FRACTIONS)[np.argmax([runs["h_v"].mean(axis=0) for runs in trained], axis=0)]
    falling = (np.diff([runs["h_mu"].mean(axis=0) for runs in trained], axis=0) < 0).all(axis=0)
    finding = (
        f"The trained h_v is largest for φ = {best[1]:g} at α = {TRAINED[1]:g}, and for φ = {best[-1]:g} at "
        f"α = {TRAINED[-1]:g}. The trained h_μ falls with φ at {falling.sum()} of the {len(TRAINED)} strengths."
    )
    curves = [row for case in cases for row in case.rows(GRID)]
    return result(figure, [finding], cases, trained, curves, alpha=TRAINED, seeds=seeds, chosen=CHOSEN)
