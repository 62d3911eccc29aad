"""Decides a relation: search for evidence, then let the checker judge it."""

import math
from collections.abc import Iterable
from numbers import Real
from typing import Any

import sympy
from sympy.logic.boolalg import BooleanAtom

from backdoor_theory.decimals import meant
from backdoor_theory.errors import InputError
from backdoor_theory.symbolic import symbols as s
from verification import checker
from verification.certificates import Certificate
from verification.outcomes import Outcome
from verification.prover.clock import Clock, GaveUp
from verification.prover.search import Search
from verification.statements import TooLarge, as_typed, state
from verification.verdicts import Verdict


def check(relation: Any, given: Iterable[Any] = (), seconds: float = 10) -> Outcome:
    """Prove `relation`, find a rational point where it fails, or say that it is undecided.

    The domain is that of the model: 0 < φ < 1/2, 0 ≤ ρ < 1, κ ≥ 0, g_μv² < g_μμ·g_vv, and the other parameters
    positive. An inequality is proved only if its denominators never vanish there. An equality is one of rational
    functions.

    :param relation: ``<``, ``<=``, ``>``, ``>=``, ``Eq`` or ``Ne`` between rational functions of
        ``backdoor_theory.symbolic.symbols``, and of your own symbols if they are declared real or with a sign. A float
        stands for the decimal that it prints as. If it looks rounded, as ``1/3`` does, the verdict must also hold for
        the fraction.
    :param given: Further inequalities to assume.
    :param seconds: When to give up.
    :raises InputError: If `relation` is anything else.
    """
    if not (isinstance(seconds, Real) and 0 < seconds < math.inf):
        raise InputError(f"seconds must be a positive number, not {seconds!r}")
    given, clock = list(given) if isinstance(given, Iterable) else [given], Clock(seconds)
    outcome = decide(relation, given, clock)
    if outcome.certificate and (rounded := _rounded(sympy.Tuple(relation, *given))):
        intended, *hypotheses = (part.xreplace(rounded) for part in (relation, *given))
        if decide(intended, hypotheses, clock).verdict is not outcome.verdict:
            floats = ", ".join(f"{float(number)!r} for {fraction}" for number, fraction in rounded.items())
            reason = f"the verdict may depend on rounding ({floats}); write numbers with sympy.Rational"
            return Outcome(Verdict.UNDECIDED, relation, reason=reason)
    letters = [name for name in outcome.symbols if name in s.NOTATION and name not in s.PARAMETERS]
    if letters and outcome.verdict is Verdict.REFUTED:
        reason = f"it fails if {letters[0]} is a free variable; put its formula in place of the letter"
        return Outcome(Verdict.UNDECIDED, relation, reason=reason)
    return outcome


def _rounded(expression: sympy.Basic) -> dict[sympy.Float, sympy.Expr]:
    """The floats that rounding has parted from a simple number, such as 1/3 and 0.1 + 0.2, each with that number."""
    guesses = {number: meant(number) for number in sorted(expression.atoms(sympy.Float))}
    return {number: x for number, x in guesses.items() if x not in (as_typed(number), sympy.Rational(number))}


def decide(relation: Any, given: Iterable[Any], clock: Clock) -> Outcome:
    try:
        statement, symbols = state(relation, given)
    except TooLarge as error:
        return Outcome(Verdict.UNDECIDED, None, reason=str(error))
    search = Search(statement, clock.share(0.8))
    if (evidence := search.run()) is None:
        return Outcome(Verdict.UNDECIDED, relation, reason=search.reason)
    try:
        checker.verify(statement, evidence, clock.tick)
    except (GaveUp, checker.Rejected) as error:
        return Outcome(Verdict.UNDECIDED, relation, reason=f"evidence was found, but on checking it, {error}")
    certificate = Certificate(statement, evidence)
    reason = "sympy had already evaluated the relation" if isinstance(relation, BooleanAtom) else ""
    return Outcome(Verdict.PROVED if certificate.proves else Verdict.REFUTED, relation, certificate, reason, symbols)
