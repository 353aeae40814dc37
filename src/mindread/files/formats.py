"""The rows of one file, from its header on, whatever its format."""

import csv
import gzip
import io
import json
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mindread.files.cells import decimal_marks, key, listed
from mindread.runtime.errors import MindreadError

MAX_BYTES = 500 * 10**6
MAX_CELLS = 50 * 10**6
MAX_ROWS = 5 * 10**6
MAX_COLUMNS = 10**6
HEADER_ROWS = 200
"""How far down a header is looked for."""
SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".xlsx", ".json", ".jsonl", ".ndjson")

_SEPARATORS = ",\t;| "


class Sheet(NamedTuple):
    rows: Iterable[Sequence[str]]
    """Every row as text, with any that stand above the header."""
    header: int
    """The position of the header, or of the best guess if no row has all the wanted columns."""
    decimal_marks: set[str]
    first_line: int = 1


def too_large(name: object, what: str, limit: int) -> MindreadError:
    return MindreadError(f"{name} is past the limit of {limit:,} {what}. Keep only the rows and columns that you need.")


def read_sheet(path: Path, wanted: set[str]) -> Sheet:
    """Read a file, with the sheet, separator and header that show most of the `wanted` column keys."""
    name = path.name.lower()
    try:
        with gzip.open(path) if name.endswith(".gz") else path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or "it is damaged, or not a gzip file"
        raise MindreadError(f"Cannot read {path}: {reason}.") from error
    if len(content) > MAX_BYTES:
        raise too_large(path, "bytes", MAX_BYTES)
    name = name.removesuffix(".gz")
    if name.endswith((".xlsx", ".xlsm")):
        return _workbook(path, content, wanted)
    text = decode(content)
    if "\0" in text[:8] or text.count("\0", 0, 1000) > 10:
        raise MindreadError(f"{path} is not a table that can be read. Save it as CSV (UTF-8), TSV, xlsx or JSON.")
    if name.endswith((".json", ".jsonl", ".ndjson")) or re.match(r'\s*(\[\s*)?\{\s*"', text):
        return records_sheet(path, _json_records(path, text))
    return _delimited(path, text, wanted)


def records_sheet(name: object, records: Sequence[Any]) -> Sheet:
    for number, record in enumerate(records, 1):
        if not isinstance(record, Mapping):
            raise MindreadError(f'{name}, row {number} is not a record. Give a list like [{{"left": 1, "key": "f"}}].')
    columns = list(dict.fromkeys(chain.from_iterable(records)))
    if len(columns) * len(records) > MAX_CELLS:
        raise too_large(name, "cells", MAX_CELLS)
    rows = ([_text(record.get(column)) for column in columns] for record in records)
    return Sheet(chain([list(map(str, columns))], rows), 0, {"."}, first_line=0)


def decode(content: bytes) -> str:
    """The text of a file as Windows, spreadsheets or anything else saved it."""
    from bs4 import UnicodeDammit

    text = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup if content else ""
    return (text or "").replace("\ufeff", "")  # files that were pasted together have a mark each


def _text(value: object) -> str:
    return "" if value is None or value is np.ma.masked else str(value)


def _find_header(rows: Iterable[Sequence[str]], wanted: set[str]) -> tuple[tuple[int, int], int]:
    """The first row with all the wanted columns, or else the likeliest: how well it fits, and its position."""
    best = (0, 0), 0
    for position, row in enumerate(islice(rows, HEADER_ROWS)):
        names = {key(cell) for cell in set(row) if len(cell) < 1000} - {""}
        fit = len(wanted & names), len(names)
        if wanted and wanted <= names:
            return fit, position
        if fit > best[0]:
            best = fit, position
    return best


def _delimited(path: Path, text: str, wanted: set[str]) -> Sheet:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))  # jsPsych keeps whole gaze traces in a cell
    start = text[: 2**22]

    def parse(separator: str) -> Iterator[list[str]]:
        return csv.reader(io.StringIO(start, newline=""), delimiter=separator, skipinitialspace=True)

    fits: dict[tuple[int, bool, int], tuple[str, int]] = {}
    for separator in (separator for separator in _SEPARATORS if separator in start or separator == ","):
        (found, width), header = _find_header(parse(separator), wanted)
        if separator == " " and any(fit[0] >= found for fit in fits) and (found or not wanted):
            break  # the words of a title or a path must not pass for columns
        fits.setdefault((found, separator != " " and width > 1, width), (separator, header))
        if wanted and found == len(wanted) and width > 1:
            break
    separator, header = fits[max(fits)]
    marks = {"."}
    if separator != ",":
        sample = islice(chain.from_iterable(islice(parse(separator), header + 1, None)), 2000)
        marks = decimal_marks(sample) or ({","} if separator == ";" else marks)
    return Sheet(_rows(path, text, separator, header), header, marks)


def _rows(path: Path, text: str, separator: str, header: int) -> Iterator[list[str]]:
    if '" ' in text and separator != " ":
        text = re.sub(rf'(?<=[^"{separator}\n])" +(?=[{separator}\r\n]|$)', '"', text)
    lines = io.StringIO(text, newline="")
    options: dict[str, Any] = {"delimiter": separator, "skipinitialspace": True}
    yield from islice(csv.reader(lines, **options), header)
    number, width = header, 0
    spellings: dict[str, str] = {}  # cells that repeat share one string
    try:
        # Strict, since a quote that never closes would swallow the rows below it.
        for row in csv.reader(lines, strict=True, **options):
            number += 1
            if separator == " ":
                filled = len(row) - (row[-1:] == [""])
                width = width or filled
                if 0 < filled < width:
                    raise MindreadError(f"{path}, row {number} lacks a cell, and spaces do not show which. Write n/a.")
            if len(spellings) > 10_000:
                spellings.clear()
            yield list(map(spellings.setdefault, row, row))
    except csv.Error as error:
        raise MindreadError(f"{path}, row {number + 1} has a stray quotation mark. Close it or remove it.") from error


def _json_records(path: Path, text: str) -> list[Any]:
    """One list of records, a record or list on each line, or an object that holds one list of records."""
    decoder, space, records = json.JSONDecoder(strict=False), re.compile(r"\s*"), []
    position = len(text) - len(text.lstrip())
    try:
        while position < len(text):
            value, end = decoder.raw_decode(text, position)
            records += value if isinstance(value, list) else [value]
            position = space.match(text, end).end()  # type: ignore[union-attr]
    except (ValueError, RecursionError) as error:
        raise MindreadError(f"{path} is not valid JSON ({error}). Correct it, or export it again.") from error
    if len(records) == 1 and isinstance(records[0], dict):
        lists = [item for item in records[0].values() if isinstance(item, list) and item and isinstance(item[0], dict)]
        return lists[0] if len(lists) == 1 else records
    return records


def _workbook(path: Path, content: bytes, wanted: set[str]) -> Sheet:
    import openpyxl

    def rows(sheet: Any) -> Iterator[list[str]]:
        sheet.reset_dimensions()  # some programs state them wrongly
        return ([_text(value) for value in row] for row in sheet.iter_rows(values_only=True))

    try:
        if sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist()) > MAX_BYTES:
            raise too_large(path, "bytes", MAX_BYTES)
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions that are not read
            sheets = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets
            fits = [_find_header(rows(sheet), wanted) for sheet in sheets]
            whole = [sheet.title for sheet, fit in zip(sheets, fits, strict=True) if 0 < len(wanted) == fit[0][0]]
            if len(whole) > 1:
                raise MindreadError(f"{path} has these columns on sheets {listed(whole)}. Save each as its own file.")
            best = max(range(len(fits)), key=lambda at: fits[at][0])
            found, size = [], 0
            for row in rows(sheets[best]):
                found.append(row)
                size += len(row) + MAX_CELLS // MAX_ROWS
                if size > MAX_CELLS:
                    raise too_large(path, "cells", MAX_CELLS)
    except MindreadError:
        raise
    except Exception as error:  # zipfile, the XML parser and openpyxl raise a dozen kinds
        raise MindreadError(f"{path} is damaged, or not an xlsx workbook. Save it again, as xlsx or CSV.") from error
    header = fits[best][1]
    if found:  # a note beside the table shifts nothing
        found[header] += [""] * (max(map(len, found)) - len(found[header]))
    return Sheet(found, header, {"."})
