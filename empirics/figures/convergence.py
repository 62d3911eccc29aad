"""The gap between theory and training as p grows, at κ = 1/2."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, PercentFormatter

from backdoor_theory.style import BLUE, GREY, ORANGE
from empirics.agreement import BIAS
from empirics.experiment import Experiment, Result
from empirics.figures._drawing import dots, key
from empirics.figures._gaussian import Case, result, train_cases

LOSSES, TRAINED = {"squared": "o", "logistic": "s"}, [3.0]
QUANTITIES = {"h_mu": (r"$h_\mu$", BLUE), "h_v": ("$h_v$", ORANGE)}


def reproduce(experiment: Experiment) -> Result:
    doublings, work = {"smoke": (4, 80), "laptop": (7, 640), "paper": (8, 1280)}[experiment.scale]
    sizes, seeds = 10 * 2 ** np.arange(doublings), experiment.seeds(16)
    cases = [Case(loss, int(p), 2 * int(p), lam=0.1, phi=0.1) for loss in LOSSES for p in sizes]
    trained = train_cases(experiment, cases, TRAINED, seeds, repeats=[work // case.p for case in cases])

    figure = Figure(figsize=(10, 4))
    single, mean = figure.subplots(1, 2)
    slopes, offsets = [], iter([0.88, 0.96, 1.04, 1.13])  # so that the error bars do not hide each other
    for loss, marker in LOSSES.items():
        for quantity, (_, colour) in QUANTITIES.items():
            gaps = [
                runs[quantity] / case.theory(TRAINED)[quantity] - 1
                for case, runs in zip(cases, trained, strict=True)
                if case.loss == loss
            ]
            typical = [np.sqrt(np.mean(gap**2)) for gap in gaps]
            slopes.append(np.polyfit(np.log(sizes), np.log(typical), 1)[0])
            single.loglog(sizes, typical, color=colour, marker=marker, markersize=4, linewidth=1.2)
            for p, gap in zip(sizes * next(offsets), gaps, strict=True):
                dots(mean, [p], gap, colour, marker=marker)
    single.loglog(sizes, 0.7 / np.sqrt(sizes), "--", color=GREY, linewidth=1, label=r"$\propto p^{-1/2}$")
    single.set(xlabel="Dimension $p$", ylabel="Root mean square of the relative gap", title="One model")
    single.legend()
    grid = np.geomspace(0.8 * sizes[0], 1.2 * sizes[-1])
    allowance = BIAS / (2 * grid)
    limits = mean.get_ylim()
    mean.fill_between(grid, -allowance, allowance, color=GREY, alpha=0.12, linewidth=0, label=f"Allowance, {BIAS}/$n$")
    mean.axhline(0, color="black", linewidth=0.8)
    mean.set(
        xscale="log",
        ylim=limits,
        xlabel="Dimension $p$",
        ylabel="Relative gap",
        title="The mean of many, ± 1 standard error",
    )
    mean.legend()
    single.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    for ax in (single, mean):
        ax.set_xticks(sizes, labels=sizes)
        ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        ax.minorticks_off()
    keys = [key(label, colour) for label, colour in QUANTITIES.values()]
    keys += [key(loss.capitalize(), marker=marker, linestyle="") for loss, marker in LOSSES.items()]
    figure.legend(handles=keys, loc="outside right center")

    finding = f"One model's gap falls as a power of p between {min(slopes):.2f} and {max(slopes):.2f}."
    return result(figure, [finding], cases, trained, alpha=TRAINED, seeds=seeds, trainings_per_seed=f"{work}/p")
