"""The arguments of a study, checked and turned into arrays."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mindread.decoding.modalities import Gram, Modality, check_kernel_size, distances_between
from mindread.files.cells import key
from mindread.runtime.errors import MindreadError, MindreadWarning
from mindread.validation.layout import Layout, crossed, is_constant
from mindread.validation.serial import neighbours_are_alike, stretches

MAX_CLASSES = 100
KERNELS = ("linear", "rbf", "precomputed")


def check_kernel(kernel: str) -> None:
    if kernel not in KERNELS:
        raise MindreadError(f'kernel is {kernel!r}. Give "linear", "rbf" or "precomputed".')


def read_modalities(X: Any, n_rows: int, precomputed: bool) -> dict[str, Modality]:
    if isinstance(X, Mapping) and not X:
        raise MindreadError("X holds no modality. Give at least one.")
    named = {str(name): value for name, value in X.items()} if isinstance(X, Mapping) else {"X": X}
    return {name: _modality(name, value, n_rows, precomputed) for name, value in named.items()}


def check_symmetric(name: str, matrix: np.ndarray) -> None:
    check_kernel_size(len(matrix))
    if matrix.shape[0] != matrix.shape[1] or (matrix - matrix.T).max() > 1e-5 * max(matrix.max(), -matrix.min()):
        raise MindreadError(f"{name} is not square and symmetric, so it is not a kernel. Give inner products of rows.")


def _modality(name: str, value: Any, n_rows: int, precomputed: bool) -> Modality:
    try:
        array = np.require(value.matrix if isinstance(value, Gram) else value, float, ["C", "W", "E"])
    except (TypeError, ValueError) as error:
        raise MindreadError(f"{name} is not a dense table of numbers ({error}). Leave out what is not.") from error
    if array.ndim != 2 or len(array) != n_rows or not array.size:
        raise MindreadError(
            f"{name} has shape {array.shape}, but there are {n_rows} labels. Give it as (row, feature)."
        )
    if not np.isfinite(array).all():
        row, column = np.argwhere(~np.isfinite(array))[0]
        where = f'"{value.columns[column]}"' if isinstance(value, pd.DataFrame) else column + 1
        raise MindreadError(f"{name} is {array[row, column]} in row {row + 1}, column {where}. Fill it in, or drop it.")
    if precomputed or isinstance(value, Gram):
        check_symmetric(name, array)
        return Gram(array)
    return array


def read_labels(y: Any, positive: Any) -> tuple[np.ndarray, list[Any]]:
    """Class indices, and the classes in order, but with `positive` last."""
    codes, found = read_codes("y", y, None)
    classes = found.tolist()
    if len(classes) < 2:
        raise MindreadError(f'Every label is "{classes[0]}". Give rows of at least two classes.')
    counts = np.bincount(codes)
    if len(classes) > MAX_CLASSES or counts.min() < 2:
        cause = (
            f'The class "{classes[counts.argmin()]}" has one row'
            if len(classes) < 10
            else f"y has {len(classes):,} classes"
        )
        raise MindreadError(
            f"{cause}. Give at most {MAX_CLASSES} classes of two rows or more, or regress if y is a score."
        )
    if positive is None:
        return codes, classes
    matches = [label == positive or key(str(label)) == key(str(positive)) for label in classes]
    if len(classes) > 2 or not any(matches):
        listed = ", ".join(f'"{label}"' for label in classes)
        raise MindreadError(f'positive is "{positive}", and the classes are {listed}. It must name one of exactly two.')
    return (codes, classes) if matches[1] and classes[0] != positive else (1 - codes, classes[::-1])


def read_targets(y: Any) -> np.ndarray:
    column = _column("y", y, None)
    values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan, copy=True)
    if not np.isfinite(values).all():
        row = int(np.isfinite(values).argmin())
        raise MindreadError(f'y is "{column.iloc[row]}" in row {row + 1}, not a number. Correct it, or drop the row.')
    if not np.ptp(values):
        raise MindreadError(
            f"Every value of y is {values[0]:g}, so there is nothing to predict. Give a score that varies."
        )
    return values


def read_codes(name: str, values: Any, n_rows: int | None) -> tuple[np.ndarray, pd.Index]:
    """Codes from 0, and the label of each."""
    codes, labels = pd.factorize(_column(name, values, n_rows), sort=True)
    if (codes < 0).any():
        raise MindreadError(f"{name} is missing in row {codes.argmin() + 1}. Fill it in, or drop the row.")
    return codes.astype(np.int64), pd.Index(labels.tolist())


def read_layout(y: np.ndarray, groups: Any, blocks: Any, strata: Any) -> Layout:
    """Blocks lie inside groups, so their labels may repeat between groups. Without groups they are kept whole."""
    in_groups, in_blocks, in_strata = (
        None if values is None else read_codes(name, values, len(y))[0]
        for name, values in [("groups", groups), ("blocks", blocks), ("strata", strata)]
    )
    rows = np.arange(len(y))
    if in_groups is None:
        in_groups = rows if in_blocks is None else in_blocks
    layout = Layout(
        in_groups,
        rows if in_blocks is None else crossed(in_groups, in_blocks),
        0 * rows if in_strata is None else in_strata,
    )
    if not (constant := is_constant(y, layout.blocks)).all():
        row = int(constant[layout.blocks].argmin())
        raise MindreadError(
            f"The block of row {row + 1} has more than one label. Give each stretch of a label its own."
        )
    return layout


def heed_time_series(layout: Layout, y: np.ndarray, modalities: Iterable[Modality]) -> Layout:
    """Where rows follow each other in time, make each stretch of one label a block, or warn if there are no groups."""
    grouped = layout.groups.max() + 1 < len(y)
    if grouped and is_constant(y, layout.groups).all():
        return layout
    stretch = stretches(y, layout.groups if grouped else 0 * layout.groups)
    if not _are_serial(stretch, modalities):
        return layout
    if grouped:
        return replace(layout, blocks=stretch)
    warnings.warn(
        "Neighbouring rows are more alike than others of their label. If they share a run or a person, give groups, "
        "or the scores will be too good. If they share a site, give strata or confounds.",
        MindreadWarning,
        stacklevel=3,
    )
    return layout


def heed_drift(layout: Layout, y: np.ndarray, modalities: Iterable[Modality]) -> Layout:
    """The same for a score, which has no stretches: mark the groups as time series."""
    if is_constant(y, layout.groups).all():
        return layout
    return replace(layout, serial=_are_serial(stretches(0 * y, layout.groups), modalities))


def _are_serial(stretch: np.ndarray, modalities: Iterable[Modality]) -> bool:
    return any(neighbours_are_alike(stretch, partial(distances_between, modality)) for modality in modalities)


def read_confounds(confounds: Any, n_rows: int) -> pd.DataFrame | None:
    if confounds is None:
        return None
    try:
        table = pd.DataFrame(confounds).infer_objects()
    except ValueError as error:
        raise MindreadError(
            "confounds is not a table. Give a DataFrame or an array with a row for each label."
        ) from error
    if len(table) != n_rows:
        raise MindreadError(f"confounds has {len(table)} rows, but there are {n_rows} labels. Give one row for each.")
    if table.columns.astype(str).has_duplicates:
        raise MindreadError("Two confounds have the same name. Give each once.")
    return table


def _column(name: str, values: Any, n_rows: int | None) -> pd.Series:
    array = values if isinstance(values, pd.Series) else np.asarray(values, object)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1 or not len(array) or n_rows not in (None, len(array)):
        raise MindreadError(f"{name} has shape {array.shape}. Give one value for each row of X.")
    return pd.Series(array).infer_objects()
