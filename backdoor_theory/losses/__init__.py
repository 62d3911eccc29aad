"""Convex losses of the margin: the built-in ones, and those from sympy expressions."""
