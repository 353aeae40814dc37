"""Each feature of the brain half, through Python and the command, with 100 people and with 1,000.

    python -m benchmarks.speed.features [usual] [large]

Times are CPU seconds on one core, with the default folds. The command's include its imports, files and report.
FEATURES=rbf,smoothing chooses some of the rows.
"""

import os
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd

import mindread as mr
from benchmarks.speed.commands import command, run_parts

IMAGES, FILES = {"images": "image"}, ("atlas", "join", "features")
STUDIES = {
    "volumes": IMAGES,
    "confounds": IMAGES | {"confounds": "age,site"},
    "added value": IMAGES | {"confounds": "age,site", "permutations": 4},
    "rbf": IMAGES | {"kernel": "rbf"},
    "by region": IMAGES | {"atlas": "atlas.nii", "by_region": True},
    "smoothing": IMAGES | {"smoothing": "0,8,16"},
    "clusters": IMAGES | {"permutations": 19, "cv": 2, "repeats": 1},
    "surfaces": {"images": "{participant_id}_?h.thickness.fsaverage5.mgh"},
    "connectomes": {"images": "{participant_id}_series.npy"},
    "tangent": {"images": "{participant_id}_series.npy", "tangent": True},
    "table": {"join": "whole.csv", "features": "whole.csv"},
    "missing cells": {"join": "holes.csv", "features": "holes.csv"},
}


def write_cohort(folder: Path, n: int) -> Path:
    """Volumes at 5 mm, an atlas of cubes, surfaces of 20,484 vertices, series of 100 regions, and 2,000 features."""
    path, rng = mr.simulate_cohort(folder, n, loss=0.05, voxel_size=5), np.random.default_rng(1)
    table, grid = pd.read_csv(path, sep="\t"), nib.load(folder / "truth.nii.gz")
    cubes = np.ravel_multi_index(np.indices(grid.shape) // 10, (5, 5, 5)) + 1
    nib.Nifti1Image(cubes.astype(np.int16), grid.affine).to_filename(folder / "atlas.nii")
    ill, mixing = (table.group == "patient").to_numpy(), np.eye(100) + rng.normal(0, 0.1, (100, 100))
    for name, is_ill in zip(table.participant_id, ill, strict=True):
        for side in ("lh", "rh"):
            thickness = rng.normal(2.5, 0.2, (10242, 1, 1)).astype("f4")
            thickness[:300] -= 0.03 if is_ill else 0
            nib.MGHImage(thickness, np.eye(4)).to_filename(folder / f"{name}_{side}.thickness.fsaverage5.mgh")
        series = rng.normal(size=(200, 100)) @ mixing
        series[:, :5] += series[:, 5:10] * (0.1 if is_ill else 0)
        np.save(folder / f"{name}_series.npy", series)
    values = rng.normal(size=(n, 2000)) + rng.normal(size=(n, 10)) @ rng.normal(0, 0.3, (10, 2000))
    values[ill, :100] += 0.2
    features = pd.DataFrame(values.round(5), table.participant_id).add_prefix("f")
    features.to_csv(folder / "whole.csv")
    features.mask(rng.random(values.shape) < 0.05).to_csv(folder / "holes.csv")
    return path


def cpu(call: Callable[[], object]) -> tuple[float, object]:
    start = time.process_time()
    result = call()
    return time.process_time() - start, result


def flags(options: dict) -> Iterator[object]:
    for name, value in options.items():
        yield f"--{name.replace('_', '-')}"
        if value is not True:
            yield value


def rows(n: int) -> Iterator[dict]:
    chosen, results = os.environ.get("FEATURES", ",".join(STUDIES)).split(","), {}

    def row(name: str, python: Callable[[], object], *arguments: object) -> dict:
        whole = f"{command(*arguments).cpu:.1f}" if arguments else ""  # first, so that it does any compiling
        seconds, results[name] = cpu(python)
        return {f"{n:,} people": name, "Python": f"{seconds:.2f}", "Command": whole}

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        table = write_cohort(folder, n)
        for name in chosen:
            options = {key: str(folder / value) if key in FILES else value for key, value in STUDIES[name].items()}
            options |= {"label": "group", "positive": "patient", "n_jobs": 1}
            words = ["classify", table, *flags(options), "--out", folder / name]
            yield row(name, partial(mr.classify, table, **options), *words)
        if {"volumes", "rbf"} <= results.keys():
            saved, plain = [folder / "volumes", folder / "rbf"], results["volumes"]
            new = ["--n-jobs", 1, "--out", folder / "new.tsv"]
            yield row("predict", partial(plain.predict, table, n_jobs=1), "predict", saved[0], table, *new)
            pair = {"linear": plain, "rbf": results["rbf"]}
            yield row("compare", partial(mr.compare, pair), "compare", *saved, "--out", folder / "compared.tsv")
            yield row("the report", lambda: mr.brain_report(plain).save(folder / "report.html"))


def usual() -> Iterator[dict]:
    return rows(100)


def large() -> Iterator[dict]:
    return rows(1000)


if __name__ == "__main__":
    warnings.simplefilter("ignore", mr.MindreadWarning)  # `predict` is given the training rows
    run_parts("features", __doc__, [usual, large], usual=1)
