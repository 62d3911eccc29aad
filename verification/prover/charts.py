"""Coordinates, called charts, in which each variable ranges freely over the real, non-negative or positive numbers.

A hypothesis h > 0 is built into a chart by making h a variable. With t > 0, α > 1 is built in by α = 1 + t,
and 0 < φ < 1/2 by φ = 1/(2 + 2t). A polynomial with positive coefficients then has an evident sign.
"""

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
        """What is known about the sign of the monomial with these exponents."""
        used = [(kind, e) for kind, e in zip(self.kinds, exponents, strict=False) if e]
        return min((kind if e % 2 else max(kind, Kind.NONNEGATIVE) for kind, e in used), default=Kind.POSITIVE)

    def visibly(self, p: PolyElement) -> Kind:
        """What the signs of the coefficients alone say about `p`."""
        kinds = {self.monomial(m) if c > 0 else Kind.REAL for m, c in p.items()}
        return Kind.REAL if Kind.REAL in kinds else max(kinds, default=Kind.NONNEGATIVE)

    def tree(self, p: PolyElement) -> Tree:
        return plus(*(times(str(c), *map(power, self.names, m)) for m, c in p.terms()))

    def substitution(self, h: PolyElement, kind: Kind, tree: Tree) -> "Substitution | None":
        """A change of one variable after which `h`, written `tree`, is of this kind throughout the chart.

        It needs a variable x in which h = slope·x + rest is linear. A new variable t takes the place of x.
        """
        for i, slope, rest in _linear_parts(h):
            t, old_kind = h.ring.gens[i], self.kinds[i]
            rises, falls = self.visibly(slope) is Kind.POSITIVE, self.visibly(-slope) is Kind.POSITIVE
            # Let t = h, so that x = (t − rest)/slope. This must not lose what is known about the sign of x.
            implied = max(kind, self.visibly(-rest)) if self.visibly(-rest) else Kind.REAL
            if rises and implied >= old_kind:
                return self._substitution(i, kind, t - rest, slope, tree)
            if falls and old_kind is Kind.REAL:
                return self._substitution(i, kind, rest - t, -slope, tree)
            if falls and self.visibly(rest) is Kind.POSITIVE:
                # Here h and −slope·x add up to `rest`. Let t be their ratio, with a positive one as the divisor.
                other, bottom = self.tree(-slope * t), -slope * (1 + t)
                if old_kind is Kind.POSITIVE:
                    return self._substitution(i, kind, rest, bottom, times(tree, power(other, -1)))
                if kind is Kind.POSITIVE:
                    return self._substitution(i, old_kind, rest * t, bottom, times(other, power(tree, -1)))
        return None

    def solution(self, h: PolyElement, tree: Tree) -> "Substitution | None":
        """A way to eliminate a variable by the equality `h` = 0, where `h` is written `tree`."""
        for i, slope, rest in _linear_parts(h):
            for sign in (1, -1):
                if self.visibly(sign * slope) is Kind.POSITIVE:
                    zero = times(str(sign), tree, power(self.tree(sign * slope), -1))
                    return Substitution(i, -sign * rest, sign * slope, zero, self, self.names[i])
        return None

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
        """`f` in the new chart."""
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


def _linear_parts(h: PolyElement) -> Iterator[tuple[int, PolyElement, PolyElement]]:
    """For each variable x in which h = slope·x + rest is linear: its index, the slope and the rest."""
    for i, degree in enumerate(h.degrees()):
        if degree == 1:
            parts = coefficients(h, i)
            yield i, parts[1], parts.get(0, h.ring.zero)


def plus(*terms: Tree) -> Tree:
    kept = [term for term in terms if term != "0"]
    return ("+", *kept) if len(kept) > 1 else kept[0] if kept else "0"


def times(*factors: Tree) -> Tree:
    kept = [factor for factor in factors if factor != "1"]
    return "0" if "0" in kept else ("*", *kept) if len(kept) > 1 else kept[0] if kept else "1"


def power(base: Tree, exponent: int) -> Tree:
    return "1" if exponent == 0 or base == "1" else base if exponent == 1 else ("^", base, exponent)
