"""Small models that can be solved or evaluated exactly, and those that serve as counterexamples."""

import math
from dataclasses import dataclass, replace
from typing import Any

from sympy import Expr, Rational, Symbol, sympify

import backdoor_theory as bt
from backdoor_theory.symbolic import symbols as s


@dataclass(frozen=True)
class Model:
    """Everything that a solve needs but α, with μ and v in the eigenbasis of C. It prints as code that builds it."""

    eigenvalues: tuple[Any, ...]
    mean: tuple[Any, ...]
    trigger: tuple[Any, ...]
    lam: Any
    phi: Any
    n: float = math.inf
    multiplicities: tuple[int, ...] | None = None
    loss: Any = "squared"

    def at(self, alpha: Any = s.alpha) -> dict[Symbol, Expr]:
        """The closed forms' parameters, with α_test = 1/2. They are exact for the squared loss if n = ∞ or C = I."""
        if self.loss != "squared" or not (self.n == math.inf or set(self.eigenvalues) == {1}):
            raise bt.InputError("exact values are known only for the squared loss, with n = inf or C = I")
        tau, rho = 1, 0
        if self.n != math.inf:
            kappa = sum(self.multiplicities or self.eigenvalues) / sympify(self.n)  # each eigenvalue is 1
            tau, rho = (bt.symbolic.formula(name).evaluate(kappa=kappa, lam=self.lam) for name in ("tau", "rho"))
        values = {s.tau: tau, s.rho: rho, s.lam: self.lam, s.phi: self.phi, s.alpha: alpha, s.alpha_test: HALF}
        mu, v = self.mean, self.trigger
        for g, a, left, right in [(s.g_mumu, s.a_mumu, mu, mu), (s.g_muv, s.a_muv, mu, v), (s.g_vv, s.a_vv, v, v)]:
            terms = [(sympify(x * y), c) for x, y, c in zip(left, right, self.eigenvalues, strict=True)]
            values[g] = sum(xy / (self.lam + tau * c) for xy, c in terms)
            values[a] = sum(xy * c / (self.lam + tau * c) ** 2 for xy, c in terms)
        values |= {s.b_mu: tau * values[s.a_mumu] / values[s.g_mumu], s.b_v: tau * values[s.a_vv] / values[s.g_vv]}
        return {symbol: sympify(value) for symbol, value in values.items()}

    @property
    def geometry(self) -> "bt.Geometry":
        """The spectrum, the mean and the trigger as a `Geometry`."""
        eigenvalues, mean, trigger = (list(map(str, xs)) for xs in (self.eigenvalues, self.mean, self.trigger))
        return bt.Geometry.from_spectrum(eigenvalues, mean, trigger, self.multiplicities)

    def solve(self, **arguments: Any) -> "bt.Solution":
        """``backdoor_theory.solve`` on this model. The `arguments` add to its own, or replace them."""
        return bt.solve(self.geometry, **self._with(arguments))

    def peak(self, **arguments: Any) -> "bt.Solution":
        """``backdoor_theory.peak`` on this model."""
        return bt.peak(self.geometry, **self._with(arguments))

    def benign(self, **arguments: Any) -> "bt.Solution":
        """``backdoor_theory.benign`` on this model."""
        return bt.benign(self.geometry, **self._with(arguments))

    def _with(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return {"loss": self.loss, "n": self.n, "lam": str(self.lam), "phi": str(self.phi), **arguments}


HALF, QUARTER, TENTH = Rational(1, 2), Rational(1, 4), Rational(1, 10)
TILTED = (Rational(3, 5), Rational(4, 5))

PLANE = Model((1, 1), (1, 0), (0, 1), 1, QUARTER)
TILTED_PLANE = Model((1, 1), (1, 0), TILTED, 1, QUARTER)
NEAR_THE_MEAN = Model((1, 1), (2, 0), TILTED[::-1], 1, QUARTER)
FLAT_PLANE = Model((1, HALF), (1, 0), (0, 1), 1, QUARTER)
THREE_AXES = Model((1, QUARTER, 4), (1, 0, 0), (0, 1, 0), 1, QUARTER)
NOISY_TRIGGER = Model((QUARTER, 4), (2, 0), (0, 1), TENTH, QUARTER)
EXAMPLE = Model((1, 1), (1, 0), (0, 1), Rational(2, 5), TENTH, 1000, (1, 299))
FIGURE_4 = Model((2, Rational(9, 5), 1), (1, 0, 0), (0, 1, 0), HALF, Rational(1, 5), 5000, (1, 1, 298))
SKEW_MEAN = Model((4, QUARTER, 1), (2, 1, 0), (0, 0, 1), TENTH, TENTH, 1000, (1, 1, 48))
TILTED_EXAMPLE = replace(EXAMPLE, trigger=TILTED)
