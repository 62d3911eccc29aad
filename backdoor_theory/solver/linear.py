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
def eliminate(rows: Array, sizes: Array, moves: Array) -> None:
    """For each right-hand side, the move of the unknowns that cancels it, and of the fields that follow.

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
    step, slope, noise, more_noise = rows[i, n], rows[i, n + 1], rows[i, n + 2], rows[i, n + 3]
    for j in range(first, n):
        entry = rows[i, j]
        step, slope = step + entry * moves[0, j], slope + entry * moves[1, j]
        noise, more_noise = noise + entry * moves[2, j], more_noise + entry * moves[3, j]
    moves[0, i], moves[1, i], moves[2, i], moves[3, i] = (
        step * factor,
        slope * factor,
        noise * factor,
        more_noise * factor,
    )
