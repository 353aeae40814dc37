"""A study's fields as groups of a flat DataTree. Users' labels are coordinates, never names of variables."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from mindread.validation.intervals import Difference
from mindread.validation.scores import HeldOut

_HELD = {
    "rows": ("prediction",),
    "folds": ("prediction",),
    "values": ("prediction", "outcome"),
    "margins": ("prediction", "output"),
    "baseline": ("prediction",),
}
_ENDS, _ADDED = ["lower", "upper"], ["confounds", "both", *Difference._fields, "p"]


def to_tree(fields: Mapping[str, Any]) -> xr.DataTree:
    study = SimpleNamespace(**fields)
    columns = _labels(study.classes or ["mean", "variance", "training_mean"][: study.values.shape[1]])
    predictions = xr.Dataset(
        {"truth": ("row", study.truth), "prediction": (("row", "outcome"), study.values)}
        | {name: ("row", fields[name]) for name in ("gaps", "cases") if fields[name] is not None},
        {"row": _labels(study.index), "outcome": columns},
    )
    if study.classes:
        predictions["prevalence"] = "outcome", study.prevalence
    groups = {"predictions": predictions, "scores": _scores(study)}
    if study.held is not None:
        parts = vars(study.held)
        groups["held_out"] = xr.Dataset({n: (dims, parts[n]) for n, dims in _HELD.items() if parts[n] is not None})
    return xr.DataTree.from_dict(groups)


def _scores(study: SimpleNamespace) -> xr.Dataset:
    names = list(study.scores)
    low, high = zip(*study.intervals.values(), strict=True)
    scores = xr.Dataset(
        {
            "value": ("score", list(study.scores.values())),
            "low": ("score", list(low)),
            "high": ("score", list(high)),
            "null": (("permutation", "score"), study.null.to_numpy()),
            "comparisons": (("comparison", "score"), study.comparisons[names].to_numpy()),
            "modality_share": ("modality", list(study.modality_shares.values())),
            "scheme": ((), study.scheme),
        },
        {"score": names, "comparison": _labels(study.comparisons.index), "modality": list(study.modality_shares)},
        {"seed": str(study.seed), "n_alike": study.n_alike},
    )
    if "difference" in study.comparisons:
        scores["leads"] = ("comparison", "lead"), study.comparisons[list(Difference._fields)].to_numpy()
    if study.added_value is not None:
        scores["added_value"] = ("added_score", "added"), study.added_value[_ADDED].to_numpy()
        scores.coords["added_score"] = _labels(study.added_value.index)
    if study.site_scores is not None:
        scores["site_scores"] = ("site", "score"), study.site_scores[names].to_numpy()
        scores["site_samples"] = "site", study.site_scores["n_samples"].to_numpy()
        scores.coords["site"] = _labels(study.site_scores.index)
        if "lower" in study.site_scores:
            scores["site_intervals"] = ("site", "end"), study.site_scores[_ENDS].to_numpy()
    return scores


def fields_from_tree(tree: xr.DataTree) -> dict[str, Any]:
    """What format 1 lacks is left out of the tables, or None."""
    predictions, scores, held = (
        {name: v.values for name, v in tree[group].variables.items()} if group in tree.children else {}
        for group in ("predictions", "scores", "held_out")
    )
    names, site_scores, added = scores["score"].tolist(), None, None
    comparisons = pd.DataFrame(scores["comparisons"], scores["comparison"].tolist(), names)
    if "leads" in scores:
        comparisons[list(Difference._fields)] = scores["leads"]
    if "site" in scores:
        site_scores = pd.DataFrame(scores["site_scores"], pd.Index(scores["site"].tolist(), name="site"), names)
        site_scores.insert(0, "n_samples", scores["site_samples"])
        if "site_intervals" in scores:
            site_scores[_ENDS] = scores["site_intervals"]
    if "added_value" in scores:
        added = pd.DataFrame(scores["added_value"], pd.Index(scores["added_score"].tolist(), name="score"), _ADDED)
    parts: dict[str, Any] = {name: held[name] for name in _HELD if name in held}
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
        "comparisons": comparisons,
        "modality_shares": dict(zip(scores["modality"].tolist(), scores["modality_share"].tolist(), strict=True)),
        "scheme": str(scores["scheme"].item()),
        "seed": int(tree["scores"].attrs["seed"]),
        "n_alike": int(tree["scores"].attrs.get("n_alike", 0)),
        "added_value": added,
        "gaps": predictions.get("gaps"),
        "held": HeldOut(predictions["truth"], prevalence=predictions.get("prevalence"), **parts) if held else None,
        "cases": predictions.get("cases"),
    }


def _labels(values: Any) -> np.ndarray:
    """Numbers and truth values as they are, and anything else as text."""
    index = pd.Index(list(values), tupleize_cols=False)
    return index.to_numpy() if index.dtype.kind in "biuf" else np.array([str(value) for value in index], object)
