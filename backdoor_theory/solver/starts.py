"""Where Newton starts in double precision: from a rough model, from neighbours on a grid, or from an easier problem."""

import numpy as np

from backdoor_theory.arithmetic import Array
from backdoor_theory.losses.loss import Loss
from backdoor_theory.solver.equations import Fields, Setting, System, variance_terms
from backdoor_theory.solver.newton import Root, newton
from backdoor_theory.solver.prox import outline, prox
from backdoor_theory.solver.squared import find_t

CHUNK = 1500  # points in one Newton batch
STENCIL = 8  # neighbours along an axis from which a start is interpolated


def find(system: System, setting: Setting, guess: Array | None = None, wrt: str | None = None) -> Root:
    """The root at each point, from the fields `guess` where they are finite and good, and else from further afield."""
    root = Root.blank(len(setting.lam), float, wrt)

    def attempt(todo: Array, start: Array | None) -> None:
        points = np.flatnonzero(todo)
        for index in np.array_split(points, -(-len(points) // CHUNK)) if len(points) else []:
            part = setting.take(index)
            fields = _rough(system, part) if start is None else Fields(*start[:, index])
            near = start is not None
            root.put(index, newton(system, part, system.state(fields, part), near, wrt, limit=12 if near else 30))

    if guess is not None:
        attempt(np.isfinite(guess[0]), guess)
    attempt(root.failed, None)
    if (failed := root.failed).any():
        root.fields[:, failed] = _continued(system, setting.take(failed))
        attempt(failed & np.isfinite(root.fields[0]), root.fields)
    root.error[collapsed(system.loss, Fields(*root.fields))] = np.inf
    return root


def sweep(system: System, setting: Setting, shape: tuple[int, ...]) -> Root:
    """`find` on a grid. A coarser grid is solved first, and the rest starts from its interpolant."""
    if np.prod(shape) <= 400 or max(shape) < 2 * STENCIL:
        return find(system, setting)
    axes = [_coarse(length) for length in shape]
    known = np.ravel_multi_index(np.ix_(*axes), shape)
    coarse = sweep(system, setting.take(known.ravel()), known.shape)

    stencils = [(axis, *_stencil(nodes, shape[axis])) for axis, nodes in enumerate(axes) if len(nodes) < shape[axis]]

    def spread(row: Array) -> Array:
        grid = row.reshape(known.shape)
        for axis, index, weights in stencils:
            grid = np.moveaxis(np.einsum("...jn,jn->...n", np.moveaxis(grid, axis, -1)[..., index], weights), -1, axis)
        return grid.ravel()

    guess = np.empty((len(coarse.fields), len(setting.lam)))
    for row, values in zip(guess, coarse.fields, strict=True):
        row[:] = spread(values)
    for row in setting:  # neighbours by index are of use only where the parameters run smoothly too
        if np.ptp(row):
            guess[0, abs(spread(row[known]) - row) > 0.03 * row] = np.nan
    return find(system, setting, guess)


def collapsed(loss: Loss, f: Fields) -> Array:
    """Where θ has shrunk to 0 and the intercept sits on a jump of L′. τ is infinite there, so there is no root."""
    on_jump = np.any([abs(abs(f.intercept) - abs(float(kink.at))) < 1e-5 for kink in loss.jumps], axis=0)
    return on_jump & (f.sigma2 < 1e-14) & (f.tau > 1e5)


def _coarse(length: int) -> Array:
    stride = 1 if length < 2 * STENCIL else 2 if length < 32 else 3 if length < 200 else 8
    return np.unique(np.r_[0 : length - stride // 2 : stride, length - 1])


def _stencil(nodes: Array, length: int) -> tuple[Array, Array]:
    """Lagrange interpolation from the indices `nodes` to all `length` of an axis: which nodes, with which weights."""
    index = np.arange(len(nodes) - STENCIL + 1) + np.arange(STENCIL)[:, None]
    barycentric = 1 / np.prod(nodes[index][:, None] - nodes[index] + np.eye(STENCIL)[:, :, None], axis=1)
    at = np.arange(length)
    first = np.clip(np.searchsorted(nodes, at) - STENCIL // 2, 0, len(nodes) - STENCIL)
    weights = barycentric[:, first] / (at - nodes[index[:, first]] + 1e-100)
    return index[:, first], weights / weights.sum(axis=0)


@np.errstate(all="ignore")
def _rough(system: System, setting: Setting) -> Fields:
    """The solution if margins did not scatter, and the loss were a parabola for all but the poisoned samples."""
    inverse_n, lam, phi, alpha, positive, *_ = setting
    poisoned = setting.poisoned
    loss, spectrum, shape = system.loss, system.spectrum, outline(system.loss)
    left, slope, right = loss.derivatives(np.array([-1.0, 0, 1]) * (shape.width + abs(shape.centre)))[0]
    curvature = max((right - left) / (2 * (shape.width + abs(shape.centre))), 1e-3 * abs(slope))
    t = curvature * find_t(
        spectrum, np.maximum(inverse_n, 1 / spectrum.rank if spectrum.saturated else 0), lam / curvature, 0.1
    )
    r = spectrum.resolvent(lam, t)
    delta, target = r.trace * inverse_n, -slope / curvature
    k11 = np.maximum(r.g_mumu, 0)  # k is the Gram matrix of the two component means under R
    k12 = alpha * r.g_muv - k11
    k22 = alpha * (alpha * r.g_vv - r.g_muv) - k12
    pull = (1 - phi) * r.tau / (1 + (1 - phi) * r.tau * k11)
    stiffness = poisoned * np.maximum(k22 - k12 * k12 * pull, 0)
    f2 = prox(loss, (k12 * pull * target)[None], stiffness + delta, 1e-3)[1][0]
    eta2 = poisoned * f2
    eta1 = pull * (target - k12 * eta2)
    if loss.decreasing:
        eta1 = np.maximum(eta1, 0.1 * pull * target)
    eta_mu, eta_v = eta1 - eta2, alpha * eta2
    h_mu, h_v = k11 * eta_mu + r.g_muv * eta_v, r.g_muv * eta_mu + r.g_vv * eta_v
    rho, gamma = np.minimum(r.tau**2 * r.trace2 * inverse_n, 0.9), eta1**2 / (1 - phi) + eta2 * f2
    sigma2 = abs(sum(variance_terms(r, inverse_n, eta_mu, eta_v, gamma))) / (1 - rho)
    b = target * (positive + poisoned - 0.5) * system.intercept
    if system.intercept:
        eta_mu = np.maximum(eta_mu, eta1 / 2)
    return Fields(r.tau, gamma, delta, eta1, eta2, h_mu, h_v, sigma2, b, eta_mu, eta_v, t, alpha * h_v - h_mu + b)


def _continued(system: System, setting: Setting) -> Array:
    """Fields found by following each root down from an easy problem. NaN where the path ends before it arrives.

    The height of a problem is the logarithm of its excess λ. Below those heights, a kink first comes into focus.
    """
    focus = 0 if system.loss.smooth else 45
    fields = np.full((len(Fields._fields), len(setting.lam)), np.nan)
    above, pace = np.zeros(len(setting.lam)), np.ones(len(setting.lam))

    def at(index: Array, height: Array) -> Setting:
        blur = np.exp(np.minimum(height - focus, 0)) * (height > 0) * bool(focus)
        return setting.take(index)._replace(lam=setting.lam[index] * np.exp(np.maximum(height - focus, 0)), blur=blur)

    for height in focus + np.array([0.5, 2.5, 5, 10, 20, 40]):
        if len(index := np.flatnonzero(np.isnan(fields[0]))):
            part = at(index, np.full(len(index), height))
            fields[:, index] = newton(system, part, system.state(_rough(system, part), part), near=False).fields
            above[index] = height
    for _ in range(100):
        if not len(index := np.flatnonzero(np.isfinite(fields[0]) & (above > 0) & (pace > 1e-3))):
            break
        lower = np.maximum(above[index] - pace[index], 0)
        part = at(index, lower)
        root = newton(system, part, system.state(Fields(*fields[:, index]), part), near=False, limit=14)
        good = ~root.failed
        pace[index[collapsed(system.loss, Fields(*root.fields))]] = 0
        fields[:, index[good]], above[index[good]] = root.fields[:, good], lower[good]
        pace[index] *= np.where(good, 1.7, 0.25)
    return np.where(above == 0, fields, np.nan)
