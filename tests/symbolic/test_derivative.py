import numpy as np
import pytest
import sympy

import backdoor_theory as bt
from backdoor_theory.symbolic import derivative, formula
from backdoor_theory.symbolic import symbols as s
from backdoor_theory.symbolic.constraints import CONSTRAINTS


@pytest.mark.parametrize("n", [2, 40])
@pytest.mark.parametrize("name", ["h-v", "sigma2", "clean-accuracy", "tau", "rho"])
def test_total_derivatives_match_differences_of_a_dense_solve(reference, name, n):
    def dense(**changes):
        return reference([1] * 4, [1, 2, 0, 0], [0, 0, 3, 4], **{"n": n, "lam": 0.25, "phi": 0.1, "alpha": 2} | changes)

    here, field, expression = dense(), name.replace("-", "_"), formula(name, "isotropic").expression
    point = {getattr(s, key): sympy.Float(x, 40) for key, x in vars(here).items() if key in s.PARAMETERS}
    for variable, there in {"lam": dense(lam=here.lam + 1e-40), s.kappa: dense(n=4 / (here.kappa + 1e-40))}.items():
        slope = derivative(expression, variable).xreplace(point)
        assert float(slope) == pytest.approx(float((getattr(there, field) - getattr(here, field)) * 1e40), rel=1e-14)


def test_the_equation_for_tau_has_no_slope():
    quadratic = s.tau**2 + (s.lam + s.kappa - 1) * s.tau - s.lam
    assert [sympy.cancel(derivative(quadratic, name)) for name in ("lam", "kappa")] == [0, 0]


def test_tau_does_not_move_with_the_attack():
    assert derivative(bt.symbolic.h_v(), "phi") == bt.symbolic.h_v().diff(s.phi)


@pytest.mark.parametrize(
    ("expression", "variable", "message"),
    [
        (s.tau * s.g_vv, "kappa", "dependence of g_vv on kappa"),
        (s.tau * s.var_v, "lam", "dependence of var_v on lam"),
        (s.rho, "lam", "dependence of rho on lam"),
        (s.h_v, "phi", "dependence of h_v on phi"),
        (sympy.Symbol("tau"), "lam", "dependence of tau on lam"),
        (s.tau, "tau", "choose from alpha, "),
        ("tau", "lam", "expected a sympy expression"),
    ],
)
def test_what_cannot_be_followed_is_refused(expression, variable, message):
    with pytest.raises(bt.InputError, match=message):
        derivative(expression, variable)


@pytest.mark.parametrize("eigenvectors", [False, True])
def test_real_models_meet_every_constraint(reference, eigenvectors):
    rng, tried = np.random.default_rng(0), set()
    for _ in range(10):
        spectrum = 10 ** rng.uniform(-2, 2, 4)
        mean, trigger = rng.normal(size=(2, 4)) * (np.eye(2, 4) if eigenvectors else 1)
        m = reference(
            spectrum, mean, trigger, n=10 ** rng.uniform(0, 2), lam=10 ** rng.uniform(-2, 1), phi=0.2, alpha=1
        )
        values = vars(m) | ({"var_mu": spectrum[0], "var_v": spectrum[1]} if eigenvectors else {})
        point = {getattr(s, key): sympy.Float(x, 60) for key, x in values.items() if key in s.PARAMETERS}
        for relation, reason in CONSTRAINTS:
            if relation.free_symbols <= set(point):
                gap = (relation.lhs - relation.rhs).xreplace(point)
                assert abs(gap) < 1e-50 or (relation.rel_op != "==" and gap < 0), reason
                tried.add(relation)
    assert len(tried) == len(CONSTRAINTS) - 4 * (not eigenvectors)
