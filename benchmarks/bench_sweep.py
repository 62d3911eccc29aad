"""The sweep runner and ``reproduce``.

The runner's overhead is the time per run of a function that does nothing, with one job. The peer is
``joblib.Memory``, which also saves each call under a hash of its arguments, though without flushing it to disk.
``reproduce`` runs as a command with one job, start-up included. The figures that need CIFAR-10 are timed only if
``BACKDOOR_THEORY_CIFAR10`` is set.
"""

import os
import tempfile
from functools import partial

import joblib
import numpy as np

from benchmarks.timing import SCRIPT, best_of, duration, process
from empirics.cifar import VARIABLE
from empirics.sweep import sweep


def nothing(images, seed):
    return {"accuracy": np.full(20, seed / 7)}


def with_memory(settings, folder, images):
    cached = joblib.Memory(folder, verbose=0).cache(nothing)
    return [cached(images, **run) for run in settings]


def with_sweep(settings, folder, images):
    return sweep(nothing, settings, folder, data={"images": images}, jobs=1)


def overhead(runs, count):
    images, settings = np.zeros((count, 32, 32, 3), np.uint8), [{"seed": seed} for seed in range(runs)]
    row = {"Runs": f"{runs:,}", "Images": f"{count:,}"}
    for name, runner in [("sweep", with_sweep), ("joblib.Memory", with_memory)]:
        with tempfile.TemporaryDirectory() as folder:
            runner([{"seed": -1}], folder, images)  # pays for the imports
            for state in ("first", "resumed"):
                row[f"`{name}`, {state}"] = duration(best_of(partial(runner, settings, folder, images), 1) / runs)
    return row


def smoke(name):
    with tempfile.TemporaryDirectory() as folder:
        command = SCRIPT, "reproduce", name, "--scale", "smoke", "--jobs", "1", "--out", folder
        return {"Figure": name} | {state: duration(process(*command, repeats=1)) for state in ("First", "Resumed")}


def run():
    yield "Time per run:", [overhead(1000, 1), overhead(25, 12_000)]
    names = ["fig3", "fig4", "fig5", "dip", "convergence"]
    names += ["fig2", "fig6a", "table1"] if os.environ.get(VARIABLE) else []
    yield "`reproduce NAME --scale smoke`:", [smoke(name) for name in names]
