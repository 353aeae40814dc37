"""Arrays and frames as people really pass them: the right result, or one line that names the cause."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.model_selection import KFold, StratifiedKFold

import mindread as mr
from benchmarks import real_sets
from mindread.decoding.likeness import find_copies
from mindread.validation.twins import find_twins


def visits(scans=2, noise=0.3, d=60, seed=0):
    rng = np.random.default_rng(seed)
    person = rng.permutation(np.arange(40).repeat(scans))
    return rng.normal(size=(40, d))[person] + noise * rng.normal(size=(len(person), d)), person % 2, person


def same_partition(a, b):
    return np.array_equal(a[:, None] == a, b[:, None] == b)


@pytest.mark.parametrize(("scans", "noise", "d"), [(2, 0.3, 60), (4, 0.5, 60), (2, 1.0, 2000), (2, 0.0, 60)])
def test_the_kernel_shows_who_is_who(scans, noise, d):
    X, _, person = visits(scans, noise, d)
    assert same_partition(find_twins(X @ X.T), person)


@pytest.mark.parametrize("form", [lambda X: X, lambda X: mr.Gram(X @ X.T), lambda X: {"a": X[:, :2], "b": X}])
@pytest.mark.parametrize("noise", [0.0, 0.3])
def test_repeated_scans_without_ids_score_as_they_do_with_them(form, noise):
    X, y, person = visits(noise=noise)
    study = mr.cross_validate(form(X), y)
    assert study.n_alike == 80
    assert "repeated scans" in study.scheme
    assert study.scores["auc"] == pytest.approx(mr.cross_validate(form(X), y, groups=person).scores["auc"], abs=0.12)
    assert study.scores["auc"] < 0.7


def test_a_splitter_does_not_train_on_a_test_rows_twin():
    X, y, _ = visits()
    assert mr.cross_validate(X, y, cv=StratifiedKFold(5)).scores["auc"] < 0.7


def test_groups_that_are_scans_are_merged_and_groups_that_are_visits_are_refused():
    X, y, person = visits()
    assert mr.cross_validate(X, y, groups=np.arange(80)).n_alike == 80
    with pytest.raises(mr.MindreadError, match="different groups"):
        mr.cross_validate(X, y, groups=pd.Series(person).groupby(person).cumcount().to_numpy())


def test_strangers_series_classes_and_ties_are_not_people():
    rng = np.random.default_rng(0)
    for d in (1, 3, 30, 1000):
        for X in (rng.normal(size=(80, d)), lfilter([1], [1, -0.9], rng.normal(size=(80, d)), axis=0)):
            assert find_twins(X @ X.T).max() == 79
    y = np.arange(80) % 10
    assert mr.cross_validate(rng.normal(size=(80, 50)) + 5 * rng.normal(size=(10, 50))[y], y, repeats=1).n_alike == 0
    ratings, loads = rng.integers(1, 4, (300, 5)), rng.exponential(size=(300, 40)) * (rng.random((300, 40)) < 0.05)
    assert find_copies(ratings.astype(float)).max() == find_copies(loads).max() == 299


def test_real_strangers_are_not_twins(shared):
    for X in (real_sets.abide()[0], real_sets.haxby()[0], real_sets.table("Wisconsin")[0]):
        assert mr.cross_validate(X, np.arange(len(X)) % 2, cv=2, repeats=1, missing=False).n_alike == 0


X = np.random.default_rng(1).normal(size=(40, 3))
Y, AGE = np.arange(40) % 2, np.linspace(20, 60, 40)
HOLE = np.arange(40) == 4


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"y": pd.Series(Y), "confounds": pd.DataFrame({"age": AGE})[::-1]}, '"0" in y and "39" in confounds'),
        ({"X": {"a": pd.DataFrame(X)}, "groups": pd.Series(np.arange(40))[::-1]}, r'in X\["a"\] and "39" in groups'),
        ({"confounds": {"age": pd.Series(AGE), "iq": pd.Series(AGE)[::-1]}}, r'confounds\["iq"\]'),
        ({"y": np.where(HOLE, -9999, AGE), "regression": True}, "y is -9999 in row 5"),
        ({"y": np.where(HOLE, -9999, AGE), "regression": True, "missing": [-9999]}, '"nan" in row 5'),
        ({"confounds": {"age": np.where(HOLE, 999, AGE)}}, '"age" is 999 in row 5'),
        ({"X": pd.DataFrame(X, columns=list("abc")).assign(b=np.where(HOLE, -999, AGE))}, 'row 5, column "b"'),
        ({"y": np.ma.array(Y, mask=HOLE)}, "y is missing in row 5"),
        ({"y": np.ma.array(AGE, mask=HOLE), "regression": True}, "in row 5"),
        ({"confounds": np.ma.array(AGE, mask=HOLE)}, "missing in row 5"),
        ({"confounds": {"day": pd.Series(pd.date_range("2020", periods=40)).mask(HOLE)}}, "missing in row 5"),
        ({"y": set(range(40))}, "no order"),
        ({"cv": KFold}, r"cv=KFold\(5\)"),
        ({"cv": [1, 2, 3]}, "Split 1 of cv"),
        ({"cv": [(np.arange(30), np.arange(30, 41))]}, "from 0 to 39"),
        ({"cv": [(np.arange(30), np.arange(29, 40))]}, "both sides"),
    ],
)
def test_a_slip_gets_one_line(given, said):
    with pytest.raises(mr.MindreadError, match=said):
        mr.cross_validate(**{"X": X, "y": Y} | given)


def test_a_code_can_be_declared_real():
    study = mr.cross_validate(X, np.where(HOLE, 999, AGE), regression=True, missing="not 999")
    assert study.truth[4] == 999


def test_a_list_of_splits_is_its_splitter():
    expected = mr.cross_validate(X, Y, cv=KFold(4), permutations=3)
    for cv in (list(KFold(4).split(X)), KFold(4).split(X)):
        assert mr.cross_validate(X, Y, cv=cv, permutations=3).predictions.equals(expected.predictions)


def test_an_estimator_does_not_read_under_a_mask():
    with pytest.raises(mr.MindreadError, match="masked"):
        mr.GPRegressor().fit(X, np.ma.array(AGE, mask=HOLE))
