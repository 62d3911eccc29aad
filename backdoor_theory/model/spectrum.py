"""All that Theorem 1 sees of the data: a few sums over the spectrum of C, as functions of λ and τ."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from backdoor_theory.arithmetic import Array, is_precise
from backdoor_theory.solver.dual import chain, value, where

PANEL_WIDTH, PANEL_NODES = 2.0, 21


class Resolvent(NamedTuple):
    """With R = (λ + τC)⁻¹: the Gram matrices of (μ, v) under R (`g`) and RCR (`a`), tr[CR] and tr[C²R²]."""

    tau: Any
    g_mumu: Any
    g_muv: Any
    g_vv: Any
    trace: Any
    a_mumu: Any
    a_muv: Any
    a_vv: Any
    trace2: Any


class Sample(NamedTuple):
    """The sizes of the two classes in a sample whose noise is to be corrected."""

    positives: int
    negatives: int

    @property
    def freedom(self) -> int:
        return self.positives + self.negatives - 2


class Spectrum:
    """Eigenvalues with the weights that the sums give them, in one precision."""

    def __init__(self, eigenvalues: Array, counts: Array, mean: Array, trigger: Array, sample: Sample | None) -> None:
        weights = np.array([mean * mean, mean * trigger, trigger * trigger, np.where(eigenvalues > 0, counts, 0)])
        self.sample, self.rank = sample, weights[3].sum()
        self.largest = float(eigenvalues.max()) or 1.0
        s, weights = (eigenvalues, weights) if is_precise(eigenvalues) else _compress(eigenvalues, weights)
        self._s = s
        self._first = np.concatenate([weights[:3], [weights[3] * s, weights[3]]])
        self._second = np.concatenate([self._first[:4] * s, weights[3:]])

    @cached_property
    def saturated(self) -> bool:
        """Whether this is a sample with too few rows to span its features, which bounds the τ that it can describe."""
        return self.sample is not None and self.rank >= self.sample.freedom

    def resolvent(self, lam: Any, t: Any) -> Resolvent:
        """At one λ and t for each point, plain or dual. t is τ, unless a sample is corrected; then it defines τ."""
        s = self._s
        r = 1 / (value(lam) + s[:, None] * value(t))
        r2 = r * r
        first = chain(self._first @ r, (lambda: -(self._first * s) @ r2, t), (lambda: -self._first @ r2, lam))
        second = chain(
            self._second @ r2,
            (lambda: (-2 * self._second * s) @ (r2 * r), t),
            (lambda: (-2 * self._second) @ (r2 * r), lam),
        )
        plain = Resolvent(t, *(first[i] for i in range(4)), *(second[i] for i in range(4)))
        return self._correct(self.sample, plain, lam * first[4], lam * lam * second[4]) if self.sample else plain

    def reliability(self, lam: Array, t: Array) -> list[Array]:
        """For a sample: g_μμ, a_μμ, a rough standard error of a_μμ, and the degrees of freedom that are left over."""
        assert self.sample
        r, m = self.resolvent(lam, t), self.sample.freedom
        rest = lam / (lam + self._s[:, None] * t)
        free = (self._first[4] @ rest + (m - self.rank)) ** 2 / (self._first[4] @ rest**2 + (m - self.rank))
        terms = np.minimum(free, r.trace**2 / (r.trace2 + 1e-300) + 1)
        return [r.g_mumu, r.a_mumu, r.trace2 * np.sqrt(2 / terms) / (m + 2), free]

    def _correct(self, sample: Sample, r: Resolvent, rest: Any, rest2: Any) -> Resolvent:
        """Estimate the sums of the true moments from those of the sample's.

        Over m slots, one for each degree of freedom, let e = tĈ(λ + tĈ)⁻¹. Then τ/t is the mean of 1 − e, dτ/dt the
        mean of (1 − e)², and tr[C²R²] is m·Var(e)/(τ²·dτ/dt). `rest` and `rest2` sum 1 − e and its square.
        """
        m, t = sample.freedom, r.tau
        ratio, slope = (rest + (m - self.rank)) / m, (rest2 + (m - self.rank)) / m
        spread = where(value(ratio) > 0.5, r.trace2 - r.trace * r.trace / m, (slope - ratio * ratio) * m / (t * t))
        trace, trace2 = r.trace / ratio, spread / (ratio * ratio * slope)
        noise = 4 * sample.positives * sample.negatives
        g_mumu = r.g_mumu - trace * (m + 2) / noise
        a_mumu = r.a_mumu / slope - trace2 * (m + 2) / noise
        return Resolvent(t * ratio, g_mumu, r.g_muv, r.g_vv, trace, a_mumu, r.a_muv / slope, r.a_vv / slope, trace2)


def _compress(eigenvalues: Array, weights: Array) -> tuple[Array, Array]:
    """Fewer eigenvalues that give the same sums to rounding, for every λ and τ.

    As a function of log s, 1/(λ + τs) is analytic in a strip of half-width π. On a short panel of log s it therefore
    equals its Chebyshev interpolant, and the weights of a crowded panel can move to the Chebyshev points.
    """
    if len(eigenvalues) <= PANEL_NODES:
        return eigenvalues, weights
    null = eigenvalues == 0
    parts = [(np.zeros(1), weights[:, null].sum(axis=1, keepdims=True))]
    eigenvalues, weights = eigenvalues[~null], weights[:, ~null]
    panels = np.floor(np.log(eigenvalues) / PANEL_WIDTH)
    for panel in np.unique(panels):
        s, w = eigenvalues[panels == panel], weights[:, panels == panel]
        if len(s) > PANEL_NODES:
            middle = np.exp((panel + 0.5) * PANEL_WIDTH)
            points = np.polynomial.chebyshev.chebpts1(PANEL_NODES)
            inside, at = (
                np.polynomial.chebyshev.chebvander(x, PANEL_NODES - 1)
                for x in (np.log(s / middle) * (2 / PANEL_WIDTH), points)
            )
            s, w = middle * np.exp(points * (PANEL_WIDTH / 2)), np.linalg.solve(at.T, (w @ inside).T).T
        parts.append((s, w))
    return np.concatenate([s for s, _ in parts]), np.concatenate([w for _, w in parts], axis=1)
