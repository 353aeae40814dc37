"""A real scheduler and two workers, each its own process, on the loopback address."""

import json
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import pytest
import units
from distributed import Client, LocalCluster

from mindread import MindreadError, MindreadWarning, checkpoints
from mindread.runtime.cluster import use_scheduler
from mindread.runtime.parallel import parallel_map


@pytest.fixture
def cluster(tmp_path):
    def start(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0"]
        environment = {**units.environment(), "TMPDIR": str(tmp_path)}
        processes.append(subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL))

    processes, file = [], tmp_path / "scheduler.json"
    try:
        start("scheduler", "--port", "0", "--scheduler-file", file)
        units.wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        for _ in range(2):
            start("worker", address, "--nthreads", "1", "--no-nanny")
        with Client(address) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, *processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_same_result_and_survives_a_lost_worker(cluster, tmp_path):
    address, scheduler, *workers = cluster
    expected = units.values({"scale": 2}, n_units=12, n_jobs=1)
    arrivals, diary, gate = (str(tmp_path / name) for name in ("arrivals", "diary", "gate"))

    with Client(address), joblib.parallel_config(backend="dask"):
        assert units.values({"scale": 2, "kernel": units.Arrivals(arrivals)}, n_units=12) == expected
        assert all(result["own"].all() for result in parallel_map(units.nest, 0, {0: 0, 1: 1}, seed=0, n_jobs=None))
        with pytest.raises(MindreadError, match="A bad unit"):
            parallel_map(units.draw, {"scale": 1}, {0: 0, 1: "bad"}, seed=0, n_jobs=None)
    assert max(units.notes(arrivals).count(str(worker.pid)) for worker in workers) == 1

    def kill_midway(process, n_notes):
        units.wait_until(lambda: len(units.notes(diary)) >= n_notes)
        (process or next(worker for worker in workers if str(worker.pid) == units.notes(diary)[0])).kill()

    shared = {"scale": 2, "diary": diary, "gate": gate, "hold": 0}
    with use_scheduler(address), ThreadPoolExecutor() as pool:
        pool.submit(kill_midway, None, 2).add_done_callback(lambda _: Path(gate).touch())
        assert units.values(shared, n_units=12) == expected
    assert set(units.notes(diary)) == {str(worker.pid) for worker in workers}

    Path(gate).unlink()
    with pytest.raises(MindreadError, match="scheduler was lost"), use_scheduler(address), ThreadPoolExecutor() as pool:
        pool.submit(kill_midway, scheduler, len(units.notes(diary)) + 1)
        units.values(shared)


def test_a_scheduler_that_is_not_there():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(MindreadError, match=f'No Dask scheduler answers at "{address}"'), use_scheduler(address):
            pytest.fail("the work began")


def test_a_port_that_listens_but_never_answers(monkeypatch):
    monkeypatch.setattr("mindread.runtime.cluster._CONNECT_SECONDS", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(MindreadError, match="No Dask scheduler answers"), use_scheduler(address):
            pytest.fail("the work began")


def test_lost_workers_and_a_silent_or_dead_scheduler_get_one_line(cluster, tmp_path, monkeypatch):
    address, scheduler, *workers = cluster
    monkeypatch.setattr("mindread.runtime.cluster.NO_WORKER_SECONDS", 0.5)
    diary, gate, folder = str(tmp_path / "diary"), tmp_path / "gate", tmp_path / "checkpoints"
    shared = {"scale": 2, "diary": diary, "gate": str(gate), "hold": 2}

    def kill_workers():
        units.wait_until(lambda: any(log.read_bytes().count(b"NUMPY") == 4 for log in folder.glob("*")))
        for worker in workers:
            worker.kill()

    gone = "workers are gone"
    with pytest.raises(MindreadError, match=gone), checkpoints(folder), use_scheduler(address):
        ThreadPoolExecutor().submit(kill_workers)
        units.values(shared, n_units=3)
    gate.touch()
    n_notes = len(units.notes(diary))
    with checkpoints(folder):
        assert units.values(shared, n_units=3) == units.values({"scale": 2}, n_units=3)
    assert len(units.notes(diary)) == n_notes + 1

    with Client(address, timeout=3), joblib.parallel_config(backend="dask"):
        with pytest.raises(MindreadError, match=gone):
            units.values({"scale": 1})
        monkeypatch.setattr("mindread.runtime.cluster.NO_ANSWER_SECONDS", 1)
        for stop in (signal.SIGSTOP, signal.SIGKILL, signal.SIGKILL):
            scheduler.send_signal(stop)
            with pytest.raises(MindreadError, match="scheduler was lost"):
                units.values({"scale": 1})


def test_a_scheduler_with_no_workers_yet_is_waited_for(monkeypatch):
    monkeypatch.setattr("mindread.runtime.cluster.NO_WORKER_SECONDS", 0)
    options = {"processes": False, "protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, threads_per_worker=1, **options) as cluster:
        expected = units.values({"scale": 1})
        with Client(cluster), joblib.parallel_config(backend="dask"), pytest.warns(MindreadWarning, match="Waiting"):
            threading.Timer(1.5, cluster.scale, [1]).start()
            assert units.values({"scale": 1}) == expected


COMMAND = """
import os, signal, sys, units
from mindread.cli.main import app, run
from mindread.runtime.cluster import use_scheduler

@app.command()
def work(address: str, scheduler: int):
    with use_scheduler(address):
        units.values({"scale": 1})
        os.kill(scheduler, signal.SIGKILL)
        units.values({"scale": 1})
sys.exit(run(sys.argv[1:]))
"""


def test_a_command_whose_scheduler_dies_prints_one_line(cluster):
    address, scheduler, *_ = cluster
    command = [sys.executable, "-c", COMMAND, "work", address, str(scheduler.pid)]
    finished = subprocess.run(command, env=units.environment(), capture_output=True, text=True, timeout=120)
    assert finished.stderr == "Error: The Dask scheduler was lost. Start it again, and run the same command.\n"
    assert finished.returncode == 1
