"""What a study takes from its table: which rows, their labels, confounds, features and images."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mindread.brain.cohort.people import People
from mindread.brain.cohort.sources import ImageSource
from mindread.brain.cohort.summaries import no_features
from mindread.brain.images.preparation import Prepare
from mindread.brain.images.reading import ImageFile, Scan, common_space
from mindread.brain.images.tiles import Tiles
from mindread.brain.spaces import Space
from mindread.files.cells import key, listed, quoted, suggestion
from mindread.files.codes import Code
from mindread.files.table import Table
from mindread.files.where import split
from mindread.runtime.errors import MindreadError

_CODES_AMONG_LABELS = [-9, *(sign * int(digit * n) for sign in (1, -1) for digit in "789" for n in range(2, 8))]


def choose_classes(people: People, label: str, positive: object, negative: object) -> tuple[People, str | None]:
    """The rows that have one of the classes to tell apart, and the table's spelling of the positive one."""
    people = people.keep(people.labels(label) != "", f"no {label}")
    table, labels = people.having(label), people.labels(label)
    classes = sorted(set(labels))

    def spelling(value: object) -> str:
        matches = labels[table.equals(label, [value])]
        if not len(matches):
            advice = suggestion(str(value), classes) or f" Its values are {listed(classes)}."
            raise MindreadError(f"{table.name}: no row has {quoted(value)} in {quoted(label)}.{advice}")
        return matches[0]

    if positive is None or negative is None:
        refuse_coded_labels(people, label)
    if len(classes) == 1:
        raise MindreadError(f"{table.name}: {quoted(label)} has a single class, {listed(classes)}. It needs two.")
    if positive is None:
        if len(classes) == 2 or negative is not None:
            raise MindreadError(f"Say with --positive which class to give the probability of: {listed(classes)}.")
        if len(classes) > len(labels) / 2:
            raise MindreadError(
                f"{quoted(label)} has {len(classes)} values in {len(labels)} rows. A score needs regress."
            )
        return people, None
    if negative is None and len(classes) > 2:
        raise MindreadError(
            f"{table.name}: {quoted(label)} has {len(classes)} classes: {listed(classes)}. Name the one to set against "
            f"{quoted(spelling(positive))} with --negative, or leave out --positive to tell them all apart."
        )
    if negative is not None:
        pair = [spelling(positive), spelling(negative)]
        if pair[0] == pair[1]:
            raise MindreadError(f"--positive and --negative are both {quoted(pair[0])}. Name two classes.")
        people = people.keep(np.isin(labels, pair), f"{label} neither {pair[0]} nor {pair[1]}")
    return people, spelling(positive)


def feature_columns(people: People, features: str, label: str, in_use: Sequence[str]) -> list[tuple[Table, str]]:
    """The columns that `features` stands for: names and globs, or a joined table.

    A glob passes over the label, the IDs and the columns that are `in_use` for something else. A joined fit
    gives its summaries, and not its conditions or counts of trials, which say how a person was tested.
    """
    reserved = {key(name) for name in (label, *in_use, *people.id_columns())}
    joined = people.joined_from(features)
    found: dict[str, tuple[Table, str]] = {}
    for pattern in split(features) if joined is None else ["*"]:
        if key(pattern) == key(label):
            raise MindreadError(f"{quoted(label)} is what is being predicted, so it cannot be a feature.")
        if people.has(pattern) or not set(pattern) & set("*?["):
            found[key(pattern)] = people.having(pattern), people.having(pattern).find(pattern)
            continue
        matches = [
            (table, name)
            for table in (people.tables() if joined is None else [joined])
            for name in _matching(table, pattern)
            if key(name) not in reserved
            and not (joined is not None and (name == "condition" or name.startswith("n_trials")))
        ]
        if not matches:
            columns = listed(name for table in people.tables() for name in table.columns)
            raise MindreadError(
                f"{people.table.name}: no feature matches {quoted(pattern)}. The columns are {columns}."
            )
        for table, name in matches:
            if found.setdefault(key(name), (table, name))[0].name != table.name:
                raise MindreadError(
                    f"{found[key(name)][0].name} and {table.name} both have {quoted(name)}. Rename one."
                )
    return list(found.values())


def _matching(table: Table, pattern: str) -> list[str]:
    try:
        names, others = table.glob([pattern]), no_features(table)
    except MindreadError:
        return []  # another table may have them
    return [name for name in names if name not in others]


def read_features(columns: Sequence[tuple[Table, str]]) -> pd.DataFrame:
    """An undeclared code for missing values is refused. Each table's columns are judged together."""
    values = np.empty((len(columns[0][0]), len(columns)))
    for source in {table.name: table for table, _ in columns}.values():
        own = [at for at, (table, _) in enumerate(columns) if table.name == source.name]
        values[:, own if len(own) < len(columns) else np.s_[:]] = source.measurements([columns[at][1] for at in own])
    return pd.DataFrame(values, None, [name for _, name in columns])


def refuse_coded_labels(people: People, column: str) -> None:
    """Among classes or sites, -9999 or 999 is more likely to be those who have none than one more of them."""
    table = people.having(column)
    numbers = table.numbers(column, strict=False)
    suspects = np.flatnonzero(np.isin(numbers, _CODES_AMONG_LABELS) & ~np.isin(numbers, list(table.codes.real(column))))
    if not len(suspects):
        return
    code = numbers[suspects[0]]
    others = np.abs(numbers[np.isfinite(numbers) & ~np.isin(numbers, _CODES_AMONG_LABELS)])
    if abs(code) > 4 * others.max(initial=0):
        remedy = Code(code, 0, 0, 0, 0, 0).remedy
        raise table.error(suspects[0], column, f"which looks like a code for a missing value. {remedy}")


def text_columns(people: People, columns: Sequence[str]) -> list[str]:
    """Those that are mostly words. A few words among numbers, like an age of 89+, are a fault and not a category."""
    numeric = {name: np.isfinite(people.having(name).numbers(name, strict=False)).sum() for name in columns}
    return [name for name in columns if 2 * numeric[name] <= (people.labels(name) != "").sum()]


def read_confounds(people: People, columns: Sequence[str], text: Sequence[str]) -> pd.DataFrame:
    """Those in `text` as labels, and the others as numbers. Missing cells are NaN."""
    values: dict[str, Any] = {}
    for name in columns:
        if name in text:
            refuse_coded_labels(people, name)
            values[name] = [cell or None for cell in people.labels(name)]
        else:
            values[name] = people.having(name).measurements(name)
    return pd.DataFrame(values, pd.RangeIndex(len(people)))


def complete(people: People, frames: Sequence[pd.DataFrame], columns: Sequence[str]) -> np.ndarray:
    """For each row, the first column that it has no value in, or "" if it has them all."""
    lacking = np.full(len(people), "", object)
    for name in reversed(columns):
        lacking[people.labels(name) == ""] = name
    for frame in frames:
        missing = frame.isna().to_numpy()
        for row in np.flatnonzero(missing.any(axis=1) & (lacking == "")):
            lacking[row] = frame.columns[missing[row].argmax()]
    return lacking


def drop_lacking(people: People, lacking: np.ndarray) -> People:
    """Leave out and count the rows for which `complete` named a column."""
    for name in dict.fromkeys(lacking[lacking != ""]):
        people, lacking = people.keep(lacking != name, f"no {name}"), lacking[lacking != name]
    return people


def slugs(texts: Sequence[str]) -> list[str]:
    """Distinct names that are safe in a file's name."""
    names = [re.sub(r"[\W_]+", "_", text.lower(), flags=re.ASCII).strip("_")[:40] or "unnamed" for text in texts]
    if len(set(names)) == len(names):
        return names
    return [f"{name}_{number}" for number, name in enumerate(names, 1)]


class Runs(NamedTuple):
    """The column to standardise within, and the rows that complete each run whether or not they have a label."""

    column: str
    people: People


@dataclass(frozen=True)
class ImageSet:
    """One modality's images, found and checked against each other, but not yet read."""

    scans: list[Scan]
    files: Mapping[Path, ImageFile]
    space: Space
    n_rows: int
    runs: np.ndarray | None
    present: np.ndarray  # (row,): which people have one

    def by_row(self) -> list[Scan | None]:
        scans = iter(self.scans)
        return [next(scans) if there else None for there in self.present]

    @contextmanager
    def tiles(self, positions: np.ndarray, threads: int, prepare: Prepare | None = None) -> Iterator[Tiles]:
        with self.prepared(positions, threads, [prepare]) as (tiles,):
            yield tiles

    @contextmanager
    def prepared(self, positions: np.ndarray, threads: int, ways: Sequence[Prepare | None]) -> Iterator[list[Tiles]]:
        """The images as each of these `ways` changes them, from one reading."""
        empty = partial(Tiles, self.scans, self.space, positions, n_rows=self.n_rows, runs=self.runs, threads=threads)
        with ExitStack() as stack:
            tiles = [stack.enter_context(closing(empty(prepare=way))) for way in ways]
            tiles[0].fill(self.files, tiles[1:])
            yield tiles


def scans_by_row(people: People, source: ImageSource) -> list[Scan | None]:
    named = complete(people, [], source.columns) == ""
    found = iter(source.find(people.keep(named, "no image")) if named.any() else ())
    return [scan if isinstance(scan := next(found) if there else None, Scan) else None for there in named]


def find_images(people: People, source: ImageSource, runs: Runs | None, space: Space | None = None) -> ImageSet:
    """The images of those people who have one."""
    present = np.array([scan is not None for scan in scans_by_row(people, source)])
    people = people.keep(present, "no image")
    n_rows, codes = len(people), None
    if runs:
        others = runs.people
        wanted = np.isin(list(map(key, others.labels(runs.column))), list(map(key, people.labels(runs.column))))
        wanted &= ~np.isin(others.table.row, people.table.row)
        wanted &= complete(others, [], source.columns) == ""
        rows = np.concatenate([people.table.row, others.table.row[wanted]])
        people = replace(people, table=replace(people.table, row=rows))
    found = source.find(people)
    people = people.keep(np.array([isinstance(scan, Scan) for scan in found]), "no image")
    scans = [scan for scan in found if isinstance(scan, Scan)]
    files = {scan.path: source.files[scan.path] for scan in scans}
    if runs:
        # Run 1 of one 4-D file is not run 1 of another.
        names = [
            run if scan.volume is None else f"{run} of {scan.path}"
            for run, scan in zip(people.labels(runs.column), scans, strict=True)
        ]
        name, count = Counter(names).most_common()[-1]
        if count < 3:
            raise MindreadError(f"{runs.column} {name} has {count} rows, which is too few to standardise within.")
        codes = np.unique(names, return_inverse=True)[1]
    return ImageSet(scans, files, common_space(list(files.values()), scans, space), n_rows, codes, present)
