"""Peaks, boundaries and contrasts against known truths, and what a report says of them."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import multivariate_normal

import mindread as mr
from benchmarks.observer.coverage import answered
from mindread.choices.measures import views
from mindread.choices.measures.base import align
from mindread.choices.measures.digits import number, width_of
from mindread.observer.modes import Mixtures, modes, reach
from mindread.report.choices.report import write_choices

pytestmark = pytest.mark.filterwarnings("ignore:The sampler did not converge")  # these fits are cut short
QUICK = {"min_ess": 100, "max_steps": 20_000}
UNIT = [(0, 1)]


def random_mixture(rng, n_features, n_components=3):
    roots = rng.normal(0, 0.04, (n_components, n_features, n_features))
    covariances = roots @ roots.swapaxes(1, 2) + 0.003 * np.eye(n_features)
    return rng.dirichlet(np.full(n_components, 3)), rng.uniform(-0.6, 0.6, (n_components, n_features)), covariances


def density_of(weights, means, covariances):
    parts = list(map(multivariate_normal, means, covariances))
    return lambda points: sum(weight * part.pdf(points) for weight, part in zip(weights, parts, strict=True))


@given(st.integers(0, 999), st.integers(1, 4))
def test_modes_are_scipys_maxima_inside_the_bounds(seed, n_features):
    mixture = random_mixture(np.random.default_rng(seed), n_features)
    density, box = density_of(*mixture), [(-0.5, 0.5)] * n_features
    places, heights = (it[0] for it in modes(Mixtures.of(*(it[None] for it in mixture)), mixture[1][None], 0.9))
    for place, height in zip(places[heights > -np.inf], heights[heights > -np.inf], strict=True):
        np.testing.assert_allclose(minimize(lambda at: -np.log(density(at)), place, bounds=box).x, place, atol=2e-3)
        assert height == pytest.approx(np.log(density(place)))
    assert heights.max() >= np.log(density(np.clip(mixture[1], -0.5, 0.5)).max()) - 1e-9


def test_a_gaussians_log_density_falls_by_a_half_in_one_sd():
    mixtures = Mixtures.of(np.ones((1, 1)), np.array([[[0.45, 0.0]]]), np.diag([0.1, 0.03])[None, None] ** 2)
    np.testing.assert_allclose(reach(mixtures, mixtures.means, np.array([0.5])), [[[0.1, 0.03]]])


@given(st.integers(0, 999), st.sampled_from([[0], [1, 0], [0, 2]]))
def test_marginals_inside_the_bounds_match_quadrature(seed, axes):
    n_features, steps = len(axes) + 1, np.linspace(-0.5, 0.5, 41)
    weights, means, covariances = random_mixture(np.random.default_rng(seed), n_features)
    whole = density_of(weights, 0.7 * means, covariances)(
        np.stack(np.meshgrid(*[steps] * n_features, indexing="ij"), -1)
    )
    expected = np.trapezoid(np.moveaxis(whole, axes, range(len(axes))), steps)
    found = views.marginal((weights[None], 0.7 * means[None], covariances[None]), axes, steps)[0]
    np.testing.assert_allclose(found / found.max(), expected / expected.max(), atol=0.02)


def test_landmarks_are_paired_by_place_whatever_their_heights():
    table = align([np.array([[-0.2, 1], [0.2, 0.3]]), np.array([[0.25, 1], [-0.15, 0.3]]), np.array([[0.22, 0.6]])])
    np.testing.assert_allclose(table[:, :, 0], [[-0.2, 0.2], [-0.15, 0.25], [-0.2, 0.22]])
    assert table[2, 0, 1] == 0


@given(st.floats(-1e7, 1e7), st.floats(1e-6, 1e5))
def test_an_intervals_ends_print_apart_and_near_their_values(lower, width):
    ends = lower, lower + width
    printed = [float(number(it, width_of(*ends)).replace("−", "-")) for it in ends]
    assert printed == pytest.approx(ends, abs=width / 20)
    assert np.sign(printed).tolist() == np.sign(ends).tolist() or ends[0] <= 0 <= ends[1]


@pytest.mark.parametrize("n_features", [1, 2])
def test_two_peaks_are_found_the_highest_first(n_features):
    means = np.array([[7.2, 3.0], [2.5, 6.5]])[:, :n_features]
    observer = mr.Observer(mr.Mixture(means, 0.8, [0.8, 0.2]), bounds=[(0, 10)] * n_features, noise=0.3)
    fit = mr.fit(mr.simulate(observer, "preference", 1500), priors={"components": 3}, **QUICK)
    peaks = fit.peaks()
    assert list(peaks) == ["peak", "feature", "median", "lower", "upper", "probability"]
    likely = peaks[peaks["probability"] > 0.5]
    assert likely["peak"].tolist() == np.repeat([1, 2], n_features).tolist()
    np.testing.assert_allclose(likely["median"], means.ravel(), atol=0.3)
    table = fit.summary()
    np.testing.assert_array_equal(table["median"].filter(like="peak"), likely["median"])
    assert table["median"]["height_2"] == pytest.approx(np.log(0.25), abs=0.6)
    assert table["median"].filter(like="tolerance_1").tolist() == pytest.approx(
        [np.sqrt(2 * 0.73)] * n_features, rel=0.2
    )


def test_a_guesser_has_no_peak_and_a_rising_preference_peaks_at_the_edge():
    trials, rng = mr.random_trials("preference", 400, UNIT), np.random.default_rng(0)
    guessers = [mr.fit(answered(trials, np.zeros(400), rng), bounds=UNIT, **QUICK) for _ in range(5)]
    assert np.median([it.summary()["probability"]["peak"] for it in guessers]) < 0.2
    assert "do not locate a peak" in mr.choices_report(guessers[0]).answer[0]
    rising = mr.fit(
        answered(trials, 12 * (trials.stimuli[:, 0, 0] - trials.stimuli[:, 1, 0]), rng), bounds=UNIT, **QUICK
    )
    assert rising.peaks()["lower"][0] > 0.85
    assert rising.peaks()["upper"][0] == 1


@pytest.mark.parametrize("seed", range(4))
def test_accuracy_that_rises_from_chance_has_no_boundary(seed):
    trials = mr.random_trials("categorisation", 300, UNIT, seed=seed)
    correct = np.random.default_rng(seed).random(300) < 0.5 + 0.48 * expit(15 * (trials.stimuli[:, 0, 0] - 0.6))
    fit = mr.fit(replace(trials, response=(~correct).astype(int)), **QUICK)
    assert set(fit.summary()["set_by"].filter(like="boundary")) <= {"doubtful"}
    with pytest.raises(mr.MindreadError, match="no peaks"):
        fit.peaks()


def test_the_shared_cases(shared):
    floor = mr.fit(
        mr.read_trials(shared / "cases/accuracy-floor/trials.csv", "categorisation", ["x"], "correct", [1, 0])
    )
    assert floor.summary().filter(like="boundary", axis=0).empty
    assert "do not establish a boundary" in mr.choices_report(floor).answer[0]
    path = shared / "cases/printed-digits/trials.csv"
    line = repr(mr.fit(mr.read_trials(path, "categorisation", ["hz"], "key", ["high", "low"]))).splitlines()[3]
    assert [float(it) for it in line.split()[1:4]] == pytest.approx([1000.8, 1000.4, 1001.2], abs=0.1)


def test_three_categories_have_two_boundaries():
    categories = {name: mr.Mixture([mean], 0.1) for name, mean in zip("abc", (0.2, 0.5, 0.8), strict=True)}
    trials = mr.simulate(mr.Observer(categories, bounds=UNIT, noise=0.02), "categorisation", 600)
    fit = mr.fit(trials, priors={"components": 2}, **QUICK)
    assert fit.summary()["median"].filter(like="boundary").tolist() == pytest.approx([0.35, 0.65], abs=0.03)
    page = mr.choices_report(fit)
    assert "from “a” to “b”" in page.answer[0]
    assert page.figures[0].title == "The boundary"


def test_a_rotation_across_the_seam_of_the_angles_is_the_finding():
    trials = mr.random_trials("categorisation", 800, [(0, 10), (100, 400)], features=["length", "pitch"])
    angle = np.radians(np.repeat([140, 227], 400))
    u = (trials.stimuli[:, 0] - [5, 250]) / [10, 300]
    trials = answered(trials, 15 * (np.cos(angle) * u[:, 0] + np.sin(angle) * u[:, 1] - 0.1), np.random.default_rng(0))
    trials = replace(trials, condition=np.repeat(np.array(["early", "late"], object), 400))
    fit = mr.fit(trials, priors={"components": 2}, **QUICK)
    late = fit.summary(condition="late")["median"]
    assert late["boundary_direction"] == pytest.approx(227 - 360, abs=7)
    assert late["boundary_position"] == pytest.approx(0.1, abs=0.03)
    assert late["steepness"] == pytest.approx(15, rel=0.3)
    assert fit.contrasts()["difference"][0] == pytest.approx(87, abs=10)
    assert mr.choices_report(fit).answer[0].startswith("The direction of the boundary differs")


def test_a_ring_has_no_direction():
    trials = mr.random_trials("categorisation", 400, UNIT * 2)
    radius = np.linalg.norm(trials.stimuli[:, 0] - 0.5, axis=1)
    fit = mr.fit(answered(trials, 25 * (0.3 - radius), np.random.default_rng(0)), priors={"components": 1}, **QUICK)
    assert "boundary_direction" not in fit.summary().index
    assert "no straight boundary" in mr.choices_report(fit).answer[0]


@pytest.fixture(scope="module", params=["partial", "none"])
def words(request):
    frames = []
    for at, (word, mean) in enumerate([("few", 20), ("half", 50), ("many", 50), ("most", 80)] * 4):
        observer = mr.Observer(mr.Mixture([mean + at // 4 - 1.5], 10), bounds=[(0, 100)], noise=2)
        frames.append(mr.simulate(observer, "preference", 100, seed=at).to_frame().assign(id=at, word=word))
    columns = ["x_1", "x_2"], "response", [1, 2]
    trials = mr.read_trials(pd.concat(frames), "preference", *columns, participant="id", condition="word")
    return mr.fit(trials, pooling=request.param, priors={"components": 2}, **QUICK)


def test_each_condition_has_its_results_and_the_largest_contrast_leads(words, tmp_path):
    write_choices(words, tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text(encoding="utf-8"))
    peaks = [summary["conditions"][word]["peak"]["median"] for word in words.conditions]
    assert peaks == pytest.approx([20, 50, 50, 80], abs=5)
    assert summary["finding"].startswith("The peak in x differs by word")
    assert "“most” minus “few”" in summary["finding"]
    assert words.peaks()["condition"].unique().tolist() == words.conditions
    people = pd.read_csv(tmp_path / "participants.tsv", sep="\t")
    assert people.groupby("condition")["peak"].median().tolist() == pytest.approx([20, 50, 50, 80], abs=6)
    assert people["probability_of_peak"].min() > 0.8
    table = words.contrasts()
    assert ((table["adjusted_lower"] < table["lower"]) & (table["upper"] < table["adjusted_upper"])).all()


def test_a_group_gets_no_interval_for_what_its_task_leaves_open(words):
    table = words.summary(condition="few")
    assert (
        table.loc[["mean", "sd", "inverse_temperature", "noise_sd"], ["median", "lower", "upper"]].isna().all(axis=None)
    )
    assert not {"mean", "sd"} & set(words.contrasts()["quantity"])


def test_set_by_follows_from_the_printed_intervals():
    table = mr.fit(mr.simulate("default", "discrimination", 150, bounds=UNIT), **QUICK).summary()
    for name, row in table[table["set_by"] != "doubtful"].iterrows():
        ends = row[["lower", "upper", "prior_lower", "prior_upper"]].to_numpy(float)
        own, prior = np.diff(np.log(ends) if name in ("sd", "noise_sd", "inverse_temperature") else ends)[::2]
        assert row["set_by"] == ("data" if own < 0.5 * prior else "prior" if own > 0.8 * prior else "both")
