"""Which rows are one person's, as far as the table shows.

An ID says so, once any session is taken off it: sub-01_ses-2 is of sub-01. So does an image's path. Any other column,
and any other way to shorten an ID or a path, is only a candidate. It is believed if the rows that share a value are
more alike than rows with neighbouring values, which is what tells an ID from a score or an age.
"""

import re
from collections import ChainMap, Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from mindread.brain.cohort.paths import SUFFIX, shared_depth
from mindread.brain.cohort.people import People
from mindread.brain.images.reading import Scan
from mindread.files.cells import key, number, quoted

Likeness = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""How alike each row of a (pair,) array is to the rows of a (pair, other) array."""

_SESSION = re.compile(
    r"(?<![a-z])(?:(?:ses|task|acq|run|rec|dir|echo|desc)-[a-z0-9]+"  # BIDS
    r"|(?:session|sess|ses|visit|vis|timepoint|time|tp|wave|scan|run|mri|mr|mpr|follow-?up|fu|month|week|year|day)"
    r"[-_ ]?\d+"
    r"|(?<=.)[vtmy]\d{1,3}"
    r"|baseline|base|bl|screening|scmri|sc|pre|post|follow-?up|fu|retest|test|rescan)(?![a-z0-9])"
)
COHORT_ID = re.compile(r"(?<!\d)(\d{3}_s_\d{4,5}|oas\d_?\d{4})(?!\d)")  # ADNI's and OASIS's
_SUBJECT = re.compile(rf"(?<![a-z])(sub-[a-z]*\d[a-z0-9]*|sub(j|ject)?[-_]?\d+|{COHORT_ID.pattern})$")
_PLACE = re.compile(r"(?<![a-z])(site|scanner|cent(re|er)|hospital|clinic|batch|cohort|study|group)s?(id)?[-_ ]?\d*$")
_NOT_OF_A_PERSON = re.compile(r"(?<![a-z])(site|scanner|cent(re|er)|hospital|batch|age|date|day|year)s?(id)?(?![a-z])")
_CODE = re.compile(r"[a-z_-]+\d[\w-]*|\d+[_-]?[a-z][\w-]*")
_FEWEST_PEOPLE, _NEIGHBOURS, _MOST_PAIRS = 8, 10, 1000
_LEAST_Z = 4.0
_ENDS = 50  # of a wide table's spare columns, so many at each end may hold IDs


@dataclass(frozen=True)
class Identity:
    """Each row's person, and how that was told, to follow "People were identified". With no sign, `how` is empty."""

    persons: np.ndarray
    how: str = ""

    @property
    def n_people(self) -> int:
        return len(set(self.persons))

    @property
    def repeats(self) -> bool:
        return self.n_people < len(self.persons)

    def merged(self, keys: Sequence[str], how: str) -> "Identity":
        """With one person for each of the `keys`, which are by row. A row with an empty key stays as it was."""
        first: dict[str, str] = {}
        for person, name in zip(self.persons, keys, strict=True):
            first.setdefault(person, name or person)
        return Identity(np.array([first[person] for person in self.persons], object), how)


class Clue(NamedTuple):
    """Text for each row that may name its person, and what to call it."""

    source: str
    texts: list[str]
    is_id: bool = False


def gather_clues(
    people: People, scans: Sequence[Sequence[Scan | None]], in_use: Sequence[str], only_ids: bool
) -> list[Clue]:
    """The IDs and, unless they are to be trusted alone, the images' paths and the columns that have no other use."""
    clues = [Clue(quoted(people.id_column), list(map(key, people.ids())), is_id=True)] if people.id_column else []
    if only_ids:
        return clues
    named = []
    for some in scans:
        found = {row: scan for row, scan in enumerate(some) if scan}
        if len({scan.path for scan in found.values()}) == len(found):  # a file listed twice is a slip, and is refused
            named.append(dict(zip(found, _path_names(list(found.values())), strict=True)))
    for own in named:
        names = ChainMap(own, *named)  # a row without this image goes by another, or else is someone apart
        clues.append(Clue("the paths of the images", [names.get(row, f"sub-x{row}") for row in range(len(people))]))
    taken = {name.casefold() for name in (*in_use, people.id_column or "")}
    for table in people.tables():
        headings = Counter(name.casefold() for name in table.columns)
        spare = [name for name in table.columns if name.casefold() not in taken and headings[name.casefold()] == 1]
        for name in dict.fromkeys(spare[:_ENDS] + spare[-_ENDS:]):
            has_fractions = any((number(str(cell)) or 0) % 1 for cell in table.raw(name)[:20])
            if not has_fractions and not _NOT_OF_A_PERSON.search(_spaced(name)):
                clues.append(Clue(quoted(name), list(map(cache(key), table.labels(name)))))
    return clues


def _spaced(name: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()


def _path_names(scans: Sequence[Scan]) -> list[str]:
    """Each path without the folders that all share, and no deeper than a folder that is named for a subject."""
    shared = shared_depth([scan.path for scan in scans])
    names = []
    for scan in scans:
        parts = [key(SUFFIX.sub("", part)) for part in scan.path.parts[shared:]]
        depth = next((at + 1 for at, part in enumerate(parts) if _SUBJECT.search(part)), len(parts))
        names.append("/".join(parts[:depth]))
    return names


def stated(people: People, clues: Sequence[Clue]) -> Identity:
    """People by their IDs, less any session, or by another clue that plainly names subjects."""
    how = f"by {quoted(people.id_column)}" if people.id_column else ""
    identity = Identity(np.array(people.names(), object), how)
    for clue in clues:
        if identity.repeats and not clue.is_id:
            break
        stems = without_sessions(clue.texts)
        are_people = all(map(_SUBJECT.search, stems)) or (clue.is_id and _have_sessions(stems, clue.texts))
        if are_people and not any(map(_PLACE.search, set(stems))):
            ending = "" if stems == clue.texts else ", without the session"
            merged = identity.merged(stems, f"by {clue.source}{ending}")
            if 1 < merged.n_people < identity.n_people:
                return merged
    return identity


def without_sessions(texts: Sequence[str]) -> list[str]:
    """sub-01 for sub-01_ses-2, 002_s_0295 for 002_s_0295_bl, and oas1_0001 for oas1_0001_mr2."""

    def stem(text: str) -> str:
        if known := COHORT_ID.search(text):
            return known[0]
        rest = _SESSION.sub("", text)
        return text if rest == text else re.sub(r"([-_ ./])[-_ ./]+", r"\1", rest).strip("-_ ./")

    stems = {text: stem(text) for text in set(texts)}
    return [stems[text] for text in texts]


def _have_sessions(stems: Sequence[str], texts: Sequence[str]) -> bool:
    """Whether what was taken off was a session. In site1_m01 it is the person, and few places have many each."""
    scans = Counter(stem for stem, _ in set(zip(stems, texts, strict=True)) if stem)
    return len(scans) > max(scans.values(), default=0) > 1


def inferred(identity: Identity, clues: Sequence[Clue], y: np.ndarray, likenesses: Sequence[Likeness]) -> Identity:
    """`identity`, or a coarser one from the candidate that most plainly behaves like an ID."""
    rows = np.unique(identity.persons, return_index=True)[1]  # one for each person so far
    best, most = identity, _LEAST_Z
    for clue in clues:
        if identity.repeats and not clue.is_id:
            break
        for keys, is_part in _candidates(clue):
            values = np.array(keys, object)[rows]
            if not _has_shape_of_ids(values, y[rows]):
                continue
            evidence = _evidence(values, y[rows], rows, likenesses, is_part)
            if not (identity.how or is_part) and _are_codes(values, y[rows]):
                evidence = max(evidence, _LEAST_Z)
            if evidence > most or (evidence == most and best is identity):
                how = f"by {clue.source}" if keys is clue.texts else f"by part of {clue.source}"
                best, most = identity.merged(keys, f"{how}, which behaves like an ID"), evidence
    return best


def _candidates(clue: Clue) -> Iterator[tuple[list[str], bool]]:
    """The texts, with and without sessions, and then their parts: each beginning, and all but the first word."""
    yield clue.texts, False
    if all(text.isdecimal() or not text for text in clue.texts):
        return
    stems = without_sessions(clue.texts)
    if stems != clue.texts and not any(map(_PLACE.search, set(stems))):
        yield stems, clue.is_id  # an ID's were already found not to look like people
    if COHORT_ID.search(clue.texts[0]):
        return  # which begins with the site
    ends = [[word.end() for word in re.finditer(r"\d+|[^\W\d_]+", text)] or [0] for text in clue.texts]
    parts = [[re.sub(r"^[^\W_]+[\W_]+", "", text) for text in clue.texts]]
    for n_words in range(1, min(max(map(len, ends)), 12)):
        parts.append([text[: at[min(n_words, len(at)) - 1]] for text, at in zip(clue.texts, ends, strict=True)])
    for part in parts:
        # NYU in NYU_0051 is a place, as is site1. So is UM_1 in UM_1_0052, if few other IDs have a third part.
        are_places = any(text and (_PLACE.search(text) or not re.search(r"\d", text)) for text in set(part))
        cut = [text.replace(kept, "", 1) for text, kept in zip(clue.texts, part, strict=True) if text != kept]
        if not are_places and (2 * len(cut) > len(part) or 2 * len(set(cut)) <= len(cut)):
            yield part, True


def _has_shape_of_ids(values: np.ndarray, y: np.ndarray) -> bool:
    """Many values, some repeated, none common, few missing, and several in each class."""
    counts, n = Counter(values), len(values)
    n_missing = counts.pop("", 0)
    if len(counts) < _FEWEST_PEOPLE or not 1 < max(counts.values()) <= n / 5 or n_missing > n / 5:
        return False
    return y.dtype.kind == "f" or min(Counter(label for label, _ in set(zip(y, values, strict=True))).values()) >= 3


def _are_codes(values: np.ndarray, y: np.ndarray) -> bool:
    """Codes such as s01, each with a few rows and one label, need no other evidence."""
    counts = Counter(values)
    few_each = 5 * len(counts) >= len(values) and max(counts.values()) <= 3 * len(values) / len(counts)
    one_label = len(set(zip(values, y, strict=True))) == len(counts)
    return few_each and one_label and all(map(_CODE.fullmatch, counts))


def _evidence(
    values: np.ndarray, y: np.ndarray, rows: np.ndarray, likenesses: Sequence[Likeness], is_part: bool
) -> float:
    """The z-score of how alike the rows that share a value are, or 0 if they are as a site's rows are.

    A site's rows are alike too, but less so, and their labels are mixed and their numbers uneven.
    """
    numeric = all(value.isdecimal() or not value for value in values)
    codes = np.unique([value.zfill(30) if numeric else value for value in values], return_inverse=True)[1]
    shuffled = np.random.default_rng(0).permutation(len(y))  # a table's own neighbours share a site or a class
    order = shuffled[np.argsort(codes[shuffled], kind="stable")]
    order = order[values[order] != ""]
    firsts, seconds = order[:-1], order[1:]
    shared = np.flatnonzero(codes[firsts] == codes[seconds])
    shared = shared[:: len(shared) // _MOST_PAIRS + 1]
    firsts, seconds = firsts[shared], seconds[shared]

    # Each pair is set against the rows with the nearest other values, and the same class.
    gaps = np.abs(codes - codes[seconds, None]).astype(float)
    gaps[gaps == 0] = np.inf
    gaps += shuffled / len(y)
    if y.dtype.kind != "f":
        classes = pd.factorize(y)[0]
        gaps += len(y) * (classes != classes[seconds, None])
    count = min(_NEIGHBOURS, len(y) // 2)
    others = np.column_stack([seconds, np.argpartition(gaps, count, axis=1)[:, :count]])
    closeness = 0.0
    for likeness in likenesses:
        alike = likeness(rows[firsts], rows[others])
        closeness = max(closeness, float(np.sign(alike[:, :1] - alike[:, 1:]).mean() + 1) / 2)

    agreement = _agreement(y[order], codes[order])
    # Under the null hypothesis each pair's rank among its rivals is uniform.
    z = (closeness - 0.5) * np.sqrt(12 * len(firsts) * count / (count + 2))
    if agreement >= 0.8:
        return z if closeness >= 0.65 else 0
    sizes = np.unique(codes[order], return_counts=True)[1]
    if sizes.mean() > 10 or (is_part and agreement < 0.4):
        return 0
    is_balanced = np.bincount(sizes)[2:].max() >= 0.8 * len(sizes)
    return z if (is_balanced and closeness >= 0.85) or (closeness >= 0.9 and z >= 7) else 0


def _agreement(y: np.ndarray, codes: np.ndarray) -> float:
    """1 if the rows of each code have one label or score, and 0 if they vary as all rows do."""
    frame = pd.DataFrame(y) if y.dtype.kind == "f" else pd.get_dummies(y, dtype=float)
    within = ((frame - frame.groupby(codes).transform("mean")) ** 2).to_numpy().sum() / (len(y) - len(set(codes)))
    return float(1 - within / (frame.var().sum() or 1))


def likeness_of_images(kernel: np.ndarray) -> Likeness:
    """The cosine between centred images, which is high for one lesion seen twice and not for any two small ones."""
    lengths = np.sqrt(np.maximum(kernel.diagonal(), 1e-300))
    return lambda rows, others: kernel[rows[:, None], others] / lengths[others]


def likeness_of_features(table: np.ndarray) -> Likeness:
    @cache
    def directions() -> np.ndarray:
        some = table[:, :: table.shape[1] // 2000 + 1]
        some = np.where(np.isnan(some), pd.DataFrame(some).median().fillna(0), some)
        scaled = (some - some.mean(axis=0)) / np.where(np.ptp(some, axis=0) > 0, some.std(axis=0), np.inf)
        return scaled / np.maximum(np.linalg.norm(scaled, axis=1, keepdims=True), 1e-300)

    def likeness(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        return np.column_stack([np.vecdot(directions()[rows], directions()[column]) for column in others.T])

    return likeness
