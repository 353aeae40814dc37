"""Suggested trials beside random ones, by excess log loss on new random trials."""

from itertools import product

import mindread as mr
from benchmarks.observer.common import excess_loss, peaked, run_all, show
from mindread.choices.fitting import fit_quietly


def run_live(observer, task, n_trials, seed, batch=1):
    """The session after `n_trials`, each batch the best of 500 fresh random candidates."""
    live = mr.Live(mr.random_trials(task, 500, observer.bounds), bounds=observer.bounds, seed=seed)
    for at in range(0, n_trials, batch):
        candidates = mr.random_trials(task, 500, observer.bounds, seed=1000 * seed + at)
        answered = mr.simulate(observer, candidates[live.suggest(candidates, batch)], seed=1000 * seed + at)
        for row, response in enumerate(answered.response):
            live.observe(answered[row], answered.responses[response])
    return live


def losses(task, n_features, seed):
    observer = peaked(2, n_features, 0.05 * n_features, seed)
    sets = {f"{n} random": mr.simulate(observer, task, n, seed=seed + n) for n in (100, 200, 300)}
    sets |= {"100 suggested": run_live(observer, task, 100, seed).trials}
    sets |= {"100 in tens": run_live(observer, task, 100, seed, batch=10).trials}
    test = mr.random_trials(task, 2000, observer.bounds, seed=99_999)
    fits = {name: fit_quietly(trials, observer.bounds, max_steps=1) for name, trials in sets.items()}
    return {name: excess_loss(observer.predict(test), fit.predict(test)) for name, fit in fits.items()}


def main(repeats=64):
    cases = [
        (*design, seed)
        for design, seed in product([("preference", 1), ("preference", 2), ("discrimination", 1)], range(repeats))
    ]
    runs = run_all(losses, cases, ["task", "features", "seed"]).drop(columns="seed")
    runs["100 suggested less 200 random"] = runs["100 suggested"] - runs["200 random"]
    designs = runs.groupby(["task", "features"], sort=False)
    show(designs.agg(lambda loss: f"{loss.mean():.4f} ± {loss.sem():.4f}"))


if __name__ == "__main__":
    main()
