"""Convex losses of the margin. A `Loss` holds all that the solver and the fits know about one."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from backdoor_theory.arithmetic import Array, exp, hypot, log1p, sqrt
from backdoor_theory.errors import InputError
from backdoor_theory.losses.kinks import Kink, Line

if TYPE_CHECKING:
    import sympy


@dataclass(frozen=True, eq=False)
class Loss:
    """A convex loss L(t) of the margin t. Get one by name with `of`, or bring your own with `from_expression`."""

    name: str
    #: L(t), for an array of floats or of precise numbers.
    value: Callable[[Array], Array] = field(repr=False)
    #: L′(t) and L″(t), each to full relative accuracy in both tails, with the shape and dtype of t.
    derivatives: Callable[[Array], tuple[Array, Array]] = field(repr=False)
    #: The same for one ``np.float64``, as a plain function that numba compiles with ``error_model="numpy"``.
    kernel: Callable[[Array], tuple[Array, Array]] = field(repr=False)
    #: Whether L′ ≤ 0 everywhere, so that a larger margin never costs more.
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

    @property
    def least_at_zero(self) -> bool:
        """Whether the margin 0 has the least loss, so that training stays at θ = 0."""
        return bool((self.derivatives(np.array([0, 1e-300]))[0] == 0).any())

    @cached_property
    def keeps_falling(self) -> bool:
        """Whether L′ stays below some negative number, so that large margins are rewarded without bound."""
        return bool(self.decreasing and self.derivatives(np.array([1e200]))[0][0] < -1e-100)

    @staticmethod
    def of(loss: "str | Loss") -> "Loss":
        """The built-in loss of that name. A `Loss` is returned as it is."""
        if isinstance(loss, Loss):
            return loss
        if isinstance(loss, str) and (name := loss.lower().replace("_", "-")) in BUILT_IN:
            return BUILT_IN[name]
        raise InputError(f"loss must be one of {', '.join(BUILT_IN)}, or come from Loss.from_expression; got {loss!r}")

    @staticmethod
    def from_expression(expression: "sympy.Expr", *, assume_convex: bool = False) -> "Loss":
        """The loss given by a sympy expression in one symbol, the margin.

        Raises `InputError` if it is not convex, with a point that shows it, or if its Gaussian expectations diverge.

        :param assume_convex: accept a loss that can be neither proved convex nor shown not to be.
        """
        from backdoor_theory.losses.expression import derive

        return Loss(str(expression), *derive(expression, assume_convex), _expression=expression)

    def __reduce__(self) -> tuple[Any, ...]:
        if self._expression is None:
            return Loss.of, (self.name,)
        return partial(Loss.from_expression, assume_convex=True), (self._expression,)


# Each function below gives L′ and L″ on arrays, on single numbers and compiled. None has a branch, so that the compiler
# can vectorise a loop over it. A comparison serves as a factor of 0 or 1, and 0·t gives a constant the type of t.


def _squared(t: Array) -> tuple[Array, Array]:
    return t - 1, 0 * t + 1


def _logistic(t: Array) -> tuple[Array, Array]:
    odds = exp(t)
    slope = -1 / (1 + odds)
    return slope, slope / (-1 - 1 / odds)


def _exponential(t: Array) -> tuple[Array, Array]:
    value = exp(-t)
    return -value, value


def _algebraic(t: Array) -> tuple[Array, Array]:
    """With the sine and cosine of the angle whose tangent is |t|, which are found without squaring a large t."""
    adjacent = 1 / (1 + abs(t))
    opposite = abs(t) * adjacent
    scale = 1 / sqrt(adjacent * adjacent + opposite * opposite)
    cosine, sine = adjacent * scale, opposite * scale
    return -cosine * cosine / (1 + sine) - 2 * sine * (t < 0), cosine * cosine * cosine


def _hinge(t: Array) -> tuple[Array, Array]:
    return 0 * t - (t < 1), 0 * t


def _squared_hinge(t: Array) -> tuple[Array, Array]:
    curvature = 2 * (0 * t + (t < 1))
    return curvature * (t - 1), curvature


def _huber_hinge(t: Array) -> tuple[Array, Array]:
    curvature = 0 * t + ((t >= 0) & (t < 1))
    return curvature * (t - 1) - (t < 0), curvature


def _gap(t: Array) -> Array:
    return np.maximum(1 - t, 0 * t)


_may_overflow = np.errstate(over="ignore", divide="ignore")
LEVEL = Line(0, 0)
BUILT_IN = {
    loss.name: loss
    for loss in [
        Loss("squared", lambda t: (1 - t) ** 2 / 2, _squared, _squared, decreasing=False, lines=(Line(-1, 1),)),
        Loss("logistic", lambda t: log1p(exp(-abs(t))) + (abs(t) - t) / 2, _may_overflow(_logistic), _logistic),
        Loss("exponential", _may_overflow(lambda t: exp(-t)), _may_overflow(_exponential), _exponential),
        Loss("algebraic", lambda t: 1 / (hypot(t, 1) + abs(t)) + (abs(t) - t), _algebraic, _algebraic),
        Loss("hinge", _gap, _hinge, _hinge, kinks=(Kink(1, -1, 0),), lines=(Line(-1, 0), LEVEL)),
        Loss(
            "squared-hinge",
            lambda t: _gap(t) ** 2,
            _squared_hinge,
            _squared_hinge,
            kinks=(Kink(1, 0, 0),),
            lines=(Line(-2, 2), LEVEL),
        ),
        Loss(
            "huber-hinge",
            lambda t: np.minimum(_gap(t), 1) ** 2 / 2 + (abs(t) - t) / 2,
            _huber_hinge,
            _huber_hinge,
            kinks=(Kink(0, -1, -1), Kink(1, 0, 0)),
            lines=(Line(-1, 0), Line(-1, 1), LEVEL),
        ),
    ]
}
Loss.names = tuple(BUILT_IN)
