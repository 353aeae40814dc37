"""Partial pooling of listeners in five exposure conditions: the b/p boundary in each, and the time it takes.

python -m benchmarks.observer.voice_onset [--seeds N] [N_PEOPLE]...
"""

import argparse
import time

import numpy as np
import pandas as pd

import mindread as mr
from benchmarks.observer.common import RESULTS, show, voice_onset
from mindread.choices.fitting import fit_quietly


def timed_fit(trials, seed):
    start = time.perf_counter()
    fit = mr.fit(trials, seed=seed)
    seconds, steps = time.perf_counter() - start, int(fit.groups["diagnostics"]["n_steps"][0])
    print(
        f"{len(fit.participants)} people, seed {seed}: {seconds:.0f} s and {steps:,} steps a chain. {fit.convergence}"
    )
    return fit, {"people": len(fit.participants), "seconds": seconds, "converged": fit.converged}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("people", type=int, nargs="*", default=[46, 93, 186, 371])
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    everyone, rows = voice_onset(condition="b_mean_ms"), []
    for n_people in arguments.people:
        trials = everyone[np.isin(everyone.participant, sorted(set(everyone.participant))[:n_people])]
        fit_quietly(trials, max_steps=1)  # compiles, or loads what was compiled
        for seed in reversed(range(arguments.seeds)):
            fit, row = timed_fit(trials, seed)
            rows.append(row)
    runs = pd.DataFrame(rows).groupby("people")
    show(runs["seconds"].agg(["median", "min", "max"]).join(runs["converged"].sum()), "Seconds, over seeds", 0)
    table = pd.DataFrame({name: fit.summary(condition=name).loc["boundary"][:3] for name in fit.conditions}).T
    show(table.rename_axis("mean of /b/ heard (ms)"), "The boundary, from the last fit", 1)
    RESULTS.mkdir(exist_ok=True)
    fit.save(RESULTS / "voice-onset.nc")
