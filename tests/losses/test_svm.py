"""The predictions for losses with kinks, against classifiers that scikit-learn trains on Gaussian data."""

import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.svm import SVC, LinearSVC

import backdoor_theory as bt

N, P, LAM, PHI, ALPHA, DRAWS = 600, 150, 0.05, 0.1, 2.0, 40
VARIANCES = np.r_[1.0, 0.5, np.linspace(0.5, 1.5, P - 2)]
MEAN, TRIGGER = 1.2 * np.eye(P)[0], np.eye(P)[1]


def train(loss, x, y, intercept):
    """θ and the unpenalised intercept."""
    if loss == "hinge" and intercept:
        model = SVC(kernel="linear", C=1 / (N * LAM), tol=1e-4).fit(x, y)
    elif loss != "huber-hinge":  # liblinear penalises the intercept, by 1/scaling² as much as a weight
        options = {"loss": loss.replace("-", "_"), "fit_intercept": intercept, "intercept_scaling": 100}
        model = LinearSVC(C=1 / (N * LAM), tol=1e-6, max_iter=10**5, random_state=0, **options).fit(x, y)
    else:  # scikit-learn has no exact trainer for this loss
        z = y[:, None] * np.c_[x, np.full(N, intercept)]

        def risk(w):
            gap, theta = 1 - z @ w, np.r_[w[:-1], 0]
            pull = gap.clip(0, 1)
            return np.mean(pull * (gap - pull / 2)) + LAM * theta @ theta / 2, LAM * theta - pull @ z / N

        w = minimize(risk, np.zeros(P + 1), jac=True, method="L-BFGS-B", tol=1e-12).x
        return w[:-1], w[-1]
    return model.coef_[0], np.ravel(model.intercept_)[0]


@pytest.mark.parametrize("loss", ["hinge", "squared-hinge", "huber-hinge"])
@pytest.mark.parametrize(("intercept", "positive"), [(False, 0.5), (True, 0.25)])
def test_trained_svms_agree(loss, intercept, positive):
    rng = np.random.default_rng(0)
    clean = np.where(np.arange(N) < positive * N, 1, -1)
    poisoned = np.arange(N) >= (1 - PHI) * N
    scores = []
    for _ in range(DRAWS):
        x = np.outer(clean, MEAN) + np.outer(poisoned, ALPHA * TRIGGER) + np.sqrt(VARIANCES) * rng.normal(size=(N, P))
        theta, b = train(loss, x, np.where(poisoned, 1, clean), intercept)
        scores.append([theta @ MEAN, theta @ TRIGGER, theta**2 @ VARIANCES, b])
    geometry = bt.Geometry.from_spectrum(VARIANCES, MEAN, TRIGGER)
    s = bt.solve(geometry, loss, n=N, lam=LAM, phi=PHI, alpha=ALPHA, intercept=intercept, positive=positive)
    predicted = np.array([s.h_mu, s.h_v, s.sigma2, s.intercept])
    error = np.std(scores, axis=0, ddof=1) / np.sqrt(DRAWS)
    assert np.all(error <= 0.05 * abs(predicted))  # so agreement means something
    assert np.all(abs(np.mean(scores, axis=0) - predicted) <= 3.5 * error), (predicted, np.mean(scores, axis=0), error)
