"""Each check is quiet on correct fits, and alarms on the fault that it is for."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import mindread as mr
from benchmarks.observer import alarms
from benchmarks.observer.coverage import answered
from mindread.choices.checking.residuals import Scores, Series, p_values


def test_the_score_test_has_its_level_and_is_not_fooled_by_rare_lapses():
    rng, found = np.random.default_rng(0), {}
    for name, p in {"even": rng.uniform(0.2, 0.8, 200), "rare": np.full(200, 0.01)}.items():
        series = [Series(at, (rng.random(200) < p).astype(float), p, p * (1 - p), 1, None) for at in range(4000)]
        found[name] = np.mean(p_values(*Scores.of(series, [rng.normal(size=(200, 2))] * 4000).chi_square()) < 0.05)
    assert found["even"] == pytest.approx(0.05, abs=0.015)
    assert found["rare"] < 0.05


def test_correct_fits_pass():
    runs = pd.DataFrame([alarms.from_the_priors(seed, 100) for seed in range(24)])
    assert runs[["responses", "drift", "previous", "divergences"]].sum().max() <= 2
    many = alarms.from_the_priors(0, 40, 40, "none")
    assert not any(many[name] for name in ("responses", "drift", "previous", "people"))


@pytest.mark.parametrize(
    ("design", "arguments", "check"),
    [
        (alarms.moving, (400, 2), "drift"),
        (alarms.turning, (), "drift"),
        (alarms.repeating, (), "previous"),
        (alarms.one_differs, (), "people"),
        (alarms.lopsided, (), "responses"),
    ],
)
def test_a_fault_sets_off_its_check(design, arguments, check):
    assert design(0, *arguments)[check]


def test_the_one_person_who_drifts_is_named_whatever_the_order_of_the_trials():
    trials, rng = mr.random_trials("categorisation", 200, [(0, 1)], participants=4), np.random.default_rng(0)
    place = np.where(trials.participant == "p3", np.tile(np.repeat([0.3, 0.7], 100), 4), 0.5)
    trials = replace(answered(trials, 15 * (trials.stimuli[:, 0, 0] - place), rng), row=np.arange(800))
    checks = mr.fit(trials[rng.permutation(800)], pooling="none", priors={"components": 1}).checks()
    assert list(checks) == ["passed", "message"]
    assert not checks.loc["drift", "passed"]
    assert [name in checks.loc["drift", "message"] for name in ("p1", "p2", "p3", "p4")] == [False, False, True, False]


def test_rows_sorted_by_stimulus_and_response_say_nothing_of_order():
    trials = mr.random_trials("categorisation", 300, [(0, 1)])
    trials = replace(trials, stimuli=trials.stimuli.round(1))
    trials = answered(trials, 8 * (trials.stimuli[:, 0, 0] - 0.5), np.random.default_rng(0))
    fit = mr.fit(trials[np.lexsort((trials.response, trials.stimuli[:, 0, 0]))], priors={"components": 1})
    assert fit.checks()["passed"][["drift", "previous"]].isna().all()
    assert fit.checks()["passed"].all()
