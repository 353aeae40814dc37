"""Each likelihood with percepts against brute-force simulation, and the bounds on the quadrature's error."""

from dataclasses import replace

import numpy as np
import pytest
from percept_reference import Actor
from scipy.stats import multivariate_normal, norm

import mindread as mr
from mindread.choices.fitting import study_target
from mindread.choices.model.roster import Roster
from mindread.choices.model.setup import Setup
from mindread.observer.responses.estimation import DENSITY
from mindread.observer.tasks import CHOICE_NAMES, resolve_task

TWO_PEAKS = mr.Mixture([0.3, 0.7], [0.07, 0.1], [0.4, 0.6])
NOISE = {"low": 0.04, "high": 0.1}
SHAPES = pytest.mark.parametrize("circular", [(), ("x",)], ids=["line", "circle"])


def observer(distributions=TWO_PEAKS, **options):
    weights = [0.4, -0.3, 0.5, 0.2] if options.get("encoding") == "free" else ()
    options = {"noise": NOISE, "motor_noise": 0.03, "encoding_weights": weights} | options
    return mr.Observer(distributions, bounds=[(0, 1)], **options)


def trials_of(task, stimuli, levels, response=None):
    task, stimuli = resolve_task(task), np.array(stimuli, float)
    levels = np.tile(np.array(levels, object), (len(stimuli), 1))
    return mr.Trials(task, stimuli[:, :, None], response, ("",) * task.n_responses, ("x",), noise_level=levels)


def density(person, stimulus, level, responses):
    trials = trials_of("estimation", np.full((len(responses), 1), stimulus), [level], responses)
    setup, x = person.model((trials.task,))
    return setup.probabilities(x, trials)[0, :, DENSITY].astype(float)


@SHAPES
@pytest.mark.parametrize("encoding", ["even", "efficient", "free"])
@pytest.mark.parametrize("rule", ["mean", "median", "softmax"])
def test_estimates_are_distributed_as_simulated(rule, encoding, circular):
    """To 0.015 in the distribution function, of which 0.005 may be the simulation's.

    A median can jump within one cell of percepts, which holds 7% of them, and a third of that may be misplaced.
    """
    person = observer(rule=rule, encoding=encoding, circular=circular, inverse_temperature=2)
    for stimulus, level in ((0.12, "low"), (0.48, "high"), (0.93, "high")):
        simulated, edges = (
            Actor(person).responses(stimulus, NOISE[level], 60_000),
            np.linspace(-0.5, 0.5, 501) + stimulus,
        )
        if circular:
            simulated -= np.round(simulated - stimulus)
        else:
            edges = np.linspace(-0.4, 1.4, 901)
        below = np.cumsum(density(person, stimulus, level, (edges[1:] + edges[:-1]) / 2)) * 0.002
        shares = np.searchsorted(np.sort(simulated), edges[1:]) / len(simulated)
        np.testing.assert_allclose(below, shares, atol=0.025 if rule == "median" else 0.015)
        if circular and abs(np.exp(2j * np.pi * simulated).mean()) < 0.4:  # the direction of a short mean is noisy
            simulated = Actor(person).responses(stimulus, NOISE[level], 2_000_000)
        expected = np.angle(np.exp(2j * np.pi * simulated).mean()) / (2 * np.pi) % 1 if circular else simulated.mean()
        assert person.predict(trials_of("estimation", [[stimulus]], [level]))[0, 0] == pytest.approx(
            expected, abs=0.003
        )


@pytest.mark.parametrize("noise", [0.003, 0.03, 0.3])
@pytest.mark.parametrize("motor", [0, 0.001, 0.05])
def test_one_gaussian_has_its_closed_form_however_small_the_motor_noise(noise, motor):
    person, weight = (
        observer(mr.Mixture([0.4], 0.15), noise={"a": noise}, motor_noise=motor),
        1 / (1 + (noise / 0.15) ** 2),
    )
    exact = norm(0.4 + weight * (0.62 - 0.4), np.hypot(weight * noise, motor))
    responses = exact.ppf(np.linspace(0.001, 0.999, 400))
    np.testing.assert_allclose(density(person, 0.62, "a", responses), exact.pdf(responses), rtol=0.01)


@pytest.mark.parametrize("motor", [0.002, 0.02])
def test_a_sharp_turn_in_the_estimate_misplaces_little(motor):
    """Narrow peaks four SDs of the noise apart, against a quadrature that is 300 times as fine."""
    person = observer(mr.Mixture([0.3, 0.7], 0.03), motor_noise=motor)
    percepts, responses = np.linspace(-0.2, 1.2, 14_001), np.linspace(0.1, 0.9, 801)
    first = 1 / (1 + np.exp(((percepts - 0.3) ** 2 - (percepts - 0.7) ** 2) / (2 * 0.0109)))
    estimates = percepts + 0.01 / 0.0109 * (0.7 - 0.4 * first - percepts)
    exact = norm.pdf(responses[:, None], estimates, motor) @ norm.pdf(percepts, 0.47, 0.1) * 1e-4
    assert np.abs(np.cumsum(density(person, 0.47, "high", responses) - exact)).max() * 0.001 < 0.015


@pytest.mark.parametrize("options", [{}, {"circular": ["x"]}, {"log_scale": ["x"]}])
def test_simulated_estimates_follow_the_likelihood_with_lapses(options):
    mixture = mr.Mixture([0.3], 0.2) if "log_scale" in options else mr.Mixture([1.4], 0.2)
    person = mr.Observer(mixture, bounds=[(1, 2)], noise={"a": 0.1}, motor_noise=0.03, attention=0.8, **options)
    trials = mr.simulate(person, trials_of("estimation", np.full((20_000, 1), 1.7), ["a"]))
    edges = np.linspace(1, 2, 401)
    mass = np.cumsum(density(person, 1.7, "a", (edges[1:] + edges[:-1]) / 2)) / 400
    np.testing.assert_allclose(mass, np.cumsum(np.histogram(trials.response, edges)[0]) / len(trials), atol=0.012)
    assert mass[-1] == pytest.approx(1, abs=0.02)


def test_rounded_responses_are_never_more_than_certain():
    trials = trials_of("estimation", np.linspace(0, 10, 60)[:, None], ["a"], np.resize([4.0, 5, 5, 5, 6], 60))
    priors = mr.Priors(motor_noise=1e-6, attention=1, noise=3, known={"P": mr.Mixture([5], 1e-3)})
    setup = Setup.of([trials], [(0, 10)], (), priors)
    assert setup.probabilities(setup.prior_table["a"][None], trials)[0, :, DENSITY].max() == pytest.approx(1, abs=0.01)


def test_merged_trials_keep_the_differences_in_log_likelihood():
    rng = np.random.default_rng(0)
    stimuli = rng.choice(np.linspace(0.2, 0.8, 6), (4000, 1)) + rng.uniform(-0.003, 0.003, (4000, 1))
    trials = mr.simulate(observer(attention=0.97), trials_of("estimation", stimuli, ["high"]))
    setup, x = observer(attention=0.97, noise={"high": 0.1}).model((trials.task,))
    log_density, _, _, model = study_target(setup, Roster.of([trials]), [trials], "none").guide.compiled()
    assert len(model.design.counts) * 32 < len(trials) / 4
    xs = x + 0.02 * rng.normal(size=(8, x.shape[1])) * (np.arange(x.shape[1]) // 2 != 1) * (x != 0)
    gaps = [log_density(model, it, 1.0, it[:0])[1] for it in xs] - trials.log_probability(
        setup.probabilities(xs, trials)
    ).sum(axis=1, dtype=float)
    assert np.abs(gaps).max() < 2 and np.ptp(gaps) < 0.3


@SHAPES
@pytest.mark.parametrize(
    ("rule", "encoding"), [("mean", "even"), ("median", "even"), ("mean", "efficient"), ("median", "free")]
)
@pytest.mark.parametrize("levels", [("low", "high"), ("high", "low"), ("high", "high")])
def test_comparisons_are_as_simulated(rule, encoding, levels, circular):
    person = observer(rule=rule, encoding=encoding, circular=circular, comparison_bias=0.02, attention=0.9)
    stimuli = [(0.15, 0.2), (0.55, 0.47), (0.95, 0.03) if circular else (0.9, 0.8)]
    expected = [Actor(person).first_is_larger(pair, [NOISE[it] for it in levels], 60_000) for pair in stimuli]
    np.testing.assert_allclose(person.predict(trials_of("comparison", stimuli, levels))[:, 0], expected, atol=0.012)


def test_a_comparison_with_equal_noise_is_a_cumulative_normal_whatever_p():
    stimuli = np.random.default_rng(0).uniform(0.3, 0.7, (100, 2))
    found = observer(comparison_bias=-0.05).predict(trials_of("comparison", stimuli, ["high", "high"]))[:, 0]
    np.testing.assert_allclose(found, norm.cdf((stimuli[:, 0] - 0.05 - stimuli[:, 1]) / (0.1 * 2**0.5)), atol=2e-5)


@SHAPES
@pytest.mark.parametrize("percept", ["exact", "noisy"])
@pytest.mark.parametrize("name", CHOICE_NAMES)
def test_choices_with_a_noise_for_each_stimulus_are_as_simulated(name, percept, circular):
    task, rng = resolve_task(name), np.random.default_rng(0)
    distributions = dict(zip(task.distributions, [TWO_PEAKS, mr.Mixture([0.05], 0.15)], strict=False))
    person = observer(distributions, percept=percept, circular=circular, inverse_temperature=2, attention=0.9)
    levels = ["high", "low", "high"][: task.n_stimuli]
    stimuli = np.array([[0.02], [0.5], [0.85]]) + rng.normal(0, 0.1, (3, task.n_stimuli))
    stimuli = stimuli % 1 if circular else stimuli
    expected = [Actor(person).choices(task, each, [NOISE[it] for it in levels], 8000) for each in stimuli]
    tolerance = 1e-3 if percept == "exact" else 0.015 if task.n_stimuli < 3 else 0.025
    np.testing.assert_allclose(person.predict(trials_of(name, stimuli, levels)), expected, atol=tolerance)


@pytest.mark.parametrize("name", CHOICE_NAMES)
def test_a_circular_feature_beside_a_linear_one_turns_with_its_stimuli(name):
    task, rng = resolve_task(name), np.random.default_rng(0)
    stimuli = rng.uniform(0, 1, (40, 1, 2)) + rng.normal(0, 0.05, (40, task.n_stimuli, 2))
    trials = mr.Trials(task, stimuli, None, ("",) * task.n_responses, ("a", "b"))

    def predicted(turn, circular=("a",), rows=slice(None)):
        means, shape = np.array([[0.45 + turn, 0.3], [0.55 + turn, 0.6]]), [[0.01, 0.006], [0.006, 0.02]]
        held = {it: mr.Mixture(means + 0.05 * at, covariances=shape) for at, it in enumerate(task.distributions)}
        person = mr.Observer(held, bounds=[(0, 1)] * 2, noise=0.05, features=("a", "b"), circular=circular)
        turned = np.stack([(stimuli[..., 0] + turn) % 1, stimuli[..., 1]], axis=2)
        return person.predict(replace(trials, stimuli=turned)[rows])

    np.testing.assert_allclose(predicted(0.43), predicted(0), atol=2e-4)
    if name == "categorisation":  # a ratio of two tails can hang on the next turn of the circle, so sum the turns
        shape, means = [[0.0125, 0.006], [0.006, 0.0225]], np.array([[0.45, 0.3], [0.55, 0.6]])
        turns = np.array([[turn, 0] for turn in range(-2, 3)])
        first, second = (
            sum(multivariate_normal(mean + shift + turn, shape).pdf(stimuli[:, 0]) for mean in means for turn in turns)
            for shift in (0, 0.05)
        )
        np.testing.assert_allclose(predicted(0)[:, 0], first / (first + second), atol=1e-5)
        return
    inner = (np.abs(stimuli[..., 0] - 0.5) < 0.3).all(axis=1)  # where the circle is as good as a line
    np.testing.assert_allclose(predicted(0, rows=inner), predicted(0, (), inner), atol=2e-4)


def test_each_stimulus_has_its_own_noise_on_several_features():
    mixture, trials = mr.Mixture([[0.4, 0.6]], 0.1), mr.random_trials("preference", 20, [(0, 1)] * 2)
    trials = replace(trials, noise_level=np.tile(np.array(["low", "high"], object), (20, 1)))
    logs = [
        norm.logpdf(trials.stimuli[:, at], [0.4, 0.6], np.hypot(0.1, sd)).sum(axis=1)
        for at, sd in enumerate(NOISE.values())
    ]
    found = mr.Observer(mixture, bounds=[(0, 1)] * 2, noise=NOISE).predict(trials)[:, 0]
    np.testing.assert_allclose(found, 1 / (1 + np.exp(logs[1] - logs[0])), atol=1e-4)
