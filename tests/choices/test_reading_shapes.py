"""Trials in other shapes, codes among them, and what a new fit refuses."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mindread as mr
from mindread.choices.model.setup import Setup
from mindread.choices.reading.table import read_like
from mindread.choices.study_file import read_study
from mindread.cli.choices import fit_arguments

SIZE = {"task": "categorisation", "stimuli": ["size"], "response": "key", "responses": ["f", "j"]}


@pytest.fixture
def write(tmp_path):
    def write(text, name="trials.csv", encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding=encoding)
        return tmp_path / name

    return write


def read(table, **options):
    """Trials, which their stored options must give again."""
    trials = mr.read_trials(table, **SIZE | options)
    again = mr.read_trials(table, **json.loads(json.dumps(trials.reading)))
    assert again.to_frame().equals(trials.to_frame())
    return trials


def sizes(trials):
    return trials.stimuli.ravel().tolist()


def test_a_code_among_stimuli_is_refused_until_declared(write):
    table = write("id,size,key\n999,1,f\n999,2,f\n999,999,j\n999,3,j\n999,4,-1\n999,5,j\n999,4,j\n")
    with pytest.raises(mr.MindreadError, match=r'row 4: "size" is "999".*--missing=999'):
        read(table, missing=-1)
    trials = read(table, missing=[999, -1], participant="id")
    assert (sizes(trials), trials.left_out) == ([1, 2, 3, 5, 4], {"no stimulus": 1, "no response": 1})
    assert 999 in sizes(read(table, missing=["not 999", "key=-1"]))
    assert len(read(table, where="size!=999", missing=-1)) == 5


def test_a_code_is_never_the_previous_stimulus(write):
    table = write("size,key\n1,f\n2,f\n999,\n3,j\n4,j\n")
    with pytest.raises(mr.MindreadError, match='row 4: "size" is "999"'):
        read(table, task="one-back")
    assert sizes(read(table, task="one-back", missing=999)) == [1, 2, 3, 4]


def test_a_row_that_lost_a_cell_is_never_the_previous_stimulus(write):
    trials = read(write("key,onset,size,rt\nf,1,1,.3\nj,2,2,.3\nj,3,.4\nj,4,4,.3\nf,5,5,.3\n"), task="one-back")
    assert (sizes(trials), trials.left_out["too few cells"]) == ([1, 2, 4, 5], 1)


@pytest.mark.parametrize("withheld", ["none", None, "", "no response", "no-go", np.nan])
def test_go_no_go(write, withheld):
    for table in (
        write("size,key\n1,\n2,None\n,\n3,space\n4,['space']\n".replace("None", "" if withheld == "none" else "None")),
        write(json.dumps([{"size": n, "key": None if n < 3 else " "} for n in (1, 2, 3, 4)]), "trials.json"),
        write("size,key\n1\n2\n3,{SPACE}\n4,{SPACE}\n", "trimmed.csv"),
    ):
        assert read(table, responses=["space", withheld]).response.tolist() == [1, 1, 0, 0]


def test_none_as_an_answer_is_not_a_time_out(write):
    trials = read(write("size,key\n1,none\n2,\n3,some\n"), responses=["none", "some"])
    assert (trials.response.tolist(), trials.left_out) == ([0, 1], {"no response": 1})


@pytest.fixture
def counterbalanced():
    size = np.tile(np.arange(8.0), 2)
    order = np.repeat([1, 2], 8)
    return pd.DataFrame(
        {"id": order * 10, "order": order, "size": size, "key": np.where((size > 3) == (order == 1), "j", "f")}
    )


def test_counterbalanced_keys(counterbalanced):
    keys = {"order=1": ["f", "j"], "order=2": ["j", "f"]}
    trials = read(counterbalanced, responses=["small", "large"], keys=keys)
    assert trials.response.tolist() == (counterbalanced["size"] > 3).tolist()
    assert trials.task.distributions == ("small", "large")
    people = counterbalanced[["id", "order"]].drop_duplicates()
    joined = read(counterbalanced.drop(columns="order"), responses=None, keys=keys, participant="id", join=people)
    assert joined.response.tolist() == trials.response.tolist()
    with pytest.raises(mr.MindreadError, match='row 8: "order" is "2", which meets 0'):
        read(counterbalanced, keys={"order=1": ["f", "j"]})


def test_sets_whose_keys_mean_opposite_things_are_refused(counterbalanced):
    first = read(counterbalanced, where="order=1")
    with pytest.raises(mr.MindreadError, match=r"opposite meanings.*keys="):
        mr.fit([first, read(counterbalanced, where="order=2", responses=["j", "f"])])
    reordered = read(counterbalanced, where="order=1", responses=["j", "f"])
    assert len(Setup.of([first, reordered], None, (), None).tasks) == 1


def test_counts(write):
    table = write("size,yes,no,n\n1,0,3,3\n2,2,1,3\n3,0,0,0\n4,2,0,2\n")
    for options in ({"counts": "yes", "total": "n"}, {"counts": ["yes", "no"]}):
        trials = read(table, response=None, responses=None, **options)
        assert sorted(zip(sizes(trials), trials.response, strict=True)) == [(1, 1)] * 3 + [
            (2, 0),
            (2, 0),
            (2, 1),
            (4, 0),
            (4, 0),
        ]
        assert (trials.responses[0], trials.left_out) == ("yes", {"no count": 1})
    predicted, rows = read_like(table, trials.reading)
    assert len(predicted) == len(rows) == 4
    for cells, message in [
        ("0.75,4", "not a count"),
        ("5,4", "less than"),
        ("-1,4", "not a count"),
        ("1,1e12", "limit"),
    ]:
        with pytest.raises(mr.MindreadError, match=message):
            read(write(f"size,yes,n\n1,{cells}\n"), response=None, counts="yes", total="n")


def test_a_response_that_names_the_chosen_stimulus(write):
    pair = {"task": "preference", "stimuli": ["a", "b"], "responses": None}
    fish = pd.DataFrame({"length": [3, 9, 4]}, ["cod", "eel", "ray"])
    rows = "a,b,key\ncod,eel,Eel\nray,cod,ray\neel,eel,eel\ncod,ray,\neel,ray,ray\n"
    trials = read(write(rows), **pair, stimulus_table=fish)
    assert (trials.response.tolist(), sizes(trials)) == ([1, 0, 1], [3, 9, 4, 3, 9, 4])
    assert trials.left_out == {"no response": 1, "the chosen stimulus was shown twice": 1}
    with pytest.raises(mr.MindreadError, match=r'row 7: "key" is "cod", not one of the row.s stimuli'):
        read(write(rows + "eel,ray,cod\n"), **pair, stimulus_table=fish)
    assert read(write("a,b,key\n1.5,2,2.0\n3,4,3\n"), **pair).response.tolist() == [1, 0]
    with pytest.raises(mr.MindreadError, match="List the responses"):  # 1 and 2 may be positions
        read(write("a,b,key\n1,2,2\n2,1,2\n2,1,1\n"), **pair)


def test_each_persons_condition_from_a_second_table(write, tmp_path):
    table = write("id,size,key\n007,1,f\n7,2,j\n8,3,f\n9,4,j\n")
    groups = write('"","Subject ID","group","age"\n"1",8,"old",70\n"2",7,"young",20\n"3",007,"old",80\n', "groups.csv")
    trials = read(table, participant="id", condition="group", join=groups, where="age<75")
    assert (trials.participant.tolist(), trials.condition.tolist()) == (["7", "8"], ["young", "old"])
    assert trials.left_out == {f"no row in {groups}": 1, "not age<75": 1}
    assert read_like(write("id,size\n8,5\n", "new.csv"), trials.reading)[0].condition.tolist() == ["old"]
    assert read_like(write("size\n5\n", "new.csv"), trials.reading)[0].condition is None
    with pytest.raises(mr.MindreadError, match="--participant"):
        read(table, condition="group", join=groups)


def test_flags_and_study_files_take_the_new_options(write):
    table = write("id,size,key\na,1,f\na,-999,f\nb,2,f\n")
    people = write("id,order\nb,2\na,1\n", "people.csv")
    flags = {
        "table": str(table),
        "task": "categorisation",
        "stimulus": ["size"],
        "response": "key",
        "participant": "id",
    }
    flags |= {"keys": ["order=1:f,j", "order=2:j,f"], "join": [str(people)], "missing": ["-999"]}
    study = write(
        '[[trials]]\ntable = "trials.csv"\ntask = "categorisation"\nstimuli = ["size"]\nresponse = "key"\n'
        'participant = "id"\njoin = "people.csv"\nmissing = [-999]\n'
        'keys = { "order=1" = ["f", "j"], "order=2" = ["j", "f"] }\n',
        "study.toml",
    )
    for trials in (fit_arguments(flags)["trials"], read_study(study)["trials"][0]):
        assert (sizes(trials), trials.response.tolist()) == ([1, 2], [0, 1])


@pytest.mark.parametrize(
    "catalogue",
    [
        ",stim,size\n0,1,10\n1,2,20\n2,3,30\n3,4,40\n",
        '"","code","size"\n"1",3,30\n"2",1,10\n"3",2,20\n',
        "order,stim,size\n1,3,30\n2,1,10\n3,2,20\n",
        "Unnamed: 0,size,item\n1,30,3\n2,10,1\n3,20,2\n",
        "id,name,size\n1,3,30\n2,1,10\n3,2,20\n",
        "X,size,code\n1,30,3\n2,10,1\n3,20,2\n",
        ",size\n3,30\n1,10\n2,20\n",
    ],
)
def test_a_stimulus_table_goes_by_its_header(write, catalogue):
    trials = read(write("stim,key\n1,f\n2,j\n3,j\n"), stimuli="stim", stimulus_table=write(catalogue, "stimuli.csv"))
    assert (trials.features, sizes(trials)) == (("size",), [10, 20, 30])


def test_a_stimulus_table_with_two_possible_keys_is_refused(write):
    catalogue = write("a,b,size\n1,3,30\n2,1,10\n3,2,20\n", "stimuli.csv")
    with pytest.raises(mr.MindreadError, match=r'any of "a", "b".*"stim"'):
        read(write("stim,key\n1,f\n2,j\n3,j\n"), stimuli="stim", stimulus_table=catalogue)


def test_each_jatos_run_is_a_person_with_pairs_of_their_own(write):
    runs = [[{"size": n, "key": "f"}, {"size": n + 1, "key": "j"}] for n in (1, 3, 5)]
    wrapped = [{"data": run, "context": {"worker": n}} for n, run in enumerate(runs)]
    for text in ("\n".join(map(json.dumps, runs)), "\n".join(map(json.dumps, wrapped)), json.dumps(wrapped, indent=1)):
        trials = read(write(text, "results.txt"), task="one-back")
        assert (sizes(trials), len(set(trials.participant))) == ([1, 2, 3, 4, 5, 6], 3)
    exported = "".join(pd.DataFrame(run).to_csv(index_label="trial_index") for run in runs)
    assert len(set(read(write(exported, "results.txt")).participant)) == 3
    assert read(write(text, "results.txt"), participant="worker").participant.tolist() == list("001122")


@pytest.mark.filterwarnings("ignore:.*were not read")
def test_a_folder_with_drop_outs_and_a_codebook(write, tmp_path):
    write("id,screen,size,key\na,choice,1,f\na,choice,2,j\n", "done.csv")
    write("id,screen\nb,consent\n", "quit.csv")
    write("id,screen,key\nc,consent,space\nc,help,space\nc,help,space\n", "quit later.csv")
    write("column,meaning\nsize,in cm\nkey,f or j\n", "columns.csv")
    write("The size is in cm, and the key is f or j.\nAsk the lab.\n", "README.txt")
    write('{"size": {"Units": "cm"}, "key": {"Levels": {}}, "id": {}}', "events.json")
    write("", "empty.csv")
    write('We varied the size and noted the key pressed.\nIt is "in cm\n', "about.txt")
    assert sizes(read(tmp_path, participant="id")) == sizes(read(tmp_path, where="screen=choice")) == [1, 2]
    write("id,screen,diameter,key\nd,choice,1,f\n", "renamed.csv")
    with pytest.raises(mr.MindreadError, match=r'renamed\.csv has no column "size"'):
        read(tmp_path)


@pytest.mark.parametrize("encoding", ["gbk", "big5"])
def test_a_file_in_a_local_encoding_is_refused_as_such(write, encoding):
    with pytest.raises(mr.MindreadError, match="Save it as CSV UTF-8"):
        read(write("size,key\n1.5,左\n2.5,右\n", encoding=encoding), responses=["左", "右"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"responses": {"f", "j"}}, "responses is a set"),
        ({"stimuli": [{"size", "key"}]}, "is a set"),
        ({"keys": {"size=1": {"f", "j"}}}, "keys is a set"),
        ({"responses": {"f": 0, "j": 1}}, "responses is a list"),
        ({"participant": ["a", "b"]}, "one column, not this list"),
        ({"response": pd.Series(["f"])}, "one column, not this Series"),
        ({"missing": True}, "List the codes"),
        ({"missing": "size<0"}, "use where"),
        ({"missing": "sise=0"}, 'Did you mean "size"'),
        ({"responses": ["space"]}, 'no key press, list it as "none"'),
        ({"total": "size"}, "Give counts"),
    ],
)
def test_slips_in_reading(options, message):
    with pytest.raises(mr.MindreadError, match=message):
        read(pd.DataFrame({"size": [1], "key": ["f"]}), **options)


@pytest.mark.parametrize(
    ("scale", "shift", "options", "message"),
    [
        (1, 0, {"bounds": [(0, 80)]}, "19% of the values.*run from 0 to 99"),
        (1e-25, 0, {}, "Change its units"),
        (1e25, 0, {}, "Change its units"),
        (1, 1e12, {}, "Subtract 1000000000000"),
        (1, 1, {"log_scale": True}, 'log_scale="size"'),
        (1, 0, {"priors": stats.norm(4, 1)}, "priors is a"),
        (1, 0, {"priors": {"mean": stats.norm(4, 1)}}, "SciPy.*normal"),
        (1, 0, {"priors": {"width": [stats.lognorm(1)]}}, "SciPy.*lognormal"),
        (1, 0, {"priors": {"attention": stats.beta}}, "SciPy.*beta"),
        (1, 0, {"priors": {"prior_bias": {0.3, 0.7}}}, "cannot be a set"),
    ],
)
def test_what_a_new_fit_refuses(scale, shift, options, message):
    trials = read(pd.DataFrame({"size": np.arange(100.0) * scale + shift, "key": "f"}))
    with pytest.raises(mr.MindreadError, match=message):
        mr.fit(trials, **options)


def test_a_few_stimuli_may_lie_outside_the_bounds_and_any_in_a_stored_fit():
    trials = read(pd.DataFrame({"size": np.arange(100.0), "key": "f"}))
    assert Setup.of([trials], [(3, 95)], (), None).space.bounds.tolist() == [[3, 95]]
    assert Setup.of([trials], [(0, 60)], (), None, checked=False).space.bounds.tolist() == [[0, 60]]
