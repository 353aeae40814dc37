"""Every part's reverse step against finite differences of its forward step.

Each part has a small study that runs through it, and each named group of coordinates is moved in turn. A new part
needs one line in `STUDIES`, and the last test fails until it has one.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import mindread as mr
from mindread import observer
from mindread.choices.model.setup import Setup
from mindread.observer.design import arrange
from mindread.observer.layout import BiasTerm
from mindread.observer.responses.trial_bias import N_POWERS
from mindread.observer.structure import Units, build
from mindread.observer.target import StudyTarget

STUDIES = {
    "beliefs/mixture": [{"task": "discrimination", "n_features": 3}],
    "responses/prior_bias": [{"task": "preference", "n_stimuli": 4}],
    "responses/softmax": [{"task": "odd-one-out"}],
    "responses/choice": [{"task": "match-to-sample"}],
    "responses/lapse": [{"task": "membership"}],
    "beliefs/circle": [
        {"task": "discrimination", "circular": ["x"]},
        {"task": "odd-one-out", "n_features": 3, "circular": ["x1", "x3"]},
    ],
    "beliefs/profile": [{"task": "estimation", "circular": ["x"]}],
    "percepts/noise": [{"task": "estimation", "levels": 1}],
    "percepts/packets": [{"task": "estimation", "participants": 2}],
    "percepts/estimate": [{"task": "estimation", "rule": "median"}],
    "percepts/belief": [{"task": "estimation", "rule": "softmax", "encoding": "free"}],
    "percepts/encoding": [
        {"task": "estimation", "encoding": "efficient"},
        {"task": "estimation", "encoding": "free", "circular": ["x"]},
        {"task": "comparison", "encoding": "efficient", "levels": 2},
    ],
    "responses/estimation": [{"task": "estimation", "rule": "softmax"}],
    "responses/guess": [{"task": "estimation"}],
    "responses/comparison": [{"task": "comparison"}, {"task": "comparison", "levels": 2}],
    "responses/evidence": [
        {"task": "odd-one-out", "levels": 2, "circular": ["x"]},
        {"task": "preference", "levels": 2},
    ],
    "responses/noisy_sorting": [{"task": "categorisation", "percept": "noisy"}],
    "responses/noisy_choice": [{"task": "discrimination", "percept": "noisy", "levels": 2}],
    "responses/trial_bias": [
        {"task": "odd-one-out", "is_biased": True},
        {"task": "membership", "is_biased": True, "percept": "noisy"},
        {"task": "comparison", "is_biased": True, "levels": 2},
        {"task": "estimation", "is_biased": True},
    ],
    "effects": [{"task": "preference", "participants": 3, "n_covariates": 2}],
    "drift": [
        {"task": "preference", "participants": 2, "n_stretches": 20, "n_covariates": 1, "is_biased": True},
        {"task": "comparison", "levels": 2, "n_stretches": 3},
    ],
}


def study(
    task,
    n_features=1,
    n_stimuli=None,
    participants=None,
    levels=0,
    is_biased=False,
    n_covariates=0,
    n_stretches=1,
    **options,
):
    bounds, rng = [(0, 1)] * n_features, np.random.default_rng(0)
    trials = mr.random_trials(task, 70, bounds, n_stimuli=n_stimuli, participants=participants)
    trials = replace(trials, response=rng.integers(trials.task.n_responses, size=len(trials)))
    if task == "estimation":
        trials = replace(trials, response=trials.stimuli[:, 0, 0] + rng.normal(0, 0.1, len(trials)))
    if levels:
        trials = replace(trials, noise_level=rng.integers(levels, size=trials.stimuli.shape[:2]).astype(str))
    priors = {"components": 3, "weights": "dirichlet(3)", "width": "lognormal(0.12, 0.5)", "attention": "beta(9, 3)"}
    setup = Setup.of([trials], bounds, (), priors | {"noise": "lognormal(0.08, 0.3)"}, **options)
    layout, n_people = setup.layout, participants or 1
    batches = [batch for _, batch in setup.batches(trials, np.arange(len(trials)) * n_stretches // 70)]
    if is_biased:
        layout = replace(layout, biases=(BiasTerm("a", 0, 2), BiasTerm("b", 0, 1, "memory")))
        batches = [it._replace(bias=rng.normal(0, 0.05, (len(it.stimuli), 2 + N_POWERS))) for it in batches]
    covariates = rng.normal(size=(n_people, n_covariates))
    units = Units(np.arange(n_people), np.zeros(n_people, int), {"": 1}, covariates, n_stretches)
    structure = build(layout, setup.priors.table(layout, setup.space, setup.distributions), units, True, True)
    runs = range(0, n_people * n_stretches + 1, n_stretches if n_stretches > 1 else n_people)
    return StudyTarget(layout, arrange(layout, batches, runs)[0], structure)


@pytest.mark.parametrize("options", [pytest.param(it, id=part) for part, each in STUDIES.items() for it in each])
def test_the_reverse_step_matches_finite_differences(options):
    target, rng = study(**options), np.random.default_rng(1)
    log_density, _, _, model = target.compiled()
    theta = target.draw_from_prior(rng, 2).mean(axis=0)
    gradient, prior_gradient = np.empty((2, len(theta)))
    log_density(model, theta, 1.0, gradient)
    log_density(model, theta, 0.0, prior_gradient)
    found, expected = [], []
    for pool in np.unique(target.pools[target.variance > 0]):
        step = 2e-2 * np.sqrt(target.variance) * (target.pools == pool) * rng.choice([-1, 1], len(theta))
        values = [log_density(model, theta + at * step, 1.0, theta[:0])[1] for at in (-1, -0.5, 0.5, 1)]
        found.append((gradient - prior_gradient) @ step)
        expected.append(np.dot(values, [1, -8, 8, -1]) / 6)
    assert np.abs(expected).max() > 1e-2
    np.testing.assert_allclose(found, expected, rtol=0.02, atol=1e-4)


@pytest.mark.parametrize("options", [pytest.param(it, id=part) for part, each in STUDIES.items() for it in each])
def test_a_used_workspace_gives_the_same_bits_as_a_new_one(options):
    target, rng = study(**options), np.random.default_rng(1)
    log_density, _, _, model = target.compiled()
    theta, *others = target.draw_from_prior(rng, 4)
    first, again = np.empty((2, len(theta)))
    value = log_density(model, theta, 1.0, first)
    for other in (*others, 30 * others[0]):
        log_density(model, other, 1.0, again)
    assert log_density(model, theta, 1.0, again) == value
    np.testing.assert_array_equal(again, first)


def test_every_part_has_a_study():
    folder = Path(observer.__file__).parent
    parts = {path.relative_to(folder).with_suffix("").as_posix() for path in folder.glob("*/[!_]*.py")}
    assert parts <= STUDIES.keys()
