"""Exact arithmetic on rational functions. Products stay unexpanded until they are added."""

import math
from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import reduce
from operator import or_

from verification.checker.trees import raised, require, sign

# A monomial is one integer, with WIDTH bits for the exponent of each variable, so that monomials multiply by adding.
WIDTH = 16
Polynomial = frozenset[tuple[int, int]]  # pairs of a monomial and its coefficient
Value = tuple[Fraction, dict[Polynomial, int]]  # a number times powers of polynomials


class Field:
    """The rational functions of `size` variables."""

    def __init__(self, size: int, tick: Callable[[], None]) -> None:
        self.tick = tick
        self.expanded: dict[tuple[Polynomial, int], Polynomial] = {}
        self.shifts = range(0, size * WIDTH, WIDTH)
        self.one: Polynomial = frozenset({(0, 1)})
        self.units = [frozenset({(1 << shift, 1)}) for shift in self.shifts]
        self.top_bits = sum(1 << (shift + WIDTH - 1) for shift in self.shifts)

    def variable(self, index: int) -> Value:
        return Fraction(1), {self.units[index]: 1}

    def same(self, a: Value, b: Value) -> bool:
        return self.total([a, (-b[0], b[1])])[0] == 0

    def power(self, base: Value, exponent: int) -> Value:
        return raised(base[0], exponent), {p: e * exponent for p, e in base[1].items()}

    def product(self, factors: Iterable[Value]) -> Value:
        scale, powers = Fraction(1), dict[Polynomial, int]()
        for number, parts in factors:
            scale *= number
            powers |= {p: powers.get(p, 0) + e for p, e in parts.items()}
        return scale, {p: e for p, e in powers.items() if e}

    def total(self, terms: Iterable[Value]) -> Value:
        """The factors that the terms share are set aside, and what remains of each is expanded."""
        terms = [term for term in terms if term[0]]
        shared = {p: min(powers.get(p, 0) for _, powers in terms) for p in {p for _, ps in terms for p in ps}}
        denominator = math.lcm(*(scale.denominator for scale, _ in terms))
        total: dict[int, int] = {}
        for scale, powers in terms:
            rest = [self._expand(p, n) for p, e in shared.items() if (n := powers.get(p, 0) - e)]
            weight = int(scale * denominator)
            for monomial, c in reduce(self._multiply, sorted(rest, key=len), self.one):
                total[monomial] = total.get(monomial, 0) + weight * c
        total = {monomial: c for monomial, c in total.items() if c}
        if not total:
            return Fraction(0), {}
        # Take out the common number and monomial, so that equal factors are recognised later.
        content = math.gcd(*total.values()) * sign(total[max(total)])
        lowest = [min((monomial >> shift) % 2**WIDTH for monomial in total) for shift in self.shifts]
        common = sum(e << shift for e, shift in zip(lowest, self.shifts, strict=True))
        primitive = frozenset((monomial - common, c // content) for monomial, c in total.items())
        for p, e in [*zip(self.units, lowest, strict=True), (primitive, 1)]:
            shared[p] = shared.get(p, 0) + e
        return Fraction(content, denominator), {p: e for p, e in shared.items() if e and p != self.one}

    def _expand(self, p: Polynomial, exponent: int) -> Polynomial:
        if exponent > 1 and (p, exponent) not in self.expanded:
            half = exponent // 2
            self.expanded[p, exponent] = self._multiply(self._expand(p, half), self._expand(p, exponent - half))
        return self.expanded.get((p, exponent), p)

    def _multiply(self, a: Polynomial, b: Polynomial) -> Polynomial:
        product: dict[int, int] = {}
        for m, c in a:
            self.tick()
            for n, d in b:
                product[m + n] = product.get(m + n, 0) + c * d
        # While the top bit of every exponent stays clear, no sum of two can carry into the next.
        require(not reduce(or_, product) & self.top_bits, "a degree is too large to check")
        return frozenset(product.items())
