from dataclasses import replace

import numpy as np
import pytest

import mindread as mr
from benchmarks.observer import groups
from benchmarks.observer.common import FISH

FEW = {"components": 2}


def listeners(shifts, n_trials=80):
    """One person for each (name, condition, shift of the boundary)."""
    frames = []
    for seed, (name, condition, shift) in enumerate(shifts):
        categories = {"b": mr.Mixture([shift], 10), "p": mr.Mixture([40 + shift], 10)}
        observer = mr.Observer(categories, bounds=[(-10, 70)], noise=3)
        frames.append(
            mr.simulate(observer, "categorisation", n_trials, seed=seed).to_frame().assign(id=name, group=condition)
        )
    records = [row for frame in frames for row in frame.to_dict("records")]
    return mr.read_trials(records, "categorisation", ["x"], "response", ["b", "p"], participant="id", condition="group")


def test_partial_pooling_predicts_similar_people_best():
    losses = groups.pooling(0, max_steps=1)
    assert losses["partial"] < 0.8 * losses["none"]
    assert losses["partial"] < losses["complete"]


@pytest.mark.parametrize("pooling", ["partial", "complete", "none"])
@pytest.mark.parametrize("within", [False, True])
def test_a_contrast_finds_a_shift_and_people_keep_their_names(pooling, within):
    names = ["s10", "7", "s9"] * 2 if within else ["s10", "7", "s9", "x", "1", "../y"]
    trials = listeners(list(zip(names, "AAABBB", [-3, 0, 3, 12, 15, 18], strict=True)), 150)
    fit = mr.fit(trials, pooling=pooling, priors=FEW, min_ess=100)
    contrast = fit.contrasts().set_index("quantity").loc["boundary"]
    assert (contrast["condition"], contrast["minus"]) == ("B", "A")
    assert 0 < contrast["lower"] < 15 < contrast["upper"]
    boundaries = fit.by_participant().set_index(["participant", "condition"])["boundary"]
    np.testing.assert_allclose(boundaries[list(zip(names, "AAABBB", strict=True))], [17, 20, 23, 32, 35, 38], atol=3.5)
    assert fit.posterior.participant.values.tolist() == (
        ["7", "s9", "s10"] if within else ["1", "7", "../y", "s9", "s10", "x"]
    )


def test_a_known_person_is_predicted_as_themselves_and_a_new_one_with_more_doubt():
    trials = listeners([(f"p{at}", "A", shift) for at, shift in enumerate([-10, -5, 0, 5, 10])])
    fit = mr.fit(trials, priors=FEW, min_ess=100)
    probe = replace(trials[:3], stimuli=np.full((3, 1, 1), 20.0), participant=np.array(["P0", "new", "p4"], object))
    low, new, high = fit.predict(probe)[:, 0]
    assert low < 0.2 < 0.3 < new < 0.7 < 0.8 < high
    assert fit.predict(replace(probe, participant=None))[0, 0] == pytest.approx(new)
    with pytest.raises(mr.MindreadError, match='no participant "new"'):
        fit.density([1], "b", participant="new")


def test_complete_pooling_shares_the_distribution_but_not_the_behaviour():
    fit = mr.fit(groups.similar_people(3, 30, 0)[0], pooling="complete", priors=FEW)
    assert fit.posterior.component_mean.std("participant").max() < 1e-6
    assert fit.posterior.inverse_temperature.std("participant").mean() > 0.01


def test_a_person_fitted_apart_does_not_depend_on_the_others():
    trials = groups.similar_people(3, 30, 0)[0]
    together, alone = (
        mr.fit(some, bounds=FISH, pooling="none") for some in (trials, trials[trials.participant == "p2"])
    )
    assert together.posterior.sel(participant=["p2"]).identical(alone.posterior)


@pytest.mark.parametrize("pooling", ["partial", "none"])
def test_a_person_with_one_trial_and_a_level_seen_once_work(pooling):
    trials = groups.similar_people(3, 20, 0)[0][:41]
    once = np.array(["often"] * 40 + ["once"], object)
    fit = mr.fit(replace(trials, condition=once, noise_level=once), pooling=pooling, priors=FEW)
    assert fit.by_participant()["n_trials"].tolist() == [20, 20, 1]
    assert np.isfinite(fit.predict(fit.trials[0])).all()
    if pooling == "none":
        with pytest.raises(mr.MindreadError, match='"once" has one participant'):
            fit.contrasts()


def test_contrasts_are_not_found_where_there_are_none():
    excluded = [list(groups.null_contrast(seed, n_people=6).values()) for seed in range(8)]
    assert np.mean(excluded) < 0.15


def test_the_spread_between_people_is_learned():
    def spread(shifts):
        fit = mr.fit(listeners([(f"p{at}", "A", shift) for at, shift in enumerate(shifts)]), priors=FEW, min_ess=100)
        assert fit.population["spread"].min() > 0
        assert fit.population.departure.str.startswith("distribution").sum() == 1
        boundaries = fit.quantities(fit.mixed(fit.members(None, None, "new_participant")))[:, 0]
        return np.subtract(*np.nanquantile(boundaries, [0.84, 0.16])) / 2

    assert spread(np.zeros(12)) < 3
    assert spread(np.linspace(-14, 14, 12)) == pytest.approx(9, rel=0.35)
