"""`solve` with losses from expressions, and with kinks."""

import math

import mpmath
import numpy as np
import pytest
import sympy
from scipy.integrate import quad_vec
from scipy.optimize import brentq
from sympy import Abs, Max, Piecewise, cosh, erfc, exp, log, sqrt

import backdoor_theory as bt

t = sympy.Symbol("t")
NAMES = ["tau", "gamma", "delta", "eta1", "eta2", "h_mu", "h_v", "sigma2"]
# Eigenvalues with their multiplicities, and the mean and the trigger in the eigenbasis.
SPECTRUM = {"eigenvalues": ["2", "1/2", "1"], "mean": ["1", "1/2", "0"], "trigger": ["0", "3/5", "4/5"]}
MULTIPLICITIES = [1, 40, 159]
GEOMETRY = bt.Geometry.from_spectrum(**SPECTRUM, multiplicities=MULTIPLICITIES)


def fields(solution):
    return np.array([getattr(solution, name) for name in NAMES])


@pytest.mark.parametrize(
    ("name", "expression"),
    [
        ("logistic", log(1 + exp(t)) - t),
        ("exponential", 1 + exp(-t)),
        ("algebraic", sqrt(1 + t**2) - t),
        ("squared", (1 - t) ** 2 / 2),
        ("hinge", Max(0, 1 - t)),
        ("squared-hinge", Max(0, 1 - t) ** 2),
        ("huber-hinge", Piecewise((0.5 - t, t < 0), ((1 - t) ** 2 / 2, t < 1), (0, True))),
    ],
)
def test_expression_solves_like_the_built_in(name, expression):
    losses = name, bt.Loss.from_expression(expression)
    grid = {"n": [[[100]], [[math.inf]]], "lam": [[1e-3], [0.3]], "phi": 0.1, "alpha": [0.5, 4, 1e4]}
    np.testing.assert_allclose(*(fields(bt.solve(GEOMETRY, loss, **grid)) for loss in losses), rtol=1e-10)
    point = {"n": 300, "lam": "0.1", "phi": "0.1", "alpha": 3, "intercept": True, "digits": 40}
    a, b = (fields(bt.solve(GEOMETRY, loss, **point)) for loss in losses)
    assert max(abs((a - b) / a)) < 1e-40


def theorem_1(moments, unknowns, n, lam, phi, alpha):
    """One pass through the equations of Theorem 1. `moments` gives E f, E f² and E −f′ for a margin N(m, s²)."""
    c, mu, v = (np.array([mpmath.mpf(x) for x in SPECTRUM[key]]) for key in ("eigenvalues", "mean", "trigger"))
    tau, gamma, eta1, eta2 = unknowns
    r = 1 / (lam + tau * c)
    theta = r * (eta1 * mu + eta2 * (alpha * v - mu))
    delta = sum(MULTIPLICITIES * c * r) / n
    sigma2 = sum(c * theta**2) + gamma * sum(MULTIPLICITIES * (c * r) ** 2) / n
    clean = (1 - phi) * np.array(moments(mu @ theta, mpmath.sqrt(sigma2), delta))
    poisoned = phi * np.array(moments((alpha * v - mu) @ theta, mpmath.sqrt(sigma2), delta))
    _, gamma, tau = clean + poisoned
    return np.array([tau, gamma, delta, clean[0], poisoned[0], mu @ theta, v @ theta, sigma2])


def ramp(width, top):
    """The moments of f(x) = clip((1 − x)/width(δ), 0, top), in closed form."""

    def moments(m, s, delta):
        w = width(delta)
        if w == 0:  # a step, whose slope is a point mass
            return mpmath.ncdf(1, m, s), mpmath.ncdf(1, m, s), mpmath.npdf(1, m, s)

        def beyond(gap):  # P(Y > 0), E Y₊ and E Y₊² for Y = 1 − x − gap
            mean = 1 - m - gap
            p, d = mpmath.ncdf(mean / s), s * mpmath.npdf(mean / s)
            return p, mean * p + d, (mean**2 + s**2) * p + mean * d

        p, first, second = beyond(0)
        if top:
            q, over, over_squared = beyond(w * top)
            p, first, second = p - q, first - over, second - over_squared - 2 * w * top * over
        return first / w, second / w**2, p / w

    return moments


RAMPS = {
    "hinge": ramp(lambda delta: delta, 1),
    "squared-hinge": ramp(lambda delta: delta + 0.5, None),
    "huber-hinge": ramp(lambda delta: delta + 1, 1),
}


@pytest.mark.parametrize("name", RAMPS)
@pytest.mark.parametrize(
    ("n", "lam", "phi", "alpha"),
    [
        (400, 0.1, 0.1, 3),
        (100, 1e-4, 0.05, 1),
        (5000, 1e-5, 0.3, 30),
        (10**9, 0.01, 0.001, 10),
        (math.inf, 0.05, 0.2, 2),
        (50, 3, 0.1, 0.25),
    ],
)
def test_kinks_against_truncated_gaussian_moments(name, n, lam, phi, alpha):
    point = {"n": n, "lam": lam, "phi": phi, "alpha": alpha}
    doubles, digits = (fields(bt.solve(GEOMETRY, name, **point, digits=d)) for d in (None, 35))
    with mpmath.workdps(80):
        given = [mpmath.mpf(x) for x in point.values()]
        start = doubles[[0, 1, 3, 4]]

        def miss(*ratios):
            return list(theorem_1(RAMPS[name], start * ratios, *given)[[0, 1, 3, 4]] / start - ratios)

        exact = theorem_1(RAMPS[name], start * list(mpmath.findroot(miss, [1] * 4)), *given)
        assert np.all(abs(doubles - exact) <= 1e-12 * abs(exact))
        assert np.all(abs(digits - exact) <= 1e-35 * abs(exact))


def by_quadrature(expression, kinks=()):
    """The moments of any loss in doubles: QUADPACK between the images of the kinks, around a bracketed prox."""
    real = sympy.Symbol("u", real=True)
    slope = sympy.lambdify(real, expression.subs(t, real).rewrite(Piecewise).diff(real), "math")

    def moments(m, s, delta):
        m, s, delta = float(m), float(s), float(delta)

        def integrand(z):
            x = m + s * z
            f = (brentq(lambda u: u + delta * slope(u) - x, min(x, 1) - 1, max(x, 1) + 9, xtol=1e-14) - x) / delta
            return np.array([f, f * f, -f * z / s]) * math.exp(-z * z / 2)  # the last by Stein's lemma

        points = [(k + delta * slope(k + side) - m) / s for k in kinks for side in (-1e-13, 1e-13)]
        return quad_vec(integrand, -9, 9, epsrel=1e-11, points=points)[0] / math.sqrt(2 * math.pi)

    return moments


@pytest.mark.parametrize(
    ("expression", "kinks"),
    [
        ((1 - t) * erfc(t - 1) + exp(-((1 - t) ** 2)) / sqrt(sympy.pi), []),
        (log(cosh(1 - t)), []),
        ((1 - t) ** 4, []),
        (log(1 + exp(20 * (1 - t))) / 20, []),
        (Abs(1 - t), [1]),
        (Max(0, 1 - t) ** 3, [1]),
        (Max(0, 1 - t) + log(1 + exp(-t)), [1]),
        (Max(0, 1 - t, 1 - 3 * t), [0, 1]),
        (Max(exp(-t), 0.5), [math.log(2)]),
        (Piecewise((1 - t, t < 0.5), (1 / (4 * t), True)), [0.5]),
    ],
    ids=str,
)
def test_new_losses_satisfy_theorem_1(expression, kinks):
    point = {"n": 400, "lam": 0.1, "phi": 0.1, "alpha": 3}
    found = fields(bt.solve(GEOMETRY, bt.Loss.from_expression(expression), **point))
    again = theorem_1(by_quadrature(expression, kinks), found[[0, 1, 3, 4]], *point.values())
    np.testing.assert_allclose(found, again.astype(float), rtol=1e-9)
