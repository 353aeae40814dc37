"""A report's command, pasted into each shell that this machine has."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mindread.files.shell import command_text

USUAL = ["fit", "my trials.csv", "--where", "rt<3", "task!=A", "-1.5,0.10", "*.nii", "C:\\é\\a.csv", "a&b|c;d", "it's"]
USUAL += ["@x", "~", "#1", "(x)", "{a,b}", "^", "-a.b", "0x10", "1e3", "1kb", "007", "a=b:c", "5%"]
AWKWARD = ["$HOME", "$(echo x)", "%PATH%", "a\nb", '"a,b",c', '"&echo x&"', "`n", "“a”", "!!", "dir\\", 'a\\"', ""]
SHELLS = {"bash": ["bash", "-c"], "PowerShell": ["pwsh", "-NoProfile", "-Command"], "cmd.exe": None}


def received(shell, text, folder):
    """What a program gets if this shell runs the text."""
    if not (shutil.which(SHELLS[shell][0]) if SHELLS[shell] else os.name == "nt"):
        pytest.skip(f"needs {shell}")
    (folder / "echo.py").write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
    text = text.replace("mindread", f"{Path(sys.executable).name} echo.py", 1)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    command = [*SHELLS[shell], text] if SHELLS[shell] else text
    return json.loads(subprocess.check_output(command, shell=not SHELLS[shell], cwd=folder, env=environment))


@pytest.mark.parametrize("shell", SHELLS)
def test_a_usual_command_is_the_same_in_every_shell(shell, tmp_path):
    assert command_text(USUAL, windows=True) == command_text(USUAL, windows=False)
    assert received(shell, command_text(USUAL), tmp_path) == USUAL


@pytest.mark.parametrize("shell", ["bash", "PowerShell"])
def test_any_text_stays_text_in_the_shell_of_its_system(shell, tmp_path):
    assert received(shell, command_text(AWKWARD, windows=shell == "PowerShell"), tmp_path) == AWKWARD


def test_text_for_powershell_runs_nothing_else_in_cmd(tmp_path):
    assert received("cmd.exe", command_text(['"&echo x&"', "$&echo x"], windows=True), tmp_path)[0] == '"&echo x&"'
