"""Losses from expressions.

Each built-in loss is timed beside the same loss from `Loss.from_expression`. A cell is the expression's time divided
by the built-in's, each the best of several runs taken in turn. Margins are Gaussian with deviation 10; in the column
"wide", a tenth of them are spread out to ±1e20. Solves are isotropic, with p = 500, n = 1000, λ = 0.05 and φ = 0.1.
"""

from functools import partial

import numpy as np
import sympy
from sympy import Max, Piecewise, Rational, cosh, exp, log, sqrt

import backdoor_theory as bt
from backdoor_theory.arithmetic import precise, precision
from benchmarks.timing import best_of, duration

t = sympy.Symbol("t")
EXPRESSIONS = [
    ("logistic", log(1 + exp(-t))),
    ("logistic", log(2 * cosh(t / 2)) - t / 2),
    ("exponential", exp(-t)),
    ("algebraic", sqrt(1 + t**2) - t),
    ("squared", (1 - t) ** 2 / 2),
    ("hinge", Max(0, 1 - t)),
    ("squared-hinge", Max(0, 1 - t) ** 2),
    ("huber-hinge", Piecewise((Rational(1, 2) - t, t < 0), ((1 - t) ** 2 / 2, t < 1), (0, True))),
]


def ratio(work, built_in, derived, repeats):
    times = [[best_of(partial(work, loss), repeats) for loss in (built_in, derived)] for _ in range(3)]
    base, own = np.min(times, axis=0)
    return f"{own / base:.2f}"


def run():
    rng = np.random.default_rng(0)
    margins = 10 * rng.normal(size=(100, 200))
    wide = np.where(rng.random(margins.shape) < 0.1, margins * 10 ** rng.uniform(0, 19, margins.shape), margins)
    arrays = {"8 doubles": margins[0, :8], "20,000 doubles": margins, "wide": wide}
    arrays["20,000 singles"] = margins.astype(np.float32)
    solve = partial(bt.solve, bt.Geometry.isotropic(500), n=1000, lam=0.05, phi=0.1)
    solves = {
        "one α": {"alpha": 3},
        "200 α": {"alpha": np.linspace(0, 20, 200)},
        "50 digits": {"alpha": 3, "digits": 50},
    }
    calls, solved = [], []
    for name, expression in EXPRESSIONS:
        sympy.core.cache.clear_cache()
        seconds = best_of(partial(bt.Loss.from_expression, expression), 1)
        pair = bt.Loss.of(name), bt.Loss.from_expression(expression)
        label = {"Built-in": name, "Expression": f"`{expression}`"}
        row = {key: ratio(lambda loss, x=x: loss.derivatives(x), *pair, 20) for key, x in arrays.items()}
        with precision(50):
            row["200 at 50 digits"] = ratio(lambda loss, x=precise(margins[0]): loss.derivatives(x), *pair, 5)  # noqa: B008
        calls.append(label | {"Construction": duration(seconds)} | row)
        solved.append(
            label | {key: ratio(lambda loss, o=o: solve(loss=loss, **o), *pair, 1) for key, o in solves.items()}
        )
    yield "A call of `derivatives`:", calls
    yield "A call of `solve`:", solved
