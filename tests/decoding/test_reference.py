"""The classifier against the GPML toolbox."""

import json

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import mindread as mr


@pytest.fixture(params=range(7))
def case(request, shared):
    case = json.loads((shared / "reference/gpml.json").read_text())["cases"][request.param]
    if case["data"].startswith("haxby"):
        folder = shared / "data/haxby"
        volumes = nib.load(folder / "bold.nii.gz").get_fdata()[nib.load(folder / "mask.nii.gz").get_fdata() > 0].T
        condition, run = np.loadtxt(folder / "attributes_literal.txt", dtype=str).T
        kept = np.isin(condition, ["bottle", "shoe"])
        return case, volumes[kept], condition[kept] == "shoe", run[kept] == "11"
    table = pd.read_csv(shared / "data" / case["data"].split(",")[0])
    y = (table.pop("Class") == case["positive"].split(" = ")[1]).to_numpy()
    return case, table.to_numpy(float), y, np.arange(len(y)) % int(case["test"].split()[-1]) == 0


def test_matches_gpml(case):
    case, X, y, test = case
    fixed = {name: case.get(name) for name in ("signal_variance", "bias_variance", "length_scale")}
    model = mr.GPClassifier(case["kernel"], **fixed).fit(X[~test], y[~test])
    assert model.log_evidence_ == pytest.approx(case["log_evidence"], abs=1e-3)
    if case["tuned"]:
        assert mr.GPClassifier(case["kernel"]).fit(X[~test], y[~test]).log_evidence_ > case["log_evidence"] - 0.01
        return
    mean, variance = model.predict_latent(X[test])
    assert model.predict_proba(X[test])[:, 1] == pytest.approx(case["probability"], abs=1e-4)
    assert mean == pytest.approx(case["latent_mean"], abs=1e-3 * np.abs(mean).max())
    assert variance == pytest.approx(case["latent_variance"], rel=1e-3)
