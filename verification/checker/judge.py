"""Accepts or rejects the evidence for a statement."""

from collections.abc import Callable, Mapping

from verification.checker import intervals
from verification.checker.proofs import Context
from verification.checker.trees import SIGNS, Rejected, Tree, minus, number, parts, require

Data = Mapping[str, Tree]
FUNCTIONS = ("sqrt", "exp", "Phi", "pi")


def verify(statement: Data, evidence: Data, tick: Callable[[], None] = lambda: None) -> None:
    """Raise `Rejected` unless `evidence` proves or refutes `statement`. `tick` is called often, and may interrupt."""
    try:
        _check_names(statement)
        if "witness" in evidence:
            _check_witness(statement, evidence, tick)
        else:
            _check_proof(statement, evidence, tick)
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise Rejected(f"the certificate is malformed ({type(error).__name__}: {error})") from error


def _check_names(statement: Data) -> None:
    """Every name is distinct, cannot be taken for a number or for a name of the proof, and is declared before use."""
    names = set(statement["variables"])
    require(len(names) == len(statement["variables"]), "two variables have one name")
    require(all(name.isidentifier() for name in names), "a variable's name is not a word")

    def check(expression: Tree) -> None:
        for leaf in {part for part in parts(expression) if isinstance(part, str)} - names:
            number(leaf)

    for name, function, argument in statement.get("definitions", ()):
        check(argument)
        require(name.startswith("$") and name not in names, "a definition's name must be fresh and start with $")
        require(function in FUNCTIONS, "a function is not known")
        names.add(name)
    for _, left, right in (*statement["given"], statement["relation"]):
        check(minus(left, right))


def _check_witness(statement: Data, evidence: Data, tick: Callable[[], None]) -> None:
    """Either intervals show that the relation fails at the witness, or it is strict and its sides are proved equal."""
    allowed = SIGNS[statement["relation"][0]]
    if not signs_at(statement, evidence["witness"], tick).isdisjoint(allowed):
        require("proof" in evidence and 0 not in allowed, "the relation may hold there")
        _check_proof(tie(statement, evidence["witness"]), evidence, tick)


def signs_at(statement: Data, witness: Mapping[str, str], tick: Callable[[], None]) -> set[int]:
    """The signs that left − right may have at the witness, where it must be defined and every hypothesis must hold."""
    known: dict[str | int, intervals.Interval] = {x: (number(witness[x]),) for x in statement["variables"]}
    for name, function, argument in statement.get("definitions", ()):
        known[name] = intervals.apply(function, intervals.enclose(argument, known, tick))

    def signs(left: Tree, right: Tree) -> set[int]:
        return intervals.signs(intervals.enclose(left, known, tick), intervals.enclose(right, known, tick))

    for operator, left, right in statement["given"]:
        require(signs(left, right) <= SIGNS[operator], "the witness lies outside the domain")
    return signs(*statement["relation"][1:])


def tie(statement: Data, witness: Mapping[str, str]) -> dict[str, Tree]:
    """The statement that the two sides are equal at the witness. Intervals cannot show that of irrational numbers."""
    given = tuple(("==", x, witness[x]) for x in statement["variables"])
    return {**statement, "given": given, "relation": ("==", *statement["relation"][1:])}


def _check_proof(statement: Data, evidence: Data, tick: Callable[[], None]) -> None:
    context = Context(statement, tick)
    for step in evidence.get("steps", ()):
        context.take(step)
    for denominator, proof in evidence["denominators"]:
        context.take(("nonzero", denominator, proof))
    operator, left, right = statement["relation"]
    # An equality need hold only where its denominators are not zero. Anything else must be defined everywhere.
    (context.require_functions_defined if operator == "==" else context.require_defined)(minus(left, right))
    context.establish(minus(left, right), operator, evidence["proof"])
