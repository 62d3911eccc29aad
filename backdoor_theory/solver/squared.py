"""The squared loss in closed form. The formulas are those that the symbolic layer derives; only τ is found here."""

from typing import Any

import numpy as np

from backdoor_theory.arithmetic import Array, blockwise, epsilon, floats, like, sqrt, tiny
from backdoor_theory.model.spectrum import Resolvent, Spectrum
from backdoor_theory.solver import closed_forms, dual
from backdoor_theory.solver.equations import Fields


@np.errstate(all="ignore")
def find_t(spectrum: Spectrum, inverse_n: Array, lam: Array, tolerance: Any) -> Array:
    """Solve τ(1 + δ) = 1 (eq 12) at each point, or give NaN. The left side is concave in t, so Newton climbs from 0."""
    t, found = 0 * lam, np.zeros(len(lam), bool)
    for _ in range(500):
        r = spectrum.resolvent(lam, dual.variables(t[None], 1)[0])
        excess = (r.tau * (r.trace * inverse_n + 1) - 1).data
        step = -excess[0] / excess[1]
        t = np.where(found, t, t + step)
        found |= abs(step) <= tolerance * t
        if np.all(found | ~(t > 0)):
            break
    return np.where(found & (t < np.inf), t, np.nan)


def resolvent(spectrum: Spectrum, inverse_n: Array, lam: Array) -> list[Array]:
    """t and the `Resolvent` at the fixed point, which depend on neither α nor φ."""

    def block(inverse_n: Array, lam: Array) -> list[Array]:
        t = find_t(spectrum, inverse_n, lam + 0 * inverse_n, sqrt(epsilon(lam)) / 100)
        return [t, *spectrum.resolvent(lam, t)]

    return blockwise(block, inverse_n, lam)


def _arguments(r: Resolvent) -> tuple[dict[str, Array], dict[str, Array]]:
    """What the generated formulas take of the Gram matrices under R, and under RCR."""
    overlap = r.g_muv / r.g_vv
    a_wv = r.a_muv - overlap * r.a_vv
    return (
        {"tau": r.tau, "g_muv": r.g_muv, "g_vv": r.g_vv, "Delta_G": r.g_mumu * r.g_vv - r.g_muv * r.g_muv},
        {"a_vv": r.a_vv, "a_wv": a_wv, "a_ww": r.a_mumu - overlap * (r.a_muv + a_wv)},
    )


@np.errstate(all="ignore")
def closed_form(spectrum: Spectrum, inverse_n: Array, lam: Array, phi: Array, alpha: Array) -> tuple[Fields, Array]:
    """The fields of Proposition 9 and a bound on their rounding, in shapes that broadcast. α may be infinite."""

    def block(inverse_n: Array, phi: Array, alpha: Array, *sums: Array) -> list[Array]:
        r = Resolvent(*sums)
        first, second = _arguments(r)
        limit = alpha == np.inf
        means = closed_forms.means(
            phi=phi, g_mumu=r.g_mumu, alpha=np.where(limit, 0, alpha) if limit.any() else alpha, **first
        )
        if limit.any():
            ends = closed_forms.means_at_infinity(phi=phi, **first)
            means = [np.where(limit & (phi > 0), end, mean) for end, mean in zip(ends, means, strict=True)]
        eta1, eta2, eta_mu, eta_v, h_mu, h_v, misfit = means
        rho = r.tau * r.tau * r.trace2 * inverse_n
        sigma2, gamma = closed_forms.variance(
            tau=r.tau, rho=rho, slack=1 - rho, g_vv=r.g_vv, eta_mu=eta_mu, h_v=h_v, misfit=misfit, **second
        )
        return [gamma, eta1, eta2, h_mu, h_v, sigma2, eta_mu, eta_v]

    t, *sums = resolvent(spectrum, inverse_n, lam)
    gamma, eta1, eta2, h_mu, h_v, sigma2, eta_mu, eta_v = blockwise(block, inverse_n, phi, alpha, *sums)
    r = Resolvent(*sums)
    first, second = _arguments(r)
    # Three differences can cancel: the two determinants for a trigger close to the mean, and 1 − ρ near p = n.
    growth = abs(r.g_mumu * r.g_vv) / (abs(first["Delta_G"]) + tiny(t)) + abs(r.a_mumu) / (
        abs(second["a_ww"]) + tiny(t)
    )
    error = 4 * epsilon(t) * np.minimum(growth + 1 / (1 - r.tau * r.tau * r.trace2 * inverse_n), 1e100)
    margin = 0 * t + 1  # needed only at α = ∞, where the poisoned samples are fitted exactly
    fields = Fields(r.tau, gamma, r.trace * inverse_n, eta1, eta2, h_mu, h_v, sigma2, 0 * t, eta_mu, eta_v, t, margin)
    overflowed = ~(sigma2 < np.inf)
    return fields, np.where(overflowed, np.inf, error) if overflowed.any() else error


@np.errstate(all="ignore")
def stationary(spectrum: Spectrum, inverse_n: Array, lam: Array, phi: Array, alpha_test: Array | None) -> Array:
    """For flat arrays, rows of α that include every stationary point of attack success, or of h_v without `alpha_test`.

    Entries that are no such point are NaN.
    """
    r = Resolvent(*(np.broadcast_to(a, phi.shape) for a in resolvent(spectrum, inverse_n, lam)[1:]))
    first, second = _arguments(r)
    scale = closed_forms.alpha_star(phi=phi, g_mumu=r.g_mumu, sqrt=sqrt, **first)
    if alpha_test is None:
        return scale[None]
    # Where σ vanishes for every α, only the sign of the score matters, and any noise finds where that is positive.
    rho = r.tau * r.tau * r.trace2 * inverse_n + ((r.a_mumu == 0) & (r.a_vv == 0) & (r.trace2 * inverse_n == 0))
    quartic = closed_forms.attack_quartic(rho=rho, phi=phi, alpha_test=alpha_test, g_mumu=r.g_mumu, **first, **second)
    c = np.array([coefficient * scale**k for k, coefficient in enumerate(quartic)])
    rough = np.nan_to_num(floats(c / abs(c).max(axis=0)))
    companion = np.tile(np.eye(4, k=-1), (len(phi), 1, 1))
    companion[:, 0] = (-rough[3::-1] / np.where(abs(rough[4]) > 1e-30, rough[4], 1e-30)).T
    x = like(c, np.linalg.eigvals(companion).real.T)
    for _ in range(16):
        step = (c[0] + x * (c[1] + x * (c[2] + x * (c[3] + x * c[4])))) / (
            c[1] + x * (2 * c[2] + x * (3 * c[3] + x * 4 * c[4]))
        )
        x = x - step
    return np.where((x > 0) & (abs(step) < sqrt(epsilon(c)) * x), x * scale, np.nan)
