"""The variance of a test margin, and the two scores that depend on it, for any trigger."""

from functools import cache

import sympy
from sympy import Matrix

from backdoor_theory.symbolic.derivations.general import ETA, MEANS, peak
from backdoor_theory.symbolic.normal import Phi
from backdoor_theory.symbolic.shape import root, tidy
from backdoor_theory.symbolic.steps import Derivation
from backdoor_theory.symbolic.symbols import (
    a_mumu,
    a_muv,
    a_vv,
    alpha_test,
    attack_success,
    clean_accuracy,
    gamma,
    h_mu,
    h_v,
    rho,
    sigma2,
    tau,
    zeta,
)

eta_mu, eta_v, S = sympy.symbols("eta_mu eta_v S", real=True)
COORDINATES = Matrix([eta_mu, eta_v])
GRAM_RCR = Matrix([[a_mumu, a_muv], [a_muv, a_vv]])


@cache
def variance() -> Derivation:
    d = Derivation("The variance and the scores", after=peak())
    d.step(
        "coordinates",
        r"""Write the mean of $\theta$ as $R(\eta_\mu\mu + \eta_v v)$. The trigger's coordinate carries a factor
        $\alpha$.""",
        dict(zip(COORDINATES, MEANS.T * ETA, strict=True)),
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
        r"""The noise feeds on itself, since $\gamma$ holds $\sigma^2$. The loop is linear, with gain $\rho$. Every
        eigenvalue of $\tau CR$ is below 1, so $\rho \le \tau\delta = 1 - \tau$, and the loop can be closed.""",
        {sigma2: tidy(solved), gamma: tidy(d.results[gamma].subs(sigma2, solved))},
    )
    d.step(
        "scores",
        r"""A clean test margin is normal with mean $h_\mu$ (eq 10). A sample of class $-1$ that carries the trigger
        $\alpha_{\mathrm{test}}v$ has mean $\alpha_{\mathrm{test}}v - \mu$, and the attack succeeds if its score is
        positive.""",
        {
            clean_accuracy: Phi(h_mu / sympy.sqrt(sigma2)),
            attack_success: Phi((alpha_test * h_v - h_mu) / sympy.sqrt(sigma2)),
        },
    )
    return d
