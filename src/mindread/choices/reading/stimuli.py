"""The stimuli of a table's rows, given as numbers or by name, and what their features are called."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from mindread.choices.reading.catalogue import read_catalogue
from mindread.files import cells
from mindread.files.cells import key, listed, suggestion
from mindread.files.codes import find_code
from mindread.files.reader import Source
from mindread.files.table import Table
from mindread.observer.space import MAX_FEATURES
from mindread.runtime.errors import MindreadError

Columns = str | Sequence[str]

_WORD = re.compile(r"[A-Z]?[^\W\dA-Z_]+|[A-Z]+(?![^\W\dA-Z_])|\d+")


def in_order(option: str, items: Any) -> list[Any]:
    """One item or several, as a list. A set is refused, since its order changes from run to run."""
    if isinstance(items, set | frozenset) and len(items) > 1:
        raise MindreadError(f"{option} is a set, which has no order, and here the order matters. Give a list.")
    if items is None:
        return []
    return list(items) if isinstance(items, Iterable) and not isinstance(items, str) else [items]


def listify(option: str, names: Any) -> list[str]:
    return list(map(str, in_order(option, names)))


def stimulus_entries(stimuli: Sequence[Columns] | None) -> list[list[str]]:
    """A list of columns for each stimulus."""
    return [listify("An entry of stimuli", entry) for entry in in_order("stimuli", stimuli)]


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
            features, catalogue = read_catalogue(
                stimulus_table, features, table, [name for (name,) in entries], _feature_names(entries)
            )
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

    def refuse_codes(self, values: np.ndarray, *tables: Table) -> None:
        """Stop at a code like 999 among these (trial, stimulus, feature) values, and find its cell in the tables."""
        for at, columns in enumerate(zip(*self.entries, strict=True)) if self.catalogue is None else ():
            real = set().union(*map(tables[0].codes.real, columns))
            if code := find_code(values[:, :, at].ravel(), real):
                for table, column in product(tables, columns):
                    for index in np.flatnonzero(table.numbers(column, strict=False) == code.value)[:1]:
                        raise table.error(index, column, f"{code.problem} {code.remedy}")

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
