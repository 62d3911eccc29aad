# Written by `python -m backdoor_theory.symbolic.generate`. Do not edit.
# fmt: off
# ruff: noqa: E501
"""The squared-loss closed forms for any trigger, as arithmetic on numbers or arrays of any precision.

`Delta_G` is the determinant of the Gram matrix of (μ, v) under R. `a_ww` and `a_wv` belong to the Gram matrix of
(w, v) under RCR, where w = μ − (g_muv/g_vv)·v. `slack` is 1 − ρ. Each is an argument because the caller can compute
it without cancellation.
"""

from typing import Any


def means(*, tau: Any, phi: Any, g_mumu: Any, g_muv: Any, g_vv: Any, Delta_G: Any, alpha: Any) -> Any:
    """The first-order quantities. `misfit` is the mean square of 1 − M_c."""
    t0 = tau*g_mumu
    t1 = 2*phi
    t2 = g_muv*t1
    t3 = 1 - phi
    t4 = tau*t3
    t5 = t4*Delta_G
    t6 = tau*phi
    t7 = g_muv*t6
    t9 = 1 - t1
    t10 = tau*t9
    t11 = tau**2*t3
    t12 = phi*t11
    D_proj_0 = 1 + t0
    D_proj_1 = -tau*t2
    D_proj_2 = t6*(g_vv + t5)
    D_proj = D_proj_0 + (D_proj_1 + D_proj_2*alpha)*alpha
    t8 = 1/D_proj
    r_1_0 = 1 + t0*t1
    r_1_1 = -3*t7
    r_1_2 = g_vv*t6
    r_1 = t8*(r_1_0 + (r_1_1 + r_1_2*alpha)*alpha)
    r_2_0 = 1 + 2*t0*t3
    r_2_1 = -g_muv*t4
    r_2 = t8*(r_2_0 + r_2_1*alpha)
    eta_mu_0 = t10
    eta_mu_1 = -t11*t2
    eta_mu_2 = g_vv*t12
    eta_mu = t8*(eta_mu_0 + (eta_mu_1 + eta_mu_2*alpha)*alpha)
    h_mu_0 = t0*t9
    h_mu_1 = t7
    h_mu_2 = t12*Delta_G
    h_mu = t8*(h_mu_0 + (h_mu_1 + h_mu_2*alpha)*alpha)
    h_v_0 = g_muv*t10
    h_v_1 = t6*(g_vv + 2*t5)
    h_v = t8*(h_v_0 + h_v_1*alpha)
    eta1 = r_1*t4
    eta2 = r_2*t6
    misfit = phi*r_2**2 + r_1**2*t3
    eta_v = eta2*alpha
    return eta1, eta2, eta_mu, eta_v, h_mu, h_v, misfit


def means_at_infinity(*, tau: Any, phi: Any, g_muv: Any, g_vv: Any, Delta_G: Any) -> Any:
    """The limit of `means` as α grows, for φ > 0."""
    t0 = 1 - phi
    t1 = tau*t0
    t2 = t1*Delta_G
    t3 = 1/(g_vv + t2)
    t4 = g_vv*t3
    r_1 = t4
    r_2 = 0
    eta_mu = t1*t4
    eta_v = -g_muv*t1*t3
    h_mu = t2*t3
    h_v = 0
    eta1 = r_1*t1
    eta2 = tau*phi*r_2
    misfit = phi*r_2**2 + r_1**2*t0
    return eta1, eta2, eta_mu, eta_v, h_mu, h_v, misfit


def variance(*, tau: Any, rho: Any, g_vv: Any, a_vv: Any, a_wv: Any, a_ww: Any, eta_mu: Any, misfit: Any, slack: Any, h_v: Any) -> Any:
    """σ² and γ, from the results of `means`."""
    t0 = 1/slack
    S_02 = a_vv/g_vv**2
    S_11 = 2*a_wv/g_vv
    S_20 = a_ww
    S = eta_mu*(eta_mu*S_20 + S_11*h_v) + S_02*h_v**2
    sigma2 = t0*(rho*misfit + S)
    gamma = tau**2*t0*(misfit + S)
    return sigma2, gamma
