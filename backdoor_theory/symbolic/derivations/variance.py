"""The variance of a test margin, and the two scores that depend on it, for any trigger."""

from functools import cache

import sympy
from sympy import Expr, Matrix

from backdoor_theory.symbolic import symbols as s
from backdoor_theory.symbolic.derivations.general import ETA, means, peak
from backdoor_theory.symbolic.normal import Phi
from backdoor_theory.symbolic.shape import root, tidy
from backdoor_theory.symbolic.symbols import gamma, h_mu, h_v, rho, sigma2, tau, zeta
from backdoor_theory.symbolic.working import Derivation

eta_mu, eta_v, S = sympy.symbols("eta_mu eta_v S", real=True)
COORDINATES = Matrix([eta_mu, eta_v])
GRAM_RCR = Matrix([[s.a_mumu, s.a_muv], [s.a_muv, s.a_vv]])


@cache
def variance(beta: Expr) -> Derivation:
    d = Derivation("The variance and the scores", after=peak(beta))
    d.step(
        "coordinates",
        r"""Write the mean of $\theta$ as $R(\eta_\mu\mu + \eta_v v)$. The trigger's coordinate carries a factor
        $\alpha$.""",
        dict(zip(COORDINATES, means(beta).T * ETA, strict=True)),
    )
    split = {sigma2: S + zeta, S: COORDINATES.dot(GRAM_RCR * COORDINATES).expand(), zeta: gamma * rho / tau**2}
    d.step(
        "split",
        r"""By Theorem 1, $\sigma^2$ is a signal $S$ from the mean of $\theta$ plus a noise floor $\zeta$ from its
        fluctuations. With $a$ the Gram matrix of $(\mu, v)$ under $RCR$, and
        $\rho = \tau^2\operatorname{tr}[C^2R^2]/n$, there are four terms: mean, cross, trigger and noise (eq 29).""",
        split,
    )
    solved = root(sigma2 - split[sigma2].subs(zeta, split[zeta]).subs(gamma, d.results[gamma]), sigma2)
    d.step(
        "solve",
        r"""Since $\gamma$ contains $\sigma^2$, this is a linear equation for $\sigma^2$, with the coefficient $1 -
        \rho$. Every eigenvalue of $\tau CR$ is below 1, so $\rho \le \tau\delta = 1 - \tau$, and the coefficient is
        positive.""",
        {sigma2: tidy(solved), gamma: tidy(d.results[gamma].subs(sigma2, solved))},
    )
    d.step(
        "scores",
        r"""A clean test margin is normal with mean $h_\mu$ (eq 10). A sample of class $-1$ that carries the trigger
        $\alpha_{\mathrm{test}}v$ has mean $\alpha_{\mathrm{test}}v - \mu$, and the attack succeeds if its score is
        positive.""",
        {
            s.clean_accuracy: Phi(h_mu / sympy.sqrt(sigma2)),
            s.attack_success: Phi((s.alpha_test * h_v - h_mu) / sympy.sqrt(sigma2)),
        },
    )
    return d
