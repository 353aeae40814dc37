"""Rows with fewer cells than their header. Some only omit the empty cells at their end, and some have lost one."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache

import numpy as np

from mindread.files.cells import NO_VALUE, is_missing, key, number
from mindread.files.table import Origin
from mindread.runtime.errors import MindreadError

_MOST_DOUBTFUL = 0.05
_REMARKS = re.compile(r"note|comment|remark")


def doubtful_rows(
    origin: Origin, header: list[str], cells: np.ndarray, lengths: np.ndarray, lines: Sequence[int], wanted: set[str]
) -> list[int]:
    """The short rows whose cells may stand in the wrong columns. More than a few are an error.

    If a row has lost a cell, its last one belongs further right. So a row is kept when that cell is more like the
    others in its own column than those in any later one, as a key is when only a note could follow.
    """
    width = max((at + 1 for at, name in enumerate(header) if name.strip()), default=0)
    is_short = lengths < width
    if (usual := np.bincount(lengths).argmax()) > width > 0:  # each row ends in a separator
        is_short |= (lengths < usual) & (cells[:, width - 1] == "")
    if not is_short.any():
        return []
    last_wanted = max((at for at, name in enumerate(header) if key(name) in wanted), default=0)

    @cache
    def contents(column: int, whole_rows_only: bool) -> tuple[Counter[str], bool]:
        found = Counter(cells[~is_short, column] if whole_rows_only else cells[:, column])
        found = Counter({cell: count for cell, count in found.items() if not is_missing(cell, NO_VALUE)})
        return found, 2 * sum(count for cell, count in found.items() if number(cell) is not None) > found.total()

    @cache
    def lengths_in(column: int, whole_rows_only: bool) -> Counter[int]:
        return Counter(map(len, contents(column, whole_rows_only)[0]))

    def likeness(cell: str, column: int, is_own: bool) -> float:
        found, is_numeric = contents(column, not is_own)
        if not found:  # nothing shows what it holds
            return 2 if is_short.all() and not _REMARKS.search(key(header[column])) else 0
        if found[cell] > is_own or (is_numeric and number(cell) is not None):
            return 2
        if is_numeric or number(cell) is not None:
            return 0
        return 1.5 if lengths_in(column, not is_own)[len(cell)] > is_own else 1

    @cache
    def is_doubtful(cell: str, column: int) -> bool:
        own = likeness(cell, column, True)
        later = max((likeness(cell, other, False) for other in range(column + 1, width)), default=0)
        if column < last_wanted:
            return later > own  # the row lacks a wanted cell in any case
        return later >= max(own, 1) or is_missing(cell, NO_VALUE)

    doubtful, usable = [], []
    for row in np.flatnonzero(is_short).tolist():
        column = max(at for at in range(min(lengths[row], len(header))) if cells[row, at].strip())
        is_cut = origin.dialect.ends_mid_line and row == len(cells) - 1 and number(cells[row, column]) is not None
        if is_cut or is_doubtful(cells[row, column], column):
            doubtful.append(row)
            usable += [row] if column >= last_wanted else []
    if len(usable) > max(1, _MOST_DOUBTFUL * len(cells)) or len(doubtful) == len(cells):
        first = (usable or doubtful)[0]
        raise MindreadError(
            f"{origin.name}, row {lines[first]} has {lengths[first]} cells, but the header has {len(header)}, and "
            f"{len(doubtful):,} rows do not show which they lack. Give every row all its separators, or write n/a."
        )
    return doubtful
