import os
import subprocess
import sys
import threading

import joblib
import numpy as np
import pytest
import threadpoolctl
import units

import mindread as mr
from mindread.runtime import parallel
from mindread.runtime.checkpoints import Log, fingerprint
from mindread.runtime.parallel import parallel_map, thread_map, thread_stream


def interrupted(folder, work):
    with pytest.raises(KeyboardInterrupt), mr.checkpoints(folder):
        work()
        raise KeyboardInterrupt


def test_results_depend_on_the_key_and_seed_alone():
    expected = units.values({"scale": 1}, n_jobs=1)
    assert units.values({"scale": 1}, n_jobs=3) == expected != units.values({"scale": 1}, seed=1)
    assert parallel_map(units.draw, {"scale": 1}, {4: 4}, seed=0, n_jobs=1)[0]["value"].tolist() == expected[4]
    assert units.values({}, n_units=0) == []


@pytest.mark.parametrize("backend", ["loky", "multiprocessing", "threading", "sequential", "lists"])
def test_every_backend_gives_the_same_result(backend):
    class Lists(joblib.parallel.LokyBackend):
        supports_return_generator = False

    expected = units.values({"scale": 1}, n_jobs=1)
    with joblib.parallel_config(backend=Lists() if backend == "lists" else backend):
        assert units.values({"scale": 1}) == expected


@pytest.mark.parametrize("backend", ["loky", "multiprocessing"])
def test_a_killed_process_gets_one_line(backend):
    with joblib.parallel_config(backend=backend), pytest.raises(mr.MindreadError, match="A worker process died"):
        parallel_map(units.die, None, {0: 0, 1: 1}, seed=0, n_jobs=2)


def test_only_the_outermost_map_of_several_units_spreads():
    several = parallel_map(units.nest, None, {0: 0, 1: 1}, seed=0, n_jobs=2)
    assert all(result["own"].all() for result in several)
    assert not parallel_map(units.nest, None, {0: 0}, seed=0, n_jobs=2)[0]["own"].any()


def test_blas_is_held_to_one_thread_and_let_go():
    def counts(_=None):
        return {library["num_threads"] for library in threadpoolctl.threadpool_info() if library["user_api"] == "blas"}

    thread_map(counts, [0], 1)
    with threadpoolctl.threadpool_limits(2):
        assert thread_map(counts, [0, 1], 2) == [{1}, {1}]
        assert counts() == {2}


def test_accelerate_is_held_to_one_thread_in_each_thread_and_let_go(monkeypatch):
    class Accelerate(threading.local):
        """As Apple documents it: each thread has its own setting, which starts at 0, for many threads."""

        setting = 0

        def BLASGetThreading(self):
            return self.setting

        def BLASSetThreading(self, setting):
            self.setting = setting

    library = Accelerate()
    monkeypatch.setattr("mindread.runtime.threads._accelerate", lambda: library)
    for n_jobs in (1, 2):
        assert thread_map(lambda _: library.setting, [0, 1], n_jobs) == [1, 1]
        assert library.setting == 0


def test_a_stream_keeps_its_order_and_runs_only_a_little_ahead():
    started, second_is_done = [], threading.Event()

    def work(item):
        started.append(item)
        if item == 0:
            assert second_is_done.wait(10)
        if item == 1:
            second_is_done.set()
        if item >= 8:
            raise ValueError(item)
        return item

    with pytest.raises(ValueError, match="8"):
        for turn, item in enumerate(thread_stream(work, range(20), 2, ahead=3)):
            assert item == turn >= max(started) - 2
    assert turn == 7


def test_an_error_in_one_unit_stops_the_others(tmp_path):
    shared = {"scale": 1, "hold": 0, "gate": str(tmp_path / "never")}
    with pytest.raises(mr.MindreadError, match="A bad unit"):
        parallel_map(units.draw, shared, {0: 0, 1: "bad"}, seed=0, n_jobs=2)


def test_checkpoints_are_reused_only_for_the_same_work(tmp_path, monkeypatch):
    diary, folder = str(tmp_path / "diary"), tmp_path / "checkpoints"
    shared = {"scale": np.ones(2), "diary": diary}

    def computed(work):
        before = len(units.notes(diary))
        interrupted(folder, work)
        return len(units.notes(diary)) - before

    assert computed(lambda: units.values(shared)) == 6
    assert computed(lambda: units.values({**shared, "scale": np.ones(2)}, n_units=8, n_jobs=1)) == 2
    assert computed(lambda: units.values({**shared, "scale": np.array([1, 1 + 1e-15])})) == 6
    assert computed(lambda: units.values(shared, seed=1)) == 6
    assert computed(lambda: parallel_map(units.draw, shared, {0: 0, 1: 5}, seed=0, n_jobs=1)) == 1
    with mr.checkpoints(folder):
        assert "thread" in parallel_map(units.thread_of, shared, {0: 0}, seed=0, n_jobs=1)[0]
        assert units.values(shared) == units.values({"scale": 1})
        monkeypatch.setattr(parallel, "code_version", lambda: "next")
        before = len(units.notes(diary))
        units.values(shared)
        assert len(units.notes(diary)) == before + 6
    assert list(folder.iterdir()) == []


def test_inner_maps_keep_no_checkpoints(tmp_path):
    interrupted(tmp_path, lambda: parallel_map(units.nest, None, {0: 0, 1: 1}, seed=0, n_jobs=1))
    assert b"thread" not in next(tmp_path.iterdir()).read_bytes().replace(b"\0", b"")


def test_a_torn_or_changed_record_is_dropped(tmp_path):
    log, first, second = Log(tmp_path / "log"), b"a" * 32, b"b" * 32
    log.put(first, {"x": np.arange(3), "name": np.array("é")})
    size = log.path.stat().st_size
    log.put(second, {"x": np.ones(3)})
    whole = log.path.read_bytes()
    for content in (whole[:-1], whole[: size + 5], whole[:-1] + b"!", whole[:size] + b"\xff" * 60):
        log.path.write_bytes(content)
        Log(log.path).put(b"c" * 32, {})
        resumed = Log(log.path)
        assert (resumed.get(first)["name"], resumed.get(second), resumed.get(b"c" * 32)) == ("é", None, {})


def test_fingerprints_tell_values_apart_and_agree_between_processes(tmp_path):
    zeros = np.zeros((2, 3))
    different = [zeros, zeros.T, zeros.astype(int), zeros[:0], np.array(["a"], object), np.array(["b"], object), 1, "1"]
    assert len(set(map(fingerprint, different))) == len(different)
    assert fingerprint([zeros, zeros]) == fingerprint([zeros, np.asfortranarray(zeros)])
    (tmp_path / "image").write_text("1")
    before = fingerprint(tmp_path / "image")
    (tmp_path / "image").write_text("22")
    assert fingerprint(tmp_path / "image") != before

    code = "from mindread.runtime.checkpoints import fingerprint as f; print(f(set('abcdef'), {'f': f}).hex())"
    printed = subprocess.check_output([sys.executable, "-c", code], env={**os.environ, "PYTHONHASHSEED": "1"})
    assert printed.decode().strip() == fingerprint(set("abcdef"), {"f": fingerprint}).hex()


@pytest.mark.parametrize("n_jobs", [0, "2", 0.5, True, [2]])
def test_n_jobs_is_a_whole_number_of_cores(n_jobs):
    with pytest.raises(mr.MindreadError, match="Give a number of cores"):
        parallel.worker_count(n_jobs)
    assert parallel.worker_count(np.int64(3)) == 3
