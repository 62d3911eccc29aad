"""The order in which to solve scattered points, so that each one can start from a root near it."""

import numpy as np
from numpy.typing import NDArray

from backdoor_theory.solver.problem import Parameters

FEWEST_POINTS = 500  # Fewer lie too far apart for the order to matter.
MOST_PARAMETERS = 4  # With more, even the nearest point is too far off.
SAMPLE, TURNS = 64, 1 / 3  # A parameter is scattered if it changes direction at this share of so many first points.


def route(p: Parameters) -> NDArray[np.intp] | None:
    """A path through the points, or None if their own order is as good.

    All parameters but the last are cut into strips. The path follows the last along each strip, up and down in turn.
    """
    varying = [a for a in p.values() if a.size > 1]
    if not 0 < len(varying) <= MOST_PARAMETERS or any(a.shape != p.shape for a in varying):
        return None
    count = varying[0].size
    if count < FEWEST_POINTS or not any(_is_scattered(a.flat[:SAMPLE]) for a in varying):
        return None
    strips, strip = round(count ** (1 / len(varying))), np.zeros(count, np.intp)
    for values in varying[:-1]:
        strip = strip * strips + _ranks(values) * strips // count
    along = _ranks(varying[-1])
    return np.argsort(strip * count + np.where(strip % 2, count - 1 - along, along))


def _is_scattered(values: NDArray[np.float64]) -> bool:
    rising = values[1:] > values[:-1]
    return bool(np.mean(rising[1:] != rising[:-1]) > TURNS)


def _ranks(values: NDArray[np.float64]) -> NDArray[np.intp]:
    ranks = np.empty(values.size, np.intp)
    ranks[np.argsort(values, axis=None)] = np.arange(values.size)
    return ranks
