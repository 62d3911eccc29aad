import json
import os
import shutil
import subprocess
import sys
import time
from importlib import import_module, invalidate_caches, reload
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from backdoor_theory import InputError
from empirics.sweep import load, sweep

RELEASED = Path(__file__).parents[1] / "released" / "runs"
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


def test_runs_of_release_0_1_0_are_loaded_whole_and_not_reused(toy, tmp_path, capsys):
    folder = shutil.copytree(RELEASED, tmp_path / "runs")
    runs = load(folder)
    assert len(runs) == len(list(RELEASED.iterdir())) == 4
    for run in runs:
        written = json.loads(run.pop("path").read_bytes())
        assert {**run, "result": {name: array.tolist() for name, array in run["result"].items()}} == written
    assert sweep(toy.fragile, [{"seed": 0}, {"seed": 1}], folder, jobs=1)[0]["value"] == -0.5
    assert "not used (1), because version 0.1.0 of backdoor-theory saved them" in capsys.readouterr().err
    assert len(load(folder)) == 6


def test_runs_of_another_version_are_not_reused(toy, tmp_path, capsys, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("empirics.sweep.version", lambda name: "9.9")
        sweep(toy.fragile, [{"seed": 0}], tmp_path)
    sweep(toy.fragile, [{"seed": 0}], tmp_path)
    assert "version 9.9" in capsys.readouterr().err
    assert len({run["version"] for run in load(tmp_path)}) == 2


def test_damaged_and_newer_files_are_refused(toy, tmp_path):
    sweep(toy.fragile, [{"seed": 0}], tmp_path)
    [path] = tmp_path.iterdir()
    for content, cause in [('{"format": 3}', "newer"), ('{"form', "damaged"), ("[]", "damaged")]:
        path.write_text(content)
        with pytest.raises(InputError, match=cause):
            sweep(toy.fragile, [{"seed": 0}], tmp_path)
    with pytest.raises(InputError, match="no folder"):
        load(tmp_path / "typo")


def test_results_keep_their_types(toy, tmp_path):
    result = {
        "single": np.float32(0.1),
        "large": np.array([2**64 - 1, 1], np.uint64),
        "empty": np.zeros((0, 3), np.int8),
        "half": np.array([np.nan, -np.inf, 0.1], np.float16),
        "flags": np.eye(2, dtype=bool),
        "text": "cpu",
    }
    for run in sweep(toy.echo, [{"result": result}], tmp_path)[0], load(tmp_path)[0]["result"]:
        for name, value in result.items():
            np.testing.assert_array_equal(run[name], value, strict=True)


def test_a_list_is_not_an_array(toy, tmp_path, capsys):
    forms = [[1, 2], np.array([1, 2]), np.array([1, 2], np.uint8)]
    runs = [sweep(toy.doubled, [{"x": x}], tmp_path)[0]["value"] for x in forms]
    assert [run.tolist() for run in runs] == [[1, 2, 1, 2], [2, 4], [2, 4]]
    assert runs[2].dtype == np.uint8
    assert "other types" in capsys.readouterr().err
    assert sum(isinstance(run["settings"]["x"], np.ndarray) for run in load(tmp_path)) == 2


SCRIPT = """
import dataclasses, functools, threading
import numpy as np
import neighbour

RATE, TABLE, LOCK, CACHE = 1, {"a": np.ones(2), "b": {"x", "y"}}, threading.Lock(), {}

@dataclasses.dataclass
class Model:
    width: int = 10
    @property
    def size(self):
        return self.width + 100

@functools.cache
def helper():
    return 1000

def unused():
    return "unused"

def train(seed):
    from late import VALUE
    with LOCK:
        CACHE[seed] = sum(RATE * a for a in TABLE["a"]) + Model().size + helper() + neighbour.offset() + VALUE
    return {"value": CACHE[seed] + 0}
"""


@pytest.mark.parametrize(
    ("file", "old", "new", "change"),
    [
        ("script", "[seed] + 0", "[seed] + 1", 1),
        ("script", "return 1000", "return 1002", 2),
        ("script", "CACHE = 1", "CACHE = 3", 4),
        ("script", "ones(2)", "ones(5)", 3),
        ("script", "int = 10", "int = 15", 5),
        ("script", "width + 100", "width + 106", 6),
        ("neighbour", "0", "7", 7),
        ("late", "0", "8", 8),
        ("script", '"unused"', '"edited"\n\n# a comment', 0),
    ],
)
def test_an_edit_trains_again_if_the_function_can_reach_it(tmp_path, monkeypatch, capsys, file, old, new, change):
    sources = {"script": SCRIPT, "neighbour": "def offset(): return 0", "late": "VALUE = 0"}
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run():
        for name, source in sources.items():
            (tmp_path / f"{name}.py").write_text(source)
        invalidate_caches()
        try:
            train = import_module("script").train
            return [sweep(train, [{"seed": 0}], tmp_path / "runs")[0]["value"] for _ in range(2)][-1]
        finally:
            for name in sources:
                del sys.modules[name]

    before = run()
    sources[file] = sources[file].replace(old, new)
    assert run() - before == change
    assert len(load(tmp_path / "runs")) == 1 + bool(change)
    assert ("other code" in capsys.readouterr().err) == bool(change)


def test_workers_do_not_keep_the_code_of_an_earlier_sweep(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for number in 1, 22:
        (tmp_path / "edited.py").write_text(f"def train(seed): return {{'value': {number}}}")
        invalidate_caches()
        train = reload(import_module("edited")).train
        assert values(sweep(train, [{"seed": 0}, {"seed": 1}], tmp_path, jobs=2)).tolist() == [number, number]


def test_two_scripts_that_define_train_get_their_own_runs(tmp_path):
    def run(value):
        script = f"""from empirics.sweep import sweep
def train(seed):
    print("trained")
    return {{"value": len({{"a", "b"}} | WORDS)}}
WORDS = set("{value}")
print(sweep(train, [{{"seed": 0}}], "runs")[0]["value"])"""
        return subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split()

    assert [run("xyz"), run("x"), run("xyz")] == [["trained", "5"], ["trained", "3"], ["5"]]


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


def test_a_cluster_says_what_it_lacks(toy, tmp_path, log, capsys, monkeypatch):
    """Its workers cannot import the function at first, and later there are none."""
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster:
        options = {"folder": tmp_path / "runs", "scheduler": cluster.scheduler_address}
        (tmp_path / "only_here.py").write_text("def train(seed): return {}")
        monkeypatch.syspath_prepend(tmp_path)
        with pytest.raises(InputError, match=r"a worker lacks a package.*only_here"):
            sweep(import_module("only_here").train, [{"seed": 0}], **options)
        with monkeypatch.context() as patch:
            patch.setattr(toy.fragile, "__code__", toy.doubled.__code__)
            with pytest.raises(InputError, match="a worker has other code for fragile"):
                sweep(toy.fragile, [{"seed": 0}], **options)

        # The only run kills its worker, which is then replaced.
        settings = [{"seed": 0, "log": str(log), "fatal": 0}]
        assert np.array_equal(values(sweep(toy.product, settings, data={"x": X}, **options)), expected(toy, 1))
        assert "Waiting for workers" in capsys.readouterr().err
