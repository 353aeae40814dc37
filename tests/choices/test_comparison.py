import numpy as np
import pytest

import mindread as mr
from benchmarks.observer import rivals
from benchmarks.observer.common import peaked
from mindread.choices.comparison import left_out_loss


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
