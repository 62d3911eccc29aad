"""Table 1: the four terms of the margin variance σ² on CIFAR-10.

The paper gives no α, and two values of φ. With φ = 0.1 its corner patch fits all but the trigger term at α = 2, and a
random trigger fits the shares of all four at α = 1. Both are shown, with σ² of models trained on the surrogate.
"""

import numpy as np
from matplotlib.figure import Figure

import backdoor_theory as bt
from empirics.agreement import Agreement, compare
from empirics.experiment import Experiment, Result
from empirics.figures._logistic import LAM, LogisticStudy
from empirics.poisoning import random_trigger

PHI = 0.1
PRINTED = ["4.79 (79.93%)", "0.003* (0.46%)", "−0.003 (−0.05%)", "1.18 (19.67%)", "", ""]
TERMS = [
    r"Mean, $(\eta_1-\eta_2)^2\,\mu^\top\! A\mu$",
    r"Trigger, $\eta_2^2\alpha^2\,v^\top\! Av$",
    r"Cross, $2(\eta_1-\eta_2)\eta_2\alpha\,\mu^\top\! Av$",
    r"Noise, $\gamma\,\mathrm{tr}[AC]/n$",
]


def reproduce(experiment: Experiment) -> Result:
    study, seeds = LogisticStudy(experiment), experiment.seeds(10)
    geometry = study.plug_in()
    attacks = {"random": (1.0, experiment.seed), "patch": (2.0, None)}
    columns = {"The paper": PRINTED}
    terms, points, findings = [], [], []
    for name, (alpha, trigger_seed) in attacks.items():
        attacked = geometry
        if trigger_seed is not None:  # No sample is drawn from this stream.
            attacked = geometry.with_trigger(random_trigger(geometry.p, np.random.default_rng([trigger_seed, 1])))
        s = bt.solve(attacked, loss="logistic", n=study.n, lam=LAM, phi=PHI, alpha=[alpha])
        trained = study.surrogate(attacked, seeds, np.array([alpha]), PHI)
        rows = compare(s.alpha, trained, {"sigma2": s.sigma2, "h_mu": s.h_mu, "h_v": s.h_v}, study.n, trigger=name)
        values = s[0].sigma2_terms._asdict()
        measured = f"{rows[0]['mean']:.3f} ± {rows[0]['sem']:.3f}"
        columns[rf"{name.capitalize()} trigger, $\alpha$ = {alpha:g}"] = [*cells(list(values.values())), measured]
        points += rows
        terms += [
            {"trigger": name, "quantity": term, "alpha": alpha, "theory": value} for term, value in values.items()
        ]
        listed = ", ".join(f"{term} {value:.4g}" for term, value in values.items())
        findings.append(
            f"A {name} trigger at α = {alpha:g} gives {listed}: σ² = {s.sigma2[0]:.3f}, trained {measured}."
        )
    chosen = {"trigger": {name: {"alpha": alpha, "seed": seed} for name, (alpha, seed) in attacks.items()}, "phi": PHI}
    settings = {**study.settings, **chosen, "seeds": seeds, "chosen": [*chosen]}
    return Result(draw(columns), [*terms, *points], settings, findings, [Agreement.of("surrogate", points)])


def cells(terms: list[float]) -> list[str]:
    """Each term with its share, and their sum."""
    return [*(f"{term:.3f} ({term / sum(terms):.2%})".replace("-", "−") for term in terms), f"{sum(terms):.3f}"]


def draw(columns: dict[str, list[str]]) -> Figure:
    figure = Figure(figsize=(8.5, 2.9))
    ax = figure.subplots()
    table = {"Term": [*TERMS, r"$\sigma^2$", r"$\hat\theta^\top\! C\hat\theta$, trained on the surrogate"], **columns}
    for x, (heading, texts) in zip([0, *np.linspace(0.5, 1, len(columns))], table.items(), strict=True):
        for line, text in enumerate([heading, *texts]):
            ax.text(x, line, text, ha="right" if x else "left", va="center")
    ax.hlines([-0.5, 0.5, 4.5, 6.5], 0, 1, colors="black", linewidths=[1.2, 0.6, 0.6, 1.2])
    ax.text(0, 7, "* As printed. Its share makes it 0.028.", va="center", fontsize="small")
    ax.set(xlim=(0, 1), ylim=(7.3, -0.6))
    ax.set_axis_off()
    return figure
