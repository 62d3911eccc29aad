"""How h_v decays for strong triggers that are orthogonal to the mean. These forms are derived formally, not proved.

At large α the clean samples see the benign problem, and the poisoned margin αh_v − h_μ + b lies in the tail of the
loss. So h_v = φ·α·g_vv·E f can be solved for h_v once the tail of f = −L′ is known.
"""

from typing import Any

import numpy as np

from backdoor_theory.arithmetic import Array, exp, log, log1p, precise, precision, to_mpmath
from backdoor_theory.errors import InputError
from backdoor_theory.losses.loss import Loss
from backdoor_theory.model.geometry import Geometry
from backdoor_theory.results.solving import benign
from backdoor_theory.solver.refine import GUARD
from backdoor_theory.solver.roots import Fields, sums_at
from backdoor_theory.validation import broadcast, numbers, require


def large_alpha_h_v(
    geometry: Geometry,
    loss: str | Loss = "logistic",
    *,
    n: Any = None,
    kappa: Any = None,
    lam: Any,
    phi: Any,
    alpha: Any,
    intercept: bool | None = None,
    positive: Any = None,
    digits: int | None = None,
) -> Any:
    """The form that h_v approaches as α grows. The arguments are those of `solve`, and the tail is read off the loss.

    - If −L′(t) ~ c·e^(−kt), it is W(k·c·φ·g_vv·α²·exp(k(h_μ − b) + k²σ²/2))/(kα), with Lambert's W.
    - If −L′(t) ~ c·t^(−1−ε), it is the power law (c·φ·g_vv)^(1/(2+ε))·α^(−ε/(2+ε)).

    g_vv, h_μ, b and σ² are those of the `benign` minimiser.
    """
    require("alpha", numbers("alpha", alpha), lambda a: a > 0, "positive")
    require("phi", numbers("phi", phi), lambda a: a > 0, "positive")
    model = {"n": n, "kappa": kappa, "lam": lam, "intercept": intercept, "positive": positive}
    limit = benign(geometry, loss, phi=phi, digits=digits, **model)
    broadcast("alpha", alpha, limit.shape)
    working = (digits or 16) + 2 * GUARD
    with precision(working):
        f = limit._roots.fields.map(precise)
        G = sums_at(limit._problem, limit._parameters.map(precise), f.t)[0].G
        if np.any(G[0, 1] * G[0, 1] > 1e-24 * G[0, 0] * G[1, 1]):
            raise InputError("the large-α forms need a trigger that is orthogonal to the mean, with g_μv = 0")
        h_v = _form(limit.loss, f, precise(phi) * G[1, 1], precise(alpha), working)
        return (to_mpmath(h_v) if digits else np.asarray(h_v, float))[()]


@np.errstate(all="ignore")
def _form(loss: Loss, f: Fields, phi_g_vv: Array, alpha: Array, working: int) -> Array:
    far = precise([10**5, 10**6])
    slope, curvature = loss.derivatives(far)
    k = curvature / -slope
    if k[1] > 0 and abs(k[0] / k[1] - 1) < 1e-20:
        k = k[1]
        level = log(-slope[1] * k * phi_g_vv * alpha * alpha) + k * (far[1] + f.h[0] - f.intercept + k * f.sigma2 / 2)
        w = log1p(exp(level))
        for _ in range(20):  # Newton on w + log w = level
            w = w * (1 + level - log(w)) / (1 + w)
        return w / (k * alpha)
    far = precise(10) ** np.array([working, 2 * working], object)
    slope, curvature = loss.derivatives(far)
    power = far * curvature / -slope
    if power[1] > 1 and abs(power[0] / power[1] - 1) < 1e-12:
        return (-slope[1] * far[1] ** power[1] * phi_g_vv * alpha * alpha) ** (1 / (1 + power[1])) / alpha
    raise InputError(f"the slope of the {loss.name} loss decays neither like e^(−kt) nor like t^(−1−ε)")
