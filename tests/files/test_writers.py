import csv
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mindread.files.cells import key, number, tidy
from mindread.files.reader import read_table
from mindread.files.writers import write_json, write_tsv

LABELS = st.text(st.sampled_from("=+-@'\",;\t\r\n 1.0NAé") | st.characters(codec="utf-8"), max_size=6).map(tidy)


@pytest.mark.parametrize("name", ["out.tsv", "out.csv"])
@settings(max_examples=100)
@given(labels=st.lists(LABELS.filter(bool), min_size=1, unique_by=key))
@example(labels=["=1+1", "'=2", "-1", "-a", "@x", "+1+1", "NA", "'tis", '"q"', "a,b", "007"])
def test_labels_stay_text_and_read_back(tmp_path_factory, name, labels):
    path = tmp_path_factory.getbasetemp() / name
    write_tsv(path, pd.DataFrame({"=label": labels, "value": -0.1}))
    with path.open(encoding="utf-8", newline="") as file:
        cells = [cell for row in csv.reader(file, delimiter="," if name.endswith("csv") else "\t") for cell in row]
    assert all(number(cell) is not None for cell in cells if cell.startswith(tuple("=+-@")))
    assert read_table(path, ["=label", "value"]).labels("=label").tolist() == labels


def test_numbers_are_exact_and_missing_ones_are_marked(tmp_path):
    frame = pd.DataFrame({"a": [0.1 + 0.2, np.nan], "b": np.float32([0.1, 2]), "c": ["x\ry", None], "d": [1, -2]})
    write_tsv(tmp_path / "out.tsv", frame)
    assert (
        tmp_path / "out.tsv"
    ).read_bytes() == b'a\tb\tc\td\n0.30000000000000004\t0.1\t"x\ry"\t1\nn/a\t2.0\tn/a\t-2\n'


def test_json_is_strict(tmp_path):
    write_json(tmp_path / "a.json", {"=β": np.array([1, np.nan]), 2: (np.True_, np.float32("inf"), np.int64(3))})
    assert json.loads((tmp_path / "a.json").read_bytes()) == {"=β": [1, None], "2": [True, None, 3]}
