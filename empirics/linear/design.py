"""The clean training set, which all fits share."""

from functools import cached_property

import numpy as np

from empirics.linear.algebra import BLOCK, Indices, Mask, Reals, norm, product, slices
from empirics.linear.threads import each

ALL = slice(None)
MARGINS_IN_CACHE = 2**16
TYPICAL_ROWS, MOST_RANGES = 9, 10


def _centre_and_size(x: Reals) -> tuple[Reals, float]:
    """The mean row, and the typical distance of an entry from it.

    An outlier must not move the centre so far from the other rows that they lose digits. So the centre stays within
    `MOST_RANGES` times the range of a few typical rows.
    """
    few = x[np.linspace(0, len(x) - 1, min(len(x), TYPICAL_ROWS), dtype=int)].astype(float)
    skipped = len(few) // (TYPICAL_ROWS - 1)  # the least and the greatest, if there are enough
    low, middle, high = np.sort(few, axis=0)[[skipped, len(few) // 2, -1 - skipped]]
    reach = MOST_RANGES * (high - low)
    centre = np.clip(x.mean(axis=0, dtype=float), middle - reach, middle + reach)
    return centre, float(np.median(np.abs(few - centre).mean(axis=1))) or 1.0


class Design:
    """The matrix z that the solvers' weights w multiply, and the clean labels as signs.

    Without an intercept z is x. With one, z is x less its centre, and a constant column of the same size as the others.
    That leaves the fit as it is, and keeps it well conditioned wherever the data lie.
    """

    def __init__(self, x: Reals, target: Mask, intercept: bool, like: "Design | None" = None) -> None:
        self.x, self.target, self.intercept = x, target, intercept
        self.n, self.p = x.shape
        self.d = self.p + intercept
        self.sign = np.where(target, np.float32(1), np.float32(-1))
        self.penalised = (np.arange(self.d) < self.p).astype(float)
        self.centre: Reals = like.centre if like else np.zeros(self.p)
        self.constant: float = like.constant if like else 1.0
        if intercept and not like:
            self.centre, self.constant = _centre_and_size(x)

    def extended(self, rows: Reals) -> "Design":
        """This design with more rows below, which count as class +1. The weights keep their meaning."""
        target = np.append(self.target, np.ones(len(rows), bool))
        return Design(np.vstack([self.x, rows]), target, self.intercept, like=self)

    def rows(self, rows: slice | Indices) -> Reals:
        """Some rows of z in float64, which may share memory with x."""
        x = self.x[rows]
        return self._fill(np.empty((len(x), self.d)), x) if self.intercept else np.ascontiguousarray(x, float)

    @cached_property
    def single(self) -> Reals:
        """All of z in float32."""
        if self.x.dtype == np.float32 and self.x.flags.c_contiguous and not self.intercept:
            return self.x
        z = np.empty((self.n, self.d), np.float32)
        each(lambda rows: self._fill(z[rows], self.x[rows]), self.blocks())
        return z

    @cached_property
    def mean_squares(self) -> Reals:
        """The mean square of each column of z."""
        return np.einsum("ij,ij->j", self.single, self.single).astype(float) / self.n

    def _fill(self, z: Reals, x: Reals) -> Reals:
        self.centred(x, ALL, out=z[:, : self.p])
        z[:, self.p :] = self.constant
        return z

    def centred(self, x: Reals, columns: slice, out: Reals) -> None:
        """Write a part of x less its centre, rounding only afterwards."""
        if self.intercept:
            np.subtract(x, self.centre[columns], out=out, casting="same_kind")
        else:
            out[:] = x

    @cached_property
    def mean(self) -> Reals:
        """The mean of label times row."""
        sums = each(lambda rows: product(self.sign[None, rows], self.rows(rows))[0], self.blocks())
        return np.sum(sums, axis=0) / self.n

    def blocks(self, fits: int = 1) -> list[slice]:
        """Ranges of rows that stay in the cache, along with their margins under so many fits."""
        shortest = min(256, max(self.n // 4, 4 * fits))  # Each block costs a vector for each fit.
        return slices(self.n, max(min(BLOCK // self.d, MARGINS_IN_CACHE // fits), shortest))

    def classifier(self, w: Reals) -> tuple[Reals, Reals]:
        """The coefficients and intercepts for which the weights stand."""
        coef = w[:, : self.p]
        return coef, self.constant * w[:, self.p :].sum(axis=1) - np.einsum("kj,j", coef, self.centre)

    def weights(self, coef: Reals, intercept: Reals) -> Reals:
        """The inverse of :meth:`classifier`."""
        return np.column_stack([coef, (intercept + np.einsum("kj,j", coef, self.centre)) / self.constant])[:, : self.d]

    def gradient_norm(self, gradient: Reals) -> Reals:
        """The norm of the gradient in the coefficients and the intercept, from the gradient in w."""
        if self.intercept:
            along = gradient[:, -1:] / self.constant
            gradient = np.hstack([gradient[:, :-1] + along * self.centre, along])
        return norm(gradient)
