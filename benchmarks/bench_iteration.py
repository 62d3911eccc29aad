"""The solver against damped iteration.

The paper describes its method in Appendix D. The baseline is not its code, but our own numpy version of that
description: damped iteration on 100 Gauss–Hermite nodes, with each α started from the last. Both solve the logistic
loss at φ = 0.05 for 200 α, and both are timed in full, ours with the compiled code loaded. The isotropic data have p =
1000 and n = 2000, with α up to 30. CIFAR-10 has its plug-in spectrum and n = 9600, with α up to 1.5. The last column is
the baseline's largest relative distance from our h_μ, h_v and σ², whose own estimated error is below 2e-11.
"""

from functools import partial

import numpy as np

import backdoor_theory as bt
from benchmarks import damped_iteration
from benchmarks.timing import best_of, duration, load_compiled_solver

SETTINGS = [("isotropic", bt.Geometry.isotropic(1000), 2000, lam, 30) for lam in (0.5, 0.1, 0.01, 0.001)]
SETTINGS.append(("CIFAR-10", bt.Geometry.cifar10(correct=False), 9600, 1e-4, 1.5))


def race(name, g, n, lam, top):
    alphas = np.linspace(0, top, 200)
    ours = partial(bt.solve, g, n=n, lam=lam, phi=0.05, alpha=alphas)
    theirs = partial(damped_iteration.sweep, g.eigenvalues, g.multiplicities, g.mean, g.trigger, n, lam, 0.05, alphas)
    s, mine, baseline = ours(), best_of(ours), best_of(theirs, 1)
    right = np.c_[s.h_mu, s.h_v, s.sigma2]
    return {
        "200 α": f"{name}, λ = {lam:g}",
        "ours": duration(mine),
        "damped iteration": duration(baseline),
        "ratio": f"{baseline / mine:,.0f}×",
        "its error": f"{np.max(abs(theirs() - right) / np.where(right == 0, 1, abs(right))):.0e}",
    }


def run():
    load_compiled_solver()
    yield "Sweeps:", [race(*setting) for setting in SETTINGS]
