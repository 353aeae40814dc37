"""The calibration slope and predictive values, against other libraries' fits and known truths."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from scipy.special import expit, log_softmax, softmax
from sklearn.linear_model import LogisticRegression

from mindread.validation.calibration import Estimate, slope_of_classes, slope_of_scores
from mindread.validation.predictive_values import predictive_values


def two_classes(rng, n, slope):
    odds = rng.normal(-0.5, 1.5, n)
    return (rng.random(n) < expit(0.3 + slope * odds)).astype(int), np.column_stack([expit(-odds), expit(odds)]), odds


@given(st.integers(0, 1000), st.floats(-1, 2))
def test_two_classes_have_the_slope_of_a_logistic_regression(seed, slope):
    y, p, odds = two_classes(np.random.default_rng(seed), 200, slope)
    expected = LogisticRegression(alpha=0, tol=1e-10).fit(odds[:, None], y).coef_.item()
    assert slope_of_classes(y, p, np.arange(200), 1).value == pytest.approx(expected, abs=1e-4)


def test_several_classes_have_the_most_likely_slope():
    rng = np.random.default_rng(0)
    p = softmax(rng.normal(size=(2000, 4)), axis=1)
    y = np.argmax(0.6 * np.log(p) + [0, 1, 0, -1] + rng.gumbel(size=p.shape), axis=1)
    best = optimize.minimize(
        lambda x: -log_softmax(x[0] * np.log(p) + [0, *x[1:]], axis=1)[np.arange(2000), y].sum(), np.zeros(4)
    )
    found = slope_of_classes(y, p, np.arange(2000), 1)
    assert found.value == pytest.approx(best.x[0], abs=1e-4)
    assert found.lower < 0.6 < found.upper < 0.75


def test_scores_have_the_slope_and_interval_of_least_squares():
    rng = np.random.default_rng(0)
    predicted = rng.normal(1e6, 3, 5000)
    observed = 0.7 * predicted + rng.normal(size=5000)
    line, found = stats.linregress(predicted, observed), slope_of_scores(observed, predicted, np.arange(5000), 1)
    assert found.value == pytest.approx(line.slope)
    assert found.upper - found.lower == pytest.approx(2 * 1.96 * line.stderr, rel=0.05)


@pytest.mark.parametrize(("slope", "copies"), [(0.5, 1), (1, 1), (2, 1), (1, 5)])
def test_intervals_cover_known_slopes_even_if_people_have_several_rows(slope, copies):
    rng, rows, covered = np.random.default_rng(1), np.repeat(np.arange(150), copies), []
    for _ in range(300):
        y, p, odds = two_classes(rng, 150, slope)
        scores = slope * odds + rng.normal(size=150) * (1 + np.abs(odds))
        both = slope_of_classes(y[rows], p[rows], rows, 1), slope_of_scores(scores[rows], odds[rows], rows, 1)
        covered.append([found.lower <= slope <= found.upper for found in both])
    assert np.mean(covered, axis=0) == pytest.approx(0.95, abs=0.035)


def test_there_is_no_slope_for_separated_classes_or_constant_predictions():
    y, cases = np.arange(20) % 2, np.arange(20)
    p = 0.3 + 0.4 * y + np.linspace(0, 0.1, 20)
    assert np.isnan(slope_of_classes(y, np.column_stack([1 - p, p]), cases, 1)).all()
    assert np.isnan(slope_of_classes(y, np.full((20, 2), 0.5), cases, 1)).all()
    assert np.isnan(slope_of_scores(p, np.full(20, 3.0), cases, 1)).all()


def jeffreys(hits, n):
    low, high = stats.beta.ppf([0.025, 0.975], hits + 0.5, n - hits + 0.5)
    return Estimate(hits / n, min(low, hits / n), max(high, hits / n))


def test_predictive_values_are_those_of_counting():
    """Of 10,000 people 100 are ill: 90 of them are called so, and 495 of the others."""
    positive, negative = predictive_values(jeffreys(90, 100), jeffreys(95, 100), 0.01)
    assert (positive.value, negative.value) == pytest.approx((90 / 585, 9405 / 9415))


@given(st.integers(1, 29), st.integers(0, 30), st.floats(0.001, 0.999))
def test_predictive_values_lie_in_their_intervals_even_for_a_perfect_rate(hits, rejections, prevalence):
    for found in predictive_values(jeffreys(hits, 30), jeffreys(rejections, 30), prevalence):
        assert 0 <= found.lower <= found.value + 1e-9
        assert found.value - 1e-9 <= found.upper <= 1
        assert found.lower < found.upper


@pytest.mark.parametrize(("sensitivity", "specificity", "n"), [(0.6, 0.55, 200), (0.85, 0.9, 40), (0.7, 0.97, 100)])
def test_predictive_values_intervals_cover(sensitivity, specificity, n):
    rng, rates = np.random.default_rng(0), [jeffreys(hits, n) for hits in range(n + 1)]
    ill, well = 0.05 * np.array([sensitivity, 1 - sensitivity]), 0.95 * np.array([1 - specificity, specificity])
    truths = ill[0] / (ill[0] + well[0]), well[1] / (ill[1] + well[1])
    draws = rng.binomial(n, [sensitivity, specificity], (2000, 2))
    found = np.array([predictive_values(rates[a], rates[b], 0.05) for a, b in draws])
    covered = (found[..., 1] <= truths) & (truths <= found[..., 2])
    assert covered.mean(axis=0) == pytest.approx(0.95, abs=0.03)
