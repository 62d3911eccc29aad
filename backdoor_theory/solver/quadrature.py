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

from backdoor_theory.arithmetic import Array, asinh, epsilon, exp, floats, like, log, pi, sqrt, tiny
from backdoor_theory.losses.kinks import Kink, Line
from backdoor_theory.losses.loss import Loss
from backdoor_theory.solver import rules
from backdoor_theory.solver.dual import Dual, chain, value
from backdoor_theory.solver.prox import outline, prox

BLOCK = 12_000  # nodes at a time, so that a pass stays in the processor's cache
GRADING = 1.2  # the nodes of a smooth loss are evenly spaced within this many widths of its knee

Nodes = tuple[Array, Array, Array, Array]  # z, f, mass, bend
Piece = tuple[Callable[..., Nodes], int, list[Array]]  # a maker of nodes, their number, and its arguments by point


@dataclass(frozen=True)
class Rule:
    """The default rule, aiming at `digits` with `effort` times the usual nodes, or Gauss–Hermite with so many."""

    digits: float
    effort: float = 1
    hermite: int | None = None


class Expectations(NamedTuple):
    """`values` stacks E f, E[−f′] and E f², with a row for each mixture component. The two errors are relative."""

    values: Dual
    error: Array
    rounding: Array


def expectations(loss: Loss, rule: Rule, margin: Dual, sigma: Dual, delta: Dual) -> Expectations:
    m, d = value(margin), value(delta)
    eps, least = epsilon(m), tiny(m)
    s = np.maximum(value(sigma), abs(m) * (sqrt(eps) / 1000))  # any narrower, and the nodes would round to one

    def integrate(m: Array, s: Array, d: Array) -> Array:
        flat = [m.ravel(), s.ravel(), np.concatenate([d] * len(m))]
        pieces = [(partial(_hermite, loss), rule.hermite, flat)] if rule.hermite else _pieces(loss, rule, *flat)
        return np.sum([_sums(*piece) for piece in pieces], axis=0).reshape(-1, *m.shape)

    sums = integrate(m, s, d)
    _, f, f2, b, bf, bf2, z, fz, f2z, bz, bfz, z2, bz2 = sums / sums[0]
    # Centring on the rule's own moments of z cancels the rounding in z, which is large where σ is small.
    bz, bfz, bz2 = bz - b * z, bfz - bf * z, bz2 - b * z2
    b_slopes = [bz / s, bz2 / s, bfz / s]
    if rule.hermite:  # Stein's identity gave those, and a fixed rule need not obey it
        h = sqrt(eps) * (1 + s)
        b_slopes = [(integrate(*at)[3] - b) / h for at in ((m + h, s, d), (m, s + h, d))]
        b_slopes.append((integrate(m, s, d + h[0] * (1 + d))[3] - b) / (h[0] * (1 + d)))
    values = chain(
        np.array([f, b, f2]),
        (np.array([-b, b_slopes[0], -2 * bf]), margin),
        (np.array([-bz, b_slopes[1], -2 * bfz]), sigma),
        (np.array([-bf, b_slopes[2], -2 * bf2]), delta),
    )
    size = (f if loss.decreasing else sqrt(f2)) + least
    jitter = eps * (abs(m) + outline(loss).width)
    rounding = 2 * eps + jitter * b / size
    stein = abs(fz - f * z + s * b) / (size + s * b) + abs(f2z - f2 * z + 2 * s * bf) / (f2 + 2 * s * abs(bf) + least)
    error = np.maximum(stein - 16 * rounding, 0) + np.maximum(abs(sums[0] - 1) - 16 * jitter / s, 0)
    return Expectations(values, 0 * error if rule.hermite else error, rounding)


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
    reach = math.sqrt(2 * math.log(10) * (rule.digits + (0.7 if loss.smooth else 3)) * max(1, rule.effort / 3))
    density = rule.effort * (rule.digits + 1)
    if loss.smooth and not loss.lines[0]:
        *grid, need = _grid(loss, m, s, d, reach)
        yield (
            partial(_substituted, loss),
            _count(density * np.max(need, initial=1.55, where=need < 60)),
            [m, s, d, *grid],
        )
        return
    base = rules.trapezoid if loss.smooth else rules.fejer
    straight = _count(min(rule.effort, 2) * (rule.digits + 1) * (1.6 if loss.smooth else 4))
    # Where each kink lies in z, on either side of the stretch that the prox maps onto it.
    kinks = [Kink(*like(m, list(kink))) for kink in loss.kinks]
    edges = [
        m * 0 - math.inf,
        *((kink.at + d * slope - m) / s for kink in kinks for slope in kink[1:]),
        m * 0 + math.inf,
    ]
    for line, start, stop in zip(loss.lines, edges[::2], edges[1::2], strict=True):
        arguments = [m, s, d, *_window(start, stop, reach)]
        if line:
            yield partial(_straight, base, Line(*like(m, list(line)))), straight, arguments
        else:
            yield partial(_curved, loss), _count(16 * density), arguments
    for kink, start, stop in zip(kinks, edges[1::2], edges[2::2], strict=False):
        if kink.after > kink.before:
            low, high = _window(start, stop, reach)
            first = np.where(low > start, (m + s * low - kink.at) / d, kink.before)
            last = np.where(high < stop, (m + s * high - kink.at) / d, kink.after)
            yield _jump, straight, [s, d, low, high, first, last]


def _count(nodes: float) -> int:
    return 4 * math.ceil(nodes / 4)


def _window(start: Array, stop: Array, reach: float) -> tuple[Array, Array]:
    """The part of [start, stop] on which the normal density is not negligible beside its largest value there."""
    nearest = np.minimum(np.maximum(start, 0), stop)
    far = sqrt(nearest * nearest + reach * reach)
    return np.maximum(start, -far), np.minimum(stop, far)


def _grid(loss: Loss, m: Array, s: Array, d: Array, reach: float) -> list[Array]:
    """A map u = knee + scale·sinh(t), t from start over span, that covers the law of r and is fine where L″ varies.

    The result is knee, start and span, and the nodes that each digit will need, by a rule of thumb.
    """
    shape, delta, sigma = outline(loss), floats(d), floats(s)
    knee = shape.knee(delta / (1 + 8 * sigma))  # the nodes must be densest where the law ends on the left
    # A decaying f² tilts the integrand to the left, but no further than the knee if it levels off there.
    distance = np.maximum(floats(m) - knee, 0) / sigma
    left = reach + 2 * sigma * np.where(distance < 5 * reach, shape.decay, shape.tail_decay)
    left = np.where((delta > 0) | shape.bounded, np.minimum(left, np.hypot(distance, reach) + 0.4), left)
    left[distance * np.minimum(distance, shape.tail_decay * sigma) > -2 * float(log(tiny(m)))] = reach  # f underflows
    ends = prox(loss, np.array([m - s * left, m + s * reach]), d, s / 16)[0]
    start, stop = asinh((ends - knee) / (GRADING * shape.width))
    offset = np.minimum(abs(floats(m) - knee) / sigma, 10)  # the map squeezes a law that lies off the knee
    need = 1.55 + floats(stop - start) * np.maximum(0.55, 0.3 + offset / 10 * np.minimum(sigma / (3 * shape.width), 1))
    return [like(m, knee), start, stop - start, need]


def _density(z: Array, weight: Array) -> Array:
    return exp(z * z * -0.5) * weight


def _root_two_pi(model: Array) -> Array:
    return sqrt(2 * pi(model))


def _substituted(loss: Loss, count: int, m: Array, s: Array, d: Array, knee: Array, start: Array, span: Array) -> Nodes:
    """A smooth loss needs no prox: substitute r = u + δL′(u), so that dr = (1 + δL″(u))du."""
    step = span / (count - 1)
    half = GRADING * outline(loss).width / 2
    rising = np.empty((count, len(m)), m.dtype)
    rising[0], rising[1:] = exp(start), exp(step)
    rising = np.cumprod(rising, axis=0)
    falling = 1 / rising  # with `rising`, exp(∓t) at the nodes of the trapezoid rule
    u = knee + half * (rising - falling)
    slope, curvature = loss.derivatives(u)
    z = (u + d * slope - m) / s
    weight = _density(z, (rising + falling) * (step * half / (_root_two_pi(m) * s)))
    bend = weight * curvature
    return z, -slope, weight + d * bend, bend


def _normal(base: Any, count: int, low: Array, high: Array) -> tuple[Array, Array]:
    nodes, weights = base(count, low)
    z = low + (high - low) * nodes
    return z, _density(z, weights * ((high - low) / _root_two_pi(low)))


def _straight(base: Any, line: Line, count: int, m: Array, s: Array, d: Array, low: Array, high: Array) -> Nodes:
    z, mass = _normal(base, count, low, high)
    stiffness = 1 + d * line.curvature
    f = -(line.slope + line.curvature * m) / stiffness - line.curvature * s / stiffness * z
    return z, f, mass, mass * (line.curvature / stiffness)


def _curved(loss: Loss, count: int, m: Array, s: Array, d: Array, low: Array, high: Array) -> Nodes:
    """A curved piece that ends at a kink, where L″ may be singular."""
    return _through_prox(loss, m, s, d, *_normal(rules.tanh_sinh, count, low, high))


def _jump(count: int, s: Array, d: Array, low: Array, high: Array, first: Array, last: Array) -> Nodes:
    """The prox stays on the kink while L′ climbs from `first` to `last`. At δ = 0 this is the point mass of L″."""
    nodes, weights = rules.fejer(count, s)
    z = low + (high - low) * nodes
    bend = _density(z, weights * ((last - first) / (_root_two_pi(s) * s)))
    return z, (first - last) * nodes - first, d * bend, bend


def _hermite(loss: Loss, count: int, m: Array, s: Array, d: Array) -> Nodes:
    z, weights = rules.hermite(count, m)
    return _through_prox(loss, m, s, d, z + 0 * m, weights)


def _through_prox(loss: Loss, m: Array, s: Array, d: Array, z: Array, mass: Array) -> Nodes:
    r = m + s * z
    _, f, bend = prox(loss, r, d, 0 * r)
    return z, f, mass, mass * bend
