from dataclasses import replace

import numpy as np
import pytest
from observer_reference import response_probabilities
from scipy.stats import beta, norm

import mindread as mr
from benchmarks.observer import hard, paper
from benchmarks.observer.common import FISH, excess_loss, misplaced, peaked, points_over
from mindread.observer.tasks import CHOICE_NAMES
from mindread.sampling.diagnostics import diagnose

POINTS = points_over(FISH, 100)
TWO_PEAKS = mr.Observer(mr.Mixture([3, 5.5], 0.4), bounds=FISH, noise=0.15, attention=0.95)


def mean_density(fit, points=POINTS, **which):
    return fit.density(points, **which).mean(["chain", "draw"]).values


@pytest.fixture(scope="module")
def fit():
    return mr.fit(mr.simulate(TWO_PEAKS, "preference", 500), bounds=FISH)


@pytest.mark.parametrize("task", CHOICE_NAMES)
def test_two_peaks_converge_in_every_task_and_seeds_agree(task):
    other = mr.Mixture([2, 7], 0.8)
    names = {"categorisation": ("1", "2"), "preference-inferred-q": ("P", "Q")}.get(task, ("P",))
    observer = replace(TWO_PEAKS, distributions=dict(zip(names, [TWO_PEAKS.distributions["P"], other], strict=False)))
    trials, test = mr.simulate(observer, task, 500), mr.random_trials(task, 500, FISH, seed=1)
    fits = [mr.fit(trials, bounds=FISH, seed=seed) for seed in (1, 2)]
    assert all(fit.converged and fit.max_rhat <= 1.01 and fit.min_ess >= 400 for fit in fits)
    assert diagnose(np.concatenate([fit.density(POINTS, names[0]) for fit in fits]))[0].max() < 1.015
    assert excess_loss(observer.predict(test), fits[0].predict(test)) < 0.03


@pytest.mark.parametrize(
    ("task", "options"), [("preference", {"n_stimuli": 4}), ("categorisation", {"responses": "abc"})]
)
def test_more_than_two_responses_are_recovered(task, options):
    categories = {name: mr.Mixture([mean], 0.9) for name, mean in zip("abc", (2, 4, 6), strict=True)}
    observer = replace(TWO_PEAKS, distributions=categories) if task == "categorisation" else TWO_PEAKS
    trials = mr.simulate(observer, mr.random_trials(task, 400, FISH, **options))
    fit = mr.fit(trials, priors={"components": 3})
    assert fit.posterior.prior_bias.sum("hypothesis").values == pytest.approx(1)
    assert excess_loss(observer.predict(trials), fit.predict(trials)) < 0.03


def test_the_posterior_matches_quadrature():
    """With all but a mean and β fixed, the posterior is a 2-D integral."""
    observer = mr.Observer(mr.Mixture([0.1], 0.2), bounds=[(-0.5, 0.5)], noise=0.05, attention=0.9)
    trials = mr.simulate(observer, "membership", 60)
    priors = mr.Priors(
        1,
        mean="normal(0, 0.3)",
        width=0.2,
        noise=0.05,
        prior_bias=0.5,
        inverse_temperature="lognormal(1, 0.5)",
        attention=0.9,
    )
    draws = mr.fit(trials, bounds=observer.bounds, priors=priors, min_ess=3000).posterior
    means, log_betas = np.linspace(-0.5, 0.6, 60), np.linspace(-2.2, 2, 40)
    log_posterior = norm(0, 0.3).logpdf(means)[:, None] + norm(0, 0.5).logpdf(log_betas)
    for i, j in np.ndindex(log_posterior.shape):
        model = {"P": ([1], [[means[i]]], [[[0.04]]])}, np.array([[0.0025]]), [0.5, 0.5], np.exp(log_betas[j]), 0.9
        log_posterior[i, j] += trials.log_probability(response_probabilities(trials.task, trials.stimuli, *model)).sum()
    weights = np.exp(log_posterior) / np.exp(log_posterior).sum()
    for grid, mass, values in (
        (means, weights.sum(1), draws.component_mean),
        (log_betas, weights.sum(0), np.log(draws.inverse_temperature)),
    ):
        sd = np.sqrt(mass @ (grid - mass @ grid) ** 2)
        assert float(values.mean()) == pytest.approx(mass @ grid, abs=0.07 * sd)
        assert float(values.std()) == pytest.approx(sd, rel=0.07)


def test_the_papers_parameters_are_recovered():
    runs = [paper.recover("discrimination", seed, 1000) for seed in range(16)]
    assert all(run["converged"] for run in runs)
    assert np.corrcoef([[run["π"], run["true π"]] for run in runs], rowvar=False)[0, 1] > 0.72
    assert np.mean([run["covers P"] for run in runs]) > 0.75


@pytest.mark.parametrize("case", ["50 trials", "one key", "inattentive", "3-D, 50 trials"])
def test_hard_posteriors(case):
    outcome = hard.attempt(case)
    assert outcome["converged"] == 2
    assert outcome["between seeds"] < 1.02


def test_the_density_is_the_mixture_per_unit_of_the_feature(fit):
    draw = fit.posterior.isel(chain=1, draw=7, distribution=0, feature=0, other_feature=0)
    components = norm(draw.component_mean.values, np.sqrt(draw.component_covariance.values))
    plain, inside = (
        components.pdf(POINTS) @ draw.component_weight.values,
        np.diff(components.cdf(np.transpose(FISH)), axis=0)[0],
    )
    np.testing.assert_allclose(fit.density(POINTS, renormalise=False)[1, 7], plain, rtol=1e-3)
    np.testing.assert_allclose(fit.density(POINTS)[1, 7], plain / (inside @ draw.component_weight.values), rtol=1e-3)
    assert misplaced(mean_density(fit), TWO_PEAKS.density(POINTS)) < 0.2


def test_units_do_not_matter(fit):
    trials = fit.trials[0]
    other = mr.fit(replace(trials, stimuli=trials.stimuli * 1000 + 1e6), bounds=np.multiply(FISH, 1000) + 1e6)
    assert misplaced(mean_density(fit), mean_density(other, POINTS * 1000 + 1e6)) < 0.02
    assert mean_density(other, POINTS * 1000 + 1e6).sum() == pytest.approx(mean_density(fit).sum() / 1000, rel=1e-3)


def test_a_log_scale_gives_densities_per_unit_of_the_feature():
    observer = mr.Observer(mr.Mixture([np.log(10)], 0.5), bounds=[(1, 100)], noise=0.1, log_scale=["x"])
    points = np.linspace(1, 100, 400)
    np.testing.assert_allclose(observer.density(points), norm(np.log(10), 0.5).pdf(np.log(points)) / points, rtol=1e-3)
    fit = mr.fit(mr.simulate(observer, "preference", 400), log_scale="x")
    assert misplaced(mean_density(fit, points), observer.density(points)) < 0.25
    with pytest.raises(mr.MindreadError, match="log scale"):
        fit.density([0.0])


def test_a_seed_gives_the_same_draws_with_any_number_of_threads(fit):
    for n_jobs in (1, 3):
        assert mr.fit(fit.trials, bounds=FISH, n_jobs=n_jobs).posterior.identical(fit.posterior)


def test_reaching_the_cap_is_said_with_the_remedy():
    trials = mr.simulate(peaked(4, 1, 0.02, 0, "categorisation"), "categorisation", 3000)
    with pytest.warns(mr.MindreadWarning, match=r"did not converge.*max_steps"):
        capped = mr.fit(trials, max_steps=1)
    assert not capped.converged
    assert "did not converge" in repr(capped)


def test_another_task_is_predicted_with_even_odds_and_typical_behaviour(fit):
    test = mr.random_trials("membership", 300, FISH)
    draws = fit.posterior.isel(distribution=0).stack(sample=["chain", "draw"]).transpose("sample", ...)
    middle, span = np.mean(FISH), np.ptp(FISH)
    expected = [
        response_probabilities(
            test.task,
            (test.stimuli - middle) / span,
            {"P": (w, (m - middle) / span, c / span**2)},
            n / span**2,
            [0.5, 0.5],
            1,
            0.9,
        )
        for w, m, c, n in zip(
            *(
                draws[name].values[::5]
                for name in ("component_weight", "component_mean", "component_covariance", "noise_covariance")
            ),
            strict=True,
        )
    ]
    np.testing.assert_allclose(fit.predict(test), np.mean(expected, axis=0), atol=0.02)


def test_a_joint_fit_narrows_what_preference_leaves_open(fit):
    joint = mr.fit([fit.trials[0], mr.simulate(TWO_PEAKS, "discrimination", 500)], bounds=FISH)
    assert joint.posterior.inverse_temperature.task.values.tolist() == ["preference", "discrimination"]
    assert np.log(joint.posterior.noise_covariance).std() < 0.5 * np.log(fit.posterior.noise_covariance).std()
    assert fit.summary()["set_by"]["noise_sd"] != "data"
    assert joint.summary()["set_by"]["noise_sd"] == "data"


def test_categories_match_by_name_in_any_order_and_give_a_boundary():
    categories = {"b": mr.Mixture([0], 10), "p": mr.Mixture([40], 10)}
    observer = mr.Observer(categories, bounds=[(-20, 60)], noise=3, prior_bias=0.8)
    trials = mr.simulate(observer, "categorisation", 600)
    fit = mr.fit(trials, priors=mr.Priors(known=categories, inverse_temperature=1, noise=3))
    boundary = fit.summary().loc["boundary"]
    assert boundary["lower"] - 0.5 < 20 + 109 * np.log(4) / 40 < boundary["upper"] + 0.5
    np.testing.assert_allclose(
        fit.decision_curve([20])[..., 0], np.log(fit.posterior.prior_bias / (1 - fit.posterior.prior_bias)), atol=1e-3
    )
    swapped = mr.read_trials(trials.to_frame(), "categorisation", ["x"], "response", ["P", "B"])
    np.testing.assert_allclose(fit.predict(swapped), fit.predict(trials)[:, ::-1], atol=1e-6)
    unnamed = mr.read_trials(trials.to_frame(), "categorisation", ["x"])
    np.testing.assert_array_equal(fit.predict(unnamed), fit.predict(trials))


def test_degenerate_studies_work_or_say_why_not(fit):
    fixed = mr.Priors(known=TWO_PEAKS.distributions, noise=0.15, prior_bias=0.5, inverse_temperature=1, attention=0.95)
    nothing_free = mr.fit(fit.trials, bounds=FISH, priors=fixed)
    assert nothing_free.converged
    np.testing.assert_allclose(nothing_free.predict(fit.trials[0]), TWO_PEAKS.predict(fit.trials[0]), atol=1e-4)
    assert set(nothing_free.summary()["set_by"]) == {"fixed"}
    assert "1 preference trials" in mr.choices_report(mr.fit(fit.trials[0][0])).methods
    assert fit.predict(fit.trials[0][:0]).shape == (0, 2)
    with pytest.raises(mr.MindreadError, match="Give bounds"):
        mr.fit(mr.simulate(TWO_PEAKS, "membership", 1))


def test_simulated_one_back_trials_are_a_sequence():
    trials = mr.simulate(TWO_PEAKS, "one-back", 50)
    read = mr.read_trials(trials.to_frame(), "one-back", ["x_2"], "response", [1, 2])
    np.testing.assert_allclose(read.stimuli, trials.stimuli[1:])


def test_one_seed_gives_one_person_but_independent_responses():
    guesser = mr.Observer(mr.Mixture([0.5], 0.1), bounds=[(0, 1)], noise=0.1, attention=0)
    first, second = (mr.simulate(guesser, task, 2000) for task in ("preference", "discrimination"))
    assert abs(np.corrcoef(first.response, second.response)[0, 1]) < 0.08
    assert abs(np.corrcoef(first.stimuli[:, 0, 0], second.stimuli[:, 0, 0])[0, 1]) < 0.08
    people = [mr.simulate("default", task, 5, bounds=[(0, 1)]).truth for task in ("preference", "discrimination")]
    np.testing.assert_array_equal(*(person.density([0.2, 0.7]) for person in people))


def test_each_noise_level_has_its_own_noise():
    observer = replace(TWO_PEAKS, noise={"dim": 0.4, "bright": 0.15})
    design = replace(mr.random_trials("discrimination", 2000, FISH), noise_level=np.resize(["dim", "bright"], 2000))
    fit = mr.fit(mr.simulate(observer, design), priors={"inverse_temperature": 1, "components": 3})
    np.testing.assert_allclose(fit.summary()["median"][["noise_sd[dim]", "noise_sd[bright]"]], [0.4, 0.15], rtol=0.2)
    with pytest.raises(mr.MindreadError, match=r"No noise level is given\. Choose one of: bright, dim"):
        fit.predict(replace(design, noise_level=None))


def test_a_declared_task_fits_like_the_built_in_one():
    declared = mr.Task("mine", ["{1}~P {2}~uniform", "{2}~P, {1}~uniform"])
    trials = mr.simulate(peaked(2, 1, 0.05, 0), "preference", 50)
    assert mr.fit(replace(trials, task=declared)).posterior.identical(mr.fit(trials).posterior)


@pytest.mark.parametrize(
    ("hypotheses", "message"),
    [
        (["{1}~P"], "two hypotheses"),
        (["{1}~P", "1~Q"], "cannot read"),
        (["{1,2}~P", "{1}~P"], "exactly once"),
        (["{1}~P", "{1}~P"], "twice"),
    ],
)
def test_a_bad_declaration_is_named(hypotheses, message):
    with pytest.raises(mr.MindreadError, match=message):
        mr.Task("mine", hypotheses)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pooling": "some"}, "pooling"),
        ({"bounds": [(3, 1)]}, "low below high"),
        ({"bounds": [(0, 9), (0, 9)]}, "each feature"),
        ({"bounds": [(0, 1)]}, "outside the bounds"),
        ({"log_scale": "size"}, "size"),
        ({"min_ess": 0}, "min_ess"),
        ({"min_ess": 10**9}, "limit"),
    ],
)
def test_a_bad_option_is_named(fit, options, message):
    with pytest.raises(mr.MindreadError, match=message):
        mr.fit(fit.trials, **options)


def test_simulating_from_a_fit_takes_one_of_its_draws(fit):
    trials = mr.simulate(fit, "preference", 4000, seed=3)
    gaps = np.abs(fit.density(POINTS).values - trials.truth.density(POINTS)).max(axis=2)
    assert gaps.min() < 1e-4 < np.median(gaps)
    probability = trials.truth.predict(trials)[:, 1]
    for chosen in (probability < 0.5, probability >= 0.5):
        assert trials.response[chosen].mean() == pytest.approx(probability[chosen].mean(), abs=0.025)


def test_divergence_tells_observers_apart(fit):
    same = mr.divergence(fit, mr.fit(mr.simulate(TWO_PEAKS, "preference", 500, seed=1), bounds=FISH))
    other = mr.divergence(fit, mr.fit(mr.simulate(peaked(1, 1, 0.05, 0, bounds=FISH[0]), "preference", 500)))
    assert same.lower < 2 * same.if_same
    assert other.lower > same.median
    assert other.lower > 2 * other.if_same
    assert other.upper <= 1


def test_the_posterior_of_attention_matches_quadrature():
    trials = mr.simulate(TWO_PEAKS, "preference", 60)
    known = mr.Priors(known=TWO_PEAKS.distributions, noise=0.15, prior_bias=0.5, inverse_temperature=1)
    draws = mr.fit(trials, bounds=FISH, priors=known, min_ess=4000).posterior.attention.values.ravel()
    attentive = np.exp(trials.log_probability(replace(TWO_PEAKS, attention=1 - 1e-9).predict(trials)))
    kappas = beta(2.7, 0.3).ppf((np.arange(20_000) + 0.5) / 20_000)[:, None]
    mass = np.cumsum(((1 - kappas) / 2 + kappas * attentive).prod(axis=1))
    shares = np.array([0.05, 0.25, 0.5, 0.75, 0.9])
    expected = kappas[np.searchsorted(mass / mass[-1], shares), 0]
    np.testing.assert_allclose((draws[:, None] < expected).mean(axis=0), shares, atol=0.02)
