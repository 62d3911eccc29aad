"""The roots of Theorem 1 at an array of points, as the solver's loops find them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from backdoor_theory.arithmetic import Array, Values, like
from backdoor_theory.solver import points
from backdoor_theory.solver.problem import Parameters, Problem, Regime, table
from backdoor_theory.solver.workspace import DELTA, GAMMA, SIGMA2, TAU, B, H, T, field_count

# The least time that a point takes in plain Python, in seconds.
SOLVE_COST, SUMS_COST = 1e-3, 1e-4


class Fields(NamedTuple):
    """What a solve finds, in arrays that broadcast. See `workspace` for their meaning."""

    intercept: Array
    sigma2: Array
    t: Array
    h: list[Array]
    w: list[Array]
    eta: list[Array]
    tau: Array
    gamma: Array
    delta: Array

    @staticmethod
    def of(rows: Array, vectors: int, shape: tuple[int, ...]) -> "Fields":
        """From a matrix with a row for each point."""
        f, w = list(rows.T.reshape(-1, *shape) if shape else rows[0]), H + vectors
        return Fields(
            f[B], f[SIGMA2], f[T], f[H:w], f[w : w + vectors], f[w + vectors : TAU], f[TAU], f[GAMMA], f[DELTA]
        )

    def rows(self, shape: tuple[int, ...]) -> Array:
        """The matrix with a row for each point of `shape`."""
        return table([*self[:3], *self.h, *self.w, *self.eta, *self[6:]], shape, self.t)

    def map(self, function: Callable[[Array], Array]) -> "Fields":
        parts: list[Any] = [[*map(function, part)] if isinstance(part, list) else function(part) for part in self]
        return Fields(*parts)


class Roots(NamedTuple):
    """The error is infinite where no root was found. `trust` has the last four notes of `points`, for a sample."""

    fields: Fields
    error: Array
    iterations: Values
    regime: Regime
    trust: Sequence[Array] = ()


class Sums(NamedTuple):
    """The sums over the spectrum at each point. G[i][j] and A[i][j] are arrays like the others."""

    t: Array
    tau: Array
    tr_CR: Array
    tr_C2R2: Array
    G: Array
    A: Array
    trust: Sequence[Array]


def solve_rows(
    problem: Problem, p: Parameters, regime: Regime, start: Array | None = None, directions: Array | None = None
) -> tuple[Array, Array, Array]:
    """Matrices of the fields, of their slopes along any `directions`, and of the notes, in the precision of `p`."""
    settings, count = problem.settings(p, regime), field_count(len(problem.labels), problem.vectors)
    rows, kind = len(settings), settings.dtype
    fields = np.full((rows, count), np.nan, kind) if start is None else np.array(like(settings, start), order="C")
    slopes, notes = np.empty((rows, 0 if directions is None else count), kind), np.zeros((rows, points.NOTES), kind)
    tables = [settings, slopes if directions is None else directions, fields, slopes, notes]
    problem.run(points.solve_points, tables, regime, SOLVE_COST)
    return fields, slopes, notes


def residuals(problem: Problem, p: Parameters, regime: Regime, fields: Fields) -> Array:
    """The largest relative residual of Theorem 1 at each point."""
    settings = problem.settings(p, regime)
    notes = np.zeros((len(settings), points.NOTES), settings.dtype)
    problem.run(points.recheck_points, [settings, fields.rows(p.shape), notes], regime, SOLVE_COST)
    return notes[:, points.RESIDUAL].reshape(p.shape)


def sums_at(problem: Problem, p: Parameters, t: Values = np.nan, d_lam: Values = 0, d_t: Values = 0) -> Sums:
    """The sums at t, or at the t of the squared loss where that is NaN. With `d_lam` or `d_t`, their slopes."""
    columns, d = [problem.inverse_n(p), problem.lam(p), t, d_lam, d_t], problem.vectors
    shape = np.broadcast_shapes(*map(np.shape, columns))
    settings = table(columns, shape, p["lam"])
    found = np.empty((len(settings), 4 + 2 * d * d), settings.dtype)
    notes = np.zeros((len(settings), points.NOTES), settings.dtype)
    problem.run(points.sum_points, [settings, found, notes], 0, SUMS_COST)
    found = found.T.reshape(-1, *shape)
    G, A = found[4:].reshape(2, d, d, *shape)
    return Sums(found[0], found[1], found[2], found[3], G, A, list(notes.T[points.G_MUMU :].reshape(-1, *shape)))
