"""Looks for a counterexample to a conjecture among random models, for any loss."""

import inspect
import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

import backdoor_theory as bt
from backdoor_theory.validation import numbers, whole

Predicate = Callable[["bt.Solution"], Any]
Values = dict[str, Any]  # the arguments of `solve`, and the numbers that fix a geometry
Range = tuple[float, float]

CASES = ("isotropic", "eigenvector", "orthogonal", "general")  # each is a special case of the next
P = 1000
BATCH = 200  # the models that share one geometry
SPECIAL_SHARE = 0.1  # of the models, for each case that is narrower than the one asked for
POPULATION = 0.1  # the share of models with n = ∞, if no range is given for n
CONFIRMING_DIGITS = 60
RANGES: dict[str, Range] = {
    "n": (200, 100_000),
    "lam": (1e-4, 10),
    "phi": (0.002, 0.48),
    "alpha": (0.02, 100),
    "alpha_test": (0.1, 5),
    "mean_norm": (0.3, 5),
    "eigenvalues": (0.1, 10),
}
#: The six eigenvalues of a geometry: two that carry μ, two that carry v, and two that fill the other dimensions.
EIGENVALUES = ("mean_1", "mean_2", "trigger_1", "trigger_2", "bulk_1", "bulk_2")
UNIT_PAIRS = ((0.96, 0.28), (0.8, 0.6), (0.6, 0.8), (0.28, 0.96))


@dataclass(frozen=True, repr=False)
class Counterexample:
    """A model at which a predicate fails. It prints as the call that solves it."""

    geometry: "bt.Geometry"
    #: The other arguments of ``backdoor_theory.solve``.
    arguments: dict[str, Any]
    #: Whether the predicate also fails at 60 digits. It is False only if the predicate cannot take mpmath numbers.
    confirmed: bool
    _geometry_code: str = field(compare=False)

    def solve(self, **changes: Any) -> "bt.Solution":
        """``backdoor_theory.solve`` on this model. The `changes` add to its arguments, or replace them."""
        return bt.solve(self.geometry, **self.arguments | changes)

    def __repr__(self) -> str:
        shown = {name: "math.inf" if x == math.inf else repr(x) for name, x in self.arguments.items()}
        return f"bt.solve({self._geometry_code}, {', '.join(f'{name}={x}' for name, x in shown.items())})"


def falsify(
    predicate: Predicate,
    loss: Any = "logistic",
    *,
    case: str = "orthogonal",
    models: int = 30_000,
    rng: int | np.random.Generator = 0,
    **arguments: Any,
) -> Counterexample | None:
    """Try `predicate` on random models, and return a simple one at which it fails, or None. None is no proof.

    :param predicate: Takes a ``Solution`` of many models and returns an array of booleans, such as
        ``lambda s: s.derivative("h_v", "phi") > 0``. One that works only on single models is accepted, but is slow.
    :param case: "general", "orthogonal", "eigenvector" or "isotropic", as for the formulas.
    :param models: How many to try.
    :param arguments: Any argument of ``backdoor_theory.solve``, and also `mean_norm` and `eigenvalues`. A pair
        ``(low, high)`` is a range to draw from, and anything else is held fixed.
    :raises ConvergenceError: If most of the models cannot be solved.
    """
    if not callable(predicate):
        raise bt.InputError(f"predicate must be a function of a Solution, not {type(predicate).__name__}")
    if case not in CASES:
        raise bt.InputError(f"case must be one of {', '.join(CASES)}; got {case!r}")
    models, space = whole("models", models, 1, math.inf), _Space({"loss": loss} | arguments, rng)
    cases, unsolved = CASES[: CASES.index(case) + 1], 0
    for start in range(0, models, BATCH):
        # The special cases come first, so that a simple counterexample is found if there is one.
        stage = min(start // math.ceil(SPECIAL_SHARE * models), len(cases) - 1)
        values = space.draw(cases[stage] if SPECIAL_SHARE * models > BATCH else case, min(BATCH, models - start))
        solved, holds = _evaluate(predicate, values)
        unsolved += int(np.count_nonzero(~solved))
        for k in np.flatnonzero(solved & ~holds)[:1]:
            point = {name: x[k].item() if isinstance(x, np.ndarray) else x for name, x in values.items()}
            if found := _confirmed(predicate, point):
                return _confirmed(predicate, space.simplest(point, predicate)) or found
    if 2 * unsolved > models:
        raise bt.ConvergenceError(f"{unsolved:,} of {models:,} models could not be solved; narrow the ranges")
    if unsolved:
        logging.getLogger(__name__).warning("%d of %d models could not be solved, and were skipped", unsolved, models)
    return None


class _Space:
    """The models to draw from: a range for some of the numbers, and a fixed value for everything else."""

    def __init__(self, arguments: Values, rng: int | np.random.Generator) -> None:
        if taken := sorted(arguments.keys() & {"geometry", "digits", "errors"}):
            raise bt.InputError(f"falsify chooses {taken[0]} itself")
        if unknown := sorted(arguments.keys() - RANGES.keys() - inspect.signature(bt.solve).parameters.keys()):
            raise bt.InputError(f"falsify takes mean_norm, eigenvalues and the arguments of solve, not {unknown[0]!r}")
        replaced = {"n"} if "kappa" in arguments else set()
        replaced |= {"phi", "alpha"} if "mixture" in arguments else set()
        settings: Values = {name: x for name, x in RANGES.items() if name not in replaced} | arguments
        settings |= dict.fromkeys(EIGENVALUES, settings.pop("eigenvalues"))
        self.ranges = {name: _range(name, x) for name, x in settings.items() if _is_range(name, x)}
        self.fixed = {name: x for name, x in settings.items() if name not in self.ranges}
        self.population = "n" in self.ranges and "n" not in arguments
        self.unbalanced = "phi" in self.ranges and "phi" not in arguments and arguments.get("positive") is not None
        self.rng = np.random.default_rng(rng)

    def draw(self, case: str, count: int) -> Values:
        """One geometry of this case, and that many values of each other parameter."""
        values = self.fixed | {name: self._draw(*ends, count) for name, ends in self.ranges.items()}
        if self.population:
            values["n"][self.rng.random(count) < POPULATION] = math.inf
        if self.unbalanced:  # the default range of φ is for two equal classes, so shrink it to the smaller class
            positive = np.asarray(values["positive"], float)
            values["phi"] = (2 * np.minimum(positive, 1 - positive) * values["phi"]).round(6)
        values |= {name: values[name][0].item() for name in ("mean_norm", *EIGENVALUES) if name in self.ranges}
        if case == "isotropic":
            values |= dict.fromkeys(EIGENVALUES, self._nearest("bulk_1", 1))
        spread = case in ("orthogonal", "general")
        for name in ("mean_axes", "trigger_axes"):
            values[name] = UNIT_PAIRS[self.rng.integers(len(UNIT_PAIRS))] if spread else (1, 0)
        overlap = self._draw(0.03, 3, 2) * self.rng.choice([-1, 1], 2)
        return values | {"overlap": tuple(overlap.tolist()) if case == "general" else (0, 0)}

    def simplest(self, point: Values, predicate: Predicate) -> Values:
        """Replace each value by the simplest one at which the predicate still fails."""

        def fails(values: Values) -> bool:
            try:
                solved, holds = _evaluate(predicate, values)
            except bt.InputError:  # the simpler value does not go with the others
                return False
            return bool(solved & ~holds)

        for name in [*reversed(point)] * 2:
            others = (point | {name: x} for x in self._simpler(name, point[name]))
            point = next((other for other in others if other == point or fails(other)), point)
        return point

    def _simpler(self, name: str, x: Any) -> Iterator[Any]:
        if name.endswith("_axes"):
            yield from [(1, 0), (0, 1)]
        elif name == "overlap":
            yield from [(0, 0), (x[0], 0), (0, x[1]), tuple(int(np.sign(y)) for y in x)]
        elif name in self.ranges and 0 < x < math.inf:
            powers = sorted((10.0**k for k in range(-6, 7)), key=lambda power: abs(math.log(power / x)))
            low, high = self.ranges[name]
            yield from (y for y in (0, 1, *powers[:2], float(f"{x:.0e}")) if low <= y <= high)

    def _nearest(self, name: str, x: float) -> float:
        return min(max(x, self.ranges[name][0]), self.ranges[name][1]) if name in self.ranges else self.fixed[name]

    def _draw(self, low: float, high: float, count: int) -> NDArray[np.float64]:
        """Numbers of two digits, spread evenly in their logarithm unless the range reaches 0."""
        shares = self.rng.random(count)
        drawn = low * (high / low) ** shares if low > 0 else low + (high - low) * shares
        digits = 2 if high - low > 0.2 * abs(high) else 6
        return np.clip([float(f"{x:.{digits}g}") for x in drawn], low, high)


def _is_range(name: str, x: Any) -> bool:
    return isinstance(x, tuple | list | np.ndarray) and name != "mixture"


def _range(name: str, ends: Any) -> Range:
    array = numbers(name, ends)
    if array.shape != (2,) or not -math.inf < array[0] <= array[1] < math.inf:
        raise bt.InputError(f"{name} must be one value, or a finite range (low, high); got {ends!r}")
    return float(array[0]), float(array[1])


def _model(values: Values, confirmed: bool = False) -> Counterexample:
    """The geometry and the arguments of `solve` that these values stand for."""
    arguments: Values = {name: int(x) if isinstance(x, float) and x.is_integer() else x for name, x in values.items()}
    norm, mean_axes, trigger_axes, overlap = map(arguments.pop, ("mean_norm", "mean_axes", "trigger_axes", "overlap"))
    eigenvalues = [arguments.pop(name) for name in EIGENVALUES]
    mean, trigger = [round(norm * x, 12) for x in (*mean_axes, 0, 0)], [*overlap, *trigger_axes]
    rows = [(c, m, v, 1) for c, m, v in zip(eigenvalues, mean, trigger, strict=False) if m or v]
    if len(rows) == 2 and not any(overlap) and {*(row[0] for row in rows), *eigenvalues[4:]} == {1}:
        name, given = "isotropic", [P, norm]
    else:
        bulk = [(eigenvalues[4], 0, 0, P // 2), (eigenvalues[5], 0, 0, P // 2 - len(rows))]
        name, given = "from_spectrum", [list(column) for column in zip(*rows, *bulk, strict=True)]
    code = f"bt.Geometry.{name}({', '.join(map(repr, given))})"
    return Counterexample(getattr(bt.Geometry, name)(*given), arguments, confirmed, code)


def _evaluate(predicate: Predicate, values: Values) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Where the models have a solution, and where the predicate holds."""
    solution = _model(values).solve(errors="nan")
    solved = np.asarray(solution.converged)
    with np.errstate(all="ignore"):
        try:
            holds = np.asarray(predicate(solution))
        except (TypeError, ValueError):  # as `and`, `if` and the functions of `math` raise on arrays
            if not solution.shape:
                raise
            holds = np.asarray(True)
        if holds.shape != solution.shape and solution.shape:
            holds = np.array([not ok or predicate(solution[k]) for k, ok in enumerate(solved)])
    if holds.dtype != bool or holds.shape != solution.shape:
        raise bt.InputError(f"the predicate must return one boolean for each model, but returned {holds!r:.60}")
    return solved, holds


def _confirmed(predicate: Predicate, point: Values) -> Counterexample | None:
    """The counterexample at `point`, unless more digits show that rounding made the predicate fail."""
    try:
        holds = predicate(_model(point).solve(digits=CONFIRMING_DIGITS))
    except bt.ConvergenceError:
        return None
    except (TypeError, bt.InputError):
        return _model(point, confirmed=False)
    return None if holds else _model(point, confirmed=True)
