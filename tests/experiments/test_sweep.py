import json
import os
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from backdoor_theory import InputError
from empirics.sweep import sweep

X = np.random.default_rng(0).standard_normal((2000, 100))  # large enough for joblib to map it into memory


@pytest.fixture
def toy(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
    return import_module("toy")


@pytest.fixture
def log(tmp_path):
    (tmp_path / "log").touch()
    return tmp_path / "log"


def values(runs):
    return np.array([run["value"] for run in runs])


def expected(toy, count):
    with threadpool_limits(1):
        return values(toy.product(X, seed) for seed in range(count))


@pytest.mark.parametrize("jobs", [1, 2])
def test_results_are_exact_and_in_order_with_one_thread_each(toy, tmp_path, jobs):
    with threadpool_limits(2):
        before = threadpool_info()
        runs = sweep(toy.product, [{"seed": seed} for seed in range(6)], tmp_path, data={"x": X}, jobs=jobs)
        assert all(pool in threadpool_info() for pool in before)
    assert np.array_equal(values(runs), expected(toy, 6))
    assert {int(run["threads"]) for run in runs} == {1}


def test_only_the_same_settings_and_data_reuse_a_run(toy, tmp_path, log):
    def started(x, **settings):
        log.write_text("")
        sweep(toy.product, [{"seed": 0, "log": str(log), **settings}] * 2, tmp_path, data={"x": x}, jobs=1)
        return len(log.read_text().split())

    changed = X.copy()
    changed[1000, 50] += 1e-12
    assert started(X) == 1
    assert started(X) == started(np.asfortranarray(X), scale=1.0) == 0
    assert started(X, scale=1 + 1e-15) == started(changed) == started(X.reshape(1000, 200)) == 1


def test_a_killed_sweep_loses_only_the_run_in_flight(toy, tmp_path, log):
    np.save(tmp_path / "x.npy", X)
    settings = [{"seed": seed, "log": str(log), "fatal": 3} for seed in range(6)]
    script = f"""import numpy, toy; from empirics.sweep import sweep
sweep(toy.product, {settings}, "runs", data={{"x": numpy.load("x.npy")}}, jobs=1)"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -9
    runs = sweep(toy.product, settings, tmp_path / "runs", data={"x": X}, jobs=1)
    assert log.read_text().split() == list("0123345")
    assert np.array_equal(values(runs), expected(toy, 6))


def test_an_interrupted_write_leaves_no_run(toy, tmp_path, monkeypatch):
    def interrupt(descriptor):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        sweep(toy.fragile, [{"seed": 0}], tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_failing_run_raises_and_keeps_the_others(toy, tmp_path):
    with pytest.raises(ZeroDivisionError):
        sweep(toy.fragile, [{"seed": seed} for seed in range(4)], tmp_path, jobs=1)
    assert len(list(tmp_path.iterdir())) == 2


def test_a_killed_process_is_reported(toy, tmp_path, log):
    settings = [{"seed": seed, "log": str(log), "fatal": 1} for seed in range(3)]
    with pytest.raises(ChildProcessError, match="fewer jobs"):
        sweep(toy.product, settings, tmp_path, data={"x": X}, jobs=2)


def test_format_1_opens_and_other_files_are_refused(toy, tmp_path):
    path = tmp_path / "fragile-c285511ca7c302755a0bb655.json"
    path.write_text(json.dumps({"format": 1, "result": {"value": [0.5, 2]}}))
    assert sweep(toy.fragile, [{"seed": 2}], tmp_path)[0]["value"].tolist() == [0.5, 2]
    for content, cause in [('{"format": 2}', "newer"), ('{"form', "damaged"), ("[]", "damaged")]:
        path.write_text(content)
        with pytest.raises(InputError, match=cause):
            sweep(toy.fragile, [{"seed": 2}], tmp_path)


@pytest.mark.parametrize("result", [0.5, None, {"ragged": [[1], [2, 3]]}])
def test_a_result_that_could_not_be_read_back_is_not_saved(toy, tmp_path, result):
    with pytest.raises(InputError, match="dictionary of numbers and arrays"):
        sweep(toy.echo, [{"result": result}], tmp_path)
    assert not list(tmp_path.iterdir())


def test_what_cannot_be_keyed_is_refused(toy, tmp_path):
    with pytest.raises(InputError, match="top of a module"):
        sweep(lambda seed: {}, [{"seed": 0}], tmp_path)
    with pytest.raises(InputError, match="not Generator"):
        sweep(toy.fragile, [{"seed": np.random.default_rng(0)}], tmp_path)


def test_workers_end_with_a_killed_sweep(toy, tmp_path, log):
    settings = [{"seed": seed, "log": str(log), "pause": 60} for seed in range(2)]
    script = f"""import numpy, toy; from empirics.sweep import sweep
sweep(toy.product, {settings}, "runs", data={{"x": numpy.ones(1)}}, jobs=2)"""
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, stdout=subprocess.PIPE) as process:
        while len(log.read_text().split()) < 2 and process.poll() is None:
            time.sleep(0.05)
        process.kill()
        process.communicate(timeout=30)  # the pipe closes when the last worker has ended
    assert process.returncode == -9


def test_a_dask_cluster_that_loses_a_worker(toy, tmp_path, log):
    distributed = pytest.importorskip("distributed")
    with pytest.raises(InputError, match="unknown address scheme"):
        sweep(toy.fragile, [{"seed": 0}], tmp_path, scheduler="typo://127.0.0.1")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster:
        settings = [{"seed": seed, "log": str(log), "pause": 0.05, "fatal": 4} for seed in range(10)]
        runs = sweep(toy.product, settings, tmp_path / "runs", data={"x": X}, scheduler=cluster.scheduler_address)
        with pytest.raises(ZeroDivisionError):
            sweep(toy.fragile, [{"seed": 2}], tmp_path, scheduler=cluster.scheduler_address)
    assert log.read_text().split().count("4") == 2
    assert np.array_equal(values(runs), expected(toy, 10))
    assert {int(run["threads"]) for run in runs} == {1}
