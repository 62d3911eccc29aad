"""What a check returns."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import sympy

    from verification.certificates import Certificate


class Verdict(StrEnum):
    """How far a statement has been settled."""

    PROVED = "proved"  #: It has an exact certificate.
    PROVED_GIVEN = "proved_given"  #: Its algebra has exact certificates, and its other steps are named and assumed.
    REFUTED = "refuted"  #: It fails at an exact point of the domain.
    NUMERICAL = "numerical"  #: The evidence is in floating point, so it is no proof either way.
    UNDECIDED = "undecided"  #: Nothing was established.


@dataclass(frozen=True, repr=False)
class Outcome:
    """The verdict on one relation, with its `certificate` or the `reason` that there is none."""

    verdict: Verdict
    relation: Any
    certificate: "Certificate | None" = None
    reason: str = ""
    symbols: "dict[str, sympy.Symbol]" = field(default_factory=dict)

    @property
    def witness(self) -> "dict[sympy.Symbol, sympy.Rational] | None":
        """The counterexample if there is one, ready for ``relation.subs(witness)``."""
        from sympy import Rational

        if self.certificate is None or self.certificate.proves:
            return None
        return {self.symbols[name]: Rational(x) for name, x in self.certificate.evidence["witness"].items()}

    def __bool__(self) -> bool:
        """True only if proved, so that ``assert check(...)`` means what it says."""
        return self.verdict is Verdict.PROVED

    def __repr__(self) -> str:
        place = ", ".join(f"{symbol} = {x}" for symbol, x in (self.witness or {}).items())
        return f"{self.verdict}{' at ' * bool(place)}{place}{': ' * bool(self.reason)}{self.reason}"

    def _repr_markdown_(self) -> str:
        from verification import display

        return display.outcome(self, display.MARKDOWN)
