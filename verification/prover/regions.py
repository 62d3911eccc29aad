"""The domain of a statement, or a part of it, with its hypotheses built into a chart as far as they can be."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from sympy.polys.domains import QQ
from sympy.polys.rings import PolyElement

from verification.checker.trees import Tree, number
from verification.prover.charts import Chart, Kind, Substitution, plus, power, times
from verification.prover.products import Product, coefficients, product
from verification.prover.proofs import QUICK, Fact, Prover, Signed


@dataclass(frozen=True, eq=False)
class Region:
    """The points of `chart` where the `facts` hold. The `steps` lead there from the variables of the statement."""

    prover: Prover
    chart: Chart
    #: The statement's names for the variables. Those after the first `free` stand for the values of functions.
    names: tuple[str, ...]
    free: int
    steps: tuple[Substitution, ...] = ()
    facts: tuple[Fact, ...] = ()
    #: Inside a case, a certificate cannot eliminate a variable.
    is_case: bool = False
    #: If the region is empty, an expression that is visibly both of some sign and not of that sign.
    contradiction: Tree | None = None
    _read: dict[Tree, Product] = field(default_factory=dict, init=False)

    def read(self, tree: Tree) -> Product:
        """An expression of the statement, in this chart."""
        if tree not in self._read:
            algebra = self.prover.algebra
            algebra.clock.tick()
            match tree:
                case ("+", *terms):
                    f = algebra.add(*map(self.read, terms))
                case ("*", *factors):
                    f = product(map(self.read, factors))
                case ("^", base, exponent):
                    f = self.read(base) ** exponent
                case _ if tree in self.names:
                    f = self.carry(Product.of(algebra.ring.gens[self.names.index(tree)]), 0)
                case _:
                    f = Product(QQ(*number(tree).as_integer_ratio()))
            self._read[tree] = f
        return self._read[tree]

    def carry(self, f: Product, done: int) -> Product:
        """`f` in this chart, if it has been through that many of the steps."""
        for step in self.steps[done:]:
            f = step.apply(f, self.prover.algebra)
        return f

    def bind(self, proof: Tree, done: int) -> Tree:
        """A proof in this chart, as one in the chart that the first `done` steps lead to."""
        for step in reversed(self.steps[done:]):
            proof = step.bind(proof)
        return proof

    def without(self, fact: Fact) -> "Region":
        return replace(self, facts=tuple(other for other in self.facts if other is not fact))

    def functions(self, p: PolyElement) -> list[int]:
        """The indices of the variables of `p` that stand for values of functions."""
        return [i for i, degree in enumerate(p.degrees()) if degree > 0 and i >= self.free]

    def vacuous(self, f: Product) -> Tree:
        """In an empty region, a proof that `f` has any sign at all."""
        one = times(self.contradiction, power(self.contradiction, -1))
        return times(str(f.scale), one, *(power(times(one, self.chart.tree(p)), e) for p, e in f.powers.items()))

    def assume(self, h: Product, signs: set[int], tree: Tree) -> "Region":
        """The part of the region where `h`, which is written `tree`, has one of these signs."""
        if self.contradiction or (reduced := self.without_known_factors(h, tree)) is None:
            return self
        p, tree = reduced
        possible, proof = self._known_signs(p)
        if possible <= signs:
            return self
        if proof:
            signs, tree = signs & possible, ("both", tree, proof)
        if not signs:
            return replace(self, contradiction=tree)
        if signs in ({-1}, {-1, 0}):
            p, signs, tree = -p, {-s for s in signs}, times("-1", tree)
        return self._built_in(Fact(p, signs, tree)) or replace(self, facts=(*self.facts, Fact(p, signs, tree)))

    def without_known_factors(
        self, h: Product, tree: Tree, sign_of: Callable[[Product], Signed | None] | None = None
    ) -> tuple[PolyElement, Tree] | None:
        """A polynomial with the sign of `h`, and its tree. It is None if the sign of a denominator is not known."""
        h = self.prover.split(h, self.chart, Kind.POSITIVE)
        rest = Product(h.scale)
        for p, e in h.powers.items():
            factor = Product(QQ(1), {p: e})
            known = self.prover.unfactored(factor, self.chart, Kind.POSITIVE, QUICK, self.facts)
            if known := known or (sign_of and sign_of(factor)):
                sign, proof = known
                rest, tree = rest * Product(QQ(sign)), times(tree, power(times(str(sign), proof), -1))
            elif e < 0:
                return None
            else:
                rest *= factor
        return self.prover.algebra.expand(rest), tree

    def substitute(self, step: Substitution) -> "Region":
        """The same points in the chart that `step` leads to."""
        region = replace(self, chart=step.chart, steps=(*self.steps, step), facts=())
        facts = list(self.facts)
        if step.chart is self.chart:  # the eliminated variable leaves its sign as a hypothesis
            facts.insert(0, Fact(step.top.ring.gens[step.index], self.chart.kinds[step.index].signs, step.old))
        for fact in facts:
            region = region.assume(region.carry(Product.of(fact.p), len(self.steps)), fact.signs, fact.tree)
        return region

    def _known_signs(self, p: PolyElement) -> tuple[set[int], Tree | None]:
        for goal in (Kind.POSITIVE, Kind.NONNEGATIVE):
            if found := self.prover.signed(Product.of(p), self.chart, goal, QUICK, self.facts):
                return {found[0] * s for s in goal.signs}, found[1]
        return Kind.REAL.signs, None

    def _built_in(self, fact: Fact) -> "Region | None":
        """The region with `fact` built into its chart, if a substitution can do that."""
        if self.functions(fact.p) or -1 in fact.signs:
            return None
        if fact.signs == {0}:
            step = None if self.is_case else self.chart.solution(fact.p, fact.tree)
        else:
            step = self.chart.substitution(fact.p, Kind.of(fact.signs), fact.tree)
        if step:
            return self.substitute(step)
        return self._off_the_boundary(fact) if fact.signs == {0} else self._between_two_bounds(fact)

    def _off_the_boundary(self, equality: Fact) -> "Region | None":
        """Use an equality t·q = c > 0 to show that t ≥ 0 is positive, so that the equality can be divided by t.

        The proof is t = (t·(1 − q)² + 2c)/(1 + q²).
        """
        chart = self.chart
        for i, flip in itertools.product(range(self.free), (1, -1)):
            t, h = equality.p.ring.gens[i], equality.p * flip
            c = -coefficients(h, i).get(0, h.ring.zero)
            if chart.kinds[i] is Kind.NONNEGATIVE and chart.visibly(c) is Kind.POSITIVE:
                q = (h + c).exquo(t)
                square = times(chart.names[i], power(chart.tree(1 - q), 2))
                top = plus(square, chart.tree(2 * c), times(str(2 * flip), equality.tree))
                region = self.assume(Product.of(t), {1}, times(top, power(plus("1", power(chart.tree(q), 2)), -1)))
                if len(region.steps) > len(self.steps):
                    return region.assume(region.carry(Product.of(equality.p), len(self.steps)), {0}, equality.tree)
        return None

    def _between_two_bounds(self, fact: Fact) -> "Region | None":
        """Turn a hypothesis such as 1 − x² > 0 into the two bounds 1 − x > 0 and 1 + x > 0.

        If p·q and p + q are positive, so is p = (p² + p·q)/(p + q), and likewise q.
        """
        f = self.prover.algebra.factor(fact.p)
        if 1 not in fact.signs or list(f.powers.values()) != [1, 1]:
            return None
        first, second = f.powers
        for p, q in [(first, second * f.scale), (-first, -second * f.scale)]:
            q = q * abs(p.LC / q.LC)  # so that their leading terms can cancel
            if self.chart.visibly(p + q) is Kind.POSITIVE:
                region, both = self, times(str(p.LC * q.LC / fact.p.LC), fact.tree)
                for factor in (p, q):
                    tree = times(plus(power(self.chart.tree(factor), 2), both), power(self.chart.tree(p + q), -1))
                    region = region.assume(region.carry(Product.of(factor), len(self.steps)), fact.signs, tree)
                return region
        return None
