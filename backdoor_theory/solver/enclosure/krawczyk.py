"""Krawczyk's test, which proves that a box holds exactly one root of a system of equations F(x) = 0.

Let J hold the Jacobian throughout a box X around x, and let Y be any matrix. If x − Y·F(x) + (I − Y·J)·(X − x) lies
in the interior of X, then F has exactly one root in X.
"""

from collections.abc import Callable, Sequence

from flint import arb, arb_mat

from backdoor_theory.errors import ConvergenceError

#: How often the box may be widened.
ROUNDS = 4


def isolate(
    F: arb_mat, jacobian: Callable[[list[arb]], arb_mat], x: Sequence[arb], least: Sequence[arb], most: Sequence[arb]
) -> list[arb]:
    """Bounds on the distance from `x` to a root, given the column `F` = F(x).

    The root is the only one in the last box that `jacobian` was called on, whose radii lie from `least` to `most`.
    """
    radii, size = list(least), len(x)
    identity = arb_mat([[int(i == j) for j in range(size)] for i in range(size)])
    for _ in range(ROUNDS):
        offsets = [arb(0, radius) for radius in radii]
        box = [centre + offset for centre, offset in zip(x, offsets, strict=True)]
        J = jacobian(box)
        if not all(entry.is_finite() for entry in (*F.entries(), *J.entries())):
            raise ConvergenceError("no enclosure: the equations could not be bounded near this solution")
        try:
            Y = J.mid().solve(identity, algorithm="approx").mid()
        except ZeroDivisionError:
            break
        moves = ((identity - Y * J) * arb_mat(size, 1, offsets) - Y * F).entries()
        if all(abs(move) < radius for move, radius in zip(moves, radii, strict=True)):
            return moves
        # Where the root is exactly 0, a small share of the largest radius gives the box an interior.
        radii = [
            max(radius, (4 * abs(move) + (limit / 2**64 if radius == 0 else 0)).upper())
            for radius, move, limit in zip(radii, moves, most, strict=True)
        ]
        if not all(radius < limit for radius, limit in zip(radii, most, strict=True)):
            raise ConvergenceError("no enclosure: no root could be proved to lie within the accuracy of this solution")
    raise ConvergenceError("no enclosure: the equations are too nearly singular at this solution")
