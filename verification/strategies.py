"""Hypothesis strategies that draw random models, for testing a conjecture through the numeric layer.

They need the ``conjectures`` extra. Passing such a test is evidence, not proof.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from hypothesis import strategies as st

from backdoor_theory.symbolic.catalogue import CASES, choose
from verification.cases import Model


def scales(low: float, high: float) -> st.SearchStrategy[float]:
    """Numbers of three digits, spread evenly in their logarithm. They shrink toward 1."""
    steps = st.integers(math.ceil(100 * math.log10(low)), math.floor(100 * math.log10(high)))
    return steps.map(lambda k: min(max(float(f"{10 ** (k / 100):.3g}"), low), high))


def alphas() -> st.SearchStrategy[float]:
    """Trigger strengths from 0.01 to 100."""
    return scales(0.01, 100)


def models(
    case: str = "orthogonal", losses: Sequence[Any] = ("squared",), population: bool | None = None
) -> st.SearchStrategy[Model]:
    """Models that meet the paper's assumptions, with up to seven distinct eigenvalues.

    :param case: "general", "orthogonal", "eigenvector" or "isotropic", as for the formulas.
    :param losses: The losses to choose from.
    :param population: True for n = ∞ only, and False for finite n only.
    """
    choose(case, CASES, "a case")
    choices = st.sampled_from([losses] if isinstance(losses, str) else list(losses))
    signed = st.builds(math.copysign, scales(0.1, 3), st.sampled_from([1, -1]))

    @st.composite
    def drawn(draw: Callable[[st.SearchStrategy], Any]) -> Model:
        def several(strategy: st.SearchStrategy, count: int) -> tuple[Any, ...]:
            return tuple(draw(strategy) for _ in range(count))

        # The eigenspaces that hold μ, then those that hold v, then one that holds neither.
        first, second = several(st.integers(1, 3 if case in ("general", "orthogonal") else 1), 2)
        size = first + second + 1
        mean = several(signed, first) + (0.0,) * (size - first)
        overlap = several(signed, first) if case == "general" else (0.0,) * first
        trigger = overlap + several(signed, second) + (0.0,) * (size - first - second)
        eigenvalues = (1.0,) * size if case == "isotropic" else several(scales(0.03, 30), size)
        counts = several(st.integers(1, 100), size)
        infinite = draw(st.integers(0, 3)) == 0 if population is None else population
        n = math.inf if infinite else max(round(sum(counts) / draw(scales(0.03, 3))), 1)
        lam, phi = draw(scales(0.01, 10)), draw(st.integers(1, 49)) / 100
        return Model(eigenvalues, mean, trigger, lam, phi, n, counts, draw(choices))

    return drawn()
