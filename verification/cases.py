"""The small models that serve as counterexamples."""

import math
from dataclasses import dataclass
from typing import Any

from sympy import Expr, Rational, Symbol, sympify

import backdoor_theory as bt
from backdoor_theory.symbolic import symbols as s


@dataclass(frozen=True)
class Case:
    """A diagonal covariance with μ and a unit v in its eigenbasis. Numbers are integers or sympy expressions."""

    eigenvalues: tuple[Any, ...]
    mean: tuple[Any, ...]
    trigger: tuple[Any, ...]
    lam: Any
    phi: Any
    n: float = math.inf
    multiplicities: tuple[int, ...] | None = None

    def at(self, alpha: Any = s.alpha) -> dict[Symbol, Expr]:
        """The exact values of the parameters for the squared loss and n = ∞, where τ = 1 and ρ = 0. α_test is 1/2."""
        assert self.n == math.inf
        values = {s.tau: 1, s.rho: 0, s.lam: self.lam, s.phi: self.phi, s.alpha: alpha, s.alpha_test: HALF}
        mu, v = self.mean, self.trigger
        for g, a, left, right in [(s.g_mumu, s.a_mumu, mu, mu), (s.g_muv, s.a_muv, mu, v), (s.g_vv, s.a_vv, v, v)]:
            terms = [(sympify(x * y), c) for x, y, c in zip(left, right, self.eigenvalues, strict=True)]
            values[g] = sum(xy / (self.lam + c) for xy, c in terms)
            values[a] = sum(xy * c / (self.lam + c) ** 2 for xy, c in terms)
        values |= {s.b_mu: values[s.a_mumu] / values[s.g_mumu], s.b_v: values[s.a_vv] / values[s.g_vv]}
        return {symbol: sympify(value) for symbol, value in values.items()}

    @property
    def model(self) -> dict[str, Any]:
        """The arguments that `solve`, `peak` and `benign` share."""
        vectors = ([str(x) for x in vector] for vector in (self.eigenvalues, self.mean, self.trigger))
        eigenvalues, mean, trigger = vectors
        geometry = bt.Geometry.from_spectrum(eigenvalues, mean, trigger, self.multiplicities)
        return {"geometry": geometry, "n": self.n, "lam": str(self.lam), "phi": str(self.phi)}


HALF, QUARTER, TENTH = Rational(1, 2), Rational(1, 4), Rational(1, 10)
TILTED = (Rational(3, 5), Rational(4, 5))

PLANE = Case((1, 1), (1, 0), (0, 1), 1, QUARTER)
TILTED_PLANE = Case((1, 1), (1, 0), TILTED, 1, QUARTER)
FLAT_PLANE = Case((1, HALF), (1, 0), (0, 1), 1, QUARTER)
THREE_AXES = Case((1, QUARTER, 4), (1, 0, 0), (0, 1, 0), 1, QUARTER)
NOISY_TRIGGER = Case((QUARTER, 4), (2, 0), (0, 1), TENTH, QUARTER)
FIGURE_4 = Case((2, Rational(9, 5), 1), (1, 0, 0), (0, 1, 0), HALF, Rational(1, 5), 5000, (1, 1, 298))
SKEW_MEAN = Case((4, QUARTER, 1), (2, 1, 0), (0, 0, 1), TENTH, TENTH, 1000, (1, 1, 48))
TILTED_SPACE = Case((1, 1), (1, 0), TILTED, 1, QUARTER, 1000, (1, 99))
