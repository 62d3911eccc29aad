"""The solver against the paper's method.

Both solve the logistic loss at φ = 0.05. The isotropic data have p = 1000 and n = 2000, with α from 0 to 30. CIFAR-10
has its plug-in spectrum and n = 9600, with α from 0 to 1.5. A grid has 100 α and 100 λ; the paper's method is timed on
every eleventh λ and scaled up. The last column is its largest relative distance from our h_μ, h_v and σ², whose own
estimated error is below 2e-11.
"""

import time

import numpy as np

import backdoor_theory as bt
from benchmarks import paper_method
from benchmarks.timing import best_of, duration

ISOTROPIC, CIFAR10 = bt.Geometry.isotropic(1000), bt.Geometry.cifar10(correct=False)
SETTINGS = [("isotropic", ISOTROPIC, 2000, lam, 30, 10) for lam in (0.5, 0.1, 0.01, 0.001)]
SETTINGS.append(("CIFAR-10", CIFAR10, 9600, 1e-4, 1.5, 0.5))


def race(g, n, lams, alphas, every=1):
    """Our time, the paper's, and the distance between the answers."""

    def ours():
        return bt.solve(g, n=n, lam=np.c_[lams], phi=0.05, alpha=alphas)

    spectrum, s = (g.eigenvalues, g.multiplicities, g.mean, g.trigger), ours()[::every]
    times = []
    for _ in range(5 if len(alphas) == 1 else 1):
        start = time.perf_counter()
        theirs = np.array([paper_method.sweep(*spectrum, n, lam, 0.05, alphas) for lam in lams[::every]])
        times.append((time.perf_counter() - start) * len(lams) / len(theirs))
    right = np.stack([s.h_mu, s.h_v, s.sigma2], axis=-1)
    return best_of(ours), min(times), np.max(abs(theirs - right) / np.where(right == 0, 1, abs(right)))


def row(work, ours, theirs, gap):
    cells = duration(ours), duration(theirs), f"{theirs / ours:.0f}×", f"{gap:.0e}"
    return {"work": work} | dict(zip(["ours", "paper's method", "ratio", "its error"], cells, strict=True))


def run():
    rows = [
        row(f"200 α, {name}, λ = {lam:g}", *race(g, n, [lam], np.linspace(0, top, 200)))
        for name, g, n, lam, top, _ in SETTINGS
    ]
    for name, g, n, lams, top in [
        ("isotropic", ISOTROPIC, 2000, (1e-3, 0.5), 30),
        ("CIFAR-10", CIFAR10, 9600, (1e-4, 0.1), 1.5),
    ]:
        result = race(g, n, np.geomspace(*lams, 100), np.linspace(0, top, 100), every=11)
        rows.append(row(f"10,000 points, {name}, λ from {lams[0]:g} to {lams[1]:g}", *result))
    cold = np.array([race(g, n, [lam], [alpha]) for _, g, n, lam, _, alpha in SETTINGS])
    rows.append(row("one cold solve of each of the five, at α = 10 or 0.5", *cold[:, :2].sum(axis=0), cold[:, 2].max()))
    yield "Sweeps, grids and single points:", rows
