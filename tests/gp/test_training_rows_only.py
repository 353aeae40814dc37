"""Cleaning and recalibration, against doing them the long way."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr, ndtri

from mindread.decoding.modalities import Gram, prepare
from mindread.decoding.steps import steps_for
from mindread.gp.posterior import fit
from mindread.gp.projection import training_basis
from mindread.gp.recalibration import _probit_line, held_out_signal
from mindread.gp.stack import matrix_stack


@given(st.integers(0, 10**6), st.integers(0, 4), st.booleans())
def test_cleaning_is_a_regression_on_the_training_rows(seed, n_confounds, standardise):
    rng = np.random.default_rng(seed)
    X, rows = 100 + rng.normal(size=(25, 7)), rng.permutation(25)[:22]
    design, train = np.column_stack([np.ones(25), rng.normal(size=(25, n_confounds))]), rows[:17]
    residuals = (X - design @ np.linalg.lstsq(design[train], X[train])[0])[rows]
    basis = training_basis(design, train)

    table = prepare(X, steps_for(standardise), rows, 17, basis[rows])
    scales = table.learned.get("scales", 1)
    assert scales == pytest.approx(X[train].std(0) if standardise else 1)
    assert table.values == pytest.approx(residuals / scales, abs=1e-10)

    gram = prepare(Gram(X @ X.T), steps_for(standardise), rows, 17, basis[rows])
    assert gram.values == pytest.approx(residuals @ residuals[:17].T, abs=1e-8)
    assert gram.lengths == pytest.approx(np.square(residuals).sum(1), abs=1e-8)


def test_rounding_error_is_not_left_to_be_scaled_up():
    age, rows = np.random.default_rng(0).normal(size=20), np.arange(20)
    X, basis = np.column_stack([0.1 + 0 * age, 0.3 * age + 7]), training_basis(np.column_stack([age**0, age]), rows)
    for modality in (X, Gram(X @ X.T)):
        assert not prepare(modality, steps_for(True), rows, 20, basis).values.any()


@pytest.mark.parametrize("group_size", [1, 3])
def test_held_out_signal_is_that_of_a_refit_without_the_groups_sites(group_size):
    rng, m = np.random.default_rng(1), 30
    signs, groups = np.resize([1.0, -1.0, -1.0, 1.0, -1.0], m), rng.permutation(m) // group_size
    basis = training_basis(np.column_stack([np.ones(m), rng.normal(size=m)]), np.arange(m))
    raw = rng.normal(size=(m, 25)) + 0.4 * signs[:, None]
    X = raw - basis @ basis.T @ raw
    stack = matrix_stack((X @ X.T)[None], np.square(X).sum(1)[None])
    p = fit(stack, signs, True)
    found = held_out_signal(stack, p.logs, p.inverse, p.alpha, basis, groups, np.argsort(groups))

    site_means, both = np.linalg.solve(p.inverse, p.alpha), np.hstack([raw, basis])
    penalty = np.diag([1 / p.signal_variances[0]] * 25 + [0, 0])
    for i in range(m):
        weighted = both.T * p.site_precision * (groups != groups[i])
        weights = np.linalg.solve(weighted @ both + penalty, weighted @ site_means)
        assert found[i] == pytest.approx(X[i] @ weights[:25], abs=1e-5)


def test_centring_does_not_betray_the_label_left_out():
    """Rows at right angles say nothing about each other, though once centred they sum to zero."""
    m, signs = 20, np.resize([1.0, -1.0], 20)
    kernel, rows = np.eye(m) - 1 / m, np.arange(m)
    stack = matrix_stack(kernel[None], kernel.diagonal().copy()[None])
    p = fit(stack, signs, True)
    assert (p.cavity_mean * signs > 0).all()
    signal = held_out_signal(stack, p.logs, p.inverse, p.alpha, np.full((m, 1), m**-0.5), rows, rows)
    assert np.abs(signal).max() < 1e-6 * np.abs(p.cavity_mean).max()


def test_the_probit_line_is_recovered():
    rng = np.random.default_rng(0)
    signal, variance = 0.01 * rng.normal(size=3000), np.full(3000, 3.0)
    truth = ndtr(-0.9 + 200 * signal / 2)
    signs = np.where(rng.random(3000) < truth, 1.0, -1.0)
    base = ndtri((signs > 0).mean())
    slope, shift = _probit_line(signal, variance, signs, np.ones(3000), np.full(3000, base))
    assert np.abs(ndtr(base + (slope * signal + shift) / 2) - truth).mean() < 0.025
