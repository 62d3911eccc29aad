"""The clean training set, which all fits share."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from empirics.linear.algebra import BLOCK, norm, product, runs
from empirics.linear.threads import each

ALL = slice(None)


class Design:
    """The matrix z that the solvers' weights w multiply, and the clean labels as signs.

    Without an intercept z is x. With one, z is x less its centre, and a constant column of the same size as the others.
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
            # An outlier must not drag the centre so far from the other rows that they lose digits.
            few = x[np.linspace(0, self.n - 1, min(self.n, 9), dtype=int)].astype(float)
            low, middle, high = np.sort(few, axis=0)[[len(few) // 8, len(few) // 2, -1 - len(few) // 8]]
            mean = np.einsum("ij->j", x, dtype=float, casting="same_kind") / self.n
            self.centre = np.clip(mean, middle - 10 * (high - low), middle + 10 * (high - low))
            self.constant = float(np.median(np.abs(few - self.centre).mean(axis=1))) or 1.0

    def rows(self, rows: slice | NDArray) -> NDArray:
        """Some rows of z in float64, which may share memory with x."""
        x = self.x[rows]
        return self._fill(np.empty((len(x), self.d)), x) if self.intercept else np.ascontiguousarray(x, float)

    @cached_property
    def single(self) -> NDArray:
        """All of z in float32."""
        if self.x.dtype == np.float32 and self.x.flags.c_contiguous and not self.intercept:
            return self.x
        z = np.empty((self.n, self.d), np.float32)
        each(lambda rows: self._fill(z[rows], self.x[rows]), self.blocks())
        return z

    def _fill(self, z: NDArray, x: NDArray) -> NDArray:
        self.centred(x, ALL, out=z[:, : self.p])
        z[:, self.p :] = self.constant
        return z

    def centred(self, x: NDArray, columns: slice, out: NDArray) -> None:
        """Write a part of x less its centre, rounding only afterwards."""
        if self.intercept:
            np.subtract(x, self.centre[columns], out=out, casting="same_kind")
        else:
            out[:] = x

    @cached_property
    def mean(self) -> NDArray:
        """The mean of label times row."""
        return sum(each(lambda rows: product(self.sign[None, rows], self.rows(rows))[0], self.blocks())) / self.n

    def blocks(self, fits: int = 1) -> list[slice]:
        """Runs of rows that stay in the cache, along with their margins under so many fits."""
        shortest = min(256, max(self.n // 4, 4 * fits))  # Each run costs a vector for each fit.
        return runs(self.n, max(min(BLOCK // self.d, 2**16 // fits), shortest))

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
        return norm(gradient)
