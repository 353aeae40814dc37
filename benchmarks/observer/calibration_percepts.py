"""Simulation-based calibration of estimation, comparison, noisy percepts, encodings and circular features.

As in `calibration`, with 60 trials a fit and three components. Ranked are each task's parameters, the noise, the
density at three points and the log likelihood. With the argument "seeds", it fits 300 trials of each kind with default
settings from two seeds, and gives the R-hat of all eight chains.
"""

import sys
from dataclasses import replace

import numpy as np

import mindread as mr
from benchmarks.observer.calibration import uniformity
from benchmarks.observer.common import run_all, show
from mindread.choices.fitting import fit_quietly, study_target
from mindread.choices.model.roster import Roster
from mindread.choices.model.setup import Setup
from mindread.sampling.diagnostics import diagnose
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


def simulated(cell, n, priors, seed):
    task, options = CELLS[cell]
    trials = mr.random_trials(task, n, BOUNDS, seed=seed)
    levels = np.tile(np.array(["a", "b"], object), (n, 1)) if trials.task.n_stimuli == 2 else np.resize(["a", "b"], n)
    return mr.simulate(priors, replace(trials, noise_level=levels), bounds=BOUNDS, seed=seed, **options)


def two_seeds(cell):
    trials = simulated(cell, 300, "default", 0)
    fits = [fit_quietly(trials, BOUNDS, seed=seed, **CELLS[cell][1]) for seed in (1, 2)]
    densities = np.concatenate([fit.density(np.linspace(0, 1, 17), fit.distributions[0]).values for fit in fits])
    row = {"converged": sum(fit.converged for fit in fits), "between seeds": diagnose(densities)[0].max()}
    row["steps"] = max(int(fit.groups["diagnostics"]["n_steps"][0]) for fit in fits)
    print(cell, row, file=sys.stderr, flush=True)
    return row


def ranks(cell, seed):
    options, rng, trials = CELLS[cell][1], np.random.default_rng(seed), simulated(cell, 60, PRIORS, seed)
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
    if sys.argv[1:2] == ["seeds"]:
        show(run_all(two_seeds, [(cell,) for cell in sys.argv[2:] or CELLS], ["cell"]))
    else:
        main(*map(int, sys.argv[1:]))
