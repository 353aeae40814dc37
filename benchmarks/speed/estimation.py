"""Least effective draws a CPU second in estimation, beside NumPyro, on one core.

The peer is `reference/numpyro_peer.py` under MINDREAD_SHARED. Both have its priors, and are judged on the density at 32
points and κ. Ours is all of `mr.fit`, and the peer's its warm-up and sampling, started at the truth.
"""

import os
import time
from pathlib import Path

import numpy as np
import pandas as pd

import mindread as mr
from benchmarks.observer.common import points_over, show
from benchmarks.observer.estimates import TWO_PEAKS
from benchmarks.speed.peers import run_peer
from mindread.sampling.diagnostics import diagnose


def main():
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    trials, grid = mr.simulate(TWO_PEAKS, "estimation", 1000), points_over([(0, 10)], 32)[:, 0]
    given = {"folder": str(Path(os.environ["MINDREAD_SHARED"]) / "reference")}
    given["data"] = [trials.stimuli[:, 0, 0], trials.noise_level == "high", trials.response, grid[:, None]]
    given["start"] = {"weights": [0.4, 0.6], "means": [3.5, 6.5], "widths": [0.5, 0.6], "noise": [0.4, 0.9]}
    given["start"] |= {"motor": 0.2, "kappa": 0.98}
    found = run_peer(["numpyro"], Path(__file__).with_name("estimation_peer.py"), given, {"OMP_NUM_THREADS": "1"})
    runs = {name: (seconds, np.array(draws)) for name, (seconds, draws) in found["runs"].items()}
    mr.fit(trials[:20], bounds=[(0, 10)], priors=found["priors"])  # compiles, or loads what was compiled
    for seed in range(3):
        began = time.process_time()
        fit = mr.fit(trials, bounds=[(0, 10)], priors=found["priors"], seed=seed, n_jobs=1)
        seconds, density = time.process_time() - began, fit.density(grid).values
        runs[f"mindread, seed {seed}"] = (
            seconds,
            np.dstack([density / density.sum(axis=2, keepdims=True), fit.posterior["attention"]]),
        )
    reference, rows = runs["mindread, seed 0"][1], {}
    for name, (seconds, draws) in runs.items():
        rhat, ess = diagnose(draws.astype(float))
        gap = np.abs(np.median(draws, (0, 1)) - np.median(reference, (0, 1))) / reference.std((0, 1))
        rows[name] = {
            "CPU seconds": seconds,
            "R-hat": rhat.max(),
            "least ESS": ess.min(),
            "ESS a second": ess.min() / seconds,
        }
        rows[name]["largest gap in SDs"] = gap.max()
    show(pd.DataFrame(rows).T.rename_axis("sampler"), digits=2)


if __name__ == "__main__":
    main()
