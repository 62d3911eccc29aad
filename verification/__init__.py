"""The claims of the paper, each with a verdict and its evidence, and a prover for claims of your own."""

from typing import TYPE_CHECKING

from backdoor_theory.lazy import exports

if TYPE_CHECKING:
    from verification.cases import Model
    from verification.catalogue import Claim, Finding, claims, verify
    from verification.certificates import Certificate
    from verification.decide import check
    from verification.outcomes import Outcome, Verdict

__all__ = ["Certificate", "Claim", "Finding", "Model", "Outcome", "Verdict", "check", "claims", "verify"]
__getattr__, __dir__ = exports(
    __name__,
    {
        "cases": ["Model"],
        "catalogue": ["Claim", "Finding", "claims", "verify"],
        "certificates": ["Certificate"],
        "decide": ["check"],
        "outcomes": ["Outcome", "Verdict"],
    },
)
