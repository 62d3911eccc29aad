"""Certain bounds on the Gaussian expectations of Theorem 1, and on their derivatives.

With r = u + δ·L′(u) the prox of r is u, and f(r) = −L′(u). So each expectation is an integral over u of an analytic
function, which flint bounds on a finite range. What lies outside that range is bounded by a formula.
"""

from collections.abc import Callable
from functools import cached_property

from flint import acb, arb, ctx

Derivatives = Callable[[acb, bool], tuple[acb, acb]]


def _logistic(u: acb, analytic: bool) -> tuple[acb, acb]:
    odds = (-u if u.real.mid() > 0 else u).exp()
    larger = 1 / (1 + odds)
    return -odds * larger if u.real.mid() > 0 else -larger, odds * larger * larger


def _algebraic(u: acb, analytic: bool) -> tuple[acb, acb]:
    root = (1 + u * u).sqrt(analytic=analytic)
    slope = -1 / root / (root + u) if u.real.mid() > 0 else 1 / root / (root - u) - 2
    return slope, 1 / root / root / root


#: L′ and L″ on complex balls. Where there are two formulas, they are equal, and each gives tighter bounds on its side.
#: If `analytic` is set, a ball that meets a branch cut gives NaN. `Integrals.tail` needs that for real r and every
#: δ ≥ 0, neither |L′| nor L″ exceeds 2·exp|r| at the prox of r. That holds since |L′(prox r)| ≤ |L′(r)|.
SMOOTH: dict[str, Derivatives] = {
    "squared": lambda u, analytic: (u - 1, acb(1)),
    "logistic": _logistic,
    "exponential": lambda u, analytic: (-(-u).exp(), (-u).exp()),
    "algebraic": _algebraic,
}
MOST_CALLS = 100_000  # of one integrand


class Integrals:
    """E f, E[−f′] and E f² for r ~ N(M, variance) and the prox step δ, to about `bits` bits.

    The arguments are balls, and each result holds for every choice of numbers within them.
    """

    def __init__(self, loss: Derivatives, M: arb, variance: arb, delta: arb, bits: int) -> None:
        self.loss, self.M, self.sigma, self.delta, self.bits = loss, M, variance.sqrt(), delta, bits
        self._density = 1 / (2 * arb.pi() * variance).sqrt()
        # In z = (r − M)/σ, every integrand below is at most 16·exp(3|M|)·(1 + 1/σ)²·exp(k|z|)·φ(z).
        k = 3 * self.sigma + 1
        Z = (2 * k + (10 * abs(M).upper()).sqrt() + 2 * arb(ctx.prec).sqrt()).upper()
        bound = 16 * (3 * abs(M) + k * k / 2).exp() * (1 + 1 / self.sigma) ** 2 * ((Z - k) / arb(2).sqrt()).erfc()
        #: A ball that holds the part of any of the integrals from |z| > Z.
        self.tail = arb(0, bound.upper())
        self.range = self._end(-1, Z), self._end(1, Z)

    def _end(self, side: int, Z: arb) -> arb:
        """A point u beyond which side·z > Z. It is found by bisection, since z rises with u."""

        def is_beyond(u: arb) -> bool:
            return side * (u + self.delta * self.loss(acb(u), False)[0].real - self.M) > Z * self.sigma

        outer = arb(side)
        while not is_beyond(outer):
            outer *= 2
        inner = -side * (abs(outer) + abs(self.M)).upper()
        for _ in range(60):
            middle = ((inner + outer) / 2).mid()
            inner, outer = (inner, middle) if is_beyond(middle) else (middle, outer)
        return outer

    def _integral(self, moment: int, by: str, scale: arb) -> arb:
        """One of the three expectations, or its derivative `by` "M", "variance" or "delta"."""

        def integrand(u: acb, analytic: bool) -> acb:
            slope, curvature = self.loss(u, analytic)
            z = (u + self.delta * slope - self.M) / self.sigma
            # dr = (1 + δL″)·du, which cancels against the denominator of −f′ = L″/(1 + δL″).
            power = acb(0) if moment == 1 else -slope if moment == 0 else slope * slope
            value = curvature if moment == 1 else power * (1 + self.delta * curvature)
            if by == "M":
                value *= z / self.sigma
            elif by == "variance":
                value *= (z * z - 1) / (2 * self.sigma * self.sigma)
            elif by == "delta":
                value = power * curvature - value * z * slope / self.sigma
            return value * self._density * (-z * z / 2).exp()

        tolerance = arb(2) ** -self.bits
        inside = acb.integral(
            integrand,
            *self.range,
            rel_tol=tolerance,
            abs_tol=tolerance * scale,
            eval_limit=MOST_CALLS,
            depth_limit=MOST_CALLS,
            use_heap=True,
        )
        return inside.real + self.tail

    @cached_property
    def values(self) -> list[arb]:
        slope, square = self._integral(1, "", arb(0)), self._integral(2, "", arb(0))
        changes_sign = self.loss is SMOOTH["squared"]  # so that E f may be 0, and needs a scale from elsewhere
        return [self._integral(0, "", square.upper().sqrt() * changes_sign), slope, square]

    @cached_property
    def slopes(self) -> list[list[arb]]:
        """For each expectation, its derivatives in M, in the variance and in δ."""
        units = {"M": 1 + self.sigma, "variance": (1 + self.sigma) ** 2, "delta": 1 + self.delta}
        return [
            [self._integral(moment, by, (abs(value) / unit).upper()) for by, unit in units.items()]
            for moment, value in enumerate(self.values)
        ]
