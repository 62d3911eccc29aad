"""Rewrites a rational function on an orthant as an expression whose sign is visible.

The rules, cheapest first: the signs of the coefficients; factors; the coefficients in one variable, each on its own;
completing a square; a sum of squares; and cutting the orthant in two where the polynomial is nearest to zero.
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
MOST_DEPTH = 40
LONG = 60  # a polynomial of more terms is worth some work to avoid


@dataclass(frozen=True)
class Fact:
    """A hypothesis that no substitution could build in: the polynomial, written `tree`, has one of these signs."""

    p: PolyElement
    signs: set[int]
    tree: Tree


class Prover:
    """Each method returns a proof, or None. `cuts` starts as QUICK or DEEP."""

    def __init__(self, algebra: Algebra) -> None:
        self.algebra = algebra
        self._known: dict[tuple[PolyElement, Chart, Kind, int], Tree | None] = {}
        self._serial = itertools.count()

    def signed(self, f: Product, chart: Chart, goal: Kind, cuts: int, facts: tuple[Fact, ...] = ()) -> Signed | None:
        """The sign that `f` keeps, with a proof. If the goal is only NONNEGATIVE, `f` may also vanish."""
        factored = self.split(f, chart, goal)
        if facts and factored != f and (found := self.unfactored(f, chart, goal, QUICK, facts)):
            return found  # a fact may be about a product of factors
        return self.unfactored(factored, chart, goal, cuts, facts)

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

    def split(self, f: Product, chart: Chart, goal: Kind, always: bool = False) -> Product:
        """`f`, with those of its polynomials factored whose sign matters and is not visible."""

        def factors(p: PolyElement, e: int) -> Product:
            easy = chart.visibly(p) >= (goal if e > 0 else Kind.POSITIVE) or (
                goal < Kind.POSITIVE and e > 0 and e % 2 == 0
            )
            return Product.of(p) if easy and not always else self.algebra.factor(p)

        return product([Product(f.scale), *(factors(p, e) ** e for p, e in f.powers.items())])

    def prove(self, p: PolyElement, chart: Chart, goal: Kind, cuts: int) -> Tree | None:
        """A proof that `p` is of the goal's kind."""
        if chart.visibly(p) >= goal:
            return chart.tree(p)
        found = self.signed(Product.of(p), chart, goal, cuts) if p and not Landscape(p, chart).dips else None
        return found[1] if found and found[0] >= 0 else None

    def divisions(self, p: PolyElement, fact: Fact, chart: Chart) -> Iterator[tuple[PolyElement, PolyElement, Tree]]:
        """A quotient, a remainder and a positive scale with p = scale·(quotient·fact + remainder), in each variable."""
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
        return self._polynomial(p, chart, goal, cuts) or self._by_facts(p, chart, goal, cuts, facts)

    def _by_facts(self, p: PolyElement, chart: Chart, goal: Kind, cuts: int, facts: tuple[Fact, ...]) -> Tree | None:
        """Divide `p` by a fact, and prove the quotient and the remainder."""
        for fact in (fact for fact in facts if -1 not in fact.signs):
            others = tuple(other for other in facts if other is not fact)
            # What the quotient and the remainder must be. A multiple of an equality may have any sign.
            needs = [(Kind.REAL if fact.signs == {0} else Kind.NONNEGATIVE, goal)]
            needs += [(Kind.POSITIVE, Kind.NONNEGATIVE)] * (fact.signs == {1})
            for (quotient, rest, scale), (first, second) in itertools.product(self.divisions(p, fact, chart), needs):
                if not (a := self.prove(quotient, chart, first, cuts)):
                    continue
                if b := self.prove(rest, chart, second, cuts) or self._by_facts(rest, chart, second, cuts, others):
                    return times(plus(times(a, fact.tree), b), scale)
        return None

    def _polynomial(self, p: PolyElement, chart: Chart, goal: Kind, cuts: int) -> Tree | None:
        if chart.visibly(p) >= goal:
            return chart.tree(p)
        key = p, chart, goal, cuts
        if key not in self._known:
            self.algebra.clock.tick()
            self._known[key] = next(filter(None, self._attempts(p, chart, goal, cuts)), None)
        return self._known[key]

    def _attempts(self, p: PolyElement, chart: Chart, goal: Kind, cuts: int) -> Iterator[Tree | None]:
        if not p or chart.visibly(p) or (landscape := Landscape(p, chart)).dips:
            return
        variables = sorted((i for i, d in enumerate(p.degrees()) if d), key=lambda i: (p.degree(i), chart.kinds[i]))
        if cuts:
            yield self._polynomial(p, chart, goal, QUICK)
        if (cuts or len(variables) == 1 or len(p) > LONG) and landscape.descend(self.algebra.clock).dips:
            return
        for i in variables:
            parts = coefficients(p, i)
            yield self._coefficientwise(parts, i, chart, goal, cuts)
            yield self._square(parts, i, chart, goal, cuts)
        if cuts == DEEP:
            yield sum_of_squares(p, chart, goal, self.algebra)
        if real := [i for i in variables if chart.kinds[i] is Kind.REAL and any(m[i] % 2 for m in p)]:
            yield self._cut(p, [p.ring.gens[real[0]]], chart, goal, cuts)
        elif cuts or len(variables) == 1:
            yield self._cut(p, list(self._pivots(landscape)), chart, goal, max(cuts - 1, 0))

    def _coefficientwise(
        self, parts: dict[int, PolyElement], i: int, chart: Chart, goal: Kind, cuts: int
    ) -> Tree | None:
        kinds = {k: chart.monomial([0] * i + [k]) for k in parts}
        if Kind.REAL in kinds.values() or any(
            not chart.visibly(c) and Landscape(c, chart).dips for c in parts.values()
        ):
            return None
        proofs = {}
        for k, c in parts.items():
            if (proof := self.prove(c, chart, Kind.NONNEGATIVE, cuts)) is None:
                return None
            proofs[k] = proof

        def with_term(k: int, proof: Tree) -> Tree:
            return plus(*(times(term, power(chart.names[i], j)) for j, term in (proofs | {k: proof}).items()))

        # Every term is at least 0. For a strict inequality one must be positive, or they must never vanish together.
        candidates = sorted((k for k in parts if kinds[k] >= goal), key=lambda k: len(parts[k]))
        for k in candidates:
            if strong := self.prove(parts[k], chart, goal, cuts):
                return with_term(k, strong)
        whole = self.algebra.total(c * c.ring.gens[i] ** k for k, c in parts.items())
        for k in candidates:
            if proof := self._by_vanishing(whole, parts[k], partial(with_term, k), chart, cuts):
                return proof
        return None

    def _by_vanishing(
        self, p: PolyElement, term: PolyElement, with_term: Callable[[Tree], Tree], chart: Chart, cuts: int
    ) -> Tree | None:
        """If `term` is w·y² with w > 0, it makes `p` positive wherever y ≠ 0. So prove `p` > 0 where y = 0."""
        f = self.algebra.factor(term)
        for y in (y for y, e in f.powers.items() if e == 2 and chart.visibly(y) < Kind.POSITIVE):
            above, below = (f"#{side}{next(self._serial)}" for side in ("above", "below"))
            zero = Fact(y, {0}, ("both", above, times("-1", below)))
            w = self.prove(self.algebra.expand(f * Product.of(y) ** -2), chart, Kind.POSITIVE, cuts)
            if vanishing := w and self._by_facts(p, chart, Kind.POSITIVE, cuts, (zero,)):
                negative, positive = (with_term(times(w, power(name, 2))) for name in (above, below))
                return ("cases", above, chart.tree(y), ("cases", below, chart.tree(-y), vanishing, positive), negative)
        return None

    def _square(self, parts: dict[int, PolyElement], i: int, chart: Chart, goal: Kind, cuts: int) -> Tree | None:
        """a·y² + b·y + c = ((2a·y + b)² + 4ac − b²) / 4a, for a power y of variable `i`. Or the same in 1/y."""
        if len(parts) != 3 or (k := list(parts)[1]) * 2 != max(parts):
            return None
        (c, middle, a), multiply = parts.values(), self.algebra.multiply
        y = a.ring.gens[i] ** k
        # Terms of b that can only help may spoil the discriminant, so also try with those set aside.
        helps = a.new({m: w for m, w in middle.items() if w > 0 and chart.monomial([*m[:i], k, *m[i + 1 :]])})
        for aside in dict.fromkeys([a.ring.zero, helps]):
            b = middle - aside
            for lead, line, weight in [(a, 2 * a * y + b, y**0), (c, 2 * c + b * y, y**2)]:
                if chart.visibly(weight) >= goal and (positive := self.prove(lead, chart, Kind.POSITIVE, cuts)):
                    if gap := self.prove(4 * multiply(a, c) - multiply(b, b), chart, goal, cuts):
                        top = plus(power(chart.tree(line), 2), times(gap, chart.tree(weight)))
                        return plus(times("1/4", top, power(positive, -1)), *([chart.tree(aside * y)] if aside else []))
                    break
        return None

    def _pivots(self, landscape: Landscape) -> Iterator[PolyElement]:
        """Binomials that vanish at the lowest point: in one variable, or between two terms that lead there."""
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
