"""Enclosures.

Each row solves one point with ``digits=30``, and then proves it with `Solution.enclosure`. The width is the largest
relative one among the intervals. The geometry is isotropic with p = 1000, and φ = 0.05. No other program gives such a
proof, so there is no baseline.
"""

import math
from functools import partial

import backdoor_theory as bt
from benchmarks.timing import best_of, duration

CASES = [
    ("squared", 2000, "0.5", 4, False),
    ("logistic", 2000, "0.01", 10, False),
    ("logistic", 2000, "0.01", 10, True),
    ("logistic", 900, "1e-6", 5, False),
    ("logistic", 5000, "0.1", 10**6, False),
    ("exponential", math.inf, "0.1", 2, False),
    ("algebraic", 2000, "0.1", 200, False),
]


def run():
    geometry, rows = bt.Geometry.isotropic(1000), []
    for loss, n, lam, alpha, intercept in CASES:
        solve = partial(bt.solve, geometry, loss, n=n, lam=lam, phi="0.05", alpha=alpha, intercept=intercept, digits=30)
        solution = solve()
        width = max((high - low) / abs(high) for low, high in solution.enclosure().values() if low * high > 0)
        setting = {"Loss": loss, "n": n, "λ": lam, "α": alpha, "Intercept": "yes" if intercept else "no"}
        times = {"Solve": duration(best_of(solve, 2)), "Enclosure": duration(best_of(solution.enclosure, 2))}
        rows.append(setting | times | {"Width": f"{float(width):.0e}"})
    yield "One point:", rows
