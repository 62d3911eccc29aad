"""Clean accuracy and attack success along α, for an orthogonal trigger."""

from functools import cache

import sympy
from sympy import Derivative, Expr, Symbol

from backdoor_theory.symbolic import symbols as s
from backdoor_theory.symbolic.derivations.general import PAPER, D_proj, E
from backdoor_theory.symbolic.derivations.orthogonal import orthogonal
from backdoor_theory.symbolic.derivations.variance import S, variance
from backdoor_theory.symbolic.normal import Phi
from backdoor_theory.symbolic.shape import coefficients, root, tidy, written_out
from backdoor_theory.symbolic.symbols import alpha, b_mu, b_v, g_mumu, g_vv, h_mu, h_v, phi, rho, sigma2, tau
from backdoor_theory.symbolic.working import Derivation

psi, Q, V = sympy.symbols("psi Q V", positive=True)
N, N_prime, V_prime, W_0, P, gain = sympy.symbols("N Nprime Vprime W_0 P gain", real=True)
PSI = tau * phi * g_vv * alpha**2


def score_slope(top: Expr, square: Expr, variable: Symbol) -> Expr:
    """The derivative of top/√square, times the positive factor 2·square^(3/2)."""
    return 2 * top.diff(variable) * square - top * square.diff(variable)


def _in_psi(d: Derivation, expression: Expr, *names: Symbol) -> Expr:
    """`expression` with ψ in place of g_vv, and with `names` in place of the factors that they stand for."""
    return tidy(d[expression].xreplace({g_vv: root(PSI - psi, g_vv)}), psi, b_v, b_mu, rho, names=d.recall(*names))


def _score(d: Derivation, score: Expr) -> Expr:
    """A mean margin over σ, from the general derivation. The denominator of both cancels."""
    numerators = {h: d.results[h * D_proj] for h in (h_mu, h_v)}
    general = variance(PAPER).results[score].args[0]
    return sympy.powdenest(general.xreplace(numerators | {sigma2: d.results[sigma2] * D_proj**2}), force=True)


@cache
def accuracy(beta: Expr) -> Derivation:
    d = Derivation("Clean accuracy", after=orthogonal(beta))
    d.specialise(
        "ratios",
        r"""Express the Gram matrix under $RCR$ through that under $R$. The ratios $b_\mu$ and $b_v$ lie between 0 and
        1, and are small along directions where $\lambda$ is large compared with the variance.""",
        {s.a_mumu: b_mu * g_mumu / tau, s.a_vv: b_v * g_vv / tau},
    )
    benign, triggered = tau * g_mumu, PSI / alpha
    d.step(
        "projections",
        r"""Clean accuracy depends on $\alpha$ only through $\psi$, which measures the strength of the poison. Name one
        factor in the numerator of each projection.""",
        {
            psi: PSI,
            h_mu * D_proj: benign * N,
            h_v * D_proj: triggered * Q,
            N: _in_psi(d, h_mu * D_proj / benign),
            Q: _in_psi(d, h_v * D_proj / triggered),
        },
    )
    sums = {total: sum(_in_psi(d, term * D_proj**2, N, Q) for term in d.results[total].args) for total in (S, E)}
    top, bottom = sympy.fraction(variance(beta).results[sigma2])
    d.step(
        "variance",
        r"""Put these into the variance. The term of $V$ with $b_\mu$ comes from the mean, that with $b_v$ from the
        trigger, and that with $\rho$ from the noise.""",
        {V: top.xreplace(sums), sigma2: V / (bottom * D_proj**2)},
    )
    d.step(
        "accuracy",
        r"The denominator cancels from $h_\mu/\sigma$.",
        {s.clean_accuracy: Phi(_score(d, s.clean_accuracy))},
    )
    if beta == PAPER:
        _accuracy_along_alpha(d)
    return d


def _accuracy_along_alpha(d: Derivation) -> None:
    names = d.recall(N, Q)
    top, terms = d.results[N], [written_out(term, names) for term in d.results[V].args]
    parts = [tidy(score_slope(top, term, psi), psi, names=d.recall(Q)) for term in terms]
    numerator = 2 * V * N_prime - N * V_prime
    d.step(
        "quotient-rule",
        r"""Accuracy rises where $N^2/V$ does, so differentiate that by the quotient rule. A prime marks a derivative in
        $\psi$.""",
        {
            Derivative(N**2 / V, psi): N * numerator / V**2,
            N_prime: top.diff(psi),
            V_prime: sympy.Add(*(tidy(term.diff(psi), psi, names=names) for term in terms)),
        },
    )
    d.step(
        "three-terms",
        r"""So the slope has the sign of $2N'V - NV'$. That is linear in $V$, so take the three terms of $V$ in turn.
        The term with $b_\mu$ is a multiple of $N^2$, and contributes nothing. In the contribution of the term with
        $\rho$, the squares of $\psi$ cancel.""",
        {numerator: sympy.Add(*parts)},
    )
    rise = written_out(sympy.Add(*parts), names)
    offset = {W_0: tidy(-rise.subs(psi, 0) / (phi * Q), b_v, rho, names=d.recall(Q))}
    rate = tidy(rise.diff(psi) / (phi * Q), b_v, rho, names=d.recall(Q))
    d.step(
        "slope",
        r"Both contributions have the factor $\phi Q$. What is left is a line in $\psi$ with a positive slope.",
        {numerator: phi * Q * (rate * psi - W_0), **offset},
    )
    d.step(
        "dip",
        r"""So accuracy rises throughout if $W_0 \le 0$. If $W_0 > 0$ it first falls, and is lowest where the line is
        zero. Without noise ($\rho = 0$), $W_0$ is always positive.""",
        {s.alpha_dip**2: root(rate * PSI - W_0, alpha**2)},
    )
    above, below = coefficients(top**2, psi), coefficients(sympy.Add(*terms), psi)
    d.step(
        "ends",
        r"""$N^2$ and $V$ are quadratics in $\psi$. Their quotient starts as that of their constant terms, and tends to
        that of their leading coefficients. Cross-multiplying shows that the change in accuracy has the sign of the
        following product, which is positive with noise and zero without.""",
        {gain: tidy(above[-1] * below[0] - above[0] * below[-1], names=d.recall(Q))},
    )


@cache
def attack(beta: Expr) -> Derivation:
    d = Derivation("Attack success", after=accuracy(beta))
    score = _score(d, s.attack_success)
    d.step(
        "attack-success",
        r"The denominator cancels from the score of a triggered sample too.",
        {s.attack_success: Phi(score)},
    )
    if beta != PAPER:
        return d
    margin, square = score * sympy.sqrt(V) / sympy.sqrt(1 - rho), written_out(V, d.recall(N, V))
    level = _in_psi(d, square - psi * square.diff(psi))
    d.step(
        "chain-rule",
        r"""The score is a multiple of $\alpha/\sqrt V$ minus a multiple of $N/\sqrt V$. Differentiate both in
        $\alpha$ by the chain rule. The slope of the second has the numerator that we found for accuracy. That of the
        first has the numerator $V - \psi V'$, in which the terms that are linear in $\psi$ cancel.""",
        {
            Derivative(psi, alpha): _in_psi(d, PSI.diff(alpha)),
            Derivative(alpha / sympy.sqrt(V), alpha): (V - psi * V_prime) / sympy.sqrt(V) ** 3,
            Derivative(N / sympy.sqrt(V), alpha): psi * (2 * V * N_prime - N * V_prime) / (alpha * sympy.sqrt(V) ** 3),
            V - psi * V_prime: level,
        },
    )
    factor = PSI / alpha**2 * Q
    slopes = [score_slope(d[term], d[V], alpha) / (2 * factor) for term in margin.args]
    quartic = sympy.Add(*(_in_psi(d, slope, Q, W_0) for slope in slopes))
    d.step(
        "peak",
        r"""Combine the slopes. Since $\psi$ is a multiple of $\alpha^2$, $P$ is a quartic in $\alpha$ with no square
        term. Its constant term is positive, its linear term has the sign of $W_0$, and the other two are negative.
        So the coefficients change sign once, and by Descartes' rule $P$ has one positive root, where attack success
        peaks.""",
        {
            Derivative(margin / sympy.sqrt(V), alpha): factor * P / sympy.sqrt(V) ** 3,
            P: quartic.xreplace({level: V - psi * V_prime}),
        },
    )
    d.results[P] = quartic  # a formula needs it without the prime
    least = root(sympy.discriminant(d[margin], alpha).expand(), s.alpha_test**2)
    d.step(
        "reach",
        r"""Attack success reaches one half where the numerator of the score is not negative. In $\alpha$ that is a
        downward parabola that starts below zero, so its discriminant decides. Some $\alpha$ reaches one half exactly if
        $\alpha_{\mathrm{test}} \ge \alpha_{\mathrm{reach}}$, whatever the noise.""",
        {s.alpha_reach**2: tidy(least, names=d.recall(Q))},
    )
    return d
