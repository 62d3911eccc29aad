"""The data as the theory sees it: a covariance spectrum, with the class mean and the trigger in its eigenbasis."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from backdoor_theory.arithmetic import as_given, precise, sqrt
from backdoor_theory.errors import InputError
from backdoor_theory.model import centring, eigen, repeats, triggers
from backdoor_theory.model.spectrum import Sample, Summary, summarise
from backdoor_theory.validation import Floats, Layout, features, labels, numbers, require, unit, whole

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
    eigenvalues: Floats
    multiplicities: Floats
    #: μ in the eigenbasis: one coordinate for each entry of `eigenvalues`.
    mean: Floats
    #: The unit trigger v in the eigenbasis, or one row for each of several.
    trigger: Floats
    #: The eigenvectors in columns, one for each entry of `eigenvalues`, where they are known.
    basis: Floats | None = None
    #: The midpoint of the two class means of a sample. Predictions describe training on ``x - centre``.
    centre: Floats | None = None
    #: The share of class +1, and the default for `solve`.
    positive: float = 0.5
    #: The class sizes of the sample whose noise is corrected, if any.
    sample: Sample | None = None
    #: What `from_data` dropped, set aside or encoded, in sentences.
    notes: tuple[str, ...] = ()
    _source: "_Source | None" = None
    _given: "_Given | None" = None
    _axes: Literal["given", "first two", "unknown"] = "given"  # what the eigenvectors are, without a `basis`
    _precise: dict[bool, tuple[int, Summary]] = field(default_factory=dict, init=False)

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
    def from_data(
        cls, x: object, y: object, trigger: object, *, target: object = None, correct: bool = True
    ) -> "Geometry":
        """From a clean sample: rows `x`, and labels `y` of two classes. It takes whatever `empirics.audit` takes.

        :param trigger: it must not have been computed from these rows. ``"quietest"`` sets some rows aside, and chooses
            the direction of least variance on them, among the features that are not categories.
        :param target: the label of class +1; by default the larger one.
        :param correct: whether to correct for the noise of the sample, so that predictions describe new data. Repeated
            rows then count once. ``False`` takes the sample's moments for the true ones, as the paper does.
        """
        table = features(x)
        rows = np.asarray(table.values, float)
        classes = labels(y, len(rows))
        members, notes = classes.positive(target), [*table.notes, *classes.notes]
        positive, given = float(members.mean()), len(rows)
        if min(members.sum(), (~members).sum()) < 2:
            raise InputError("y must hold at least two rows of each class")
        kept = repeats.originals(rows, members)
        off_centre = centring.is_off_centre(rows, members, kept)

        if correct and len(kept) < given:
            rows, members = rows[kept], members[kept]
            if min(members.sum(), (~members).sum()) < 2:
                raise InputError("x must hold at least two different rows of each class")
            notes.append(f"{given - len(rows):,} of the {given:,} rows repeat other rows, and were left out.")
        distinct = len(rows)

        if isinstance(trigger, str) and trigger == "quietest":
            trigger, left = triggers.quietest(rows, members, ~table.layout.one_hot)
            rows, members = rows[left], members[left]
            notes.append(f"{distinct - len(rows):,} rows chose the trigger, and {len(rows):,} others gave the moments.")
            if table.layout.columns:
                notes.append(triggers.largest_entries(trigger, table.layout.names))
        v = _unit(table.layout.triggers(trigger), rows.shape[1])
        if correct:
            triggers.check_each_class(rows, members, v)

        (minus, plus), eigenvalues, basis = eigen.of_classes(rows, members)
        return cls(
            p=rows.shape[1],
            **_spanning(eigenvalues, basis, (plus - minus) / 2, v),
            centre=(plus + minus) / 2,
            positive=positive,
            sample=Sample(int(members.sum()), int((~members).sum())) if correct else None,
            notes=tuple(notes),
            _source=_Source(table.layout, given, distinct, off_centre),
        )._checked()

    @classmethod
    def cifar10(cls, *, correct: bool = True) -> "Geometry":
        """The paper's data: CIFAR-10 airplanes (class −1) and automobiles, with a 2×2 trigger in the top-left corner.

        This is `from_data` on all 12,000 images, with pixels in [0, 1], read from a summary inside the package.
        """
        with np.load(CIFAR10) as summary:
            spectrum = {name: summary[name] for name in ("eigenvalues", "multiplicities", "mean", "trigger")}
            sample = Sample(*summary["sample"].tolist()) if correct else None
        return cls(int(spectrum["multiplicities"].sum()), **spectrum, sample=sample, _axes="unknown")

    def with_trigger(self, trigger: Any, *, check: bool = True) -> "Geometry":
        """The same data with another trigger, or several, given as the first was. The eigendecomposition is reused.

        ``check=False`` accepts a trigger computed from the sample. The prediction then does not hold for new rows.
        """
        if self._given and self._axes == "given":
            v = _unit(trigger, len(self.eigenvalues))
            given = self._given._replace(trigger=as_given(trigger))
            return replace(self, trigger=v if self.basis is None else v @ self.basis, _given=given)
        if not self._source or self.basis is None:
            raise InputError("with_trigger needs a geometry from from_spectrum, from_moments or from_data")
        v, varying = _unit(self._source.layout.triggers(trigger), self.p), self.eigenvalues > 0
        if varying.all():
            other = replace(self, trigger=v @ self.basis)
        else:
            other = replace(self, **_spanning(self.eigenvalues[varying], self.basis[:, varying], self.directions[0], v))
        return other._checked() if check else other

    def _checked(self) -> "Geometry":
        if self.sample and self.basis is not None:
            triggers.check_independent(self.eigenvalues, self.basis, self.vectors, self.sample)
        return self

    def effective_n(self, n: Any) -> Any:
        """The size of training set that stands for `n`. It differs only for an `n` near the size of the sample.

        Training on the sample itself gains nothing from repeated rows, so an `n` between the numbers of distinct and
        given rows counts as the first. If the N rows do not span the features, their two class means use up two of
        them, and an `n` from N − 2 to N counts as N − 2.
        """
        ranges = [(self._source.distinct, self._source.rows)] if self._source else []
        if self.sample and np.count_nonzero(self.eigenvalues) >= self.sample.freedom:
            ranges.append((self.sample.freedom, sum(self.sample)))
        for low, high in ranges:
            if np.any(inside := (low < n) & (n <= high)):
                n = np.where(inside, 0 * np.minimum(n, high) + low, n)  # keeps the precision of n
        return n

    @property
    def trace(self) -> float:
        """tr C, the total variance within a class."""
        return float(self.eigenvalues @ self.multiplicities)

    def to_features(self, coordinates: Floats) -> Floats:
        """Vectors in the eigenbasis, along the last axis, in the coordinates in which the geometry was given."""
        if self.basis is not None:
            return coordinates @ self.basis.T
        if self._axes == "unknown":
            raise InputError("the CIFAR-10 summary holds no eigenvectors; use Geometry.from_data on the images")
        rest = self.p - 2 if self._axes == "first two" else 0
        return np.pad(coordinates, [(0, 0)] * (coordinates.ndim - 1) + [(0, rest)])

    @cached_property
    def vectors(self) -> Floats:
        """The rows μ, v₁, v₂, … in the eigenbasis."""
        vectors = np.vstack([self.mean, self.trigger])
        vectors.flags.writeable = False
        return vectors

    @cached_property
    def directions(self) -> Floats:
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
        self, n: int, rng: np.random.Generator | int | None = None, dtype: Any = "float64"
    ) -> tuple[NDArray[np.floating], NDArray[np.int_]]:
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

    def margin_variance(self, theta: Floats) -> Floats:
        """θ'Cθ, the variance of a test margin, for weights θ along the last axis, in the features of `draw`."""
        return np.square((theta if self.basis is None else theta @ self.basis) * self._roots).sum(axis=-1)

    @property
    def _roots(self) -> Floats:
        """The standard deviation along each column of `basis`, or without one along each feature."""
        repeats = self.multiplicities.astype(int) if self.basis is None else 1
        return np.sqrt(np.repeat(self.eigenvalues, repeats))

    def resolve_intercept(self, intercept: bool | None) -> bool:
        """Whether the model has an intercept. None means that it has none, unless a sample's centre matters.

        :meta private:
        """
        return centring.resolve_intercept(intercept, lambda: bool(self._source and self._source.off_centre))

    @property
    def given(self) -> "_Given":
        """The numbers as the caller wrote them, or else the doubles.

        :meta private:
        """
        return self._given or _Given(self.eigenvalues, self.mean, self.trigger)

    def precise_summary(self, as_written: bool) -> Summary:
        """`summary` at the working precision or a higher one, from the numbers `as_written`, or else from the doubles.

        :meta private:
        """
        import gmpy2

        bits = gmpy2.get_context().precision
        if as_written not in self._precise or self._precise[as_written][0] < bits:
            given = self.given if as_written else _Given(self.eigenvalues, self.mean, self.trigger)
            eigenvalues, vectors = given.in_eigenbasis()
            self._precise[as_written] = bits, summarise(eigenvalues, precise(self.multiplicities), vectors, self.sample)
        return self._precise[as_written][1]

    @cached_property
    def summary(self) -> Summary:
        """:meta private:"""
        return summarise(self.eigenvalues, self.multiplicities, self.vectors, self.sample)

    def __repr__(self) -> str:
        corrected = f", corrected for a sample of {sum(self.sample)}" if self.sample else ""
        head = f"<Geometry: p={self.p}, ‖μ‖={np.linalg.norm(self.mean):.4g}, tr C={self.trace:.4g}{corrected}"
        return ". ".join([head, *(note.rstrip(".") for note in self.notes)]) + ">"


class _Source(NamedTuple):
    """What a geometry remembers of the rows that it came from."""

    layout: Layout
    rows: int
    distinct: int
    off_centre: bool


class _Given(NamedTuple):
    """A geometry's numbers as the caller wrote them. `covariance` is a matrix, or the eigenvalues of one."""

    covariance: NDArray[Any]
    mean: NDArray[Any]
    trigger: NDArray[Any]

    def in_eigenbasis(self) -> tuple[eigen.Precise, eigen.Precise]:
        """The eigenvalues, and the rows μ, v₁, v₂, …, at the working precision."""
        p = len(self.covariance)
        if self.covariance.ndim == 2 and p > MAX_PRECISE_P:
            raise InputError(
                f"digits= diagonalises a covariance only up to p = {MAX_PRECISE_P}; got p = {p}. "
                "Geometry.from_spectrum(g.eigenvalues, g.mean, g.trigger) takes its spectrum in doubles as exact."
            )
        units = [v / sqrt(v @ v) for v in np.atleast_2d(precise(self.trigger))]
        covariance, vectors = precise(self.covariance), np.array([precise(self.mean), *units])
        if covariance.ndim == 2:
            return eigen.precisely(covariance, vectors)
        return np.maximum(covariance, 0 * covariance), vectors


def _vector(name: str, given: Any, length: int) -> Floats:
    vector = numbers(name, given, ndim=1)
    if len(vector) != length:
        raise InputError(f"{name} must have {length} entries; got {len(vector)}")
    return vector.copy()


def _unit(trigger: Any, length: int) -> Floats:
    """One trigger, or several in rows, at unit length."""
    vectors = numbers("trigger", trigger)
    if vectors.ndim not in (1, 2) or vectors.shape[-1] != length or not vectors.size:
        raise InputError(
            f"trigger must have {length} entries, or be a matrix with one such row for each trigger; "
            f"got shape {vectors.shape}"
        )
    return unit("trigger", vectors)


def _spanning(eigenvalues: Floats, basis: Floats, mu: Floats, v: Floats) -> dict[str, Any]:
    """The spectral fields of a geometry: the nonzero eigenvalues, and the null directions that μ and v need."""
    eigenvalues, counts, basis = eigen.with_null_space(eigenvalues, basis, np.vstack([mu, v]))
    coordinates = {"mean": mu @ basis, "trigger": v @ basis}
    return {"eigenvalues": eigenvalues, "multiplicities": counts, "basis": basis, **coordinates}
