"""A table as an Excel workbook, in which text is never a formula, a date or a number that reads otherwise."""

import math
import re
from pathlib import Path
from typing import Any

import pandas as pd
from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell

from mindread.files.cells import escape, is_missing, quoted, unescape
from mindread.runtime.errors import OutputError

MAX_ROWS, MAX_COLUMNS, MAX_CHARACTERS = 1_048_576, 16_384, 32_767
_EXACT_DIGITS = 15
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]*[1-9])?")
# XML cannot hold these characters. A workbook spells them _x001B_, so text that looks like that is spelt out too.
_SPELT_OUT = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def write_workbook(path: Path, frame: pd.DataFrame) -> None:
    """Write one sheet, with empty cells for what is missing."""
    if len(frame) >= MAX_ROWS:
        raise _too_large(f"{len(frame):,} rows and a header", MAX_ROWS)
    if len(frame.columns) > MAX_COLUMNS:
        raise _too_large(f"{len(frame.columns):,} columns", MAX_COLUMNS)
    columns = [[_text(str(name)), *_values(column)] for name, column in frame.items()]
    book = Workbook(write_only=True)
    sheet = book.create_sheet("mindread")
    sheet.freeze_panes = "A2"

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        text = WriteOnlyCell(sheet, value)
        text.data_type, text.quotePrefix = "s", True  # the prefix keeps it text when someone edits the cell
        return text

    for row in zip(*columns, strict=True):
        sheet.append(list(map(cell, row)))
    book.save(path)


def _values(column: pd.Series) -> list[str | float | None]:
    """Numbers if the whole column can be numbers with nothing lost, as 007, 1.10 or an ID of 18 digits cannot."""
    texts = [None if missing else str(value) for value, missing in zip(column.array, column.isna(), strict=True)]
    if column.dtype.kind == "f":
        return [text and (float(text) if math.isfinite(float(text)) else text) for text in texts]
    if all(text is None or _is_exact_number(text) for text in texts):
        return [text and float(text) for text in texts]
    return [text and _text(text) for text in texts]


def _is_exact_number(text: str) -> bool:
    return _PLAIN_NUMBER.fullmatch(text) is not None and len(text.lstrip("-0.").replace(".", "")) <= _EXACT_DIGITS


def _text(text: str) -> str:
    if is_missing(text) or unescape(text) != text:  # a label such as NA, which would be read back as something else
        text = escape(text)
    text = _SPELT_OUT.sub(lambda found: f"_x{ord(found[0]):04X}_", text)
    if len(text) > MAX_CHARACTERS:
        raise _too_large(f"{len(text):,} characters in the cell {quoted(text[:20] + '...')}", MAX_CHARACTERS)
    return text


def _too_large(what: str, limit: int) -> OutputError:
    return OutputError(f"The table has {what}, and Excel's limit is {limit:,}. End the name with .tsv or .csv.")
