import gzip
import json
import warnings
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mindread import MindreadError, MindreadWarning
from mindread.files import sheet
from mindread.files.reader import read_table

COLUMNS = ["id", "size"]
CLEAN = "id,size\nZoë,1.5\n007,-2\n"
RECORDS = [{"id": "Zoë", "size": 1.5}, {"size": -2, "id": "007", "more": {"nested": [1]}}]


def save(folder, content, name="table.csv"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


def assert_clean(table):
    assert table.labels("id").tolist() == ["Zoë", "007"]
    assert table.numbers("size").tolist() == [1.5, -2]


SAME = {
    "utf-16.txt": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows.csv": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old-mac.csv": CLEAN.replace("\n", "\r"),
    "packed.CSV.GZ": gzip.compress(CLEAN.encode()),
    "german.csv": "sep=;\nTitel, mit Komma;\n\n ID ;Size\nZoë ;1,5\n007;−2,0\n;\n",
    "quoted-commas.csv": '"id", "size" \n"Zoë", "1,5" \n"007", "-2"',
    "decomposed.csv": CLEAN.replace("ë", "e\u0308"),
    "spaces.dat": "id    size\nZoë   1.5\n007    -2 \n",
    "full-width.csv": CLEAN.replace("1.5", "１．５"),
    "bars.txt": CLEAN.replace(",", "|"),
    "trailing.csv": "id,size\nZoë,1.5,,\n007,-2,\n\n\n",
    "metadata.csv": 'size,large\nsaid,"hi" twice\n' + CLEAN,
    "pasted.csv": "\ufefftitle\nid,size\nZoë,1.5\n\ufefftitle\nSIZE,ID\n-2,007\n",
    "long-cell.csv": f'id,size,gaze\nZoë,1.5,"{"1," * 100_000}"\n007,-2,\n',
    "records.json": json.dumps(RECORDS),
    "wrapped.json": json.dumps({"version": 2, "trials": RECORDS}),
    "jatos.txt": "\n".join(json.dumps([record]) for record in RECORDS),
    "lines.jsonl": "\n".join(map(json.dumps, RECORDS)),
}


@pytest.mark.parametrize("name", SAME)
def test_every_way_of_saving_reads_alike(tmp_path, name):
    assert_clean(read_table(save(tmp_path, SAME[name], name), COLUMNS))


def test_records_and_dataframes():
    assert_clean(read_table(RECORDS, COLUMNS))
    assert_clean(read_table(pd.DataFrame(RECORDS).set_index("id"), COLUMNS))
    frame = pd.DataFrame({"x": pd.array([1, None], "Int64"), 0: ["a", None]}, index=[10, 20])
    table = read_table(frame)
    np.testing.assert_array_equal(table.numbers("x"), [1, np.nan])
    assert (table.labels("0").tolist(), table.locate(1)) == (["a", ""], "the DataFrame, row 20")


def test_the_named_columns_choose_the_sheet(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me", "first", "please"])
    data = book.create_sheet("data")
    for row in [["Study 1"], [], COLUMNS, ["Zoë", 1.5, None, "a note"], ["007", -2]]:
        data.append(row)
    book.save(tmp_path / "book.xlsx")
    table = read_table(tmp_path / "book.xlsx", COLUMNS)
    assert_clean(table)
    assert table.locate(0).endswith("row 4")
    book.copy_worksheet(data)
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(MindreadError, match='sheets "data", "data Copy"'):
        read_table(tmp_path / "book.xlsx", COLUMNS)


def test_folders_and_globs(tmp_path):
    for person, content in [("a", "id,size\nZoë,1.5\n"), ("b", "size;extra;id\n-2;x;007\n")]:
        (tmp_path / person).mkdir()
        save(tmp_path / person, content)
        save(tmp_path, content, f"{person}.csv")
    table = read_table(tmp_path / "*" / "table.csv", COLUMNS)
    assert_clean(table)
    assert (table.labels("file_name").tolist(), table.folder(1)) == (["a/table", "b/table"], tmp_path / "b")
    save(tmp_path, "Collected in March", "README.txt")
    save(tmp_path, b"\0\5", "._a.csv")
    with pytest.warns(MindreadWarning, match="README.txt"):
        assert_clean(read_table(tmp_path, COLUMNS))
    save(tmp_path, "id,size\nZoë,1.5\n", "a - Copy.csv")
    with pytest.warns(MindreadWarning, match="has the same rows as"):
        read_table(tmp_path / "a*.csv", COLUMNS)
    (tmp_path / "a - Copy.csv").unlink()
    save(tmp_path, "id,sise\nc,1\n", "c.csv")
    with pytest.raises(MindreadError, match=r'c\.csv has no column "size". Did you mean "sise"'):
        read_table(tmp_path, COLUMNS)
    save(tmp_path, CLEAN, "b.tsv")
    with pytest.raises(MindreadError, match="have one name"):
        read_table(tmp_path / "b.*", COLUMNS)


def test_labels_merge_spellings_but_not_ids():
    cells = ["Left ", "LEFT", "1", "1.0", "01", "1.10", "1.1", "n/a", "None", " "]
    table = read_table([{"x": cell, "y": 0} for cell in cells])
    assert table.labels("x").tolist() == ["Left", "Left", "1", "1", "01", "1.10", "1.1", "", "None", ""]


def test_one_column_keeps_the_spaces_in_its_cells(tmp_path):
    for columns in (["image"], []):
        table = read_table(save(tmp_path, "image\nmy scans/a b.nii\n"), columns)
        assert table.text("image").tolist() == ["my scans/a b.nii"]


def test_column_globs():
    table = read_table([dict.fromkeys(["id", "rh_a", "LH_b", "lh_a", "size[mm]"], 1)])
    assert table.glob("lh_*, *_a,size[mm]") == ["LH_b", "lh_a", "rh_a", "size[mm]"]
    with pytest.raises(MindreadError, match=r'no column matches "x\*"'):
        table.glob("x*")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("id,size\na,1.234\n", [1.234]),
        ("id;size\na;1,234\n", [1.234]),
        ("id\tsize\na\t1,234\nb\t2,5\n", [1.234, 2.5]),
        ("id;size\na;1.234\nb;2.5\n", [1.234, 2.5]),
        ("id,size\na,n/a\nb,1e3\n", [np.nan, 1000]),
    ],
)
def test_decimal_marks(tmp_path, content, expected):
    np.testing.assert_array_equal(read_table(save(tmp_path, content), COLUMNS).numbers("size"), expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('id,size\na,"1,234"\nb,860\n', 'row 2: "size" is "1,234".*thousands'),
        ("id;size\na;2,5\nb;1.234\n", 'row 3: "size" is "1.234".*thousands'),
        ("id,size\n\na,89+\n", r'row 3: "size" is "89\+", not a number'),
        ("id,size\na,1_0\n", "not a number"),
        ("id,size\na,inf\n", "not a number"),
        ("id,size\na,1,5\n", "row 2 has 3 cells"),
        ('id,size\n"a,1\nb,2\n', "row 2 has a stray quotation mark"),
        ("id size other\na 1\n", "row 2 lacks a cell"),
        ("id,size,size\na,1,2\n", '2 columns named "size"'),
        ("title\nid;seize\na;1\n", 'no column "size". Did you mean "seize"'),
        ("id,sise\n1,1\n2,2\n3,3\nid,size\n4,4\n", "rows of data above its header, which is row 5"),
        ("id,size\n", "no rows"),
        ("", "empty"),
        ('[{"id": 1,', "not valid JSON"),
        (b"\xd0\xcf\x11\xe0" + bytes(100), "not a table"),
    ],
)
def test_what_is_ambiguous_or_broken_is_named(tmp_path, content, message):
    with pytest.raises(MindreadError, match=message) as error:
        read_table(save(tmp_path, content), COLUMNS).numbers("size")
    assert "table.csv" in str(error.value)


def test_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(sheet, "MAX_BYTES", 10_000)
    monkeypatch.setattr(sheet, "MAX_ROWS", 10)
    with zipfile.ZipFile(tmp_path / "big.xlsx", "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("sheet.xml", " " * 20_000)
    packed = save(tmp_path, gzip.compress(b" " * 20_000), "big.csv.gz")
    for path in (tmp_path / "big.xlsx", packed, save(tmp_path, CLEAN + "a,1\n" * 9)):
        with pytest.raises(MindreadError, match="past the limit"):
            read_table(path, COLUMNS)


PIECES = ["id", "size", "id,size\n", "id;size\n", '{"id":1,"size":', "1", "1,234", "é", "n/a", *",;\t \r\n\"'.-[]{}\0"]
TEXT = st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=25).map(lambda parts: "".join(parts).encode())


@settings(max_examples=400)
@given(
    st.sampled_from([b"", b"id,size\n", b"id size\n", b"\xff\xfe"]),
    TEXT | st.binary(max_size=40),
    st.sampled_from(["a.csv", "a.csv", "a.csv", "a.json", "a.xlsx", "a.csv.gz"]),
    st.sampled_from([COLUMNS, ["size"], []]),
)
def test_any_bytes_give_a_table_or_our_error(tmp_path_factory, start, content, name, columns):
    try:
        with warnings.catch_warnings(action="error"):
            table = read_table(save(tmp_path_factory.getbasetemp(), start + content, name), columns)
            assert len(table.frame()) == len(table.labels("size")) == len(table) > 0
            assert not np.isinf(table.numbers("size")).any()
    except MindreadError as error:
        assert "\n" not in str(error)


CELLS = ["1.5", "-2", "750", "1.250", "2.000", "", "NA", "n/a", " ", "?", "1_000", "inf", "1e999", "89+", "-999", "−3"]


@given(st.lists(st.lists(st.sampled_from(CELLS), min_size=3, max_size=3), min_size=1, max_size=4), st.booleans())
def test_columns_read_together_are_as_each_alone(tmp_path_factory, rows, has_code):
    text = "id,a,b,c\n" + "".join(f"p{at},{','.join(row)}\n" for at, row in enumerate(rows))
    table = read_table(save(tmp_path_factory.mktemp("wide"), text), ["id"], missing=["b=-999"] if has_code else None)
    try:
        alone = np.column_stack([table.numbers(name) for name in "cab"])
    except MindreadError as error:
        with pytest.raises(MindreadError) as together:
            table.number_columns(list("cab"))
        assert str(together.value) == str(error)
    else:
        np.testing.assert_array_equal(table.number_columns(list("cab")), alone)
