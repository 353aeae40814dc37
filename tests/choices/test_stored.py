import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import mindread as mr
from mindread.choices.checking.comparison import left_out_loss

FORMAT_1 = Path(__file__).parent / "format_1"


def awkward_study():
    sets = []
    for task, responses in (("discrimination", ["<b>", "=1+1"]), ("categorisation", ["P", "a/b", "ü"])):
        trials = mr.random_trials(
            task, 12, [(1, 9), (0, 1)], responses=responses, participants=2, features=["size", "hue"]
        )
        trials = replace(
            trials,
            condition=np.resize(np.array(["1", "x y"], object), 24),
            noise_level=np.repeat(np.array(["lo", "hi"], object), 12),
        )
        sets.append(replace(mr.simulate("default", trials), left_out={"no response": 2}))
    return sets


def test_a_saved_fit_comes_back_whole(tmp_path):
    priors = mr.Priors(components=1, known={"ü": mr.Mixture([[1, 0.5], [2, 0.5]], 0.3)}, attention=1)
    fit = mr.fit(awkward_study(), priors=priors, log_scale=["size"], min_ess=50)
    fit.save(tmp_path / "fit.nc")
    back = mr.load(tmp_path / "fit.nc")
    assert back.posterior.identical(fit.posterior)
    assert back.summary().equals(fit.summary())
    assert (back.converged, back.settings, back.trials[1].left_out) == (fit.converged, fit.settings, {"no response": 2})
    for trials in (*fit.trials, replace(fit.trials[0], participant=None)):
        np.testing.assert_array_equal(back.predict(trials), fit.predict(trials))


def test_a_saved_fit_opens_in_arviz(tmp_path):
    arviz = pytest.importorskip("arviz")
    fit = mr.fit(mr.simulate("fish", "preference", 100, bounds=[(0.3, 8.35)]))
    fit.save(tmp_path / "fit.nc")
    data = arviz.from_netcdf(tmp_path / "fit.nc")
    assert float(arviz.summary(data, var_names=["attention"])["mean"].iloc[0]) == pytest.approx(
        float(fit.posterior.attention.mean()), abs=0.01
    )
    assert int(data.sample_stats["diverging"].sum()) == fit.n_divergent
    assert np.min(arviz.bfmi(data)["energy"].values if hasattr(data, "children") else arviz.bfmi(data)) > 0.3
    loo = arviz.loo(data)
    assert float(loo["elpd_loo" if hasattr(loo, "elpd_loo") else "elpd"]) == pytest.approx(
        -left_out_loss(fit).sum(), abs=0.3
    )


def test_format_1_still_opens():
    fit, expected = mr.load(FORMAT_1 / "fit.nc"), json.loads((FORMAT_1 / "expected.json").read_text())
    np.testing.assert_allclose(fit.predict(fit.trials[0]), expected["predict"], atol=1e-4)
    np.testing.assert_allclose(fit.density([[3, 0.5]], "P").mean(), expected["density"], rtol=1e-3)
    assert (fit.participants, fit.conditions, fit.distributions) == (["p1", "p2"], ["1", "x y"], ["P", "a/b", "ü"])
    assert len(fit.contrasts()) == len(fit.summary())


def test_format_1_still_reports():
    fit = mr.load(FORMAT_1 / "fit.nc")
    assert "divergences" not in fit.checks().index
    assert "Held-out log loss" in mr.choices_report(fit).html
