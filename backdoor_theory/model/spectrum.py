"""The spectrum of C in the form that the solver reads: short, and with what the sample correction needs."""

from typing import NamedTuple

import numpy as np

from backdoor_theory.arithmetic import Array, Real, is_precise
from backdoor_theory.theorem import Spectrum

PANEL_WIDTH, PANEL_NODES = 2.0, 21  # so many nodes keep the sums to rounding over this range of log s


class Sample(NamedTuple):
    """The sizes of the two classes in a sample whose noise is to be corrected."""

    positives: int
    negatives: int

    @property
    def freedom(self) -> int:
        return self.positives + self.negatives - 2


class Summary(NamedTuple):
    """All that a solve knows of a geometry, in one precision."""

    C: Spectrum
    counts: Array  # the multiplicities, with 0 for the eigenvalue 0
    rank: Real
    largest: float  # eigenvalue, or 1 if C = 0
    freedom: float  # the sample's degrees of freedom, or 0 for true moments
    mean_noise: Real  # the covariance of the sample's estimate of μ is this times C

    @property
    def saturated(self) -> bool:
        """Whether this is a sample with too few rows to span its features, which bounds the τ that it can describe."""
        return 0 < self.freedom <= self.rank


def summarise(eigenvalues: Array, multiplicities: Array, vectors: Array, sample: Sample | None) -> Summary:
    """From the eigenvalues of C, and the rows μ, v₁, … in its eigenbasis."""
    d, counts = len(vectors), multiplicities * (eigenvalues > 0)
    rank, largest = counts.sum(), float(eigenvalues.max()) or 1.0
    weights = np.vstack([(vectors[:, None] * vectors).reshape(d * d, -1), counts])
    if not is_precise(eigenvalues):
        eigenvalues, weights = _compress(eigenvalues, weights)
    weights, zero = np.ascontiguousarray(weights), 0 * rank
    C = Spectrum(eigenvalues.copy(), weights[-1] * eigenvalues, weights[:-1].reshape(d, d, -1))
    if not sample:
        return Summary(C, weights[-1], rank, largest, 0.0, zero)
    noise = (zero + sum(sample)) / (4 * sample.positives * sample.negatives)
    return Summary(C, weights[-1], rank, largest, float(sample.freedom), noise)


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
