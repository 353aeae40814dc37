"""One person's rows stay on one side of every fold, and training people are not scored as new."""

import json

import numpy as np
import pandas as pd
import pytest
from brain.cohorts import options_of, save, write

import mindread as mr
from mindread.brain.cohort.design import read_design
from mindread.brain.cohort.identity import likeness_of_features
from mindread.cli.main import run

QUICK = {"features": "f*", "cv": 5, "repeats": 1}
BINARY = QUICK | {"label": "group", "positive": 1}
PERSON, VISIT = np.divmod(np.arange(80), 2)


def visits(seed=0, likeness=0.5, person=PERSON):
    """Noise, of which the share `likeness` belongs to the person."""
    rng, n = np.random.default_rng(seed), person.max() + 1
    values = likeness**0.5 * rng.normal(size=(n, 60))[person] + (1 - likeness) ** 0.5 * rng.normal(
        size=(len(person), 60)
    )
    frame = pd.DataFrame(values).add_prefix("f")
    return frame.assign(group=rng.permutation(np.arange(n) % 2)[person], score=rng.normal(size=n)[person])


def assert_grouped(result, table, **options):
    study = mr.classify if result.classes else mr.regress
    assert result.summary()["n_people"] == 40
    assert result.scores == study(table.assign(truth=result.predictions.person), groups="truth", **options).scores
    assert len(set(zip(result.predictions.person, PERSON, strict=True))) == 40


@pytest.mark.parametrize("column", ["participant_id", "Probe"])
@pytest.mark.parametrize(
    "name",
    [
        lambda p, v: f"sub-{p:02d}_ses-{v}",
        lambda p, v: f"sub-site{p % 2}_{p:03d}_ses-{'ab'[v]}",
        lambda p, v: f"{p % 3:03d}_S_{p:04d}_{['bl', 'm12'][v]}",
        lambda p, v: f"OAS1_{p:04d}_MR{v + 1}",
        lambda p, v: f"OAS3{p:04d}_MR_d{p * 7 + v:04d}",
        lambda p, v: f"{['pre', 'post'][v]}_{p}",
        lambda p, v: f"P{p}V{v}",
        lambda p, v: f"K{p}{'ab'[v]}",
        lambda p, v: f"{p + 100}_2019{v + 1:02d}{p % 28 + 1:02d}",
    ],
)
def test_ids_that_are_per_scan(name, column):
    table = visits().assign(**{column: list(map(name, PERSON, VISIT))})
    assert_grouped(mr.classify(table, **BINARY), table, **BINARY)


@pytest.mark.parametrize(
    "name",
    [
        lambda s, p: f"site{s}_{p:03d}",
        lambda s, p: f"site{s}_M{p:02d}",
        lambda s, p: f"{s:03d}_S_{8 * s + p:04d}",
        lambda s, p: f"sub-C{s}_{p}",
        lambda s, p: f"scan_{8 * s + p}",
        lambda s, p: f"{'ABCDEFGHIJ'[s]}-{p}",
    ],
)
def test_different_people_of_one_site_are_not_merged(name):
    site, number = np.divmod(np.arange(80), 8)
    table = visits(likeness=0.3, person=site).assign(group=np.random.default_rng(0).permutation(VISIT))
    result = mr.classify(table.assign(participant_id=list(map(name, site, number))), **BINARY)
    assert result.summary()["n_people"] == 80


@pytest.mark.parametrize("ids", [PERSON + 1000, [f"{p * 7919 % 4096:x}z" for p in PERSON]], ids=["numbers", "codes"])
@pytest.mark.parametrize("row_ids", [{}, {"id": range(80)}], ids=["alone", "beside an ID for each row"])
@pytest.mark.parametrize("design", ["patients last", "within people", "a score that drifts"])
def test_a_column_of_any_name_that_behaves_like_an_id(ids, row_ids, design):
    table = visits(likeness=0.35).assign(Kennung=ids, visit=VISIT, **row_ids)
    table["group"] = VISIT if design == "within people" else (PERSON >= 20).astype(int)
    table["score"] += np.random.default_rng(1).normal(0, 0.5, 80)
    study, options = (mr.regress, QUICK | {"target": "score"}) if "score" in design else (mr.classify, BINARY)
    result = study(table, **options)
    assert_grouped(result, table, **options)
    assert 'by "Kennung", which behaves like an ID: 80 rows are of 40' in repr(result)


@pytest.mark.parametrize("seed", range(5))
def test_a_rating_that_sets_the_label_and_shapes_the_data_is_no_id(seed):
    rng = np.random.default_rng(seed)
    rating = rng.integers(0, 30, 80)
    table = visits(seed, person=np.arange(80)).assign(rating=rating, group=(rating > 14).astype(int))
    table.iloc[:, :60] += np.outer(rating / 8, rng.normal(size=60))
    assert "each row was taken to be one" in repr(mr.classify(table, **BINARY))


@pytest.mark.parametrize(
    ("path", "n_people"),
    [
        (lambda p, v: f"sub-{p}/ses-{v}/anat/sub-{p}_ses-{v}_T1w.nii", 40),
        (lambda p, v: f"OAS1_{p:04d}_MR{v + 1}_mpr_n{3 + v}_anon.nii", 40),
        (lambda p, v: f"{['first', 'second'][v]}/anna{p}.nii", 40),
        (lambda p, v: f"{['north', 'south'][p % 2]}/sub-{p // 2}/scan{v}.nii", 40),
        (lambda p, v: f"{['north', 'south'][p % 2]}/scan_{p // 2 * 2 + v}.nii", 80),
    ],
)
def test_paths_show_whose_images_they_are(tmp_path, path, n_people):
    table = visits(likeness=0.5 if n_people == 40 else 0).assign(image=list(map(path, PERSON, VISIT)))
    data = table.filter(regex="^f").to_numpy(np.float32).reshape(80, 3, 4, 5)
    result = mr.classify(
        write(tmp_path, data, table[["image", "group"]]), **BINARY | {"features": None}, images="image"
    )
    assert result.summary()["n_people"] == n_people


@pytest.mark.parametrize("n", [60, 120, 1035])
def test_real_sites_and_ages_under_odd_names_are_not_taken_for_people(shared, n):
    table = pd.read_csv(shared / "data/abide/abide_thickness.csv").rename(columns={"SITE_ID": "lab"})
    table = table.assign(name=table.lab + "_" + table.pop("SUB_ID").astype(str), yrs=table.AGE_AT_SCAN.round())
    for seed in range(1 if n == len(table) else 8):
        some = table.sample(n, random_state=seed).sort_index()
        design = read_design(options_of(mr.regress, some, target="AGE_AT_SCAN", features="lh_*,rh_*"))
        assert design.heeding([likeness_of_features(design.features[0].to_numpy())]).groups is None


def test_one_persons_maps_of_conditions_are_not_taken_for_people(tmp_path):
    condition, run_number = np.divmod(np.arange(40), 4)
    table = pd.DataFrame({"kind": condition, "run": run_number, "name": [f"c{number}" for number in condition]})
    table["image"] = [f"sub-01_cond{c}_run-{r}.nii" for c, r in zip(condition, run_number, strict=True)]
    data = visits(person=condition).filter(regex="^f").to_numpy(np.float32).reshape(40, 3, 4, 5)
    path = write(tmp_path, data, table)
    assert read_design(options_of(mr.classify, path, label="kind", images="image", groups="run")).identity.how == ""
    design = read_design(options_of(mr.classify, path, label="kind", images="image"))
    assert design.heeding([likeness_of_features(data.reshape(40, -1))]).groups is None


def test_every_form_of_a_result_says_how_people_were_identified(tmp_path, capsys):
    path = save(
        tmp_path, visits().assign(participant_id=[f"sub-{p}_ses-{v}" for p, v in zip(PERSON, VISIT, strict=True)])
    )
    assert run(["regress", str(path), "--features", "f*", "--target", "score", "--out", str(tmp_path / "out")]) == 0
    for text in (
        capsys.readouterr().out,
        json.loads((tmp_path / "out/summary.json").read_text())["identification"],
        (tmp_path / "out/report.html").read_text(),
        repr(mr.load(tmp_path / "out/model.nc")),
    ):
        assert "without the session: 80 rows are of 40" in text
    assert b"sub-" not in (tmp_path / "out/model.nc").read_bytes()


def test_groups_that_split_a_person_and_copied_features_are_refused():
    table = visits().assign(id=[f"sub-{p}_ses-{v}" for p, v in zip(PERSON, VISIT, strict=True)], visit=VISIT)
    with pytest.raises(mr.MindreadError, match='"sub-0" has rows in 2 groups'):
        mr.classify(table, groups="visit", **BINARY)
    with pytest.raises(mr.MindreadError, match="p0b has the same 60 features as p0a"):
        mr.classify(visits(likeness=1).assign(id=[f"p{p}{s}" for p in range(40) for s in "ab"]), **BINARY)


def numbered(table, person=PERSON):
    return table.assign(participant_id=[f"sub-{p + 1:02d}" for p in person])


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A table of two visits, and a study of the first visits of its first 30 people."""
    folder = tmp_path_factory.mktemp("trained")
    path = save(folder, numbered(visits()).assign(visit=VISIT, late=(PERSON >= 30).astype(int)))
    options = "--features f* --label group --positive 1 --where visit=0 --where late=0 --repeats 1"
    assert run(["classify", str(path), *options.split(), "--out", str(folder / "out")]) == 0
    return path, folder / "out"


@pytest.mark.parametrize("kept", ["in memory", "folder", "file"])
def test_training_people_are_predicted_but_not_scored(trained, kept):
    path, out = trained
    if kept == "in memory":
        result = mr.classify(path, where=["visit=0", "late=0"], **BINARY)
    else:
        result = mr.load(out if kept == "folder" else out / "model.nc")
    table, newcomers = pd.read_csv(path, sep="\t"), result.predict(path, where="late=1")
    assert (newcomers.n_scored, newcomers.n_trained) == (20, 0)
    everyone = result.predict(path)
    assert list(everyone.predictions.trained) == list(PERSON < 30)
    assert everyone.scores == newcomers.scores
    assert result.predict(path, where="visit=1").n_trained == 30
    assert result.predict(table[table.visit == 1]).n_trained == 30  # the labels follow the IDs
    assert result.predict(table.assign(participant_id=range(500, 580))).n_trained == 30  # the data are the same


@pytest.mark.parametrize("labels", [np.arange(30) % 2, np.arange(30) // 15], ids=["alternating", "controls first"])
@pytest.mark.parametrize("seed", range(3))
def test_a_new_cohort_whose_ids_start_again_is_scored(labels, seed):
    first, second = (
        numbered(visits(s, person=np.arange(30)), range(30)).assign(group=labels) for s in (seed, seed + 9)
    )
    prediction = mr.classify(first, **BINARY).predict(second)
    assert (prediction.n_scored, prediction.n_trained, prediction.n_namesakes) == (30, 0, 30)


def test_a_later_scan_is_known_by_an_id_that_no_other_study_would_give():
    table = visits().assign(id=[f"002_S_{p:04d}_{['bl', 'm06'][v]}" for p, v in zip(PERSON, VISIT, strict=True)])
    assert mr.classify(table[:60:2], **BINARY).predict(table[55::2]).n_trained == 3


def test_a_model_without_its_own_predictions_says_that_it_cannot_tell(trained, tmp_path):
    (tmp_path / "model.nc").write_bytes((trained[1] / "model.nc").read_bytes())
    others = pd.read_csv(trained[1] / "predictions.tsv", sep="\t")
    save(tmp_path, others.assign(distance=2 * others.distance), "predictions.tsv")
    prediction = mr.load(tmp_path).predict(trained[0])
    assert prediction.n_trained is None
    assert "nothing shows that they are new" in repr(prediction)
