"""Keeps a search within its time."""

import sys
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class GaveUp(BaseException):
    """Time ran out, or the next step is too large to start. Like an interrupt, it passes library handlers."""


class Clock:
    def __init__(self, seconds: float) -> None:
        self.end = time.monotonic() + seconds

    @property
    def left(self) -> float:
        return self.end - time.monotonic()

    def share(self, fraction: float) -> "Clock":
        """A clock with that part of the time that is left."""
        return Clock(self.left * fraction)

    def tick(self, *_: object) -> None:
        if time.monotonic() > self.end:
            raise GaveUp("the time ran out")

    def watch(self, work: Callable[[], T]) -> T:
        """Run library code that takes no time limit, by ticking at each of its calls. It works in any thread."""
        previous = sys.gettrace()
        sys.settrace(self.tick)
        try:
            return work()
        finally:
            sys.settrace(previous)
