"""Image files as labs have them: each gives the clean files' result, or is refused by name."""

import gzip
import os
import shutil
import struct
from itertools import islice

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from brain.cohorts import AFFINE, SHAPE, SPOT, draw, save, write
from nilearn import image as nilearn_image
from nilearn.maskers import NiftiMasker
from scipy.io import netcdf_file

import mindread as mr
from mindread.brain.images.reading import open_image
from mindread.report.brain.report import brain_report, write_brain


def classify(path, **options):
    return mr.classify(
        path, **{"images": "image", "label": "group", "positive": "patient", "cv": 3, "repeats": 1} | options
    )


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    data, table = draw()
    data = np.rint(data * 64) / 64  # which scaled integers hold exactly
    return data, table, classify(write(tmp_path_factory.mktemp("clean"), data, table))


@pytest.fixture
def files(clean, tmp_path):
    return write(tmp_path, *clean[:2])


def assert_same(result, clean):
    np.testing.assert_allclose(result.predictions.probability, clean[2].predictions.probability, atol=1e-6)
    found, expected = result.maps()["weights"], clean[2].maps()["weights"]
    np.testing.assert_allclose(found.affine, expected.affine, atol=1e-4)
    np.testing.assert_allclose(found.get_fdata(), expected.get_fdata(), atol=1e-5 * np.abs(expected.dataobj).max())


def rounded(values, at):
    return nib.Nifti1Image(values, AFFINE + np.outer([1, 1, 1, 0], [0, 0, 0, 1e-5 * at]))


def turned(values, at):
    return nib.Nifti1Image(values, AFFINE).as_reoriented(
        [[[0, 1], [1, 1], [2, 1]], [[2, -1], [0, 1], [1, -1]]][at % 3 == 0]
    )


def trailing_axis(values, at):
    return nib.Nifti1Image(values[..., None], AFFINE)


def scaled(values, at):
    image = nib.Nifti1Image(((values - at % 2) * 64).astype(np.int16), AFFINE)
    image.header.set_slope_inter(1 / 64, at % 2)
    return image


def big_endian(values, at):
    return nib.Nifti1Image(values, AFFINE, nib.Nifti1Header(endianness=">"))


def nifti_2(values, at):
    return nib.Nifti2Image(values, AFFINE)


@pytest.mark.parametrize("store", [rounded, turned, trailing_axis, scaled, big_endian, nifti_2])
def test_other_ways_to_store_the_same_images(clean, files, store):
    for at, (values, name) in enumerate(zip(clean[0], clean[1].image, strict=True)):
        nib.save(store(values, at), files.parent / name)
    assert_same(classify(files), clean)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nii.bz2", ".img", ".mgz"])
def test_other_formats(clean, tmp_path, suffix):
    data, table, _ = clean
    assert_same(classify(write(tmp_path, data, table.assign(image=table.participant_id + suffix))), clean)


def test_a_nan_scale_factor_means_no_scaling(clean, files):
    path = files.parent / "sub-3.nii"
    content = bytearray(path.read_bytes())
    content[112:120] = struct.pack("<2f", np.nan, np.nan)
    path.write_bytes(content)
    assert_same(classify(files), clean)


def test_nan_voxels_are_left_out_and_counted(tmp_path):
    data, table = draw()
    data[:, 0] = np.nan  # the background, which is nobody's loss
    data[2, 5, :4, 0], data[7, 5, 2:7, 0], data[9, 9, 9, 1] = np.nan, np.nan, np.inf
    result = classify(write(tmp_path, data, table))
    assert result.summary()["modalities"][0]["n_missing"] == 8
    np.testing.assert_array_equal(result.maps()["weights"].get_fdata() != 0, np.isfinite(data).all(axis=0))


def test_real_analyze_files(shared, tmp_path):
    paths = sorted((shared / "data/analyze").glob("*.img"))
    scores = pd.read_csv(next((shared / "data/analyze").glob("Wager*.txt")), sep="\t")
    result = mr.regress(scores.assign(image=paths), images="image", target="X_RVLPFC", repeats=1)
    data = np.stack([nib.load(path).get_fdata()[..., 0] for path in paths])
    usable = np.isfinite(data).all(axis=0) & (np.ptp(data, axis=0) > 0)
    np.testing.assert_array_equal(result.maps()["weights"].get_fdata() != 0, usable)
    assert result.modalities[0].n_missing > 4000


@pytest.mark.parametrize("name", ["sub-1.nii", "sub-7.nii"])
def test_a_shifted_image_is_named_even_if_it_comes_first(clean, files, name):
    nib.save(nib.Nifti1Image(clean[0][0], AFFINE + np.outer([0, 1, 0, 0], [0, 0, 0, 3])), files.parent / name)
    with pytest.raises(mr.MindreadError, match=rf"{name} .* another grid .* 3 mm"):
        classify(files)


def overwrite(values, affine=AFFINE):
    return lambda path: nib.save(nib.Nifti1Image(values(nib.load(path, mmap=False).get_fdata()), affine), path)


def claim(*shape):
    def damage(path):
        content = bytearray(path.read_bytes())
        content[42:48] = struct.pack("<3h", *shape)
        path.write_bytes(content)

    return damage


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(b""), "cannot be read"),
        (lambda path: path.write_text("participant_id\n" * 50), "cannot be read"),
        (lambda path: path.write_bytes(path.read_bytes()[:-40]), "cut short"),
        (lambda path: shutil.copy(path.with_name("sub-2.nii"), path), "same image as .*sub-2"),
        (overwrite(np.zeros_like), "is empty"),
        (overwrite(lambda values: values * np.nan), "is empty"),
        (overwrite(lambda values: values[1:]), "19 × 18 × 6"),
        (
            overwrite(lambda values: values, AFFINE * [[-1], [1], [1], [1]] + np.eye(4)[::-1] * [0, 0, 0, 9]),
            "another grid",
        ),
        (overwrite(lambda values: np.where(np.arange(6) < 3, np.nan, values)), "NaN in 50% of the mask"),
        (overwrite(lambda values: np.stack([values, values], -1)), "2 volumes"),
        (overwrite(lambda values: values.astype(np.complex64)), "real number"),
        (claim(30000, 30000, 30000), "the limit is"),
        (claim(390, 390, 390), "cut short"),
    ],
)
def test_a_bad_image_is_refused_by_name(files, damage, message):
    damage(files.parent / "sub-5.nii")
    with pytest.raises(mr.MindreadError, match=message) as error:
        classify(files)
    assert "sub-5.nii" in str(error.value)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize("damage", [lambda content: content[:-200], lambda content: content[:-8] + bytes(8)])
def test_a_damaged_archive_is_refused_by_name(clean, files, damage):
    packed = gzip.compress((files.parent / "sub-5.nii").read_bytes())
    (files.parent / "five.nii.gz").write_bytes(damage(packed))
    with pytest.raises(mr.MindreadError, match=r"five\.nii\.gz cannot be read"):
        classify(save(files.parent, clean[1].replace("sub-5.nii", "five.nii.gz")))


def test_an_image_may_repeat_inside_a_group_but_not_across_groups(clean, files):
    table = clean[1].replace("sub-3.nii", "sub-1.nii").assign(family=np.arange(24) // 4, other=np.arange(24) // 2)
    assert classify(save(files.parent, table), groups="family").n_samples == 24
    with pytest.raises(mr.MindreadError, match=r"sub-3\) is the same image as .*\(sub-1\)"):
        classify(files, groups="other")


def test_people_may_be_alike_inside_the_mask(files, clean):
    data = clean[0].copy()
    data[[0, 2], 10:] = 0
    write(files.parent, data, clean[1])
    nib.save(nib.Nifti1Image((np.indices(SHAPE)[0] >= 10).astype(np.uint8), AFFINE), files.parent / "mask.nii")
    assert classify(files, mask=files.parent / "mask.nii").n_samples == 24


def test_a_byte_mask_and_an_atlas_on_other_grids(files, tmp_path):
    fine = np.array([[1.0, 0, 0, -30.2], [0, 1, 0, -27.2], [0, 0, 1, -12.2], [0, 0, 0, 1]])
    x, y, _ = np.indices((62, 56, 25))
    nib.save(nib.Nifti1Image((y < 30).astype(np.uint8), fine), tmp_path / "mask.nii.gz")
    nib.save(nib.Nifti1Image(np.where(x < 29, 10, 30).astype(np.uint8), fine), tmp_path / "sides.nii.gz")
    (tmp_path / "sides.txt").write_text("10|L|left side|1\n30|R|right side|1\n")
    result = classify(files, mask=tmp_path / "mask.nii.gz", atlas=tmp_path / "sides.nii.gz")
    result.maps()["weights"].to_filename(tmp_path / "weights.nii.gz")

    written = nib.load(tmp_path / "weights.nii.gz")
    assert written.get_data_dtype() == np.float32
    expected = nilearn_image.resample_to_img(tmp_path / "mask.nii.gz", written, interpolation="nearest")
    np.testing.assert_array_equal(written.get_fdata() != 0, expected.get_fdata() != 0)
    assert NiftiMasker(expected, standardize=None).fit().transform(written).size == result.regions.n_voxels.sum()
    left = result.regions.set_index("region").loc["left side"]
    assert len(result.regions) == 2
    assert left.mean_pattern == pytest.approx(result.maps()["pattern"].get_fdata()[11:, :10].mean(), rel=1e-4)


def test_a_mask_elsewhere_is_refused(files, tmp_path):
    nib.save(
        nib.Nifti1Image(np.ones((4, 4, 4), np.uint8), nib.affines.from_matvec(np.eye(3), [500, 0, 0])),
        tmp_path / "far.nii",
    )
    with pytest.raises(mr.MindreadError, match=r"far\.nii is empty where the images lie"):
        classify(files, mask=tmp_path / "far.nii")


def test_the_report_says_which_side_of_analyze_files_was_taken_as_left(clean, tmp_path):
    data, table, reference = clean
    for values, name in zip(data, table.participant_id, strict=True):
        nib.save(nib.AnalyzeImage(values, np.diag([-3, 3, 4, 1])), tmp_path / f"{name}.img")
    result = classify(save(tmp_path, table), images="{participant_id}.*")
    assert "first axis runs from the person's right to their left" in " ".join(
        c.text for c in brain_report(result).checks
    )
    assert "first axis" not in " ".join(check.text for check in brain_report(reference).checks)
    assert nib.aff2axcodes(result.maps()["weights"].affine)[0] == "L"


def patch(path, at, form, *values):
    content = bytearray(path.read_bytes())
    struct.pack_into(form, content, at, *values)
    path.write_bytes(content)


@pytest.mark.parametrize(("kind", "at", "form"), [(nib.Nifti1Image, 108, "<f"), (nib.Nifti2Image, 168, "<q")])
def test_a_vox_offset_of_0_means_right_after_the_header(clean, files, kind, at, form):
    path = files.parent / "sub-3.nii"
    nib.save(kind(clean[0][2], AFFINE), path)
    patch(path, at, form, 0)
    assert_same(classify(files), clean)
    assert_same(classify(files, images=[nib.load(files.parent / name) for name in clean[1].image]), clean)
    path.write_bytes(path.read_bytes() + bytes(16))  # so the voxels could begin in either of two places
    with pytest.raises(mr.MindreadError, match=r"sub-3\.nii .* more data than its header"):
        classify(files)


@pytest.mark.parametrize(("unit", "per_mm"), [("meter", 1e-3), ("micron", 1e3)])
def test_other_units_of_length_become_millimetres(clean, files, unit, per_mm):
    def rewrite(scale):
        for values, name in zip(clean[0][2:], clean[1].image[2:], strict=True):
            image = nib.Nifti1Image(values, np.diag([scale] * 3 + [1]) @ AFFINE)
            image.header.set_xyzt_units(unit, "sec")
            nib.save(image, files.parent / name)

    rewrite(per_mm)
    assert_same(classify(files), clean)
    rewrite(1)
    with pytest.raises(mr.MindreadError, match=r"sub-3\.nii .* xyzt_units"):
        classify(files)


def test_a_header_that_accounts_for_half_of_the_data_is_refused(files):
    patch(files.parent / "sub-5.nii", 70, "<2h", 4, 16)  # 16-bit integers, where the file has floats
    with pytest.raises(mr.MindreadError, match=r"sub-5\.nii .* more data than its header"):
        classify(files)


def test_formats_that_are_not_listed_are_refused(tmp_path):
    with netcdf_file(tmp_path / "series.mnc", "w") as file:
        axes = {"time": 3, "zspace": 4, "yspace": 5, "xspace": 6}
        for name, length in axes.items():
            file.createDimension(name, length)
            file.createVariable(name, "i", ()).spacing = b"regular__"
        file.createVariable("image", "f", tuple(axes))[:] = 1
        for name in ("image-min", "image-max"):
            file.createVariable(name, "d", ())
    assert nib.load(tmp_path / "series.mnc").shape == (3, 4, 5, 6)
    table = save(tmp_path, pd.DataFrame({"group": ["control", "patient"] * 3, "run": range(6)}))
    with pytest.raises(mr.MindreadError, match=r"series\.mnc is in a format that is not read \(Minc1\)"):
        classify(table, images="series.mnc", groups="run")


@pytest.mark.parametrize("name", ["one.nii", "one.nii.gz", "one.img"])
@pytest.mark.parametrize("volumes_read", [0, 1])
def test_an_image_that_changes_while_it_is_read_is_refused(clean, tmp_path, name, volumes_read):
    path, series = tmp_path / name, np.moveaxis(clean[0][:2], 0, -1)
    nib.save(nib.Nifti1Image(series, AFFINE), path)
    os.utime(path, (0, 0))
    volumes = open_image(path).read()
    list(islice(volumes, volumes_read))
    nib.save(nib.Nifti1Image(-series, AFFINE), path)
    with pytest.raises(mr.MindreadError, match="changed while it was being read"):
        list(volumes)


@pytest.mark.parametrize("levels", [(0, 1), (0, 255), (np.nan, 1), (1e-8, 0.99999)])
def test_a_mask_may_have_any_one_value_inside(files, levels):
    inside = np.indices(SHAPE)[0] >= 10
    result = classify(files, mask=nib.Nifti1Image(np.array(levels, np.float32)[inside * 1], AFFINE))
    np.testing.assert_array_equal(result.maps()["weights"].get_fdata() != 0, inside)


@pytest.mark.parametrize("levels", [(0, 0.02, 1), (0, 1, 2), (1, 1, 2), (-1, 0, 1), (-1, 0, 0)])
def test_a_mask_of_probabilities_regions_or_signs_is_refused(files, levels):
    nib.save(nib.Nifti1Image(np.float32(levels)[np.indices(SHAPE)[0] % 3], AFFINE), files.parent / "gm.nii")
    with pytest.raises(mr.MindreadError, match=r"gm\.nii is not a mask.*Threshold"):
        classify(files, mask=files.parent / "gm.nii")


def in_memory(data):
    return [nib.Nifti1Image(values, AFFINE) for values in data]


LISTS = {
    "paths": lambda paths, data: paths,
    "array": lambda paths, data: np.array(list(map(str, paths))),
    "from the table's folder": lambda paths, data: [path.name for path in paths],
    "loaded": lambda paths, data: map(nib.load, paths),
    "in memory": lambda paths, data: in_memory(data),
    "nested and mixed": lambda paths, data: [[*paths[:9], *in_memory(data[9:])]],
}


@pytest.mark.parametrize("form", LISTS)
def test_a_list_with_an_image_for_each_row(clean, files, form, tmp_path):
    paths = [files.parent / name for name in clean[1].image]
    result = classify(files, images=LISTS[form](paths, clean[0]))
    assert_same(result, clean)
    assert result.explain("sub-2").latent_mean == pytest.approx(clean[2].explain("sub-2").latent_mean)
    found = result.predict(files, images=LISTS[form](paths, clean[0])).predictions
    np.testing.assert_allclose(found.probability, clean[2].predict(files).predictions.probability, atol=1e-6)
    result.save(tmp_path / "model.nc")
    assert b"sub-" not in (tmp_path / "model.nc").read_bytes()
    with pytest.raises(mr.MindreadError, match="trained on a list of images"):
        result.predict(files)


def test_a_list_keeps_its_rows_when_some_are_left_out(clean, files):
    data, table, _ = clean
    expected = classify(files, where=["age>25", "participant_id!=sub-4"])
    with pytest.warns(mr.MindreadWarning, match="sub-4"):
        result = classify(table, images=[*in_memory(data[:3]), None, *in_memory(data[4:])], where="age>25")
    assert result.left_out["no image"] == 1
    pd.testing.assert_frame_equal(result.predictions, expected.predictions)
    one = result.predict(table[:1], images=in_memory(data[:1])).predictions
    assert one.probability[0] == pytest.approx(expected.predict(files).predictions.probability[0])


def test_4d_images_give_their_volumes_to_the_rows_or_are_modalities(clean, tmp_path):
    data, table, _ = clean

    def series(values):
        return nib.Nifti1Image(np.moveaxis(values, 0, -1), AFFINE)

    for images in (series(data), [series(data[:10]), series(data[10:])]):
        result = classify(table, images=images, groups="participant_id")
        np.testing.assert_allclose(result.values[0]["weights"], clean[2].values[0]["weights"], atol=1e-6)
    nib.save(series(data), tmp_path / "gm.nii")
    nib.save(series(data**2), tmp_path / "wm.nii")
    result = classify(save(tmp_path, table), images=["gm.nii", "wm.nii"], groups="participant_id")
    assert [modality.name for modality in result.modalities] == ["gm", "wm"]


def test_a_list_that_does_not_follow_the_table_is_aligned_or_refused(clean, files):
    data, table, _ = clean
    paths = [files.parent / name for name in table.image]
    assert_same(classify(table, images=pd.Series(paths)[::-1]), clean)
    for images, message in [
        (sorted(paths), r'Row 2 is of "sub-2", but .*sub-10\.nii, is named after "sub-10"'),
        ([nib.load(path) for path in sorted(paths)], "Row 2 is of"),
        (paths[1:], "holds 23 images, but the DataFrame has 24 rows"),
        (pd.Series(paths, range(1, 25)), "different indexes"),
        (data, "of type ndarray"),
        (set(paths), "of type set"),
    ]:
        with pytest.raises(mr.MindreadError, match=message):
            classify(table, images=images)


def gifti(values):
    meta = nib.gifti.GiftiMetaData({"AnatomicalStructurePrimary": "CortexLeft"})
    return nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(values)], meta=meta)


def cifti(values):
    surface = nib.cifti2.BrainModelAxis.from_surface(np.arange(len(values) - 8) * 2, 9000, "CortexLeft")
    deep = nib.cifti2.BrainModelAxis.from_mask(np.ones((2, 2, 2)), "ThalamusLeft", np.eye(4))
    return nib.Cifti2Image(values[None], (nib.cifti2.ScalarAxis(["thickness"]), surface + deep))


@pytest.mark.parametrize(("make", "suffix"), [(gifti, ".func.gii"), (cifti, ".dscalar.nii")])
def test_surfaces_give_maps_in_their_own_format(clean, tmp_path, make, suffix):
    data, table, reference = clean
    for values, name in zip(data, table.participant_id, strict=True):
        nib.save(make(values.ravel("F")), tmp_path / f"{name}{suffix}")
    result = classify(save(tmp_path, table), images="{participant_id}" + suffix)
    (tmp_path / "out").mkdir()
    write_brain(result, tmp_path / "out")

    written, source = nib.load(tmp_path / f"out/pattern{suffix}"), make(data[0].ravel())
    values = written.agg_data() if make is gifti else written.get_fdata()[0]
    np.testing.assert_allclose(values.reshape(SHAPE, order="F"), reference.maps()["pattern"].get_fdata(), atol=1e-5)
    assert values.reshape(SHAPE, order="F")[SPOT].mean() < -0.5
    assert written.meta == source.meta if make is gifti else written.header.get_axis(1) == source.header.get_axis(1)
    again = mr.load(tmp_path / "out").predict(tmp_path / "participants.tsv").predictions
    assert list(again.predicted) == list(table.group)
