"""Reads one array of a user's ``.npy`` or ``.npz`` file. Nothing is unpickled."""

import math
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO

import numpy as np

from backdoor_theory.errors import InputError

MAX_VALUES = 10**9


def read_array(
    path: Path, name: str, check_shape: Callable[[tuple[int, ...]], None] = lambda shape: None
) -> np.ndarray:
    """An ``.npy``, or the array `name` of an ``.npz`` in any letter case. `check_shape` runs before values are read.

    The features ``x`` may have any name, if no other array has several dimensions.
    """
    if path.suffix.lower() not in (".npy", ".npz"):
        raise InputError(f"{str(path)!r} must be an .npy or .npz file")
    try:
        if path.suffix.lower() == ".npy":
            with path.open("rb") as file:
                return _read(file, check_shape)
        with zipfile.ZipFile(path) as archive:
            members = {member.removesuffix(".npy"): member for member in archive.namelist() if member.endswith(".npy")}
            found = [key for key in members if key.strip().lower() == name.strip().lower()]
            found = found or [
                key
                for key in members
                if name == "x" and key != "trigger" and len(_shape(archive.open(members[key]))) > 1
            ]
            if len(found) != 1:
                raise InputError(f"{str(path)!r} needs one array called {name!r}; it has {list(members)[:10]}")
            return _read(archive.open(members[found[0]]), check_shape)
    except InputError:
        raise
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"cannot read the array {name!r} from {str(path)!r}: {error}") from error


def _read(file: IO[bytes], check_shape: Callable[[tuple[int, ...]], None]) -> np.ndarray:
    shape = _shape(file)
    check_shape(shape)
    if math.prod(shape) > MAX_VALUES:
        raise ValueError(f"its shape {shape} is past the limit of {MAX_VALUES:,} values")
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)


def _shape(file: IO[bytes]) -> tuple[int, ...]:
    old = np.lib.format.read_magic(file) == (1, 0)
    return (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(file)[0]
