"""The margins of the training rows under the trained model, their loss, and what a filter on that loss can catch.

A row of component c has the margin prox(r), with r ~ N(M_c, s_c·σ²) and the step s_c·δ. The prox inverts
u ↦ u + step·L′(u), so the distribution function of the margin is Φ((u + step·L′(u) − M_c)/√(s_c·σ²)).
"""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from backdoor_theory.arithmetic import (
    Array,
    epsilon,
    floats,
    like,
    precise,
    precision,
    sqrt,
    to_mpmath,
    total,
    working_digits,
)
from backdoor_theory.errors import ConvergenceError
from backdoor_theory.losses.loss import Loss
from backdoor_theory.results.rates import mean_output, normal_cdf
from backdoor_theory.solver.curved import tanh_sinh
from backdoor_theory.solver.graph import outline
from backdoor_theory.solver.problem import MAX_MARGIN, UNIT_MARGIN, Parameters, Problem
from backdoor_theory.solver.refine import GUARD
from backdoor_theory.solver.roots import Roots
from backdoor_theory.validation import broadcast, require

REACH = 240.0  # bisection covers margins up to sinh of this, which is past 1e100
INFINITE_MARGIN = 1e100  # stands for the infinite margin of the poisoned rows at α = ∞
#: In a ROC curve, shortening a step to this costs as many digits as rounding does there. The second is for a loss whose
#: values near its minimum must be compared, and may have lost digits to a constant, as √(1 + x²) has.
LONGEST_STEP, LONGEST_STEP_BY_VALUE = 1e8, 1e5
BISECTIONS = 64
MAX_DOUBLINGS = 9
NODES_AT_ONCE = 1_000_000


class Law(NamedTuple):
    """The law of r for one component, with its weight among those asked for."""

    weight: Array
    M: Array
    sigma: Array
    step: Array
    max_margin: Array  # 1 where the margin is the prox of UNIT_MARGIN, whatever the loss, and otherwise 0


@dataclass(frozen=True)
class Margins:
    """The distribution of the training margins y·(θ'x + b) of some components, at each point of a solution."""

    _loss: Loss
    _laws: list[Law]
    _digits: int | None

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the solution."""
        return np.shape(self._laws[0].M)

    def cdf(self, margin: Any) -> Any:
        """The share of these rows with a margin of at most `margin`. At 0, that is their training error."""
        broadcast("margin", margin, self.shape, infinite=True)
        return self._public(lambda: self._below(like(self._laws[0].M, margin)))

    def ppf(self, share: Any) -> Any:
        """The least margin at which `cdf` reaches `share`, in doubles."""
        shape = broadcast("share", share, self.shape)
        require("share", floats(share), lambda a: (a > 0) & (a < 1), "between 0 and 1")
        rounded = self._in_doubles()
        margin = _bisect(lambda u: rounded._below(u) >= floats(share), shape)[1]
        return np.where(np.isnan(rounded._laws[0].sigma), np.nan, margin)[()]

    def mean_loss(self) -> Any:
        """The mean of the loss over these rows."""
        return self._public(lambda: total(law.weight * _mean_loss(self._loss, law, self._digits) for law in self._laws))

    def _below(self, u: Array) -> Array:
        return total(law.weight * _cdf(self._loss, law, u) for law in self._laws)

    def _in_doubles(self) -> "Margins":
        return Margins(self._loss, [Law(*map(floats, law)) for law in self._laws], None)

    def _public(self, compute: Callable[[], Array]) -> Any:
        with precision(self._digits + 2 * GUARD) if self._digits else nullcontext():
            values = to_mpmath(precise(compute())) if self._digits else np.asarray(compute())
        return values if values.ndim else values.item()


def margins_of(problem: Problem, p: Parameters, roots: Roots, chosen: list[int]) -> Margins:
    """The margins of the components `chosen`, for parameters in working numbers."""
    f, max_margin, limit = roots.fields, np.sign(roots.regime & MAX_MARGIN), problem.at_limit(p)
    rows, laws = problem.finite_mixture(p, limit), []
    absent = sum(rows[c].share for c in chosen) == 0  # components without any rows count equally
    for c in chosen:
        M = rows[c].label * mean_output(f, rows[c].mean)
        if c == len(rows) - 1 and (problem.benign or problem.loss.decreasing):
            M = np.where(limit, INFINITE_MARGIN, M)
        weight = (rows[c].share + absent) / sum(rows[other].share + absent for other in chosen)
        law = weight, M, sqrt(rows[c].scale * f.sigma2), rows[c].scale * f.delta, max_margin
        laws.append(Law(*(np.broadcast_to(like(f.t, part), p.shape) for part in law)))
    return Margins(problem.loss, laws, problem.digits)


class Roc(NamedTuple):
    """What a filter achieves that drops the training rows of highest loss. Its thresholds run along the last axis."""

    #: The share of the clean rows that is dropped.
    clean_dropped: Array
    #: The share of the poisoned rows that is dropped with them.
    poisoned_dropped: Array
    #: The area under the curve: the chance that a poisoned row has a higher loss than a clean one.
    area: Array


def roc(clean: Margins, poisoned: Margins, dropped: Array) -> Roc:
    """At the shares `dropped` of the clean rows, in doubles. Rows of equal loss are dropped in random order."""
    clean, poisoned, loss = clean._in_doubles(), poisoned._in_doubles(), clean._loss
    # The loss falls up to the margin `best`. Beyond it, it stays constant, or rises if the loss is not decreasing.
    best = np.inf if loss.decreasing and not loss.lines[-1] else _bisect(lambda u: _slope(loss, u) >= 0, ())[1]
    max_margin = clean._laws[0].max_margin > 0
    clean, poisoned = _told_apart([clean, poisoned], max_margin | (best < np.inf))
    if best < np.inf:  # UNIT_MARGIN is least from 1 on. If the slope jumps to 0, the rows on the margin have no loss.
        best = np.where(max_margin, 0 if any(kink.after == 0 for kink in loss.jumps) else 1, best)

    def worse_than(u: Array) -> list[Array]:
        """For both kinds of row, the share whose loss is at least that at the margin u."""
        shares = [rows._below(u) for rows in (clean, poisoned)]
        if not loss.decreasing:
            with np.errstate(all="ignore"):
                level = loss.value(u)
                mirror = _bisect(lambda v: (v > best) & (loss.value(v) >= level), u.shape)[0]
            shares = [share + 1 - rows._below(mirror) for share, rows in zip(shares, (clean, poisoned), strict=True)]
        return [np.where(u < best, share, 1) for share in shares]

    # The area is a quadrature over the share dropped. Where the shares jump, losses are tied, so it interpolates.
    nodes, weights = tanh_sinh(np.arange(81), 80, 6, 1.0)
    shares = np.r_[dropped, nodes].reshape(-1, *[1] * len(clean.shape))
    ends = _bisect(lambda u: worse_than(u)[0] >= shares, (len(shares), *clean.shape))
    (clean_low, low), (clean_high, high) = map(worse_than, ends)
    caught = low + (high - low) * np.clip((shares - clean_low) / (clean_high - clean_low + 1e-300), 0, 1)
    caught = np.moveaxis(np.where(shares == 0, 0, np.where(shares == 1, 1, caught)), 0, -1)
    return Roc(dropped, caught[..., : len(dropped)], (caught[..., len(dropped) :] @ weights)[()])


def _told_apart(groups: list[Margins], where: Array) -> list[Margins]:
    """As λ → 0, the fitted rows crowd at one margin. A shorter step keeps their order, and lets doubles resolve it."""
    longest = np.max([law.step for rows in groups for law in rows._laws], axis=0)
    loss = groups[0]._loss
    most = LONGEST_STEP if loss.decreasing or loss is Loss.of("squared") else LONGEST_STEP_BY_VALUE
    factor = np.where(where, most / np.maximum(longest, most), 1)
    return [replace(rows, _laws=[law._replace(step=factor * law.step) for law in rows._laws]) for rows in groups]


@np.errstate(all="ignore")
def _slope(loss: Loss, u: Array) -> Array:
    """L′(u), from the right at a jump."""
    slope = loss.derivatives(np.atleast_1d(u))[0].reshape(np.shape(u))
    for kink in loss.jumps:
        slope = np.where(u == like(u, kink.at), like(u, kink.after), slope)
    return slope


@np.errstate(all="ignore")
def _cdf(loss: Loss, law: Law, u: Array) -> Array:
    slope = _slope(loss, u)
    if np.any(law.max_margin):
        slope = np.where(law.max_margin, _slope(UNIT_MARGIN, u), slope)
    pushed = np.where((law.step > 0) & (abs(u) < np.inf), law.step * slope, 0)
    excess = u + pushed - law.M
    return np.where((excess == 0) & (law.sigma == 0), 1, normal_cdf(excess / law.sigma))


def _bisect(holds: Callable[[Array], Array], shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Two neighbouring margins between which a condition starts to hold."""
    low, high = np.full(shape, -REACH), np.full(shape, REACH)
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        above = holds(np.sinh(middle))
        low, high = np.where(above, low, middle), np.where(above, middle, high)
    return np.sinh(low), np.sinh(high)


def _mean_loss(loss: Loss, law: Law, digits: int | None) -> Array:
    """E L(u) at each point, with the nodes doubled until it has its digits."""
    shape, flat = np.shape(law.M), Law(*(np.ravel(part) for part in np.broadcast_arrays(*law)))
    mean, cuts, usual = 0 * flat.M, _cuts(loss, flat), 4 * math.ceil(working_digits(flat.M))
    # Each doubling of the nodes about doubles the digits, so the rule with half of them need not have all.
    tolerance = like(flat.M, 10) ** (-0.6 * (digits + 2 if digits else 14))
    todo = np.flatnonzero((flat.M == flat.M) & (flat.max_margin == 0))  # the max-margin classifier has no loss
    for count in usual * 2 ** np.arange(MAX_DOUBLINGS):
        if not len(todo):
            return mean.reshape(shape)
        settled = np.zeros(len(mean), bool)
        for index in np.array_split(todo, math.ceil(len(todo) * count * len(cuts) / NODES_AT_ONCE)):
            some = Law(*(part[index] for part in flat))
            mean[index], settled[index] = _by_parts(loss, some, cuts[:, index], int(count), tolerance)
        todo = todo[~settled[todo]]
    raise ConvergenceError("the integral of the training loss has not converged")


@np.errstate(all="ignore")
def _by_parts(loss: Loss, law: Law, cuts: Array, count: int, tolerance: Array) -> tuple[Array, Array]:
    """E L(u) = L(top) − ∫ L′(u)·P(margin ≤ u) du, and whether half the nodes agree. This form has no point masses."""
    j = like(law.M, np.arange(count + 1))[:, None, None]
    position, weight = tanh_sinh(j, count, working_digits(law.M), like(law.M, 1))
    lengths = cuts[1:] - cuts[:-1]
    u = cuts[:-1] + lengths * position
    integrand = _slope(loss, u) * _cdf(loss, law, u)
    terms, nodes = lengths * weight * integrand, (0, 1)
    mean = loss.value(cuts[-1]) - terms.sum(axis=nodes)
    gap, rounding = terms.sum(axis=nodes) - 2 * terms[::2].sum(axis=nodes), abs(u * integrand).max(axis=nodes)
    return mean, abs(gap) <= tolerance * (abs(terms).sum(axis=nodes) + abs(mean)) + 10 * epsilon(u) * rounding


@np.errstate(all="ignore")
def _cuts(loss: Loss, law: Law) -> Array:
    """Sorted margins that cut the range of each law into parts on which the integrand is smooth."""
    rounded, shape = Law(*map(floats, law)), outline(loss)
    reach = math.sqrt(2 * math.log(10) * (working_digits(law.M) + 2))
    left = reach + np.minimum(shape.decay * rounded.sigma, 4 * reach)  # a steep loss gives weight to the left tail
    r = rounded.M + rounded.sigma * np.array([-left, -left / 2, *np.outer([-2, 0, 3, reach], np.ones(len(left)))])
    below, above = _bisect(lambda u: u + np.where(rounded.step > 0, rounded.step * _slope(loss, u), 0) >= r, r.shape)
    quantiles = like(law.M, np.r_[below[:-1], above[-1:]])
    quantiles = np.where(law.sigma > 0, quantiles, law.M)
    marks = like(law.M, np.array([shape.centre, *(kink.at for kink in loss.kinks)], object))[:, None]
    return np.sort(np.r_[quantiles, np.minimum(np.maximum(marks, quantiles[0]), quantiles[-1])], axis=0)
