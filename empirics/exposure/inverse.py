"""The inverse of a covariance matrix plus a diagonal, in time and memory that grow linearly with large data."""

import numpy as np

from backdoor_theory.validation import Floats
from empirics.exposure.rows import Matrix, dense

EXACT_UP_TO = 3
"""The inverse is exact for up to so many times `rank` features, where the full matrix costs no more than a sketch."""
MOST_STORED = 25_000_000
"""The rank is lowered if the inverses that are held at once would store more numbers than this."""
JITTER = {4: 1e-5, 8: 1e-12}
"""What is added to a unit diagonal so that rounding cannot make the matrix indefinite, by the bytes of a number."""


class Inverse:
    """(Σᵢ wᵢ(xᵢ − m)(xᵢ − m)ᵀ + diag(ridge))⁻¹, where m is the weighted `mean` of the rows. `@` applies it.

    With many features, only `rank` leading directions and the diagonal are kept; for sparse rows, only the diagonal.
    A dense `x` is overwritten.
    """

    def __init__(self, x: Matrix, weights: Floats, ridge: Floats, rank: int, held_at_once: int = 1) -> None:
        p = x.shape[1]
        rank = min(rank, MOST_STORED // (p * held_at_once))
        self.total = float(weights.sum())
        self.mean = (weights.astype(x.dtype) @ x).astype(float) / self.total
        roots = np.sqrt(weights).astype(x.dtype)[:, None]
        if isinstance(x, np.ndarray):
            rows = np.subtract(x, self.mean.astype(x.dtype), out=x)
            rows *= roots
            diagonal = np.einsum("ij,ij->j", rows, rows, dtype=float)
        else:  # Centring would fill a sparse matrix, so the mean is taken off its products.
            rows = x.multiply(roots)
            diagonal = np.maximum(rows.power(2).sum(axis=0) - self.total * self.mean**2, 0)

        # The matrix is scaled to a unit diagonal, so that single precision copes with features of any size.
        self._scale, self._diagonal, self._ridge = 1 / np.sqrt(diagonal + ridge), diagonal, ridge
        self._matrix: np.ndarray | None = None
        self._leading = np.zeros((0, p), x.dtype)
        if p <= EXACT_UP_TO * rank:
            self._invert(rows)
        elif isinstance(rows, np.ndarray):
            self._sketch(rows, ridge, rank)

    def _invert(self, rows: Matrix) -> None:
        matrix = dense(rows.T @ rows).astype(float)
        if not isinstance(rows, np.ndarray):
            matrix -= self.total * np.outer(self.mean, self.mean)
        matrix *= self._scale
        matrix *= self._scale[:, None]
        np.fill_diagonal(matrix, 1 + JITTER[rows.dtype.itemsize])
        self._matrix = np.linalg.inv(matrix).astype(rows.dtype, copy=False)

    def _sketch(self, rows: np.ndarray, ridge: Floats, rank: int) -> None:
        """Approximate the matrix by D + RᵀR, for a diagonal D and `rank` rows R from a random projection.

        By Woodbury's identity its inverse is D^(−½)·(I − LᵀL)·D^(−½), where L has as many rows as R.
        """
        rows *= self._scale.astype(rows.dtype)
        if len(rows) > rank:
            probes = np.random.default_rng(0).standard_normal((rows.shape[1], rank), rows.dtype)
            rows = np.linalg.qr(rows @ probes)[0].T @ rows
        explained = np.einsum("ij,ij->j", rows, rows, dtype=float)
        rounding = JITTER[rows.dtype.itemsize] + 10 * JITTER[4] * explained
        root = np.sqrt(np.maximum(1 - explained, ridge * self._scale**2) + rounding)
        rows /= root.astype(rows.dtype)
        values, vectors = np.linalg.eigh((rows @ rows.T).astype(float))
        self._leading = (vectors / np.sqrt(1 + np.maximum(values, 0))).T.astype(rows.dtype) @ rows
        self._scale = self._scale / root

    def rescaling(self, ridge: Floats) -> Floats:
        """The factor on both sides of the inverse that gives the matrix the diagonal it would have with `ridge`."""
        return np.sqrt((self._diagonal + self._ridge) / (self._diagonal + ridge))

    def __matmul__(self, vector: Floats) -> Floats:
        scaled = self._scale * vector
        size = abs(scaled).max() or 1.0  # Single precision would underflow without this.
        single = (scaled / size).astype(self._leading.dtype)
        if self._matrix is not None:
            return size * self._scale * (self._matrix @ single)
        return self._scale * (scaled - size * (self._leading @ single @ self._leading).astype(float))
