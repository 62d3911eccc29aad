"""From Theorem 1 to the projections and their peak, for any trigger and poison with the mean αv + βμ."""

from functools import cache

import sympy
from sympy import Expr, Matrix, Symbol

from backdoor_theory.model.attacks import ATTACKS
from backdoor_theory.symbolic import symbols as s
from backdoor_theory.symbolic.normal import expectation
from backdoor_theory.symbolic.shape import coefficients, in_powers, root, tidy
from backdoor_theory.symbolic.symbols import alpha, delta, eta1, eta2, h_mu, h_v, phi, sigma2, tau
from backdoor_theory.symbolic.working import Derivation

L, prox, f, t, u, E, M_1, M_2 = sympy.symbols("L prox f t u E M_1 M_2", real=True)
n_eps, d_eps, F_eps, alpha_0 = sympy.symbols("n_epsilon d_epsilon F_epsilon alpha_0", real=True)
A_eps, B, C_eps, D_proj, Delta_G = sympy.symbols("A_epsilon B C_epsilon D_proj Delta_G", positive=True)

#: The β of each attack that has formulas.
BETAS = {name: sympy.Integer(attack.mean(alpha, lean=0)[0]) for name, attack in ATTACKS.items()}
BETAS["leaning"] = ATTACKS["relabel"].mean(alpha, s.lean)[0]
PAPER = BETAS["relabel"]

WEIGHTS = Matrix([1 - phi, phi])
GRAM = Matrix([[s.g_mumu, s.g_muv], [s.g_muv, s.g_vv]])

ETA, MARGINS = Matrix([eta1, eta2]), Matrix([M_1, M_2])
DETERMINANT = {Delta_G: GRAM.det()}


def means(beta: Expr) -> Matrix:
    """The model of eq 1: row c is the mean of component c, in the basis (μ, v)."""
    return Matrix([[1, 0], [beta, alpha]])


def in_alpha(expression: Expr) -> Expr:
    """`expression` in powers of α, with the Gram determinant kept whole."""
    return tidy(expression, alpha, tau, names=DETERMINANT)


def slope(top: Expr, bottom: Expr, variable: Symbol) -> Expr:
    """The numerator of the derivative of top/bottom."""
    return top.diff(variable) * bottom - top * bottom.diff(variable)


@cache
def fixed_point(beta: Expr) -> Derivation:
    d = Derivation("Theorem 1 under the squared loss")
    loss = (1 - t) ** 2 / 2
    minimiser = root((delta * loss.subs(t, u) + (u - t) ** 2 / 2).diff(u), u)
    d.step(
        "prox",
        r"""The prox of $\delta L$ at $t$ minimises $\delta L(u) + (u - t)^2/2$. For a quadratic loss, setting the
        derivative to zero is a linear equation in $u$, and $f = -L'(\operatorname{prox})$ is linear too.""",
        {L: loss, prox: tidy(minimiser), f: tidy(-loss.diff(t).subs(t, minimiser), t)},
    )
    curvature = -d[f].diff(t)
    d.step(
        "tau",
        r"""So $f'$ is constant, and $\tau = \mathbb{E}[-f']$ needs no integral. Since $\delta$ depends only on
        $\tau$, $\lambda$ and the spectrum, this fixes $\tau$ whatever the attack is. From here on $\tau$ is a known
        number, and we use it in place of $\delta$.""",
        {tau: curvature, f: tidy(d[f] * tau / curvature, t)},
    )
    etas = {eta: weight * expectation(d[f], t, M, sigma2) for eta, weight, M in zip(ETA, WEIGHTS, MARGINS, strict=True)}
    squares = Matrix([expectation(d[f] ** 2, t, M, sigma2) for M in MARGINS])
    misfit = WEIGHTS.dot(squares.subs({sigma2: 0, tau: 1}))
    d.step(
        "moments",
        r"""The margin of component $c$ is normal with mean $M_c$ and variance $\sigma^2$. The mean of $f$ gives
        $\eta_c$ (eq 12), and the mean of $f^2$ gives $\gamma$. Here $E$ is the mean square by which the $M_c$ miss the
        target 1.""",
        {**etas, E: misfit, s.gamma: tidy(WEIGHTS.dot(squares) + tau**2 * (E - misfit))},
    )
    products = means(beta) * GRAM * means(beta).T * ETA
    margins = {M: tidy(value, eta2, eta1) for M, value in zip(MARGINS, products, strict=True)}
    d.step(
        "margins",
        r"""The mean of $\theta$ is $R(\eta_1\mu_1 + \eta_2\mu_2)$, and the $M_c$ are its products with $\mu_1$ and
        $\mu_2$. They depend on $R$ only through the Gram matrix $G$ of $(\mu, v)$, whose entries are
        $g_{\mu\mu} = \mu^\top R\mu$, $g_{\mu v} = \mu^\top Rv$ and $g_{vv} = v^\top Rv$.""",
        margins,
    )
    system, target = sympy.linear_eq_to_matrix(
        [eta - value.xreplace(margins) for eta, value in etas.items()], list(ETA)
    )
    d.step(
        "system",
        r"Put the margins into the $\eta_c$. The variance has dropped out, and two linear equations remain.",
        {system.row(c).applyfunc(lambda entry: tidy(entry, tau)).dot(ETA): tidy(target[c]) for c in range(2)},
    )
    numerators = system.adjugate() * target
    d.step(
        "eta",
        r"""Solve them by Cramer's rule. The determinant is eq 18. It is positive, because the system is the identity
        plus a product of two positive semidefinite matrices.""",
        {
            **DETERMINANT,
            D_proj: in_alpha(system.det(method="berkowitz")),
            **{eta: in_alpha(top) / D_proj for eta, top in zip(ETA, numerators, strict=True)},
        },
    )
    return d


@cache
def projections(beta: Expr) -> Derivation:
    d = Derivation("The two projections", after=fixed_point(beta))
    linear = dict(zip([h_mu, h_v], GRAM * means(beta).T * ETA, strict=True))
    d.step(
        "project",
        r"Project the mean of $\theta$ on $\mu$ and on $v$. The two margins are combinations of these projections.",
        {**linear, **dict(zip(MARGINS, means(beta) * Matrix([h_mu, h_v]), strict=True))},
    )
    d.step(
        "proposition-9",
        r"Insert $\eta_1$ and $\eta_2$. This is Proposition 9 (eqs 16 and 17), exact for any trigger.",
        {h: in_alpha(d[h * D_proj]) / D_proj for h in linear},
    )
    return d


@cache
def peak(beta: Expr) -> Derivation:
    d = Derivation("The peak of the trigger projection", after=projections(beta))
    above, below = [n_eps, A_eps], [B, d_eps, C_eps]
    top, bottom = in_powers(alpha, above), in_powers(alpha, below)
    values = coefficients(d[h_v * D_proj], alpha) + coefficients(d[D_proj], alpha)
    d.step(
        "coefficients",
        r"""In $\alpha$, $h_v$ is the line $n_\epsilon + A_\epsilon\alpha$ divided by the parabola
        $B + d_\epsilon\alpha + C_\epsilon\alpha^2$. The overlap $\epsilon = g_{\mu v}$ is a factor of $n_\epsilon$ and
        $d_\epsilon$, and the other three are positive.""",
        {name: in_alpha(value) for name, value in zip(above + below, values, strict=True)},
    )
    rise = slope(top, bottom, alpha)
    d.step(
        "slope",
        r"""By the quotient rule, $h_v' = F_\epsilon/D_{\mathrm{proj}}^2$. This parabola opens downward and is positive
        at $\alpha = 0$, so it has one positive root, and that root is the peak.""",
        {F_eps: tidy(rise, alpha)},
    )
    about_zero = rise.subs(n_eps, root(top.subs(alpha, alpha_0), n_eps)).subs(alpha, alpha_0 + t)
    radicand = sympy.collect(root(about_zero.expand(), t**2).expand(), C_eps)
    place, height = alpha_0 + sympy.sqrt(radicand), top.diff(alpha) / bottom.diff(alpha)
    if beta != PAPER:  # F_ε(0) may then be negative. If it is and neither root is positive, h_v is highest at α = 0.
        place, height = sympy.Max(0, place), top / bottom
    d.step(
        "alpha-star",
        r"""$F_\epsilon$ is symmetric about the zero $\alpha_0$ of $h_v$. Complete the square there, and take the larger
        root.""",
        {alpha_0: root(top, alpha), s.alpha_star: place},
    )
    d.step(
        "peak-value",
        r"Where a quotient is stationary, it equals the quotient of the two derivatives.",
        {s.h_v_peak: height.subs(alpha, s.alpha_star)},
    )
    return d
