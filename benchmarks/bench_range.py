"""The whole range of the solver.

For each loss there are 2,500 seeded cases of the paper's attack: 125 random spectra with condition numbers up to 1e8
and ‖μ‖ from 0.1 to 5, each at 20 settings with λ from 1e-7 to 100, α up to 1e6, φ up to 1/2 and κ up to 50. The ends
α = 0, φ = 0, φ = 1/2 and κ = 0 each come up in about one case in ten. Another 1,000 cases are random mixtures on such
spectra, with up to three triggers and six components, scales of 0 or from 0.1 to 10, and coefficients up to 1,000. Half
of the spectra have an intercept and unequal classes.

The least accurate point of each spectrum, by its own estimate, and one other are solved again with `digits=15`, which
gives the measured error. Theorem 1 has no root where the best SVM is the constant θ = 0. A point counts as such if a
loss within 1e-5 of the hinge has a σ² below 1e-8 there, and one within 1e-6 a σ² that is 30 times smaller still.
"""

from functools import partial

import numpy as np
import sympy

import backdoor_theory as bt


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


def random_mixture(rng, intercept, loss, points=20):
    """A geometry, and the arguments of `solve` for a mixture at so many points."""
    geometry, setting = cases(rng, intercept, points)
    triggers, count = rng.integers(1, 4), rng.integers(2, 7)
    geometry = geometry.with_trigger(rng.normal(size=(triggers, len(geometry.mean))))
    rows = [bt.Component(share, 1, ()) for share in rng.dirichlet(np.r_[5, 5, np.full(count - 2, 0.5)], points).T]
    for c, row in enumerate(rows):
        label = (1, -1)[c] if c < 2 else rng.choice([1, -1])
        mean = (
            rng.normal(size=(1 + triggers, 1)) * 10 ** rng.uniform(-1, 3, points) if c > 1 else [label] + [0] * triggers
        )
        scale = 0 if c > 1 and loss != "hinge" and rng.random() < 0.2 else 10 ** rng.uniform(-1, 1, points)
        rows[c] = bt.Component(row.share, label, list(mean), scale)
    return geometry, {"n": setting["n"], "lam": setting["lam"], "mixture": rows}


def at(index, value):
    """Arguments of `solve` at some of their points."""
    if isinstance(value, dict):
        return {name: at(index, item) for name, item in value.items()}
    if isinstance(value, bt.Component):
        return bt.Component(at(index, value.share), value.label, at(index, value.mean), at(index, value.scale))
    return [at(index, item) for item in value] if isinstance(value, list) else value[index] if np.ndim(value) else value


def rounded_hinge(width):
    t, w = sympy.Symbol("t"), sympy.Rational(width)
    return bt.Loss.from_expression(
        sympy.Piecewise((1 - t - w / 2, t < 1 - w), ((1 - t) ** 2 / (2 * w), t < 1), (0, True))
    )


def is_constant(geometry, setting, smoothed):
    wide, narrow = (bt.solve(geometry, loss, intercept=True, errors="nan", **setting).sigma2 for loss in smoothed)
    return (wide < 1e-8) & (narrow <= wide / 30)


def survey(loss, rng, draws, smoothed):
    solved, constant, estimated, measured = 0, 0, 0, 0
    for intercept, draw in zip(np.arange(len(draws)) % 2 == 1, draws, strict=True):
        geometry, setting = draw(rng, intercept)
        s = bt.solve(geometry, loss, intercept=intercept, errors="nan", **setting)
        if loss == "hinge" and intercept and not s.converged.all():
            constant += is_constant(geometry, at(~s.converged, setting), smoothed).sum()
        if not len(good := np.flatnonzero(s.converged)):
            continue
        index = good[[s.error[good].argmax(), 0]]
        exact = bt.solve(geometry, loss, intercept=intercept, digits=15, **at(index, setting))
        ours, right = (
            np.c_[x.h, x.eta, x.intercept, x.sigma2, x.tau, x.gamma, x.delta].astype(float) for x in (s[index], exact)
        )
        solved, estimated = solved + len(good), max(estimated, s.error[good].max())
        measured = max(measured, np.max(abs(ours - right) / (abs(right) + 1e-280)))
    return {
        "loss": loss,
        "solved": f"{solved:,}",
        "constant SVM": constant,
        "failed": 20 * len(draws) - solved - constant,
        "largest estimated error": f"{estimated:.1e}",
        "largest measured error": f"{measured:.1e}",
    }


def run():
    rng, smoothed = np.random.default_rng(0), [rounded_hinge("1/100000"), rounded_hinge("1/1000000")]
    losses = bt.Loss.names
    yield (
        "The paper's attack. Errors are relative, over all fields:",
        [survey(loss, rng, [cases] * 125, smoothed) for loss in losses],
    )
    yield (
        "Random mixtures:",
        [survey(loss, rng, [partial(random_mixture, loss=loss)] * 50, smoothed) for loss in losses],
    )
