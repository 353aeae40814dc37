"""A block of cells as floats, all at once, where their decimal mark is a point."""

import math

import numpy as np

from mindread.files.cells import MISSING

_AT_ONCE = 50_000  # cells
_BLANKS = MISSING | {text.upper() for text in MISSING}


def cells_as_floats(block: np.ndarray) -> np.ndarray:
    """From (row, column) texts or numbers. A missing cell is NaN. A column that needs a closer look has an infinity.

    That is one with any other text, or one that might have both 750 and 1.250.
    """
    flat, values, has_points = block.ravel(), np.empty(block.size), False
    for start in range(0, block.size, _AT_ONCE):
        some, into = flat[start : start + _AT_ONCE].tolist(), values[start : start + _AT_ONCE]
        text = "".join([cell for cell in some if type(cell) is str])
        has_points |= "." in text
        try:
            into[:] = list(map(_one if "_" in text else float, some))
        except (ValueError, TypeError, OverflowError):
            into[:] = list(map(_one, some))
    if has_points:
        values[(values == np.rint(values)) & (np.abs(values) >= 10)] = math.inf
    return values.reshape(block.shape)


def _one(cell: object) -> float:
    if type(cell) is str:
        if cell in _BLANKS:
            return math.nan
        if "_" in cell:  # Python alone reads 1_000 as a number
            return math.inf
    try:
        return float(cell)  # type: ignore[arg-type]
    except (ValueError, TypeError, OverflowError):
        return math.inf
