"""Tables and summaries for people and their spreadsheets."""

import csv
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mindread.files.cells import escape
from mindread.files.output import output_file

if TYPE_CHECKING:
    import pandas as pd


def write_tsv(path: str | Path, frame: "pd.DataFrame") -> None:
    """Write the columns, with `n/a` for what is missing, and with commas if the name ends in `.csv`.

    Text that a spreadsheet would run, such as `=1+1`, gets a leading apostrophe, which `read_table` takes off.
    """
    columns = []
    for _, column in frame.items():
        # NumPy prints a float32 by its own shortest digits, where Python would add nine of noise.
        values = column.to_numpy().astype(str) if column.dtype == np.float32 else column.to_numpy(object)
        if column.dtype.kind not in "biuf":
            texts = list(map(str, values))
            escaped = {text: escape(text) for text in set(texts)}
            values = np.array([escaped[text] for text in texts], object)
        columns.append(np.where(column.isna(), "n/a", values).tolist())
    with (
        output_file(path, overwrite=True) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file, delimiter="," if draft.suffix.lower() == ".csv" else "\t", lineterminator="\n")
        writer.writerow(escape(str(name)) for name in frame.columns)
        writer.writerows(zip(*columns, strict=True))


def write_json(path: str | Path, value: Any) -> None:
    """Write strict JSON, in which a number that is not finite is null."""
    text = json.dumps(_finite(value), indent=2, ensure_ascii=False, allow_nan=False)
    with output_file(path, overwrite=True) as draft:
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
