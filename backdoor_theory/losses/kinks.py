"""What the solver knows of a loss that is made of pieces: where they meet, and which of them are at most quadratic."""

from typing import NamedTuple, SupportsFloat


class Kink(NamedTuple):
    """A place where a loss changes its formula, and the slope L′ on either side. All three are exact numbers."""

    at: SupportsFloat
    before: SupportsFloat
    after: SupportsFloat


class Line(NamedTuple):
    """L′(t) = slope + curvature·t, in exact numbers, on a piece where the loss is at most quadratic."""

    slope: SupportsFloat
    curvature: SupportsFloat
