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
from backdoor_theory.symbolic.constraints import CONSTRAINTS
from backdoor_theory.symbolic.total import is_slope_at_fixed_tau
from verification import checker, display
from verification.attainment import attaining
from verification.certificates import Certificate
from verification.domain import ISOTROPIC, OF_THE_COVARIANCE
from verification.outcomes import Outcome
from verification.prover.attempts import EmptyDomain
from verification.prover.clock import Clock, GaveUp
from verification.prover.search import Search
from verification.statements import Statement, TooLarge, as_typed, conjuncts, state
from verification.verdicts import Verdict

RESULTS = {getattr(s, name) for name in s.NOTATION if name not in s.PARAMETERS}
#: The letters that change with a parameter, though sympy holds them fixed.
DEPENDENTS = dict.fromkeys([s.kappa, s.lam], {s.tau, *OF_THE_COVARIANCE} - {s.var_mu, s.var_v})
DEPENDENTS[s.mean_norm] = {s.g_mumu, s.g_muv, s.a_mumu, s.a_muv}
USE_DERIVATIVE = "use bt.symbolic.derivative, since diff holds τ and the other letters fixed when λ or κ changes"


def check(relation: Any, given: Iterable[Any] = (), seconds: float = 10) -> Outcome:
    """Prove `relation`, find a rational point where it fails, or say that it is undecided.

    The domain is that of the squared-loss model, with every known constraint on the symbols that occur. An inequality
    is proved only if it is defined on the whole domain. An equality need hold only where no denominator is zero.

    :param relation: ``<``, ``<=``, ``>``, ``>=``, ``Eq`` or ``Ne`` between expressions in
        ``backdoor_theory.symbolic.symbols``, and in your own symbols if they are declared real or with a sign. They may
        hold square roots, ``Abs``, ``Max``, ``Min``, ``exp`` and ``Phi``. A float stands for the decimal that it prints
        as. If it looks rounded, as ``1/3`` does, the verdict must also hold for the fraction.
    :param given: Further relations to assume, or an ``And`` of them.
    :param seconds: When to give up.
    :raises InputError: If `relation` is anything else.
    """
    if not (isinstance(seconds, Real) and 0 < seconds < math.inf):
        raise InputError(f"seconds must be a positive number, not {seconds!r}")
    given, clock = conjuncts(given), Clock(seconds)
    try:
        statement, symbols = state(relation, given, model=True)
    except TooLarge as error:
        return Outcome(Verdict.UNDECIDED, None, reason=str(error))
    if reason := _not_what_was_meant(relation, given):
        return Outcome(Verdict.UNDECIDED, relation, reason=reason)
    try:
        outcome = _settle(relation, statement, symbols, clock)
    except EmptyDomain as error:
        raise InputError(f"{error}{_standing_assumptions(given)}") from None
    if outcome.certificate and (rounded := _rounded(sympy.Tuple(relation, *given))):
        intended, *hypotheses = (part.xreplace(rounded) for part in (relation, *given))
        if decide(intended, hypotheses, clock, model=True).verdict is not outcome.verdict:
            floats = ", ".join(f"{float(number)!r} for {fraction}" for number, fraction in rounded.items())
            reason = f"the verdict may depend on rounding ({floats}); write numbers with sympy.Rational"
            return Outcome(Verdict.UNDECIDED, relation, reason=reason)
    letters = [name for name, symbol in symbols.items() if symbol in RESULTS]
    if letters and outcome.verdict is Verdict.REFUTED:
        reason = f"it fails if {letters[0]} is a free variable; put its formula in place of the letter"
        return Outcome(Verdict.UNDECIDED, relation, reason=reason)
    return outcome


def decide(relation: Any, given: Iterable[Any], clock: Clock, model: bool = False) -> Outcome:
    """The verdict on a relation exactly as it is written. `model` is as for `state`."""
    try:
        return _settle(relation, *state(relation, given, model), clock)
    except TooLarge as error:
        return Outcome(Verdict.UNDECIDED, None, reason=str(error))


def _settle(relation: Any, statement: Statement, symbols: dict[str, sympy.Symbol], clock: Clock) -> Outcome:
    reasons = statement.get("reasons")
    search = Search(statement, clock.share(0.8), lambda witness: reasons is None or bool(attaining(witness)))
    if (evidence := search.run()) is None:
        return Outcome(Verdict.UNDECIDED, relation, reason=search.reason)
    try:
        checker.verify(statement, evidence, clock.tick)
    except (GaveUp, checker.Rejected) as error:
        return Outcome(Verdict.UNDECIDED, relation, reason=f"evidence was found, but on checking it, {error}")
    certificate, notes, model = Certificate(statement, evidence), [], None
    if reasons and ISOTROPIC in reasons:
        notes.append(ISOTROPIC)
    if reasons is not None and not certificate.proves and any(name in s.PARAMETERS for name in symbols):
        model = attaining(evidence["witness"])
        notes.append("a real model attains this point" if model else "no model that attains this point was found")
    verdict = Verdict.PROVED if certificate.proves else Verdict.REFUTED
    return Outcome(verdict, relation, certificate, "; ".join(notes), symbols, model)


def _standing_assumptions(given: list[Any]) -> str:
    """The end of a message, with the standing assumptions on the library's symbols in `given`."""
    letters = {symbol for symbol in sympy.Tuple(*given).free_symbols if symbol.name in s.PARAMETERS}
    signs = [(x, ">" if x.is_positive else ">=", sympy.S.Zero) for x in sympy.ordered(letters) if x.is_nonnegative]
    bounds = [(r.lhs, r.rel_op, r.rhs) for r, _ in CONSTRAINTS if r.free_symbols <= letters]
    listed = ", ".join(display.comparison(a, operator, b, display.TEXT) for a, operator, b in signs + bounds)
    return listed and f", which include {listed}; for a value on the edge of the domain, such as α = 0, use .subs"


def _not_what_was_meant(relation: Any, given: list[Any]) -> str | None:
    """Why a verdict on the relation, as it has arrived, would not be one on the relation that was typed."""
    if isinstance(relation, BooleanAtom):
        return (
            f"sympy had already evaluated the relation to {relation}, so check never saw it; write it as in "
            f"sympy.Gt(a, b, evaluate=False). If it is a derivative, {USE_DERIVATIVE}"
        )
    if all(side.is_Number for side in relation.args):
        return f"the relation holds no symbol. If a derivative came out as 0, {USE_DERIVATIVE}"
    for derivative in sympy.Tuple(relation, *given).atoms(sympy.Derivative):
        symbols, variables = derivative.expr.free_symbols, set(derivative.variables)
        if (symbols - variables) & RESULTS:
            return "a derivative of the letter for a result is unknown; put its formula in place of the letter"
        if any(symbols & DEPENDENTS.get(variable, set()) for variable in variables):
            return f"this derivative is partial; {USE_DERIVATIVE}"
    if any(is_slope_at_fixed_tau(side) for part in (relation, *given) for side in part.args):
        return f"this is the partial derivative of a formula in λ; {USE_DERIVATIVE}"
    return None


def _rounded(expression: sympy.Basic) -> dict[sympy.Float, sympy.Expr]:
    """Each float that differs from a simple number only by rounding, as 1/3 and 0.1 + 0.2 do, with that number."""
    guesses = {number: meant(number) for number in sorted(expression.atoms(sympy.Float))}
    return {number: x for number, x in guesses.items() if x not in (as_typed(number), sympy.Rational(number))}
