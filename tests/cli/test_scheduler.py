"""Whole commands on a cluster."""

import pytest

import mindread as mr
from mindread.cli.main import run


def test_commands_on_a_cluster_write_what_one_process_does(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.chdir(tmp_path)
    mr.simulate("default", mr.random_trials("preference", 20, [(0, 1)], participants=3)).to_frame().to_csv("trials.csv")
    mr.simulate_cohort("cohort", n=20, voxel_size=12)
    trials = "trials.csv --task preference --stimulus x_1 --stimulus x_2 --response response --responses 1,2"
    commands = {
        "fit": f"{trials} --participant participant --pooling none",
        "classify": "cohort/participants.tsv --images image --label group --positive patient --permutations 20",
    }
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster:
        for name, arguments in commands.items():
            assert run([name, *arguments.split(), "--out", f"{name}-here"]) == 0
            assert run([name, *arguments.split(), "--out", name, "--scheduler", cluster.scheduler_address]) == 0
            here, there = (tmp_path / folder / "summary.json" for folder in (f"{name}-here", name))
            assert there.read_bytes() == here.read_bytes()
        with distributed.Client(cluster):
            mr.load("fit").save("again.nc")
    assert mr.load("again.nc").posterior.identical(mr.load("fit-here").posterior)
