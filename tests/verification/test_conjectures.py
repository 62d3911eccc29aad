"""Conjectures on the library's own formulas, stated as a theorist would, and held against the numeric solver."""

import pickle

import numpy as np
import pytest
import sympy
from sympy import And, Derivative, Eq, Ne, Rational, sqrt

import backdoor_theory as bt
from backdoor_theory.symbolic import Phi, derivative
from backdoor_theory.symbolic import symbols as s
from verification import Certificate, check
from verification.attainment import attaining

HALF = Rational(1, 2)
PATIENT = 120  # seconds, so that a busy machine changes no verdict
FIELDS = {"h-v": "h_v", "h-mu": "h_mu", "sigma2": "sigma2", "clean-accuracy": "clean_accuracy"}


def formula(name, case="orthogonal", attack="relabel"):
    return bt.symbolic.formula(name, case, attack).expression


def solved_slope(model, name, variable, point, **arguments):
    """The slope of a formula's quantity, from the general solver."""
    arguments |= {"alpha_test": float(point.get(s.alpha_test, 1)), "closed_form": False}
    if name in ("alpha-star", "h-v-peak"):
        del arguments["closed_form"]
        return model.peak(**arguments).derivative("alpha" if name == "alpha-star" else "h_v", variable)
    field = FIELDS.get(name, "attack_success")
    return model.solve(alpha=float(point[s.alpha]), **arguments).derivative(field, variable)


@pytest.mark.parametrize(
    ("name", "case", "variable", "sign", "verdict"),
    [
        ("alpha-star", "orthogonal", "phi", -1, "proved"),
        ("alpha-star", "isotropic", "lam", 1, "proved"),
        ("alpha-star", "isotropic", "kappa", 1, "proved"),
        ("alpha-star", "general", "phi", -1, "refuted"),
        ("h-v-peak", "general", "phi", 1, "proved"),
        ("h-v-peak", "isotropic", "lam", -1, "proved"),
        ("h-v-peak", "isotropic", "kappa", -1, "proved"),
        ("h-v", "isotropic", "kappa", -1, "proved"),
        ("h-v", "isotropic", "kappa", 1, "refuted"),
        ("clean-accuracy", "isotropic", "phi", -1, "proved"),
        ("clean-accuracy", "eigenvector", "phi", -1, "refuted"),
        ("clean-accuracy", "general", "phi", -1, "refuted"),
        ("clean-accuracy", "isotropic", "lam", 1, "refuted"),
        ("clean-accuracy", "isotropic", "kappa", -1, "refuted"),
        ("attack-success", "isotropic", "phi", 1, "proved"),
        ("attack-success", "orthogonal", "phi", 1, "refuted"),
        ("attack-success", "isotropic", "lam", -1, "refuted"),
    ],
)
def test_monotonicity(name, case, variable, sign, verdict):
    slope = derivative(formula(name, case), variable)
    outcome = check(sympy.Gt(sign * slope, 0, evaluate=False), seconds=PATIENT)
    assert outcome.verdict == verdict
    if verdict == "refuted":
        assert outcome.attained
        assert sign * solved_slope(outcome.model, name, variable, outcome.witness) < 0
    else:
        for lam, tau, alpha in [("1/100", "1/7", 5), ("3", "9/10", 0.2)]:
            model = attaining({"lam": lam, "tau": tau, "mean_norm": "2", "phi": "1/10"})
            assert sign * solved_slope(model, name, variable, {s.alpha: alpha}) > 0


ACCURACY, SUCCESS, H_V, STAR = map(formula, ["clean-accuracy", "attack-success", "h-v", "alpha-star"])
TAU = formula("tau", "isotropic")
TRUE = {
    "α* falls with g_vv": lambda: [STAR.diff(s.g_vv) < 0],
    "accuracy beats chance": lambda: [ACCURACY > HALF],
    "σ² > 0 for any trigger": lambda: [sympy.Gt(formula("sigma2", "general"), 0, evaluate=False)],
    "σ² > 0 for C = I": lambda: [formula("sigma2", "isotropic") > 0],
    "b_v < 1": lambda: [s.b_v < 1],
    "ρ ≤ 1 − τ": lambda: [s.rho <= 1 - s.tau],
    "a_vv is bounded": lambda: [s.a_vv * s.lam * s.tau < 1],
    "g_μv is bounded": lambda: [s.g_muv * s.lam < s.mean_norm],
    "a_vv of an eigenvector": lambda: [s.a_vv <= s.var_v * s.g_vv**2],
    "noise gives a gain": lambda: [formula("accuracy-gain", "eigenvector") > 0, s.kappa > 0],
    "equalities": lambda: [formula("denominator", "general") > 0, And(Eq(s.g_mumu, 1), Eq(s.g_vv, 1))],
    "not equal": lambda: [s.g_muv**2 + s.rho > 0, Ne(s.g_muv, 0)],
    "the trigger helps": lambda: [SUCCESS > 1 - ACCURACY],
    "the reach": lambda: [s.alpha_test**2 >= formula("reach"), SUCCESS >= HALF],
    "no dip": lambda: [ACCURACY.diff(s.alpha) > 0, formula("dip-margin") <= 0],
    "the peak is the top": lambda: [formula("h-v", "general") <= formula("h-v-peak", "general")],
    "the peak is at α*": lambda: [Eq(H_V, formula("h-v-peak")), Eq(s.alpha**2, STAR)],
    "h_v rises up to α*": lambda: [H_V.diff(s.alpha) > 0, s.alpha < sqrt(STAR)],
    "τ is small at κ = 2": lambda: [2 * s.tau < 1 + s.lam, Eq(s.kappa, 2)],
    "the explicit τ": lambda: [Eq(s.tau, TAU)],
    "through the explicit τ": lambda: [formula("h-mu", "isotropic").subs(s.tau, TAU).diff(s.kappa) < 0],
    "clean labels are weaker": lambda: [formula("h-v", attack="clean-label") < H_V],
    "a bound on Φ": lambda: [Phi(s.alpha) > 0.84, s.alpha > 1],
    "a bound on a disc": lambda: [3 * s.g_muv + 4 * s.alpha < 6, s.g_muv**2 + s.alpha**2 <= 1],
    "Max": lambda: [sympy.Max(s.alpha, 1) >= sqrt(s.alpha)],
}
FALSE = {
    "accuracy beats chance for any trigger": lambda: [formula("clean-accuracy", "general") > HALF],
    "accuracy stays below 90%": lambda: [formula("clean-accuracy", "isotropic") < 0.9],
    "a gain without noise": lambda: [formula("accuracy-gain", "eigenvector") > 0],
    "h_v never reaches its peak": lambda: [formula("h-v-peak") > H_V],
    "h_v is small at κ = 1/2": lambda: [formula("h-v", "isotropic") < Rational(1, 10), Eq(s.kappa, HALF)],
    "h_μ is small if p > n": lambda: [formula("h-mu", "isotropic") < HALF, s.kappa > 1],
    "a bound on Φ": lambda: [Phi(s.alpha) > 0.85, s.alpha > 1],
}


@pytest.mark.parametrize("name", TRUE)
def test_proves(name):
    relation, *given = TRUE[name]()
    outcome = check(relation, given, seconds=PATIENT)
    assert outcome, outcome
    assert Certificate.from_json(outcome.certificate.to_json()).verify(relation, given)


@pytest.mark.parametrize("name", FALSE)
def test_refutes_at_a_real_model(name):
    relation, *given = FALSE[name]()
    outcome = check(relation, given, seconds=PATIENT)
    assert (outcome.verdict, outcome.attained) == ("refuted", True)
    assert "a real model attains" in repr(outcome)
    assert all(hypothesis.xreplace(outcome.witness) for hypothesis in given)
    gap = sympy.N((relation.lhs - relation.rhs).xreplace(outcome.witness), 40, chop=True)
    assert not sympy.Rel(gap, 0, relation.rel_op)


@pytest.mark.parametrize("case", ["general", "orthogonal", "eigenvector", "isotropic"])
def test_the_model_of_a_witness_has_its_values(case):
    variance = formula("sigma2", case)
    outcome = check(sympy.Lt(variance, 3, evaluate=False), [s.tau < HALF], seconds=PATIENT)
    solution = outcome.model.solve(alpha=float(outcome.witness[s.alpha]), closed_form=False)
    assert solution.tau == pytest.approx(float(outcome.witness[s.tau]), rel=1e-8)
    assert solution.sigma2 == pytest.approx(float(variance.xreplace(outcome.witness)), rel=1e-8)
    assert case != "isotropic" or np.all(outcome.model.geometry.eigenvalues == 1)


@pytest.mark.parametrize(
    "point", [{"tau": "2"}, {"tau": "1/2", "rho": "0"}, {"tau": "1/2", "kappa": "1/4"}, {"lam": "1", "g_vv": "2"}]
)
def test_no_model_is_claimed_for_an_impossible_point(point):
    assert attaining(point) is None


def test_no_model_is_claimed_for_a_point_just_outside_the_domain():
    assert attaining({"a_vv": "1", "tau": "1/2", "lam": "1/2"})
    assert attaining({"a_vv": "1", "tau": "1/2", "lam": "0.500000000001"}) is None


def test_a_witness_says_when_no_model_was_found():
    # κρ = (1 − τ)² needs every eigenvalue to be the same.
    given = [Eq(s.tau, HALF), Eq(s.kappa, 1), Eq(s.rho, Rational(1, 4))]
    outcome = check(Eq(s.b_mu, s.b_v), given, seconds=3)
    assert (outcome.verdict, outcome.attained) == ("refuted", False)
    assert "no model" in outcome.reason


def test_the_equation_for_tau_is_assumed_only_of_isotropic_letters():
    equation = Eq(s.tau**2 + (s.lam + s.kappa - 1) * s.tau, s.lam)
    assert "C is taken to be I" in check(equation).reason
    assert check(equation, [s.var_mu > 1]).verdict == "refuted"


@pytest.mark.parametrize(
    "build",
    [
        lambda h: h.diff(s.kappa) >= 0,
        lambda h: h.diff(s.kappa) < 0,
        lambda h: sympy.Ge(h.diff(s.kappa), 0, evaluate=False),
        lambda h: sympy.Ge(Derivative(h, s.kappa), 0, evaluate=False),
        lambda h: sympy.Lt(Derivative(h, s.lam), 0, evaluate=False),
        lambda h: h.diff(s.lam) < 0,
        lambda h: -h.diff(s.lam).factor() > 0,
        lambda h: formula("clean-accuracy", "isotropic", "clean-label").diff(s.lam) > 0,
        lambda h: formula("h-mu", "eigenvector", "leaning").diff(s.lam) < 0,
        lambda h: sympy.Ge(Derivative(H_V, s.mean_norm), 0, evaluate=False),
    ],
)
def test_a_derivative_that_misses_tau_gets_no_verdict(build):
    outcome = check(build(formula("h-v", "isotropic")))
    assert outcome.verdict == "undecided"
    assert "bt.symbolic.derivative" in outcome.reason


def test_nothing_is_proved_that_check_did_not_see():
    for relation in (s.tau * (0.1 + 0.2) > s.tau * 0.3, s.tau > 0, sympy.Ge(Derivative(s.h_v, s.alpha), 0)):
        assert (check(relation).verdict, check(relation).certificate) == ("undecided", None)
    assert check(sympy.Gt(s.tau, 0, evaluate=False))


def test_a_root_that_may_be_undefined_blocks_a_proof():
    assert "square root" in check(sympy.Gt(sqrt(s.g_muv), -1, evaluate=False), seconds=2).reason


@pytest.mark.parametrize("relation", [ACCURACY > HALF, ACCURACY < 0.9, s.tau > 0], ids=["proof", "witness", "none"])
def test_outcomes_pickle_and_show(relation):
    outcome = check(relation, seconds=PATIENT)
    copy = pickle.loads(pickle.dumps(outcome))
    assert copy == outcome
    assert copy.certificate is None or copy.certificate.verify(relation)
    assert outcome.verdict in copy._repr_markdown_().lower()
