"""Coordinates in which the domain is an orthant. Each hypothesis is built in by making its slack a variable."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from sympy.polys.domains import QQ
from sympy.polys.rings import PolyElement

from verification.checker.trees import Tree
from verification.prover.products import Algebra, Product, coefficients, product, value


class Kind(IntEnum):
    """What is known about a sign. Each kind says more than the one before."""

    REAL = 0
    NONNEGATIVE = 1
    POSITIVE = 2

    @classmethod
    def of(cls, signs: set[int]) -> "Kind":
        return cls.REAL if -1 in signs else cls.NONNEGATIVE if 0 in signs else cls.POSITIVE

    @property
    def signs(self) -> set[int]:
        return set(range(self - 1, 2))


@dataclass(frozen=True)
class Chart:
    """The name and the kind of each variable of the ring, and how many substitutions led here."""

    names: tuple[str, ...]
    kinds: tuple[Kind, ...]
    depth: int = 0

    def monomial(self, exponents: Sequence[int]) -> Kind:
        used = [(kind, e) for kind, e in zip(self.kinds, exponents, strict=False) if e]
        return min((kind if e % 2 else max(kind, Kind.NONNEGATIVE) for kind, e in used), default=Kind.POSITIVE)

    def visibly(self, p: PolyElement) -> Kind:
        """What the signs of the coefficients alone say about `p`."""
        kinds = {self.monomial(m) if c > 0 else Kind.REAL for m, c in p.items()}
        return Kind.REAL if Kind.REAL in kinds else max(kinds, default=Kind.NONNEGATIVE)

    def tree(self, p: PolyElement) -> Tree:
        return plus(*(times(str(c), *map(power, self.names, m)) for m, c in p.terms()))

    def substitution(self, h: PolyElement, kind: Kind, tree: Tree) -> "Substitution | None":
        """A change of one variable that builds in that `h`, written `tree`, is of this kind."""
        for i in (i for i, degree in enumerate(h.degrees()) if degree == 1):
            parts, t, old = coefficients(h, i), h.ring.gens[i], self.kinds[i]
            slope, rest = parts[1], parts.get(0, h.ring.zero)
            bound = self.visibly(-rest)
            if self.visibly(slope) is Kind.POSITIVE and (old is Kind.REAL or (bound and max(bound, kind) >= old)):
                return self._substitution(i, kind, t - rest, slope, tree)
            if self.visibly(-slope) is not Kind.POSITIVE:
                continue
            if old is Kind.REAL:
                return self._substitution(i, kind, rest - t, -slope, tree)
            # The variable lies between 0 and a bound, so take the ratio of its distances from the two.
            part, bottom = self.tree(-slope * t), -slope * (1 + t)
            if self.visibly(rest) is Kind.POSITIVE and old is Kind.POSITIVE:
                return self._substitution(i, kind, rest, bottom, times(tree, power(part, -1)))
            if self.visibly(rest) is Kind.POSITIVE and kind is Kind.POSITIVE:
                return self._substitution(i, old, rest * t, bottom, times(part, power(tree, -1)))
        return None

    def solutions(self, h: PolyElement, tree: Tree) -> "Iterator[Substitution]":
        """The ways to eliminate a variable by the equality `h` = 0, where `h` is written `tree`."""
        for i in (i for i, degree in enumerate(h.degrees()) if degree == 1):
            parts = coefficients(h, i)
            for flip in (1, -1):
                top, bottom = -flip * parts.get(0, h.ring.zero), flip * parts[1]
                if self.visibly(bottom) is Kind.POSITIVE:
                    zero = times(str(flip), tree, power(self.tree(bottom), -1))
                    yield Substitution(i, top, bottom, zero, self, self.names[i])

    def _substitution(self, i: int, kind: Kind, top: PolyElement, bottom: PolyElement, tree: Tree) -> "Substitution":
        names = (*self.names[:i], f"#{self.depth + 1}", *self.names[i + 1 :])
        chart = Chart(names, (*self.kinds[:i], kind, *self.kinds[i + 1 :]), self.depth + 1)
        return Substitution(i, top, bottom, tree, chart, self.names[i])


@dataclass(frozen=True)
class Substitution:
    """Variable `index`, which was called `old`, is `top` / `bottom` in `chart`.

    If `chart` has a new variable in its place, `definition` gives that in the old ones. If an equality has eliminated
    it, `definition` is a proof that `old` − `top` / `bottom` is zero.
    """

    index: int
    top: PolyElement
    bottom: PolyElement
    definition: Tree
    chart: Chart
    old: str

    @property
    def inverse(self) -> Tree:
        return times(self.chart.tree(self.top), power(self.chart.tree(self.bottom), -1))

    @property
    def as_step(self) -> Tree:
        """The step of a certificate that makes this substitution for the whole proof."""
        new = self.chart.names[self.index]
        if new == self.old:
            return ("solve", self.old, self.inverse, self.definition)
        return ("change", self.old, new, self.definition, self.inverse)

    def apply(self, f: Product, algebra: Algebra) -> Product:
        return product([Product(f.scale), *(self._apply(p, algebra) ** e for p, e in f.powers.items())])

    def _apply(self, p: PolyElement, algebra: Algebra) -> Product:
        parts = coefficients(p, self.index)
        if not (degree := max(parts)):
            return Product(QQ(1), {p: 1})
        top = algebra.total(
            algebra.multiply(c, algebra.multiply(algebra.power(self.top, k), algebra.power(self.bottom, degree - k)))
            for k, c in parts.items()
        )
        return Product.of(top) * Product.of(self.bottom) ** -degree

    def bind(self, proof: Tree) -> Tree:
        """A proof in the new chart, as one in the old."""
        return ("let", self.chart.names[self.index], self.definition, proof)

    def undo(self, point: list[Any]) -> list[Any]:
        """The old coordinates of a point of the new chart."""
        return [*point[: self.index], value(self.top, point) / value(self.bottom, point), *point[self.index + 1 :]]


def plus(*terms: Tree) -> Tree:
    kept = [term for term in terms if term != "0"]
    return ("+", *kept) if len(kept) > 1 else kept[0] if kept else "0"


def times(*factors: Tree) -> Tree:
    kept = [factor for factor in factors if factor != "1"]
    return "0" if "0" in kept else ("*", *kept) if len(kept) > 1 else kept[0] if kept else "1"


def power(base: Tree, exponent: int) -> Tree:
    return "1" if exponent == 0 or base == "1" else base if exponent == 1 else ("^", base, exponent)
