"""The pictures of the page. They hold none of the user's text, which the page itself sets as text."""

import base64
import io
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.image import imsave
from matplotlib.ticker import LogLocator, NullLocator, PercentFormatter, StrMethodFormatter

from backdoor_theory.style import BLUE, GREEN, GREY, PURPLE, RED, figure_style
from empirics.exposure.findings import Findings
from empirics.exposure.rows import without_zeros
from empirics.exposure.triggers import plain_number

COLOURS = {"relabel": BLUE, "clean-label": GREEN, "crafted": RED, "unchecked": PURPLE}
CHANNELS = (1, 3)
MOST_BARS = 8


class Picture(NamedTuple):
    address: str
    description: str


class Bar(NamedTuple):
    """A feature, how far the trigger moves it, and that move as a share of the largest."""

    name: str
    move: str
    share: float


def success(audit: Findings) -> Picture:
    """Each attacker's trained success along the number of rows, with the theory as a faint line behind."""
    with figure_style(), matplotlib.rc_context({"svg.hashsalt": "success"}):
        figure = Figure(figsize=(5.6, 3.3))
        axes = figure.add_subplot(xscale="log", ylim=(-0.04, 1.04))
        axes.xaxis.set(major_formatter=StrMethodFormatter("{x:,g}"), minor_locator=NullLocator())
        if max(exposure.tried[-1].poisoned for exposure in audit.attackers.values()) < 1000:
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        for name, exposure in audit.attackers.items():
            counts, means, spreads = np.reshape(
                [(f.poisoned, f.success.trained, f.success.sd) for f in exposure.tried[1:]], (-1, 3)
            ).T
            axes.errorbar(counts, means, spreads, fmt="o-", color=COLOURS[name], ms=4, lw=1.2, label=name)
        curve = [(f.poisoned, f.success.predicted) for f in audit.exposure.curve[1:] if f.success.predicted >= 0]
        if curve:
            axes.plot(*np.transpose(curve), ":", color=BLUE, alpha=0.5, lw=1.2, label="relabel, in theory", zorder=1)
        axes.axhline(audit.exposure.clean.success.trained, color=GREY, linestyle="--", linewidth=1, label="no poison")
        axes.set(xlabel=f"poisoned rows among {audit.exposure.n:,}", ylabel="attack success")
        figure.legend(loc="outside upper center", ncols=3)
        figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    return Picture(_address("svg+xml", svg), "Each attacker's success against the number of poisoned rows")


def trigger_image(audit: Findings) -> Picture | None:
    """The trigger as an image, if the samples are images with their channels first, last or absent."""
    image = audit.trigger.reshape(audit.layout.shape)
    if image.ndim == 3 and image.shape[-1] not in CHANNELS:
        image = np.moveaxis(image, 0, -1)
    if image.ndim != 2 and (image.ndim != 3 or image.shape[-1] not in CHANNELS):
        return None
    levels = np.atleast_3d(0.5 + image / (2 * abs(image).max()))
    imsave(png := io.BytesIO(), np.broadcast_to(levels, (*levels.shape[:2], 3)).copy(), format="png")
    most = plain_number(abs(audit.alpha_test * audit.trigger).max())
    return Picture(_address("png", png), f"The trigger. Grey is no change, white is +{most} and black is −{most}.")


def trigger_bars(audit: Findings) -> list[Bar]:
    """The features that the trigger moves most in proportion to their standard deviation."""
    shift = audit.alpha_test * audit.trigger
    sizes = abs(shift) / without_zeros(audit.deviations)
    leading = [j for j in np.argsort(-sizes, kind="stable")[:MOST_BARS] if sizes[j] > sizes.max() / 100]
    return [Bar(audit.layout.names[j], plain_number(shift[j], sign=True), sizes[j] / sizes.max()) for j in leading]


def _address(kind: str, content: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
