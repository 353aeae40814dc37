"""The posterior of a study: its gradient through the hierarchy, and moves that must leave it invariant."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import mindread as mr
from benchmarks.observer import calibration
from mindread.choices.fitting import study_target
from mindread.choices.model.roster import Roster
from mindread.choices.model.setup import Setup
from mindread.observer.target import observers


def study(crossed, n_people):
    sets, trial = [], np.arange(12 * n_people)
    for task in ("discrimination", "membership"):
        trials = mr.random_trials(task, 12, [(0, 1)], participants=n_people)
        labels = np.array(["a", "b", "c"], object)[trial % 3 if crossed else trial // 12 % 3]
        levels = np.resize(["x", "y"], len(trial))
        sets.append(mr.simulate("default", replace(trials, condition=labels, noise_level=levels)))
    return sets


def target_of(sets, pooling):
    return study_target(Setup.of(sets, None, (), {"components": 3}), Roster.of(sets), sets, pooling)


designs = pytest.mark.parametrize(
    ("pooling", "crossed", "n_people", "n_seats"),
    [
        ("partial", False, 4, 1),
        ("partial", True, 2, 1),
        ("partial", False, 58, 16),
        ("partial", True, 19, 16),
        ("complete", True, 19, 16),
    ],
)


@designs
def test_a_study_has_the_likelihood_of_its_people(pooling, crossed, n_people, n_seats):
    sets = study(crossed, n_people)
    target, setup, roster = target_of(sets, pooling), Setup.of(sets, None, (), {"components": 3}), Roster.of(sets)
    theta = target.draw_from_prior(np.random.default_rng(0), 5).mean(axis=0)
    expected = 0
    for unit, condition in enumerate(roster.units[1]):
        x = observers(target.layout, target.structure, theta[None], condition, unit)
        for own in (trials[roster.unit_of(trials) == unit] for trials in sets):
            expected += own.log_probability(setup.probabilities(x, own)).sum(dtype=float)
    log_density, _, _, model = target.compiled()
    assert len(model.design.seats) == n_seats
    assert log_density(model, theta, 1.0, theta[:0])[1] == pytest.approx(expected, rel=1e-5)


@designs
def test_gradient_through_the_hierarchy_matches_finite_differences(pooling, crossed, n_people, n_seats):
    target, rng = target_of(study(crossed, n_people), pooling), np.random.default_rng(0)
    log_density, _, _, model = target.compiled()
    theta = target.draw_from_prior(rng, 20).mean(axis=0)
    gradient = np.empty_like(theta)
    log_density(model, theta, 0.7, gradient)

    def value(theta):
        return np.dot(log_density(model, theta, 0.7, gradient[:0]), [1, 0.7])

    for pool in np.unique(target.pools):
        step = 3e-3 * np.sqrt(target.variance) * (target.pools == pool) * rng.normal(size=len(theta))
        assert gradient @ step == pytest.approx(
            (value(theta + step) - value(theta - step)) / 2, rel=0.01, abs=7.5e-6 * n_people
        )


def test_recentring_keeps_the_prior_and_moves_no_person():
    target, rng = target_of(study(True, 4), "partial"), np.random.default_rng(0)
    log_density, _, recentre, model = target.compiled()
    thetas, fresh = target.draw_from_prior(rng, 3000), target.draw_from_prior(rng, 3000)
    before = thetas.copy()
    for theta in thetas:
        for _ in range(5):
            recentre(model, theta, rng)
    likelihoods = [[log_density(model, theta, 1.0, theta[:0])[1] for theta in each[:20]] for each in (before, thetas)]
    np.testing.assert_allclose(*likelihoods, rtol=1e-4)
    assert (thetas != before).mean() > 0.5
    spreads = slice(target.layout.size, target.layout.size + len(target.structure.kinds))
    fresh[:, spreads] = np.abs(fresh[:, spreads])
    assert stats.ks_2samp(thetas, fresh).pvalue.min() > 1e-5


def test_ranks_of_the_truth_are_uniform():
    cases = [
        (task, n, priors)
        for task in ("preference", "discrimination")
        for n, priors in ((1, "preset"), (1, "default"), (3, "default"))
    ]
    ranks = [
        calibration.ranks(*case, 10 * at + seed, n_trials=40)["ranks"]
        for at, case in enumerate(cases)
        for seed in range(10)
    ]
    assert calibration.uniformity(ranks)["p"] > 0.005


def test_calibration_fails_when_the_proposal_ratio_is_dropped():
    ranks = [calibration.ranks("preference", 3, "default", seed, broken=True)["ranks"] for seed in range(25)]
    assert calibration.uniformity(ranks)["p"] < 0.005
