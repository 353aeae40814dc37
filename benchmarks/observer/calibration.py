"""Simulation-based calibration (Talts et al. 2018): if the sampler is right, the truth's rank among draws is uniform.

Each row draws observers from the prior, simulates 100 trials and fits them. Ranked are π, β, κ, the noise, the density
at three points, the log likelihood, and what jumps change most directly: the components' spread and widths. `p` is the
least of their tests of uniformity, with Bonferroni's correction. The last rows break the jumps by dropping their
proposal ratio, and must fail.
"""

import sys
from itertools import product

import numpy as np
import pandas as pd
from scipy.stats import chi2

import mindread as mr
from benchmarks.observer.common import FISH, run_all, show
from mindread.choices.fitting import study_target
from mindread.choices.model.roster import Roster
from mindread.choices.model.setup import Setup
from mindread.observer.jumps import propose
from mindread.observer.truncation import spread_points
from mindread.runtime.jit import routine
from mindread.sampling.sampler import sample

TASKS = [
    "discrimination",
    "preference",
    "preference-inferred-q",
    "membership",
    "categorisation",
    "odd-one-out",
    "match-to-sample",
]


@routine
def propose_without_ratio(model, theta, rng):
    propose(model, theta, rng)
    return 0.0


def ranks(task, n_features, priors, seed, broken=False, n_trials=100):
    bounds = FISH if n_features == 1 else [(0, 1)] * 3
    priors = priors if priors == "default" else "fish" if n_features == 1 else "cube"
    trials = mr.simulate(priors, task, n_trials, bounds=bounds, seed=seed)
    setup = Setup.of([trials], bounds, (), priors)
    target = study_target(setup, Roster.of([trials]), [trials], "none")
    if broken:
        compiled = target.compiled
        target.compiled = lambda: (compiled()[0], propose_without_ratio, *compiled()[2:])
    draws = sample(target, seed, 1, max_steps=1).draws[:, ::5].reshape(-1, setup.layout.size).astype(float)
    points = setup.space.to_user(0.7 * (spread_points(3, n_features) - 0.5))

    def ranked(setup, x):
        bias, beta, kappa = setup.layout.read_behaviour(x, 0)
        noise = setup.layout.read_mixture(x, setup.layout.noise(0))[2][:, 0, 0, 0]
        log_likelihood = trials.log_probability(setup.probabilities(x, trials)).sum(axis=1)
        _, means, covariances = setup.layout.read_mixture(x, 0)
        widths = np.linalg.slogdet(covariances)[1]
        components = means.var(axis=1).sum(axis=1), widths.mean(axis=1), widths.var(axis=1)
        return np.column_stack(
            [bias[:, 0], beta, kappa, noise, setup.density(x, points, 0), log_likelihood, *components]
        )

    values, truth = ranked(setup, draws), ranked(*trials.truth.model((trials.task,)))
    jitter = np.random.default_rng(seed).random(truth.shape[1])
    return {"ranks": ((values < truth).sum(axis=0) + jitter * (1 + (values == truth).sum(axis=0))) / (len(values) + 1)}


def uniformity(ranks):
    """Neyman's smooth test on the first three Legendre polynomials, which see bias, width and skew."""
    u = 2 * np.array(list(ranks)) - 1
    terms = [np.polynomial.legendre.Legendre.basis(order)(u).sum(axis=0) ** 2 * (2 * order + 1) for order in (1, 2, 3)]
    least = chi2.sf(sum(terms) / len(u), 3).min()
    return pd.Series(
        {"fits": str(len(u)), "90% intervals cover": (np.abs(u) < 0.9).mean(), "p": min(1, least * u.shape[1])}
    )


def main(repeats=40):
    cells = list(product(TASKS, (1, 3), ("preset", "default")))
    cases = [(*cell, number * repeats + at, False) for number, cell in enumerate(cells) for at in range(repeats)]
    cases += [("preference", n, "default", at, True) for n in (1, 3) for at in range(repeats)]
    runs = run_all(ranks, cases, ["task", "features", "priors", "seed", "broken"])
    by_cell = (
        runs.groupby(["broken", "task", "features", "priors"], sort=False)["ranks"]
        .apply(uniformity)
        .unstack(sort=False)
    )
    show(by_cell)
    show(
        runs[~runs["broken"]].groupby(["features", "priors"])["ranks"].apply(uniformity).unstack(), "All tasks together"
    )
    show(uniformity(runs[~runs["broken"]]["ranks"]).to_frame().T, "Everything together")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
