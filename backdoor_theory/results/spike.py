"""How visible poison is in the spectrum of its class: the spike that it adds to the whitened covariance.

Whitened by C, a row of component c is m_c + √s_c·z. The differences between the m_c add a matrix of low rank to the
covariance of the class. The sample covariance shows it only if it lifts an eigenvalue out of the bulk that noise makes
(Baik, Ben Arous and Péché, 2005). With c = p/rows and the shares w_c within the class, put

    z(x) = c/x + Σ w_c·s_c/(1 − s_c·x),    for 0 < x < 1/max s_c.

The bulk ends at the minimum of z. An eigenvalue lies outside it, at z(x), if to the left of that minimum the covariance
of the m_c under the weights w_c/(1 − s_c·x) has the eigenvalue c/x.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from backdoor_theory.arithmetic import floats
from backdoor_theory.errors import InputError
from backdoor_theory.model.geometry import Geometry
from backdoor_theory.model.mixture import Component
from backdoor_theory.validation import Floats

#: Stand-ins for an infinite coefficient of a mean, and for c at n = ∞.
HUGE, TINY = 1e60, 1e-40
#: A coordinate of a unit vector below this is rounding.
ROUNDING = 1e-10


class Spike(NamedTuple):
    """The top of the spectrum of the target class's covariance, whitened by C, so that clean rows have variance 1."""

    #: The variance that the differences between the components add along their leading direction. It is infinite if
    #: they differ in a direction in which clean rows do not vary.
    size: Floats
    #: The largest eigenvalue of the sample covariance. With unit scales it is (1 + size)(1 + c/size) if visible.
    eigenvalue: Floats
    #: The largest eigenvalue that noise alone gives. With unit scales it is (1 + √c)², for c = p/rows of the class.
    edge: Floats
    #: Whether the eigenvalue clears the edge. With unit scales, that is size > √c.
    visible: NDArray[np.bool_]


def spike_of(geometry: Geometry, mixture: Sequence[Component], n: ArrayLike) -> Spike:
    """The spike among the rows labelled +1, in a training set of `n` rows."""
    rows = [(row.share, row.scale, *row.mean) for row in mixture if row.label == 1]
    size, *flat = np.broadcast_arrays(floats(n), *(floats(entry) for row in rows for entry in row))
    if not rows or not np.all(sum(flat[:: len(rows[0])])):
        raise InputError("the spike is that of the rows labelled +1, and the mixture has none")
    table = np.stack(flat, axis=-1).reshape(*size.shape, len(rows), -1)
    unknown, table = np.isnan(table).any(axis=(-1, -2)), np.where(np.isnan(table), 1, table)
    share = table[..., 0].sum(axis=-1)
    w, m = table[..., 0] / share[..., None], np.clip(table[..., 2:], -HUGE, HUGE)
    s = np.where(w > 0, table[..., 1], 0)
    rank, whitening, null = _whitening(geometry)
    c = np.maximum(rank / (size * share), TINY)

    def weights(x: Floats) -> Floats:
        return w / (1 - s * x[..., None])

    def z(x: Floats) -> Floats:
        return c / x + (weights(x) * s).sum(axis=-1)

    pole = 1 / np.maximum(s.max(axis=-1), TINY)
    least = _first(lambda x: (w * (s / (1 / x[..., None] - s)) ** 2).sum(axis=-1) > c, pole)
    outlier = _first(lambda x: x * _top_variance(m @ whitening, weights(x)) > c, least)
    spike = _top_variance(m @ whitening, w)
    infinite = (_top_variance(m @ null, w) > ROUNDING**2 * _top_variance(m, w)) | (spike > HUGE)
    found = np.where(unknown, np.nan, [*np.where(infinite, np.inf, [spike, z(outlier)]), z(least)])
    fields = [*found, (infinite | (outlier < least)) & ~unknown]
    return Spike._make(field if size.shape else field.item() for field in fields)


def _whitening(geometry: Geometry) -> tuple[float, Floats, Floats]:
    """The rank of C, a root of the Gram matrix of (μ, v₁, …) under C⁻¹, and their coordinates in its null space."""
    varying, sample = geometry.eigenvalues > 0, geometry.sample
    rank, vectors = geometry.multiplicities @ varying, geometry.vectors[:, varying]
    gram = vectors / geometry.eigenvalues[varying] @ vectors.T
    if sample:  # the mean of an inverse Wishart matrix, and the noise of the sample's μ
        if rank >= sample.freedom - 1:
            raise InputError(f"a sample of {sum(sample):,} rows is too small to whiten {geometry.p:,} features")
        gram *= (sample.freedom - rank - 1) / sample.freedom
        gram[0, 0] -= rank * (1 / sample.positives + 1 / sample.negatives) / 4
    values, axes = np.linalg.eigh(gram)
    null = np.linalg.qr(np.pad(geometry.vectors[:, ~varying].T, [(0, 1), (0, 0)])).R.T
    return float(rank), axes * np.sqrt(np.maximum(values, 0)), null


def _top_variance(points: Floats, weights: Floats) -> Floats:
    """The largest eigenvalue of Σ weight·(point − centre)(point − centre)', about the weighted centre."""
    centre = np.einsum("...c,...ci->...i", weights, points) / weights.sum(axis=-1, keepdims=True)
    spread = (points - centre[..., None, :]) * np.sqrt(weights)[..., None]
    return np.linalg.eigvalsh(np.swapaxes(spread, -1, -2) @ spread)[..., -1]


def _first(holds: Callable[[Floats], NDArray[np.bool_]], high: Floats) -> Floats:
    """The least x up to `high` at which a condition starts to hold, by bisection of log x."""
    low = high * TINY / HUGE**2.5
    for _ in range(56):
        middle = np.sqrt(low) * np.sqrt(high)
        above = holds(middle)
        low, high = np.where(above, low, middle), np.where(above, middle, high)
    return high
