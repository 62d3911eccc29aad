"""The limit λ → 0. It is solved at a λ too small to change any digit, and accepted if a larger one agrees."""

from collections.abc import Callable

import numpy as np

from backdoor_theory.arithmetic import Array, floats, like, precise
from backdoor_theory.errors import InputError
from backdoor_theory.solver.graph import outline
from backdoor_theory.solver.problem import INTERPOLATES, MAX_MARGIN, Parameters, Problem, Regime, ridgeless_loss
from backdoor_theory.solver.roots import Fields, Roots
from backdoor_theory.solver.separation import threshold

LARGER = 1e6  # the factor between the two tiny penalties
AGREEMENT = 1e-9
SCAN = np.r_[0, np.geomspace(1e-4, 1e4, 41), np.inf]  # of α, in units of the largest standard deviation


def regime(problem: Problem, p: Parameters) -> Regime:
    """The regime of `ridgeless_loss` where λ = 0 and the model fits every row, and elsewhere 0."""
    loss, g = problem.loss, problem.geometry
    if not ridgeless_loss(loss)[0] or loss.least_at_zero:
        return 0
    inverse_n = np.broadcast_to(problem.inverse_n(p), p.shape)
    if not loss.decreasing:
        return INTERPOLATES * ((g.summary.rank * inverse_n > 1) & (p["lam"] == 0) & ~problem.has_identical_rows(p))
    # The threshold is at most Cover's 1/2, unless identical rows contradict each other.
    separable = np.array((2 * g.summary.rank * inverse_n > 1) & ~problem.has_identical_rows(p))
    if len(unsure := np.flatnonzero(~separable & (p["lam"] == 0))):
        limit = threshold(problem, p.flat(unsure))
        separable.reshape(-1)[unsure] = (g.p * inverse_n.reshape(-1)[unsure] > limit) | (limit == 0)
    separable = separable & (p["lam"] == 0)
    if separable.any() and not (loss.lines[-1] or outline(loss).tail_decay > 1e-3 * outline(loss).decay):
        raise InputError(
            f"the data are separable at {p.name(int(separable.argmax()))}, and the {loss.name} loss decays too slowly "
            "to reach the max-margin classifier as lam → 0. Give a small lam, or a loss such as the logistic."
        )
    return MAX_MARGIN * separable


def regime_along_alpha(problem: Problem, origin: Parameters) -> Regime:
    """The regime of whole curves. Where λ = 0, the data must be separable at every α of a wide scan, or at none."""
    scan = SCAN.reshape(-1, *[1] * len(origin.shape)) * np.sqrt(problem.geometry.summary.largest)
    regimes = np.broadcast_to(regime(problem, origin.having(alpha=scan)), (len(scan), *origin.shape))
    if np.any(mixed := regimes.min(axis=0) != regimes.max(axis=0)):
        raise InputError(
            f"at {origin.name(int(np.argmax(mixed)))}, the data are separable at some α and not at others, and h_v "
            "diverges in between, so there is no peak at lam=0. Give a small lam."
        )
    return regimes[0]


@np.errstate(all="ignore")
def confirmed(problem: Problem, p: Parameters, solve: Callable[[Parameters], Roots]) -> Roots:
    """`solve(p)`, with a NaN error where λ = 0 has no limit."""
    least, zero = problem.least_lam(p["lam"]), p["lam"] == 0
    roots, other = solve(p), solve(p.having(lam=np.where(zero, LARGER * least, p["lam"])))
    f, g = roots.fields, other.fields
    gaps = [abs(a - b) for a, b in zip([f.intercept, *f.h], [g.intercept, *g.h], strict=True)]
    scale = np.sqrt(f.sigma2) + sum(map(abs, [f.intercept, *f.h]))
    moves = (sum(gaps) > AGREEMENT * scale) | (abs(f.sigma2 - g.sigma2) > AGREEMENT * scale * scale)
    interpolates = zero & (g.tau > 0.9 * LARGER * f.tau)
    return roots._replace(error=np.where(moves, np.nan, roots.error), regime=roots.regime | INTERPOLATES * interpolates)


def at_working_precision(problem: Problem, rows: Array, regime: Array) -> Array:
    """Precise copies of rows of fields from doubles, for a solve at the working precision or any lower one.

    The stand-in for λ = 0 is smaller there, so the fields that go as a power of λ are scaled with it.
    """
    problem.geometry.precise_summary(bool(problem.digits))  # diagonalise once, at the highest precision
    f = Fields.of(precise(rows), problem.vectors, (len(rows),))
    ratio = problem.least_lam(f.t) / like(f.t, problem.least_lam(floats(f.t)))
    ratio = np.where(regime & (INTERPOLATES | MAX_MARGIN), ratio, 1)
    w, eta = ([value * ratio for value in part] for part in (f.w, f.eta))
    f = f._replace(t=f.t * ratio, w=w, eta=eta, tau=f.tau * ratio, gamma=f.gamma * ratio**2, delta=f.delta / ratio)
    return f.rows((len(rows),))
