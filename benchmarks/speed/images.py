"""Time and peak memory of whole studies on images, beside the time to read their files once.

    MINDREAD_SHARED=... python -m benchmarks.speed.images [--large]

Each row is one run of the command in a new process, imports and report included. "Readings" is its time over that of
`nibabel.load(path).get_fdata()` on each file in turn. `--large` adds 5,000 images and 10,000 permutations.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import nibabel as nib
import pandas as pd

import mindread as mr
from benchmarks.speed.peers import RESULTS

# A child's peak memory starts from that of its parent, so a small process stands between.
_MEASURE = """
import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "mindread", *sys.argv[1:]], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20))
"""
GROUPS = ["--images", "image", "--label", "group", "--positive", "patient"]


def command(*arguments: object) -> tuple[float, float]:
    """Seconds and GiB."""
    start = time.perf_counter()
    words = [sys.executable, "-c", _MEASURE, *map(str, arguments), "--overwrite"]
    memory = subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout
    return time.perf_counter() - start, float(memory)


def reading(table: Path, label: str) -> tuple[int, float, float]:
    """How many images have this label, their size in GiB as doubles, and the seconds to read them."""
    names = pd.read_csv(table, sep=None, engine="python").dropna(subset=label).image
    start = time.perf_counter()
    size = sum(nib.load(table.parent / name).get_fdata().nbytes for name in names)
    return len(names), size / 2**30, time.perf_counter() - start


def row(name: str, read: tuple[int, float, float], *arguments: object) -> str:
    (count, size, once), (seconds, memory) = read, command(*arguments)
    return f"| {name} | {count:,} | {size:.1f} | {once:.1f} | {seconds:.1f} | {seconds / once:.1f} | {memory:.2f} |"


def rows(scratch: Path, large: bool) -> Iterator[str]:
    yield "| Study | Images | As doubles (GiB) | Reading (s) | Study (s) | Readings | Peak memory (GiB) |"
    yield "|---|---|---|---|---|---|---|"
    out = ["--out", scratch / "out"]
    small = mr.simulate_cohort(scratch / "small")
    command("classify", small, *GROUPS, *out)  # compiles, if need be

    if shared := os.environ.get("MINDREAD_SHARED"):
        table = Path(shared, "data/stroke/labels.csv")
        read, options = reading(table, "severity"), ["--images", "image", "--label", "severity", "--positive", "major"]
        yield row("stroke, classify", read, "classify", table, *options, *out)
        chosen = ["--where", "severity=minor,major", "--out", scratch / "new.tsv"]
        yield row("stroke, predict", read, "predict", scratch / "out", table, *chosen)

    read = reading(small, "group")
    yield row("4 mm", read, "classify", small, *GROUPS, *out)
    yield row("4 mm, regress", read, "regress", small, "--images", "image", "--target", "memory", *out)
    for count in [100, *([1000, 10_000] if large else [])]:
        yield row(f"4 mm, {count:,} permutations", read, "classify", small, *GROUPS, "--permutations", count, *out)
    for count, size in [(80, 2), (800, 4), *([(80, 1), (800, 2), (5000, 4)] if large else [])]:
        with tempfile.TemporaryDirectory() as folder:
            table = mr.simulate_cohort(folder, count, voxel_size=size)
            yield row(f"{size} mm", reading(table, "group"), "classify", table, *GROUPS, *out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true")
    large, lines = parser.parse_args().large, []
    with tempfile.TemporaryDirectory() as scratch:
        for line in rows(Path(scratch), large):
            print(line, flush=True)
            lines.append(line)
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / "images.md").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
