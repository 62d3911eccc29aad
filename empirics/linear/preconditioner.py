"""One approximate inverse Hessian for a whole batch of fits."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from empirics.linear.algebra import cholesky, dot, gram, product, solve
from empirics.linear.design import Design
from empirics.linear.risk import Poison, Risk

Operator = Callable[[NDArray], NDArray]
TINY = 1e-30


class Preconditioner:
    """Models a fit's Hessian as c·G + λ, where c is its mean curvature and G a Gram matrix of the clean rows.

    G is only a diagonal until the whole matrix promises to repay its cost. It outlives a batch, to serve the next.
    The constants here were tuned for speed, and no result depends on them.
    """

    def __init__(self, design: Design) -> None:
        self.design = design
        self.gram: NDArray | None = None
        self.factor: NDArray | None = None  # of G + ridge
        self.ridge = np.nan

    @cached_property
    def diagonal(self) -> NDArray:
        """The mean square of each column."""
        return np.einsum("ij,ij->j", self.design.single, self.design.single).astype(float) / self.design.n

    @cached_property
    def correlated(self) -> bool:
        """Whether a few rows show the columns to be correlated: d·tr C² / (tr C)² is above 2."""
        rows = self.design.single[:: 1 + self.design.n // 64] / np.sqrt(self.diagonal + TINY)
        inner = product(rows, rows.T)
        between = inner[np.tril_indices(len(rows), -1)]
        return bool(self.design.d * np.mean(between**2) > 2 * inner.diagonal().mean() ** 2)

    def cost(self, fits: int) -> float:
        """The time to build and factorise G, in iterations of a batch of so many fits."""
        n, d = self.design.n, self.design.d
        return d * d * (n + d / 2) / (n * (d + 60) * (5 * fits + 40) + 3e7)

    def prepare(self, fits: int) -> None:
        """Build G before the first step if it is cheap, or plainly needed."""
        if self.gram is None and (self.cost(fits) < 1 + 3 * self.design.d / self.design.n or self.correlated):
            self.gram = gram([self.design.single], 1 / self.design.n)

    def outdated(self, fits: int, trail: list[float]) -> bool:
        """Whether a fresh G, which about halves the iterations that remain, would save more than it costs.

        ``trail`` is the logarithm of the gradient's excess at each iteration since G was built.
        """
        cost = self.cost(fits)
        return len(trail) >= max(5, cost / 2) and trail[-1] > (2 * cost + 6) * (trail[-4] - trail[-1]) / 3

    def forget(self) -> None:
        """Free the matrices."""
        self.gram = self.factor = None

    def reweigh(self, risk: Risk, w: NDArray) -> None:
        """Build G with each row weighted by its mean curvature in the fits at ``w``."""
        weights = np.empty(self.design.n, np.float32)

        def weighted(rows: slice, poison: Poison) -> NDArray:
            z = self.design.single[rows]
            weights[rows] = risk.loss.derivatives(poison.margins(z, w))[1].mean(axis=0)
            return z * np.sqrt(weights[rows, None])

        self.forget()
        self.gram = gram(weighted(*block) for block in risk.blocks)
        self.gram /= weights.sum() + TINY

    def operator(self, risk: Risk, c: NDArray, poisoned: NDArray, falling: bool) -> Operator:
        """The inverse of each fit's model, with a term of rank one for its mean poisoned row.

        ``poisoned`` is the part of c that those rows bring, and ``falling`` says that c has yet to settle.
        """
        c = c[:, None] + TINY
        if self.gram is None:
            diagonal = c * self.diagonal + risk.lam[:, None] * self.design.penalised
        else:
            ridge = np.exp(np.log(risk.lam[:, None] / c).mean()) * (2 if falling else 1)
            if self.factor is None or max(ridge / self.ridge, self.ridge / ridge) > 2 + self.cost(len(risk)) / 4:
                self.factor, self.ridge = None, ridge
                self.factor = cholesky(self.gram, ridge * self.design.penalised)

        def inverse(rows: NDArray) -> NDArray:
            return rows / diagonal if self.factor is None else solve(self.factor, rows) / c

        phi, u = risk.moments
        row = risk.shift + u / (phi + TINY)
        image = inverse(row)
        update = image * (poisoned / (1 + poisoned * dot(image, row)))[:, None]
        return lambda rows: inverse(rows) - update * dot(image, rows)[:, None]
