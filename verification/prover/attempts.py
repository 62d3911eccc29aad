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


class Attempt:
    """Uses the first `count` hypotheses. `steps` collects what the certificate must do before its proof."""

    def __init__(self, statement: Statement, count: int, prover: Prover, cuts: int) -> None:
        self.given = statement["given"][:count]
        self.operator, self.goal = statement["relation"][0], _difference(statement["relation"])
        self.definitions = {name: (function, of) for name, function, of in statement.get("definitions", ())}
        self.variables = statement["variables"]
        self.signs = Signs(self.definitions, cuts)
        names = (*self.variables, *self.definitions)
        kinds = [max(Kind.of(SIGNS[op]) * ((op, x, "0") in self.given) for op in (">", ">=")) for x in self.variables]
        chart = Chart(names, (*map(Kind, kinds), *[Kind.REAL] * len(self.definitions)))
        self.region = Region(prover, chart, names, len(self.variables))
        self.steps: list[Tree] = []
        self.defined: set[str] = set()
        self.nonzero: set[Tree] = set()

    def assume_hypotheses(self) -> None:
        """Bounds on one variable come first, then equalities, and last whatever holds a function."""

        def order(i: int) -> tuple[bool, bool, bool]:
            leaves = set(parts(_difference(self.given[i])))
            several = len(leaves.intersection(self.variables)) > 1
            return not leaves.isdisjoint(self.definitions), several, self.given[i][0] != "=="

        for i in sorted(range(len(self.given)), key=order):
            tree = _difference(self.given[i])
            self._define_parts(tree, assumed=True)
            self._enter(self.signs.assume(self.region.read(tree), SIGNS[self.given[i][0]], f"@{i}", self.region))

    def prove(self) -> Evidence | None:
        self._define_parts(self.goal, assumed=False, poles=self.operator != "==")
        proof = self.signs.prove(self.goal, SIGNS[self.operator], self.region)
        return proof and {"steps": tuple(self.steps), "proof": proof, "denominators": ()}

    def _define_parts(self, tree: Tree, assumed: bool, poles: bool = True) -> None:
        """Show that `tree` is defined. The parts of a hypothesis are `assumed` to be."""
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
        function, argument = self.definitions[name]
        self._define_parts(argument, assumed)
        kind, proof = Kind.POSITIVE, self.signs.prove(argument, {1}, self.region) if function == "sqrt" else "1"
        if proof is None:
            kind, proof = Kind.NONNEGATIVE, self.signs.prove(argument, {0, 1}, self.region)
        if proof is None and not assumed:
            raise NotShown("a square root may be of a negative number")
        self.steps += [("define", name, proof)] if proof else []
        self.defined.add(name)
        self._enter(defined(self.region, self.region.chart.names.index(name), kind, self.definitions))
        if proof is None:
            radicand = plus(("^", name, 2), times("-1", f"@{name}"))
            self._enter(self.signs.assume(self.region.read(argument), {0, 1}, radicand, self.region))

    def _enter(self, region: Region) -> None:
        if region.contradiction:
            raise InputError("no point meets both what is given and the standing assumptions")
        self.steps += [step.as_step for step in region.steps[len(self.region.steps) :]]
        self.region = region


def _difference(relation: Tree) -> Tree:
    """Left minus right, as one sum of the terms of both sides."""
    left, right = (side[1:] if side[0] == "+" else (side,) for side in relation[1:])
    return plus(*left, *(times("-1", term) for term in right))
