import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mindread import MindreadError, MindreadWarning
from mindread.files.reader import read_table
from mindread.files.where import parse_where

TABLE = read_table(
    [
        {"task": "A", "level": "1.0", "age": "30", "a=b": "x,y"},
        {"task": " b", "level": "2", "age": "89+", "a=b": "z"},
        {"task": "C", "level": "0.50", "age": "n/a", "a=b": "z"},
        {"task": "", "level": "10", "age": "61", "a=b": "z"},
    ]
)


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        (None, [0, 1, 2, 3]),
        ("Task = B", [1]),
        ("task==a, c", [0, 2]),
        ("task!=A,B", [2, 3]),
        ("task=", [3]),
        ("age!=", [0, 1, 3]),
        ("level=1,.5", [0, 2]),
        ("level<2", [0, 2]),
        (["level>=2", "level<=9,5"], [1]),
        (["age>50", "age!=89+"], [3]),
        ('"a=b"="x,y"', [0]),
        ({"level": [1, 2], "task": "b"}, [1]),
    ],
)
def test_conditions(where, rows):
    kept = TABLE.where(where)
    assert kept.row.tolist() == rows
    assert sum(kept.left_out.values()) == 4 - len(rows)


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("task", "Cannot read the condition"),
        ("level=>2", "Cannot read the condition"),
        ("level<low", "needs one number"),
        ("tsak=A", 'Did you mean "task"'),
        ("task=D", 'no row is left.*"A", "b", "C"'),
        ("age>50", r'row 2: "age" is "89\+"'),
    ],
)
def test_slips_are_named(where, message):
    with pytest.raises(MindreadError, match=message):
        TABLE.where(where)


def test_a_value_that_excludes_nothing_is_not_passed_over():
    with pytest.warns(MindreadWarning, match='no row has "89" in "age". Did you mean "89\\+"'):
        TABLE.where("age!=89")


@pytest.mark.filterwarnings("ignore::mindread.MindreadWarning")
@settings(max_examples=400)
@given(st.lists(st.sampled_from(["task", "level", "A", "1", "!=", *'=<>!," \n']) | st.text(max_size=2)).map("".join))
def test_any_text_gives_rows_or_our_error(text):
    try:
        conditions = parse_where(text)
        assert parse_where(map(str, conditions)) == conditions
        assert len(TABLE.where(text))
    except MindreadError as error:
        assert "\n" not in str(error)
