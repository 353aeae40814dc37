import numpy as np
import pandas as pd
import pytest

import mindread as mr
from benchmarks.observer import rivals
from benchmarks.observer.common import peaked
from mindread.choices.checking.comparison import left_out_loss
from mindread.gp import posterior
from mindread.gp.multilevel import Rows, _Model
from mindread.gp.stack import matrix_stack


def test_leaving_one_out_matches_refitting():
    trials = mr.simulate(peaked(2, 1, 0.05, 0), "preference", 30)
    estimated = left_out_loss(mr.fit(trials, bounds=[(0, 1)], min_ess=2000))
    for at in np.argsort(estimated)[[0, 15, -2, -1]]:
        without = mr.fit(trials[np.arange(30) != at], bounds=[(0, 1)], min_ess=2000)
        assert estimated[at] == pytest.approx(
            -trials[at].log_probability(without.predict(trials[at]))[0], rel=0.1, abs=0.01
        )


def test_the_observer_beats_its_rivals_on_its_own_kind_of_data():
    observer = peaked(2, 1, 0.05, 0)
    fit = mr.fit(mr.simulate(observer, "preference", 150))
    left_out, held_out = mr.compare(fit), mr.compare(fit, mr.simulate(observer, "preference", 3000, seed=1))
    assert held_out["log_loss"].idxmin() == "observer"
    assert held_out["log_loss"]["flat observer"] == pytest.approx(np.log(2), abs=0.02)
    assert ((left_out["log_loss"] - held_out["log_loss"]).abs() < 3 * left_out["standard_error"] + 0.02).all()


def test_the_observers_excess_loss_is_at_most_half_the_gps():
    runs = [rivals.simulated("preference", seed) for seed in range(8)]
    assert sum(run["observer"] for run in runs) < 0.5 * sum(run["rbf GP"] for run in runs)


def test_the_rival_of_a_pooled_fit_is_no_worse_than_one_gp_each_or_one_for_all():
    for spread in (0.0, 0.2):
        losses = rivals.gps_of_a_group(0, spread, 12)
        assert losses["multilevel"] < min(losses["one each"], losses["one for all"]) + 0.01


def test_the_multilevel_gp_matches_the_exact_one_with_the_same_kernel():
    rng = np.random.default_rng(0)
    inputs, person, condition = rng.uniform(-0.5, 0.5, (90, 1)), np.arange(90) % 3, np.arange(90) // 45
    signs, variances = np.sign(inputs[:, 0] + rng.normal(0, 0.3, 90)), rng.uniform(0.2, 2, 8)
    same_person, same_condition = (np.equal.outer(it, it) for it in (person, condition))
    rbf, masks = (
        np.exp(-0.5 * (inputs - inputs.T) ** 2 / 0.3**2),
        [1, same_condition, same_person, same_person & same_condition],
    )
    kernel = sum(
        mask * (constant + scale * rbf) for mask, (constant, scale) in zip(masks, variances.reshape(4, 2), strict=True)
    )
    stack = matrix_stack(kernel[None, :80, :80].copy(), np.diag(kernel)[None, :80].copy())
    exact = posterior.fit(stack, signs[:80], True, posterior.Hyperparameters(1.0, 0.0))
    model = _Model(Rows(inputs, signs * (np.arange(90) < 80), person, condition), 0.3, variances)
    latents = model.settle()
    np.testing.assert_allclose(latents[:, :80], [exact.cavity_mean, exact.cavity_variance], atol=0.02)
    new = matrix_stack(kernel[None, 80:, :80].copy(), np.diag(kernel)[None, 80:].copy())
    np.testing.assert_allclose(latents[:, 80:], exact.predict(new), atol=0.02)
    assert model.log_evidence == pytest.approx(exact.log_evidence, abs=0.02)


def test_fits_of_the_same_trials_are_ranked_and_others_refused():
    observer = peaked(2, 1, 0.05, 0)
    trials, other = (mr.simulate(observer, "preference", 500, seed=seed) for seed in (0, 1))
    fits = {"one": mr.fit(trials, priors={"components": 1}), "several": mr.fit(trials)}
    for table in (mr.compare(fits), mr.compare(fits, other)):
        assert table.index.tolist() == ["several", "one"]
        assert table["excess"]["one"] > 2 * table["excess_standard_error"]["one"]
    assert mr.compare(fits)["log_loss"]["several"] == pytest.approx(left_out_loss(fits["several"]).mean())
    for wrong, message in ((mr.fit(other), "responses differ"), (mr.fit(trials[:50]), "500 and"), (trials, "Trials")):
        with pytest.raises(mr.MindreadError, match=message):
            mr.compare(fits | {"wrong": wrong})


def test_unrelated_tables_of_winners_share_no_sides():
    tables = (pd.DataFrame(np.random.default_rng(seed).random((400, 2)), columns=["a", "b"]) for seed in (0, 1))
    first, second = (mr.read_trials(table, "preference", winner="a", loser="b").response for table in tables)
    assert (first == second).mean() == pytest.approx(0.5, abs=0.08)
