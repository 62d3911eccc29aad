"""Real models, trained on poisoned data and laid over the theory."""

from typing import TYPE_CHECKING

from backdoor_theory.lazy import exports

if TYPE_CHECKING:
    from empirics.linear.path import Fits, Trainer, fit_path

__all__ = ["Fits", "Trainer", "fit_path"]
__getattr__, __dir__ = exports(
    __name__,
    {
        "linear.path": ["Fits", "Trainer", "fit_path"],
    },
)
