"""Runs one function over many settings, in parallel, and saves each result as it arrives."""

import inspect
import json
import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray

from backdoor_theory.errors import InputError
from backdoor_theory.validation import as_array, whole
from empirics import fingerprints
from empirics.progress import progress
from empirics.workers import on_cluster, on_this_machine

FORMAT = 2
#: A run's file is named after its function and a hash of what was asked. Format 2 adds a hash of all that computed it.
FILE_NAME = re.compile(r"(.+?-[0-9a-f]{24})(-[0-9a-f]{24})?\.json")

Run = dict[str, NDArray[Any]]

#: Runs in this process may fill a global cache, which changes the hash of their code. This maps the new to the old.
_code_before_runs: dict[str, str] = {}


def sweep(
    train: Callable[..., Mapping[str, Any]],
    settings: Sequence[Mapping[str, Any]],
    folder: str | Path,
    *,
    data: Mapping[str, NDArray[Any]] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> list[Run]:
    """The results of ``train(**data, **s)`` for each ``s`` of `settings`, in order, as dictionaries of arrays.

    Each result is saved in `folder`. It is used again for the same arguments, data, code and version of this library.
    Every run gets one BLAS thread, so that its numbers do not depend on `jobs`.

    :param train: a function defined at the top of a module, which draws its randomness from a seed among its
        arguments and returns a dictionary of numbers and arrays.
    :param settings: one dictionary of numbers, text, lists and arrays for each run.
    :param data: large arrays that all runs share and none changes.
    :param jobs: the number of local processes, by default one per core, up to four.
    :param scheduler: the address of a Dask cluster to use instead. Its workers need no access to `folder`.
    """
    jobs = None if jobs is None else whole("jobs", jobs, 1, np.inf)
    if not inspect.isfunction(train) or "<" in train.__qualname__:
        raise InputError("train must be a function at the top of a module, or it could hide settings from the sweep")
    folder, data = Path(folder), {name: as_array(name, array) for name, array in (data or {}).items()}
    code = fingerprints.of_code(train)
    code = _code_before_runs.get(code, code)
    headers = _headers(train, settings, data, code)
    paths = [folder / _file_name(train.__name__, header) for header in headers]
    missing = {path: i for i, path in enumerate(paths) if not path.exists()}
    if missing:
        folder.mkdir(parents=True, exist_ok=True)
        _explain_unused(train.__name__, folder, list(missing), headers[0])
        tasks, total = {i: settings[i] for i in missing.values()}, len(set(paths))
        results = (
            on_cluster(train, tasks, data, scheduler) if scheduler else on_this_machine(train, tasks, data, jobs, code)
        )
        with closing(results), progress(train.__name__, total - len(tasks), total) as show:
            for count, (i, result) in enumerate(results, total - len(tasks) + 1):
                _write(paths[i], headers[i], result)
                show(count)
        _code_before_runs[fingerprints.of_code(train)] = code
    return [_read(path)["result"] for path in paths]


def load(folder: str | Path) -> list[dict[str, Any]]:
    """Every run that any release has saved in `folder`, whether or not :func:`sweep` would use it again.

    Each is a dictionary with its ``settings`` and ``result``, the name of its ``function``, hashes of its ``data``, the
    ``version`` of this library that saved it, and its ``path``.
    """
    if not Path(folder).is_dir():
        raise InputError(f"there is no folder {folder}")
    return [_read(path) for path in sorted(Path(folder).iterdir()) if FILE_NAME.fullmatch(path.name)]


def write_atomically(path: Path, content: bytes) -> None:
    """Write a file that is either whole or absent, whenever the process or the machine stops.

    :meta private:
    """
    draft = path.with_name(f".{uuid4().hex}.partial")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _headers(
    train: Callable[..., Any], settings: Sequence[Mapping[str, Any]], data: Run, code: str
) -> list[dict[str, Any]]:
    """All that each run depends on, default arguments included."""
    parameters = inspect.signature(train).parameters.items()
    defaults = {name: p.default for name, p in parameters if p.default is not p.empty and name not in data}
    shared = {
        "function": f"{train.__module__}.{train.__qualname__}",
        "data": {name: fingerprints.of_array(array) for name, array in data.items()},
        "version": version("backdoor-theory"),
        "code": code,
    }
    return [{**shared, "settings": {**defaults, **run}} for run in settings]


def _file_name(name: str, header: dict[str, Any]) -> str:
    asked = fingerprints.digest(_to_json({key: header[key] for key in ("function", "data", "settings")}))
    software = fingerprints.of_value([header["version"], header["code"], sorted(header["settings"].items())])
    return f"{name}-{asked}-{software}.json"


def _explain_unused(name: str, folder: Path, missing: list[Path], header: dict[str, Any]) -> None:
    """Say why runs are trained although the folder holds results for their settings."""
    names = filter(None, map(FILE_NAME.fullmatch, sorted(os.listdir(folder))))
    saved = {found[1]: folder / found[0] for found in names}
    reasons: Counter[str] = Counter()
    for other in filter(None, (saved.get(path.name.rpartition("-")[0]) for path in missing)):
        try:
            run = _read(other)
        except InputError:
            reasons["this version cannot read them"] += 1
            continue
        if run["version"] != header["version"] or "code" not in run:
            reasons[f"version {run['version']} of backdoor-theory saved them"] += 1
        elif run["code"] != header["code"]:
            reasons["they came from other code, or other values of its global variables"] += 1
        else:
            reasons["their settings had other types, such as a list for an array"] += 1
    for reason, count in reasons.items():
        advice = f"They stay in {folder}, and empirics.sweep.load reads them."
        print(f"Saved runs of {name} were not used ({count}), because {reason}. {advice}", file=sys.stderr)


def _write(path: Path, header: dict[str, Any], result: Any) -> None:
    try:
        run = {**header, "result": {str(name): as_array(name, value) for name, value in result.items()}}
    except (AttributeError, InputError) as error:
        raise InputError(f"a result must be a dictionary of numbers and arrays; got {repr(result)[:60]}") from error
    arrays = {
        part: {name: [a.dtype.str, a.shape] for name, a in run[part].items() if isinstance(a, np.ndarray)}
        for part in ("settings", "result")
    }
    write_atomically(path, _to_json({"format": FORMAT, **run, "arrays": arrays}).encode())


def _to_json(value: Any) -> str:
    def as_list(item: Any) -> Any:
        if not isinstance(item, np.ndarray | np.generic) or isinstance(item, np.longdouble | np.clongdouble):
            raise InputError(f"settings and results must be numbers, text, lists or arrays, not {type(item).__name__}")
        return item.tolist()

    return json.dumps(value, sort_keys=True, default=as_list)


def _read(path: Path) -> dict[str, Any]:
    try:
        run = json.loads(path.read_bytes())
        if run["format"] == 1:  # It recorded no types.
            run["result"] = {name: np.array(values) for name, values in run["result"].items()}
        elif run["format"] == FORMAT:
            for part, arrays in run.pop("arrays").items():
                run[part] |= {
                    name: np.array(run[part][name], dtype).reshape(shape) for name, (dtype, shape) in arrays.items()
                }
        if run["format"] <= FORMAT:
            return {**run, "path": path}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"the saved run {path} is damaged ({error}); delete it to train it again") from error
    raise InputError(f"the saved run {path} has format {run['format']}, which needs a newer backdoor-theory")
