"""CIFAR-10 (Krizhevsky, 2009), from the official binary archive or from a local file. Nothing is unpickled."""

import os
import sys
import tarfile
import time
import zlib
from collections.abc import Sequence
from http import HTTPStatus
from pathlib import Path, PurePosixPath

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from backdoor_theory.errors import InputError
from empirics.data.arrays import read_array
from empirics.progress import progress

URL = "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz"
SHA256 = "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"
VARIABLE = "BACKDOOR_THEORY_CIFAR10"
CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
BATCHES = (*(f"data_batch_{i}.bin" for i in range(1, 6)), "test_batch.bin")
RECORD = 1 + 3 * 32 * 32  # bytes: the label, then the image, channel first
MB = 10**6
TIMEOUT_SECONDS = 60
#: A download is given up after so many attempts in a row that add nothing. The pause doubles with each.
RETRIES, PAUSE_SECONDS = 4, 0.5

Images = tuple[NDArray[np.uint8], NDArray[np.integer]]


def cifar10(classes: Sequence[int | str] = (0, 1), source: str | Path | None = None) -> Images:
    """All images of two classes, as uint8 of shape (N, 32, 32, 3), and their labels −1 and +1.

    :param classes: class −1 and then class +1, the attacker's target, by number or by name.
    :param source: ``cifar-10-binary.tar.gz``, or an ``.npz`` with the images as ``x`` and the class numbers as ``y``.
        The default is the file named by ``BACKDOOR_THEORY_CIFAR10``, or else the archive, downloaded once.
    """
    pair = class_numbers(classes)
    path = Path(source or os.environ.get(VARIABLE) or download()).expanduser()
    try:
        images, labels = _read_npz(path) if path.suffix.lower() == ".npz" else _read_archive(path)
    except (OSError, EOFError, tarfile.TarError, zlib.error) as error:
        raise InputError(f"cannot read CIFAR-10 from {path}: {error}") from error
    for number in pair:
        if number not in labels:
            raise InputError(f"{path} has no images of class {number} ({CLASSES[number]})")
    keep = np.isin(labels, pair)
    return np.ascontiguousarray(images[keep]), np.where(labels[keep] == pair[1], 1, -1)


def class_numbers(classes: Sequence[int | str]) -> list[int]:
    """The numbers of two different classes, given by number or by name."""
    known = {key: number for number, name in enumerate(CLASSES) for key in (name, str(number))}
    numbers = [known.get(str(name).lower(), -1) for name in classes]
    if len(numbers) != 2 or numbers[0] == numbers[1] or -1 in numbers:
        raise InputError(f"classes must be two different ones of 0 to 9 or {', '.join(CLASSES)}, not {classes}")
    return numbers


def download() -> str:
    """The path of the official archive in the user's cache. It is kept only if its SHA-256 is right."""
    import pooch

    cache, name = pooch.os_cache("backdoor-theory"), PurePosixPath(URL).name
    pooch.get_logger().setLevel("WARNING")
    try:
        return pooch.retrieve(URL, f"sha256:{SHA256}", fname=name, path=cache, downloader=_download_to)
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot download {URL}: {error}\nThe same command continues an unfinished download. Or fetch the file "
            f"another way, and name it with --cifar10 or {VARIABLE}."
        ) from error


def _download_to(url: str, output: str, _: object) -> None:
    """Download into a file that outlives an interruption, and continue from its end after each lost connection."""
    import requests

    part = Path(output).with_name(f"{PurePosixPath(url).name}.part")
    print(f"Downloading {url} (170 MB) to {part.parent}. Its host can be slow.", file=sys.stderr)
    with FileLock(part.with_suffix(".lock")):
        part.touch()
        failures, longest = 0, part.stat().st_size
        while True:
            try:
                _continue_download(url, part)
                break
            except requests.RequestException as error:
                failures = 0 if part.stat().st_size > longest else failures + 1
                longest = max(longest, part.stat().st_size)
                status = getattr(error.response, "status_code", None)
                permanent = isinstance(error, ValueError) or status in (401, 403, 404, 410)
                if permanent or failures > RETRIES:
                    raise
                print(f"The download stopped at {longest / MB:.0f} MB, and is tried again: {error}", file=sys.stderr)
                time.sleep(PAUSE_SECONDS * 2**failures)
        part.replace(output)


def _continue_download(url: str, part: Path) -> None:
    import requests

    headers = {"Range": f"bytes={part.stat().st_size}-", "Accept-Encoding": "identity"}
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
        if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:  # Nothing is left to fetch.
            return
        response.raise_for_status()
        with part.open("ab" if response.status_code == HTTPStatus.PARTIAL_CONTENT else "wb") as file:
            size = file.tell() + int(response.headers.get("Content-Length", 0))
            with progress("CIFAR-10, MB", file.tell() // MB, size // MB) as show:
                for chunk in response.iter_content(2**14):
                    file.write(chunk)
                    show(file.tell() // MB)


def _read_npz(path: Path) -> Images:
    images, labels = read_array(path, "x"), read_array(path, "y").ravel()
    if images.dtype != np.uint8 or images.shape != (len(labels), 32, 32, 3):
        wanted, found = f"uint8 of shape ({len(labels)}, 32, 32, 3)", f"{images.dtype} of shape {images.shape}"
        raise InputError(f"x in {path} must be {wanted}, not {found}")
    return images, labels


def _read_archive(path: Path) -> Images:
    if not tarfile.is_tarfile(path):
        raise InputError(f"{path} is neither a tar archive nor named .npz")
    batches = {}
    with tarfile.open(path) as archive:
        for member in archive:
            name = PurePosixPath(member.name).name
            if name in BATCHES and member.isfile() and (content := archive.extractfile(member)):
                batches[name] = content.read()
        archive.fileobj.read(-1)  # gzip compares its checksum only at the very end
    for name in BATCHES:
        if name not in batches:
            raise InputError(f"{path} lacks {name}; it must be the binary version of CIFAR-10, not the Python one")
        if len(batches[name]) % RECORD:
            raise InputError(f"{name} in {path} does not hold whole records of {RECORD} bytes")
    records = np.frombuffer(b"".join(batches[name] for name in BATCHES), np.uint8).reshape(-1, RECORD)
    return records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), records[:, 0]
