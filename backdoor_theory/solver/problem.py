"""A question put to Theorem 1: its checked parameters, and the choices that hold for all of its points."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from backdoor_theory.arithmetic import Array, as_given, floats, is_precise, like, precise, precision
from backdoor_theory.errors import InputError
from backdoor_theory.losses.loss import Loss
from backdoor_theory.model.geometry import Geometry
from backdoor_theory.model.spectrum import Spectrum
from backdoor_theory.solver.equations import Fields, Setting, System
from backdoor_theory.solver.newton import Root, newton
from backdoor_theory.solver.starts import find
from backdoor_theory.validation import numbers, require, whole

MAX_DIGITS = 1000
MAX_NODES = 10_000
MAX_POINTS = 20_000_000
MAX_ALPHA = 1e100


class Parameters(NamedTuple):
    """Arrays that broadcast against each other: doubles, or with ``digits=`` the numbers as they were given."""

    n: Any
    lam: Any
    phi: Any
    alpha: Any
    positive: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(*(a.shape for a in self))

    def map(self, function: Callable[[Array], Array]) -> "Parameters":
        return Parameters(*map(function, self))

    def flat(self, index: Any = slice(None)) -> "Parameters":
        shape = self.shape
        return self.map(lambda a: np.broadcast_to(a, shape).reshape(-1)[index])

    def name(self, index: int, indexed: bool = True) -> str:
        """A point, for a message."""
        point = self.flat([index]).map(floats)
        values = ", ".join(f"{name}={getattr(point, name)[0]:.6g}" for name in ("n", "lam", "phi", "alpha"))
        place = ", ".join(map(str, np.unravel_index(index, self.shape)))
        return f"{values} (index {place})" if indexed and self.shape else values


@dataclass(frozen=True)
class Problem:
    """`benign` drops the poisoned samples at α = ∞ whatever the loss, as eq 4 does."""

    geometry: Geometry
    loss: Loss
    intercept: bool
    hermite: int | None
    digits: int | None
    closed_form: bool
    benign: bool = False

    def spectrum(self, model: Array) -> Spectrum:
        return self.geometry.precise_spectrum(bool(self.digits)) if is_precise(model) else self.geometry.spectrum

    def system(self, model: Array, pinned: bool = False) -> System:
        return System(self.spectrum(model), self.loss, self.intercept, pinned, self.hermite)

    def inverse_n(self, n: Array) -> Array:
        sample = self.geometry.sample
        if sample and self.geometry.spectrum.saturated:  # its two class means cost it two rows
            n = np.where((n > sample.freedom) & (n <= sum(sample)), like(n, sample.freedom), n)
        return np.asarray(1 / n, n.dtype)

    def setting(self, p: Parameters, wrt: str | None = None) -> Setting:
        """For flat parameters in working numbers. α counts as 0 where it cannot matter, since it might overflow."""
        limit = p.alpha == np.inf
        idle = limit if wrt == "phi" else limit | (p.phi == 0)
        zero, weight = 0 * p.phi, 1 - (limit & (self.benign or self.loss.decreasing))
        return Setting(self.inverse_n(p.n), p.lam, p.phi, np.where(idle, zero, p.alpha), p.positive, weight, zero)

    def polish(self, p: Parameters, fields: Array, pinned: Array, wrt: str | None = None) -> Root:
        """The roots next to `fields`, in their precision."""
        setting, root = self.setting(p, wrt), Root.blank(len(pinned), fields.dtype, wrt)
        for limit in np.unique(pinned):
            index = np.flatnonzero(pinned == limit)
            system, part, start = self.system(fields, limit), setting.take(index), fields[:, index]
            if limit or is_precise(fields):
                root.put(index, newton(system, part, system.state(Fields(*start), part), True, wrt))
            else:
                root.put(index, find(system, part, start, wrt))
        return root


def pose(
    geometry: Geometry,
    loss: str | Loss,
    given: Parameters,
    intercept: bool,
    digits: int | None,
    quadrature: str = "adaptive",
    nodes: int | None = None,
    closed_form: bool = True,
) -> tuple[Problem, Parameters]:
    """Check the arguments that `solve`, `benign` and `peak` share."""
    if not isinstance(geometry, Geometry):
        raise InputError(f"geometry must be a Geometry, such as Geometry.isotropic(1000); got {repr(geometry)[:60]}")
    loss = Loss.of(loss)
    if not isinstance(intercept, bool | np.bool_):
        raise InputError(f"intercept must be True or False; got {intercept!r}")
    if quadrature not in ("adaptive", "gauss-hermite"):
        raise InputError(f"quadrature must be 'adaptive' or 'gauss-hermite'; got {quadrature!r}")
    if nodes is not None and quadrature == "adaptive":
        raise InputError("nodes needs quadrature='gauss-hermite'; the adaptive rule chooses its own")
    hermite = whole("nodes", 100 if nodes is None else nodes, 1, MAX_NODES) if quadrature == "gauss-hermite" else None
    digits = None if digits is None else whole("digits", digits, 1, MAX_DIGITS)
    closed_form = closed_form and loss.lines == Loss.of("squared").lines and not intercept and not hermite
    given = given._replace(positive=geometry.positive if given.positive is None else given.positive)
    problem, p = Problem(geometry, loss, bool(intercept), hermite, digits, closed_form), _rounded(given)
    _check_ranges(p, intercept)
    if not digits:
        return problem, p
    with precision(digits + 30):  # a number can round into its range
        _check_ranges(given.map(precise), intercept)
    return problem, given.map(as_given)


def _rounded(given: Parameters) -> Parameters:
    p = Parameters(*(numbers(name, a, infinite=name in ("n", "alpha")).copy() for name, a in given._asdict().items()))
    try:
        points = np.prod(p.shape, dtype=float)
    except ValueError:
        shapes = ", ".join(f"{name} {a.shape}" for name, a in p._asdict().items() if a.ndim)
        raise InputError(f"the shapes of {shapes} do not broadcast; for a grid, pass one as a column") from None
    if not 0 < points <= MAX_POINTS:
        raise InputError(f"n, lam, phi and alpha must give from 1 to {MAX_POINTS:,} points; got {points:,.0f}")
    return p


def _check_ranges(p: Parameters, intercept: bool) -> None:
    require("n", p.n, lambda a: a > 0, "positive")
    require("lam", p.lam, lambda a: a > 0, "positive")
    require("alpha", p.alpha, lambda a: a >= 0, "at least 0")
    require("alpha", p.alpha, lambda a: (a <= MAX_ALPHA) | (a == np.inf), f"at most {MAX_ALPHA:g}, or inf")
    require("positive", p.positive, lambda a: (a > 0) & (a < 1), "between 0 and 1")
    require("phi", p.phi, lambda a: a >= 0, "at least 0")
    share = "the share of class −1" + (f", {1 - float(p.positive.item()):g}" if p.positive.size == 1 else "")
    if intercept:
        require("phi", p.phi, lambda a: a + p.positive < 1, f"below {share}, when there is an intercept")
    else:
        require("phi", p.phi, lambda a: a + p.positive <= 1, f"at most {share}")
