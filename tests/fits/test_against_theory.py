"""The theory of each attack and of a mixture, against the mean of models trained on Gaussian rows."""

from types import SimpleNamespace

import numpy as np
import pytest

import backdoor_theory as bt
from empirics import fit_path
from empirics.agreement import Agreement, compare
from empirics.poisoning import choose_poisoned, draw_mixture

N, LAM, PHI, TRAININGS = 400, 0.1, 0.1, 40
ALPHAS = [0.5, 3]
LOSSES = pytest.mark.parametrize("loss", ["logistic", "squared"])


def agrees(fits, geometry, solution):
    coef = np.array([fit.coef for fit in fits])
    trained = {"sigma2": geometry.margin_variance(coef)}
    theory = {"sigma2": solution.sigma2}
    for i, direction in enumerate(geometry.directions):
        trained[f"h_{i}"], theory[f"h_{i}"] = coef @ direction, solution.h[..., i]
    return Agreement.of("", compare(ALPHAS, trained, theory, N)).agrees


@LOSSES
@pytest.mark.parametrize(
    "attack",
    [
        {"attack": "clean-label"},
        {"attack": "clean-label", "lean": 1.5},
        {"attack": "relabel", "lean": 1},
        {"attack": "relabel", "label_noise": 0.1},
    ],
    ids=str,
)
def test_a_named_attack_follows_its_theory_and_not_the_papers(attack, loss):
    geometry = bt.Geometry.from_spectrum([2, 0.5, 1], [1.5, 0.2, 0], [0.3, 1, 0], [1, 1, 98])
    (mean, trigger), rng = geometry.directions, np.random.default_rng(0)
    model = {"loss": loss, "lam": LAM, "alpha": ALPHAS, "intercept": True}

    def train():
        x, y = geometry.draw(N, rng)
        rows = choose_poisoned(y, PHI, rng, attack=attack["attack"])
        return fit_path(x, y, trigger=trigger, poisoned=rows, mean=mean, rng=rng, **attack, **model)

    fits = [train() for _ in range(TRAININGS)]
    assert agrees(fits, geometry, bt.solve(geometry, n=N, phi=PHI, **attack, **model))
    assert not agrees(fits, geometry, bt.solve(geometry, n=N, phi=PHI, **model))


def two_triggers(alpha, heavy=3, identical=0):
    return [
        bt.Component(0.4, +1, (1, 0, 0)),
        bt.Component(0.1, +1, (1, 0, 0), scale=heavy),
        bt.Component(0.4, -1, (-1, 0, 0), scale=0.5),
        bt.Component(0.06, +1, (-1, alpha, 0), scale=identical),
        bt.Component(0.04, -1, (1, 0, 2)),
    ]


@LOSSES
def test_a_mixture_with_scales_follows_its_theory_and_not_that_of_equal_scales(loss):
    geometry = bt.Geometry.from_spectrum([2, 0.5, 1], [1.5, 0.2, 0], [[0.3, 1, 0], [0, 0.2, 1]], [1, 1, 98])
    rng, model = np.random.default_rng(0), {"loss": loss, "lam": LAM, "intercept": True}

    def train():
        samples = (draw_mixture(geometry, two_triggers(alpha), N, rng) for alpha in ALPHAS)
        return SimpleNamespace(coef=[fit_path(x, y, **model).coef for x, y, _ in samples])

    fits = [train() for _ in range(TRAININGS)]
    assert agrees(fits, geometry, bt.solve(geometry, n=N, mixture=two_triggers(np.array(ALPHAS)), **model))
    assert not agrees(fits, geometry, bt.solve(geometry, n=N, mixture=two_triggers(np.array(ALPHAS), 1, 1), **model))
