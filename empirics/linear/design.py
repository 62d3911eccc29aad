"""The clean training set, which all fits share."""

from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike, NDArray

EVERY_ROW = slice(None)


class Design:
    """The matrix z that the solvers' weights w multiply, and the clean labels as signs.

    Without an intercept z is x. With one, z is x less its mean, and a constant column of the same size as the others.
    That leaves the fit as it is, and keeps it well conditioned wherever the data lie.
    """

    def __init__(self, x: NDArray, target: NDArray, intercept: bool) -> None:
        self.x, self.target, self.intercept = x, target, intercept
        self.n, self.p = x.shape
        self.d = self.p + intercept
        self.sign = np.where(target, np.float32(1), np.float32(-1))
        self.penalised = (np.arange(self.d) < self.p).astype(float)
        self.centre, self.constant = np.zeros(self.p), 1.0
        if intercept:
            self.centre = np.einsum("ij->j", x, dtype=float, casting="same_kind") / self.n
            self.constant = float(np.abs(x[:: 1 + self.n // 64] - self.centre).mean()) or 1.0

    def rows(self, rows: slice | NDArray = EVERY_ROW, dtype: DTypeLike = float) -> NDArray:
        """Some rows of z, which may share memory with x."""
        x = self.x[rows]
        if not self.intercept:
            return np.ascontiguousarray(x, dtype)
        z = np.empty((len(x), self.d), dtype)
        np.subtract(x, self.centre, out=z[:, :-1], casting="same_kind")
        z[:, -1] = self.constant
        return z

    @cached_property
    def single(self) -> NDArray:
        """All of z in float32."""
        return self.rows(dtype=np.float32)

    def blocks(self, fits: int = 1) -> list[slice]:
        """Runs of rows that stay in the cache, along with their margins under so many fits."""
        size = max(min(2**20 // self.d, 2**16 // fits), min(256, self.n // 4), 1)
        return [slice(start, start + size) for start in range(0, self.n, size)]

    def classifier(self, w: NDArray) -> tuple[NDArray, NDArray]:
        """The coefficients and intercepts for which the weights stand."""
        coef = w[:, : self.p]
        return coef, self.constant * w[:, self.p :].sum(axis=1) - np.einsum("kj,j", coef, self.centre)

    def weights(self, coef: NDArray, intercept: NDArray) -> NDArray:
        """The inverse of :meth:`classifier`."""
        return np.column_stack([coef, (intercept + np.einsum("kj,j", coef, self.centre)) / self.constant])[:, : self.d]

    def gradient_norm(self, gradient: NDArray) -> NDArray:
        """The norm of the gradient in the coefficients and the intercept, from the gradient in w."""
        if self.intercept:
            along = gradient[:, -1:] / self.constant
            gradient = np.hstack([gradient[:, :-1] + along * self.centre, along])
        return np.linalg.norm(gradient, axis=1)
