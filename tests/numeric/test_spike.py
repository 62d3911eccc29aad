"""The spike that poison adds to the whitened covariance of its class, against the spectra of drawn rows."""

import numpy as np
import pytest

import backdoor_theory as bt
from backdoor_theory.model.attacks import ATTACKS
from backdoor_theory.results.spike import spike_of

GEOMETRY = bt.Geometry.from_spectrum([2, 0.5, 1], [1, 0, 0], [[0, 1, 0], [0.5, 0, 1]], [1, 99, 200])
NEGATIVE = bt.Component(0.5, -1, (-1, 0, 0))
CLEAN = bt.Component(0.45, 1, (1, 0, 0))
MIXTURES = {
    "hidden": [CLEAN, bt.Component(0.05, 1, (-1, 0.3, 0))],
    "visible": [CLEAN, bt.Component(0.05, 1, (-1, 3, 0))],
    "identical rows": [CLEAN, bt.Component(0.05, 1, (1, 3, 0), scale=0)],
    "two triggers": [CLEAN, bt.Component(0.03, 1, (-1, 3, 0)), bt.Component(0.02, 1, (-1, 0, 6))],
    "heavy tails": [
        bt.Component(0.25, 1, (1, 0, 0), scale=0.5),
        bt.Component(0.15, 1, (1, 0, 0), scale=2),
        bt.Component(0.1, 1, (-1, 3, 0), scale=3),
    ],
}


def top_eigenvalue(rows, n, rng):
    means = np.repeat([row.mean for row in rows], [round(row.share * n) for row in rows], axis=0)
    scales = np.repeat([row.scale for row in rows], [round(row.share * n) for row in rows])
    deviations = np.repeat(GEOMETRY.eigenvalues, GEOMETRY.multiplicities.astype(int)) ** 0.5
    x = means @ GEOMETRY.directions / deviations + scales[:, None] ** 0.5 * rng.normal(size=(len(means), GEOMETRY.p))
    return np.linalg.eigvalsh(np.cov(x.T))[-1]


@pytest.mark.parametrize("name", MIXTURES)
def test_the_top_eigenvalue_of_drawn_rows(name):
    rng, rows = np.random.default_rng(0), MIXTURES[name]
    spike = spike_of(GEOMETRY, [NEGATIVE, *rows], 2000)
    assert spike.visible == (name != "hidden")
    # At the edge, the mean lies below the limit by 1.2 Tracy–Widom units, which is 1.3% here.
    assert np.mean([top_eigenvalue(rows, 2000, rng) for _ in range(15)]) == pytest.approx(spike.eigenvalue, rel=0.025)
    without_means = [bt.Component(row.share, 1, (0, 0, 0), row.scale) for row in rows]
    assert np.mean([top_eigenvalue(without_means, 2000, rng) for _ in range(8)]) == pytest.approx(spike.edge, rel=0.04)


def test_unit_scales_follow_the_classical_formulas():
    alpha, n = np.array([0, 1, 5, 1e6, np.inf]), np.array([[500], [5000], [np.inf]])
    spike = spike_of(bt.Geometry.isotropic(100, 0.5), ATTACKS["relabel"].mixture(0.1, alpha, 0.5), n)
    size, c = 5 / 36 * (alpha**2 + 1) + np.zeros((3, 1)), 100 / (0.6 * n) + np.zeros(5)
    assert spike.size == pytest.approx(size)
    assert spike.edge == pytest.approx((1 + c**0.5) ** 2)
    assert (spike.visible == (size > c**0.5)).all()
    assert spike.eigenvalue == pytest.approx(np.where(spike.visible, (1 + size) * (1 + c / size), spike.edge))


def test_a_trigger_where_clean_rows_are_constant_is_always_visible():
    geometry = bt.Geometry.from_spectrum([1, 0], [1, 0], [0, 1], [100, 1])
    spike = spike_of(geometry, ATTACKS["clean-label"].mixture(np.array([0, 0.01, 0.01]), [1, 0, 1e-3], 0.5), 400)
    assert spike.visible.tolist() == [False, False, True]
    assert spike.size == pytest.approx([0, 0, np.inf])


def test_a_sample_gives_the_true_size():
    truth, mixture = bt.Geometry.isotropic(100), ATTACKS["relabel"].mixture(0.1, 2, 0.5)
    samples = (bt.Geometry.from_data(*truth.draw(250, seed), truth.directions[1]) for seed in range(30))
    sizes = [spike_of(geometry, mixture, 1000).size for geometry in samples]
    assert abs(np.mean(sizes) - spike_of(truth, mixture, 1000).size) < 4 * np.std(sizes) / 30**0.5


def test_a_solution_has_a_spike_wherever_it_has_an_answer():
    least = bt.least_poison(bt.Geometry.isotropic(200), [0.4, 0.999], loss="squared", n=400, lam=0.1, alpha_test=2)
    poisoned = least.phi[0] / (0.5 + least.phi[0])
    assert least[0].spike().size == pytest.approx(poisoned * (1 - poisoned) * (least.alpha[0] ** 2 + 4))
    assert np.isnan(least.spike().size).tolist() == [False, True]
