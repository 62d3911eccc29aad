"""What a check returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import sympy

from verification import display
from verification.certificates import Certificate
from verification.verdicts import WORDS, Verdict


@dataclass(frozen=True, repr=False)
class Outcome:
    """The verdict on one relation, with its `certificate` or the `reason` that there is none."""

    verdict: Verdict
    relation: Any
    certificate: Certificate | None = None
    reason: str = ""
    symbols: dict[str, sympy.Symbol] = field(default_factory=dict)

    @property
    def witness(self) -> dict[sympy.Symbol, sympy.Rational] | None:
        """The counterexample if there is one, ready for ``relation.subs(witness)``."""
        if self.certificate is None or self.certificate.proves:
            return None
        return {self.symbols[name]: sympy.Rational(x) for name, x in self.certificate.evidence["witness"].items()}

    def __bool__(self) -> bool:
        """True only if proved, so that ``assert check(...)`` means what it says."""
        return self.verdict is Verdict.PROVED

    def __repr__(self) -> str:
        place = ", ".join(f"{symbol} = {x}" for symbol, x in (self.witness or {}).items())
        return f"{self.verdict}{' at ' * bool(place)}{place}{': ' * bool(self.reason)}{self.reason}"

    def lines(self, style: display.Style, given: Sequence[Any] = ()) -> list[str]:
        """The relation, the reason, and the witness or the certificate, as sentences in a style of `display`."""
        return list(display.evidence(self, style, given))

    def _repr_markdown_(self) -> str:
        return "\n\n".join([f"**{WORDS[self.verdict].capitalize()}**", *self.lines(display.MARKDOWN)])
