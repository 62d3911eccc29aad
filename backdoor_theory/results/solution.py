"""The record that a solve returns, and all that follows from it."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from backdoor_theory.arithmetic import (
    Array,
    as_given,
    blockwise,
    floats,
    like,
    precise,
    precision,
    to_mpmath,
    working_digits,
)
from backdoor_theory.errors import InputError
from backdoor_theory.losses.loss import Loss
from backdoor_theory.model.geometry import Geometry
from backdoor_theory.results import rates
from backdoor_theory.results.derivatives import derivative
from backdoor_theory.solver.dual import value
from backdoor_theory.solver.equations import PUBLIC, Fields, VarianceTerms, variance_terms
from backdoor_theory.solver.problem import Parameters, Problem
from backdoor_theory.solver.quadrature import Rule
from backdoor_theory.solver.refine import GUARD
from backdoor_theory.validation import broadcast

if TYPE_CHECKING:
    import pandas

INPUTS = ("n", "lam", "phi", "alpha")
OUTPUTS = Fields._fields[:PUBLIC]


def _field(name: str, doc: str) -> Any:
    def get(self: "Solution") -> Any:
        return self._public(getattr(self._fields if name in OUTPUTS else self._parameters, name))

    get.__doc__ = doc
    return cached_property(get)


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """The fixed point of Theorem 1 at one point or an array of them. It indexes like an array.

    Every quantity has the broadcast shape of the parameters. It holds floats or, with ``digits=``, mpmath numbers.
    """

    _problem: Problem
    _parameters: Parameters
    _fields: Fields
    _error: Array
    _iterations: Array
    _pinned: Array
    _interior: Array | None = None

    n = _field("n", "The size of the training set.")
    lam = _field("lam", "The penalty λ.")
    phi = _field("phi", "The poisoned share φ.")
    alpha = _field("alpha", "The length α of the training trigger.")
    positive = _field("positive", "The share of class +1 before poisoning.")
    tau = _field("tau", "τ = E[−f′], the effective curvature of the loss.")
    gamma = _field("gamma", "γ = E[f²].")
    delta = _field("delta", "δ = tr[CR]/n.")
    eta1 = _field("eta1", "η₁, the pull of the clean samples.")
    eta2 = _field("eta2", "η₂, the pull of the poisoned samples.")
    h_mu = _field("h_mu", "The benign alignment h_μ, the mean of μ'θ.")
    h_v = _field("h_v", "The trigger alignment h_v, the mean of v'θ.")
    sigma2 = _field("sigma2", "σ², the variance of a test margin.")
    intercept = _field("intercept", "The intercept b for centred features, or 0 if the model has none.")

    @property
    def geometry(self) -> Geometry:
        """The geometry that was solved."""
        return self._problem.geometry

    @property
    def loss(self) -> Loss:
        """The loss that was solved."""
        return self._problem.loss

    @property
    def digits(self) -> int | None:
        """The digits asked for, or None in double precision."""
        return self._problem.digits

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The broadcast shape of the parameters."""
        return self._parameters.shape

    @cached_property
    def error(self) -> Any:
        """An estimate of the largest relative error among the fields, from quadrature, iteration and rounding."""
        return self._public(self._error)

    @property
    def iterations(self) -> Any:
        """The Newton steps in double precision from the start that succeeded; 0 for a closed form."""
        return np.broadcast_to(self._iterations, self.shape)[()]

    @property
    def interior(self) -> Any:
        """For the result of `peak`: whether the maximum lies inside the range of α. If not, `alpha` is its end."""
        if self._interior is None:
            raise AttributeError("only the result of peak() has .interior")
        return self._interior if self.shape else bool(self._interior)

    @cached_property
    def residual(self) -> Any:
        """The largest relative residual of the equations, evaluated afresh at the numbers returned."""
        with self._precision(), np.errstate(all="ignore"):
            fields, pinned = self.flat_fields(), self._flat_pinned
            p = self._parameters.flat().map(lambda a: like(fields, a))
            residual, setting = 0 * fields[0], self._problem.setting(p)
            for limit in np.unique(pinned):
                system, points = self._problem.system(fields, limit), np.flatnonzero(pinned == limit)
                rule = Rule(working_digits(fields) - 2, 2.5, system.hermite)
                for index in np.array_split(points, -(-len(points) // 1000)):
                    part = setting.take(index)
                    found = system.evaluate(system.state(Fields(*fields[:, index]), part), part, rule)
                    residual[index] = abs(value(found.residuals)).max(axis=0)
            return self._public(residual.reshape(self.shape))

    @cached_property
    def clean_accuracy(self) -> Any:
        """The share of clean test samples that are classified correctly."""
        with self._precision():
            return self._public(rates.clean_accuracy(self._fields, like(self._fields.t, self._parameters.positive)))

    def attack_success(self, alpha_test: Any = 0.5) -> Any:
        """The share of test samples of class −1 that a trigger of length `alpha_test` turns into class +1.

        `alpha_test` broadcasts against the solution.
        """
        broadcast("alpha_test", alpha_test, self.shape)
        with self._precision():
            return self._public(rates.normal_cdf(rates.attack_score(self._fields, like(self._fields.t, alpha_test))))

    @cached_property
    def sigma2_terms(self) -> VarianceTerms:
        """The terms `mean`, `trigger`, `cross` and `noise` of σ², as in the paper's Table 1."""

        def terms(inverse_n: Array, lam: Array, t: Array, *rest: Array) -> VarianceTerms:
            return variance_terms(self._problem.spectrum(t).resolvent(lam, t), inverse_n, *rest)

        with self._precision():
            p, f = self._parameters.map(lambda a: like(self._fields.t, a)), self._fields
            arrays = map(np.asarray, (self._problem.inverse_n(p.n), p.lam, f.t, f.eta_mu, f.eta_v, f.gamma))
            return VarianceTerms(*map(self._public, blockwise(terms, *arrays)))

    def theta_mean(self) -> Array:
        """The mean of θ in doubles, along a new last axis, in the coordinates in which the geometry was given."""
        g, f = self.geometry, self._fields
        eta_mu, eta_v, t, lam = (floats(a)[..., None] for a in (f.eta_mu, f.eta_v, f.t, self._parameters.lam))
        coordinates = (eta_mu * g.mean + eta_v * g.trigger) / (lam + t * g.eigenvalues)
        return g.to_features(np.broadcast_to(coordinates, (*self.shape, len(g.mean))))

    def derivative(self, of: str, wrt: str, *, alpha_test: Any = 0.5) -> Any:
        """The derivative of a quantity with respect to ``"alpha"``, ``"lam"``, ``"phi"`` or ``"n"``.

        `of` names a field, ``"clean_accuracy"``, ``"attack_success"`` (at `alpha_test`) or ``"sigma2_terms"``. It comes
        from the implicit function theorem. With ``digits=`` all its digits are right. In doubles its error is about
        1e-12 of the quantity over the parameter, so a slope that is far smaller than that has few digits.
        """
        names = (*OUTPUTS, "clean_accuracy", "attack_success", "sigma2_terms")
        if of not in names:
            raise InputError(f"of must be one of {', '.join(names)}; got {of!r}")
        if wrt not in INPUTS:
            raise InputError(f"wrt must be one of {', '.join(INPUTS)}; got {wrt!r}")
        shape = broadcast("alpha_test", alpha_test, self.shape) if of == "attack_success" else self.shape
        index = np.broadcast_to(np.arange(np.prod(self.shape, dtype=int)).reshape(self.shape), shape).ravel()
        sizes = np.broadcast_to(as_given(alpha_test), shape).ravel() if of == "attack_success" else None
        points = self._parameters.flat(index), self.flat_fields()[:, index], self._flat_pinned[index]
        rows = [self._public(row.reshape(shape)) for row in derivative(self._problem, *points, of, wrt, sizes)]
        return VarianceTerms(*rows) if of == "sigma2_terms" else rows[0]

    def to_frame(self, alpha_test: Any = 0.5) -> "pandas.DataFrame":
        """One row for each point, with attack success at `alpha_test`."""
        import pandas

        return pandas.DataFrame(self.columns(alpha_test))

    def columns(self, alpha_test: Any = 0.5) -> dict[str, Array]:
        """The columns of `to_frame`, as flat arrays."""
        inputs = (*INPUTS, "positive") if np.ndim(self._parameters.positive) else INPUTS
        columns = {name: getattr(self, name) for name in inputs}
        if np.ndim(alpha_test):
            columns["alpha_test"] = alpha_test
        if self._interior is not None:
            columns["interior"] = self._interior
        columns |= {"clean_accuracy": self.clean_accuracy, "attack_success": self.attack_success(alpha_test)}
        columns |= {name: getattr(self, name) for name in (*OUTPUTS, "error")}
        return dict(zip(columns, map(np.ravel, np.broadcast_arrays(*columns.values())), strict=True))

    def flat_fields(self) -> Array:
        """:meta private:"""
        return np.array([np.broadcast_to(row, self.shape).reshape(-1) for row in self._fields])

    def __getitem__(self, index: Any) -> "Solution":
        def cut(array: Array) -> Array:
            return np.asarray(np.broadcast_to(array, self.shape)[index], np.asarray(array).dtype)

        rest = (None if a is None else cut(a) for a in (self._error, self._iterations, self._pinned, self._interior))
        return Solution(self._problem, self._parameters.map(cut), Fields(*map(cut, self._fields)), *rest)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a Solution at one point has no length")
        return self.shape[0]

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator["Solution"]:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        points = f"shape {self.shape}" if self.shape else "one point"
        lines = [f"Solution: {self.loss.name} loss, {points}"]
        for name in (*INPUTS, "h_mu", "h_v", "sigma2", "clean_accuracy"):
            values = np.ravel(getattr(self, name))
            ends = dict.fromkeys(map(self.text, np.sort(values)[[0, -1][: values.size]]))
            lines.append(f"  {name:15}{' to '.join(ends)}")
        if self._interior is not None and not self._interior.all():
            lines.append(f"  no interior peak at {np.sum(~self._interior)} of {self._interior.size} points")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        frame = self.to_frame().drop(columns="attack_success")
        formats = {name: self.text for name in frame if name != "interior"}
        return frame.to_html(max_rows=20, index=False, formatters=formats)

    def text(self, number: Any) -> str:
        """A number or an array of this solution, written with the digits asked for, or with six."""
        if np.ndim(number):
            return f"[{', '.join(map(self.text, number))}]"
        if not self.digits:
            return f"{number:.6g}"
        import mpmath

        return mpmath.nstr(number, self.digits)

    def _precision(self) -> Any:
        return precision(self.digits + 2 * GUARD) if self.digits else nullcontext()

    def _public(self, array: Array) -> Any:
        if self.digits:
            with self._precision():
                array = to_mpmath(precise(array))
        array = np.broadcast_to(array, np.broadcast_shapes(self.shape, np.shape(array)))
        return array if array.ndim else array.item()

    @property
    def _flat_pinned(self) -> Array:
        return np.broadcast_to(self._pinned, self.shape).ravel()
