"""The linear system of a Newton step."""

from backdoor_theory.arithmetic import Array, Real, compilable

SIDES = 4


@compilable
def measure_rows(rows: Array, x: Array, sizes: Array, tiny: Real) -> None:
    """The size of the terms in each row at the fields `x`. Beside it, the row's residual is large or small."""
    n = rows.shape[1] - SIDES
    for i in range(len(rows)):
        size = abs(rows[i, n]) + tiny
        for j in range(n):
            size += abs(rows[i, j] * x[j])
        sizes[i] = size


@compilable
def eliminate(rows: Array, sizes: Array, moves: Array, n: int) -> None:
    """For each right-hand side, the move of the first `n` unknowns that cancels it, and of the fields that follow.

    Pivots are chosen relative to `sizes`, so that an unknown keeps its relative accuracy however small it is.
    """
    unknowns = rows.shape[1] - SIDES
    for j in range(n):
        best = j
        for i in range(j + 1, n):
            if abs(rows[i, j]) / sizes[i] > abs(rows[best, j]) / sizes[best]:
                best = i
        for column in range(j, unknowns + SIDES):
            rows[j, column], rows[best, column] = rows[best, column], rows[j, column]
        sizes[best] = sizes[j]
        for i in range(j + 1, n):
            if rows[i, j] != 0:
                factor = rows[i, j] / rows[j, j]
                for column in range(j + 1, unknowns + SIDES):
                    rows[i, column] -= factor * rows[j, column]
    for side in range(SIDES):
        move = moves[side]
        for i in range(n - 1, -1, -1):
            total = rows[i, unknowns + side]
            for j in range(i + 1, n):
                total += rows[i, j] * move[j]
            move[i] = -total / rows[i, i]
        for i in range(unknowns, len(rows)):
            total = rows[i, unknowns + side]
            for j in range(n):
                total += rows[i, j] * move[j]
            move[i] = total
