"""The results with β left as a symbol, and what they say about poison that leans against the mean."""

from functools import cache

import sympy

from backdoor_theory.symbolic.derivations import general
from backdoor_theory.symbolic.derivations.general import BETAS, D_proj
from backdoor_theory.symbolic.derivations.scores import N, Q, V, accuracy
from backdoor_theory.symbolic.shape import root, tidy
from backdoor_theory.symbolic.symbols import alpha, alpha_star, h_mu, h_v, h_v_peak, lean, phi
from backdoor_theory.symbolic.working import Derivation

beta = sympy.Symbol("beta", real=True)
alpha_1, ell_1, ell_best, h_best = sympy.symbols("alpha_1 ell_1 ell_best h_best", positive=True)
h_mu_0, h_v_0 = sympy.symbols("h_mu_0 h_v_0", positive=True)


@cache
def any_mean() -> Derivation:
    d, orthogonal = Derivation("Poison with any mean", after=general.peak(beta)), accuracy(beta)
    d.step(
        "projections",
        r"""With $\mu_2 = \alpha v + \beta\mu$, the two linear equations for $\eta_1$ and $\eta_2$ give these
        projections.""",
        d.recall(D_proj, h_mu, h_v),
    )
    d.step(
        "peak",
        r"""So $h_v$ is still a line divided by a parabola, and $A_\epsilon$ is positive if $\beta \le 1$. One thing is
        new: with a large overlap $g_{\mu v}$, $h_v$ can fall from the start, and its peak is then at $\alpha = 0$.""",
        d.recall(general.n_eps, general.A_eps, general.B, general.d_eps, general.C_eps, alpha_star, h_v_peak),
    )
    d.step(
        "orthogonal",
        r"""For an orthogonal trigger the peak is at a positive $\alpha$. The scores keep their form, with these $N$,
        $Q$ and $V$.""",
        {alpha_star**2: orthogonal[alpha_star**2], h_v_peak**2: tidy(orthogonal[h_v_peak] ** 2)}
        | orthogonal.recall(N, Q, V),
    )
    return d


@cache
def leaning() -> Derivation:
    d = Derivation("Leaning", after=accuracy(BETAS["leaning"]))
    height = tidy(d[h_v_peak] ** 2, lean)
    best = tidy(root(sympy.numer(tidy(height.diff(lean) / d[Q])), lean))
    d.step(
        "best-lean",
        r"""The slope of the peak's height in $\ell$ has one factor that can change sign, and that factor is linear. So
        the height rises up to one best lean, at which it is $h_{\mathrm{best}}$, and falls beyond.""",
        {h_v_peak**2: height, ell_best: best, h_best**2: tidy(height.subs(lean, best))},
    )
    small = sympy.Dummy(positive=True)
    scaling = {phi: small**2, alpha: alpha_1 / small, lean: ell_1 / small}
    d.step(
        "vanishing",
        r"""Let $\phi$ tend to zero, with $\alpha = \alpha_1/\sqrt\phi$ and $\ell = \ell_1/\sqrt\phi$. Both projections
        have positive limits.""",
        {name: tidy(tidy(d[h].xreplace(scaling)).subs(small, 0)) for name, h in [(h_mu_0, h_mu), (h_v_0, h_v)]},
    )
    return d
