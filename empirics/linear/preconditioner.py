"""One approximate inverse Hessian for a whole batch of fits."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from empirics.linear.algebra import Reals, cholesky, gram, product, solve
from empirics.linear.design import Design
from empirics.linear.line import Margins
from empirics.linear.risk import Block, Risk

Operator = Callable[[Reals], Reals]
TINY = 1e-30
SAMPLED_ROWS = 64  # from which the correlation of the columns is judged
SLOPE_AS_CURVATURE = 1e-3  # A piecewise loss may have no curvature at any margin, so this share of its slope is added.
# The time of an iteration is modelled as n·(d + LOSS)·(PER_FIT·fits + PER_PASS) + OVERHEAD, where G takes d²·(n + d/2).
LOSS, PER_FIT, PER_PASS, OVERHEAD = 60, 5, 40, 3e7
LEAST_ITERATIONS, WINDOW, RESTART = 5, 3, 3  # before G is judged; over which the rate is measured; lost by a new G


class Preconditioner:
    """Models a fit's Hessian as c·G + λ, where c is its mean curvature and G a Gram matrix of the clean rows.

    G is only a diagonal until the whole matrix is expected to save more time than it takes to build. It is kept for
    the next batch. The constants here were tuned for speed, and no result depends on them.
    """

    def __init__(self, design: Design) -> None:
        self.design = design
        self.gram: Reals | None = None
        self.factor: Reals | None = None  # of G + ridge
        self.ridge = np.nan

    @cached_property
    def correlated(self) -> bool:
        """Whether a few rows show the columns to be correlated: d·tr C² / (tr C)² is above 2."""
        rows = self.design.single[:: 1 + self.design.n // SAMPLED_ROWS] / np.sqrt(self.design.mean_squares + TINY)
        inner = product(rows, rows.T)
        between = inner[np.tril_indices(len(rows), -1)]
        return bool(self.design.d * np.mean(between**2) > 2 * inner.diagonal().mean() ** 2)

    def cost(self, fits: int) -> float:
        """The time to build and factorise G, in iterations of a batch of so many fits."""
        n, d = self.design.n, self.design.d
        return d * d * (n + d / 2) / (n * (d + LOSS) * (PER_FIT * fits + PER_PASS) + OVERHEAD)

    def prepare(self, fits: int) -> None:
        """Build G before the first step if it is cheap, or if the columns are correlated."""
        if self.gram is None and (self.cost(fits) < 1 + 3 * self.design.d / self.design.n or self.correlated):
            self.gram = gram([self.design.single], 1 / self.design.n)

    def outdated(self, fits: int, log_excesses: list[float]) -> bool:
        """Whether a fresh G, which about halves the iterations that remain, would save more than it costs.

        `log_excesses` holds the logarithm of the gradient's excess at each iteration since G was built.
        """
        cost = self.cost(fits)
        if len(log_excesses) < max(LEAST_ITERATIONS, cost / 2):
            return False
        fall_per_iteration = (log_excesses[-1 - WINDOW] - log_excesses[-1]) / WINDOW
        return log_excesses[-1] > 2 * (cost + RESTART) * fall_per_iteration

    def forget(self) -> None:
        """Free the matrices."""
        self.gram = self.factor = None

    def reweigh(self, risk: Risk, w: Reals) -> None:
        """Build G with each row weighted by its mean curvature in the fits at `w`."""
        curvature = np.empty(risk.design.n, np.float32)

        def weighted(block: Block) -> Reals:
            z = risk.design.single[block.rows]
            curvature[block.rows] = block.derivatives(block.margins(z, w))[1].mean(axis=0)
            return z * np.sqrt(curvature[block.rows, None])

        self.forget()
        self.gram = gram(map(weighted, risk.blocks))
        self.gram /= curvature.sum() + TINY

    def operator(self, risk: Risk, margins: Margins) -> Operator:
        """The inverse of each fit's model of its Hessian."""
        curvature = margins.curvature + SLOPE_AS_CURVATURE * np.abs(margins.slope)
        c = curvature.mean(axis=1, keepdims=True) + TINY
        if self.gram is None:
            diagonal = c * self.design.mean_squares + risk.lam[:, None] * self.design.penalised
            return lambda rows: rows / diagonal
        ridge = np.exp(np.log(risk.lam[:, None] / c).mean())
        if self.factor is None or max(ridge / self.ridge, self.ridge / ridge) > 2 + self.cost(len(risk)) / 4:
            self.factor, self.ridge = None, ridge  # The old factor is freed first.
            self.factor = cholesky(self.gram, ridge * self.design.penalised)
        factor = self.factor
        return lambda rows: solve(factor, rows) / c
