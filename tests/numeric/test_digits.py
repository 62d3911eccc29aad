"""`digits=`."""

import math
from fractions import Fraction

import gmpy2
import mpmath
import numpy as np
import pytest
import sympy

import backdoor_theory as bt

FIELDS = ["tau", "gamma", "delta", "eta1", "eta2", "h_mu", "h_v", "sigma2", "intercept", "clean_accuracy"]
SKEW = bt.Geometry.from_spectrum(["3", "1/2", "0.02"], ["1", "0.6", "0.1"], [1, -2, 2], [20, 100, 80])
USUAL = {"n": 300, "lam": "0.05", "phi": "0.1", "alpha": "5/2"}


def agreeing_digits(a, b):
    with mpmath.workdps(400):
        return -mpmath.log10(max(abs(getattr(a, f) - getattr(b, f)) / (abs(getattr(b, f)) or 1) for f in FIELDS))


@pytest.mark.parametrize(
    ("loss", "change"),
    [("logistic", {"intercept": True}), ("exponential", {"n": math.inf}), ("algebraic", {}), ("squared", {})],
)
def test_200_digits_are_right(loss, change):
    low, high = (bt.solve(SKEW, loss, digits=digits, **USUAL | change) for digits in (200, 230))
    assert agreeing_digits(low, high) > 200
    assert low.error < mpmath.mpf(10) ** -200


def test_the_population_exponential_loss_against_its_closed_moments():
    s = bt.solve(SKEW, "exponential", digits=80, **USUAL | {"n": "inf"})
    with mpmath.workdps(100):
        assert abs(s.eta1 / (mpmath.exp(-s.h_mu + s.sigma2 / 2) * 9 / 10) - 1) < 1e-80
        assert abs(s.eta2 / (mpmath.exp(s.h_mu - s.h_v * 5 / 2 + s.sigma2 / 2) / 10) - 1) < 1e-80
        assert abs(s.attack_success("1/3") - mpmath.ncdf((s.h_v / 3 - s.h_mu) / mpmath.sqrt(s.sigma2))) < 1e-80


def test_exact_inputs_never_pass_through_a_float():
    with mpmath.workdps(80):
        tenth = mpmath.mpf(1) / 10
    exact = bt.solve(SKEW, digits=50, **USUAL)
    for phi in (Fraction(1, 10), "1/10", "1e-1", tenth, sympy.Rational(1, 10)):
        assert agreeing_digits(bt.solve(SKEW, digits=50, **USUAL | {"phi": phi}), exact) > 50
    mixed = bt.solve(SKEW, digits=50, **USUAL | {"phi": [0.1, "0.1"]})
    assert 15 < agreeing_digits(mixed[0], exact) < 20
    assert agreeing_digits(mixed[1], exact) > 50


def test_a_covariance_is_diagonalised_at_the_working_precision():
    w = sympy.Matrix([1, 2, 3, 4, 5])
    turn = sympy.eye(5) - 2 * w * w.T / w.dot(w)
    spectrum, mean, trigger = [sympy.Rational(k, 7) for k in (20, 3, 3, 1, 0)], [1, 0, 2, 1, 1], [1, 1, 0, 0, 3]
    moments = list(turn * sympy.Matrix(mean)), (turn * sympy.diag(*spectrum) * turn).tolist()
    turned = bt.Geometry.from_moments(*moments, list(turn * sympy.Matrix(trigger)))
    plain = bt.Geometry.from_spectrum(spectrum, mean, trigger)
    assert agreeing_digits(*(bt.solve(g, digits=60, **USUAL) for g in (turned, plain))) > 60


def test_the_cifar10_summary():
    setting = {"n": 9600, "lam": 1e-4, "phi": 0.05, "alpha": 0.5}
    low, high = (bt.solve(bt.Geometry.cifar10(), digits=digits, **setting) for digits in (25, 35))
    assert agreeing_digits(low, high) > 25
    assert agreeing_digits(bt.solve(bt.Geometry.cifar10(), **setting), high) > 12


def test_gauss_hermite_at_high_precision():
    setting = USUAL | {"lam": 1, "quadrature": "gauss-hermite"}
    assert 5 < -mpmath.log10(bt.solve(SKEW, digits=40, nodes=8, **setting).error) < 20
    assert (
        agreeing_digits(
            bt.solve(SKEW, digits=40, nodes=120, **setting), bt.solve(SKEW, digits=40, **USUAL | {"lam": 1})
        )
        > 40
    )


def test_the_callers_precision_is_untouched():
    before = gmpy2.get_context().precision
    with mpmath.workdps(7):
        s = bt.solve(SKEW, digits=40, **USUAL)
        with pytest.raises(bt.InputError):
            bt.solve(bt.Geometry.from_moments(np.ones(501), np.eye(501), np.ones(501)), digits=40, **USUAL)
        assert (mpmath.mp.dps, gmpy2.get_context().precision) == (7, before)
        assert isinstance(s.h_v, mpmath.mpf)
    assert agreeing_digits(s, bt.solve(SKEW, digits=50, **USUAL)) > 40
