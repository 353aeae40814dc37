import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from mindread.validation.intervals import INDEPENDENT, intervals
from mindread.validation.scores import HeldOut, score, weighted_scores

seeds = st.integers(0, 10**6)


def binary(p):
    return np.column_stack([1 - p, p])


@given(seeds)
def test_weighted_binary_scores_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    y, p, weights = np.arange(50) % 3 // 2, rng.integers(1, 10, 50) / 10, rng.random(50)
    found = weighted_scores(HeldOut.of_one_model(y, binary(p), [0.65, 0.35], False), weights[None])
    loss, given = metrics.log_loss(y, p, sample_weight=weights), {"sample_weight": weights}
    assert {name: value[0] for name, value in found.items()} == pytest.approx(
        {
            "balanced_accuracy": metrics.balanced_accuracy_score(y, p > 0.35, **given),
            "sensitivity": metrics.recall_score(y, p > 0.35, **given),
            "specificity": metrics.recall_score(y, p > 0.35, pos_label=0, **given),
            "accuracy": metrics.accuracy_score(y, p > 0.35, **given),
            "auc": metrics.roc_auc_score(y, p, **given),
            "log_loss": loss,
            "brier": metrics.brier_score_loss(y, p, **given),
            "bits": (metrics.log_loss(y, np.full(50, 0.35), **given) - loss) / np.log(2),
        }
    )


@given(seeds)
def test_scores_of_several_classes_match_scikit_learn(seed):
    y, p = np.arange(60) % 4, np.random.default_rng(seed).dirichlet(np.ones(4), 60)
    found = score(HeldOut.of_one_model(y, p, np.full(4, 0.25), False))
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(y, p, multi_class="ovr"))
    assert found["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(y, p.argmax(1)))
    assert found["brier"] == pytest.approx(metrics.brier_score_loss(y, p))


def test_regression_scores_match_their_definitions():
    rng = np.random.default_rng(0)
    y, sd = rng.normal(size=200), rng.uniform(0.3, 1, 200)
    mean = y + 0.7 * rng.normal(size=200)
    low, high = stats.norm(mean, sd).interval(0.95)
    assert score(HeldOut.of_one_model(y, np.column_stack([mean, sd]), y.mean(), True)) == pytest.approx(
        {
            "r2": metrics.r2_score(y, mean),
            "correlation": stats.pearsonr(y, mean)[0],
            "rmse": metrics.root_mean_squared_error(y, mean),
            "mae": metrics.mean_absolute_error(y, mean),
            "log_loss": -stats.norm(mean, sd).logpdf(y).mean(),
            "coverage": ((low < y) & (y < high)).mean(),
        }
    )


@given(seeds)
def test_auc_is_taken_within_folds_and_weighted_by_pairs(seed):
    rng = np.random.default_rng(seed)
    rows, folds = np.tile(np.arange(40), 2), np.concatenate([np.arange(40) // 17, 3 + np.arange(40) // 25])
    y, p = np.arange(40) % 3 // 2, rng.integers(1, 6, 80) / 10 + folds / 10
    inside = [folds == fold for fold in range(5)]
    aucs = [metrics.roc_auc_score(y[rows[part]], p[part]) for part in inside]
    pairs = [np.bincount(y[rows[part]]).prod() for part in inside]
    held = HeldOut(y, rows, folds, binary(p), np.array([0.5, 0.5]))
    assert score(held)["auc"] == pytest.approx(np.average(aucs, weights=pairs))
    assert held.averaged()[:, 1] == pytest.approx(p.reshape(2, 40).mean(0))


def test_leave_one_out_pools_margins():
    rows, y, margins = np.arange(4), np.array([0, 0, 1, 1]), np.array([[-1.0], [2.0], [1.0], [3.0]])
    assert score(HeldOut(y, rows, rows, np.full((4, 2), 0.5), np.array([0.5, 0.5]), margins))["auc"] == 0.75


def test_a_site_with_one_class_gives_what_it_can():
    y = np.array([0, 0, 1, 1])
    found = score(HeldOut.of_one_model(y, binary(np.array([0.1, 0.8, 0.9, 0.7])), [0.5, 0.5], False).among(y == 0))
    assert found["specificity"] == 0.5
    assert np.isnan([found["auc"], found["sensitivity"]]).all()


@pytest.mark.parametrize(("right", "scans"), [(14, 1), (20, 1), (14, 5)])
def test_the_interval_of_a_rate_is_jeffreys_over_people(right, scans):
    person = np.arange(40).repeat(scans)
    y, p = (person < 20).astype(int), np.where(person < right, 0.9, 0.1)
    found = intervals(
        HeldOut.of_one_model(y, binary(p), [0.5, 0.5], False), person, INDEPENDENT, np.random.default_rng(0)
    )
    assert found["sensitivity"] == pytest.approx(stats.beta(right + 0.5, 20.5 - right).interval(0.95), abs=0.02)


def test_many_consistent_runs_give_a_narrow_interval():
    rng, y, runs = np.random.default_rng(0), np.arange(600) % 2, np.arange(600) // 50
    p = stats.norm.cdf(rng.normal(size=600) + 2 * y - 1)
    low, high = intervals(HeldOut.of_one_model(y, binary(p), [0.5, 0.5], False), runs, 0.5, rng)["auc"]
    assert 0.87 < low < stats.norm.cdf(np.sqrt(2)) < high < 0.96
