"""Whatever table is written, in any accepted form, reads back the same or is refused."""

import csv
import gzip
import io
import json

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import savemat

from mindread import MindreadError
from mindread.files.reader import read_table

NAMES = ["who", "size", "remark"]


def save(folder, content, name="table.csv"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


def delimited(rows, mark=".", **options):
    text = io.StringIO()
    cells = [[who, repr(size).replace(".", mark), remark] for who, size, remark in rows]
    csv.writer(text, **options).writerows([NAMES, *cells])
    return text.getvalue()


def backslashed(text):
    return '"' + str(text).replace('"', '\\"') + '"'


def open_sesame(rows):
    return "".join(",".join(map(backslashed, row)) + "\n" for row in [NAMES, *rows])


def r_table(rows):
    lines = [f'"{n}" {backslashed(who)} {size} {backslashed(remark)}' for n, (who, size, remark) in enumerate(rows, 1)]
    return "\n".join([" ".join(map(backslashed, NAMES)), *lines, ""])


def eprime(rows):
    frame = "\tLevel: 2\n\t*** LogFrame Start ***\n\twho: {}\n\tsize: {}\n\tremark: {}\n\t*** LogFrame End ***\n"
    return "*** Header Start ***\nSubject: 1\n*** Header End ***\n" + "".join(frame.format(*row) for row in rows)


def records(rows):
    return [dict(zip(NAMES, row, strict=True)) for row in rows]


def frame(rows):
    return pd.DataFrame(rows, columns=NAMES)


def matlab_columns(rows):
    return {name: column.to_numpy(float if name == "size" else object) for name, column in frame(rows).items()}


def matlab_structs(rows):
    return {"trials": np.array(rows, [(name, object) for name in NAMES])}


TEXTS = {
    "commas.csv": delimited,
    "quoted.csv": lambda rows: delimited(rows, quoting=csv.QUOTE_ALL),
    "german.csv": lambda rows: delimited(rows, ",", delimiter=";").encode("cp1252"),
    "unicode.txt": lambda rows: delimited(rows, delimiter="\t").encode("utf-16"),
    "packed.csv.gz": lambda rows: gzip.compress(delimited(rows).encode()),
    "opensesame.csv": open_sesame,
    "r.txt": r_table,
    "eprime.txt": lambda rows: eprime(rows).encode("utf-16"),
    "records.json": lambda rows: json.dumps(records(rows)),
    "columns.json": lambda rows: json.dumps(frame(rows).to_dict("list")),
    "lines.jsonl": lambda rows: "\n".join(map(json.dumps, records(rows))),
}
LIBRARIES = {
    "book.xlsx": lambda rows, path: frame(rows).to_excel(path),
    "spss.sav": lambda rows, path: pyreadstat.write_sav(frame(rows), path),
    "stata.dta": lambda rows, path: frame(rows).to_stata(path, version=118),
    "arrow.parquet": lambda rows, path: pl.DataFrame(records(rows)).write_parquet(path),
    "vectors.mat": lambda rows, path: savemat(path, {"results": matlab_columns(rows)}),
    "structs.mat": lambda rows, path: savemat(path, matlab_structs(rows)),
}
OBJECTS = {
    "pandas": frame,
    "polars": lambda rows: pl.DataFrame(records(rows)),
    "lazy": lambda rows: pl.LazyFrame(records(rows)),
    "records": records,
    "columns": lambda rows: frame(rows).to_dict("list"),
}
IDS = st.sampled_from(["007", "7", "1.10", "1.1", "Zoë", "sub-01", "a b", "x,y", 'the "one"', "1e3"])
SIZES = st.integers(-(10**6), 10**6).flatmap(lambda n: st.sampled_from([n / 1, n / 100, n / 1000]))
REMARKS = st.text('ab ,;"\\:|', max_size=5)
ROWS = st.lists(st.tuples(IDS, SIZES, REMARKS), min_size=2, max_size=6)


def written(form, rows, folder):
    if form in OBJECTS:
        return OBJECTS[form](rows)
    if form in TEXTS:
        return save(folder, TEXTS[form](rows), form)
    LIBRARIES[form](rows, folder / form)
    return folder / form


@pytest.mark.parametrize("form", [*TEXTS, *LIBRARIES, *OBJECTS])
@settings(max_examples=25, deadline=None, derandomize=True)
@given(rows=ROWS)
def test_any_table_reads_back_the_same(tmp_path_factory, form, rows):
    try:
        table = read_table(written(form, rows, tmp_path_factory.getbasetemp()), NAMES[:2]).where(None)
        found = list(zip(table.labels("who"), table.numbers("size"), strict=True))
    except MindreadError:
        # Backslashes that escape quotes, but not each other, can be ambiguous. Nothing else may be refused.
        assert form in ("opensesame.csv", "r.txt")
        assert any(set(remark) & set('"\\') for _, _, remark in rows)
    else:
        assert found == [row[:2] for row in rows]


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.permutations(["onset", "size", "key", "rt"]), st.integers(0, 5), st.integers(0, 3), st.booleans())
def test_a_lost_cell_never_changes_a_value(tmp_path_factory, order, row, column, ends_line):
    rows = [{"onset": 100 + n, "size": 10.5 + n, "key": "fj"[n % 2], "rt": 0.25} for n in range(6)]
    lines = [[str(each[name]) for name in order] for each in rows]
    del lines[row][column]
    text = "\n".join(map(",".join, [order, *lines]))
    path = save(tmp_path_factory.getbasetemp(), text + "\n" if ends_line else text)
    table = read_table(path, ["size", "key"]).where(None)
    assert len(table) + sum(table.left_out.values()) == 6
    for at, size, key in zip(table.row, table.text("size"), table.text("key"), strict=True):
        assert (size, key) == (str(rows[at]["size"]), rows[at]["key"]) or "" in (size, key)


def test_rows_may_omit_their_empty_ends_but_many_doubtful_ones_are_refused(tmp_path):
    for text in (
        "size,key,note\n1,f\n2,j,late\n3,j\n",
        "size,key,note\n1,f\n2,j\n3,j\n",
        "size,key,rt\n1,f\n2,j,1\n3,j\n",
    ):
        assert read_table(save(tmp_path, text), ["size", "key"]).where(None).numbers("size").tolist() == [1, 2, 3]
    for text in ("key,onset,size,rt\nf,1,2\nj,1,2,3\nj,1,2\n", "key,onset,size,rt\nf,1,2\nj,1,2\n"):
        with pytest.raises(MindreadError, match="row 2 has 3 cells, but the header has 4"):
            read_table(save(tmp_path, text), ["size", "key"])
    table = read_table(save(tmp_path, "key,onset,size,rt,\nf,1,2,3,\nj,2,3,\nj,1,2,3,\n"), ["size", "key"])
    assert table.where(None).left_out == {"too few cells": 1}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("hz\tkey\n750\tf\n1.250\tj\n", None),
        ("hz,key\n750,f\n1.125,j\n", None),
        ("hz,rt\n750,0.5\n2.000,0.7\n", None),
        ("hz;key\n750;f\n1,250;j\n", None),
        ("hz,rt\n750,0.5\n1.125,0.7\n", [750, 1.125]),
        ("hz\tkey\n2\tf\n1.125\tj\n", [2, 1.125]),
        ("hz\tkey\n750\tf\n1.250\tj\n0.5\tj\n", [750, 1.25, 0.5]),
    ],
)
def test_a_mark_that_may_separate_thousands(tmp_path, text, expected):
    table = read_table(save(tmp_path, text), ["hz"])
    if expected:
        assert table.numbers("hz").tolist() == expected
    else:
        with pytest.raises(MindreadError, match=r"row 3.*thousands"):
            table.numbers("hz")


def test_one_files_decimal_mark_says_nothing_of_anothers(tmp_path):
    save(tmp_path, "hz\tkey\n0.5\tf\n", "london.tsv")
    save(tmp_path, "hz\trt\n1.125\t0,5\n", "berlin.tsv")
    with pytest.raises(MindreadError, match=r"berlin.*thousands"):
        read_table(tmp_path, ["hz"]).numbers("hz")


@pytest.mark.parametrize(
    "text", ["1.5\tf\n2.5\tj\n", "% size key\n 1.5  f\n 2.5  j\n", "1,5;f\n2,5;j\n", "1.5,f\n2.5,j"]
)
def test_columns_by_number(tmp_path, text):
    table = read_table(save(tmp_path, text), ["1", "2"])
    assert (table.numbers("1").tolist(), table.labels("2").tolist()) == ([1.5, 2.5], ["f", "j"])
    assert table.locate(1).endswith(f"row {len(text.splitlines())}")


def test_numbers_as_a_header_and_as_data(tmp_path):
    assert read_table(save(tmp_path, "1 2\n3 1\n1 2\n"), ["1", "2"]).numbers("1").tolist() == [1, 3, 1]
    assert read_table(save(tmp_path, "0,1,2\n5,6,7\n"), ["1", "2"]).numbers("1").tolist() == [6]
    assert read_table(save(tmp_path, "id,1,2\n5,6,7\n"), ["1", "2"]).numbers("1").tolist() == [6]
    with pytest.raises(MindreadError, match=r'no column "1"\. Its columns are "size", "key"'):
        read_table(save(tmp_path, "size,key\n1,2\n3,1\n"), ["1", "2"])
    with pytest.raises(MindreadError, match="give the columns by number"):
        read_table(save(tmp_path, "1.5,f\n2.5,j\n"), ["size"])


def test_row_names_without_quotes_are_told_from_a_column_without_a_name(tmp_path):
    for text in ("size\tkey\n1\t1.5\tf\n2\t2.5\tj\n", "id size\n1 s1 1.5\n2 s1 2.5\n"):
        assert read_table(save(tmp_path, text), ["size"]).numbers("size").tolist() == [1.5, 2.5]
    for text in ("trial\tsize\n1\t1.5\t0.3\n2\t2.5\t0.4\n", "size,key\n1,5,f\n2,5,j\n"):
        with pytest.raises(MindreadError, match="row 2 has 3 cells"):
            read_table(save(tmp_path, text), ["size"])


def test_eprime_frames_take_the_fields_of_those_around_them(tmp_path):
    def logged(level, *fields):
        lines = [f"Level: {level}", "*** LogFrame Start ***", *fields, "*** LogFrame End ***"]
        return "".join("\t" * (level - 1) + line + "\r\n" for line in lines)

    text = "*** Header Start ***\r\nSubject: 7\r\n*** Header End ***\r\n"
    text += logged(4, "Flash: 1") + logged(4, "Flash: 2") + logged(3, "size: 1", "Stim.RESP: f") + logged(2, "Block: a")
    text += logged(3, "size: 2", "Stim.RESP: ") + logged(2, "Block: b") + logged(3, "Stim.RESP: j", "size: 30")[:-28]
    table = read_table(save(tmp_path, text.encode("utf-16"), "log.txt"), ["size", "Stim.RESP"])
    rows = table.frame()[["Subject", "Block", "size", "Stim.RESP"]].fillna("").to_numpy().tolist()
    assert rows == [["7", "a", "1", "f"], ["7", "b", "2", ""], ["7", "", "", ""]]


def test_value_labels_and_declared_missing_values(tmp_path):
    data = pd.DataFrame({"group": [1.0, 2, 9], "iq": [100.0, -9, 90]})
    labels = {"group": {1: "control", 2: "patient", 9: "unknown"}, "iq": {-9: "refused"}}
    pyreadstat.write_sav(data, tmp_path / "a.sav", variable_value_labels=labels, missing_ranges={"iq": [-9]})
    table = read_table(tmp_path / "a.sav", missing="group=9")
    assert table.labels("group").tolist() == ["control", "patient", ""]
    assert table.where("group=2").row.tolist() == table.where("group=Patient").row.tolist() == [1]
    np.testing.assert_array_equal(table.measurements(["group", "iq"]).T, [[1, 2, np.nan], [100, np.nan, 90]])


def test_the_shapes_of_matlab_files(tmp_path):
    path, matrix = tmp_path / "session.mat", np.array([[1.5, 0], [2.5, 1]])
    for variables in (
        {"subject": "s01", "data": {"size": matrix[:, 0], "key": "01", "levels": [1, 2, 3]}},
        {"data": matrix, "columns": np.array(["size", "key"], object)},
        {"data": np.array([["size", "key"], [1.5, 0], [2.5, 1]], object)},
    ):
        savemat(path, variables)
        np.testing.assert_array_equal(read_table(path, ["size", "key"]).measurements(["size", "key"]), matrix)
    savemat(path, {"practice": matrix + 1, "main": matrix})
    with pytest.raises(MindreadError, match='variables "practice", "main"'):
        read_table(path, ["1", "2"])
    assert read_table(f"{path}#main", ["1", "2"]).numbers("1").tolist() == [1.5, 2.5]
    savemat(path, {"size": [1, 2, 3], "key": [0, 1]})
    with pytest.raises(MindreadError, match="have 3 and 2 values"):
        read_table(path, ["size", "key"])


@pytest.mark.parametrize("name", ["a.mat", "a.sav", "a.dta", "a.parquet"])
def test_a_damaged_binary_file_is_named(tmp_path, name):
    with pytest.raises(MindreadError, match=f"{name} is damaged"):
        read_table(save(tmp_path, "size,key\n1,f\n" * 30, name), ["size"])


def test_a_sheet_can_be_named(tmp_path):
    book = openpyxl.Workbook()
    for title, size in (("pilot", 1), ("main", 2)):
        page = book.create_sheet(title)
        page.append(["size", "key"])
        page.append([size, "f"])
    book.save(tmp_path / "book.xlsx")
    assert read_table(tmp_path / "book.xlsx#Main", ["size"]).numbers("size").tolist() == [2]
    with pytest.raises(MindreadError, match='sheets "pilot", "main"'):
        read_table(tmp_path / "book.xlsx")


def test_a_header_with_an_unnamed_index_is_found_without_help(tmp_path):
    for text in (",a,b\n0,5,6\n1,7,8\n", "A title\na\tb\n1\t5\t6\n2\t7\t8\n"):
        assert read_table(save(tmp_path, text)).numbers("b").tolist() == [6, 8]
