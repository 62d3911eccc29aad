"""Where the runs of a sweep execute: in local processes, or on a Dask cluster. Both yield results as they finish."""

import os
import sys
import threading
import time
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import BrokenExecutor
from importlib import import_module
from typing import Any

from threadpoolctl import threadpool_limits

from backdoor_theory.errors import InputError

Tasks = Mapping[int, Mapping[str, Any]]
Results = Generator[tuple[int, Any], None, None]


def on_this_machine(train: Callable, tasks: Tasks, data: dict, jobs: int | None) -> Results:
    """Run `tasks` in `jobs` processes, which share the data through a memory map. One job runs in this process."""
    import joblib

    jobs = jobs or min(joblib.cpu_count(), 4)  # a run on all the images takes about 1 GB
    with one_thread(), joblib.parallel_config("loky", inner_max_num_threads=1, initializer=_end_with_parent):
        parallel = joblib.Parallel(min(jobs, len(tasks)), batch_size=1, return_as="generator_unordered")
        try:
            yield from parallel(joblib.delayed(_run)(task, train, data) for task in tasks.items())
        except BrokenExecutor as error:
            advice = "The finished runs are saved; if memory ran out, start again with fewer jobs"
            raise ChildProcessError(f"a worker process died. {advice}.") from error


def on_cluster(train: Callable, tasks: Tasks, data: dict, scheduler: str) -> Results:
    """Run `tasks` on the Dask cluster at `scheduler`, which repeats the work of any worker that it loses.

    joblib's Dask backend is not used, as it scatters large arguments, and those die with the worker that holds them.
    """
    try:
        import dask
        import distributed
    except ModuleNotFoundError:
        raise InputError("a scheduler needs Dask: pip install 'backdoor-theory[cluster]'") from None
    try:
        distributed.comm.resolve_address(scheduler)  # a client would take long to give up on a malformed one
        client = distributed.Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from error
    with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
        if not client.nthreads():
            print(f"Waiting for workers to join {scheduler}", file=sys.stderr)
        # As a task, the data stays with the scheduler, which can send it again.
        shared: distributed.Future = client.submit(dict, data, pure=False)
        futures = client.map(_run_on_worker, list(tasks.items()), train=train, data=shared, pure=False)
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                yield future.result()
            except (distributed.KilledWorker, distributed.CancelledError) as error:
                raise ConnectionError(f"the cluster lost a run; the finished ones are saved. {error}") from error


def _end_with_parent() -> None:
    """End this worker once its parent is killed, rather than train on with nobody to save the result."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _run(task: tuple[int, Mapping[str, Any]], train: Callable, data: dict) -> tuple[int, Any]:
    index, settings = task
    return index, train(**data, **settings)


def _run_on_worker(task: tuple[int, Mapping[str, Any]], train: Callable, data: dict) -> tuple[int, Any]:
    one_thread()  # left in force: lifting it would affect the runs in the worker's other threads
    return _run(task, train, data)


def one_thread() -> threadpool_limits:
    """Limits BLAS and OpenMP to one thread, as the last digits of their sums depend on the number of threads."""
    import_module("scipy.linalg")  # SciPy has a BLAS of its own, and only a loaded one can be limited
    return threadpool_limits(1)
