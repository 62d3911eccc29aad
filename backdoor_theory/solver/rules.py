"""Nodes and weights of the quadrature rules, in both precisions."""

from functools import lru_cache

import numpy as np

from backdoor_theory.arithmetic import Array, exp, is_precise, like, pi, sin, sqrt, working_digits


def trapezoid(count: int, model: Array) -> tuple[Array, Array]:
    """On [0, 1], for an integrand that has died out at both ends."""
    step = 1 / like(model, count - 1)
    return np.arange(count)[:, None] * step, step


def fejer(count: int, model: Array) -> tuple[Array, Array]:
    """Fejér's first rule on [0, 1], for an integrand that a kink cuts off."""
    return _fejer(count, working_digits(model), is_precise(model))


def tanh_sinh(count: int, model: Array) -> tuple[Array, Array]:
    """On [0, 1], for an integrand that may be singular at its ends."""
    nodes, step = trapezoid(count, model)
    reach = float(np.arcsinh(1.2 * working_digits(model)))
    rising = exp((2 * nodes - 1) * reach)
    odds = exp(1.5 * (rising - 1 / rising))
    return odds / (1 + odds), 3 * step * reach * (rising + 1 / rising) / (odds + 2 + 1 / odds)


def hermite(count: int, model: Array) -> tuple[Array, Array]:
    """Gauss–Hermite for the standard normal law."""
    return _hermite(count, working_digits(model), is_precise(model))


@lru_cache(64)
def _fejer(count: int, digits: float, precise: bool) -> tuple[Array, Array]:
    numbers = like(np.empty(0, object if precise else float), np.arange(4 * count))
    cosine = sin(pi(numbers) * (count - numbers) / (2 * count))
    odd, j = np.arange(1, 2 * count, 2), np.arange(1, count // 2 + 1)
    damping = 2 / (4 * numbers[j] * numbers[j] - 1)
    weights = np.array([1 - cosine[2 * j * k % (4 * count)] @ damping for k in odd]) / count
    return (1 - cosine[odd, None]) / 2, weights[:, None]


@lru_cache(16)
def _hermite(count: int, digits: float, precise: bool) -> tuple[Array, Array]:
    from scipy.special import roots_hermitenorm

    z, weights = roots_hermitenorm(count)
    if precise:
        z = like(np.empty(0, object), z)
        roots = sqrt(like(z, np.arange(count + 1)))
        for _ in range(int(np.log2(digits / 6)) + 2):  # Newton on the orthonormal polynomial
            before, last = 0 * z, 0 * z + 1
            for k in range(count):
                before, last = last, (z * last - roots[k] * before) / roots[k + 1]
            z = z - last / (roots[count] * before)
        weights = 1 / (before * before)
    keep = weights > 0
    return z[keep, None], weights[keep, None] / weights.sum()
