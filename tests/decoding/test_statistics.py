"""Small seeded versions of the statistical benchmarks."""

import numpy as np
import pytest
from scipy.stats import binom

import mindread as mr
from benchmarks import calibration, nulls, published


@pytest.mark.parametrize("name", [name for name in nulls.NULLS if "20 v 59" not in name])
def test_null_studies_find_nothing(name):
    means, hits = nulls.null_studies(name, 24)
    assert hits.max() <= binom.ppf(0.995, 24, 0.05)
    if "strata" not in name and "regression" not in name:
        assert means[0] == pytest.approx(0.5, abs=0.12)  # three standard errors for the block design


@pytest.mark.parametrize(("name", "draws"), [("10-fold, 20 v 59", 250), ("leave-one-out, 5 features, 10 v 20", 300)])
def test_noise_scores_at_chance_with_unequal_classes(name, draws, monkeypatch):
    monkeypatch.setattr("mindread.decoding.cross_validation.intervals", lambda *_: {})  # most of the time goes there
    studies = [
        mr.cross_validate(**nulls.NULLS[name](np.random.default_rng(seed)), repeats=1, seed=seed)
        for seed in range(draws)
    ]
    for score in ("auc", "balanced_accuracy"):
        assert np.mean([study.scores[score] for study in studies]) == pytest.approx(0.5, abs=0.02)


def test_noise_does_not_correlate_with_a_score():
    studies = [mr.cross_validate(**nulls.clinical_score(np.random.default_rng(seed))) for seed in range(150)]
    assert np.mean([study.scores["correlation"] for study in studies]) == pytest.approx(0, abs=0.07)


def test_a_drifting_score_is_shifted_not_shuffled_and_a_real_effect_is_still_found():
    assert nulls.null_studies("regression, a drifting score, by run", 200)[1].max() <= binom.ppf(0.99, 200, 0.05)
    given = nulls.drifting_score(np.random.default_rng(0))
    given["X"][:, 100:] += 0.3 * given["y"][:, None]
    study = mr.cross_validate(**given, permutations=39)
    assert "shifts in time" in study.scheme
    assert study.p_values["r2"] == 1 / 40
    assert study.scores["correlation"] == pytest.approx(np.corrcoef(study.truth, study.values[:, 0])[0, 1], abs=0.03)


@pytest.mark.parametrize("name", ["weak signal, 20 v 59", "15 v 15 with 3 scans each", "regression, 80 people"])
def test_intervals_cover(name):
    assert np.nanmin(list(nulls.coverage(name, 30).values())) > 0.83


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
