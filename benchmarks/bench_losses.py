"""Losses from expressions.

Each built-in loss is timed beside the same loss from `Loss.from_expression`. A ratio is the expression's time divided
by the built-in's, each the best of several runs taken in turn. Margins are Gaussian with deviation 10. "Compiled" is
the loop that the compiled solver runs, on the same 20,000 margins. Solves are isotropic, with p = 500, n = 1000,
λ = 0.05 and φ = 0.1. A loss that is not built in is divided by the built-in logistic loss.
"""

from functools import partial

import numba
import numpy as np
import sympy
from sympy import Max, Piecewise, Rational, cosh, exp, log, sqrt

import backdoor_theory as bt
from backdoor_theory.solver.compilation import compiled_loss
from benchmarks.timing import best_of, duration

t = sympy.Symbol("t")
THIRD = Rational(1, 3)
SPELLINGS = [
    ("logistic", log(1 + exp(-t))),
    ("logistic", log(2 * cosh(t / 2)) - t / 2),
    ("exponential", exp(-t)),
    ("algebraic", sqrt(1 + t**2) - t),
    ("squared", (1 - t) ** 2 / 2),
    ("squared-hinge", Max(0, 1 - t) ** 2),
]
OTHERS = [
    ("logistic", -log(bt.symbolic.Phi(t))),
    ("logistic", t / (exp(t) - 1)),
    ("logistic", Piecewise((1 - t, t < THIRD), (2 / sqrt(27 * t), True))),  # distance-weighted discrimination
    ("logistic", Max(0, 1 - t) ** Rational(3, 2)),
]
MARGINS = 10 * np.random.default_rng(0).normal(size=20_000)


BLOCK = np.tile(MARGINS, (4, 1))  # the solver's layout: margins, slopes, curvatures and weights


@numba.njit
def fill(at_block, block):
    at_block(block, block.shape[1])


def solve(loss, **options):
    return bt.solve(bt.Geometry.isotropic(500), loss, n=1000, lam=0.05, phi=0.1, **options)


#: Each job, and how often it is repeated.
JOBS = {
    "20,000 margins": (lambda loss: loss.derivatives(MARGINS), 10),
    "Compiled": (lambda loss: fill(compiled_loss(loss)[1], BLOCK), 10),
    "Solve 2,000 α": (partial(solve, alpha=np.linspace(0, 20, 2000)), 3),
    "Solve to 100 digits": (partial(solve, alpha=3, digits=100), 1),
}


def row(name, expression):
    sympy.core.cache.clear_cache()
    cells = {"Expression": f"`{expression}`", "Beside": name}
    cells["Construction"] = duration(best_of(partial(bt.Loss.from_expression, expression), 1))
    pair = bt.Loss.of(name), bt.Loss.from_expression(expression)
    for heading, (job, repeats) in JOBS.items():
        built_in, derived = np.min([[best_of(partial(job, loss), repeats) for loss in pair] for _ in range(2)], axis=0)
        cells[heading] = f"{derived / built_in:.2f}"
    return cells


def run():
    yield "Built-in losses, written as expressions:", [row(*case) for case in SPELLINGS]
    yield "Other losses:", [row(*case) for case in OTHERS]
