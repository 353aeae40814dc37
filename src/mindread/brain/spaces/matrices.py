"""Connectomes as they are saved: square matrices or regions' time series, in text, NumPy, MATLAB or CIFTI files."""

import csv
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from mindread.brain.spaces.base import Contents
from mindread.brain.spaces.edges import Edges
from mindread.files.cells import is_missing, listed, number
from mindread.files.formats import decode

MAX_REGIONS = 5000
_TEXT = (".txt", ".csv", ".tsv", ".1d", ".netcc", ".dat")
_MOST_R = 1 - 1e-7


def read_connectome(path: Path) -> Contents | None:
    """None if the file's name is not that of a matrix."""
    suffix = path.suffix.lower()
    if suffix in _TEXT:
        return _contents(*_from_text(decode(path.read_bytes())))
    if suffix == ".npy":
        return _contents(np.load(path, allow_pickle=False))
    if suffix == ".mat":
        return _contents(*_from_matlab(path))
    return None


def is_parcellated(image: Any) -> bool:
    if not isinstance(image, nib.Cifti2Image) or len(image.shape) != 2:
        return False
    down, across = (image.header.get_index_map(axis).indices_map_to_data_type for axis in range(2))
    return across.endswith("PARCELS") and down.endswith(("PARCELS", "SERIES"))


def from_cifti(image: Any) -> Contents:
    values, names = np.asanyarray(image.dataobj), list(map(str, image.header.get_axis(1).name))
    if isinstance(image.header.get_axis(0), nib.cifti2.SeriesAxis):
        return _correlations(values, names)
    return _contents(values, names, is_matrix=True)


def _from_text(text: str) -> tuple[np.ndarray, list[str], bool]:
    """The numbers, the columns' names, and whether the rows have those names too."""
    lines = [line for line in text.splitlines() if line.strip()]
    comments = next((at for at, line in enumerate(lines) if not line.startswith("#")), len(lines))
    if comments == len(lines):
        raise ValueError("it has no numbers")
    mark = next((mark for mark in "\t;," if mark in lines[-1].strip()), " ")
    if mark == " ":
        lines = [" ".join(line.split()) for line in lines]
    rows = [[cell.strip() for cell in row] for row in csv.reader(lines[max(comments - 1, 0) :], delimiter=mark)]
    if not any(row[-1] for row in rows[1:]) and not rows[0][-1]:  # each line ends in the separator
        rows = [row[:-1] for row in rows]
    header: list[str] = []
    if comments:
        header = list(filter(None, (cell.lstrip("# ") for cell in rows.pop(0))))
    elif _are_labels(rows[0][1:]):
        header = rows.pop(0)
    if len(set(map(len, rows))) != 1:
        raise ValueError("its rows are not all of one length")
    labels = [row[0] for row in rows]
    if _are_labels(labels):
        rows = [row[1:] for row in rows]
    else:
        labels = []
    cells = [[cell.replace(",", ".") for cell in row] for row in rows] if mark == ";" else rows
    try:
        values = np.array(cells, float)
    except ValueError:
        values = np.array([["nan" if is_missing(cell) else cell for cell in row] for row in cells], float)
    width = values.shape[1]
    names = header[-width:] if len(header) in (width, width + bool(labels)) else []
    if len(labels) == width and all(number(label) is None for label in labels):
        if names and sorted(names) == sorted(labels) and names != labels:
            values, labels = values[[labels.index(name) for name in names]], names
        names = names or labels
    elif not names and labels and number(labels[0]) is None:  # a row for each region's series
        values, names, labels = values.T, labels, []
    return values, names, bool(names) and names == labels


def _are_labels(cells: Sequence[str]) -> bool:
    """Words, or whole numbers that only rise."""
    numbers = [number(cell) for cell in cells]
    words = [
        n is None and not is_missing(cell) and "inf" not in cell.lower()[:4]
        for n, cell in zip(numbers, cells, strict=True)
    ]
    if 2 * sum(words) > len(cells):
        return True
    return len(cells) > 3 and all(map(str.isdecimal, cells)) and bool((np.diff(np.array(numbers, float)) > 0).all())


def _from_matlab(path: Path) -> tuple[np.ndarray, list[str]]:
    """The one matrix in the file, and any list of as many names, as CONN saves beside it."""
    import pymatreader

    variables = {name: value for name, value in pymatreader.read_mat(path).items() if not name.startswith(("__", "#"))}
    variables = {name: value.toarray() if hasattr(value, "toarray") else value for name, value in variables.items()}
    arrays = {name: value for name, value in variables.items() if getattr(value, "ndim", 0) in (2, 3)}
    square = {name: value for name, value in arrays.items() if value.shape[0] == value.shape[1]}
    if len(square or arrays) != 1:
        raise ValueError(f"it should hold one matrix, but has {listed(square or arrays) or 'none'}")
    (values,) = (square or arrays).values()
    lists = [v for v in variables.values() if isinstance(v, list) and all(isinstance(name, str) for name in v)]
    names = {tuple(names) for names in lists if len(names) == values.shape[1]}
    stack = np.moveaxis(values, -1, 0) if values.ndim == 3 and square else values
    return stack, list(names.pop()) if len(names) == 1 else []


def _contents(values: np.ndarray, names: Sequence[str] = (), is_matrix: bool = False) -> Contents:
    if values.dtype.kind not in "biuf" or values.ndim not in (2, 3) or min(values.shape[-2:]) < 2:
        raise ValueError("it holds neither a square matrix nor a time series for each region")
    if values.ndim == 3 and values.shape[0] == values.shape[1] != values.shape[2]:
        values = np.moveaxis(values, -1, 0)
    if values.shape[-1] != values.shape[-2]:
        if values.ndim == 3:
            raise ValueError("its matrices are not square")
        return _correlations(values if names else _time_first(values), names)
    stack = values.reshape(-1, *values.shape[-2:]).astype(np.result_type(values, np.float32))
    rows, columns = np.triu_indices(_count(stack.shape[1]), 1)
    above, below = stack[:, rows, columns], stack[:, columns, rows]
    diagonal = np.nan_to_num(stack.diagonal(axis1=1, axis2=2), posinf=0, neginf=0)
    varies = bool(np.ptp(diagonal[0][diagonal[0] != 0]) > 1e-3 * diagonal[0].max()) if diagonal[0].any() else False
    a, b = (np.nan_to_num(half, posinf=0, neginf=0) for half in (above, below))
    directed = bool(a.any() and b.any() and np.abs(a - b).max() > 1e-4 * np.abs(a).max())
    if directed and varies and not is_matrix and values.ndim == 2 and np.corrcoef(a[0], b[0])[0, 1] < 0.5:
        raise ValueError(
            "it is square but not symmetric, so it could be a directed matrix or a time series. Give a matrix a "
            "diagonal of 0, or drop one time point"
        )
    space = _shared(Edges(stack.shape[1], directed, tuple(names), is_covariance=varies), varies)
    return Contents(space, stack[:, space.ends[0], space.ends[1]] if directed else above if a.any() else below)


def _time_first(values: np.ndarray) -> np.ndarray:
    """Rows are time points. Without names to say so, that is doubted where there are fewer rows than columns."""
    if len(values) < values.shape[1]:
        down, across = (np.nanmedian(np.abs(np.diff(values, axis=axis))) for axis in range(2))
        if down > 0.95 * across:
            raise ValueError(
                f"it has {len(values):,} rows and {values.shape[1]:,} columns, and its rows do not look like time "
                "points. Save a row for each time point, under a header that names the regions"
            )
    return values


def _correlations(series: np.ndarray, names: Sequence[str]) -> Contents:
    """Fisher's z of Pearson's r. A time point that was censored in every region is passed over."""
    space = _shared(Edges(_count(series.shape[1]), False, tuple(names), from_series=True), False)
    series = series[~np.isnan(series).all(axis=1)].astype(float)
    if len(series) < 10:
        raise ValueError(f"it is not square, and {len(series)} rows are too few for a time series")
    with np.errstate(invalid="ignore", divide="ignore"):
        r = np.corrcoef((series - series[0]).T)[space.ends]
    return Contents(space, np.arctanh(np.clip(r, -_MOST_R, _MOST_R))[None])


def _count(n_regions: int) -> int:
    if n_regions > MAX_REGIONS:
        raise ValueError(f"it has {n_regions:,} regions, and the limit is {MAX_REGIONS:,}")
    return n_regions


@lru_cache(4)
def _shared(space: Edges, is_covariance: bool) -> Edges:
    """Everyone with the same regions holds one copy of their edges."""
    return space
