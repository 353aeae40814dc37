"""Connectomes as labs save them."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from brain.cohorts import save
from scipy.io import savemat

import mindread as mr
from mindread.brain.images.reading import open_image
from mindread.report.brain.report import write_brain

NAMES = [f"{network}_{n}" for n in range(1, 5) for network in ("Visual", "Motor", "Default")]
UPPER = np.triu_indices(len(NAMES), 1)
TABLE = pd.DataFrame({"participant_id": [f"sub-{n}" for n in range(24)], "group": ["control", "patient"] * 12})
SERIES = np.random.default_rng(0).normal(size=(24, 80, len(NAMES)))
SERIES[1::2, :, 3] += 1.5 * SERIES[1::2, :, 1]
R = np.array([np.corrcoef(series.T) for series in SERIES])
with np.errstate(divide="ignore"):
    Z = np.arctanh(R)


def classify(folder, images, **options):
    options = {"label": "group", "positive": "patient", "cv": 3, "repeats": 1, "n_jobs": 1} | options
    return mr.classify(save(folder, TABLE), images=images, **options)


def cifti(values, path):
    voxels = [nib.cifti2.BrainModelAxis.from_surface([at], 20, "CortexLeft") for at in range(len(NAMES))]
    parcels = nib.cifti2.ParcelsAxis.from_brain_models(list(zip(NAMES, voxels, strict=True)))
    rows = parcels if len(values) == len(NAMES) else nib.cifti2.SeriesAxis(0, 1, len(values))
    nib.save(nib.Cifti2Image(values, (rows, parcels)), path)


WRITERS = {
    "bare.txt": (False, lambda path: np.savetxt(path, Z[0])),
    "upper.csv": (False, lambda path: np.savetxt(path, np.triu(Z[0], 1), delimiter=",")),
    "lower.npy": (False, lambda path: np.save(path, np.tril(Z[0]))),
    "numbered.csv": (True, lambda path: pd.DataFrame(Z[0]).to_csv(path)),
    "named.tsv": (True, lambda path: pd.DataFrame(Z[0], NAMES, NAMES).to_csv(path, sep="\t")),
    "german.csv": (True, lambda path: pd.DataFrame(Z[0], NAMES, NAMES).to_csv(path, sep=";", decimal=",")),
    "conn.mat": (True, lambda path: savemat(path, {"Z": Z[0], "names": np.array(NAMES, object), "DOF": 3})),
    "a.pconn.nii": (True, lambda path: cifti(Z[0], path)),
    "a.ptseries.nii": (True, lambda path: cifti(SERIES[0], path)),
    "abide.1D": (
        True,
        lambda path: np.savetxt(path, SERIES[0], delimiter="\t", comments="", header="\t".join(f"#{n}" for n in NAMES)),
    ),
    "series.npy": (False, lambda path: np.save(path, SERIES[0])),
    "by_row.csv": (True, lambda path: pd.DataFrame(SERIES[0].T, NAMES).to_csv(path, header=False)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_same_edges(tmp_path, name):
    is_named, writer = WRITERS[name]
    writer(tmp_path / name)
    file = open_image(tmp_path / name)
    np.testing.assert_allclose(next(file.read()), Z[0][UPPER], atol=1e-6)
    assert bool(file.space.stated) == is_named
    assert file.space.names == NAMES or not is_named or name == "numbered.csv"


@pytest.mark.parametrize(
    ("values", "reason"), [(SERIES[0].T, "time points"), (SERIES[0, :12], "could be"), (Z[0, 0], "neither")]
)
def test_what_is_ambiguous_is_refused(tmp_path, values, reason):
    np.save(tmp_path / "a.npy", values)
    with pytest.raises(mr.MindreadError, match=rf"a\.npy .*{reason}"):
        open_image(tmp_path / "a.npy")


def test_a_directed_matrix_keeps_both_directions(tmp_path):
    matrix = SERIES[0, :12] * (1 - np.eye(12))
    np.save(tmp_path / "a.npy", matrix)
    file = open_image(tmp_path / "a.npy")
    np.testing.assert_array_equal(file.space.matrix(next(file.read()), 0), matrix)


def test_maps_come_back_as_named_matrices(tmp_path):
    for at, person in enumerate(TABLE.participant_id):
        order = NAMES[::-1] if at == 5 else NAMES
        pd.DataFrame(Z[at], NAMES, NAMES).loc[order, order].to_csv(tmp_path / f"{person}.csv")
    result = classify(tmp_path, "{participant_id}.csv", permutations=19)
    flat = mr.cross_validate(Z[:, *UPPER], TABLE.group, cv=3, repeats=1)
    np.testing.assert_allclose(result.predictions.probability, flat.predictions.probability, atol=1e-5)
    assert result.maps()["pattern"].stack().idxmax() == ("Motor_1", "Visual_2")
    assert result.maps()["pattern_p"].loc["Motor_1", "Motor_1"] == 1
    assert list(result.edges().iloc[0, :4]) == ["Motor_1", "Visual_2", "Motor", "Visual"]
    assert result.regions.set_index("region").mean_pattern.idxmax() == "Visual with Motor"

    (out := tmp_path / "out").mkdir()
    write_brain(result, out)
    assert "between Motor_1 and Visual_2" in (out / "report.html").read_text()
    assert list(pd.read_table(out / "pattern.tsv", index_col=0).index) == NAMES
    assert len(pd.read_table(out / "edges.tsv")) == 66
    explained = mr.load(out).explain("sub-1", tmp_path / "participants.tsv")
    assert explained.maps[result.modalities[0].name].to_numpy().sum() == pytest.approx(
        explained.latent_mean[0], rel=1e-4
    )


def test_a_stack_takes_its_names_from_a_list(tmp_path):
    savemat(tmp_path / "all.mat", {"fc": np.moveaxis(R, 0, -1)})
    pd.DataFrame({"name": NAMES, "network": list("aabb") * 3}).to_csv(tmp_path / "regions.csv", index=False)
    result = classify(tmp_path, "all.mat", atlas=tmp_path / "regions.csv")
    assert list(result.edges().iloc[0, :4]) == ["Motor_1", "Visual_2", "a", "b"]
    (tmp_path / "short.txt").write_text("\n".join(NAMES[1:]))
    with pytest.raises(mr.MindreadError, match="11 regions"):
        classify(tmp_path, "all.mat", atlas=tmp_path / "short.txt")


def test_a_mask_of_edges_and_a_kernel_for_each_pair_of_networks(tmp_path):
    np.save(tmp_path / "all.npy", Z)
    np.savetxt(tmp_path / "mask.txt", (np.add.outer(range(12), range(12)) < 9) * (1 - np.eye(12)), "%d")
    (tmp_path / "names.txt").write_text("\n".join(NAMES))
    result = classify(tmp_path, "all.npy", mask=tmp_path / "mask.txt", atlas=tmp_path / "names.txt", by_region=True)
    assert len(result.edges()) == (UPPER[0] + UPPER[1] < 9).sum()
    assert result.regions.region[0] == "Visual with Motor"
