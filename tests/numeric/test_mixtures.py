"""Mixtures, and the named attacks that are built from them."""

import json
import math
from pathlib import Path

import mpmath
import numpy as np
import pytest

import backdoor_theory as bt
from backdoor_theory import Component
from benchmarks.bench_range import random_mixture

CASES = json.loads(Path(__file__).with_name("mixtures.json").read_text())["cases"]
SKEW = bt.Geometry.from_spectrum([3, 0.5, 0.02], [1, 0.6, 0.1], [1, -2, 2], [20, 100, 80])
SIZE = {"n": 400, "lam": 0.05}
CLEAN = [Component(0.5, +1, (1, 0)), Component(0.5, -1, (-1, 0))]


def solve(case, **options):
    geometry = bt.Geometry.from_spectrum(case["eigenvalues"], case["mean"], case["triggers"], case["multiplicities"])
    setting = {name: case[name] for name in ("loss", "n", "lam", "intercept")}
    return bt.solve(geometry, mixture=[Component(**row) for row in case["mixture"]], **setting, **options)


def scalars(s):
    return np.array([*np.moveaxis(s.h, -1, 0), s.intercept, s.sigma2, s.delta, s.tau, s.gamma])


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
@pytest.mark.parametrize("digits", [None, 20])
def test_reference_mixtures(case, digits):
    s, known = solve(case, digits=digits), case["solution"]
    expected = [*known["h"], *(known[name] for name in ("intercept", "sigma2", "delta", "tau", "gamma"))]
    assert scalars(s).astype(float) == pytest.approx(expected, rel=1e-11)
    losses = [float(s.training_loss(c)) for c in range(len(case["mixture"]))]
    assert losses == pytest.approx(known["training_loss"], rel=1e-11)
    assert s.residual < 1e-13


@pytest.mark.parametrize(
    ("attack", "rows"),
    [
        ({}, [(0.4, 1, (1, 0)), (0.5, -1, (-1, 0)), (0.1, 1, (-1, 3))]),
        ({"lean": 2}, [(0.4, 1, (1, 0)), (0.5, -1, (-1, 0)), (0.1, 1, (-3, 3))]),
        ({"attack": "clean-label", "lean": 0.5}, [(0.3, 1, (1, 0)), (0.6, -1, (-1, 0)), (0.1, 1, (0.5, 3))]),
        (
            {"label_noise": 0.1},
            [(0.36, 1, (1, 0)), (0.45, -1, (-1, 0)), (0.04, -1, (1, 0)), (0.05, 1, (-1, 0)), (0.1, 1, (-1, 3))],
        ),
    ],
)
@pytest.mark.parametrize(("loss", "intercept"), [("logistic", True), ("squared", False)])
def test_a_named_attack_is_its_list_of_components(attack, rows, loss, intercept):
    named = bt.solve(SKEW, loss, phi=0.1, alpha=3, positive=0.4, intercept=intercept, **SIZE, **attack)
    listed = bt.solve(SKEW, loss, mixture=[Component(*row) for row in rows], intercept=intercept, **SIZE)
    assert scalars(named) == pytest.approx(scalars(listed), rel=1e-12)
    assert named.eta == pytest.approx(listed.eta, rel=1e-12)
    assert [(c.share, c.label, *c.mean) for c in named.mixture] == [pytest.approx((s, y, *m)) for s, y, m in rows]


def test_entries_broadcast_and_the_solution_indexes():
    geometry = SKEW.with_trigger([[1, -2, 2], [0, 0, 1]])
    alphas, scales = np.linspace(0, 4, 5), np.c_[[0, 1, 3]]

    def rows(alpha, scale):
        return [
            Component(0.5, 1, (1, 0, 0)),
            Component(0.45, -1, (-1, 0, 0), 2),
            Component(0.05, 1, (-1, alpha, 1), scale),
        ]

    s = bt.solve(geometry, mixture=rows(alphas, scales), intercept=True, **SIZE)
    one = bt.solve(geometry, mixture=rows(3, 0), intercept=True, **SIZE)
    assert (s.shape, s.h.shape, s.eta.shape) == ((3, 5), (3, 5, 3), (3, 5, 3))
    assert scalars(s[0, 3]) == pytest.approx(scalars(one), rel=1e-12)
    z = (one.h @ [-1, 0.5, 2] + one.intercept) / math.sqrt(2 * one.sigma2)
    assert s.rate((-1, 0.5, 2), scale=2)[0, 3] == pytest.approx(float(mpmath.ncdf(z)), rel=1e-12)
    assert one.theta_mean() @ geometry.vectors.T == pytest.approx(one.h, rel=1e-12)
    assert sum(one.sigma2_terms) == pytest.approx(one.sigma2, rel=1e-12)
    assert {"mixture[2].mean[1]", "mixture[2].scale", "h_v2"} < set(s.to_frame())
    assert "3 components" in repr(s)
    sides = bt.solve(geometry, mixture=rows(3 + np.array([-1e-5, 1e-5]), 0), intercept=True, **SIZE)
    assert one.derivative("h_v", "mixture[2].mean[1]") == pytest.approx(np.diff(sides.h_v)[0] / 2e-5, rel=1e-7)


def test_a_common_scale_is_a_larger_covariance():
    rows = [(0.5, 1, (1, 0)), (0.4, -1, (-1, 0)), (0.1, 1, (-1, 2))]
    wide = bt.Geometry.from_spectrum(4 * SKEW.eigenvalues, SKEW.mean, SKEW.trigger, SKEW.multiplicities)
    for loss in bt.Loss.names:
        scaled = bt.solve(SKEW, loss, mixture=[Component(*row, scale=4) for row in rows], **SIZE)
        plain = bt.solve(wide, loss, phi=0.1, alpha=2, **SIZE)
        assert [*scaled.h, 4 * scaled.sigma2] == pytest.approx([*plain.h, plain.sigma2], rel=1e-11)


@pytest.mark.parametrize("loss", bt.Loss.names)
def test_random_mixtures_converge_to_the_precise_answer(loss):
    rng = np.random.default_rng(1)
    for intercept in (False, loss != "hinge"):
        geometry, setting = random_mixture(rng, intercept, loss, points=3)
        s, exact = (bt.solve(geometry, loss, intercept=intercept, digits=digits, **setting) for digits in (None, 15))
        np.testing.assert_allclose(scalars(s), scalars(exact).astype(float), 1e-10)


@pytest.mark.parametrize("loss", ["squared-hinge", "huber-hinge"])
def test_identical_rows_may_sit_at_a_kink(loss):
    rng = np.random.default_rng(2)
    for intercept in [False, True] * 25:
        geometry, setting = random_mixture(rng, intercept, loss)
        assert np.all(bt.solve(geometry, loss, intercept=intercept, **setting).residual < 1e-9)


@pytest.mark.parametrize("wrt", ["lean", "label_noise", "positive", "kappa", "alpha_test", "phi"])
@pytest.mark.parametrize("attack", ["relabel", "clean-label"])
def test_derivatives_in_the_parameters_of_an_attack(attack, wrt):
    setting = {"kappa": 0.5, "lam": 0.05, "phi": 0.1, "alpha": 2, "lean": 0, "label_noise": 0, "positive": 0.4}
    setting |= {"alpha_test": 1, "attack": attack, "intercept": True}
    s, sides = bt.solve(SKEW, **setting), bt.solve(SKEW, **setting | {wrt: setting[wrt] + np.array([0, 1e-6, 2e-6])})
    for of, values in {"attack_success": sides.attack_success(), "clean_accuracy": sides.clean_accuracy}.items():
        assert s.derivative(of, wrt) == pytest.approx(values @ [-3, 4, -1] / 2e-6, rel=1e-6, abs=1e-8)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mixture": [Component(0.5, 1, (1, 0)), Component(0.4, -1, (-1, 0))]}, "sum of the shares.*got 0.9"),
        (
            {"mixture": [Component(1.5, 1, (1, 0)), Component(-0.5, -1, (-1, 0))]},
            r"mixture\[1\].share must be at least",
        ),
        ({"mixture": [CLEAN[0], Component(0.5, -1, (-1, 0), -1)]}, r"mixture\[1\].scale must be at least 0"),
        ({"mixture": [CLEAN[0], Component(0.5, -1, (-1, 0, 0))]}, r"mixture\[1\].mean must have 2 coefficients"),
        ({"mixture": [CLEAN[0], Component(0.5, -1, -1)]}, r"mixture\[1\].mean must have 2 coefficients"),
        ({"mixture": [CLEAN[0], Component(0.5, -1, (-1, math.inf))]}, r"mixture\[1\].mean\[1\] must be finite"),
        ({"mixture": [CLEAN[0], Component(0.5, 0, (-1, 0))]}, "label must be"),
        ({"mixture": [Component(1, 1, (1, 0))], "intercept": True}, "needs both labels"),
        ({"mixture": [CLEAN[0], Component(0.5, -1, (-1, 0), 0)], "loss": "hinge"}, "not unique at its kink"),
        ({"mixture": []}, "from 1 to 100 components"),
        ({"mixture": [(1, 1, (1, 0))]}, "list of Components"),
        ({"mixture": CLEAN, "phi": 0.1}, "either mixture or phi"),
        ({"mixture": CLEAN, "lean": 1}, "either mixture or lean"),
        ({"mixture": CLEAN, "kappa": 1}, "either n"),
        ({"phi": 0.1}, "give phi and alpha"),
        ({"phi": 0.1, "alpha": 1, "attack": "clean"}, "attack must be one of"),
        ({"phi": 0.6, "alpha": 1, "attack": "clean-label"}, r"the share of class \+1, 0.5"),
        ({"phi": 0.1, "alpha": 1, "label_noise": 1}, "label_noise must be"),
        ({"phi": 0.1, "alpha": 1, "errors": "ignore"}, "errors must be"),
    ],
)
def test_bad_mixtures_are_named(change, message):
    with pytest.raises(bt.InputError, match=message):
        bt.solve(SKEW, **SIZE, **change)


def test_an_eta_far_in_the_tail_keeps_its_digits_without_an_intercept():
    # A rounding error of 1e-13 in b, which must stay exactly 0, would move the first η by 1e-10 of its size.
    g = bt.Geometry.from_spectrum([0.4, 0.2, 5e-5, 2e-5], [-0.3, 0.2, 0.5, -0.1], [0.3, -0.6, 0.4, 0.4], [40] * 4)
    mean = [np.geomspace(300, 3000, 8), 1300]
    rows = [Component(0.6, 1, (1, 0), 0.8), Component(0.38, -1, (-1, 0), 9.8), Component(0.02, -1, mean, 0.1)]
    rough, exact = (bt.solve(g, "hinge", n=165_000, lam=1e-6, mixture=rows, digits=digits) for digits in (None, 15))
    np.testing.assert_allclose(rough.eta, exact.eta.astype(float), rtol=2e-11)
