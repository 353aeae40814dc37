"""Further tables, matched to a main one by ID and never by order."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from mindread.files import formats
from mindread.files.cells import escape, is_missing, key, listed, number, quoted
from mindread.files.ids import WORD_RANK, id_rank, is_counter_name, is_id_name, is_session_name, loosely
from mindread.files.reader import read_table
from mindread.files.sheet import NotATable
from mindread.files.table import NoSuchColumn, Origin, Table, no_such_column
from mindread.files.typed import sheet_titles
from mindread.files.where import Where, parse_where
from mindread.runtime.errors import MindreadError

_NO_ROW = -1
_FREESURFER = re.compile(r"[lr]h\.\w+|measure:")


@dataclass(frozen=True)
class Join:
    table: Table
    source: str
    keys: tuple[tuple[str, str], ...]
    """The columns that must agree, in the main table and in this one: the IDs, and perhaps the sessions."""
    row_of: np.ndarray
    """For each row that was read of the main table, its row here. Below 0, it is minus the number of rows, or -1."""

    @classmethod
    def of(cls, table: Table, source: str, main: Table, id_column: str) -> "Join":
        keys = [_id_columns(table, main, id_column)]
        table = read_table(table, missing=main.codes).with_ids(keys[0][1])
        ids = list(filter(None, table.labels(keys[0][1])))
        if len(set(ids)) < len(ids):
            keys += [(main.find(name), name) for name in table.columns if is_session_name(name) and main.has(name)][:1]
        rows: dict[tuple[str, ...], list[int]] = {}
        for row, identity in enumerate(_identities(table, [theirs for _, theirs in keys])):
            if identity[0]:
                rows.setdefault(identity, []).append(row)
        found = {identity: each[0] if len(each) == 1 else -len(each) for identity, each in rows.items()}
        row_of = [found.get(identity, _NO_ROW) for identity in _identities(main, [ours for ours, _ in keys])]
        return cls(table, source, tuple(keys), np.array(row_of))

    @property
    def id_column(self) -> str:
        return self.keys[0][1]

    def matched(self, main: Table) -> np.ndarray:
        """Which rows have one here. It is an error if the others show that the IDs are written in two ways."""
        is_matched = self.row_of[main.row] != _NO_ROW
        ids = main.labels(self.keys[0][0])
        present, theirs = set(ids[is_matched]), set(self.table.labels(self.id_column)) - {""}
        absent = [name for name in dict.fromkeys(ids) if name and name not in present]
        used = set(map(key, ids))
        unused = {loosely(name): name for name in theirs if key(name) not in used}
        for name in absent:
            if loosely(name) in unused:
                raise self._no_row([name], f" It has {quoted(unused[loosely(name)])}.")
        is_subsample = len(present) >= max(20, 0.9 * len(theirs))
        if len(absent) > len(present) and not is_subsample:
            raise self._no_row(absent, f" Its IDs are like {listed(sorted(theirs)[:2])}.")
        return is_matched

    def aligned(self, main: Table) -> Table:
        """This table, with one row for each of the main table's, in its order."""
        rows = self.row_of[main.row]
        for at in np.flatnonzero(rows < 0)[:1]:
            name = main.labels(self.keys[0][0])[at] or main.locate(at)
            if rows[at] == _NO_ROW:
                raise self._no_row([name], "")
            raise MindreadError(f"{self.table.name} has {-rows[at]} rows for {quoted(name)}. Keep one of them.")
        return replace(self.table, row=self.table.row[rows])

    def records(self, columns: Sequence[str]) -> list[dict[str, str]]:
        """The keys and those of these columns that are here, as JSON values that join in the same way."""
        names = dict(self.keys) | {name: name for name in columns if self.table.has(name)}
        rows = zip(*(self.table.text(theirs) for theirs in names.values()), strict=True)
        return [dict(zip(names, map(escape, row), strict=True)) for row in rows]

    def _no_row(self, names: Sequence[str], hint: str) -> MindreadError:
        others = f" or {len(names) - 1:,} more" if len(names) > 1 else ""
        return MindreadError(
            f"{self.table.name} has no row for {quoted(names[0])}{others} in its column {quoted(self.id_column)}."
            f"{hint} Write the IDs alike in both tables, or leave people out with --where."
        )


@dataclass(frozen=True)
class Joined:
    """Rows of the main table, out of `whole`. `having` finds a column in whichever table has it."""

    table: Table
    whole: Table
    id_column: str | None
    joins: tuple[Join, ...]
    _aligned: dict[int, Table] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __len__(self) -> int:
        return len(self.table)

    def has(self, column: str) -> bool:
        return self.table.has(column) or any(join.table.has(column) for join in self.joins)

    def having(self, column: str) -> Table:
        """The first table with this column, with one row for each of these rows, in their order."""
        if self.table.has(column):
            return self.table
        for at, join in enumerate(self.joins):
            if join.table.has(column):
                if at not in self._aligned:
                    self._aligned[at] = join.aligned(self.table)
                return self._aligned[at]
        columns = [name for table in (self.table, *(join.table for join in self.joins)) for name in table.columns]
        raise no_such_column(self.table.name, column, columns)

    def labels(self, column: str) -> np.ndarray:
        return self.having(column).labels(column)

    def tables(self) -> list[Table]:
        return [self.table, *(join.aligned(self.table) for join in self.joins)]

    def keep(self, mask: np.ndarray, reason: str) -> Self:
        return replace(self, table=self.table.keep(mask, reason))

    def where(self, where: Where) -> Self:
        """The rows that meet every condition, and that have a row in each joined table."""
        conditions = parse_where(where)
        kept = replace(self, table=self.table.where([str(c) for c in conditions if self.table.has(c.column)]))
        for join in self.joins:
            kept = kept.keep(join.matched(kept.table), f"no row in {join.table.name}")
        for condition in (c for c in conditions if not self.table.has(c.column)):
            other = kept.having(condition.column)
            kept = kept.keep(np.isin(other.row, other.where(str(condition)).row), condition.failure)
        return kept


def find_id_column(table: Table) -> str | None:
    """The column whose name best says that it identifies people.

    If it differs in every row while another such column repeats, it numbers the scans, and the other is the person.
    """
    ranks = {name: rank for name in table.columns if (rank := id_rank(name)) is not None}
    found: dict[str, tuple[int, int]] = {}
    for name in sorted(ranks, key=ranks.__getitem__):
        labels = list(filter(None, table.with_ids(name).labels(name)))
        n_people = len(set(labels))
        if n_people and (ranks[name] != WORD_RANK or n_people >= min(max(5, len(table) / 500), len(table))):
            found[name] = n_people, len(labels)
    first = next(iter(found), None)
    if first is None or found[first][0] < found[first][1]:
        return first
    repeating = (
        name
        for name, (n_people, n_rows) in found.items()
        if key(name) != "id" and max(2, n_rows / 20) < n_people < n_rows == found[first][1]
    )
    return next(repeating, first)


def read_with_any(source: Any, columns: Sequence[str]) -> Table:
    """Any one of these columns tells the reader which row is the header, but the table need not have them."""
    failures = []
    for column in columns:
        try:
            return read_table(source, [column])
        except (NoSuchColumn, NotATable):
            continue
        except MindreadError as error:  # the next column may tell two sheets apart
            failures.append(error)
    if failures:
        raise failures[0]
    return read_table(source)


def source_name(source: Any) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "the joined table"


def read_to_join(source: Any, main: Table, id_column: str, columns: Sequence[str]) -> Table:
    """Read a table that may have some of these columns. A workbook's sheets are set side by side."""
    hints = [id_column, *[name for name in columns if not main.has(name)][:3]]
    path = Path(source_name(source)).expanduser()
    titles = []
    if path.is_file() and formats.has_suffix(path, formats.WORKBOOKS):
        titles = sheet_titles(path, formats.read_bytes(path))
    if len(titles) < 2:
        return replace(read_with_any(source, hints), name=source_name(source))
    sheets: dict[str, Join] = {}
    for title in titles:
        try:
            table = replace(read_with_any(f"{path}#{title}", hints), name=f"{source}#{title}")
            join = Join.of(table, table.name, main, id_column)
        except NotATable:
            continue
        if (join.row_of != _NO_ROW).any() or is_id_name(join.id_column):  # not notes or a codebook
            sheets[title] = join
    if not sheets:
        raise MindreadError(
            f"{source} has no sheet with these IDs: {listed(titles)}. Name their column {quoted(id_column)}."
        )
    first, *others = sheets.values()
    return _side_by_side(source_name(source), sheets, main) if others else replace(first.table, name=str(source))


def _side_by_side(name: str, sheets: dict[str, Join], main: Table) -> Table:
    choose = f'Choose one, like "{name}#{next(iter(sheets))}", or give each to --join.'
    keys = {tuple(ours for ours, _ in join.keys) for join in sheets.values()}
    if len(keys) > 1:
        raise MindreadError(f"{name} identifies its rows in different ways on the sheets {listed(sheets)}. {choose}")
    key_names = keys.pop()
    people: dict[tuple[str, ...], dict[str, Any]] = {}
    owners: dict[str, str] = {}
    for title, join in sheets.items():
        theirs = [column for _, column in join.keys]
        join.aligned(main.keep(join.row_of != _NO_ROW, ""))  # nobody has two rows
        join.matched(main)
        columns = [column for column in dict.fromkeys(join.table.columns) if column and column not in theirs]
        cells = zip(*map(join.table.raw, [*theirs, *columns]), strict=True)
        for identity, row in zip(_identities(join.table, theirs), cells, strict=True):
            person = people.setdefault(identity, dict(zip(key_names, row, strict=False)))
            for column, cell in zip(columns, row[len(theirs) :], strict=True):
                if identity[0] and key(person.setdefault(column, cell)) != key(cell):
                    both = listed(dict.fromkeys([owners.get(column, title), title]))
                    raise MindreadError(
                        f"{name} has different values of {quoted(column)} on the sheets {both}. {choose}"
                    )
        owners = dict.fromkeys(columns, title) | owners
    table = read_table(list(people.values()))
    ids = table.text(key_names[0])  # no one row of the workbook holds a person, so a message names them
    return replace(table, name=name, origins=(Origin(name, folder=Path(name).absolute().parent),), _line=ids)


def _identities(table: Table, columns: Sequence[str]) -> list[tuple[str, ...]]:
    keys = [table.convert(name, lambda text: "" if is_missing(text) else key(text)) for name in columns]
    return list(zip(*keys, strict=True))


def _id_columns(table: Table, main: Table, id_column: str) -> tuple[str, str]:
    """The columns to match, in the main table and in this one. A name that both have comes before any other."""
    if key(id_column) in map(key, table.columns):
        return id_column, table.find(id_column)
    own = find_id_column(table)
    shared = [name for name in table.columns if is_id_name(name) and main.has(name)]
    for name in sorted(shared, key=lambda name: (name != own, id_rank(name))):
        if name == own or (key(name) != "id" and id_rank(name) != WORD_RANK):
            return main.find(name), name
    own = own if own is not None else _first_column(table, id_column)
    theirs = set(_identities(table, [own]))
    ours = [id_column, *filter(is_id_name, main.columns)]
    return next((name for name in ours if theirs.intersection(_identities(main, [name]))), id_column), own


def _first_column(table: Table, id_column: str) -> str:
    """IDs under any other name come first. Row numbers may come before them, and would match the wrong people."""
    for at, name in enumerate(table.columns[:2]):
        values = [number(label) for label in table.labels(name) if label]
        numbers = sorted(value for value in values if value is not None)
        if len(numbers) < len(values) or _FREESURFER.match(key(name)):
            return name
        is_counter = numbers[-1:] <= [10 * len(table)] if is_counter_name(name) else _counts(values)
        if at == 0 and not is_counter:
            return name
    raise NotATable(
        f"{table.name} has no column named like an ID, and its first, {quoted(table.columns[0])}, may only number the "
        f"rows. Name the column of IDs {quoted(id_column)}."
    )


def _counts(values: list[float | None]) -> bool:
    return values in (list(range(len(values))), list(range(1, len(values) + 1)))
