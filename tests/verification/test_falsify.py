import math

import numpy as np
import pytest

import backdoor_theory as bt
from verification import falsify


def h_v_rises_with_phi(s):
    return s.derivative("h_v", "phi") > 0


def test_finds_that_poison_can_lower_h_v_for_a_weak_trigger():
    found = falsify(h_v_rises_with_phi, "logistic", alpha=(0.01, 0.2))
    phi, alpha = found.arguments["phi"], found.arguments["alpha"]
    assert found.confirmed
    assert 0.01 <= alpha <= 0.2
    assert found.solve(phi=1.001 * phi).h_v < found.solve().h_v
    assert repr(found).startswith("bt.solve(bt.Geometry.isotropic(")
    assert eval(repr(found), {"bt": bt, "math": math}).h_v == found.solve().h_v


def test_a_case_is_respected():
    assert falsify(lambda s: s.h_v > 0, "squared", models=3000) is None
    found = falsify(lambda s: s.h_v > 0, "squared", case="general", models=3000)
    assert found.solve().h_v <= 0
    assert found.geometry.mean @ found.geometry.trigger != 0


def test_draws_the_models_that_were_asked_for():
    seen = []

    def record(s):
        seen.append(s)
        return np.ones(s.shape, bool)

    arguments = {"kappa": (0.5, 2), "lam": 0.3, "lean": (0, 1), "attack": "clean-label", "mean_norm": 2}
    assert falsify(record, "squared", models=450, eigenvalues=(2, 3), **arguments) is None
    assert sum(s.h_v.size for s in seen) == 450
    for s in seen:
        assert np.all((s.kappa >= 0.5) & (s.kappa <= 2) & (s.lam == 0.3))
        assert 0 <= s.lean.min() < 0.2 < 0.8 < s.lean.max() <= 1
        assert s.attack == "clean-label"
        assert np.linalg.norm(s.geometry.mean) == pytest.approx(2)
        assert 2 <= s.geometry.eigenvalues.min() <= s.geometry.eigenvalues.max() <= 3


def test_the_model_is_as_simple_as_the_failure_allows():
    found = falsify(lambda s: (s.alpha < 7) | (s.lam > 0.02), "squared", case="general", models=400)
    assert repr(found).startswith("bt.solve(bt.Geometry.isotropic(1000, 1), ")
    assert found.arguments["alpha"] in (10, 100)
    assert found.arguments["lam"] in (1e-2, 1e-3, 1e-4)


def test_rounding_is_no_counterexample():
    arguments = {"case": "isotropic", "mean_norm": 10, "n": math.inf, "phi": 0.01, "alpha": (0.02, 0.1)}
    assert bt.solve(bt.Geometry.isotropic(9, 10), "squared", n=math.inf, lam=1, phi=0.01, alpha=0.1).clean_accuracy == 1
    assert falsify(lambda s: s.clean_accuracy < 1, "squared", models=400, **arguments) is None


def test_a_predicate_for_single_models_works():
    found = falsify(lambda s: s.h_v > 0 and math.sqrt(s.sigma2) < 1, "squared", models=1000)
    assert found.solve().sigma2 >= 1


@pytest.mark.parametrize(
    ("predicate", "arguments", "complaint"),
    [
        ("h_v > 0", {}, "function"),
        (lambda s: s.h_v, {}, "boolean"),
        (lambda s: None, {}, "boolean"),
        (h_v_rises_with_phi, {"case": "round"}, "case"),
        (h_v_rises_with_phi, {"alpha": (2, 1)}, "range"),
        (h_v_rises_with_phi, {"alpha": [1, 2, 3]}, "range"),
        (h_v_rises_with_phi, {"phi": (0.1, 3)}, "phi"),
        (h_v_rises_with_phi, {"digits": 30}, "digits"),
        (h_v_rises_with_phi, {"models": 0}, "models"),
    ],
)
def test_bad_input(predicate, arguments, complaint):
    with pytest.raises(bt.InputError, match=complaint):
        falsify(predicate, "squared", **arguments)


def test_the_poison_that_is_drawn_fits_unbalanced_classes():
    found = falsify(lambda s: s.phi < 0.2, "squared", models=200, intercept=True, positive=(0.1, 0.9))
    assert 0.2 <= found.arguments["phi"] <= 1 - found.arguments["positive"]


def test_a_mistyped_argument_is_named():
    with pytest.raises(bt.InputError, match=r"falsify takes .* not 'alpah'"):
        falsify(lambda s: s.h_v > 0, alpah=(1, 2))
