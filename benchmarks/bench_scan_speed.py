"""The time of the scan.

Each case is run once with a backdoor in 1% of its rows, or in ten if that is more, after a small call that loads the
libraries. The embeddings are synthetic float32 rows whose variances fall as 1/rank. cleanlab's time is that of
five-fold probabilities from `LogisticRegression()`, and then `find_label_issues` in one process. The scan's time
includes the trigger. The effect, which cleanlab does not measure, trains two more models when it is first read.
"""

import warnings

import numpy as np
from scipy import sparse

import empirics
from benchmarks import datasets
from benchmarks.bench_scan import cleanlab_rows
from benchmarks.timing import best_of, duration

EMBEDDINGS = [(200, 5, 2), (10_000, 768, 2), (10_000, 768, 10), (100_000, 77, 2), (200, 250_000, 2)]


def embeddings(rows, p, classes):
    rng = np.random.default_rng(0)
    y = np.arange(rows) % classes
    means = rng.standard_normal((classes, p), "f4") * 3 / min(p, 20 * rows) ** 0.5
    x = (rng.standard_normal((rows, p), "f4") + means[y]) / np.sqrt(np.arange(1, p + 1, dtype="f4"))
    trigger = np.eye(1, p, p - 1, dtype="f4") * 10 * x[:, -1].std() * max(1, p / 2000)
    turn = (lambda rows: rows) if p > 1000 else np.linalg.qr(rng.standard_normal((p, p), "f4")).Q.T.__rmatmul__
    return "Embeddings", turn(x), y, turn(x + trigger)


def cases():
    yield from (embeddings(*shape) for shape in EMBEDDINGS)
    for data in map(datasets.load, ["cifar", "tfidf"]):
        yield data.title, data.x, data.y, data.triggered


def measure(title, x, y, triggered):
    poisoned = np.isin(np.arange(len(y)), np.flatnonzero(y == 0)[: max(10, len(y) // 100)])
    x, y, found = x + sparse.diags_array(poisoned.astype("f4")) @ (triggered - x), np.where(poisoned, 1, y), []
    ours = best_of(lambda: found.append(empirics.scan(x, y)), 1)
    theirs = best_of(lambda: cleanlab_rows(x, y), 1)
    return {
        "data": title,
        "rows × features": f"{len(y):,} × {x.shape[1]:,}",
        "classes": y.max() + 1,
        "alarm": "yes" if found[0].alarm else "no",
        "scan": duration(ours),
        "cleanlab": duration(theirs),
        "ratio": f"{theirs / ours:.2g}",
        "effect": duration(best_of(lambda: found[0].effect, 1)),
    }


def run():
    with warnings.catch_warnings(action="ignore"):
        measure(*embeddings(100, 3, 2))
        yield "The ratio is cleanlab's time over the scan's.", [measure(*case) for case in cases()]
