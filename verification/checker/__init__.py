"""Checks a certificate against a statement, with integers and fractions alone.

This folder is all that a reader must trust. It imports nothing from the search, nor from sympy.
"""

from verification.checker.judge import Rejected, verify

__all__ = ["Rejected", "verify"]
