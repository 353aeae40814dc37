import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold

from mindread.runtime.errors import MindreadError
from mindread.validation.folds import make_folds
from mindread.validation.grouping import Grouping, independent_shares, is_constant
from mindread.validation.permutations import Exchanges, p_value
from mindread.validation.serial import neighbours_are_alike, stretches

seeds = st.integers(0, 10**6)


def layout_of(n, groups=None, blocks=None, strata=None):
    rows = np.arange(n)
    return Grouping(
        *(usual if given is None else given for given, usual in [(groups, rows), (blocks, rows), (strata, 0 * rows)])
    )


def class_counts(masks, y):
    return masks @ (y[:, None] == np.unique(y)).astype(int)


@given(
    seeds,
    st.lists(st.integers(10, 40), min_size=2, max_size=4),
    st.sampled_from([5, 10, "loo", KFold(7, shuffle=True)]),
)
def test_every_fold_trains_on_the_same_class_counts_and_never_on_its_test_rows(seed, sizes, cv):
    y = np.arange(len(sizes)).repeat(sizes)
    train, test = make_folds(y, len(sizes), layout_of(len(y)), cv, 2, np.random.default_rng(seed))
    assert (class_counts(train, y) == class_counts(~test, y).min(0)).all() or isinstance(cv, KFold)
    assert np.ptp(class_counts(train, y)[:, 0] / train.sum(1)) < 0.03
    assert not (train & test).any()
    assert (test.sum(0) == (2 if isinstance(cv, int) else 1)).all()


@given(seeds)
def test_folds_are_stratified_by_class_and_stratum(seed):
    y, strata = np.arange(120) % 3 // 2, np.arange(120) // 40
    test = make_folds(y, 2, layout_of(120, strata=strata), 5, 1, np.random.default_rng(seed)).test
    assert np.ptp(class_counts(test, y), axis=0).max() <= 1
    assert np.ptp(class_counts(test, y + 2 * strata), axis=0).max() <= 1


@given(seeds, st.sampled_from([4, "loo", GroupKFold(3)]), st.sampled_from([0, 2]))
def test_groups_stay_whole(seed, cv, n_classes):
    rng = np.random.default_rng(seed)
    groups, y = np.unique(rng.integers(15, size=90), return_inverse=True)[1], rng.integers(2, size=90)
    for train, test in zip(*make_folds(y, n_classes, layout_of(90, groups), cv, 2, rng), strict=True):
        assert test.any()
        assert not set(groups[train]) & set(groups[test])


def test_repeats_differ_when_each_group_has_its_own_mix_of_labels():
    groups = np.arange(12).repeat(13)
    y = (np.arange(156) % 13 <= groups).astype(int)
    test = make_folds(y, 2, layout_of(156, groups), 3, 2, np.random.default_rng(0)).test
    assert len({fold.tobytes() for fold in test}) == 6


def test_leaving_out_a_small_site_keeps_most_of_a_large_one():
    groups, y = np.repeat([0, 1], [400, 30]), (np.arange(430) % 5 < 2).astype(int)
    train = make_folds(y, 2, layout_of(430, groups), "loo", 1, np.random.default_rng(0)).train
    assert train[1].sum() > 390
    assert y[train[1]].mean() == pytest.approx(y[train[0]].mean(), abs=0.003)


def test_a_splitter_that_splits_a_group_is_refused():
    with pytest.raises(MindreadError, match="both sides"):
        make_folds(
            np.arange(40) % 2, 2, layout_of(40, np.arange(40) % 5), StratifiedKFold(4), 1, np.random.default_rng(0)
        )


@given(seeds)
def test_permutations_keep_to_groups_blocks_and_strata(seed):
    rng = np.random.default_rng(seed)
    groups, blocks, strata = np.arange(96) // 8, np.arange(96) // 2, np.arange(96) // 48
    constant = groups % 2 == 0
    y = np.where(constant, groups % 4 // 2, blocks % 2)
    exchanges = Exchanges.of(y, Grouping(groups, blocks, strata))
    draws = np.array([exchanges.draw(rng) for _ in range(30)])
    for drawn in draws:
        assert is_constant(drawn, blocks).all()
        assert is_constant(drawn, groups)[::2].all()
        assert (np.bincount(groups, drawn)[1::2] == 4).all()
        assert (np.bincount(strata, drawn) == np.bincount(strata, y)).all()
    assert np.ptp(draws, axis=0).mean() > 0.95


def test_every_arrangement_is_as_likely():
    exchanges, rng = Exchanges.of(np.array([0, 0, 1, 1]), layout_of(4)), np.random.default_rng(0)
    counts = np.unique([exchanges.draw(rng) for _ in range(3000)], axis=0, return_counts=True)[1]
    assert counts == pytest.approx(np.full(6, 500), abs=70)


def test_ties_and_failures_count_against_a_finding():
    assert p_value(0.3, np.array([0.1 + 0.2, 0.3 - 1e-15, np.nan, 0.9, 0.2, 0.1, 0.0])) == 5 / 8
    assert p_value(1.0, np.zeros(19)) == 0.05


def test_rows_of_one_case_and_label_are_together_worth_one():
    shares = independent_shares(np.array([0, 0, 0, 0, 1, 1, 2]), np.array([0, 1, 0, 1, 1, 1, 0]))
    assert shares == pytest.approx([0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 1])


@given(seeds, st.sampled_from([3, 8, 60]), st.sampled_from([0.0, 0.5]))
def test_a_time_series_is_told_from_a_sorted_table(seed, length, autocorrelation):
    y = np.arange(120) // length % 2
    X = lfilter([1], [1, -autocorrelation], np.random.default_rng(seed).normal(size=(120, 200)), axis=0) + y[:, None]
    alike = neighbours_are_alike(stretches(y, 0 * y), lambda a, b: np.square(X[a] - X[b]).sum(1))
    assert alike == (autocorrelation > 0)
