"""Exact expectations over a straight piece of the graph of L′: a quadratic part of the loss, or a jump of its slope.

There f is linear in z, so every integrand is a cubic at most. Two nodes with the first four moments of the truncated
normal law therefore integrate them all without error.
"""

from backdoor_theory.arithmetic import Array, Real, compilable, erfc, exp, sqrt
from backdoor_theory.solver.graph import SLOPE_HIGH, SLOPE_LOW, U_HIGH, U_LOW, Graph, Rounding
from backdoor_theory.solver.nodes import Totals, add_node
from backdoor_theory.solver.prox import edges, on_straight

Moments = tuple[Real, Real, Real, Real]
NARROW = 1.5  # where the log of the density changes by less over a piece, a difference of two tails would cancel


@compilable
def add_straight(totals: Totals, loss: Graph, piece: Array, M: Real, sigma: Real, delta: Real, digits: float) -> Totals:
    """Add a piece to the `totals` for r ~ N(M, σ²), to at least `digits`."""
    low, high = edges(piece, delta)
    low, high, rounding = (low - M) / sigma, (high - M) / sigma, loss.rounding
    d_slope = piece[SLOPE_HIGH] - piece[SLOPE_LOW]
    width = (piece[U_HIGH] - piece[U_LOW] + delta * d_slope) / sigma  # this is high − low, without cancellation
    if width * (abs(low) + width) < NARROW:  # at δ = 0 a jump has no width, and is the point mass of L″
        density = exp(-low * low / 2) / rounding.root_two_pi
        moments, f_low = _over_interval(low, width, rounding.epsilon), -piece[SLOPE_LOW]
        return _add(totals, moments, low, width, f_low, -d_slope, density * width, density * d_slope / sigma)

    # A wide piece is the whole line less two tails if it holds z = 0, and otherwise the difference of two tails.
    f_at_mean, bend = on_straight(piece, M, delta)
    if low < 0 <= high:
        totals = _add(totals, (1.0, 0.0, 1.0, 0.0), 0.0, 1.0, f_at_mean, -bend * sigma, 1.0, bend)
    for end, f_at_end, sign in ((low, -piece[SLOPE_LOW], 1.0), (high, -piece[SLOPE_HIGH], -1.0)):
        outwards = 1.0 if end >= 0 else -1.0
        density = exp(-end * end / 2)
        if density > 0:
            mass = sign * outwards * density / rounding.root_two_pi
            moments = _over_tail(abs(end), density, digits, rounding)
            totals = _add(totals, moments, end, outwards, f_at_end, -bend * sigma * outwards, mass, mass * bend)
    return totals


@compilable
def _add(totals: Totals, moments: Moments, z0: Real, z1: Real, f0: Real, f1: Real, mass: Real, bend: Real) -> Totals:
    """Add Gauss's two nodes for a measure in x with these `moments`, where z = z0 + z1·x and f = f0 + f1·x."""
    m0, m1, m2, m3 = moments
    mean = m1 / m0
    variance = m2 / m0 - mean * mean
    skew = (m3 / m0 - mean * (3 * variance + mean * mean)) / (2 * variance)
    gap = sqrt(skew * skew + variance + 0 * f0)  # the last term sets the precision
    for offset in (gap, -gap):
        x, weight = mean + skew + offset, m0 * (1 - skew / offset) / 2
        totals = add_node(totals, z0 + z1 * x, f0 + f1 * x, mass * weight, bend * weight)
    return totals


@compilable
def _over_interval(a: Real, width: Real, epsilon: Real) -> Moments:
    """The integrals of xᵏ·φ(a + width·x)/φ(a) over x from 0 to 1, by the Taylor series of the density."""
    m0 = m1 = m2 = m3 = before = 0 * a
    term, n = before + 1, 1
    while abs(term) + abs(before) > epsilon:
        m0, m1, m2, m3 = m0 + term / n, m1 + term / (n + 1), m2 + term / (n + 2), m3 + term / (n + 3)
        before, term = term, (a * term + width * before) * (-width / n)
        n += 1
    return m0, m1, m2, m3


@compilable
def _over_tail(a: Real, density: Real, digits: float, rounding: Rounding) -> Moments:
    """The integrals of xᵏ·φ(a + x)/φ(a) over x > 0. They obey m[k + 1] = k·m[k − 1] − a·m[k]."""
    # Run forwards, the recurrence loses digits as a grows. A rough rule can spare them.
    half = rounding.digits / 2
    if a * a < half or (digits < half and a < half):
        m0 = erfc(a / sqrt(0 * a + 2)) * rounding.root_two_pi / (2 * density)
        m1 = 1 - a * m0
        m2 = m0 - a * m1
        return m0, m1, m2, 2 * m1 - a * m2
    # Run backwards from k, the recurrence damps the error of the ratio m[k]/m[k − 1] about like exp(−2a√k).
    reach = 1.15 * digits / float(a)
    top = int(reach * reach + 0.9 * digits) + 4
    above, below = sqrt(a * a + 4 * top + 2) - a, 2.0
    for k in range(top, 2, -1):
        above, below = k * below, a * below + above
    ratio = above / below
    second = 2 / (a + ratio)
    first = 1 / (a + second)
    m0 = 1 / (a + first)
    return m0, m0 * first, m0 * first * second, m0 * first * second * ratio
