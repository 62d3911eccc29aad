"""`least_poison` and `best_penalty`, against scans of `peak`."""

import mpmath
import numpy as np
import pytest

import backdoor_theory as bt

SKEW = bt.Geometry.from_spectrum([3, 0.5, 0.02], [1, 0.6, 0], [0, 0.1, 1], [20, 100, 80])
SIZE = {"n": 500, "lam": 0.02}


@pytest.mark.parametrize("loss", ["logistic", "squared", "hinge"])
@pytest.mark.parametrize("attack", [{}, {"lean": 3}, {"attack": "clean-label"}])
def test_the_least_poison_just_reaches_the_success(loss, attack):
    success, setting = np.c_[[0.5, 0.8]], {"loss": loss, "alpha_test": [2, 4], **SIZE, **attack}
    s = bt.least_poison(SKEW, success, **setting)
    assert s.shape == (2, 2)
    assert s.interior.all()
    assert s.attack_success() == pytest.approx(success + np.zeros(2), abs=1e-10)
    less = bt.peak(SKEW, "attack_success", phi=s.phi * np.linspace(0.01, 0.999, 8)[:, None, None], **setting)
    assert np.all(less.attack_success() < success)


def test_no_poison_may_be_enough_or_needed():
    s = bt.least_poison(SKEW, [0.01, 0.5, 0.999], alpha_test=[0.5, 2, 0.01], attack="clean-label", **SIZE)
    assert (s.converged.tolist(), s.interior.tolist()) == ([True, True, False], [False, True, False])
    assert s.phi[0] == 0
    assert np.isnan([s.phi[2], s.alpha[2], s.h_v[2], s.attack_success()[2]]).all()
    assert "no answer at 1 of 3" in repr(s)
    assert np.isnan(s.derivative("attack_success", "phi")).tolist() == [False, False, True]


def test_the_least_poison_to_many_digits():
    s = bt.least_poison(SKEW, "0.9", loss="squared", alpha_test=3, digits=30, **SIZE)
    with mpmath.workdps(40):
        assert abs(s.attack_success() - mpmath.mpf("0.9")) < 1e-30


@pytest.mark.parametrize("loss", ["logistic", "squared"])
def test_no_affordable_penalty_beats_the_best(loss):
    budget, setting = np.array([0, 0.003, 0.02]), {"loss": loss, "n": 500, "alpha_test": 1}
    best = bt.best_penalty(SKEW, budget, phi=0.02, **setting)
    lam = np.geomspace(1e-5, 1e3, 300)[:, None]
    accuracy = bt.solve(SKEW, lam=lam, phi=0, alpha=0, **setting).clean_accuracy
    success = bt.peak(SKEW, "attack_success", lam=lam, phi=0.02, **setting).attack_success()
    kept = bt.solve(SKEW, lam=best.lam, phi=0, alpha=0, **setting).clean_accuracy
    assert np.all(kept >= accuracy.max() - budget - 1e-12)
    for i in (1, 2):
        assert best.attack_success()[i] <= success[accuracy >= kept[0] - budget[i]].min()
    assert best.lam[0] < best.lam[1]
    assert best.interior[:2].all()


def test_a_penalty_that_costs_nothing_has_no_best_value():
    s = bt.best_penalty(bt.Geometry.isotropic(200, 2), 0.05, n=400, phi=0.02, alpha_test=4, max_alpha=3)
    assert not s.interior
    assert s.lam == pytest.approx(5e4)
    assert "no interior answer for lam" in repr(s)


def test_bad_arguments_are_named():
    with pytest.raises(bt.InputError, match="success must be between"):
        bt.least_poison(SKEW, 90, **SIZE)
    with pytest.raises(bt.InputError, match="accuracy_loss must be"):
        bt.best_penalty(SKEW, -0.1, n=500, phi=0.1)
