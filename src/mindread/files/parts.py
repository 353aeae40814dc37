"""From the rows of sheets to one table: split at each header, check the rows' lengths, and stack by name."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from mindread.files import sheet as limits
from mindread.files.cells import key, number, unescape
from mindread.files.sheet import NotATable, Sheet, check_size, lacks_header
from mindread.files.short_rows import doubtful_rows
from mindread.files.table import NoSuchColumn, Origin, Table, no_such_column
from mindread.runtime.errors import MindreadError


class Part(NamedTuple):
    """The rows under one header."""

    origin: Origin
    header: list[str]
    cells: np.ndarray
    lines: Sequence[Any]
    damaged: Sequence[int] = ()
    """The rows that have lost a cell. They keep their places, and are blank."""


class LacksColumns(NoSuchColumn):
    """Holds the header that was found and the rows below it, for a folder's reader to judge what the file is."""

    header: list[str]
    rows: Iterator[Sequence[str]]


def split_parts(sheet: Sheet, origin: Origin, names: dict[str, str]) -> Iterator[Part]:
    """Split the rows at each header, since files that were pasted together repeat it, perhaps in another order."""
    rows = enumerate(sheet.rows, sheet.first_line)
    above = [row for _, (_, row) in zip(range(sheet.header + 1), rows, strict=False)]
    header = list(above.pop()) if above else []
    check_size(origin.name, columns=len(header))
    known = set(map(key, header)) - {""}
    for column in sorted(names.keys() - known, key=list(names).index):
        raise _lacks(origin, names[column], header, (row for _, row in rows))
    if sum(len(row) >= len(known) and _mostly_numbers(row) for row in above) > 2:
        raise MindreadError(
            f"{origin.name} has rows of data above its header, which is row {len(above) + 1}. "
            "Give them a header with the same columns, or remove them."
        )
    titles = {"".join(row) for row in above}
    # A cheap sign of a header, so that few rows need a closer look.
    hints = [max(re.findall("[a-z0-9]*", name), key=len) for name in names or sorted(known)[:3]]
    longest = max(hints, key=len, default="")
    may_repeat = sheet.first_line + sheet.header > 0 and not limits.by_number(set(names))
    flat: list[str] = []
    lines: list[int] = []
    lengths: dict[int, int] = {}  # of the rows that are not as long as their header
    width, most_cells = len(header), min(limits.MAX_CELLS, limits.MAX_ROWS * len(header))

    def part() -> Part:
        cells, damaged = np.array(flat, object).reshape(len(lines), width), []
        if origin.dialect.is_delimited and lines:
            each = np.full(len(lines), width)
            each[list(lengths)] = list(lengths.values())
            damaged = doubtful_rows(origin, header, cells, each, lines, set(names))
            cells[damaged] = ""
        return Part(origin, header, cells, lines, damaged)

    for line, row in rows:
        joined = "".join(row)
        if not joined.strip() or (titles and joined in titles and names):
            continue
        if may_repeat and longest in (lowered := joined.lower()) and all(hint in lowered for hint in hints):
            keys = set(map(key, row)) - {""}
            if names.keys() <= keys and (2 * len(keys & known) > len(keys) or len(names) > 2):
                yield part()
                is_unnamed = header[:1] == [""] and list(row) == header[1:]  # as R writes it
                header = header if is_unnamed else list(row)
                width, flat, lines, lengths = len(header), [], [], {}
                continue
        if len(row) != width:
            lengths[len(lines)] = len(row)
            if "".join(row[width:]).strip():
                raise MindreadError(
                    f"{origin.name}, row {line} has {len(row)} cells, but the header has {width}. "
                    "Name every column, and put quotes around a cell that holds the separator."
                )
            row = [*row[:width], *[""] * (width - len(row))]
        flat += row
        lines.append(line)
        if len(flat) > most_cells:
            check_size(origin.name, rows=len(lines), cells=len(flat))
    yield part()


def _lacks(origin: Origin, column: str, header: list[str], rows: Iterator[Sequence[str]]) -> LacksColumns:
    message = origin.cannot_hold([column]) or str(no_such_column(origin.name, column, [it.strip() for it in header]))
    if not column.isdecimal() and any(number(cell) is not None for cell in header) and lacks_header([header]):
        message += " If it has no header, give the columns by number, from 1."
    error = LacksColumns(message)
    error.header, error.rows = header, rows
    return error


def _mostly_numbers(row: Sequence[str]) -> bool:
    filled = [cell for cell in row if cell.strip()]
    return sum(number(cell) is not None for cell in filled) >= max(2, len(filled) / 3)


def stack(name: str, parts: list[Part], names: dict[str, str]) -> Table:
    """Stack the parts, matching their columns by name."""
    slots: dict[tuple[str, str, int], int] = {}
    columns: list[str] = []
    positions: dict[str, list[int]] = {}
    targets = []
    for part in parts:
        spellings = [unescape(column.strip()) for column in part.header]
        keys = list(map(key, spellings))
        sharing, met = Counter(keys), Counter[str]()
        target = []
        for spelling, column in zip(spellings, keys, strict=True):
            slot = (column, spelling, met[spelling]) if sharing[column] > 1 else (column, "", 0)
            met[spelling] += 1
            if slot not in slots:
                slots[slot] = len(columns)
                positions.setdefault(column, []).append(len(columns))
                columns.append(spelling)
            target.append(slots[slot])
        targets.append(target)
    for column in names:
        if column not in positions:
            raise no_such_column(name, names[column], columns)
    counts = [len(part.lines) for part in parts]
    n_rows = sum(counts)
    if not n_rows:
        raise NotATable(f"{name} has no rows of data. Check that it is the right file, and was saved whole.")
    check_size(name, rows=n_rows, cells=n_rows * len(columns))
    cells = parts[0].cells
    if len(parts) > 1:
        cells = np.full((n_rows, len(columns)), "", object)
        for part, target, end in zip(parts, targets, np.cumsum(counts), strict=True):
            cells[end - len(part.lines) : end, target] = part.cells
    repeats = len(parts) - len({part.origin.name for part in parts})
    starts = np.cumsum(counts) - counts
    return Table(
        name,
        tuple(columns),
        np.arange(n_rows),
        tuple(part.origin for part in parts),
        cells,
        np.repeat(np.arange(len(parts)), counts),
        np.concatenate([np.asarray(part.lines) for part in parts if len(part.lines)]),
        positions,
        {"a repeated header": repeats} if repeats else {},
        _damaged=tuple(int(start + row) for part, start in zip(parts, starts, strict=True) for row in part.damaged),
    )
