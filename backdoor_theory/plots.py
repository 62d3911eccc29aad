"""Pictures of a prediction."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from backdoor_theory.arithmetic import floats
from backdoor_theory.errors import InputError
from backdoor_theory.results.solution import Solution
from backdoor_theory.style import BLUE, GREEN, GREY, RED, figure_style


def curves(
    solution: Solution, alpha_test: Any = 0.5, peaks: dict[str, Solution] | None = None, title: str | None = None
) -> Figure:
    """Attack success, clean accuracy and h_v along the α of a one-dimensional `solution`.

    `peaks` may map ``"attack_success"`` and ``"h_v"`` to results of `peak`, which are then marked.
    """
    others = (solution.n, solution.lam, solution.phi, solution.positive)
    if len(solution.shape) != 1 or any(np.any(values != values[0]) for values in others):
        raise InputError("solution must run along one axis, on which only alpha varies")
    if np.ndim(alpha_test) or any(top.shape for top in (peaks or {}).values()):
        raise InputError("alpha_test and each of the peaks must be a single value")
    columns = {name: column.astype(float) for name, column in solution.columns(alpha_test).items()}
    order = np.argsort(columns["alpha"])
    alpha = columns["alpha"][order]
    finite = alpha[np.isfinite(alpha)]
    panels = {
        "attack_success": (f"Attack success at a test trigger of {float(floats(alpha_test)):g}", RED),
        "clean_accuracy": ("Clean accuracy", BLUE),
        "h_v": ("Trigger alignment $h_v$", GREEN),
    }
    with figure_style():
        figure = Figure(figsize=(10.5, 3.4))
        for axes, (name, (heading, colour)) in zip(figure.subplots(1, 3), panels.items(), strict=True):
            axes.plot(alpha, columns[name][order], color=colour, marker="o" if len(alpha) < 30 else "", markersize=3)
            axes.set(title=heading, xlabel=r"training trigger strength $\alpha$")
            if len(finite) and finite[-1] > 300 * finite[0] > 0:
                axes.set_xscale("log")
            if name != "h_v":
                axes.yaxis.set_major_formatter(PercentFormatter(1))
            top = (peaks or {}).get(name)
            if top is not None and top.interior and alpha[0] <= top.alpha <= alpha[-1]:
                point = float(top.alpha), float(top.columns(alpha_test)[name][0])
                axes.plot(*point, "o", color=colour, markersize=7, markeredgecolor="white")
                label = f"{point[1]:.3g}" if name == "h_v" else f"{point[1]:.0%}"
                text = rf"peak of {label} at $\alpha$ = {point[0]:.3g}"
                axes.annotate(text, point, (0, 8), textcoords="offset points", ha="center", color=GREY)
                axes.margins(y=0.12)
        if title:
            figure.suptitle(title, x=0.005, ha="left", fontsize=10, color=GREY, parse_math=False)
    return figure
