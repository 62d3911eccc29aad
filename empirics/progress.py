"""Shows how far a long job has come, on standard error."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

LOG_SECONDS = 60


@contextmanager
def progress(name: str, first: int, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes the count reached, which started at `first`.

    A terminal gets a bar with the time left. Anything else, such as a cluster's log, gets a line each minute.
    """
    console, start = Console(stderr=True), time.monotonic()
    logged = start

    def show(count: int) -> None:
        nonlocal logged
        now = time.monotonic()
        left = f"{timedelta(seconds=round((now - start) / max(count - first, 1) * max(total - count, 0)))} left"
        bar.update(task, completed=count, left=left)
        if not console.is_terminal and now - logged > LOG_SECONDS:
            console.print(f"{name} {count}/{total}, {left}")
            logged = now

    columns = "{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), "{task.fields[left]}"
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(name, total=total, completed=first, left="")
        yield show
