"""`mindread live`: its requests, its log, and the example clients in processes of their own."""

import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mindread as mr
from examples.live_client import Session
from mindread.choices.experiments.session import converse
from mindread.cli.main import run
from mindread.observer.tasks import TASK_NAMES

EXAMPLES = Path(__file__).parents[2] / "examples"
OPTIONS = ["--task", "preference", "--bounds", "0,10", "--features", "size", "--responses", "f,j", "--out", "p.csv"]
COMMAND = [sys.executable, "-m", "mindread", "live", *OPTIONS]
SUGGEST, ESTIMATE = {"command": "suggest"}, {"command": "estimate"}


def observe(response, **fields):
    return {"command": "observe", "response": response, **fields}


def nearer_to_4(trial):
    (left,), (right,) = trial["stimuli"]
    return "f" if abs(left - 4) < abs(right - 4) else "j"


def logged():
    return mr.read_study("p.toml")["trials"][0]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def talk(monkeypatch, capsys):
    """Run the command in this process on these requests, and give its replies."""

    def replies(*requests, options=OPTIONS, status=0):
        lines = [it if isinstance(it, bytes) else json.dumps(it).encode() for it in requests]
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"".join(line + b"\n" for line in lines))))
        assert run(["live", *options]) == status
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    return replies


@pytest.mark.parametrize("task", TASK_NAMES)
def test_every_task_is_logged_as_it_was_shown_and_resumes_where_it_was(talk, task):
    options = ["--task", task, "--bounds", "0,10", "--out", "p.csv"]
    answers = [4.25, None, 6] if task == "estimation" else [2, None, "1"]
    replies = talk(*(it for answer in answers for it in (SUGGEST, observe(answer))), SUGGEST, ESTIMATE, options=options)
    shown = np.array([reply["stimuli"] for reply in replies[1:6:2]])
    assert [reply["used"] for reply in replies[2:7:2]] == [True, False, True]
    assert logged().task == mr.random_trials(task, 1, [(0, 10)]).task
    assert np.array_equal(logged().stimuli, shown[[0, 2]])
    assert logged().response.tolist() == ([4.25, 6] if task == "estimation" else [1, 0])
    if task == "one-back":
        assert np.array_equal(shown[1:, 0], shown[:-1, 1])
    assert talk(SUGGEST, ESTIMATE, options=options) == [replies[0] | {"n_trials": 3}, *replies[-2:]]


def test_a_table_gives_candidates_by_row_with_their_noise_levels(talk):
    Path("pairs.csv").write_text("a,b,coherence\n1,2,low\n4,,low\n3,9,+\n5,4,low\n")
    options = ["pairs.csv", "--task", "preference", "--stimulus", "a", "--stimulus", "b", "--noise-by", "coherence"]
    options += ["--responses", "=,é", "--priors", "fish", "--out", "p.csv"]
    own = observe("É", stimuli=[2, 7], noise_level="low")
    _, trial, _, _ = talk(SUGGEST | {"among": [3]}, observe("="), own, options=options)
    assert trial == {"trial": 1, "candidate": 3, "stimuli": [[3], [9]], "noise_level": "+"}
    assert logged().to_frame().to_numpy().tolist() == [["+", 3, 9, "="], ["low", 2, 7, "é"]]
    assert pd.read_csv("p.csv")["response"][0] == "'="  # or a spreadsheet would run it
    assert mr.read_study("p.toml")["priors"] == mr.Priors.of("fish")
    assert talk(options=options)[0]["n_trials"] == 2


def test_a_study_file_gives_a_task_of_ones_own_and_known_distributions(talk):
    Path("tones.csv").write_text("pitch\n" + "\n".join(map(str, range(1, 10))))
    Path("design.toml").write_text(
        "min_ess = 100\n[priors.known]\nQ = {means = [3], widths = 1}\n[[trials]]\ntable = 'tones.csv'\n"
        "stimuli = ['pitch']\ntask = {name = 'mine', hypotheses = ['{1}~P', '{1}~Q']}\nresponses = ['space', 'none']"
    )
    options = ["design.toml", "--out", "p.csv"]
    talk(SUGGEST, observe(" "), SUGGEST, observe(None), options=options)
    assert (logged().task, logged().response.tolist()) == (mr.Task("mine", ["{1}~P", "{1}~Q"]), [0, 1])
    assert list(mr.read_study("p.toml")["priors"].known) == ["Q"]
    assert talk(options=options)[0]["n_trials"] == 2


BAD = [
    (b"", "not JSON"),
    (b'{"command": "suggest"', "not JSON"),
    (b'{"command": "observe", "response": "\xe9"}', "UTF-8"),
    (b"[" * 100_000, "not JSON"),
    ([SUGGEST], "Send an object"),
    ({"command": "answer"}, "The commands are"),
    ({"command": "observe"}, "'response'"),
    (observe("f", rt=0.4), "'rt'"),
    (observe("k"), '"k" is not one of "f", "j"'),
    (observe(["f", "j"]), "is not one of"),
    (observe("f", trial=2), "has 0 trials"),
    (observe("f", candidate=0), "from 1 to 5000"),
    (observe("f", candidate=[1, 2]), "one number"),
    (observe("f", stimuli=[1, 2, 3]), "Give 2 lists"),
    (observe("f", stimuli=[1, None]), "Give 2 lists"),
    (observe("f", stimuli=[100, 200]), "Check the units"),
    (observe("f", noise_level="high"), "no noise levels"),
    (SUGGEST | {"among": []}, "numbers of candidates"),
]


def test_a_bad_line_gets_an_error_and_changes_nothing(talk):
    _, trial, *errors, done, twice, after = talk(SUGGEST, *(line for line, _ in BAD), *[observe("f")] * 2, SUGGEST)
    assert [error for error, (_, said) in zip(errors, BAD, strict=True) if said not in error["error"]] == []
    assert done == {"n_trials": 1, "used": True}
    assert "No trial awaits" in twice["error"]
    assert logged().stimuli.tolist() == [trial["stimuli"]]
    assert talk(SUGGEST, observe("f"), SUGGEST, options=[*OPTIONS[:-1], "clean.csv"])[-1] == after


def test_any_request_is_answered_and_leaves_a_log_that_resumes():
    candidates, waiting = mr.random_trials("comparison", 20, [(1, 10)], noise_levels=["a", "b"]), []
    replies = converse(candidates, Path("p.csv"), {"log_scale": "x"}, iter(lambda: waiting.pop(), None))
    next(replies)
    plain = st.none() | st.booleans() | st.integers(-1, 3) | st.floats() | st.sampled_from("ab") | st.text(max_size=3)
    values = st.recursive(plain, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("a"), inner))

    @given(st.sampled_from(["response", "trial", "candidate", "stimuli", "noise_level", "command"]), values)
    def send(field, value):
        for request in (SUGGEST | {"among": value}, observe(1, candidate=1) | {field: value}):
            waiting.append(json.dumps(request).encode())
            json.dumps(next(replies), allow_nan=False)

    send()
    replies.close()
    (ready,) = converse(candidates, Path("p.csv"), {"log_scale": "x"}, [])
    assert ready["n_trials"] == len(pd.read_csv("p.csv")) > 0


def test_a_wild_estimate_is_kept_but_not_learned_from(talk):
    options = ["--task", "estimation", "--bounds", "1,10", "--log-scale", "x", "--out", "p.csv"]
    requests = [observe(answer, candidate=1) for answer in (0, 1e300, "5,5", "five")]
    _, *replies, error = talk(*requests, options=options)
    assert [reply["used"] for reply in replies] == [False, False, True]
    assert error == {"error": 'The response "five" is not a number.'}
    assert pd.read_csv("p.csv")["response"].tolist() == [0, 1e300, 5.5]


def test_each_response_is_on_the_disk_before_its_reply_or_not_there_at_all(talk, monkeypatch):
    talk()
    synced = []

    def fsync(_):
        synced.append(Path("p.csv").read_text().count("\n"))
        if len(synced) == 2:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    _, _, _, _, full, again = talk(SUGGEST, observe("f"), SUGGEST, observe("f"), observe("j"))
    assert synced == [2, 3, 3]
    assert "No space left" in full["error"]
    assert (again["n_trials"], logged().response.tolist()) == (2, [0, 1])


@pytest.mark.parametrize(("cut", "padding", "n_kept"), [(1, b"", 2), (2, b"", 1), (40, b"", 1), (60, b"\0" * 60, 1)])
def test_a_last_row_is_kept_only_if_it_is_whole(talk, cut, padding, n_kept):
    talk(SUGGEST, observe("f"), SUGGEST, observe("f"))
    Path("p.csv").write_bytes(Path("p.csv").read_bytes()[:-cut] + padding)
    assert talk(SUGGEST, observe("j"))[0]["n_trials"] == n_kept
    assert logged().response.tolist() == [0] * n_kept + [1]


def test_other_files_and_other_sessions_are_never_added_to(talk):
    talk(SUGGEST, observe("f"))
    Path("mine.csv").write_text("a,b\n1,2")
    Path("notes.toml").write_text("trials = 3")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for more, said in [
        (["--responses", "j,f"], 'another "responses"'),
        (["--task", "discrimination"], 'another "task"'),
        (["--circular", "size"], 'another "circular"'),
        (["--out", "mine.csv"], "other columns"),
        (["--out", "notes.csv"], "never overwritten"),
        (["--out", "p.xlsx"], "must end with .csv"),
    ]:
        assert said in talk(options=OPTIONS + more, status=1)[0]["error"]
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_killed_session_goes_on_and_its_estimate_agrees_with_the_fit_of_its_log():
    session = Session(*COMMAND)
    for number in range(60):
        trial = session.ask("suggest")
        if number == 25:
            with pytest.raises(RuntimeError, match="Another command is writing"):
                Session(*COMMAND)
            session.process.kill()
            session.close()
            session = Session(*COMMAND)
            assert (session.n_trials, session.ask("suggest")) == (25, trial)
        session.ask("observe", response=nearer_to_4(trial), **trial)
    peak = session.ask("estimate")["estimates"][0]
    session.close()
    assert (session.process.returncode, sorted(map(str, Path().iterdir()))) == (0, ["p.csv", "p.toml"])
    assert run(["fit", "p.toml", "--out", "fit"]) == 0
    fitted = mr.load("fit").summary().loc[peak["quantity"]]
    assert peak["lower"] < 4 < peak["upper"] < peak["lower"] + 2
    assert abs(peak["median"] - fitted["median"]) < (fitted["upper"] - fitted["lower"]) / 3


def test_the_python_client_needs_only_the_standard_library():
    """MINDREAD_OLD_PYTHON may name another Python to run it, such as PsychoPy's."""
    code = f"""
import sys
sys.path.append({str(EXAMPLES)!r})
from live_client import Session
session = Session(*sys.argv[1:])
session.ask("observe", response="j", **session.ask("suggest"))
session.close()
"""
    subprocess.run([os.environ.get("MINDREAD_OLD_PYTHON", sys.executable), "-ISB", "-c", code, *COMMAND], check=True)
    assert logged().response.tolist() == [1]


OCTAVE = """
command = argv();
session = LiveSession(command{:});
trial = session.ask('suggest');
session.ask('observe', 'response', 'f', 'stimuli', round(trial.stimuli));
trial = session.ask('suggest', 'among', 7);
session.ask('observe', 'response', []);
try, session.ask('observe', 'response', 'f'); catch failure, disp(failure.message); end
session.close();
session = LiveSession(command{:});
reply = session.ask('estimate');
session.close();
printf('%d %d %s', session.n_trials, trial.candidate, reply.estimates(1).quantity);
"""


@pytest.mark.parametrize("with_java", [False, True], ids=["as in Octave", "as in MATLAB"])
def test_the_matlab_client_runs_in_octave(with_java):
    if not shutil.which("octave-cli") or (with_java and not shutil.which("java")):
        pytest.skip("needs Octave and, for MATLAB's way, Java")
    Path("usejava.m").write_text(f"function answer = usejava(~)\n  answer = {int(with_java)};\nend\n")
    Path("experiment.m").write_text(OCTAVE)
    java = {"JAVA_HOME": str(Path(shutil.which("java")).resolve().parents[1])} if with_java else {}
    octave = ["octave-cli", "--no-init-file", "--no-history", "--path", EXAMPLES, "experiment.m", *COMMAND]
    said = subprocess.check_output(octave, env=os.environ | java, text=True, timeout=300).splitlines()
    assert said[0].startswith("No trial awaits")
    assert said[1].startswith("2 7 peak")
    assert logged().response.tolist() == [0]
    assert (logged().stimuli % 1 == 0).all()
