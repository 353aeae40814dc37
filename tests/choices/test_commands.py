import json
import re
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure

import mindread as mr
from benchmarks.observer.common import peaked
from mindread.cli.main import run
from mindread.files.store import write_result

PREFERENCE = shlex.split("--task preference --stimulus left --stimulus right --response key --responses f,j")


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trials = mr.simulate(peaked(2, 1, 0.05, 0), "preference", 90)
    frame = pd.DataFrame(
        {
            "left": trials.stimuli[:, 0, 0],
            "right": trials.stimuli[:, 1, 0],
            "key": np.array(["f", "j"])[trials.response],
        }
    )
    frame = frame.assign(
        id=np.repeat(["<script>alert(1)</script>", "=1+1", "../x"], 30), group=np.resize(["$a$", "_b"], 90)
    )
    frame.loc[5, "key"] = None
    frame.to_csv("trials.csv", index=False)
    return frame


def summary(folder="out"):
    return json.loads(Path(folder, "summary.json").read_text(encoding="utf-8"))


def test_fit_then_predict_this_task_and_another(tmp_path, open_page):
    assert run(["fit", "trials.csv", *PREFERENCE, "--bounds", "0,1", "--out", "out"]) == 0
    assert {path.name for path in (tmp_path / "out").iterdir()} >= {
        "report.html",
        "summary.json",
        "model.nc",
        "density.tsv",
    }
    assert (summary()["n_trials"], summary()["converged"], sum(summary()["left_out"].values())) == (89, True, 1)
    assert (summary()["max_rhat"], summary()["min_ess"]) == (mr.load("out").max_rhat, mr.load("out").min_ess)
    density = pd.read_csv("out/density.tsv", sep="\t")
    assert np.trapezoid(density["density"], dx=0.01) == pytest.approx(1, abs=0.01)
    assert density["n_stimuli"].sum() == 178
    said = re.findall(r"at \S+ = (\S+) \(90%", open_page(tmp_path / "out" / "report.html").inner_text("body"))
    assert any(abs(float(peak) - 0.65) < 0.05 for peak in said)  # the heavier of the two

    assert run(["predict", "out", "trials.csv", "--out", "same.tsv"]) == 0
    fit, same = mr.load("out"), pd.read_csv("same.tsv", sep="\t")
    np.testing.assert_allclose(same[["probability_f", "probability_j"]], fit.predict(fit.trials[0]), atol=1e-5)
    assert (
        run(
            [
                "predict",
                "out",
                "trials.csv",
                "--task",
                "membership",
                "--stimulus",
                "left",
                "--responses",
                "yes,no",
                "--out",
                "other.tsv",
            ]
        )
        == 0
    )
    expected = fit.predict(mr.read_trials("trials.csv", "membership", ["left"]))[:, 0]
    np.testing.assert_allclose(pd.read_csv("other.tsv", sep="\t")["probability_yes"], expected, atol=1e-5)


@pytest.mark.parametrize("pooling", ["partial", "none"])
def test_a_group_keeps_its_labels_as_text(tmp_path, open_page, pooling):
    (tmp_path / "priors.toml").write_text("components = 2\n")
    options = ["--participant", "id", "--condition", "group", "--pooling", pooling, "--priors", "priors.toml"]
    assert run(["fit", "trials.csv", *PREFERENCE, *options, "--out", "out"]) == 0
    assert summary()["condition"] == "group"
    people = (tmp_path / "out" / "participants.tsv").read_text()
    assert len(people.splitlines()) == 7
    assert "\n=1+1" not in people
    page = open_page(tmp_path / "out" / "report.html")
    assert page.locator("script").count() == 0
    assert "$a$" in page.inner_text("body")
    assert {path.name for path in tmp_path.iterdir()} == {"trials.csv", "priors.toml", "out"}


def test_a_simulated_one_back_fit_predicts_its_own_table():
    trials = mr.simulate(peaked(2, 1, 0.05, 0), "one-back", 40)
    mr.fit(trials).save("fit.nc")
    trials.to_frame().to_csv("pairs.csv")
    assert run(["predict", "fit.nc", "pairs.csv", "--out", "new.csv"]) == 0
    np.testing.assert_allclose(
        pd.read_csv("new.csv")["probability_1"], mr.load("fit.nc").predict(trials)[:, 0], atol=1e-5
    )


@pytest.mark.parametrize("kind", ["choices", "brain"])
def test_predict_says_when_a_result_lacks_its_parts(capsys, kind):
    write_result("model.nc", xr.DataTree(), kind, {})
    assert run(["predict", "model.nc", "trials.csv", "--out", "new.tsv"]) == 1
    assert "damaged" in capsys.readouterr().err


def test_a_study_file_fits_several_tasks(tmp_path):
    (tmp_path / "study").mkdir()
    (tmp_path / "study" / "s.toml").write_text("""
        bounds = [[0, 1]]
        [priors]
        components = 2
        inverse_temperature = 1
        known.Q = { means = [0.5], widths = 0.3 }
        [[trials]]
        table = "../trials.csv"
        task = "preference"
        stimuli = ["left", "right"]
        response = "key"
        responses = ["f", "j"]
        [[trials]]
        table = "../trials.csv"
        task = { name = "mine", hypotheses = ["{1}~P", "{1}~Q"] }
        stimuli = ["left"]
        response = "key"
        responses = ["f", "j"]
    """)
    assert run(["fit", "study/s.toml", "--seed", "4", "--out", "out"]) == 0
    assert (summary()["tasks"], summary()["n_trials"], summary()["settings"]["seed"]) == (
        ["preference", "mine"],
        178,
        4,
    )
    assert summary()["quantities"]["inverse_temperature[mine]"]["set_by"] == "fixed"


def test_the_cap_is_said_in_the_terminal_the_summary_and_the_report(tmp_path, capsys):
    mr.simulate(peaked(4, 1, 0.02, 0, "categorisation"), "categorisation", 900).to_frame().to_csv("hard.csv")
    options = ["--task", "categorisation", "--stimulus", "x", "--response", "response", "--responses", "1,2"]
    assert run(["fit", "hard.csv", *options, "--max-steps", "1", "--out", "out"]) == 0
    assert "--max-steps" in capsys.readouterr().err
    assert summary()["converged"] is False
    assert "did not converge" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["absent.csv", *PREFERENCE], "absent.csv"),
        (["trials.csv", *PREFERENCE, "--participant", "who"], "who"),
        (["trials.csv", *PREFERENCE[:-1], "f,k"], '"j"'),
        (["trials.csv", *PREFERENCE[2:]], "--task"),
        (["trials.csv", *PREFERENCE, "--bounds", "0;1"], "0;1"),
        (["trials.csv", *PREFERENCE, "--priors", "absent.toml"], "absent.toml"),
        (["bad.toml"], "pooling"),
    ],
)
def test_bad_input_gets_one_line_and_no_output(tmp_path, capsys, arguments, named):
    (tmp_path / "bad.toml").write_text('poolin = "none"')
    assert run(["fit", *arguments, "--out", "out"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert named in line
    assert not (tmp_path / "out").exists()


def test_a_plan_shows_error_falling_with_trials(tmp_path, open_page):
    assert (
        run(
            [
                "plan",
                "--task",
                "preference",
                "--bounds",
                "0,1",
                "--n-trials",
                "10,300",
                "--repeats",
                "3",
                "--out",
                "out",
            ]
        )
        == 0
    )
    errors = pd.read_csv("out/plan.tsv", sep="\t").groupby("n_trials")["choice_error"].mean()
    assert errors[300] < 0.6 * errors[10]
    assert "simulated" in open_page(tmp_path / "out" / "report.html").inner_text("body")


def test_a_plan_from_a_pilot_shows_the_population_settling_with_people():
    pilot = mr.fit(
        mr.read_trials("trials.csv", "preference", ["left", "right"], "key", ["f", "j"], participant="id"),
        priors={"components": 2},
    )
    errors = mr.plan(pilot, "preference", [20], [1, 8], repeats=3).groupby("participants")["population_error"].mean()
    assert errors[8] < errors[1]


@pytest.mark.parametrize(("task", "n_features"), [("categorisation", 1), ("membership", 2), ("odd-one-out", 3)])
def test_reports_for_other_shapes_of_study(task, n_features):
    trials = mr.simulate("default", mr.random_trials(task, 15, [(0, 1)] * n_features, participants=2))
    if task == "categorisation":
        trials = replace(trials, response=np.zeros(30, int))  # someone who always presses one key
    page = mr.choices_report(mr.fit(trials, priors={"components": 2}, pooling="none"))
    assert all(isinstance(panel.figure, Figure) for panel in page.figures)
    assert (page.figures[0].title == "The decision curve") == (task == "categorisation")
    assert "nan" not in " ".join([*page.answer, *(check.text for check in page.checks)]).split()


def test_the_demo_says_that_it_is_simulated_and_shows_the_truth(tmp_path, capsys, open_page):
    assert run(["demo"]) == 0
    assert "simulated" in capsys.readouterr().out
    for half in ("choices", "brain"):
        text = open_page(tmp_path / "mindread-demo" / half / "report.html").inner_text("body").lower()
        assert "simulated" in text
        assert "truth" in text or "planted" in text
