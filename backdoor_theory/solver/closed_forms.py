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


def alpha_star(*, tau: Any, phi: Any, g_mumu: Any, g_muv: Any, g_vv: Any, Delta_G: Any, sqrt: Any) -> Any:
    """The α at which h_v peaks, for φ > 0."""
    t2 = 2*phi
    t3 = tau*g_muv
    t4 = tau*(1 - phi)*Delta_G
    t5 = tau*phi
    d_epsilon = -t2*t3
    B = 1 + tau*g_mumu
    C_epsilon = t5*(g_vv + t4)
    n_epsilon = t3*(1 - t2)
    A_epsilon = t5*(g_vv + 2*t4)
    alpha_0 = -n_epsilon/A_epsilon
    t0 = (B + d_epsilon*alpha_0)/C_epsilon
    t1 = abs(alpha_0)
    offset = t1 + alpha_0
    alpha_star = offset + t0/(t1 + sqrt(t0 + alpha_0**2))
    return alpha_star


def attack_quartic(*, tau: Any, rho: Any, phi: Any, alpha_test: Any, g_mumu: Any, g_muv: Any, g_vv: Any, a_vv: Any, a_wv: Any, a_ww: Any, Delta_G: Any) -> Any:
    """The coefficients, the constant first, of a quartic in α with the sign of the slope of attack success."""
    t0 = g_muv**2
    t1 = 2*t0
    t2 = 4*phi
    t3 = g_vv**2
    t4 = 2*t3
    t5 = 1 - phi
    t6 = tau*t5
    t7 = t0 + Delta_G
    t8 = phi**2
    t9 = 2*phi
    t10 = 1 + t9
    t11 = t10 - 4*t8
    t12 = t9*Delta_G
    t13 = tau**2
    t14 = t13*t5
    t15 = 2*t14
    t16 = t5**2
    t17 = tau**3
    t18 = t7**2
    t19 = 8*phi
    t20 = t18*t19*Delta_G
    t21 = tau*t7
    t22 = 2*t5
    t23 = t21*t22
    t24 = g_vv + t23
    t25 = g_muv*a_wv
    t26 = g_vv*a_ww
    t27 = 1 - t9
    t28 = t13*t27**2
    t29 = g_muv*t26
    t30 = tau*t22
    t31 = tau*g_vv
    t32 = t31*t7
    t33 = rho*g_muv
    t34 = -t12
    t35 = 1 + 12*phi
    t36 = t0*(t35 - 20*t8)
    t37 = t2*Delta_G
    t38 = 1 - 3*phi
    t39 = t0*t38
    t40 = t34 + t39
    t41 = t13*t16
    t42 = t37*t41
    t43 = a_vv*Delta_G
    t44 = phi*t3
    t45 = t22*t31
    t46 = t19*t41
    t47 = tau*t16*(g_vv + t21*t9)
    t48 = tau*t27
    t49 = 6*phi
    t50 = t10*Delta_G
    t51 = g_vv + t30*Delta_G
    t52 = t6*Delta_G
    t53 = g_vv*t25
    t54 = a_ww*t1*t3*t6
    t55 = t29*t30
    t56 = g_vv*t33
    t57 = alpha_test*t3
    t58 = t17*t8
    t59 = t51**2
    t60 = g_vv*t38 - t12*t6
    t61 = 2 - 7*phi
    p_0 = tau*t9*(t28*(g_muv*a_vv*Delta_G*(1 + g_mumu*t30) - t24*t29 - a_wv*t24*(t0 - Delta_G)) + alpha_test*(g_vv*t24*t28*(t25 + t26) + rho*(g_vv**3 + t16*t17*t20 + g_vv*t15*t7*(t0*t11 + t12*(5 - t2)) + t4*t6*(t1 + Delta_G*(1 + t2)))) - t33*(t11*t15*t18 + t3 + 4*t32*t5))
    p_1 = t13*t9*(alpha_test*g_vv*(tau*t27*(a_wv*(t44 - t40*t45 + t42*t7) - 2*t29*t47) - t33*t5*(t4 + t31*(t36 + t12*(7 - t49)) + t14*t2*t50*t7)) + rho*t5*(t4*(t0 + t34) + t32*(t36 - t37*(3 - t9)) - t14*t20) + t48*(t43*(phi*g_vv - t30*t40 + g_mumu*t42) + t1*t26*t47 - t25*(t44 - t45*(t39 - (1 + phi)*Delta_G) + t46*t7*Delta_G)))
    p_2 = -6*g_muv*t5*t58*(rho*g_vv*(g_vv*(3*t0*t27 - t50) - t23*t50) + t48*(t43*t51 - t53*(g_vv + 4*t52) + t54) + t27*t57*(tau*(a_wv*t51 - t55) - 3*t56))
    p_3 = -t22*t58*(t57*(tau*(phi*a_wv*t59 + t55*t60) + t56*(g_vv*t61 - t49*t52)) + tau*(phi*a_vv*t59*Delta_G - t54*t60 - t53*(t44 - (1 - 5*phi)*t45*Delta_G + t46*Delta_G**2)) - rho*t3*(g_vv*(t34 + t0*t61) - t52*(t0*t35 + t37)))
    p_4 = -phi**3*t17*t4*t5*(t51*t57*(rho + a_ww*t14) + t14*t51*(a_wv*Delta_G - t29) - t56*(g_vv + 3*t52))
    return p_0, p_1, p_2, p_3, p_4
