"""Crossed factors, covariates, history and drift: what is recovered, and what it costs.

python -m benchmarks.observer.designs [PART ...] [--scale 0.2]
"""

import time
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import mindread as mr
from benchmarks.observer.common import FISH, _data, excess_loss, presented_intervals, reproduction, run_designs
from mindread.choices.checking.comparison import left_out_loss
from mindread.choices.fitting import fit_quietly

BRIEF = {"min_ess": 100, "max_steps": 20_000}
VOT = [(-20, 70)]
TRUE_EFFECTS = {
    "age": 0.4,
    "score": 0,
    "group[b - a]": 4,
    "phase[late - early]": 0,
    "group[b - a] × phase[late - early]": 4,
}


def listeners(seed, n_people=40, n_trials=80, slope=0.4):
    """A table of logistic listeners, whose boundaries differ by 3 ms, by 1.5 between phases, and by TRUE_EFFECTS."""
    rng, person = np.random.default_rng(seed), np.repeat(np.arange(n_people), n_trials)
    age, score, is_b = (
        rng.uniform(20, 70, n_people),
        rng.lognormal(2, 0.5, n_people),
        np.arange(n_people) >= 0.4 * n_people,
    )
    is_late = np.tile(np.arange(n_trials) >= n_trials // 2, n_people)
    boundary = (23 + slope * (age - 45) + 4 * is_b + rng.normal(0, 3, n_people))[person]
    boundary += rng.normal(0, 1.5, (n_people, 2))[person, is_late.astype(int)] + 4 * (is_b[person] - 0.5) * (
        is_late - 0.5
    )
    vot, steepness = rng.uniform(*VOT[0], len(person)), rng.lognormal(np.log(0.25), 0.2, n_people)[person]
    says_p = rng.random(len(person)) < 0.01 + 0.98 * expit(steepness * (vot - boundary))
    labels = {"group": np.where(is_b, "b", "a")[person], "phase": np.where(is_late, "late", "early")}
    columns = {"id": person + 1, "age": age[person], "score": score[person], "vot": vot}
    return pd.DataFrame(columns | labels | {"said": np.where(says_p, "p", "b")})


def heard(table, **design):
    return mr.read_trials(table, "categorisation", ["vot"], "said", ["b", "p"], participant="id", **design)


def _judged(effects, truths, place):
    """Whether each term's interval on the place covers the truth, and the share of other effects that leave out 0."""
    own, others = effects[effects["quantity"] == place].set_index("term"), effects[effects["quantity"] != place]
    found = {f"{term} covered": own["lower"][term] <= true <= own["upper"][term] for term, true in truths.items()}
    found |= {"age slope": own["median"]["age"], "its width": own["upper"]["age"] - own["lower"]["age"]}
    return found | {"other nulls excluded": ((others["lower"] > 0) | (others["upper"] < 0)).mean()}


def boundary_effects(seed):
    trials = heard(listeners(seed), condition=["group", "phase"], covariates=["age", "score"])
    return _judged(fit_quietly(trials, VOT, **BRIEF).effects(), TRUE_EFFECTS, "boundary")


def peak_effects(seed, n_people=40):
    """People whose one peak differs by 0.3 cm, and rises by 0.02 cm a year."""
    rng, trials = (
        np.random.default_rng(seed),
        mr.random_trials("preference", 50, FISH, participants=n_people, seed=seed),
    )
    age, score = np.repeat([rng.uniform(20, 70, n_people), rng.normal(size=n_people)], 50, axis=1)
    peak = 4.3 + 0.02 * (age - 45) + np.repeat(rng.normal(0, 0.3, n_people), 50)
    liking = -((trials.stimuli[:, :, 0] - peak[:, None]) ** 2) / (2 * 1.2**2)
    response = (rng.random(len(trials)) > 0.02 + 0.96 * expit(liking[:, 0] - liking[:, 1])).astype(int)
    fit = fit_quietly(replace(trials, response=response, covariates={"age": age, "score": score}), FISH, **BRIEF)
    effects = fit.effects().replace({"quantity": {"peak_1": "peak"}})
    return _judged(effects, {"age": 0.02, "score": 0}, "peak")


def _cost(trials, others, seed, drift=False, **options):
    """The CPU time of a converged fit with more in it, over that of a plain one."""
    seconds, found = [], {}
    for name, each, drifts in (("plain", trials, False), ("richer", others, drift)):
        if seed == 0:  # to compile
            fit_quietly(each, drift=drifts, min_ess=10, max_steps=1, **options)
        start = time.process_time()
        fit = fit_quietly(each, drift=drifts, seed=seed, n_jobs=1, **options)
        seconds.append(time.process_time() - start)
        found |= {f"{name} seconds": seconds[-1], f"{name} converged": fit.converged}
    return found | {"ratio": seconds[1] / seconds[0]}


def cost_of_factors(seed):
    """Age does nothing here, since the plain fit would have to take its effect for differences between people."""
    table = listeners(seed, slope=0)
    richer = heard(table, condition=["group", "phase"], covariates="age")
    return _cost(heard(table, condition="phase"), richer, seed, bounds=VOT)


def cost_of_drift(seed, kind):
    trials = {"peak": lambda: moving_peak(seed)[0], "base rate": lambda: covert(f"participant={seed + 1}")}[kind]()
    return _cost(trials, trials, seed, drift=True)


def covert(*where, **more):
    options = {"participant": "participant", "where": ["task=covert", *where], **more}
    return mr.read_trials(_data("changing-prior"), "categorisation", ["orientation"], "response", ["A", "B"], **options)


def _logistic(is_held):
    """The held-out loss of each person's logistic regression, with the average that fits their other half best."""
    table, losses = pd.read_csv(_data("changing-prior")).query("task == 'covert'").assign(is_held=is_held), []
    for _, own in table.groupby("participant"):
        held, said, fits = own["is_held"].to_numpy(), (own["response"] == "A").to_numpy(), []
        for rate in (0.03, 0.06, 0.12, 0.25, 0.5):
            average = ((own["category"] == "A") - 0.5).shift(fill_value=0).ewm(alpha=rate, adjust=False).mean()
            inputs = np.column_stack([own["orientation"], average])
            shares = LogisticRegression(alpha=0.01).fit(inputs[~held], said[~held]).predict_proba(inputs)
            fits.append(-np.log(shares[np.arange(len(own)), said.astype(int)]))
        losses.append(min(fits, key=lambda loss: loss[~held].mean())[held])
    return np.concatenate(losses).mean()


def feedback(seed):
    """Each half of the trials, in alternate runs of 50, is predicted from the other."""
    found = {}
    for name, trials in (("alone", covert()), ("with feedback", covert(bias_by="recent:category"))):
        is_held = (trials.numbers // 50 + seed) % 2 == 0
        fit = fit_quietly(trials[~is_held], **BRIEF)
        found[name] = fit.log_loss(trials[is_held]).mean()
    memories = fit.by_participant()["memory[recent:category]"]
    found["logistic with feedback"] = _logistic(is_held)
    found["left out, fitted to all"] = left_out_loss(fit_quietly(trials, **BRIEF)).mean()
    return found | {"shortest memory": memories.min(), "longest memory": memories.max()}


def previous_orientation(**options):
    table, bias_by = _data("circular", "orientation.csv"), "previous:orientation"
    trials = mr.read_trials(
        table, "estimation", ["orientation"], "reported", participant="participant", bias_by=bias_by
    )
    return fit_quietly(trials, [(0, 180)], circular="orientation", **options)


def pull(seed):
    """The pull that the fit predicts, beside the mean error towards the last stimulus, where that is 5° to 35° away."""
    fit = previous_orientation(seed=seed, **BRIEF)
    (trials,), effects = fit.trials, fit.effects().set_index("quantity")

    def around(angles):
        return (angles + 90) % 180 - 90

    apart, errors = around(np.roll(shown := trials.stimuli[:, 0, 0], 1) - shown), around(trials.response - shown)
    is_near = (np.abs(apart) >= 5) & (np.abs(apart) <= 35) & (trials.numbers > 1) & (np.abs(errors) < 45)
    shifts = around(fit.predict(trials) - fit.predict(replace(trials, history=None)))[:, 0]
    found = {name: (np.sign(apart) * each)[is_near].mean() for name, each in (("fitted", shifts), ("raw", errors))}
    largest = effects.loc["largest_pull[previous:orientation]", ["median", "lower", "upper"]]
    return found | dict(largest) | {"reach": effects["median"]["reach[previous:orientation]"]}


def _answered_by(observers, trials, seed):
    """Trials that the observers answer in equal turns, and the true probabilities."""
    parts = np.array_split(np.arange(len(trials)), len(observers))
    truth = np.concatenate([observer.predict(trials[rows]) for observer, rows in zip(observers, parts, strict=True)])
    chances = np.random.default_rng(seed).random(len(trials))
    return replace(trials, response=(chances > truth[:, 0]).astype(int)), truth


def moving_peak(seed, distance=2.0, n_trials=1000):
    """One of two peaks moves steadily."""
    places = 4.5 + distance * (np.arange(40) + 0.5) / 40
    people = [mr.Observer(mr.Mixture([2, it], 0.5), bounds=FISH, noise=0.15, attention=0.97) for it in places]
    return _answered_by(people, mr.random_trials("preference", n_trials, FISH, seed=seed), seed)


def turning_boundary(seed, degrees=60, n_trials=1000):
    """A boundary in a plane turns all at once, half way through."""
    bounds, people = [(-1, 1)] * 2, []
    for angle in np.radians([15, 15 + degrees]):
        mean = 0.4 * np.array([[np.cos(angle), np.sin(angle)]])
        categories = {"1": mr.Mixture(mean, 0.33), "2": mr.Mixture(-mean, 0.33)}
        people.append(mr.Observer(categories, bounds=bounds, noise=0.05, attention=0.97))
    return _answered_by(people, mr.random_trials("categorisation", n_trials, bounds, seed=seed), seed)


def _both_ways(trials, truth, bounds):
    """The excess loss on new responses to the same trials, without drift and with it."""
    still, drifting = (fit_quietly(trials, bounds, drift=drift, **BRIEF) for drift in (False, True))
    losses = [excess_loss(truth, fit.predict(trials)) for fit in (still, drifting)]
    return drifting, {
        "excess without drift": losses[0],
        "with drift": losses[1],
        "left-out cost": (left_out_loss(drifting) - left_out_loss(still)).mean(),
        "change claimed": drifting.by_trial()["departs"].any(),
        "check fails without": not still.checks()["passed"]["drift"],
        "a check fails with": not drifting.checks()["passed"][["responses", "drift", "previous"]].all(),
    }


def follows_a_peak(seed, distance):
    fit, found = _both_ways(*moving_peak(seed, distance), FISH)
    return found | {
        f"peak at {at}": fit.peaks(trial=at).query("probability > 0.5")["median"].max() for at in (100, 900)
    }


def follows_a_boundary(seed, degrees):
    fit, found = _both_ways(*turning_boundary(seed, degrees), [(-1, 1)] * 2)
    directions = {at: fit.summary(trial=at)["median"].get("boundary_direction", np.nan) for at in (100, 400, 600, 900)}
    return found | {f"direction at {at}": direction for at, direction in directions.items()}


def base_rate(seed):
    """Each person's log odds of A at the neutral orientation, against the true base rate of each trial."""
    trials = covert(f"participant={seed + 1}")
    fit, rates = fit_quietly(trials, drift=True, **BRIEF), pd.read_csv(_data("changing-prior"))["p_A"][trials.row]
    leanings = fit.predict(replace(trials, stimuli=0 * trials.stimuli))[:, 0]
    return {"correlation with p_A": np.corrcoef(leanings, rates)[0, 1], "left-out loss": left_out_loss(fit).mean()}


def learning(seed):
    """How far one person's inferred prior is from the intervals presented, in ms, in their last block."""
    trials = reproduction([f"participant={seed + 1}", "response_s>0.2"], condition="block")
    trials = trials[trials.condition == trials.condition[-1]]
    fit = fit_quietly(trials, priors={"components": 1}, log_scale="interval_s", drift=True, **BRIEF)
    presented = presented_intervals().query("block == @trials.condition[0]")
    true = np.average(presented["interval_s"], weights=presented["probability"])
    means = {at: fit.summary(trial=at)["median"]["mean"] for at in (10, 100, 500, 1000)}
    return {f"error at trial {at}": 1000 * abs(mean - true) for at, mean in means.items()}


def power(seed):
    """Two groups of 8, whose peaks differ by 1.5 times the SD between people."""
    person = mr.Observer(mr.Mixture([5], 0.7), bounds=[(2, 8)], noise=0.1)
    study = mr.plan(person, "preference", [50], [16], effect={"peak": 0.6}, spread=0.4, repeats=1, seed=seed)
    return dict(study.iloc[0][["power", "detected", "estimate"]])


DESIGNS = {
    "effects on a boundary": (boundary_effects, (), 20),
    "effects on a peak": (peak_effects, (), 60),
    "cost of factors": (cost_of_factors, (), 2),
    "cost of drift in a peak": (cost_of_drift, ("peak",), 3),
    "cost of drift in a base rate": (cost_of_drift, ("base rate",), 4),
    "feedback": (feedback, (), 2),
    "pull": (pull, (), 2),
    "moving peak": (follows_a_peak, (2.0,), 5),
    "still peak": (follows_a_peak, (0.0,), 8),
    "turning boundary": (follows_a_boundary, (60,), 3),
    "still boundary": (follows_a_boundary, (0,), 3),
    "tracking the base rate": (base_rate, (), 11),
    "learning a prior": (learning, (), 10),
    "power": (power, (), 30),
}

if __name__ == "__main__":
    run_designs(DESIGNS, __doc__)
