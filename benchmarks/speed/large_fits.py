"""Default fits of large studies, until they converge, beside another commit's.

python -m benchmarks.speed.large_fits [NAME]... [--beside CHECKOUT] [--limit SECONDS] [--n-jobs N] [--seed N]

Each runs in a process of its own, after a short fit that compiles. It is stopped at the limit.
"""

import argparse
import os
import subprocess
import sys
import time
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

import mindread as mr
from benchmarks.observer import common


def first(trials, n_people):
    return trials[np.isin(trials.participant, sorted(set(trials.participant))[:n_people])]


def many_trials():
    return mr.simulate(common.peaked(2, 1, 0.05, 0, bounds=common.FISH[0]), "preference", 100_000)


STUDIES = {
    "colours-60": (lambda: first(common.colour_chains(), 60), {}),
    "colours-240": (common.colour_chains, {}),
    "colours-as-one": (lambda: replace(common.colour_chains()[:6600], participant=None), {}),
    "voice-onset": (lambda: common.voice_onset(condition="b_mean_ms"), {}),
    "orientation": (lambda: common.orientation(noise_by="reliability_level"), {}),
    "100000-trials": (many_trials, {"bounds": common.FISH}),
    "timing": (lambda: common.reproduction("experiment=2", condition="block"), {"log_scale": "interval_s"}),
}


def fit_here(name, n_jobs, seed):
    read, options = STUDIES[name]
    trials = read()
    warnings.simplefilter("ignore")
    mr.fit(
        trials[:: max(1, len(trials) // 3000)] if trials.participant is None else first(trials, 32),
        max_steps=1,
        **options,
    )
    print("compiled", flush=True)
    began = time.perf_counter(), time.process_time()
    fit = mr.fit(trials, n_jobs=n_jobs, seed=seed, **options)
    wall, cpu, steps = (
        time.perf_counter() - began[0],
        time.process_time() - began[1],
        fit.groups["diagnostics"]["n_steps"],
    )
    print(f"{wall:.0f} s, {cpu:.0f} CPU s, {int(steps[0]):,} steps a chain. {fit.convergence}")


def fit_apart(name, checkout, arguments):
    words = [
        sys.executable,
        "-m",
        __spec__.name,
        name,
        "--here",
        f"--n-jobs={arguments.n_jobs}",
        f"--seed={arguments.seed}",
    ]
    variables = os.environ | {"PYTHONPATH": str(checkout / "src")}
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, env=variables) as process:
        process.stdout.readline()
        try:
            return process.communicate(timeout=arguments.limit)[0].strip()
        except subprocess.TimeoutExpired:
            process.kill()
            return f"unfinished at {arguments.limit} s"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(STUDIES))
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT")
    parser.add_argument("--limit", type=int, default=900)
    parser.add_argument("--n-jobs", type=int, default=-1)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    for name in arguments.names or STUDIES:
        if arguments.here:
            fit_here(name, arguments.n_jobs, arguments.seed)
            continue
        for checkout in filter(None, [Path(__file__).parents[2], arguments.beside]):
            print(f"{name}, {checkout.name}: {fit_apart(name, checkout, arguments)}", flush=True)
