import json
import os
import shlex
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
import units

import mindread as mr
from mindread.cli.main import run
from mindread.files.output import WORK

# A command made of the shared parts alone.
PROGRAM = """
import json, warnings
import mindread as mr
from mindread.cli.main import app, main
from mindread.cli.options import Out, Overwrite, Where, analysis, command_line

@app.command()
def work(out: Out, overwrite: Overwrite = False, where: Where = None, shared: str = '{"scale": 1}', say: str = ""):
    with analysis(out, overwrite) as folder:
        import units
        from mindread.runtime.progress import track
        if say == "compile":
            import numba
            numba.njit(eval("lambda: 1", {"__name__": "mindread.example"}))()
        with track("Working", 1):
            values = units.values(json.loads(shared))
        (folder / "result.json").write_text(json.dumps([values, command_line()]))
        if say == "refuse":
            warnings.warn("Chains\\ndisagree.", mr.MindreadWarning)
            raise mr.MindreadError("No column \\x1b[2J.")
main()
"""


def start(folder, *arguments, **streams):
    environment = {**units.environment(), "TERM": "xterm"}
    return subprocess.Popen(
        [sys.executable, "-c", PROGRAM, "work", "--out", "out", *arguments],
        cwd=folder,
        env=environment,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits it ignored
        **{"stderr": subprocess.PIPE, **streams},
    )


def test_help_imports_nothing_heavy():
    printed = subprocess.run([sys.executable, "-X", "importtime", "-m", "mindread", "--help"], capture_output=True)
    imported = {line.split("|")[-1].strip() for line in printed.stderr.decode().splitlines()}
    assert b"Usage: mindread" in printed.stdout
    assert "typer" in imported
    assert not imported & {"numpy", "pandas", "numba", "matplotlib", "joblib", "xarray"}


def test_version(capsys):
    assert run(["--version"]) == 0
    assert capsys.readouterr().out == f"mindread {mr.__version__}\n"


def test_a_warning_and_an_error_are_a_line_each_and_leave_no_output(tmp_path):
    process = start(tmp_path, "--say", "refuse")
    assert process.communicate()[1] == "Warning: Chains\\ndisagree.\nError: No column \\x1b[2J.\n"
    assert (process.returncode, list(tmp_path.iterdir())) == (1, [])


def test_success_is_silent_and_the_command_is_safe_to_paste(tmp_path):
    arguments = ["--where", "a<1; $(touch x) 'q'", "--say", "compile"]
    assert start(tmp_path, *arguments).communicate()[1] == ""
    command = json.loads((tmp_path / "out/result.json").read_text())[1]
    assert shlex.split(command) == ["mindread", "work", "--out", "out", *arguments]


def test_a_terminal_shows_progress_and_says_that_it_is_compiling(tmp_path):
    ours, theirs = os.openpty()
    process, shown = start(tmp_path, "--say", "compile", stderr=theirs), b""
    os.close(theirs)
    with suppress(OSError):
        while more := os.read(ours, 4096):
            shown += more
    os.close(ours)
    assert (process.wait(), shown.count(b"Compiling"), b"Working" in shown) == (0, 1, True)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_the_same_command_resumes(tmp_path, stop):
    diary, log = tmp_path / "diary", tmp_path / "out" / WORK / "mindread-checkpoints.log"
    arguments = ["--shared", json.dumps({"scale": 1, "diary": "diary", "gate": "gate", "hold": 3})]
    process = start(tmp_path, *arguments)
    try:
        units.wait_until(
            lambda: log.exists() and log.read_bytes().count(b"NUMPY") == 6 and len(units.notes(diary)) == 5
        )
        process.send_signal(stop)
        said = process.communicate(timeout=60)[1]
    finally:
        process.kill()
    if stop == signal.SIGINT:
        assert (process.returncode, said) == (130, "Interrupted. Run the same command to resume.\n")
    (tmp_path / "gate").touch()
    assert start(tmp_path, *arguments).communicate()[1] == ""
    assert json.loads((tmp_path / "out/result.json").read_text())[0] == units.values({"scale": 1})
    assert (len(units.notes(diary)), log.parent.exists()) == (5 + 3, False)
