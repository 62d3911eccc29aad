"""Checking claims.

`verify` is timed as a process, beside one that only imports sympy. It derives every formula, searches for every
certificate and checks it, with nothing stored between runs. `check` is timed in a warm process, on relations that are
already built, and includes the checker. Beside it is sympy's `ask` under the same assumptions, which gives no
certificate. Everything runs once, and `ask` is stopped after 2 s. The
conjectures on the library's formulas are timed after the derivative has been taken. `falsify` tries its default 30,000
models once the solver is loaded, and stops at the first counterexample.
"""

import multiprocessing
import sys
import time

import sympy
from sympy import Q, Rational, expand

import backdoor_theory as bt
from backdoor_theory.symbolic.symbols import alpha, g_mumu, g_muv, g_vv, lam, phi, tau
from benchmarks.timing import SCRIPT, duration, process
from verification import check, falsify

STANDING = Q.positive(1 - 2 * phi) & Q.positive(g_mumu * g_vv - g_muv**2)


def relations():
    h_mu, h_v, below = bt.symbolic.h_mu(), bt.symbolic.h_v(), bt.symbolic.formula("denominator").expression
    misfit = (1 - phi) * (1 - h_mu) ** 2 + phi * (1 + h_mu - alpha * h_v) ** 2
    valley = expand((alpha**2 - 2) ** 2 + (lam**3 - 3 * alpha) ** 2)
    return {
        "Orthogonal h_μ falls with φ": -bt.symbolic.h_mu("orthogonal").diff(phi),
        "D_proj > 0": below,
        "The misfit is below that of θ = 0": 1 - misfit,
        "AM-GM in four variables, plus 1/100": alpha**4
        + tau**4
        + lam**4
        + 1
        - 4 * alpha * tau * lam
        + Rational(1, 100),
        "h_v > 0": h_v,
        "h_μ < 1": 1 - h_mu,
        "False only in a hole of width 1e-25": valley - Rational(1, 10**50),
        "Degree 200 in five variables": (alpha + tau + lam + g_vv + 1) ** 200 - (alpha + tau) ** 100 * (lam + 1) ** 100,
    }


#: A formula, its case, a variable, and the sign that the slope is conjectured to have.
SLOPES = [
    ("alpha-star", "orthogonal", "phi", "<"),
    ("alpha-star", "orthogonal", "g_vv", "<"),
    ("alpha-star", "isotropic", "lam", ">"),
    ("alpha-star", "isotropic", "kappa", ">"),
    ("alpha-star", "general", "phi", "<"),
    ("h-v-peak", "general", "phi", ">"),
    ("h-v-peak", "isotropic", "lam", "<"),
    ("h-v-peak", "isotropic", "kappa", "<"),
    ("clean-accuracy", "isotropic", "phi", "<"),
    ("clean-accuracy", "orthogonal", "phi", "<"),
    ("clean-accuracy", "isotropic", "lam", ">"),
    ("clean-accuracy", "isotropic", "kappa", "<"),
    ("attack-success", "isotropic", "phi", ">"),
    ("attack-success", "orthogonal", "phi", ">"),
    ("attack-success", "isotropic", "lam", "<"),
]


def conjectures():
    for name, case, variable, sign in SLOPES:
        expression = bt.symbolic.formula(name, case).expression
        slope = expression.diff(g_vv) if variable == "g_vv" else bt.symbolic.derivative(expression, variable)
        yield f"`{name}` {'rises' if sign == '>' else 'falls'} with `{variable}`", case, slope, sign
    accuracy = bt.symbolic.formula("clean-accuracy", "orthogonal").expression
    yield "`clean-accuracy` > 1/2", "orthogonal", accuracy - Rational(1, 2), ">"
    yield "`sigma2` > 0", "general", bt.symbolic.formula("sigma2").expression, ">"


def timed(function, *arguments, **options):
    start = time.perf_counter()
    return function(*arguments, **options), duration(time.perf_counter() - start)


def settled():
    for words, case, expression, sign in conjectures():
        outcome, seconds = timed(check, sympy.Rel(expression, 0, sign, evaluate=False))
        yield {"Conjecture": words, "Case": case, "`check`": outcome.verdict, "Time": seconds}


def falsified():
    trials = {
        "h_v > 0": (lambda s: s.h_v > 0, {}),
        "h_μ falls with φ": (lambda s: s.derivative("h_mu", "phi") < 0, {}),
        "h_v rises with φ if α ≤ 0.2": (lambda s: s.derivative("h_v", "phi") > 0, {"alpha": (0.01, 0.2)}),
    }
    falsify(lambda s: s.h_v > 0 * s.derivative("h_v", "phi"), models=10_000)  # this loads the compiled solver
    for words, (predicate, ranges) in trials.items():
        found, seconds = timed(falsify, predicate, "logistic", **ranges)
        yield {"Conjecture": words, "Counterexample": "found" if found else "none", "Time": seconds}


def ask(expression):
    start = time.perf_counter()
    answer = {True: "true", False: "false", None: "unknown"}[sympy.ask(Q.positive(expression), STANDING)]
    return {"`ask`": answer, "Its time": duration(time.perf_counter() - start)}


def compare(expression):
    relation = sympy.Gt(expression, 0, evaluate=False)
    outcome, seconds = timed(check, relation)
    ours = {"`check`": outcome.verdict, "Time": seconds}
    with multiprocessing.Pool(1) as pool:
        pool.apply(ask, [alpha - 1])
        try:
            return ours | pool.apply_async(ask, [expression]).get(2)
        except multiprocessing.TimeoutError:
            return ours | {"`ask`": "stopped", "Its time": "> 2 s"}


def run():
    base = process(sys.executable, "-c", "import sympy", repeats=3)
    rows = [{"Command": "`import sympy`", "Time": duration(base), "Ratio": "1"}]
    for arguments in (["verify"], ["verify", "prop9"], ["verify", "--help"]):
        seconds = process(SCRIPT, *arguments, repeats=1)
        rows.append(
            {"Command": f"`{' '.join(arguments)}`", "Time": duration(seconds), "Ratio": f"{seconds / base:.1f}"}
        )
    yield "The command, against importing sympy:", rows
    check(alpha**4 + lam**4 + 2 >= 4 * alpha * lam)  # this loads every part of the search
    yield "One relation:", [{"Relation": name} | compare(expression) for name, expression in relations().items()]
    yield "Conjectures on the library's formulas:", list(settled())
    yield "`falsify`, for the logistic loss:", list(falsified())
