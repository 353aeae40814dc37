"""Participants' tables: patterns, joins by ID, classes, features, and rows that belong together."""

import json
from contextlib import nullcontext

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from brain.cohorts import AFFINE, draw, options_of, save, write
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import PredefinedSplit

import mindread as mr
from mindread.brain.cohort import design
from mindread.brain.cohort.paths import Pattern
from mindread.brain.cohort.people import read_people
from mindread.brain.images.atlas import read_atlas
from mindread.brain.spaces import space_of

BIDS = "{participant_id}/anat/*_gm.nii.gz"


def read(table, **options):
    named = {"label": "group", "positive": "patient"} | options
    return design.read_design(options_of(mr.classify, table, **named))


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    return draw(12)[1].drop(columns="image").assign(lh_a=rng.normal(size=12), lh_b=rng.normal(size=12))


@pytest.fixture
def bids(tmp_path, table):
    names = [f"{name}/anat/{name}_gm.nii.gz" for name in table.participant_id]
    write(tmp_path, draw(12)[0], table.assign(image=names))
    return save(tmp_path, table.sample(frac=1, random_state=0))


def test_a_bids_pattern_finds_each_person_and_unlabelled_rows_need_no_image(bids):
    with bids.open("a") as file:
        file.write("sub-99\tn/a\t30\t1\t1\n")
    found = read(bids, images=BIDS)
    assert [scan.path.parts[-3] for scan in found.images[0].scans] == list(found.people.ids())
    assert len(found.y) == 12
    assert found.people.table.left_out == {"no group": 1}
    assert [scan.path for scan in read(bids, images="**/{participant_id}_gm.nii*").images[0].scans] == [
        scan.path for scan in found.images[0].scans
    ]


def test_missing_and_ambiguous_matches_name_the_person(bids):
    with pytest.raises(mr.MindreadError, match=r'4 images match .* for "sub-1"'):
        read(bids, images="{participant_id}*/anat/*_gm.nii.gz")
    (bids.parent / "sub-4/anat/sub-4_gm.nii.gz").unlink()
    with pytest.warns(mr.MindreadWarning, match='no image for "sub-4"'):
        found = read(bids, images=BIDS)
    assert found.people.table.left_out == {"no image": 1}
    assert [scan.path.parts[-3] for scan in found.images[0].scans] == list(found.people.ids())
    with pytest.warns(mr.MindreadWarning, match='no image for "sub-4"'):
        found = read(bids, images=BIDS, features="lh_a")
    assert list(found.people.ids()[~found.images[0].present]) == ["sub-4"]
    np.testing.assert_allclose(found.features[0].lh_a, pd.read_csv(bids, sep="\t").lh_a)
    with pytest.raises(mr.MindreadError, match=r"no image .* 10 of the 12 rows have none"):
        read(bids, images="{participant_id}/anat/*[56]_gm.nii.gz")


@pytest.mark.parametrize("name", ["../cohort/sub-1", "..", "sub-1/../sub-1", "sub-*", "sub-[1]", "/"])
def test_an_id_is_never_a_path_or_a_glob(tmp_path, table, name):
    names = [f"{name}/anat/a_gm.nii.gz" for name in table.participant_id]
    write(tmp_path / "cohort", draw(12)[0], table.assign(image=names))
    is_glob = bool(set(name) & set("*["))
    with pytest.warns(match="no image") if is_glob else pytest.raises(mr.MindreadError, match="not a name"):
        assert name not in read(save(tmp_path / "cohort", table.replace("sub-1", name)), images=BIDS).people.ids()


def test_paths_as_windows_writes_them_and_names_with_brackets(tmp_path, table):
    names = [f"my scans [v2]/{name}.nii" for name in table.participant_id]
    write(tmp_path, draw(12)[0], table.assign(image=names))
    path = save(tmp_path, table.assign(Image=[name.replace("/", "\\") for name in names]))
    assert [scan.path for scan in read(path, images="image").images[0].scans] == [tmp_path / name for name in names]


def test_a_join_goes_by_id_not_by_order(tmp_path, table):
    other = pd.DataFrame({"Subject": table.participant_id.str.upper(), "speed": np.arange(12.0), "dx": table.group})
    path = save(tmp_path, pd.concat([other[::-1], other[:1].assign(Subject="someone else")]), "other.tsv")
    found = read(table.drop(columns="group"), label="dx", join=path, features="speed,lh_*", where="speed>=2")
    assert list(found.features[0].speed) == list(range(2, 12))
    np.testing.assert_allclose(found.features[0].lh_a, table.lh_a[2:])
    assert list(found.y) == list(table.group[2:])


def test_missing_and_doubled_joins_name_the_person(table):
    other = table[["participant_id"]].assign(speed=1.0)
    assert read(table, join=other.drop(2), features="speed").people.table.left_out == {"no row in the joined table": 1}
    with pytest.raises(mr.MindreadError, match='no row for "sub-3" or 9 more'):
        read(table, join=other[:2], features="speed")
    with pytest.raises(mr.MindreadError, match=r'no row for "sub-3".*It has "sub-03"'):
        read(table, join=other.replace("sub-3", "sub-03"), features="speed")
    with pytest.raises(mr.MindreadError, match='2 rows for "sub-3"'):
        read(table, join=pd.concat([other, other[2:3]]), features="speed")
    assert len(read(table, join=other.drop(2), features="speed", where="participant_id!=sub-3").y) == 11


def fit_folder(tmp_path, frame, condition):
    (tmp_path / "summary.json").write_text(json.dumps({"condition": condition}))
    save(tmp_path, frame.rename(columns={"participant_id": "participant"}))
    return tmp_path


def test_a_fits_summaries_are_a_modality(tmp_path, table):
    summaries = table[["participant_id"]].assign(n_trials=50, mean=np.arange(12.0), attention=0.9)
    folder = fit_folder(tmp_path, summaries[::-1], None)
    found = read(table, join=folder, features=[folder, "lh_*"])
    assert [list(frame) for frame in found.features] == [["mean", "attention"], ["lh_a", "lh_b"]]
    assert list(found.features[0]["mean"]) == list(range(12))


def test_conditions_within_people_are_set_side_by_side(tmp_path, table):
    long = pd.concat(
        [table[["participant_id"]].assign(condition=c, mean=np.arange(12.0) + n) for c, n in [("a", 0), ("b", 20)]]
    )
    folder = fit_folder(tmp_path, long, "block")
    features = read(table, join=folder, features=folder).features[0]
    assert features.to_dict("list") == {"mean_a": list(range(12)), "mean_b": list(range(20, 32))}


@pytest.mark.parametrize("condition", ["group", "the same under another name"])
def test_summaries_from_a_fit_that_knew_the_label_are_refused(tmp_path, table, condition):
    folder = fit_folder(tmp_path, table[["participant_id"]].assign(condition=["x", "y"] * 6, mean=table.age), condition)
    with pytest.raises(mr.MindreadError, match="gives away"):
        read(table, join=folder, features="mean")
    with pytest.raises(mr.MindreadError, match="gives away"):
        read(folder / "participants.tsv", label="condition", positive="x", features="mean")


def test_a_condition_that_is_not_the_label_is_allowed(tmp_path, table):
    summaries = table[["participant_id"]].assign(condition=["x", "x", "y"] * 4, mean=table.age)
    folder = fit_folder(tmp_path, summaries, "room")
    assert list(read(table, join=folder, features=folder).features[0]) == ["mean"]


def test_columns_named_one_by_one_are_one_modality(table):
    assert [list(frame) for frame in read(table, features=table.columns[2:]).features] == [["age", "lh_a", "lh_b"]]


def test_a_glob_never_takes_the_label_the_id_or_a_confound(table):
    numbered = table.assign(participant_id=range(12), group=[0, 1] * 6)
    assert list(read(numbered, positive=1.0, features="*", confounds="age").features[0]) == ["lh_a", "lh_b"]


def test_rows_with_a_missing_value_are_counted_by_its_column(table):
    table.loc[0, "age"], table.loc[[0, 1], "lh_b"], table.loc[2, "group"] = np.nan, np.nan, None
    table.loc[3, ["lh_a", "lh_b"]] = np.nan
    found = read(table, features="lh_*", confounds="age")
    assert found.people.table.left_out == {"no group": 1, "no age": 1, "no lh_a": 1}
    np.testing.assert_allclose(found.features[0].lh_b, table.lh_b.drop([0, 2, 3]))
    np.testing.assert_allclose(found.confounds.age, table.age.drop([0, 2, 3]))


def test_two_classes_are_picked_from_many(table):
    table["group"] = ["control", "Patient ", "sibling", "patient"] * 3
    found = read(table, features="lh_*", positive="PATIENT", negative="control")
    assert (found.positive, sorted(set(found.y)), len(found.y)) == ("Patient", ["Patient", "control"], 9)
    assert len(set(read(table, features="lh_*", positive=None).y)) == 3


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"label": "groop"}, 'Did you mean "group"'),
        ({}, {"positive": "patent"}, 'Did you mean "patient"'),
        ({}, {"positive": None}, "--positive"),
        ({}, {"negative": "patient"}, "both"),
        ({"group": "patient"}, {}, "single class"),
        ({"group": ["patient", "control", "patinet"] * 4}, {}, "--negative"),
        ({}, {"label": "age", "positive": None}, "regress"),
        ({}, {"features": "group"}, "cannot be a feature"),
        ({}, {"confounds": "group"}, "cannot be a confound"),
        ({}, {"features": "rh_*"}, "no feature matches"),
        ({}, {"features": None}, "nothing to predict from"),
        ({}, {"mask": "mask.nii"}, "applies to images"),
        ({}, {"confounds": "age", "categorical": "site"}, "not among"),
        ({"age": [70] * 11 + ["89+"]}, {"confounds": "age"}, r'"89\+", not a number'),
        ({"participant_id": "sub-1"}, {}, "--groups"),
        ({"participant_id": list("ab") * 6, "site": list("xyz") * 4}, {"groups": "site"}, "in 3 groups"),
    ],
)
def test_mistakes_are_named(table, change, options, message):
    with pytest.raises(mr.MindreadError, match=message):
        read(table.assign(**change), **{"features": "lh_*"} | options)


def test_too_many_rows_are_refused_before_any_image_is_looked_for():
    table = pd.DataFrame({"group": ["control", "patient"] * 10_001, "image": "absent.nii"})
    with pytest.raises(mr.MindreadError, match="limit is 20,000"):
        read(table, images="image")


def test_scans_of_one_person_stay_together_unasked(table):
    assert read(table, features="lh_*").groups is None
    assert list(read(pd.concat([table, table]), features="lh_*").groups) == 2 * list(table.participant_id)


@pytest.fixture
def series(tmp_path):
    nib.save(nib.Nifti1Image(np.moveaxis(draw(12)[0], 0, -1), AFFINE), tmp_path / "bold.nii.gz")
    labels = ["patient", "patient", None, "control", "control", "control"] * 2
    return save(tmp_path, pd.DataFrame({"group": labels, "run": np.repeat([1, 2], 6)}))


def test_rows_take_a_4d_files_volumes_in_order_and_form_blocks(series):
    found = read(series, images="bold.nii.gz", groups="run")
    assert [scan.volume for scan in found.images[0].scans] == [0, 1, 3, 4, 5, 6, 7, 9, 10, 11]
    assert list(found.blocks) == [1, 1, 2, 2, 2, 3, 3, 4, 4, 4]
    with pytest.raises(mr.MindreadError, match=r"4-D file.*--groups"):
        read(series, images="bold.nii.gz")


def test_volumes_can_be_named_as_in_spm(series):
    def volumes(*cells):
        people = read_people(save(series.parent, pd.DataFrame({"image": cells, "x": 1})), ["image"], None, [])
        return [scan.volume for scan in Pattern("image").find(people)]

    assert volumes("bold.nii.gz,12", "bold.nii.gz,1") == [11, 0]
    with pytest.raises(mr.MindreadError, match="counted from 1"):
        volumes("bold.nii.gz,0")
    with pytest.raises(mr.MindreadError, match="12 volumes, but the table has 2 rows"):
        volumes("bold.nii.gz", "bold.nii.gz")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("atlas.txt", "2001|L|Left side|1\r\n2002|R|Right side|2\r\n"),
        ("atlas.txt", "# a comment\n2001  Left side  220 20 10 0\n2002  Right side  0 0 255 0\n"),
        ("atlas.nii.txt", "1 Left side 2001\n2 Right side 2002\n"),
        (
            "atlas.tsv",
            "index\tname\tcolor\n2001\tLeft side\t#ff0000ffff\n2002\tRight side\t#0000ffffff\n0\tnone\t#000\n",
        ),
        ("atlas.csv", '"Left side",2001\n"Right side",2002\n'),
    ],
)
def test_region_names_as_atlases_list_them(series, name, text):
    grid = read(series, images="bold.nii.gz", groups="run").images[0].space
    nib.save(nib.Nifti1Image(2001 + np.indices(grid.shape, np.int16)[0] % 2, AFFINE), series.parent / "atlas.nii.gz")
    (series.parent / name).write_text(text)
    assert read_atlas(series.parent / "atlas.nii.gz", grid).names == {2001: "Left side", 2002: "Right side"}


def names_from(tmp_path, text, suffix=".csv"):
    image = nib.Nifti1Image(np.arange(8, dtype=np.int16).reshape(2, 2, 2) % 5, AFFINE)
    nib.save(image, tmp_path / "atlas.nii")
    (tmp_path / f"atlas{suffix}").write_text(text)
    return read_atlas(nib.load(tmp_path / "atlas.nii"), space_of(image)[0]).names


NAMES = {1: "One", 2: "Two", 3: "Three", 4: "Four"}
COLUMNS = {
    "": ["0", "1", "2", "3"],
    "abbr": ["a", "", "c", "d"],
    "name_in_another_scheme": ["A much longer name"] * 2 + ["n/a"] * 2,
    "colour": ["10 200 30", "250 170 100", "100 100 250", "250 0 250"],
    "network": ["4", "3", "2", "1"],
}


@given(
    st.sampled_from(["index", "ID", "ROI Number", "value", "label"]),
    st.sampled_from(["name", "Region", "Label Name", "roi_name"]),
    st.sampled_from(",;\t"),
    st.randoms(),
)
def test_a_lists_header_says_which_columns_to_read(tmp_path_factory, numbers, names, separator, random):
    frame = pd.DataFrame({numbers: list(NAMES), names: list(NAMES.values())} | COLUMNS)
    columns = [numbers, names, *random.sample(list(COLUMNS), random.randint(0, 5))]
    frame = frame.loc[random.sample(range(4), 4), random.sample(columns, len(columns))]
    assert names_from(tmp_path_factory.mktemp("atlas"), frame.to_csv(sep=separator, index=False)) == NAMES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("index,name\n0,One\n1,Two\n2,Three\n3,Four\n", "counts from 0"),
        ("0 One\n1 Two\n2 Three\n3 Four\n4 Five\n5 Six\n", "counts from 0"),
        ("1,One,4\n2,Two,3\n3,Three,2\n4,Four,1\n", "numbers of the regions could be in"),
        ("index,name\n1,One\n2,Two\n2,Three\n4,Four\n", "region 2 more than one name"),
        ("index,lobe,title\n1,Front,One\n2,Front,Two\n3,Back,Three\n4,Back,Four\n", 'Call their column "name"'),
    ],
)
def test_a_list_that_could_misname_a_region_is_refused(tmp_path, text, message):
    with pytest.raises(mr.MindreadError, match=message):
        names_from(tmp_path, text)


def test_the_reference_lists_of_regions(shared, tmp_path_factory):
    for path in (shared / "cases/atlas-names").iterdir():
        with pytest.raises(mr.MindreadError) if path.stem == "counts_from_0" else nullcontext():
            assert names_from(tmp_path_factory.mktemp("atlas"), path.read_text(), path.suffix) == NAMES


@pytest.fixture
def scores():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(40, 4)), columns=["f1", "f2", "f3", "f4"])
    return frame.assign(
        group=[0, 1] * 20, iq=rng.integers(80, 130, 40), age=rng.uniform(20, 70, 40), site=[1, 1, 2, 2] * 10
    )


@pytest.mark.parametrize(
    ("call", "column"), [("regress", "iq"), *(("classify", name) for name in ("group", "age", "site", "f2"))]
)
@pytest.mark.parametrize("code", [-9999, 999])
def test_a_code_is_refused_by_name_and_is_missing_once_declared(scores, call, column, code, tmp_path):
    options = {"features": "f*", "confounds": "age,site", "categorical": "site", "cv": 3, "repeats": 1}
    options |= {"target": "iq"} if call == "regress" else {"label": "group", "positive": 1}
    study, coded = getattr(mr, call), scores.copy()
    coded.loc[[3, 8], column] = code
    with pytest.raises(mr.MindreadError, match=f'"{column}" is "{code}.*--missing={code}'):
        study(coded, **options)
    is_filled = column == "f2"
    blank = coded.replace(code, np.nan) if is_filled else scores.drop([3, 8])
    result, clean = study(coded, missing=[code], **options), study(blank, **options)
    assert (result.scores, result.left_out) == (clean.scores, {} if is_filled else {f"no {column}": 2})

    result.save(tmp_path / "model.nc")
    assert mr.load(tmp_path / "model.nc").predict(coded).n_scored == (40 if is_filled else 38)
    assert "features" in clean.explain(1, coded, missing=code).maps
    if column != "group":  # where it is one more label that the model does not know
        with pytest.raises(mr.MindreadError, match=f'"{column}" is "{code}'):
            clean.predict(coded)


def test_a_list_of_splits_counts_the_tables_rows(scores, tmp_path):
    scores.loc[[0, 1, 17], "iq"] = np.nan
    folds = np.arange(40) // 14
    options = {"features": "f*", "target": "iq"}
    expected = mr.regress(scores.dropna(), cv=PredefinedSplit(folds[scores.iq.notna()]), **options)
    masks = [(folds != fold, folds == fold) for fold in range(3)]
    for cv in (PredefinedSplit(folds), PredefinedSplit(folds).split(), masks):
        result = mr.regress(scores, cv=cv, **options)
        np.testing.assert_array_equal(result.predictions.predicted, expected.predictions.predicted)
    result.save(tmp_path / "model.nc")
    assert mr.load(tmp_path / "model.nc").settings["cv"] == "<3 splits>"
    for cv in ([([0, 1], [40])], [([0, 1], [-1])], [1, 2], [([0.5], [1])]):
        with pytest.raises(mr.MindreadError, match="Split 1 of cv is not a pair"):
            mr.regress(scores, cv=cv, **options)


def test_every_sheet_of_a_joined_workbook_gives_features(shared):
    path = shared / "cases/workbook-sheets/regions.xlsx"
    left, right = pd.read_excel(path, sheet_name=None, index_col=0).values()
    people = pd.DataFrame({"participant_id": left.index[::-1], "group": ["control", "patient"] * 6})
    (features,) = read(people, join=path, features=path).features
    pd.testing.assert_frame_equal(features, left.join(right)[::-1].reset_index(drop=True), check_dtype=False)


def test_polars_frames_and_series(scores):
    polars = pytest.importorskip("polars")
    scores.insert(0, "id", range(40))
    people, rest = (polars.DataFrame(scores[names].to_dict("list")) for names in (["id", "iq"], ["id", "f1", "f2"]))
    result = mr.regress(people, join=rest, features=polars.Series(["f1", "f2"]), target="iq", cv=3)
    assert result.scores == mr.regress(scores, features="f1,f2", target="iq", cv=3).scores
    assert result.predict(people, join=rest).n_trained == 40
