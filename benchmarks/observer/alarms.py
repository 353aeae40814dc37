"""How often each of `fit.checks()` alarms: on correct fits, and on people who break the model in known ways.

python -m benchmarks.observer.alarms [--scale 0.2] [DESIGN]...
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit

import mindread as mr
from benchmarks.observer.common import QUICK, peaked, run_designs
from benchmarks.observer.coverage import answered
from mindread.choices.fitting import fit_quietly

UNIT = [(0, 1)]
SLOPE = 12
THRESHOLD = np.log(3) / SLOPE  # from the boundary to where three responses in four are alike


def alarms(fit):
    found = (~fit.checks()["passed"].drop("convergence")).astype(float).to_dict()
    return found | {"share divergent": fit.n_divergent / fit.n_draws / (len(fit.participants) if fit.is_apart else 1)}


def from_the_priors(seed, n_trials, n_people=1, pooling="partial", n_features=1):
    """The task takes turns. People fitted apart are drawn apart."""
    task, bounds = ["preference", "categorisation", "discrimination", "membership"][seed % 4], UNIT * n_features
    trials = mr.random_trials(task, n_trials, bounds, participants=n_people, seed=seed)
    parts = np.split(np.arange(len(trials)), n_people if pooling == "none" else 1)
    each = [mr.simulate("default", trials[rows], bounds=bounds, seed=1000 * seed + at) for at, rows in enumerate(parts)]
    trials = replace(trials, response=np.concatenate([it.response for it in each]))
    effort = {"max_steps": 1} if pooling == "none" else QUICK
    return alarms(fit_quietly(trials, bounds, pooling=pooling, **effort))


def stated(seed, n_trials, n_people=1):
    """One sharp observer with two peaks, whom the priors do not expect, answers for everyone."""
    task = ["preference", "categorisation", "discrimination"][seed % 3]
    trials = mr.random_trials(task, n_trials, UNIT, participants=n_people, seed=seed)
    trials = mr.simulate(peaked(2, 1, 0.05, seed, task, inverse_temperature=2), trials, seed=seed)
    return alarms(fit_quietly(trials, UNIT, pooling="none", **({"max_steps": 1} if n_people > 1 else QUICK)))


def moving(seed, n_trials, thresholds, is_gradual=False):
    trials, time = mr.random_trials("categorisation", n_trials, UNIT, seed=seed), np.linspace(-0.5, 0.5, n_trials)
    place = 0.5 + thresholds * THRESHOLD * (time if is_gradual else np.sign(time) / 2)
    trials = answered(trials, SLOPE * (trials.stimuli[:, 0, 0] - place), np.random.default_rng(seed))
    return alarms(fit_quietly(trials, UNIT, **QUICK))


def turning(seed, n_trials=200):
    trials = mr.random_trials("categorisation", n_trials, UNIT * 2, seed=seed)
    along = trials.stimuli[np.arange(n_trials), 0, 2 * np.arange(n_trials) // n_trials]
    return alarms(fit_quietly(answered(trials, SLOPE * (along - 0.5), np.random.default_rng(seed)), UNIT * 2, **QUICK))


def moving_peak(seed, n_trials=300):
    """By one SD, midway."""
    trials = mr.random_trials("preference", n_trials, UNIT, seed=seed)
    logs = -0.5 * ((trials.stimuli[:, :, 0] - np.repeat([[0.42], [0.58]], n_trials // 2, axis=0)) / 0.16) ** 2
    return alarms(fit_quietly(answered(trials, logs[:, 0] - logs[:, 1], np.random.default_rng(seed)), UNIT, **QUICK))


def repeating(seed, n_trials=400):
    """The last response adds 0.75 to its own log odds."""
    trials, rng, responses = (
        mr.random_trials("categorisation", n_trials, UNIT, seed=seed),
        np.random.default_rng(seed),
        [0],
    )
    for stimulus in trials.stimuli[:, 0, 0]:
        responses.append(int(rng.random() < expit(SLOPE * (stimulus - 0.5) + 1.5 * (responses[-1] - 0.5))))
    return alarms(fit_quietly(replace(trials, response=np.array(responses[1:])), UNIT, **QUICK))


def one_differs(seed, n_people=8, n_trials=100):
    """Pooling is complete, and the first person's peak is 2 SDs from the others'."""
    trials = mr.random_trials("preference", n_trials, UNIT, participants=n_people, seed=seed)
    logs = -0.5 * ((trials.stimuli[:, :, 0] - np.where(trials.participant == "p1", 0.7, 0.4)[:, None]) / 0.15) ** 2
    trials = answered(trials, logs[:, 0] - logs[:, 1], np.random.default_rng(seed))
    return alarms(fit_quietly(trials, UNIT, {"components": 2}, pooling="complete", **QUICK))


def lopsided(seed, n_trials=2000):
    """A fifth of the responses are the first, whatever was seen, and each category is one Gaussian."""
    trials, rng = mr.random_trials("categorisation", n_trials, UNIT, seed=seed), np.random.default_rng(seed)
    response = answered(trials, 40 * (trials.stimuli[:, 0, 0] - 0.5), rng, 0).response * (rng.random(n_trials) > 0.2)
    return alarms(fit_quietly(replace(trials, response=response), UNIT, {"components": 1}, **QUICK))


DESIGNS = {
    "correct: from the priors, 40 trials": (from_the_priors, (40,), 160),
    "correct: from the priors, 300 trials": (from_the_priors, (300,), 120),
    "correct: from the priors, 200 trials in 2-D": (from_the_priors, (200, 1, "none", 2), 40),
    "correct: from the priors, 40 people with 40 trials, apart": (from_the_priors, (40, 40, "none"), 20),
    "correct: from the priors, 12 people with 60 trials, pooled": (from_the_priors, (60, 12), 20),
    "correct: a sharp observer, 300 trials": (stated, (300,), 60),
    "correct: a sharp observer, 2,000 trials": (stated, (2000,), 12),
    "correct: 40 sharp observers with 40 trials, apart": (stated, (40, 40), 9),
    "correct: a still boundary, 300 trials": (moving, (300, 0), 80),
    "a boundary steps by two thresholds, 200 trials": (moving, (200, 2), 100),
    "a boundary steps by two thresholds, 300 trials": (moving, (300, 2), 50),
    "a boundary glides by two thresholds, 300 trials": (moving, (300, 2, True), 40),
    "a boundary glides by two thresholds, 600 trials": (moving, (600, 2, True), 40),
    "a boundary turns by 90°, 200 trials": (turning, (), 10),
    "a peak steps by one SD, 300 trials": (moving_peak, (), 20),
    "responses repeat, 400 trials": (repeating, (), 20),
    "one of 8 people has another peak": (one_differs, (), 10),
    "lapses favour one response, 2,000 trials": (lopsided, (), 10),
}

if __name__ == "__main__":
    run_designs(DESIGNS, __doc__)
