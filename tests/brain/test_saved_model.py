"""Curved models, missing values and new sites, against the exact Gaussian process of a fold with the same rows."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from brain.cohorts import AFFINE, SHAPE, SPOT, draw, flat, save, write
from scipy.stats import binom

import mindread as mr
from benchmarks.studies import exact_and_saved
from mindread.brain.new_people.controls import Controls
from mindread.cli.main import run

QUICK = {"cv": 3, "repeats": 1, "n_jobs": 1}
SCORE = {"features": "f*", "target": "score"}
GROUP = {"features": "f*", "label": "group", "positive": "patient"}


def people(n=240, d=6, seed=0, sites="abc"):
    """A score that curves with the features, classes that differ in them, and sites that shift both."""
    rng = np.random.default_rng(seed)
    x, site = rng.normal(size=(n, d)), rng.integers(len(sites), size=n)
    patient = rng.random(n) < 0.5
    x[:, -1] += 1.5 * patient
    table = pd.DataFrame(x + site[:, None]).add_prefix("f")
    return table.assign(
        participant_id=[f"sub-{seed}x{at}" for at in range(n)],
        site=np.array(list(sites))[site],
        group=np.where(patient, "patient", "control"),
        kind=np.digitize(x[:, 0] ** 2 + rng.normal(0, 0.3, n), [0.2, 1.2]),
        score=50 + 10 * site + 3 * x[:, 0] ** 2 + 4 * np.sin(1.5 * x[:, 1]) + rng.normal(size=n) * (1 + site),
    )


def punched(table, share, seed=0):
    features = table.filter(regex=r"^f\d")
    return table.assign(**features.mask(np.random.default_rng(seed).random(features.shape) < share))


def total(explanation):
    maps = explanation.maps.values()
    return sum(m.contribution.sum() if isinstance(m, pd.DataFrame) else m.get_fdata().sum() for m in maps)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(("d", "share"), [(2, 0), (6, 0), (6, 0.1)])
def test_a_saved_regression_follows_the_exact_one(kernel, d, share):
    table = punched(people(d=d), share)
    exact, saved, result, _ = exact_and_saved(mr.regress, table, **SCORE, confounds="site", kernel=kernel, n_jobs=1)
    assert len(saved) == 60
    assert (abs(saved.predicted - exact.predicted) / exact.sd).mean() < 0.04
    assert abs(saved.sd / exact.sd - 1).mean() < 0.05
    np.testing.assert_allclose(saved.from_confounds, exact.from_confounds, rtol=1e-6)
    explanation = result.explain(saved.participant[3], table)
    assert total(explanation) == pytest.approx(saved.predicted[3], rel=1e-6)
    assert list(explanation.maps["from_confounds"].confound) == ["site"]


def test_a_saved_curved_classifier_follows_the_exact_one():
    exact, saved, result, _ = exact_and_saved(
        mr.classify, people(d=3), features="f*", label="kind", kernel="rbf", confounds="site", n_jobs=1
    )
    columns = ["probability_0", "probability_1", "probability_2"]
    assert abs(saved[columns] - exact[columns]).to_numpy().mean() < 0.01
    assert result.scores["balanced_accuracy"] > 0.55
    assert list(result.maps()) == ["class", "feature", "pattern"]


def test_a_curved_explanation_is_the_integral_of_the_gradient():
    table = people(sites="a", d=3)
    result, names = mr.regress(table, **SCORE, kernel="rbf", **QUICK), ["f0", "f1", "f2"]
    person, middle = table.loc[5, names].to_numpy(float), table[names].mean().to_numpy()
    on_way = middle + np.outer((np.arange(100) + 0.5) / 100, person - middle)

    def predicted(x):
        return result.predict(pd.DataFrame(x, columns=names)).predictions.predicted.mean()

    slopes = [(predicted(on_way + step) - predicted(on_way - step)) / 2e-3 for step in 1e-3 * np.eye(3)]
    explanation = result.explain(table.participant_id[5])
    np.testing.assert_allclose(explanation.maps["features"].contribution[:3], slopes * (person - middle), atol=2e-3)
    assert explanation.baseline[0] == pytest.approx(predicted([middle]), abs=1e-3)


def test_a_curved_model_that_cannot_be_saved_well_says_so():
    rng = np.random.default_rng(0)
    families = np.arange(160) % 40  # all that predicts a score is which few rows lie nearest
    table = pd.DataFrame(rng.normal(size=(40, 30))[families] + rng.normal(0, 0.4, (160, 30))).add_prefix("f")
    result = mr.regress(
        table.assign(score=rng.normal(size=40)[families] + rng.normal(0, 0.1, 160)), **SCORE, kernel="rbf", **QUICK
    )
    with pytest.warns(mr.MindreadWarning, match="leans on single participants"):
        result.predict(table)


def test_a_curved_model_of_images_holds_nobodys_image(tmp_path):
    data, table = draw(80, effect=-3)
    source = np.random.default_rng(1).normal(size=80)
    data += np.multiply.outer(source, np.random.default_rng(2).normal(0, 0.5, SHAPE)).astype("f4")
    write(tmp_path, data, table)
    table = table.assign(image=[tmp_path / name for name in table.image], score=source**2 + np.arange(80) % 2)
    atlas = nib.Nifti1Image((np.indices(SHAPE)[0] // 10 + 1).astype("i2"), AFFINE)
    options = {"images": "image", "target": "score", "kernel": "rbf", "atlas": atlas, "n_jobs": 1}
    exact, saved, result, _ = exact_and_saved(mr.regress, table, **options)
    assert abs(saved.predicted - exact.predicted).mean() < 0.1 * exact.predicted.std()
    assert total(result.explain("sub-1", table)) == pytest.approx(saved.predicted[0], abs=1e-3)
    result.save(tmp_path / "model.nc")
    assert list(mr.load(tmp_path / "model.nc").maps()) == ["pattern"]
    assert list(result.regions) == ["number", "region", "n_voxels", "mean_pattern"]
    with xr.open_datatree(tmp_path / "model.nc") as tree:
        stored = np.vstack([tree["modality_0"][name] for name in ("weights", "directions")])
    own = flat(data) - flat(data).mean(axis=0)
    own -= np.outer(source, source @ own) / (source @ source)
    assert np.abs(np.corrcoef(own, stored)[:80, 80:]).max() < 0.6


@pytest.fixture
def patchy(tmp_path):
    """Two kinds of image. Some people lack one or the other, and one has neither."""
    data, table = draw(60, effect=-2)
    table = table.assign(site=["north"] * 30 + ["south"] * 30)
    for kind, values, lacking in (("gm", data, [3, 8, 9, 20]), ("wm", draw(60, -2, 5)[0], [3, 4, 12, *range(31, 60)])):
        write(
            tmp_path,
            np.delete(values, lacking, 0),
            table.assign(image=table.participant_id + f"_{kind}.nii").drop(lacking),
        )
        table[kind] = pd.Series([f"{tmp_path}/{name}_{kind}.nii" for name in table.participant_id]).drop(lacking)
    return table.drop(columns="image")


def test_a_missing_image_costs_only_its_modality(patchy):
    options = {"images": ["gm", "wm"], "label": "group", "positive": "patient", "confounds": "site", "n_jobs": 1}
    exact, saved, result, _ = exact_and_saved(mr.classify, patchy, **options)
    assert (result.n_samples, result.left_out) == (44, {"no gm": 1})
    assert abs(saved.probability - exact.probability).mean() < 0.02
    assert list(saved.missing[:4]) == [0, 1, 1, 1]
    assert result.participants.query("kind == 'missing' and variable == 'gm'").n.sum() == 1
    assert result.maps("wm")["pattern"].get_fdata()[SPOT].mean() < -0.5
    alone = result.predict(patchy[32:33]).predictions
    assert alone.probability[0] == pytest.approx(saved.probability[8])
    assert total(result.explain("sub-33", patchy)) == pytest.approx(alone.latent_mean[0], abs=1e-3)

    only = nib.load(patchy.wm[30]).get_fdata().ravel("F") - 10  # the south's mean would be this image
    means = result.model.parts[1].means
    assert max(abs(np.corrcoef(only, mean)[0, 1]) for mean in means if mean.std()) < 0.4


def test_a_pattern_may_miss_some_people_but_not_nearly_all(patchy, tmp_path):
    path, options = save(tmp_path, patchy), {"label": "group", "positive": "patient", **QUICK}
    with pytest.warns(mr.MindreadWarning, match="used if they have another modality"):
        result = mr.classify(path, images=["{participant_id}_gm.nii", "{participant_id}_wm.nii"], **options)
    assert result.left_out == {"no image": 1}
    assert result.scores == mr.classify(path, images=["gm", "wm"], **options).scores
    with pytest.raises(mr.MindreadError, match="60 of the 60 rows have none"):
        mr.classify(path, images=["{participant_id}_w.nii", "gm"], **options)


def test_someone_who_is_in_only_one_joined_table_is_kept():
    table = people(100)
    main, first = table[["participant_id", "group"]], table[["participant_id", "f0", "f5"]].drop([0, 1, 2])
    second = table[["participant_id", "f1"]].drop([2, 3]).rename(columns={"f1": "g1"})
    options = GROUP | QUICK | {"features": ["f*", "g?"]}
    result = mr.classify(main, join=[first, second], **options)
    merged = mr.classify(main.merge(first, "left").merge(second, "left"), **options)
    assert (result.scores, result.left_out) == (merged.scores, {"no row in the joined table": 1})
    assert len(result.predict(main, join=[first, second]).predictions) == 99
    few = table.assign(g1=table.f1[:19])  # a small substudy is the sample
    assert mr.classify(few, **options).left_out == {"no g1": 81}


def test_missingness_that_follows_the_label_is_not_mapped():
    flagged = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        patient = np.arange(80) < 20
        x = rng.normal(5, 1, (80, 12))
        x[:, :6][rng.random(80) < np.where(patient, 0.05, 0.6)] = np.nan
        table = pd.DataFrame(x).add_prefix("f").assign(group=np.where(patient, "patient", "control"))
        flagged += (mr.classify(table, **GROUP, **QUICK, permutations=19, seed=seed).maps().pattern_p <= 0.05).any()
    assert flagged <= binom.ppf(0.99, 20, 0.05)


def test_controls_are_averaged_by_site_and_person_and_never_with_themselves():
    rng = np.random.default_rng(0)
    persons, values = rng.integers(40, size=90), rng.normal(size=90)
    sites, chosen = np.array(["a", "b", ""], object)[persons % 3], rng.random(90) < 0.7
    found = Controls.of(sites, chosen, persons).mean(values)
    for row in range(90):
        others = chosen & (sites == sites[row]) & (persons != persons[row])
        expected = pd.Series(values[others]).groupby(persons[others]).mean().mean() if sites[row] else 0
        assert found[row] == pytest.approx(expected)


def shifted(table, by):
    return table.assign(**table.filter(regex=r"^f\d") + by)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_new_sites_controls_stay_controls(kernel):
    result = mr.classify(people(400), **GROUP, confounds="site", kernel=kernel, **QUICK)
    known = people(600, seed=1, sites="a")
    expected, new = result.predict(known).predictions, shifted(known.assign(site="new"), 8)
    assert result.predict(new).predictions.far.all()
    prediction = result.predict(new, controls="group=control")
    frame = prediction.predictions
    assert abs(frame.probability - expected.probability).mean() < 0.05
    assert frame.far.mean() < 0.02
    assert prediction.controls == {"new": (new.group == "control").sum()}
    explanation = result.explain(new.participant_id[2], new, controls="group=control")
    assert total(explanation) == pytest.approx(frame.latent_mean[2], abs=1e-5)
    both = result.predict(pd.concat([known[:9], new[9:]]), controls="group=control").predictions
    np.testing.assert_allclose(both.probability[:9], expected.probability[:9])
    with pytest.raises(mr.MindreadError, match="needs 5 usable controls"):
        result.predict(new[:4], controls="group=control")


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_new_sites_scores_are_on_scale_and_no_control_sees_its_own(kernel):
    result = mr.regress(people(), **SCORE, confounds="site", kernel=kernel, **QUICK)
    new = shifted(people(200, seed=1, sites="z"), 3)
    new["score"] += 40
    prediction = result.predict(new, controls="group=control")
    frame, at = prediction.predictions, int((new.group == "control").argmax())
    assert abs((frame.predicted - frame.observed).mean()) < 1
    assert abs((frame.from_confounds - frame.observed).mean()) < 1
    assert abs(frame.gap.mean()) < 1
    assert prediction.scores["coverage"] > 0.88
    assert total(result.explain(new.participant_id[at], new, controls="group=control")) == pytest.approx(
        frame.predicted[at]
    )
    new.loc[at, "score"] += 30
    moved = result.predict(new, controls="group=control").predictions
    own = ["predicted", "sd", "from_confounds"]
    np.testing.assert_allclose(moved.loc[at, own].astype(float), frame.loc[at, own].astype(float))
    with pytest.raises(mr.MindreadError, match='No control has a value of "score"'):
        result.predict(new.drop(columns="score"), controls="group=control")


def test_a_far_row_names_its_features():
    result, new = mr.regress(people(), **SCORE, **QUICK), people(20, seed=1)
    new.loc[4, "f2"] = -20
    new.loc[7, ["f0", "f3"]] = 30, 25
    frame = result.predict(new).predictions
    assert list(frame.far_in.dropna().str.findall(r"f\d \([+-]")) == [["f2 (-"], ["f0 (+", "f3 (+"]]


def test_participants_are_described_by_group(tmp_path):
    table = punched(people(60), 0.05)
    mr.classify(table, **GROUP, confounds="score", strata="site", **QUICK).save(tmp_path / "model.nc")
    found = mr.load(tmp_path / "model.nc").participants.query("group == 'patient'").set_index("kind")
    own = table[table.group == "patient"]
    assert list(found.loc["quantity", ["n", "mean", "sd"]]) == pytest.approx(
        [len(own), own.score.mean(), own.score.std()]
    )
    assert list(found.n["level"]) == list(own.site.value_counts().sort_index())
    assert found.n["missing"] == own.isna().any(axis=1).sum()


def test_abide_ages_are_covered_in_every_site(shared):
    table = pd.read_csv(shared / "data/abide/abide_thickness.csv")
    options = {"features": "?h_*", "target": "AGE_AT_SCAN", "confounds": "SITE_ID", "strata": "SITE_ID"}
    covered = pd.Series(False, table.index)
    for part in range(4):
        frame = mr.regress(table[table.index % 4 != part], **options, **QUICK).predict(table[part::4]).predictions
        covered.iloc[part::4] = frame.observed.between(frame.lower, frame.upper).to_numpy()
    assert covered.groupby(table.SITE_ID).mean().min() >= 0.8


def test_the_commands_take_a_kernel_and_controls(tmp_path, capsys):
    old, new = save(tmp_path, punched(people(90), 0.02)), save(tmp_path, people(30, seed=1, sites="z"), "new.tsv")
    options = [
        "--features",
        "f*",
        "--target",
        "score",
        "--confounds",
        "site",
        "--kernel",
        "rbf",
        "--cv",
        "3",
        "--permutations",
        "5",
        "--n-jobs",
        "1",
    ]
    assert run(["regress", str(old), *options, "--out", str(tmp_path / "out")]) == 0
    options = ["--controls", "group=control", "--explain", "sub-1x2", "--out", str(tmp_path / "p.tsv")]
    assert run(["predict", str(tmp_path / "out"), str(new), *options]) == 0
    assert "Offsets were learned" in capsys.readouterr().out
    parts = [pd.read_csv(path, sep="\t").contribution.sum() for path in tmp_path.glob("p_explain_*")]
    assert sum(parts) == pytest.approx(pd.read_csv(tmp_path / "p.tsv", sep="\t").predicted[2], rel=1e-4)
    assert "gap" in pd.read_csv(tmp_path / "out/predictions.tsv", sep="\t")
