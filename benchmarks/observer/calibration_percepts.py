"""Simulation-based calibration of estimation, comparison, noisy percepts, encodings and circular features.

As in `calibration`, with 60 trials a fit and three components. Ranked are each task's parameters, the noise, the
density at three points and the log likelihood.
"""

import sys
from dataclasses import replace

import numpy as np

import mindread as mr
from benchmarks.observer.calibration import uniformity
from benchmarks.observer.common import run_all, show
from mindread.choices.fitting import study_target
from mindread.choices.model.roster import Roster
from mindread.choices.model.setup import Setup
from mindread.sampling.sampler import sample

CELLS = {
    "estimation": ("estimation", {}),
    "estimation, median": ("estimation", {"rule": "median"}),
    "estimation, softmax": ("estimation", {"rule": "softmax"}),
    "estimation, efficient": ("estimation", {"encoding": "efficient"}),
    "estimation, free, circular": ("estimation", {"encoding": "free", "circular": "x"}),
    "comparison": ("comparison", {}),
    "categorisation, noisy": ("categorisation", {"percept": "noisy"}),
    "discrimination, noisy": ("discrimination", {"percept": "noisy"}),
    "discrimination, a noise each": ("discrimination", {}),
    "preference, circular": ("preference", {"circular": "x"}),
}
BOUNDS, PRIORS = [(0, 1)], {"components": 3}


def ranks(cell, seed):
    (task, options), rng = CELLS[cell], np.random.default_rng(seed)
    trials = mr.random_trials(task, 60, BOUNDS, seed=seed)
    levels = np.tile(np.array(["a", "b"], object), (60, 1)) if trials.task.n_stimuli == 2 else np.resize(["a", "b"], 60)
    trials = mr.simulate(PRIORS, replace(trials, noise_level=levels), bounds=BOUNDS, seed=seed, **options)
    setup = Setup.of([trials], BOUNDS, (), PRIORS, checked=False, **options)
    target = study_target(setup, Roster.of([trials]), [trials], "none")
    draws = sample(target, seed, 1, max_steps=1).draws[:, ::5].reshape(-1, setup.layout.size).astype(float)

    def ranked(setup, x):
        layout = setup.layout
        blocks = x[:, [slot.positions[0] for slot in layout.slots]]
        noise = layout.read_mixture(x, layout.noise(0))[2][:, 0, 0, 0]
        log_likelihood = trials.log_probability(setup.probabilities(x, trials)).sum(axis=1)
        return np.column_stack([blocks, noise, setup.density(x, np.array([[0.2], [0.5], [0.8]]), 0), log_likelihood])

    values, truth = ranked(setup, draws), ranked(*trials.truth.model((trials.task,)))
    return {
        "ranks": ((values < truth).sum(axis=0) + rng.random(truth.shape[1]) * (1 + (values == truth).sum(axis=0)))
        / (len(values) + 1)
    }


def main(repeats=15):
    cases = [(cell, number * repeats + at) for number, cell in enumerate(CELLS) for at in range(repeats)]
    runs = run_all(ranks, cases, ["cell", "seed"])
    show(runs.groupby("cell", sort=False)["ranks"].apply(uniformity).unstack(sort=False))
    together = [ranks[-5:] for ranks in runs["ranks"]]  # the quantities that every cell has
    show(uniformity(together).to_frame().T, "Everything together")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
