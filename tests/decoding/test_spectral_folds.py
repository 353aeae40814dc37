"""The folds and permutations of a regression from one eigendecomposition, against the usual fits."""

import numpy as np
import pandas as pd
import pytest

import mindread as mr
from mindread.decoding import spectral_folds


@pytest.mark.parametrize(
    ("n_features", "confounds", "options"),
    [
        (300, None, {}),
        (12, None, {"cv": "loo"}),
        (300, ["age"], {"groups": np.arange(90) // 2}),
        (60, ["age", "site"], {}),
        (300, ["rare site"], {}),
    ],
)
def test_the_study_is_the_same(monkeypatch, n_features, confounds, options):
    rng = np.random.default_rng(n_features)
    people = pd.DataFrame({"age": rng.normal(40, 10, 90), "site": rng.choice(["a", "b", "c"], 90)})
    people["rare site"] = ["d", *people.site[1:]]  # which one fold has to do without
    X = 50 + rng.normal(size=(90, n_features)) * np.arange(1, n_features + 1) ** -0.5 + 0.02 * people[["age"]].values
    y = 1e3 * (X[:, 0] + 0.1 * people.age + rng.normal(size=90) * np.where(people.site == "a", 3, 1))
    options = {"confounds": confounds and people[confounds], "permutations": 4, "repeats": 1, **options}
    usual = mr.cross_validate(mr.Gram(X @ X.T), y, regression=True, **options)

    used, fold = [], spectral_folds.SpectralFold
    monkeypatch.setattr(spectral_folds, "_FEWEST_ROWS", 0)
    monkeypatch.setattr(spectral_folds, "SpectralFold", lambda *given: used.append(fold(*given)) or used[-1])
    quick = mr.cross_validate(mr.Gram(X @ X.T), y, regression=True, **options)
    assert sum(each.converged for each in used) >= 4 * 9
    assert quick.null.to_numpy() == pytest.approx(usual.null.to_numpy(), rel=1e-6)
    assert quick.held.values == pytest.approx(usual.held.values, rel=1e-6)
    assert quick.held.margins == pytest.approx(usual.held.margins, abs=1e-6)
    for part in ("alpha", "latent"):
        found, expected = (getattr(study.fits.folds, part) for study in (quick, usual))
        assert found == pytest.approx(expected, abs=1e-6 * np.abs(expected).max())
