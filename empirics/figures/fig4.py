"""Figure 4: a trigger along a direction of lower variance is learnt more strongly."""

import numpy as np
from matplotlib.figure import Figure

import backdoor_theory as bt
from backdoor_theory.style import BLUE, ORANGE
from empirics.experiment import Experiment, Result
from empirics.figures._drawing import ALPHA, LABELS, dots, ordered_colours
from empirics.figures._gaussian import Case, result, train_cases

VARIANCES, DRAWN = [0.2, 0.35, 0.5, 0.8, 1.0, 1.4, 1.8], [0.2, 0.35, 0.8, 1.8]
GRID, TRAINED = np.linspace(0, 8, 161), [4.0]
VARIANCE = r"Variance along the trigger $s_v^2$"


def reproduce(experiment: Experiment) -> Result:
    # Small models scatter more, so the smoke scale trains more of them.
    p, n, repeats = (60, 1000, 6) if experiment.scale == "smoke" else (300, 5000, 1)
    seeds = experiment.seeds(8)
    cases = {variance: Case(var_v=variance, p=p, n=n) for variance in VARIANCES}
    trained = train_cases(experiment, list(cases.values()), TRAINED, seeds, repeats)
    peaks = {variance: bt.peak(**case.problem) for variance, case in cases.items()}

    figure = Figure(figsize=(11, 3.6))
    left, middle, right = figure.subplots(1, 3)
    for variance, colour in zip(DRAWN, ordered_colours(len(DRAWN)), strict=True):
        left.plot(GRID, cases[variance].theory(GRID)["h_v"], color=colour, label=rf"$s_v^2$ = {variance:g}")
        left.plot(peaks[variance].alpha, peaks[variance].h_v, "o", color=colour)
    left.set(xlabel=ALPHA, ylabel=LABELS["h_v"], title="Theory, with its peaks")
    left.legend(loc="lower center", ncols=2)
    middle.plot(VARIANCES, [peak.h_v for peak in peaks.values()], "o-", color=BLUE)
    middle.set(xlabel=VARIANCE, ylabel=r"$\max_\alpha\, h_v$", title="Height of the peak")
    right.plot(VARIANCES, [case.theory(TRAINED)["h_v"] for case in cases.values()], color=BLUE, label="Theory")
    h_v = np.hstack([runs["h_v"] for runs in trained])
    dots(right, VARIANCES, h_v, ORANGE, label="Ridge, ± 1 standard error")
    right.set(xlabel=VARIANCE, ylabel=LABELS["h_v"], title=r"Trained at $\alpha$ = 4")
    right.legend()

    finding = (
        f"At α = 4 the trained h_v goes from {h_v[:, 0].mean():.4f} to {h_v[:, -1].mean():.4f} as the variance "
        f"along the trigger grows from {VARIANCES[0]} to {VARIANCES[-1]}."
    )
    tops = [
        {**vars(cases[s]), "quantity": "peak_h_v", "alpha": top.alpha, "theory": top.h_v} for s, top in peaks.items()
    ]
    curves = [row for variance in DRAWN for row in cases[variance].rows(GRID)]
    return result(figure, [finding], list(cases.values()), trained, [*tops, *curves], alpha=TRAINED, seeds=seeds)
