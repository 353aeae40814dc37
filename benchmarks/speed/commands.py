"""What the benchmarks of the brain half share: a command's cost, and the choice of parts by name."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.real_sets import publish

# A child's peak memory starts from that of its parent, so a small process stands between.
_MEASURE = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run([sys.executable, "-m", "mindread", *sys.argv[1:]], check=True, stdout=subprocess.DEVNULL)
used, unit = resource.getrusage(resource.RUSAGE_CHILDREN), 2**30 if sys.platform == "darwin" else 2**20
print(json.dumps([time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / unit]))
"""


class Cost(NamedTuple):
    wall: float
    cpu: float
    gib: float


def command(*arguments: object, checkout: Path | None = None) -> Cost:
    """Run `mindread` in a new process, from this installation or from the `checkout` of another commit."""
    variables = {**os.environ, "PYTHONPATH": str(checkout / "src")} if checkout else None
    words = [sys.executable, "-c", _MEASURE, *map(str, arguments), "--overwrite"]
    return Cost(*json.loads(subprocess.run(words, check=True, stdout=subprocess.PIPE, env=variables).stdout))


def run_parts(title: str, usage: str | None, parts: Sequence[Callable[[], Iterable[dict]]], usual: int = 99) -> None:
    """Print the table of each part that the arguments name, or else of the first `usual` ones."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=usage, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(by_name))
    names = parser.parse_args().parts or list(by_name)[:usual]
    if unknown := set(names) - by_name.keys():
        parser.error(f"There is no part {min(unknown)}.")
    for name in names:
        if rows := list(by_name[name]()):
            publish(f"{title}_{name}", rows)
