"""Clocks that all benchmarks share."""

import subprocess
import sys
import time
from pathlib import Path

SCRIPT = str(Path(sys.executable).with_name("backdoor-theory"))


def best_of(work, repeats=5):
    """The shortest of `repeats` calls of `work`, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def process(*command, repeats=5):
    """The shortest of `repeats` runs of a command, in seconds. The command must succeed."""
    return best_of(lambda: subprocess.run(command, check=True, capture_output=True), repeats)


def duration(seconds):
    """Three digits and a unit."""
    for unit, size in [("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)]:
        if seconds >= size * 0.9995 or unit == "ns":
            return f"{float(f'{seconds / size:.3g}'):g} {unit}"


def load_compiled_solver():
    """Give the solver a job that is large enough for it to change to compiled code."""
    import backdoor_theory as bt

    bt.solve(bt.Geometry.isotropic(10), n=100, lam=1, phi=0.1, alpha=range(5000))
