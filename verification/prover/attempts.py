"""One attempt to prove a statement: take in its hypotheses, show that it is defined, and find its sign."""

from typing import Any

from backdoor_theory.errors import InputError
from verification.checker.trees import SIGNS, Tree, denominators, parts
from verification.prover.charts import Chart, Kind, plus, times
from verification.prover.functions import defined
from verification.prover.proofs import Prover
from verification.prover.regions import Region
from verification.prover.signs import Signs
from verification.statements import Statement

Evidence = dict[str, Any]


class NotShown(Exception):
    """A part of the relation was not shown to be defined on the whole domain."""


class EmptyDomain(InputError):
    """The hypotheses contradict each other."""


class Attempt:
    """`steps` collects what the certificate must do before its proof. `cuts` is QUICK or DEEP."""

    def __init__(self, statement: Statement, prover: Prover, cuts: int) -> None:
        self.given, self.variables = statement["given"], statement["variables"]
        self.operator, self.goal = statement["relation"][0], _difference(statement["relation"])
        self.definitions = {name: (function, of) for name, function, of in statement.get("definitions", ())}
        self.signs = Signs(self.definitions, cuts)
        names = (*self.variables, *self.definitions)
        self.region = Region(prover, Chart(names, tuple(map(self._declared, names))), names, len(self.variables))
        self.steps: list[Tree] = []
        self.waiting = sorted(range(len(self.given)), key=self._urgency)  # the hypotheses not yet assumed
        self.defined: set[str] = set()
        self.nonzero: set[Tree] = set()

    def assume_hypotheses(self) -> None:
        """Narrow the region by each hypothesis. If the time runs out, the next call goes on from there."""
        while self.waiting:
            i = self.waiting[0]
            tree = _difference(self.given[i])
            self._define_parts(tree, assumed=True)
            self._enter(self.signs.assume(self.region.read(tree), SIGNS[self.given[i][0]], f"@{i}", self.region))
            self.waiting.pop(0)

    def prove(self) -> Evidence | None:
        self.assume_hypotheses()
        self._define_parts(self.goal, assumed=False, poles=self.operator != "==")
        proof = self.signs.prove(self.goal, SIGNS[self.operator], self.region)
        return proof and {"steps": tuple(self.steps), "proof": proof, "denominators": ()}

    def _declared(self, name: str) -> Kind:
        """The sign that a hypothesis such as x > 0 gives to a variable."""
        if name in self.variables and (">", name, "0") in self.given:
            return Kind.POSITIVE
        return Kind.NONNEGATIVE if name in self.variables and (">=", name, "0") in self.given else Kind.REAL

    def _urgency(self, i: int) -> tuple[bool, bool, bool]:
        """Bounds on one variable come first, then equalities, and last whatever holds a function."""
        leaves = set(parts(_difference(self.given[i])))
        several = len(leaves.intersection(self.variables)) > 1
        return not leaves.isdisjoint(self.definitions), several, self.given[i][0] != "=="

    def _define_parts(self, tree: Tree, assumed: bool, poles: bool = True) -> None:
        """Show that the functions in `tree` are defined, and if `poles` that no denominator is zero.

        The parts of a hypothesis are `assumed` to be defined.
        """
        for name in dict.fromkeys(part for part in parts(tree) if isinstance(part, str) and part in self.definitions):
            if name not in self.defined:
                self._define(name, assumed)
        for base in dict.fromkeys(denominators(tree) if poles else []):
            if not (assumed or base in self.nonzero):
                if (proof := self.signs.prove(base, SIGNS["!="], self.region)) is None:
                    raise NotShown("a denominator may vanish")
                self.steps.append(("nonzero", base, proof))
            self.nonzero.add(base)

    def _define(self, name: str, assumed: bool) -> None:
        """Give the value of a function its sign. Φ and exp are positive, and a root has the sign of its radicand."""
        function, argument = self.definitions[name]
        self._define_parts(argument, assumed)
        kind, proof = self._radicand(argument) if function == "sqrt" else (Kind.POSITIVE, "1")
        if proof:
            self.steps.append(("define", name, proof))
        elif not assumed:
            raise NotShown("a square root may be of a negative number")
        self.defined.add(name)
        self._enter(defined(self.region, name, kind, self.definitions))
        if not proof:  # a hypothesis that holds √R also says that R ≥ 0, since R = (√R)²
            square = plus(("^", name, 2), times("-1", f"@{name}"))
            self._enter(self.signs.assume(self.region.read(argument), {0, 1}, square, self.region))

    def _radicand(self, argument: Tree) -> tuple[Kind, Tree | None]:
        if proof := self.signs.prove(argument, {1}, self.region):
            return Kind.POSITIVE, proof
        return Kind.NONNEGATIVE, self.signs.prove(argument, {0, 1}, self.region)

    def _enter(self, region: Region) -> None:
        """Move to a narrower region, and record the substitutions that lead there."""
        if region.contradiction:
            raise EmptyDomain("no point meets both what is given and the standing assumptions")
        self.steps += [step.as_step for step in region.steps[len(self.region.steps) :]]
        self.region = region


def _difference(relation: Tree) -> Tree:
    """Left minus right, as one sum of the terms of both sides."""
    left, right = (side[1:] if side[0] == "+" else (side,) for side in relation[1:])
    return plus(*left, *(times("-1", term) for term in right))
