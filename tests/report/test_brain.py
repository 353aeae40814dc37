"""What the brain report says must follow from the numbers, and credit the images with nothing else."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_score, r2_score

import mindread as mr
from mindread.brain.findings.verdict import Finding
from mindread.brain.findings.wording import p_text
from mindread.report.brain.report import write_brain

FORMAT_1 = Path(__file__).parents[1] / "brain/format_1"
QUICK = {"cv": 4, "repeats": 1, "n_jobs": 1}


@pytest.fixture(scope="module")
def table():
    """Site says more of age than the `real` features do, and yet they add to it. The `noise` features say nothing."""
    rng, site = np.random.default_rng(0), np.arange(240) % 3
    own = rng.normal(size=240)
    age = 30 + 15 * site + 6 * own
    columns = {f"real{j}": own + rng.normal(size=240) for j in range(3)}
    columns |= {f"noise{j}": site + rng.normal(size=240) for j in range(3)}
    people = {"participant_id": [f"p{j}" for j in range(240)], "site": np.array(list("abc"))[site], "age": age}
    group = np.where(age + 3 * own + rng.normal(0, 3, 240) > 45, "old", "young")
    return pd.DataFrame(people | columns | {"group": group, "coin": rng.choice(["heads", "tails"], 240)})


@pytest.fixture(scope="module")
def age(table):
    return mr.regress(table, features="real*", target="age", confounds="site", strata="site", permutations=19, **QUICK)


@pytest.fixture(scope="module")
def group(table):
    options = {"confounds": "site", "prevalence": 0.02, "permutations": 19}
    return mr.classify(table, features="real*", label="group", positive="old", **options, **QUICK)


def listing(page, title):
    frame = next(each.frame for each in page.tables if each.title == title)
    return frame.set_index(frame.columns[0])


def flowing(result):
    return " ".join(str(result).split())


def test_the_first_lines_say_what_the_features_add_though_the_confounds_do_better(age, group):
    assert group.study.comparisons.auc["confounds only"] > group.scores["auc"]
    for result, score, task in ((age, "r2", "predicting age"), (group, "auc", "telling old from young")):
        page, row = mr.brain_report(result), result.added_value.loc[score]
        assert page.answer[0].startswith(f"The features add to site in {task}.")
        assert f"{row.difference:+.2f} (95% interval {row.lower:.2f} to {row.upper:.2f}; p = 0.05" in page.answer[0]
        assert page.highlights[0].value == f"{row.difference:+.2f}"
        assert flowing(result).split("features. ", 1)[1].startswith(page.answer[0])
        assert "better predictor" not in page.html


def test_features_get_no_credit_for_what_the_confounds_earned(table):
    result = mr.regress(table, features="noise*", target="age", confounds="site", permutations=19, **QUICK)
    page = mr.brain_report(result)
    assert result.scores["r2"] > 0.7
    assert page.answer[0].startswith("This study does not show that the features add to site in predicting age.")
    assert "better than chance" not in page.html + str(result)
    assert listing(page, "Scores").p.dropna().index.tolist() == ["Partial R²"]
    assert "of the confounds and the features together" in flowing(result)
    assert "confounds" in mr.plot_null(result, "r2").axes[0].get_xlabel()
    assert not any("say so" in panel.title or "gap" in panel.title for panel in page.figures)


@pytest.mark.parametrize(
    ("value", "lower", "p", "verdict", "said"),
    [
        (0.1, 0.02, 0.05, "shown", "The features add"),
        (0.1, -0.02, 0.05, "mixed", "the interval includes no gain"),
        (0.1, 0.02, 0.2, "not shown", "shuffled labels did as well too often"),
        (-0.01, -0.05, 0.05, "not shown", "no better than zero"),
        (0.1, -0.02, 0.2, "not shown", "does not show"),
        (0.1, 0.0004, 0.05, "shown", "interval 0.0004 to"),
    ],
)
def test_the_verdict_agrees_with_the_interval_and_the_p(group, value, lower, p, verdict, said):
    added = group.added_value.copy()
    added.loc["auc", ["difference", "lower", "upper", "p"]] = value, lower, 0.2, p
    summary = replace(group, study=replace(group.study, added_value=added)).summary()
    assert summary["findings"]["added"]["verdict"] == verdict
    assert said in summary["answer"][0]
    assert summary["answer"][0].startswith("The features add") == (verdict == "shown")


def test_a_gain_over_confounds_that_mislead_is_called_so(group):
    added = group.added_value.copy()
    added.loc["auc"] = 0.35, 0.49, 0.14, 0.05, 0.2, 0.05
    assert "All of that only makes up" in flowing(replace(group, study=replace(group.study, added_value=added)))
    assert "makes up" not in flowing(group)


def test_without_a_test_the_interval_decides():
    assert [Finding("auc", 0.7, lower, 0.9, None, 0.5).verdict for lower in (0.51, 0.49)] == ["shown", "not shown"]


@given(st.floats(1e-6, 1) | st.floats(0.0499, 0.0501))
def test_a_rounded_p_stays_on_its_side(p):
    assert (float(p_text(p).removeprefix("p = ")) <= 0.05) == (p <= 0.05)


def test_a_model_at_chance_offers_no_maps_and_says_what_the_voxel_test_found(table):
    result = mr.classify(table, features="noise*", label="coin", positive="heads", permutations=19, **QUICK)
    for lucky in (1, 0.05):
        result.values[0]["pattern_p"][0] = [1, lucky, 1]
        page = mr.brain_report(result)
        assert not any("say so" in panel.title for panel in page.figures)
        assert page.answer[-1].startswith("The maps are left out")
        note = next(check.text for check in page.checks if check.name == "The maps")
        assert ("in 1 of 3 features (noise1)" in note) == (lucky < 1)
    assert "may be noise" in mr.plot_features(result).get_suptitle()


def test_participants_are_described_by_group(table, group):
    found = listing(mr.brain_report(group), "Participants")
    old = table[table.group == "old"]
    assert found.old["Number"] == str(len(old))
    assert found.old["site: b"] == f"{(old.site == 'b').sum()} ({(old.site == 'b').mean():.0%})"
    ages = listing(mr.brain_report(mr.regress(table, features="real*", target="age", **QUICK)), "Participants")
    assert ages["all"]["age, mean (SD)"] == f"{table.age.mean():.1f} ({table.age.std():.1f})"


def test_the_calibration_slope_is_that_of_the_predictions(age, group):
    dots = age.predictions
    assert age.calibration_slope.value == pytest.approx(stats.linregress(dots.predicted, dots.observed).slope)
    dots = group.predictions
    fit = LogisticRegression(alpha=0, tol=1e-10).fit(logit(dots[["probability"]]), dots.label == "old")
    assert group.calibration_slope.value == pytest.approx(fit.coef_.item(), abs=1e-3)


def test_predictive_values_are_those_of_a_reweighted_sample(age, group):
    ill, called = (group.predictions[name] == "old" for name in ("label", "predicted"))
    weights = np.where(ill, 0.02 / ill.sum(), 0.98 / (~ill).sum())
    stated = group.predictive_values().loc[0.02]
    assert stated.ppv == pytest.approx(precision_score(ill, called, sample_weight=weights))
    assert stated.npv == pytest.approx(precision_score(~ill, ~called, sample_weight=weights))
    assert group.predictive_values([0.5, ill.mean()]).ppv.iloc[1] == pytest.approx(precision_score(ill, called))
    assert f"Positive predictive value {stated.ppv:.1%}" in str(group)
    for wrong in (0, 2, "2%", [0.1, np.nan]):
        with pytest.raises(mr.MindreadError, match="between 0 and 1"):
            group.predictive_values(wrong)
    with pytest.raises(mr.MindreadError, match="two classes"):
        age.predictive_values(0.1)


def test_sites_have_their_intervals_and_one_that_is_harmed_is_named(age):
    sites, page = age.study.site_scores, mr.brain_report(age)
    np.testing.assert_array_equal(listing(page, "Scores by site")[["from", "to"]], sites[["lower", "upper"]])
    lines = np.array(mr.plot_sites(age).axes[0].collections[-1].get_segments())
    np.testing.assert_array_equal(lines[..., 0], sites.sort_values("partial_r2")[["lower", "upper"]])
    assert not any(check.name.startswith("Not in every") for check in page.checks)
    sites = sites.copy()
    sites.loc[["a", "c"], ["partial_r2", "lower", "upper"]] = -1, -2, -0.5
    page = mr.brain_report(replace(age, study=replace(age.study, site_scores=sites)))
    assert "In 2 of 3 (a and c)" in next(check.text for check in page.checks if check.passed is False)


def test_the_dots_have_the_scores_that_are_quoted(age):
    whole, left = (axes.collections[0].get_offsets().data.T for axes in mr.plot_predictions(age).axes)
    assert np.corrcoef(whole)[0, 1] == pytest.approx(age.scores["correlation"])
    assert 1 - np.sum((left[0] - left[1]) ** 2) / np.sum(left[0] ** 2) == pytest.approx(age.scores["partial_r2"])
    errors, gaps = (np.corrcoef(axes.collections[0].get_offsets().data.T)[0, 1] for axes in mr.plot_gaps(age).axes)
    assert errors < -0.1
    assert gaps == pytest.approx(0, abs=1e-6)


def test_the_folder_has_the_new_figures_and_reports_the_same_again(group, tmp_path):
    write_brain(group, tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["calibration_slope"] == group.calibration_slope._asdict()
    assert summary["predictive_values"][0] == group.predictive_values().reset_index().iloc[0].to_dict()
    assert summary["findings"]["added"]["value"] == group.added_value.difference["auc"]
    assert str(mr.load(tmp_path)) == str(group)


@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression"])
def test_format_1_is_reported_in_its_own_terms(kind):
    result = mr.load(FORMAT_1 / f"{kind}.nc")
    page = mr.brain_report(result)
    assert result.summary()["findings"]["added"] is None
    assert ("did not measure what" in page.html) == bool(result.settings["confounds"])
    if kind == "regression":
        dots = result.predictions
        assert "R² against the training mean" in page.answer[0]
        assert f"the usual R² is {r2_score(dots.observed, dots.predicted):.2f}" in flowing(result)
        assert "Correlation" not in listing(page, "Scores").index


def test_a_curved_model_with_missing_images_is_reported_without_weights(tmp_path):
    path = mr.simulate_cohort(tmp_path / "cohort", n=40, loss=0.4, voxel_size=10)
    people = pd.read_csv(path, sep="\t")
    people.assign(image=people.image.where(people.index > 3)).to_csv(path, sep="\t", index=False)
    options = {"label": "group", "positive": "patient", "kernel": "rbf", "permutations": 19}
    page = mr.brain_report(mr.classify(path, images="image", features="memory", **options, **QUICK))
    assert sum("say so" in panel.title for panel in page.figures) == 2
    assert "weights" not in " ".join([page.methods, *(panel.caption for panel in page.figures)])
    assert "squared-exponential" in page.methods
    assert "--kernel rbf" in page.command
    assert listing(page, "Participants").patient["Lacking some or all of image"] == "2 (10%)"
