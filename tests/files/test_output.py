import errno
import itertools
import json
import subprocess
import sys
from pathlib import Path

import pytest

from mindread import MindreadError, MindreadWarning
from mindread.files.output import MANIFEST, WORK, output_file, output_folder

OLD = {"a": "old a", "same": "same", "maps/stale": "old map"}
NEW = {"a": "new a", "same": "same", "b": "new b"}


def publish(folder, files, overwrite=True):
    with output_folder(folder, overwrite) as staging:
        for name, text in files.items():
            (staging / name).parent.mkdir(exist_ok=True)
            (staging / name).write_text(text)


def visible(folder):
    files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    return {name: path.read_text() for name, path in files.items() if not name.startswith(".")}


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
    path.write_text("old")
    path.chmod(0o600)
    with pytest.raises(KeyboardInterrupt), output_file(path, overwrite=True) as draft:
        draft.write_text("ne")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    with output_file(path, overwrite=True) as draft:
        draft.write_text("new")
    assert (path.read_text(), path.stat().st_mode & 0o777, list(tmp_path.iterdir())) == ("new", 0o600, [path])
