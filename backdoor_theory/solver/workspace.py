"""The memory in which one point is solved. Compiled code allocates nothing, so every array is made here."""

from typing import Any, NamedTuple

import numpy as np

from backdoor_theory.arithmetic import Array, compilable
from backdoor_theory.model.spectrum import Summary
from backdoor_theory.solver.graph import Graph
from backdoor_theory.theorem import Mixture

# A setting is one row of numbers: these four, then the shares, the scales and the means of the components.
# PINNED is 1 in the limit α = ∞ where the poisoned rows hold h_v at 0.
# BLUR is a variance that is added to the margins on the way to a hard root, and 0 at the root.
INVERSE_N, LAM, PINNED, BLUR, SHARES = range(5)
# The fields of a point are b, σ², t, h and w, which are Newton's unknowns, and then η, τ, γ and δ.
# t is τ, unless a sample is corrected. w follows from η, and h from w, but each can be the small difference of large
# terms. As unknowns of their own they keep their digits, even at α = 1e100.
B, SIGMA2, T, H = range(4)
TAU, GAMMA, DELTA = range(-3, 0)
# The linear system has a column for each unknown and these right-hand sides: the residual, the slope along the chosen
# direction of the setting, and two patterns of rounding and quadrature error.
STEP, SLOPE, NOISE, MORE_NOISE = range(-4, 0)
# What is kept of each component between two evaluations.
MARGIN, VARIANCE, SHIFT, EFFORT = range(4)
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
    fields: Array
    implied: Array  # the fields as Theorem 1 gives them back
    scratch: Array  # [4, eigenvalue]
    grams: Array  # G, A, and their slopes along t and along the direction
    tables: Array  # [component]: see `quadrature`
    block: Array  # [4, node]: for the quadrature
    components: Array  # [component]: MARGIN, VARIANCE, SHIFT, EFFORT
    rows: Array  # [field, column]: for an unknown, its equation; for any other field, its gradient
    moves: Array  # [right-hand side, field]: the answers of the linear system
    path: Array  # two rows of fields, for following a root along λ
    history: Array  # the backward differences of the last roots of a sweep
    sizes: Array  # [field]: the scale of its row, and later whether the field can differ from 0


def field_count(components: int, vectors: int) -> int:
    return H + 2 * vectors + components + 3


def allocate(task: Task, labels: Array) -> Workspace:
    """For a mixture with these labels, in the precision of `task`."""
    k, d, eigenvalues = len(labels), len(task.data.C.products), task.data.C.eigenvalues

    def zeros(*shape: int) -> Any:
        return np.zeros(shape, eigenvalues.dtype)

    setting, fields = zeros(SHARES + k * (2 + d)), field_count(k, d)
    shares, scales, means = (
        setting[SHARES : SHARES + k],
        setting[SHARES + k : SHARES + 2 * k],
        setting[SHARES + 2 * k :],
    )
    direction = zeros(len(setting) + 2 * d * d)
    return Workspace(
        setting,
        Mixture(shares, labels, means.reshape(k, d), scales),
        direction,
        mean_direction=direction[SHARES + 2 * k : len(setting)].reshape(k, d),
        fields=zeros(fields),
        implied=zeros(fields),
        scratch=zeros(4, len(eigenvalues)),
        grams=zeros(6, d, d),
        tables=zeros(k, 3, 5),
        block=zeros(4, NODES_AT_ONCE),
        components=zeros(k, 4),
        rows=zeros(fields, H + 2 * d + 4),
        moves=zeros(4, fields),
        path=zeros(2, fields),
        history=zeros(HISTORY, fields),
        sizes=zeros(fields),
    )


@compilable
def copy(source: Array, target: Array) -> None:
    for index in range(len(source)):
        target[index] = source[index]
