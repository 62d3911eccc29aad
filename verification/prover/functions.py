"""Removes square roots, Φ and exp from a question about a sign, one at a time.

With r = √R, the sign of a + b·r follows from those of a, b and the norm a² − b²R. That of Φ(a) − Φ(b) is the sign of
a − b. What is left is a rational function, for `Prover`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any, NamedTuple

from sympy.polys.domains import QQ
from sympy.polys.rings import PolyElement

from verification.checker.trees import Tree, minus
from verification.prover.charts import Kind, plus, power, times
from verification.prover.products import Product, coefficients
from verification.prover.regions import Region

Definitions = dict[str, tuple[str, Tree]]  # the function and the argument of each name
INVERSES: dict[str, Callable[[float], float]] = {"Phi": NormalDist().inv_cdf, "exp": math.log}
PLACES = 10**9  # an inverse is rounded to a multiple of one over this
TINY = QQ(1, 10**7)  # nearer than this to the end of its range, a function is not inverted


@dataclass(frozen=True)
class Root:
    """The variable r = √`radicand` of a region's chart."""

    region: Region
    index: int
    radicand: Tree

    @classmethod
    def last_in(cls, p: PolyElement, region: Region, definitions: Definitions) -> "Root | None":
        """The root in `p` that was defined last, on which no other root in `p` depends."""
        for index in reversed(region.functions(p) if len(p) > 1 else []):
            function, argument = definitions[region.chart.names[index]]
            if function == "sqrt":
                return cls(region, index, argument)
        return None

    @property
    def zero(self) -> Tree:
        """The checker's name for r² − R."""
        return f"@{self.region.chart.names[self.index]}"

    def reduced(self, p: PolyElement) -> tuple[Product, Tree]:
        """`p` with R in place of r², and the multiple of r² − R that this takes away."""
        chart, radicand = self.region.chart, self.region.read(self.radicand)
        r, name = p.ring.gens[self.index], chart.names[self.index]
        written = minus(power(name, 2), self.zero)  # R, in a form that is visibly defined
        terms, multiples = [], []
        for k, c in coefficients(p, self.index).items():
            half, odd = divmod(k, 2)
            terms.append(Product.of(c * r**odd) * radicand**half)
            series = plus(*(times(power(name, 2 * j + odd), power(written, half - 1 - j)) for j in range(half)))
            multiples.append(times(chart.tree(c), series))
        return self.region.prover.algebra.add(*terms), times(plus(*multiples), self.zero)

    def parts(self, p: PolyElement) -> tuple[PolyElement, PolyElement]:
        """The a and the b·r of `p` = a + b·r."""
        a = coefficients(p, self.index).get(0, p.ring.zero)
        return a, p - a

    def norm(self, p: PolyElement) -> tuple[Product, Tree]:
        """The norm a² − b²R, and the multiple of r² − R that turns it into a² − b²r² when added."""
        a, b = self.parts(p)[0], coefficients(p, self.index)[1]
        squares = Product.of(a) ** 2, -(Product.of(b) ** 2) * self.region.read(self.radicand)
        return self.region.prover.algebra.add(*squares), times("-1", power(self.region.chart.tree(b), 2), self.zero)


class Comparison(NamedTuple):
    """A polynomial of the form `scale`·(F(a) − F(b)), where F is Φ or exp. It has the sign of `scale`·(a − b)."""

    scale: Any
    name: str  # that of F(a)
    other: Tree  # b and F(b), as the checker reads them
    gap: Tree  # a − b
    exact: bool = True  # False if F(b) is a number and b has been rounded


def as_comparison(p: PolyElement, region: Region, definitions: Definitions, side: int) -> Comparison | None:
    """`p` as a comparison, if it is one. An irrational b is rounded to the safe side for proving the sign `side`."""
    used = region.functions(p)
    names = [region.chart.names[i] for i in used]
    slopes, constant = [p.coeff(p.ring.gens[i]) for i in used], p.coeff(1)
    is_linear = all(slopes) and len(p) == len(used) + bool(constant)
    if not is_linear or {definitions[name][0] for name in names} not in ({"Phi"}, {"exp"}):
        return None
    scale, name = slopes[0], names[0]
    function, a = definitions[name]
    if slopes == [scale, -scale] and not constant:  # F(a) − F(b)
        return Comparison(scale, name, ("same", names[1]), minus(a, definitions[names[1]][1]))
    if slopes == [scale, scale] and constant == -scale and function == "Phi":  # Φ(a) + Φ(c) − 1 = Φ(a) − Φ(−c)
        return Comparison(scale, name, ("mirror", names[1]), plus(a, definitions[names[1]][1]))
    value, highest = -constant / scale, 1 - TINY if function == "Phi" else 1 / TINY
    if len(used) > 1 or not TINY < value < highest:
        return None
    exact = value == (QQ(1, 2) if function == "Phi" else 1)  # only then is b rational, namely 0
    nudge = 0 if exact else side if scale > 0 else -side
    b = str(QQ(round(INVERSES[function](float(value)) * PLACES) + nudge, PLACES))
    return Comparison(scale, name, ("number", b, str(value)), minus(a, b), exact)


def defined(region: Region, name: str, kind: Kind, definitions: Definitions) -> Region:
    """The region, once the function value `name` is known to be defined and of this kind."""
    chart, index = region.chart, region.chart.names.index(name)
    region = replace(region, chart=replace(chart, kinds=(*chart.kinds[:index], kind, *chart.kinds[index + 1 :])))
    if definitions[name][0] == "Phi":  # Φ is also below 1
        return region.assume(Product.of(1 - region.prover.algebra.ring.gens[index]), {1}, f"@{name}")
    return region
