"""The squared-loss formulas, derived in sympy."""
