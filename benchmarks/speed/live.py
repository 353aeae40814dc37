"""How long a program waits for `mindread live`: from sending a response to having the next trial, with the disk.

python -m benchmarks.speed.live [TASK ...]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import mindread as mr
from benchmarks.observer.common import peaked, show
from examples.live_client import Session

N_TRIALS = 150
FEATURES = {"preference": 2, "estimation": 1, "comparison": 1}


def milliseconds_since(start):
    return 1000 * (time.perf_counter() - start)


def session_of(task, folder):
    person = peaked(2, FEATURES.get(task, 1), 0.1, 0)
    bounds = [f"--bounds={low},{high}" for low, high in person.bounds]
    session = Session(sys.executable, "-m", "mindread", "live", "--task", task, *bounds, "--out", folder / "log.csv")
    shown, steps, estimates = mr.random_trials(task, 1, person.bounds), [], []
    trial = session.ask("suggest")
    for number in range(N_TRIALS):
        shown.stimuli[0] = trial["stimuli"]
        response = mr.simulate(person, shown, seed=number).to_frame()["response"].item()
        start = time.perf_counter()
        session.ask("observe", response=response)
        trial = session.ask("suggest")
        steps.append(milliseconds_since(start))
        if number % 30 == 0:
            start = time.perf_counter()
            session.ask("estimate")
            estimates.append(milliseconds_since(start))
    session.close()
    return {
        "first step": steps[0],
        "median": np.median(steps),
        "95th percentile": np.percentile(steps, 95),
        "slowest": max(steps),
        "estimate": np.median(estimates),
    }


if __name__ == "__main__":
    rows = {}
    for task in sys.argv[1:] or FEATURES:
        with tempfile.TemporaryDirectory() as scratch:
            rows[task] = session_of(task, Path(scratch))
    show(pd.DataFrame(rows).T.rename_axis(f"ms, over {N_TRIALS} trials"), digits=0)
