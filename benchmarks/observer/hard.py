"""Hard posteriors, each fitted with default settings from two seeds.

`between seeds` is the R-hat of both runs' eight chains together, over the density at 64 points, π, β and κ.
`truth's lead` is the true observer's log likelihood less the posterior's mean: chains that missed the mode of the truth
would leave it large.
"""

import sys
from dataclasses import replace

import numpy as np

import mindread as mr
from benchmarks.observer.common import FISH, peaked, run_all, show
from mindread.choices.fitting import fit_quietly
from mindread.observer.truncation import spread_points
from mindread.sampling.diagnostics import diagnose

# name: task, peaks, features, width, trials, and anything else
CASES = {
    "50 trials": ("preference", 2, 1, 0.05, 50, {}),
    "2,000 trials, narrow": ("preference", 4, 1, 0.025, 2000, {}),
    "10,000 trials": ("preference", 3, 1, 0.04, 10_000, {}),
    "near-deterministic": ("preference", 3, 1, 0.05, 1000, {"inverse_temperature": 20, "attention": 1}),
    "inattentive": ("preference", 2, 1, 0.05, 1000, {"attention": 0.3}),
    "one key": ("preference", 2, 1, 0.05, 500, {"one_key": True}),
    "one key, discrimination": ("discrimination", 2, 1, 0.05, 500, {"one_key": True}),
    "discrimination": ("discrimination", 3, 1, 0.04, 5000, {}),
    "membership": ("membership", 4, 1, 0.03, 2000, {}),
    "categorisation": ("categorisation", 2, 1, 0.05, 2000, {}),
    "equal weights (fish)": ("preference", 3, 1, 0.035, 2000, {"priors": "fish"}),
    "2-D, narrow": ("preference", 4, 2, 0.05, 2000, {}),
    "2-D discrimination": ("discrimination", 3, 2, 0.07, 2000, {}),
    "2-D categorisation": ("categorisation", 2, 2, 0.08, 1000, {}),
    "3-D, 50 trials": ("preference", 3, 3, 0.1, 50, {}),
    "3-D, narrow": ("preference", 3, 3, 0.05, 1000, {}),
    "3-D, 10,000 trials": ("preference", 2, 3, 0.12, 10_000, {}),
    "3-D, equal weights (cube)": ("preference", 3, 3, 0.1, 1000, {"priors": "cube"}),
    "6-D": ("preference", 2, 6, 0.15, 1000, {}),
    "6-D, 4 peaks": ("preference", 4, 6, 0.12, 2000, {}),
}


def attempt(name):
    task, n_peaks, n_features, width, n_trials, more = CASES[name]
    behaviour = {key: value for key, value in more.items() if key not in ("priors", "one_key")}
    observer = peaked(
        n_peaks, n_features, width, 0, task, FISH[0] if more.get("priors") == "fish" else (0, 1), **behaviour
    )
    trials = mr.simulate(observer, task, n_trials)
    if "one_key" in more:
        trials = replace(trials, response=np.zeros(n_trials, int))
    fits = [fit_quietly(trials, observer.bounds, more.get("priors"), seed=seed) for seed in (1, 2)]
    points = observer.space.to_user(spread_points(64, n_features) - 0.5)

    def judged(fit):
        behaviour = [
            fit.posterior[name].values[..., None] for name in ("prior_bias", "inverse_temperature", "attention")
        ]
        return np.concatenate([*(fit.density(points, of).values for of in fit.distributions), *behaviour], axis=2)

    mean = sum(part.mean(axis=0).sum() for _, part in fits[0].predictive_draws(trials, trials.log_probability, 200))
    row = {
        "converged": sum(fit.converged for fit in fits),
        "between seeds": diagnose(np.concatenate([judged(fit) for fit in fits]))[0].max(),
        "truth's lead": np.nan if "one_key" in more else trials.log_probability(observer.predict(trials)).sum() - mean,
        "steps": max(int(fit.groups["diagnostics"]["n_steps"][0]) for fit in fits),
        "rungs": max(int(fit.groups["diagnostics"]["n_rungs"][0]) for fit in fits),
    }
    print(name, row, file=sys.stderr, flush=True)
    return row


if __name__ == "__main__":
    show(run_all(attempt, [(name,) for name in sys.argv[1:] or CASES], ["case"]))
