"""The table in a MATLAB file: vectors of one length, a struct, a cell array with a header, or a matrix."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mindread.files.cells import key, listed
from mindread.files.sheet import (
    NotATable,
    Sheet,
    by_number,
    check_size,
    choose,
    columns_sheet,
    find_header,
    grid_sheet,
    text_of,
)
from mindread.files.typed import library_reading

_WORKSPACE = "workspace"


def read_matlab(path: Path, wanted: set[str], title: str | None) -> Sheet:
    import pymatreader

    with library_reading(path, "an unpacked MATLAB file"):
        check_size(path, cells=sum(math.prod(shape) for shape in _shapes(path)))
        variables = pymatreader.read_mat(path)
    variables = {name: value for name, value in variables.items() if not name.startswith(("__", "#"))}
    tables = dict(_tables(_WORKSPACE, variables, {}, wanted))
    named = set() if by_number(wanted) else wanted
    fits = {name: find_header([list(it)] if isinstance(it, dict) else it, named)[0] for name, it in tables.items()}
    if not fits or (named and not any(found for found, _ in fits.values())):
        raise NotATable(
            f"{path} has no vectors, fields or header named {listed(sorted(wanted)) or 'at all'}; its variables are "
            f"{listed(variables)}. Give a matrix's columns by number, and export a table or strings with writetable."
        )
    table = tables[choose(path, "variables", fits, named, title)]
    return columns_sheet(path, table) if isinstance(table, dict) else grid_sheet(table, wanted)


def _shapes(path: Path) -> list[tuple[int, ...]]:
    import h5py
    from scipy.io.matlab import matfile_version

    if matfile_version(path)[0] < 2:
        return []  # scipy's listing fails on objects, and this format holds at most 2 GB a variable
    with h5py.File(path) as file:
        return [item.shape for item in file.values() if isinstance(item, h5py.Dataset)]


def _tables(name: str, struct: dict[str, Any], outer: dict[str, Any], wanted: set[str]) -> Iterator[tuple[str, Any]]:
    """Each table in a struct, as columns or as rows. Single values around it, such as an ID, join every row."""
    single = outer | {field: value for field, value in struct.items() if _is_single(value)}
    vectors = {field: list(map(_cell, value)) for field, value in struct.items() if _is_vector(value)}
    own = [cells for field, cells in vectors.items() if key(field) in wanted or not wanted]
    if own:
        length = len(own[0]) if wanted else max(map(len, own))
        columns = {field: _repeated(value, length) for field, value in single.items()}
        yield name, columns | {field: it for field, it in vectors.items() if len(it) == length or key(field) in wanted}
    for field, value in struct.items():
        inner = field if name == _WORKSPACE else f"{name}.{field}"
        if isinstance(value, dict):
            yield from _tables(inner, value, single, wanted)
        elif _is_grid(value):
            if isinstance(value, list) or by_number(wanted):
                yield inner, _rows(value)
                continue
            for names in vectors.values():
                if len(names) == value.shape[1] and all(isinstance(each, str) for each in names):
                    yield inner, [names, *_rows(value)]


def _is_single(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim == 0 and value.dtype.names is None
    return isinstance(value, str | int | float | np.generic)


def _is_vector(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim == 1 and value.size > 0
    return isinstance(value, list) and bool(value) and not _is_grid(value)


def _is_grid(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and all(isinstance(row, list) for row in value)
    return isinstance(value, np.ndarray) and value.ndim == 2


def _cell(value: Any) -> Any:
    """MATLAB writes a missing value as []."""
    return None if isinstance(value, np.ndarray) and not value.size else value


def _rows(grid: Any) -> list[list[str]]:
    return [[text_of(_cell(value)) for value in row] for row in grid]


def _repeated(value: Any, length: int) -> list[Any]:
    """A row of characters such as 'fjjf' has a key for each trial. Any other single value is every trial's."""
    if isinstance(value, str) and len(value) == length and len(set(value)) <= max(2, length / 4):
        return list(value)
    return [value] * length
