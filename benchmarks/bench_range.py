"""The whole range of the solver.

10,000 seeded cases: 500 random spectra with condition numbers up to 1e8 and ‖μ‖ from 0.1 to 5, each at 20 settings with
λ from 1e-7 to 100, α up to 1e6, φ up to 1/2 and κ up to 50. The ends α = 0, φ = 0, φ = 1/2 and κ = 0 each come up in
about one case in ten. Half of the spectra have an intercept and unequal classes. The least accurate point of each
spectrum, by its own estimate, and one other are solved again with `digits=15`, which gives the measured error.
"""

import numpy as np

import backdoor_theory as bt
from backdoor_theory.results.rates import OUTPUTS

LOSSES = ["squared", "logistic", "exponential", "algebraic"]


def cases(rng, intercept, points=20):
    """A geometry, and the arguments of `solve` at so many points."""
    blocks = rng.integers(2, 9)
    eigenvalues = 10 ** (rng.uniform(-1, 2) - rng.uniform(0, 8) * np.r_[0, rng.random(blocks - 2), 1])
    mean, trigger = rng.normal(size=(2, blocks))
    if rng.random() < 0.4:
        trigger = np.eye(blocks)[rng.integers(blocks)]
        mean *= 1 - trigger
    mean *= 0.1 * 50 ** rng.random() / np.linalg.norm(mean)
    geometry = bt.Geometry.from_spectrum(eigenvalues, mean, trigger, rng.integers(1, 300, blocks))

    def sometimes(end, usual):
        return np.where(rng.random(points) < 0.1, end, usual)

    phi = sometimes(0, sometimes(0.5, rng.uniform(0, 0.5, points)))
    return geometry, {
        "n": sometimes(np.inf, geometry.p / 10 ** rng.uniform(-3, np.log10(50), points)),
        "lam": 10 ** rng.uniform(-7, 2, points),
        "phi": phi,
        "alpha": sometimes(0, 10 ** rng.uniform(-2, 6, points)),
        "positive": (1 - phi) * rng.uniform(0.05, 0.95, points) if intercept else np.full(points, 0.5),
    }


def survey(loss, rng, spectra=125, checked=1):
    solved, estimated, measured = 0, 0, 0
    for intercept in np.arange(spectra) % 2 == 1:
        geometry, setting = cases(rng, intercept)
        try:
            s = bt.solve(geometry, loss, intercept=intercept, **setting)
        except bt.ConvergenceError as error:
            print(error)
            continue
        index = np.r_[s.error.argmax(), :checked]
        exact = bt.solve(geometry, loss, intercept=intercept, digits=15, **{k: v[index] for k, v in setting.items()})
        ours, right = (np.array([getattr(x, name) for name in OUTPUTS], float) for x in (s[index], exact))
        solved, estimated = solved + s.error.size, max(estimated, s.error.max())
        measured = max(measured, np.max(abs(ours - right) / (abs(right) + 1e-280)))
    return {
        "loss": loss,
        "converged": f"{solved:,} of {20 * spectra:,}",
        "largest estimated error": f"{estimated:.1e}",
        "largest measured error": f"{measured:.1e}",
    }


def run():
    rng = np.random.default_rng(0)
    yield "Relative errors, over all fields:", [survey(loss, rng) for loss in LOSSES]
