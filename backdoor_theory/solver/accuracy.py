"""How many digits of a root can be trusted, and which of its fields are exactly 0."""

from backdoor_theory.arithmetic import Real, compilable
from backdoor_theory.solver.evaluation import parts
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
)
from backdoor_theory.theorem import Mixture


@compilable
def error_after_step(task: Task, work: Workspace, stride: Real, tolerance: Real) -> tuple[Real, bool]:
    """The largest relative error of a public field after the Newton step, and whether a further step would lessen it.

    The errors of rounding and quadrature have been carried through the linear system. The step adds its second order.
    """
    x, moves, rounding, d = work.fields, work.moves, task.loss.rounding, work.grams.shape[1]
    pinned, poison = work.setting[PINNED] != 0, len(x) - 4
    error, unfinished = 0.0, False
    for field in range(len(x)):
        private = field == T or H + d <= field < H + 2 * d or (pinned and (field == H + 1 or field == poison))
        if private or not work.sizes[field]:
            continue
        change = abs(moves[STEP, field])
        size = abs((x[field] if field < H + d else work.implied[field]) + moves[STEP, field]) + rounding.tiny
        noise = max(abs(moves[NOISE, field]), abs(moves[MORE_NOISE, field])) / size
        relative = change / size
        bends = task.loss.decreasing and field >= H + d  # an expectation in a far tail is exponential in the unknowns
        remainder = relative * max(stride, rounding.epsilon, relative if bends else 0.0)
        unfinished |= remainder > noise + 10 * tolerance * tolerance
        error = max(error, noise + remainder)
    return min(error + rounding.epsilon, 1e100), unfinished


@compilable
def mark_zeros(task: Task, work: Workspace) -> None:
    """Set `work.sizes` to 0 for the fields that vanish by symmetry, whatever rounding says, and else to 1."""
    mixture, G, free = work.mixture, work.grams[0], work.sizes
    for field in range(len(free)):
        free[field] = 1.0
    free[B] = 1.0 if task.intercept and not _mirrored(mixture) else 0.0
    if work.setting[PINNED] != 0:
        free[H + 1] = 0.0 if task.loss.decreasing else 1.0
        return
    (h, w, _), balanced = parts(free, len(G)), not free[B]
    theta = 0.0
    for i in range(len(G)):
        w[i] = 0.0 if _absent(mixture, i) else 1.0
        balanced = balanced and (not w[i] or _centred(mixture, i))
    for i in range(len(G)):
        h[i] = 0.0
        for j in range(len(G)):
            w[j] = 0.0 if balanced else w[j]
            h[i] = 1.0 if w[j] and G[i, j] != 0 else h[i]
            theta = 1.0 if w[j] and work.grams[1, j, j] != 0 else theta
    if not theta and (work.setting[INVERSE_N] == 0 or task.data.rank == 0):
        free[SIGMA2] = 0.0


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
