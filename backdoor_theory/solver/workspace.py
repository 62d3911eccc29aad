"""The memory in which one point is solved. Compiled code allocates nothing, so every array is made here."""

from functools import partial
from typing import NamedTuple

import numpy as np

from backdoor_theory.arithmetic import Array, compilable
from backdoor_theory.model.spectrum import Summary
from backdoor_theory.solver.graph import Graph
from backdoor_theory.theorem import Mixture

# A setting is one row of numbers: these four, then the shares, the scales and the means of the components.
# PINNED is 1 in the limit α = ∞ where the poisoned rows force h_v to 0.
# BLUR is a variance that `starts` adds to the margins to smooth the kinks of a loss. It is 0 in the problem itself.
INVERSE_N, LAM, PINNED, BLUR, SHARES = range(5)
# The fields of a point are b, σ², t, h and w, which are Newton's unknowns, and then η, τ, γ and δ.
# t is τ, unless a sample is corrected. w follows from η, and h from w, but each can be the small difference of large
# terms. As unknowns of their own they keep their digits, even at α = 1e100.
B, SIGMA2, T, H = range(4)
TAU, GAMMA, DELTA = range(-3, 0)
# The linear system has a column for each unknown and these right-hand sides: the residual, the slope along the chosen
# direction of the setting, and two samples of the errors of rounding and quadrature.
STEP, SLOPE, NOISE, MORE_NOISE = range(-4, 0)
SIDES = 4
NODES_AT_ONCE = 256
HISTORY = 7  # earlier points of a sweep, through which the next start is extrapolated


class Task(NamedTuple):
    """What all points of a call share."""

    data: Summary
    loss: Graph
    parabola: Graph  # the quadratic loss from whose root Newton starts
    intercept: bool


class Workspace(NamedTuple):
    setting: Array
    mixture: Mixture  # views of `setting`
    direction: Array  # along which slopes are taken: a change of the setting, and then one of G and of A
    mean_direction: Array  # [c, i]: a view of `direction`
    gram_direction: Array  # [G or A, i, j]: another
    fields: Array
    implied: Array  # the fields as Theorem 1 gives them back
    scratch: Array  # [4, eigenvalue]
    G: Array  # u'Ru
    A: Array  # u'RCRu
    by_t: Array  # [G or A, i, j]: their slopes in t
    along: Array  # the same along `direction`, at a fixed t
    margin: Array  # [c]: the mean M_c of r_c
    variance: Array  # [c]: the variance of r_c
    tables: Array  # [c]: the expectations over r_c; see `quadrature`
    effort: Array  # [c]: the multiple of the usual number of nodes that they took
    log_excess: Array  # [c]: the logarithm of the factor by which they were scaled down; see `evaluation`
    block: Array  # [4, node]: for the quadrature
    rows: Array  # [field, column]: for an unknown, its equation; for any other field, its gradient
    sizes: Array  # [field]: the size of the terms in its row
    moves: Array  # [right-hand side, field]: the solutions of the linear system
    nonzero: Array  # [field]: 0 if it vanishes by symmetry, and else 1
    path: Array  # two rows of fields, for following a root along λ
    history: Array  # the backward differences of the last roots of a sweep


def field_count(components: int, vectors: int) -> int:
    return H + 2 * vectors + components + 3


def allocate(task: Task, labels: Array) -> Workspace:
    """For a mixture with these labels, in the precision of `task`."""
    k, d, eigenvalues = len(labels), len(task.data.C.products), task.data.C.eigenvalues
    zeros, fields = partial(np.zeros, dtype=eigenvalues.dtype), field_count(k, d)
    scales, means, end = SHARES + k, SHARES + 2 * k, SHARES + 2 * k + k * d  # where each part of a setting starts
    setting, direction = zeros(end), zeros(end + 2 * d * d)
    return Workspace(
        setting,
        Mixture(setting[SHARES:scales], labels, setting[means:].reshape(k, d), setting[scales:means]),
        direction,
        mean_direction=direction[means:end].reshape(k, d),
        gram_direction=direction[end:].reshape(2, d, d),
        fields=zeros(fields),
        implied=zeros(fields),
        scratch=zeros((4, len(eigenvalues))),
        G=zeros((d, d)),
        A=zeros((d, d)),
        by_t=zeros((2, d, d)),
        along=zeros((2, d, d)),
        margin=zeros(k),
        variance=zeros(k),
        tables=zeros((k, 3, 5)),
        effort=zeros(k),
        log_excess=zeros(k),
        block=zeros((4, NODES_AT_ONCE)),
        rows=zeros((fields, H + 2 * d + SIDES)),
        sizes=zeros(fields),
        moves=zeros((SIDES, fields)),
        nonzero=zeros(fields),
        path=zeros((2, fields)),
        history=zeros((HISTORY, fields)),
    )


@compilable
def parts(fields: Array, d: int) -> tuple[Array, Array, Array]:
    """h, w and η, as views of a row of fields."""
    return fields[H : H + d], fields[H + d : H + 2 * d], fields[H + 2 * d : TAU]


@compilable
def copy(source: Array, target: Array) -> None:
    for index in range(len(source)):
        target[index] = source[index]
