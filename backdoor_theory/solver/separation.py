"""The ratio p/n above which a hyperplane separates the labels of a mixture (Candès and Sur, 2020, for one component).

With C^½·θ in the span of the whitened means, scaled so that its part outside that span has length 1, the threshold is

    the minimum over θ and b of  Σ π_c·E(−M_c/√s_c − √(1 + θ'Cθ)·Z)₊²,    M_c = y_c·(m_c'θ + b).

The objective is convex, so Newton's method with a line search finds it. It runs on all points at once.
"""

import numpy as np

from backdoor_theory.arithmetic import Array, erfc
from backdoor_theory.errors import InputError
from backdoor_theory.model.geometry import Geometry
from backdoor_theory.solver.problem import Parameters, Problem
from backdoor_theory.solver.workspace import SHARES

MAX_STEPS = 300
NEGLIGIBLE = 1e-14  # a threshold below this is 0: the data are separable at any n
STIFF = 1e7  # the largest whitened coefficient. Beyond it, a component acts as a bound, to within about 1/STIFF.


def threshold(problem: Problem, p: Parameters) -> Array:
    """The κ = p/n above which the training data are separable, for parameters in doubles."""
    g, k = problem.geometry, len(problem.labels)
    settings, y = problem.settings(p)[:, SHARES:], np.array(problem.labels)
    pi, scales, m = settings[:, :k], settings[:, k : 2 * k], settings[:, 2 * k :].reshape(len(settings), k, -1)
    if problem.attack and not problem.benign:  # at α = ∞ the poisoned rows keep their share, as the bound h_v ≥ 0
        limit = np.broadcast_to(p["alpha"] == np.inf, p.shape).ravel()
        pi[:, -1], m[limit, -1, 1] = np.broadcast_to(p["phi"], p.shape).ravel(), 1e100
    whitened, null = _whitened(g)
    # The unknowns are the coordinates of θ along the whitened means, then those that cost no variance.
    a = np.concatenate([m @ whitened, m @ null, np.ones((*pi.shape, int(problem.intercept)))], axis=-1)
    a *= y[:, None]
    contradictory = _contradictory(pi * (scales == 0), a)
    a /= np.sqrt(np.maximum(scales, STIFF**-2))[..., None]
    a /= np.maximum(1, abs(a).max(axis=-1, keepdims=True) / STIFF)
    least = _minimum(pi, a, np.arange(a.shape[-1]) < whitened.shape[1])
    rank = g.summary.rank
    kappa = np.where(least < NEGLIGIBLE, 0, least * g.p / rank if rank else np.inf)
    return np.where(contradictory, np.inf, kappa).reshape(p.shape)


def _contradictory(pi: Array, a: Array) -> Array:
    """Where no hyperplane separates the components of identical rows, which have the shares `pi`, at any κ."""
    if not pi.any():
        return np.zeros(len(pi), bool)
    directions = a / (np.linalg.norm(a, axis=-1, keepdims=True) + 1e-300)
    return _minimum(1.0 * (pi > 0), directions, np.zeros(a.shape[-1], bool)) > NEGLIGIBLE


def _whitened(g: Geometry) -> tuple[Array, Array]:
    """Roots of the Gram matrices of (μ, v₁, …) under C⁻¹, and within the null space of C."""
    varying, data = g.eigenvalues > 0, g.summary
    if data.saturated:
        raise InputError(f"a sample with fewer rows than its {g.p:,} features cannot tell when more rows are separable")
    inside, outside = g.vectors[:, varying], g.vectors[:, ~varying]
    gram = inside / g.eigenvalues[varying] @ inside.T
    if data.freedom:  # the sample correction as λ → 0
        gram *= 1 - data.rank / data.freedom
        gram[0, 0] -= data.mean_noise * data.rank

    def root(matrix: Array, floor: Array) -> Array:
        values, axes = np.linalg.eigh(matrix)
        return (axes * np.sqrt(abs(values)))[:, values > floor]

    return root(gram, 1e-15 * abs(gram).max()), root(outside @ outside.T, 1e-20 * np.square(g.vectors).max())


@np.errstate(all="ignore")
def _minimum(pi: Array, a: Array, has_variance: Array) -> Array:
    """The minimum over u of Σ π_c·E(−a_c'u − σZ)₊², where σ² = 1 + |u[has_variance]|²."""

    def terms(u: Array) -> tuple[Array, Array, Array, Array, Array]:
        sigma = np.sqrt(1 + np.square(u * has_variance).sum(axis=-1, keepdims=True))
        z = np.einsum("pci,pi->pc", a, u) / sigma
        tail, density = pi * erfc(z / np.sqrt(2)) / 2, pi * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
        return (sigma**2 * ((1 + z * z) * tail - z * density)).sum(axis=-1), sigma, z, tail, density

    u = np.zeros((len(pi), a.shape[-1]))
    for _ in range(MAX_STEPS):
        value, sigma, z, tail, density = terms(u)
        v, mass = u * has_variance / sigma, tail.sum(axis=-1)[:, None]  # v is the gradient of σ
        gradient = 2 * sigma * (mass * v - np.einsum("pc,pci->pi", density - z * tail, a))
        cross = np.einsum("pc,pci,pj->pij", density, a, v)
        hessian = np.einsum("pc,pci,pcj->pij", tail, a, a) - cross - cross.swapaxes(1, 2)
        hessian += np.einsum("p,pi,pj->pij", (z * density).sum(axis=-1), v, v) + mass[..., None] * np.diag(has_variance)
        hessian += np.eye(len(has_variance)) * (1e-13 * hessian + 1e-300)  # a direction may not matter at all
        step = -np.linalg.solve(2 * hessian, gradient[..., None])[..., 0]
        gain = -(gradient * step).sum(axis=-1)
        going = (gain > 1e-15 * value) & (value > NEGLIGIBLE / 10)
        for _ in range(60):
            short = going & ~(terms(u + step)[0] <= value - 1e-4 * gain)
            if not short.any():
                break
            step[short], gain[short] = step[short] / 2, gain[short] / 2
        going &= ~short
        if not going.any():
            break
        u[going] += step[going]
    return value
