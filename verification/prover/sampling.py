"""Tries a statement at many points of a chart at once, in floating point, and proposes those where it seems to fail."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray
from sympy.polys.domains import QQ

from verification.checker.trees import SIGNS, Tree, number
from verification.prover.charts import Kind
from verification.prover.landscape import simplest
from verification.prover.regions import Region
from verification.statements import Statement

PROPOSED = 12  # of the failing points, this many are checked exactly
FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "sqrt": np.sqrt,
    "exp": np.exp,
    "Phi": lambda x: scipy.special.ndtr(x),  # scipy loads its parts on first use
    "pi": lambda _: np.pi,
}


def sampled(statement: Statement, region: Region, count: int, spread: float) -> Iterator[list[Any]]:
    """Those of `count` random points that fail, as rationals. The moderate ones, least hurt by rounding, are first.

    `spread` is the largest standard deviation of the logarithm of a coordinate.
    """
    rng, kinds = np.random.default_rng(0), np.array(region.chart.kinds)[:, None]
    shape = len(kinds), count
    logs = rng.normal(size=shape) * np.geomspace(0.5, spread, count)
    points = np.exp(logs) * np.where((kinds == Kind.REAL) & (rng.random(shape) < 0.5), -1, 1)
    points[(kinds < Kind.POSITIVE) & (rng.random(shape) < 0.1)] = 0
    with np.errstate(all="ignore"):
        failing = np.flatnonzero(_fails(statement, region, points))
    for k in failing[np.argsort(abs(logs[:, failing]).sum(axis=0))[:PROPOSED]]:
        yield from ([simplest(QQ(*x.as_integer_ratio()), digits) for x in points[:, k].tolist()] for digits in (2, 8))


def _fails(statement: Statement, region: Region, points: NDArray[np.float64]) -> NDArray[np.bool_]:
    meanings = {step.old: step.inverse for step in region.steps}
    meanings |= {name: (function, argument) for name, function, argument in statement.get("definitions", ())}
    known = {name: x for name, x in zip(region.chart.names, points, strict=True) if name not in meanings}

    def at(tree: Tree) -> Any:
        if tree not in known:
            region.prover.algebra.clock.tick()
            match tree:
                case str():
                    known[tree] = at(meanings[tree]) if tree in meanings else _double(tree)
                case ("^", base, exponent):
                    known[tree] = at(base) ** exponent
                case ("+" | "*" as operator, *parts):
                    known[tree] = (sum if operator == "+" else math.prod)(map(at, parts))
                case (function, argument):
                    known[tree] = FUNCTIONS[function](at(argument))
        return known[tree]

    def has_sign(signs: set[int], left: Tree, right: Tree) -> NDArray[np.bool_]:
        return np.equal.outer(list(signs), np.sign(at(left) - at(right))).any(axis=0)

    # Rounding makes and breaks equalities, so they are left to the exact check.
    operator, left, right = statement["relation"]
    fails = np.ones(points.shape[1], bool) & has_sign({-1, 1} - SIGNS[operator], left, right)
    for operator, left, right in statement["given"]:
        fails &= operator == "==" or has_sign(SIGNS[operator], left, right)
    return fails


def _double(text: str) -> np.float64:
    x = number(text)
    return np.float64(x if abs(x) < 1e300 else math.nan)
