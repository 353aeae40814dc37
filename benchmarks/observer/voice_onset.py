"""Partial pooling of listeners in five exposure conditions: the b/p boundary in each, and the time it takes.

python -m benchmarks.observer.voice_onset [--components K] [N_PEOPLE]...
"""

import argparse
import time

import numpy as np
import pandas as pd

import mindread as mr
from benchmarks.observer.common import RESULTS, show, voice_onset

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("people", type=int, nargs="*", default=[371])
    parser.add_argument("--components", type=int, default=mr.Priors().components)
    arguments = parser.parse_args()
    everyone = voice_onset(condition="b_mean_ms")
    mr.fit(everyone[:20])  # compiles, or loads what was compiled
    for n_people in arguments.people:
        trials = everyone[np.isin(everyone.participant, sorted(set(everyone.participant))[:n_people])]
        start = time.perf_counter()
        fit = mr.fit(trials, priors=mr.Priors(components=arguments.components))
        seconds, steps = time.perf_counter() - start, int(fit.groups["diagnostics"]["n_steps"][0])
        table = pd.DataFrame({name: fit.summary(condition=name).loc["boundary"][:3] for name in fit.conditions}).T
        title = f"{len(fit.participants)} people in {seconds:.0f} s and {steps:,} steps a chain. {fit.convergence}"
        show(table.rename_axis("mean of /b/ heard (ms)"), title, 1)
        RESULTS.mkdir(exist_ok=True)
        fit.save(RESULTS / "voice-onset.nc")
