"""The look that every figure of the project shares."""

from contextlib import AbstractContextManager

import matplotlib
from matplotlib.rcsetup import cycler

# The Okabe-Ito palette, which stays distinct under colour blindness.
PALETTE = ["#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#666666"]
BLUE, ORANGE, GREEN, RED, PURPLE, SKY, GREY = PALETTE


def figure_style() -> AbstractContextManager[None]:
    """Build and save a ``matplotlib.figure.Figure`` inside this context. It leaves the caller's settings alone."""
    return matplotlib.rc_context(
        {
            "axes.prop_cycle": cycler(color=PALETTE),
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.grid": True,
            "axes.axisbelow": True,
            "axes.titlelocation": "left",
            "axes.titlesize": 11,
            "figure.constrained_layout.use": True,
            "font.size": 10,
            "grid.color": "#ececec",
            "legend.frameon": False,
            "legend.fontsize": 9,
            "lines.linewidth": 1.8,
            "pdf.fonttype": 42,
            "savefig.dpi": 160,
        }
    )
