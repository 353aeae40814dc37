"""Maps as tables: by the regions of an atlas, and by cluster."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import nibabel as nib
import numpy as np
import pandas as pd
from scipy import ndimage

from mindread.brain.grid import Grid
from mindread.brain.images import read_on_grid
from mindread.brain.modality import Modality
from mindread.files.formats import decode
from mindread.runtime.errors import MindreadError

ALPHA = 0.05


class Atlas(NamedTuple):
    numbers: np.ndarray  # for each position of the grid; 0 is no region
    names: Mapping[int, str]

    def name(self, number: int) -> str:
        return self.names.get(number, f"region {number}") if number else "outside the atlas"


def read_atlas(path: Path, grid: Grid) -> Atlas:
    values = read_on_grid(path, grid)
    numbers = np.rint(values).astype(np.int32)
    if np.abs(values - numbers).max() > 0.1 or numbers.min() < 0:  # scaled integers come back slightly off
        raise MindreadError(f"{path} is not an atlas: it should hold a whole number for each region, and 0 outside.")
    present = set(pd.unique(numbers).tolist()) - {0}
    return Atlas(numbers, _names_inside(path, grid) or _names_beside(path, present))


def _names_inside(path: Path, grid: Grid) -> dict[int, str]:
    if grid.kind == "gifti":
        return nib.GiftiImage.from_filename(path).labeltable.get_labels_as_dict()
    if grid.kind == "cifti" and isinstance(axis := nib.load(path).header.get_axis(0), nib.cifti2.LabelAxis):  # type: ignore[attr-defined]
        return {number: name for number, (name, _) in axis.label[0].items()}
    return {}


def _names_beside(path: Path, present: set[int]) -> dict[int, str]:
    """Names from a list with the atlas's own name. Such lists seldom have a header, and agree on nothing else.

    So the numbers are the column that covers most regions, and the names are the fullest column of words.
    """
    stem = re.sub(r"(?i)(\.\w+)(\.gz)?$", "", path.name)
    lists = (path.with_name(name + suffix) for name in (stem, f"{stem}.nii") for suffix in (".tsv", ".csv", ".txt"))
    beside = next(filter(Path.is_file, lists), None)
    if beside is None:
        return {}
    text = decode(beside.read_bytes())
    lines = [line.strip() for line in text.splitlines() if line.strip() and not line.startswith("#")]
    separator = next((mark for mark in "\t|;," if 2 * sum(mark in line for line in lines) > len(lines)), None)
    # Where spaces separate, words that follow each other are one name.
    pattern = rf'"[^"]*"|[^{separator}]+' if separator else r"\d+(?!\S)|\S+(?: +(?!\d+(?!\S))\S+)*"
    rows = pd.DataFrame([[cell.strip(' "') for cell in re.findall(pattern, line)] for line in lines]).fillna("")
    numbers = {at: pd.to_numeric(cells, errors="coerce") for at, cells in rows.items()}
    words = [at for at in rows if numbers[at].isna().mean() > 0.5 and not rows[at].str.startswith("#").any()]
    index = max(numbers.values(), key=lambda cells: len(present & set(cells)), default=pd.Series())
    if not words or not present & set(index):
        return {}
    names = rows[max(words, key=lambda at: sum(map(len, set(rows[at]))))]
    return {int(number): name for number, name in zip(index, names, strict=True) if number in present}


def tabulate(
    modalities: Sequence[Modality],
    maps: Sequence[Mapping[str, np.ndarray]],
    atlases: Sequence[Atlas | None],
    outputs: Sequence[str],
) -> list[pd.DataFrame]:
    """The tables by region and by cluster, with columns for the modality and the class when there are several."""
    regions, clusters = {}, {}
    for modality, values, atlas in zip(modalities, maps, atlases, strict=True):
        for at, output in enumerate(outputs):
            one = {name: value[at] for name, value in values.items()}
            if atlas:
                regions[modality.name, output] = _by_region(modality, one, atlas)
            if "pattern_p" in one and modality.grid and modality.grid.kind == "volume":
                clusters[modality.name, output] = _by_cluster(modality, one, atlas)
    levels = [name for name, several in (("modality", modalities), ("class", outputs)) if len(several) > 1]
    return [
        pd.concat(tables, names=["modality", "class", None]).reset_index(levels).reset_index(drop=True)
        if tables
        else pd.DataFrame()
        for tables in (regions, clusters)
    ]


def _by_region(modality: Modality, maps: Mapping[str, np.ndarray], atlas: Atlas) -> pd.DataFrame:
    """A row for each region in the mask, from maps of shape (position,), the heaviest first."""
    numbers = atlas.numbers[modality.positions]
    frame = pd.DataFrame({name: values.astype(float) for name, values in maps.items()})
    regions = frame.assign(size=frame.weights.abs(), flagged=frame.get("pattern_p", 1) <= ALPHA).groupby(numbers)
    table = pd.DataFrame(
        {
            "n_voxels": regions.size(),
            "weight_share": regions["size"].sum() / (frame.weights.abs().sum() or 1),
            "mean_weight": regions.weights.mean(),
            "mean_pattern": regions.pattern.mean(),
            "mean_stability": regions.stability.mean(),
        }
    )
    if "pattern_p" in maps:
        table = table.assign(min_p=regions.pattern_p.min().round(7), n_significant=regions.flagged.sum())
    table = table.rename_axis("number").reset_index()
    table.insert(1, "region", list(map(atlas.name, table.number)))
    return table.sort_values("weight_share", ascending=False, ignore_index=True)


def _by_cluster(modality: Modality, maps: Mapping[str, np.ndarray], atlas: Atlas | None) -> pd.DataFrame:
    """A row for each set of touching voxels with p ≤ 0.05 and one sign, at its strongest voxel, the largest first."""
    grid, pattern, p = modality.grid, maps["pattern"], maps["pattern_p"]
    assert grid is not None
    clusters = np.zeros(len(p), np.int64)
    for sign in (1, -1):
        flagged = np.zeros(grid.size, bool)
        flagged[modality.positions] = (p <= ALPHA) & (sign * pattern > 0)
        if flagged.any():
            labels, _ = ndimage.label(flagged.reshape(grid.shape[::-1]), np.ones((3, 3, 3)))
            clusters += sign * labels.ravel()[modality.positions]
    inside = np.flatnonzero(clusters)
    members = pd.Series(np.abs(pattern[inside]), inside).groupby(clusters[inside])
    peaks = members.idxmax().to_numpy(int)
    table = pd.DataFrame(grid.coordinates(modality.positions[peaks]), columns=["x", "y", "z"]).assign(
        n_voxels=members.size().to_numpy(), pattern=pattern[peaks].astype(float), p=p[peaks].astype(float).round(7)
    )
    if atlas:
        table["region"] = list(map(atlas.name, atlas.numbers[modality.positions[peaks]].tolist()))
    return table.sort_values("n_voxels", ascending=False, ignore_index=True)
