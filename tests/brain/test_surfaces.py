"""Surfaces as labs save them. A patch is planted at a known place on the left of a small fsaverage."""

from importlib.util import find_spec

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from brain import cohorts
from brain.cohorts import save
from nilearn.datasets import load_fsaverage
from typer.testing import CliRunner

import mindread as mr
from mindread.brain.findings import stored
from mindread.brain.images.atlas import read_atlas
from mindread.brain.images.modality import Modality
from mindread.brain.images.reading import open_image, read_mask
from mindread.brain.spaces import restore_space
from mindread.brain.spaces.mesh import LEFT, RIGHT, side_in, standard_mesh
from mindread.cli.main import app
from mindread.report.brain import text as brain_text
from mindread.report.brain.report import write_brain

N, COUNT, CENTRE = 20, 642, np.array([-50, -20, 40])
MESHES = {"lh": standard_mesh("fsaverage", LEFT, COUNT), "rh": standard_mesh("fsaverage", RIGHT, COUNT)}
PATCH = np.linalg.norm(MESHES["lh"].points - CENTRE, axis=1) < 22
DATA = {side: np.random.default_rng(at).normal(3, 0.2, (N, COUNT)).astype("f4") for at, side in enumerate(MESHES)}
DATA["lh"][1::2, PATCH] -= 1
TABLE = pd.DataFrame({"participant_id": [f"sub-{n}" for n in range(N)], "group": ["control", "patient"] * (N // 2)})
Array = nib.gifti.GiftiDataArray


def classify(folder, images, **options):
    options = {"label": "group", "positive": "patient", "cv": 2, "repeats": 1, "n_jobs": 1} | options
    return mr.classify(save(folder, TABLE), images=images, **options)


def mgh(values, path, shape=(-1, 1, 1)):
    nib.save(nib.MGHImage(values.reshape(shape, order="F"), np.eye(4)), path)


def curv(values, path):
    nib.freesurfer.write_morph_data(path, values)


def on_the_array(values, path):
    nib.save(nib.GiftiImage(darrays=[Array(values, meta={"AnatomicalStructurePrimary": LEFT})]), path)


def sparse(values, path):
    order = np.random.default_rng(int(values[0] * 1e6)).permutation(COUNT).astype(np.int32)
    nib.save(nib.GiftiImage(darrays=[Array(order, "node index"), Array(values[order])]), path)


def with_mesh(values, points, faces):
    return nib.GiftiImage(darrays=[Array(faces.astype("i4"), "triangle"), Array(points, "pointset"), Array(values)])


def write(folder, writer, name, side="lh"):
    for person, values in zip(TABLE.participant_id, DATA[side], strict=True):
        (folder / person).mkdir(exist_ok=True)
        writer(values, folder / person / name)
    return "{participant_id}/" + name


def assert_finds_the_patch(result):
    peak = result.clusters.iloc[0]
    assert (peak.structure, peak.n_voxels) == ("left cortex", PATCH.sum())
    assert PATCH[peak.vertex]
    np.testing.assert_allclose(peak[["x", "y", "z"]].astype(float), MESHES["lh"].points[peak.vertex], atol=1e-3)


@pytest.mark.parametrize(
    ("writer", "name"),
    [(mgh, "lh.thickness.mgh"), (curv, "lh.thickness"), (on_the_array, "a.func.gii"), (sparse, "a_hemi-L.func.gii")],
)
def test_each_format_finds_the_patch_on_the_left(tmp_path, writer, name):
    result = classify(tmp_path, write(tmp_path, writer, name), permutations=19)
    assert_finds_the_patch(result)
    assert "in the left cortex at −" in brain_text.answer(result)[-1]
    result.maps()["pattern"].to_filename(path := tmp_path / f"lh.pattern{result.modalities[0].suffix}")
    file = open_image(path)
    (pattern,) = file.read()
    assert set(file.space.patches[0].vertices[pattern < -0.3]) == set(np.flatnonzero(PATCH))


@pytest.mark.parametrize(
    ("shape", "name"), [((1707, 1, 6), "lh.a.mgh"), ((27307, 1, 6), "lh.a.nii"), ((42, 47, 83), "lh.a.mgz")]
)
def test_a_folded_overlay_is_a_row_of_vertices(tmp_path, shape, name):
    values = np.arange(np.prod(shape), dtype="f4")
    mgh(values, tmp_path / name, shape)
    file = open_image(tmp_path / name)
    np.testing.assert_array_equal(next(file.read()), values)
    places = file.space.places(np.array([5, len(values) - 1]))
    np.testing.assert_allclose(
        places.iloc[0, :3].astype(float), load_fsaverage().white_matter.parts["left"].coordinates[5]
    )
    assert np.isnan(places.x[1]) == (len(values) > 10242)


def test_no_side_or_place_is_invented(tmp_path):
    images = write(tmp_path, mgh, "thickness.mgh")
    result = classify(tmp_path, images, permutations=19)
    assert result.clusters.empty
    assert not any(word in brain_text.answer(result)[-1] for word in ("left", "right", "mm"))
    nib.freesurfer.write_geometry(tmp_path / "lh.inflated", MESHES["lh"].points, MESHES["lh"].faces)
    classify(tmp_path, images, permutations=19, mesh=tmp_path / "lh.inflated").save(tmp_path / "model.nc")
    result = mr.load(tmp_path / "model.nc")
    assert "x" not in result.clusters
    assert "in the left cortex at vertex" in brain_text.answer(result)[-1]
    with pytest.raises(mr.MindreadError, match="mesh of none"):
        classify(tmp_path, write(tmp_path, mgh, "rh.thickness.mgh"), mesh=tmp_path / "lh.inflated")
    assert [side_in(name) for name in ("ralh.mgh", "tap_left.gii", "s.R.thickness.gii", "lh_rh.mgh")] == [
        "",
        "",
        RIGHT,
        "",
    ]


def test_both_hemispheres_are_one_modality_however_they_are_given(tmp_path):
    sides = [write(tmp_path, mgh, f"{side}.thickness.mgh", side) for side in ("rh", "lh")]
    labels = {"lh": np.where(PATCH, 1, 2), "rh": np.arange(COUNT) % 3}
    for side, mesh in MESHES.items():
        colours = np.array([[25, 5, 25, 0], [1, 2, 3, 0], [4, 5, 6, 0]])
        nib.freesurfer.write_annot(tmp_path / f"{side}.a.annot", labels[side], colours, ["unknown", "spot", "rest"])
        mgh(DATA[side].T, tmp_path / f"{side}.stack.mgh", (COUNT, 1, 1, N))
        assert len(mesh.faces) == 2 * COUNT - 4
    result = classify(tmp_path, sides, permutations=19, atlas=[tmp_path / "rh.a.annot", tmp_path / "lh.a.annot"])
    assert [(m.name, len(m.positions)) for m in result.modalities] == [("thickness", 2 * COUNT)]
    assert_finds_the_patch(result)
    assert result.clusters.region[0] == "left spot"
    assert set(result.regions.region) == {"left spot", "left rest", "right spot", "right rest", "outside the atlas"}
    assert result.maps("lh_thickness")["pattern"].get_fdata()[PATCH].max() < -0.3

    points, faces = (
        np.vstack(parts)
        for parts in zip(*((m.points, m.faces + COUNT * at) for at, m in enumerate(MESHES.values())), strict=True)
    )
    for person, *halves in zip(TABLE.participant_id, *DATA.values(), strict=True):
        nib.save(with_mesh(np.concatenate(halves), points, faces), tmp_path / person / "s12.mesh.thickness.gii")
    cat12 = classify(tmp_path, "{participant_id}/s12.mesh.thickness.gii", permutations=19)
    assert_finds_the_patch(cat12)
    flat = mr.cross_validate(np.hstack(list(DATA.values())), TABLE.group, cv=2, repeats=1)
    for other in (
        result,
        cat12,
        classify(tmp_path, "{participant_id}/?h.thickness.mgh"),
        classify(tmp_path, ["lh.stack.mgh", "rh.stack.mgh"]),
    ):
        np.testing.assert_allclose(other.predictions.probability, flat.predictions.probability, atol=1e-4)

    (out := tmp_path / "out").mkdir()
    write_brain(result, out)
    assert nib.load(out / "pattern_rh_thickness.mgh").get_fdata().min() > -0.3
    arguments = ["predict", out, tmp_path / "participants.tsv", "--out", tmp_path / "new.tsv", "--explain", "sub-1"]
    assert CliRunner().invoke(app, list(map(str, arguments))).exit_code == 0
    total = sum(nib.load(tmp_path / f"new_explain_{side}_thickness.mgh").get_fdata().sum() for side in MESHES)
    assert total == pytest.approx(pd.read_table(tmp_path / "new.tsv").latent_mean[1], rel=1e-3)


def test_a_label_is_a_mask_and_a_missing_hemisphere_is_a_missing_image(tmp_path):
    sides = [write(tmp_path, curv, f"{side}.thickness", side) for side in MESHES]
    rows = "".join(f"{vertex} 0 0 0 0\n" for vertex in np.flatnonzero(PATCH))
    (tmp_path / "lh.spot.label").write_text(f"#!ascii label\n{PATCH.sum()}\n{rows}")
    (tmp_path / "sub-3/rh.thickness").unlink()
    with pytest.warns(mr.MindreadWarning, match="sub-3"):
        result = classify(tmp_path, sides, mask=tmp_path / "lh.spot.label", kernel="rbf")
    assert result.n_samples == N - 1
    np.testing.assert_array_equal(result.modalities[0].positions, np.flatnonzero(PATCH))
    (cut := tmp_path / "sub-1/lh.thickness").write_bytes(cut.read_bytes()[:-40])
    with pytest.raises(mr.MindreadError, match=r"sub-1.lh\.thickness .* cut short"):
        classify(tmp_path, sides[0])


def test_cifti_is_matched_by_structure_and_vertex(tmp_path):
    axis = nib.cifti2.BrainModelAxis
    cortex = axis.from_surface(np.arange(0, 900, 3), 32492, LEFT) + axis.from_surface(np.arange(200), 32492, RIGHT)
    models = cortex + axis.from_mask(np.ones((2, 2, 2)), "ThalamusLeft", np.eye(4))
    for name, scale in (("a", 1), ("b", 2)):
        image = nib.Cifti2Image(scale * np.arange(508, dtype="f4")[None], (nib.cifti2.ScalarAxis([name]), models))
        image.nifti_header.set_intent("ConnDenseScalar")
        nib.save(image, tmp_path / f"{name}.dscalar.nii")
        file = open_image(tmp_path / f"{name}.dscalar.nii")
        np.testing.assert_array_equal(next(file.read()), scale * np.arange(508))
    whole = axis.from_surface(np.arange(1000), 32492, RIGHT) + axis.from_surface(np.arange(1000), 32492, LEFT)
    numbers = np.r_[np.full(1000, 2), np.arange(1000) < 30].astype("f4")[None]
    table = nib.cifti2.LabelAxis(["a"], [{n: (name, (0, 0, 0, 1)) for n, name in enumerate(["???", "L_V1", "R_V1"])}])
    atlas = read_atlas(nib.Cifti2Image(numbers, (table, whole)), file.space)
    assert atlas.numbers.tolist() == [1] * 10 + [0] * 290 + [2] * 200 + [0] * 8
    assert atlas.name(1) == "L_V1"
    mask = nib.Cifti2Image((numbers == 1).astype("f4"), (nib.cifti2.ScalarAxis([""]), whole))
    assert read_mask(mask, file.space).tolist() == list(range(10))
    places = file.space.places(np.array([100, 400, 507]))
    assert list(places.structure) == ["left cortex", "right cortex", "left thalamus"]
    assert list(places.iloc[2, :3]) == [1, 1, 1]


def test_a_cifti_series_of_scaled_integers_is_read_as_nibabel_reads_it(tmp_path):
    axes = nib.cifti2.SeriesAxis(0, 1, N), nib.cifti2.BrainModelAxis.from_surface(np.arange(COUNT), 32492, LEFT)
    nib.Cifti2Image(DATA["lh"], axes).to_filename(path := tmp_path / "a.dtseries.nii", dtype=np.int16)
    file = open_image(path)
    assert file.stream
    np.testing.assert_allclose(list(map(file.scaled, file.read())), nib.load(path).get_fdata(), rtol=1e-6)


def fs_lr_study(folder):
    return classify(folder, write(folder, as_cifti, "a.dscalar.nii"), permutations=19)


def test_cifti_is_drawn_on_fs_lr(tmp_path):
    if find_spec("brainspace") is None:
        pytest.skip("The extra fslr is not installed")
    result = fs_lr_study(tmp_path)
    assert (result.clusters.x < 0).all()
    assert result.clusters.n_voxels[result.clusters.test == "pattern_p"].sum() == PATCH.sum()
    assert [axes.get_xlabel() for axes in mr.plot_surface(result).axes[:2]] == ["left lateral", "left medial"]


def test_without_fs_lr_the_report_says_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setattr("mindread.brain.spaces.mesh.find_spec", lambda name: None)
    monkeypatch.setattr("mindread.brain.spaces.cortex.standard_mesh", standard_mesh.__wrapped__)
    result = fs_lr_study(tmp_path)
    assert result.clusters.empty
    assert "cluster_p" not in result.maps()
    assert any("mindread[fslr]" in panel.caption for panel in mr.brain_report(result).figures)


def test_the_viewer_moves_through_a_volume(tmp_path, open_page):
    result = mr.classify(
        cohorts.write(tmp_path, *cohorts.draw()), images="image", label="group", positive="patient", cv=2, repeats=1
    )
    mr.brain_report(result).save(tmp_path / "report.html")
    page, pattern = open_page(tmp_path / "report.html"), result.maps()["pattern"].get_fdata()
    page.wait_for_selector("output:not(:empty)")
    for axis, voxel in zip("xyz", (4, 4, 2), strict=True):  # the file's x runs the other way
        page.get_by_label(axis, exact=True).fill(str(voxel))
    place, value = page.locator("output").inner_text().replace("−", "-").split(" mm: ")
    assert place == "-15, -13, -2"
    assert float(value) == pytest.approx(pattern[15, 4, 2], abs=0.06)


def as_text(values, path):
    matrix = np.resize(values, (10, 10))
    np.savetxt(path, matrix + matrix.T, delimiter=",")


def as_cifti(values, path):
    models = nib.cifti2.BrainModelAxis.from_surface(np.arange(len(values)), 32492, LEFT)
    image = nib.Cifti2Image(values[None], (nib.cifti2.ScalarAxis([""]), models))
    image.nifti_header.set_intent("ConnDenseScalar")
    nib.save(image, path)


@pytest.mark.parametrize(
    ("writer", "name"),
    [(mgh, "lh.a.mgh"), (curv, "lh.a"), (on_the_array, "a.gii"), (as_cifti, "a.dscalar.nii"), (as_text, "a.csv")],
)
def test_untidy_files_are_refused_by_name(tmp_path, writer, name):
    images, path = write(tmp_path, writer, name), tmp_path / "sub-7" / name
    whole = path.read_bytes()
    faults = {
        "cannot be read": lambda: path.write_bytes(whole[: len(whole) * 2 // 3]),
        "is empty": lambda: writer(np.zeros(COUNT, "f4"), path),
        "same image": lambda: writer(DATA["lh"][2], path),
        "another grid": lambda: (
            np.savetxt(path, 1 - np.eye(8)) if writer is as_text else writer(DATA["lh"][7, 9:], path)
        ),
    }
    for words, spoil in faults.items():
        spoil()
        with pytest.raises(mr.MindreadError, match=rf"sub-7.*{words}"):
            classify(tmp_path, images)


def test_a_fine_fsaverage_is_drawn_on_its_first_vertices(tmp_path):
    values = np.random.default_rng(0).normal(3, 0.2, (N, 40962)).astype("f4")
    values[1::2, :COUNT][:, PATCH] -= 3
    mgh(values.T, tmp_path / "lh.stack.mgh", (6827, 1, 6, N))
    result = classify(tmp_path, "lh.stack.mgh", permutations=19)
    assert PATCH[result.clusters.vertex[0]]
    assert "cluster_p" not in result.maps()
    assert any("first 10,242 vertices" in check.text for check in mr.brain_report(result).checks)
    with pytest.raises(mr.MindreadError, match="--mesh"):
        classify(tmp_path, "lh.stack.mgh", smoothing=5)


def test_an_overlay_that_was_saved_as_a_volume_loses_its_millimetres():
    space = restore_space({"kind": "volume", "shape": [163842, 1, 1], "affine": np.eye(4).tolist(), "space": 2})
    saved = {"x": [72588.0], "y": [0.0], "z": [0.0], "n_voxels": [40], "pattern": [-1.0], "p": [0.01]}
    table = stored._clusters(saved, [Modality("thickness", "", np.arange(5), space)])
    assert list(table.dropna(axis=1)) == ["n_voxels", "pattern", "p"]
