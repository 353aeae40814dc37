"""Small seeded versions of the statistical benchmarks."""

import numpy as np
import pytest
from scipy.stats import binom
from sklearn.metrics import r2_score

import mindread as mr
from benchmarks import calibration, confounded, coverage, nulls, published


@pytest.mark.parametrize("name", [name for name in nulls.NULLS if "20 v 59" not in name])
def test_null_studies_find_nothing(name):
    means, hits = nulls.null_studies(name, 24)
    assert hits.max() <= binom.ppf(0.995, 24, 0.05)
    if "strata" not in name and "regression" not in name:
        assert means[0] == pytest.approx(0.5, abs=0.12)  # three standard errors for the block design


@pytest.mark.parametrize(("name", "draws"), [("10-fold, 20 v 59", 250), ("leave-one-out, 5 features, 10 v 20", 300)])
def test_noise_scores_at_chance_with_unequal_classes(name, draws, monkeypatch):
    monkeypatch.setattr("mindread.validation.intervals._DRAWS", 1)  # most of the time goes there
    studies = [
        mr.cross_validate(**nulls.NULLS[name](np.random.default_rng(seed)), repeats=1, seed=seed)
        for seed in range(draws)
    ]
    for score in ("auc", "balanced_accuracy"):
        assert np.mean([study.scores[score] for study in studies]) == pytest.approx(0.5, abs=0.02)


def test_r2_and_the_correlation_are_those_of_the_plotted_dots_and_their_intervals_allow_for_the_folds():
    studies = [mr.cross_validate(**nulls.clinical_score(np.random.default_rng(seed))) for seed in range(60)]
    for study in studies:
        observed, predicted = study.predictions.observed, study.predictions.predicted
        assert study.scores["correlation"] == pytest.approx(observed.corr(predicted))
        assert study.scores["r2"] == pytest.approx(r2_score(observed, predicted))
    assert np.mean([low < 0 < high for low, high in (study.intervals["correlation"] for study in studies)]) > 0.9


@pytest.mark.parametrize("name", [name for name in confounded.DESIGNS if "abide" in name])
def test_real_brains_add_nothing_to_the_confounds_that_made_the_label(name, shared):
    assert confounded.count(name, 60, 40).max() <= binom.ppf(0.998, 40, 0.05)


def test_a_label_drawn_from_age_is_not_found_in_all_of_abide(shared):
    assert confounded.count("abide, a label from age", 0, 5).max() <= 2  # a straight line finds it every time


def test_a_drifting_score_is_not_shuffled_and_a_real_effect_is_still_found():
    assert nulls.null_studies("regression, a drifting score, by run", 200)[1].max() <= binom.ppf(0.99, 200, 0.05)
    given = nulls.drifting_score(np.random.default_rng(0))
    given["X"][:, 100:] += 0.3 * given["y"][:, None]
    study = mr.cross_validate(**given, permutations=39)
    assert "as time series" in study.scheme
    assert study.p_values["r2"] == 1 / 40


@pytest.mark.parametrize(
    "name",
    [
        "weak signal, 20 v 59",
        "15 v 15 with 3 scans each",
        "regression, 80 people",
        "regression, noise beside a confound",
    ],
)
def test_intervals_cover(name):
    assert coverage.coverage(name, 30).min() > 0.83


def test_recalibration_helps_a_weak_signal_and_leaves_noise_at_the_base_rate():
    weak, noise = (
        calibration.compare(calibration.SIMULATIONS[f"{name}, 20 v 59"], 12) for name in ("weak signal", "noise")
    )
    assert np.diff(weak["log_loss"].mean(0)) < -0.02
    assert noise["log_loss"][:, 1].mean() == pytest.approx(noise["base rate"].mean(), abs=0.015)


@pytest.mark.parametrize("name", ["crabs", "sonar"])
def test_published_figures_are_reached(name, shared):
    (error, bits), (published_error, published_bits) = (
        published.error_and_bits(name, published.ours, 1)[0],
        published.PUBLISHED[name],
    )
    assert error < published_error + 3
    assert bits > published_bits - 0.03
