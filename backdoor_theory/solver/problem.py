"""The input of the solver: the parameters of each point, and the choices that hold for all points."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from backdoor_theory.arithmetic import Array, Values, floats, is_precise, like, precise
from backdoor_theory.losses.loss import Loss
from backdoor_theory.model.attacks import Attack
from backdoor_theory.model.geometry import Geometry
from backdoor_theory.model.mixture import Component
from backdoor_theory.solver import runner
from backdoor_theory.solver.graph import Graph, graph_of, parabola
from backdoor_theory.solver.workspace import INVERSE_N, Task

# The regime of a point is a sum of these. PINS: at α = ∞, the poisoned rows force h_v to 0. INTERPOLATES: at λ = 0,
# the model fits every row, so that τ vanishes with λ. MAX_MARGIN: that model is the max-margin classifier.
PINS, INTERPOLATES, MAX_MARGIN = 1, 2, 4
Regime = Array | int
NOWHERE = np.zeros((), bool)
#: As λ → 0 on separable data, this loss gives the max-margin classifier at unit margin.
UNIT_MARGIN = Loss.of("squared-hinge")


class Parameters(dict[str, Array]):
    """Arrays that broadcast against each other: doubles, or with ``digits=`` the numbers as they were given."""

    @property
    def shape(self) -> tuple[int, ...]:
        shapes = {a.shape for a in self.values()}
        return shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)

    def map(self, function: Callable[[Array], Array]) -> "Parameters":
        return Parameters({name: function(a) for name, a in self.items()})

    def having(self, **changes: Any) -> "Parameters":
        return Parameters(self | changes)

    def flat(self, index: Any = slice(None)) -> "Parameters":
        shape = self.shape
        return self.map(lambda a: np.broadcast_to(a, shape).reshape(-1)[index])

    def name(self, index: int, indexed: bool = True) -> str:
        """A point, for a message."""
        point, shown = self.flat([index]).map(floats), ("n", "kappa", "lam", "phi", "alpha")
        values = ", ".join(f"{name}={point[name][0]:.6g}" for name in shown if name in point)
        place = ", ".join(map(str, np.unravel_index(index, self.shape)))
        return f"{values} (index {place})" if indexed and self.shape else values


def entry_names(c: int, vectors: int) -> list[str]:
    """What the share, the scale and the coefficients of the mean of a user's component are called as parameters."""
    return [f"mixture[{c}].share", f"mixture[{c}].scale", *(f"mixture[{c}].mean[{i}]" for i in range(vectors))]


@dataclass(frozen=True)
class Problem:
    geometry: Geometry
    loss: Loss
    intercept: bool
    attack: Attack | None  # or else a user's mixture
    labels: tuple[int, ...]  # of the components
    digits: int | None = None
    closed_form: bool = False
    hermite: int | None = None
    benign: bool = False  # whether the poisoned rows are dropped at α = ∞ whatever the loss, as in eq 4

    @property
    def vectors(self) -> int:
        return len(self.geometry.vectors)

    def in_doubles(self) -> "Problem":
        return replace(self, digits=None) if self.digits else self

    def mixture(self, p: Mapping[str, Array]) -> list[Component]:
        """The components at the parameters `p`, which are in working numbers."""
        if self.attack is None:
            entries = ([p[name] for name in entry_names(c, self.vectors)] for c in range(len(self.labels)))
            return [
                Component(share, y, mean, scale) for y, (share, scale, *mean) in zip(self.labels, entries, strict=True)
            ]
        rows = self.attack.mixture(p["phi"], p["alpha"], p["positive"], p["lean"], p.get("label_noise"))
        unused = (0,) * (self.vectors - 2)
        return [replace(row, mean=(*row.mean, *unused)) for row in rows] if unused else rows

    def n(self, p: Mapping[str, Array]) -> Array:
        if "n" in p:
            return p["n"]
        with np.errstate(divide="ignore"):
            return self.geometry.p / p["kappa"]

    def inverse_n(self, p: Mapping[str, Array]) -> Array:
        return 1 / self.geometry.effective_n(self.n(p))

    def lam(self, p: Mapping[str, Array]) -> Array:
        """λ, with a stand-in for 0 that is too small to change any digit that is asked for."""
        return p["lam"] if everywhere(p["lam"] != 0) else np.where(p["lam"] == 0, self.least_lam(p["lam"]), p["lam"])

    def least_lam(self, model: Array) -> Array:
        eigenvalues, digits = self.geometry.eigenvalues, (self.digits or 0) * is_precise(model)
        return like(model, 10) ** -max(32, digits + 16) * eigenvalues.min(initial=1, where=eigenvalues > 0)

    def has_identical_rows(self, p: Parameters) -> Array:
        """Where a component of the mixture has a share, but no variance."""
        return sum((row.share > 0) & (row.scale == 0) for row in self.mixture(p)) > np.zeros(p.shape)

    def at_limit(self, p: Parameters) -> Array:
        """Where α = ∞."""
        return p["alpha"] == np.inf if self.attack else NOWHERE

    def finite_mixture(self, p: Parameters, limit: Array) -> list[Component]:
        """The mixture as the solver takes it, in which v has the coefficient 1 at the points `limit`."""
        return self.mixture(p if nowhere(limit) else p.having(alpha=np.where(limit, 1, p["alpha"])))

    def settings(self, p: Parameters, regime: Regime = 0) -> Array:
        """One row for each point."""
        first = [self.inverse_n(p), self.lam(p), regime & PINS, 0]
        return table(first + self._mixture_columns(p, self.at_limit(p)), p.shape, p["lam"])

    def directions(self, p: Parameters, wrt: str) -> Array:
        """The slopes of the settings along one parameter. The mixture is linear in each of its own."""
        model, limit = p["lam"], self.at_limit(p)
        low, high = (self._mixture_columns(p.having(**{wrt: like(model, end)}), limit) for end in (0, 1))
        slopes: list[Values] = [0, int(wrt == "lam"), 0, 0]
        if wrt in ("n", "kappa"):
            n = self.n(p)  # where another size stands for it, a small change of n changes nothing
            slope = -1 / n / n if wrt == "n" else 1 / like(model, self.geometry.p)
            slopes[INVERSE_N] = slope * (self.geometry.effective_n(n) == n)
        return table(slopes + [after - before for before, after in zip(low, high, strict=True)], p.shape, model)

    def _mixture_columns(self, p: Parameters, limit: Array) -> list[Values]:
        rows = self.finite_mixture(p, limit)
        shares = [row.share for row in rows]
        if (self.benign or self.loss.decreasing) and not nowhere(limit):
            shares[-1] = np.where(limit, 0, shares[-1])
        return [*shares, *(row.scale for row in rows), *(coefficient for row in rows for coefficient in row.mean)]

    def task(self, model: Array, loss: Loss) -> Task:
        """In numbers of the kind of `model`."""
        if is_precise(model):
            data, graphs = self.geometry.precise_summary(bool(self.digits)), _graphs(loss, self.hermite, model)
        else:
            data, graphs = self.geometry.summary, _graphs_in_doubles(loss, self.hermite)
        return Task(data, *graphs, self.intercept)

    def run(self, loop: Callable[..., None], tables: list[Array], regime: Regime, cost: float, **options: Any) -> None:
        """Run one of the solver's loops over the rows of `tables`, each with the loss of its regime."""
        labels, (limit, stand_in) = np.array(self.labels, float), ridgeless_loss(self.loss)
        if nowhere(replaced := np.asarray(regime & limit, bool)):
            return runner.run(loop, self.task(tables[0], self.loss), self.loss, labels, tables, cost, **options)
        for loss, rows in (self.loss, ~replaced.ravel()), (stand_in, replaced.ravel()):
            parts = [whole[rows] for whole in tables]
            runner.run(loop, self.task(tables[0], loss), loss, labels, parts, cost, **options)
            for whole, part in zip(tables, parts, strict=True):
                whole[rows] = part
        return None


@lru_cache(64)
def ridgeless_loss(loss: Loss) -> tuple[int, Loss]:
    """A regime in which a simpler loss gives the same model as `loss`, or 0 if there is none, and that simpler loss."""
    if loss.decreasing:
        return MAX_MARGIN, UNIT_MARGIN
    # Every loss that is least at margin 1 alone has the interpolator of the squared loss. Straight pieces need no help.
    before, at, after = loss.derivatives(1 + np.array([-1e-12, 0, 1e-12]))[0]
    return INTERPOLATES if before < at == 0 < after and not all(loss.lines) else 0, Loss.of("squared")


def table(columns: Sequence[Values], shape: tuple[int, ...], model: Values) -> Array:
    """A matrix in numbers of the kind of `model`, with a row for each point of `shape`."""
    if is_precise(model):
        columns = [precise(column) for column in columns]
    elif not shape:
        return np.array([columns], float)
    matrix = np.empty((*shape, len(columns)), object if is_precise(model) else float)
    for j, column in enumerate(columns):
        matrix[..., j] = column
    return matrix.reshape(-1, len(columns))


def everywhere(condition: object) -> bool:
    """Like ``np.all``, which takes microseconds even on one value."""
    return bool(condition.all() if isinstance(condition, np.ndarray) else condition)


def nowhere(condition: object) -> bool:
    return not (condition.any() if isinstance(condition, np.ndarray) else condition)


def _graphs(loss: Loss, hermite: int | None, model: Values = 0.0) -> tuple[Graph, Graph]:
    graph = graph_of(loss, model, hermite)
    return graph, parabola(loss, graph)


_graphs_in_doubles = lru_cache(64)(_graphs)
