"""The solver against release 0.1.0.

Each release runs in a process of its own, at default settings, with φ = 0.05. The isotropic data have p = 1000, n =
2000, λ = 0.01 and α up to 30; CIFAR-10 has n = 9600, λ = 1e-4 and α up to 1.5. Where λ varies, it rises to 100 times
that. Scattered points are random in α and λ, and the grid has 1,000 of each. A cell gives the present time, and how
many times faster that is. In the steady state the compiled code is loaded, and each job gives the best of a few runs.
"""

import tempfile

import backdoor_theory as bt
from benchmarks.release import measured_in
from benchmarks.timing import duration

HEADINGS = {
    "solve": "one `solve`",
    "peak": "one `peak`",
    "sweep": "200 α",
    "scattered": "10,000 scattered",
    "grid": "a million on a grid",
    "lambdas": "a million λ",
    "digits": "50 digits",
}


def compare(state, data, losses, jobs):
    before, now = (
        measured_in(tree, "timed_solver.py", state, data, ",".join(losses), ",".join(jobs)) for tree in ("0.1.0", "now")
    )
    return {
        loss: {
            HEADINGS[job]: f"{duration(new)}, {old / new:.3g}×"
            for job, old, new in zip(jobs, before[loss], now[loss], strict=True)
        }
        for loss in losses
    }


def run():
    measured_in("now", "timed_solver.py", "steady", "isotropic", "logistic", "solve")  # fills the cache
    for data in ("isotropic", "CIFAR-10"):
        rows = compare("steady", data, bt.Loss.names, ["solve", "peak", "sweep", "scattered", "grid"])
        yield f"The steady state, {data}:", [{"loss": loss} | row for loss, row in rows.items()]

    rows = []
    for data in ("isotropic", "CIFAR-10"):
        squared, logistic = (
            compare("steady", data, ["squared"], ["lambdas"]),
            compare("steady", data, ["logistic"], ["digits"]),
        )
        rows.append({"data": data} | squared["squared"] | logistic["logistic"])
    yield "The squared loss at a million λ, and the logistic loss to 50 digits:", rows

    first = {}
    for job in ("solve", "peak", "sweep", "scattered"):
        first |= compare("first", "CIFAR-10", ["logistic"], [job])["logistic"]
    with tempfile.TemporaryDirectory() as empty:
        cold = measured_in(
            "now", "timed_solver.py", "first", "CIFAR-10", "logistic", "scattered", NUMBA_CACHE_DIR=empty
        )
    first["the same, with no cache"] = duration(cold["logistic"][0])
    yield "The first call in a fresh process, with its imports, for the logistic loss on CIFAR-10:", [first]
