"""A brain result as a flat DataTree, and back. These names are format 1."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from mindread.brain.grid import Grid
from mindread.brain.modality import Modality
from mindread.brain.model import Linear, Model
from mindread.brain.outcome import Identified, Outcome
from mindread.decoding.confounds import Confounds
from mindread.decoding.study import Study
from mindread.files.store import Stored, write_result

KIND = "brain"
_LINEAR = {
    "weights": ("output", "position"),
    "means": ("term", "position"),
    "offsets": ("term", "output"),
    "directions": ("direction", "position"),
    "steps": ("direction",),
    "rest_variances": ("output",),
    "distances": ("landmark",),
    "scales": ("feature",),
}
_MODEL = {
    "intercepts": ("output",),
    "covariance": ("output", "coordinate", "other_coordinate"),
    "noise_variance": (),
    "calibration": ("output", "parameter"),
    "reference": ("class",),
}
_MAPS = ("weights", "pattern", "stability", "pattern_p", "truth")


def save(result: Outcome, path: str | Path) -> None:
    tree = result.study.to_tree()
    tree["model"] = xr.Dataset({name: (dims, getattr(result.model, name)) for name, dims in _MODEL.items()})
    tree["model"]["distances"] = xr.Variable("row", result.distances)
    modalities = []
    for at, (modality, part, maps) in enumerate(zip(result.modalities, result.model.parts, result.values, strict=True)):
        group = xr.Dataset(
            {name: (dims, getattr(part, name)) for name, dims in _LINEAR.items()}
            | {name: (("output", "position"), values) for name, values in maps.items()}
            | {"positions": (("position",), modality.positions)}
        )
        for variable in group.variables.values():
            variable.encoding = {"zlib": True, "complevel": 1, "shuffle": True} if variable.size > 1000 else {}
        tree[f"modality_{at}"] = group
        described = {name: getattr(modality, name) for name in ("name", "source", "features", "n_missing")}
        modalities.append(described | {"grid": asdict(modality.grid) if modality.grid else None})
    settings = {
        "options": result.settings,
        "seed": result.settings["seed"],
        "modalities": modalities,
        "confounds": result.confounds.to_dict(),
        "left_out": result.left_out,
        "identified": result.identified,
        "table_checksum": result.table_checksum,
        "regions": result.regions.to_dict("list"),
        "clusters": result.clusters.to_dict("list"),
    }
    write_result(path, tree, KIND, settings)


def restore(stored: Stored) -> Outcome:
    tree, settings = stored.tree, stored.settings
    modalities, parts, maps = [], [], []
    for at, described in enumerate(settings["modalities"]):
        group = {name: variable.to_numpy() for name, variable in tree[f"modality_{at}"].data_vars.items()}
        grid = Grid.from_dict(described["grid"]) if described["grid"] else None
        rest = {"grid": grid, "features": tuple(described["features"]), "positions": group["positions"]}
        modalities.append(Modality(**described | rest))
        parts.append(Linear(**{name: group[name] for name in _LINEAR}))
        maps.append({name: group[name] for name in _MAPS if name in group})
    model: dict[Any, Any] = {name: variable.to_numpy()[()] for name, variable in tree["model"].data_vars.items()}
    return Outcome(
        Study.from_tree(tree),
        settings["options"],
        modalities,
        maps,
        Model(parts, **{name: model[name] for name in _MODEL}),
        model["distances"],
        Confounds.from_dict(settings["confounds"]),
        settings["left_out"],
        pd.DataFrame(settings["regions"]),
        pd.DataFrame(settings["clusters"]),
        Identified(*settings["identified"]) if settings.get("identified") else None,
        settings.get("table_checksum", ""),
    )
