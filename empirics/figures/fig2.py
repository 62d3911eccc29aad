"""Figure 2: logistic regression on CIFAR-10 and on its Gaussian surrogate, against the theory."""

import numpy as np
from matplotlib.figure import Figure

from backdoor_theory.style import BLUE, ORANGE
from empirics.agreement import Agreement, compare
from empirics.experiment import Experiment, Result
from empirics.figures._drawing import ALPHA, LABELS, band
from empirics.figures._logistic import ALPHA_TESTS, ALPHAS, PHI, LogisticStudy, predict
from empirics.sweep import Run

ALPHA_TEST = 0.5
PAIRS = {
    "surrogate": ("surrogate", "plug-in"),
    "real/plug-in": ("real", "plug-in"),
    "real/corrected": ("real", "corrected"),
}


def reproduce(experiment: Experiment) -> Result:
    study = LogisticStudy(experiment)
    plug_in = study.plug_in()
    trained = {"real": study.real(), "surrogate": study.surrogate(plug_in, study.seeds, ALPHAS, PHI)}
    for runs in trained.values():
        runs["attack_success"] = runs["attack_success"][:, ALPHA_TESTS.index(ALPHA_TEST)]
    theories = {
        "plug-in": predict(plug_in, study.n, ALPHA_TEST),
        "corrected": predict(study.corrected(), study.n, ALPHA_TEST),
    }

    figure = Figure(figsize=(9, 6.6))
    axes = dict(zip(LABELS, figure.subplots(2, 2).flat, strict=True))
    for quantity, ax in axes.items():
        band(ax, ALPHAS, trained["real"][quantity], BLUE, "Real images")
        ax.plot(ALPHAS, theories["corrected"][quantity], ":", color="black", label="Corrected theory")
        band(ax, ALPHAS, trained["surrogate"][quantity], ORANGE, "Gaussian surrogate")
        ax.plot(ALPHAS, theories["plug-in"][quantity], "--", color="black", linewidth=1.2, label="The paper's theory")
        ax.set(xlabel=ALPHA, ylabel=LABELS[quantity])
    figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    in_sample = trained["real"]["h_mu_in_sample"].mean(axis=0)
    [marks] = axes["h_mu"].plot(ALPHAS, in_sample, "o", color=BLUE, markersize=3.5, markerfacecolor="white")
    axes["h_mu"].legend([marks], [r"Real, with the training set's $\hat\mu$"], loc="upper left")

    points = {
        (data, model): compare(ALPHAS, trained[data], theories[model], study.n, data=data, model=model)
        for data, model in PAIRS.values()
    }
    return Result(
        figure,
        [row for rows in points.values() for row in rows]
        + [
            {"data": "real", "quantity": "h_mu_in_sample", "alpha": a, "mean": h}
            for a, h in zip(ALPHAS, in_sample, strict=True)
        ],
        {**study.settings, "phi": PHI, "alpha": ALPHAS, "alpha_test": ALPHA_TEST, "seeds": study.seeds},
        [*describe(trained["real"]), *(gaps(data, trained[data], model, theories[model]) for data, model in points)],
        [Agreement.of(name, points[pair], judged=pair[0] == "surrogate") for name, pair in PAIRS.items()],
    )


def describe(real: Run) -> list[str]:
    accuracy, success = real["clean_accuracy"].mean(axis=0), real["attack_success"].mean(axis=0)
    low, top = accuracy.argmin(), success.argmax()
    drop = real["clean_accuracy"][:, 0] - real["clean_accuracy"][:, low]
    return [
        f"On real images, clean accuracy is {accuracy[0]:.4f} at α = 0 and {accuracy[-1]:.4f} at α = {ALPHAS[-1]:g}. "
        f"It is least at α = {ALPHAS[low]:.2f}, lower than at 0 by {drop.mean():.4f} ± "
        f"{drop.std(ddof=1) / np.sqrt(len(drop)):.4f}. Attack success is highest, {success[top]:.3f}, at "
        f"α = {ALPHAS[top]:.2f}.",
        f"At α = 0 the real h_μ is {real['h_mu'][:, 0].mean():.3f} with μ from held-out images, and "
        f"{real['h_mu_in_sample'][:, 0].mean():.3f} with μ from the training set.",
    ]


def gaps(data: str, trained: Run, model: str, theory: Run) -> str:
    sizes = (f"{np.abs(trained[name].mean(axis=0) - curve).mean():.4f} in {name}" for name, curve in theory.items())
    return f"The {model} theory misses the {data} data on average by {', '.join(sizes)}."
