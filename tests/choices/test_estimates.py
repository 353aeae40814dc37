"""Estimation, comparison, noisy percepts and circular features, from a table to a report."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import mindread as mr
from mindread.cli.main import run

QUICK = {"min_ess": 100, "priors": {"components": 3}}
PERSON = mr.Observer(
    mr.Mixture([3.5, 6.5], [0.5, 0.6], [0.4, 0.6]),
    bounds=[(0, 10)],
    noise={"low": 0.4, "high": 0.9},
    motor_noise=0.2,
    attention=0.98,
)


@pytest.fixture(scope="module")
def fitted():
    return mr.fit(mr.simulate(PERSON, "estimation", 1000), bounds=[(0, 10)], min_ess=100)


def test_estimates_at_two_noise_levels_recover_the_observer(fitted):
    points, table = np.linspace(0, 10, 200), fitted.summary()["median"]
    assert fitted.converged
    assert np.abs(fitted.density(points).mean(("chain", "draw")) - PERSON.density(points)).mean() * 5 < 0.08
    np.testing.assert_allclose(np.sort(fitted.peaks()["median"][:2]), [3.5, 6.5], atol=0.25)
    np.testing.assert_allclose(table[["noise_sd[low]", "noise_sd[high]", "motor_noise"]], [0.4, 0.9, 0.2], rtol=0.25)
    assert fitted.checks()["passed"].all()


def test_predictions_survive_saving_and_beat_the_rivals(fitted, tmp_path):
    new = mr.simulate(PERSON, "estimation", 300, seed=5)
    fitted.save(tmp_path / "fit.nc")
    loaded = mr.load(tmp_path / "fit.nc")
    assert loaded.predict(new).shape == (300, 1) and loaded.log_loss(new).shape == (300,)
    np.testing.assert_array_equal(loaded.log_loss(new), fitted.log_loss(new))
    assert np.abs(fitted.predict(new) - PERSON.predict(new)).mean() < 0.1
    table = mr.compare(fitted, new, gp_trials=300)
    assert table.loc["observer", "log_loss"] == pytest.approx(fitted.log_loss(new).mean())
    assert (table["excess"][1:] > 0.1).all() and table.loc["rbf GP", "excess"] < 1.5


def test_one_task_predicts_the_other(fitted):
    pairs = mr.random_trials("comparison", 200, [(1, 9)], noise_levels=["low", "high"])
    assert np.abs(fitted.predict(pairs) - PERSON.predict(pairs)).mean() < 0.04
    assert len(set(fitted.suggest(pairs, 3))) == 3
    assert mr.simulate(fitted, "comparison", 10).truth.noise.keys() == {"low", "high"}


def test_live_learns_from_the_estimates_that_it_asks_for():
    candidates = mr.random_trials("estimation", 60, [(0, 10)], noise_levels=["low", "high"])
    live = mr.Live(candidates, bounds=[(0, 10)], priors={"components": 3})
    before = np.abs(live.predict(candidates) - PERSON.predict(candidates)).mean()
    for seed in range(60):
        trial = candidates[live.suggest()]
        live.observe(trial, mr.simulate(PERSON, trial, seed=seed).response[0])
    assert np.abs(live.predict(candidates) - PERSON.predict(candidates)).mean() < 0.7 * before
    with pytest.raises(mr.MindreadError, match="is a number"):
        live.observe(trial, "left")


def test_a_plan_of_estimates_improves_with_trials():
    table = mr.plan(PERSON, "estimation", [20, 400], repeats=1)
    assert (table.loc[1, ["density_error", "choice_error"]] < table.loc[0, ["density_error", "choice_error"]]).all()


def test_equal_noise_gives_a_threshold_and_no_distribution():
    person = replace(PERSON, noise=0.5, comparison_bias=0.3)
    trials = mr.random_trials("comparison", 1500, [(0, 10)])
    stimuli = np.stack([np.full(1500, 5.0), np.random.default_rng(0).uniform(3, 7, 1500)], axis=1)[:, :, None]
    fit = mr.fit(mr.simulate(person, replace(trials, stimuli=stimuli)), **QUICK)
    np.testing.assert_allclose(fit.summary().loc[["pse", "threshold"], "median"], [5.3, 0.5 * 2**0.5], atol=0.09)
    page = mr.choices_report(fit)
    assert "says nothing about P" in " ".join(page.answer) and "mean" not in fit.summary().index
    assert not any("distribution" in panel.title for panel in page.figures)


@pytest.mark.parametrize("task", ["estimation", "preference", "categorisation"])
def test_turning_a_circular_study_turns_its_answer(task):
    held = {"1": mr.Mixture([5], 15), "2": mr.Mixture([95], 15)} if task == "categorisation" else mr.Mixture([5], 15)
    person = mr.Observer(held, bounds=[(0, 180)], noise=10, motor_noise=3, attention=0.97, circular=["x"])
    trials, tables = mr.simulate(person, task, 300), []
    for turn in (0, 130):
        response = (trials.response + turn) % 180 if task == "estimation" else trials.response
        turned = replace(trials, stimuli=(trials.stimuli + turn) % 180, response=response)
        fit = mr.fit(turned, bounds=[(0, 180)], circular=["x"], **QUICK)
        places = fit.summary().filter(regex="^(peak|boundary)", axis=0)
        assert (places["upper"] - places["lower"]).max() < 30 and places["median"].between(-1, 181).all()
        tables.append(np.sort((places["median"] - turn + 20) % 180 - 20))
        assert fit.density(np.arange(180), fit.distributions[0]).sum("point").mean() == pytest.approx(1, abs=0.01)
    np.testing.assert_allclose(*tables, atol=1.5)
    np.testing.assert_allclose(tables[0], [50, 140] if task == "categorisation" else [5], atol=6)


def test_the_command_fits_people_in_conditions_and_predicts(tmp_path, capsys):
    trials = mr.random_trials("estimation", 60, [(0, 180)], participants=2, features=["tilt"])
    person = mr.Observer(mr.Mixture([10], 20), bounds=[(0, 180)], noise=10, motor_noise=4, circular=["x"])
    table = mr.simulate(person, trials).to_frame().assign(block=["a", "b"] * 60)
    table.round().to_csv(tmp_path / "trials.csv", index=False)
    (tmp_path / "priors.toml").write_text("components = 2")
    flags = "--task estimation --stimulus tilt --response response --participant participant --condition block "
    flags += f"--circular tilt --bounds 0,180 --encoding free --min-ess 50 --priors {tmp_path}/priors.toml"
    for command in (
        f"fit {tmp_path}/trials.csv {flags} --out {tmp_path}/out",
        f"predict {tmp_path}/out {tmp_path}/trials.csv --out {tmp_path}/predicted.tsv",
    ):
        assert run(command.split()) == 0, capsys.readouterr().err
    assert json.loads((tmp_path / "out/summary.json").read_text())["settings"]["encoding"] == "free"
    assert "trades against the encoding" in (tmp_path / "out/report.html").read_text()
    gaps = pd.read_csv(tmp_path / "predicted.tsv", sep="\t")["expected_response"] - person.predict(trials)[:, 0]
    assert np.abs((gaps + 90) % 180 - 90).median() < 4


def test_noise_by_takes_a_column_or_a_name_for_each_stimulus():
    table = pd.DataFrame({"a": [1, 2, 3], "b": [2, 1, 5], "level": ["x", "y", None], "larger": ["b", "a", "b"]})
    trials = mr.read_trials(table, "comparison", ["a", "b"], "larger", ["a", "b"], noise_by=["touch", "level"])
    assert trials.noise_level.tolist() == [["touch", "x"], ["touch", "y"]] and trials.left_out == {"no level": 1}
    again = mr.read_trials(trials.to_frame(), **trials.frame_reading())
    assert again.task == trials.task and again.noise_level.tolist() == trials.noise_level.tolist()
    with pytest.raises(mr.MindreadError, match='Did you mean "level"'):
        mr.read_trials(table, "comparison", ["a", "b"], "larger", ["a", "b"], noise_by=["touch", "levl"])


def test_an_estimate_must_be_one_number():
    table = pd.DataFrame({"shown": [1, 2, 3, 4], "other": 1, "answer": ["1.5", "", "timeout", "left"]})
    assert mr.read_trials(table[:3], "estimation", ["shown"], "answer").response.tolist() == [1.5]
    with pytest.raises(mr.MindreadError, match="not a number"):
        mr.read_trials(table, "estimation", ["shown"], "answer")
    with pytest.raises(mr.MindreadError, match="one feature, not 2"):
        mr.read_trials(table[:1], "estimation", [["shown", "other"]], "answer")
    seconds = pd.DataFrame({"shown": np.linspace(0.5, 1, 30), "answer": norm.ppf(np.linspace(0.1, 0.9, 30), 750, 90)})
    with pytest.raises(mr.MindreadError, match="same units"):
        mr.fit(mr.read_trials(seconds, "estimation", ["shown"], "answer"))


@pytest.mark.parametrize(
    ("task", "n_features", "options", "message"),
    [
        ("estimation", 1, {"percept": "exact"}, "always noisy"),
        ("estimation", 1, {"rule": "mode"}, "Choose one of: mean, median, softmax"),
        ("estimation", 1, {"circular": ["x"]}, "one period"),
        ("comparison", 1, {"rule": "softmax"}, "is for estimation"),
        ("preference", 1, {"rule": "median"}, "is for estimation and comparison"),
        ("preference", 1, {"encoding": "free"}, "is for estimation and comparison"),
        ("preference", 2, {"percept": "noisy"}, "takes one feature"),
    ],
)
def test_what_is_not_modelled_is_refused(task, n_features, options, message):
    trials = mr.simulate("default", task, 30, bounds=[(0, 1)] * n_features)
    with pytest.raises(mr.MindreadError, match=message):
        mr.fit(trials, **options)


def test_noise_on_a_log_scale_is_reported_as_such():
    person = mr.Observer(mr.Mixture([2.3], 0.5), bounds=[(1, 100)], noise=0.1, log_scale=["x"])
    fit = mr.fit(mr.simulate(person, "discrimination", 300), log_scale=["x"], **QUICK)
    assert "), in natural logs for x." in " ".join(mr.choices_report(fit).answer)
