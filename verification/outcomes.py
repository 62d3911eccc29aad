"""What a check returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import sympy

from verification import display
from verification.cases import Model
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
    #: A real model whose parameters are those of the witness, if one was found.
    model: Model | None = None

    @property
    def witness(self) -> dict[sympy.Symbol, sympy.Rational] | None:
        """The counterexample if there is one, ready for ``relation.subs(witness)``."""
        if self.certificate is None or self.certificate.proves:
            return None
        return {symbol: sympy.Rational(self.certificate.evidence["witness"][x]) for x, symbol in self.symbols.items()}

    @property
    def attained(self) -> bool:
        """Whether there is a witness and a real model attains it. That model is `model`."""
        return self.model is not None

    def __bool__(self) -> bool:
        """True only if proved, so that ``assert check(...)`` means what it says."""
        return self.verdict is Verdict.PROVED

    def __repr__(self) -> str:
        place = ", ".join(f"{symbol} = {x}" for symbol, x in (self.witness or {}).items())
        verdict = f"{self.verdict} at {place}" if place else str(self.verdict)
        return f"{verdict}: {self.reason}" if self.reason else verdict

    def lines(self, style: display.Style, given: Sequence[Any] = ()) -> list[str]:
        """The relation, the reason, and the witness or the certificate, as sentences in a style of `display`."""
        lines = [display.claim(self.relation, given, style)]
        if self.reason:
            lines.append(style.prose(f"{self.reason[0].upper()}{self.reason[1:]}."))
        if self.witness:
            lines.append(display.witness(self.witness, self.relation, style))
        elif self.certificate and self.symbols:
            lines.append(display.proof(self.certificate, self.symbols, style))
        return [line for line in lines if line]

    def _repr_markdown_(self) -> str:
        return "\n\n".join([f"**{WORDS[self.verdict].capitalize()}**", *self.lines(display.MARKDOWN)])
