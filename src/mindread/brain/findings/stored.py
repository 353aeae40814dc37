"""A brain result as a flat DataTree, and back. Whatever format 1 lacks is optional."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from mindread.brain.findings.outcome import Identified, Outcome
from mindread.brain.images.modality import Modality
from mindread.brain.images.preparation import Preparation
from mindread.brain.model.curve import Curve
from mindread.brain.model.saved import Model, ModelPart
from mindread.brain.spaces import Cortex, Space, restore_space
from mindread.brain.spaces.mesh import Mesh
from mindread.decoding.baseline import Baseline, Noise
from mindread.decoding.confounds import Confounds
from mindread.decoding.study import Study
from mindread.files.store import Stored, write_result

KIND = "brain"
_PART = {
    "weights": ("output", "position"),
    "means": ("term", "position"),
    "offsets": ("term", "output"),
    "directions": ("direction", "position"),
    "steps": ("direction",),
    "rest_variances": ("output",),
    "distances": ("landmark",),
    "scales": ("feature",),
    "signal_variances": ("output",),
    "doubts": ("doubt",),
}
_CURVE = {
    "length_scale": (),
    "level": (),
    "quadratic": ("direction", "other_direction"),
    "anchors": ("anchor", "direction"),
    "heights": ("anchor",),
    "whitening": ("first_anchor", "function"),
    "error": (),
}
_MODEL = {
    "intercepts": ("output",),
    "covariance": ("output", "coordinate", "other_coordinate"),
    "noise_variance": (),
    "calibration": ("output", "parameter"),
    "reference": ("class",),
    "from_confounds": ("term",),
    "gap_line": ("gap_term",),
    "hidden": ("output",),
    "class_means": ("class", "output"),
    "error": (),
}
_BASELINE = {"centre": ("term",), "weights": ("term",), "covariance": ("term", "other_term")}
_NOISE = {"factors": ("term",), "between": ()}
_MAPS = ("weights", "pattern", "stability", "pattern_p", "cluster_p", "share", "truth")


def save(result: Outcome, path: str | Path) -> None:
    tree = result.study.to_tree()
    tree["model"] = xr.Dataset(_variables(result.model, _MODEL))
    if baseline := result.model.baseline:
        tree["baseline"] = xr.Dataset(_variables(baseline, _BASELINE) | _variables(baseline.noise, _NOISE))
    tree["model"]["distances"] = xr.Variable("row", result.distances)
    modalities = []
    for at, (modality, part, maps) in enumerate(zip(result.modalities, result.model.parts, result.values, strict=True)):
        group = xr.Dataset(
            _variables(part, _PART)
            | {name: (("output", "position"), values) for name, values in maps.items()}
            | {"positions": (("position",), modality.positions)}
        )
        for name, dims in _CURVE.items() if part.curves else ():
            group[name] = ("output", *dims), np.array([getattr(curve, name) for curve in part.curves])
        if modality.preparation.whitening is not None:
            group["tangent_whitening"] = ("region", "other_region"), modality.preparation.whitening
        meshes = dict(enumerate(modality.space.meshes)) if isinstance(modality.space, Cortex) else {}
        meshes_described = [mesh and [mesh.name, mesh.structure, mesh.anatomical] for mesh in meshes.values()]
        for patch, mesh in meshes.items():
            for name in ("points", "faces") if mesh else ():
                group[f"{name}_{patch}"] = (f"{name}_in_{patch}", "corner"), getattr(mesh, name)
        for variable in group.variables.values():
            variable.encoding = {"zlib": True, "complevel": 1, "shuffle": True} if variable.size > 1000 else {}
        tree[f"modality_{at}"] = group
        described = {name: getattr(modality, name) for name in ("name", "source", "features", "n_missing", "choices")}
        described["preparation"] = {"smoothing": modality.preparation.smoothing, "fisher": modality.preparation.fisher}
        modalities.append(
            described | {"grid": modality.space.saved() if modality.space else None, "meshes": meshes_described}
        )
    settings = {
        "options": result.settings,
        "seed": result.settings["seed"],
        "modalities": modalities,
        "confounds": result.confounds.to_dict(),
        "left_out": result.left_out,
        "identified": result.identified,
        "table_checksum": result.table_checksum,
        "regions": result.regions.to_dict("list"),
        "clusters": result.clusters.astype(object).where(result.clusters.notna(), None).to_dict("list"),
        "participants": None if result.participants is None else result.participants.to_dict("list"),
    }
    write_result(path, tree, KIND, settings)


def _variables(source: object, dimensions: Mapping[str, tuple[str, ...]]) -> dict[str, Any]:
    found = {name: getattr(source, name) for name in dimensions}
    return {name: (dimensions[name], values) for name, values in found.items() if values is not None}


def _arrays(tree: xr.DataTree, group: str) -> dict[Any, Any]:
    return {name: variable.to_numpy()[()] for name, variable in tree[group].data_vars.items()}


def _baseline(tree: xr.DataTree) -> Baseline | None:
    if "baseline" not in tree.children:
        return None
    arrays = _arrays(tree, "baseline")
    return Baseline(noise=Noise(*map(arrays.pop, _NOISE)), **arrays)


def _space(saved: dict[str, Any] | None, meshes: list[Any], group: Mapping[str, Any]) -> Space | None:
    space = restore_space(saved) if saved else None
    if not (isinstance(space, Cortex) and meshes):
        return space
    return replace(
        space,
        meshes=[
            Mesh(group[f"points_{at}"], group[f"faces_{at}"], *mesh) if mesh else None for at, mesh in enumerate(meshes)
        ],
    )


def _clusters(saved: dict[str, Any], modalities: list[Modality]) -> pd.DataFrame:
    """Format 1 gave FreeSurfer's overlays millimetres, which mean nothing."""
    table = pd.DataFrame(saved)
    if "test" not in table and "x" in table:
        for modality in modalities:
            if isinstance(modality.space, Cortex):
                table.loc[
                    table.get("modality", pd.Series(modality.name, table.index)) == modality.name, ["x", "y", "z"]
                ] = np.nan
    return table.astype({"vertex": "Int64"}) if "vertex" in table else table


def restore(stored: Stored) -> Outcome:
    tree, settings = stored.tree, stored.settings
    modalities, parts, maps = [], [], []
    for at, described in enumerate(map(dict, settings["modalities"])):
        group = _arrays(tree, f"modality_{at}")
        space = _space(described.pop("grid"), described.pop("meshes", []), group)
        rest = {"space": space, "features": tuple(described["features"]), "positions": group["positions"]}
        rest["preparation"] = Preparation(**described.get("preparation", {}), whitening=group.get("tangent_whitening"))
        rest["choices"] = tuple(described.get("choices", ()))
        modalities.append(Modality(**described | rest))
        curves = [Curve(*each) for each in zip(*(group.get(name, ()) for name in _CURVE), strict=True)]
        parts.append(ModelPart(**{name: group[name] for name in _PART if name in group}, curves=curves))
        if curves:
            del group["weights"]  # only the linear term, which is no map of the model
        elif space and len(group["scales"]):  # the map is in the images' units, and the model is of scaled ones
            parts[-1] = replace(parts[-1], weights=group["weights"] * group["scales"])
        maps.append({name: group[name] for name in _MAPS if name in group})
    model = _arrays(tree, "model")
    distances, participants = model.pop("distances"), settings.get("participants")
    return Outcome(
        Study.from_tree(tree),
        settings["options"],
        modalities,
        maps,
        Model(parts, baseline=_baseline(tree), **model),
        distances,
        Confounds.from_dict(settings["confounds"]),
        settings["left_out"],
        pd.DataFrame(settings["regions"]),
        _clusters(settings["clusters"], modalities),
        Identified(*settings["identified"]) if settings.get("identified") else None,
        settings.get("table_checksum", ""),
        None if participants is None else pd.DataFrame(participants),
    )
