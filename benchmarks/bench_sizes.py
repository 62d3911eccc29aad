"""The solver, small and large.

Spectra fall as 1/k, with a random mean and trigger. Unless a row says otherwise, p = 1000, n = 3p, λ = 0.003, φ = 0.1
and α runs from 0 to 10. Only the first table includes loading the compiled code.
"""

import subprocess
import sys
from functools import partial

import numpy as np

import backdoor_theory as bt
from benchmarks.timing import best_of, duration, load_compiled_solver

USUAL = {"n": 3000, "lam": 0.003, "phi": 0.1}
MILLION = """
import resource, time, numpy as np, backdoor_theory as bt
start = time.perf_counter()
loss, lam, alpha = "{}", np.geomspace(1e-4, 1, {})[:, None], np.linspace(0, 3, {})
s = bt.solve(bt.Geometry.cifar10(), loss, n=9600, lam=lam, phi=0.05, alpha=alpha)
s.clean_accuracy, s.attack_success()
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def geometry(p):
    mean, trigger = np.random.default_rng(0).normal(size=(2, p))
    return bt.Geometry.from_spectrum(30 / np.arange(1, p + 1), mean / p**0.5, trigger)


def by_hand(kappa, lam, phi, alpha):
    """The fields of the squared loss on isotropic data, as one would write them in numpy."""
    tau = (1 - lam - kappa + np.sqrt((1 - lam - kappa) ** 2 + 4 * lam)) / 2
    x = tau / (lam + tau)
    y, q, rho = x * phi * alpha**2, 1 + 2 * (1 - phi) * x, kappa * x * x
    d = 1 + x + (1 + (1 - phi) * x) * y
    h_mu, h_v = x * (1 - 2 * phi + (1 - phi) * y) / d, x * phi * q * alpha / d
    miss1, miss2 = 1 - h_mu, q / d
    signal, misfit = h_mu**2 + h_v**2, (1 - phi) * miss1**2 + phi * miss2**2
    sigma2 = (signal + rho * misfit) / (1 - rho)
    return h_mu, h_v, sigma2, tau**2 * (misfit + sigma2), (1 - phi) * tau * miss1, phi * tau * miss2


def dimensions():
    for p in (10, 100, 1000, 10_000):
        rng, setting = np.random.default_rng(2), USUAL | {"n": 2000, "alpha": 2, "intercept": False}
        y = np.arange(2000) % 2
        x = rng.normal(size=(2000, p)) + y[:, None] * 4 / p**0.5
        works = {
            "`from_spectrum` and a solve": lambda p=p, setting=setting: bt.solve(geometry(p), **setting),
            "`from_data` on 2,000 rows and a solve": lambda x=x, y=y, setting=setting: bt.solve(
                bt.Geometry.from_data(x, y, np.ones(x.shape[1])), **setting
            ),
        }
        yield {"p": f"{p:,}"} | {name: duration(best_of(work, 2)) for name, work in works.items()}


def questions():
    lam, column = np.geomspace(1e-4, 1, 50), np.linspace(0.01, 0.2, 50)[:, None]
    for name, g, n in [("p = 1000", geometry(1000), 3000), ("CIFAR-10", bt.Geometry.cifar10(), 9600)]:
        rows = [bt.Component(0.5, 1, (1, 0)), bt.Component(0.45, -1, (-1, 0), 2), bt.Component(0.05, 1, (-1, 2), 0)]
        works = {
            "`peak`, 50 λ × 50 φ": partial(bt.peak, g, "attack_success", n=n, lam=lam, phi=column, alpha_test=2),
            "`least_poison`, 50 λ × 50 α_test": partial(bt.least_poison, g, 0.9, n=n, lam=lam, alpha_test=20 * column),
            "one `least_poison`": partial(bt.least_poison, g, 0.9, n=n, lam=0.003, alpha_test=2),
            "one `best_penalty`": partial(bt.best_penalty, g, 0.01, n=n, phi=0.05, alpha_test=2),
            "one mixture": partial(bt.solve, g, n=n, lam=0.003, mixture=rows, intercept=True),
        }
        yield {"data": name} | {heading: duration(best_of(work, 3)) for heading, work in works.items()}


def millions():
    for loss, lams in [("logistic", 1000), ("logistic", 1), ("squared", 10**6)]:
        code = MILLION.format(loss, lams, 10**6 // lams)
        seconds, kib = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.split()
        work = f"{loss}, {lams:,} λ × {10**6 // lams:,} α"
        yield {"CIFAR-10": work, "time": duration(float(seconds)), "peak memory": f"{int(kib) / 1024:.0f} MiB"}


def closed_forms():
    alpha = np.linspace(0, 10, 10**6)
    ours = partial(bt.solve, bt.Geometry.isotropic(1000), "squared", alpha=alpha, **USUAL)
    theirs = partial(by_hand, 1000 / USUAL["n"], USUAL["lam"], USUAL["phi"], alpha)
    s = ours()
    np.testing.assert_allclose([s.h_mu, s.h_v, s.sigma2, s.gamma, s.eta1, s.eta2], theirs(), 1e-12)
    mine, plain = best_of(ours, 9), best_of(theirs, 9)
    return [{"`solve`": duration(mine), "hand-written numpy": duration(plain), "ratio of times": f"{mine / plain:.2f}"}]


def run():
    # First, while this process is small: a child inherits its parent's peak memory.
    yield "A million points, with both rates, in a process of their own:", list(millions())
    load_compiled_solver()
    yield "The logistic loss as p grows:", list(dimensions())
    yield "Maps of attack success and single questions, for the logistic loss:", list(questions())
    yield "The squared loss at a million α on isotropic data:", closed_forms()
