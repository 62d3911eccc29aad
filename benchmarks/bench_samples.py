"""The uncertainty of a prediction from a sample.

Each row draws 250 Gaussian samples. It gives the share of them in which two standard errors cover the prediction from
the true moments, among those that are not refused. The spectrum runs from 0.1 to 3.
"""

import contextlib

import numpy as np

import backdoor_theory as bt

TRIALS = 250
QUANTITIES = ("clean_accuracy", "attack_success", "h_v")
CASES = [  # rows, features, ‖μ‖, and the arguments of `solve` that differ from the usual ones
    (1000, 20, 1.5, {}),
    (300, 100, 1.5, {}),
    (300, 100, 1.5, {"lam": 1e-4, "loss": "hinge"}),
    (300, 100, 1.5, {"alpha_test": 8}),
    (300, 100, 1.5, {"attack": "clean-label", "positive": 0.3}),
    (200, 190, 2, {"lam": 0.01}),
    (100, 300, 3, {}),
    (100, 300, 3, {"lam": 1e-6}),
    (60, 20, 3, {}),
    (60, 20, 0.3, {"loss": "squared", "n": 10_000, "lam": 1}),
]


def coverage(rows, p, norm, changes):
    truth = bt.Geometry.from_spectrum(np.geomspace(0.1, 3, p), np.full(p, norm / p**0.5), np.eye(p)[p // 3])
    setting = {"n": rows, "lam": 0.1, "phi": 0.05, "alpha": 3, "alpha_test": 2, "intercept": True} | changes
    expected, covered = bt.solve(truth, **setting).columns(), []
    for seed in range(TRIALS):
        with contextlib.suppress(bt.InputError):
            s = bt.solve(bt.Geometry.from_data(*truth.draw(rows, seed), truth.directions[1]), **setting)
            covered.append([abs(s.columns()[q] - expected[q])[0] <= 2 * s.uncertainty(q) for q in QUANTITIES])
    shares = {f"`{q}`": f"{share:.0%}" for q, share in zip(QUANTITIES, np.mean(covered, axis=0), strict=True)}
    differs = ", ".join(f"{name} {value}" for name, value in changes.items())
    return {"rows": rows, "p": p, "‖μ‖": str(norm), "setting": differs, "refused": TRIALS - len(covered), **shares}


def run():
    title = "Logistic loss with an intercept, n = rows, λ = 0.1, φ = 0.05, α = 3 and α_test = 2, unless stated:"
    yield title, [coverage(*case) for case in CASES]
