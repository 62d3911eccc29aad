"""Checks the arguments that `solve`, `peak` and the inverse questions share."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from backdoor_theory.arithmetic import as_given, precise, precision
from backdoor_theory.errors import InputError
from backdoor_theory.losses.loss import Loss
from backdoor_theory.model.attacks import Attack
from backdoor_theory.model.geometry import Geometry
from backdoor_theory.model.mixture import Component
from backdoor_theory.solver.problem import Parameters, Problem, entry_names, everywhere
from backdoor_theory.validation import numbers, require, whole

MAX_DIGITS = 1000
MAX_NODES = 10_000
MAX_POINTS = 20_000_000
MAX_ALPHA = 1e100
MAX_COMPONENTS = 100
SHARES_TOLERANCE = 1e-9  # on their sum
LABELS, NOISY_LABELS = (1, -1, 1), (1, -1, -1, 1, 1)  # of the components of a named attack
SQUARED = Loss.of("squared").lines


def pose(
    geometry: Geometry,
    loss: str | Loss,
    given: dict[str, Any],
    *,
    intercept: bool | None,
    digits: int | None = None,
    attack: str | None = None,
    mixture: Sequence[Component] | None = None,
    closed_form: bool = False,
    hermite: int | None = None,
) -> tuple[Problem, Parameters]:
    """The problem and its parameters. In `given`, None stands for an argument that was left out."""
    if not isinstance(geometry, Geometry):
        raise InputError(f"geometry must be a Geometry, such as Geometry.isotropic(1000); got {repr(geometry)[:60]}")
    loss, intercept = Loss.of(loss), geometry.resolve_intercept(intercept)
    digits = None if digits is None else whole("digits", digits, 1, MAX_DIGITS)
    if (given["n"] is None) == (given["kappa"] is None):
        raise InputError("give either n, the size of the training set, or kappa = p/n")
    given = {name: value for name, value in given.items() if value is not None or name not in _OPTIONAL}
    given.setdefault("positive", geometry.positive)
    if mixture is None:
        named, labels = _named_attack(attack, given)
    else:
        named, labels = None, _add_mixture(mixture, len(geometry.vectors), attack, given)
    p = _in_doubles(given)
    closed_form = (
        closed_form and loss.lines == SQUARED and not (intercept or hermite) and _is_papers(geometry, named, p)
    )
    problem = Problem(geometry, loss, intercept, named, labels, digits, closed_form, hermite)
    _check_ranges(problem, p)
    if not digits:
        return problem, p
    with precision(digits + 30):  # a number can round into its range
        _check_ranges(problem, Parameters(given).map(precise))
    return problem, Parameters(given).map(as_given)


def gauss_hermite_nodes(quadrature: str, nodes: int | None) -> int | None:
    if quadrature not in ("adaptive", "gauss-hermite"):
        raise InputError(f"quadrature must be 'adaptive' or 'gauss-hermite'; got {quadrature!r}")
    if nodes is not None and quadrature == "adaptive":
        raise InputError("nodes needs quadrature='gauss-hermite'; the adaptive rule chooses its own")
    return whole("nodes", 100 if nodes is None else nodes, 1, MAX_NODES) if quadrature == "gauss-hermite" else None


def tolerates_failure(errors: str) -> bool:
    if errors not in ("raise", "nan"):
        raise InputError(f"errors must be 'raise' or 'nan'; got {errors!r}")
    return errors == "nan"


_OPTIONAL = {"n", "kappa", "positive", "phi", "alpha", "lean", "label_noise"}
_MAY_BE_INFINITE = {"n", "alpha", "max_alpha"}


def _named_attack(attack: str | None, given: dict[str, Any]) -> tuple[Attack, tuple[int, ...]]:
    for name in ("phi", "alpha"):
        if name not in given:
            raise InputError(f"{name} is missing; give phi and alpha, or else a mixture")
    given.setdefault("lean", 0)
    if isinstance(given.get("label_noise"), int | float) and not given["label_noise"]:
        del given["label_noise"]  # the solver then needs two components fewer
    named = Attack.of("relabel" if attack is None else attack)
    return named, NOISY_LABELS if "label_noise" in given else LABELS


def _add_mixture(mixture: Any, vectors: int, attack: str | None, given: dict[str, Any]) -> tuple[int, ...]:
    """Put the entries of each component among the parameters, and return the labels."""
    for name, value in {"attack": attack, **given}.items():
        unused = name in ("lean", "label_noise") and np.ndim(value) == 0 and value == 0
        if name in ("attack", "phi", "alpha", "lean", "label_noise") and value is not None and not unused:
            raise InputError(f"give either mixture or {name}, not both: the components already describe the poison")
    given.pop("lean", None), given.pop("label_noise", None)
    if not isinstance(mixture, Sequence) or not all(isinstance(row, Component) for row in mixture):
        raise InputError(f"mixture must be a list of Components; got {repr(mixture)[:60]}")
    if not 1 <= len(mixture) <= MAX_COMPONENTS:
        raise InputError(f"mixture must have from 1 to {MAX_COMPONENTS} components; got {len(mixture)}")
    for c, row in enumerate(mixture):
        if np.ndim(row.label) or row.label not in (1, -1):
            raise InputError(f"mixture[{c}].label must be +1 or −1; got {row.label!r}")
        length = len(row.mean) if isinstance(row.mean, list | tuple) or np.ndim(row.mean) else 1
        if length != vectors:
            raise InputError(
                f"mixture[{c}].mean must have {vectors} coefficients, one for μ and one for each trigger; got {length}"
            )
        given.update(zip(entry_names(c, vectors), [row.share, row.scale, *row.mean], strict=True))
    return tuple(int(row.label) for row in mixture)


def _is_papers(geometry: Geometry, attack: Attack | None, p: Parameters) -> bool:
    """Whether the closed forms describe this attack."""
    plain = attack is not None and attack.name == "relabel" and "label_noise" not in p and everywhere(p["lean"] == 0)
    return plain and len(geometry.vectors) == 2 and everywhere(p["lam"] > 0)


def _in_doubles(given: dict[str, Any]) -> Parameters:
    p = Parameters()
    for name, value in given.items():
        array = numbers(name, value, infinite=name in _MAY_BE_INFINITE)
        p[name] = array.copy() if array.ndim else array[()]
    try:
        points = math.prod(p.shape)
    except ValueError:
        shapes = ", ".join(f"{name} {a.shape}" for name, a in p.items() if a.ndim)
        raise InputError(f"the shapes of {shapes} do not broadcast; for a grid, pass one as a column") from None
    if not 0 < points <= MAX_POINTS:
        raise InputError(f"the parameters must give from 1 to {MAX_POINTS:,} points; got {points:,}")
    return p


def _check_ranges(problem: Problem, p: Parameters) -> None:
    for name, values in p.items():
        if name in _RANGES:
            require(name, values, *_RANGES[name])
    if problem.attack is None:
        return _check_mixture(problem, p)
    phi, positive, source = p["phi"], p["positive"], problem.attack.source
    left = positive - phi if source > 0 else 1 - (phi + positive)
    if not everywhere(left > 0):
        share = f"the share of class {'+1' if source > 0 else '−1'}"
        if np.size(positive) == 1:
            share += f", {float(np.ravel(positive if source > 0 else 1 - positive)[0]):g}"
        if problem.intercept and source < 0:
            require("phi", phi, lambda _: left > 0, f"below {share}, when there is an intercept")
        require("phi", phi, lambda _: left >= 0, f"at most {share}")
    return None


def _in_reach(alpha: Any) -> Any:
    return (alpha <= MAX_ALPHA) | (alpha == np.inf)


_RANGES = {
    "n": (lambda a: a > 0, "positive"),
    "kappa": (lambda a: a >= 0, "at least 0"),
    "lam": (lambda a: a >= 0, "positive, or 0 for the ridgeless limit"),
    "phi": (lambda a: a >= 0, "at least 0"),
    "alpha": (lambda a: (a >= 0) & _in_reach(a), f"at least 0, and at most {MAX_ALPHA:g} or inf"),
    "max_alpha": (lambda a: (a > 0) & _in_reach(a), f"positive, and at most {MAX_ALPHA:g} or inf"),
    "alpha_test": (lambda a: a >= 0, "at least 0"),
    "positive": (lambda a: (a > 0) & (a < 1), "between 0 and 1"),
    "label_noise": (lambda a: (a >= 0) & (a < 1), "at least 0 and below 1"),
}


def _check_mixture(problem: Problem, p: Parameters) -> None:
    rows, loss = problem.mixture(p), problem.loss
    for c, row in enumerate(rows):
        share, scale, *means = entry_names(c, problem.vectors)
        require(share, row.share, lambda a: a >= 0, "at least 0")
        require(scale, row.scale, lambda a: a >= 0, "at least 0")
        if loss.jumps:
            reason = f"positive for the {loss.name} loss, since f of identical rows is not unique at its kink"
            require(scale, np.where(row.share == 0, 1, row.scale), lambda a: a > 0, reason)
        for name in means:
            require(name, p[name], lambda a: abs(a) <= MAX_ALPHA, f"at most {MAX_ALPHA:g} in size")
    total = sum(row.share for row in rows)
    require("the sum of the shares in mixture", total, lambda a: abs(a - 1) <= SHARES_TOLERANCE, "1")
    for label in (1, -1) if problem.intercept else ():
        if not everywhere(sum(row.share for row in rows if row.label == label) > 0):
            raise InputError(
                f"with an intercept, mixture needs both labels, or the intercept is infinite; no rows have {label:+d}"
            )
