"""Curves, matching, the confounds' own part in a regression, and what the features add."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold

import mindread as mr
from benchmarks import real_sets
from mindread.decoding.comparison import compare_studies
from mindread.decoding.confounds import Confounds
from mindread.decoding.curves import bends, place_knots
from mindread.validation.matching import Likeness, match
from mindread.validation.serial import surrogates

seeds = st.integers(0, 10**6)


@given(seeds, st.integers(1, 5))
def test_bends_span_the_natural_spline_and_are_level_beyond_the_range(seed, n_bends):
    values = np.random.default_rng(seed).lognormal(size=200)
    least, *knots, greatest = placed = place_knots(values, n_bends)

    def piece(k):  # Hastie, Tibshirani and Friedman, equation 5.5
        return (np.maximum(values - knots[k], 0) ** 3 - np.maximum(values - knots[-1], 0) ** 3) / (knots[-1] - knots[k])

    textbook = np.column_stack([piece(k) - piece(-2) for k in range(n_bends)])
    ours = np.column_stack([values**0, values, bends(values, placed)])
    assert ours @ np.linalg.lstsq(ours, textbook)[0] == pytest.approx(textbook, abs=1e-6)
    assert bends(np.array([least - 9, 9 * greatest]), placed) == pytest.approx(
        bends(np.array([least, greatest]), placed)
    )


def test_a_curve_shrinks_with_the_sample_and_with_the_number_of_quantities():
    def columns(n, k):
        table = pd.DataFrame(np.random.default_rng(0).normal(size=(n, k)))
        return Confounds.learn(table).design(table, n).shape[1] - 1

    assert [columns(20, 1), columns(60, 1), columns(1000, 1), columns(60, 6)] == [1, 3, 6, 6]


@given(seeds)
def test_matching_cuts_cells_into_neighbours_and_never_joins_them(seed):
    rng = np.random.default_rng(seed)
    strata, sex, expected = rng.integers(2, size=200), rng.integers(2, size=200), rng.normal(size=200)
    cells = pd.DataFrame({"kind": 2 * strata + sex, "expected": expected})
    cells["cell"] = match(strata, Likeness([sex], expected[:, None]))
    assert cells.groupby("cell").kind.nunique().max() == 1
    assert cells.cell.value_counts().between(3, 5).all()
    assert cells.sort_values(["kind", "expected"]).cell.diff().ne(0).sum() == cells.cell.nunique()


@given(seeds)
def test_surrogates_keep_a_shared_trend_and_the_size_of_each_moment(seed):
    rng = np.random.default_rng(seed)
    own = rng.normal(size=(5, 40)).cumsum(axis=1)
    runs = own - own.mean(axis=0) + np.linspace(0, 9, 40)
    drawn = np.array(surrogates(list(runs), rng))
    assert drawn.mean(axis=0) == pytest.approx(runs.mean(axis=0))
    assert np.cov(drawn.T) == pytest.approx(np.cov(runs.T))
    assert np.abs(drawn - runs).max() > 0.5


def sites(effect, n=240, seed=0):
    """Young people at a quiet site, and old people at a noisy one."""
    rng = np.random.default_rng(seed)
    site, X = np.arange(n) % 2, rng.normal(size=(n, 8))
    y = 20 + 50 * site + effect * X[:, 0] + (1 + 5 * site) * rng.normal(size=n)
    return X + 3 * site[:, None], y, pd.DataFrame({"site": np.array(["a", "b"])[site]})


def test_a_regression_is_on_the_targets_scale_and_covers_within_each_site():
    X, y, confounds = sites(4.0)
    study = mr.cross_validate(
        X, y, regression=True, confounds=confounds, strata=confounds.site, permutations=19, repeats=1
    )
    by_site = study.predictions.groupby(confounds.site)
    assert by_site.predicted.mean().tolist() == pytest.approx([20, 70], abs=1.5)
    assert by_site.sd.mean().tolist() == pytest.approx(study.site_scores.rmse.tolist(), rel=0.15)
    assert study.site_scores.coverage.between(0.9, 0.99).all()
    assert study.site_scores.r2.tolist() == pytest.approx(
        by_site.apply(lambda s: r2_score(s.observed, s.predicted)).tolist()
    )
    assert (study.site_scores.lower < study.site_scores.partial_r2).all()
    assert study.scores["partial_r2"] == pytest.approx(16 / (16 + 18.5), abs=0.1)
    added = study.added_value.loc["r2"]
    assert added.lower < 16 / (625 + 16 + 18.5) < added.upper
    assert added.lower > 0
    assert added.p == study.p_values["r2"] == study.p_values["partial_r2"] == 0.05


def test_what_the_site_earned_is_not_credited_to_the_features():
    X, y, confounds = sites(0.0)
    study = mr.cross_validate(X, y, regression=True, confounds=confounds, permutations=39, repeats=1)
    assert study.main_score == "partial_r2"
    assert study.scores["partial_r2"] < 0.03
    assert study.added_value.confounds["r2"] > 0.95
    assert study.added_value.lower["r2"] < 0 < study.added_value.upper["r2"]
    assert study.p_values["r2"] == study.added_value.p["r2"] > 0.05


def test_a_site_that_was_never_seen_gets_a_wide_interval():
    rng = np.random.default_rng(0)
    site = np.arange(400) % 20
    y = 10 * rng.normal(size=20)[site] + rng.normal(size=400)
    study = mr.cross_validate(
        rng.normal(size=(400, 5)), y, regression=True, confounds={"site": site}, groups=site, cv="loo"
    )
    assert study.scores["coverage"] >= 0.85


def test_the_gap_is_free_of_the_target_and_keeps_a_real_offset():
    rng = np.random.default_rng(0)
    age, aged = rng.uniform(20, 80, 400), np.arange(400) < 40
    X = (age + 15 * aged)[:, None] + 25 * rng.normal(size=(400, 6))
    table = mr.cross_validate(X, age, regression=True).predictions
    assert (table.predicted - age).corr(table.observed) < -0.4
    assert table.gap.corr(table.observed) == pytest.approx(0, abs=1e-9)
    assert table.gap[aged].mean() - table.gap[~aged].mean() == pytest.approx(15 * 0.7, abs=4)


def test_many_weak_features_add_to_a_confound_what_they_should():
    found = []
    for seed in range(8):
        rng, y = np.random.default_rng(seed), np.arange(80) % 2
        X, age = rng.normal(size=(80, 5000)) + 0.08 * y[:, None], rng.normal(size=80) + y
        found.append(mr.cross_validate(X, y, confounds={"age": age}, repeats=1).added_value.loc["auc"])
    mean = pd.DataFrame(found).mean()
    assert mean.confounds == pytest.approx(stats.norm.cdf(1 / np.sqrt(2)), abs=0.06)
    assert mean.both > 0.87


def test_every_abide_site_is_covered(shared):
    X, people = real_sets.abide()
    options = {"confounds": people[["SITE_ID"]], "strata": people.SITE_ID, "standardise": True, "repeats": 1}
    study = mr.cross_validate(X, people.AGE_AT_SCAN, regression=True, **options)
    assert study.site_scores.coverage.min() >= 0.8
    assert study.added_value.difference["r2"] == pytest.approx(0.2, abs=0.03)


def test_compared_studies_are_paired_by_person(tmp_path):
    X, y, _ = sites(4.0, n=100)
    y = y - 50 * (np.arange(100) % 2)
    whole, same, blind = (mr.cross_validate(x, y, regression=True, cv=KFold(5)) for x in (X, X[:, ::-1], X[:, 1:]))
    blind.save(tmp_path / "blind.nc")
    table = compare_studies({"whole": whole, "same": same, "blind": mr.load(tmp_path / "blind.nc")})
    lead, tie = table.loc["whole", "blind", "r2"], table.loc["whole", "same", "r2"]
    assert lead.difference == pytest.approx(whole.scores["r2"] - blind.scores["r2"])
    assert tie.lower <= 0 <= tie.upper < lead.difference < lead.upper
    with pytest.raises(mr.MindreadError, match="different labels"):
        compare_studies({"a": whole, "b": mr.cross_validate(X, y[::-1], regression=True)})
    turned = mr.cross_validate(X[::-1], y[::-1], regression=True, cv=KFold(5))
    people = {"a": np.arange(100), "b": np.arange(100)[::-1]}
    assert compare_studies({"a": whole, "b": turned}, people).difference.abs().max() < 1e-6
