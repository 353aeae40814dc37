"""Run a page's examples in order, in one folder, with one Python session for the page."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

FENCE = re.compile(r"^( *)```(\w*)[^\n]*\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
RUNNER = """
import json, subprocess, sys, textwrap
session = {"__name__": "__main__"}
for language, line, code in json.load(sys.stdin):
    code = "\\n" * line + textwrap.dedent(code)
    if language == "python":
        exec(compile(code, sys.argv[1], "exec"), session)
    elif subprocess.run(["bash", "-euo", "pipefail", "-c", code]).returncode:
        sys.exit(f"{sys.argv[1]}: the commands below line {line} failed")
"""


def run_examples(page, folder):
    # The README's shell blocks install the project and run these tests.
    languages = ["python"] if page.name == "README.md" else ["python", "sh"]
    text = page.read_text(encoding="utf-8")
    fences = [fence for fence in FENCE.finditer(text) if fence[2] in languages]
    blocks = [(fence[2], text.count("\n", 0, fence.start(3)), fence[3]) for fence in fences]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return subprocess.run(
        [sys.executable, "-c", RUNNER, page],
        input=json.dumps(blocks),
        cwd=folder,
        env={**os.environ, "PATH": path, "MPLBACKEND": "Agg"},
        capture_output=True,
        text=True,
        timeout=1200,
    )
