"""Finds the sign of an expression on a region. The expression may hold roots, Φ and exp."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from sympy.polys.domains import QQ
from sympy.polys.rings import PolyElement

from verification.checker.trees import Tree
from verification.prover.charts import Kind, plus, power, times
from verification.prover.functions import Definitions, Root, as_comparison
from verification.prover.products import Product, coefficients
from verification.prover.proofs import LONG, QUICK, Signed
from verification.prover.regions import Region

Hypothesis = tuple[Product, set[int], Tree]  # an expression, the signs that it may have, and a proof of that
MOST_TERMS_APART = 6  # a longer sum is taken apart only if every term has the same sign


class Signs:
    """Each method returns a proof, or None. If the goal is only NONNEGATIVE, the expression may also vanish."""

    def __init__(self, definitions: Definitions, cuts: int) -> None:
        self.definitions, self.cuts = definitions, cuts
        #: Rational functions whose sign was not found, which is where to look for a counterexample.
        self.doubts: list[tuple[Product, Region]] = []
        self._known: dict[tuple[Tree, Region, Kind], Signed | None] = {}

    def prove(self, tree: Tree, signs: set[int], region: Region) -> Tree | None:
        """A proof that an expression of the statement has one of these signs."""
        if region.contradiction:
            return region.vacuous(region.read(tree))
        if signs == {0}:
            proof = self.vanishes(region.read(tree), region)
        else:
            found = self.of_tree(tree, region, Kind.NONNEGATIVE if 0 in signs else Kind.POSITIVE)
            proof = found[1] if found and found[0] in signs else None
        unequal = next((fact for fact in region.facts if fact.signs == {-1, 1}), None)
        if proof or not unequal:
            return proof
        # A hypothesis p ≠ 0 is used by taking the cases p > 0 and p < 0.
        return self._cases(unequal.p, region.without(unequal), lambda case: self.prove(tree, signs, case), unequal.tree)

    def of_tree(self, tree: Tree, region: Region, goal: Kind) -> Signed | None:
        """The sign of an expression of the statement."""
        key = tree, region, goal
        if key not in self._known:
            f, found = region.read(tree), None
            # If it expands to something long, it is first tried as written, where it may be a plain sum of squares.
            long = [p for p, e in f.powers.items() if len(p) > LONG and e % 2 and not region.chart.visibly(p)]
            if long and self.cuts == QUICK and not any(map(region.functions, long)):
                found = self._as_written(tree, region, goal)
            self._known[key] = found or self.of(f, region, goal) or self._as_written(tree, region, goal)
        return self._known[key]

    def of(self, f: Product, region: Region, goal: Kind) -> Signed | None:
        """The sign of `f`, as a whole if it holds no function, and otherwise factor by factor."""
        prover, chart = region.prover, region.chart
        rational = not any(map(region.functions, f.powers))
        if found := prover.signed(f, chart, goal, self.cuts, region.facts) if rational else None:
            return found
        if not f.scale:
            return None
        f, factors = prover.split(f, chart, goal), []
        for p, e in f.powers.items():
            factor = Product(QQ(1), {p: e})
            found = prover.unfactored(factor, chart, goal, QUICK if region.functions(p) else self.cuts, region.facts)
            if not (found := found or _raised(self._of_factor(p, region, goal if e > 0 else Kind.POSITIVE), e)):
                self.doubts.append((factor, region))
                return None
            factors.append(found)
        return _multiplied([(1 if f.scale > 0 else -1, str(f.scale)), *factors])

    def vanishes(self, f: Product, region: Region) -> Tree | None:
        """A proof that `f` is zero."""
        if not f.scale:
            return "0"
        top = {p: e for p, e in f.powers.items() if e > 0}
        for p in (p for p in top if not region.chart.visibly(p)):
            if zero := next(self._zeros(p, region), None):
                bottom = self.of(Product(f.scale, {q: e for q, e in f.powers.items() if e < 0}), region, Kind.POSITIVE)
                factors = (power(zero if q is p else region.chart.tree(q), e) for q, e in top.items())
                return bottom and times(bottom[1], *factors)
        return None

    def assume(self, h: Product, signs: set[int], tree: Tree, region: Region) -> Region:
        """As `Region.assume`, but a hypothesis that holds a function is replaced by ones without it, if it can be."""
        if not any(map(region.functions, h.powers)):
            return region.assume(h, signs, tree)
        if (reduced := region.without_known_factors(h, tree, lambda f: self.of(f, region, Kind.POSITIVE))) is None:
            return region
        p, tree = reduced
        root = Root.last_in(p, region, self.definitions)
        found = self._root_consequences(p, tree, signs, root) if root else self._inversions(p, tree, signs, region)
        consequences = list(found)
        narrower = region if root and consequences else region.assume(Product.of(p), signs, tree)
        for f, implied, proof in consequences:
            narrower = self.assume(narrower.carry(f, len(region.steps)), implied, proof, narrower)
        return narrower

    def _inversions(self, p: PolyElement, tree: Tree, signs: set[int], region: Region) -> Iterator[Hypothesis]:
        """A hypothesis that compares two values of Φ or exp gives one that compares their arguments."""
        c = as_comparison(p, region, self.definitions, -1 if 1 in signs else 1)
        if c and (c.exact or signs not in ({0}, {-1, 1})):
            proof = ("invert", c.name, c.other, times(str(1 / c.scale), tree))
            yield region.read(c.gap), {s if c.scale > 0 else -s for s in signs}, proof

    def _root_consequences(self, p: PolyElement, tree: Tree, signs: set[int], root: Root) -> Iterator[Hypothesis]:
        """What follows from the hypothesis that `p` = a + b·r, written `tree`, has one of these signs.

        For instance, x − √R > 0 gives x > 0 and x² − R > 0.
        """
        if p.degree(root.index) > 1:
            f, zero = root.reduced(p)
            yield f, signs, plus(tree, times("-1", zero))
            return
        region, (a, br) = root.region, root.parts(p)
        conjugate = self.of(Product.of(a - br), region, Kind.POSITIVE)
        # If one part has a sign that p cannot have, then the other part, p − part, has the opposite sign. So has
        # p − 2·part, which is the conjugate a − b·r or its negative.
        for part, other, flip in [(br, a, 1), (a, br, -1)]:
            found = self.of(Product.of(part), region, Kind.POSITIVE)
            if found and found[0] not in signs:
                sign, proof = found
                yield Product.of(other), {-sign}, plus(tree, times("-1", proof))
                conjugate = -sign * flip, times(str(flip), plus(tree, times("-2", proof)))
        # The norm is p times its conjugate. If p is zero, the sign of the conjugate does not matter.
        if conjugate or signs == {0}:
            sign, proof = conjugate or (1, region.chart.tree(a - br))
            norm, zero = root.norm(p)
            yield norm, {s * sign for s in signs}, plus(times(tree, proof), times("-1", zero))

    def _as_written(self, tree: Tree, region: Region, goal: Kind) -> Signed | None:
        """An expression may be easier as it was written than expanded."""
        match tree:
            case ("^", base, exponent):
                return _raised(self.of_tree(base, region, goal if exponent > 0 else Kind.POSITIVE), exponent)
            case ("*", *factors):
                return _multiplied(self.of_tree(factor, region, goal) for factor in factors)
            case ("+", *terms):
                return self._termwise(terms, region, goal)
        return None

    def _termwise(self, terms: list[Tree], region: Region, goal: Kind) -> Signed | None:
        """Split the sum in two, and find the sign of each part. The split that leaves least to expand is first."""
        if len(terms) > MOST_TERMS_APART:
            halves = [(plus(*terms[::2]), plus(*terms[1::2]))]
        else:
            halves = [(term, plus(*terms[:i], *terms[i + 1 :])) for i, term in enumerate(terms)]
        halves.sort(key=lambda pair: sum(map(len, region.read(pair[1]).powers)))
        sums = (_summed(pair[::-1], lambda part, kind: self.of_tree(part, region, kind), goal) for pair in halves)
        doubts = list(self.doubts)
        found = next(filter(None, sums), None)
        self.doubts = doubts  # the zeros of a part of a sum say nothing of where the whole may fail
        return found

    def _of_factor(self, p: PolyElement, region: Region, goal: Kind) -> Signed | None:
        """The sign of an irreducible polynomial, where `Prover` alone finds none."""
        root = Root.last_in(p, region, self.definitions)
        if root and p.degree(root.index) > 1:
            f, zero = root.reduced(p)
            found = self.of(f, region, goal)
            return found and (found[0], plus(found[1], zero))
        if root:
            found = _either_sign(p, lambda q: self._by_norm(q, root, goal)) or self._by_powers(p, region, goal)
            return found or _either_sign(p, lambda q: self._by_cases(q, root, goal, 2))
        for sign in (1, -1):
            if c := as_comparison(p, region, self.definitions, sign):
                gap_signs = {s * sign if c.scale > 0 else -s * sign for s in goal.signs}
                if proof := self.prove(c.gap, gap_signs, region):
                    return sign, times(str(c.scale), ("apply", c.name, c.other, proof))
        return self._by_powers(p, region, goal) if region.facts else None

    def _by_powers(self, p: PolyElement, region: Region, goal: Kind) -> Signed | None:
        """Take the powers of a variable one by one, if no fact and no root of `p` depends on that variable."""
        radicands = (region.read(self.definitions[region.names[i]][1]) for i in region.functions(p))
        tied = [*(fact.p for fact in region.facts), *(q for radicand in radicands for q in radicand.powers)]
        for i in range(region.free):
            if p.degree(i) > 0 and region.chart.kinds[i] and not any(q.degree(i) for q in tied):
                terms = [Product.of(c * p.ring.gens[i] ** k) for k, c in coefficients(p, i).items()]
                if len(terms) > 1 and (found := _summed(terms, lambda f, kind: self.of(f, region, kind), goal)):
                    return found
        return None

    def _by_norm(self, p: PolyElement, root: Root, goal: Kind) -> Tree | None:
        """`p` = a + b·r is positive if one part is, and the other is not negative or has the smaller square."""
        region, (a, br) = root.region, root.parts(p)

        def prove(f: Product, kind: Kind) -> Tree | None:
            found = self.of(f, region, kind)
            return found[1] if found and found[0] >= 0 else None

        for lead, other, flip in [(a, br, 1), (br, a, -1)]:
            if other_proof := prove(Product.of(other), Kind.NONNEGATIVE):
                if lead_proof := prove(Product.of(lead), goal):
                    return plus(lead_proof, other_proof)
            elif lead_proof := prove(Product.of(lead), Kind.POSITIVE):
                # Here p = (p² + lead² − other²)/(2·lead), and lead² − other² is the norm or its negative.
                norm, zero = root.norm(p)
                if norm_proof := prove(norm * Product(QQ(flip)), goal):
                    top = plus(power(region.chart.tree(p), 2), norm_proof, times(str(flip), zero))
                    return ("both", region.chart.tree(p), times("1/2", top, power(lead_proof, -1)))
        return None

    def _by_cases(self, p: PolyElement, root: Root, goal: Kind, splits: int) -> Tree | None:
        """Split the region by the sign of a or of b, at most `splits` times, and prove `p` = a + b·r in each part."""

        def in_case(case: Region) -> Tree | None:
            f = case.carry(Product.of(p), len(root.region.steps))
            if case.contradiction:
                return case.vacuous(f)
            # A change of chart multiplies p by factors that do not hold the root.
            q, moved = next(q for q in f.powers if q.degree(root.index)), replace(root, region=case)
            if (rest := self.of(f * Product(QQ(1), {q: -1}), case, goal)) is None:
                return None
            proof = self._by_norm(q * rest[0], moved, goal) or self._by_cases(q * rest[0], moved, goal, splits - 1)
            return proof and times(str(rest[0]), rest[1], proof)

        a, b = root.parts(p)[0], coefficients(p, root.index)[1]
        pivots = [q for q in (a, b) if splits and not self.of(Product.of(q), root.region, Kind.NONNEGATIVE)]
        return self._cases(-pivots[0], root.region, in_case) if pivots else None

    def _zeros(self, p: PolyElement, region: Region) -> Iterator[Tree]:
        """Proofs that a polynomial is zero: from each equality that is given, and then from its functions."""
        for fact in (fact for fact in region.facts if fact.signs == {0}):
            for quotient, rest, scale in region.prover.divisions(p, fact, region.chart):
                if zero := self.vanishes(Product.of(rest), region.without(fact)):
                    yield times(plus(times(region.chart.tree(quotient), fact.tree), zero), scale)
        if (root := Root.last_in(p, region, self.definitions)) is None:
            c = as_comparison(p, region, self.definitions, 0)
            if c and c.exact and (zero := self.vanishes(region.read(c.gap), region)):
                yield times(str(c.scale), ("apply", c.name, c.other, zero))
        elif p.degree(root.index) > 1:
            f, multiple = root.reduced(p)
            if zero := self.vanishes(f, region):
                yield plus(zero, multiple)
        else:  # p is its norm divided by its conjugate
            (a, br), (norm, multiple) = root.parts(p), root.norm(p)
            if (zero := self.vanishes(norm, region)) and (found := self.of(Product.of(a - br), region, Kind.POSITIVE)):
                yield times(plus(zero, multiple), power(found[1], -1))

    def _cases(
        self, pivot: PolyElement, region: Region, prove: Callable[[Region], Tree | None], nonzero: Tree | None = None
    ) -> Tree | None:
        """Join proofs for `pivot` ≥ 0 and `pivot` < 0. `nonzero` is the pivot, if that is known not to be zero."""
        name, proofs = f"#side{region.chart.depth}", []
        inside = replace(region, is_case=True, chart=replace(region.chart, depth=region.chart.depth + 1))
        first = ({1}, ("both", name, nonzero)) if nonzero else ({0, 1}, name)
        for p, (signs, tree) in [(pivot, first), (-pivot, ({1}, name))]:
            case = self.assume(Product.of(p), signs, tree, inside)
            if (proof := prove(case)) is None:
                return None
            proofs.append(case.bind(proof, len(region.steps)))
        return ("cases", name, region.chart.tree(pivot), *proofs)


def _either_sign(p: PolyElement, prove_positive: Callable[[PolyElement], Tree | None]) -> Signed | None:
    for sign in (1, -1):
        if proof := prove_positive(p * sign):
            return sign, times(str(sign), proof)
    return None


def _raised(base: Signed | None, exponent: int) -> Signed | None:
    return base and (base[0] ** abs(exponent), power(base[1], exponent))


def _multiplied(factors: Iterable[Signed | None]) -> Signed | None:
    sign, proofs = 1, list[Tree]()
    for factor in factors:
        if factor is None:
            return None
        sign, proofs = sign * factor[0], [*proofs, factor[1]]
    return sign, times(*proofs)


def _summed(terms: Sequence[Any], sign_of: Callable[[Any, Kind], Signed | None], goal: Kind) -> Signed | None:
    """The terms must share a sign, and one of them must also meet the goal."""
    signs, proofs = set(), []
    for term in terms:
        if (found := sign_of(term, Kind.NONNEGATIVE)) is None or (found[0] and -found[0] in signs):
            return None
        signs.add(found[0])
        proofs.append(found[1])
    for i, term in enumerate(terms):
        if strong := sign_of(term, goal):
            return sum(signs), plus(*proofs[:i], strong[1], *proofs[i + 1 :])
    return None
