"""The sampler on posteriors that are known exactly, and that have nothing to do with observers."""

import math
from contextlib import nullcontext

import numpy as np
import pytest

from mindread.runtime.jit import routine
from mindread.sampling import sampler


@routine
def two_modes(model, theta, power, gradient):
    """A standard normal prior, and a likelihood of two narrow bumps, one at each of ±1 on the first coordinate."""
    width, log_height = model[0], model[1]
    left, right = -0.5 * ((theta[0] + 1) / width) ** 2, log_height - 0.5 * ((theta[0] - 1) / width) ** 2
    likelihood = max(left, right) + math.log1p(math.exp(-abs(left - right)))
    if len(gradient):
        gradient[0] = -theta[0] + power * (2 * math.exp(right - likelihood) - 1 - theta[0]) / width**2
        gradient[1] = -theta[1]
    return -0.5 * (theta[0] ** 2 + theta[1] ** 2), likelihood


@routine
def reflect(model, theta, rng):
    theta[0] = -theta[0]
    return 0.0 if model[2] else -math.inf


@routine
def stay(model, theta, rng):
    pass


class TwoModes:
    variance, pools, n_observations, seconds_per_gradient = np.ones(2), np.arange(2), 1, 1e-7

    first_latent, guide = 1, None

    def __init__(self, width, height, can_jump, starts=None):
        self.model, self.starts = np.array([width, np.log(height), can_jump]), starts

    def compiled(self):
        return two_modes, reflect, stay, self.model

    def draw_from_prior(self, rng, n):
        return rng.normal(size=(n, 2)) if self.starts is None else np.column_stack([self.starts, np.zeros(n)])

    def monitor(self, draws):
        yield draws


def test_jumps_weigh_the_modes_rightly():
    samples = sampler.sample(TwoModes(0.05, 3, True), 0, None, min_ess=2000)
    draws = samples.draws.reshape(-1, 2)
    assert samples.converged
    assert (draws[:, 0] > 0).mean() == pytest.approx(0.75, abs=0.03)
    assert np.abs(draws[:, 0]).std() == pytest.approx(0.05, rel=0.06)
    assert draws[:, 1].std() == pytest.approx(1, rel=0.06)


def test_chains_that_stay_apart_get_a_ladder_which_weighs_the_modes_rightly():
    samples = sampler.sample(TwoModes(0.12, 3, False, [-1.0, 1.0] * 4), 0, None)
    assert samples.converged
    assert samples.n_rungs > 1
    assert (samples.draws[..., 0] > 0).mean() == pytest.approx(0.75, abs=0.06)


@pytest.mark.parametrize("lucky", range(8))
def test_a_better_mode_that_one_scout_finds_stops_the_others_from_passing(lucky):
    starts = np.where(np.arange(8) == lucky, 1.0, -1.0)
    samples = sampler.sample(TwoModes(0.01, 1e3, False, starts), 0, None, max_steps=20_000)
    assert not samples.converged
    assert samples.max_rhat > 1.3


@pytest.mark.parametrize(("n_lucky", "converges"), [(1, True), (2, True), (0, False)])
def test_scouts_in_a_mode_with_no_mass_are_replaced_unless_the_better_was_found_only_once(n_lucky, converges):
    target, parties = TwoModes(0.01, 1e40, False), iter([max(n_lucky, 1), *[n_lucky] * 3])
    target.draw_from_prior = lambda rng, n: np.column_stack(
        [np.where(np.arange(n) < next(parties), 1.0, -1), np.zeros(n)]
    )
    samples = sampler.sample(target, 0, None, max_steps=20_000)
    assert samples.converged == converges
    assert (samples.draws[..., 0] > 0).all() == converges


@pytest.mark.parametrize(
    ("astray", "first_kept"),
    [(slice(0), 0), (slice(200), 225), (slice(400), None), (slice(400, 600), None)],
    ids=["never", "at first", "for too long", "midway"],
)
def test_a_chain_that_is_astray_only_at_first_is_still_warming_up(astray, first_kept):
    draws = np.random.default_rng(0).normal(size=(4, 900, 2))
    draws[2, astray, 1] += 5
    verdict = sampler.judge(TwoModes(1, 1, False), draws, draws[..., 0], 500, 400, False)
    assert (verdict.kept[0] if verdict.shortfall <= 1 else None) == first_kept
    assert len(set(verdict.kept)) == 500


def test_a_sticky_tail_stops_draws_whose_bulk_is_fine_from_passing():
    draws = np.random.default_rng(0).normal(size=(4, 500, 2))
    draws[:, 200:212, 1] = draws[:, 400:412, 1] = -4 + 0.1 * draws[:, :12, 0]
    verdict = sampler.judge(TwoModes(1, 1, False), draws, draws[..., 0], 500, 400, True)
    assert (verdict.rhat < 1.01, verdict.ess > 400, verdict.tail_ess < 400, verdict.shortfall > 1) == (True,) * 4


@routine
def cliff(model, theta, power, gradient):
    """A standard normal that ends at 1, with no slope to warn of it."""
    if len(gradient):
        gradient[0], gradient[1] = -theta[0], -theta[1]
    return -0.5 * (theta[0] ** 2 + theta[1] ** 2), -1e6 if theta[0] > 1 else 0.0


def test_divergences_are_counted_and_each_draw_has_its_own_statistics():
    smooth, walled = TwoModes(1, 1, False), TwoModes(1, 1, False, [0.0] * 8)
    walled.compiled = lambda: (cliff, reflect, stay, walled.model)
    assert not sampler.sample(smooth, 0, None).statistics["diverging"].any()
    draws, statistics = sampler.sample(walled, 0, None)[:2]
    assert statistics["diverging"].mean() > 0.05
    assert not statistics["acceptance_rate"][statistics["diverging"]].any()
    np.testing.assert_allclose(statistics["lp"], -0.5 * np.square(draws).sum(axis=2), atol=1e-5)
    assert (statistics["energy"] + statistics["lp"]).mean() == pytest.approx(2, abs=0.15)  # two momenta, two ridges


def test_a_guide_that_is_wrong_steers_but_leaves_the_posterior_exact():
    target = TwoModes(0.3, 3, True)
    target.guide = TwoModes(0.4, 1, True)
    draws = sampler.sample(target, 0, None, min_ess=4000).draws[..., 0]
    grid = np.linspace(-4, 4, 2001)
    exact = np.exp([sum(two_modes(target.model, np.array([x, 0]), 1.0, grid[:0])) for x in grid])
    assert draws.mean() == pytest.approx(np.average(grid, weights=exact), abs=0.04)
    assert np.abs(draws).std() == pytest.approx(np.cov(np.abs(grid), aweights=exact, ddof=0) ** 0.5, rel=0.04)


def test_a_guide_that_is_useless_is_dropped():
    target = TwoModes(0.01, 3, True)
    target.guide = TwoModes(2, 1, True)
    samples = sampler.sample(target, 0, None, max_steps=100_000)
    assert samples.converged
    assert np.abs(samples.draws[..., 0]).std() == pytest.approx(0.01, rel=0.1)


@routine
def ridge(model, theta, power, gradient):
    """A standard normal prior, and data that measure the first coordinate less the mean of the others."""
    gap, prior = theta[0], -0.5 * theta[0] ** 2
    for at in range(1, len(theta)):
        gap, prior = gap - theta[at] / (len(theta) - 1), prior - 0.5 * theta[at] ** 2
    for at in range(len(gradient)):
        gradient[at] = -theta[at] + power * gap / model[0] ** 2 * (1 / (len(theta) - 1) if at else -1)
    return prior, -0.5 * (gap / model[0]) ** 2


class Ridge(TwoModes):
    variance, pools, first_latent, n_observations = np.ones(3), np.array([0, 1, 1]), 3, 1000

    def compiled(self):
        return ridge, reflect, stay, self.model

    def draw_from_prior(self, rng, n):
        return rng.normal(size=(n, 3))

    def monitor(self, draws):
        yield draws[:, :1]


def test_a_narrow_ridge_is_found_and_crossed_in_a_few_steps():
    samples = sampler.sample(Ridge(0.01, 1, False), 0, None, min_ess=1500)
    assert samples.converged
    assert samples.draws[..., 0].var() == pytest.approx(1 / 3, rel=0.1)
    assert (samples.draws @ [1, -0.5, -0.5]).std() == pytest.approx(0.01, rel=0.06)
    assert samples.statistics["n_steps"].mean() < 25  # it is 60 times as long as it is wide


def test_a_low_limit_on_steps_does_not_shorten_the_first_round():
    hurried, usual = (sampler.sample(Ridge(0.01, 1, False), 0, None, max_steps=most) for most in (1, 10**6))
    assert hurried.statistics["n_steps"].mean() > 0.9 * usual.statistics["n_steps"].mean() > 1.5


def test_progress_tells_r_hat(monkeypatch):
    said = []
    monkeypatch.setattr(sampler, "track", lambda *_: nullcontext(lambda amount, status: said.append(status)))
    sampler.sample(TwoModes(0.01, 1, False, [-1.0, 1.0] * 4), 0, None, max_steps=20_000)
    assert float(said[-1].split()[1].rstrip(",")) > 1.3
