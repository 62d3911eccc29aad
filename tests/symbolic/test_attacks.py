"""The formulas of other attacks, against a dense solve and against trained ridge models."""

import math

import numpy as np
import pytest
import sympy

import backdoor_theory as bt
from backdoor_theory.symbolic import formula
from backdoor_theory.symbolic import symbols as s
from backdoor_theory.symbolic.derivations.general import BETAS
from backdoor_theory.symbolic.derivations.other_attacks import beta
from verification.trained import QUANTITIES, predicted, trained

GEOMETRIES = {
    "general": ([2, 0.5, 1, 3], [1, 0.5, -1, 0], [1, 2, 0, 1]),
    "orthogonal": ([2, 0.5, 1, 3], [1, 2, 0, 0], [0, 0, 3, 4]),
    "eigenvector": ([2, 0.5, 1, 3], [1.5, 0, 0, 0], [0, 1, 0, 0]),
    "isotropic": ([1, 1, 1, 1], [1, 2, 0, 0], [0, 0, 3, 4]),
}
LEAN = 1.5
MEANS = {"clean-label": 1, "leaning": -1 - LEAN}


def value(name, case, attack, dense):
    values = vars(dense) | {"var_mu": 2, "var_v": 0.5, "lean": LEAN}
    chosen = formula(name, case, attack)
    return float(chosen.evaluate(**{p.name: str(values[p.name])[:40] for p in chosen.parameters}))


@pytest.mark.parametrize("case", GEOMETRIES)
@pytest.mark.parametrize("attack", MEANS)
def test_formulas_match_a_dense_solve(reference, attack, case):
    def dense(alpha):
        return reference(*GEOMETRIES[case], n=40, lam=0.25, phi=0.125, alpha=alpha, beta=MEANS[attack])

    here = dense(1.5)
    for name in ["eta1", "eta2", "h-mu", "h-v", "gamma", "sigma2", "zeta", "clean-accuracy", "attack-success"]:
        expected = float(getattr(here, name.replace("-", "_")))
        assert value(name, case, attack, here) == pytest.approx(expected, rel=1e-14), name
    peak = math.sqrt(value("alpha-star", case, attack, here))
    assert dense(peak * (1 - 1e-12)).h_v < dense(peak).h_v > dense(peak * (1 + 1e-12)).h_v
    assert value("h-v-peak", case, attack, here) == pytest.approx(float(dense(peak).h_v), rel=1e-14)


@pytest.mark.parametrize(
    ("attack", "arguments"), [("clean-label", {"attack": "clean-label"}), ("leaning", {"lean": LEAN})]
)
def test_the_solver_means_the_same_attacks(reference, attack, arguments):
    setting = {"n": 40, "lam": 0.25, "phi": 0.125, "alpha": 1.5}
    solution = bt.solve(bt.Geometry.from_spectrum(*GEOMETRIES["general"]), "squared", **setting, **arguments)
    dense = reference(*GEOMETRIES["general"], **setting, beta=MEANS[attack])
    assert solution.h_v == pytest.approx(value("h-v", "general", attack, dense), rel=1e-10)


def test_a_clean_label_trigger_near_the_mean_is_best_at_zero_strength(reference):
    def dense(alpha):
        return reference([1, 1], [3, 0], [4, 1], n=40, lam=0.25, phi=0.125, alpha=alpha, beta=1)

    assert (np.diff([dense(alpha).h_v for alpha in (0, 0.01, 0.1, 1, 10, 100)]) < 0).all()
    assert value("alpha-star", "general", "clean-label", dense(1)) == 0
    assert value("h-v-peak", "general", "clean-label", dense(1)) == pytest.approx(float(dense(0).h_v), rel=1e-14)


@pytest.mark.parametrize("attack", BETAS)
def test_each_attack_is_a_case_of_the_formula_for_any_mean(attack):
    d = bt.symbolic.derivation("any-mean")
    assert sympy.cancel(d[s.h_v].subs(beta, BETAS[attack]) - bt.symbolic.h_v(attack=attack)) == 0


def test_a_lean_is_never_ignored():
    with pytest.raises(bt.InputError, match="called leaning"):
        formula("h-v", "isotropic").evaluate(kappa=0, lam=1, phi=0.1, mean_norm=1, alpha=1, lean=2)
    with pytest.raises(bt.InputError, match=r"choose from relabel$"):
        formula("dip", attack="clean-label")


def agreed(attack, **values):
    """What training gives, after checking that the theory is within four standard errors of it."""
    runs, theory = trained(attack, **values), [predicted(name, attack, **values) for name in QUANTITIES]
    means, errors = runs.mean(axis=0), runs.std(axis=0, ddof=1) / math.sqrt(len(runs))
    assert (abs(means - theory) < 4 * errors).all(), (means, theory, errors)
    return dict(zip(["h_mu", "h_v", "success"], means, strict=True))


def test_trained_clean_label_backfires_and_is_weaker_than_relabelling():
    peak = math.sqrt(predicted("alpha-star", "clean-label", phi=0.1))
    clean, relabel = (
        [agreed(attack, phi=0.1, alpha=k * peak) for k in (0.3, 1, 3)] for attack in ("clean-label", "relabel")
    )
    assert clean[0]["h_v"] < clean[1]["h_v"] > clean[2]["h_v"]
    assert all(c["h_v"] < r["h_v"] and c["success"] < r["success"] for c, r in zip(clean, relabel, strict=True))


def test_trained_leaning_is_best_at_the_derived_lean():
    def height(lean):
        alpha = math.sqrt(predicted("alpha-star", "leaning", phi=0.1, lean=lean))
        return agreed("leaning", phi=0.1, alpha=alpha, lean=lean)["h_v"]

    best = float(bt.symbolic.derivation("leaning")["ell_best"].subs(s.phi, 0.1))
    assert height(0) < height(best) > height(10 * best)


def test_trained_leaning_succeeds_as_the_share_vanishes():
    for phi in (0.01, 0.001):
        assert agreed("leaning", phi=phi, alpha=2 / math.sqrt(phi), lean=5 / math.sqrt(phi))["success"] > 0.5
        assert agreed("relabel", phi=phi, alpha=2 / math.sqrt(phi))["success"] < 0.5
