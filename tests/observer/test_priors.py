import pickle

import numpy as np
import pytest
from scipy import stats

import mindread as mr
from mindread.choices.model.parameters import describe
from mindread.choices.model.setup import Setup
from mindread.observer.layout import Layout
from mindread.observer.truncation import weighted_points


def drawn(priors, bounds, n=4000, task="preference"):
    setup = Setup.of([mr.random_trials(task, 5, bounds)], bounds, (), priors)
    return describe(setup, setup.draw_from_prior(np.random.default_rng(0), n)[None], ["chain", "draw"]).isel(chain=0)


def follows(sample, distribution):
    return stats.kstest(np.ravel(sample), distribution).pvalue > 1e-3


def test_cube_is_the_papers_prior():
    draws = drawn("cube", [(0, 2), (-1, 1), (0, 1)])
    assert draws.sizes["component"] == 8
    np.testing.assert_allclose(draws.component_weight, 1 / 8)
    assert follows(draws.component_mean, stats.norm(0.5, 0.4**0.5).cdf)
    assert follows(draws.inverse_temperature, stats.gamma(3, scale=1 / 3).cdf)
    assert follows(draws.prior_bias, stats.beta(1.5, 1.5).cdf)
    assert follows(draws.attention, stats.beta(2.7, 0.3).cdf)
    for name, dof, mean in (("component_covariance", 7, 0.1), ("noise_covariance", 4, 0.02)):
        ours = draws[name].values.reshape(-1, 3, 3)[:4000]
        theirs = stats.wishart(dof, mean / dof * np.eye(3)).rvs(4000, random_state=0)
        for view in (lambda it: it[:, 2, 2], lambda it: it[:, 2, 1], lambda it: it[:, 1, 0], np.linalg.det):
            assert follows(view(ours), view(theirs))


def test_fish_is_the_papers_prior():
    draws = drawn("fish", [(0.3, 8.35)])
    assert follows(draws.component_mean, stats.norm(4.16, 1).cdf)
    assert follows(draws.component_covariance, stats.gamma(2, scale=0.05).cdf)
    assert follows(draws.noise_covariance, stats.expon(scale=0.02).cdf)


def test_stated_priors_are_in_the_users_units():
    priors = mr.Priors(
        components=3,
        weights="dirichlet(2)",
        mean=["normal(-5, 2)", 300],
        width=["lognormal(2, 0.5)", "lognormal(40, 1)"],
        noise=0.5,
        inverse_temperature=2,
        attention=1,
    )
    draws = drawn(priors, [(-10, 10), (0, 1000)], task="odd-one-out")
    assert follows(draws.component_mean[..., 0], stats.norm(-5, 2).cdf)
    assert follows(np.sqrt(draws.component_covariance[:, 0, 0, 1, 1]), stats.lognorm(1, scale=40).cdf)
    assert follows(draws.component_weight[:, 0, 0], stats.beta(2, 4).cdf)
    assert follows(draws.prior_bias[:, 2], stats.beta(1.5, 3).cdf)
    np.testing.assert_allclose(draws.component_mean[..., 1], 300)
    np.testing.assert_allclose(draws.noise_covariance[0], 0.25 * np.eye(2))
    np.testing.assert_allclose([draws.inverse_temperature[0], draws.attention[0]], [2, 1])


@pytest.mark.parametrize(
    ("priors", "named"),
    [
        ("salmon", "salmon"),
        ({"widht": 1}, "widht"),
        ({"width": "normal(1, 2)"}, "width"),
        ({"noise": -1}, "noise"),
        ({"noise": "wishart(1, 0.5)"}, "degrees of freedom"),
        ({"mean": [1, 2, 3]}, "3 priors for 2 features"),
        ({"attention": 1.5}, "attention"),
        ({"prior_bias": [0.5, 0.6]}, "sum to 1"),
        ({"components": 0}, "components"),
        ({"known": {"Z": "uniform"}}, '"Z"'),
        ({"known": {"P": {"means": [1], "widths": 1}}}, "1 features"),
        ({"known": {"P": {"means": [[1, 1]], "widths": -1}}}, "cannot be used"),
    ],
)
def test_a_bad_prior_is_named(priors, named):
    with pytest.raises(mr.MindreadError, match=named):
        drawn(priors, [(0, 1)] * 2, 1)


@pytest.mark.parametrize("n_features", [1, 2, 3, 6])
def test_mass_and_mean_inside_the_bounds_match_rejection_sampling(n_features):
    rng = np.random.default_rng(n_features)
    mean, root = rng.normal(0, 0.25, n_features), rng.normal(0, 0.3 / n_features**0.5, (n_features, n_features))
    covariance = root @ root.T + 0.01 * np.eye(n_features)
    sample = rng.multivariate_normal(mean, covariance, 400_000)
    inside = sample[(np.abs(sample) < 0.5).all(axis=1)]
    (points,), (weights,) = weighted_points(np.ones((1, 1)), mean[None, None], covariance[None, None], 200)
    assert weights.sum() == pytest.approx(len(inside) / len(sample), rel=0.02)
    np.testing.assert_allclose(weights @ points / weights.sum(), inside.mean(axis=0), atol=0.01)


def test_a_layout_reaches_a_worker_with_the_same_blocks():
    layout = Layout(1, (2,), 1, (2,))
    blocks = [slot.block for slot in layout.slots]
    assert all(
        slot.block is block for slot, block in zip(pickle.loads(pickle.dumps(layout)).slots, blocks, strict=True)
    )
