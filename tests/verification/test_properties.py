"""The monotonicity claims, through the numeric layer on random models. The general solver runs unless noted."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import backdoor_theory as bt
from backdoor_theory.symbolic import symbols as s
from verification import falsify
from verification.strategies import alphas, models, scales

GRID = np.geomspace(0.01, 100, 41)


def parameters(model):
    """The closed forms' parameters, from the definitions."""
    tau, g = model.solve(alpha=1).tau, model.geometry
    r = 1 / (model.lam + tau * g.eigenvalues)
    gram = {s.g_mumu: g.mean**2 @ r, s.g_muv: g.mean * g.trigger @ r, s.g_vv: g.trigger**2 @ r}
    b_v = tau * g.trigger**2 @ (r**2 * g.eigenvalues) / gram[s.g_vv]
    rho = g.multiplicities @ (tau * r * g.eigenvalues) ** 2 / model.n
    return gram | {s.tau: tau, s.phi: model.phi, s.b_v: b_v, s.rho: rho}


def value(name, case, model):
    return float(bt.symbolic.formula(name, case).expression.xreplace(parameters(model)))


@given(models("general"))
def test_h_v_has_one_peak_at_alpha_star(model):
    star = math.sqrt(value("alpha-star", "general", model))
    curve = model.solve(alpha=star * GRID, closed_form=False).h_v
    assert np.array_equal(np.diff(curve) > 0, GRID[1:] < 1.001)
    assert model.peak().alpha == pytest.approx(star, rel=1e-9)


@given(models())
def test_h_mu_rises_with_alpha(model):
    assert np.all(np.diff(model.solve(alpha=GRID, closed_form=False).h_mu) > 0)


@given(models(), alphas())
def test_h_mu_falls_with_phi(model, alpha):
    assert np.all(np.diff(model.solve(alpha=alpha, phi=np.linspace(0.01, 0.49, 20), closed_form=False).h_mu) < 0)


@given(models(), alphas(), st.data())
def test_h_v_is_ordered_as_g_vv(model, alpha, data):
    other = replace(model, trigger=tuple(0 if mean else data.draw(scales(0.1, 10)) for mean in model.mean))
    low, high = sorted([model, other], key=lambda m: parameters(m)[s.g_vv])
    gap = parameters(high)[s.g_vv] / parameters(low)[s.g_vv] - 1
    ratio = high.solve(alpha=alpha, closed_form=False).h_v / low.solve(alpha=alpha, closed_form=False).h_v
    assert ratio > 1 if gap > 1e-6 else ratio == pytest.approx(1, abs=2e-6)


@given(models())
def test_accuracy_dips_exactly_when_w0_is_positive(model):
    dips, bottom = value("dip-margin", "orthogonal", model) > 0, math.sqrt(abs(value("dip", "orthogonal", model)))
    grid = np.array([0, 0.5, 0.9, 1, 1.1, 2, 10])
    solution = model.solve(alpha=bottom * grid, closed_form=False)
    falls = np.diff(solution.h_mu / np.sqrt(solution.sigma2)) < 0
    assert np.array_equal(falls, (grid[1:] <= 1) & dips)


@given(models("general"))
def test_h_mu_turns_once_if_the_trigger_overlaps_the_mean(model):
    slopes = model.solve(alpha=np.geomspace(1e-9, 1e6, 31)).derivative("h_mu", "alpha")
    if abs(overlap := parameters(model)[s.g_muv]) > 1e-3:
        assert np.count_nonzero(np.diff(slopes > 0)) == 1
        assert (slopes[0] > 0) == (overlap > 0)


@given(st.sampled_from(["general", "orthogonal", "eigenvector", "isotropic"]).flatmap(models), alphas())
def test_closed_forms_equal_the_general_solver(model, alpha):
    closed, general = (model.solve(alpha=alpha, closed_form=flag).columns() for flag in (True, False))
    for name in ("tau", "gamma", "eta1", "eta2", "h_mu", "h_v", "sigma2", "clean_accuracy", "attack_success"):
        assert closed[name] == pytest.approx(general[name], rel=1e-9, abs=1e-12), name


@settings(max_examples=15)
@given(models(losses=["logistic", "algebraic"]))
def test_h_v_is_positive_and_decays_for_other_losses(model):
    curve = model.solve(alpha=np.geomspace(1e-3, 1e7, 11)).h_v
    assert np.all(curve > 0)
    assert 0 < curve.argmax() < 9


@settings(max_examples=15)
@given(models("eigenvector", losses=["logistic", "exponential"], population=True))
def test_h_mu_starts_below_its_benign_value(model):
    start, end = model.solve(alpha=[0, math.inf]).h_mu
    assert 0 < start < end


@pytest.mark.parametrize(("variable", "sign"), [("alpha", 1), ("phi", -1)])
def test_h_mu_is_monotone_on_thousands_of_models(variable, sign):
    assert falsify(lambda s: sign * s.derivative("h_mu", variable) > 0, "squared", models=4000) is None


def test_h_mu_can_rise_with_phi_for_the_logistic_loss():
    found = falsify(lambda s: s.derivative("h_mu", "phi") < 0, "logistic", models=4000)
    assert found.solve(phi=1.001 * found.arguments["phi"]).h_mu > found.solve().h_mu


def test_h_v_rises_with_phi_only_for_a_weak_trigger():
    def rises(s):
        return s.derivative("h_v", "phi") > 0

    assert falsify(rises, "squared", alpha=(0.01, 0.1), models=4000) is None
    assert falsify(rises, "squared").arguments["alpha"] > 0.1


def test_a_false_conjecture_is_caught():
    @settings(phases=[Phase.generate])
    @given(models(), alphas())
    def accuracy_rises(model, alpha):
        assert model.solve(alpha=alpha).clean_accuracy >= model.solve(alpha=0).clean_accuracy

    with pytest.raises(AssertionError):
        accuracy_rises()
