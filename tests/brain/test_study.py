"""Whole studies: their maps, their saved models, and second cohorts."""

import json

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from brain.cohorts import AFFINE, SHAPE, SPOT, draw, flat, save, write
from scipy.stats import binom, norm

import mindread as mr
from benchmarks import maps as maps_benchmark
from benchmarks.studies import exact_latent
from mindread.gp.link import probabilities
from mindread.report.brain.report import brain_report

QUICK = {"images": "image", "cv": 3, "repeats": 1}
BINARY = QUICK | {"label": "group", "positive": "patient"}


def cohort(folder, n, seed):
    """Sites and age shift every voxel, and a few smooth sources give the images principal directions."""
    data, table = draw(n, effect=-1.5, seed=seed)
    rng, sources = np.random.default_rng(seed), np.random.default_rng(99).normal(size=(5, *SHAPE))
    table["site"] = rng.choice([7, 11, 40], n)
    data += np.tensordot(rng.normal(0, 0.3, (n, 3)), sources[:3], 1)
    data += np.multiply.outer((table.site == 11).to_numpy(), sources[3]) + np.multiply.outer(
        table.age.to_numpy() / 50, sources[4]
    )
    table["score"] = 100 + 20 * data[:, *SPOT].mean(axis=(1, 2, 3))
    table["kind"] = np.where(table.group == "patient", "c", np.where(np.arange(n) % 4, "a", "b"))
    table["speed"], table["size"] = (table.group == "patient") + rng.normal(size=n), 1e4 * rng.normal(5, 1, n)
    return data, table, write(folder, data, table)


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    return cohort(tmp_path_factory.mktemp("first"), 64, 1)


@pytest.fixture(scope="module")
def second(tmp_path_factory):
    return cohort(tmp_path_factory.mktemp("second"), 20, 2)


CONFOUNDS = {"confounds": "age,site", "categorical": "site"}
STUDIES = {
    "binary": ("classify", BINARY),
    "confounds": ("classify", BINARY | CONFOUNDS),
    "features": ("classify", BINARY | {"images": None, "features": "speed,size"}),
    "modalities": ("classify", BINARY | CONFOUNDS | {"features": "speed,size"}),
    "multiclass": ("classify", QUICK | {"label": "kind"}),
    "regression": ("regress", QUICK | CONFOUNDS | {"target": "score"}),
}


@pytest.fixture(scope="module", params=STUDIES)
def result(request, first):
    call, options = STUDIES[request.param]
    return getattr(mr, call)(first[2], **options)


def exact(result, first, second):
    def values(data, table):
        return [
            flat(data)[:, m.positions] if m.space else table[list(m.features)].to_numpy() for m in result.modalities
        ]

    new = second[1][["age", "site"]].astype({"site": str}) if result.settings["confounds"] else None
    design = result.confounds.design(new, len(second[1]))
    return exact_latent(result, values(*first[:2]), values(*second[:2]), design)


def test_the_saved_model_is_close_to_the_exact_one(result, first, second, tmp_path):
    result.save(tmp_path / "model.nc")
    loaded = mr.load(tmp_path / "model.nc")
    found, (mean, variance) = loaded.predict(second[2]).predictions, exact(result, first, second)
    if result.kind == "regression":
        np.testing.assert_allclose(found.predicted, mean[:, 0], rtol=1e-5)
        design = result.confounds.design(second[1].astype({"site": str}), len(found))
        whole = result.model.baseline.noise.scaled(
            variance[:, 0] + result.model.noise_variance, result.confounds, design
        )
        np.testing.assert_allclose(found.sd, np.sqrt(whole), rtol=0.1)
    else:
        expected = probabilities(mean, variance, result.model.calibration)
        chances = found.filter(like="probability_") if result.kind == "multiclass" else found[["probability"]]
        assert np.abs(chances - expected[:, -chances.shape[1] :]).to_numpy().mean() < 0.005
    if result.kind == "binary":
        np.testing.assert_allclose(found.latent_mean, mean[:, 0], atol=1e-4 * np.abs(mean).max())
    assert repr(loaded) == repr(result)
    assert json.dumps(loaded.summary(), default=str) == json.dumps(result.summary(), default=str)


def test_contributions_sum_to_the_latent_mean(result, first, second):
    explanation = result.explain("SUB-4", second[2])
    total = sum(
        m.contribution.sum() if isinstance(m, pd.DataFrame) else m.get_fdata().sum(axis=(0, 1, 2))
        for m in explanation.maps.values()
    )
    expected = exact(result, first, second)[0]
    np.testing.assert_allclose(total, expected[3], atol=1e-4 * np.abs(expected).max())
    np.testing.assert_allclose(explanation.latent_mean, total, atol=1e-4 * np.abs(expected).max())


def test_images_and_their_array_give_one_study(first):
    data, table, path = first
    plain = mr.cross_validate(flat(data), table.group, cv=3, repeats=1)
    result = mr.classify(path, **BINARY)
    np.testing.assert_allclose(result.predictions.probability, plain.predictions.probability, atol=1e-5)
    assert list(result.predictions.participant) == list(table.participant_id)
    weights = mr.GPClassifier().fit(flat(data), table.group).coef_.ravel()
    np.testing.assert_allclose(
        result.maps()["weights"].get_fdata().ravel("F"), weights, atol=1e-3 * np.abs(weights).max()
    )
    assert result.explain("sub-2").maps["image"].get_fdata()[SPOT].mean() > 0


def test_the_saved_file_holds_no_id_and_nobodys_image(tmp_path):
    data, table = draw(48)
    data[5] += np.random.default_rng(1).normal(0, 3, SHAPE)  # so unusual as to be a principal direction
    table["site"] = ["alone"] + ["north"] * 23 + ["south"] * 24  # and a site's mean would be one person
    path = write(tmp_path, data, table)
    result = mr.classify(path, **BINARY, confounds="site")
    result.save(tmp_path / "model.nc")

    assert b"sub-" not in (tmp_path / "model.nc").read_bytes()
    with xr.open_datatree(tmp_path / "model.nc") as tree:
        stored = np.vstack([tree["modality_0"][name] for name in ("means", "directions")])
    own = flat(data) - 10
    likeness = own @ stored.T / np.outer(np.linalg.norm(own, axis=1), np.linalg.norm(stored, axis=1) + 1e-9)
    assert np.abs(likeness).max() < 0.6
    assert any(check.text.startswith("sub-6 lies 3.") for check in brain_report(result).checks)

    design = result.confounds.design(table[["site"]], 48)
    mean, _ = exact_latent(result, [flat(data)], [flat(data)], design)
    np.testing.assert_allclose(result.predict(path).predictions.latent_mean, mean[:, 0], atol=1e-4 * np.abs(mean).max())


def test_a_second_cohort_is_checked_scored_and_flagged(first, second, tmp_path):
    result, (data, table, _) = mr.classify(first[2], **BINARY), second
    data, table = data.copy(), table.assign(group=[None, "sibling", *table.group.str.upper()[2:]])
    data[4] *= 1.5
    data[6, :2] = np.nan
    with pytest.warns(mr.MindreadWarning, match='knows "control", "patient", so .* "sibling" are not scored'):
        prediction = result.predict(write(tmp_path, data, table))
    assert prediction.unknown_labels == {"sibling": 1}
    assert '1 with "sibling"' in repr(prediction)
    table = table.replace("sibling", None)
    frame = prediction.predictions
    assert list(frame.participant[frame.far]) == ["sub-5"]
    assert frame.missing[6] == pytest.approx(0.1)
    assert prediction.n_scored == 18
    patients, controls = (frame.probability[frame.label == name].to_numpy() for name in ("PATIENT", "CONTROL"))
    assert prediction.scores["auc"] == pytest.approx((patients[:, None] > controls).mean())
    assert result.predict(save(tmp_path, table.drop(columns="group")[:1])).scores == {}

    with pytest.raises(mr.MindreadError, match="another grid than the training images"):
        result.predict(write(tmp_path, data, table, AFFINE * [[1], [1], [1.1], [1]]))
    data[6, :9] = np.nan
    with pytest.raises(mr.MindreadError, match=r"sub-7.* NaN in 45%"):
        result.predict(write(tmp_path, data, table))
    with pytest.raises(mr.MindreadError, match='no column "size"'):
        mr.classify(first[2], **STUDIES["features"][1]).predict(table.drop(columns="size"))


def test_regression_intervals_cover_a_second_cohort(first, second):
    frame = mr.regress(first[2], **STUDIES["regression"][1]).predict(second[2]).predictions
    np.testing.assert_allclose(frame.upper - frame.predicted, norm.ppf(0.975) * frame.sd)
    assert frame.observed.between(frame.lower, frame.upper).mean() >= 0.85


def test_each_modality_gets_its_map_and_the_informative_one_the_weight(tmp_path):
    data, table = draw(40, effect=-4)
    write(tmp_path, draw(40, effect=0, seed=5)[0], table.assign(image=table.participant_id + "_wm.nii"))
    path = write(tmp_path, data, table.assign(image=table.participant_id + "_gm.nii"))
    result = mr.classify(
        path, **BINARY | {"images": ["{participant_id}_gm.nii", "{participant_id}_wm.nii"]}, permutations=19
    )
    assert result.study.modality_shares["gm"] > 0.8
    assert list(result.study.comparisons.index) == ["gm alone", "wm alone"]
    assert (result.maps("gm")["pattern_p"].get_fdata()[SPOT] <= 0.05).all()
    assert (result.maps("wm")["pattern_p"].get_fdata() <= 0.05).sum() <= 1
    cluster = result.clusters.iloc[0]
    assert (cluster.modality, cluster.n_voxels) == ("gm", 18)
    assert -18 <= cluster.x <= -12


def test_a_dominant_source_of_variation_neither_hides_an_effect_nor_adds_bystanders(tmp_path):
    data, table = draw(60, effect=-3)
    data[:, :10] += np.random.default_rng(1).normal(0, 3, (60, 1, 1, 1))  # as the size of a head or a lesion does
    flagged = (
        mr.classify(write(tmp_path, data, table), **BINARY, permutations=19).maps()["pattern_p"].get_fdata() <= 0.05
    )
    assert flagged[SPOT].all()
    assert flagged.sum() <= flagged[SPOT].size + 1


def test_the_corrected_map_does_not_depend_on_the_images_units(tmp_path):
    data, table = draw()
    p = [
        mr.classify(write(tmp_path, scale * data, table), **BINARY, permutations=19).maps()["pattern_p"]
        for scale in (1, 1024)
    ]
    np.testing.assert_array_equal(p[0].get_fdata(), p[1].get_fdata())


def test_a_4d_file_by_run(tmp_path):
    rng, kinds = np.random.default_rng(0), np.tile(np.repeat(["a", "b", "c"], 4), 4)
    data, runs = rng.normal(size=(48, *SHAPE)), np.repeat(np.arange(4), 12)
    for at, kind in enumerate("abc"):
        data[kinds == kind, 3 * at : 3 * at + 3, :4] += 1.5
    data = data * (1 + runs[:, None, None, None]) + 300 * rng.normal(size=(4, *SHAPE))[runs]
    nib.save(nib.Nifti1Image(np.moveaxis(data, 0, -1), AFFINE), tmp_path / "bold.nii.gz")
    path = save(tmp_path, pd.DataFrame({"kind": kinds, "run": runs}))
    result = mr.classify(path, images="bold.nii.gz", label="kind", groups="run", cv="loo", standardise_within="run")
    assert result.scores["balanced_accuracy"] > 0.9
    np.testing.assert_allclose(result.predictions.filter(like="probability_").sum(axis=1), 1)
    pattern = result.maps()["pattern"].get_fdata()
    assert [int(pattern[:9, :4, :, at].mean(axis=(1, 2)).argmax()) // 3 for at in range(3)] == [0, 1, 2]
    alone = result.explain(5).latent_mean  # standardised with the rest of its run
    assert alone.argmax() == 1


def test_a_planted_loss_is_found_on_the_left_and_as_a_loss():
    found = maps_benchmark.planted(seed=0, voxel_size=8, permutations=19)
    assert found["found"]
    assert found["right side"]
    assert found["right sign"]


def test_null_studies_seldom_flag_a_voxel():
    flagged = {case: sum(maps_benchmark.null(case, seed) for seed in range(20)) for case in maps_benchmark.NULLS}
    # At a true rate of 5%, each of these two fails about once in 40 sets of seeds.
    assert sum(flagged.values()) <= binom.ppf(0.975, 20 * len(flagged), 0.05), flagged
    assert max(flagged.values()) <= binom.ppf(1 - 0.025 / len(flagged), 20, 0.05), flagged
