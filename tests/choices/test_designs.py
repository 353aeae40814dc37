"""Fits with crossed factors, covariates, history and drift, against known truths."""

import json
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import mindread as mr
from benchmarks.observer import designs
from benchmarks.observer.designs import VOT, heard, listeners
from mindread.choices.checking.comparison import left_out_loss
from mindread.choices.fitting import fit_quietly
from mindread.cli.main import run
from mindread.files.store import read_result

FORMAT_3 = Path(__file__).parent / "format_3"
QUICK = {"priors": {"components": 1}, "min_ess": 100, "max_steps": 8000}


@pytest.fixture(scope="module")
def study():
    trials = heard(listeners(1, 40, 160), condition=["group", "phase"], covariates=["age", "score"])
    return fit_quietly(trials, VOT, **QUICK)


def test_main_effects_an_interaction_and_slopes_are_recovered(study):
    effects = study.effects()
    assert list(effects) == ["term", "quantity", "median", "lower", "upper"]
    assert set(effects["quantity"]) == {"boundary", "steepness", "attention"}
    found = effects[effects["quantity"] == "boundary"].set_index("term")
    for term, true in designs.TRUE_EFFECTS.items():
        assert abs(found["median"][term] - true) < 0.7 * (found["upper"] - found["lower"])[term], term
        assert (found["lower"][term] > 0) == (true > 0), term
    assert found["upper"]["age"] - found["lower"]["age"] < 0.2


def test_curves_are_drawn_at_any_value_and_level(study):
    def boundary(**where):
        points = np.linspace(0, 50, 201)
        return np.interp(0, -study.decision_curve(points, **where).median(["chain", "draw"]), points)

    assert boundary(covariates={"age": 65}) - boundary(covariates={"age": 25}) == pytest.approx(16, abs=3.5)
    assert study.at({"age": 65}).summary()["median"]["boundary"] == pytest.approx(
        boundary(covariates={"age": 65}), abs=0.5
    )
    assert boundary(condition=("b", "late")) == boundary(condition="b, late") > boundary(condition={"group": "b"})
    assert boundary(condition="b") == boundary(condition={"group": "b"})
    for where, said in (
        ({"covariates": {"height": 1}}, "no covariate"),
        ({"covariates": {"age": "old"}}, "Give a number"),
        ({"covariates": {"age": 30}, "participant": 1}, "their own"),
        ({"participant": 1, "condition": "b"}, "was not in"),
        ({"trial": 3}, "drift=True"),
    ):
        with pytest.raises(mr.MindreadError, match=said):
            study.density([0], "b", **where)


def test_new_people_are_predicted_from_their_covariates(study):
    trials = heard(
        listeners(2, 20, 60).assign(id=lambda it: it["id"] + 100), condition=["phase", "group"], covariates="age"
    )
    assert study.log_loss(trials).mean() < study.log_loss(replace(trials, covariates={})).mean() - 0.02
    average = study.predict(
        replace(trials, covariates={"age": np.full(len(trials), study.trials[0].covariates["age"].mean())})
    )
    np.testing.assert_allclose(average, study.predict(replace(trials, covariates={})), atol=1e-4)
    middle = replace(trials, stimuli=np.full_like(trials.stimuli, study.summary()["median"]["boundary"]), covariates={})
    assert study.predict(middle)[:, 0].mean() == pytest.approx(0.5, abs=0.06)


def test_the_report_leads_with_the_slope(study):
    page = mr.choices_report(
        study,
        comparison=pd.DataFrame(
            1.0, ["observer", "flat observer", "rbf GP"], ["log_loss", "excess", "excess_standard_error"]
        ),
    )
    assert page.answer[0].startswith("The boundary rises by 0.")
    assert "no clear effect of score" in page.answer[2]


def test_a_fitted_quantity_is_a_target_and_a_fit_that_knew_the_label_is_refused(study):
    people, rng = study.by_participant(), np.random.default_rng(0)
    truth = people.groupby("participant", as_index=False, sort=False).first()
    table = pd.DataFrame({"participant": truth["participant"], "f1": truth["boundary"] + rng.normal(0, 2, 40)})
    table = table.assign(f2=rng.normal(size=40), years=truth["covariate_age"].round(), side=np.resize(["l", "r"], 40))
    table = table.assign(ill=truth["condition_group"] == "b", high=truth["covariate_score"] > 8)
    options = {"participant": "participant", "join": people}
    for label in ("ill", "high"):
        with pytest.raises(mr.MindreadError, match="gives away"):
            mr.classify(table, label=label, positive="True", features="boundary*", **options)
    with pytest.raises(mr.MindreadError, match=r'covariate, "age", gives away'):
        mr.regress(table, target="years", features="boundary*", **options)
    with pytest.raises(mr.MindreadError, match="do not determine"):
        mr.regress(table, target="noise_sd_late", features="f?", **options)
    with pytest.raises(mr.MindreadError, match="--confounds"):
        mr.regress(table, target="attention_late", features="f?", **options)
    allowed = mr.classify(table, label="side", positive="l", features="*_late", **options)
    assert not any("uncertainty" in name for name in allowed.modalities[0].features)
    result = mr.regress(table, target="boundary_late", features="f?", **options)
    assert result.scores["r2"] > 0.7
    assert 0.85 < result.settings["target_reliability"] < 0.99
    assert "itself an estimate" in str(result)


def test_a_habit_and_a_memory_are_recovered_and_simulated_again():
    rng, table = np.random.default_rng(0), listeners(0, 1, 3000)
    table["reward"], average, last = rng.normal(size=3000), 0, 0
    for at, (vot, reward) in enumerate(table[["vot", "reward"]].to_numpy()):
        last = 0.5 if rng.logistic() < 0.1 * (25 - vot) + 1.2 * last + 3 * average else -0.5
        table.loc[at, "said"], average = "b" if last > 0 else "p", reward + np.exp(-1 / 4) * (average - reward)
    trials = heard(table, bias_by=["previous:response", "recent:reward"])
    fit = fit_quietly(trials, **QUICK)
    for each in (fit, fit_quietly(mr.simulate(fit, trials, seed=1), **QUICK)):
        np.testing.assert_allclose(each.effects()["median"], [1.2, 3, 4], rtol=0.35)
    plain = fit_quietly(heard(table), **QUICK)
    assert "bias_by" in plain.checks()["message"]["previous"]
    assert fit.checks()["passed"]["previous"]
    assert mr.compare({"plain": plain, "history": fit}).index[0] == "history"


@pytest.mark.parametrize("distance", [0, 2])
def test_drift_follows_a_peak_and_costs_little_if_it_stays(distance):
    trials, _ = designs.moving_peak(0, distance)
    is_held = np.arange(len(trials)) % 5 == 2
    still, fit = (fit_quietly(trials[~is_held], designs.FISH, drift=drift, **designs.BRIEF) for drift in (False, True))
    for trial in (100, 900):
        peak = fit.peaks(trial=trial).query("probability > 0.5")["median"].max()
        assert peak == pytest.approx(4.5 + distance * trial / 1000, abs=0.3)
    cost = (fit.log_loss(trials[is_held]) - still.log_loss(trials[is_held])).mean()
    assert cost < (-0.02 if distance else 0.005)
    assert fit.by_trial()["departs"].any() == bool(distance)
    assert ("drift=True" in still.checks()["message"]["drift"]) == bool(distance)


def test_drift_tracks_a_real_base_rate(shared):
    assert designs.base_rate(2)["correlation with p_A"] > 0.7


def test_a_memory_for_feedback_beats_a_running_average_in_real_people(shared):
    trials = designs.covert(bias_by="recent:category")
    assert left_out_loss(fit_quietly(trials, **QUICK)).mean() < 0.35


@pytest.mark.parametrize(
    ("task", "pooling"), [("preference", "none"), ("estimation", "partial"), ("comparison", "complete")]
)
def test_every_part_of_a_design_is_saved_and_reported(task, pooling, tmp_path):
    trials = mr.simulate("default", mr.random_trials(task, 48, [(1, 2)], participants=4))
    person, n = np.repeat(np.arange(4), 48), 4 * 48
    table = trials.to_frame().assign(a=person % 2, b=np.resize(["<i>", "=1"], n), sex=np.array(list("ffmf"))[person])
    reading = trials.frame_reading() | {"condition": ["a", "b"], "bias_by": ["previous:response", "recent:b"]}
    trials = mr.read_trials(table, **reading, covariates="sex" if pooling != "none" else None)
    fit = fit_quietly(trials, priors={"components": 1}, pooling=pooling, drift=True, min_ess=10, max_steps=1)
    groups = {name: it.isel(draw=slice(0, None, 10), missing_dims="ignore") for name, it in fit.groups.items()}
    fit = replace(fit, groups=groups)
    fit.save(tmp_path / "fit.nc")
    back = mr.load(tmp_path / "fit.nc")
    np.testing.assert_array_equal(back.predict(back.trials[0]), fit.predict(trials))
    assert back.effects().equals(fit.effects())
    assert len(mr.simulate(back, trials).response) == n
    titles = [panel.title for panel in mr.choices_report(back).figures]
    assert {"The effects", "Over the trials", "The bias on a trial"} <= set(titles)


def test_format_3_still_opens():
    fit, expected = mr.load(FORMAT_3 / "fit.nc"), json.loads((FORMAT_3 / "expected.json").read_text())
    np.testing.assert_allclose(fit.predict(fit.trials[0])[::20, 0], expected["predict"], atol=1e-4)
    curve = fit.decision_curve([10, 30], condition="late", covariates={"age": 30}, trial=5).mean(["chain", "draw"])
    np.testing.assert_allclose(curve, expected["curve"], rtol=1e-3)


def test_the_command_and_a_study_file_take_a_design(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    listeners(0, 6, 40).to_csv("trials.csv", index=False)
    Path("priors.toml").write_text("components = 1")
    Path("study.toml").write_text(
        'drift = true\n[[trials]]\ntable = "trials.csv"\ntask = "categorisation"\nstimuli = ["vot"]\n'
        'response = "said"\nresponses = ["b", "p"]\nparticipant = "id"\ncondition = ["group", "phase"]\n'
        'covariates = ["age"]\nbias_by = ["previous:said"]\n'
    )
    flags = "--task categorisation --stimulus vot --response said --responses b,p --participant id --drift"
    flags += " --condition group,phase --covariates age --bias-by previous:said"
    assert run(shlex.split(f"fit trials.csv {flags} --priors priors.toml --max-steps 1 --out out")) == 0
    study, fit = mr.read_study("study.toml"), mr.load("out")
    assert (study["drift"], study["trials"][0].reading) == (fit.settings["drift"], fit.trials[0].reading)
    assert set(pd.read_csv("out/effects.tsv", sep="\t")["term"]) >= {"age", "previous:said", "drift[last - first]"}
    assert len(pd.read_csv("out/drift.tsv", sep="\t"))
    assert run(shlex.split("predict out trials.csv --out predicted.tsv")) == 0
    predicted = pd.read_csv("predicted.tsv", sep="\t")["probability_b"]
    np.testing.assert_allclose(predicted, fit.predict(fit.trials[0])[:, 0], atol=1e-4)
    assert read_result("out").tree["design_1"]["number"].max() == 40


@pytest.mark.parametrize("design", ["between", "within", "covariate"])
def test_a_plan_gives_the_power_of_a_t_test_when_people_are_measured_well(design):
    person, size = mr.Observer(mr.Mixture([5], 0.7), bounds=[(2, 8)], noise=0.1), 0.6 if design == "between" else 0.3
    table = mr.plan(person, "preference", [200], [16], effect={"peak": size}, design=design, spread=0.6, repeats=1)
    error = (table["upper"] - table["lower"]).item() / (2 * 1.96)
    assert error == pytest.approx(size / 2, rel=0.4)  # each design's t is 2
    assert table["power"].item() == pytest.approx(norm.cdf(size / error - 1.96), abs=0.02)
    assert abs(table["estimate"].item() - size) < 3 * error


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"effect": {"peak": 1}}, "Give spread"),
        ({"effect": {"height": 1}, "spread": 1}, "Choose one of"),
        ({"effect": 0.3}, "one quantity"),
        ({"spread": 1}, "State one"),
        ({"effect": {"mean": 1}, "spread": 0.1}, "does not determine mean"),
        ({"effect": {"boundary": 1}, "spread": 0.1}, "no boundary"),
    ],
)
def test_an_effect_that_cannot_be_planned_for_says_why(options, said):
    person = mr.Observer(mr.Mixture([4], 0.7), bounds=[(2, 8)], noise=0.1)
    with pytest.raises(mr.MindreadError, match=said):
        mr.plan(person, "preference", [5], [4], repeats=1, **options)
