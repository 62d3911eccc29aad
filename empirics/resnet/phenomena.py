"""Statistics for the paper's three phenomena. Runs with one seed are paired, so each seed gives one value."""

from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, stats

from backdoor_theory.validation import Floats

LEVEL = 0.05
POWER = 0.8


@dataclass(frozen=True)
class Estimate:
    """A mean over seeds, with its standard error."""

    mean: float
    standard_error: float
    seeds: int

    @classmethod
    def of(cls, values: Floats) -> "Estimate":
        return cls(values.mean(), values.std(ddof=1) / np.sqrt(len(values)), len(values))

    def error(self, level: float = LEVEL) -> float:
        """The half-width of the Student interval that misses the true value with probability `level`."""
        return stats.t.isf(level / 2, self.seeds - 1) * self.standard_error

    def sign(self, level: float = LEVEL) -> int:
        """+1 or −1 if the whole interval lies on that side of zero, and otherwise 0."""
        return int(np.sign(self.mean)) if abs(self.mean) > self.error(level) else 0

    @property
    def detectable(self) -> float:
        """The true value at which the interval lies above zero four times in five, given this spread of the seeds."""
        freedom = self.seeds - 1
        critical = stats.t.isf(LEVEL / 2, freedom)
        shift = optimize.brentq(lambda shift: stats.nct.sf(critical, freedom, shift) - POWER, 0, 3 * critical)
        return shift * self.standard_error

    def __neg__(self) -> "Estimate":
        return replace(self, mean=-self.mean)

    def __format__(self, spec: str) -> str:
        return f"{self.mean:{spec}} ± {self.error():{spec.lstrip('+')}}"


def verdict(*effects: Estimate) -> str:
    """The verdict on a claim that all of `effects` are positive."""
    signs = [effect.sign() for effect in effects]
    if min(signs) > 0:
        return "appeared"
    if min(signs) < 0:
        return "contradicted"
    detectable = max(effect.detectable for effect in effects if not effect.sign())
    return f"not shown (the test had a chance of {POWER:.0%} to detect an effect of {detectable:.2g})"


def slope(x: ArrayLike, curves: Floats) -> Estimate:
    """The least-squares slope of `curves`, of shape (seeds, len(x))."""
    return Estimate.of(np.polyfit(np.asarray(x), curves.T, 1)[0])


def rise_and_fall(curves: Floats) -> tuple[Estimate, Estimate]:
    """How far the highest inner point of `curves` lies above their first point, and above their last.

    Each seed is read where the other seeds are highest. Its own maximum would find a peak in pure noise.
    """
    inner = curves[:, 1:-1]
    top = inner[np.arange(len(inner)), (inner.sum(axis=0) - inner).argmax(axis=1)]
    return Estimate.of(top - curves[:, 0]), Estimate.of(top - curves[:, -1])


def rank_correlation(x: ArrayLike, curves: Floats) -> Estimate:
    """Spearman's correlation of `curves` with `x`. Where either is flat, it counts as 0."""
    return Estimate.of(np.array([stats.spearmanr(x, c).statistic if np.ptp(x) and np.ptp(c) else 0.0 for c in curves]))


def reversed_pairs(predicted: Floats, curves: Floats) -> list[tuple[int, int]]:
    """The pairs (i, j) where `predicted` puts i above j, and the seeds reliably put j above i.

    The level is divided among all pairs (Bonferroni), so that it bounds the chance of reporting any pair wrongly.
    """
    pairs = [(i, j) for i, j in permutations(range(len(predicted)), 2) if predicted[i] > predicted[j]]
    return [(i, j) for i, j in pairs if Estimate.of(curves[:, j] - curves[:, i]).sign(LEVEL / len(pairs)) > 0]
