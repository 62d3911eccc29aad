"""Runs one function over many settings, in parallel, and saves each result as it arrives."""

import hashlib
import inspect
import json
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from datetime import timedelta
from importlib.metadata import version
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray
from rich import progress
from rich.console import Console

from backdoor_theory.errors import InputError
from backdoor_theory.validation import whole
from empirics.workers import on_cluster, on_this_machine

FORMAT = 1

Run = dict[str, NDArray]


def sweep(
    train: Callable[..., Mapping[str, Any]],
    settings: Sequence[Mapping[str, Any]],
    folder: str | Path,
    *,
    data: Mapping[str, NDArray] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> list[Run]:
    """The results of ``train(**data, **s)`` for each ``s`` of `settings`, in order, as dictionaries of arrays.

    Each result is saved in `folder` under a hash of the function's name, its arguments and the data, and is read from
    there when it is asked for again. Every run gets one BLAS thread, so that its numbers do not depend on `jobs`.

    :param train: a function defined at the top of a module, which draws its randomness from a seed among its
        arguments and returns a dictionary of numbers and arrays.
    :param settings: one dictionary of numbers, text and lists for each run.
    :param data: large arrays that all runs share and none changes.
    :param jobs: the number of local processes, by default one per core, up to four.
    :param scheduler: the address of a Dask cluster to use instead. Its workers need no access to `folder`.
    """
    jobs = None if jobs is None else whole("jobs", jobs, 1, np.inf)
    folder, data = Path(folder), dict(data or {})
    identities = _identities(train, settings, data)
    paths = [folder / f"{train.__name__}-{_digest(identity)}.json" for identity in identities]
    missing = list({path: i for i, path in enumerate(paths) if not path.exists()}.values())
    if missing:
        folder.mkdir(parents=True, exist_ok=True)
        tasks = {i: settings[i] for i in missing}
        results = on_cluster(train, tasks, data, scheduler) if scheduler else on_this_machine(train, tasks, data, jobs)
        header = {"format": FORMAT, "version": version("backdoor-theory")}
        with closing(results):
            for i, result in _with_progress(results, train.__name__, len(set(paths)), len(missing)):
                write_atomically(paths[i], _to_json({**header, **identities[i], "result": _arrays(result)}).encode())
    return [_read(path) for path in paths]


def write_atomically(path: Path, content: bytes) -> None:
    """Write a file that is either whole or absent, whenever the process or the machine stops."""
    draft = path.with_name(f".{uuid4().hex}.partial")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def fingerprint(array: NDArray) -> str:
    """The type, shape and SHA-256 of an array."""
    if array.dtype.hasobject:
        raise InputError("data must be arrays of numbers or text, not of objects")
    return f"{array.dtype.str} {array.shape} {hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()}"


def _identities(train: Callable, settings: Sequence[Mapping[str, Any]], data: dict[str, NDArray]) -> list[dict]:
    """All that each run depends on, default arguments included."""
    if not inspect.isfunction(train) or "<" in train.__qualname__:
        raise InputError("train must be a function at the top of a module, or it could hide settings from the sweep")
    parameters = inspect.signature(train).parameters.items()
    defaults = {name: p.default for name, p in parameters if p.default is not p.empty and name not in data}
    shared = {
        "function": f"{train.__module__}.{train.__qualname__}",
        "data": {name: fingerprint(array) for name, array in data.items()},
    }
    return [{**shared, "settings": {**defaults, **run}} for run in settings]


def _digest(identity: dict) -> str:
    return hashlib.sha256(_to_json(identity).encode()).hexdigest()[:24]


def _arrays(result: Any) -> Run:
    """A result as it will be read back. One that cannot be is refused before it is saved."""
    try:
        return {name: np.array(value) for name, value in result.items()}
    except (AttributeError, ValueError) as error:
        raise InputError(f"a result must be a dictionary of numbers and arrays; got {repr(result)[:60]}") from error


def _to_json(value: Any) -> str:
    def as_list(item: Any) -> Any:
        if not isinstance(item, np.ndarray | np.generic):
            raise InputError(f"settings and results must be numbers, text, lists or arrays, not {type(item).__name__}")
        return item.tolist()

    return json.dumps(value, sort_keys=True, default=as_list)


def _read(path: Path) -> Run:
    try:
        saved = json.loads(path.read_bytes())
        if saved["format"] <= FORMAT:
            return _arrays(saved["result"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"the saved run {path} is damaged ({error}); delete it to train it again") from error
    raise InputError(f"the saved run {path} has format {saved['format']}, which needs a newer backdoor-theory")


def _with_progress(results: Iterator, name: str, total: int, left: int) -> Iterator:
    """A bar with the time left on a terminal. Anywhere else, such as a cluster's log, a line each minute."""
    console = Console(stderr=True)
    columns: list[str | progress.ProgressColumn] = [
        "{task.description}",
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
    ]
    columns += [progress.TimeElapsedColumn(), "{task.fields[left]}"]
    with progress.Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(name, total=total, completed=total - left, left="")
        start = logged = time.monotonic()
        for done, result in enumerate(results, 1):
            yield result
            now = time.monotonic()
            estimate = f"{timedelta(seconds=round((now - start) / done * (left - done)))} left"
            bar.update(task, advance=1, left=estimate)
            if not console.is_terminal and now - logged > 60:
                console.print(f"{name} {total - left + done}/{total}, {estimate}")
                logged = now
