from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from observer_reference import by_joint_normal, by_quadrature, response_probabilities
from scipy.stats import norm

from mindread.observer.batch import Batch
from mindread.observer.design import ABREAST, arrange, workspace
from mindread.observer.evaluate import log_densities
from mindread.observer.layout import Layout
from mindread.observer.likelihood import log_likelihood
from mindread.observer.tasks import CHOICE_NAMES, Task, resolve_task
from mindread.runtime import lanes

TASKS = [resolve_task(name) for name in CHOICE_NAMES] + [
    resolve_task("preference", 4),
    resolve_task("categorisation", 1, ["a", "b", "c"]),
    resolve_task("odd-one-out", 4),
    resolve_task("match-to-sample", 4),
    Task("shared and uniform", ["{1,2}~uniform", "{1}~P {2}~Q", "{1,2}~Q"]),
]
every_task = pytest.mark.parametrize("task", TASKS, ids=lambda task: f"{task.name}-{task.n_responses}")


class Case:
    def __init__(self, task, n_features, n_trials, seed=0, levels=None):
        rng = np.random.default_rng(seed)
        self.task = task
        self.layout = Layout(n_features, (3, 2, 4)[: len(task.distributions)], 1, (task.n_responses,))
        self.x = rng.normal(0, 0.4, self.layout.size)
        for mixture in range(len(self.layout.mixtures)):
            fields = self.layout.fields(mixture)
            self.x[fields.scale] -= 4
            self.x[fields.mean] *= 0.5 * (mixture < len(task.distributions))
        self.stimuli = rng.uniform(-0.3, 0.3, (n_trials, task.n_stimuli, n_features))
        if levels:
            self.stimuli = np.round(self.stimuli * levels) / levels
        self.response = rng.integers(task.n_responses, size=n_trials)

    def compiled(self):
        mixtures = {name: number for number, name in enumerate(self.task.distributions)}
        design, (rows,) = arrange(self.layout, [Batch(self.task, self.stimuli, self.response, mixtures)])
        dx, probabilities = np.empty_like(self.x), lanes.empty(*design.counts.shape[:2])
        work = workspace(design, self.layout)
        value = log_likelihood(design, work, design.tiles[0], self.x, dx, probabilities)
        return value, dx, probabilities.swapaxes(1, 2).reshape(-1, self.task.n_responses)[rows]

    def probabilities(self, x, route=by_joint_normal):
        mixtures = {name: self.layout.read_mixture(x, at) for at, name in enumerate(self.task.distributions)}
        noise = self.layout.read_mixture(x, self.layout.noise(0))[2][0]
        return response_probabilities(
            self.task, self.stimuli, mixtures, noise, *self.layout.read_behaviour(x, 0), route
        )

    def log_likelihood(self, x):
        return np.log(self.probabilities(x)[np.arange(len(self.response)), self.response]).sum()


@every_task
@pytest.mark.parametrize(("n_features", "n_grid"), [(1, 800), (2, 120)])
def test_probabilities_match_quadrature(task, n_features, n_grid):
    case = Case(task, n_features, 6)
    expected = case.probabilities(case.x, partial(by_quadrature, n_grid=n_grid))
    np.testing.assert_allclose(case.compiled()[2], expected, atol=1e-5)


@every_task
@pytest.mark.parametrize(("n_features", "levels"), [(1, None), (1, 10), (2, None), (3, 2), (6, None)])
def test_gradient_matches_finite_differences(task, n_features, levels):
    case = Case(task, n_features, 70, levels=levels)
    value, gradient, _ = case.compiled()
    assert value == pytest.approx(case.log_likelihood(case.x), rel=1e-5)
    free = np.setdiff1d(np.arange(len(case.x)), case.layout.fields(case.layout.noise(0)).mean)
    free = np.union1d(free[:: 1 if n_features < 6 else 5], free[-4:])
    steps = 1e-4 * np.eye(len(case.x))[free]
    expected = [(case.log_likelihood(case.x + step) - case.log_likelihood(case.x - step)) / 2e-4 for step in steps]
    np.testing.assert_allclose(gradient[free], expected, rtol=1e-3, atol=2e-3)


@given(
    st.sampled_from(TASKS), st.integers(1, 8), st.integers(1, 2500), st.sampled_from([None, 3, 30]), st.integers(0, 99)
)
def test_pooling_and_blocks_change_nothing(task, n_features, n_trials, levels, seed):
    case = Case(task, n_features, n_trials, seed, levels)
    value, _, probabilities = case.compiled()
    np.testing.assert_allclose(probabilities, case.probabilities(case.x), atol=1e-4)
    assert value == pytest.approx(case.log_likelihood(case.x), rel=1e-4)


@given(
    st.sampled_from(TASKS), st.sampled_from([1, 3]), st.integers(1, ABREAST), st.sampled_from([None, 2]), st.randoms()
)
def test_people_abreast_get_what_each_gets_alone(task, n_features, n_people, levels, random):
    people = [Case(task, n_features, random.choice([1, 5, 40, 150]), seed, levels) for seed in range(n_people)]
    layout, unit = people[0].layout, np.repeat(range(n_people), [len(person.response) for person in people])
    stimuli, response = (np.concatenate([getattr(it, name) for it in people]) for name in ("stimuli", "response"))
    mixtures = {name: number for number, name in enumerate(task.distributions)}
    design, (rows,) = arrange(layout, [Batch(task, stimuli, response, mixtures, unit=unit)], (0, n_people), ABREAST)
    x = np.resize([person.x for person in people], (ABREAST, layout.size)).T.copy()
    dx, probabilities = np.empty_like(x), lanes.empty(*design.counts.shape[:2])
    value = log_likelihood(design, workspace(design, layout), design.tiles[0], x.ravel(), dx.ravel(), probabilities)

    values, gradients, expected = zip(*(person.compiled() for person in people), strict=True)
    assert value == pytest.approx(sum(values), rel=1e-5)
    np.testing.assert_allclose(dx.T[:n_people], gradients, rtol=1e-3, atol=1e-2)
    assert not dx[:, n_people:].any()
    by_row = probabilities.swapaxes(1, 2).reshape(-1, task.n_responses)
    np.testing.assert_allclose(by_row[rows], np.concatenate(expected), atol=1e-5)


@given(st.integers(1, 6), st.integers(2, 5), st.integers(0, 99))
def test_coordinates_survive_a_round_trip(n_features, n_responses, seed):
    layout = Layout(n_features, (3,), 0, (n_responses,))
    x, back = np.random.default_rng(seed).normal(size=(2, 4, layout.size))
    layout.write_mixture(back, 0, *layout.read_mixture(x, 0))
    layout.write_behaviour(back, 0, *layout.read_behaviour(x, 0))
    for read in (layout.read_mixture, layout.read_behaviour):
        for before, after in zip(read(x, 0), read(back, 0), strict=True):
            np.testing.assert_allclose(after, before, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("n_features", [1, 3])
@pytest.mark.parametrize("circular", [(), (0,)], ids=["line", "circle"])
def test_a_peak_a_ten_thousandth_of_the_range_wide_has_the_right_density(n_features, circular):
    layout, width = Layout(n_features, (1,), 1, (2,), circular=circular), 1e-4
    x, mean = np.zeros(layout.size), np.full(n_features, 0.4)
    layout.write_mixture(x, 0, [1.0], [mean], width**2 * np.eye(n_features)[None])
    points = mean + width * np.random.default_rng(0).normal(size=(50, n_features))
    expected = norm.logpdf(points, mean, width).sum(axis=1)
    np.testing.assert_allclose(log_densities(layout, x[None], 0, points)[0], expected, atol=0.003)
