"""The record that a solve returns, and all that follows from it."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from backdoor_theory.arithmetic import Array, Values, as_given, floats, like, precise, precision, to_mpmath
from backdoor_theory.errors import InputError
from backdoor_theory.losses.loss import Loss
from backdoor_theory.model.geometry import Geometry
from backdoor_theory.model.mixture import Component
from backdoor_theory.results import rates
from backdoor_theory.results.derivatives import Points, derivative
from backdoor_theory.results.margins import Margins, Roc, margins_of, roc
from backdoor_theory.results.rates import OUTPUTS, VarianceTerms
from backdoor_theory.results.spike import Spike, spike_of
from backdoor_theory.results.uncertainty import Noise, noise_of, widened
from backdoor_theory.solver.problem import MAX_MARGIN, Parameters, Problem
from backdoor_theory.solver.refine import GUARD
from backdoor_theory.solver.roots import Fields, Roots, residuals, sums_at
from backdoor_theory.validation import broadcast, numbers, require

if TYPE_CHECKING:
    import pandas

Which = int | str | Sequence[int]


class Search(NamedTuple):
    """How a solution was chosen."""

    curve: str  # α maximises "h_v", or the "score" of attack success, or was given: ""
    on_peak: Array  # where that maximum is inside the range of α
    interior: Array  # where the answer to the question is inside the range that was searched
    chosen: str = "alpha"  # the parameter that the question asks for


def _parameter(name: str, doc: str) -> Any:
    def get(self: "Solution") -> Any:
        if name not in self._parameters and self._problem.attack is None:
            raise AttributeError(f"the solution of a mixture has no {name}; its components are in .mixture")
        return self._public(self._parameters.get(name, 0.0))

    get.__doc__ = doc
    return cached_property(get)


def _output(name: str, doc: str) -> Any:
    def get(self: "Solution") -> Any:
        with self._precision():
            return self._public(rates.output(self._fields, name))

    get.__doc__ = doc
    return cached_property(get)


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """The fixed point of Theorem 1 at one point or an array of them. It indexes like an array.

    Every quantity has the broadcast shape of the parameters. It holds floats or, with ``digits=``, mpmath numbers.
    """

    _problem: Problem
    _parameters: Parameters
    _roots: Roots
    _search: Search | None = None

    lam = _parameter("lam", "The penalty λ.")
    phi = _parameter("phi", "The poisoned share φ.")
    alpha = _parameter("alpha", "The length α of the training trigger.")
    alpha_test = _parameter("alpha_test", "The length of the test trigger, which attack success takes by default.")
    positive = _parameter("positive", "The share of class +1 before poisoning.")
    lean = _parameter("lean", "How far the poisoned rows are moved along −μ.")
    label_noise = _parameter("label_noise", "The share of the unpoisoned labels that are flipped.")
    tau = _output("tau", "τ = E[−f′], the effective curvature of the loss.")
    gamma = _output("gamma", "γ = E[f²].")
    delta = _output("delta", "δ = tr[CR]/n.")
    eta1 = _output("eta1", "η₁ of the clean samples: the sum of η_c over all components but the last.")
    eta2 = _output("eta2", "η₂ of the poisoned samples: the η_c of the last component.")
    h_mu = _output("h_mu", "The benign alignment h_μ, the mean of μ'θ.")
    h_v = _output("h_v", "The trigger alignment h_v, the mean of v'θ, for the first trigger.")
    sigma2 = _output("sigma2", "σ², the variance of a test margin.")
    intercept = _output("intercept", "The intercept b for centred features, or 0 if the model has none.")

    @property
    def geometry(self) -> Geometry:
        """The geometry that was solved."""
        return self._problem.geometry

    @property
    def loss(self) -> Loss:
        """The loss that was solved."""
        return self._problem.loss

    @property
    def attack(self) -> str | None:
        """The name of the attack, or None for a mixture."""
        return self._problem.attack.name if self._problem.attack else None

    @property
    def digits(self) -> int | None:
        """The digits asked for, or None in double precision."""
        return self._problem.digits

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The broadcast shape of the parameters."""
        return self._parameters.shape

    @cached_property
    def n(self) -> Any:
        """The size of the training set."""
        with self._precision():
            return self._public(self._problem.n(self._working))

    @cached_property
    def effective_n(self) -> Any:
        """The size that was solved for. It differs from `n` only for a sample; see `Geometry.effective_n`."""
        with self._precision():
            return self._public(self.geometry.effective_n(self._problem.n(self._working)))

    @cached_property
    def kappa(self) -> Any:
        """κ = p/n."""
        with self._precision():
            p = self._working
            return self._public(p["kappa"] if "kappa" in p else self.geometry.p / p["n"])

    @cached_property
    def mixture(self) -> list[Component]:
        """The components. A named attack has class +1, class −1, any flipped rows of each, and last the poison."""
        with self._precision():
            return [
                Component(self._public(c.share), c.label, tuple(map(self._public, c.mean)), self._public(c.scale))
                for c in self._problem.mixture(self._working)
            ]

    @cached_property
    def h(self) -> Any:
        """The alignments of θ with (μ, v₁, v₂, …), along a new last axis."""
        return self._stacked(self._fields.h)

    @cached_property
    def eta(self) -> Any:
        """η_c = π_c·E f for each component, along a new last axis."""
        return self._stacked(self._fields.eta)

    @cached_property
    def error(self) -> Any:
        """An estimate of the largest relative error among the fields, from quadrature, iteration and rounding."""
        return self._public(self._roots.error)

    @property
    def converged(self) -> Any:
        """Where there is an answer. With ``errors="nan"`` or from `least_poison`, other points are NaN."""
        return self._flags(self._roots.error < np.inf)

    @property
    def iterations(self) -> Any:
        """The Newton steps in double precision from the start that succeeded; 0 for a closed form."""
        return np.broadcast_to(np.asarray(self._roots.iterations, int), self.shape)[()]

    @property
    def max_margin(self) -> Any:
        """Where ``lam=0`` met separable data, so that the fields are those of the max-margin classifier."""
        return self._flags(self._roots.regime & MAX_MARGIN)

    @property
    def interior(self) -> Any:
        """For `peak` and the inverse questions: whether the answer lies strictly inside the range searched."""
        if self._search is None:
            raise AttributeError("only the result of peak(), least_poison() or best_penalty() has .interior")
        return self._flags(self._search.interior)

    @cached_property
    def residual(self) -> Any:
        """The largest relative residual of Theorem 1, evaluated afresh at the numbers returned."""
        with self._precision():
            return self._public(residuals(self._problem, self._working, self._roots.regime, self._roots.fields))

    @cached_property
    def clean_accuracy(self) -> Any:
        """The share of clean test samples that are classified correctly."""
        with self._precision():
            return self._public(rates.clean_accuracy(self._fields, self._working["positive"]))

    def attack_success(self, alpha_test: Any = None) -> Any:
        """The share of test samples of class −1 that a trigger of length `alpha_test` turns into class +1.

        `alpha_test` broadcasts against the solution, and is by default the solution's own.
        """
        return self.rate((-1, self._test_trigger(alpha_test), *[0] * (self._problem.vectors - 2)))

    def rate(self, mean: Sequence[Any], scale: Any = 1) -> Any:
        """The share of test inputs that the model calls +1, for inputs like the rows of a `Component`."""
        d, shape = self._problem.vectors, broadcast("scale", scale, self.shape)
        if not hasattr(mean, "__len__") or len(mean) != d:
            raise InputError(f"mean must have {d} coefficients, one for μ and one for each trigger; got {mean!r:.60}")
        for coefficient in mean:
            shape = broadcast("mean", coefficient, shape)
        require("scale", floats(scale), lambda a: a >= 0, "at least 0")
        with self._precision():
            scale, *mean = (like(self._fields.t, value) for value in (scale, *mean))
            return self._public(rates.normal_cdf(rates.score(self._fields, mean, scale)))

    @cached_property
    def sigma2_terms(self) -> VarianceTerms:
        """The terms `mean`, `trigger`, `cross` and `noise` of σ², as in the paper's Table 1."""
        with self._precision():
            p, f = self._working, self._roots.fields
            terms = rates.variance_terms(sums_at(self._problem, p, f.t)[0], self._problem.inverse_n(p), f, f)
            return VarianceTerms(*map(self._public, terms))

    def theta_mean(self) -> Array:
        """The mean of θ in doubles, along a new last axis, in the coordinates in which the geometry was given."""
        g, f = self.geometry, self._roots.fields
        with self._precision():
            lam = self._problem.lam(self._working)
            t, *w = (floats(a / lam)[..., None] for a in (f.t, *f.w))
        coordinates = sum(w_i * u_i for w_i, u_i in zip(w, g.vectors, strict=True)) / (1 + t * g.eigenvalues)
        return g.to_features(np.broadcast_to(coordinates, (*self.shape, len(g.mean))))

    def training_margins(self, component: Which) -> Margins:
        """The distribution of the margins of some training rows, under the model that was trained on them.

        `component` is an index into `mixture`, or several. For a named attack it may be "clean" or "poisoned".
        """
        with self._precision():
            return margins_of(self._problem, self._working, self._roots, self._chosen(component))

    def training_loss(self, component: Which) -> Any:
        """The mean loss of some training rows, which are chosen as for `training_margins`."""
        return self.training_margins(component).mean_loss()

    def loss_filter(self, clean_dropped: Any = None, poisoned: Which = -1) -> Roc:
        """The ROC curve of a filter that drops the training rows of highest loss, in doubles.

        `clean_dropped` lists the shares of the clean rows at which to evaluate it, by default 0, 0.005, …, 1. The
        components `poisoned` are to be caught, and all others count as clean. ``lam=0`` gives the curve's limit.
        """
        shares = np.linspace(0, 1, 201) if clean_dropped is None else numbers("clean_dropped", clean_dropped).ravel()
        require("clean_dropped", shares, lambda a: (a >= 0) & (a <= 1), "from 0 to 1")
        clean = [c for c in range(len(self._problem.labels)) if c not in self._chosen(poisoned)]
        if not clean:
            raise InputError("a filter needs clean rows too, but every component counts as poisoned")
        return roc(self.training_margins(clean), self.training_margins(poisoned), shares)

    def derivative(self, of: str, wrt: str, *, alpha_test: Any = None) -> Any:
        """The derivative of a quantity with respect to a parameter, such as "alpha", "lam", "phi", "n" or "kappa".

        `of` names a field, "clean_accuracy", "attack_success" (at `alpha_test`), "sigma2_terms" or "alpha". On an
        interior peak, α follows the peak as the other parameters change, so ``derivative("alpha", "phi")`` is dα*/dφ.
        For a mixture, `wrt` may name a coefficient of a mean, as in ``"mixture[2].mean[1]"``.

        With ``digits=`` all digits are right. In doubles the error is about 1e-12 of the quantity over the parameter,
        and 1e-9 on a peak.
        """
        curve, on_peak = (self._search.curve, self._search.on_peak) if self._search else ("", False)
        sizes = as_given(self._test_trigger(alpha_test))
        with self._precision():
            slopes = derivative(self._problem, self._parameters, self._roots, of, wrt, sizes, curve, on_peak)
        slopes = [self._public(slope) for slope in slopes]
        return VarianceTerms(*slopes) if of == "sigma2_terms" else slopes[0]

    def enclosure(self) -> dict[str, tuple[Fraction, Fraction]]:
        """For each scalar of Theorem 1, a lower and an upper bound that are proved to hold it at an exact root.

        It takes one point, and a built-in loss without kinks. It raises `ConvergenceError` if the proof fails.
        """
        from backdoor_theory.solver.enclosure import enclose

        return enclose(self._problem, self._parameters, self._roots)

    def uncertainty(self, of: str, *, alpha_test: Any = None) -> Any:
        """The standard error that a quantity has because the geometry is a sample, in doubles; 0 for true moments.

        `of` names a field, "h", "clean_accuracy" or "attack_success" (at `alpha_test`). The parameters count as fixed.
        """
        if of not in (names := (*OUTPUTS, "h", "clean_accuracy", "attack_success")):
            raise InputError(f"of must be one of {', '.join(names)}; got {of!r}")
        value = floats(self.attack_success(alpha_test) if of == "attack_success" else getattr(self, of))
        error = np.where(np.isnan(value), np.nan, 0.0)
        if self.geometry.sample and np.any(self.converged):
            error = self._noise.standard_error(of, floats(self._test_trigger(alpha_test)))
            error = widened(value, error) if of in ("clean_accuracy", "attack_success") else error
        return error if error.ndim else error.item()

    def spike(self) -> Spike:
        """The spike that the poison adds to the whitened covariance of the rows labelled +1, in doubles."""
        return spike_of(self.geometry, self.mixture, self.effective_n)

    def to_frame(self, alpha_test: Any = None) -> "pandas.DataFrame":
        """One row for each point, with attack success at `alpha_test`."""
        import pandas

        return pandas.DataFrame(self.columns(alpha_test))

    def columns(self, alpha_test: Any = None) -> dict[str, Array]:
        """The columns of `to_frame`, as flat arrays."""
        columns = self._inputs() | {"alpha_test": self._public(self._test_trigger(alpha_test))}
        if self._search is not None:
            columns["interior"] = self.interior
        columns |= {"clean_accuracy": self.clean_accuracy, "attack_success": self.attack_success(alpha_test)}
        columns |= {name: getattr(self, name) for name in (*OUTPUTS, "error")}
        columns |= {f"h_v{i}": self.h[..., i] for i in range(2, self._problem.vectors)}
        return dict(zip(columns, map(np.ravel, np.broadcast_arrays(*columns.values())), strict=True))

    def text(self, number: Any) -> str:
        """A number or an array of this solution, written with the digits asked for, or with six."""
        if np.ndim(number):
            return f"[{', '.join(map(self.text, number))}]"
        if not self.digits:
            return f"{number:.6g}"
        import mpmath

        return mpmath.nstr(number, self.digits)

    def __getitem__(self, index: Any) -> "Solution":
        def cut(array: Values) -> Array:
            return np.asarray(np.broadcast_to(array, self.shape)[index], np.asarray(array).dtype)

        roots, search = self._roots, self._search
        roots = Roots(roots.fields.map(cut), cut(roots.error), cut(roots.iterations), cut(roots.regime))
        search = search and search._replace(on_peak=cut(search.on_peak), interior=cut(search.interior))
        return Solution(self._problem, self._parameters.map(cut), roots, search)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a Solution at one point has no length")
        return self.shape[0]

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator["Solution"]:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        what = f"{self.attack} attack" if self.attack else f"{len(self._problem.labels)} components"
        lines = [f"Solution: {self.loss.name} loss, {what}, {f'shape {self.shape}' if self.shape else 'one point'}"]
        solved, shown = np.ravel(self.converged), self._inputs() | {"alpha_test": self.alpha_test}
        shown |= {name: getattr(self, name) for name in ("h_mu", "h_v", "sigma2", "clean_accuracy")}
        for name, values in (shown | {"attack_success": self.attack_success()}).items():
            values = np.ravel(values)[solved] if solved.any() else np.ravel(values)
            ends = dict.fromkeys(map(self.text, (values.min(), values.max())))
            lines.append(f"  {name:14} {' to '.join(ends)}")
        lines += [f"  {note}" for note in self.geometry.notes]
        if not solved.all():
            lines.append(f"  no answer at {np.sum(~solved)} of {solved.size} points")
        if self._search is not None and (at_end := solved & ~np.ravel(self.interior)).any():
            sought = "peak" if self._search.chosen == "alpha" else f"answer for {self._search.chosen}"
            lines.append(f"  no interior {sought} at {at_end.sum()} of {solved.size} points")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        frame = self.to_frame()
        formats = {name: self.text for name in frame if name != "interior"}
        return frame.to_html(max_rows=20, index=False, formatters=formats)

    def _inputs(self) -> dict[str, Any]:
        """The parameters that a table shows: the usual ones, and any other that varies or is in use."""
        shown = {"n": self.n} | ({"effective_n": self.effective_n} if np.any(self.effective_n != self.n) else {})
        for name, values in self._parameters.items():
            in_use = name in ("lean", "label_noise") and np.any(floats(values))
            if name != "alpha_test" and (name in ("kappa", "lam", "phi", "alpha") or np.ndim(values) or in_use):
                shown[name] = self._public(values)
        return shown

    def _chosen(self, component: Which) -> list[int]:
        count = len(self._problem.labels)
        named = {"clean": list(range(count - 1)), "poisoned": [count - 1]} if self.attack else {}
        chosen = named.get(component, [component]) if isinstance(component, str) else list(np.ravel(component))
        if not chosen or not all(isinstance(c, int | np.integer) and -count <= c < count for c in chosen):
            choices = f"an index below {count}" + ", 'clean' or 'poisoned'" * bool(named)
            raise InputError(f"component must be {choices}; got {component!r}")
        return sorted({int(c) % count for c in chosen})

    def _test_trigger(self, alpha_test: Any) -> Any:
        if alpha_test is None:
            return self._parameters["alpha_test"]
        broadcast("alpha_test", alpha_test, self.shape)
        require("alpha_test", floats(alpha_test), lambda a: a >= 0, "at least 0")
        return alpha_test if self.digits else floats(alpha_test)

    def _points(self) -> Points:
        """The solution in flat arrays."""
        return Points.of(self._problem, self._parameters, self._roots)

    @cached_property
    def _noise(self) -> Noise:
        with self._precision():
            return noise_of(self._points(), np.asarray(self.converged))

    @cached_property
    def _fields(self) -> Fields:
        with self._precision():
            return rates.in_the_limit(self._roots.fields, self._roots.regime)

    @property
    def _working(self) -> Parameters:
        """The parameters in working numbers, within `_precision`."""
        return self._parameters.map(precise) if self.digits else self._parameters

    def _precision(self) -> AbstractContextManager[Any]:
        return precision(self.digits + 2 * GUARD) if self.digits else nullcontext()

    def _public(self, array: Values) -> Any:
        if isinstance(array, float) and not (self.shape or self.digits):
            return float(array)
        if self.digits:
            with self._precision():
                array = to_mpmath(precise(array))
        array = np.asarray(array, None if self.digits else float)
        array = np.broadcast_to(array, np.broadcast_shapes(self.shape, array.shape))
        return array if array.ndim else array.item()

    def _stacked(self, arrays: Sequence[Array]) -> Array:
        return np.stack([np.asarray(self._public(a)) for a in arrays], axis=-1)

    def _flags(self, array: Values) -> Any:
        return np.broadcast_to(np.asarray(array, bool), self.shape) if self.shape else bool(array)
