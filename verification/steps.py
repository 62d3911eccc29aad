"""The kinds of step that a claim is made of: checks, which are run, and premises, which are taken on trust.

Relations are built unevaluated, so that each gets a certificate and none rests on sympy's own judgement of a sign.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import sympy
from sympy import Expr, Symbol

from backdoor_theory.symbolic.shape import surd
from verification.certificates import Certificate
from verification.decide import decide
from verification.outcomes import Outcome
from verification.prover.clock import Clock
from verification.statements import state
from verification.verdicts import Verdict

SECONDS = 120  # far more than any step needs, so that a busy machine changes no verdict
DIGITS = (15, 20)

Interval = tuple[Fraction, Fraction]
Comparison = tuple[Any, str, Any]  # the left side, an operator such as "<=", and the right side


def relation(left: Any, operator: str, right: Any) -> Any:
    return sympy.Rel(left, right, operator, evaluate=False)


class Check:
    """A step that is run. It may have a relation, and hypotheses under which that is to hold."""

    text: str
    comparison: Comparison | None = None
    hypotheses: Sequence[Comparison] = ()

    @property
    def relation(self) -> Any:
        return relation(*self.comparison) if self.comparison else None

    @property
    def given(self) -> list[Any]:
        return [relation(*hypothesis) for hypothesis in self.hypotheses]

    def run(self) -> Outcome:
        raise NotImplementedError


@dataclass(frozen=True)
class Holds(Check):
    """The comparison holds for every model that meets the hypotheses. `printed` marks a formula from the paper."""

    text: str
    comparison: Comparison
    hypotheses: Sequence[Comparison] = ()
    printed: bool = False

    def run(self) -> Outcome:
        return decide(self.relation, self.given, Clock(SECONDS))


@dataclass(frozen=True, kw_only=True)
class Fails(Check):
    """The comparison, which the claim implies, fails at the point `at`."""

    text: str
    comparison: Comparison
    at: Mapping[Symbol, Any]

    def run(self) -> Outcome:
        statement, symbols = state(self.relation)
        certificate = Certificate(statement, {"witness": {name: str(self.at[x]) for name, x in symbols.items()}})
        if not certificate.verify():
            return Outcome(Verdict.UNDECIDED, self.relation, reason="the point is no counterexample")
        return Outcome(Verdict.REFUTED, self.relation, certificate, symbols=symbols)


@dataclass(frozen=True)
class Exceeds(Check):
    """Numerical evidence: of the two numbers that ``measure(digits)`` returns, the first is the larger."""

    text: str
    measure: Callable[[int], tuple[Any, Any]]

    def run(self) -> Outcome:
        rough, fine = map(self.measure, DIGITS)
        drift = max(abs(a - b) for a, b in zip(rough, fine, strict=True))
        agree = drift < 10 ** (2 - DIGITS[0]) * max(map(abs, fine))
        if not (agree and fine[0] - fine[1] > 1000 * drift):
            return Outcome(Verdict.UNDECIDED, None, reason=f"the solves give {rough} and {fine}")
        reason = f"{float(fine[0]):.6f} > {float(fine[1]):.6f}, solved to {DIGITS[0]} and to {DIGITS[1]} digits"
        return Outcome(Verdict.NUMERICAL, None, reason=reason)


@dataclass(frozen=True)
class EnclosedAbove(Check):
    """A counterexample by rigorous bounds: of the two intervals from ``enclose()``, the first lies above the second."""

    text: str
    enclose: Callable[[], tuple[Interval, Interval]]

    def run(self) -> Outcome:
        (low, _), (_, high) = self.enclose()
        bounds = f"{math.floor(low * 10**6) / 10**6} and the second at most {math.ceil(high * 10**6) / 10**6}"
        reason = f"enclosures of the solutions in ball arithmetic show that the first is at least {bounds}"
        return Outcome(Verdict.REFUTED if low > high else Verdict.UNDECIDED, None, reason=reason)


@dataclass(frozen=True)
class Premise:
    """A step that is taken on trust."""

    text: str

    def __str__(self) -> str:
        return self.text


class Assumed(Premise):
    """A standard theorem, or another named fact, that the checked steps need."""


class Cited(Premise):
    """The source that proves the whole claim."""


@dataclass(frozen=True)
class Argued(Premise):
    """An analytic argument, which the `page` of the manual writes out. It proves the claim, unless it `refutes` it."""

    page: str
    refutes: bool = False

    def __str__(self) -> str:
        return f"{self.text}. The argument is on the manual's page {self.page}"


def holds(text: str, left: Any, operator: str, right: Any, *given: Comparison) -> Holds:
    return Holds(text, (left, operator, right), given)


def printed(text: str, formula: Any, derived: Any) -> Holds:
    """The paper's `formula` equals the one that the library derives."""
    return Holds(text, (formula, "==", derived), printed=True)


def fails(text: str, left: Any, operator: str, right: Any, at: Mapping[Symbol, Any]) -> Fails:
    return Fails(text=text, comparison=(left, operator, right), at=at)


def larger_root(name: str, quadratic: Expr, variable: Symbol, root: Expr) -> Iterator[Holds]:
    """Steps which show that `root`, of the form a + b·√r, is the only positive zero of `quadratic`."""
    a, b, r = surd(root)
    lead = quadratic.diff(variable, 2) / 2
    text = f"With {name} = a + b√r, the quadratic is a multiple of (· − a)² − b²r"
    yield holds(text, quadratic, "==", lead * ((variable - a) ** 2 - b**2 * r))
    yield holds("The multiple is not zero", lead, "!=", 0)
    yield holds("b is positive", b, ">", 0)
    yield holds("b²r exceeds a², so this root is positive and the other is negative", b**2 * r, ">", a**2)
