"""The paper's attack on the squared loss, in the closed forms that the symbolic layer derives."""

import numpy as np

from backdoor_theory.arithmetic import Array, blockwise, epsilon, tiny
from backdoor_theory.solver import closed_forms
from backdoor_theory.solver.problem import PINS, Parameters, Problem
from backdoor_theory.solver.roots import Fields, Roots, sums_at


@np.errstate(all="ignore")
def closed_form(problem: Problem, p: Parameters) -> Roots:
    """The fields of Proposition 9, with a bound on their rounding. α may be infinite."""
    s, inverse_n = sums_at(problem, p), problem.inverse_n(p)
    grams = s.G[0, 0], s.G[0, 1], s.G[1, 1], s.A[0, 0], s.A[0, 1], s.A[1, 1]
    given = p["phi"], p["alpha"], p["positive"], inverse_n, s.tau, s.tr_C2R2, *grams
    sigma2, h_mu, h_v, w_mu, w_v, *eta, gamma, error = blockwise(_fields, *map(np.asarray, given))
    fields = Fields(0 * s.t, sigma2, s.t, [h_mu, h_v], [w_mu, w_v], eta, s.tau, gamma, s.tr_CR * inverse_n)
    limit = np.asarray(p["alpha"] == np.inf)
    regime = PINS * (limit & (p["phi"] > 0)) if limit.any() else 0
    if np.any(regime):  # the solver's unknown there is α·h_v, which puts the poison's margin at 1
        fields.h[1] = np.where(regime, 1 + h_mu, h_v)
    if not np.all(sigma2 < np.inf):
        error = np.where(sigma2 < np.inf, error, np.inf)
    return Roots(fields, error, 0, regime, s.trust)


def _fields(phi: Array, alpha: Array, positive: Array, inverse_n: Array, tau: Array, *sums: Array) -> list[Array]:
    tr_C2R2, g_mumu, g_muv, g_vv, a_mumu, a_muv, a_vv = sums
    Delta_G, overlap, limit = g_mumu * g_vv - g_muv * g_muv, g_muv / g_vv, alpha == np.inf
    a_wv = a_muv - overlap * a_vv
    a_ww, rho = a_mumu - overlap * (a_muv + a_wv), tau * tau * tr_C2R2 * inverse_n
    shared = {"tau": tau, "phi": phi, "g_muv": g_muv, "g_vv": g_vv, "Delta_G": Delta_G}
    means = closed_forms.means(g_mumu=g_mumu, alpha=np.where(limit, 0, alpha) if limit.any() else alpha, **shared)
    if limit.any():
        ends = closed_forms.means_at_infinity(**shared)
        means = [np.where(limit & (phi > 0), end, mean) for end, mean in zip(ends, means, strict=True)]
    eta1, eta2, w_mu, w_v, h_mu, h_v, misfit = means
    sigma2, gamma = closed_forms.variance(
        tau=tau, rho=rho, slack=1 - rho, g_vv=g_vv, a_vv=a_vv, a_wv=a_wv, a_ww=a_ww, eta_mu=w_mu, h_v=h_v, misfit=misfit
    )
    # Three differences can cancel: the two determinants for a trigger close to the mean, and 1 − ρ near p = n.
    growth = abs(g_mumu * g_vv) / (abs(Delta_G) + tiny(tau)) + abs(a_mumu) / (abs(a_ww) + tiny(tau)) + 1 / (1 - rho)
    eta_plus = eta1 * (positive / (1 - phi))
    error = 4 * epsilon(tau) * np.minimum(growth, 1e100)
    return [sigma2, h_mu, h_v, w_mu, w_v, eta_plus, eta1 - eta_plus, eta2, gamma, error]
