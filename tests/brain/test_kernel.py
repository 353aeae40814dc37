from unittest import mock

import nibabel as nib
import numpy as np
import pytest
from brain.cohorts import AFFINE, draw, flat, write
from hypothesis import given
from hypothesis import strategies as st

from mindread.brain.cohort.columns import Runs, find_images
from mindread.brain.cohort.paths import Pattern
from mindread.brain.cohort.people import read_people
from mindread.brain.images import inner_products
from mindread.brain.images.inner_products import gram
from mindread.brain.maps.projection import Coefficients, corrected_p, multiply


def tiles_of(path, threads=1, runs=None, keep=None):
    everyone = read_people(path, [], None, [])
    people = everyone if keep is None else everyone.keep(keep, "no label")
    images = find_images(people, Pattern("image"), Runs(runs, everyone) if runs else None)
    return images.tiles(np.arange(images.space.size), threads)


def centred_product(x):
    x = x - x.mean(axis=0)
    return x @ x.T


def lesions(n, shape, rng):
    data = np.zeros((n, *shape), np.uint8)
    for image in data:
        corner = rng.integers(0, shape)
        image[tuple(slice(start, start + rng.integers(1, 20)) for start in corner)] = 1
    return data


@given(st.tuples(*[st.integers(2, 40)] * 3), st.integers(0, 1000), st.sampled_from([1, 3]), st.integers(0, 6))
def test_sparse_images_of_any_shape_give_the_plain_product(tmp_path_factory, shape, seed, threads, many):
    data = lesions(6, shape, np.random.default_rng(seed))
    data[0, 0, 0, 0], data[1, 0, 0, 0] = 2, 3
    path = write(tmp_path_factory.mktemp("lesions"), data, draw(6)[1])
    with tiles_of(path, threads) as tiles, mock.patch.multiple(inner_products, _MANY_ROWS=many, _BAND=2):
        kernel = gram(tiles)
    np.testing.assert_allclose(kernel.matrix, centred_product(flat(data)), atol=1e-8)
    np.testing.assert_array_equal(kernel.mask, np.flatnonzero(np.ptp(flat(data), axis=0)))


def test_a_large_mean_costs_no_precision(tmp_path):
    data, table = draw(8)
    data = data.astype(float) + 1e7
    with tiles_of(write(tmp_path, data, table)) as tiles:
        np.testing.assert_allclose(gram(tiles).matrix, centred_product(flat(data)), atol=1e-5)


def test_threads_do_not_change_a_bit(tmp_path):
    path = write(tmp_path, *draw(8, shape=(40, 40, 20)))
    with tiles_of(path, 1) as one, tiles_of(path, 4) as four:
        np.testing.assert_array_equal(gram(one).matrix, gram(four).matrix)


def test_runs_are_standardised_with_their_unlabelled_volumes(tmp_path):
    data, table = draw(12)
    data[6:] = 5 * data[6:] + 100
    data[:6, 0, 0, 0] = 0.1  # constant in one run
    nib.save(nib.Nifti1Image(np.moveaxis(data, 0, -1), AFFINE), tmp_path / "bold.nii.gz")
    table.assign(image="bold.nii.gz", run=np.repeat([1, 2], 6)).to_csv(tmp_path / "t.csv", index=False)
    keep = np.arange(12) % 3 > 0
    runs = flat(data).reshape(2, 6, -1)
    spread = runs.std(axis=1, keepdims=True)
    expected = ((runs - runs.mean(axis=1, keepdims=True)) / np.where(spread > 1e-9, spread, 1)).reshape(12, -1)
    with tiles_of(tmp_path / "t.csv", runs="run", keep=keep) as tiles:
        np.testing.assert_allclose(gram(tiles).matrix, centred_product(expected[keep]), atol=1e-7)


@pytest.mark.parametrize("sparse", [True, False])
def test_maps_equal_their_definitions(tmp_path, sparse):
    rng, n = np.random.default_rng(0), 16
    data, table = draw(n)
    data = lesions(n, (40, 36, 20), rng) if sparse else data + np.float32(1000)
    design = np.column_stack([np.ones(n), table.age])
    residual = np.eye(n) - design @ np.linalg.pinv(design)
    weights, latent, folds = (np.tensordot(residual, rng.normal(size=(n, *shape)), 1) for shape in ([2], [2], [5, 2]))
    extra, labels = rng.normal(size=(n, 3)), rng.normal(size=(n, 301, 2))
    with tiles_of(write(tmp_path, data, table)) as tiles:
        mask = gram(tiles).mask
        found = multiply(tiles, mask, Coefficients(weights, latent, folds, labels, design, extra))

    x = flat(data)[:, mask]
    z = residual @ x / np.linalg.norm(residual @ x, axis=0)
    labels = np.tensordot(residual, labels, 1)
    correlations = np.tensordot(labels / np.linalg.norm(labels, axis=0), z, (0, 0))
    np.testing.assert_allclose(found.weights, weights.T @ x, atol=1e-5)
    np.testing.assert_allclose(found.extra, extra.T @ x, rtol=1e-5, atol=1e-5)
    for output in range(2):
        f = latent[:, output]
        covariances = [np.cov(voxel, f)[0, 1] for voxel in x.T[:50]]
        np.testing.assert_allclose(found.pattern[output, :50], covariances / f.std(ddof=1), atol=1e-5)
        signed = np.sign(f @ z) * correlations[0, output]
        np.testing.assert_allclose(found.correlation[output], signed, atol=1e-5)
        agree = np.sign(folds[:, :, output].T @ x) == np.sign(weights[:, output] @ x)
        np.testing.assert_allclose(found.stability[output], agree.mean(axis=0), atol=1e-6)
    np.testing.assert_allclose(found.null, np.abs(correlations[1:]).max(axis=(1, 2)), atol=1e-5)


def test_ties_count_against_a_voxel_and_the_least_p_passes_its_threshold():
    p = corrected_p(np.array([0.9, 0.5, 0.1], np.float32), np.array([0.5] + [0.2] * 18))
    np.testing.assert_allclose(p, [1 / 20, 2 / 20, 1], rtol=1e-6)
    assert float(p[0]) <= 0.05
