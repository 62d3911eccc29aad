"""Pictures of a prediction. Each function returns a matplotlib ``Figure``."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, PercentFormatter
from numpy.typing import ArrayLike

from backdoor_theory.errors import InputError
from backdoor_theory.results.solution import Solution
from backdoor_theory.style import BLUE, GREEN, GREY, RED, figure_style
from backdoor_theory.validation import Floats, numbers

RATES = ("attack_success", "clean_accuracy")
# The parameters come first, in the order in which they are tried as the axes of a map.
LABELS = {
    "kappa": r"features per sample $\kappa$",
    "n": "training samples $n$",
    "lam": r"penalty $\lambda$",
    "phi": r"poisoned share $\phi$",
    "alpha": r"training trigger strength $\alpha$",
    "alpha_test": r"test trigger strength $\alpha_\mathrm{test}$",
    "lean": "lean",
    "label_noise": "label noise",
    "positive": "share of class +1",
    "attack_success": "attack success",
    "clean_accuracy": "clean accuracy",
    "h_mu": r"benign alignment $h_\mu$",
    "h_v": "trigger alignment $h_v$",
    "sigma2": r"margin variance $\sigma^2$",
}
PARAMETERS = list(LABELS)[: list(LABELS).index("attack_success")]


def curves(
    solution: Solution,
    alpha_test: float | str | None = None,
    peaks: Mapping[str, Solution] | None = None,
    title: str | None = None,
) -> Figure:
    """Attack success, clean accuracy and h_v along the α of a one-dimensional `solution`.

    For a sample, a band shows two standard errors. `peaks` may map ``"attack_success"`` and ``"h_v"`` to results of
    `peak`, which are then marked.
    """
    columns = {name: column.astype(float) for name, column in solution.columns(alpha_test).items()}
    others = [columns[name] for name in PARAMETERS if name in columns and name != "alpha"]
    if len(solution.shape) != 1 or "alpha" not in columns or any(np.any(values != values[0]) for values in others):
        raise InputError("solution must run along one axis, on which only alpha varies")
    if np.asarray(alpha_test).ndim or any(top.shape for top in (peaks or {}).values()):
        raise InputError("alpha_test and each of the peaks must be a single value")
    order = np.argsort(columns["alpha"])
    alpha = columns["alpha"][order]
    panels = {
        "attack_success": (f"Attack success at a test trigger of {columns['alpha_test'][0]:g}", RED),
        "clean_accuracy": ("Clean accuracy", BLUE),
        "h_v": ("Trigger alignment $h_v$", GREEN),
    }
    with figure_style():
        figure = Figure(figsize=(10.5, 3.4))
        for axes, (name, (heading, colour)) in zip(figure.subplots(1, 3), panels.items(), strict=True):
            curve = columns[name][order]
            axes.plot(alpha, curve, color=colour, marker="o" if len(alpha) < 30 else "", markersize=3)
            axes.set(title=heading, xlabel=LABELS["alpha"], xscale=_scale(alpha))
            if name in RATES:
                axes.yaxis.set_major_formatter(PercentFormatter(1))
            if solution.geometry.sample:
                band = curve + np.outer([-2, 2], solution.uncertainty(name, alpha_test=alpha_test)[order])
                low, high = band.clip(0, 1) if name in RATES else band
                axes.fill_between(alpha, low, high, color=colour, alpha=0.15, linewidth=0, label="±2 standard errors")
                axes.legend(loc="lower right")
            top = (peaks or {}).get(name)
            if top is not None and top.interior and alpha[0] <= top.alpha <= alpha[-1]:
                point = float(top.alpha), float(top.columns(alpha_test)[name][0])
                axes.plot(*point, "o", color=colour, markersize=7, markeredgecolor="white")
                height = f"{point[1]:.0%}" if name in RATES else f"{point[1]:.3g}"
                text = rf"peak of {height} at $\alpha$ = {point[0]:.3g}"
                axes.annotate(text, point, (0, 8), textcoords="offset points", ha="center", color=GREY)
                axes.margins(y=0.12)
        if title:
            figure.suptitle(title, x=0.005, ha="left", fontsize=10, color=GREY, parse_math=False)
    return figure


def phase(
    solution: Solution,
    of: str | ArrayLike = "attack_success",
    *,
    x: str | tuple[str, ArrayLike] | None = None,
    y: str | tuple[str, ArrayLike] | None = None,
    alpha_test: ArrayLike | None = None,
    levels: Sequence[float] | None = None,
    title: str | None = None,
) -> Figure:
    """A map of one quantity over a two-dimensional `solution`, with contours. Points without a value are grey.

    :param of: the name of a quantity, such as ``"h_v"`` or the ``"alpha"`` of a peak, or an array of values.
    :param x: the parameter on the horizontal axis, by name or as ``(label, values)``. By default it is the one that
        varies along the solution's last axis. A mixture's own parameters must be given with their values.
    :param y: the same for the vertical axis, and the solution's first axis.
    :param levels: the values at which to draw contours.
    """
    shape = np.broadcast_shapes(solution.shape, np.asarray(alpha_test).shape)
    if len(shape) != 2 or min(shape) < 2:
        raise InputError(f"a map needs a grid of two parameters, one of them as a column; got shape {shape}")
    known = {name: column.astype(float).reshape(shape) for name, column in solution.columns(alpha_test).items()}
    name, values = _named("of", of if isinstance(of, str) else ("", of), known)
    (x_name, across), (y_name, up) = (
        _named(role, _varying(known, axis) if given is None else given, known)
        for role, given, axis in [("x", x, 1), ("y", y, 0)]
    )
    if name in ("alpha", "lam") and "interior" in known:  # an end of the range that was searched is no optimum
        values = np.where(known["interior"], values, np.nan)
    shown = np.ma.masked_invalid(values)
    if not shown.count():
        raise InputError("there is nothing to draw: no point has a finite value")
    low, high = shown.min(), shown.max()
    logarithmic = name not in RATES and high > 100 * low > 0
    ticks = (
        LogLocator(subs=(1, 3) if high < 1e4 * low else (1,)) if logarithmic else MaxNLocator(8, steps=[1, 2, 5, 10])
    )
    text = FuncFormatter(lambda value, _: f"{100 * value:g}%" if name in (*RATES, "phi") else f"{value:g}")
    with figure_style():
        figure = Figure(figsize=(6.2, 4.4))
        axes = figure.subplots()
        axes.set(xlabel=LABELS.get(x_name, x_name), xscale=_scale(across), facecolor="#dddddd")
        axes.set(ylabel=LABELS.get(y_name, y_name), yscale=_scale(up), title=title)
        axes.grid(False)
        norm = "log" if logarithmic else "linear"
        mesh = axes.pcolormesh(across, up, shown, shading="gouraud", norm=norm, rasterized=True)
        figure.colorbar(mesh, label=LABELS.get(name, name), format=text)
        if low < high:
            chosen = ticks.tick_values(low, high) if levels is None else np.sort(levels)
            lines = axes.contour(across, up, shown, chosen, colors="white", linewidths=0.9)
            for label in axes.clabel(lines, fmt=text, fontsize=8, colors="black"):
                label.set(path_effects=[withStroke(linewidth=2.5, foreground="white")], clip_on=False)
    return figure


def _named(role: str, given: str | tuple[str, ArrayLike], known: Mapping[str, Floats]) -> tuple[str, Floats]:
    """A name and its values on the grid. A vector runs along the axis that belongs to its role."""
    if isinstance(given, str) and given not in known:
        raise InputError(f"{role} must be one of {', '.join(known)}; got {given!r}")
    name, values = (given, known[given]) if isinstance(given, str) else (given[0], np.asarray(given[1], float))
    if role != "of":
        values = numbers(f"the axis {name}", values[:, None] if role == "y" and values.ndim == 1 else values)
    try:
        return name, np.broadcast_to(values, known["sigma2"].shape)
    except ValueError:
        raise InputError(f"{role} of shape {values.shape} does not fit a grid of {known['sigma2'].shape}") from None


def _varying(known: Mapping[str, Floats], axis: int) -> str:
    """The parameter that varies along `axis`, and only along it."""
    for name in PARAMETERS:
        grid = np.moveaxis(known.get(name, np.zeros((1, 1))), axis, 1)
        if np.any(grid != grid[:, :1]) and np.all(grid == grid[0]):
            return name
    raise InputError(f"no named parameter varies along axis {axis} alone; give {'yx'[axis]}=(label, values)")


def _scale(values: Floats) -> str:
    """Logarithmic, if the values are positive and are spaced more evenly that way."""
    values = np.unique(values[np.isfinite(values)])
    if len(values) < 3 or values[0] <= 0:
        return "linear"
    plain, logs = np.diff(values), np.diff(np.log(values))
    return "log" if logs.std() / logs.mean() < plain.std() / plain.mean() else "linear"
