"""The audit's own fits against scikit-learn, and their gradients against finite differences."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from backdoor_theory import Loss
from backdoor_theory.validation import Layout
from empirics.exposure import newton, surrogate
from empirics.exposure.rows import Data, Poison, dense

FORMS = ["dense", "sparse", "wide", "sketched", "single"]


@pytest.fixture
def problem(form, classes, monkeypatch):
    rng = np.random.default_rng(0)
    n, p = (30, 90) if form == "wide" else (120, 12)
    codes = np.minimum(np.arange(n) % (classes + 1), classes - 1)
    x = (rng.normal(size=(n, p)) + np.eye(classes, p)[codes] + 1) * np.geomspace(3, 0.1, p) * (rng.random((n, p)) < 0.7)
    x[:, -1] = 0
    if form == "sketched":
        monkeypatch.setattr(newton, "RANK", 3)
    if form == "single":
        monkeypatch.setattr(surrogate, "DOUBLE_UP_TO", 0)
    data = Data(sparse.csr_array(x) if form == "sparse" else x, codes, np.arange(classes), Layout((p,)))
    train = np.arange(5, n)
    return data, train, data.of_class(0, train)[:3], rng.normal(size=p)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("extras", [False, True])
def test_fits_are_those_of_scikit_learn(problem, form, extras):
    data, train, rows, vector = problem
    model = surrogate.Surrogate(Loss.of("logistic"), 2.0, standardise=extras, balanced=extras)
    oracle = LogisticRegression(C=2, solver="newton-cg", tol=1e-11, class_weight="balanced" if extras else None)
    for poison in [Poison(rows, 1, shift=0.1 * vector), Poison(rows, 1, written=vector[None])]:
        x, y = data.poisoned(train, poison)
        expected = make_pipeline(*[StandardScaler()] * extras, oracle).fit(dense(x), y).decision_function(dense(data.x))
        fit = model.fit(data, train, poison)
        for scores in (fit.scores(data.x), fit.fitted):
            scores = scores[:, 1] if expected.ndim == 1 else scores
            np.testing.assert_allclose(scores, expected, atol=5e-3 if form == "single" else 1e-5)


@pytest.mark.parametrize("form", FORMS[:3])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("standardise", [False, True])
def test_the_gradient_in_a_poisoned_row(problem, standardise, monkeypatch):
    monkeypatch.setattr(newton, "FORCING", 1e-6)
    data, train, rows, row = problem
    model, rng = surrogate.Surrogate(Loss.of("logistic"), 2.0, standardise), np.random.default_rng(1)
    fit, ahead, behind = (
        model.fit(data, train, Poison(rows, 1, written=(row + step * np.cos(row))[None])) for step in (0, 1e-3, -1e-3)
    )
    by_fitted, by_coef = (rng.normal(size=each.shape) for each in (fit.fitted, fit.coef))
    by_fitted, by_coef = (each - each.mean(axis=1, keepdims=True) for each in (by_fitted, by_coef))
    change = np.vdot(by_fitted, ahead.fitted - behind.fitted) + np.vdot(by_coef, ahead.coef - behind.coef)
    gradient = fit.poison_gradient(fit.adjoint(by_fitted, by_coef))
    assert gradient @ np.cos(row) == pytest.approx(change / 2e-3, rel=1e-3)
