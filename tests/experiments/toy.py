"""Runs for the tests of the sweep, in a module that other processes can import."""

import os
import signal
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info


def product(x, seed, scale=1.0, log=None, pause=0.0, fatal=None):
    """A BLAS product. Each start is noted in `log`, and the first run of the seed `fatal` kills its process."""
    if log:
        first = str(seed) not in Path(log).read_text().split()
        with open(log, "a") as file:
            print(seed, file=file)
        if first and seed == fatal:
            os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(pause)
    noise = np.random.default_rng(seed).standard_normal((len(x), 3))
    return {"value": scale * (x.T @ noise)[:4], "threads": max(pool["num_threads"] for pool in threadpool_info())}


def echo(result):
    return result


def fragile(seed):
    return {"value": 1 / (seed - 2)}


def doubled(x):
    return {"value": 2 * x}
