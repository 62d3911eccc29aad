"""Checks a certificate against a statement, with integers and fractions alone.

This folder is all that a reader must trust, and it imports only the standard library. Read `trees`, `judge` and
`proofs` for the logic. `field` and `intervals` do the arithmetic.
"""

from verification.checker.judge import verify
from verification.checker.trees import Rejected

__all__ = ["Rejected", "verify"]
