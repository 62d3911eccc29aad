"""Convex losses of the margin. A `Loss` holds all that the solver and the fits know about one."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from backdoor_theory.arithmetic import Array, exp, hypot, log1p
from backdoor_theory.errors import InputError

if TYPE_CHECKING:
    import sympy


class Kink(NamedTuple):
    """A place where a loss changes its formula, and the slope L′ on either side. All three are exact numbers."""

    at: Any
    before: Any
    after: Any


class Line(NamedTuple):
    """L′(t) = slope + curvature·t, in exact numbers, on a piece where the loss is at most quadratic."""

    slope: Any
    curvature: Any


@dataclass(frozen=True, eq=False)
class Loss:
    """A convex loss L(t) of the margin t. Get one by name with `of`, or bring your own with `from_expression`."""

    name: str
    #: L(t), for an array of floats or of precise numbers.
    value: Callable[[Array], Array] = field(repr=False)
    #: L′(t) and L″(t), each to full relative accuracy in both tails, with the shape and dtype of t.
    derivatives: Callable[[Array], tuple[Array, Array]] = field(repr=False)
    #: Whether L′ ≤ 0 everywhere, so that the loss has no wish for a margin to be smaller.
    decreasing: bool = field(default=True, repr=False)
    #: The kinks from left to right.
    kinks: tuple[Kink, ...] = field(default=(), repr=False)
    #: For each piece between the kinks, L′ if it is a straight line there.
    lines: tuple[Line | None, ...] = field(default=(None,), repr=False)

    _expression: Any = field(default=None, repr=False)

    names: ClassVar[tuple[str, ...]]

    @property
    def smooth(self) -> bool:
        """Whether the loss has no kinks."""
        return not self.kinks

    @property
    def jumps(self) -> list[Kink]:
        """The kinks at which L′ jumps, so that L″ has a point mass."""
        return [kink for kink in self.kinks if kink.before != kink.after]

    @staticmethod
    def of(loss: "str | Loss") -> "Loss":
        """The built-in loss of that name. A `Loss` is returned as it is."""
        if isinstance(loss, Loss):
            return loss
        if isinstance(loss, str) and (name := loss.lower().replace("_", "-")) in BUILT_IN:
            return BUILT_IN[name]
        raise InputError(f"loss must be one of {', '.join(BUILT_IN)}, or come from Loss.from_expression; got {loss!r}")

    @staticmethod
    def from_expression(expression: "sympy.Expr") -> "Loss":
        """The loss given by a sympy expression in one symbol, the margin.

        Raises `InputError` if it is not convex, with a point that shows it, or if its Gaussian expectations diverge.
        """
        from backdoor_theory.losses.expression import derive_loss

        return replace(derive_loss(expression), _expression=expression)

    def __reduce__(self) -> tuple[Any, ...]:
        return (Loss.of, (self.name,)) if self._expression is None else (Loss.from_expression, (self._expression,))


@np.errstate(over="ignore", divide="ignore")
def _logistic(t: Array) -> tuple[Array, Array]:
    odds = exp(t)
    slope = -1 / (1 + odds)
    return slope, slope / (-1 - 1 / odds)


@np.errstate(over="ignore")
def _exponential(t: Array) -> tuple[Array, Array]:
    value = exp(-t)
    return -value, value


def _algebraic_value(t: Array) -> Array:
    return 1 / (hypot(t, 1) + abs(t)) + (abs(t) - t)


@np.errstate(over="ignore")
def _algebraic(t: Array) -> tuple[Array, Array]:
    root = hypot(t, 1)
    return (t - abs(t) - 1 / (root + abs(t))) / root, 1 / (root * root * root)


def _gap(t: Array) -> Array:
    return np.maximum(1 - t, 0 * t)


def _huber_hinge(t: Array) -> tuple[Array, Array]:
    return -np.minimum(_gap(t), 1), 0 * t + ((t > 0) & (t < 1))


LEVEL = Line(0, 0)
BUILT_IN = {
    loss.name: loss
    for loss in [
        Loss(
            "squared", lambda t: (1 - t) ** 2 / 2, lambda t: (t - 1, 0 * t + 1), decreasing=False, lines=(Line(-1, 1),)
        ),
        Loss("logistic", lambda t: log1p(exp(-abs(t))) + (abs(t) - t) / 2, _logistic),
        Loss("exponential", lambda t: _exponential(t)[1], _exponential),
        Loss("algebraic", _algebraic_value, _algebraic),
        Loss("hinge", _gap, lambda t: (0 * t - (t < 1), 0 * t), kinks=(Kink(1, -1, 0),), lines=(Line(-1, 0), LEVEL)),
        Loss(
            "squared-hinge",
            lambda t: _gap(t) ** 2,
            lambda t: (-2 * _gap(t), 2 * (0 * t + (t < 1))),
            kinks=(Kink(1, 0, 0),),
            lines=(Line(-2, 2), LEVEL),
        ),
        Loss(
            "huber-hinge",
            lambda t: np.minimum(_gap(t), 1) ** 2 / 2 + (abs(t) - t) / 2,
            _huber_hinge,
            kinks=(Kink(0, -1, -1), Kink(1, 0, 0)),
            lines=(Line(-1, 0), Line(-1, 1), LEVEL),
        ),
    ]
}
Loss.names = tuple(BUILT_IN)
