"""The high-dimensional theory of backdoor attacks on regularised linear classifiers."""

from typing import TYPE_CHECKING

from backdoor_theory.errors import ConvergenceError, InputError
from backdoor_theory.lazy import exports

if TYPE_CHECKING:
    from backdoor_theory import plots, symbolic
    from backdoor_theory.numeric.asymptotics import large_alpha_h_v
    from backdoor_theory.numeric.geometry import Geometry
    from backdoor_theory.numeric.losses import Loss
    from backdoor_theory.numeric.peaks import peak
    from backdoor_theory.numeric.solution import Solution
    from backdoor_theory.numeric.solver import benign, solve

__all__ = [
    "ConvergenceError",
    "Geometry",
    "InputError",
    "Loss",
    "Solution",
    "benign",
    "large_alpha_h_v",
    "peak",
    "plots",
    "solve",
    "symbolic",
]
__getattr__, __dir__ = exports(
    __name__,
    {
        "errors": ["ConvergenceError", "InputError"],
        "numeric.asymptotics": ["large_alpha_h_v"],
        "numeric.geometry": ["Geometry"],
        "numeric.losses": ["Loss"],
        "numeric.peaks": ["peak"],
        "numeric.solution": ["Solution"],
        "numeric.solver": ["benign", "solve"],
        "plots": [],
        "symbolic": [],
    },
)
