"""The one reader of tables, for trials and participants alike."""

import glob
import os
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from mindread.files import formats
from mindread.files.cells import key, listed, number, unescape
from mindread.files.codes import Codes, Missing
from mindread.files.formats import Sheet, too_large
from mindread.files.table import FILE_NAME, Origin, Table, no_such_column
from mindread.runtime.errors import MindreadError, MindreadWarning

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = "str | os.PathLike[str] | pd.DataFrame | Sequence[str | os.PathLike[str] | Mapping[str, Any]]"


class _Part(NamedTuple):
    """The rows under one header."""

    origin: Origin
    header: list[str]
    cells: np.ndarray
    lines: Sequence[Any]


def read_table(source: "Source | Table", columns: Iterable[str] = (), missing: Missing = None) -> Table:
    """Read a file, a folder, a glob, a list of files, a DataFrame or a list of records. A `Table` is only checked.

    `columns` are those that the user named. They must be there, and they identify the header and the separator.
    `missing` gives the user's codes for missing values.
    """
    codes = Codes.of(missing)
    table = _read(source, {key(column): str(column) for column in columns if key(column) != FILE_NAME})
    return table if missing is None else replace(table, codes=codes)


def _read(source: "Source | Table", names: dict[str, str]) -> Table:
    if isinstance(source, Table):
        for column in names.values():
            source.find(column)
        return source
    if isinstance(source, str | os.PathLike):
        return _read_files(os.fspath(source), _files(Path(source).expanduser()), names)
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        return _join("the DataFrame", [_frame_part(source)], names)
    if not isinstance(source, Sequence) or not source:
        raise MindreadError(f"Cannot read a table from this {type(source).__name__}. Give a path or a DataFrame.")
    paths = [Path(item).expanduser() for item in source if isinstance(item, str | os.PathLike)]
    if len(paths) == len(source):
        return _read_files("the list of files", [file for path in paths for file in _files(path)], names)
    origin = Origin("the list of records", "table", Path(), {"."})
    return _join(origin.name, list(_parts(formats.records_sheet(origin.name, source), origin, names)), names)


def _files(path: Path) -> list[Path]:
    try:
        if path.exists() and not path.is_dir():
            return [path]
        if path.is_dir():
            found = [
                file for file in path.iterdir() if file.name.lower().removesuffix(".gz").endswith(formats.SUFFIXES)
            ]
        else:
            found = [Path(name) for name in glob.glob(str(path), recursive=True)]  # noqa: PTH207 (absolute patterns)
        found = [file for file in found if file.is_file() and not file.name.startswith((".", "~$"))]
    except (OSError, ValueError) as error:
        raise MindreadError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from error
    if not found:
        problem = "holds no table" if path.is_dir() else "matches no file" if "*" in str(path) else "does not exist"
        raise MindreadError(f"{path} {problem}. Give a CSV, TSV, xlsx or JSON file, or a folder of them.")
    return sorted(found)


def _read_files(name: str, files: list[Path], names: dict[str, str]) -> Table:
    parts: list[_Part] = []
    seen: dict[str, Path] = {}
    contents: dict[int, Path] = {}
    strangers, size = [], 0
    root = Path(os.path.commonpath([file.absolute().parent for file in files]))
    for file in files:
        sheet = formats.read_sheet(file, set(names))
        stem = re.sub(r"(?i)(\.\w+)?(\.gz)?$", "", file.absolute().relative_to(root).as_posix(), count=1)
        origin = Origin(str(file), stem, file.absolute().parent, sheet.decimal_marks)
        try:
            found = list(_parts(sheet, origin, names))
        except _NoWantedColumn:
            if len(files) == 1 or (file == files[-1] and not parts):
                raise
            strangers.append(file.name)
            continue
        if key(stem) in seen:
            raise MindreadError(f"{seen[key(stem)]} and {file} have one name. Choose one kind, with a glob like *.csv.")
        seen[key(stem)] = file
        if len(files) > 1 and found[0].lines:
            twin = contents.setdefault(hash(tuple(found[0].cells.flat)), file)
            if twin != file:
                warnings.warn(f"{file} has the same rows as {twin}. Remove it if it is a copy.", MindreadWarning, 3)
        parts += found
        size += sum(part.cells.size for part in found)
        if size > formats.MAX_CELLS:
            raise too_large(name, "cells", formats.MAX_CELLS)
    if strangers:
        message = f"{name}: these files have none of the named columns, and were not read: {listed(strangers)}."
        warnings.warn(message, MindreadWarning, stacklevel=3)
    return _join(name, parts, names)


class _NoWantedColumn(MindreadError):
    """The file is about something else, as the notes in a folder of data are."""

    def __reduce__(self) -> tuple:
        return MindreadError, self.args


def _parts(sheet: Sheet, origin: Origin, names: dict[str, str]) -> Iterator[_Part]:
    """Split the rows at each header, since files that were pasted together repeat it, perhaps in another order."""
    rows = enumerate(sheet.rows, sheet.first_line)
    above = [row for _, (_, row) in zip(range(sheet.header + 1), rows, strict=False)]
    header = list(above.pop()) if above else []
    if len(header) > formats.MAX_COLUMNS:
        raise too_large(origin.name, "columns", formats.MAX_COLUMNS)
    known = set(map(key, header)) - {""}
    for column in sorted(names.keys() - known, key=list(names).index):
        error = no_such_column(origin.name, names[column], [name.strip() for name in header])
        raise error if known & names.keys() else _NoWantedColumn(*error.args)
    if sum(len(row) >= len(known) and _mostly_numbers(row) for row in above) > 2:
        raise MindreadError(
            f"{origin.name} has rows of data above its header, which is row {len(above) + 1}. "
            "Give them a header with the same columns, or remove them."
        )
    titles = {"".join(row) for row in above}
    # A cheap sign of a header, so that few rows need a closer look.
    hints = [max(re.findall("[a-z0-9]*", name), key=len) for name in names or sorted(known)[:3]]
    longest = max(hints, key=len, default="")
    flat: list[str] = []
    lines: list[int] = []
    width = len(header)
    for line, row in rows:
        joined = "".join(row)
        if not joined.strip() or (titles and joined in titles and names):
            continue
        if longest in (lowered := joined.lower()) and all(hint in lowered for hint in hints):
            keys = set(map(key, row)) - {""}
            if names.keys() <= keys and (2 * len(keys & known) > len(keys) or len(names) > 2):
                yield _Part(origin, header, np.array(flat, object).reshape(len(lines), width), lines)
                header, width, flat, lines = list(row), len(row), [], []
                continue
        if len(row) != width:
            if "".join(row[width:]).strip():
                raise MindreadError(
                    f"{origin.name}, row {line} has {len(row)} cells, but the header has {width}. "
                    "Name every column, and put quotes around a cell that holds the separator."
                )
            row = [*row[:width], *[""] * (width - len(row))]
        flat += row
        lines.append(line)
        if len(flat) > formats.MAX_CELLS or len(lines) > formats.MAX_ROWS:
            break  # for `_join` to refuse
    yield _Part(origin, header, np.array(flat, object).reshape(len(lines), width), lines)


def _mostly_numbers(row: Sequence[str]) -> bool:
    filled = [cell for cell in row if cell.strip()]
    return sum(number(cell) is not None for cell in filled) >= max(2, len(filled) / 3)


def _frame_part(frame: Any) -> _Part:
    if frame.size > formats.MAX_CELLS:
        raise too_large("The DataFrame", "cells", formats.MAX_CELLS)
    lines = frame.index.to_flat_index().to_numpy()
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(named) if named else frame
    cells = np.where(frame.isna(), "", frame.astype(object).to_numpy())
    return _Part(Origin("the DataFrame", "table", Path(), {"."}), list(map(str, frame.columns)), cells, lines)


def _join(name: str, parts: list[_Part], names: dict[str, str]) -> Table:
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
        raise MindreadError(f"{name} has no rows of data. Check that it is the right file, and was saved whole.")
    for what, size, limit in (("rows", n_rows, formats.MAX_ROWS), ("cells", n_rows * len(columns), formats.MAX_CELLS)):
        if size > limit:
            raise too_large(name, what, limit)
    cells = parts[0].cells
    if len(parts) > 1:
        cells = np.full((n_rows, len(columns)), "", object)
        for part, target, end in zip(parts, targets, np.cumsum(counts), strict=True):
            cells[end - len(part.lines) : end, target] = part.cells
    repeats = len(parts) - len({part.origin.name for part in parts})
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
    )
