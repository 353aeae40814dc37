"""The observer beside a flat observer and an rbf Gaussian process, on simulated and real trials.

python -m benchmarks.observer.rivals [REPEATS | groups]
"""

import sys
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import log_ndtr

import mindread as mr
from benchmarks.observer.common import FISH, REAL, bounds_of, colour_chains, excess_loss, people, run_all, show
from benchmarks.observer.coverage import answered
from mindread.choices.fitting import fit_quietly
from mindread.gp.multilevel import Rows, left_out_latents

N_PEOPLE = {"voice-onset": 30}


def simulated(task, seed):
    """Excess log loss on new trials, after 100 from an observer drawn from the paper's prior."""
    trials = mr.simulate("fish", task, 100, bounds=FISH, seed=seed)
    test = mr.random_trials(task, 2000, FISH, seed=10_000 + seed)
    truth, found = trials.truth.predict(test), {}
    found["observer"] = excess_loss(truth, fit_quietly(trials, FISH, seed=seed).predict(test))
    if len(set(trials.response)) == 1:
        guess = np.tile((np.bincount(trials.response, minlength=2) + 0.5) / 101, (2000, 1))
    else:
        guess = (
            mr.GPClassifier("rbf").fit(trials.stimuli[:, :, 0], trials.response).predict_proba(test.stimuli[:, :, 0])
        )
    return found | {"rbf GP": excess_loss(truth, guess)}


def real(name, size, person):
    """With 100 trials the rest are held out, and with all of them each is left out in turn."""
    everyone = REAL[name]()
    trials = people(everyone)[person if name != "gait" else 0]
    trials = trials[np.random.default_rng(person).permutation(len(trials))]
    train, test = (trials[:100], trials[100:]) if size == "100" else (trials, None)
    table = mr.compare(fit_quietly(train, bounds_of(everyone), min_ess=100, max_steps=40_000), test, gp_trials=2500)
    return {"table": table.values, "n": len(trials) - 100 if size == "100" else len(trials)}


def blind_to_order(person):
    """`heading` has stimuli in two senses. The observer cannot tell which is which, so blind the GP too."""
    trials, found = people(REAL["heading"]())[person], {}
    for name, X in (("rbf GP", trials.stimuli[:, :, 0]), ("on sorted stimuli", np.sort(trials.stimuli[:, :, 0]))):
        found[name] = -trials.log_probability(
            mr.GPClassifier("rbf").fit(X, trials.response).predict_proba_left_out()
        ).sum()
    return found | {"n": len(trials)}


def retuned(person):
    """The left-out probabilities that `compare` uses, beside those of a whole new fit without each trial."""
    trials = people(REAL["voice-onset"]())[person]
    X, y = trials.stimuli[:, 0], trials.response
    cavities = mr.GPClassifier("rbf").fit(X, y).predict_proba_left_out()
    _, first, same = np.unique(np.column_stack([X, y]), axis=0, return_index=True, return_inverse=True)
    refits = [mr.GPClassifier("rbf").fit(np.delete(X, at, 0), np.delete(y, at)).predict_proba(X[[at]]) for at in first]
    found = {"as in compare": cavities, "retuned without the trial": np.concatenate(refits)[same]}
    return {name: -trials.log_probability(each).sum() for name, each in found.items()} | {"n": len(trials)}


def gps_of_a_group(seed, spread, n_people=40, n_trials=40):
    """Left-out losses for people with one peak each, whose places have this SD, from three ways to use a GP."""
    rng, trials = (
        np.random.default_rng(seed),
        mr.random_trials("preference", n_trials, FISH, participants=n_people, seed=seed),
    )
    X, person = (trials.stimuli[:, :, 0] - np.mean(FISH)) / np.ptp(FISH), np.repeat(np.arange(n_people), n_trials)
    logs = -0.5 * ((X - rng.normal(0, spread, n_people)[person, None]) / 0.15) ** 2
    return three_gps(X, answered(trials, logs[:, 0] - logs[:, 1], rng).response, person)


def three_gps(X, y, person):
    def exact(rows):
        if len(set(y[rows])) == 1:
            return np.full(len(rows), 1 / len(rows))
        return -np.log(
            mr.GPClassifier("rbf").fit(X[rows], y[rows]).predict_proba_left_out()[np.arange(len(rows)), y[rows]]
        )

    mean, variance = left_out_latents(Rows(X, 2.0 * y - 1, person, 0 * person), np.random.default_rng(0))
    return {
        "one each": np.concatenate([exact(np.flatnonzero(person == at)) for at in np.unique(person)]).mean(),
        "one for all": exact(np.arange(len(y))).mean(),
        "multilevel": -log_ndtr((2 * y - 1) * mean / np.sqrt(1 + variance)).mean(),
    }


def gps_of_groups():
    runs = run_all(gps_of_a_group, product(range(3), [0.0, 0.05, 0.2]), ["seed", "SD of the peaks"])
    show(runs.drop(columns="seed").groupby("SD of the peaks").mean(), "Left-out log loss of 40 people with 40 trials")
    for name, trials, n_trials in (("colour-chains", colour_chains(), 40), ("voice-onset", REAL["voice-onset"](), 40)):
        each = [own[:n_trials] for own in people(trials, 40)]
        X = np.concatenate([own.stimuli.reshape(n_trials, -1) for own in each])
        y, person = np.concatenate([own.response for own in each]), np.repeat(np.arange(40), n_trials)
        show(pd.DataFrame([three_gps((X - X.mean(axis=0)) / np.ptp(X, axis=0), y, person)]), f"The same on {name}")


def why_the_gp_wins():
    for name, function, n_people in (("heading", blind_to_order, 14), ("voice-onset", retuned, 30)):
        sums = run_all(function, [(at,) for at in range(n_people)], ["person"]).drop(columns="person").sum()
        show((sums.drop("n") / sums["n"]).to_frame().T, f"The GP's log loss on all of {name}")


def pooled(runs):
    tables, share = np.array(list(runs["table"])), (runs["n"] / runs["n"].sum()).values[:, None]
    loss, error = (share * tables[:, :, 0]).sum(axis=0), np.sqrt(((share * tables[:, :, 3]) ** 2).sum(axis=0))
    if runs.name[0] == "gait":  # splits of one person's trials are not independent
        error = tables[:, :, 3].mean(axis=0)
    rivals = {name: f"{loss[at] - loss[0]:+.3f} ± {error[at]:.3f}" for at, name in ((1, "flat"), (2, "rbf GP"))}
    return pd.Series({"fits": len(runs), "observer": loss[0]} | rivals)


def main(repeats=30):
    runs = run_all(simulated, product(["preference", "discrimination", "membership"], range(repeats)), ["task", "seed"])
    table = runs.groupby("task")[["observer", "rbf GP"]].mean()
    show(table.assign(ratio=table["observer"] / table["rbf GP"]), "Excess log loss after 100 simulated trials")
    counts = {name: len(people(read(), N_PEOPLE.get(name))) for name, read in REAL.items()}
    cases = [
        (name, size, person)
        for name, size in product(REAL, ["100", "all"])
        for person in range(5 if (name, size) == ("gait", "100") else counts[name])
    ]
    runs = run_all(real, cases, ["data", "trials", "person"])
    show(runs.groupby(["data", "trials"], sort=False).apply(pooled), "Held-out log loss, and each rival's excess")
    why_the_gp_wins()


if __name__ == "__main__":
    if sys.argv[1:] == ["groups"]:
        gps_of_groups()
    else:
        main(*map(int, sys.argv[1:]))
