"""Missing cells and modalities are filled inside the fold, and say nothing themselves."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mindread as mr
from mindread.decoding.modalities import Gram, prepare
from mindread.decoding.steps import steps_for
from mindread.gp.projection import training_basis


@given(st.integers(0, 10**6), st.integers(0, 2), st.booleans())
def test_each_column_is_cleaned_on_the_training_rows_that_have_it(seed, n_confounds, whole_rows):
    rng = np.random.default_rng(seed)
    X, rows = 50 + rng.normal(size=(40, 6)), rng.permutation(40)
    holes = np.broadcast_to(rng.random((40, 1 if whole_rows else 6)) < 0.2, X.shape)
    design, expected = np.column_stack([np.ones(40), rng.normal(size=(40, n_confounds))]), np.zeros(X.shape)
    for c in range(6):
        has = rows[:30][~holes[rows[:30], c]]
        expected[:, c] = np.where(holes[:, c], 0, X[:, c] - design @ np.linalg.lstsq(design[has], X[has, c])[0])
    X[holes], expected, basis = np.nan, expected[rows], training_basis(design, rows[:30])[rows]

    table = prepare(X, steps_for(False, True), rows, 30, basis)
    assert table.values == pytest.approx(expected, abs=2e-3)
    if whole_rows and holes.any():
        gram = prepare(Gram(X @ X.T), steps_for(False, True), rows, 30, basis)
        assert gram.values == pytest.approx(table.values @ table.values[:30].T, abs=1e-6)
        assert gram.lengths == pytest.approx(np.square(table.values).sum(1), abs=1e-6)
        assert gram.doubt == pytest.approx(table.doubt)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_few_holes_cost_little(kernel):
    rng, y = np.random.default_rng(0), np.arange(120) % 2
    X = rng.normal(size=(120, 40)) + 0.3 * y[:, None]
    holed = np.ma.array(X, mask=rng.random(X.shape) < 0.03)
    whole, filled = (mr.cross_validate(x, y, kernel=kernel, standardise=True, repeats=1) for x in (X, holed))
    assert filled.n_samples == 120
    assert filled.scores["log_loss"] == pytest.approx(whole.scores["log_loss"], abs=0.04)


def test_someone_who_lacks_the_telling_modality_gets_a_wide_interval():
    rng = np.random.default_rng(0)
    a, b, absent = rng.normal(size=(300, 6)), rng.normal(size=(300, 3)), np.arange(300) % 3 == 0
    y = a.sum(1) + 0.3 * rng.normal(size=300)
    a[absent] = np.nan
    table = mr.cross_validate({"a": a, "b": b}, y, regression=True, repeats=1).predictions
    assert table.observed.between(table.lower, table.upper)[absent].mean() > 0.9
    assert table.sd[absent].mean() > 1.5 * table.sd[~absent].mean()


def test_a_row_with_nothing_is_refused():
    X = np.random.default_rng(0).normal(size=(30, 3))
    X[4] = np.nan
    with pytest.raises(mr.MindreadError, match="no value at all in row 5"):
        mr.cross_validate(X, np.arange(30) % 2)


def test_a_site_that_lacks_a_modality_keeps_its_offset():
    rng = np.random.default_rng(0)
    site, a, b = np.arange(120) % 4, rng.normal(size=(120, 3)), rng.normal(size=(120, 3))
    y = 30.0 * (site == 0) + a[:, 0] + rng.normal(size=120)
    b[site == 0] = np.nan
    study = mr.cross_validate({"a": a, "b": b}, y, regression=True, confounds={"site": site}, repeats=1)
    assert study.predictions.predicted[site == 0].mean() == pytest.approx(30, abs=1)
    assert study.scores["rmse"] < 1.3
