import runpy
from pathlib import Path

import numpy as np
import pytest

import mindread as mr
from benchmarks.observer import suggestions
from benchmarks.observer.common import peaked, points_over
from mindread.choices.experiments.suggestion import choose


def binary(*columns):
    first = np.transpose(columns).astype(np.float32)
    return np.stack([first, 1 - first], axis=-1)


def test_doubt_about_the_observer_is_chosen_over_certainty_or_a_coin():
    doubt = np.resize([0.1, 0.9], 100)
    assert choose(binary(np.full(100, 0.5), doubt, np.full(100, 0.99)), 1).tolist() == [1]


def test_a_batch_does_not_ask_the_same_question_twice():
    first, second = np.resize([0.02, 0.98], 100), np.resize([0.1, 0.1, 0.9, 0.9], 100)
    assert choose(binary(first, first, first, second), 2).tolist() == [0, 3]


def test_with_three_responses_doubt_between_the_last_two_counts():
    doubt = np.resize([[0.02, 0.9, 0.08], [0.02, 0.08, 0.9]], (100, 3))
    assert choose(np.stack([np.full((100, 3), 1 / 3), doubt], axis=1).astype(np.float32), 1).tolist() == [1]


def test_a_fit_suggests_distinct_trials_that_it_is_unsure_of():
    observer = peaked(2, 1, 0.05, 0)
    fit, candidates = (
        mr.fit(mr.simulate(observer, "preference", 100)),
        mr.random_trials("preference", 300, [(0, 1)], seed=1),
    )
    chosen, doubt = fit.suggest(candidates, 20), fit.predict(candidates).min(axis=1)
    assert len(set(chosen)) == 20
    assert doubt[chosen].mean() > doubt.mean() + 0.1
    with pytest.raises(mr.MindreadError, match="300 candidates"):
        fit.suggest(candidates, 301)
    obvious = candidates[np.full(9000, doubt.argmin())]
    obvious.stimuli[4321] = candidates.stimuli[chosen[0]]
    assert fit.suggest(obvious, 1).tolist() == [4321]


def test_a_live_posterior_agrees_with_a_fresh_fit():
    observer = peaked(2, 1, 0.05, 0)
    live, points = suggestions.run_live(observer, "preference", 120, 0), points_over(observer.bounds, 30)
    ours, fresh = (
        np.log(live.density(points)),
        np.log(mr.fit(live.trials, bounds=observer.bounds).density(points).values.reshape(-1, 30)),
    )
    assert (np.abs(np.median(ours, 0) - np.median(fresh, 0)) < 0.35 * fresh.std(0)).all()
    np.testing.assert_allclose(
        np.subtract(*np.quantile(ours, [0.9, 0.1], axis=0)),
        np.subtract(*np.quantile(fresh, [0.9, 0.1], axis=0)),
        rtol=0.35,
    )
    with pytest.raises(mr.MindreadError, match='no response "k"'):
        live.observe(live.candidates[0], "k")
    assert len(live.trials) == 120


def test_the_example_experiment_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "live_experiment.py"))
    assert "100 preference trials. The sampler converged" in capsys.readouterr().out
    assert len(Path("trials.csv").read_text().splitlines()) == 101
