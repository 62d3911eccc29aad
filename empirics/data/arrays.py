"""Reads ``.npy`` and ``.npz`` files, dense or sparse, and LIBSVM files. Nothing is unpickled."""

import math
import zipfile
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from backdoor_theory.errors import InputError, check_count, check_size
from backdoor_theory.spelling import fold, listing
from empirics.data.formats import check_bytes, count_marks, format_of, naming, open_bytes

if TYPE_CHECKING:
    from scipy.sparse import csr_array

SPARSE_PARTS = {"format", "shape", "data"}


def array_shapes(path: Path) -> dict[str, tuple[int, ...]]:
    """The name and shape of each array of an .npz. An .npy has no names."""
    if path.suffix.lower() != ".npz":
        return {}
    with zipfile.ZipFile(path) as archive:
        return {name[:-4]: _header(archive.open(name))[0] for name in archive.namelist() if name.endswith(".npy")}


def read_array(path: Path, name: str) -> NDArray[Any]:
    """An .npy, or the array `name` of an .npz. The features ``x`` may have any name, if no other has several axes."""
    with naming(path):
        if format_of(path) != "array":
            raise InputError("It must be an .npy or .npz file.")
        if path.suffix.lower() == ".npy":
            with path.open("rb") as file:
                return _read(file)
        shapes = array_shapes(path)
        found = [name] if name in shapes else [key for key in shapes if fold(key) == fold(name)]
        if not found and name == "x":
            found = [key for key, shape in shapes.items() if fold(key) not in ("trigger", "y") and len(shape) > 1]
        if len(found) != 1:
            raise InputError(
                f"It needs one array called {name!r}, but has {listing(list(shapes)) or 'none'}. "
                f"numpy.savez(file, {name}=...) gives an array that name."
            )
        with zipfile.ZipFile(path) as archive:
            return _read(archive.open(f"{found[0]}.npy"))


def read_matrix(path: Path) -> "NDArray[Any] | csr_array":
    """The features of an .npy or .npz, which may be one that ``scipy.sparse.save_npz`` wrote."""
    with naming(path):
        if not array_shapes(path).keys() >= SPARSE_PARTS:
            return read_array(path, "x")
        from scipy import sparse

        with zipfile.ZipFile(path) as archive:
            for name in array_shapes(path):
                _check(archive.open(f"{name}.npy"))
        try:
            matrix = sparse.load_npz(path)
        except (KeyError, NotImplementedError) as error:
            raise InputError(f"It is not a whole sparse matrix: {error}") from error
        check_count(max(matrix.shape), f"The sides of a matrix of shape {matrix.shape}")
        if hasattr(matrix, "check_format"):
            matrix.check_format()  # scipy's compiled loops trust the indices
        return sparse.csr_array(matrix)


def read_libsvm(path: Path) -> tuple["NDArray[Any] | csr_array", NDArray[Any]]:
    """Features and labels. The features are dense if that takes less memory."""
    from scipy import sparse
    from sklearn.datasets import load_svmlight_file

    with naming(path), open_bytes(path) as file:
        count_marks(path, b":\n", check_count)
        file.seek(3 if file.read(3) == "\ufeff".encode() else 0)
        try:
            x, y = load_svmlight_file(file)
        except (ValueError, OverflowError) as error:
            raise InputError(f"It is not in LIBSVM's format, a number and then index:value pairs ({error}).") from error
        check_count(x.shape[1], f"{x.shape[1]:,} features")
    return (x.toarray() if 3 * x.nnz > 2 * math.prod(x.shape) else sparse.csr_array(x)), y


def _read(file: IO[bytes]) -> NDArray[Any]:
    _check(file)
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)


def _check(file: IO[bytes]) -> None:
    shape, dtype = _header(file)
    if dtype.hasobject:
        raise InputError("Object arrays cannot be loaded, as allow_pickle would run code. Use .astype(str) or float.")
    check_size(math.prod(shape[:1]), math.prod(shape[1:]))
    check_bytes(math.prod(shape) * dtype.itemsize)


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    old = np.lib.format.read_magic(file) == (1, 0)
    shape, _, dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(file)
    return shape, dtype
