"""Threshold-free cluster enhancement, against nilearn and against its definition."""

import numpy as np
import pytest
from brain.cohorts import draw, write
from nilearn.mass_univariate._utils import calculate_tfce
from scipy import ndimage

import mindread as mr
from mindread.brain.maps import cluster_inference
from mindread.brain.maps.enhancement import enhance
from mindread.brain.maps.regions import _by_cluster
from mindread.brain.spaces import Edges, Surface, Volume
from mindread.report.brain import text as brain_text


def test_a_volume_agrees_with_nilearn():
    rng = np.random.default_rng(0)
    statistic = ndimage.gaussian_filter(rng.normal(size=(12, 9, 7)), 1) * (rng.random((12, 9, 7)) > 0.2)
    positions = np.flatnonzero(statistic.ravel("F"))
    ours = enhance(statistic.ravel("F")[positions], Volume(statistic.shape, (), 0).graph(positions), 0.5)
    theirs = calculate_tfce(statistic[..., None], ndimage.generate_binary_structure(3, 1)).ravel("F")[positions]
    np.testing.assert_allclose(ours, np.abs(theirs) * np.abs(statistic).max() / 100, atol=1e-12)


@pytest.mark.parametrize("space", [Edges(9), Edges(6, directed=True), Surface.of_overlay((642, 1, 1), "lh.mgh")])
def test_edges_and_meshes_follow_the_definition(space):
    statistic, positions = np.random.default_rng(1).normal(size=space.size), np.arange(space.size)
    expected, step = np.zeros(space.size), np.abs(statistic).max() / 100
    for height in step * np.arange(1, 101):
        for above in (statistic >= height - 1e-12, -statistic >= height - 1e-12):
            clusters = space.components(positions[above])
            expected[above] += np.bincount(clusters)[clusters] ** space.extent_power * height**2 * step
    np.testing.assert_allclose(enhance(statistic, space.graph(positions), space.extent_power), expected, atol=1e-10)


def test_edges_touch_through_their_regions():
    assert Edges(5).components(np.array([0, 4, 9])).tolist() == [0, 0, 1]  # 0–1, 1–2 and 3–4


def test_a_faint_wide_effect_is_found_in_batches_of_any_size(tmp_path, monkeypatch):
    data, table = draw(40, effect=0)
    data[1::2, 2:14, 3:15] -= 0.45
    options = {"images": "image", "label": "group", "positive": "patient", "cv": 2, "repeats": 1, "permutations": 19}
    result = mr.classify(path := write(tmp_path, data, table), **options)
    single, clustered = (result.maps()[name].get_fdata() <= 0.05 for name in ("pattern_p", "cluster_p"))
    assert clustered[2:14, 3:15].sum() > 10 * single.sum() + 100
    assert clustered[2:14, 3:15].sum() > 0.9 * clustered.sum()
    assert "lower" in brain_text.answer(result)[-1]
    monkeypatch.setattr(cluster_inference, "_MOST_BYTES", 30_000)
    np.testing.assert_array_equal(mr.classify(path, **options).values[0]["cluster_p"], result.values[0]["cluster_p"])


def test_of_clusters_of_one_size_the_surest_is_first():
    space = Volume((9, 1, 1), tuple(map(tuple, np.eye(4))), 1)
    maps = {
        "pattern": np.array([9.0, 0, -1, 0, -2, 0, 1, 1, 0]),
        "pattern_p": np.array([0.04, 1, 0.01, 1, 0.01, 1, 0.05, 0.05, 1]),
    }
    assert _by_cluster(space, np.arange(9), maps, None).x.tolist() == [6, 4, 2, 0]


def test_a_wide_cluster_is_listed_even_if_one_of_its_points_stands_out_alone():
    space, is_wide = Volume((9, 1, 1), tuple(map(tuple, np.eye(4))), 1), np.array([1, 1, 1, 1, 1, 0, 1, 1, 1], bool)
    is_strong = np.array([0, 0, 1, 0, 0, 0, 1, 1, 0], bool)
    maps = {"pattern": 1.0 + is_strong, "pattern_p": 1.0 - is_strong, "cluster_p": 1.0 - is_wide}
    table = _by_cluster(space, np.arange(9), maps, None)
    assert list(zip(table.test, table.n_voxels, strict=True)) == [("pattern_p", 2), ("pattern_p", 1), ("cluster_p", 5)]
