"""The squared-loss formulas, derived in sympy."""

from typing import TYPE_CHECKING

from backdoor_theory.lazy import exports

if TYPE_CHECKING:
    from backdoor_theory.symbolic import symbols

__all__ = ["symbols"]
__getattr__, __dir__ = exports(__name__, {"symbols": []})
