"""Removes square roots, Φ and exp from a question about a sign, one at a time.

With r = √R, the sign of a + b·r follows from those of a, b and the norm a² − b²R. That of Φ(a) − Φ(b) is the sign of
a − b. What is left is a rational function, for `Prover`.
"""

import math
from collections.abc import Callable, Iterator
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
        """a² − b²R, and what must be added to it to give a² − b²r². That is zero."""
        a, b = self.parts(p)[0], coefficients(p, self.index)[1]
        squares = Product.of(a) ** 2, -(Product.of(b) ** 2) * self.region.read(self.radicand)
        return self.region.prover.algebra.add(*squares), times("-1", power(self.region.chart.tree(b), 2), self.zero)


class Comparison(NamedTuple):
    """A polynomial that is `scale`·(`name` − B), which monotonicity ties to the `gap` between two arguments."""

    scale: Any
    name: str
    other: Tree  # B and its argument, as the checker reads them
    gap: Tree
    exact: bool = True  # whether B is the function's value at that argument, and not only near it


def comparisons(p: PolyElement, region: Region, definitions: Definitions, side: int) -> Iterator[Comparison]:
    """`p` as a comparison, if it is one. An argument that is rounded makes `p` harder to have the sign of `side`."""
    used = region.functions(p)
    slopes = [p.coeff(p.ring.gens[i]) for i in used]
    names, constant = [region.chart.names[i] for i in used], p.coeff(1)
    functions = {definitions[name][0] for name in names}
    if not (len(p) == len(used) + bool(constant) and all(slopes) and functions in ({"Phi"}, {"exp"})):
        return
    (function,), scale, name = functions, slopes[0], names[0]
    arguments = [definitions[name][1] for name in names]
    if slopes == [scale, -scale] and not constant:
        yield Comparison(scale, name, ("same", names[1]), minus(*arguments))
    if slopes == [scale, scale] and constant == -scale and function == "Phi":
        yield Comparison(scale, name, ("mirror", names[1]), plus(*arguments))
    if len(used) == 1 and TINY < (value := -constant / scale) < (1 - TINY if function == "Phi" else 1 / TINY):
        place = INVERSES[function](float(value)) * PLACES
        exact = value == (QQ(1, 2) if function == "Phi" else 1)
        b = QQ(round(place) + (0 if exact else side if scale > 0 else -side), PLACES)
        yield Comparison(scale, name, ("number", str(b), str(value)), minus(arguments[0], str(b)), exact)


def defined(region: Region, index: int, kind: Kind, definitions: Definitions) -> Region:
    """The region, once the function in place `index` is known to be defined and of this kind."""
    chart, algebra = region.chart, region.prover.algebra
    name, x = chart.names[index], algebra.ring.gens[index]
    region = replace(region, chart=replace(chart, kinds=(*chart.kinds[:index], kind, *chart.kinds[index + 1 :])))
    function, argument = definitions[name]
    if function == "Phi":
        return region.assume(Product.of(1 - x), {1}, f"@{name}")
    if function == "sqrt":  # the root of a perfect square can be solved for
        radicand = region.prover.split(region.read(argument), region.chart, Kind.POSITIVE, always=True)
        if not any(e % 2 for e in radicand.powers.values()):
            reduced = region.without_known_factors(algebra.add(Product.of(x**2), -radicand), f"@{name}")
            for step in region.chart.solutions(*reduced) if reduced else []:
                if step.index == index:
                    return region.substitute(step)
    return region
