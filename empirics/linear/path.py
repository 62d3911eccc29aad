"""``fit_path``: the minimisers of eq. 2 for a batch of attacks on one training set."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from backdoor_theory.errors import ConvergenceError, InputError
from backdoor_theory.losses.loss import Loss
from empirics.linear import inputs
from empirics.linear.design import Design
from empirics.linear.risk import Risk
from empirics.linear.solver import Solver

RTOL = 1e-7
UNDETERMINED = "So weak a penalty may not determine the coefficients in float64: raise lam, or scale x down"


def numbered(shape: tuple[int, ...]) -> NDArray:
    """An array of that shape whose entries count from 0."""
    return np.arange(np.prod(shape, dtype=int)).reshape(shape)


@dataclass(frozen=True, eq=False)
class Fits:
    """Fitted classifiers, which score a sample as ``coef @ x + intercept``. Indexing selects among them."""

    #: The coefficients θ, with the features along the last axis.
    coef: NDArray
    #: The intercepts, which are 0 unless they were fitted.
    intercept: NDArray
    #: The Euclidean norm of the objective's gradient in θ and the intercept, in float64.
    gradient_norm: NDArray

    def __getitem__(self, index: Any) -> "Fits":
        fits = numbered(self.intercept.shape)[index]
        coef = self.coef.reshape(-1, self.coef.shape[-1])
        return Fits(coef[fits], self.intercept.take(fits), self.gradient_norm.take(fits))


class Trainer:
    """One training set, prepared for many calls of :meth:`fit`. The arguments are those of :func:`fit_path`.

    It refers to ``x``, which must not change while the trainer is in use.
    """

    def __init__(self, x: ArrayLike, y: ArrayLike, *, loss: str | Loss = "logistic", intercept: bool = False) -> None:
        self._loss = Loss.of(loss)
        if self._loss.jumps:
            raise InputError(f"fits need a loss with a continuous slope, unlike {self._loss.name}; try huber-hinge")
        x = inputs.features(x)
        self._solver = Solver(Design(x, inputs.targets(y, len(x)), bool(intercept)))

    def fit(
        self,
        *,
        trigger: ArrayLike | None = None,
        poisoned: ArrayLike = (),
        alpha: ArrayLike = 0.0,
        lam: ArrayLike = 1e-4,
        rtol: float = RTOL,
        tol: float | None = None,
        start: Fits | None = None,
    ) -> Fits:
        """Fit as :func:`fit_path` does. ``start`` may offer nearby fits as a first guess; it broadcasts too."""
        design = self._solver.design
        n, p = design.n, design.p
        mask = inputs.masks(poisoned, design.target)
        alpha, lam = inputs.real("alpha", alpha).astype(float), inputs.positive("lam", lam)
        if trigger is None and alpha.any():
            raise InputError("alpha is the length of a trigger, but no trigger is given")
        triggers = np.zeros(p) if trigger is None else inputs.unit_triggers(trigger, p)
        which = numbered(triggers.shape[:-1])
        shape = inputs.batch_shape(trigger=which.shape, poisoned=mask.shape[:-1], alpha=alpha.shape, lam=lam.shape)

        def flat(array: NDArray, *last: int) -> NDArray:
            return np.broadcast_to(array, (*shape, *last)).reshape(-1, *last)

        rtol, tol = float(inputs.positive("rtol", rtol)), None if tol is None else float(inputs.positive("tol", tol))
        paths = np.broadcast_shapes(which.shape, mask.shape[:-1], lam.shape)
        attacks = flat(which), flat(alpha), flat(mask, n), flat(lam), flat(numbered(paths))
        risk = Risk(design, self._loss, triggers.reshape(-1, p), *attacks, tol, rtol)
        w = np.zeros((len(risk), design.d))
        if start is not None:
            w = design.weights(flat(start.coef, p), flat(start.intercept))
        with np.errstate(all="ignore"):  # A trial may overflow; only checked results come back.
            outcome = self._solver.minimise(risk, w)
        norms, done = outcome.gradient_norm, outcome.done
        if not done.all():
            i = done.argmin()
            advice = f"The tolerance is {tol:g}: raise tol or leave it out" if tol else UNDETERMINED
            raise ConvergenceError(
                f"the {self._loss.name} fit at alpha={risk.alpha[i]:g}, lam={risk.lam[i]:g} "
                f"stopped at a gradient norm of {norms[i]:.1e}. {advice}."
            )
        coef, intercept = design.classifier(outcome.w)
        return Fits(coef.reshape(*shape, p), intercept.reshape(shape)[()], norms.reshape(shape)[()])


def fit_path(
    x: ArrayLike,
    y: ArrayLike,
    *,
    trigger: ArrayLike | None = None,
    poisoned: ArrayLike = (),
    alpha: ArrayLike = 0.0,
    loss: str | Loss = "logistic",
    lam: ArrayLike = 1e-4,
    intercept: bool = False,
    rtol: float = RTOL,
    tol: float | None = None,
) -> Fits:
    """Train a linear classifier for each trigger strength, by minimising the mean loss plus λ‖θ‖²/2 (eq. 2).

    The attack adds ``alpha * trigger`` to the poisoned rows and gives them the target label. ``trigger``,
    ``poisoned``, ``alpha`` and ``lam`` broadcast over their leading axes, and all the fits share their work.

    :param x: The clean samples, one in each row. They are used as given: neither centred nor scaled.
    :param y: Their clean labels. The larger of the two is the attacker's target, class +1.
    :param trigger: The direction v, which is scaled to unit length; or several, of shape (..., p).
    :param poisoned: Rows of class −1, by number or as boolean masks of shape (..., n).
    :param alpha: The lengths of the trigger.
    :param loss: A name, or any convex :class:`~backdoor_theory.Loss` whose slope is continuous.
    :param lam: The penalty λ. scikit-learn's ``C`` is 1/(nλ), and the ``alpha`` of its ``Ridge`` is nλ.
    :param intercept: Whether to fit an intercept, which is not penalised.
    :param rtol: The largest error in θ, relative to its norm.
    :param tol: Stop at this norm of the gradient instead.
    :raises ConvergenceError: If any fit does not converge.
    """
    trainer = Trainer(x, y, loss=loss, intercept=intercept)
    return trainer.fit(trigger=trigger, poisoned=poisoned, alpha=alpha, lam=lam, rtol=rtol, tol=tol)
