"""Maps as tables: by the regions of an atlas, and by cluster."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from mindread.brain.images.atlas import Atlas
from mindread.brain.images.modality import Modality
from mindread.brain.spaces import Space

ALPHA = 0.05


def tabulate(
    modalities: Sequence[Modality],
    maps: Sequence[Mapping[str, np.ndarray]],
    atlases: Sequence[Atlas | None],
    shares: Sequence[pd.DataFrame | None],
    outputs: Sequence[str],
) -> list[pd.DataFrame]:
    """The tables by region and by cluster, with columns for the modality and the class when there are several."""
    regions, clusters = {}, {}
    for modality, values, atlas, own in zip(modalities, maps, atlases, shares, strict=True):
        for at, output in enumerate(outputs):
            one = {name: value[at] for name, value in values.items()}
            if atlas:
                regions[modality.name, output] = _by_region(modality, one, atlas, own)
            if "pattern_p" in one and modality.space and modality.space.linked(modality.positions).any():
                clusters[modality.name, output] = _by_cluster(modality.space, modality.positions, one, atlas)
    levels = [name for name, several in (("modality", modalities), ("class", outputs)) if len(several) > 1]
    return [
        pd.concat(tables, names=["modality", "class", None]).reset_index(levels).reset_index(drop=True)
        if tables
        else pd.DataFrame()
        for tables in (regions, clusters)
    ]


def _by_region(
    modality: Modality, maps: Mapping[str, np.ndarray], atlas: Atlas, shares: pd.DataFrame | None
) -> pd.DataFrame:
    """A row for each region in the mask, from maps of shape (position,), the heaviest or strongest first."""
    numbers = atlas.numbers[modality.positions]
    frame = pd.DataFrame({name: values.astype(float) for name, values in maps.items()})
    regions = frame.assign(flagged=frame.get("pattern_p", 1) <= ALPHA).groupby(numbers)
    table = pd.DataFrame({"n_voxels": regions.size()})
    if shares is not None:
        table = table.join(shares)
    if "weights" in maps:
        table["weight_share"] = frame.weights.abs().groupby(numbers).sum() / (frame.weights.abs().sum() or 1)
    for name in ("weights", "pattern", "stability"):
        if name in maps:
            table[f"mean_{name.removesuffix('s')}"] = regions[name].mean()
    if "pattern_p" in maps:
        table = table.assign(min_p=regions.pattern_p.min().round(7), n_significant=regions.flagged.sum())
    table = table.rename_axis("number").reset_index()
    table.insert(1, "region", list(map(atlas.name, table.number)))
    order = next(name for name in ("share", "weight_share", "mean_pattern") if name in table)
    return table.sort_values(order, key=abs, ascending=False, ignore_index=True)


def _by_cluster(
    space: Space, positions: np.ndarray, maps: Mapping[str, np.ndarray], atlas: Atlas | None
) -> pd.DataFrame:
    """A row for each set of touching points with p ≤ 0.05 and one sign, at its strongest point, the largest first.

    Of equal ones, the surest is first, since the report names it. Those of `cluster_p` follow those of `pattern_p`,
    unless most of their points are in those.
    """
    pattern, linked = maps["pattern"], space.linked(positions)
    found, tables = np.zeros(len(positions), bool), []
    for test in filter(maps.__contains__, ("pattern_p", "cluster_p")):
        p, clusters = maps[test], np.zeros(len(positions), np.int64)
        for sign in (1, -1):
            flagged = linked & (p <= ALPHA) & (sign * pattern > 0)
            if flagged.any():
                clusters[flagged] = sign * (1 + space.components(positions[flagged]))
        is_new = pd.Series(found).groupby(clusters).transform("mean").to_numpy() <= 0.5
        inside = np.flatnonzero((clusters != 0) & is_new)
        found[inside] = True
        members = pd.Series(np.abs(pattern[inside]), inside).groupby(clusters[inside])
        peaks = members.idxmax().to_numpy(int)
        table = space.places(positions[peaks]).assign(
            n_voxels=members.size().to_numpy(), pattern=pattern[peaks].astype(float), p=p[peaks].astype(float).round(7)
        )
        if atlas and "network_a" not in table:
            table["region"] = list(map(atlas.name, atlas.numbers[positions[peaks]].tolist()))
        order = np.lexsort((-table.pattern.abs(), table.p, -table.n_voxels))
        tables.append(table.assign(test=test).iloc[order])
    table = pd.concat(tables, ignore_index=True)
    return table.dropna(axis=1, how="all") if len(table) else table
