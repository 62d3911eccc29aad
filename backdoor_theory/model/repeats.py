"""Finds the rows of a sample that are copies. A copy is no new draw, so the correction for noise must not count it."""

import numpy as np
from numpy.typing import NDArray

#: Equal rows are a coincidence if shuffling each column gives this share as many, or if this share differ in label.
COINCIDENCE = 0.1
#: Near copies are sought in a random projection with this many axes, within this share of the sample's radius.
AXES, NEAR = 8, 0.04
#: They count as copies only if fewer than the share CROWDED of the other rows have a neighbour within FAR.
FAR, CROWDED = 0.12, 0.05


def originals(x: NDArray[np.floating], target: NDArray[np.bool_]) -> NDArray[np.intp]:
    """The positions of the rows that are not copies, or near copies, of an earlier row."""
    first = _first_equal(x)
    rows = np.unique(first)
    if repeated := len(x) - len(rows):
        by_chance = len(x) - len(np.unique(_first_equal(np.random.default_rng(0).permuted(x, axis=0))))
        if max(by_chance, np.sum(target != target[first])) > COINCIDENCE * repeated:
            return np.arange(len(x))
    spread = np.ptp(x, axis=0)
    axes = np.random.default_rng(0).normal(size=(x.shape[1], AXES)) / np.where(spread > 0, spread, np.inf)[:, None]
    return rows[_apart((x @ axes)[rows])]


def _first_equal(x: NDArray[np.floating]) -> NDArray[np.intp]:
    """For each row, the position of the first row that equals it."""
    seen: dict[int, int] = {}
    return np.array([seen.setdefault(hash(row.tobytes()), i) for i, row in enumerate(x)])


def _apart(points: NDArray[np.floating]) -> NDArray[np.bool_]:
    """Which points are not very near an earlier one. Where points are dense everywhere, all of them count."""
    from scipy.spatial import KDTree

    keep, tree, radius = np.ones(len(points), bool), KDTree(points), np.linalg.norm(points.std(axis=0))
    for row in np.flatnonzero(tree.query(points, 2, distance_upper_bound=NEAR * radius)[0][:, 1] < np.inf):
        if keep[row]:
            keep[tree.query_ball_point(points[row], NEAR * radius)] = False
            keep[row] = True
    if keep.all():
        return keep
    gaps = KDTree(points[keep]).query(points[keep], 2, distance_upper_bound=FAR * radius)[0][:, 1]
    return keep | (np.mean(gaps < np.inf) > CROWDED)
