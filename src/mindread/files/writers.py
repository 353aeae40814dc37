"""Tables and summaries for people and their spreadsheets."""

import json
import math
from collections.abc import Mapping
from functools import cache
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mindread.files.cells import escape
from mindread.files.drafts import replacing
from mindread.files.endings import check_ending

if TYPE_CHECKING:
    import pandas as pd


def write_tsv(path: str | Path, frame: "pd.DataFrame") -> None:
    """Write the columns, with `n/a` for what is missing, with commas for a `.csv`, and as a workbook for an `.xlsx`.

    Text that a spreadsheet would run, such as `=1+1`, gets a leading apostrophe, which `read_table` takes off.
    """
    check_ending(path, "table")
    if Path(path).suffix.lower() == ".xlsx":
        from mindread.files.workbook import write_workbook

        with replacing(path) as draft:
            write_workbook(draft, frame)
        return
    separator = "," if Path(path).suffix.lower() == ".csv" else "\t"

    @cache
    def cell(text: str) -> str:
        # The csv module would not quote the other separators, at which a spreadsheet may split the cell.
        text = escape(text)
        return '"' + text.replace('"', '""') + '"' if any(char in text for char in '"\r\n\t,;') else text

    columns = []
    for name, column in frame.items():
        # NumPy prints a float32 by its own shortest digits, where Python would add nine of noise.
        values = map(str, column.to_numpy() if column.dtype == np.float32 else column.tolist())
        texts = values if column.dtype.kind in "biuf" else map(cell, values)
        filled = ("n/a" if missing else text for text, missing in zip(texts, column.isna().tolist(), strict=True))
        columns.append(chain([cell(str(name))], filled))
    with (
        replacing(path) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        file.writelines(separator.join(row) + "\n" for row in zip(*columns, strict=True))


def write_json(path: str | Path, value: Any) -> None:
    """Write strict JSON, in which a number that is not finite is null."""
    text = json.dumps(_finite(value), indent=2, ensure_ascii=False, allow_nan=False)
    with replacing(path) as draft:
        draft.write_text(text + "\n", encoding="utf-8", errors="backslashreplace")


def plain(value: Any) -> Any:
    """The JSON value of a NumPy value or a path."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Path):
        return str(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")


def _finite(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(name): _finite(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else _finite(plain(value))
