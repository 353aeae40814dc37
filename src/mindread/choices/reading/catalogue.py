"""A table of stimuli, for trials that give them by name."""

import re
from collections.abc import Sequence

import numpy as np

from mindread.files.cells import key, listed, quoted
from mindread.files.ids import is_counter_name
from mindread.files.join import read_with_any
from mindread.files.reader import Source, read_table
from mindread.files.table import Table
from mindread.runtime.errors import MindreadError

_TITLE = re.compile(
    r"(stimulus|stimuli|stim|image|img|picture|item|file)[ _.-]?(id|name|file|no|number)?|name|label|id"
)


def read_catalogue(
    source: Source, features: list[str], trials: Table, columns: Sequence[str], shared_words: Sequence[str]
) -> tuple[list[str], dict[str, list[float]]]:
    """The features, and their values for each name that the trials' `columns` may hold.

    The features default to the columns of numbers that neither name the stimuli nor count the rows.
    """
    headings = list(dict.fromkeys([*columns, *shared_words]))
    table = read_table(source, features) if features else read_with_any(source, headings)
    table = read_table(table, missing=trials.codes).where(None)
    features = [table.find(feature) for feature in features]
    others = [column for column in table.columns if column not in features and (column or column == table.columns[0])]
    used = [name for column in columns for name in dict.fromkeys(trials.labels(column)) if name]
    title = _title(table, others, used, headings)
    table = table.with_ids(title)
    table = table.keep(table.labels(title) != "", "no name")
    features = features or [
        column
        for column in others
        if column != title and not _is_index(table, column) and np.isfinite(table.numbers(column, False)).any()
    ]
    if not features:
        raise MindreadError(f"{table.name} has no column of numbers. Give it one for each feature.")
    catalogue: dict[str, list[float]] = {}
    for index, (name, row) in enumerate(zip(table.labels(title), table.measurements(features), strict=True)):
        if np.isfinite(row).all() and catalogue.setdefault(name, row.tolist()) != row.tolist():
            raise table.error(index, title, "which an earlier row gives other features. Keep one of the two.")
    if not catalogue:
        raise MindreadError(f"{table.name} has no stimulus with all of {listed(features)}. Choose with --features.")
    return features, catalogue


def _title(table: Table, columns: list[str], used: list[str], headings: list[str]) -> str:
    """The column of names: the one headed as in the trials, or else the only one that holds the names `used`."""
    names = {column: list(map(key, table.with_ids(column).labels(column))) for column in columns}
    wanted = set(map(key, used))
    matches = {column: len(wanted.intersection(names[column])) for column in columns}
    if not any(matches.values()):
        raise MindreadError(f"{table.name} has no column with the stimuli's names, such as {listed(used, 3)}. Add one.")
    for heading in headings:
        for column in columns:
            if key(column) == key(heading) and matches[column]:
                return column
    likely = [column for column in columns if 2 * matches[column] >= max(matches.values())]
    titled = [column for column in likely if _TITLE.fullmatch(key(column))]
    likely = (
        [column for column in titled if key(column) != "id"]
        or [column for column in likely if column in titled or not _is_index(table, column)]
        or likely
    )
    if any(names[column] != names[likely[0]] for column in likely):
        raise MindreadError(
            f"{table.name} could have the stimuli's names in any of {listed(likely)}. "
            f"Give the right one the name {quoted(headings[-1])}."
        )
    return likely[0]


def _is_index(table: Table, column: str) -> bool:
    """Whether a column only numbers the rows, by its name and its values. `x` and `n` may well be features."""
    is_plain = key(column) in ("x", "x1", "v1", "n", "number") or key(column).isdecimal()
    if not (is_counter_name(column) or _TITLE.fullmatch(key(column))) or (is_plain and column != "X"):
        return False
    values = table.numbers(column, strict=False)
    if column == "X":  # R's name for the row names of a file that it has read
        return column == table.columns[0] and np.array_equal(values, np.arange(len(table)) + 1)
    return bool((values == values.round()).all()) and len(set(values)) == len(values)
