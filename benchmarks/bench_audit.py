"""The audit against scikit-learn.

The data are synthetic float32 embeddings with 768 features and variances that fall as 1/rank. The audit runs with its
defaults. Its grid is every setting of direction, poison rate, α and λ that it evaluates by theory. Training that
grid on the same three splits would take too long, so scikit-learn's time is **estimated from a sample** of 12 settings,
drawn from the audit's predicted curves, each fitted once by ``LogisticRegression`` with its default solver and
tolerance. Memory is the peak that ``tracemalloc`` sees, the data not counted.
"""

import tempfile
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

import empirics
from benchmarks.timing import SCRIPT, best_of, duration, process
from empirics.poisoning import poison


def embeddings(rows, p=768):
    rng = np.random.default_rng(0)
    rotation, mean = np.linalg.qr(rng.normal(size=(p, p)))[0], 0.07 * rng.normal(size=p)
    y = 2 * (np.arange(rows) % 2) - 1
    return ((rng.normal(size=(rows, p)) + np.outer(y, mean)) / np.sqrt(np.arange(1, p + 1)) @ rotation).astype("f4"), y


def scikit_learn_fit(x, y, result):
    """The mean time of one fit over a sample of the audit's settings."""
    train, _, order = result.splits[0]
    settings = result.exposure.curve + result.regularisation.curve
    times = []
    for i in np.random.default_rng(0).choice(len(settings), 12, replace=False):
        attack = settings[i]
        data = [part[train] for part in poison(x, y, result.trigger, order[: attack.poisoned], attack.alpha)]
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            times.append(best_of(lambda C=attack.C, data=data: LogisticRegression(C=C).fit(*data), 1))
    return np.mean(times)


def in_python(rows):
    x, y = embeddings(rows)
    tracemalloc.start()
    result = empirics.audit(x, y, target=1)
    memory = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    seconds = best_of(lambda: empirics.audit(x, y, target=1), 1)
    grid = scikit_learn_fit(x, y, result) * result.settings * len(result.splits)
    return {
        "rows": f"{rows:,}",
        "settings": f"{result.settings:,}",
        "models trained": result.fits,
        "audit": duration(seconds),
        "memory": f"{memory / 2**20:,.0f} MiB",
        "scikit-learn, estimated": duration(grid),
        "ratio": f"{grid / seconds:,.0f}×",
    }


def as_command(rows, p, suffix, *options):
    x, y = embeddings(rows, p)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "sample" + suffix)
        if suffix == ".npz":
            np.savez(path, x=x, y=y)
        else:
            pd.DataFrame(x).assign(y=y).to_csv(path, index=False)
        output = [part for option in options for part in (option, Path(folder, "report.html"))]
        seconds = process(SCRIPT, "audit", path, "--label", "y", "--target", "1", *output, repeats=1)
    return {"input": f"{rows:,} × {p} as {suffix}", "options": " ".join(options), "whole command": duration(seconds)}


def run():
    yield "`empirics.audit`", [in_python(10_000), in_python(100_000)]
    cases = [(500, 30, ".csv"), (10_000, 768, ".npz"), (10_000, 768, ".csv", "--report")]
    yield "`backdoor-theory audit`", [as_command(*case) for case in cases]
