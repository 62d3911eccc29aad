"""The linear system of a Newton step."""

from backdoor_theory.arithmetic import Array, Real, compilable
from backdoor_theory.solver.workspace import SIDES


@compilable
def measure_rows(rows: Array, x: Array, sizes: Array, tiny: Real) -> None:
    """Fill `sizes` with the size of the terms in each row at the fields `x`. Residuals are measured against it."""
    n = rows.shape[1] - SIDES
    for i in range(len(rows)):
        size = abs(rows[i, n]) + tiny
        for j in range(n):
            size += abs(rows[i, j] * x[j])
        sizes[i] = size


@compilable
def eliminate(rows: Array, sizes: Array, moves: Array) -> None:
    """Gaussian elimination. For each right-hand side, `moves` receives the change of every field that cancels it.

    Pivots are chosen relative to `sizes`, so that an unknown keeps its relative accuracy however small it is.
    """
    n = rows.shape[1] - SIDES
    for j in range(n):
        best, largest = j, abs(rows[j, j]) / sizes[j]
        for i in range(j + 1, n):
            if abs(rows[i, j]) > largest * sizes[i]:
                best, largest = i, abs(rows[i, j]) / sizes[i]
        if best != j:
            for column in range(j, n + SIDES):
                rows[j, column], rows[best, column] = rows[best, column], rows[j, column]
            sizes[best] = sizes[j]
        for i in range(j + 1, n):
            if rows[i, j] != 0:
                factor = rows[i, j] / rows[j, j]
                for column in range(j + 1, n + SIDES):
                    rows[i, column] -= factor * rows[j, column]
    for i in range(n - 1, -1, -1):
        _substitute(rows, moves, i, i + 1, -1 / rows[i, i])
    for i in range(n, len(rows)):
        _substitute(rows, moves, i, 0, 1.0)


@compilable
def _substitute(rows: Array, moves: Array, i: int, first: int, factor: Real) -> None:
    """The moves of field i, from those of the unknowns from `first` on."""
    n = rows.shape[1] - SIDES
    for side in range(SIDES):
        total = rows[i, n + side]
        for j in range(first, n):
            total += rows[i, j] * moves[side, j]
        moves[side, i] = total * factor
