"""Ridge regression trained on drawn data, as an independent check of the closed forms."""

from collections.abc import Callable
from functools import cache

import numpy as np
import sympy
from numpy.typing import NDArray
from scipy.special import ndtr
from sklearn.linear_model import Ridge

from backdoor_theory.symbolic import formula
from backdoor_theory.symbolic import symbols as s

N, P, LAM, ALPHA_TEST, SEEDS = 20_000, 20, 0.5, 1.0, 8
QUANTITIES = ("h-mu", "h-v", "attack-success")


def trained(attack: str, phi: float, alpha: float, lean: float = 0) -> NDArray[np.float64]:
    """The `QUANTITIES` for C = I and ‖μ‖ = 1, with a row for each seed."""
    (mu, v), poisoned, results = np.eye(2, P), round(phi * N), []
    for rng in map(np.random.default_rng, range(SEEDS)):
        y = np.repeat([1.0, -1.0] if attack == "clean-label" else [-1.0, 1.0], N // 2)
        x = np.outer(y, mu) + rng.standard_normal((N, P))
        x[:poisoned] += alpha * v - lean * mu
        y[:poisoned] = 1
        theta = Ridge(alpha=N * LAM, fit_intercept=False).fit(x, y).coef_
        results.append([mu @ theta, v @ theta, ndtr((ALPHA_TEST * v - mu) @ theta / np.linalg.norm(theta))])
    return np.array(results)


@cache
def _function(name: str, attack: str) -> Callable[..., float]:
    setting = {s.kappa: P / N, s.lam: LAM, s.mean_norm: 1, s.alpha_test: ALPHA_TEST}
    expression = formula(name, "isotropic", attack).eliminate_tau().expression
    return sympy.lambdify([s.phi, s.alpha, s.lean], expression.xreplace(setting), "math")


def predicted(name: str, attack: str, phi: float, alpha: float = 0, lean: float = 0) -> float:
    """What the formula of that name gives in the setting of `trained`."""
    return _function(name, attack)(phi, alpha, lean)
