"""The Gaussian expectations of Theorem 1: E f, E[−f′] and E f² for r ~ N(M, σ²), with f = −L′∘prox.

A rule turns each expectation into nodes z = (r − M)/σ, the values f there, and two weights: `mass` integrates against
the law of r, and `bend` against −f′ times it. The same nodes give all first derivatives, and an error estimate: the
rule must find that the law has mass 1, and must satisfy Stein's identity E[g(r)z] = σE[g′(r)] for g = f and f².
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from backdoor_theory.numeric import rules
from backdoor_theory.numeric.arithmetic import Array, asinh, epsilon, exp, floats, like, pi, sqrt, tiny
from backdoor_theory.numeric.dual import Dual, chain, value
from backdoor_theory.numeric.losses import Kink, Line, Loss
from backdoor_theory.numeric.prox import outline, prox

BLOCK = 12_000  # nodes at a time, so that a pass stays in the processor's cache

Nodes = tuple[Array, Array, Array, Array]  # z, f, mass, bend
Piece = tuple[Callable[..., Nodes], int, list[Array]]  # a maker of nodes, their number, and its arguments by point


@dataclass(frozen=True)
class Rule:
    """The default rule, aiming at `digits` with `effort` times the usual nodes; or Gauss–Hermite with `hermite` nodes."""

    digits: float
    effort: float = 1
    hermite: int | None = None


class Expectations(NamedTuple):
    """`values` stacks E f, E[−f′] and E f², with a row for each mixture component. The two errors are relative."""

    values: Dual
    error: Array
    rounding: Array


def expectations(loss: Loss, rule: Rule, margin: Dual, sigma: Dual, delta: Dual) -> Expectations:
    shape = value(margin).shape
    m = value(margin).ravel()
    s, d = (np.concatenate([value(x)] * shape[0]) for x in (sigma, delta))
    s = np.maximum(s, abs(m) * (sqrt(epsilon(m)) / 1000))  # any narrower, and the nodes would round to one
    pieces = [(partial(_hermite, loss), rule.hermite, [m, s, d])] if rule.hermite else _pieces(loss, rule, m, s, d)
    sums = sum(_sums(*piece) for piece in pieces).reshape(-1, *shape)
    total, s = sums[0], s.reshape(shape)
    _, f, f2, b, bf, bf2, z, fz, f2z, bz, bfz, z2, bz2 = sums / total
    # Centring on the rule's own moments of z cancels the rounding in z, which is large where σ is small.
    bz, bfz, bz2 = bz - b * z, bfz - bf * z, bz2 - b * z2
    result = chain(
        np.array([f, b, f2]),
        (np.array([-b, bz / s, -2 * bf]), margin),
        (np.array([-bz, bz2 / s, -2 * bfz]), sigma),
        (np.array([-bf, bfz / s, -2 * bf2]), delta),
    )
    least, eps = tiny(m), epsilon(m)
    size = (f if loss.decreasing else sqrt(f2)) + least
    jitter = eps * (abs(value(margin)) + outline(loss).width)
    rounding = 2 * eps + jitter * b / size
    error = abs(fz - f * z + s * b) / (size + s * b) + abs(f2z - f2 * z + 2 * s * bf) / (f2 + 2 * s * abs(bf) + least)
    error = np.maximum(error - 16 * rounding, 0) + np.maximum(abs(total - 1) - 16 * jitter / s, 0)
    return Expectations(result, 0 * error if rule.hermite else error, rounding)


def _sums(make: Callable[..., Nodes], count: int, arguments: list[Array]) -> Array:
    points = len(arguments[0])
    sums = np.empty((13, points), arguments[0].dtype)
    step = max(BLOCK // count, 8)
    for block in (slice(start, start + step) for start in range(0, points, step)):
        z, f, mass, bend = make(count, *(a[block] for a in arguments))
        terms = np.empty((6, *f.shape), f.dtype)
        terms[0], terms[3] = mass, bend
        np.multiply(terms[0::3], f, out=terms[1::3])
        np.multiply(terms[1::3], f, out=terms[2::3])
        sums[:6, block] = np.einsum("wnp->wp", terms)
        sums[6:11, block] = np.einsum("wnp,np->wp", terms[:5], z)
        sums[11:, block] = np.einsum("wnp,np->wp", terms[0::3], z * z)
    return sums


def _pieces(loss: Loss, rule: Rule, m: Array, s: Array, d: Array) -> Iterator[Piece]:
    """The graph of L′ falls into straight pieces, curved pieces and jumps. Each gets its own nodes."""
    reach = math.sqrt(2 * math.log(10) * (rule.digits + 0.7)) * max(1, rule.effort / 3) ** 0.5
    base = rules.trapezoid if loss.smooth else rules.fejer
    density = rule.effort * (rule.digits + 1) * (1 if loss.smooth else 2.4)
    straight = _count(1.55 * density)
    # Where each kink lies in z, on either side of the stretch that the prox maps onto it.
    kinks = [Kink(*like(m, list(kink))) for kink in loss.kinks]
    edges = [(kink.at + d * slope - m) / s for kink in kinks for slope in kink[1:]]
    edges = [m * 0 - math.inf, *edges, m * 0 + math.inf]
    for i, line in enumerate(loss.lines):
        low, high = _window(edges[2 * i], edges[2 * i + 1], reach)
        if line:
            yield partial(_straight, base, Line(*like(m, list(line)))), straight, [m, s, d, low, high]
        else:
            limits = (kinks[i - 1].at if i else -math.inf, kinks[i].at if i < len(kinks) else math.inf)
            grid = _grid(loss, m, s, d, low, high, reach, limits)
            span = float(np.max(floats(grid[-1]), initial=0, where=floats(grid[-1]) < 60))
            yield partial(_curved, base, loss), _count(density * (1.55 + 0.5 * span)), [m, s, d, *grid]
    for i, kink in enumerate(kinks):
        if kink.after > kink.before:
            start, stop = edges[2 * i + 1], edges[2 * i + 2]
            low, high = _window(start, stop, reach)
            cut = (low > start) | (high < stop)
            scale = s / np.where(cut, d, 1)
            first = np.where(low > start, (low - start) * scale, 0) + kink.before
            last = np.where(high < stop, (high - stop) * scale, 0) + kink.after
            yield _jump, straight, [s, d, low, high, first, last]


def _count(nodes: float) -> int:
    return 4 * math.ceil(nodes / 4)


def _window(start: Array, stop: Array, reach: float) -> tuple[Array, Array]:
    """The part of [start, stop] on which the normal density is not negligible beside its largest value there."""
    nearest = np.minimum(np.maximum(start, 0), stop)
    far = sqrt(nearest * nearest + reach * reach)
    return np.maximum(start, -far), np.minimum(stop, far)


def _grid(loss: Loss, m: Array, s: Array, d: Array, low: Array, high: Array, reach: float, limits: Any) -> list[Array]:
    """A map u = centre + scale·sinh(t), t from start over span, that covers the window and is fine where L″ varies."""
    shape, delta, sigma = outline(loss), floats(d), floats(s)
    knee = shape.knee(delta / (1 + sigma * K1))
    # A decaying f² tilts the integrand to the left, until it levels off near the knee.
    distance = np.maximum(floats(m) - knee, 0) / sigma
    tilt = 2 * shape.decay * sigma
    levels_off = (delta > 0) | (shape.slope[0] > -1e150)
    lowest = -np.where(levels_off, np.minimum(tilt + reach, np.hypot(distance, reach) + 0.4), tilt + reach)
    low = np.where(low > -reach, low, np.minimum(low, lowest))
    ends = np.minimum(np.maximum(prox(loss, m + s * np.array([low, high]), d, s / 16)[0], limits[0]), limits[1])
    centre = knee
    scale = K2 * shape.width
    start, stop = asinh((ends - centre) / scale)
    return [like(m, centre), like(m, scale + 0 * centre), start, stop - start]


K1, K2 = 2.0, 1.0


def _density(z: Array, weight: Array) -> Array:
    return exp(z * z * -0.5) * weight


def _root_two_pi(model: Array) -> Array:
    return sqrt(2 * pi(model))


def _curved(base: Any, loss: Loss, count: int, m: Array, s: Array, d: Array, *grid: Array) -> Nodes:
    """Substitute r = u + δL′(u), so that u is the prox and dr = (1 + δL″(u))du."""
    centre, scale, start, span = grid
    nodes, weights = base(count, m)
    rising = exp(start + span * nodes)
    falling = 1 / rising
    u = centre + scale / 2 * (rising - falling)
    slope, curvature = loss.derivatives(u)
    z = (u + d * slope - m) / s
    weight = _density(z, (rising + falling) * (weights * (span * scale / (2 * _root_two_pi(m) * s))))
    bend = weight * curvature
    return z, -slope, weight + d * bend, bend


def _straight(base: Any, line: Line, count: int, m: Array, s: Array, d: Array, low: Array, high: Array) -> Nodes:
    nodes, weights = base(count, m)
    z = low + (high - low) * nodes
    mass = _density(z, weights * ((high - low) / _root_two_pi(m)))
    stiffness = 1 + d * line.curvature
    f = -(line.slope + line.curvature * m) / stiffness - line.curvature * s / stiffness * z
    return z, f, mass, mass * (line.curvature / stiffness)


def _jump(count: int, s: Array, d: Array, low: Array, high: Array, first: Array, last: Array) -> Nodes:
    """The prox stays on the kink while L′ climbs from `first` to `last`. At δ = 0 this is the point mass of L″."""
    nodes, weights = rules.fejer(count, s)
    z = low + (high - low) * nodes
    bend = _density(z, weights * ((last - first) / (_root_two_pi(s) * s)))
    return z, (first - last) * nodes - first, d * bend, bend


def _hermite(loss: Loss, count: int, m: Array, s: Array, d: Array) -> Nodes:
    z, weights = rules.hermite(count, m)
    r = m + s * z
    _, f, bend = prox(loss, r, d, 100 * epsilon(m) * (abs(r) + 1))
    return z + 0 * m, f, weights, weights * bend
