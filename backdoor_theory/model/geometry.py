"""The data as the theory sees it: a covariance spectrum, with the class mean and the trigger in its eigenbasis."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from backdoor_theory.arithmetic import Array, as_given, precise, sqrt
from backdoor_theory.errors import InputError
from backdoor_theory.model import centring, eigen
from backdoor_theory.model.spectrum import Sample, Spectrum
from backdoor_theory.validation import numbers, require, unit, whole

CIFAR10 = Path(__file__).with_name("cifar10.npz")
MAX_PRECISE_P = 500


@dataclass(frozen=True, eq=False, repr=False)
class Geometry:
    """Two Gaussian classes N(±μ, C) and a trigger direction v, or several. Build one with a class method.

    Several triggers are the rows of a matrix. Each is scaled to unit length. Numbers may be floats, strings,
    fractions or mpmath numbers; with ``digits=`` they are used exactly as given.
    """

    #: The number of features.
    p: int
    #: The eigenvalues of C, with their `multiplicities`.
    eigenvalues: Array
    multiplicities: Array
    #: μ in the eigenbasis: one coordinate for each entry of `eigenvalues`.
    mean: Array
    #: The unit trigger v in the eigenbasis, or one row for each of several.
    trigger: Array
    #: The eigenvectors in columns, one for each entry of `eigenvalues`, where they are known.
    basis: Array | None = None
    #: The midpoint of the two class means of a sample. Predictions describe training on ``x - centre``.
    centre: Array | None = None
    #: The share of class +1, and the default for `solve`.
    positive: float = 0.5
    #: The class sizes of the sample whose noise is corrected, if any.
    sample: Sample | None = None
    _off_centre: bool = False
    _given: "_Given | None" = None
    _axes: Literal["given", "first two", "unknown"] = "given"  # what the eigenvectors are, without a `basis`
    _precise: dict[bool, tuple[int, Array, Array]] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        for array in (self.eigenvalues, self.multiplicities, self.mean, self.trigger):
            array.flags.writeable = False  # the spectrum is cached

    @classmethod
    def isotropic(cls, p: int, mean_norm: Any = 1) -> "Geometry":
        """C = I in `p` dimensions, with μ along the first axis and the trigger along the second."""
        p = whole("p", p, 2, np.inf)
        require("mean_norm", numbers("mean_norm", mean_norm, ndim=0), lambda a: a >= 0, "at least 0")
        return replace(cls.from_spectrum([1, 1], [mean_norm, 0], [0, 1], [1, p - 1]), _axes="first two")

    @classmethod
    def from_spectrum(cls, eigenvalues: Any, mean: Any, trigger: Any, multiplicities: Any = None) -> "Geometry":
        """From the eigenvalues of C, and one coordinate of μ and of v for each. Multiplicities count in the traces."""
        spectrum = numbers("eigenvalues", eigenvalues, ndim=1)
        if not len(spectrum):
            raise InputError("eigenvalues must not be empty")
        floor = -10 * eigen.EPS * abs(spectrum).max()
        require("eigenvalues", spectrum, lambda a: a >= floor, "at least 0, as those of a covariance are")
        counts = np.ones(len(spectrum))
        if multiplicities is not None:
            counts = _vector("multiplicities", multiplicities, len(spectrum))
            require("multiplicities", counts, lambda a: (a >= 1) & (a % 1 == 0), "whole numbers of at least 1")
        return cls(
            int(counts.sum()),
            np.maximum(spectrum, 0),
            counts,
            _vector("mean", mean, len(spectrum)),
            _unit(trigger, len(spectrum)),
            _given=_Given(as_given(eigenvalues), as_given(mean), as_given(trigger)),
        )

    @classmethod
    def from_moments(cls, mean: Any, covariance: Any, trigger: Any) -> "Geometry":
        """From the true moments: μ is half the difference of the class means. C may be singular."""
        matrix = numbers("covariance", covariance, ndim=2)
        p = len(matrix)
        if matrix.shape != (p, p) or not p:
            raise InputError(f"covariance must be a square matrix; got shape {matrix.shape}")
        mu, v, given = _vector("mean", mean, p), _unit(trigger, p), as_given(covariance)
        eigenvalues, basis = eigen.of_covariance(
            matrix, np.finfo(given.dtype if given.dtype.kind == "f" else float).eps
        )
        exact = _Given(given, as_given(mean), as_given(trigger))
        return cls(p, eigenvalues, np.ones(p), mu @ basis, v @ basis, basis, _given=exact)

    @classmethod
    def from_data(cls, x: Any, y: Any, trigger: Any, *, correct: bool = True) -> "Geometry":
        """From a clean sample: rows `x`, and labels `y` of two classes, of which the larger is the target, class +1.

        By default the noise of the sample mean and covariance is corrected, so that predictions describe new data.
        For that, the trigger must not have been chosen from this sample. ``correct=False`` plugs them in as they are.
        """
        x = numbers("x", x, ndim=2)
        target = _target(y, len(x))
        if not x.shape[1]:
            raise InputError("x must have at least one feature")
        v = _unit(trigger, x.shape[1])
        require("x", np.array(max(x.max(), -x.min())), lambda a: a < 1e100, "smaller than 1e100 in size")
        if correct and 2 * x.shape[1] >= len(x):
            # A repeated row is no new draw. Among few rows it would pass for a direction without variance.
            rows = eigen.distinct(x)
            if not rows.all() and 2 <= target[rows].sum() <= rows.sum() - 2:
                fewer = cls._of_sample(x[rows], target[rows], v, correct)
                if 2 * fewer.spectrum.rank >= rows.sum() - 2:  # or else the rows lie close because they span little
                    return replace(fewer, positive=float(target.mean()))
        return cls._of_sample(x, target, v, correct)

    @classmethod
    def _of_sample(cls, x: Array, target: Array, v: Array, correct: bool) -> "Geometry":
        sample = Sample(int(target.sum()), int((~target).sum()))
        residuals = x - x[0]  # a constant feature is then exactly 0
        means = np.array([~target, target]) @ residuals / np.array([[sample.negatives], [sample.positives]])
        for label, mean in enumerate(means):
            np.subtract(residuals, mean, out=residuals, where=(target == label)[:, None])
        return cls._spanning(
            *eigen.of_sample(residuals, sample.freedom),
            (means[1] - means[0]) / 2,
            v,
            centre=x[0] + means.mean(axis=0),
            positive=sample.positives / len(x),
            sample=sample if correct else None,
            _off_centre=centring.is_off_centre(x, target),
        )

    @classmethod
    def cifar10(cls, *, correct: bool = True) -> "Geometry":
        """The paper's data: CIFAR-10 airplanes (class −1) and automobiles, with a 2×2 trigger in the top-left corner.

        This is `from_data` on all 12,000 images, with pixels in [0, 1], read from a summary inside the package.
        """
        with np.load(CIFAR10) as summary:
            spectrum = {name: summary[name] for name in ("eigenvalues", "multiplicities", "mean", "trigger")}
            sample = Sample(*summary["sample"].tolist()) if correct else None
        return cls(int(spectrum["multiplicities"].sum()), **spectrum, sample=sample, _axes="unknown")

    @classmethod
    def _spanning(cls, eigenvalues: Array, basis: Array, mu: Array, v: Array, **fields: Any) -> "Geometry":
        """Extend the eigenvectors of the nonzero eigenvalues by the null directions that μ and v need."""
        p, rank = basis.shape
        counts = np.ones(rank)
        if rank < p:
            rest = np.vstack([mu, v]).T
            for _ in range(2):
                rest = rest - basis @ (basis.T @ rest)
            null = np.linalg.svd(rest, full_matrices=False)[0][:, : p - rank]
            null *= np.linalg.norm(basis.T @ null, axis=0) < 1e-6  # a direction that only rounding points to is none
            extra = null.shape[1]
            eigenvalues, basis = np.r_[np.zeros(extra), eigenvalues], np.c_[null, basis]
            counts = np.r_[p - rank - extra + 1, np.ones(rank + extra - 1)]
        return cls(p, eigenvalues, counts, mu @ basis, v @ basis, basis, **fields)

    def with_trigger(self, trigger: Any) -> "Geometry":
        """The same data with another trigger, given as the first one was. The eigendecomposition is reused."""
        if self._axes != "given":
            raise InputError("with_trigger needs a geometry from from_spectrum, from_moments or from_data")
        given = self._given and self._given._replace(trigger=as_given(trigger))
        if self.basis is None:
            return replace(self, trigger=_unit(trigger, len(self.eigenvalues)), _given=given)
        v = _unit(trigger, self.p)
        if self.basis.shape[1] == self.p and self.basis.any(axis=0).all():
            return replace(self, trigger=v @ self.basis, _given=given)
        varying = self.eigenvalues > 0
        fields = {
            "centre": self.centre,
            "positive": self.positive,
            "sample": self.sample,
            "_off_centre": self._off_centre,
        }
        return self._spanning(self.eigenvalues[varying], self.basis[:, varying], self.basis @ self.mean, v, **fields)

    @property
    def trace(self) -> float:
        """tr C, the total variance within a class."""
        return float(self.eigenvalues @ self.multiplicities)

    def to_features(self, coordinates: Array) -> Array:
        """Vectors in the eigenbasis, along the last axis, in the coordinates in which the geometry was given."""
        if self.basis is not None:
            return coordinates @ self.basis.T
        if self._axes == "unknown":
            raise InputError("the CIFAR-10 summary holds no eigenvectors; use Geometry.from_data on the images")
        rest = self.p - 2 if self._axes == "first two" else 0
        return np.pad(coordinates, [(0, 0)] * (coordinates.ndim - 1) + [(0, rest)])

    @cached_property
    def vectors(self) -> Array:
        """The rows μ, v₁, v₂, … in the eigenbasis."""
        vectors = np.vstack([self.mean, self.trigger])
        vectors.flags.writeable = False
        return vectors

    @cached_property
    def directions(self) -> Array:
        """The rows μ, v₁, v₂, … in the p features of `draw`.

        Without a `basis`, C is diagonal, and each coordinate lies on the first axis of its eigenspace.
        """
        if self.basis is not None:
            return self.vectors @ self.basis.T
        counts = self.multiplicities.astype(int)
        directions = np.zeros((len(self.vectors), self.p))
        directions[:, np.cumsum(counts) - counts] = self.vectors
        return directions

    def draw(
        self, n: int, rng: np.random.Generator | int | None = None, dtype: type = np.float64
    ) -> tuple[Array, Array]:
        """`n` clean rows from N(y·μ, C), and their labels y = ±1. The classes are interleaved in their shares."""
        n = whole("n", n, 1, np.inf)
        y = np.where(np.diff(np.floor(np.arange(n + 1) * self.positive)) > 0, 1, -1)
        roots = self._roots.astype(dtype)
        x = np.random.default_rng(rng).standard_normal((n, len(roots)), dtype=dtype)
        x *= roots
        if self.basis is not None:
            x = x @ self.basis.T.astype(dtype)
        for label in (-1, 1):
            np.add(x, label * self.directions[0], out=x, where=(y == label)[:, None])
        return x, y

    def margin_variance(self, theta: Array) -> Array:
        """θ'Cθ, the variance of a test margin, for weights θ along the last axis, in the features of `draw`."""
        return np.square((theta if self.basis is None else theta @ self.basis) * self._roots).sum(axis=-1)

    @property
    def _roots(self) -> Array:
        """The standard deviation along each column of `basis`, or without one along each feature."""
        repeats = self.multiplicities.astype(int) if self.basis is None else 1
        return np.sqrt(np.repeat(self.eigenvalues, repeats))

    def resolve_intercept(self, intercept: bool | None) -> bool:
        """Whether the model has an intercept. None means that it has none, unless a sample's centre matters.

        :meta private:
        """
        return centring.resolve_intercept(intercept, lambda: self._off_centre)

    def exact(self, exact: bool) -> tuple[Array, Array]:
        """`eigenvalues` and `vectors` at the working precision, from the numbers as given if `exact`, else the doubles.

        :meta private:
        """
        import gmpy2

        bits = gmpy2.get_context().precision
        if exact not in self._precise or self._precise[exact][0] < bits:
            given = self._given if exact and self._given else _Given(self.eigenvalues, self.mean, self.trigger)
            self._precise[exact] = bits, *given.in_eigenbasis()
        return self._precise[exact][1:]

    @cached_property
    def spectrum(self) -> Spectrum:
        """:meta private:"""
        return Spectrum(self.eigenvalues, self.multiplicities, self.mean, self.vectors[1], self.sample)

    def precise_spectrum(self, exact: bool) -> Spectrum:
        """:meta private:"""
        eigenvalues, vectors = self.exact(exact)
        return Spectrum(eigenvalues, precise(self.multiplicities), vectors[0], vectors[1], self.sample)

    def __repr__(self) -> str:
        corrected = f", corrected for a sample of {sum(self.sample)}" if self.sample else ""
        return f"<Geometry: p={self.p}, ‖μ‖={np.linalg.norm(self.mean):.4g}, tr C={self.trace:.4g}{corrected}>"


class _Given(NamedTuple):
    """A geometry's numbers as the caller wrote them. `covariance` is a matrix, or the eigenvalues of one."""

    covariance: Array
    mean: Array
    trigger: Array

    def in_eigenbasis(self) -> tuple[Array, Array]:
        """The eigenvalues, and the rows μ, v₁, v₂, …, at the working precision."""
        p = len(self.covariance)
        if self.covariance.ndim == 2 and p > MAX_PRECISE_P:
            raise InputError(
                f"digits= diagonalises a covariance only up to p = {MAX_PRECISE_P}; got p = {p}. "
                "Geometry.from_spectrum(g.eigenvalues, g.mean, g.trigger) takes its spectrum in doubles as exact."
            )
        triggers = [v / sqrt(v @ v) for v in np.atleast_2d(precise(self.trigger))]
        covariance, vectors = precise(self.covariance), np.array([precise(self.mean), *triggers])
        if covariance.ndim == 2:
            return eigen.precisely(covariance, vectors)
        return np.maximum(covariance, 0 * covariance), vectors


def _vector(name: str, given: Any, length: int) -> Array:
    vector = numbers(name, given, ndim=1)
    if len(vector) != length:
        raise InputError(f"{name} must have {length} entries; got {len(vector)}")
    return vector.copy()


def _unit(trigger: Any, length: int) -> Array:
    """One trigger, or several in rows, at unit length."""
    vectors = numbers("trigger", trigger)
    if vectors.ndim not in (1, 2) or vectors.shape[-1] != length or not vectors.size:
        raise InputError(
            f"trigger must have {length} entries, or be a matrix with one such row for each trigger; "
            f"got shape {vectors.shape}"
        )
    return unit("trigger", vectors)


def _target(y: Any, rows: int) -> Array:
    """Which rows belong to class +1."""
    y = np.asarray(y)
    if y.shape != (rows,):
        raise InputError(f"y must hold one label for each of the {rows} rows of x; got shape {y.shape}")
    try:
        if np.any(y != y):
            raise InputError(f"y must have no missing labels; got nan at index {np.argmax(y != y)}")
        classes, counts = np.unique(y, return_counts=True)
    except TypeError:
        raise InputError("y must hold labels of one kind, with none missing") from None
    if len(classes) != 2:
        raise InputError(f"y must hold exactly two classes; got {len(classes)}")
    if counts.min() < 2:
        raise InputError(f"y must hold at least two rows of each class; class {classes[counts.argmin()]} has one")
    return y == classes[1]
