"""Theorem 1 in numbers: geometries, losses, quadrature, Newton, solutions and peaks."""
