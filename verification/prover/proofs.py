"""Rewrites a rational function as an expression whose sign is visible, which means evident from its shape.

The rules, cheapest first: the signs of the coefficients; factors; the coefficients in one variable, each on its own;
completing a square; a sum of squares; and cutting the chart in two where the polynomial is nearest to zero.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from sympy.polys.rings import PolyElement

from verification.checker.trees import Tree
from verification.prover.charts import Chart, Kind, plus, power, times
from verification.prover.landscape import Landscape, exponential, simplest
from verification.prover.products import Algebra, Product, coefficients, product
from verification.prover.squares import sum_of_squares

Signed = tuple[int, Tree]  # a sign, and a proof whose shape shows it

QUICK, DEEP = 0, 16  # how many nested cuts a search may make in several variables
MOST_DEPTH = 40  # the most nested substitutions
LONG = 60  # a polynomial with more terms is costly, so cheaper tests are tried on it first


@dataclass(frozen=True)
class Fact:
    """A hypothesis that no substitution could build in: the polynomial, written `tree`, has one of these signs."""

    p: PolyElement
    signs: set[int]
    tree: Tree


class Prover:
    """Proves that a function is of the kind `goal` on a chart. Each method returns a proof, or None.

    `cuts` is how many more times the chart may be cut in two. It starts as QUICK or DEEP.
    """

    def __init__(self, algebra: Algebra) -> None:
        self.algebra = algebra
        self._known: dict[tuple[PolyElement, Chart, Kind, int], Tree | None] = {}
        self._serial = itertools.count()

    def signed(self, f: Product, chart: Chart, goal: Kind, cuts: int, facts: tuple[Fact, ...] = ()) -> Signed | None:
        """The sign that `f` keeps, with a proof. If the goal is only NONNEGATIVE, `f` may also vanish."""
        f = self.split(f, chart, goal)
        if found := self.unfactored(f, chart, goal, cuts, facts):
            return found
        # A fact such as x·y > 0 gives the sign of a product, although it gives none to the factors.
        for fact in (fact for fact in facts if Kind.of(fact.signs) >= goal):
            if found := self.unfactored(f * self.algebra.factor(fact.p) ** -1, chart, goal, QUICK):
                return found[0], times(fact.tree, found[1])
        return None

    def unfactored(
        self, f: Product, chart: Chart, goal: Kind, cuts: int, facts: tuple[Fact, ...] = ()
    ) -> Signed | None:
        """As `signed`, taking the factors of `f` as they stand."""
        if not f.scale:
            return None if goal is Kind.POSITIVE else (0, "0")
        sign, trees = (1 if f.scale > 0 else -1), []
        for p, e in f.powers.items():
            need = goal if e > 0 else Kind.POSITIVE
            if e % 2 == 0 and need is Kind.NONNEGATIVE:
                trees.append(power(chart.tree(p), e))
            elif proof := self._using(p, chart, need, cuts, facts):
                trees.append(power(proof, e))
            elif proof := self._using(-p, chart, need, cuts, facts):
                sign *= -1 if e % 2 else 1
                trees.append(power(proof, e))
            else:
                return None
        return sign, times(str(abs(f.scale) * sign), *trees)

    def split(self, f: Product, chart: Chart, goal: Kind) -> Product:
        """`f`, with those of its polynomials factored whose sign matters and is not visible."""
        factors = [Product(f.scale)]
        for p, e in f.powers.items():
            need = goal if e > 0 else Kind.POSITIVE
            evident = (e % 2 == 0 and need < Kind.POSITIVE) or chart.visibly(p) >= need
            factors.append((Product.of(p) if evident else self.algebra.factor(p)) ** e)
        return product(factors)

    def prove(self, p: PolyElement, chart: Chart, goal: Kind, cuts: int) -> Tree | None:
        """A proof that `p` is of the goal's kind."""
        if chart.visibly(p) >= goal:
            return chart.tree(p)
        found = self.signed(Product.of(p), chart, goal, cuts) if p and not Landscape(p, chart).dips else None
        return found[1] if found and found[0] >= 0 else None

    def divisions(self, p: PolyElement, fact: Fact, chart: Chart) -> Iterator[tuple[PolyElement, PolyElement, Tree]]:
        """Long division in each variable, as p = scale·(quotient·fact + remainder) with a positive scale."""
        multiply = self.algebra.multiply
        if p in (fact.p, -fact.p):
            yield p.ring(p.LC / fact.p.LC), p.ring.zero, "1"
        for i in (i for i, degree in enumerate(fact.p.degrees()) if 0 < degree <= p.degree(i)):
            degree = fact.p.degree(i)
            lead, x = coefficients(fact.p, i)[degree], p.ring.gens[i]
            flip = -1 if lead.LC < 0 else 1
            if chart.visibly(lead * flip) < Kind.POSITIVE:
                continue
            quotient, rest, steps = p.ring.zero, p, 0
            while rest and (top := rest.degree(i)) >= degree:
                part = coefficients(rest, i)[top] * x ** (top - degree) * flip
                quotient = multiply(quotient, lead * flip) + part
                rest = multiply(rest, lead * flip) - multiply(part, fact.p)
                steps += 1
            yield quotient, rest, power(chart.tree(lead * flip), -steps)

    def _using(self, p: PolyElement, chart: Chart, goal: Kind, cuts: int, facts: tuple[Fact, ...]) -> Tree | None:
        proof = self._polynomial(p, chart, goal, cuts) or self._by_facts(p, chart, goal, cuts, facts)
        if proof or cuts != DEEP or len(p) > LONG:
            return proof
        # A fact of a higher degree than p does not divide it, but may be a term beside a sum of squares.
        given = [(fact.p, fact.tree) for fact in facts if -1 not in fact.signs]
        given += [(-fact.p, times("-1", fact.tree)) for fact in facts if fact.signs == {0}]
        return sum_of_squares(p, chart, goal, self.algebra, given) if given else None

    def _by_facts(self, p: PolyElement, chart: Chart, goal: Kind, cuts: int, facts: tuple[Fact, ...]) -> Tree | None:
        """Divide `p` by a fact, and prove the quotient and the remainder. The remainder may use the other facts."""
        for fact in (fact for fact in facts if -1 not in fact.signs):
            others = tuple(other for other in facts if other is not fact)
            # The kinds of quotient and remainder that suffice. A multiple of an equality may have any sign.
            needs = [(Kind.REAL if fact.signs == {0} else Kind.NONNEGATIVE, goal)]
            if fact.signs == {1}:
                needs.append((Kind.POSITIVE, Kind.NONNEGATIVE))
            for quotient, rest, scale in self.divisions(p, fact, chart):
                for quotient_is, rest_is in needs:
                    if not (a := self.prove(quotient, chart, quotient_is, cuts)):
                        continue
                    b = self.prove(rest, chart, rest_is, cuts) or self._by_facts(rest, chart, rest_is, cuts, others)
                    if b:
                        return times(plus(times(a, fact.tree), b), scale)
        return None

    def _polynomial(self, p: PolyElement, chart: Chart, goal: Kind, cuts: int) -> Tree | None:
        if chart.visibly(p) >= goal:
            return chart.tree(p)
        key = p, chart, goal, cuts
        if key not in self._known:
            self.algebra.clock.tick()
            self._known[key] = next(filter(None, self._rules(p, chart, goal, cuts)), None)
        return self._known[key]

    def _rules(self, p: PolyElement, chart: Chart, goal: Kind, cuts: int) -> Iterator[Tree | None]:
        """The result of each rule in turn. They stop if floating point finds a negative value of `p`."""
        if chart.visibly(p):  # it is visibly not negative, but was not visibly positive, so it has a zero
            return
        if sum(p.values()) < 0:  # it is negative where every variable is 1
            return
        landscape = Landscape(p, chart)
        if landscape.dips:
            return
        if cuts:
            yield self._polynomial(p, chart, goal, QUICK)
        variables = sorted((i for i, d in enumerate(p.degrees()) if d), key=lambda i: (p.degree(i), chart.kinds[i]))
        may_cut = cuts > 0 or len(variables) == 1  # cuts in one variable are cheap
        if (may_cut or len(p) > LONG) and landscape.descend(self.algebra.clock).dips:
            return
        for i in variables:
            yield self._coefficientwise(p, i, chart, goal, cuts)
            yield self._quadratic(p, i, chart, goal, cuts)
        if cuts == DEEP:
            yield sum_of_squares(p, chart, goal, self.algebra)
        if either_sign := [i for i in variables if chart.kinds[i] is Kind.REAL and any(m[i] % 2 for m in p)]:
            yield self._cut(p, [p.ring.gens[either_sign[0]]], chart, goal, cuts)
        elif may_cut:
            yield self._cut(p, list(self._pivots(landscape)), chart, goal, max(cuts - 1, 0))

    def _coefficientwise(self, p: PolyElement, i: int, chart: Chart, goal: Kind, cuts: int) -> Tree | None:
        """Write `p` as the sum of cₖ·xᵏ for variable `i`, and prove that no term is negative."""
        parts = coefficients(p, i)
        kinds = {k: chart.monomial([0] * i + [k]) for k in parts}
        doubtful = (c for c in parts.values() if not chart.visibly(c))
        if Kind.REAL in kinds.values() or any(Landscape(c, chart).dips for c in doubtful):
            return None
        proofs = {}
        for k, c in parts.items():
            if (proof := self.prove(c, chart, Kind.NONNEGATIVE, cuts)) is None:
                return None
            proofs[k] = proof

        def with_term(k: int, proof: Tree) -> Tree:
            """The whole sum, with this proof for cₖ."""
            return plus(*(times(term, power(chart.names[i], j)) for j, term in (proofs | {k: proof}).items()))

        # For a strict inequality, one term must be positive, or the terms must never vanish together.
        candidates = sorted((k for k in parts if kinds[k] >= goal), key=lambda k: len(parts[k]))
        for k in candidates:
            if proof := self.prove(parts[k], chart, goal, cuts):
                return with_term(k, proof)
        for k in candidates:
            if proof := self._by_vanishing(p, parts[k], partial(with_term, k), chart, cuts):
                return proof
        return None

    def _by_vanishing(
        self, p: PolyElement, term: PolyElement, with_term: Callable[[Tree], Tree], chart: Chart, cuts: int
    ) -> Tree | None:
        """If `term` is w·y² with w > 0, it makes `p` positive wherever y ≠ 0. It remains to prove `p` > 0 at y = 0."""
        f = self.algebra.factor(term)
        for y in (y for y, e in f.powers.items() if e == 2 and chart.visibly(y) < Kind.POSITIVE):
            # The certificate splits on the sign of y, and then on that of −y. Where both are ≥ 0, y is zero.
            outer, inner = (f"#{name}{next(self._serial)}" for name in ("outer", "inner"))
            y_is_zero = Fact(y, {0}, ("both", outer, times("-1", inner)))
            w = self.prove(self.algebra.expand(f * Product.of(y) ** -2), chart, Kind.POSITIVE, cuts)
            if at_zero := w and self._by_facts(p, chart, Kind.POSITIVE, cuts, (y_is_zero,)):
                below, above = (with_term(times(w, power(name, 2))) for name in (outer, inner))
                return ("cases", outer, chart.tree(y), ("cases", inner, chart.tree(-y), at_zero, above), below)
        return None

    def _quadratic(self, p: PolyElement, i: int, chart: Chart, goal: Kind, cuts: int) -> Tree | None:
        """Prove `p` = a·y² + b·y + c, where y is a power of variable `i`, by completing the square."""
        parts = coefficients(p, i)
        if len(parts) != 3 or list(parts)[1] * 2 != max(parts):
            return None
        (c, b, a), y = parts.values(), p.ring.gens[i] ** list(parts)[1]
        if proof := self._completed_square(a, b, c, y, chart, goal, cuts):
            return proof
        # The terms of b·y that are not negative enlarge b² needlessly, so try again with those set aside.
        harmless = p.new({m: w for m, w in (b * y).items() if w > 0 and chart.monomial(m)})
        if harmless and (proof := self._completed_square(a, b - harmless.exquo(y), c, y, chart, goal, cuts)):
            return plus(proof, chart.tree(harmless))
        return None

    def _completed_square(
        self, a: PolyElement, b: PolyElement, c: PolyElement, y: PolyElement, chart: Chart, goal: Kind, cuts: int
    ) -> Tree | None:
        """With Δ = 4ac − b², a·y² + b·y + c is ((2a·y + b)² + Δ)/4a, and is also ((2c + b·y)² + Δ·y²)/4c."""
        for divisor, line, weight in [(a, 2 * a * y + b, y**0), (c, 2 * c + b * y, y**2)]:
            if chart.visibly(weight) >= goal and (positive := self.prove(divisor, chart, Kind.POSITIVE, cuts)):
                delta = self.prove(4 * self.algebra.multiply(a, c) - self.algebra.multiply(b, b), chart, goal, cuts)
                if delta is None:
                    return None
                top = plus(power(chart.tree(line), 2), times(delta, chart.tree(weight)))
                return times("1/4", top, power(positive, -1))
        return None

    def _pivots(self, landscape: Landscape) -> Iterator[PolyElement]:
        """Places to cut: binomials such as x − 3 or x·y − 2z that vanish where the polynomial is least.

        Each fixes either one variable, or the ratio of two of the terms that are largest there.
        """
        (start,), ring = landscape.lowest(1), landscape.p.ring
        leading = landscape.exponents[landscape.leading(start, True)[:2] + landscape.leading(start, False)[:3]]
        axes = np.eye(ring.ngens)[landscape.exponents.any(axis=0)]
        for direction in np.vstack([axes, *(a - b for a, b in itertools.combinations(leading, 2))]).astype(int):
            direction //= np.gcd.reduce(direction)
            ratio = simplest(exponential(direction @ landscape.places[start]), 4)
            yield ring.from_dict({tuple(direction.clip(0).tolist()): 1, tuple((-direction).clip(0).tolist()): -ratio})

    def _cut(self, p: PolyElement, pivots: list[PolyElement], chart: Chart, goal: Kind, cuts: int) -> Tree | None:
        """Prove `p` on both sides of the pivot that leaves the fewest negative terms."""
        if chart.depth > MOST_DEPTH:
            return None
        name, options = f"#case{chart.depth + 1}", []
        for pivot in dict.fromkeys(pivots):
            sides = [(pivot, Kind.NONNEGATIVE), (-pivot, Kind.POSITIVE)]
            steps = [step for h, kind in sides if (step := chart.substitution(h, kind, name))]
            if len(steps) == 2:
                images = [step.apply(Product.of(p), self.algebra) for step in steps]
                doubt = sum(sum(c < 0 for c in q.values()) / len(q) for image in images for q in image.powers)
                options.append((doubt, pivot, steps, images))
        if not options:
            return None
        _, pivot, steps, images = min(options, key=lambda option: option[0])
        proofs = []
        for step, image in zip(steps, images, strict=True):
            if (found := self.unfactored(image, step.chart, goal, cuts)) is None or found[0] < 0:
                return None
            proofs.append(step.bind(found[1]))
        return ("cases", name, chart.tree(pivot), *proofs)
