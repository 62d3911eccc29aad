"""Training margins, training losses and the filter on them, against trained models and closed forms."""

import math

import mpmath
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVC

import backdoor_theory as bt

N, LAM, PHI, ALPHA = 600, 0.05, 0.15, 1.5
GEOMETRY = bt.Geometry.isotropic(150, 1.2)
SETTING = {"n": N, "lam": LAM, "phi": PHI, "alpha": ALPHA, "intercept": True}
MODELS = {
    "logistic": LogisticRegression(C=1 / (N * LAM), tol=1e-8),
    "squared": Ridge(alpha=N * LAM),
    "hinge": SVC(kernel="linear", C=1 / (N * LAM), tol=1e-6),
}


@pytest.mark.parametrize("loss", MODELS)
def test_trained_models_have_these_margins(loss):
    rng, runs, s = np.random.default_rng(0), [], bt.solve(GEOMETRY, loss, **SETTING)
    for _ in range(20):
        x, y = GEOMETRY.draw(N, rng)
        poisoned = np.isin(np.arange(N), np.flatnonzero(y < 0)[: round(PHI * N)])
        x[poisoned, 1] += ALPHA
        y[poisoned] = 1
        fit = MODELS[loss].fit(x, y)
        margins = y * (x @ np.ravel(fit.coef_) + fit.intercept_)
        losses = s.loss.value(margins).round(4)  # the rows on the hinge's kink tie with those beyond it
        caught = np.mean(losses[poisoned] > np.quantile(losses[~poisoned], 0.9))
        kinds = [[losses[rows].mean(), np.mean(margins[rows] <= 0)] for rows in (~poisoned, poisoned)]
        runs.append([*np.ravel(kinds), caught, roc_auc_score(poisoned, losses)])
    kinds = [[s.training_loss(rows), s.training_margins(rows).cdf(0)] for rows in ("clean", "poisoned")]
    roc = s.loss_filter([0.1])
    gap = np.mean(runs, axis=0) - [*np.ravel(kinds), roc.poisoned_dropped[0], roc.area]
    assert np.all(abs(gap) < 4 * np.std(runs, axis=0, ddof=1) / 20**0.5)


@pytest.mark.parametrize("digits", [None, 40])
def test_losses_with_closed_moments(digits):
    setting, tolerance = SETTING | {"digits": digits}, 10.0 ** -(digits or 12)
    with mpmath.workdps(50):
        s = bt.solve(GEOMETRY, "squared", **setting)
        assert (
            abs(2 * (PHI * s.training_loss(2) + (1 - mpmath.mpf(PHI)) * s.training_loss("clean")) / s.gamma - 1)
            < tolerance
        )
        s = bt.solve(GEOMETRY, "exponential", **setting | {"alpha": 50})  # here L = f
        assert abs(s.training_loss("poisoned") * PHI / s.eta2 - 1) < tolerance


@pytest.mark.parametrize("loss", bt.Loss.names)
def test_shapes_and_ends(loss):
    s = bt.solve(GEOMETRY, loss, **SETTING | {"alpha": [0, 3, math.inf], "n": [[N], [math.inf]]})
    margins, roc = s.training_margins("clean"), s.loss_filter()
    assert s.training_loss(-1).shape == roc.area.shape == (2, 3)
    assert s.training_loss(-1)[0, 1] == pytest.approx(s[0, 1].training_loss("poisoned"), rel=1e-12)
    assert margins.cdf(np.array([-math.inf, math.inf])[:, None, None]).tolist() == [[[0] * 3] * 2, [[1] * 3] * 2]
    assert margins.cdf(margins.ppf(0.05)) == pytest.approx(0.05, rel=1e-9)
    assert roc.poisoned_dropped.shape == (2, 3, 201)
    assert np.all(np.diff(roc.poisoned_dropped) > -1e-12)
    assert np.all(np.diff(roc.area) < 0)  # a stronger trigger is easier to fit, and so harder to see
    assert roc.area == pytest.approx(np.trapezoid(roc.poisoned_dropped, roc.clean_dropped), abs=3e-3)


def test_a_component_that_does_not_exist_is_named():
    with pytest.raises(bt.InputError, match="component must be an index below 3, 'clean' or 'poisoned'; got 'poison'"):
        bt.solve(GEOMETRY, **SETTING).training_loss("poison")


@pytest.mark.parametrize("loss", ["squared", "logistic", "hinge", "squared-hinge"])
def test_the_filter_has_a_ridgeless_limit(loss):
    rows = [bt.Component(0.5, 1, (1, 0)), bt.Component(0.45, -1, (-1, 0), 2), bt.Component(0.05, 1, (-1, 2), 0.5)]
    near = 1e-80 if loss == "logistic" else 1e-6  # the logistic loss approaches its limit like 1/log λ
    s = bt.solve(GEOMETRY, loss, kappa=[0.05, 2], lam=[[0], [near]], mixture=rows)
    for limit, nearby in (s.loss_filter([0.1]).area, s.training_loss(0)):
        assert limit == pytest.approx(nearby, abs=2e-3 if loss == "logistic" else 1e-5)


def test_a_point_without_an_answer_has_no_margins():
    s = bt.solve(GEOMETRY, "squared", kappa=[0.5, 1], lam=0, phi=0, alpha=2, label_noise=[0], errors="nan")
    assert np.isnan(s.training_margins([2, 3]).ppf(0.5)).tolist() == [False, True]
