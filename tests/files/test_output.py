import errno
import itertools
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import pytest
import units

from mindread import MindreadError, MindreadWarning
from mindread.files.output import MANIFEST, WORK, output_file, output_files, output_folder
from mindread.files.writers import write_json

OLD = {"a": "old a", "same": "same", "maps/stale": "old map"}
NEW = {"a": "new a", "same": "same", "b": "new b"}


def publish(folder, files, overwrite=True):
    with output_folder(folder, overwrite) as staging:
        for name, text in files.items():
            (staging / name).parent.mkdir(exist_ok=True)
            (staging / name).write_text(text)


def write(path, text, overwrite=True):
    with output_file(path, overwrite) as draft:
        draft.write_text(text)


def visible(folder):
    files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    return {name: path.read_text() for name, path in files.items() if "/." not in f"/{name}"}


@pytest.mark.parametrize("output", [output_folder, output_file])
def test_a_bad_place_is_refused_before_the_work(tmp_path, output):
    (tmp_path / "file").write_text("mine")
    for path in (tmp_path, tmp_path / "file", tmp_path / "file" / "below", tmp_path / ("long" * 100)):
        with pytest.raises(MindreadError), output(path):
            pytest.fail("the work began")
    assert visible(tmp_path) == {"file": "mine"}


@pytest.mark.parametrize("output", [output_folder, output_file])
def test_a_failure_leaves_nothing(tmp_path, output):
    with pytest.raises(FileNotFoundError), output(tmp_path / "new" / "out"):
        (tmp_path / "input").read_text()
    assert list(tmp_path.iterdir()) == []


def test_an_error_names_the_file_and_not_its_draft(tmp_path):
    with pytest.raises(MindreadError) as error, output_folder(tmp_path) as folder, output_file(folder / "model.nc"):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert f"Cannot write {tmp_path / 'model.nc'}: No space" in str(error.value)


def test_an_error_in_writing_a_single_file_names_it(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(MindreadError) as error, output_file(tmp_path / "a.json") as draft:
        write_json(draft, 1)
    assert f"Cannot write {tmp_path / 'a.json'}: No space" in str(error.value)


def test_overwriting_replaces_only_our_own_files(tmp_path):
    publish(tmp_path, {**OLD, "edited": "ours"}, overwrite=False)
    for name in ("notes", "b", "edited"):
        (tmp_path / name).write_text("mine")
    with pytest.warns(MindreadWarning, match="kept as kept-1-b"):
        publish(tmp_path, NEW)
    assert visible(tmp_path) == {**NEW, "notes": "mine", "kept-1-b": "mine", "edited": "mine"}
    assert not (tmp_path / WORK).exists()


def test_a_manifest_cannot_reach_outside_its_folder(tmp_path):
    publish(tmp_path / "other", OLD)
    (tmp_path / "out").mkdir()
    digests = json.loads((tmp_path / "other" / MANIFEST).read_text())
    (tmp_path / "out" / MANIFEST).write_text(json.dumps({"../other/a": digests["a"]}))
    publish(tmp_path / "out", NEW)
    assert visible(tmp_path / "other") == OLD


@pytest.mark.parametrize("step", ["os.fsync", "pathlib.Path.replace"])
def test_a_full_disk_at_any_step_leaves_the_earlier_result(tmp_path, monkeypatch, step):
    publish(tmp_path, OLD)
    original = Path.replace if step.endswith("replace") else lambda descriptor: None
    for failing in itertools.count():
        calls = itertools.count()

        def fail(*arguments, calls=calls, failing=failing):
            if next(calls) == failing:
                raise OSError(errno.ENOSPC, "No space left on device")
            return original(*arguments)

        monkeypatch.setattr(step, fail)
        try:
            publish(tmp_path, NEW)
            break
        except MindreadError as error:
            assert "No space left" in str(error)
            assert visible(tmp_path) == OLD
    assert failing > 3
    assert visible(tmp_path) == NEW


KILLED = """
import itertools, os, pathlib, sys
from mindread.files.output import output_folder
calls, replace = itertools.count(), pathlib.Path.replace
pathlib.Path.replace = lambda *paths: os._exit(9) if next(calls) == int(sys.argv[2]) else replace(*paths)
with output_folder(sys.argv[1], True) as staging:
    for name, text in %r.items():
        (staging / name).write_text(text)
"""


def test_a_kill_in_the_middle_of_the_swap_is_undone(tmp_path):
    publish(tmp_path, OLD)
    for step in itertools.count():
        if subprocess.run([sys.executable, "-c", KILLED % NEW, tmp_path, str(step)]).returncode != 9:
            break
        with pytest.raises(MindreadError, match="not empty"):
            publish(tmp_path, NEW, overwrite=False)
        assert visible(tmp_path) == OLD
    assert step > 6
    assert visible(tmp_path) == NEW


def test_a_file_is_replaced_whole_and_stays_private(tmp_path):
    path = tmp_path / "out.tsv"
    write(path, "old")
    path.chmod(0o600)
    with pytest.raises(KeyboardInterrupt), output_file(path, overwrite=True) as draft:
        draft.write_text("ne")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    with output_file(path, overwrite=True) as draft:
        draft.write_text("new")
    assert (visible(tmp_path), path.stat().st_mode & 0o777) == ({"out.tsv": "new"}, 0o600)
    assert sorted(entry.name for entry in tmp_path.iterdir()) == [".out.tsv.mindread", "out.tsv"]


HOLDER = """
import pathlib, sys
from mindread.files import output
with getattr(output, sys.argv[1])(sys.argv[2], True) as draft:
    (draft / "a" if draft.is_dir() else draft).write_text("first")
    print(flush=True)
    sys.stdin.read()
"""


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize("output", [output_folder, output_file])
def test_a_second_command_is_refused_until_the_first_ends_or_is_killed(tmp_path, output, killed):
    out, result = tmp_path / "out", "out/a" if output is output_folder else "out"
    (tmp_path / "link").symlink_to(out)
    command = [sys.executable, "-c", HOLDER, output.__name__, out]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        first.stdout.readline()
        for path, overwrite in itertools.product([out, tmp_path / "link"], [False, True]):
            with pytest.raises(MindreadError, match="Another command is writing"), output(path, overwrite):
                pytest.fail("the work began")
        if killed:
            first.kill()
    (tmp_path / "link").unlink()
    assert visible(tmp_path).get(result) == (None if killed else "first")
    with output(out, overwrite=not killed) as draft:
        assert not (any(draft.iterdir()) if draft.is_dir() else draft.exists())
        (draft / "a" if draft.is_dir() else draft).write_text("second")
    assert visible(tmp_path) == {result: "second"}
    assert not list(tmp_path.rglob(f"*{WORK}*"))


RACER = """
import os, sys, time
from mindread import MindreadError
from mindread.files.output import output_folder
wins = 0
while wins < 15:
    try:
        with output_folder("out", True) as staging:
            os.mkdir("inside")
            for name in "abc":
                (staging / name).write_text(sys.argv[1])
            os.rmdir("inside")
        wins += 1
    except MindreadError:
        pass
"""


def test_commands_that_race_for_a_folder_never_share_it(tmp_path):
    racers = [subprocess.Popen([sys.executable, "-W", "error", "-c", RACER, name], cwd=tmp_path) for name in "123"]
    assert [racer.wait() for racer in racers] == [0, 0, 0]
    assert visible(tmp_path / "out") in [dict.fromkeys("abc", name) for name in "123"]


def test_only_a_file_that_is_as_we_wrote_it_is_replaced(tmp_path):
    path = tmp_path / "p.tsv"
    path.touch()
    write(path, "ours")
    write(tmp_path / "sub" / ".." / "p.tsv", "ours again")
    with pytest.raises(MindreadError, match="replace it with --overwrite"):
        write(path, "no", overwrite=False)
    with pytest.raises(MindreadError, match="never overwritten"), output_file(path, overwrite=True) as draft:
        draft.write_text("no")
        path.write_text("edited meanwhile")
    publish(tmp_path / "study", {"predictions.tsv": "a study's"})
    (tmp_path / "mine").write_text("mine")
    (tmp_path / "link").symlink_to(tmp_path / "mine")
    before = visible(tmp_path)
    for name in ("p.tsv", "mine", "link", "study/predictions.tsv"):
        with pytest.raises(MindreadError, match="never overwritten"), output_file(tmp_path / name, overwrite=True):
            pytest.fail("the work began")
    assert visible(tmp_path) == before
    assert before["p.tsv"] == "edited meanwhile"


@pytest.mark.parametrize("spelling", ["out/a", "out/../out/a", "folder/a", "soft", "hard"])
def test_an_earlier_result_that_is_read_is_an_input(tmp_path, monkeypatch, spelling):
    monkeypatch.chdir(tmp_path)
    publish(tmp_path / "out", OLD)
    Path("folder").symlink_to("out")
    Path("soft").symlink_to("out/a")
    Path("hard").hardlink_to("out/a")
    went_on = []
    with (
        pytest.raises(MindreadError, match=r"out.a is an input"),
        output_folder("out", True),
        ThreadPoolExecutor() as pool,
    ):
        went_on.append(pool.submit(Path(spelling).read_text).result())
    assert (went_on, visible(tmp_path / "out")) == ([], OLD)


def test_a_reader_cannot_hide_that_the_output_is_its_input(tmp_path):
    write(tmp_path / "p.tsv", "ours")
    with pytest.raises(MindreadError, match="is an input"), output_file(tmp_path / "p.tsv", True):
        try:
            (tmp_path / "p.tsv").read_text()
        except ValueError as error:
            raise MindreadError("It is damaged.") from error
    assert visible(tmp_path) == {"p.tsv": "ours"}


def test_an_input_in_the_folder_stays_where_it_is(tmp_path):
    (tmp_path / "b").write_text("mine")
    for _ in range(2):
        with output_folder(tmp_path, True) as staging:
            (staging / "summary.json").write_text((tmp_path / "b").read_text())
            if (tmp_path / "summary.json").exists():
                (tmp_path / "summary.json").read_text()
    with pytest.raises(MindreadError, match="b is an input"), output_folder(tmp_path, True) as staging:
        (staging / "b").write_text((tmp_path / "b").read_text() + " changed")
    assert visible(tmp_path) == {"b": "mine", "summary.json": "mine"}


@pytest.mark.parametrize(("name", "edited"), [("a", False), ("same", False), ("a", True)])
def test_a_file_left_open_costs_no_work(tmp_path, name, edited):
    out, diary = tmp_path / "out", str(tmp_path / "diary")
    publish(out, OLD)
    if edited:
        (out / name).write_text("mine")
    before = visible(out)

    def command():
        with output_folder(out, True) as staging:
            units.values({"scale": 1, "diary": diary})
            for each, text in NEW.items():
                (staging / each).write_text(text)

    for _ in range(2):
        with units.left_open(out / name), pytest.raises(MindreadError, match=f"out.{name}: .* Excel, close it"):
            command()
        assert visible(out) == before
    with pytest.warns(MindreadWarning, match="kept") if edited else nullcontext():
        command()
    assert visible(out) == NEW | ({"kept-1-a": "mine"} if edited else {})
    assert (len(units.notes(diary)), (out / WORK).exists()) == (6, False)


@pytest.mark.parametrize("held", "bc")
def test_files_that_belong_together_are_all_replaced_or_none(tmp_path, held):
    def command(names, text):
        with output_files([tmp_path / name for name in names], True) as drafts:
            for draft in drafts:
                draft.write_text(text)

    command("bc", "old")
    with units.left_open(tmp_path / held), pytest.raises(MindreadError, match=f"{held}: .* Excel"):
        command("abc", "new")
    assert visible(tmp_path) == dict.fromkeys("bc", "old")
    command("abc", "newer")
    assert visible(tmp_path) == dict.fromkeys("abc", "newer")
