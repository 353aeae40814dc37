"""Time and peak memory of each call on choices, against size; and the budgets of the command and of a live session.

python -m benchmarks.speed.observer_scaling [calls] [people] [gradient] [cores] [live] [command] [interrupt]
"""

import ctypes
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import mindread as mr
from benchmarks.observer.common import FISH, peaked, points_over, show
from benchmarks.observer.groups import similar_people
from mindread.choices.fitting import fit_quietly, study_target
from mindread.choices.measures import views
from mindread.choices.model.roster import Roster
from mindread.choices.model.setup import Setup
from mindread.sampling.diagnostics import diagnose

OBSERVER = peaked(2, 1, 0.05, 0, bounds=FISH[0])
MAX_STEPS = 600_000  # which keeps the largest fits to minutes


def timed(call):
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def measured(call):
    """The result, and "seconds, rise in the process's peak memory", which is read from Linux."""

    def peak():
        return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from here
    before, (result, seconds) = peak(), timed(call)
    return result, f"{seconds:.2f} s, {peak() - before:.0f} MB"


def each_call(trials, folder):
    row, path, people = {}, folder / "fit.nc", "participant" if trials.participant is not None else None
    trials.to_frame().to_csv(folder / "trials.csv", index=False)
    _, row["read_trials"] = measured(
        lambda: mr.read_trials(
            folder / "trials.csv", "preference", ["x_1", "x_2"], "response", [1, 2], participant=people
        )
    )
    fit, row["fit"] = measured(lambda: fit_quietly(trials, FISH, max_steps=MAX_STEPS))
    steps = int(fit.groups["diagnostics"]["n_steps"][0])
    row["its steps a chain"] = f"{steps:,}" if fit.converged else f"{steps:,}, not converged"
    candidates = mr.random_trials("preference", len(trials), FISH, seed=1)
    comparison, row["compare"] = measured(lambda: mr.compare(fit))
    calls = {
        "predict": lambda: fit.predict(trials),
        "density, 1,000 points": lambda: fit.density(points_over(FISH, 1000)),
        "suggest 10": lambda: fit.suggest(candidates, 10),
        "tables": lambda: (fit.summary(), fit.by_participant(), views.density_table(fit)),
        "report": lambda: mr.choices_report(fit, comparison=comparison).html,
        "save": lambda: fit.save(path),
        "load": lambda: mr.load(path),
    }
    return row | {name: measured(call)[1] for name, call in calls.items()}


def calls(folder):
    each_call(mr.simulate(OBSERVER, "preference", 50), folder)
    sizes = {
        f"{n:,} trials": each_call(mr.simulate(OBSERVER, "preference", n), folder) for n in (1000, 10_000, 100_000)
    }
    show(pd.DataFrame(sizes).rename_axis("call"))


def people(folder):
    each_call(similar_people(16, 20, 0)[0], folder)
    sizes = {f"{n:,} people": each_call(similar_people(n, 50, 0)[0], folder) for n in (10, 100, 300, 1000)}
    show(pd.DataFrame(sizes).rename_axis("call"), "Partial pooling, 50 trials each")


def gradient(_):
    rows = {}
    for n in (1000, 10_000, 100_000, 1_000_000):
        trials = mr.simulate(OBSERVER, "preference", n)
        target = study_target(Setup.of([trials], None, (), None), Roster.of([trials]), [trials], "none")
        (log_density, *_, model), theta = target.compiled(), target.draw_from_prior(np.random.default_rng(0), 1)[0]
        call = log_density.compile(tuple(map(log_density.typeof_pyval, (model, theta, 1.0, theta))))
        seconds = min(timed(lambda: call(model, theta, 1.0, theta.copy()))[1] for _ in range(50))  # noqa: B023
        rows[f"{n:,}"] = {"µs a gradient, called from Python": 1e6 * seconds, "ns a trial": 1e9 * seconds / n}
    show(pd.DataFrame(rows).T.rename_axis("trials"), digits=1)


def cores(_):
    work = {
        "one person, 5,000 trials": lambda n: mr.fit(mr.simulate(OBSERVER, "preference", 5000), n_jobs=n),
        "16 people apart": lambda n: mr.fit(similar_people(16, 500, 0)[0], pooling="none", n_jobs=n),
    }
    mr.fit(mr.simulate(OBSERVER, "preference", 50))
    table = pd.DataFrame({n: {name: timed(lambda: call(n))[1] for name, call in work.items()} for n in (1, 2)})  # noqa: B023
    show(table.assign(ratio=table[1] / table[2]).rename_axis("seconds on 1 and 2 cores"), digits=2)


def live(_):
    observer = peaked(2, 2, 0.1, 0)
    session, seconds, rng = (
        mr.Live(mr.random_trials("preference", 500, observer.bounds), bounds=observer.bounds),
        [],
        np.random.default_rng(0),
    )
    chosen = session.suggest()
    for _ in range(500):
        trial = session.candidates[chosen]
        response = rng.choice(trial.responses, p=observer.predict(trial)[0])
        chosen, elapsed = timed(lambda: session.observe(trial, response) or session.suggest())  # noqa: B023
        seconds.append(1000 * elapsed)
    points = points_over(observer.bounds, 5)
    ours, fresh = (
        np.log(session.density(points)),
        np.log(mr.fit(session.trials, bounds=observer.bounds).density(points).values),
    )
    assert diagnose(fresh)[0].max() < 1.05
    fresh = fresh.reshape(-1, len(points))
    gaps = np.abs(np.median(ours, axis=0) - np.median(fresh, axis=0)) / fresh.std(axis=0)
    row = {
        "median ms": np.median(seconds),
        "95th percentile ms": np.quantile(seconds, 0.95),
        "slowest ms": max(seconds),
    }
    row |= {
        "mean gap from a fresh fit, in SDs": gaps.mean(),
        "largest": gaps.max(),
        "ratio of SDs": np.median(ours.std(axis=0) / fresh.std(axis=0)),
    }
    show(pd.DataFrame([row]), "500 trials in 2-D", 2)


def command(folder):
    mr.simulate(OBSERVER, "preference", 500).to_frame().to_csv(folder / "trials.csv", index=False)
    fit = "fit trials.csv --task preference --stimulus x_1 --stimulus x_2 --response response --responses 1,2 --out fit"
    lines = {"demo, first use": "demo", "demo": "demo --overwrite", "--help": "--help", "fit of 500 trials": fit}
    options = {
        "cwd": folder,
        "env": os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")},
        "check": True,
        "capture_output": True,
    }
    seconds = {
        name: timed(lambda line=line: subprocess.run([sys.executable, "-m", "mindread", *line.split()], **options))[1]
        for name, line in lines.items()
    }
    show(pd.Series(seconds, name="seconds").rename_axis("mindread").to_frame(), digits=2)


def interrupt(folder):
    """The slowest answer to Ctrl-C, over moments from reading the table to writing the report."""
    similar_people(200, 50, 0)[0].to_frame().to_csv(folder / "trials.csv", index=False)
    mr.simulate_cohort(folder / "cohort", 400)
    columns = "--stimulus x_1 --stimulus x_2 --response response --responses 1,2 --participant participant"
    lines = {
        "fit, 200 people": f"fit trials.csv --task preference {columns}",
        "classify, 400 images": "classify cohort/participants.tsv --images image --label group --positive patient",
    }

    def start(line, out):
        words = [sys.executable, "-m", "mindread", *line.split(), "--out", out]
        return subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def answer(line, moment):
        process = start(line, f"{line[:3]}-{moment}")
        time.sleep(moment)
        process.send_signal(signal.SIGINT)
        return timed(process.wait)[1]

    rows = {}
    for name, line in lines.items():
        whole = timed(start(line, line[:3]).wait)[1]
        waits = [answer(line, share * whole) for share in (0.05, 0.15, 0.3, 0.6, 0.9)]
        rows[name] = {"whole run (s)": whole, "slowest answer (s)": max(waits)}
    show(pd.DataFrame(rows).T.rename_axis("Ctrl-C"), digits=2)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (calls, people, gradient, cores, live, command, interrupt)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
