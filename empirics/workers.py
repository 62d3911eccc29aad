"""Where the runs of a sweep execute: in local processes, or on a Dask cluster. Both yield results as they finish."""

import multiprocessing
import operator
import os
import pickle
import sys
import threading
import time
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import BrokenExecutor
from functools import cache, partial
from importlib import import_module
from importlib.metadata import version
from multiprocessing.connection import Connection, wait
from typing import Any

from threadpoolctl import threadpool_limits

from backdoor_theory.errors import InputError
from empirics import fingerprints

Train = Callable[..., Any]
Arguments = Mapping[str, Any]
Results = Generator[tuple[int, Any], None, None]
MOST_JOBS = 4  # by default, since a run on all the images takes about 1 GB
POLL_SECONDS = 0.1


def on_this_machine(
    train: Train, tasks: Mapping[int, Arguments], data: Arguments, jobs: int | None, code: str
) -> Results:
    """Run `tasks` in `jobs` processes, which share the data through a memory map. One job runs in this process.

    joblib keeps its workers for the next sweep. It starts new ones when `code`, the hash of `train`, has changed.
    """
    import joblib

    jobs = min(jobs or min(joblib.cpu_count(), MOST_JOBS), len(tasks))
    start = {"initializer": _end_with_parent, "initargs": (_parent_pipe()[0], code)}
    with one_thread(), joblib.parallel_config("loky", inner_max_num_threads=1, **start):
        parallel = joblib.Parallel(jobs, batch_size=1, return_as="generator_unordered")
        try:
            yield from parallel(joblib.delayed(_run)(train, data, index, task) for index, task in tasks.items())
        except BrokenExecutor as error:
            advice = "The finished runs are saved; if memory ran out, start again with fewer jobs"
            raise ChildProcessError(f"a worker process died. {advice}.") from error


def on_cluster(train: Train, tasks: Mapping[int, Arguments], data: Arguments, scheduler: str) -> Results:
    """Run `tasks` on the Dask cluster at `scheduler`, which repeats the work of any worker that it loses.

    joblib's Dask backend is not used, as it scatters large arguments, and those are lost with the worker that has them.
    """
    try:
        import cloudpickle
        import dask
        import distributed
    except ModuleNotFoundError:
        raise InputError("a scheduler needs Dask: pip install 'backdoor-theory[cluster]'") from None
    try:
        distributed.comm.resolve_address(scheduler)  # a client would take long to give up on a malformed one
        client = distributed.Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from error
    # The scheduler gets the job as bytes, so it imports none of it. It keeps them, and can send them to new workers.
    job = pickle.dumps(partial(_run_on_worker, cloudpickle.dumps(train), _software(train), data, tasks))
    with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
        run: distributed.Future = client.submit(pickle.loads, job, pure=False)
        finished = distributed.as_completed(
            client.map(operator.call, [run] * len(tasks), list(tasks), pure=False), loop=client.loop
        )
        had_workers = True
        while not finished.is_empty():
            if finished.has_ready():
                try:
                    yield next(finished).result()
                except (distributed.KilledWorker, distributed.CancelledError) as error:
                    raise ConnectionError(f"the cluster lost a run; the finished ones are saved. {error}") from error
                except ImportError as error:
                    raise InputError(f"a worker lacks a package: {error}. Install the same ones everywhere") from error
                continue
            has_workers = bool(client.nthreads())
            if had_workers and not has_workers:
                print(
                    f"Waiting for workers to join {scheduler}, which has none. Finished runs are saved.",
                    file=sys.stderr,
                )
            had_workers = has_workers
            time.sleep(POLL_SECONDS)


def one_thread() -> threadpool_limits:
    """Limits BLAS and OpenMP to one thread, as the last digits of their sums depend on the number of threads."""
    import_module("scipy.linalg")  # SciPy has a BLAS of its own, and only a loaded one can be limited
    return threadpool_limits(1)


@cache
def _parent_pipe() -> tuple[Connection, Connection]:
    """A pipe that nobody writes to. The system closes its writing end when this process ends, however it ends."""
    return multiprocessing.Pipe(duplex=False)


def _end_with_parent(pipe: Connection, code: str) -> None:
    """End this worker once its parent has ended, rather than train on with nobody to save the result."""

    def watch() -> None:
        wait([pipe])
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _software(train: Train) -> tuple[str, str]:
    return version("backdoor-theory"), fingerprints.of_code(train, with_data=False)


def _run(train: Train, data: Arguments, index: int, task: Arguments) -> tuple[int, Any]:
    return index, train(**data, **task)


def _run_on_worker(
    pickled: bytes, software: tuple[str, str], data: Arguments, tasks: Mapping[int, Arguments], index: int
) -> tuple[int, Any]:
    train = pickle.loads(pickled)
    if _software(train) != software:
        raise InputError(
            f"a worker has other code for {train.__name__}, or another version of Python or of backdoor-theory. "
            "Install the same everywhere, and restart the workers"
        )
    one_thread()  # left in force: lifting it would affect the runs in the worker's other threads
    return _run(train, data, index, tasks[index])
