"""A fit's table of people, as the features or the target of a study.

The table describes itself, so that a copy or a DataFrame is understood as the fit's own folder is. Beside each quantity
that the tasks determine it has `uncertainty_of_` that quantity, and it lists what the fit was told of each person in
`condition`, `condition_…` and `covariate_…`.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mindread.files.cells import and_list, key, listed, quoted
from mindread.files.reader import read_table
from mindread.files.table import Table
from mindread.runtime.errors import MindreadError

_UNCERTAINTY, _FACTOR, _COVARIATE = "uncertainty_of_", "condition_", "covariate_"
_AS_GOOD = 0.95  # the rank correlation at which a covariate stands for the label
_MOST_BORROWED = 0.05  # of a target's variance


def _summary(table: Table) -> dict[str, Any]:
    """The summary.json beside the table, if `mindread fit` wrote it."""
    try:
        summary = json.loads((table.origins[0].folder / "summary.json").read_bytes())
    except (OSError, ValueError, TypeError):
        return {}
    return summary if isinstance(summary, dict) and "condition" in summary else {}


def _has_uncertainty(table: Table) -> bool:
    return all(any(name.startswith(start) for name in table.columns) for start in (_UNCERTAINTY, "n_trials"))


def told(table: Table) -> dict[str, str]:
    """The columns that hold what the fit was told of each person, with the names that the fit had for them."""
    named = _summary(table).get("condition")
    found = {"condition": named} if isinstance(named, str) and table.has("condition") else {}
    if _has_uncertainty(table):
        for name, following in zip(table.columns, table.columns[1:], strict=False):
            if name == "condition" and following.startswith(("n_trials", _FACTOR, _COVARIATE)):
                found.setdefault(name, name)
            elif name.startswith((_FACTOR, _COVARIATE)):
                found[name] = name.partition("_")[2]
    return found


def no_features(table: Table) -> set[str]:
    """The columns of a fit's table that say how a person was tested, or how well, and not what they are like."""
    uncertainties = {name for name in table.columns if name.startswith(_UNCERTAINTY)}
    return {*told(table), *(uncertainties if _has_uncertainty(table) else ())}


def side_by_side(table: Table, id_column: str) -> Table:
    """A fit has a row for each person and condition. Give each person one row, with columns such as `mean_easy`."""
    design, ids = list(told(table)), table.labels(id_column)
    if "condition" not in design or len(set(ids)) == len(ids):
        return table
    given = pd.DataFrame({name: table.labels(name) for name in design})
    within = [name for name in design if name.startswith(_FACTOR) and given[name].groupby(ids).nunique().max() > 1]
    suffixes = given[within or ["condition"]].agg("_".join, axis=1)
    index = pd.MultiIndex.from_arrays([ids, suffixes], names=[id_column, None])
    if index.has_duplicates:
        return table
    columns = [name for name in table.columns if name not in (id_column, *design)]
    wide = pd.DataFrame({name: table.text(name) for name in columns}, index).unstack()
    wide.columns = [f"{name}_{condition}" for name, condition in wide.columns]
    met = given.groupby(ids).agg(lambda names: "; ".join(sorted(set(names)))).rename_axis(id_column)
    return replace(read_table(pd.concat([met, wide], axis=1)), name=table.name, origins=table.origins)


def refuse_informed_summaries(table: Table, label: str, labels: np.ndarray) -> None:
    """A fit draws each person towards others with their condition and covariates, so its summaries give those away."""
    for column, name in reversed(told(table).items()):
        is_known = (table.labels(column) != "") & (labels != "")
        values = table.labels(column)[is_known]
        if key(name) == key(label) or _gives_away(values, labels[is_known]):
            kind, flag = (
                ("covariate", "--covariates") if column.startswith(_COVARIATE) else ("condition", "--condition")
            )
            levels = "" if kind == "covariate" else f" ({listed(sorted(set(values)))})"
            raise MindreadError(
                f"{table.name} comes from a fit whose {kind}, {quoted(name)}{levels}, gives away {quoted(label)}. "
                f"Fit again without it in {flag}, and use those summaries."
            )


def _gives_away(values: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the values fix the labels, group them, cut them into ranges or rank people as they do."""
    n, n_values, n_labels = len(labels), len(set(values)), len(set(labels))
    n_pairs = len(set(zip(values, labels, strict=True)))
    if min(n_values, n_labels) < 2:
        return False
    first, second = (pd.to_numeric(pd.Series(each), errors="coerce") for each in (values, labels))
    is_few = n_values <= n / 2 or first.isna().any()
    if (n_pairs == n_values and is_few) or n_pairs == n_labels <= n / 5:
        return True
    for numbers, classes in ((first, labels), (second, values)):
        if numbers.notna().all() and len(set(classes)) <= n / 5:
            ends = numbers.groupby(classes).agg(["min", "max"]).sort_values("min").to_numpy()
            if (ends[1:, 0] > ends[:-1, 1]).all():
                return True
    return bool(first.notna().all() and second.notna().all() and abs(first.rank().corr(second.rank())) >= _AS_GOOD)


def target_reliability(table: Table, target: str, confounds: Sequence[str]) -> float | None:
    """The share of the variance of a fitted quantity that is not error, or None for any other target.

    A pooled estimate is drawn towards the others, so its error adds to its variance. One without pooling includes it.
    """
    target = table.find(target)
    if not table.has(_UNCERTAINTY + target):
        _refuse_undetermined(table, target)
        return None
    values, errors = table.numbers(target), np.nanmean(table.numbers(_UNCERTAINTY + target) ** 2)
    if not (variance := values.var()) > 0:
        return None
    if _summary(table).get("settings", {}).get("pooling") == "none":
        return float(max(0, 1 - errors / variance))
    reliability = float(variance / (variance + errors))
    _refuse_borrowed(table, target, confounds, reliability)
    return reliability


def _refuse_undetermined(table: Table, target: str) -> None:
    names = list(table.columns)
    determined = [name.removeprefix(_UNCERTAINTY) for name in names if name.startswith(_UNCERTAINTY)]
    counts = [at for at, name in enumerate(names) if name.startswith("n_trials")]
    if determined and counts:
        quantities = names[counts[-1] + 1 : names.index(_UNCERTAINTY + determined[0])]
        if target in quantities and not target.startswith("probability_of_"):
            raise MindreadError(
                f"The tasks of {table.name} do not determine {quoted(target)}, so people's values of it reflect the "
                f"prior. Choose from: {listed(determined)}."
            )


def _refuse_borrowed(table: Table, target: str, confounds: Sequence[str], reliability: float) -> None:
    """Where people's own trials say little, their estimates follow their groups and covariates, and so would images."""
    design = {column: name for column, name in told(table).items() if key(name) not in map(key, confounds)}
    if any(column.startswith(_FACTOR) for column in told(table)):
        design.pop("condition", None)
    design = {column: name for column, name in design.items() if len(set(table.labels(column))) > 1}
    columns = [np.ones((len(table), 1))]
    for column in design:
        numbers = table.numbers(column, strict=False)
        is_numeric = column.startswith(_COVARIATE) and np.isfinite(numbers).all()
        columns.append(numbers[:, None] if is_numeric else pd.get_dummies(table.labels(column)).to_numpy(float))
    basis, values = np.hstack(columns), table.numbers(target)
    borrowed = (basis @ np.linalg.lstsq(basis, values)[0]).var() / values.var() * (1 - reliability)
    if borrowed > _MOST_BORROWED:
        names = and_list(list(map(quoted, design.values())))
        raise MindreadError(
            f"{table.name} comes from a fit that was told {names}, and {borrowed:.0%} of the variance of "
            f"{quoted(target)} is only that. Add {names} to --confounds, or fit again without."
        )
