"""The limit α → ∞, the benign minimiser and the rates of decay."""

import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy

import backdoor_theory as bt

POPULATION = {"n": math.inf, "lam": 0.1, "phi": 0.1}
T7 = bt.Geometry.isotropic(500), {"n": 1000, "lam": "1/2", "phi": "1/10"}


def plane(overlap):
    return bt.Geometry.from_spectrum([1, 1], [1, 0], [overlap, 0.8])


@pytest.mark.parametrize("loss", bt.Loss.names)
@pytest.mark.parametrize("overlap", [-0.6, 0, 0.6])
@pytest.mark.parametrize("change", [{}, {"n": 5, "intercept": True}])
def test_infinity_is_the_limit(loss, overlap, change):
    s = bt.solve(plane(overlap), loss, alpha=[1e40, math.inf], **POPULATION | change)
    for name in ("tau", "gamma", "eta1", "eta2", "h_mu", "h_v", "sigma2", "intercept"):
        assert getattr(s, name)[1] == pytest.approx(getattr(s, name)[0], rel=1e-10, abs=1e-12)


def test_the_limit_is_benign_unless_the_benign_h_v_is_negative():
    limit, clean = bt.solve(plane(-0.6), alpha=math.inf, **POPULATION), bt.benign(plane(-0.6), **POPULATION)
    assert (limit.h_v, limit.eta2) == (0, 0)
    assert (limit.h_mu, clean.h_mu) == pytest.approx((0.731, 1.044), abs=5e-4)
    assert limit.theta_mean() @ [-0.6, 0.8] == pytest.approx(0, abs=1e-14)
    limit, clean = bt.solve(plane(0.6), alpha=math.inf, **POPULATION), bt.benign(plane(0.6), **POPULATION)
    assert limit.h_v == clean.h_v > 0


def test_the_squared_loss_has_its_own_limit():
    setting = {"n": math.inf, "lam": 1, "phi": "1/4", "digits": 40}
    with mpmath.workdps(50):
        assert abs(bt.solve(plane(0), "squared", alpha=math.inf, **setting).h_mu - mpmath.mpf(3) / 11) < 1e-40
        assert abs(bt.benign(plane(0), "squared", **setting).h_mu - mpmath.mpf(3) / 10) < 1e-40


def test_benign_is_the_clean_problem_with_fewer_samples():
    clean = bt.solve(T7[0], n=900, lam=0.5 / 0.9, phi=0, alpha=0)
    benign = bt.benign(T7[0], **T7[1])
    assert (benign.h_mu, benign.sigma2) == pytest.approx((clean.h_mu, clean.sigma2), rel=1e-12)


@pytest.mark.parametrize(
    ("loss", "h_v", "form"),
    [
        ("logistic", 0.0014480811, 0.0014480812),
        ("exponential", 0.0014429645, 0.0014429645),
        ("algebraic", 0.018050727, 0.018017564),
    ],
)
def test_the_forms_at_ten_thousand(loss, h_v, form):
    assert bt.solve(T7[0], loss, alpha=1e4, **T7[1]).h_v == pytest.approx(h_v, rel=4e-8)
    assert bt.large_alpha_h_v(T7[0], loss, alpha=1e4, **T7[1]) == pytest.approx(form, rel=4e-8)


@pytest.mark.parametrize(
    ("loss", "rate", "last_gap"),
    [("logistic", lambda a: mpmath.log(a) / a, 1e-50), ("algebraic", lambda a: a ** (-mpmath.mpf(1) / 3), 1e-19)],
)
def test_the_rates_of_proposition_6_out_to_1e30(loss, rate, last_gap):
    alpha = [Fraction(10**k) for k in (10, 20, 30)]
    s = bt.solve(T7[0], loss, alpha=alpha, digits=60, **T7[1])
    forms = bt.large_alpha_h_v(T7[0], loss, alpha=alpha, digits=60, **T7[1])
    with mpmath.workdps(70):
        gaps = abs(s.h_v / forms - 1)
        constants = np.array([h_v / rate(a) for h_v, a in zip(s.h_v, s.alpha, strict=True)], float)
    assert gaps[0] > gaps[1] > gaps[2]
    assert gaps[2] < last_gap
    assert np.ptp(constants) < 0.1 * constants[0]


def test_the_tail_is_read_off_a_users_loss():
    t = sympy.Symbol("t")
    loss, setting = (
        bt.Loss.from_expression(5 * sympy.log(1 + sympy.exp(-3 * t))),
        T7[1] | {"alpha": 1e12, "intercept": True},
    )
    assert bt.large_alpha_h_v(T7[0], loss, **setting) == pytest.approx(bt.solve(T7[0], loss, **setting).h_v, rel=1e-10)


@pytest.mark.parametrize(("overlap", "loss", "message"), [(0.6, "logistic", "orthogonal"), (0, "hinge", "decays")])
def test_the_forms_refuse_what_they_do_not_cover(overlap, loss, message):
    with pytest.raises(bt.InputError, match=message):
        bt.large_alpha_h_v(plane(overlap), loss, alpha=1e4, **POPULATION)
