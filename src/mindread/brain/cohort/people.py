"""A table of participants, with any further tables joined to it by ID."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from mindread.brain.cohort.summaries import side_by_side
from mindread.files.cells import key
from mindread.files.codes import Missing
from mindread.files.ids import WORD_RANK, id_rank
from mindread.files.join import Join, Joined, find_id_column, read_to_join, read_with_any, source_name
from mindread.files.reader import Source, read_table
from mindread.files.table import Table
from mindread.files.where import Where, parse_where
from mindread.runtime.errors import MindreadError

_SUMMARY = re.compile(r"(grand )?(totals?|sum|mean|average|avg|median|sd|std|stdev|minimum|maximum):?")


class Padded(Join):
    """A joined table that has a blank last row for everyone whom it lacks."""

    @classmethod
    def around(cls, join: Join, main: Table) -> Join:
        lacking = main.row[~join.matched(main)]
        row_of = join.row_of.copy()
        row_of[lacking] = len(join.table)
        return cls(join.table.with_blank_row(), join.source, join.keys, row_of) if len(lacking) else join

    def lacks(self, main: Table) -> np.ndarray:
        return self.row_of[main.row] == len(self.table) - 1


class People(Joined):
    """The rows of a study, with what identifies each."""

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

    def joined_from(self, source: str) -> Table | None:
        return next((join.aligned(self.table) for join in self.joins if Path(join.source) == Path(source)), None)

    def id_columns(self) -> list[str]:
        """Every column that identifies rows, and so is no feature."""
        matched = [column for join in self.joins for pair in join.keys for column in pair]
        tables = (self.table, *(join.table for join in self.joins))
        named = [name for table in tables for name in table.columns if id_rank(name) not in (None, WORD_RANK)]
        return matched + named + ([self.id_column] if self.id_column else [])

    def where(self, where: Where) -> Self:
        """As for any joined tables, and without the totals and means that end a spreadsheet."""
        is_summary = np.zeros(len(self), bool)
        for column in {self.table.columns[0], self.id_column or self.table.columns[0]}:
            names = self.table.convert(column, key)
            counts = Counter(names)
            for at in range(max(0, len(self) - 8), len(self)):
                is_summary[at] |= counts[names[at]] == 1 and _SUMMARY.fullmatch(names[at]) is not None
        return Joined.where(self.keep(~is_summary, "a total or a mean, not a person"), where)

    def where_sparing(self, where: Where, wanted: Sequence[str], needed: Sequence[str], has_others: bool) -> Self:
        """As `where`, but a joined table with some `wanted` columns and no `needed` one is blank for those it lacks.

        Unless the study `has_others` to predict from, a row must still be in one such table.
        """
        needed = [*needed, *(condition.column for condition in parse_where(where))]
        spared = [self._gives(join, wanted) and not self._gives(join, needed) for join in self.joins]
        kept = replace(self, joins=tuple(compress(self.joins, np.logical_not(spared)))).where(where)
        joins = [Padded.around(j, kept.table) if spare else j for j, spare in zip(self.joins, spared, strict=True)]
        kept, padded = replace(kept, joins=tuple(joins)), [join for join in joins if isinstance(join, Padded)]
        if has_others or not padded or len(padded) < sum(self._gives(join, wanted) for join in self.joins):
            return kept
        return kept.keep(
            ~np.all([join.lacks(kept.table) for join in padded], axis=0), f"no row in {padded[0].table.name}"
        )

    def _gives(self, join: Join, columns: Sequence[str]) -> bool:
        return any(join.table.has(name) and not self.table.has(name) for name in columns)

    def why_blank(self, columns: np.ndarray) -> np.ndarray:
        """Given a column or "" for each row, what it lacks: that column's value, or a row in that column's table."""
        reasons = columns.copy()
        for name in set(columns) - {""}:
            join = next((join for join in self.joins if self._gives(join, [name])), None)
            if isinstance(join, Padded):
                reasons[(columns == name) & join.lacks(self.table)] = f"row in {join.table.name}"
        return reasons

    def keep(self, mask: np.ndarray, reason: str) -> Self:
        kept = super().keep(mask, reason)
        if not len(kept):
            raise MindreadError(f"{self.table.name}: no row is left after leaving out those with {reason}.")
        return kept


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
    table = read_with_any(source, [*columns[:3], *named]) if join else read_table(source, [*columns, *named])
    chosen = participant or (likely_id if likely_id and table.has(likely_id) else None)
    id_column = table.find(chosen) if chosen else find_id_column(table)
    table = read_table(table, missing=missing).with_ids(id_column)
    if not join:
        return People(table, table, id_column, ())
    if id_column is None:
        raise MindreadError(f"{table.name} has no ID column to join by. Name it with --participant.")
    return People(table, table, id_column, tuple(_read_join(other, table, id_column, columns) for other in join))


def _read_join(source: Any, main: Table, id_column: str, columns: Sequence[str]) -> Join:
    name = source_name(source)
    summaries = Path(name).expanduser() / "participants.tsv"
    table = read_to_join(summaries if summaries.is_file() else source, main, id_column, columns)
    join = Join.of(replace(table, name=name), name, main, id_column)
    wide = side_by_side(join.table, join.id_column)
    return join if wide is join.table else Join.of(wide, name, main, id_column)
