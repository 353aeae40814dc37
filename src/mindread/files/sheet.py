"""What every format is read into: rows of text, with the position of their header."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from mindread.files.cells import NO_VALUE, is_missing, key, listed, number
from mindread.runtime.errors import MindreadError

MAX_BYTES = 500 * 10**6
MAX_CELLS = 50 * 10**6
MAX_ROWS = 5 * 10**6
MAX_COLUMNS = 10**6
HEADER_ROWS = 200
"""How far down a header is looked for."""


class Dialect(NamedTuple):
    """How a file writes its cells. The defaults suit a format that stores numbers as numbers."""

    decimal_marks: frozenset[str] = frozenset(".")
    """Those that the file shows beyond doubt."""
    usual_mark: str = "."
    """The one that goes with its separator."""
    is_delimited: bool = False
    """If so, a lost cell shifts the rest of its row."""
    ends_mid_line: bool = False
    is_unicode: bool = True
    value_codes: Mapping[str, Mapping[str, str]] | None = None
    """By column, the number that SPSS or Stata stores for each label."""


class Sheet(NamedTuple):
    rows: Iterable[Sequence[str]]
    """Every row as text, with any that stand above the header."""
    header: int = 0
    """The position of the header, or of the best guess if no row has all the wanted columns."""
    dialect: Dialect = Dialect()
    first_line: int = 1
    run: int | None = None
    """Its number, in a file that holds several people's runs."""


class NotATable(MindreadError):
    """The file is about something else, as the notes in a folder of data are."""

    def __reduce__(self) -> tuple:
        return MindreadError, self.args


def check_size(name: object, **sizes: int) -> None:
    """Refuse more `bytes`, `cells`, `rows` or `columns` than the limits allow."""
    limits = {"bytes": MAX_BYTES, "rows": MAX_ROWS, "columns": MAX_COLUMNS, "cells": MAX_CELLS}
    for what, size in sizes.items():
        if size > limits[what]:
            raise MindreadError(
                f"{name} is past the limit of {limits[what]:,} {what}. Keep only the rows and columns that you need."
            )


def text_of(value: object) -> str:
    if value is None or value is np.ma.masked:
        return ""
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def find_header(rows: Iterable[Sequence[str]], wanted: set[str]) -> tuple[tuple[int, int], int]:
    """The first row with all the wanted columns, or else the likeliest: how well it fits, and its position."""
    if by_number(wanted):  # any row of data may hold 1 and 2
        rows = list(islice(rows, HEADER_ROWS))
        (_, width), position = find_header(rows, set())
        return (len(wanted.intersection(map(key, rows[position]))) if rows else 0, width), position
    best = (0, 0), 0
    above: list[str] = []
    for position, row in enumerate(islice(rows, HEADER_ROWS)):
        names = {key(cell) for cell in set(row) if len(cell) < 1000} - {""}
        filled = [cell for cell in row if cell.strip()]
        has_index = bool(filled) and not row[0].strip()  # pandas and R leave their row names unnamed
        fit = len(wanted & names), len(filled) + has_index
        if wanted and wanted <= names:
            return fit, position
        if fit > best[0]:
            is_below_header = fit[0] == 0 and len(filled) - 1 == len(above) > 1 and number(filled[0]) is not None
            best = fit, position - 1 if is_below_header and best[1] == position - 1 else position
        above = filled
    return best


def by_number(wanted: set[str]) -> bool:
    """Whether the user gave the columns by position, from 1, as for a file with no header."""
    return bool(wanted) and all(name.isdecimal() and name[0] != "0" for name in wanted)


def lacks_header(rows: Sequence[Sequence[str]]) -> bool:
    """Whether these first rows are all data: the first neither numbers the columns, nor has a word above numbers."""
    first, *others = [[cell.strip() for cell in row] for row in rows if "".join(row).strip()] or [[]]
    filled = list(filter(None, first))
    counted = [str(at) for at in range(len(filled) + 1)]
    if (len(filled) > 2 and filled == counted[:-1]) or (len(filled) > 3 and filled == counted[1:]):
        return False
    for at, cell in enumerate(first):
        below = [row[at] for row in others if at < len(row) and row[at]]
        is_word = cell[:1].isalpha() and not is_missing(cell, NO_VALUE)
        if is_word and below and all(number(each) is not None for each in below):
            return False
    return bool(first)


def numbered_sheet(rows: Iterable[Sequence[str]], width: int, dialect: Dialect, first_line: int = 1) -> Sheet:
    return Sheet(chain([[str(at + 1) for at in range(width)]], rows), 0, dialect, first_line - 1)


def grid_sheet(rows: list[list[str]], wanted: set[str]) -> Sheet:
    """Cells that keep their places, as a workbook's do, so that a note beside the table shifts nothing."""
    width = max(map(len, rows), default=0)
    if by_number(wanted) and lacks_header(rows[:HEADER_ROWS]):
        return numbered_sheet(rows, width, Dialect())
    _, header = find_header(rows, wanted)
    if rows:
        rows[header] += [""] * (width - len(rows[header]))
    return Sheet(rows, header)


def records_sheet(name: object, records: Sequence[Any]) -> Sheet:
    for row, record in enumerate(records, 1):
        if not isinstance(record, Mapping):
            raise NotATable(f'{name}, row {row} is not a record. Give a list like [{{"left": 1, "key": "f"}}].')
    columns = list(dict.fromkeys(chain.from_iterable(records)))
    check_size(name, cells=len(columns) * len(records))
    rows = ([text_of(record.get(column)) for column in columns] for record in records)
    return Sheet(chain([list(map(str, columns))], rows), first_line=0)


def columns_sheet(name: object, columns: Mapping[Any, Any]) -> Sheet:
    """From a list of cells for each column."""
    lengths = {len(cells): column for column, cells in columns.items()}
    if len(lengths) > 1:
        counts = " and ".join(f"{length:,}" for length in lengths)
        raise MindreadError(f"{name}: {listed(lengths.values())} have {counts} values. Give each one for every row.")
    check_size(name, rows=max(lengths, default=0), cells=len(columns) * max(lengths, default=0))
    rows = (list(map(text_of, row)) for row in zip(*columns.values(), strict=True))
    return Sheet(chain([list(map(str, columns))], rows), first_line=0)


def choose(name: object, what: str, fits: Mapping[str, tuple[int, int]], wanted: set[str], title: str | None) -> str:
    """The one sheet or variable that has the wanted columns, given how many of them each has, and its width."""
    if title is not None:
        if (chosen := next((each for each in fits if key(each) == key(title)), None)) is None:
            raise MindreadError(f'{name} has no "{title}" among its {what}, which are {listed(fits)}.')
        return chosen
    whole = [each for each, (found, width) in fits.items() if found == len(wanted) and width > (0 if wanted else 1)]
    if len(whole) > 1:
        raise MindreadError(f'{name} has such a table in {what} {listed(whole)}. Choose one, like "{name}#{whole[0]}".')
    return max(fits, key=fits.__getitem__)
