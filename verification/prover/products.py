"""Rational functions kept as products of powers of polynomials, which needs no greatest common divisors."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from flint import fmpq, fmpq_mpoly, fmpq_mpoly_ctx
from sympy.polys.domains import QQ
from sympy.polys.rings import PolyElement, PolyRing

from verification.prover.clock import Clock, GaveUp

MOST_TERMS = 100_000
# FLINT cannot be interrupted, so it gets no larger jobs than these. It is not worth calling for the smallest products.
FLINT_PAIRS = range(200, 5_000_000)
MOST_FACTORED_TERMS, MOST_FACTORED_DEGREE = 20_000, 150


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

    def __neg__(self) -> "Product":
        return Product(-self.scale, self.powers)

    def __pow__(self, exponent: int) -> "Product":
        return Product(self.scale**exponent, {p: e * exponent for p, e in self.powers.items() if exponent})


def product(factors: Iterable[Product]) -> Product:
    return reduce(Product.__mul__, factors, Product(QQ(1)))


class Algebra:
    """Polynomial arithmetic in one ring, which stops when `clock` says so."""

    def __init__(self, size: int, clock: Clock) -> None:
        self.ring = PolyRing([f"x{i}" for i in range(max(size, 1))], QQ)
        self.clock = clock
        self._context = fmpq_mpoly_ctx.get(("x", self.ring.ngens), "lex")
        self._powers: dict[tuple[PolyElement, int], PolyElement] = {}
        self._factors: dict[PolyElement, Product] = {}

    def multiply(self, a: PolyElement, b: PolyElement) -> PolyElement:
        short, long = sorted((a, b), key=len)
        if len(short) > 2 and len(a) * len(b) in FLINT_PAIRS:
            return self._from_flint(self._to_flint(a) * self._to_flint(b))
        return self.total(long.mul_term(term) for term in short.items())

    def total(self, parts: Iterable[PolyElement]) -> PolyElement:
        terms: dict[tuple[int, ...], Any] = {}
        for part in parts:
            self.clock.tick()
            for monomial, c in part.items():
                terms[monomial] = terms.get(monomial, 0) + c
            _limit(len(terms))
        return self.ring.dtype({monomial: c for monomial, c in terms.items() if c})

    def power(self, p: PolyElement, exponent: int) -> PolyElement:
        if exponent < 2:
            return p if exponent else self.ring.one
        if (p, exponent) not in self._powers:
            half = exponent // 2
            self._powers[p, exponent] = self.multiply(self.power(p, half), self.power(p, exponent - half))
        return self._powers[p, exponent]

    def factor(self, p: PolyElement) -> Product:
        """`p` in factors, or as it stands if it is very large."""
        if len(p) > MOST_FACTORED_TERMS or max(p.degrees()) > MOST_FACTORED_DEGREE:
            return Product.of(p)
        if p not in self._factors:
            scale, factors = self._to_flint(p).factor()
            parts = [Product.of(self._from_flint(f)) ** int(e) for f, e in factors]
            self._factors[p] = product([Product(QQ(int(scale.p), int(scale.q))), *parts])
        return self._factors[p]

    def expand(self, f: Product) -> PolyElement:
        """`f` as one polynomial. It must have no negative power."""
        parts = sorted((self.power(p, e) for p, e in f.powers.items()), key=len)
        return reduce(self.multiply, parts, self.ring.ground_new(f.scale))

    def add(self, *terms: Product) -> Product:
        """The factors that the terms share are set aside, and what remains of each is expanded."""
        terms = tuple(term for term in terms if term.scale)
        shared = {p: 0 for term in terms for p in term.powers}
        for p in shared:
            self.clock.tick()
            shared[p] = min(term.powers.get(p, 0) for term in terms)
        common = Product(QQ(1), shared)
        return common * Product.of(self.total(self.expand(term * common**-1) for term in terms))

    def _to_flint(self, p: PolyElement) -> fmpq_mpoly:
        self.clock.tick()
        return self._context.from_dict({m: to_flint(c) for m, c in p.items()})

    def _from_flint(self, p: fmpq_mpoly) -> PolyElement:
        _limit(len(p))
        return self.ring.dtype({tuple(map(int, m)): QQ(int(c.p), int(c.q)) for m, c in p.terms()})


def to_flint(x: Any) -> fmpq:
    """sympy's rationals may be those of FLINT, of gmpy2 or its own."""
    return fmpq(int(x.numerator), int(x.denominator))


def _limit(terms: int) -> None:
    if terms > MOST_TERMS:
        raise GaveUp(f"it expands to more than {MOST_TERMS:,} terms")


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
