"""Chooses the standing assumptions that go with the symbols of a relation."""

from sympy import Eq, Symbol

from backdoor_theory.symbolic import symbols as s
from backdoor_theory.symbolic.constraints import CONSTRAINTS, MEANS, THROUGH_MEANS, Constraint
from backdoor_theory.symbolic.derivations.spectra import tau_quadratic

#: The domain of format 1, with the symbol that brings in each assumption. These hold for every loss.
RANGES = {
    s.phi: 2 * s.phi < 1,
    s.rho: s.rho < 1,
    s.g_muv: s.g_muv**2 < s.g_mumu * s.g_vv,
    s.a_muv: s.a_muv**2 < s.a_mumu * s.a_vv,
}
#: The letters that say something about C. A formula of the isotropic case has none of them.
OF_THE_COVARIANCE = {s.rho, s.b_mu, s.b_v, s.g_mumu, s.g_muv, s.g_vv, s.a_mumu, s.a_muv, s.a_vv, s.var_mu, s.var_v}
#: The eigenvalue of μ or v, the sums that it fixes, and the other letters that it takes to say how.
OF_AN_EIGENVECTOR = [
    (s.var_mu, {s.g_mumu, s.a_mumu, s.b_mu}, {s.lam, s.tau, s.mean_norm}),
    (s.var_v, {s.g_vv, s.a_vv, s.b_v}, {s.lam, s.tau}),
]
ISOTROPIC = "C is taken to be I, as κ, λ and τ occur with no symbol that describes C"


def constraints(symbols: set[Symbol], has_root: bool) -> list[Constraint]:
    """What the squared-loss model says about these symbols, beyond `RANGES`."""
    isotropic = {s.kappa, s.lam} <= symbols and symbols.isdisjoint(OF_THE_COVARIANCE)
    found = []
    for eigenvalue, sums, others in OF_AN_EIGENVECTOR:
        if eigenvalue in symbols and symbols & sums:
            symbols = symbols | sums | others
    if isotropic and (s.tau in symbols or has_root):
        # A root may be that of the explicit τ. Naming τ then assumes nothing, and makes that root rational.
        reason = ISOTROPIC if s.tau in symbols else "this defines τ"
        found, symbols = [Constraint(Eq(tau_quadratic(), 0), reason)], symbols | {s.tau}
    else:
        symbols = symbols | ({s.tau} if {s.kappa, s.rho} <= symbols else set())
        for constraint in THROUGH_MEANS:
            if isinstance(constraint.relation, Eq) and constraint.relation.free_symbols - set(MEANS) <= symbols:
                symbols = symbols | constraint.relation.free_symbols
    readable = [c for c in (*THROUGH_MEANS, *CONSTRAINTS) if c.relation.free_symbols <= symbols]
    return found + [constraint for constraint in readable if constraint.relation not in RANGES.values()]
