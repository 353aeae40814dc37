import csv
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mindread import MindreadError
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


@settings(max_examples=20)
@given(labels=st.lists(LABELS.filter(str.isprintable).filter(bool), min_size=1, unique_by=key))
@example(labels=["=1+1", "'=2", "-1", "-a", "@x", "+1+1", "NA", "#N/A", "'tis", "007", "1e5", "2024-03-01", "TRUE"])
def test_labels_read_back_from_a_workbook(tmp_path_factory, labels):
    path = tmp_path_factory.getbasetemp() / "out.xlsx"
    write_tsv(path, pd.DataFrame({"=label": labels, "value": -0.1}))
    assert {cell.data_type for row in openpyxl.load_workbook(path).active for cell in row} == {"s", "n"}
    assert read_table(path, ["=label", "value"]).labels("=label").tolist() == labels


def test_a_workbook_has_numbers_only_where_nothing_is_lost(tmp_path):
    kept = {"id": ["007", "8"], "long": ["1" * 18, "2"], "version": ["1.10", "2"], "=a": ["=1+1", "#REF!"]}
    changed = {"size": ["1.5", None], "n": [1, -2], "p": np.float32([0.1, np.inf]), "raw": ["a\x1b", "_x0041_"]}
    write_tsv(tmp_path / "out.XLSX", pd.DataFrame(kept | changed))
    columns = list(openpyxl.load_workbook(tmp_path / "out.XLSX").active.columns)
    assert {name.value: [cell.value for cell in cells] for name, *cells in columns} == kept | {
        "size": [1.5, None],
        "n": [1, -2],
        "p": [0.1, "inf"],
        "raw": ["a_x001B_", "_x005F_x0041_"],
    }
    assert {cell.data_type for column in columns[:4] for cell in column} == {"s"}


@pytest.mark.parametrize("table", [np.zeros((2**20, 1)), np.zeros((1, 2**14 + 1)), [["a" * 2**15]]])
def test_a_table_past_the_limits_of_excel_is_refused(tmp_path, table):
    with pytest.raises(MindreadError, match=r"Excel's limit .* \.tsv"):
        write_tsv(tmp_path / "out.xlsx", pd.DataFrame(table))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("ending", ["xls", "ODS", "json", "parquet", "csv.gz", "mat", "sav", "nc", "html", "pkl"])
def test_a_table_is_not_written_under_the_ending_of_another_format(tmp_path, ending):
    with pytest.raises(MindreadError, match=r"End the name with \.tsv, \.csv or \.xlsx"):
        write_tsv(tmp_path / f"out.{ending}", pd.DataFrame({"a": [1]}))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["out", "out.txt", "out.dat", "run_0.5", "out.v2"])
def test_an_ending_that_names_no_format_gets_tabs(tmp_path, name):
    write_tsv(tmp_path / name, pd.DataFrame({"a": [1], "b": [2]}))
    assert (tmp_path / name).read_text() == "a\tb\n1\t2\n"
