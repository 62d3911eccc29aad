"""Scores a group's measures with boosted decision trees. A score of 0 or more is an alarm.

``python -m benchmarks.fit_scan`` fits the trees to clean and poisoned real data, and writes ``trees.npz``. No score
rises with the clumping, so the score at a clumping of 0 is an upper bound.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backdoor_theory.validation import Floats
from empirics.scanning.evidence import Measures

PATH = Path(__file__).with_name("trees.npz")


@cache
def _trees() -> dict[str, NDArray[Any]]:
    """The nodes of all trees, one after another. A leaf is its own child on both sides."""
    with np.load(PATH) as file:
        return dict(file)


def score(measures: Sequence[Measures]) -> Floats:
    """For each group, the sum of the leaves that it reaches."""
    trees, values = _trees(), np.reshape(measures, (-1, len(Measures._fields)))
    nodes = np.tile(trees["roots"], (len(values), 1))
    for _ in range(trees["depth"]):
        below = np.take_along_axis(values, trees["measure"][nodes], axis=1) <= trees["threshold"][nodes]
        nodes = np.where(below, trees["left"][nodes], trees["right"][nodes])
    return trees["value"][nodes].sum(axis=1) + trees["offset"]
