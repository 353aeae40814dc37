"""The arguments of a study, checked and turned into arrays."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mindread.decoding.modalities import Gram, Modality, check_kernel_size, distances_between, missing_cells
from mindread.files.cells import key, listed
from mindread.files.codes import Codes, find_code
from mindread.gp.kernels import KERNELS, Kernel, Linear
from mindread.runtime.errors import MindreadError, MindreadWarning
from mindread.validation.grouping import Grouping, crossed, is_constant
from mindread.validation.serial import neighbours_are_alike, stretches

MAX_CLASSES = 100


def read_kernel(name: str) -> type[Kernel]:
    kernels = {kernel.name: kernel for kernel in KERNELS} | {"precomputed": Linear}
    if not isinstance(name, str) or name not in kernels:
        raise MindreadError(f"kernel is {name!r}. Give one of {listed(kernels)}.")
    return kernels[name]


def check_indexes(given: Mapping[str, Any]) -> pd.Index | None:
    """Rows are matched by position, so pandas objects must share their index. Give it, if y or X has one."""
    indexes = {}
    for name, value in given.items():
        for part, item in value.items() if isinstance(value, Mapping) else [(None, value)]:
            item = item.matrix if isinstance(item, Gram) else item
            if isinstance(item, pd.Series | pd.DataFrame):
                indexes[name if part is None else f'{name}["{part}"]'] = item.index
    first = next(iter(indexes), "")
    for name, index in indexes.items():
        if len(index) == len(indexes[first]) and not index.equals(indexes[first]):
            row = int(np.argmax(index.to_flat_index() != indexes[first].to_flat_index()))
            raise MindreadError(
                f'Row {row + 1} has the index "{indexes[first][row]}" in {first} and "{index[row]}" in {name}. '
                f"Put them in one order, as with .loc[{first}.index], or give .to_numpy() if the rows do correspond."
            )
    return indexes[first] if first in ("y", "X") else None


def as_floats(values: Any) -> np.ndarray:
    """An array in which whatever was missing, be it masked, NA or NaT, is NaN. Dates are in their own unit."""
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan, as_floats(values.data))
    if isinstance(values, pd.DataFrame) and not all(dtype.kind in "fiub" for dtype in values.dtypes):
        return np.column_stack([as_floats(column) for _, column in values.items()])
    if isinstance(values, pd.Series | pd.DataFrame):
        if isinstance(values, pd.Series) and values.dtype.kind in "mM":
            return np.where(values.isna(), np.nan, pd.to_numeric(values))
        return values.to_numpy(float, na_value=np.nan)
    array = np.asarray(values)
    if array.dtype.kind in "mMO":
        return np.where(pd.isna(array), np.nan, array.view("i8") if array.dtype.kind != "O" else array).astype(float)
    return np.asarray(array, float)


def measured(name: str, values: np.ndarray, columns: Sequence[Any], codes: Codes | None) -> np.ndarray:
    """(row, column) values with NaN for each declared code. One that was not declared is refused."""
    if codes is None:
        return values
    own = {key(column) for column in codes.columns()}
    special = [at for at, column in enumerate(columns) if key(column) in own] if own else []
    result = codes.blank(values)
    parts: list[tuple[Any, str]] = [(slice(None), "")]
    if special:
        result = result.copy()
        parts = [(np.delete(np.arange(len(columns)), special), ""), *(([at], str(columns[at])) for at in special)]
        for at in special:
            result[:, at] = codes.blank(values[:, at], str(columns[at]))
    for part, column in parts:
        if code := find_code(result[:, part], codes.real(column)):
            where = f', column "{np.array(columns, object)[part][code.column]}"' if len(columns) > 1 else ""
            raise MindreadError(
                f"{name} is {code.text} in row {code.row + 1}{where}, {code.problem} Declare it with "
                f'missing=[{code.text}] or, if it is a real value, with missing="not {code.text}".'
            )
    return result


def read_modalities(X: Any, n_rows: int, precomputed: bool, codes: Codes | None) -> dict[str, Modality]:
    if isinstance(X, Mapping) and not X:
        raise MindreadError("X holds no modality. Give at least one.")
    named = {str(name): value for name, value in X.items()} if isinstance(X, Mapping) else {"X": X}
    modalities = {name: _modality(name, value, n_rows, precomputed, codes) for name, value in named.items()}
    empty = np.all([missing_cells(modality).all(axis=1) for modality in modalities.values()], axis=0)
    if empty.any():
        raise MindreadError(f"X has no value at all in row {empty.argmax() + 1}. Drop the row.")
    return modalities


def check_symmetric(name: str, matrix: np.ndarray) -> None:
    check_kernel_size(len(matrix))
    if matrix.shape[0] != matrix.shape[1] or (matrix - matrix.T).max() > 1e-5 * max(matrix.max(), -matrix.min()):
        raise MindreadError(f"{name} is not square and symmetric, so it is not a kernel. Give inner products of rows.")


def _modality(name: str, value: Any, n_rows: int, precomputed: bool, codes: Codes | None) -> Modality:
    try:
        array = np.require(as_floats(value.matrix if isinstance(value, Gram) else value), float, ["C", "W", "E"])
    except (TypeError, ValueError) as error:
        raise MindreadError(f"{name} is not a dense table of numbers ({error}). Leave out what is not.") from error
    if array.ndim != 2 or len(array) != n_rows or not array.size:
        raise MindreadError(
            f"{name} has shape {array.shape}, but there are {n_rows} labels. Give it as (row, feature)."
        )
    if not (precomputed or isinstance(value, Gram)):
        array = measured(name, array, getattr(value, "columns", range(1, array.shape[1] + 1)), codes)
    is_gram, wrong = precomputed or isinstance(value, Gram), np.isinf(array)
    if is_gram and array.shape[1] == n_rows:
        absent = np.isnan(array.diagonal())
        wrong |= np.isnan(array) != (absent | absent[:, None])
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        where = f'"{value.columns[column]}"' if isinstance(value, pd.DataFrame) else column + 1
        raise MindreadError(f"{name} is {array[row, column]} in row {row + 1}, column {where}. Correct it, or drop it.")
    if np.isnan(array).all():
        raise MindreadError(f"{name} has no value in any row. Leave it out.")
    if is_gram:
        check_symmetric(name, np.nan_to_num(array) if np.isnan(array.diagonal()).any() else array)
    return replace(value, matrix=array) if isinstance(value, Gram) else Gram(array) if is_gram else array


def read_labels(y: Any, positive: Any, missing: Codes | None) -> tuple[np.ndarray, list[Any]]:
    """Class indices, and the classes in order, but with `positive` last."""
    codes, found = read_codes("y", _blanked("y", _column("y", y, None), missing), None)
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
        raise MindreadError(
            f'positive is "{positive}", and the classes are {listed(classes)}. It must name one of exactly two.'
        )
    return (codes, classes) if matches[1] and classes[0] != positive else (1 - codes, classes[::-1])


def read_targets(y: Any, codes: Codes | None) -> np.ndarray:
    column = _blanked("y", _column("y", y, None), codes)
    values = as_floats(pd.to_numeric(column, errors="coerce")).copy()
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


def read_layout(y: np.ndarray, groups: Any, blocks: Any, strata: Any) -> Grouping:
    """Blocks lie inside groups, so their labels may repeat between groups. Without groups they are kept whole."""
    in_groups, in_blocks, in_strata = (
        None if values is None else read_codes(name, values, len(y))[0]
        for name, values in [("groups", groups), ("blocks", blocks), ("strata", strata)]
    )
    rows = np.arange(len(y))
    if in_groups is None:
        in_groups = rows if in_blocks is None else in_blocks
    layout = Grouping(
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


def heed_time_series(layout: Grouping, y: np.ndarray, modalities: Iterable[Modality]) -> Grouping:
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


def heed_drift(layout: Grouping, y: np.ndarray, modalities: Iterable[Modality]) -> Grouping:
    """The same for a score, which has no stretches: mark the groups as time series."""
    if is_constant(y, layout.groups).all():
        return layout
    return replace(layout, serial=_are_serial(stretches(0 * y, layout.groups), modalities))


def _are_serial(stretch: np.ndarray, modalities: Iterable[Modality]) -> bool:
    return any(neighbours_are_alike(stretch, partial(distances_between, modality)) for modality in modalities)


def read_confounds(confounds: Any, n_rows: int, codes: Codes | None) -> pd.DataFrame | None:
    if confounds is None:
        return None
    try:
        if isinstance(confounds, Mapping):
            confounds = {name: _column(name, values, None).array for name, values in confounds.items()}
        table = pd.DataFrame(confounds.to_dict(as_series=False) if hasattr(confounds, "to_pandas") else confounds)
    except MindreadError:
        raise
    except ValueError as error:
        raise MindreadError(
            "confounds is not a table. Give a DataFrame or an array with a row for each label."
        ) from error
    if len(table) != n_rows:
        raise MindreadError(f"confounds has {len(table)} rows, but there are {n_rows} labels. Give one row for each.")
    if table.columns.astype(str).has_duplicates:
        raise MindreadError("Two confounds have the same name. Give each once.")
    columns = table.infer_objects().items()
    return pd.DataFrame({name: _blanked(f'The confound "{name}"', column, codes).array for name, column in columns})


def _blanked(name: str, column: pd.Series, codes: Codes | None) -> pd.Series:
    """A column of numbers or dates, with NaN for what is missing. Other columns are left as they are."""
    if column.dtype.kind not in "fiumM":
        return column
    values = measured(name, as_floats(column)[:, None], [column.name], codes)[:, 0]
    return pd.Series(values) if column.dtype.kind in "mM" or np.isnan(values).any() else column


def _column(name: str, values: Any, n_rows: int | None) -> pd.Series:
    if isinstance(values, set | frozenset | Mapping):
        raise MindreadError(
            f"{name} is a {type(values).__name__}, which has no order of rows. Give a list or an array."
        )
    if isinstance(values, np.ma.MaskedArray):
        values = np.where(np.ma.getmaskarray(values), None, values.data.astype(object))  # type: ignore[call-overload]
    array = values if isinstance(values, pd.Series) else np.asarray(values, object)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1 or not len(array) or n_rows not in (None, len(array)):
        raise MindreadError(f"{name} has shape {array.shape}. Give one value for each row of X.")
    return pd.Series(array).infer_objects()
