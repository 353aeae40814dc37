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
from mindread.choices.fitting import study_target
from mindread.choices.roster import Roster
from mindread.choices.setup import Setup

STUDIES = {
    "beliefs/mixture": [{"task": "discrimination", "n_features": 3}],
    "responses/prior_bias": [{"task": "preference", "n_stimuli": 4}],
    "responses/softmax": [{"task": "odd-one-out"}],
    "responses/choice": [{"task": "match-to-sample"}],
    "responses/lapse": [{"task": "membership"}],
    "effects": [{"task": "preference", "participants": 3}],
}


def study(task, n_features=1, n_stimuli=None, participants=None):
    bounds, rng = [(0, 1)] * n_features, np.random.default_rng(0)
    trials = mr.random_trials(task, 70, bounds, n_stimuli=n_stimuli, participants=participants)
    trials = replace(trials, response=rng.integers(trials.task.n_responses, size=len(trials)))
    priors = {"components": 3, "weights": "dirichlet(3)", "width": "lognormal(0.12, 0.5)", "attention": "beta(9, 3)"}
    return study_target(Setup.of([trials], bounds, (), priors), Roster.of([trials]), [trials], "partial")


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
        ahead, behind = (log_density(model, theta + sign * step, 1.0, theta[:0])[1] for sign in (1, -1))
        found.append((gradient - prior_gradient) @ step)
        expected.append((ahead - behind) / 2)
    assert np.abs(expected).max() > 1e-2
    np.testing.assert_allclose(found, expected, rtol=0.02, atol=1e-4)


def test_every_part_has_a_study():
    folder = Path(observer.__file__).parent
    parts = {path.relative_to(folder).with_suffix("").as_posix() for path in folder.glob("*/[!_]*.py")}
    assert parts <= STUDIES.keys()
