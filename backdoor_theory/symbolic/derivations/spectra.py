"""The cases in which μ and v are eigenvectors of C, so that the resolvent is explicit."""

from functools import cache

import sympy
from sympy import Expr, Symbol

from backdoor_theory.symbolic import symbols as s
from backdoor_theory.symbolic.derivations.general import PAPER, B, D_proj, fixed_point
from backdoor_theory.symbolic.derivations.orthogonal import A_v, C, beta_mu, beta_v, derivatives
from backdoor_theory.symbolic.derivations.scores import attack
from backdoor_theory.symbolic.shape import Definitions, coefficients, root, surd, tidy
from backdoor_theory.symbolic.symbols import alpha, h_mu, h_v, kappa, lam, omega, phi, tau, var_mu, var_v
from backdoor_theory.symbolic.working import Derivation

A_mu, B_v, P_mu, Q_mu, D_eig = sympy.symbols("A_mu B_v P_mu Q_mu D_eig", positive=True)


def resolvent(eigenvalue: Expr) -> Expr:
    """What R multiplies an eigenvector of C by."""
    return 1 / (lam + tau * eigenvalue)


@cache
def tau_quadratic() -> Expr:
    """The equation for τ when C = I, as a monic quadratic that vanishes at τ."""
    residual = tau - fixed_point(PAPER).results[tau].subs(s.delta, kappa * resolvent(1))
    return sympy.Poly(sympy.numer(tidy(residual)), tau).monic().as_expr()


def _larger_root(monic: Expr, variable: Symbol) -> Expr:
    constant, linear, _ = coefficients(monic, variable)
    return (sympy.sqrt(linear**2 - 4 * constant) - linear) / 2


@cache
def _explicit() -> dict[Expr, Expr]:
    """ω, ρ and τ for C = I, in terms of κ and λ. The quadratic for τ becomes one for ω, with the same discriminant."""
    in_omega = sympy.Poly(sympy.numer(tidy(tau_quadratic().subs(tau, lam / (omega - 1)))), omega).monic().as_expr()
    explicit_tau = _larger_root(tau_quadratic(), tau)
    radical = sympy.sqrt(surd(explicit_tau)[2])
    return {omega: (radical - coefficients(in_omega, omega)[1]) / 2, s.rho: kappa / omega**2, tau: explicit_tau}


def without_tau(equations: Definitions) -> dict[Expr, Expr]:
    """The equations of an isotropic formula in terms of κ and λ, and in the same order: the formula first.

    Putting λ = τ(ω − 1) cancels τ from most of them. An abbreviation that still holds τ is written into those that use
    it, where τ may yet cancel. Any τ that is left at the end becomes its explicit value.
    """
    quantity, explicit = next(iter(equations)), _explicit()
    written_in = {lam: tau * (omega - 1)}
    kept = {} if quantity == tau else {omega: explicit[omega]}
    for left, right in reversed(list(equations.items())):  # each abbreviation comes before those that use it
        right = explicit.get(left, right.xreplace(written_in))
        if right.has(tau) and right.is_rational_function():
            right = tidy(right)
        if left in (quantity, s.rho) or not (right.has(tau) or left.name in s.PARAMETERS):
            kept[left] = right.xreplace({tau: explicit[tau]})
        else:
            written_in[left] = right
    return dict(reversed(kept.items()))


@cache
def eigenvector(beta: Expr) -> Derivation:
    d = Derivation("Eigenvectors", after=attack(beta))
    d.specialise(
        "assume",
        r"If $C\mu = s_\mu^2\mu$ and $Cv = s_v^2v$, then $R$ only rescales $\mu$ and $v$.",
        {
            s.g_mumu: s.mean_norm**2 * resolvent(var_mu),
            s.g_vv: resolvent(var_v),
            s.b_mu: tau * var_mu * resolvent(var_mu),
            s.b_v: tau * var_v * resolvent(var_v),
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
        to a larger $\alpha$.""",
        {
            **{h: tidy(d[h * D_eig], names=names) / D_eig for h in (h_mu, h_v)},
            s.alpha_star**2: tidy(d[s.alpha_star**2], names=names),
            s.h_v_peak: sympy.sqrt(tidy(d[s.h_v_peak] ** 2, names=names)),
        },
    )
    d.step(
        "weights",
        r"The weights of the two components have the same denominator.",
        {eta: tidy(d[eta * D_eig], names=names) / D_eig for eta in (s.eta1, s.eta2)},
    )
    if beta != PAPER:
        return d
    d.step(
        "slopes",
        r"The slopes keep the signs that they have for any orthogonal trigger.",
        {**derivatives(d, alpha, over=D_eig, names=names), **derivatives(d, phi, over=D_eig, names=names)},
    )
    d.step(
        "variance",
        r"The weights of eq 27 become those of eq 11.",
        {weight: tidy(d[weight]) for weight in (beta_mu, beta_v)},
    )
    return d


@cache
def isotropic(beta: Expr) -> Derivation:
    d = Derivation("Isotropic data", after=eigenvector(beta))
    d.specialise("assume", r"If $C = I$, every vector is an eigenvector.", {var_mu: sympy.S.One, var_v: sympy.S.One})
    d.step(
        "corollary-10",
        r"Corollary 4 becomes Corollary 10 (eqs 19 to 21).",
        {
            quantity: d.results[quantity].xreplace({name: d[name] for name in (A_mu, B_v, P_mu, Q_mu)})
            for quantity in (D_eig, h_mu, h_v, s.alpha_star**2)
        },
    )
    d.step(
        "tau",
        r"""The trace is now explicit, and the equation for $\tau$ is a quadratic. Its roots have the product
        $-\lambda$, so one is positive.""",
        {s.delta: kappa * resolvent(1), tau: _larger_root(tau_quadratic(), tau)},
    )
    d.specialise(
        "rho",
        r"Here $\rho = \kappa\tau^2/(\lambda + \tau)^2$, and the equation for $\tau$ removes $\kappa$ from it.",
        {s.rho: tidy(root(tau_quadratic(), kappa) * (tau * resolvent(1)) ** 2)},
    )
    d.step(
        "omega",
        r"""Put $\omega = 1 + \lambda/\tau$, so that $\tau g_{vv} = b_\mu = b_v = 1/\omega$ and $\rho =
        \kappa/\omega^2$. Then $\tau$ cancels from the projections and the scores. Its equation becomes a quadratic for
        $\omega$, whose larger root is the one above 1.""",
        {omega: _explicit()[omega]},
    )
    return d
