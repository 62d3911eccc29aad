"""The roots of Theorem 1 at an array of points, as the solver's loops find them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from backdoor_theory.arithmetic import Array, Values, is_precise, like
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
        f, w = columns(rows, shape), H + vectors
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
    """The error is infinite where no root was found. `reliability` has the notes of that name in `points`, if any."""

    fields: Fields
    error: Array
    iterations: Values
    regime: Regime
    reliability: Sequence[Array] = ()


class Sums(NamedTuple):
    """The sums over the spectrum at each point. G[i][j] and A[i][j] are arrays like the others."""

    t: Array
    tau: Array
    tr_CR: Array
    tr_C2R2: Array
    G: Array
    A: Array

    @staticmethod
    def of(rows: Array, vectors: int, shape: tuple[int, ...]) -> "Sums":
        """From a matrix with a row for each point."""
        t, tau, tr_CR, tr_C2R2 = columns(rows[:, :4], shape)
        G, A = rows.T[4:].reshape(2, vectors, vectors, *shape)
        return Sums(t, tau, tr_CR, tr_C2R2, G, A)


def columns(rows: Array, shape: tuple[int, ...]) -> list[Array]:
    """The columns of a matrix with a row for each point, each in the `shape` of the points."""
    return list(rows.T.reshape(rows.shape[1], *shape))


def solve_rows(
    problem: Problem, p: Parameters, regime: Regime, start: Array | None = None, directions: Array | None = None
) -> tuple[Array, Array, Array]:
    """Matrices of the fields, of their slopes along any `directions`, and of the notes, in the precision of `p`."""
    settings, count = problem.settings(p, regime), field_count(len(problem.labels), problem.vectors)
    fields = np.array(like(settings, start), order="C") if start is not None else _blank(settings, count)
    slopes = _blank(settings, 0 if directions is None else count)
    notes = _blank(settings, points.RELIABILITY + (_reliability_columns(problem, p) if directions is None else 0))
    tables = [settings, slopes if directions is None else directions, fields, slopes, notes]
    problem.run(points.solve_points, tables, regime, SOLVE_COST)
    return fields, slopes, notes


def residuals(problem: Problem, p: Parameters, regime: Regime, fields: Fields) -> Array:
    """The largest relative residual of Theorem 1 at each point."""
    settings = problem.settings(p, regime)
    found = _blank(settings, 1)
    problem.run(points.recheck_points, [settings, fields.rows(p.shape), found], regime, SOLVE_COST)
    return found.reshape(p.shape)


def squared_sums(problem: Problem, p: Parameters) -> tuple[Sums, list[Array]]:
    """The sums at the τ of the squared loss, which depends only on n and λ, and the notes on their reliability."""
    inverse_n, lam, d = problem.inverse_n(p), problem.lam(p), problem.vectors
    shape = np.broadcast(inverse_n, lam).shape
    settings = table([inverse_n, lam], shape, lam)
    sums, notes = _blank(settings, 4 + 2 * d * d), _blank(settings, _reliability_columns(problem, p))
    problem.run(points.squared_points, [settings, sums, notes], 0, SUMS_COST)
    return Sums.of(sums, d, shape), columns(notes, shape)


def sums_at(problem: Problem, p: Parameters, t: Values, d_lam: Values = 0, d_t: Values = 0) -> tuple[Sums, Sums]:
    """The sums at t, and their slopes along (`d_lam`, `d_t`)."""
    given, d = [problem.lam(p), t, d_lam, d_t], problem.vectors
    shape = np.broadcast(*given).shape
    settings = table(given, shape, p["lam"])
    sums, slopes = _blank(settings, 4 + 2 * d * d), _blank(settings, 4 + 2 * d * d)
    problem.run(points.sum_points, [settings, sums, slopes], 0, SUMS_COST)
    return Sums.of(sums, d, shape), Sums.of(slopes, d, shape)


def _reliability_columns(problem: Problem, p: Parameters) -> int:
    """A sample is judged once, in doubles."""
    return points.RELIABILITY_COLUMNS if problem.geometry.sample and not is_precise(p["lam"]) else 0


def _blank(settings: Array, width: int) -> Array:
    """A matrix of NaN with a row for each setting."""
    return np.full((len(settings), width), np.nan, settings.dtype)
