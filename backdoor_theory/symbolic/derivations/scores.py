"""Clean accuracy and attack success along α, for an orthogonal trigger."""

from functools import cache

import sympy
from sympy import Expr, Symbol

from backdoor_theory.symbolic.derivations.general import D_proj, E
from backdoor_theory.symbolic.derivations.orthogonal import orthogonal
from backdoor_theory.symbolic.derivations.variance import S, variance
from backdoor_theory.symbolic.normal import Phi
from backdoor_theory.symbolic.shape import coefficients, root, tidy, written_out
from backdoor_theory.symbolic.steps import Derivation
from backdoor_theory.symbolic.symbols import (
    a_mumu,
    a_vv,
    alpha,
    alpha_dip,
    alpha_reach,
    alpha_test,
    attack_success,
    b_mu,
    b_v,
    clean_accuracy,
    g_mumu,
    g_vv,
    h_mu,
    h_v,
    phi,
    rho,
    sigma2,
    tau,
)

x, y, c, D, N, Q, V, V_0, V_4, W_1 = sympy.symbols("x y c D N Q V V_0 V_4 W_1", positive=True)
W_0, Z, P, gain = sympy.symbols("W_0 Z P gain", real=True)


def score_slope(top: Expr, square: Expr, variable: Symbol) -> Expr:
    """What has the sign of the derivative of top/√square."""
    return 2 * top.diff(variable) * square - top * square.diff(variable)


def _named(d: Derivation, *names: Symbol) -> dict[Expr, Expr]:
    return {name: d.results[name] for name in names}


@cache
def accuracy() -> Derivation:
    d = Derivation("Clean accuracy", after=orthogonal())
    d.specialise(
        "ratios",
        r"""Measure the Gram matrix under $RCR$ against that under $R$. The ratios $b_\mu$ and $b_v$ lie between 0 and
        1, and are small along directions where $\lambda$ outweighs the variance.""",
        {a_mumu: b_mu * g_mumu / tau, a_vv: b_v * g_vv / tau},
    )

    def scaled(quantity: Expr, *names: Symbol) -> Expr:
        return tidy(d[quantity].xreplace({g_mumu: x / tau, g_vv: y / (tau * phi * alpha**2)}), names=_named(d, *names))

    d.step(
        "scale",
        r"The formulas shorten in terms of the strength $x$ of the signal and the strength $y$ of the poison.",
        {x: tau * g_mumu, c: tau * phi * g_vv, y: c * alpha**2},
    )
    benign, triggered = scaled(h_mu * D_proj), scaled(alpha * h_v * D_proj)
    factors = {N: benign / x, Q: triggered / y}
    d.step(
        "projections",
        r"Rewrite the projections in them, and name the factors.",
        {
            D * h_mu: tidy(benign, names=factors),
            D * alpha * h_v: tidy(triggered, names=factors),
            **factors,
            D: scaled(D_proj),
        },
    )
    pieces = {total: sympy.Add(*(scaled(term * D_proj**2, N, Q) for term in d.results[total].args)) for total in (S, E)}
    top, bottom = sympy.fraction(variance().results[sigma2])
    d.step(
        "variance",
        r"The signal and the misfit are sums of squares over $D^2$, and so is the variance.",
        {V: top.xreplace(pieces), sigma2: V / (bottom * D**2)},
    )
    spread = sympy.powdenest(sympy.sqrt(d.results[sigma2]), force=True)
    d.step("accuracy", r"The denominator $D$ cancels from $h_\mu/\sigma$.", {clean_accuracy: Phi(x * N / D / spread)})
    names = _named(d, N, Q, V)
    top, square = written_out(N, names), written_out(V, names)
    rise, common = score_slope(top, square, y), _named(d, Q)
    constant, rate = (tidy(value / (phi * Q), b_v, rho, names=common) for value in coefficients(rise, y))
    line = {W_0: tidy(-constant, b_v, rho, names=common), W_1: rate}
    d.step(
        "slope",
        r"""Accuracy moves with $N^2/V$. Its slope in $y$ has one factor that can change sign, and that factor is
        linear.""",
        {**line, sympy.Derivative(N**2 / V, y): N * tidy(rise, y, names=line | common) / V**2},
    )
    d.step(
        "dip",
        r"""So accuracy rises throughout if $W_0 \le 0$. If $W_0 > 0$ it first dips, and is lowest at $y = W_0/W_1$.
        Without noise ($\rho = 0$) it always dips.""",
        {alpha_dip**2: root(W_1 * d.results[y] - W_0, alpha**2)},
    )
    ends, (first, _, last) = coefficients(top, y), coefficients(square, y)
    d.step(
        "ends",
        r"""Compare $N^2/V$ at $y = 0$ and as $y \to \infty$, where $V \approx V_4y^2$. The change in accuracy has the
        sign of the last line. That is positive with noise and zero without, so the noise floor is why a strong trigger
        helps accuracy.""",
        {
            V_0: tidy(first, b_mu, rho),
            V_4: tidy(last, b_mu, rho),
            gain: tidy(ends[1] ** 2 * first - ends[0] ** 2 * last, names=_named(d, Q)),
        },
    )
    return d


@cache
def attack() -> Derivation:
    d = Derivation("Attack success", after=accuracy())
    score = variance().results[attack_success].args[0]
    top = (score * sympy.sqrt(sigma2)).xreplace({h_mu: x * N, h_v: d.results[y] * Q / alpha})
    d.step(
        "attack-success",
        r"The mean score of a triggered sample is $Z/D$, and $D$ cancels again.",
        {Z: top, attack_success: d.results[clean_accuracy].subs(x * N, Z)},
    )
    names = _named(d, y, N, Q, V)
    line = written_out(top, names)
    rise = score_slope(line, written_out(V, names), alpha)
    d.step(
        "peak",
        r"""The slope of $Z/\sqrt{V}$ in $\alpha$ is a positive multiple of a quartic $P$. Its coefficients change sign
        once, so by Descartes' rule it has one positive root, where attack success peaks. In general that is not where
        $h_v$ peaks.""",
        {P: tidy(rise / (2 * c * Q), alpha, names=_named(d, V_0, V_4, W_0, W_1, Q))},
    )
    d.step(
        "reach",
        r"""Attack success reaches one half where $Z \ge 0$. In $\alpha$, $Z$ is a downward parabola that starts below
        zero, so its discriminant decides. Some $\alpha$ reaches one half exactly if
        $\alpha_{\mathrm{test}} \ge \alpha_{\mathrm{reach}}$, whatever the noise.""",
        {alpha_reach**2: tidy(root(sympy.discriminant(line, alpha).expand(), alpha_test**2), names=_named(d, Q))},
    )
    return d
