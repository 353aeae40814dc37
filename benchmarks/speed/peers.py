"""Run other tools in environments of their own, since some hold back the libraries that mindread needs."""

import hashlib
import json
import os
import subprocess
import sys
import venv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

RESULTS = Path(__file__).resolve().parents[1] / "results"


def environment(requirements: Sequence[str]) -> Path:
    """The Python of an environment with these requirements, which is made once and then reused."""
    wanted = "\n".join([f"# Python {sys.version_info.major}.{sys.version_info.minor}", *sorted(requirements), ""])
    folder = RESULTS / "peers" / hashlib.sha256(wanted.encode()).hexdigest()[:12]
    python, receipt = folder / ("Scripts" if os.name == "nt" else "bin") / "python", folder / "requirements.txt"
    if not receipt.exists():  # written last, so that an install that was cut short starts again
        print(f"Installing {', '.join(requirements)}", file=sys.stderr)
        venv.create(folder, clear=True, with_pip=True, symlinks=os.name != "nt")
        subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True, stdout=sys.stderr)
        receipt.write_text(wanted)
    return python


def run_peer(
    requirements: Sequence[str], script: Path, given: Any = None, variables: Mapping[str, str] | None = None
) -> Any:
    """Run `script` there, with `given` as JSON on its standard input, and return the JSON on its last line of output.

    Arrays in `given` become lists. `variables` are added to the script's environment.
    """
    python = environment(requirements)
    path = os.pathsep.join([str(python.parent), os.environ.get("PATH", "")])
    finished = subprocess.run(
        [python, "-I", script],
        input=json.dumps(given, default=lambda array: array.tolist()),
        env={**os.environ, "PATH": path, **(variables or {})},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return json.loads(finished.stdout.splitlines()[-1])
