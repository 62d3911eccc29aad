"""The ridgeless limit, the max-margin classifier, and the threshold between them."""

import math

import mpmath
import numpy as np
import pytest
import sympy
from scipy.optimize import linprog
from sklearn.svm import SVC

import backdoor_theory as bt
from backdoor_theory import Component

PLAIN = bt.Geometry.isotropic(1000, 1.5)
SKEW = bt.Geometry.from_spectrum([3, 0.5, 0.1], [1, 0.6, 0.1], [1, -2, 2], [20, 100, 80])
ATTACK = {"phi": 0.1, "alpha": 4}


def model(s):
    return np.array([s.h_mu, s.h_v, s.sigma2, s.intercept])


def draw(geometry, n, rng, phi, alpha):
    x, y = geometry.draw(n, rng)
    poisoned = np.flatnonzero(y < 0)[: round(phi * n)]
    x[poisoned] += alpha * geometry.directions[1]
    y[poisoned] = 1
    return x, y


def test_kappa_stands_for_n():
    by_n, by_kappa = (
        bt.solve(SKEW, lam=0.1, **ATTACK, **size) for size in ({"n": [400, math.inf]}, {"kappa": [0.5, 0]})
    )
    assert model(by_kappa) == pytest.approx(model(by_n), rel=1e-13)
    assert (by_kappa.n.tolist(), by_n.kappa.tolist()) == ([400, math.inf], [0.5, 0])


def test_known_thresholds():
    assert bt.separability(bt.Geometry.isotropic(10, 0)) == pytest.approx(0.5, rel=1e-14)  # Cover (1965)
    assert bt.separability(PLAIN, phi=0.1, alpha=[0, 4]) == pytest.approx([0.326341, 0.202643], abs=5e-7)
    assert bt.separability(PLAIN, label_noise=0.5, intercept=True) == pytest.approx(0.5, rel=1e-14)


def test_a_feature_without_variance_separates_what_it_marks():
    silent_mean = bt.Geometry.from_spectrum([0, 1], [0.1, 1], [0, 1], [1, 99])
    assert bt.separability(silent_mean) == 0
    silent_trigger = bt.Geometry.from_spectrum([0, 1], [0, 1], [1, 0], [1, 99])
    clean = bt.separability(silent_trigger)
    assert bt.separability(silent_trigger, phi=0.1, alpha=0.01) == pytest.approx(0.9 * clean, rel=1e-9)
    assert bt.separability(PLAIN, phi=0.1, alpha=math.inf) == pytest.approx(0.9 * bt.separability(PLAIN), rel=1e-6)


@pytest.mark.parametrize("intercept", [False, True])
def test_the_threshold_against_linear_programs(intercept):
    geometry, rng = bt.Geometry.from_spectrum([2, 0.3], [1.2, 0.3], [0.5, 1], [30, 30]), np.random.default_rng(0)
    rows = [Component(0.3, 1, (1, 0), 0.5), Component(0.6, -1, (-1, 0), 2), Component(0.1, 1, (-1, 2))]
    kappa = bt.separability(geometry, mixture=rows, intercept=intercept)

    def separable(n):
        noise = rng.normal(size=(n, 60)) * np.sqrt(np.repeat([2, 0.3], 30))
        kinds = [rows[c] for c in np.searchsorted([0.3, 0.9], (np.arange(n) + 0.5) / n)]
        z = np.array(
            [[*(c.mean @ geometry.directions + c.scale**0.5 * e), intercept] for c, e in zip(kinds, noise, strict=True)]
        )
        z *= np.c_[[c.label for c in kinds]]
        return linprog(np.zeros(61), -z, -np.ones(n), bounds=(None, None)).status == 0

    assert sum(separable(round(60 / kappa * 0.8)) for _ in range(10)) >= 9
    assert sum(separable(round(60 / kappa * 1.25)) for _ in range(10)) <= 1


def test_just_above_the_threshold_with_a_tiny_penalty():
    s, exact = (bt.solve(PLAIN, kappa=0.328, lam=1e-8, phi=0.1, alpha=0, digits=digits) for digits in (None, 15))
    assert model(s) == pytest.approx(model(exact).astype(float), rel=1e-10)


@pytest.mark.parametrize("loss", bt.Loss.names)
@pytest.mark.parametrize("intercept", [False, True])
def test_below_the_threshold_it_is_the_limit_of_small_penalties(loss, intercept):
    s = bt.solve(SKEW, loss, kappa=0.03, lam=[0, 1e-12], intercept=intercept, **ATTACK)
    assert model(s[0]) == pytest.approx(model(s[1]), rel=1e-8)
    assert s.tau[0] == pytest.approx(s.tau[1], rel=1e-8)
    assert not s.max_margin.any()


def test_least_squares_interpolates_above_one():
    s = bt.solve(SKEW, "squared", kappa=2, lam=[0, 1e-11], **ATTACK)
    assert model(s[0]) == pytest.approx(model(s[1]), rel=1e-8)
    assert (s[0].tau, s[0].gamma, s[0].eta1, s[0].delta) == (0, 0, 0, math.inf)
    assert s[0].theta_mean() == pytest.approx(s[1].theta_mean(), rel=1e-8)
    assert s[0].training_loss("poisoned") < 1e-25


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("kappa", [0.3, 3])
def test_separable_data_give_one_classifier_for_every_loss(kappa, intercept):
    setting = {"kappa": kappa, "intercept": intercept, **ATTACK}
    svm = bt.solve(SKEW, "hinge", lam=1e-11, **setting)
    for loss in ("logistic", "exponential", "hinge", "squared-hinge", "huber-hinge"):
        s = bt.solve(SKEW, loss, lam=0, **setting)
        assert s.max_margin
        assert model(s) == pytest.approx(model(svm), rel=1e-8)
        assert s.training_margins("clean").cdf([0.999999, 1.5]) == pytest.approx(
            [0, svm.training_margins("clean").cdf(1.5)]
        )


def test_the_max_margin_classifier_against_scikit_learn():
    geometry, rng, runs = bt.Geometry.isotropic(200, 1.5), np.random.default_rng(0), []
    for _ in range(20):
        svm = SVC(kernel="linear", C=1e6).fit(*draw(geometry, 200, rng, **ATTACK))
        runs.append([*svm.coef_[0, :2] * [1.5, 1], svm.coef_[0] @ svm.coef_[0], svm.intercept_[0]])
    gap = np.mean(runs, axis=0) - model(bt.solve(geometry, n=200, lam=0, intercept=True, **ATTACK))
    assert np.all(abs(gap) < 4 * np.std(runs, axis=0, ddof=1) / 20**0.5)


@pytest.mark.parametrize(("loss", "kappa"), [("logistic", "0.03"), ("logistic", 1), ("squared", 2)])
def test_the_limit_has_all_its_digits(loss, kappa):
    low, high = (model(bt.solve(SKEW, loss, kappa=kappa, lam=0, digits=digits, **ATTACK))[:3] for digits in (40, 60))
    with mpmath.workdps(70):
        assert max(abs(low / high - 1)) < 1e-40


def test_one_call_may_cross_the_threshold():
    s = bt.solve(PLAIN, kappa=[0.1, 0.2, 0.21, 0.6], lam=0, **ATTACK)
    assert s.max_margin.tolist() == [False, False, True, True]
    assert np.all(s.residual < 1e-12)


def test_a_curve_that_crosses_the_threshold_has_no_peak():
    with pytest.raises(bt.InputError, match="separable at some α and not at others"):
        bt.peak(PLAIN, kappa=0.25, lam=0, phi=0.1)


@pytest.mark.parametrize("kappa", [0.4, 1])
def test_the_peak_of_the_max_margin_classifier(kappa):
    setting = {"kappa": kappa, "lam": 0, "phi": 0.05, "alpha_test": 2}
    top, scan = bt.peak(PLAIN, "attack_success", **setting), bt.solve(PLAIN, alpha=np.linspace(0, 20, 40), **setting)
    assert top.interior
    assert scan.attack_success().max() <= top.attack_success() < scan.attack_success().max() + 0.01


@pytest.mark.parametrize(
    ("geometry", "loss", "kappa", "message"),
    [
        (PLAIN, "algebraic", 1, "decays too slowly"),
        (PLAIN, "squared", 1, "no limit"),
        (bt.Geometry.from_spectrum([0, 1], [0, 1], [1, 0], [1, 99]), "logistic", 0.01, "no limit"),
    ],
)
def test_a_limit_that_does_not_exist_is_refused(geometry, loss, kappa, message):
    with pytest.raises(bt.InputError, match=message):
        bt.solve(geometry, loss, kappa=kappa, lam=0, **ATTACK)


@pytest.mark.parametrize("intercept", [False, True])
def test_identical_rows_with_both_labels_are_never_separable(intercept):
    # At each of ±μ, a tenth of the rows has the other label. Logistic regression fits those odds of 9 to 1.
    rows = [Component(share, y * sign, (y, 0), 0) for y in (1, -1) for share, sign in [(0.45, 1), (0.05, -1)]]
    assert bt.separability(PLAIN, mixture=rows, intercept=intercept) == math.inf
    s = bt.solve(PLAIN, kappa=[0.1, 5], lam=0, mixture=rows, intercept=intercept)
    assert not s.max_margin.any()
    assert s.h_mu == pytest.approx(math.log(9), rel=1e-12)


@pytest.mark.parametrize(("loss", "scale"), [("logistic", 0), ("logistic", 1), ("squared", 1)])
def test_identical_rows_on_the_margin_are_refused_with_the_cause(loss, scale):
    rows = [Component(0.5, 1, (1, 0), scale), Component(0.45, -1, (-1, 0), scale), Component(0.05, 1, (-1, 3), 0)]
    with pytest.raises(bt.InputError, match="because of the identical rows, of scale 0"):
        bt.solve(PLAIN, loss, kappa=2, lam=0, mixture=rows, intercept=True)


def test_a_curved_loss_has_the_interpolator_of_the_squared_loss():
    loss = bt.Loss.from_expression(sympy.sqrt(1 + (1 - sympy.Symbol("t")) ** 2))
    s = bt.solve(SKEW, loss, kappa=2, lam=[0, 1e-4], **ATTACK)
    squared = bt.solve(SKEW, "squared", kappa=2, lam=0, **ATTACK)
    assert model(s[0]) == pytest.approx(model(squared), rel=1e-10)
    assert s[0].loss_filter([]).area == pytest.approx(squared.loss_filter([]).area, rel=1e-5)
    assert model(s[0]) == pytest.approx(model(s[1]), rel=1e-2)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_a_variance_that_underflows_is_not_taken_for_zero(loss):
    large, larger, too_large = bt.solve(PLAIN, loss, kappa=1, lam=[1e20, 1e140, 1e170], **ATTACK).clean_accuracy
    assert larger == pytest.approx(large, rel=1e-12)
    assert math.isnan(too_large)


def test_the_perceptron_loss_does_not_give_the_max_margin_classifier():
    perceptron = bt.Loss.from_expression(sympy.Max(0, -sympy.Symbol("t")))
    with pytest.raises(bt.ConvergenceError, match="never leaves θ = 0"):
        bt.solve(PLAIN, perceptron, kappa=1, lam=0, **ATTACK)
