"""The time and memory of the audit.

The data are synthetic float32 embeddings, whose variances fall as 1/rank, in random directions below 1,000 features and
along the axes above. Each audit runs once, with its defaults, in a fresh process, and includes the scan of its input.
Memory is the peak resident size of that process, data and libraries included, as Linux reports it. Its limit is six
times the data, one Gram matrix on the smaller side, and 400 MB.

The row with `LogisticRegression()` is the same audit with scikit-learn's default solver for every reported fit. That
solver stops early, while the audit's own fits run to convergence.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.timing import SCRIPT, duration, process

MODELS = {
    "default": "None",
    "`LogisticRegression()`": "LogisticRegression()",
    "scaler and `LogisticRegression()`": "make_pipeline(StandardScaler(), LogisticRegression())",
}
PROGRAM = """
import json, sys, time
import numpy as np
import empirics
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

x, y = np.load(sys.argv[1]).values()
start = time.perf_counter()
result = empirics.audit(x, y, target=1, model={model})
seconds = time.perf_counter() - start
peak = [line for line in open("/proc/self/status") if line.startswith("VmHWM")][0].split()[1]
print(json.dumps([seconds, 1024 * int(peak), result.fits]))
"""
CASES = [
    (200, 5, 2, "default"),
    (1_000, 768, 2, "default"),
    (10_000, 77, 2, "default"),
    (100_000, 77, 2, "default"),
    (10_000, 768, 2, "default"),
    (10_000, 768, 2, "`LogisticRegression()`"),
    (10_000, 7_680, 2, "default"),
    (200, 250_000, 2, "default"),
    (6_000, 384, 10, "scaler and `LogisticRegression()`"),
]


def save_embeddings(path, rows, p, classes):
    rng = np.random.default_rng(0)
    y = np.arange(rows) % classes
    means = rng.standard_normal((classes, p), "f4") * 3 / min(p, 20 * rows) ** 0.5
    x = (rng.standard_normal((rows, p), "f4") + means[y]) / np.sqrt(np.arange(1, p + 1, dtype="f4"))
    np.savez(path, x=x @ np.linalg.qr(rng.standard_normal((p, p), "f4"))[0] if p < 1000 else x, y=y)


def in_python(path, rows, p, classes, model):
    save_embeddings(path, rows, p, classes)
    command = [sys.executable, "-c", PROGRAM.format(model=MODELS[model]), path]
    seconds, memory, fits = json.loads(subprocess.check_output(command))
    return {
        "rows × features": f"{rows:,} × {p:,}",
        "classes": classes,
        "model": model,
        "fits of the model": fits,
        "time": duration(seconds),
        "memory": f"{memory / 1e6:,.0f} MB",
        "limit": f"{(6 * 4 * rows * p + 8 * min(rows, p) ** 2) / 1e6 + 400:,.0f} MB",
    }


def as_command(path, *options):
    save_embeddings(path, 200, 5, 2)
    seconds = process(SCRIPT, "audit", path, "--target", "1", *options, repeats=1)
    return {"input": "200 × 5", "options": " ".join(options[:1]), "whole command": duration(seconds)}


def run():
    with tempfile.TemporaryDirectory() as folder:
        path, page = Path(folder, "sample.npz"), str(Path(folder, "report.html"))
        yield "`empirics.audit`", [in_python(path, *case) for case in CASES]
        yield "`backdoor-theory audit`", [as_command(path), as_command(path, "--report", page)]
