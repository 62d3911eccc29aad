"""The audit's progress bar, which shows on standard error if that is a terminal."""

import itertools

from rich import progress
from rich.console import Console


class Progress:
    """A bar over `steps` parts of the work, with the number of models that have been trained."""

    def __init__(self, steps: int) -> None:
        console = Console(stderr=True)
        columns = "{task.description}", progress.BarColumn(), "{task.fields[fits]} fits", progress.TimeElapsedColumn()
        self._bar = progress.Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
        self._task = self._bar.add_task("Reading the data", total=steps, completed=-1, fits=0)
        self._fits = itertools.count(1)

    def __enter__(self) -> "Progress":
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def begin(self, step: str) -> None:
        self._bar.update(self._task, description=step, advance=1)

    def count_fit(self) -> None:
        self._bar.update(self._task, fits=next(self._fits))
