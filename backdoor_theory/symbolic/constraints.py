"""What every model satisfies beyond the signs of its parameters. `check` assumes this, and `evaluate` demands it."""

from typing import NamedTuple

from sympy import Eq, Symbol
from sympy.core.relational import Relational

from backdoor_theory.symbolic import symbols as s


class Constraint(NamedTuple):
    """A relation between parameters, and why it holds."""

    relation: Relational
    reason: str


_GRAM_R2 = "g − τa is λ times the Gram matrix of (μ, v) under R²"

#: The list includes the consequences that hold fewer symbols, so that a caller may take only those that it can read.
CONSTRAINTS = (
    Constraint(2 * s.phi < 1, "the poison comes from one class, which is half of the data"),
    Constraint(s.tau <= 1, "τ = 1/(1 + δ), and δ is not negative"),
    Constraint(s.rho <= 1 - s.tau, "every eigenvalue of τCR is below 1, so ρ ≤ τδ = 1 − τ"),
    Constraint(s.rho < 1, "ρ ≤ 1 − τ, and τ is positive"),
    Constraint(1 - s.tau <= s.kappa, "1 − τ = tr[τCR]/n, and each of the p eigenvalues of τCR is below 1"),
    Constraint(s.rho <= s.kappa, "ρ ≤ 1 − τ ≤ κ"),
    Constraint((1 - s.tau) ** 2 <= s.kappa * s.rho, "the Cauchy–Schwarz inequality holds for the eigenvalues of τCR"),
    Constraint(s.b_mu < 1, "b_μ is a weighted mean of the eigenvalues of τCR"),
    Constraint(s.b_v < 1, "b_v is a weighted mean of the eigenvalues of τCR"),
    Constraint(s.g_muv**2 < s.g_mumu * s.g_vv, "g is a Gram matrix, and v is not parallel to μ"),
    Constraint(s.a_muv**2 < s.a_mumu * s.a_vv, "a is a Gram matrix, and v is not parallel to μ"),
    Constraint(s.tau * s.a_mumu < s.g_mumu, _GRAM_R2),
    Constraint(s.tau * s.a_vv < s.g_vv, _GRAM_R2),
    Constraint((s.g_muv - s.tau * s.a_muv) ** 2 < (s.g_mumu - s.tau * s.a_mumu) * (s.g_vv - s.tau * s.a_vv), _GRAM_R2),
    Constraint(s.lam * s.g_mumu < s.mean_norm**2, "every eigenvalue of R is below 1/λ"),
    Constraint(s.lam * s.g_vv < 1, "every eigenvalue of R is below 1/λ, and v has unit length"),
    Constraint(s.lam * s.g_mumu <= s.mean_norm**2 * (1 - s.b_mu), "(μ'Rμ)² ≤ ‖μ‖²·μ'R²μ, by Cauchy–Schwarz"),
    Constraint(s.lam * s.g_vv <= 1 - s.b_v, "(v'Rv)² ≤ v'R²v, by Cauchy–Schwarz"),
    Constraint(s.lam * s.g_mumu**2 <= s.mean_norm**2 * (s.g_mumu - s.tau * s.a_mumu), "(μ'Rμ)² ≤ ‖μ‖²·μ'R²μ"),
    Constraint(s.lam * s.g_vv**2 <= s.g_vv - s.tau * s.a_vv, "(v'Rv)² ≤ v'R²v"),
    Constraint(4 * s.lam * s.tau * s.a_mumu <= s.mean_norm**2, "no eigenvalue of RCR is above 1/(4λτ)"),
    Constraint(4 * s.lam * s.tau * s.a_vv <= 1, "no eigenvalue of RCR is above 1/(4λτ), and v has unit length"),
    Constraint(s.lam**2 * s.g_muv**2 < s.mean_norm**2, "every eigenvalue of R is below 1/λ, and v has unit length"),
    Constraint(Eq(s.b_mu * s.g_mumu, s.tau * s.a_mumu), "this defines b_μ"),
    Constraint(Eq(s.b_v * s.g_vv, s.tau * s.a_vv), "this defines b_v"),
    Constraint(Eq(s.g_mumu * (s.lam + s.tau * s.var_mu), s.mean_norm**2), "μ is an eigenvector, with eigenvalue s_μ²"),
    Constraint(Eq(s.g_vv * (s.lam + s.tau * s.var_v), 1), "v is an eigenvector, with eigenvalue s_v²"),
    Constraint(Eq(s.b_mu * (s.lam + s.tau * s.var_mu), s.tau * s.var_mu), "μ is an eigenvector, with eigenvalue s_μ²"),
    Constraint(Eq(s.b_v * (s.lam + s.tau * s.var_v), s.tau * s.var_v), "v is an eigenvector, with eigenvalue s_v²"),
)

#: Two means of the eigenvalues of τCR: the plain one, and the one that weights each eigenvalue by itself.
b_plain, b_weighted = MEANS = Symbol("b_plain", positive=True), Symbol("b_weighted", positive=True)

#: These add what no inequality in the parameters alone can say: κ, 1 − τ and ρ are all positive or all zero.
THROUGH_MEANS = (
    Constraint(Eq(1 - s.tau, s.kappa * b_plain), "1 − τ = tr[τCR]/n, which is κ times the mean eigenvalue of τCR"),
    Constraint(Eq(s.rho, (1 - s.tau) * b_weighted), "ρ/(1 − τ) is a weighted mean of the eigenvalues of τCR"),
    Constraint(b_plain < 1, "every eigenvalue of τCR is below 1"),
    Constraint(b_weighted < 1, "every eigenvalue of τCR is below 1"),
    Constraint(b_plain <= b_weighted, "the weighted mean favours the larger eigenvalues"),
)
