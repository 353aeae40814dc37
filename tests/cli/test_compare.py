"""`mindread compare` and `mr.compare`, for saved results of each kind."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_absolute_error

import mindread as mr
from mindread.cli.main import run
from mindread.report.brain.report import write_brain

QUICK = {"target": "age", "cv": 3, "repeats": 1, "n_jobs": 1}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    age = rng.uniform(20, 70, 80)
    columns = {"sharp": age + rng.normal(0, 4, 80), "blunt": age + rng.normal(0, 20, 80), "tiv": rng.normal(size=80)}
    return pd.DataFrame({"participant_id": [f"p{j}" for j in range(80)], "age": age} | columns)


@pytest.fixture(scope="module")
def results(table):
    shuffled = table.sample(frac=1, random_state=0)
    return {
        "sharp": mr.regress(table, features="sharp", **QUICK),
        "blunt": mr.regress(shuffled, features="blunt", **QUICK),
    }


@pytest.fixture(scope="module")
def folder(results, tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    for name, result in results.items():
        (folder / name).mkdir()
        write_brain(result, folder / name)
    observer = mr.Observer(mr.Mixture([3.0], [0.6], [1.0]), bounds=[(0, 8)], noise=0.15)
    trials = mr.simulate(observer, "preference", 60, seed=0)
    for seed in (0, 1):
        mr.fit(trials, bounds=[(0, 8)], seed=seed, min_ess=20, n_jobs=1).save(folder / f"fit{seed}.nc")
    return folder


def test_people_are_paired_by_id_whatever_their_order(results, folder):
    found = mr.compare(results)
    errors = [mean_absolute_error(r.predictions.observed, r.predictions.predicted) for r in results.values()]
    row = found.loc["sharp", "blunt", "mae"]
    assert row.difference == pytest.approx(errors[0] - errors[1])
    assert row.lower < row.difference < row.upper < 0

    path = folder / "blunt/predictions.tsv"
    pd.read_csv(path, sep="\t").sort_values("predicted").to_csv(path, sep="\t", index=False)  # as a spreadsheet might
    pd.testing.assert_frame_equal(mr.compare({name: mr.load(folder / name) for name in results}), found)


def test_studies_are_paired_by_their_index(table):
    people = table.set_index("participant_id")
    studies = {
        name: mr.cross_validate(rows[["sharp"]], rows.age, regression=True, cv="loo", n_jobs=1)
        for name, rows in (("down", people), ("up", people[::-1]))
    }
    np.testing.assert_allclose(mr.compare(studies).loc["down", "up", "mae"][2:], 0, atol=1e-3)


def test_other_confounds_are_not_passed_off_as_the_features_doing(table, results):
    adjusted = mr.regress(table, features="sharp", confounds="tiv", **QUICK)
    for other in (adjusted, adjusted.study):
        with pytest.warns(mr.MindreadWarning, match="different confounds"):
            mr.compare({"plain": results["sharp"], "adjusted": other})


def test_the_command_compares_either_kind(results, folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    assert run(["compare", "blunt", "sharp", "--out", "table.tsv"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "A is blunt, and B is sharp."
    assert all(line.endswith("B is better") for line in lines if line.startswith(("  R²", "  Mean absolute")))
    written = pd.read_csv("table.tsv", sep="\t").set_index("score")
    assert written.value["r2"] == pytest.approx(results["blunt"].scores["r2"])
    assert run(["compare", "fit0.nc", "fit1.nc"]) == 0
    assert "excess" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["sharp"], "two or more"),
        (["sharp", "./sharp"], "different results"),
        (["sharp", "absent"], "absent"),
        (["sharp", "fit0.nc"], "all of one kind"),
        (["fit0.nc", "sharp"], "all of one kind"),
        (["sharp", str(Path(__file__).parents[1] / "brain/format_1/regression.nc")], "the same people"),
        (["sharp", "blunt", "--out", "sharp/predictions.tsv", "--overwrite"], "predictions.tsv"),
    ],
)
def test_a_mistake_gets_one_line(folder, monkeypatch, capsys, arguments, said):
    monkeypatch.chdir(folder)
    assert run(["compare", *arguments]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert said in line


def test_options_for_choices_are_refused(results):
    with pytest.raises(mr.MindreadError, match="fits of choices"):
        mr.compare(results, gp_trials=10)


def test_results_must_be_named(results):
    for given in (tuple(results.values()), [list(results.values())], [results["sharp"]]):
        with pytest.raises(mr.MindreadError, match="Name the results"):
            mr.compare(*given)
