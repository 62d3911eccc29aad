"""Figure 1: the three phenomena in ResNet-18, against the linear theory."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import backdoor_theory as bt
from backdoor_theory.style import BLUE, GREY
from backdoor_theory.validation import Floats
from empirics.experiment import Experiment, Result
from empirics.figures._drawing import ALPHA, LABELS, band
from empirics.figures._logistic import LAM, PHI
from empirics.figures._resnet import ALPHA_TEST, ALPHA_TESTS, ResNetStudy
from empirics.resnet.phenomena import Estimate, rank_correlation, reversed_pairs, rise_and_fall, slope, verdict

PROBE = ALPHA_TESTS.index(ALPHA_TEST)


def reproduce(experiment: Experiment) -> Result:
    study = ResNetStudy(experiment)
    runs = study.train(study.along_alpha, study.control, study.across_directions)
    accuracy, success = runs.measured(study.along_alpha)
    success = success[:, PROBE]
    by_direction = runs.measured(study.across_directions)[1][:, -1]
    control_accuracy, control_success = (values[..., 0] for values in runs.measured(study.control))

    geometry, alphas = study.linear.corrected(), np.linspace(0, study.alphas[-1], 61)
    strength = study.scale.eigenvector_alpha
    problem: dict[str, Any] = {"loss": "logistic", "n": study.linear.n, "lam": LAM, "phi": PHI, "intercept": False}
    theory = bt.solve(geometry, **problem, alpha=alphas)
    peak = bt.peak(geometry, of="attack_success", alpha_test=ALPHA_TEST, max_alpha=alphas[-1], **problem)
    # These triggers are eigenvectors of the very images that the models are trained on, as in the paper.
    attacked = [geometry.with_trigger(v.ravel(), check=False) for v in study.triggers[1:]]
    directions = [bt.solve(each, **problem, alpha=strength) for each in attacked]
    predicted = np.array([solution.attack_success(strength) for solution in directions])

    figure = Figure(figsize=(11.5, 4.1))
    left, middle, right = figure.subplots(1, 3)
    shift = accuracy[:, 0].mean() - theory.clean_accuracy[0]
    draw(left, study.alphas, accuracy, control_accuracy.mean(), alphas, theory.clean_accuracy + shift)
    draw(middle, study.alphas, success, control_success[:, PROBE].mean(), alphas, theory.attack_success(ALPHA_TEST))
    unpoisoned = control_success[:, len(ALPHA_TESTS) :].mean(axis=0)
    draw(right, study.variances, by_direction, unpoisoned, study.variances, predicted)
    left.set(xlabel=ALPHA, ylabel=LABELS["clean_accuracy"], title=f"Patch; theory shifted by {shift:+.3f}")
    middle.set(xlabel=ALPHA, title=rf"Patch, $\alpha_\mathrm{{test}}$ = {ALPHA_TEST}")
    title = rf"Eigenvectors, $\alpha = \alpha_\mathrm{{test}}$ = {strength:g}; {len(by_direction)} seeds"
    right.set(xlabel="Eigenvalue of $C$", xscale="log", title=title)
    for ax in middle, right:
        ax.set(ylabel=LABELS["attack_success"], ylim=(0, 1.02))
    figure.legend(*left.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.suptitle(study.caption, fontsize=11)

    solutions = [(0, theory[i], ALPHA_TEST) for i in range(len(alphas))]
    solutions += [(trigger, solution, strength) for trigger, solution in enumerate(directions, 1)]
    rows = [
        {"model": "theory", "phi": PHI, **runs.label(trigger), "alpha": s.alpha, "alpha_test": alpha_test}
        | {"clean_accuracy": s.clean_accuracy, "attack_success": s.attack_success(alpha_test)}
        for trigger, s, alpha_test in solutions
    ]
    findings = [
        accuracy_finding(study.alphas, accuracy, control_accuracy),
        peak_finding(study.alphas, success, control_success[:, PROBE]),
        direction_finding(study.variances, by_direction),
        ranking_finding(predicted, by_direction),
        f"The linear theory puts the highest attack success at α = {peak.alpha:.2f}; the seeds have theirs at "
        f"{', '.join(f'{alpha:.2f}' for alpha in study.alphas[success.argmax(axis=1)])}.",
        f"Each ± is a 95% interval over seeds. {runs.divergence}",
    ]
    settings = {**runs.settings, "eigenvalues": study.variances, "theory": problem}
    return Result(figure, runs.rows + rows, settings, findings)


def draw(ax: Axes, x: Floats, runs: Floats, control: Floats, theory_x: Floats, theory: Floats) -> None:
    band(ax, x, runs, BLUE, "Poisoned network, mean ± 1 sd")
    ax.plot(x, runs.mean(axis=0), "o", color=BLUE, markersize=3.5)
    ax.plot(x, np.broadcast_to(control, x.shape), ":", color=GREY, label="Unpoisoned network")
    ax.plot(theory_x, theory, "--", color="black", linewidth=1.2, label=f"Theory for logistic regression, λ = {LAM:g}")


def accuracy_finding(alphas: Floats, accuracy: Floats, control: Floats) -> str:
    trend = slope(alphas, accuracy)
    return (
        f"Clean accuracy rises with α: {verdict(trend)}. Its slope is {trend:+.4f}, from "
        f"{Estimate.of(accuracy[:, 0]):.3f} at α = 0 to {Estimate.of(accuracy[:, -1]):.3f} at α = {alphas[-1]:g}. "
        f"Without poison it is {Estimate.of(control):.3f}."
    )


def peak_finding(alphas: Floats, success: Floats, control: Floats) -> str:
    (rise, fall), best = rise_and_fall(success), success.mean(axis=0).argmax()
    return (
        f"Attack success peaks, then declines: {verdict(rise, fall)}. It rises by {rise:+.3f} to "
        f"its highest inner point, and falls by {fall:+.3f} from there to α = {alphas[-1]:g}. Its mean is highest, "
        f"{Estimate.of(success[:, best]):.3f}, at α = {alphas[best]:.2f}. "
        f"Without poison it is {Estimate.of(control):.3f}."
    )


def direction_finding(variances: Floats, success: Floats) -> str:
    correlation, best = rank_correlation(variances, success), success.mean(axis=0).argmax()
    return (
        f"Directions of low variance attack best: {verdict(-correlation)}. The rank correlation of attack "
        f"success with the eigenvalue is {correlation:+.2f}. The best of {len(variances)} directions is number "
        f"{best + 1} from the bottom, with {Estimate.of(success[:, best]):.3f}. The lowest has "
        f"{Estimate.of(success[:, 0]):.3f}, and the highest {Estimate.of(success[:, -1]):.3f}."
    )


def ranking_finding(predicted: Floats, success: Floats) -> str:
    correlation, gap = rank_correlation(predicted, success), np.abs(success.mean(axis=0) - predicted).mean()
    pairs = [f"number {j + 1} beats number {i + 1}" for i, j in reversed_pairs(predicted, success)]
    return (
        f"The linear theory ranks the directions as the networks do: {verdict(correlation)}. The rank correlation is "
        f"{correlation:+.2f}, and the mean gap in attack success is {gap:.2f}. "
        f"Pairs that the networks reliably reverse: {'; '.join(pairs) or 'none'}."
    )
