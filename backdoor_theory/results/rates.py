"""From the root of Theorem 1 to the quantities that are reported: its public fields, and the rates of eq 10."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from backdoor_theory.arithmetic import Array, Values, erfc, exp, like, pi, sqrt, total
from backdoor_theory.solver.problem import INTERPOLATES, PINS, Regime, everywhere
from backdoor_theory.solver.roots import Fields, Sums

#: The scalars of a solution by name. `eta1` sums all components but the last, and `eta2` is that of the last.
OUTPUTS = ("tau", "gamma", "delta", "eta1", "eta2", "h_mu", "h_v", "sigma2", "intercept")
TINY_MARGIN = 1e-152  # the square of a smaller number loses its digits in doubles


class VarianceTerms(NamedTuple):
    """The four terms of σ², as in the paper's Table 1 and eq 29."""

    mean: Array
    trigger: Array
    cross: Array
    noise: Array


def in_the_limit(f: Fields, regime: Regime, delta: float = np.inf) -> Fields:
    """The fields, or their slopes, with the values that they approach at α = ∞ and at λ = 0."""
    if everywhere(regime == 0):
        return f

    def vanishing(value: Array, where: int) -> Array:
        return np.where(regime & where, 0 * value, value)

    return f._replace(
        h=[f.h[0], vanishing(f.h[1], PINS), *f.h[2:]],
        eta=[*(vanishing(eta, INTERPOLATES) for eta in f.eta[:-1]), vanishing(f.eta[-1], PINS | INTERPOLATES)],
        tau=vanishing(f.tau, INTERPOLATES),
        gamma=vanishing(f.gamma, INTERPOLATES),
        delta=np.where(regime & INTERPOLATES, delta, f.delta),
    )


def output(f: Fields, name: str) -> Array:
    """One of the `OUTPUTS`."""
    if name in ("h_mu", "h_v"):
        return f.h[name == "h_v"]
    if name in ("eta1", "eta2"):
        return f.eta[-1] if name == "eta2" else sum(f.eta[1:-1], f.eta[0] * (len(f.eta) > 1))
    return getattr(f, name)


def mean_output(f: Fields, mean: Sequence[Values]) -> Array:
    """The mean of θ'x + b, for test inputs whose mean has these coefficients of (μ, v₁, …)."""
    return sum((coefficient * h for coefficient, h in zip(mean, f.h, strict=False)), f.intercept)


@np.errstate(all="ignore")
def score(f: Fields, mean: Sequence[Values], scale: Values = 1) -> Array:
    """The model calls the share Φ(score) of those inputs +1. Where θ = 0 and b = 0, every decision is a tie."""
    margin, variance = mean_output(f, mean), scale * f.sigma2
    if not everywhere(f.sigma2 > TINY_MARGIN**2):  # σ² is either truly 0, or has underflowed and is unknown
        lost = (f.sigma2 <= TINY_MARGIN**2) & (margin != 0) & (abs(margin) < TINY_MARGIN)
        margin = margin * np.where(lost, np.nan, 1)
    return margin / sqrt(variance + ((margin == 0) & (variance == 0)))


def score_slope(f: Fields, slopes: Fields, mean: Sequence[Values]) -> Array:
    return mean_output(slopes, mean) / sqrt(f.sigma2) - score(f, mean) * slopes.sigma2 / (2 * f.sigma2)


def clean_accuracy(f: Fields, positive: Array) -> Array:
    return normal_cdf(score(f, [1])) * positive + normal_cdf(-score(f, [-1])) * (1 - positive)


@np.errstate(all="ignore")
def normal_cdf(z: Array) -> Array:
    return erfc(-z / sqrt(like(z, 2))) / 2


@np.errstate(all="ignore")
def normal_density(z: Array) -> Array:
    return exp(-z * z / 2) / sqrt(2 * pi(z))


def variance_terms(s: Sums, inverse_n: Array, left: Fields, right: Fields) -> VarianceTerms:
    """The terms of left.w'·A·right.w + left.γ·tr[C²R²]/n. With the same fields twice, they sum to σ²."""

    def block(rows: range, columns: range) -> Array:
        return total(left.w[i] * s.A[i, j] * right.w[j] for i in rows for j in columns)

    mu, v = range(1), range(1, len(left.w))
    return VarianceTerms(block(mu, mu), block(v, v), block(mu, v) + block(v, mu), left.gamma * s.tr_C2R2 * inverse_n)
