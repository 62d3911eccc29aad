"""Peaks against a dense scan.

5,000 seeded curves: random spectra of two to four blocks, each with a loss, an attack, a lean and an intercept or none,
at 20 settings with λ from 1e-5 to 10, φ from 1e-4 to 0.3, κ up to 10 and α_test from 0.03 to 10. A third of the
triggers are random, a third lie within about 10% of μ, and a third as close to −μ. The scan has α = 0, α = ∞, and 100 α
in each decade from 1e-3 to 1e7. A miss is a point of the scan that is higher than the peak by more than 1e-9 of it.
"""

from unittest import mock

import numpy as np

import backdoor_theory as bt
from backdoor_theory.solver import answers

SCAN = np.r_[0, np.geomspace(1e-3, 1e7, 1001), np.inf]
SETTINGS = 20


def curves(rng, settings=SETTINGS):
    """A geometry, and the arguments that `peak` and `solve` share, as columns."""
    blocks = rng.integers(2, 5)
    mean, trigger = rng.normal(size=(2, blocks)) * 10 ** rng.uniform(-1, 0, (2, blocks))
    mean *= 10 ** rng.uniform(-0.5, 0.7) / np.linalg.norm(mean)
    trigger = rng.choice([0, 1, -1]) * mean / np.linalg.norm(mean) + trigger * 10 ** rng.uniform(-2, -0.7)
    counts = np.r_[np.ones(blocks - 1), rng.integers(1, 300)]
    geometry = bt.Geometry.from_spectrum(10 ** rng.uniform(-2, 1, blocks), mean, trigger, counts)

    def decades(low, high):
        return 10 ** rng.uniform(low, high, (settings, 1))

    loss = rng.choice(bt.Loss.names)
    return geometry, {
        "loss": loss,
        "attack": rng.choice(["relabel", "relabel", "clean-label"]),
        "intercept": bool(rng.integers(2)) and loss != "hinge",  # its best model can be a constant, which has no root
        "lean": rng.choice([0, 0, 1]) * decades(-1, 1),
        "kappa": decades(-3, 1) * (rng.random((settings, 1)) > 0.1),
        "lam": decades(-5, 1),
        "phi": decades(-4, -0.5),
        "alpha_test": decades(-1.5, 1),
    }


def shortfalls(geometry, setting, scan=SCAN):
    """For each quantity, how far the scan rises above each peak, relatively."""
    with mock.patch.object(answers, "TOLERANCE", 1e-6):  # only the highest point of the scan needs all of its digits
        dense = bt.solve(geometry, alpha=scan, **setting)
    for of, height in {"h_v": lambda s: s.h_v, "attack_success": lambda s: s.attack_success()}.items():
        found = height(bt.peak(geometry, of, **setting))[:, 0]
        rival = height(bt.solve(geometry, alpha=scan[height(dense).argmax(axis=1), None], **setting))[:, 0]
        yield of, (rival - found) / (abs(found) + 1e-200)


def run():
    rng, gaps = np.random.default_rng(0), {"h_v": [], "attack_success": []}
    for _ in range(5000 // SETTINGS):
        for of, gap in shortfalls(*curves(rng)):
            gaps[of] += list(gap)
    yield (
        "Misses:",
        [
            {
                "peak of": of,
                "curves": f"{len(gap):,}",
                "misses": np.sum(~(np.array(gap) <= 1e-9)),
                "worst": f"{max(gap):.0e}",
            }
            for of, gap in gaps.items()
        ],
    )
