import math
import pickle
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy
from sympy import Rational

import backdoor_theory as bt
from backdoor_theory.symbolic import formula, printing
from backdoor_theory.symbolic import symbols as s
from backdoor_theory.symbolic.catalogue import CASES, DERIVATIONS, FORMULAS

GEOMETRIES = {
    "general": ([2, 0.5, 1, 3], [1, 0.5, -1, 0], [1, 2, 0, 1]),
    "orthogonal": ([2, 0.5, 1, 3], [1, 2, 0, 0], [0, 0, 3, 4]),
    "eigenvector": ([2, 0.5, 1, 3], [1.5, 0, 0, 0], [0, 1, 0, 0]),
    "isotropic": ([1, 1, 1, 1], [1, 2, 0, 0], [0, 0, 3, 4]),
}
SETTING = {"n": 40, "lam": 0.25, "phi": 0.125, "alpha": 1.5}
ALL = [(name, case) for name, entry in FORMULAS.items() for case in entry.quantities]
ORTHOGONAL = list(CASES)[1:]


class Model:
    """One geometry, with the formulas on one side and the dense reference on the other."""

    def __init__(self, reference, case, **setting):
        self.case = case
        self.dense = lambda **changes: reference(*GEOMETRIES[case], **SETTING | setting | changes)

    def values(self, **changes):
        eigenvalues, *_ = GEOMETRIES[self.case]
        return vars(self.dense(**changes)) | {"var_mu": eigenvalues[0], "var_v": eigenvalues[1]}

    def __call__(self, name, **changes):
        chosen, values = formula(name, self.case), self.values(**changes)
        return float(chosen.expression.xreplace({p: sympy.Float(values[p.name], 40) for p in chosen.parameters}))


@pytest.mark.parametrize("case", CASES)
def test_formulas_match_a_dense_solve(reference, case):
    model = Model(reference, case)
    dense = model.dense()
    for name in ["eta1", "eta2", "h-mu", "h-v", "gamma", "sigma2", "zeta", "clean-accuracy"]:
        assert model(name) == pytest.approx(float(getattr(dense, name.replace("-", "_"))), rel=1e-15), name
    assert model("attack-success") == pytest.approx(float(mpmath.ncdf(float(dense.score))), rel=1e-14)


@pytest.mark.parametrize("case", CASES)
def test_h_v_peaks_where_the_formula_says(reference, case):
    model = Model(reference, case)
    below, top, above = (model.dense(alpha=math.sqrt(model("alpha-star")) * k).h_v for k in (1 - 1e-12, 1, 1 + 1e-12))
    assert below < top > above
    assert model("h-v-peak") == pytest.approx(float(top), rel=1e-15)


@pytest.mark.parametrize("case", ORTHOGONAL)
@pytest.mark.parametrize("variable", ["alpha", "phi"])
def test_slopes_match_differences(reference, case, variable):
    model = Model(reference, case)
    here = model.dense()
    there = model.dense(**{variable: getattr(here, variable) + 1e-40})
    assert model(f"dh-mu-d{variable}") == pytest.approx(float((there.h_mu - here.h_mu) * 1e40), rel=1e-14)
    assert model(f"dh-v-d{variable}") == pytest.approx(float((there.h_v - here.h_v) * 1e40), rel=1e-14)


def test_slope_in_g_vv():
    assert sympy.cancel(bt.symbolic.h_v("orthogonal").diff(s.g_vv) - formula("dh-v-dg-vv").expression) == 0


@pytest.mark.parametrize("case", ORTHOGONAL)
def test_accuracy_dips_where_the_formula_says(reference, case):
    model = Model(reference, case)
    assert model("dip-margin") > 0
    dip = math.sqrt(model("dip"))
    below, bottom, above = (model.dense(alpha=dip * k).clean_accuracy for k in (1 - 1e-12, 1, 1 + 1e-12))
    assert below > bottom < above
    assert model("accuracy-gain") > 0
    assert model.dense(alpha=1e30).clean_accuracy > model.dense(alpha=0).clean_accuracy


def test_accuracy_need_not_dip(reference):
    model = Model(reference, "isotropic", n=2)
    assert model("dip-margin") < 0
    assert (np.diff([model.dense(alpha=alpha).clean_accuracy for alpha in (0, 1e-3, 0.1, 1, 10, 1e3)]) > 0).all()


@pytest.mark.parametrize("case", ORTHOGONAL)
def test_attack_success_peaks_at_the_root_of_the_quartic(reference, case):
    model = Model(reference, case)
    chosen, values = formula("attack-peak", case), model.values()
    quartic = chosen.expression.xreplace({p: float(values[p.name]) for p in chosen.parameters if p != s.alpha})
    (peak,) = (float(root) for root in sympy.Poly(quartic, s.alpha).nroots() if root.is_positive)
    below, top, above = (model.dense(alpha=peak * k).score for k in (1 - 1e-12, 1, 1 + 1e-12))
    assert below < top > above


@pytest.mark.parametrize("case", ORTHOGONAL)
def test_reach_is_where_the_best_attack_just_succeeds(reference, case):
    model = Model(reference, case)
    reach = math.sqrt(model("reach"))
    points = [model.dense(alpha=alpha) for alpha in np.geomspace(0.5, 10, 60)]
    assert reach < min(p.h_mu / p.h_v for p in points) < reach * 1.001


def test_isotropic_tau_and_rho(reference):
    model = Model(reference, "isotropic")
    assert model("tau") == pytest.approx(float(model.dense().tau), rel=1e-15)
    assert model("rho") == pytest.approx(float(model.dense().rho), rel=1e-15)


def test_results_have_the_papers_shape():
    tau, phi, alpha, lam, r = s.tau, s.phi, s.alpha, s.lam, s.mean_norm**2
    eq_6 = (1 + tau * s.g_mumu) / (tau * phi * s.g_vv * (1 + tau * (1 - phi) * s.g_mumu))
    bottom = (lam + tau + tau * r) * (lam + tau) + tau * phi * (lam + tau + tau * (1 - phi) * r) * alpha**2
    assert bt.symbolic.alpha_star_squared("orthogonal") == eq_6
    assert bt.symbolic.h_v("isotropic") == tau * phi * alpha * (lam + tau + 2 * tau * (1 - phi) * r) / bottom
    assert bt.symbolic.alpha_star_squared("general").subs(s.g_muv, 0).equals(eq_6)
    assert formula("alpha-star", "orthogonal").text() == "α*² = (1 + τ g_μμ)/(τ φ g_vv (1 + τ (1 − φ) g_μμ))"
    assert sympy.latex(s.lam * s.var_v) == r"\lambda s_{v}^{2}"


@pytest.mark.parametrize(("name", "case"), ALL)
def test_printed_python_computes_the_formula(reference, name, case):
    chosen, model, scope = formula(name, case), Model(reference, case), {}
    exec(chosen.python(), scope)
    *_, function = scope.values()
    values = model.values()
    result = function(**{p.name: np.full(2, float(values[p.name])) for p in chosen.parameters})
    assert result == pytest.approx([model(name)] * 2, rel=1e-12)
    assert {p.name for p in chosen.parameters} <= set(s.PARAMETERS)


@pytest.mark.parametrize("name", DERIVATIONS)
def test_reordering_for_print_changes_no_step(name):
    for step in bt.symbolic.derivation(name):
        for right in step.equations.values():
            letters = {symbol.name: symbol for symbol in right.free_symbols} | {"Phi": bt.symbolic.Phi}
            point = {symbol: Rational(1, 3 + k) for k, symbol in enumerate(sorted(right.free_symbols, key=str))}
            printed = sympy.parse_expr(printing.python(right), letters)
            assert float(printed.xreplace(point)) == pytest.approx(float(right.xreplace(point)), rel=1e-14)


def test_exact_values():
    population = {"tau": 1, "lam": 1, "phi": Fraction(1, 4), "mean_norm": 1}
    assert formula("alpha-star", "isotropic").evaluate(**population) == Rational(96, 11)
    assert formula("dip", "isotropic").evaluate(**population) == Rational(16, 3)
    assert formula("clean-accuracy", "isotropic").evaluate(**population, alpha=0) == bt.symbolic.Phi(1)
    assert formula("rho").evaluate(kappa=0.3, lam="2/5") == Rational(2, 15)
    assert formula("rho").evaluate(kappa=0, lam="0." + "123" * 30) == 0
    assert formula("tau").evaluate(kappa=1, lam=1) == sympy.sqrt(5) / 2 - Rational(1, 2)
    overlap = {"tau": 1, "phi": 0.25, "g_mumu": 0.5, "g_muv": 0.3, "g_vv": 0.5}
    assert formula("h-mu").evaluate(**overlap, alpha=4) == Rational(103, 338)


@pytest.mark.parametrize("digits", [2, 17, 100])
@pytest.mark.parametrize("name", ["alpha-star", "h-v-peak", "attack-success", "accuracy-gain", "sigma2"])
def test_long_decimals_evaluate(reference, name, digits):
    lam = "0." + ("2484379432183798922658" * 5)[:digits]
    model = Model(reference, "isotropic", lam=lam)
    values = {
        "kappa": 0.1,
        "lam": lam,
        "phi": 0.125,
        "alpha": 1.5,
        "alpha_test": 0.5,
        "mean_norm": "2.2360679774997896964",
    }
    exact = formula(name, "isotropic").evaluate(**values)
    assert float(exact) == pytest.approx(model(name), rel=1e-15)
    assert "Root" not in printing.text(exact) + printing.latex(exact)


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("alpha-star", {"phi": 0}, "division by zero"),
        ("alpha-star", {"phi": 0.6}, "every model has 2 φ ≤ 1, because the poison"),
        ("alpha-star", {"lam": -1}, "lam must not be negative"),
        ("alpha-star", {"lam": "print(1)"}, "lam must be a number"),
        ("alpha-star", {"lam": math.nan}, "lam must be a number"),
        ("alpha-star", {"lam": "1/0"}, "lam must be a number"),
        ("alpha-star", {"lam": "1e999999999"}, "more than 200 digits"),
        ("alpha-star", {"lambda_": 1}, "unknown parameter 'lambda_'"),
        ("alpha-star", {"g_muv": 0.1}, "g_muv is 0 in the isotropic case"),
        ("alpha-star", {"kappa": 2}, "tau is -1 . sqrt.2. in the isotropic case"),
        ("alpha-star", {"g_mumu": 1, "g_vv": 1, "g_muv": 2}, "g is a Gram matrix"),
        ("h-v", {}, "also needs alpha"),
        ("alpha-star", {"tau": 2}, "every model has τ ≤ 1"),
        ("alpha-star", {"rho": 0.6}, "every model has ρ ≤ 1 − τ"),
        ("alpha-star", {"b_v": 1.5}, "every model has b_v ≤ 1"),
        ("dip", {"tau": 0.1, "lam": 0.1, "phi": 0.4}, "α_dip² would be -"),
    ],
)
def test_bad_values_are_refused(name, changes, message):
    with pytest.raises(bt.InputError, match=message):
        formula(name, "isotropic").evaluate(**{"tau": 0.5, "lam": 1, "phi": 0.1, "mean_norm": 1} | changes)


@pytest.mark.parametrize("name", [name for name, case in ALL if case == "isotropic"])
def test_eliminating_tau_keeps_the_value(reference, name):
    explicit, model, scope = formula(name, "isotropic").eliminate_tau(), Model(reference, "isotropic"), {}
    exec(explicit.python(), scope)
    *_, function = scope.values()
    assert not {s.tau, s.rho} & set(explicit.parameters)
    assert function(**{p.name: float(model.values()[p.name]) for p in explicit.parameters}) == pytest.approx(
        model(name)
    )


@pytest.mark.parametrize("n", [8, 4, 2])
@pytest.mark.parametrize("name", ["h-mu", "h-v", "eta1", "gamma", "sigma2", "clean-accuracy", "attack-success", "tau"])
def test_the_ridgeless_limit(reference, name, n):
    dense = Model(reference, "isotropic", n=n, lam="1e-50").dense()
    values = {"kappa": 4 / n, "lam": 0, "phi": 0.125, "alpha": 1.5, "alpha_test": 0.5, "mean_norm": math.sqrt(5)}
    if n == 4 and name == "sigma2":
        with pytest.raises(bt.InputError, match="no finite ridgeless limit"):
            formula(name, "isotropic").evaluate(**values)
    else:
        limit = float(formula(name, "isotropic").evaluate(**values))
        assert limit == pytest.approx(float(getattr(dense, name.replace("-", "_"))), rel=1e-14, abs=1e-12)


@pytest.mark.parametrize("setting", [{"n": math.inf, "lam": 0.25}, {"n": 10, "lam": 0}])
def test_kappa_serves_for_any_spectrum_where_it_fixes_tau(reference, setting):
    values = {"kappa": 4 / setting["n"], "lam": setting["lam"], "phi": 0.125, "alpha": 1.5, "mean_norm": 1.5}
    exact = formula("sigma2", "eigenvector").evaluate(**values, var_mu=2, var_v=0.5)
    dense = Model(reference, "eigenvector", n=setting["n"], lam=setting["lam"] or "1e-50").dense()
    assert float(exact) == pytest.approx(float(dense.sigma2), rel=1e-14)


@pytest.mark.parametrize(
    ("kappa", "lam", "tau"), [(3, 1e-16, 5e-17), (3, 1e-150, 5e-151), (1, 1e-30, 1e-15), (0.5, 1e-16, 0.5), (1, 0, 0)]
)
def test_a_small_tau_keeps_its_digits(kappa, lam, tau):
    scope, exact = {"sqrt": math.sqrt}, formula("tau").evaluate(kappa=kappa, lam=lam)
    literal = eval(printing.python(exact), scope)
    exec(formula("tau").python(), scope)
    results = [float(exact), literal, scope["tau_isotropic"](kappa=kappa, lam=lam)]
    assert results == pytest.approx([tau] * 3, rel=1e-14, abs=0)


@pytest.mark.parametrize(("attack", "phi"), [("relabel", 1e-18), ("clean-label", 1e-140)])
def test_the_printed_peak_keeps_its_digits_with_little_poison(attack, phi):
    chosen, scope = formula("alpha-star", "general", attack), {}
    values = {"tau": 0.5, "phi": phi, "g_mumu": 1, "g_muv": 0.5, "g_vv": 1}
    exec(chosen.python(), scope)
    *_, function = scope.values()
    assert function(**values) == pytest.approx(float(chosen.evaluate(**values)), rel=1e-13)


def test_unknown_names_list_the_choices():
    with pytest.raises(bt.InputError, match="'diagonal' is not a case of h-v; choose from general"):
        bt.symbolic.h_v("diagonal")
    with pytest.raises(bt.InputError, match="choose from alpha-star"):
        formula("alpha")
    with pytest.raises(bt.InputError, match="choose from fixed-point"):
        bt.symbolic.derivation("all")
    with pytest.raises(bt.InputError, match="'W_0' is not defined here"):
        bt.symbolic.derivation("peak")["W_0"]


@pytest.mark.parametrize("modules", [None, "math", "mpmath"])
def test_phi_keeps_its_tail(modules):
    tail = sympy.lambdify(s.g_muv, bt.symbolic.Phi(s.g_muv), modules)(-30)
    assert float(tail) == pytest.approx(4.906713927148187e-198, rel=1e-12, abs=0)
    assert float(bt.symbolic.Phi(-30)) == pytest.approx(4.906713927148187e-198, rel=1e-15, abs=0)


def test_phi_has_the_normal_density_as_its_slope():
    assert float(bt.symbolic.Phi(2 * s.alpha).diff(s.alpha).subs(s.alpha, 0.5)) == pytest.approx(2 * mpmath.npdf(1))


def test_expressions_survive_pickling():
    expression = formula("attack-success", "orthogonal").expression
    assert pickle.loads(pickle.dumps(expression)) == expression


def test_notebook_display():
    assert formula("rho")._repr_latex_() == r"$$\rho = \frac{\tau \left(1 - \tau\right)}{\lambda + \tau}$$"
    page = bt.symbolic.derivation("eigenvector")._repr_markdown_()
    assert r"$$\alpha_{\star}^{2} = \frac{A_{\mu} B_{v}}{\tau \phi P_{\mu}}$$" in page
