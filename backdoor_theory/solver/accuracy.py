"""How many digits of a root can be trusted, and which of its fields are exactly 0."""

from backdoor_theory.arithmetic import Real, compilable
from backdoor_theory.solver.workspace import (
    INVERSE_N,
    MORE_NOISE,
    NOISE,
    PINNED,
    SIGMA2,
    STEP,
    B,
    H,
    T,
    Task,
    Workspace,
    parts,
)
from backdoor_theory.theorem import Mixture


@compilable
def error_after_step(task: Task, work: Workspace, size: Real, tolerance: Real) -> tuple[Real, bool]:
    """The largest relative error of a reported field after a Newton step of this `size`, and whether more steps help.

    One part is the error of rounding and quadrature, which has been carried through the linear system. The other is
    the remainder of the step, which is of second order.
    """
    moves, rounding, d = work.moves, task.loss.rounding, len(work.G)
    error, unfinished = 0.0, False
    for field in range(len(work.fields)):
        if not (work.nonzero[field] and is_reported(field, d, len(work.fields), work.setting[PINNED] != 0)):
            continue
        is_expectation = field >= H + d
        value = abs((work.implied if is_expectation else work.fields)[field] + moves[STEP, field]) + rounding.tiny
        noise = max(abs(moves[NOISE, field]), abs(moves[MORE_NOISE, field])) / value
        change = abs(moves[STEP, field]) / value
        # An expectation in a far tail is exponential in the unknowns, so it can change by more than they do.
        remainder = change * max(size, rounding.epsilon, change if is_expectation and task.loss.decreasing else 0.0)
        unfinished |= remainder > noise + 10 * tolerance * tolerance
        error = max(error, noise + remainder)
    return min(error + rounding.epsilon, 1e100), unfinished


@compilable
def is_reported(field: int, d: int, count: int, pinned: bool) -> bool:
    """Whether a solution shows this one of `count` fields. It hides t and w, and gives a pinned h_v and η₂ as 0."""
    h_v, eta2 = H + 1, count - 4
    return not (field == T or H + d <= field < H + 2 * d or (pinned and field in (h_v, eta2)))


@compilable
def mark_zeros(task: Task, work: Workspace) -> None:
    """Set `work.nonzero` to 0 for the fields that vanish by symmetry, so that their rounding can be dropped."""
    mixture, nonzero, d = work.mixture, work.nonzero, len(work.G)
    for field in range(len(nonzero)):
        nonzero[field] = 1.0
    nonzero[B] = task.intercept and not _mirrored(mixture)
    if work.setting[PINNED] != 0:
        nonzero[H + 1] = not task.loss.decreasing
        return

    mean_is_zero = not nonzero[B]  # whether θ̄ = 0
    for i in range(d):
        mean_is_zero = mean_is_zero and _centred(mixture, i)
    h, w, _ = parts(nonzero, d)
    for i in range(d):
        w[i] = not (mean_is_zero or _absent(mixture, i))
    varies = work.setting[INVERSE_N] != 0 and task.data.rank != 0  # whether σ² = w'Aw + γ·tr[C²R²]/n has a term
    for i in range(d):
        varies = varies or (w[i] != 0 and work.A[i, i] != 0)
        h[i] = 0.0
        for j in range(d):  # h = G·w
            if w[j] and work.G[i, j] != 0:
                h[i] = 1.0
    nonzero[SIGMA2] = varies


@compilable
def _mirrored(mixture: Mixture) -> bool:
    """Whether each kind of row, with its y·m and scale, has both labels equally often. Then b = 0."""
    pi, y, m, s = mixture
    for c in range(len(pi)):
        excess = 0.0
        for other in range(len(pi)):
            same = s[other] == s[c]
            for i in range(m.shape[1]):
                same = same and y[other] * m[other, i] == y[c] * m[c, i]
            excess += y[other] * pi[other] if same else 0.0
        if excess != 0:
            return False
    return True


@compilable
def _absent(mixture: Mixture, i: int) -> bool:
    """Whether no row has a part along u_i. Then w_i = 0."""
    total = 0.0
    for c in range(len(mixture.pi)):
        total += mixture.pi[c] * abs(mixture.m[c, i])
    return total == 0


@compilable
def _centred(mixture: Mixture, i: int) -> bool:
    """Whether y·m averages to 0 along u_i within each scale. If it does along every u_i, and b = 0, then θ̄ = 0."""
    pi, y, m, s = mixture
    for c in range(len(pi)):
        total = 0.0
        for other in range(len(pi)):
            total += pi[other] * y[other] * m[other, i] if s[other] == s[c] else 0.0
        if total != 0:
            return False
    return True
