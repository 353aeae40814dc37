"""What each fold learns of the images: regions' weights, a width of smoothing, a tangent space."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from brain.cohorts import AFFINE, SHAPE, draw, flat, save, write
from nilearn.image import smooth_img
from scipy import linalg
from typer.testing import CliRunner

import mindread as mr
from mindread.brain.images.preparation import Preparation
from mindread.brain.images.reading import ImageFile
from mindread.brain.spaces import Surface
from mindread.cli.main import app
from mindread.decoding.modalities import Training
from mindread.decoding.tangent import Tangent
from mindread.decoding.weighing import Choice, Regions, Spectrum, log_evidences
from mindread.report.brain.text import answer

OPTIONS = {"images": "image", "label": "group", "positive": "patient", "cv": 3, "repeats": 1, "n_jobs": 1}
ATLAS = (1 + np.indices(SHAPE)[0] // 4 + 5 * (np.indices(SHAPE)[1] // 3)).astype(np.int16)


def test_the_region_with_the_effect_leads_and_the_saved_model_is_the_fitted_one(tmp_path):
    data, table = draw(60, effect=0)
    data[1::2, ATLAS == 9] += 0.5
    path, atlas = write(tmp_path, data, table), nib.Nifti1Image(ATLAS, AFFINE)
    result, plain = (mr.classify(path, atlas=atlas, by_region=each, **OPTIONS) for each in (True, False))
    assert (result.regions.number[0], result.regions.share_stability[0]) == (9, 1)
    assert "region 9 has the largest share" in answer(result)[-1]
    assert result.regions.share.sum() == pytest.approx(1)
    assert result.scores["auc"] > plain.scores["auc"] + 0.05
    assert result.maps()["share"].get_fdata()[ATLAS == 9] == pytest.approx(result.regions.share[0])

    result.save(tmp_path / "model.nc")
    latent = mr.load(tmp_path / "model.nc").predict(path).predictions.latent_mean
    x, fits = flat(data) - flat(data).mean(axis=0), result.study.fits
    np.testing.assert_allclose(latent, fits.final.latent[:, 0, 0] + fits.posteriors[0].intercept, atol=1e-3)
    np.testing.assert_allclose(latent - latent.mean(), x @ result.values[0]["weights"][0], atol=1e-3)
    np.testing.assert_allclose(result.values[0]["pattern"][0], x.T @ latent / latent.std() / 59, atol=1e-3)
    explained = result.explain("sub-2")
    assert explained.maps["image"].get_fdata().sum() == pytest.approx(latent[1], abs=1e-3)


@pytest.mark.parametrize("kind", ["regions", "choice", "tangent"])
def test_a_fold_learns_nothing_from_its_test_rows(kind):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(30, 12, 20)), np.arange(30) % 2 * 2.0 - 1
    x[:, 3] += 0.4 * y[:, None]

    def learn():
        kernels = np.einsum("ird,jrd->rij", x, x)
        learned = Regions(kernels.sum(axis=0), kernels)
        if kind == "choice":
            learned = Choice(learned.matrix, (kernels[0], learned, kernels[1]))
        if kind == "tangent":
            learned = Tangent.of(learned.matrix, np.array(list(map(np.corrcoef, x))))
        return learned.learn(Training(np.arange(20), y[:20, None], np.full((20, 1), 20**-0.5)))

    before = learn()
    x[20:] = 50 * rng.normal(size=x[20:].shape)
    after = learn()
    np.testing.assert_allclose(before[0][:20, :20], after[0][:20, :20], atol=1e-8)
    for name, values in before[1].items():
        np.testing.assert_allclose(values, after[1][name], atol=1e-8)


def test_smoothing_is_nilearns_and_each_image_is_read_once(tmp_path, monkeypatch):
    data, table = draw(effect=0)
    data[1::2, 4:16, 4:14] += 0.25
    path = write(tmp_path, data, table)
    theirs = mr.classify(path, **OPTIONS | {"images": smooth_img([tmp_path / name for name in table.image], 12)})
    ours = mr.classify(path, smoothing=12, **OPTIONS)
    np.testing.assert_allclose(ours.predictions.probability, theirs.predictions.probability, atol=1e-3)

    reads, read = [], ImageFile.read
    monkeypatch.setattr(ImageFile, "read", lambda file: reads.append(file.path) or read(file))
    several = mr.classify(path, smoothing=[12, 0], permutations=19, **OPTIONS)
    assert len(reads) == len(table)
    assert several.modalities[0].preparation.smoothing == 12
    several.save(tmp_path / "model.nc")
    again = mr.load(tmp_path / "model.nc").predict(path).predictions
    np.testing.assert_allclose(again.latent_mean, ours.predict(path).predictions.latent_mean, atol=1e-4)


def test_smoothing_on_a_mesh_has_the_width_asked_for_and_leaves_holes():
    space = Surface.of_overlay((10242, 1, 1), "lh.mgh")
    smooth, points, widths = Preparation(8).on(space), space.points(), []
    for vertex in range(0, space.size, 200):
        spread = smooth(np.eye(1, space.size, vertex, dtype="f4")[0])
        widths.append(
            np.sqrt(8 * np.log(2) * np.average(np.square(points - points[vertex]).sum(1), weights=spread) / 2)
        )
    assert np.mean(widths) == pytest.approx(8, rel=0.1)
    level = np.where(np.arange(space.size) % 50, 3, np.nan).astype("f4")
    np.testing.assert_allclose(smooth(level), level, rtol=1e-4)


def test_the_tangent_space_against_scipy(tmp_path):
    series = np.random.default_rng(0).normal(size=(20, 60, 6))
    series[1::2, :, 0] += series[1::2, :, 1]
    table = draw(20)[1].assign(image=lambda rows: rows.participant_id + ".npy")
    for name, values in zip(table.image, series, strict=True):
        np.save(tmp_path / name, values)
    result = mr.classify(path := save(tmp_path, table), tangent=True, **OPTIONS)
    matrices = [0.9 * np.corrcoef(each.T) + 0.1 * np.eye(6) for each in series]
    root = linalg.expm(-np.mean(list(map(linalg.logm, matrices)), axis=0) / 2)
    x = np.array([linalg.logm(root @ each @ root)[np.triu_indices(6, 1)] for each in matrices])
    result.save(tmp_path / "model.nc")
    latent = mr.load(tmp_path / "model.nc").predict(path).predictions.latent_mean
    np.testing.assert_allclose(latent - latent.mean(), (x - x.mean(axis=0)) @ result.values[0]["weights"][0], atol=1e-4)
    np.testing.assert_allclose(latent - latent.mean(), result.study.fits.final.latent[:, 0, 0], atol=1e-4)
    assert result.scores["auc"] > 0.9


@pytest.mark.filterwarnings("ignore::mindread.MindreadWarning")
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_the_command_with_everything_at_once(tmp_path, kernel):
    data, table = draw(30, effect=0)
    data[:, ATLAS == 9] += table.age.to_numpy()[:, None] / 15
    table["other"], table["site"] = np.random.default_rng(1).normal(size=30), ["a", "a", "b"] * 10
    path = write(tmp_path, data, table)
    (tmp_path / "sub-4.nii").unlink()
    nib.save(nib.Nifti1Image(ATLAS, AFFINE), tmp_path / "atlas.nii")
    words = f"""regress {path} --images image --features other --target age --confounds site
        --atlas {tmp_path}/atlas.nii
        --by-region --smoothing 0,4 --kernel {kernel} --cv 3 --repeats 1 --n-jobs 1 --out {tmp_path}/out"""
    assert CliRunner().invoke(app, words.split(), catch_exceptions=False).exit_code == 0
    assert pd.read_table(tmp_path / "out/regions.tsv").number[0] == 9
    assert nib.load(tmp_path / "out/share.nii.gz").get_fdata()[ATLAS == 9].min() > 0.3
    result = mr.load(tmp_path / "out")
    assert "--by-region --smoothing 0.0 --smoothing 4.0" in mr.brain_report(result).command
    predicted = result.predict(path).predictions
    assert predicted.predicted.corr(predicted.observed) > 0.9


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"by_region": True}, "needs an --atlas"),
        ({"tangent": True}, "connectomes"),
        ({"smoothing": [-1, 2]}, "from 0 to 50"),
    ],
)
def test_what_cannot_apply_is_refused(tmp_path, options, words):
    with pytest.raises(mr.MindreadError, match=words):
        mr.classify(write(tmp_path, *draw(8)), **OPTIONS, **options)


@pytest.mark.parametrize("n_features", [1, 5, 200])
def test_the_evidence_of_one_column_is_that_of_the_whole_spectrum(n_features):
    rng = np.random.default_rng(n_features)
    X, design = 1e4 * rng.normal(size=(60, n_features)), np.column_stack([np.ones(50), rng.normal(size=50)])
    X[3] = np.nan
    training = Training(np.arange(50), rng.normal(size=(50, 1)) + 1e-4 * X[:50, :1], np.linalg.qr(design)[0])
    expected = Spectrum.of(X @ X.T, training).log_evidences()
    assert log_evidences(X @ X.T, training) == pytest.approx(expected, abs=0.01)
