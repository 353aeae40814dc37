"""Which column identifies people, and how other tables are matched to it."""

import pandas as pd
import pytest

from mindread import MindreadError
from mindread.brain.cohort.people import read_people
from mindread.files.reader import read_table

PEOPLE = pd.DataFrame({"participant_id": [1, 2, 3, 4], "group": list("abab")})


def joined(other, column, main=PEOPLE):
    return read_people(main, ["group"], None, [other]).where(None).having(column).numbers(column).tolist()


@pytest.mark.parametrize(
    "name", ["PTID", "RID", "Subject ID", "SubjID", "src_subject_id", "eid", "patient", "PATNO", "subject_nr", "sub"]
)
def test_a_person_is_known_by_the_names_that_cohorts_use(name):
    table = pd.DataFrame({"id": range(12), "scan_id": range(12), name: list(range(6)) * 2, "site_id": 1})
    assert read_people(table, [], None, []).id_column == name


def test_a_repeating_id_beats_one_for_each_scan_and_a_diagnosis_is_no_id():
    table = pd.DataFrame({"subject_id": range(12), "PTID": list(range(6)) * 2, "patient": [0, 1] * 6})
    assert read_people(table, [], None, []).id_column == "PTID"
    assert read_people(table[["patient"]], [], None, []).id_column is None


@pytest.mark.parametrize("column", ["id", "who"])
def test_conditions_take_ids_as_text(column):
    table = read_table([{column: name, "x": 1} for name in ("007", "7", "1.1", "1.10", "08")]).with_ids(column)
    assert table.where(f"{column}!=007,1.10").labels(column).tolist() == ["7", "1.1", "08"]
    with pytest.raises(MindreadError, match=r'IDs are text.*"08"'):
        table.where(f"{column}!=8")
    assert len(read_table([{"code": "007"}, {"code": "7"}]).where("code=7")) == 1


def test_row_numbers_are_never_taken_for_ids():
    other = pd.DataFrame({"order": [1, 2, 3, 4], "Subject ID": [4, 3, 2, 1], "age": [40, 30, 20, 10]})
    assert joined(other, "age") == joined(other.rename(columns={"order": "id"}), "age") == [10, 20, 30, 40]
    assert joined(other.drop(columns="order").rename(columns={"Subject ID": "who"}), "age") == [10, 20, 30, 40]
    for first in ("order", "", "rank"):
        with pytest.raises(MindreadError, match="may only number the rows"):
            joined(other.set_axis([first, "who", "age"], axis=1), "age")


def test_a_name_that_both_tables_have_is_matched_and_so_are_sessions():
    main = pd.DataFrame({"PTID": list("xxyy"), "RID": [1, 1, 2, 2], "VISCODE": ["bl", "m06"] * 2, "group": "a"})
    assert joined(pd.DataFrame({"RID": [2, 1], "age": [20, 10]}), "age", main) == [10, 10, 20, 20]
    assert joined(main[["RID", "VISCODE"]].assign(age=[1, 2, 3, 4])[::-1], "age", main) == [1, 2, 3, 4]


def test_a_subsample_is_not_a_mismatch():
    main = pd.DataFrame({"eid": range(1000, 1100), "group": "a"})
    assert joined(pd.DataFrame({"eid": range(1000, 1025), "age": 1}), "age", main) == [1] * 25
    with pytest.raises(MindreadError, match="no row for"):
        joined(pd.DataFrame({"eid": range(1075, 1175), "age": 1}), "age", main)


def test_a_workbooks_sheets_are_set_side_by_side(tmp_path):
    def book(**sheets):
        with pd.ExcelWriter(tmp_path / "regions.xlsx") as writer:
            for title, columns in sheets.items():
                pd.DataFrame(columns).to_excel(writer, sheet_name=title, index=False)
        return tmp_path / "regions.xlsx"

    left = {"lh.aparc": [1, 2, 3, 4], "lh_a": [1, 2, 3, 4]}
    path = book(
        notes={"About": ["Made in May"]}, lh=left, rh={"rh.aparc": [4, 3, 2, 1], "rh_a": [8, 7, 6, 5]}, blank={}
    )
    assert (joined(path, "lh_a"), joined(path, "rh_a")) == ([1, 2, 3, 4], [5, 6, 7, 8])
    path = book(first=left, second=left | {"lh_a": [0, 0, 0, 0]})
    with pytest.raises(MindreadError, match='"lh_a" on the sheets "first", "second"'):
        joined(path, "lh_a")
    assert joined(f"{path}#second", "lh_a") == [0] * 4


def test_a_spreadsheets_total_is_not_a_person():
    table = pd.DataFrame({"subject": ["Ann", "Max", "Total", "Mean:"], "iq": [100, 110, 210, 105]})
    people = read_people(table, ["iq"], None, []).where(None)
    assert (people.ids().tolist(), sum(people.table.left_out.values())) == (["Ann", "Max"], 2)
