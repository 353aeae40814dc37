"""The stimuli of a table's rows, given as numbers or by name, and what their features are called."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mindread.files import cells
from mindread.files.cells import key, listed, suggestion
from mindread.files.reader import Source, read_table
from mindread.files.table import Table
from mindread.observer.space import MAX_FEATURES
from mindread.runtime.errors import MindreadError

Columns = str | Sequence[str]

_WORD = re.compile(r"[A-Z]?[^\W\dA-Z_]+|[A-Z]+(?![^\W\dA-Z_])|\d+")


def listify(names: Any) -> list[str]:
    if names is None:
        return []
    return [str(name) for name in (names if isinstance(names, Iterable) and not isinstance(names, str) else [names])]


def stimulus_entries(stimuli: Sequence[Columns] | None) -> list[list[str]]:
    """A list of columns for each stimulus."""
    return [] if stimuli is None else [listify(entry) for entry in ([stimuli] if isinstance(stimuli, str) else stimuli)]


@dataclass(frozen=True)
class StimulusColumns:
    entries: list[list[str]]
    features: tuple[str, ...]
    catalogue: dict[str, list[float]] | None = None
    """The features of each stimulus, when the trials name them."""

    @classmethod
    def of(
        cls, table: Table, entries: list[list[str]], features: list[str], stimulus_table: "Source | None"
    ) -> "StimulusColumns":
        entries = [[table.find(column) for column in entry] for entry in entries]
        if len({len(entry) for entry in entries}) > 1 or not entries[0]:
            counts = " and ".join(str(len(entry)) for entry in entries)
            raise MindreadError(f"The stimuli have {counts} columns. Give each the same features, in the same order.")
        if len({tuple(entry) for entry in entries}) < len(entries) or any(len(set(e)) < len(e) for e in entries):
            raise MindreadError("A column is named twice among the stimuli. Give each stimulus and feature its own.")
        catalogue = None
        if stimulus_table is not None:
            if len(entries[0]) > 1:
                raise MindreadError("With a stimulus table, each stimulus is one column, which holds its name.")
            features, catalogue = _read_catalogue(stimulus_table, features, table.labels(entries[0][0]))
        elif features and len(set(features)) != len(entries[0]):
            raise MindreadError(f"The features {listed(features)} should be {len(entries[0])} different names.")
        features = features or _feature_names(entries)
        if len(features) > MAX_FEATURES:
            raise MindreadError(f"{len(features)} features are past the limit of {MAX_FEATURES}. Choose fewer.")
        return cls(entries, tuple(features), catalogue)

    def present(self, table: Table) -> np.ndarray:
        """(row, column): whether the cell holds anything."""
        spellings = cells.MISSING if self.catalogue else cells.NO_VALUE
        columns = [column for entry in self.entries for column in entry]
        return np.column_stack([~table.missing(column, spellings) for column in columns])

    def shown(self, table: Table) -> np.ndarray:
        """Which rows showed a stimulus, even a mistyped one, rather than a cross or an instruction."""
        if self.catalogue:
            return np.isfinite(self.values(table, strict=False)).all(axis=(1, 2))
        pattern = re.compile(r"\W{0,3}\d")
        found = [table.convert(name, lambda text: bool(pattern.match(text.strip())), bool) for name in self.entries[0]]
        return np.any(found, axis=0)

    def values(self, table: Table, strict: bool = True) -> np.ndarray:
        """(row, stimulus, feature). A cell that cannot be read is an error, or NaN if not `strict`."""
        if self.catalogue is None:
            numbers = [[table.numbers(column, strict) for column in entry] for entry in self.entries]
            return np.ascontiguousarray(np.moveaxis(np.array(numbers), -1, 0))
        positions = {key(name): position for position, name in enumerate(self.catalogue)}
        known = np.array([*self.catalogue.values(), [np.nan] * len(self.features)])
        stimuli = []
        for (column,) in self.entries:
            stimuli.append(known[table.convert(column, lambda text: positions.get(key(text), -1), int)])
            for index in np.flatnonzero(np.isnan(stimuli[-1]).any(axis=1))[:1] if strict else ():
                nearest = suggestion(str(table.raw(column)[index]), self.catalogue)
                problem = "which has no full row in the stimulus table. Add one, or leave the row out with --where."
                raise table.error(index, column, problem + nearest)
        return np.stack(stimuli, axis=1)

    def records(self) -> list[dict[str, Any]] | None:
        """The stimulus table as JSON values, so that a saved fit does not depend on that file."""
        if self.catalogue is None:
            return None
        title = "stimulus"
        while title in map(key, self.features):
            title += "_name"
        return [
            {title: cells.escape(name), **dict(zip(self.features, values, strict=True))}
            for name, values in self.catalogue.items()
        ]


def _read_catalogue(source: Source, features: list[str], used: np.ndarray) -> tuple[list[str], dict[str, list[float]]]:
    """The names are in the column that has most of those `used`. The features default to the other numeric ones."""
    table, wanted = read_table(source, features), set(map(key, set(used)))
    features = [table.find(feature) for feature in features]
    others = [column for column in table.columns if column not in features and (column or column == table.columns[0])]
    matches = {column: len(wanted & set(map(key, filter(None, table.labels(column))))) for column in others}
    if not any(matches.values()):
        examples = listed(filter(None, dict.fromkeys(used)), 3)
        raise MindreadError(f"{table.name} has no column with the stimuli's names, such as {examples}. Add one.")
    title = max(others, key=matches.__getitem__)
    table = table.keep(table.labels(title) != "", "no name")
    features = features or [
        column for column in others if column not in ("", title) and np.isfinite(table.numbers(column, False)).any()
    ]
    if not features:
        raise MindreadError(f"{table.name} has no column of numbers. Give it one for each feature.")
    catalogue: dict[str, list[float]] = {}
    values = np.column_stack([table.numbers(feature) for feature in features])
    for index, (name, row) in enumerate(zip(table.labels(title), values, strict=True)):
        if np.isfinite(row).all() and catalogue.setdefault(name, row.tolist()) != row.tolist():
            raise table.error(index, title, "which an earlier row gives other features. Keep one of the two.")
    if not catalogue:
        raise MindreadError(f"{table.name} has no stimulus with all of {listed(features)}. Choose with --features.")
    return features, catalogue


def _feature_names(entries: list[list[str]]) -> list[str]:
    """The words that a feature's columns share: left_size and right_size give "size"."""
    names = []
    for first, *others in zip(*entries, strict=True):
        shared = [{word.casefold() for word in _WORD.findall(other)} for other in others]
        name, end = "", 0
        for word in _WORD.finditer(first):
            if all(word[0].casefold() in words for words in shared):
                name += (first[end : word.start()] if name else "") + word[0]
            end = word.end()
        if not others:
            name = first
        elif name.count("(") > name.count(")"):
            name += ")"
        names.append(name)
    if all(names) and len(set(names)) == len(names):
        return names
    return ["stimulus"] if len(names) == 1 else [f"feature {number + 1}" for number in range(len(names))]
