"""The inverse of a covariance matrix plus a diagonal, in time and memory that grow linearly with large data."""

import numpy as np

from backdoor_theory.validation import Floats
from empirics.exposure.rows import Matrix, dense

EXACT_UP_TO = 3
"""The inverse is exact for up to so many times `rank` features, where the full matrix costs no more than a sketch."""
JITTER = {4: 1e-5, 8: 1e-12}
"""What is added to a unit diagonal so that rounding cannot make the matrix indefinite, by the bytes of a number."""


class Inverse:
    """(Σᵢ wᵢ(xᵢ − m)(xᵢ − m)ᵀ + diag(ridge))⁻¹, where m is the weighted mean of the rows.

    With many features, only `rank` leading directions and the diagonal are kept; for sparse rows, only the diagonal.
    A dense `x` is overwritten.
    """

    def __init__(self, x: Matrix, weights: Floats, ridge: Floats, rank: int) -> None:
        self.total = float(weights.sum())
        self.mean = (weights.astype(x.dtype) @ x).astype(float) / self.total
        self._matrix: np.ndarray | None = None
        self._leading = np.zeros((0, x.shape[1]), x.dtype)
        roots = np.sqrt(weights).astype(x.dtype)[:, None]
        if isinstance(x, np.ndarray):
            rows = np.subtract(x, self.mean.astype(x.dtype), out=x)
            rows *= roots
            self.spread = np.einsum("ij,ij->j", rows, rows, dtype=float)
        else:
            rows = x.multiply(roots)
            self.spread = np.maximum(rows.power(2).sum(axis=0) - self.total * self.mean**2, 0)
        self._scale = 1 / np.sqrt(self.spread + ridge)
        floor = ridge * self._scale**2 + JITTER[x.dtype.itemsize]

        if x.shape[1] <= EXACT_UP_TO * rank:
            matrix = dense(rows.T @ rows).astype(float)
            if not isinstance(x, np.ndarray):
                matrix -= self.total * np.outer(self.mean, self.mean)
            matrix *= self._scale
            matrix *= self._scale[:, None]
            np.fill_diagonal(matrix, self.spread * self._scale**2 + floor)
            self._matrix = np.linalg.inv(matrix).astype(x.dtype, copy=False)
        elif isinstance(rows, np.ndarray):
            rows *= self._scale.astype(x.dtype)
            self._sketch(rows, floor, rank)

    def _sketch(self, rows: np.ndarray, floor: Floats, rank: int) -> None:
        """Keep the leading directions of `rows`, whose columns have at most unit length, for Woodbury's identity."""
        if len(rows) > rank:
            probes = np.random.default_rng(0).standard_normal((rows.shape[1], rank), rows.dtype)
            rows = np.linalg.qr(rows @ probes)[0].T @ rows
        kept = np.einsum("ij,ij->j", rows, rows, dtype=float)
        rest = 1 / np.sqrt(np.maximum(self.spread * self._scale**2 - kept, 0) + floor + 10 * JITTER[4] * kept)
        rows *= rest.astype(rows.dtype)
        values, vectors = np.linalg.eigh((rows @ rows.T).astype(float))
        self._leading = (vectors / np.sqrt(1 + np.maximum(values, 0))).T.astype(rows.dtype) @ rows
        self._scale = self._scale * rest

    def __matmul__(self, vector: Floats) -> Floats:
        scaled = self._scale * vector
        size = abs(scaled).max() or 1.0  # Single precision would underflow without this.
        single = (scaled / size).astype(self._leading.dtype)
        if self._matrix is not None:
            return size * self._scale * (self._matrix @ single)
        return self._scale * (scaled - size * (self._leading @ single @ self._leading).astype(float))
