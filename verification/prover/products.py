"""Rational functions kept as products of powers of polynomials, which needs no greatest common divisors."""

import contextlib
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from sympy.polys.domains import QQ
from sympy.polys.rings import PolyElement, PolyRing

from verification.prover.clock import Clock, GaveUp
from verification.statements import Tree

MOST_TERMS = 100_000


@dataclass
class Product:
    """`scale` times powers of variables and of primitive polynomials with a positive leading coefficient."""

    scale: Any
    powers: dict[PolyElement, int] = field(default_factory=dict)

    @classmethod
    def of(cls, p: PolyElement) -> "Product":
        if not p:
            return cls(QQ(0))
        lowest = p.tail_degrees()
        scale = p.content() * (1 if p.LC > 0 else -1)
        rest = p.new({p.ring.monomial_ldiv(m, lowest): c / scale for m, c in p.items()})
        powers = {x: e for x, e in zip(p.ring.gens, lowest, strict=True) if e}
        return cls(scale, powers if rest == 1 else powers | {rest: 1})

    def __mul__(self, other: "Product") -> "Product":
        powers = Counter(self.powers)
        powers.update(other.powers)
        return Product(self.scale * other.scale, {p: e for p, e in powers.items() if e and other.scale and self.scale})

    def __pow__(self, exponent: int) -> "Product":
        return Product(self.scale**exponent, {p: e * exponent for p, e in self.powers.items() if exponent})


def product(factors: Iterable[Product]) -> Product:
    return reduce(Product.__mul__, factors, Product(QQ(1)))


class Algebra:
    """Polynomial arithmetic in one ring, which stops when `clock` says so."""

    def __init__(self, names: tuple[str, ...], clock: Clock) -> None:
        self.ring = PolyRing([f"x{i}" for i in range(max(len(names), 1))], QQ)
        self.clock = clock
        self._trees: dict[Tree, Product] = {name: Product.of(self.ring.gens[i]) for i, name in enumerate(names)}
        self._powers: dict[tuple[PolyElement, int], PolyElement] = {}
        self._factors: dict[PolyElement, Product] = {}

    def read(self, tree: Tree) -> Product:
        if tree not in self._trees:
            self.clock.tick()
            match tree:
                case ("+", *terms):
                    value = self._add([term for term in map(self.read, terms) if term.scale])
                case ("*", *factors):
                    value = product(map(self.read, factors))
                case ("^", base, exponent):
                    value = self.read(base) ** exponent
                case _:
                    value = Product(QQ.dtype(tree))
            self._trees[tree] = value
        return self._trees[tree]

    def multiply(self, a: PolyElement, b: PolyElement) -> PolyElement:
        short, long = sorted((a, b), key=len)
        return self.total(long.mul_term(term) for term in short.items())

    def total(self, parts: Iterable[PolyElement]) -> PolyElement:
        terms: dict[tuple[int, ...], Any] = {}
        for part in parts:
            self.clock.tick()
            for monomial, c in part.items():
                terms[monomial] = terms.get(monomial, 0) + c
            if len(terms) > MOST_TERMS:
                raise GaveUp(f"it expands to more than {MOST_TERMS:,} terms")
        return self.ring.dtype({monomial: c for monomial, c in terms.items() if c})

    def power(self, p: PolyElement, exponent: int) -> PolyElement:
        if exponent < 2:
            return p if exponent else self.ring.one
        if (p, exponent) not in self._powers:
            half = exponent // 2
            self._powers[p, exponent] = self.multiply(self.power(p, half), self.power(p, exponent - half))
        return self._powers[p, exponent]

    def factor(self, p: PolyElement) -> Product:
        """`p` in factors, or as it stands if they are unlikely or take too long to find."""
        if p not in self._factors:
            self._factors[p] = Product.of(p)
            with contextlib.suppress(GaveUp):
                self._factors[p] = self.clock.share(0.25).watch(lambda: _factor(p))
        return self._factors[p]

    def _add(self, terms: list[Product]) -> Product:
        shared = {p: 0 for term in terms for p in term.powers}
        for p in shared:
            self.clock.tick()
            shared[p] = min(term.powers.get(p, 0) for term in terms)

        def expanded(term: Product) -> PolyElement:
            rest = [self.power(p, n) for p, e in shared.items() if (n := term.powers.get(p, 0) - e)]
            return reduce(self.multiply, sorted(rest, key=len), self.ring.ground_new(term.scale))

        return Product(QQ(1), shared) * Product.of(self.total(map(expanded, terms)))


def _factor(p: PolyElement) -> Product:
    """Factoring is quick in one variable. If `p` splits along no axis, any factors share no variable, and may stay."""
    used = [i for i, degree in enumerate(p.degrees()) if degree]
    base, line = [QQ(2 * i + 3) for i in range(p.ring.ngens)], PolyRing("x", QQ)
    lines = (line({(k,): value(c, base) for k, c in coefficients(p, i).items()}) for i in used if p.degree(i) > 1)
    if len(used) > 1 and len(p) > 12 and all([e for _, e in q.factor_list()[1]] == [1] for q in lines):
        return Product.of(p)
    scale, factors = p.set_ring(PolyRing([p.ring.symbols[i] for i in used], QQ)).factor_list()
    return product([Product(scale), *(Product.of(f.set_ring(p.ring)) ** e for f, e in factors)])


def terms_at(p: PolyElement, point: Sequence[Any]) -> Iterator[Any]:
    return (math.prod((x**e for x, e in zip(point, m, strict=False) if e), start=c) for m, c in p.items())


def value(p: PolyElement, point: Sequence[Any]) -> Any:
    return sum(terms_at(p, point), QQ(0))


def coefficients(p: PolyElement, index: int) -> dict[int, PolyElement]:
    """The coefficient of each power of variable `index` in `p`."""
    parts: dict[int, dict[tuple[int, ...], Any]] = {}
    for monomial, c in p.items():
        parts.setdefault(monomial[index], {})[(*monomial[:index], 0, *monomial[index + 1 :])] = c
    return {k: p.new(parts[k]) for k in sorted(parts)}
