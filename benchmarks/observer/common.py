"""What the observer's benchmarks share: the real data, simulated truths, and ways to run and print."""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd

import mindread as mr
from mindread.runtime.parallel import parallel_map

RESULTS = Path(__file__).parents[1] / "results"
FISH = [(0.3, 8.35)]
QUICK = {"min_ess": 100, "max_steps": 40_000}


def _data(name, file="trials.csv*"):
    if not os.environ.get("MINDREAD_SHARED"):
        raise SystemExit("Set MINDREAD_SHARED to the folder that holds data/.")
    return next((Path(os.environ["MINDREAD_SHARED"]) / "data" / name).glob(file))


def heading(where="visual_noise_level=1", **more):
    stimuli = ["vestibular_heading_deg", "visual_heading_deg"]
    options = {"participant": "participant", "where": where, **more}
    return mr.read_trials(_data("heading"), "discrimination", stimuli, "response", ["same", "different"], **options)


def orientation(where="task=B", **more):
    options = {"participant": "participant", "where": where, **more}
    return mr.read_trials(_data("orientation"), "categorisation", ["orientation_deg"], "response", [1, 2], **options)


def voice_onset(**more):
    options = {"participant": "participant", "where": ["experiment=1", "labelled=0"], **more}
    return mr.read_trials(_data("voice-onset"), "categorisation", ["vot_ms"], "response", ["b", "p"], **options)


def gait():
    stimuli = [[f"{side}_param{number}" for number in (1, 2, 3)] for side in ("first", "second")]
    return mr.read_trials(_data("gait"), "preference", stimuli, "response", ["first", "second"])


def colour_chains():
    stimuli = [[f"{side}_{colour}" for colour in ("red", "green", "blue")] for side in ("left", "right")]
    return mr.read_trials(
        _data("colour-chains"), "preference", stimuli, "chose", ["left", "right"], participant="participant"
    )


def reproduction(where, **more):
    """Intervals reproduced. Responses under 0.2 s, which are slips of the finger, stay in for the lapses to explain."""
    options = {"participant": "participant", "where": where, "features": ["interval_s"], **more}
    return mr.read_trials(_data("timing", "reproduction.csv.gz"), "estimation", ["interval_s"], "response_s", **options)


def which_is_longer(**more):
    options = {"participant": "participant", "features": ["interval_s"], **more}
    table, stimuli = _data("timing", "which_is_longer.csv"), ["first_s", "second_s"]
    return mr.read_trials(table, "comparison", stimuli, "longer", ["first", "second"], **options)


def presented_intervals():
    return pd.read_csv(_data("timing", "true_priors.csv"), dtype={"experiment": str})


def reported_orientation():
    table = _data("circular", "orientation.csv")
    return mr.read_trials(table, "estimation", ["orientation"], "reported", participant="participant")


REAL = {"heading": heading, "orientation": orientation, "voice-onset": voice_onset, "gait": gait}


def people(trials, n=None):
    """Each of the first n participants' trials."""
    if trials.participant is None:
        return [trials]
    return [trials[trials.participant == name] for name in sorted(set(trials.participant))[:n]]


def bounds_of(trials):
    points = trials.stimuli.reshape(-1, len(trials.features))
    return np.transpose([points.min(axis=0), points.max(axis=0)])


def peaked(n_peaks, n_features, width, seed, task="preference", bounds=(0.0, 1.0), **behaviour):
    """An observer whose distributions have peaks of unequal weight, with `width` a share of the range."""
    rng, (low, high) = np.random.default_rng(seed), bounds

    def mixture(offset):
        means = rng.uniform(0.25, 0.75, (n_peaks, n_features))
        means[:, 0] = rng.permutation(np.linspace(0.2, 0.8, 2 * n_peaks + 1)[1::2]) + offset
        return mr.Mixture(low + (high - low) * means, width * (high - low), np.arange(1, n_peaks + 1))

    distributions = {"1": mixture(-0.06), "2": mixture(0.06)} if task == "categorisation" else mixture(0)
    behaviour = {"noise": 0.02 * (high - low), "attention": 0.95} | behaviour
    return mr.Observer(distributions, bounds=[bounds] * n_features, **behaviour)


def excess_loss(truth, predicted):
    """The expected log loss of predictions (trial, response), less that of the true probabilities."""
    return float((truth * np.log(truth / np.maximum(predicted, 1e-12))).sum(axis=1).mean())


def points_over(bounds, n=200):
    """Evenly spaced points for one feature, and 20 times as many random ones for several."""
    low, high = np.transpose(bounds)
    if len(low) == 1:
        return low + (high - low) * (np.arange(n)[:, None] + 0.5) / n
    return np.random.default_rng(0).uniform(low, high, (20 * n, len(low)))


def misplaced(first, second):
    """The total variation between densities at evenly spread points."""
    return float(np.abs(first / first.sum() - second / second.sum()).sum() / 2)


def _call(function, case, rng):
    return {name: np.asarray(value) for name, value in function(*case).items()}


def run_all(function, cases, names):
    """A row for each case: its arguments under `names`, and the dict that the function returns for them."""
    cases = list(cases)
    n_jobs = int(os.environ["N_JOBS"]) if "N_JOBS" in os.environ else None
    results = parallel_map(_call, function, dict(enumerate(cases)), seed=0, n_jobs=n_jobs)
    rows = [{name: value.item() if value.ndim == 0 else value for name, value in row.items()} for row in results]
    return pd.concat([pd.DataFrame(cases, columns=names), pd.DataFrame(rows)], axis=1)


def run_designs(designs, description):
    """The command of a benchmark whose designs are {name: (function, its arguments after the seed, studies)}."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("designs", nargs="*", help="run those whose names contain any of these")
    parser.add_argument("--scale", type=float, default=1, help="a factor on the number of studies")
    arguments = parser.parse_args()
    for name, (function, more, n) in designs.items():
        if any(part in name for part in arguments.designs or [""]):
            cases = [(seed, *more) for seed in range(max(2, round(n * arguments.scale)))]
            runs = run_all(function, cases, range(len(more) + 1)).iloc[:, len(more) + 1 :]
            show(runs.mean().to_frame().T, f"{name}: mean of {len(runs)} studies")


def show(table, title="", digits=3):
    """Print a table, with its index, as Markdown."""
    table = table.reset_index() if any(table.index.names) else table
    rows = [
        [f"{cell:.{digits}f}" if isinstance(cell, float) else str(cell) for cell in row]
        for row in table.itertuples(False)
    ]
    lines = [list(map(str, table.columns)), ["---"] * len(table.columns), *rows]
    print(f"\n{title}\n" if title else "", *(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)


def save(figure, name):
    RESULTS.mkdir(exist_ok=True)
    figure.savefig(RESULTS / f"{name}.png", dpi=110)
