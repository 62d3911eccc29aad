"""Theorem 1 as a system for Newton's method, written once for both precisions.

The mean of θ is R(η_μ·μ + η_v·v), with η_μ = η₁ − η₂ and η_v = αη₂. The unknowns are the rows of a state:

    h_μ, h_v, η_μ, η₂/φ, log σ², log t, and the intercept b if there is one.

h_μ and h_v follow from the η, and η_μ from the expectations, but each can be the small difference of large terms. As
unknowns of their own they keep their digits. Both logarithms are softened by a floor, since σ and τ can vanish.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from backdoor_theory.arithmetic import Array, epsilon, log, sqrt
from backdoor_theory.losses.loss import Loss
from backdoor_theory.model.spectrum import Resolvent, Spectrum
from backdoor_theory.solver import dual
from backdoor_theory.solver.dual import Dual, value
from backdoor_theory.solver.prox import outline
from backdoor_theory.solver.quadrature import Rule, expectations

H_MU, H_V, ETA_MU, ETA2, LOG_SIGMA2, LOG_T, INTERCEPT = range(7)


class Setting(NamedTuple):
    """The parameters of a batch of points.

    `weight` is 1, or 0 where the poisoned samples are dropped. `blur` is a variance added to the margins on the way
    to a hard root, and 0 at its end.
    """

    inverse_n: Any
    lam: Any
    phi: Any
    alpha: Any
    positive: Any
    weight: Any
    blur: Any

    @property
    def poisoned(self) -> Any:
        return self.phi * self.weight

    def take(self, index: Any) -> "Setting":
        return Setting(*(row[index] for row in self))


class Fields(NamedTuple):
    """What a solve finds. `t` is τ, unless a sample is corrected; `margin` is the mean margin of a poisoned sample."""

    tau: Any
    gamma: Any
    delta: Any
    eta1: Any
    eta2: Any
    h_mu: Any
    h_v: Any
    sigma2: Any
    intercept: Any
    eta_mu: Any
    eta_v: Any
    t: Any
    margin: Any


PUBLIC = 9  # the fields up to the intercept, over which the error is taken


class VarianceTerms(NamedTuple):
    """The four terms of σ², as in the paper's Table 1 and eq 29."""

    mean: Any
    trigger: Any
    cross: Any
    noise: Any


def variance_terms(r: Resolvent, inverse_n: Any, eta_mu: Any, eta_v: Any, gamma: Any) -> VarianceTerms:
    return VarianceTerms(
        r.a_mumu * eta_mu * eta_mu, r.a_vv * eta_v * eta_v, r.a_muv * eta_mu * eta_v * 2, r.trace2 * gamma * inverse_n
    )


class Evaluation(NamedTuple):
    """The equations at a state. `noise` is the error of each residual, and `quadrature` the rule's share of it.

    The residuals are those of h_μ, h_v, each clean η, the poisoned η, σ² and τ.
    """

    residuals: Dual
    fields: Fields
    noise: Array
    quadrature: Array
    direct: Array  # the relative error with which the fields follow from the state
    resolvent: Resolvent
    eta1_floor: Array
    eta2_floor: Array  # in units of φ


@dataclass(frozen=True)
class System:
    """The equations for one spectrum and loss.

    `pinned` is the limit α → ∞ with h_v held at 0. The row of h_v then holds the poisoned margin, and that of η₂, η_v.
    """

    spectrum: Spectrum
    loss: Loss
    intercept: bool = False
    pinned: bool = False
    hermite: int | None = None

    @np.errstate(all="ignore")
    def state(self, fields: Fields, setting: Setting) -> Array:
        """The state that has these fields."""
        if self.pinned:
            poison = [fields.margin, fields.eta_mu, fields.eta_v]
        else:
            poison = [fields.h_v, fields.eta_mu, fields.eta2 / np.where(setting.poisoned > 0, setting.poisoned, 1)]
        logs = [log(abs(fields.sigma2) + self._sigma2_floor(setting.blur)), log(fields.t + self._t_floor(setting.lam))]
        return np.array([fields.h_mu, *poison, *logs, fields.intercept][: 6 + self.intercept])

    def _t_floor(self, lam: Any) -> Any:
        return lam / (4 * self.spectrum.largest)

    def _sigma2_floor(self, blur: Array) -> Array:
        return blur + epsilon(blur) * 1e-6 * outline(self.loss).width ** 2

    def evaluate(self, state: Array, setting: Setting, rule: Rule, wrt: str | None = None) -> Evaluation:
        """With derivatives along each unknown and then, if `wrt` names one, along that parameter."""
        x = dual.variables(state, len(state) + bool(wrt))
        inverse_n, lam, phi, alpha, positive, weight, blur = vary(setting, wrt, x[H_MU]) if wrt else setting
        poisoned = phi * weight
        h_mu, eta_mu, zero = x[H_MU], x[ETA_MU], x[H_MU] * 0
        b = x[INTERCEPT] if self.intercept else zero
        if self.pinned:
            h_v, margin, eta2, eta_v = zero, x[H_V], zero, x[ETA2]
        else:
            h_v, eta2 = x[H_V], x[ETA2] * poisoned
            margin, eta_v = h_v * alpha - h_mu + b, eta2 * alpha
        t_floor, sigma2_floor = self._t_floor(lam), self._sigma2_floor(blur)
        t = dual.exp(x[LOG_T]) - t_floor
        r = self.spectrum.resolvent(lam, t)
        sigma, delta = dual.exp(x[LOG_SIGMA2] / 2), r.trace * inverse_n

        # The mixture components: share, mean margin, and the η that the state implies. Σ y·η = 0 sets the intercept.
        if self.intercept:
            half = eta_mu / 2
            negative = dual.where(value(phi) > positive, 1 - phi - positive, 1 - positive - phi)  # exact when small
            clean = [(positive, h_mu + b, half), (negative, h_mu - b, half + eta2)]
        else:
            clean = [(1 - phi, h_mu, eta_mu + eta2)]
        shares = [share for share, _, _ in clean] + [poisoned]
        e = expectations(self.loss, rule, dual.stack([m for _, m, _ in clean] + [margin]), sigma, delta)
        weighted = [e.values[:, c] * share for c, share in enumerate(shares)]
        benign = sum(weighted[1:-1], weighted[0])
        total = benign + weighted[-1]
        tau, gamma = total[1], total[2]
        terms = variance_terms(r, inverse_n, eta_mu, eta_v, gamma)
        sigma2 = terms.mean + terms.trigger + terms.cross + terms.noise

        eps, error = epsilon(state), e.error + e.rounding
        counts = (weight > 0) & (
            (value(phi) > 0) | (wrt == "phi")
        )  # weightless poisoned samples must not hold up the rest
        e.error[-1], error[-1] = e.error[-1] * counts, error[-1] * counts
        direct = error.max(axis=0)
        scale = sqrt(value(gamma)) + 1e-200
        # Below these floors an η moves no margin, or drowns in the other. E f may even underflow there.
        eta1_floor = 1e-9 * scale + 1e-2 / (1 / (abs(value(eta2)) + 1e-200) + abs(value(r.g_mumu) / value(sigma)))
        eta2_floor = 1e-3 / (1 / scale + value(alpha) * value(alpha) * value(poisoned) * value(r.g_vv))
        rows = [
            _balance(h_mu, r.g_mumu * eta_mu, r.g_muv * eta_v, eps),
            _balance(h_v, r.g_muv * eta_mu, r.g_vv * eta_v, eps),
            *(self._match(weighted[c][0], eta, eta1_floor, scale, error[c]) for c, (_, _, eta) in enumerate(clean)),
        ]
        if not self.pinned:
            rows.append(self._match(e.values[0, -1] * counts, x[ETA2], eta2_floor, scale, error[-1]))
        elif self.loss.decreasing:
            rows.append((margin - h_mu, 0 * scale))  # these samples have left the problem, so any margin will do
        else:
            rows.append((e.values[0, -1] / scale, error[-1]))
        lost = 2 * eps * abs(value(terms.cross))  # to cancellation, which must not make the variance negative
        soft_sigma2 = sigma2 + (sigma2_floor + 4 * lost)
        cancellation = 5 * lost / value(soft_sigma2)
        rows.append((dual.log(soft_sigma2) - x[LOG_SIGMA2], direct + cancellation))
        rows.append((dual.log((tau + t_floor) / (r.tau + t_floor)), direct))
        eta1, eta2 = benign[0], eta2 if self.pinned else weighted[-1][0]
        fields = Fields(tau, gamma, delta, eta1, eta2, h_mu, h_v, sigma2, b, eta_mu, eta_v, t, margin)
        return Evaluation(
            dual.stack([residual for residual, _ in rows]),
            fields if wrt else self._symmetric(fields, setting, terms.noise),
            np.array([noise for _, noise in rows]),
            e.error.max(axis=0),
            direct + cancellation,
            r,
            eta1_floor,
            eta2_floor,
        )

    def _symmetric(self, f: Fields, setting: Setting, noise: Dual) -> Fields:
        """Put exact zeros where two halves of the mixture mirror each other, and rounding would leave a trace."""
        if self.intercept:
            mirror = (setting.poisoned == 0) & (2 * setting.positive + setting.phi == 1)
            return f._replace(intercept=f.intercept * ~mirror)
        mirror = (2 * setting.poisoned == 1) & (setting.alpha == 0) & (not self.pinned)
        if not mirror.any():
            return f
        zeros = {name: getattr(f, name) * ~mirror for name in ("h_mu", "h_v", "eta_mu")}
        return f._replace(sigma2=dual.where(mirror, noise, f.sigma2), **zeros)

    def _match(self, found: Dual, implied: Dual, floor: Array, scale: Array, error: Array) -> tuple[Dual, Array]:
        """Equate two η: logarithmically above `floor` if they must be positive, since they fall exponentially."""
        if not self.loss.decreasing:
            return (found - implied) / scale, error
        both = dual.asinh(dual.stack([found, implied]) / floor)
        return both[0] - both[1], error


def _balance(total: Dual, first: Dual, second: Dual, eps: Array) -> tuple[Dual, Array]:
    size = abs(value(total)) + abs(value(first)) + abs(value(second))
    weight = 1 / (size + 1e-100)
    return (first + second - total) * weight, size * weight * eps


def vary(setting: Setting, wrt: str, model: Dual) -> Setting:
    def seeded(values: Array, slope: Array) -> Dual:
        data = 0 * model.data
        data[0], data[-1] = values, slope
        return Dual(data)

    if wrt == "n":
        return setting._replace(inverse_n=seeded(setting.inverse_n, -setting.inverse_n * setting.inverse_n))
    return setting._replace(**{wrt: seeded(getattr(setting, wrt), 1)})
