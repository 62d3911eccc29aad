"""One approximate inverse Hessian for a whole batch of fits."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from empirics.linear.algebra import cholesky, dot, gram, solve
from empirics.linear.design import Design
from empirics.linear.risk import Poison, Risk

Operator = Callable[[NDArray], NDArray]


class Preconditioner:
    """Models a fit's Hessian as c·G + λ, where c is its mean curvature and G a Gram matrix of the clean rows.

    G is only a diagonal until the whole matrix promises to repay its cost. It outlives a batch, to serve the next.
    """

    def __init__(self, design: Design) -> None:
        self.design = design
        self.gram: NDArray | None = None
        self.factor: NDArray | None = None
        self.ridge = np.nan

    @cached_property
    def diagonal(self) -> NDArray:
        """The mean square of each column."""
        return np.einsum("ij,ij->j", self.design.single, self.design.single).astype(float) / self.design.n

    @cached_property
    def correlated(self) -> bool:
        """Whether a few rows show the columns to be far from uncorrelated: d·tr C² / (tr C)² is above 2."""
        rows = self.design.single[:: 1 + self.design.n // 64] / np.sqrt(self.diagonal + 1e-30)
        inner = gram([rows.T])
        return bool(
            self.design.d * np.mean(inner[np.tril_indices(len(rows), -1)] ** 2) > 2 * inner.diagonal().mean() ** 2
        )

    def cost(self, fits: int) -> float:
        """The time to build and factorise G, in iterations of a batch of so many fits."""
        n, d = self.design.n, self.design.d
        return n * d * d * (1 + d / (2 * n)) / (n * (d + 60) * (5 * fits + 40) + 3e7)

    def prepare(self, fits: int) -> None:
        """Build G before the first step if it is cheap, or plainly needed."""
        if self.gram is None and (self.cost(fits) < 1 or self.correlated):
            self.gram = gram([self.design.single], 1 / self.design.n)

    def reweigh(self, risk: Risk, w: NDArray) -> None:
        """Build G with each row weighted by its curvature in the fits at ``w``."""

        def weighted(rows: slice, poison: Poison) -> NDArray:
            z = self.design.single[rows]
            weight = risk.loss.derivatives(poison.margins(z, w))[1].mean(axis=0)
            weights.append(weight.sum())
            return z * np.sqrt(weight)[:, None]

        weights: list[float] = []
        self.gram = self.factor = None
        self.gram = gram(weighted(*block) for block in risk.blocks)
        self.gram /= sum(weights) + 1e-30

    def inverse(self, lam: NDArray, c: NDArray) -> Operator:
        """The inverse of c·G + λ for each fit."""
        if self.gram is None:
            diagonal = c[:, None] * self.diagonal + lam[:, None] * self.design.penalised
            return lambda rows: rows / diagonal
        ridge = np.exp(np.log(lam / c).mean())
        if self.factor is None or not 1 / 3 < ridge / self.ridge < 3:
            self.factor, self.ridge = None, ridge * 1.5
            self.factor = cholesky(self.gram, self.ridge * self.design.penalised)
        factor = self.factor
        return lambda rows: solve(factor, rows) / c[:, None]

    def operator(self, risk: Risk, c: NDArray, poisoned: NDArray) -> Operator:
        """The inverse once the triggers are added: ``poisoned`` is the part of c that the poisoned rows bring."""
        inverse = self.inverse(risk.lam, c)
        image = inverse(risk.shift)
        update = image * (poisoned / (1 + poisoned * dot(image, risk.shift)))[:, None]
        return lambda rows: inverse(rows) - update * dot(image, rows)[:, None]
