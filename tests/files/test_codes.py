import numpy as np
import pandas as pd
import pytest

from mindread import MindreadError
from mindread.files.codes import Codes, find_code
from mindread.files.reader import read_table

RNG = np.random.default_rng(0)
COLUMNS = {
    "iq": RNG.normal(105, 15, 120).round(),
    "age": RNG.uniform(18, 40, 120).round(1),
    "thickness": RNG.normal(2.5, 0.2, 120),
    "seconds": RNG.lognormal(-0.5, 0.5, 120),
    "rating": RNG.integers(1, 8, 120).astype(float),
}


@pytest.mark.parametrize("count", [1, 40, 60])
@pytest.mark.parametrize("code", [-9999, -999, 999, 9999, 99999, -99, 99, 888, -1, -9, 999.9])
def test_a_code_is_found_however_often_it_stands(code, count):
    for name, column in COLUMNS.items():
        values = column.copy()
        values[3 : 3 + count] = code
        found = find_code(values)
        if (name, code) == ("iq", 99):
            assert found is None
        else:
            assert (found.value, found.row, found.n_rows) == (code, 3, count), name
            assert find_code(values.astype(np.float32)).text == str(code)
            assert find_code(values, real=[code]) is None


def test_codes_do_not_hide_each_other():
    for codes in ([997, 998, 999], [-999, 999], [-888, -999], [-1, -3], [99, 9999]):
        assert find_code([*COLUMNS["age"], *codes]).value in codes
    assert find_code([*RNG.lognormal(9, 1.5, 200), 0, -999]).value == -999


@pytest.mark.parametrize(
    "levels",
    [[-1, 1], [-1, 0, 1], [-1, 0, 1, 2, 3], [-1, 0, 0.5, 1], [1, 50, 99], [1, 9, 99, 999], [333, 666, 999], [500, 999],
     [-99, 0, 99], [-9, -3, -1, 0], [125, 250, 500, 999], [1, 99], [-1], [-4, 0, 4, 8], [-2, -1, 0, 1]],
)  # fmt: skip
def test_designed_levels_pass(levels):
    assert find_code(np.repeat(levels, 30).astype(float)) is None


def test_skewed_data_pass():
    rng = np.random.default_rng(1)
    assert find_code([*rng.lognormal(6, 0.3, 200).clip(0, 990).round(), 999]) is None
    assert find_code([*rng.lognormal(6, 1.5, 200).round(), 999, 9999]) is None
    sparse = (rng.random((60, 20_000)) < 0.1) * rng.lognormal(1.5, 1.5, (60, 20_000)).round()
    assert (sparse.max(axis=0) == 99).any()
    assert find_code(sparse) is None
    assert find_code(rng.normal(3, 1, (40, 20_000)).round(1)) is None
    sparse[7, 1234] = -999
    assert find_code(sparse)[:3] == (-999, 7, 1234)


def test_a_masked_code_is_missing():
    assert find_code(np.ma.masked_equal([*COLUMNS["iq"], -9999], -9999)) is None
    table = read_table([{"x": np.ma.masked, "y": pd.NaT}, {"x": 1, "y": "Nat"}])
    assert (table.labels("x").tolist(), table.labels("y").tolist()) == (["", "1"], ["", "Nat"])


def test_a_table_names_the_code_until_it_is_declared(tmp_path):
    path = tmp_path / "people.csv"
    path.write_text("id,age,iq\n98,20,99\n99,99,104\n100,25,-9999.0\n101,22,refused\n102,24,110\n")
    with pytest.raises(MindreadError, match=r'people.csv, row 4: "iq" is "-9999.0".*99 to 110.*--missing=-9999'):
        read_table(path, missing="refused").measurements("iq")
    with pytest.raises(MindreadError, match='row 3: "age" is "99"'):
        read_table(path, missing=[-9999, "refused"]).measurements(["iq", "age"])
    for missing in (["-9999,refused", "age=99"], {"iq": [-9999, "refused"], "Age": 99}):
        table = read_table(path, missing=Codes.of(missing).saved())
        expected = [[99, 104, np.nan, np.nan, 110], [20, np.nan, 25, 22, 24]]
        np.testing.assert_array_equal(table.measurements(["iq", "age"]).T, expected)
        assert table.where("iq!=").labels("age").tolist() == ["20", "", "24"]
    assert read_table(path, missing="not 99").measurements("age")[1] == 99
    assert read_table(path, missing=99).with_ids("id").labels("id")[1] == "99"
