"""Tells a file's format from its extension, and opens it through any compression."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from backdoor_theory.errors import InputError

MAX_BYTES = 2 * 2**30
COMPRESSIONS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
FORMATS = {
    "array": [".npy", ".npz"],
    "parquet": [".parquet", ".pq"],
    "workbook": [".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"],
    "libsvm": [".libsvm", ".svm", ".svmlight"],
    "arff": [".arff"],
    "jsonl": [".jsonl", ".ndjson"],
}
STREAMED = {"text", "libsvm", "arff", "jsonl"}
CONVERSIONS = {
    (".pt", ".pth"): ("PyTorch", "numpy.save('x.npy', torch.load({!r}).float().numpy(force=True))"),
    (".pkl", ".pickle"): ("pickle", "pandas.read_pickle({!r}).to_csv('table.csv', index=False)"),
    (".joblib",): ("joblib", "numpy.save('x.npy', joblib.load({!r}))"),
    (".safetensors",): ("safetensors", "numpy.savez('data.npz', **safetensors.numpy.load_file({!r}))"),
    (".h5", ".hdf5"): ("HDF5", "numpy.savez('data.npz', **h5py.File({!r}))"),
    (".mat",): ("MATLAB", "numpy.savez('data.npz', **scipy.io.loadmat({!r}))"),
    (".mtx",): ("Matrix Market", "scipy.sparse.save_npz('x.npz', scipy.io.mmread({!r}))"),
    (".feather", ".arrow"): ("Arrow", "pandas.read_feather({!r}).to_parquet('table.parquet')"),
    (".json",): ("JSON", "pandas.read_json({!r}).to_csv('table.csv', index=False)"),
    (".dta",): ("Stata", "pandas.read_stata({!r}).to_csv('table.csv', index=False)"),
    (".sav",): ("SPSS", "pandas.read_spss({!r}).to_csv('table.csv', index=False)"),
    (".sas7bdat", ".xpt"): ("SAS", "pandas.read_sas({!r}).to_csv('table.csv', index=False)"),
    (".rds",): ("R", "write.csv(readRDS({!r}), 'table.csv')"),
    (".tar", ".tgz", ".zst"): ("packed", "shutil.unpack_archive({!r})"),
}


class FileError(InputError):
    """An error whose message already names its file."""


def extension(path: Path) -> str:
    """The extension that comes before that of any compression."""
    return (Path(path.stem) if path.suffix.lower() in [*COMPRESSIONS, ".zip"] else path).suffix.lower()


def format_of(path: Path) -> str:
    """A key of FORMATS, or else "text". A known format that is not read is refused with the line that converts it."""
    suffix = extension(path)
    for suffixes, (name, line) in CONVERSIONS.items():
        if suffix in suffixes:
            raise InputError(f"{name} files are not read. If you trust this one, convert it: {line.format(str(path))}")
    found = next((name for name, suffixes in FORMATS.items() if suffix in suffixes), "text")
    if suffix != path.suffix.lower() and found not in STREAMED:
        raise InputError(f"A {suffix} file must be unpacked before it is read.")
    return found


def open_bytes(path: Path) -> IO[bytes]:
    """The contents of a file, which may be compressed or be the only file of a .zip."""
    if path.suffix.lower() != ".zip":
        return COMPRESSIONS.get(path.suffix.lower(), open)(path, "rb")
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]
        if len(names) != 1:
            raise InputError(f"A .zip must hold one file, but this one holds {len(names):,}. Unpack it.")
        return archive.open(names[0])


def open_text(path: Path, encoding: str) -> IO[str]:
    """The text of a file, without a byte-order mark and with every kind of line end read as a line feed."""
    return io.TextIOWrapper(
        open_bytes(path), "utf-8-sig" if "é".encode(encoding, "ignore") == b"\xc3\xa9" else encoding
    )


def check_bytes(size: int, most: int = MAX_BYTES) -> None:
    if size > most:
        raise InputError(f"Unpacked, it is past the limit of {most >> 20:,} MiB. Save it as Parquet or .npz.")


def count_marks(path: Path, marks: bytes, check: Callable[[int], None]) -> None:
    """Pass through the file, and `check` the running count of `marks`, so that too large a one is never parsed."""
    check_bytes(path.stat().st_size)
    count = 0
    with open_bytes(path) as file:
        while chunk := file.read(2**22):
            count += max(map(chunk.count, marks))
            check_bytes(file.tell())
            check(count)


@contextmanager
def naming(path: Path, verb: str = "read") -> Iterator[None]:
    """Put the file's name on whatever goes wrong with it."""
    field_limit = csv.field_size_limit(MAX_BYTES - 1)  # one cell may hold a long embedding
    try:
        yield
    except FileError:
        raise
    except UnicodeError as error:
        raise FileError(
            f"{str(path)!r} is not text in the encoding that was expected ({error}). Set --encoding, for instance to "
            "cp1252 or utf-16. A file in another format needs that format's extension."
        ) from error
    except (ValueError, OSError, EOFError, csv.Error, zipfile.BadZipFile, zlib.error, lzma.LZMAError) as error:
        raise FileError(f"cannot {verb} {str(path)!r}: {str(error).strip()}") from error
    finally:
        csv.field_size_limit(field_limit)
