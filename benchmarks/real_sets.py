"""The public data sets of the classifier's benchmarks, from the folder that MINDREAD_SHARED names."""

import os
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd

from benchmarks.speed.peers import RESULTS

TABLES = {
    "ionosphere": (["ionosphere"], "Class"),
    "Wisconsin": (["breast_wisconsin"], "Class"),
    "Pima": (["pima"], "diabetes"),
    "crabs": (["crabs"], "sex"),
    "sonar": (["sonar"], "Class"),
    "USPS 3 v 5": (["usps_3v5_train", "usps_3v5_test"], "digit"),
}


def data_folder() -> Path:
    if not os.environ.get("MINDREAD_SHARED"):
        print("Skipped: MINDREAD_SHARED is not set.")
        sys.exit()
    return Path(os.environ["MINDREAD_SHARED"]) / "data"


def table(name: str) -> tuple[np.ndarray, np.ndarray]:
    """One of Kuss and Rasmussen's tables, without its incomplete rows, and with text columns coded as 0 and 1."""
    files, label = TABLES[name]
    rows = pd.concat([pd.read_csv(data_folder() / "benchmarks" / f"{file}.csv") for file in files]).dropna()
    y = pd.factorize(rows.pop(label), sort=True)[0]
    return pd.get_dummies(rows, drop_first=True).to_numpy(float), y


def stroke() -> tuple[np.ndarray, pd.DataFrame]:
    """The linear kernel of the lesion maps, on every second voxel along each axis, and the table of people."""
    folder, kept = data_folder() / "stroke", RESULTS / "stroke_kernel.npy"
    people = pd.read_csv(folder / "labels.csv").dropna(subset="severity").reset_index(drop=True)
    if not kept.exists():
        maps = np.array(
            [np.asarray(nib.load(folder / name).dataobj)[::2, ::2, ::2].ravel() > 0 for name in people.image]
        )
        pieces = (piece.astype(np.float32) for piece in np.array_split(maps[:, maps.any(0)], 20, axis=1))
        RESULTS.mkdir(exist_ok=True)
        np.save(kept, sum((piece @ piece.T).astype(float) for piece in pieces))  # exact, for counts of voxels
    return np.load(kept), people


def stroke_voxels() -> np.ndarray:
    """The same people's lesion maps on every sixth voxel along each axis, where at least ten have a lesion."""
    kept = RESULTS / "stroke_voxels.npy"
    if not kept.exists():
        paths = [data_folder() / "stroke" / name for name in stroke()[1].image]
        maps = np.array([np.asarray(nib.load(path).dataobj)[::6, ::6, ::6].ravel() > 0 for path in paths])
        np.save(kept, maps[:, maps.sum(0) >= 10])
    return np.load(kept).astype(float)


def abide() -> tuple[np.ndarray, pd.DataFrame]:
    people = pd.read_csv(data_folder() / "abide/abide_thickness.csv")
    return people.filter(regex="^[lr]h_").to_numpy(), people


def haxby() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The volumes of the eight categories, z-scored within runs, with each one's category and run."""
    folder = data_folder() / "haxby"
    volumes = nib.load(folder / "bold.nii.gz").get_fdata()[nib.load(folder / "mask.nii.gz").get_fdata() > 0].T
    categories, runs = np.loadtxt(folder / "attributes_literal.txt", dtype=str).T
    for run in set(runs):
        volumes[runs == run] = (volumes[runs == run] - volumes[runs == run].mean(0)) / volumes[runs == run].std(0)
    shown = categories != "rest"
    return volumes[shown], categories[shown], runs[shown]


def publish(name: str, rows: list[dict]) -> None:
    """Print the rows as a Markdown table, and keep it in benchmarks/results."""
    lines = [rows[0].keys(), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    text = "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{name}.md").write_text(text)
    print(text, flush=True)
