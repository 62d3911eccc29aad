"""The projections and the variance for a trigger that is orthogonal to the mean."""

from collections.abc import Sequence
from functools import cache

import sympy
from sympy import Derivative, Expr, Symbol

from backdoor_theory.symbolic import symbols as s
from backdoor_theory.symbolic.derivations.general import (
    GRAM,
    PAPER,
    A_eps,
    B,
    C_eps,
    D_proj,
    alpha_0,
    d_eps,
    n_eps,
    slope,
)
from backdoor_theory.symbolic.derivations.variance import COORDINATES, S, variance
from backdoor_theory.symbolic.shape import Definitions, in_powers, tidy
from backdoor_theory.symbolic.symbols import alpha, alpha_star, h_mu, h_v, h_v_peak
from backdoor_theory.symbolic.working import Derivation

A_v, C, beta_mu, beta_v = sympy.symbols("A_v C beta_mu beta_v", positive=True)


def derivatives(
    d: Derivation,
    variable: Symbol,
    of: Sequence[Expr] = (h_mu, h_v),
    over: Symbol = D_proj,
    names: Definitions | None = None,
) -> Definitions:
    """The derivatives in `variable` of quantities that share the denominator `over`, in terms of `names`."""
    rises = {h: slope(d[d.results[h] * over], d[over], variable) for h in of}
    return {Derivative(h, variable): tidy(rise, names=names) / over**2 for h, rise in rises.items()}


@cache
def orthogonal(beta: Expr) -> Derivation:
    d = Derivation("An orthogonal trigger", after=variance(beta))
    d.specialise(
        "assume",
        r"If $v^\top C^k\mu = 0$ for every $k \ge 0$ (Assumption 2, taken exactly), both Gram matrices are diagonal.",
        {s.g_muv: sympy.S.Zero, s.a_muv: sympy.S.Zero},
    )
    d.step(
        "proposition-2",
        r"The terms $n_\epsilon$ and $d_\epsilon$ vanish, and $h_v$ is odd in $\alpha$ (eq 5).",
        {A_v: tidy(d[A_eps]), C: tidy(d[C_eps]), D_proj: in_powers(alpha, [B, d[d_eps], C]), h_v: A_v * alpha / D_proj},
    )
    renamed = {A_eps: A_v, C_eps: C} | {vanishing: d[vanishing] for vanishing in (n_eps, d_eps, alpha_0)}
    place = d.results[alpha_star].xreplace(renamed)
    d.step(
        "alpha-star",
        r"""So $\alpha_0 = 0$, and the peak is at $\alpha_\star^2 = B/C$ (eq 6). As the poisoned share falls,
        $\alpha_\star$ grows in proportion to $1/\sqrt{\phi}$.""",
        {alpha_star**2: tidy(d[place**2]), h_v_peak: d.results[h_v_peak].xreplace(renamed | {alpha_star: place})},
    )
    d.step(
        "corollary-3",
        r"The benign projection is even in $\alpha$ (Corollary 3).",
        {h_mu: tidy(d[h_mu * D_proj]) / D_proj},
    )
    if beta != PAPER:
        return d
    d.step(
        "alpha-slopes",
        r"Every factor of its slope is positive, so it rises throughout. The slope of $h_v$ changes sign at the peak.",
        derivatives(d, alpha, names={A_v: d[A_v]}),
    )
    d.step(
        "proposition-5",
        r"""The trigger's direction enters through $g_{vv}$ alone, and $h_v$ rises with it. Among orthogonal triggers,
        the eigenvector of least variance therefore gives the largest $h_v$ (Proposition 5).""",
        derivatives(d, s.g_vv, of=[h_v]),
    )
    d.step(
        "phi-slopes",
        r"""More poison always lowers $h_\mu$. It raises $h_v$ for a weak trigger and lowers it for a strong one
        (Appendix A.3).""",
        derivatives(d, s.phi),
    )
    through_projections = GRAM.subs(s.g_muv, 0).inv() * sympy.Matrix([h_mu, h_v])
    signal = d.results[S].xreplace(dict(zip(COORDINATES, through_projections, strict=True)))
    weights = {beta: signal.coeff(h**2) for beta, h in [(beta_mu, h_mu), (beta_v, h_v)]}
    d.step(
        "variance",
        r"""Each coordinate of the mean of $\theta$ is now one projection over its $g$, so the signal is a weighted sum
        of their squares (eq 27). Counting the trigger's share as noise gives the accuracy of eq 28.""",
        {**weights, s.sigma2: signal.subs({value: beta for beta, value in weights.items()}) + s.zeta},
    )
    return d
