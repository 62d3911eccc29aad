"""From the overlaps to clean accuracy and attack success (eq 10 and Section 4), for plain and dual numbers."""

from typing import Any

import numpy as np

from backdoor_theory.arithmetic import erfc, exp, like, pi, sqrt
from backdoor_theory.solver import dual
from backdoor_theory.solver.dual import value
from backdoor_theory.solver.equations import Fields


def clean_accuracy(f: Fields, positive: Any) -> Any:
    return normal_cdf(_score(f.h_mu + f.intercept, f)) * positive + normal_cdf(_score(f.h_mu - f.intercept, f)) * (
        1 - positive
    )


def attack_score(f: Fields, alpha_test: Any) -> Any:
    """Attack success is Φ of this."""
    return _score(f.h_v * alpha_test - f.h_mu + f.intercept, f)


@np.errstate(all="ignore")
def normal_cdf(x: Any) -> Any:
    z = value(x)
    return dual.chain(erfc(-z / sqrt(like(z, 2))) / 2, (lambda: exp(-z * z / 2) / sqrt(2 * pi(z)), x))


@np.errstate(all="ignore")
def _score(margin: Any, f: Fields) -> Any:
    """margin/σ. Where θ = 0 both vanish, and every decision is a tie."""
    tie = (value(margin) == 0) & (value(f.sigma2) == 0)
    return margin / dual.sqrt(f.sigma2 + tie)
