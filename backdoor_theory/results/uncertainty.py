"""The standard error of a prediction that was made from a sample, by the delta method. See ``docs/samples.md``.

A sample enters Theorem 1 through the Gram matrices G and A, and those only through h = G·w and the part w'Aw of σ².
So d + 1 numbers carry all of its noise. The traces have errors of the order 1/N, which are left out.
"""

from collections.abc import Sequence
from itertools import product
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from backdoor_theory.arithmetic import floats
from backdoor_theory.model.spectrum import Summary
from backdoor_theory.results.derivatives import Points, slope_of
from backdoor_theory.results.rates import in_the_limit, normal_cdf, normal_density
from backdoor_theory.solver.problem import Parameters
from backdoor_theory.solver.roots import Fields
from backdoor_theory.validation import Floats

#: A = −dG/dτ, so its noise is that of a difference of G, over this relative step in t to either side.
STEP = 0.02
POINTS_AT_ONCE = 1000


class Noise(NamedTuple):
    """How the noise of a sample moves a solution. Every array starts with the solution's shape."""

    p: Parameters
    fields: Fields
    #: The slopes of the fields in each entry of G·w, and last in w'Aw.
    slopes: list[Fields]
    #: The covariance of those d + 1 numbers.
    covariance: Floats

    def standard_error(self, of: str, alpha_test: Floats) -> Floats:
        """Of a field, a rate, or ``"h"``, whose entries then lie along a new last axis."""
        if of == "h":
            return np.stack([self._along(gradient) for gradient in zip(*(f.h for f in self.slopes), strict=True)], -1)
        return self._along([slope_of(of, self.p.having(alpha_test=alpha_test), self.fields, f) for f in self.slopes])

    def _along(self, gradient: Sequence[Floats]) -> Floats:
        g = np.stack(gradient, axis=-1)
        return np.sqrt(np.maximum(np.einsum("...i,...ij,...j->...", g, self.covariance, g), 0))


@np.errstate(all="ignore")
def widened(rate: Floats, error: Floats) -> Floats:
    """The `error` of a rate, made so wide that two of them span two standard errors of its normal score.

    Near 0 and 1 a rate is far from linear in the noise, and its linear error would cover the truth too seldom.
    """
    tail = np.minimum(rate, 1 - rate)
    z = np.vectorize(NormalDist().inv_cdf, otypes=[float])(np.where(tail > 0, tail, 0.5))
    return np.fmax(error, np.where(tail > 0, (normal_cdf(z + 2 * error / normal_density(z)) - tail) / 2, error))


def noise_of(every: Points, converged: NDArray[np.bool_]) -> Noise:
    """For the points of a solution whose geometry is a sample, in doubles. It is NaN where not `converged`."""

    def in_shape(values: Floats) -> Floats:
        full = np.full((*converged.shape, *values.shape[1:]), np.nan)
        full[converged] = values
        return full

    problem, d = every.problem.in_doubles(), every.problem.vectors
    points = Points(problem, every.p.map(floats), floats(every.fields), every.regime).take(converged.ravel())
    root = Fields.of(points.fields, d, points.p.shape)
    lam, w = problem.lam(points.p), np.array(root.w).T
    inverse = w / (w**2).sum(axis=1, keepdims=True)  # its product with w is 1
    unmoved, slopes = np.zeros_like(problem.settings(points.p, points.regime)), []
    for i in range(d + 1):
        change = np.zeros((len(w), 2 * d, d))  # of G, and below it of A
        if i < d:
            change[:, i] = inverse
        else:
            change[:, d:] = inverse[:, :, None] * inverse[:, None, :]
        fields, moved = points.slopes(np.c_[unmoved, change.reshape(len(w), -1)])
        slopes.append(in_the_limit(moved, points.regime, 0).map(in_shape))
    blocks = (slice(start, start + POINTS_AT_ONCE) for start in range(0, len(w), POINTS_AT_ONCE))
    covariance = np.concatenate([_covariance(problem.geometry.summary, lam[i], root.t[i], w[i]) for i in blocks])
    return Noise(points.p.map(in_shape), fields.map(in_shape), slopes, in_shape(covariance))


def _covariance(data: Summary, lam: Floats, t: Floats, w: Floats) -> Floats:
    """The covariance of the sample's estimates of G·w and w'Aw, at a fixed τ."""
    s, m, d = data.C.eigenvalues, data.freedom, w.shape[1]
    step = STEP * (t + lam / data.largest)
    ts = t - step, t + step
    R = [1 / (lam[:, None] + each[:, None] * s) for each in ts]

    def tau_slope(i: int, j: int) -> Floats:
        return (lam**2 * (R[i] * R[j] @ data.counts) + (m - data.rank)) / m

    def pair(P: Floats, Q: Floats) -> Floats:
        Pw, Qw = np.einsum("nij,nj->ni", P, w), np.einsum("nij,nj->ni", Q, w)
        return P * np.einsum("ni,ni->n", w, Qw)[:, None, None] + Pw[:, :, None] * Qw[:, None, :]

    # The d + 1 numbers are weights[0]·G₀w + weights[1]·G₁w, for the Gram matrices G₀ and G₁ at the two values of t.
    half = np.broadcast_to(np.eye(d) / 2, (len(w), d, d))
    difference = (w / (2 * step * tau_slope(0, 1))[:, None])[:, None]
    weights = [np.concatenate([half, sign * difference], axis=1) for sign in (1, -1)]
    roots, V = [np.sqrt(tau_slope(i, i)) for i in (0, 1)], np.zeros((len(w), d, d))
    V[:, 0, 0] = data.mean_noise
    total = np.zeros((len(w), d + 1, d + 1))
    for i, j in product((0, 1), repeat=2):
        B = np.tensordot(R[i] * s * R[j], data.C.products, (1, 2))
        between = (ts[i] * ts[j] / m)[:, None, None] * pair(B, B) + pair(B, V) + pair(V, B)
        total += weights[i] @ between @ weights[j].transpose(0, 2, 1) / (roots[i] * roots[j])[:, None, None]
    return total
