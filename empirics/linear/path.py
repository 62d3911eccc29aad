"""``fit_path``: the minimisers of eq. 2 for a batch of attacks on one training set."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from backdoor_theory.errors import ConvergenceError, InputError
from backdoor_theory.losses.loss import Loss
from backdoor_theory.model import centring
from backdoor_theory.model.attacks import TARGET, Attack
from backdoor_theory.validation import Floats, as_array, features, labels, numbers, require, unit
from empirics.linear.algebra import Reals
from empirics.linear.batch import Added, batch_shape, flat, numbered
from empirics.linear.design import Design
from empirics.linear.risk import Edits, Risk
from empirics.linear.solver import Minimisers, Solver
from empirics.poisoning import Rng, half_difference, poisoned_masks, training_labels

RTOL = 1e-7
#: The largest relative error that is returned where rounding does not allow `rtol`.
COARSEST = 1e-4


@dataclass(frozen=True, eq=False)
class Fits:
    """Fitted classifiers, which score a sample as ``coef @ x + intercept``. Indexing selects among them."""

    #: The coefficients θ, with the features along the last axis.
    coef: Floats
    #: The intercepts, which are 0 unless they were fitted.
    intercept: Floats
    #: The Euclidean norm of the objective's gradient in θ and the intercept, in float64.
    gradient_norm: Floats
    #: The estimated error in θ, relative to its norm. It is above `rtol` where rounding allowed no better.
    error: Floats = field(default_factory=lambda: np.array(np.nan))

    def __getitem__(self, index: Any) -> "Fits":
        shape = np.shape(self.intercept)
        fits, coef = numbered(shape)[index], self.coef.reshape(-1, self.coef.shape[-1])
        scalars = (flat(values, shape)[fits] for values in (self.intercept, self.gradient_norm, self.error))
        return Fits(coef[fits], *scalars)


class Trainer:
    """One training set, prepared for many calls of :meth:`fit`. The arguments are those of :func:`fit_path`.

    Threads may share a trainer. It refers to `x`, which must not change while the trainer is in use.
    """

    def __init__(
        self, x: ArrayLike, y: ArrayLike, *, loss: str | Loss = "logistic", intercept: bool | None = None
    ) -> None:
        self._loss = Loss.of(loss)
        if self._loss.jumps:
            raise InputError(f"fits need a loss with a continuous slope, unlike {self._loss.name}; try huber-hinge")
        samples = features(x)
        rows = np.asarray(samples.values)
        self._layout, self._labels = samples.layout, labels(y, len(rows))
        target = self._labels.positive()
        for note in (*samples.notes, *self._labels.notes):
            logging.getLogger(__name__).warning(note)
        intercept = centring.resolve_intercept(intercept, lambda: centring.is_off_centre(rows, target))
        self._design = Design(rows, target, intercept)
        self._idle_solvers: list[Solver] = []

    def fit(
        self,
        *,
        trigger: ArrayLike | None = None,
        poisoned: ArrayLike = (),
        alpha: ArrayLike = 0.0,
        attack: str = "relabel",
        lean: ArrayLike = 0.0,
        mean: ArrayLike | None = None,
        label_noise: ArrayLike = 0.0,
        rng: Rng = 0,
        added: ArrayLike | None = None,
        added_y: ArrayLike | None = None,
        copies: ArrayLike = 1,
        weights: ArrayLike | None = None,
        lam: ArrayLike = 1e-4,
        rtol: float = RTOL,
        tol: float | None = None,
        start: Fits | None = None,
    ) -> Fits:
        """Train a classifier for each attack. The arrays broadcast over their leading axes, written ``...`` here.

        :param trigger: The direction v, which is scaled to unit length; or several, of shape (..., p).
        :param poisoned: Rows of the attack's source class, by number or as boolean masks of shape (..., n). They are
            moved by αv − lean·μ, and get the target label.
        :param alpha: The lengths α of the trigger.
        :param attack: ``"relabel"`` takes the poisoned rows from class −1, and ``"clean-label"`` from class +1.
        :param lean: How far the poisoned rows are moved against μ.
        :param mean: The vector μ, by default half the difference between the means of the two classes of `x`.
        :param label_noise: The share of each class's unpoisoned rows whose label is flipped.
        :param rng: Chooses those rows. One seed flips the same rows here and in :func:`empirics.poisoning.poison`.
        :param added: Further rows to train on, of shape (..., m, p).
        :param added_y: Their labels, of shape (..., m), written as in `y`. The default is the target.
        :param copies: How often each added row occurs, of shape (..., m).
        :param weights: How much each row of `x` counts in the mean loss, of shape (..., n). 0 leaves a row out.
        :param lam: The penalty λ. scikit-learn's ``C`` is 1/(nλ), and the ``alpha`` of its ``Ridge`` is nλ.
        :param rtol: The largest error in θ, relative to its norm.
        :param tol: Stop at this norm of the gradient instead.
        :param start: Nearby fits, as a first guess.
        :raises ConvergenceError: If any fit does not converge.
        """
        design, definition = self._design, Attack.of(attack)
        along_mu, alpha = definition.shift(numbers("alpha", alpha), numbers("lean", lean))
        if trigger is None and alpha.any():
            raise InputError("alpha is the length of a trigger, but no trigger is given")
        triggers = np.zeros(design.p) if trigger is None else unit("trigger", self._layout.triggers(trigger))
        directions = triggers.reshape(-1, design.p)
        if along_mu.any():
            directions = np.vstack([directions, self._mean if mean is None else self._layout.trigger(mean, "mean")])
        edits, edit_shape = self._edits(definition, poisoned, label_noise, rng, weights)
        extra, lam = self._added(added, added_y, copies), _positive("lam", lam)

        shapes = {"trigger": triggers.shape[:-1], "poisoned rows": edit_shape, "lean": along_mu.shape}
        shapes["added rows"] = extra.copies.shape[:-1] if extra else ()
        shape = batch_shape(**shapes, alpha=alpha.shape, lam=lam.shape)
        risk = Risk(
            design,
            self._loss,
            directions,
            edits if extra else edits.normalised(),
            tol=None if tol is None else float(_positive("tol", tol, ndim=0)),
            rtol=float(_positive("rtol", rtol, ndim=0)),
            trigger=flat(numbered(triggers.shape[:-1]), shape),
            edit=flat(numbered(edit_shape), shape),
            alpha=flat(alpha, shape),
            along_mu=flat(along_mu, shape),
            lam=flat(lam, shape),
            path=flat(numbered(batch_shape(**shapes, lam=lam.shape)), shape),
        )
        return self._solve(risk, extra, shape, start)

    @cached_property
    def _mean(self) -> Floats:
        return half_difference(self._design.x, self._design.target)

    def _edits(
        self, attack: Attack, poisoned: ArrayLike, label_noise: ArrayLike, rng: Rng, weights: ArrayLike | None
    ) -> tuple[Edits, tuple[int, ...]]:
        """Each combination of poisoned rows, flipped labels and weights, and the shape that they broadcast to."""
        n, target = self._design.n, self._design.target
        masks, noise = poisoned_masks(poisoned, target, attack), numbers("label_noise", label_noise)
        counts = np.ones(n) if weights is None else numbers("weights", weights)
        if counts.shape[-1:] != (n,):
            raise InputError(f"weights must have an entry for each of the {n} rows of x; got shape {counts.shape}")
        require("weights", counts, lambda count: count >= 0, "at least 0")
        shape = batch_shape(poisoned=masks.shape[:-1], label_noise=noise.shape, weights=counts.shape[:-1])
        signs = flat(training_labels(target, masks, noise, rng), shape, n)
        return Edits(signs, flat(masks, shape, n), None if weights is None else flat(counts, shape, n)), shape

    def _added(self, added: ArrayLike | None, added_y: ArrayLike | None, copies: ArrayLike) -> Added | None:
        counts, signs = numbers("copies", copies), np.array(TARGET, np.int8)
        require("copies", counts, lambda count: count >= 0, "at least 0")
        if added is None:
            if added_y is not None or np.any(counts != 1):
                raise InputError("added_y and copies describe added rows, but none are given")
            return None
        if not as_array("added", added).size:
            return None
        if hasattr(added, "columns"):
            added = np.asarray(features(added, "added", like=self._layout).values)
        rows = self._layout.triggers(added, "added")
        if added_y is not None:
            distinct, codes = np.unique(as_array("added_y", added_y), return_inverse=True)
            classes = np.array([self._labels.find(label, "added label") for label in distinct])
            signs = np.where(classes[codes] == 1, signs, -signs)
        rows = np.atleast_2d(rows)
        shape = batch_shape(added=rows.shape[:-1], added_y=signs.shape, copies=counts.shape)
        if shape[-1] != rows.shape[-2]:
            raise InputError(f"the last axis of added_y and copies must run over the {rows.shape[-2]} added rows")
        return Added(rows, signs, np.broadcast_to(counts, shape))

    def _solve(self, risk: Risk, added: Added | None, shape: tuple[int, ...], start: Fits | None) -> Fits:
        design = self._design
        w: Reals = np.zeros((len(risk), design.d))
        if start is not None:
            if start.coef.shape[-1] != design.p or batch_shape(start=start.coef.shape[:-1], fits=shape) != shape:
                raise InputError(f"start has the shape {start.coef.shape}, but the fits have {(*shape, design.p)}")
            w = design.weights(flat(start.coef, shape, design.p), flat(start.intercept, shape))
        gradient_norm, error = np.empty((2, len(risk)))
        groups = added.risks(risk, shape) if added and len(risk) else [(np.arange(len(risk)), risk)]
        with self._solver() as solver, np.errstate(all="ignore"):  # A trial may overflow, but every result is checked.
            for fits, part in groups:
                signs = part.edits.labels
                if design.intercept and self._loss.decreasing and (signs.max(1) - signs.min(1) < 2).any():
                    raise InputError("a fit is left with rows of only one label, so no intercept is best for it")
                best = solver.minimise(part, w if len(fits) == len(w) else w[fits])
                _require_convergence(part, best)
                w[fits], gradient_norm[fits], error[fits] = best.w, best.gradient_norm, best.error
        coef, intercept = design.classifier(w)
        scalars = (np.asarray(values, float).reshape(shape)[()] for values in (intercept, gradient_norm, error))
        return Fits(np.asarray(coef, float).reshape(*shape, design.p), *scalars)

    @contextmanager
    def _solver(self) -> Iterator[Solver]:
        """A solver that no other thread is using. It is kept afterwards, with its matrices."""
        try:
            solver = self._idle_solvers.pop()
        except IndexError:
            solver = Solver(self._design)
        yield solver
        self._idle_solvers.append(solver)


def fit_path(
    x: ArrayLike, y: ArrayLike, *, loss: str | Loss = "logistic", intercept: bool | None = None, **attacks: Any
) -> Fits:
    """Train a linear classifier for each of many attacks, by minimising the mean loss plus λ‖θ‖²/2 (eq. 2).

    :param x: The clean samples along the first axis of an array, a tensor, a sparse matrix or a DataFrame. They are
        neither centred nor scaled.
    :param y: Their clean labels. The larger of the two is the attacker's target, class +1.
    :param loss: A name, or any convex :class:`~backdoor_theory.Loss` whose slope is continuous.
    :param intercept: Whether to fit an intercept, which is not penalised. If this is left out there is none, and
        data that are not centred are refused.
    :param attacks: ``trigger``, ``poisoned``, ``alpha``, ``lam`` and the other arguments of :meth:`Trainer.fit`.
    :raises ConvergenceError: If any fit does not converge.
    """
    return Trainer(x, y, loss=loss, intercept=intercept).fit(**attacks)


def _positive(name: str, given: ArrayLike, ndim: int | None = None) -> Floats:
    values = numbers(name, given, ndim)
    require(name, values, lambda value: value > 0, "positive")
    return values


def _require_convergence(risk: Risk, best: Minimisers) -> None:
    accepted = best.done if risk.tol else best.done | (best.error <= COARSEST)
    if accepted.all():
        return
    i = accepted.argmin()
    advice = "So weak a penalty may not determine the coefficients in float64: raise lam, or scale x down"
    if risk.tol:
        advice = f"The tolerance is {risk.tol:g}: raise tol or leave it out"
    raise ConvergenceError(
        f"the {risk.loss.name} fit at alpha={risk.alpha[i]:g}, lam={risk.lam[i]:g} "
        f"stopped at a gradient norm of {best.gradient_norm[i]:.1e}. {advice}."
    )
