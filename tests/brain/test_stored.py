"""Files of each format, as they were written then, with the predictions that they gave. Never write them again."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from brain.cohorts import draw, write

import mindread as mr

HERE = Path(__file__).parent
KINDS = ("binary", "multiclass", "regression")


@pytest.fixture
def new(tmp_path):
    data, table = draw(4, seed=7, shape=(6, 5, 4))
    return write(tmp_path, data, table.assign(site=["north", "south"] * 2, speed=[0.5, 1, -1, 2], score=[1, 2, 3, 4]))


@pytest.mark.parametrize("name", [*(f"format_1/{kind}" for kind in KINDS), "format_2/binary", "format_2/curved"])
def test_a_stored_result_loads_predicts_and_can_be_saved_again(name, new, tmp_path):
    result, expected = mr.load(HERE / f"{name}.nc"), pd.read_csv(HERE / f"{name}.tsv", sep="\t")
    found = result.predict(new).predictions
    pd.testing.assert_frame_equal(found[expected.columns], expected, check_dtype=False, rtol=1e-5)
    assert result.maps()["pattern_p"].shape[:3] == (6, 5, 4)
    assert "Methods" in mr.brain_report(result).html

    result.save(tmp_path / "again.nc")
    again = mr.load(tmp_path / "again.nc")
    pd.testing.assert_frame_equal(again.predict(new).predictions, found, check_exact=True)
    pd.testing.assert_frame_equal(again.predictions, result.predictions, check_exact=True)
    assert (again.scores, again.intervals, repr(again)) == (result.scores, result.intervals, repr(result))
    assert again.earlier_scores == (name == "format_1/regression")


def test_a_stored_study_keeps_its_numbers():
    study, expected = mr.load(HERE / "format_2/study.nc"), pd.read_csv(HERE / "format_2/study.tsv", sep="\t")
    pd.testing.assert_frame_equal(study.predictions, expected)
    left = np.square(expected.observed - expected.predicted).mean()
    assert study.scores["r2"] == pytest.approx(1 - left / expected.observed.var(ddof=0))
    assert study.added_value.both["r2"] == study.scores["r2"]
