"""Text with separators: CSV, TSV and their kin."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

from mindread.files import sheet
from mindread.files.cells import decimal_marks
from mindread.files.ids import is_counter_name, is_id_name
from mindread.files.sheet import (
    HEADER_ROWS,
    Dialect,
    NotATable,
    Sheet,
    by_number,
    find_header,
    lacks_header,
    numbered_sheet,
)
from mindread.runtime.errors import MindreadError

_SEPARATORS = ",\t;| "
_START = 2**22


def read_delimited(path: Path, text: str, wanted: set[str]) -> Sheet:
    csv.field_size_limit(max(csv.field_size_limit(), sheet.MAX_BYTES))  # jsPsych keeps whole gaze traces in a cell
    if by_number(wanted) and (numbered := _without_header(path, text, max(map(int, wanted)))):
        return numbered
    separator, header = _find_separator(text[:_START], wanted)
    if separator == " " and _is_sentence(next(islice(parse_rows(text[:_START], " "), header, None), [])):
        raise NotATable(f"{path} names these columns only in a sentence. Give it a header.")
    text = _standard_quotes(text, separator)
    dialect = _dialect(text, separator, header + 1)
    if _has_row_names(text[:_START], separator, header):
        rows = _rows(path, text, separator, header, extra=1)
        return Sheet((["", *row] if at == header else row for at, row in enumerate(rows)), header, dialect)
    return Sheet(_rows(path, text, separator, header), header, dialect)


def parse_rows(lines: str | Iterable[str], separator: str, strict: bool = False) -> Any:
    lines = io.StringIO(lines, newline="") if isinstance(lines, str) else lines
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _find_separator(start: str, wanted: set[str]) -> tuple[str, int]:
    """The separator and the header's row that show most of the wanted columns."""
    fits: dict[tuple[int, bool, int], tuple[str, int]] = {}
    for separator in (separator for separator in _SEPARATORS if separator in start or separator == ","):
        (found, width), header = find_header(parse_rows(start, separator), wanted)
        if separator == " " and any(fit[0] >= found for fit in fits) and (found or not wanted):
            break  # the words of a title or a path must not pass for columns
        fits.setdefault((found, separator != " " and width > 1, width), (separator, header))
        if wanted and found == len(wanted) and width > 1:
            break
    return fits[max(fits)]


def _is_sentence(words: list[str]) -> bool:
    return len({"the", "and", "is", "are", "was", "of", "in", "for", "with"}.intersection(map(str.lower, words))) > 1


def _without_header(path: Path, text: str, least_width: int) -> Sheet | None:
    comments = re.match(r"(?:[ \t]*(?:[#%][^\r\n]*)?(?:\r\n?|\n))*", text)[0]  # type: ignore[index]
    text = text[len(comments) :]
    has_decimal_commas = re.search(r"\d,\d+ +[^\s,]", text[:1000]) and ", " not in text[:1000]
    separator = separator_of_rows(text, least_width, unless="," if has_decimal_commas else "")
    if not separator or not lacks_header(rows := _first_rows(text, separator)):
        return None
    dialect, first_line = _dialect(text, separator, 0), len(comments.splitlines()) + 1
    every_row = _rows(path, _standard_quotes(text, separator), separator, 0)
    return numbered_sheet(every_row, _width(rows), dialect, first_line)


def separator_of_rows(text: str, least_width: int = 2, unless: str = "") -> str | None:
    """Where no header can show it, the first separator that gives the usual row enough cells."""
    candidates = (mark for mark in "\t;|, " if mark in text and mark != unless)  # a comma may be a decimal mark
    return next((mark for mark in candidates if _width(_first_rows(text, mark)) >= max(least_width, 2)), None)


def _first_rows(text: str, separator: str) -> list[list[str]]:
    return list(filter(None, islice(parse_rows(_standard_quotes(text[:_START], separator), separator), HEADER_ROWS)))


def _width(rows: list[list[str]]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0] if rows else 0


def _dialect(text: str, separator: str, first_row: int) -> Dialect:
    sample = islice(chain.from_iterable(islice(parse_rows(text[:_START], separator), first_row, None)), 2000)
    marks = decimal_marks(sample) - {separator}
    return Dialect(frozenset(marks), "," if separator == ";" else ".", True, not text.endswith(("\n", "\r")))


def _standard_quotes(text: str, separator: str) -> str:
    r"""Without spaces after a closing quote, and with "" where OpenSesame and R write \"."""
    mark = re.escape(separator)
    if separator == " ":
        text = re.sub(r"(?<! ) +(?=[\r\n]|\Z)", "", text)
    if '\\"' in text:
        try:
            deque(parse_rows(text, separator, strict=True), 0)
        except csv.Error:
            # Neither program escapes a backslash, so a cell may end in one.
            text = re.sub(rf'\\"(?!(?:{mark}|\r?\n)"(?!{mark}|\r?\n)|\s*\Z)', '""', text)
    if '" ' in text and separator != " ":
        text = re.sub(rf'(?<=[^"{mark}\n])" +(?=[{mark}\r\n]|$)', '"', text)
    return text


def _has_row_names(start: str, separator: str, header: int) -> bool:
    """Whether each row begins with a name that has no place in the header, as R's `write.table` has it.

    The other reading is that the last column lacks a name. Unless quotes or the values rule that out, this is false,
    and the rows are refused as too long.
    """
    lines = io.StringIO(start, newline="")
    deque(islice(parse_rows(lines, separator), header), 0)
    below = lines.read()
    parsed = filter(None, parse_rows(below, separator))
    names: list[str] = next(parsed, [])
    rows = list(islice(parsed, 1))
    if not rows or len(rows[0]) != len(names) + 1 or not all(names):
        return False
    rows += islice(parsed, HEADER_ROWS)
    rows = rows[:-1] if len(start) == _START and len(rows) > 1 else rows  # the last may be cut
    if any(len(row) != len(names) + 1 for row in rows):
        return False
    first, second = [row[0] for row in rows], [row[1] for row in rows]
    if len(set(first)) < len(first):
        return False
    is_counted = _rises(first)
    if re.match(rf'"[^\r\n]*"\r?\n"[^"]+"{re.escape(separator)}', below):
        return not re.search(rf"{re.escape(separator)}\r?\n", below) or any(row[-1] for row in rows)
    if separator == "," or not any(row[-1].strip() for row in rows):
        return False  # a decimal comma, or a separator that ends each row, adds a cell too
    if not (is_counted or all(map(_is_code_name, first))):
        return False
    if is_id_name(names[0]) or is_counter_name(names[0]):
        return is_counted and (_rises(second) or all(map(_is_code_name, second)))
    return len(rows) > 1


def _rises(cells: list[str]) -> bool:
    return all(map(str.isdecimal, cells)) and all(int(a) <= int(b) for a, b in pairwise(cells))


def _is_code_name(cell: str) -> bool:
    return re.fullmatch(r"[^\W\d][\w-]*\d[\w-]*", cell) is not None


def _rows(path: Path, text: str, separator: str, header: int, extra: int = 0) -> Iterator[list[str]]:
    lines = io.StringIO(text, newline="")
    yield from islice(parse_rows(lines, separator), header)
    number, width = header, 0
    spellings: dict[str, str] = {}  # cells that repeat share one string, except among a row of measurements
    try:
        # Strict, since a quote that never closes would swallow the rows below it.
        for row in parse_rows(lines, separator, strict=True):
            number += 1
            if separator == " ":
                if 0 < len(row) < width:
                    raise MindreadError(f"{path}, row {number} lacks a cell, and spaces do not show which. Write n/a.")
                width = width or len(row) + extra
            if len(spellings) > 10_000:
                spellings.clear()
            yield row if len(row) > 1000 else list(map(spellings.setdefault, row, row))
    except csv.Error as error:
        raise MindreadError(f"{path}, row {number + 1} has a stray quotation mark. Close it or remove it.") from error
