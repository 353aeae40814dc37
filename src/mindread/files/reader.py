"""The one reader of tables, for trials and participants alike."""

import os
from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mindread.files.cells import key
from mindread.files.codes import Codes, Missing
from mindread.files.folders import find_files, read_files
from mindread.files.parts import Part, split_parts, stack
from mindread.files.sheet import Sheet, check_size, columns_sheet, records_sheet
from mindread.files.table import FILE_NAME, Origin, Table
from mindread.runtime.errors import MindreadError

type Source = str | os.PathLike | pd.DataFrame | Mapping | Sequence[str | os.PathLike | Mapping]


def read_table(
    source: "Source | Table",
    columns: Iterable[str] = (),
    missing: Missing | Codes = None,
    essential: Iterable[str] = (),
) -> Table:
    """Read a file, a folder, a glob, a list of files, a DataFrame, or records or columns. A `Table` is only checked.

    `columns` are those that the user named. They must be there, and they identify the header and the separator.
    `missing` gives the user's codes for missing values. One file among several is skipped if it has no data for the
    `essential` columns, which by default are all that were named.
    """
    codes = Codes.of(missing)
    names = {key(column): str(column) for column in columns if key(column) != FILE_NAME}
    table = _read(source, names, set(map(key, essential)) or set(names))
    return table if missing is None else replace(table, codes=codes)


def is_frame(source: object) -> bool:
    """Whether this is a DataFrame of pandas or polars."""
    return hasattr(source, "collect_schema") or (hasattr(source, "iloc") and hasattr(source, "columns"))


def _read(source: Any, names: dict[str, str], essential: set[str]) -> Table:
    if isinstance(source, Table):
        for column in names.values():
            source.find(column)
        return source
    if isinstance(source, str | os.PathLike):
        return read_files(os.fspath(source), find_files(Path(source).expanduser()), names, essential)
    if is_frame(source):
        return stack(
            "the DataFrame", [_pandas_part(source) if hasattr(source, "iloc") else _polars_part(source)], names
        )
    if isinstance(source, np.ndarray) and source.dtype.names:
        source = {name: source[name] for name in source.dtype.names}
    if isinstance(source, Mapping) and all(isinstance(it, Sized) and not isinstance(it, str) for it in source.values()):
        _refuse_unaligned(source)
        return _from_sheet("the dict", columns_sheet("the dict", source), names)
    items = list(source) if isinstance(source, Iterable) and not isinstance(source, Mapping | bytes) else []
    if not items or hasattr(source, "read") or getattr(source, "ndim", 1) > 1:
        raise MindreadError(f"Cannot read a table from this {type(source).__name__}. Give a path or a DataFrame.")
    if all(isinstance(item, str | os.PathLike) for item in items):
        paths = [Path(item).expanduser() for item in items]
        paths = paths if isinstance(source, Sequence) else sorted(paths)
        return read_files("the list of files", [file for path in paths for file in find_files(path)], names, essential)
    if any(map(is_frame, items)):
        raise MindreadError(
            "Cannot read a list of DataFrames. Concatenate them, with a column that says whose each is."
        )
    return _from_sheet("the list of records", records_sheet("the list of records", items), names)


def _refuse_unaligned(columns: Mapping[Any, Any]) -> None:
    indexes = [cells.index for cells in columns.values() if hasattr(cells, "iloc")]
    is_unordered = any(isinstance(cells, Mapping | set | frozenset) for cells in columns.values())
    if is_unordered or not all(index.equals(indexes[0]) for index in indexes):
        raise MindreadError("The dict's columns may not be in one order. Give a list for each, or a DataFrame.")


def _from_sheet(name: str, sheet: Sheet, names: dict[str, str]) -> Table:
    return stack(name, list(split_parts(sheet, Origin(name), names)), names)


def _pandas_part(frame: Any) -> Part:
    check_size("The DataFrame", cells=frame.size)
    lines = frame.index.to_flat_index().to_numpy()
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if named:
        frame = frame.reset_index(named)
    elif frame.index.names == [None] and frame.index.inferred_type == "string" and "" not in frame.columns:
        frame = frame.reset_index(names="")  # IDs or the stimuli's names, in the column that a CSV would give them
    cells = np.where(frame.isna(), "", frame.astype(object).to_numpy())
    return Part(Origin("the DataFrame"), list(map(str, frame.columns)), cells, lines)


def _polars_part(frame: Any) -> Part:
    frame = frame.lazy().collect()
    check_size("The DataFrame", cells=frame.height * frame.width)
    cells = np.empty(frame.shape, object)
    for at, column in enumerate(frame):
        cells[:, at] = np.fromiter(("" if cell is None else cell for cell in column.to_list()), object, len(column))
    return Part(Origin("the DataFrame"), frame.columns, cells, range(frame.height))
