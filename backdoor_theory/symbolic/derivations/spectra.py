"""The cases in which μ and v are eigenvectors of C, so that the resolvent is explicit."""

from functools import cache

import sympy

from backdoor_theory.symbolic.derivations.general import B, D_proj, fixed_point
from backdoor_theory.symbolic.derivations.orthogonal import A_v, C, beta_mu, beta_v, derivatives
from backdoor_theory.symbolic.derivations.scores import attack
from backdoor_theory.symbolic.shape import coefficients, root, tidy
from backdoor_theory.symbolic.steps import Derivation
from backdoor_theory.symbolic.symbols import (
    alpha,
    alpha_star,
    b_mu,
    b_v,
    delta,
    eta1,
    eta2,
    g_mumu,
    g_vv,
    h_mu,
    h_v,
    h_v_peak,
    kappa,
    lam,
    mean_norm,
    phi,
    rho,
    tau,
    var_mu,
    var_v,
)

A_mu, B_v, P_mu, Q_mu, D_eig = sympy.symbols("A_mu B_v P_mu Q_mu D_eig", positive=True)


def resolvent(eigenvalue: sympy.Expr) -> sympy.Expr:
    """What R multiplies an eigenvector of C by."""
    return 1 / (lam + tau * eigenvalue)


@cache
def tau_quadratic() -> sympy.Expr:
    """The equation for τ when C = I, as a monic quadratic that vanishes at τ."""
    residual = tau - fixed_point().results[tau].subs(delta, kappa * resolvent(1))
    return sympy.Poly(sympy.numer(tidy(residual)), tau).monic().as_expr()


@cache
def eigenvector() -> Derivation:
    d = Derivation("Eigenvectors", after=attack())
    d.specialise(
        "assume",
        r"If $C\mu = s_\mu^2\mu$ and $Cv = s_v^2v$, then $R$ only rescales $\mu$ and $v$.",
        {
            g_mumu: mean_norm**2 * resolvent(var_mu),
            g_vv: resolvent(var_v),
            b_mu: tau * var_mu * resolvent(var_mu),
            b_v: tau * var_v * resolvent(var_v),
        },
    )
    scale = resolvent(var_mu) * resolvent(var_v)
    names = {
        B_v: 1 / resolvent(var_v),
        A_mu: tidy(d[B] / resolvent(var_mu)),
        P_mu: tidy(d[C] / (tau * phi * scale)),
        Q_mu: tidy(d[A_v] / (tau * phi * scale)),
    }
    d.step(
        "abbreviate",
        r"Clear these denominators from $B$, $C$, $A_v$ and $D_{\mathrm{proj}}$, and name what is left.",
        {**names, D_eig: tidy(d[D_proj] / scale, names=names)},
    )
    d.step(
        "corollary-4",
        r"""This is Corollary 4 (eqs 7 and 8). A larger $s_v^2$ enlarges $B_v$, which lowers $h_v$ and moves its peak
        out.""",
        {
            **{h: tidy(d[h * D_eig], names=names) / D_eig for h in (h_mu, h_v)},
            alpha_star**2: tidy(d[alpha_star**2], names=names),
            h_v_peak: sympy.sqrt(tidy(d[h_v_peak] ** 2, names=names)),
        },
    )
    d.step(
        "weights",
        r"The weights of the two components have the same denominator.",
        {eta: tidy(d[eta * D_eig], names=names) / D_eig for eta in (eta1, eta2)},
    )
    d.step(
        "slopes",
        r"The slopes keep the signs that they have for any orthogonal trigger.",
        {**derivatives(d, alpha, over=D_eig, names=names), **derivatives(d, phi, over=D_eig, names=names)},
    )
    d.step(
        "variance",
        r"The weights of eq 27 become those of eq 11.",
        {beta: tidy(d[beta]) for beta in (beta_mu, beta_v)},
    )
    return d


@cache
def isotropic() -> Derivation:
    d = Derivation("Isotropic data", after=eigenvector())
    d.specialise("assume", r"If $C = I$, every vector is an eigenvector.", {var_mu: sympy.S.One, var_v: sympy.S.One})
    d.step(
        "corollary-10",
        r"Corollary 4 becomes Corollary 10 (eqs 19 to 21).",
        {
            quantity: d.results[quantity].xreplace({name: d[name] for name in (A_mu, B_v, P_mu, Q_mu)})
            for quantity in (D_eig, h_mu, h_v, alpha_star**2)
        },
    )
    step = kappa * resolvent(1)
    quadratic = tau_quadratic()
    constant, linear, _ = coefficients(quadratic, tau)
    d.step(
        "tau",
        r"""The trace is now explicit, and the equation for $\tau$ is a quadratic. Its roots have the product
        $-\lambda$, so one is positive.""",
        {delta: step, tau: (sympy.sqrt(linear**2 - 4 * constant) - linear) / 2},
    )
    d.specialise(
        "rho",
        r"""The gain of the noise loop is $\kappa\tau^2/(\lambda + \tau)^2$. The equation for $\tau$ removes $\kappa$
        from it.""",
        {rho: tidy(root(quadratic, kappa) * (tau * resolvent(1)) ** 2)},
    )
    return d
