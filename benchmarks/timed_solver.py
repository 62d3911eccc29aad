"""Times one row of `bench_solver` in this process, and prints it as JSON. It runs on release 0.1.0 too."""

import json
import sys
import time

import numpy as np

import backdoor_theory as bt

DATA = {
    "isotropic": (lambda: bt.Geometry.isotropic(1000), 2000, 1e-2, 30),
    "CIFAR-10": (bt.Geometry.cifar10, 9600, 1e-4, 1.5),
}


def jobs(data, loss):
    """Each job, and how often it is repeated."""
    make, n, lam, top = DATA[data]
    g, rng = make(), np.random.default_rng(0)

    def solve(lam=lam, alpha=top / 3, **options):
        return lambda: bt.solve(g, loss, n=n, lam=lam, phi=0.05, alpha=alpha, **options).h_v

    return {
        "solve": (solve(), 20),
        "peak": (lambda: bt.peak(g, "attack_success", loss=loss, n=n, lam=lam, phi=0.05).alpha, 5),
        "sweep": (solve(alpha=np.linspace(0, top, 200)), 5),
        "scattered": (solve(lam * 100 ** rng.random(10_000), top * rng.random(10_000)), 2),
        "grid": (solve(np.geomspace(lam, 100 * lam, 1000)[:, None], np.linspace(0, top, 1000)), 2),
        "lambdas": (solve(np.geomspace(lam, 100 * lam, 10**6)), 3),
        "digits": (solve(digits=50), 3),
    }


def seconds(job):
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def main(state, data, losses, names):
    if state == "steady":  # a job that is large enough to load the compiled code
        jobs(data, "logistic")["scattered"][0]()
    times = {}
    for loss in losses.split(","):
        chosen = [jobs(data, loss)[name] for name in names.split(",")]
        times[loss] = [min(seconds(job) for _ in range(repeats if state == "steady" else 1)) for job, repeats in chosen]
    print(json.dumps(times))


main(*sys.argv[1:])
