"""Writes a polynomial as a sum of squares, each times a monomial that is not negative, and multiples of hypotheses.

A semidefinite program finds Gram matrices in floating point. They are rounded, corrected to fit exactly, and factored
in rationals. Where the polynomial has zeros the matrices are singular, and rounding would spoil them. The program is
then solved again on their ranges.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from sympy.polys.domains import QQ
from sympy.polys.matrices import DomainMatrix
from sympy.polys.rings import PolyElement

from verification.checker.trees import Tree
from verification.prover.charts import Chart, Kind, plus, power, times
from verification.prover.clock import Clock, GaveUp
from verification.prover.landscape import Landscape
from verification.prover.products import Algebra

Squares = list[tuple[PolyElement, PolyElement]]  # weights and roots
Given = Sequence[tuple[PolyElement, Tree]]  # polynomials that are not negative by hypothesis, with their proofs
Exponents = tuple[int, ...]
System = dict[int, dict[int, Any]]  # the sparse rows of linear equations by their pivots, with the right side last

#: The most lattice points to consider, rows of one Gram matrix, and entries of all the matrices together.
MOST_POINTS, MOST_BASIS, MOST_ENTRIES = 100_000, 40, 2500
ZERO_EIGENVALUE = 1e-6  # an eigenvalue of a Gram matrix below this is taken for zero


@dataclass
class Block:
    """Stands for `weight` · b'Xb, with b the `basis` and X a positive semidefinite matrix to be found."""

    weight: PolyElement
    basis: list[PolyElement]

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return [(i, j) for j in range(len(self.basis)) for i in range(j + 1)]


def sum_of_squares(p: PolyElement, chart: Chart, goal: Kind, algebra: Algebra, given: Given = ()) -> Tree | None:
    clock = algebra.clock.share(0.5)
    try:
        return _search(p, chart, goal, clock, given)
    except GaveUp:
        return None


def _search(p: PolyElement, chart: Chart, goal: Kind, clock: Clock, given: Given) -> Tree | None:
    # Rescale the variables by powers of two, so that the coefficients are of one size.
    landscape = Landscape(p, chart)
    design = np.column_stack([np.ones(len(p)), landscape.exponents]) * math.log(2)
    level, *twos = (QQ(2) ** int(k) for k in np.linalg.lstsq(design, -landscape.logs)[0].round())

    def rescaled(q: PolyElement, direction: int) -> PolyElement:
        return q.new(
            {m: c * math.prod(t ** (e * direction) for t, e in zip(twos, m, strict=True)) for m, c in q.items()}
        )

    def proof_of(weight: PolyElement) -> Tree:
        multiples = (times(str(weight.LC / q.LC), tree) for q, tree in given if weight * abs(q.LC / weight.LC) == q)
        return next(multiples, None) or chart.tree(weight)

    support = p.ring.from_dict({m: 1 for q in (p, *(q for q, _ in given)) for m in q})
    target, blocks = rescaled(p, 1) * level, _blocks(support, chart)
    if not blocks or not all(QQ(1, 10**12) < abs(c) < 10**12 for c in target.values()):
        return None
    blocks += [Block(rescaled(q, 1), [p.ring.one]) for q, _ in given]
    # Plain squares alone make a smaller and better conditioned problem, so they are tried first.
    plain = [block for block in blocks if block.weight == 1 and len(blocks) > 1]
    for squares in itertools.chain(_decompositions(target, plain, clock), _decompositions(target, blocks, clock)):
        squares = [(rescaled(weight, -1) * (1 / level), rescaled(root, -1)) for weight, root in squares]
        if goal < Kind.POSITIVE or any(len(r) == 1 and chart.visibly(w * r**2) >= goal for w, r in squares):
            return plus(*(times(proof_of(weight), power(chart.tree(root), 2)) for weight, root in squares))
    return None


def _decompositions(target: PolyElement, blocks: list[Block], clock: Clock) -> Iterator[Squares]:
    """Exact sums of squares for `target`: from roundings of one solution, and then from smaller blocks."""
    system = _equations(target, blocks, clock) if blocks else None
    if system is None or (entries := _solve(system, blocks, clock)) is None:
        return
    yield from filter(None, (_factor(blocks, _fit(system, entries, digits), clock) for digits in (2, 5, 8, 11)))
    smaller = list(_ranges(blocks, entries))
    if sum(len(block.basis) for block in smaller) < sum(len(block.basis) for block in blocks):
        yield from _decompositions(target, smaller, clock)


def _blocks(p: PolyElement, chart: Chart) -> list[Block]:
    """One block for each parity of exponents, such as x·(squares). There are none if the program would be too large."""
    groups = defaultdict(list)
    for exponents in _newton_polytope(p, chart):
        groups[tuple(e % 2 for e in exponents)].append(exponents)
    sizes = [len(group) for group in groups.values()]
    if max(sizes, default=0) > MOST_BASIS or sum(math.comb(size + 1, 2) for size in sizes) > MOST_ENTRIES:
        return []
    blocks = []
    for parity, group in groups.items():
        # Positive monomials are factored last, where their squares show that the sum is never zero.
        roots = [p.ring({tuple(e // 2 for e in m): 1}) for m in sorted(group, key=chart.monomial)]
        blocks.append(Block(p.ring({parity: 1}), roots))
    return blocks


def _newton_polytope(p: PolyElement, chart: Chart) -> list[Exponents]:
    """The monomials that are not negative and lie in the convex hull of those of `p`, as tested along many lines."""
    support = np.array(list(p))
    steps = [2 if kind is Kind.REAL else 1 for kind in chart.kinds]
    sides = [range(low, high + 1, k) for low, high, k in zip(support.min(0), support.max(0), steps, strict=True)]
    points = np.array(list(itertools.product(*sides))) if math.prod(map(len, sides)) <= MOST_POINTS else support
    normals = np.linalg.svd(support - support[0], full_matrices=False)[2]
    for direction in np.vstack([normals, -normals, np.random.default_rng(0).integers(-2, 3, (300, len(steps)))]):
        points = points[points @ direction <= (support @ direction).max() + 1e-9]
    return list(map(tuple, points[~(points % steps).any(axis=1)].tolist()))


def _equations(target: PolyElement, blocks: list[Block], clock: Clock) -> System | None:
    """What the matrices' entries must satisfy to give `target`, in reduced echelon form. None if they cannot."""
    rows: dict[Exponents, dict[int, Any]] = defaultdict(dict)
    pairs = [(block, i, j) for block in blocks for i, j in block.pairs]
    for column, (block, i, j) in enumerate(pairs):
        clock.tick()
        for monomial, c in (block.weight * block.basis[i] * block.basis[j]).items():
            rows[monomial][column] = c if i == j else 2 * c
    for monomial, c in target.items():
        rows[monomial][len(pairs)] = c
    exact = DomainMatrix(dict(enumerate(rows.values())), (len(rows), len(pairs) + 1), QQ)
    reduced, pivots = clock.watch(lambda: exact.rref(method="GJ"))
    return None if len(pairs) in pivots else {min(row): row for row in reduced.to_dod().values()}


def _solve(system: System, blocks: list[Block], clock: Clock) -> np.ndarray | None:
    """The entries of positive semidefinite matrices of the highest rank that satisfy `system`, in floating point."""
    import clarabel
    from scipy import sparse

    pairs = [pair for block in blocks for pair in block.pairs]
    size = len(pairs)
    dense = np.zeros((len(system), size + 1))
    for k, row in enumerate(system.values()):
        largest = max(map(abs, row.values()))
        dense[k, list(row)] = [float(c / largest) for c in row.values()]
    packing = sparse.diags([-1 if i == j else -math.sqrt(2) for i, j in pairs], dtype=float)
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_threads, settings.time_limit = False, 1, max(clock.left, 0)
    settings.tol_feas = settings.tol_gap_abs = settings.tol_gap_rel = 1e-12
    solver = clarabel.DefaultSolver(
        sparse.csc_matrix((size, size)),
        np.zeros(size),
        sparse.vstack([sparse.csc_matrix(dense[:, :-1]), packing], format="csc"),
        np.concatenate([dense[:, -1], np.zeros(size)]),
        [clarabel.ZeroConeT(len(system)), *(clarabel.PSDTriangleConeT(len(block.basis)) for block in blocks)],
        settings,
    )
    try:
        entries = np.array(solver.solve().x)
    except BaseException as error:
        if type(error).__name__ == "PanicException":  # how clarabel reports a breakdown; the class cannot be imported
            return None
        raise
    solved = np.all(abs(entries) < 1e30) and abs(dense[:, :-1] @ entries - dense[:, -1]).max() < 1e-5
    return entries if solved else None


def _fit(system: System, entries: np.ndarray, digits: int) -> list[Any]:
    """Round the free entries, and solve for the others."""
    exact = [QQ(round(x * 10**digits), 10**digits) for x in entries.tolist()] + [QQ(-1)]
    for pivot, row in system.items():
        exact[pivot] -= sum(c * exact[column] for column, c in row.items())
    return exact[:-1]


def _matrices(blocks: list[Block], entries: Any, dtype: type) -> Iterator[tuple[Block, np.ndarray]]:
    stream = iter(entries)
    for block in blocks:
        gram: np.ndarray = np.zeros((len(block.basis),) * 2, dtype)
        for i, j in block.pairs:
            gram[i, j] = gram[j, i] = next(stream)
        yield block, gram


def _factor(blocks: list[Block], entries: list[Any], clock: Clock) -> Squares:
    """Weights and roots of the squares, by exact elimination. It is empty if a matrix is not semidefinite."""
    squares = []
    for block, gram in _matrices(blocks, entries, object):
        for k in range(len(gram)):
            clock.tick()
            row, pivot = gram[k].copy(), gram[k, k]
            if pivot > 0:
                squares.append(
                    (block.weight * pivot, sum(b * (c / pivot) for b, c in zip(block.basis, row, strict=True)))
                )
                gram -= np.outer(row, row / pivot)
            elif row.any():
                return []
    return squares


def _ranges(blocks: list[Block], entries: np.ndarray) -> Iterator[Block]:
    """Each block cut down to the range of its matrix, guessed as a rational subspace."""
    from scipy.linalg import qr

    for block, gram in _matrices(blocks, entries, float):
        sizes, axes = np.linalg.eigh(gram)
        span = axes[:, sizes > ZERO_EIGENVALUE].T
        if len(span):
            echelon = np.linalg.solve(span[:, np.sort(qr(span, pivoting=True)[2][: len(span)])], span)
            basis = [sum(b * _guess(c) for b, c in zip(block.basis, row, strict=True)) for row in echelon.tolist()]
            yield Block(block.weight, sorted(basis, key=len, reverse=True))


def _guess(x: float) -> Any:
    """The first fraction, by the length of its denominator, that is too near to `x` to be chance."""
    for most in (1, 4, 16, 64, 256, 1024, 4096):
        near = Fraction(x).limit_denominator(most)
        if abs(near - x) < min(1e-3, 0.05 / near.denominator**2):
            break
    return QQ(near.numerator, near.denominator)
