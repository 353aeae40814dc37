"""Several files as one table, without the notes, codebooks and drop-outs that lie among them."""

import glob
import os
import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

from mindread.files import formats
from mindread.files.cells import NO_VALUE, is_missing, key, listed, number, suggestion
from mindread.files.parts import LacksColumns, Part, split_parts, stack
from mindread.files.sheet import NotATable, check_size
from mindread.files.table import Origin, Table
from mindread.runtime.errors import MindreadError, MindreadWarning

_DOCUMENT = re.compile(
    r"(?i)(read_?me|notes?|licen[cs]e|change(s|log))\.(txt|md)|(code_?book|data[ _-]?dictionary)\..*"
)


def find_files(path: Path) -> list[Path]:
    """The file at this path, the tables in this folder, or what this glob matches."""
    try:
        if (path.exists() and not path.is_dir()) or formats.split_title(path)[1]:
            return [path]
        matches = path.iterdir() if path.is_dir() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207 (absolute patterns)
        found = sorted(file for file in matches if file.is_file() and not file.name.startswith((".", "~$")))
        found = _tables_among(path, found) if path.is_dir() else found
    except (OSError, ValueError) as error:
        raise MindreadError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from error
    if not found:
        problem = "holds no table" if path.is_dir() else "matches no file" if "*" in str(path) else "does not exist"
        raise MindreadError(f"{path} {problem}. Give a CSV, TSV, xlsx or JSON file, or a folder of them.")
    return found


def _tables_among(folder: Path, files: list[Path]) -> list[Path]:
    plain = [file for file in files if formats.has_suffix(file, formats.SUFFIXES)]
    binary = [file for file in files if formats.has_suffix(file, formats.BINARY_SUFFIXES)]
    if all(_DOCUMENT.fullmatch(file.name) for file in plain):
        return sorted(plain + binary)
    exported = {_stem(file.name) for file in plain}
    if unread := [file.name for file in binary if _stem(file.name) not in exported]:
        message = f"{folder}: only the text files and workbooks were read, not {listed(unread)}. A glob reads any kind."
        warnings.warn(message, MindreadWarning, stacklevel=2)
    return plain


def _stem(name: str) -> str:
    return re.sub(r"(?i)(\.\w+)?(\.gz)?$", "", name, count=1)


def read_files(name: str, files: list[Path], names: dict[str, str], essential: set[str]) -> Table:
    """Stack the files. Those that lack columns are skipped if they cannot hold data for the `essential` ones."""
    parts: list[Part] = []
    seen: dict[str, str] = {}
    contents: dict[int, str] = {}
    lacking: dict[str, MindreadError] = {}
    size, root = 0, Path(os.path.commonpath([file.absolute().parent for file in files]))
    for file in files:
        stem = _stem(formats.split_title(file)[0].absolute().relative_to(root).as_posix())
        stem += f"#{title}" if (title := formats.split_title(file)[1]) else ""
        try:
            if len(files) > 1 and _DOCUMENT.fullmatch(file.name):
                raise NotATable(f"{name} holds only notes. Give a CSV, TSV, xlsx or JSON file, or a folder of them.")
            sheets = formats.read_sheets(file, set(names))
        except NotATable as error:
            if len(files) == 1:
                raise
            lacking[str(file)] = error
            continue
        for sheet in sheets:
            origin = Origin(str(file), stem, file.absolute().parent, sheet.dialect)
            if sheet.run:
                origin = origin._replace(name=f"{file}, run {sheet.run}", stem=f"{stem}#{sheet.run}")
            try:
                found = _as_runs(list(split_parts(sheet, origin, names)))
            except LacksColumns as error:
                lacking[origin.name] = error
                continue
            if key(origin.stem) in seen:
                raise MindreadError(
                    f"{seen[key(origin.stem)]} and {file} have one name. Choose one kind, with a glob like *.csv."
                )
            seen[key(origin.stem)] = origin.name
            if len(files) * len(sheets) > 1 and len(found[0].lines):
                twin = contents.setdefault(hash(tuple(found[0].cells.flat)), origin.name)
                if twin != origin.name:
                    message = f"{origin.name} has the same rows as {twin}. Remove it if it is a copy."
                    warnings.warn(message, MindreadWarning, stacklevel=3)
            parts += found
            size += sum(part.cells.size for part in found)
            check_size(name, cells=size)
    if not parts:
        raise max(lacking.values(), key=lambda error: len(names.keys() & set(map(key, getattr(error, "header", ())))))
    table = stack(name, parts, names)
    if not lacking:
        return table
    n_rows = sum(_skipped_rows(error, table, set(names), essential) for error in lacking.values())
    skipped = listed(os.path.relpath(each, root) for each in lacking)
    warnings.warn(f"{name}: these lack the named columns, and were not read: {skipped}.", MindreadWarning, stacklevel=3)
    reason = {"a file without the named columns": n_rows} if n_rows else {}
    return replace(table, left_out=table.left_out | reason)


def _as_runs(parts: list[Part]) -> list[Part]:
    """jsPsych writes a header for each run, so in JATOS's export of its CSV each header begins another person."""
    if len(parts) == 1 or not all("trial_index" in part.header for part in parts):
        return parts
    return [
        part._replace(origin=part.origin._replace(stem=f"{part.origin.stem}#{run}"))
        for run, part in enumerate(parts, 1)
    ]


def _skipped_rows(error: MindreadError, table: Table, wanted: set[str], essential: set[str]) -> int:
    """How many rows to count for a file that lacks columns. If it seems to hold data all the same, that is an error."""
    if not isinstance(error, LacksColumns):
        return 0
    keys = list(map(key, error.header))
    if not wanted.intersection(keys):
        return 0
    try:
        rows = [row for row in error.rows if "".join(row).strip()]
    except MindreadError:  # prose does not parse as rows, but neither does damaged data
        if set(keys) <= {*map(key, table.columns), ""} or len(essential.intersection(keys)) > 1:
            raise
        return 0
    holds_data = any(
        _is_like([row[at] for row in rows if at < len(row)], table.raw(name))
        for at, name in enumerate(keys)
        if name in essential
    )
    usual_rows = median(count for count in table.rows_by_origin() if count)
    stopped_early = all(map(table.has, filter(None, keys))) and len(rows) <= usual_rows / 2
    new_names = [name for name in keys if name and not table.has(name)]
    is_misspelt = len(rows) > 0 and any(suggestion(name, new_names) for name in essential.difference(keys))
    if is_misspelt or (holds_data and (essential <= set(keys) or not stopped_early)):
        raise error
    return len(rows)


def _is_like(cells: Sequence[str], others: Iterable[object]) -> bool:
    """Whether these cells could be of the same column as the others."""
    ours, theirs = ({key(it) for it in set(each) if not is_missing(str(it), NO_VALUE)} for each in (cells, others))
    are_numbers = (2 * sum(number(cell) is not None for cell in each) > len(each) for each in (ours, theirs))
    return bool(ours & theirs) or all(are_numbers)
