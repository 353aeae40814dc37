"""Factors, covariates and history as they are read and coded, before anything is fitted."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logit

import mindread as mr
from benchmarks.observer.designs import heard, listeners
from mindread.choices.fitting import study_target
from mindread.choices.model.roster import Roster
from mindread.choices.model.setup import Setup
from mindread.choices.reading.table import read_like
from mindread.observer.target import observers


def shown(**columns):
    n = len(next(iter(columns.values())))
    return pd.DataFrame({"id": 1, "vot": np.cos(np.arange(n)) * 30, "said": np.resize(["b", "p"], n)} | columns)


def added(trials, *values, bounds=((-30, 70),), **options):
    """What the bias terms add to each trial's log odds or estimate, when their parameters have these values."""
    setup = Setup.of([trials], bounds, options.pop("log_scale", ()), {"attention": 1, "components": 1}, **options)
    x = setup.draw_from_prior(np.random.default_rng(0), 50).mean(axis=0, keepdims=True)
    x[0, setup.layout.of_biases] = [it.write(value) for it, value in zip(setup.bias_parameters, values, strict=True)]
    found = [setup.probabilities(x, each)[0].astype(float) for each in (trials, replace(trials, history=None))]
    biased, plain = (setup.predicted(trials.task, each)[:, 0] for each in found)
    return (biased, plain) if trials.task.is_estimation else logit(biased) - logit(plain)


def test_previous_counts_trials_that_were_left_out_and_stops_at_people_sessions_and_blocks():
    table = shown(
        cue=list("xyxxyxyxy"), id=[1] * 7 + [2] * 2, session=[1] * 5 + [2] * 4, part=[1, 1, 1, 1, 2, 2, 2, 2, 2]
    ).assign(rt=[1, 9, 1, 1, 1, 1, 1, 1, 1])
    table.loc[2, "said"] = None
    trials = heard(table, bias_by="previous:cue", where="rt<5", block="part")
    assert list(trials.row) == [0, 3, 4, 5, 6, 7, 8]
    np.testing.assert_allclose(added(trials, 1.0), [0, 0.5, 0, 0, 0.5, 0, 0.5], atol=1e-3)


def test_interleaved_people_shuffled_rows_and_swapped_keys_have_the_same_history():
    table = listeners(0, 4, 30).assign(n=np.tile(np.arange(30), 4))
    expected = added(heard(table, bias_by="previous:response"), 0.8)
    order = np.random.default_rng(0).permutation(len(table))
    for rows, options in ((np.argsort(table["n"], kind="stable"), {}), (order, {"trial": "n"})):
        found = added(heard(table.iloc[rows], bias_by="previous:said", **options), 0.8)
        np.testing.assert_allclose(found, expected[rows], atol=1e-3)
    swapped = table.assign(said=table["said"].where(table["group"] == "a", table["said"].map({"b": "p", "p": "b"})))
    keys = {"group=a": ["b", "p"], "group=b": ["p", "b"]}
    np.testing.assert_allclose(added(heard(swapped, bias_by="previous:said", keys=keys), 0.8), expected, atol=1e-3)


def test_a_response_copied_to_each_row_of_its_trial_is_not_its_own_history():
    table = listeners(0, 1, 40)
    doubled = table.loc[table.index.repeat(2)].assign(event=["stimulus", "feedback"] * 40)
    found = added(heard(doubled, bias_by="previous:response", where="event=feedback"), 1.0)
    np.testing.assert_allclose(found, added(heard(table, bias_by="previous:response"), 1.0), atol=1e-3)


@given(st.floats(0.7, 60), st.integers(0, 99))
def test_recent_is_an_average_with_the_stated_memory(memory, seed):
    values = np.random.default_rng(seed).normal(3, 1, 120)
    expected, average, decay = [], 0, np.exp(-1 / memory)
    for at, value in enumerate(values - values.mean()):
        average = 0 if at == 70 else average
        expected.append(average)
        average = decay * average + (1 - decay) * value
    trials = heard(shown(reward=values, id=[1] * 70 + [2] * 50), bias_by="recent:reward")
    np.testing.assert_allclose(added(trials, 1.0, memory), expected, atol=0.015)


@given(st.integers(0, 39))
def test_no_trial_is_predicted_from_its_own_response_or_a_later_one(at):
    table, terms = listeners(0, 1, 40), ["previous:response", "recent:response"]
    changed = table.assign(said=table["said"].where(table.index < at, table["said"].map({"b": "p", "p": "b"})))
    first, second = (added(heard(each, bias_by=terms), 0.5, 1.0, 4.0) for each in (table, changed))
    np.testing.assert_array_equal(first[: at + 1], second[: at + 1])
    assert at == 39 or first[at + 1] != second[at + 1]


@pytest.mark.parametrize("scale", ["line", "log", "circle"])
def test_the_previous_stimulus_pulls_an_estimate_by_the_derivative_of_a_gaussian(scale):
    stimuli = np.random.default_rng(0).uniform(20, 160, 50)
    table = pd.DataFrame({"x": stimuli, "r": stimuli})
    trials = mr.read_trials(table, "estimation", ["x"], "r", bias_by="previous:stimulus")
    options = {"line": {}, "log": {"log_scale": "x"}, "circle": {"circular": "x"}}[scale]
    reach = 0.4 if scale == "log" else 25
    biased, plain = added(trials, 0.2, reach, bounds=[(1, 181)], **options)
    warp = np.log if scale == "log" else np.array
    distance = np.append(0, -np.diff(warp(stimuli)))
    square = distance**2
    if scale == "circle":
        radius = 90 / np.pi
        distance, square = radius * np.sin(distance / radius), 2 * radius**2 * (1 - np.cos(distance / radius))
    expected = 0.2 * distance * np.exp(-square / (2 * reach**2))
    np.testing.assert_allclose(warp(biased) - warp(plain), expected, atol=0.02 * np.abs(expected).max())


def test_labels_are_set_against_the_last_in_a_choice_among_three():
    trials = mr.simulate("default", mr.random_trials("odd-one-out", 30, [(0, 1)]))
    table = trials.to_frame().assign(cue=np.resize(["a", "b", "c"], 30), x_1=0.5, x_2=0.5, x_3=0.5)
    trials = mr.read_trials(table, "odd-one-out", ["x_1", "x_2", "x_3"], "response", [1, 2, 3], bias_by="cue")
    setup = Setup.of([trials], [(0, 1)], (), {"attention": 1})
    x, weights = setup.draw_from_prior(np.random.default_rng(0), 1), [0.3, -0.2, 0.7, 0.1]
    x[0, setup.layout.of_biases] = [it.write(value) for it, value in zip(setup.bias_parameters, weights, strict=True)]
    logs = np.log(setup.probabilities(x, trials)[0, :3])
    odds = logs[:, :2] - logs[:, 2:]
    np.testing.assert_allclose((odds[:2] - odds[2]).ravel(), weights, atol=1e-4)
    assert setup.bias_parameters[1].name == "log_odds[cue, a, towards 2]"


def test_covariates_come_from_a_joined_table_or_from_any_of_a_persons_rows():
    table = listeners(0, 6, 10)
    people = table.groupby("id", as_index=False)["age"].first().iloc[::-1]
    once = table.assign(age=table["age"].where(table.index % 10 == 3))
    for trials in (heard(table.drop(columns="age"), covariates="age", join=people), heard(once, covariates="age")):
        np.testing.assert_allclose(trials.covariates["age"], table["age"])
    lacking = heard(table.assign(age=table["age"].mask(table["id"] == 2)), covariates="age")
    assert (len(lacking), lacking.left_out) == (50, {"no age": 10})


def test_a_table_to_predict_may_lack_any_of_the_design():
    table = listeners(0, 6, 10).assign(cue=np.resize(["x", "y", "y"], 60))
    trials = heard(table, condition=["group", "phase"], covariates="age", bias_by=["previous:said", "cue"])
    bare, _ = read_like(table[["vot", "phase"]], trials.reading)
    assert (set(bare.condition), bare.covariates, bare.history) == ({"early", "late"}, {}, None)
    whole, _ = read_like(table, trials.reading)
    assert (whole.history.terms, list(whole.factors)) == (trials.history.terms, ["group", "phase"])


@pytest.mark.parametrize(
    ("change", "reading", "options", "said"),
    [
        (
            lambda t: t.query("group == 'a' or phase == 'late'"),
            {"condition": ["group", "phase"]},
            {},
            'group "b" with phase "early"',
        ),
        (None, {"condition": ["group", "Group"]}, {}, "twice"),
        (None, {"covariates": "vot"}, {}, "one value for each person"),
        (lambda t: t.assign(age=50), {"covariates": "age"}, {}, "Everyone has the same"),
        (
            lambda t: t.assign(age=t["age"].astype(str).mask(t["id"] == 1, "89+")),
            {"covariates": "age"},
            {},
            "not a number",
        ),
        (lambda t: t.assign(age=t["age"].mask(t["id"] == 1, -9999)), {"covariates": "age"}, {}, "code"),
        (lambda t: t.assign(months=12 * t["age"]), {"covariates": ["age", "months"]}, {}, 'follows exactly from "age"'),
        (
            lambda t: t.assign(b=1 * (t["group"] == "b")),
            {"covariates": "b", "condition": "group"},
            {},
            "the conditions",
        ),
        (None, {"covariates": "age"}, {"pooling": "none"}, "need pooling"),
        (
            lambda t: t.assign(age=t["age"].mask(t.index == 5, -9999)),
            {"bias_by": "recent:age", "where": "age>0"},
            {},
            "code",
        ),
        (None, {"bias_by": "said"}, {}, "own response"),
        (None, {"bias_by": "vot"}, {}, "own stimulus"),
        (None, {"bias_by": "previous:nothing"}, {}, "nothing"),
        (lambda t: t.assign(cue="x"), {"bias_by": "cue"}, {}, "same in every trial"),
        (lambda t: t.sort_values(["id", "vot"]), {"bias_by": "previous:said"}, {}, "sorted by vot"),
        (lambda t: t.sort_values(["id", "vot"]), {}, {"drift": True}, "sorted by vot"),
        (lambda t: t[t.index % 30 < 8], {}, {"drift": True}, "at least 20 trials"),
        (None, {}, {"drift": "yes"}, "True or False"),
    ],
)
def test_a_design_that_cannot_be_fitted_says_why(change, reading, options, said):
    table = listeners(0, 12, 30)
    with pytest.raises(mr.MindreadError, match=said):
        mr.fit(heard(change(table) if change else table, **reading), **options)


@pytest.mark.parametrize(("n_people", "drift"), [(5, False), (40, False), (5, True)])
def test_the_compiled_design_has_the_likelihood_of_its_people_and_trades_keep_it(n_people, drift):
    table = listeners(0, n_people, 12 if n_people > 5 else 120)
    table = table.assign(hand=np.resize(["l", "r", "r"], len(table))).query("id != 2 or phase == 'late'")
    trials = heard(table, condition=["phase", "group", "hand"], covariates="age", bias_by="recent:said")
    setup, roster = Setup.of([trials], None, (), {"components": 2}), Roster.of([trials], drift)
    target, rng = study_target(setup, roster, [trials], "partial"), np.random.default_rng(0)
    structure, theta = target.structure, target.draw_from_prior(rng, 4).mean(axis=0)
    unit, stretch = np.divmod(roster.unit_of(trials), roster.n_stretches)
    expected = 0
    for own, at in set(zip(unit, stretch, strict=True)):
        owners = roster.units[1][own], own
        x = observers(setup.layout, structure, theta[None], *owners)
        for walk in structure.hierarchy.walks:
            k, first = np.arange(1, walk["n_waves"] + 1), walk["z"] + owners[walk["own"]] * walk["n_waves"]
            path = theta[first + k - 1] @ (np.sqrt(2) * np.cos(np.pi * k * (at + 0.5) / roster.n_stretches) / k)
            path /= np.exp(x[0, walk["divisor"]]) if walk["divisor"] >= 0 else 1
            x[0, walk["target"] :][: walk["n_targets"]] += path * walk["size"] * theta[setup.layout.size + walk["kind"]]
        some = trials[(unit == own) & (stretch == at)]
        expected += some.log_probability(setup.probabilities(x, some)).sum(dtype=float)
    log_density, _, recentre, model = target.compiled()
    assert log_density(model, theta, 1.0, theta[:0])[1] == pytest.approx(expected, rel=1e-4)
    before = theta.copy()
    recentre(model, theta, rng)
    assert log_density(model, theta, 1.0, theta[:0])[1] == pytest.approx(expected, rel=1e-4)
    assert (theta != before)[structure.hierarchy.trades["upper"]].all()
    thetas = target.draw_from_prior(rng, 300)
    for each in thetas:
        recentre(model, each, rng)
    assert thetas[:, structure.hierarchy.trades["upper"]].std() == pytest.approx(1, abs=0.02)
