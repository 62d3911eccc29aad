"""The paper's attack on the squared loss, in the closed forms that the symbolic layer derives."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from backdoor_theory.arithmetic import Array, Values, epsilon, is_precise, tiny
from backdoor_theory.solver import closed_forms
from backdoor_theory.solver.problem import PINS, Parameters, Problem, everywhere, nowhere
from backdoor_theory.solver.roots import Fields, Roots, squared_sums

POINTS = 16_384  # at a time, so that the temporary arrays stay in the processor's cache
LEAST_TAU_R = 1e-100  # below this, a power of τR can underflow


@np.errstate(all="ignore")
def closed_form(problem: Problem, p: Parameters) -> Roots:
    """The fields of Proposition 9, with a bound on their rounding. α may be infinite."""
    g, inverse_n = problem.geometry, problem.inverse_n(p)
    setting = p["phi"], p["alpha"], p["positive"], inverse_n
    reliability: list[Array] = []
    if not (g.sample or is_precise(inverse_n)) and g.eigenvalues.min() == g.eigenvalues.max():
        function = partial(_isotropic, g.eigenvalues[0], g.p, g.vectors @ g.vectors.T)
        tau, delta, *rest = _in_blocks(function, p["lam"], *setting)
        t = tau
    else:
        s, reliability = squared_sums(problem, p)
        grams = s.G[0, 0], s.G[0, 1], s.G[1, 1], s.A[0, 0], s.A[0, 1], s.A[1, 1]
        t, tau, delta, rest = s.t, s.tau, s.tr_CR * inverse_n, _in_blocks(_fields, *setting, s.tau, s.tr_C2R2, *grams)
    sigma2, h_mu, h_v, error, gamma, w_mu, w_v, *eta = rest

    pinned = (p["alpha"] == np.inf) & (p["phi"] > 0)
    if not nowhere(pinned):  # the solver's unknown there is α·h_v, which puts the poison's margin at 1
        h_v = np.where(pinned, 1 + h_mu, h_v)
    if not everywhere(sigma2 < np.inf):
        error = np.where(sigma2 < np.inf, error, np.inf)
    fields = Fields(0 * p["positive"], sigma2, t, [h_mu, h_v], [w_mu, w_v], eta, tau, gamma, delta)
    return Roots(fields, error, 0, 0 if nowhere(pinned) else PINS * pinned, reliability)


def _isotropic(s: float, p: int, gram: Array, lam: Array, *setting: Array) -> list[Array]:
    """τ, δ and the `_fields` for C = s·I, where R = 1/(λ + τs) is a number and the vectors have this Gram matrix."""
    # Eq 12 is then s·τ² + b·τ − λ = 0. Of the two ways to write its root, one never cancels.
    kappa = p * setting[-1]
    b = lam + s * (kappa - 1)
    q = abs(b) + np.sqrt(b * b + 4 * s * lam)
    tau = np.where(b > 0, 2 * lam / q, q / (2 * s))
    R = 1 / (lam + tau * s)
    # The formulas hold τ only in products with R. So they take τR, and the sums without their factors R, which are
    # then the same at all points. That multiplies γ by R², and w and η by R.
    G, tau_R = (gram[0, 0], gram[0, 1], gram[1, 1]), tau * R
    sigma2, h_mu, h_v, error, gamma, *w_and_eta = _fields(*setting, tau_R, p * s * s, *G, *(s * entry for entry in G))
    if tau_R.min() < LEAST_TAU_R:
        error = np.where(tau_R < LEAST_TAU_R, 1, error)  # so those points are solved again with more digits
    return [tau, kappa * s * R, sigma2, h_mu, h_v, error, gamma / R / R, *(value / R for value in w_and_eta)]


def _fields(phi: Any, alpha: Any, positive: Any, inverse_n: Any, tau: Any, *sums: Any) -> list[Array]:
    """σ², h, the error, γ, w and η."""
    tr_C2R2, g_mumu, g_muv, g_vv, a_mumu, a_muv, a_vv = sums
    Delta_G, overlap, limit = g_mumu * g_vv - g_muv * g_muv, g_muv / g_vv, alpha == np.inf
    a_wv = a_muv - overlap * a_vv
    a_ww, rho = a_mumu - overlap * (a_muv + a_wv), tau * tau * (tr_C2R2 * inverse_n)
    slack = 1 - rho
    shared = {"tau": tau, "phi": phi, "g_muv": g_muv, "g_vv": g_vv, "Delta_G": Delta_G}
    means = closed_forms.means(g_mumu=g_mumu, alpha=alpha if nowhere(limit) else np.where(limit, 0, alpha), **shared)
    if not nowhere(limit):
        ends = closed_forms.means_at_infinity(**shared)
        means = [np.where(limit & (phi > 0), end, mean) for end, mean in zip(ends, means, strict=True)]
    eta1, eta2, w_mu, w_v, h_mu, h_v, misfit = means
    sigma2, gamma = closed_forms.variance(
        tau=tau, rho=rho, slack=slack, g_vv=g_vv, a_vv=a_vv, a_wv=a_wv, a_ww=a_ww, eta_mu=w_mu, h_v=h_v, misfit=misfit
    )
    # Three differences can cancel: the two determinants for a trigger close to the mean, and 1 − ρ near p = n.
    growth = abs(g_mumu * g_vv) / (abs(Delta_G) + tiny(tau)) + abs(a_mumu) / (abs(a_ww) + tiny(tau)) + 1 / abs(slack)
    eta_plus = eta1 * (positive / (1 - phi))
    error = 4 * epsilon(tau) * np.minimum(growth, 1e100)
    return [sigma2, h_mu, h_v, error, gamma, w_mu, w_v, eta_plus, eta1 - eta_plus, eta2]


def _in_blocks(function: Callable[..., list[Array]], *arrays: Values) -> list[Array]:
    """`function` of the broadcast `arrays`, a block of points at a time. An argument with one value stays a number."""
    shape, size = (broadcast := np.broadcast(*arrays)).shape, broadcast.size
    if size <= POINTS:
        return function(*arrays)
    flat = [np.ravel(a)[0] if np.size(a) == 1 else np.broadcast_to(a, shape).reshape(-1) for a in arrays]
    results: list[Array] = []
    for start in range(0, size, POINTS):
        parts = function(*(a[start : start + POINTS] if np.ndim(a) else a for a in flat))
        results = results or [np.empty(size, np.asarray(part).dtype) for part in parts]
        for result, part in zip(results, parts, strict=True):
            result[start : start + POINTS] = part
    return [result.reshape(shape) for result in results]
