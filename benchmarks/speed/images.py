"""Large studies, as whole commands with their imports and reports, beside the released commit.

    MINDREAD_RELEASED=CHECKOUT python -m benchmarks.speed.images [permutations] [join] [stroke] [many] [memory]

Without MINDREAD_RELEASED there is no ratio. `stroke` needs MINDREAD_SHARED. `many` and `memory` take minutes, and run
only if they are named.
"""

import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import mindread as mr
from benchmarks.speed.commands import Cost, command, run_parts

RELEASED = Path(os.environ["MINDREAD_RELEASED"]) if "MINDREAD_RELEASED" in os.environ else None
GROUPS = ["--label", "group", "--positive", "patient"]
IMAGES = ["--images", "image"]


def both(work: str, measure: Callable[[Path | None, Path], Cost]) -> dict:
    """`measure` is given a checkout, or None for this one, and a folder for its output."""
    row = {"Work": work}
    with tempfile.TemporaryDirectory() as folder:
        now = measure(None, Path(folder, "now"))
        row |= {"Wall (s)": f"{now.wall:.1f}", "CPU (s)": f"{now.cpu:.1f}", "GiB": f"{now.gib:.2f}"}
        if RELEASED:
            then = measure(RELEASED, Path(folder, "then"))
            row |= {"Released: wall": f"{then.wall:.1f}", "CPU": f"{then.cpu:.1f}", "Its GiB": f"{then.gib:.2f}"}
            row |= {"Lead: wall": f"{then.wall / now.wall:.1f}", "Lead: CPU": f"{then.cpu / now.cpu:.1f}"}
    return row


def compile_for_long_fits() -> None:
    X = np.random.default_rng(0).normal(size=(600, 400))
    mr.cross_validate(X, X[:, 0] + X[:, 1] ** 3 > 0, repeats=1)
    mr.cross_validate(X, X[:, 0] + X[:, 1] ** 3, regression=True, repeats=1, permutations=1)


def many() -> Iterator[dict]:
    compile_for_long_fits()
    with tempfile.TemporaryDirectory() as folder:
        study = ["classify", mr.simulate_cohort(folder, 5000), *IMAGES, *GROUPS]
        yield both("5,000 images at 4 mm", lambda checkout, out: command(*study, "--out", out, checkout=checkout))


def permutations() -> Iterator[dict]:
    """The released commit would take a quarter of an hour, so its time is carried on from 2 and 10 permutations."""
    compile_for_long_fits()
    with tempfile.TemporaryDirectory() as folder:
        study = ["regress", mr.simulate_cohort(folder, 1000, voxel_size=6), *IMAGES, "--target", "memory"]

        def measure(checkout: Path | None, out: Path) -> Cost:
            if checkout is None:
                return command(*study, "--permutations", 1000, "--out", out)
            few, more = (
                np.array(command(*study, "--permutations", n, "--out", out, checkout=checkout)) for n in (2, 10)
            )
            return Cost(*(few + (more - few) * (1000 - 2) / 8)[:2], more[2])

        yield both("1,000 permutations of a regression of 1,000 images", measure)


def join() -> Iterator[dict]:
    with tempfile.TemporaryDirectory() as folder:
        people, wide = Path(folder, "people.csv"), Path(folder, "wide.csv")
        ids = pd.Index([f"sub-{n}" for n in range(100)], name="participant_id")
        pd.DataFrame({"group": ["control", "patient"] * 50}, ids).to_csv(people)
        values = np.random.default_rng(0).normal(size=(100, 50_000)).round(5)
        pd.DataFrame(values, ids).add_prefix("edge_").to_csv(wide, chunksize=100)

        def measure(checkout: Path | None, out: Path) -> Cost:
            study = ["classify", people, "--join", wide, "--features", wide, *GROUPS, "--cv", 2, "--repeats", 1]
            command(*study, "--out", out, checkout=checkout)
            return command("predict", out, people, "--join", wide, "--out", out.with_suffix(".tsv"), checkout=checkout)

        yield both("predict --join, 100 people with 50,000 columns", measure)


def stroke() -> Iterator[dict]:
    if shared := os.environ.get("MINDREAD_SHARED"):
        table = Path(shared, "data/stroke/labels.csv")
        study = ["classify", table, *IMAGES, "--label", "severity", "--positive", "major"]
        yield both("944 stroke maps at 1 mm", lambda checkout, out: command(*study, "--out", out, checkout=checkout))


def memory() -> Iterator[dict]:
    """On one core. Two folds are enough, since the fit to everyone needs the most."""
    compile_for_long_fits()
    with tempfile.TemporaryDirectory() as folder:
        table = pd.read_csv(mr.simulate_cohort(folder, 10_000, voxel_size=10), sep="\t")
        for n in (2500, 5000, 10_000):
            table[:n].to_csv(some := Path(folder, "some.csv"), index=False)
            options = ["--cv", 2, "--repeats", 1, "--n-jobs", 1, "--out", Path(folder, "out")]
            gib = command("classify", some, *IMAGES, *GROUPS, *options).gib
            yield {
                "Images": f"{n:,}",
                "Peak memory (GiB)": f"{gib:.2f}",
                "One kernel (GiB)": f"{8 * n * n / 2**30:.2f}",
            }


if __name__ == "__main__":
    run_parts("images", __doc__, [permutations, join, stroke, many, memory], usual=3)
