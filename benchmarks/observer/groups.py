"""Pooling, and contrasts between conditions that do not differ.

python -m benchmarks.observer.groups [pooling] [nulls] [boundary]
"""

import sys
from dataclasses import replace

import numpy as np

import mindread as mr
from benchmarks.observer.common import FISH, excess_loss, run_all, show
from mindread.choices.fitting import POOLINGS, fit_quietly


def similar_people(n_people, n_trials, seed):
    """People with two peaks, which differ by 0.25 cm in place, 20% in width and a little in weight, β, π and κ."""
    rng, design = (
        np.random.default_rng(seed),
        mr.random_trials("preference", n_trials, FISH, participants=n_people, seed=seed),
    )
    observers = {
        name: mr.Observer(
            mr.Mixture(rng.normal([3, 5.6], 0.25), rng.lognormal(np.log(0.5), 0.2, 2), rng.dirichlet([10, 10])),
            bounds=FISH,
            noise=0.15,
            prior_bias=rng.beta(30, 30),
            inverse_temperature=rng.lognormal(0, 0.2),
            attention=rng.beta(38, 2),
        )
        for name in dict.fromkeys(design.participant)
    }
    return replace(
        design, response=(rng.random(len(design)) > true_probabilities(observers, design)[:, 0]).astype(int)
    ), observers


def true_probabilities(observers, trials):
    return np.concatenate(
        [observer.predict(trials[trials.participant == name]) for name, observer in observers.items()]
    )


def pooling(seed, n_people=24, **effort):
    trials, observers = similar_people(n_people, 50, seed)
    test = mr.random_trials("preference", 300, FISH, participants=n_people, seed=10_000 + seed)
    truth = true_probabilities(observers, test)
    return {how: excess_loss(truth, fit_quietly(trials, FISH, pooling=how, **effort).predict(test)) for how in POOLINGS}


def null_contrast(seed, n_people=12):
    trials, _ = similar_people(n_people, 50, seed)
    trials = replace(trials, condition=np.repeat(np.array(["a", "b"], object), len(trials) // 2))
    return excluded(fit_quietly(trials, FISH, max_steps=1))  # one round of 2,000 draws


def null_boundary(seed, n_people=24):
    """Listeners whose boundaries differ by 4 ms, with 100 trials each, which determine the boundary well."""
    rng, bounds = np.random.default_rng(seed), [(-10, 60)]
    trials = mr.random_trials("categorisation", 100, bounds, participants=n_people, seed=seed)
    trials = replace(trials, stimuli=trials.stimuli.round(-1))
    observers = {
        name: mr.Observer(
            {"1": mr.Mixture([5 + shift], 12), "2": mr.Mixture([45 + shift], 12)},
            bounds=bounds,
            noise=3,
            attention=0.97,
        )
        for name, shift in zip(dict.fromkeys(trials.participant), rng.normal(0, 4, n_people), strict=True)
    }
    response = (rng.random(len(trials)) > true_probabilities(observers, trials)[:, 0]).astype(int)
    trials = replace(trials, response=response, condition=np.repeat(np.array(["a", "b"], object), len(trials) // 2))
    return excluded(fit_quietly(trials, bounds, {"components": 1}, max_steps=1))


def excluded(fit):
    """Whether the first quantity's 95% interval leaves out 0, and whether any adjusted interval does."""
    table = fit.contrasts()
    is_clear = (table["adjusted_lower"] > 0) | (table["adjusted_upper"] < 0)
    return {"the first": table["lower"][0] > 0 or table["upper"][0] < 0, "any, adjusted": is_clear.any()}


if __name__ == "__main__":
    if "pooling" in (sys.argv[1:] or ["pooling"]):
        losses = run_all(pooling, [(seed,) for seed in range(6)], ["seed"])[list(POOLINGS)].mean()
        table = losses.to_frame("excess log loss").assign(**{"partial is lower by": 1 - losses["partial"] / losses})
        show(table.rename_axis("pooling"))
    if "nulls" in (sys.argv[1:] or ["nulls"]):
        runs = run_all(null_contrast, [(seed,) for seed in range(40)], ["seed"]).drop(columns="seed")
        show(runs.mean().to_frame().T, f"Share of {len(runs)} studies whose 95% interval excludes 0")
    if "boundary" in (sys.argv[1:] or ["boundary"]):
        runs = run_all(null_boundary, [(seed,) for seed in range(100)], ["seed"]).drop(columns="seed")
        show(runs.mean().to_frame().T, f"Share of {len(runs)} studies of listeners whose 95% interval excludes 0")
