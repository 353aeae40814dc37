"""Which rows of a second cohort are of people whom the model was trained on.

A saved model holds no IDs, but the study's predictions do, with a checksum of each row's data. The same data are the
same person under any ID. The same ID is the same person too, except that many studies number their people from 1.
"""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from mindread.brain.cohort.identity import COHORT_ID, without_sessions
from mindread.brain.cohort.people import People
from mindread.brain.images.modality import Modality, Values
from mindread.files.cells import key
from mindread.files.reader import read_table
from mindread.runtime.errors import MindreadError

_TEXTS = ("participant", "person", "label", "checksum")
_NUMBERS = ("row", "observed", "distance", "probability")
_ENOUGH_FEATURES = 8  # fewer may be equal by chance
_SHIFTS, _LEAST_Z = 8, 3.5


class Overlap(NamedTuple):
    trained: np.ndarray  # (row,): whether its person was trained on
    n_namesakes: int  # rows that have a training person's ID, and are taken to be someone else


def checksums(values: Sequence[Values]) -> list[str]:
    """Of each row's images and features together. The letter keeps a spreadsheet from reading one as a number."""
    rows = zip(*(some.fingerprints for some in values), strict=True)
    return ["c" + hashlib.sha256(b"".join(row)).hexdigest()[:12] for row in rows]


def table_checksum(people: People, label: str) -> str:
    """Of a table's place, IDs and labels, by which to know it when other rows of it are predicted."""
    whole = people.whole
    columns = [whole.text(name) for name in (people.id_column, label) if name and whole.has(name)]
    return hashlib.sha256(ascii([whole.columns, str(whole.folder(0)), *map(list, columns)]).encode()).hexdigest()[:12]


def read_roster(saved: Path, distances: np.ndarray) -> pd.DataFrame | None:
    """The predictions in the folder of a saved model, if they are there and are that model's."""
    path = (saved if saved.is_dir() else saved.parent) / "predictions.tsv"
    if not path.is_file():
        return None
    try:
        table = read_table(path, ["row", "distance"])
        columns = {name: table.text(name) for name in _TEXTS if table.has(name)}
        roster = pd.DataFrame(columns | {name: table.numbers(name) for name in _NUMBERS if table.has(name)})
    except MindreadError:
        return None  # some other table has that name
    is_own = len(roster) == len(distances) and np.allclose(np.sort(roster.distance), np.sort(distances), rtol=0.02)
    return roster if is_own else None


def find_overlap(roster: pd.DataFrame, new: pd.DataFrame, modalities: Sequence[Modality], same_table: bool) -> Overlap:
    """Both frames are tables of predictions: the study's own, and the second cohort's."""
    before, now = _persons(roster, new)
    known = set(before) - {""}
    namesakes = np.array([person in known for person in now])
    copies = _copies(roster, new, modalities)
    if namesakes.any():
        first = {person: row for row, person in reversed(list(enumerate(before)))}
        matched = {person: row for row, person in reversed(list(enumerate(now))) if person in known}
        pairs = np.array(sorted((first[person], row) for person, row in matched.items()))
        own_data = set(zip(before, roster.get("checksum", before), strict=True))
        if not (
            (same_table and not set(new.row) & set(roster.row))
            or any(pair in own_data for pair in zip(now[copies], new.checksum[copies], strict=True))
            or not _are_counted(known)
            or _follow(roster.iloc[pairs[:, 0]], new.iloc[pairs[:, 1]])
        ):
            return Overlap(_with_their_other_rows(copies, now), int((namesakes & ~copies).sum()))
    return Overlap(_with_their_other_rows(copies | namesakes, now), 0)


def _persons(*frames: pd.DataFrame) -> list[np.ndarray]:
    """Each row's ID without any session, or an empty one."""
    persons = []
    for frame in frames:
        given = frame.get("participant", frame.get("person", pd.Series("", frame.index)))
        persons.append(np.array(without_sessions([key(name) for name in given.fillna("")]), object))
    return persons


def _with_their_other_rows(trained: np.ndarray, persons: np.ndarray) -> np.ndarray:
    known = set(persons[trained]) - {""}
    return trained | np.array([person in known for person in persons])


def _copies(roster: pd.DataFrame, new: pd.DataFrame, modalities: Sequence[Modality]) -> np.ndarray:
    """The rows whose data were trained on, if that cannot be chance."""
    if "checksum" not in roster:
        return np.zeros(len(new), bool)
    same = new.checksum.isin(roster.checksum).to_numpy()
    if any(modality.space for modality in modalities):
        return same
    distinct = roster.checksum.nunique() >= 0.9 * len(roster)
    many = sum(len(modality.features) for modality in modalities) >= _ENOUGH_FEATURES
    usual = new.checksum.isin(roster.checksum[roster.checksum.duplicated()]).to_numpy()  # such as a row of zeros
    most = same.mean() >= 0.5 or roster.checksum.isin(new.checksum).mean() >= 0.9
    return same if distinct and most else same & ~usual & distinct & many


def _are_counted(ids: set[str]) -> bool:
    """Whether IDs hold small or consecutive numbers, as another study's may. 002_S_0295 means one person anywhere."""
    if all(map(COHORT_ID.fullmatch, ids)):
        return False
    endings = [re.fullmatch(r"\D*(?:\d+\D+)?(\d{1,15})\D*", name) for name in ids]
    numbers = np.unique([int(ending[1]) for ending in endings if ending])
    if sum(map(bool, endings)) < 0.9 * len(ids):
        return False
    return bool(numbers[-1] < 1000 or len(numbers) < 2 or np.median(np.diff(numbers)) <= 10)


def _follow(before: pd.DataFrame, now: pd.DataFrame) -> bool:
    """Whether rows with one ID agree in label, score or data, and better than they agree with the next IDs' rows.

    That allows for two studies that both list their controls first, or both alternate.
    """
    n = len(before)
    for name in ("label", "observed", "distance", "probability"):
        if n < 6 or name not in before or name not in now:
            continue
        old, new = before[name].to_numpy(), now[name].to_numpy()
        if name == "label":
            old, new = (np.array([key(label) == key(old[0]) for label in side]) for side in (old, new))
        old, new = (pd.Series(side).rank() for side in (old, new))
        if min(old.nunique(), new.nunique()) < 2:
            continue
        shifts = range(min(_SHIFTS, n // 2) + 1)
        own, *others = np.arctanh(np.clip([old.corr(pd.Series(np.roll(new, by))) for by in shifts], 0, 0.95))
        if (own - max(others)) * np.sqrt(n - 3) > _LEAST_Z:
            return True
    return False
