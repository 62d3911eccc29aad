"""Statistics for the paper's three phenomena. Runs with one seed are paired, so each seed gives one value."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats


@dataclass(frozen=True)
class Estimate:
    """A mean over seeds, and the half-width of its 95% Student interval."""

    mean: float
    error: float

    @classmethod
    def of(cls, values: NDArray) -> "Estimate":
        return cls(values.mean(), stats.t.ppf(0.975, len(values) - 1) * values.std(ddof=1) / np.sqrt(len(values)))

    @property
    def sign(self) -> int:
        """+1 or −1 if the whole interval lies on that side of zero, and otherwise 0."""
        return int(np.sign(self.mean)) if abs(self.mean) > self.error else 0

    def __format__(self, spec: str) -> str:
        return f"{self.mean:{spec}} ± {self.error:{spec.lstrip('+')}}"


def slope(x: ArrayLike, curves: NDArray) -> Estimate:
    """The least-squares slope of `curves`, of shape (seeds, len(x))."""
    return Estimate.of(np.polyfit(np.asarray(x), curves.T, 1)[0])


def rise_and_fall(curves: NDArray) -> tuple[Estimate, Estimate]:
    """How far the highest inner point of `curves` lies above their first point, and above their last.

    Each seed is read where the other seeds are highest. Its own maximum would find a peak in pure noise.
    """
    inner = curves[:, 1:-1]
    top = inner[np.arange(len(inner)), (inner.sum(axis=0) - inner).argmax(axis=1)]
    return Estimate.of(top - curves[:, 0]), Estimate.of(top - curves[:, -1])


def rank_correlation(x: ArrayLike, curves: NDArray) -> Estimate:
    """Spearman's correlation of `curves` with `x`. Where either is flat, it counts as 0."""
    return Estimate.of(np.array([stats.spearmanr(x, c).statistic if np.ptp(x) and np.ptp(c) else 0.0 for c in curves]))
