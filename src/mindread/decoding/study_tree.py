"""A study as groups of a flat DataTree. Users' labels are coordinates, never names of variables."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr


def to_tree(fields: Mapping[str, Any]) -> xr.DataTree:
    """From the fields of a `Study`."""
    study = SimpleNamespace(**fields)
    columns = _labels(study.classes or ["mean", "variance", "training_mean"])
    predictions = xr.Dataset(
        {"truth": ("row", study.truth), "prediction": (("row", "outcome"), study.values)},
        {"row": _labels(study.index), "outcome": columns},
    )
    if study.classes:
        predictions["prevalence"] = "outcome", study.prevalence
    low, high = zip(*study.intervals.values(), strict=True)
    scores = xr.Dataset(
        {
            "value": ("score", list(study.scores.values())),
            "low": ("score", list(low)),
            "high": ("score", list(high)),
            "null": (("permutation", "score"), study.null.to_numpy()),
            "comparisons": (("comparison", "score"), study.comparisons.to_numpy()),
            "modality_share": ("modality", list(study.modality_shares.values())),
            "scheme": ((), study.scheme),
        },
        {
            "score": list(study.scores),
            "comparison": _labels(study.comparisons.index),
            "modality": list(study.modality_shares),
        },
        {"seed": str(study.seed), "n_alike": study.n_alike},
    )
    if study.site_scores is not None:
        scores["site_scores"] = ("site", "score"), study.site_scores[list(study.scores)].to_numpy()
        scores["site_samples"] = "site", study.site_scores["n_samples"].to_numpy()
        scores.coords["site"] = _labels(study.site_scores.index)
    return xr.DataTree.from_dict({"predictions": predictions, "scores": scores})


def fields_from_tree(tree: xr.DataTree) -> dict[str, Any]:
    predictions, scores = (
        {name: v.values for name, v in tree[group].variables.items()} for group in ("predictions", "scores")
    )
    names, site_scores = scores["score"].tolist(), None
    if "site" in scores:
        site_scores = pd.DataFrame(scores["site_scores"], pd.Index(scores["site"].tolist(), name="site"), names)
        site_scores.insert(0, "n_samples", scores["site_samples"])
    return {
        "classes": predictions["outcome"].tolist() if "prevalence" in predictions else [],
        "index": pd.Index(predictions["row"].tolist()),
        "truth": predictions["truth"],
        "values": predictions["prediction"],
        "prevalence": predictions.get("prevalence", np.empty(0)),
        "scores": dict(zip(names, scores["value"].tolist(), strict=True)),
        "intervals": dict(zip(names, zip(scores["low"].tolist(), scores["high"].tolist(), strict=True), strict=True)),
        "null": pd.DataFrame(scores["null"], columns=names),
        "site_scores": site_scores,
        "comparisons": pd.DataFrame(scores["comparisons"], scores["comparison"].tolist(), names),
        "modality_shares": dict(zip(scores["modality"].tolist(), scores["modality_share"].tolist(), strict=True)),
        "scheme": str(scores["scheme"].item()),
        "seed": int(tree["scores"].attrs["seed"]),
        "n_alike": int(tree["scores"].attrs.get("n_alike", 0)),
    }


def _labels(values: Any) -> np.ndarray:
    """Numbers and truth values as they are, and anything else as text."""
    index = pd.Index(list(values), tupleize_cols=False)
    return index.to_numpy() if index.dtype.kind in "biuf" else np.array([str(value) for value in index], object)
