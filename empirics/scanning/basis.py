"""Ridge regression on standardised features, in which no row takes part in its own prediction."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Matrix: TypeAlias = NDArray[np.floating] | sparse.csr_array
Singles = NDArray[np.float32]
Mask = NDArray[np.bool_]
Rows = NDArray[np.intp]

EXACT_SIDE = 4096  # A dense matrix is decomposed in full if its smaller side is no longer than this.
LEADING = 64  # Other matrices get this many eigenvectors, and their other eigenvalues are taken to be equal.
DENSE_FEATURES, DENSE_VALUES = 1024, 50_000_000  # A sparse matrix within both limits is made dense.
PSEUDO_ROWS = 4  # Every column is scaled as if so many more rows spanned its range, so a rare feature is not huge.
WILD_LENGTH = 20  # A wild row's squared length is so many times the median.
WILD_RANGES = 3  # It is cut off at so many ranges beyond the other rows.
LEAST_RIDGE = 0.002
NEGLIGIBLE = 1e-6  # an eigenvalue, as a share of the largest, that is only rounding in float32
POWER_STEPS = 3
MOST_LEVERAGE, LEAST_HELD_OUT = 0.99, 0.1  # These keep a division by 1 − leverage finite, and moderate.
TINY = 1e-12  # keeps a divisor from being 0


def column_ranges(x: Matrix) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
    """The least value and the range of each column. A constant column has the range 1."""
    low, high = x.min(axis=0), x.max(axis=0)
    if sparse.issparse(x):
        low, high = low.toarray().ravel(), high.toarray().ravel()
    return low, np.where(high - low > np.finfo(x.dtype).tiny, high - low, 1)


def standardise(x: Matrix) -> Matrix:
    """A copy of `x` whose columns have about unit variance. A dense copy is also centred."""
    n, p = x.shape
    if not isinstance(x, np.ndarray) and p <= DENSE_FEATURES and n * p <= DENSE_VALUES:
        x = x.toarray()
    low, width = column_ranges(x)
    if not isinstance(x, np.ndarray):
        z = x @ sparse.diags_array(1 / np.maximum(width, abs(low)))
        variance = z.power(2).mean(axis=0) - z.mean(axis=0) ** 2
        return sparse.csr_array(z @ sparse.diags_array((variance + PSEUDO_ROWS / n) ** -0.5), dtype=np.float32)
    z = x - low
    z /= width
    z = z.astype(np.float32, copy=False)
    z -= z.mean(axis=0)
    z /= np.sqrt(np.einsum("ij,ij->j", z, z) / n + PSEUDO_ROWS / n)
    return z


def _with_wild_rows_cut(x: NDArray[np.floating], z: Singles) -> Singles:
    """`z`, or a new one if a few rows lie so far out that they set the scale of several columns."""
    lengths = np.einsum("ij,ij->i", z, z)
    if not (wild := lengths > max(len(z) / 2, WILD_LENGTH * np.median(lengths))).any():
        return z
    low, high = x[~wild].min(axis=0), x[~wild].max(axis=0)
    margin = np.where(high > low, WILD_RANGES * (high - low), np.inf)
    return standardise(x.clip(low - margin, high + margin))


def _lengths_and_diagonal(z: Matrix) -> tuple[Singles, Singles]:
    """The squared lengths of the rows, and the diagonal of their centred Gram matrix over n."""
    if isinstance(z, np.ndarray):  # It is centred already.
        squares = np.einsum("ij,ij->i", z, z)
        return squares, squares / len(z)
    squares, mean = z.power(2).sum(axis=1), z.mean(axis=0)
    return squares, ((squares - 2 * (z @ mean) + mean @ mean) / z.shape[0]).astype(np.float32)


class Basis:
    """The standardised rows `z`, and the eigenvalues and eigenvectors `u` of their centred Gram matrix over n."""

    def __init__(self, x: Matrix) -> None:
        self.z = z = _with_wild_rows_cut(x, standardise(x)) if isinstance(x, np.ndarray) else standardise(x)
        n, p = z.shape
        self.squared_lengths, self._diagonal = _lengths_and_diagonal(z)
        self._mean = 0 if isinstance(z, np.ndarray) else z.mean(axis=0)
        self.exact = isinstance(z, np.ndarray) and min(n, p) <= EXACT_SIDE
        values, vectors = np.linalg.eigh(z.T @ z / n if p < n else z @ z.T / n) if self.exact else self._leading()
        keep = values > NEGLIGIBLE * max(values[-1], 1)
        self.eigenvalues, self.u = values[keep], vectors[:, keep]
        if self.exact and p < n:  # The vectors are those of z′z, and z maps them to those of zz′.
            self.u = z @ (self.u / np.sqrt(n * self.eigenvalues))
        #: The mean of the eigenvalues that were not computed.
        self.other_eigenvalue = max(self._diagonal.sum() - values.sum(), 0) / max(min(n, p) - len(values), 1)
        typical = np.median(values) if self.exact else self.other_eigenvalue
        # With few rows for each feature, some variances are low by chance. The ridge keeps those from standing out.
        self.ridge = float(LEAST_RIDGE + typical * min(1, p / n) ** 2)
        #: A lightly penalised regression. It uses directions of low variance too, and so finds triggers.
        self.sharp = self._smoother(self.ridge)
        #: A heavily penalised one. It ignores those, and so tells which class a row resembles apart from any trigger.
        self.blunt = self._smoother(1 + self.ridge + p / n)

    def gram(self, columns: Singles) -> Singles:
        """The centred Gram matrix over n, times `columns`."""
        product = self.z @ (self.z.T @ (columns - columns.mean(axis=0)))
        return (product - product.mean(axis=0)) / len(columns)

    def _leading(self) -> tuple[Singles, Singles]:
        """The leading eigenpairs of the Gram matrix, by subspace iteration."""
        span = np.random.default_rng(0).standard_normal((self.z.shape[0], LEADING), np.float32)
        for _ in range(POWER_STEPS):
            span = np.linalg.qr(self.gram(span)).Q
        values, rotation = np.linalg.eigh(span.T @ self.gram(span))
        return values, span @ rotation

    def _smoother(self, ridge: float) -> "Smoother":
        other = 0 if self.exact else float(1 / (self.other_eigenvalue + ridge))
        gains = self.eigenvalues / (self.eigenvalues + ridge) - other * self.eigenvalues
        leverage = np.einsum("ij,ij,j->i", self.u, self.u, gains) + other * self._diagonal
        return Smoother(gains, other, leverage.clip(0, MOST_LEVERAGE))

    def predict(self, smoother: "Smoother", responses: NDArray[np.floating | np.bool_]) -> Singles:
        """For each column of `responses`, the part of each row's fitted value that comes from the other rows."""
        centred = responses.astype(np.float32)
        # The columns of u sum to zero, so only the rows with a response count, and a group has few.
        rows = np.flatnonzero(responses.any(axis=1))
        coordinates = self.u[rows].T @ centred[rows] if 4 * len(rows) < len(centred) else self.u.T @ centred
        fitted = self.u @ (smoother.gains[:, None] * coordinates)
        centred -= centred.mean(axis=0)
        if smoother.gram_gain:
            fitted += smoother.gram_gain * self.gram(centred)
        return fitted - smoother.leverage[:, None] * centred

    def held_out(self, responses: NDArray[np.floating | np.bool_]) -> Singles:
        """The leave-one-out predictions of the blunt regression, for each column of `responses`."""
        return self.predict(self.blunt, responses) / (1 - self.blunt.leverage[:, None]).clip(LEAST_HELD_OUT)

    def mean_of(self, rows: Mask) -> Singles:
        """The mean of these standardised rows, less that of all rows."""
        return self.z[rows].mean(axis=0) - self._mean

    def inner(self, rows: Rows) -> Singles:
        """The inner products of the standardised `rows` with all rows."""
        products = self.z[rows] @ self.z.T
        return products if isinstance(products, np.ndarray) else products.toarray()


@dataclass(frozen=True)
class Smoother:
    """The hat matrix of a ridge regression: u·diag(gains)·u′, plus `gram_gain` times the Gram matrix."""

    gains: Singles
    gram_gain: float
    #: The diagonal.
    leverage: Singles
