import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mindread as mr
from mindread.choices.reading.table import read_like

PREFERENCE = {"task": "preference", "stimuli": ["left", "right"], "response": "key", "responses": ["f", "j"]}
ONE_BACK = {"task": "one-back", "stimuli": ["size"], "response": "key", "responses": ["s", "d"]}


@pytest.fixture
def write(tmp_path):
    def write(text, name="trials.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


def pairs(trials):
    return trials.stimuli[:, :, 0].tolist()


def assert_reads_again(table, trials):
    again = mr.read_trials(table, **json.loads(json.dumps(trials.reading)))
    assert (again.task, again.features, again.responses) == (trials.task, trials.features, trials.responses)
    assert again.reading == trials.reading
    for name in ("stimuli", "response", "participant", "row"):
        np.testing.assert_array_equal(getattr(again, name), getattr(trials, name))


@pytest.mark.parametrize(
    ("name", "skipped"),
    [
        ("clean.csv", 0),
        ("psychopy.csv", 3),
        ("jspsych.csv", 42),
        ("gorilla.csv", 43),
        ("eprime.txt", 0),
        ("excel-german.csv", 0),
    ],
)
def test_files_as_labs_save_them(shared, name, skipped):
    clean = pd.read_csv(shared / "inputs/clean.csv")
    trials = mr.read_trials(shared / "inputs" / name, **PREFERENCE)
    assert pairs(trials) == clean[["left", "right"]].to_numpy().tolist()
    assert trials.response.tolist() == (clean.key == "j").tolist()
    assert sum(trials.left_out.values()) == skipped


@pytest.mark.parametrize(
    ("name", "message"),
    [("unknown-response", r'row 7: "key" is "k".*--where'), ("not-a-number", r'row 13: "left" is "8\+"')],
)
def test_files_to_refuse(shared, name, message):
    with pytest.raises(mr.MindreadError, match=message):
        mr.read_trials(shared / f"inputs/refuse-{name}.csv", **PREFERENCE)


def test_real_time_outs_are_counted(shared):
    stimuli = ["vestibular_heading_deg", "visual_heading_deg"]
    trials = mr.read_trials(
        shared / "data/heading/trials.csv", "discrimination", stimuli, "response", ["same", "different"]
    )
    assert (len(trials), trials.left_out, trials.features) == (13160 - 139, {"no response": 139}, ("heading_deg",))


def test_every_row_is_used_or_counted(write):
    table = write(
        "id,phase,left,right,key\n"
        "007,main,1,2,F \n007,main,3,4,['j']\n007,practice,5,6,x\n007,main,,,space\n007,main,7,8,None\n"
        "007,main,7,8,timeout\n007,main,9,,f\n,main,1,1,f\nB,Main,5,5,j\n b ,main,+,+,\n b ,main,6,6,f\n"
    )
    trials = mr.read_trials(table, **PREFERENCE, participant="ID", where="phase=main")
    assert pairs(trials) == [[1, 2], [3, 4], [5, 5], [6, 6]]
    assert trials.participant.tolist() == ["007", "007", "B", "B"]
    assert trials.row.tolist() == [0, 1, 8, 10]
    assert trials.left_out == {
        "not phase=main": 1,
        "no stimulus": 1,
        "no response": 3,
        "part of the stimuli is missing": 1,
        "no id": 1,
    }
    assert_reads_again(table, trials)


def test_numeric_responses_conditions_and_noise_from_a_dataframe():
    frame = pd.DataFrame({"x": [0.1, 0.2, 0.3], "r": [2.0, np.nan, 1.0], "c": list("aab"), "level": [1.0, 2, 3]})
    trials = mr.read_trials(frame, "categorisation", "x", "r", [1, 2], condition="c", noise_by="level")
    assert (trials.response.tolist(), trials.task.distributions) == ([1, 0], ("1", "2"))
    assert (trials.condition.tolist(), trials.noise_level.tolist()) == (["a", "b"], ["1", "3"])


def test_one_file_a_person(write, tmp_path):
    write("left,right,key\n1,2,f\n", "ann.csv")
    write("Key\tright\tleft\nj\t4\t3\n", "bo.1.tsv")
    trials = mr.read_trials(tmp_path, **PREFERENCE)
    assert (trials.participant.tolist(), pairs(trials)) == (["ann", "bo.1"], [[1, 2], [3, 4]])
    initials = write("left,right,key\n1,2,f\n", "NA.csv")
    assert mr.read_trials(initials, **trials.reading).participant.tolist() == ["NA"]


@pytest.mark.parametrize(
    ("stimuli", "features"),
    [
        (["left_size", "right_size"], ("size",)),
        (["size1", "size2"], ("size",)),
        (["leftSize", "rightSize"], ("Size",)),
        (["Left size (cm)", "Right size (cm)"], ("size (cm)",)),
        (["left", "right"], ("stimulus",)),
        ([["first_param1", "first_param2"], ["second_param1", "second_param2"]], ("param1", "param2")),
        ([["a", "b"], ["c", "d"]], ("feature 1", "feature 2")),
    ],
)
def test_feature_names(stimuli, features):
    frame = pd.DataFrame(1.0, index=[0], columns=np.ravel(stimuli))
    assert mr.read_trials(frame, "preference", stimuli).features == features


def test_winner_and_loser_hide_the_response_in_a_random_order():
    values = np.random.default_rng(0).random((2000, 2))
    frame = pd.DataFrame({"won": values.max(axis=1), "lost": values.min(axis=1)})
    trials = mr.read_trials(frame, "preference", winner="won", loser="lost")
    np.testing.assert_array_equal(trials.stimuli[np.arange(2000), trials.response, 0], frame.won)
    np.testing.assert_array_equal(trials.stimuli[np.arange(2000), 1 - trials.response, 0], frame.lost)
    assert abs(trials.response.mean() - 0.5) < 0.04
    assert_reads_again(frame, trials)


def test_stimuli_by_name(write):
    fish = write("note,name,length,width\nx,Cod.png,3,1\ny,eel.png,9,0.5\nz,=ray,4,4\n", "fish.csv")
    table = write("left,right,key\ncod.png,EEL.png,f\n=ray,cod.png,j\ncross.png,,\n")
    trials = mr.read_trials(table, **PREFERENCE, stimulus_table=fish)
    assert (trials.features, trials.stimuli.tolist()) == (("length", "width"), [[[3, 1], [9, 0.5]], [[4, 4], [3, 1]]])
    assert pairs(mr.read_trials(table, **PREFERENCE, stimulus_table=fish, features="Width")) == [[1, 0.5], [4, 1]]
    fish.unlink()
    assert_reads_again(table, trials)
    with pytest.raises(mr.MindreadError, match=r'row 2: "right" is "eal\.png".*Did you mean "eel\.png"'):
        mr.read_trials(write("left,right,key\ncod.png,eal.png,f\n"), **trials.reading)


def test_a_declared_task_is_read_again(write):
    task = mr.Task("mine", ["{1,2}~P", "{1}~P {2}~uniform"])
    table = write("left,right,key\n1,2,f\n")
    assert_reads_again(table, mr.read_trials(table, **{**PREFERENCE, "task": task}))


def test_a_table_to_predict_needs_only_its_stimuli(write):
    fitted = mr.read_trials(write("id,set,left,right,key\na,1,1,2,f\n"), **PREFERENCE, participant="id", where="set=1")
    trials, rows = read_like(write("title\nnote,right,left\nintro,,\nfirst,2,1\nsecond,4,3\n"), fitted.reading)
    assert (trials.response, trials.participant, trials.responses) == (None, None, ("f", "j"))
    assert (pairs(trials), rows.note.tolist()) == ([[1, 2], [3, 4]], ["first", "second"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"stimuli": ["left", "rigth"]}, 'Did you mean "right"'),
        ({"stimuli": ["left", "Left"]}, "named twice"),
        ({"stimuli": [["left", "key"], ["right"]]}, "2 and 1 columns"),
        ({"stimuli": None}, "Name the stimuli"),
        ({"responses": None}, 'List the responses.*"f"'),
        ({"responses": ["f", "F"]}, "must all differ"),
        ({"winner": "left"}, "both winner and loser"),
        ({"task": "one-back"}, "1 stimulus a row"),
        ({"where": "left=3"}, "no usable trial.*no response"),
    ],
)
def test_slips_are_named(write, change, message):
    with pytest.raises(mr.MindreadError, match=message):
        mr.read_trials(write("left,right,key\n1,2,f\n3,4,\n"), **{**PREFERENCE, **change})


def test_one_back_pairs_stay_within_a_person_and_block_and_precede_filtering(write):
    table = write(
        "id,block,rt,size,key\n"
        "a,1,1,1,\nb,1,1,10,d\na,1,9,2,d\nb,1,1,20,d\na,1,1,3,d\na,1,1,4,\na,1,1,4,s\na,1,1,4,s\n"
        "a,2,1,5,d\na,2,1,6+,\na,2,1,7,d\na,2,1,+,\na,2,1,8,d\n"
    )
    trials = mr.read_trials(table, **ONE_BACK, participant="id", block="block", where="rt<5")
    assert pairs(trials) == [[10, 20], [2, 3], [4, 4], [4, 4], [7, 8]]
    assert len(trials) + sum(trials.left_out.values()) == 13


@given(
    st.lists(st.tuples(st.integers(1, 4), st.booleans()), max_size=8),
    st.integers(0, 2),
    st.integers(0, 2),
    st.booleans(),
)
def test_one_back_pairs_do_not_depend_on_the_rows_of_a_trial(middle, before, after, time_out_has_row):
    sequence = [(9, False), *middle, (7, True), (8, True)]
    rows = []
    for number, (size, answered) in enumerate(sequence):
        time_out = [""] if time_out_has_row or not before else []
        own = ["d"] if answered else time_out
        rows += [(number, size, key) for key in [""] * before + own + [""] * after]
    frame = pd.DataFrame(rows, columns=["n", "size", "key"])
    expected = [[sequence[at - 1][0], size] for at, (size, answered) in enumerate(sequence) if answered]
    assert pairs(mr.read_trials(frame, **ONE_BACK)) == expected
    assert pairs(mr.read_trials(frame, **ONE_BACK, trial="n")) == expected


def test_one_back_with_the_response_on_every_row_of_a_trial():
    sizes = [1, 2, 2, 3, 4, 5]
    rows = [(n, event, size, "d") for n, size in enumerate(sizes) for event in ("show", "press")]
    frame = pd.DataFrame(rows, columns=["n", "event", "size", "key"])
    expected = [[1, 2], [2, 2], [2, 3], [3, 4], [4, 5]]
    with pytest.raises(mr.MindreadError, match="--trial"):
        mr.read_trials(frame, **ONE_BACK)
    assert pairs(mr.read_trials(frame, **ONE_BACK, trial="n")) == expected
    assert pairs(mr.read_trials(frame, **ONE_BACK, where="event=press")) == expected


CELLS = st.sampled_from(["1", "2.5", "f", "j", "", "x", "1,234", "None"])


@given(st.lists(st.tuples(CELLS, CELLS, CELLS), max_size=6), st.booleans())
def test_any_cells_give_trials_or_our_error(rows, one_back):
    options = {**PREFERENCE, "task": "one-back", "stimuli": ["left"], "block": "right"} if one_back else PREFERENCE
    try:
        trials = mr.read_trials(pd.DataFrame(rows, columns=["left", "right", "key"]), **options)
    except mr.MindreadError:
        return
    assert np.isfinite(trials.stimuli).all()
    assert len(trials) + sum(trials.left_out.values()) == len(rows)


def test_several_people_are_not_read_as_one_in_silence(recwarn):
    table = {"Subject ID": ["a", "a", "b"], "id": [1, 2, 3], "left": [1, 2, 3], "right": [3, 1, 2], "key": list("fjf")}
    with pytest.warns(mr.MindreadWarning, match='"Subject ID" has 2 values'):
        trials = mr.read_trials(table, **PREFERENCE)
    mr.read_trials(table, **PREFERENCE, participant="Subject ID")
    mr.read_trials(table, **PREFERENCE, where="Subject ID=a")
    read_like(table, trials.reading, None)
    assert not recwarn
