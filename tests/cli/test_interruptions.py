"""Whole commands that are stopped midway, and then run again."""

import os
import signal
import subprocess
import sys
import time

import pytest

import mindread as mr
from benchmarks.observer.common import peaked
from mindread.cli.main import run
from mindread.files.output import WORK

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")


def fit_command(folder):
    mr.simulate(peaked(2, 1, 0.05, 0), "preference", 300).to_frame().to_csv(folder / "trials.csv")
    options = "--task preference --stimulus x_1 --stimulus x_2 --response response --responses 1,2"
    return ["fit", str(folder / "trials.csv"), *options.split()], "density.tsv"


def classify_command(folder):
    table = mr.simulate_cohort(folder / "cohort", n=40, voxel_size=12)
    options = "--images image --label group --positive patient --permutations 100"
    return ["classify", str(table), *options.split()], "summary.json"


@pytest.mark.parametrize(
    ("command", "stop"), [(fit_command, "SIGKILL"), (fit_command, "SIGINT"), (classify_command, "SIGKILL")]
)
def test_a_stopped_command_resumes_to_the_same_result(tmp_path, command, stop):
    arguments, result = command(tmp_path)
    assert run([*arguments, "--out", str(tmp_path / "whole")]) == 0
    out = tmp_path / "stopped"
    process = subprocess.Popen(
        [sys.executable, "-m", "mindread", *arguments, "--out", out], stderr=subprocess.PIPE, text=True
    )
    while process.poll() is None and not sum(path.stat().st_size for path in (out / WORK).glob("*checkpoints.log")):
        time.sleep(0.005)
    process.send_signal(getattr(signal, stop))
    assert ("resume" in process.communicate()[1]) == (stop == "SIGINT")
    assert not (out / result).exists()

    assert run([*arguments, "--out", str(out)]) == 0
    assert (out / result).read_bytes() == (tmp_path / "whole" / result).read_bytes()
    assert not (out / WORK).exists()
