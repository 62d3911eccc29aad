"""Runs the searches for a counterexample and for a proof in turn, the cheap ones first."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from sympy.polys.domains import QQ

from backdoor_theory.errors import InputError
from verification.prover.charts import Chart, Kind, Substitution, plus, power, times
from verification.prover.clock import Clock, GaveUp
from verification.prover.products import Algebra, Product
from verification.prover.proofs import DEEP, QUICK, Fact, Prover
from verification.prover.witnesses import Point, scattered, shortened, suspects
from verification.statements import Statement, Tree

Evidence = dict[str, Any]

NOTHING = "no proof and no rational counterexample was found"
ALLOWED = {">": {1}, ">=": {0, 1}, "<": {-1}, "<=": {-1, 0}, "==": {0}, "!=": {-1, 1}}


class Search:
    """The search for one statement. If `run` finds nothing, `reason` says why."""

    def __init__(self, statement: Statement, clock: Clock) -> None:
        self.names, self.given, self.relation = (statement[key] for key in ("variables", "given", "relation"))
        self.difference = _minus(*self.relation[1:])
        self.clock, self.reason = clock, NOTHING
        self.algebra = Algebra(self.names, clock)
        self.prover = Prover(self.algebra)
        kinds = [max(_kind(op) * ((op, name, "0") in self.given) for op in (">", ">=")) for name in self.names]
        self.chart = Chart(self.names, tuple(map(Kind, kinds)))
        self.steps: list[Substitution] = []
        self.facts: tuple[Fact, ...] = ()

    def run(self) -> Evidence | None:
        stages: list[tuple[float, Callable[[], Evidence | None]]] = [
            (0.3, self._build_chart),
            (0.3, lambda: self._refute(itertools.islice(scattered(self.chart), 12))),
            (0.4, lambda: self._prove(QUICK)),
            (0.2, lambda: self._refute(itertools.islice(scattered(self.chart), 12, 200))),
            (0.3, lambda: self._refute(self._suspects())),
            (0.9, lambda: self._prove(DEEP)),
        ]
        for share, stage in stages:
            self.algebra.clock = self.clock.share(share)
            try:
                if evidence := stage():
                    return evidence
            except GaveUp as stop:
                self.reason = str(stop)
        return None

    def _build_chart(self) -> None:
        for i, (operator, left, right) in enumerate(self.given):
            sign = "1" if operator[0] == ">" else "-1"
            self._absorb(self._read(times(sign, _minus(left, right))), _kind(operator), times(sign, f"@{i}"))

    def _absorb(self, h: Product, kind: Kind, tree: Tree) -> None:
        """Divide a hypothesis by its factors of known sign. Build the rest into the chart, or keep it as a fact."""
        if any(1 not in p.degrees() for p in h.powers):  # a factor may be linear where the whole is not
            h = self.prover.split(h, self.chart, Kind.POSITIVE)
        rest = self.algebra.ring.ground_new(h.scale)
        for p, e in h.powers.items():
            if known := self.prover.unfactored(Product(QQ(1), {p: e}), self.chart, Kind.POSITIVE, QUICK):
                rest, tree = rest * known[0], times(tree, power(times(str(known[0]), known[1]), -1))
            elif e > 0:
                rest = self.algebra.multiply(rest, self.algebra.power(p, e))
            else:
                return
        if self.chart.visibly(-rest) + kind > 2:
            raise InputError("no point meets both what is given and the standing assumptions")
        if self.chart.visibly(rest) >= kind:
            return
        if step := self.chart.substitution(rest, kind, tree):
            earlier, self.facts, self.chart = self.facts, (), step.chart
            self.steps.append(step)
            for fact in earlier:
                self._absorb(step.apply(Product.of(fact.p), self.algebra), fact.kind, fact.tree)
        else:
            self.facts += (Fact(rest, kind, tree),)

    def _read(self, tree: Tree) -> Product:
        try:
            f = self.algebra.read(tree)
        except ZeroDivisionError:
            raise InputError("the relation divides by an expression that is always zero") from None
        for step in self.steps:
            f = step.apply(f, self.algebra)
        return f

    def _prove(self, cuts: int) -> Evidence | None:
        if self.relation[0] == "==":
            return None if self._read(self.difference).scale else {"proof": "0", "denominators": ()}
        denominators = []
        for base in dict.fromkeys(_denominators(self.difference)):
            if (nonzero := self._sign(base, "!=", cuts)) is None:
                self.reason = "no counterexample was found, but a denominator may vanish in the domain"
                return None
            denominators.append((base, self._bind(nonzero)))
        self.reason = NOTHING
        proof = self._sign(self.difference, self.relation[0], cuts) or self._termwise(cuts)
        return proof and {"proof": self._bind(proof), "denominators": tuple(denominators)}

    def _sign(self, tree: Tree, operator: str, cuts: int) -> Tree | None:
        goal = Kind.NONNEGATIVE if 0 in ALLOWED[operator] else Kind.POSITIVE
        found = self.prover.signed(self._read(tree), self.chart, goal, cuts, self.facts)
        return found[1] if found and found[0] in ALLOWED[operator] else None

    def _termwise(self, cuts: int) -> Tree | None:
        """A sum may be easier as it was written than expanded."""
        operator, *sides = self.relation
        left, right = (side[1:] if side[0] == "+" else (side,) for side in sides)
        terms, proofs = [*left, *(times("-1", term) for term in right)], []
        for term in terms if operator != "!=" else []:
            if (proof := self._sign(term, operator[0] + "=", cuts)) is None:
                return None
            proofs.append(proof)
        for i, term in enumerate(terms[: len(proofs)]):
            if strong := self._sign(term, operator, cuts):
                return plus(*proofs[:i], strong, *proofs[i + 1 :])
        return None

    def _bind(self, proof: Tree) -> Tree:
        for step in reversed(self.steps):
            proof = step.bind(proof)
        return proof

    def _suspects(self) -> Iterator[Point]:
        f = self.prover.split(self._read(self.difference), self.chart, Kind.POSITIVE)
        streams = [suspects(p, self.chart, self.algebra) for p in [*f.powers, *(fact.p for fact in self.facts)]]
        return filter(None, itertools.chain.from_iterable(itertools.zip_longest(*streams)))

    def _refute(self, points: Iterable[Point]) -> Evidence | None:
        for point in points:
            if self._fails(point, self.steps):
                point = _undo(shortened(point, lambda other: self._fails(other, self.steps)), self.steps)
                point = shortened(point, lambda other: self._fails(other, []))
                return {"witness": dict(zip(self.names, map(str, point), strict=False))}
        return None

    def _fails(self, point: Point, steps: list[Substitution]) -> bool:
        """Whether a point of the chart that `steps` lead to is a counterexample."""
        known: dict[Tree, Any] = {}

        def at(tree: Tree) -> Any:
            if isinstance(tree, str):
                return known[tree] if tree in known else QQ.dtype(tree)
            if tree not in known:
                self.algebra.clock.tick()
                operator, *parts = tree
                known[tree] = at(parts[0]) ** parts[1] if operator == "^" else _FOLDS[operator](map(at, parts))
            return known[tree]

        def holds(operator: str, left: Tree, right: Tree) -> bool:
            return (at(left) > at(right)) - (at(left) < at(right)) in ALLOWED[operator]

        try:
            known.update(zip(self.names, _undo(point, steps), strict=False))
            return all(itertools.starmap(holds, self.given)) and not holds(*self.relation)
        except ZeroDivisionError:
            return False


_FOLDS: dict[str, Callable[[Iterable[Any]], Any]] = {"+": sum, "*": math.prod}


def _undo(point: Point, steps: list[Substitution]) -> Point:
    for step in reversed(steps):
        point = step.undo(point)
    return point


def _minus(left: Tree, right: Tree) -> Tree:
    return plus(left, times("-1", right))


def _kind(operator: str) -> Kind:
    return Kind.NONNEGATIVE if "=" in operator else Kind.POSITIVE


def _denominators(tree: Tree) -> Iterator[Tree]:
    if isinstance(tree, tuple):
        if tree[0] == "^" and tree[2] < 0:
            yield tree[1]
        for part in tree[1:]:
            yield from _denominators(part)
