"""A table of participants, with any further tables joined to it by ID."""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mindread.files.cells import key, listed, quoted, suggestion
from mindread.files.codes import Missing
from mindread.files.reader import Source, read_table
from mindread.files.table import Table, no_such_column
from mindread.files.where import Where, parse_where
from mindread.runtime.errors import MindreadError

_ID_COLUMNS = ("participant_id", "participant", "subject_id", "sub_id", "subject", "id")


@dataclass(frozen=True)
class _Join:
    table: Table
    id_column: str
    rows_of: dict[str, list[int]]
    source: str


@dataclass(frozen=True)
class People:
    """Rows of the main table, out of `whole`. `having` finds a column in whichever table has it."""

    table: Table
    whole: Table
    id_column: str | None
    joins: tuple[_Join, ...]

    def __len__(self) -> int:
        return len(self.table)

    def ids(self) -> np.ndarray:
        """Each row's participant or, failing that, its number from 1."""
        return self.table.labels(self.id_column) if self.id_column else (self.table.row + 1).astype(str).astype(object)

    def identities(self) -> pd.DataFrame:
        """The columns that begin a table of predictions: the ID, if any, and the row of the input, from 1."""
        ids = {"participant": np.where(self.ids() == "", None, self.ids())} if self.id_column else {}  # type: ignore[call-overload]
        return pd.DataFrame(ids | {"row": self.table.row + 1})

    def names(self) -> list[str]:
        """What to call each row in a message."""
        return [name if self.id_column and name else self.table.locate(at) for at, name in enumerate(self.ids())]

    def has(self, column: str) -> bool:
        return self.table.has(column) or any(join.table.has(column) for join in self.joins)

    def having(self, column: str) -> Table:
        """The first table with this column, with one row for each of these people, in their order."""
        if self.table.has(column):
            return self.table
        for join in self.joins:
            if join.table.has(column):
                return self._aligned(join)
        columns = [name for table in (self.table, *(join.table for join in self.joins)) for name in table.columns]
        raise no_such_column(self.table.name, column, columns)

    def labels(self, column: str) -> np.ndarray:
        return self.having(column).labels(column)

    def tables(self) -> list[Table]:
        return [self.table, *map(self._aligned, self.joins)]

    def joined_from(self, source: str) -> Table | None:
        return next((self._aligned(join) for join in self.joins if Path(join.source) == Path(source)), None)

    def id_columns(self) -> list[str]:
        return [join.id_column for join in self.joins] + ([self.id_column] if self.id_column else [])

    def keep(self, mask: np.ndarray, reason: str) -> "People":
        kept = replace(self, table=self.table.keep(mask, reason))
        if not len(kept):
            raise MindreadError(f"{self.table.name}: no row is left after leaving out those with {reason}.")
        return kept

    def where(self, where: Where) -> "People":
        """The main table's conditions go first, so that they can leave out people whom a joined table lacks."""
        conditions = parse_where(where)
        people = replace(self, table=self.table.where([str(c) for c in conditions if self.table.has(c.column)]))
        for condition in (c for c in conditions if not self.table.has(c.column)):
            other = people.having(condition.column)
            people = people.keep(np.isin(other.row, other.where(str(condition)).row), f"not {condition}")
        return people

    def _aligned(self, join: _Join) -> Table:
        matches = [join.rows_of.get(key(name), []) for name in self.ids()]
        for name, rows in zip(self.names(), matches, strict=True):
            if len(rows) > 1:
                raise MindreadError(f"{join.table.name} has {len(rows)} rows for {quoted(name)}. Keep one of them.")
            if not rows:
                absent = sum(not rows for rows in matches)
                hint = suggestion(name, join.table.labels(join.id_column)) if absent == len(matches) else ""
                raise MindreadError(
                    f"{join.table.name} has no row for {quoted(name)}{f' or {absent - 1} more' * (absent > 1)}.{hint} "
                    "Write the IDs alike in both tables, or leave people out with --where."
                )
        return replace(join.table, row=join.table.row[np.concatenate(matches)])


def read_people(
    source: Source,
    columns: Sequence[str],
    participant: str | None,
    join: Sequence[Any],
    likely_id: str | None = None,
    missing: Missing = None,
) -> People:
    """`columns` are those that the user named, which may be in any of the tables."""
    named = [participant] if participant else []
    table = _read_with_any(source, [*named, *columns[:3]]) if join else read_table(source, [*columns, *named])
    id_column = table.find(participant) if participant else _id_column(table, likely_id)
    table = read_table(table, missing=missing).with_ids(id_column)
    if not join:
        return People(table, table, id_column, ())
    if id_column is None:
        raise MindreadError(f"{table.name} has no ID column to join by. Name it with --participant.")
    return People(table, table, id_column, tuple(_read_join(other, id_column, missing) for other in join))


def _read_with_any(source: Source, columns: Sequence[str]) -> Table:
    """Any one of these columns tells the reader which row is the header, but the table need not have them."""
    for column in columns:
        with suppress(MindreadError):
            return read_table(source, [column])
    return read_table(source)


def _id_column(table: Table, likely: str | None) -> str | None:
    return next((table.find(name) for name in (likely, *_ID_COLUMNS) if name and table.has(name)), None)


def _read_join(source: Any, main_id: str, missing: Missing) -> _Join:
    name = str(source) if isinstance(source, str | Path) else "the joined DataFrame"
    summaries = Path(name).expanduser() / "participants.tsv"
    table = replace(_read_with_any(summaries if summaries.is_file() else source, [main_id]), name=name)
    id_column = _id_column(table, main_id) or table.columns[0]
    if _fitted_condition(table) and len(set(table.labels(id_column))) < len(table):
        table = _side_by_side(table, id_column)
    table = read_table(table, missing=missing).with_ids(id_column)
    rows_of = defaultdict(list)
    for row, person in enumerate(table.labels(id_column)):
        if person:
            rows_of[key(person)].append(row)
    return _Join(table, id_column, dict(rows_of), name)


def _side_by_side(table: Table, id_column: str) -> Table:
    """A fit has a row for each person and condition. Give each person one row, with columns such as `mean_easy`."""
    index = pd.MultiIndex.from_arrays([table.labels(id_column), table.labels("condition")], names=[id_column, None])
    if index.has_duplicates:
        return table
    columns = [name for name in table.columns if name not in (id_column, "condition")]
    wide = pd.DataFrame({name: table.text(name) for name in columns}, index).unstack()
    wide.columns = [f"{name}_{condition}" for name, condition in wide.columns]
    wide["condition"] = index.to_frame().groupby(level=0)[1].agg(lambda names: ", ".join(sorted(names)))
    return replace(read_table(wide), name=table.name, origins=table.origins)


def _fitted_condition(table: Table) -> str | None:
    """The column that `mindread fit` took as its condition, if this table is that command's summary of each person."""
    try:
        condition = json.loads((table.origins[0].folder / "summary.json").read_bytes())["condition"]
    except (OSError, ValueError, KeyError, TypeError):
        return None
    return condition if isinstance(condition, str) and table.has("condition") else None


def refuse_informed_summaries(table: Table, label: str, labels: np.ndarray) -> None:
    """A fit by condition draws each person towards their condition's mean, so its summaries give the condition away."""
    condition = _fitted_condition(table)
    if condition is None:
        return
    conditions = table.labels("condition")
    n_conditions, n_labels, n_pairs = (len(set(v)) for v in (conditions, labels, zip(conditions, labels, strict=True)))
    nested = n_conditions > 1 and (n_pairs == n_conditions or n_pairs == n_labels <= len(labels) / 5)
    if nested or key(condition) == key(label):
        raise MindreadError(
            f"{table.name} comes from a fit whose condition, {quoted(condition)} ({listed(sorted(set(conditions)))}), "
            f"gives away {quoted(label)}. Fit again without --condition, and use those summaries."
        )
