"""Each row's image, from a column of paths, a pattern such as `{participant_id}/anat/*_gm.nii.gz`, or a list."""

import fnmatch
import glob
import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise, takewhile
from pathlib import Path

import numpy as np

from mindread.brain.cohort.people import People
from mindread.brain.images.reading import ImageFile, Scan, both_sides, open_image
from mindread.brain.spaces.mesh import side_in, without_side
from mindread.files.cells import listed, quoted
from mindread.runtime.errors import MindreadError

SUFFIX = re.compile(
    r"(?i)(\.(dscalar|dtseries|pconn|ptseries|func|shape))?"
    r"\.(nii|img|hdr|gii|mgz|mgh|mnc|head|brik|par|rec|npy|mat|txt|csv|tsv|1d)(\.\w+)?$"
)
VOLUME = re.compile(r"(?s)(.*?)(?:,\s*(\d{1,9}))?")  # SPM's way to name one volume: bold.nii,12
_FIELD = re.compile(r"\{([^{}]+)\}")


def is_pattern(images: str) -> bool:
    return bool(_FIELD.search(images) or SUFFIX.search(images))


def columns_named(images: str) -> list[str]:
    return _FIELD.findall(images) if is_pattern(images) else [images]


class Pattern:
    """One modality's images, as a column or a pattern. `files` gathers the headers of those that have been found."""

    def __init__(self, text: str) -> None:
        self.text, self.columns = text, columns_named(text)
        self.files: dict[Path, ImageFile] = {}
        self._listing = cache(_listing)
        self._found: dict[tuple[Path, str], list[Path]] = {}

    @property
    def name(self) -> str:
        """A name for the modality: the column, or what is constant in the file's name."""
        if not is_pattern(self.text):
            return self.text
        return re.sub(
            r"([?*]|\[\w+\])h\b|hemi-([?*]|\[\w+\])", "", _FIELD.sub("", SUFFIX.sub("", Path(self.text).name))
        )

    def find(self, people: People) -> list[Scan | str]:
        """Each row's image or, where there is none, the path that was tried.

        The rows that name a 4-D file take its volumes in order, counting the rows that have since been left out.
        """
        in_main = all(map(people.table.has, self.columns))
        entries = _entries(replace(people, table=people.whole) if in_main else people, self.text)
        rows_naming = Counter[tuple[Path, str]]()
        order = []
        for entry in entries:
            order.append(rows_naming[entry])
            rows_naming[entry] += 1

        scans: list[Scan | str] = []
        for at, who in zip(people.table.row if in_main else range(len(people)), people.names(), strict=True):
            folder, text = entries[at]
            name, number = VOLUME.fullmatch(text).groups()  # type: ignore[union-attr]
            if (folder, name) not in self._found:
                self._found[folder, name] = _resolve(folder, name, who, self._listing)
            if not (paths := self._found[folder, name]):
                scans.append(str(folder / name))
                continue
            path = paths[0]
            if path not in self.files:
                self.files[path] = both_sides(*map(open_image, paths)) if paths[1:] else open_image(path)
            n_volumes = self.files[path].n_volumes
            if not number and n_volumes not in (1, rows_naming[entries[at]]):
                raise MindreadError(
                    f"{path} ({who}) has {n_volumes} volumes, but the table has {rows_naming[entries[at]]} rows for "
                    f"it. Give each volume a row, in order, or name a volume like {path.name},1."
                )
            scans.append(scan_of(self.files[path], who, int(number) - 1 if number else order[at] % n_volumes))
        return scans


def scan_of(file: ImageFile, who: str, volume: int) -> Scan:
    if not 0 <= volume < file.n_volumes:
        raise MindreadError(
            f"{file.path} has {file.n_volumes} volumes, counted from 1, but {who} asks for number {volume + 1}."
        )
    return Scan(file.path, who, None if file.n_volumes == 1 else volume)


def _entries(people: People, images: str) -> list[tuple[Path, str]]:
    """For each row, the folder to start from and a glob. It is empty where a cell could lead out of that folder."""
    if not is_pattern(images):
        table = people.having(images)
        paths = (text.replace("\\", "/") for text in table.text(images))
        return [(table.folder(at), glob.escape(text)) for at, text in enumerate(paths)]
    columns = {name: people.having(name).labels(name) for name in columns_named(images)}
    typed = {name: people.having(name).text(name) for name in columns}
    entries = []
    for at in range(len(people)):
        # The cell as typed, since case matters in a path, except that a spreadsheet's 12.0 is 12.
        cells = {name: (columns if typed[name][at].endswith(".0") else typed)[name][at] for name in columns}
        safe = all(cell.strip(".") and not re.search(r"[/\\\0]", cell) for cell in cells.values())
        pieces = _FIELD.split(images)
        pieces[1::2] = [glob.escape(cells[name]) for name in pieces[1::2]]
        entries.append((people.table.folder(at), "".join(pieces) if safe else ""))
    return entries


def _resolve(folder: Path, pattern: str, who: str, listing: Callable[[Path], list[str]]) -> list[Path]:
    """The file that matches, if any, or the two hemispheres' files."""
    if not pattern:
        raise MindreadError(f"The image pattern cannot be filled in for {quoted(who)}: a cell is a path, not a name.")
    matches = [folder]
    for part in Path(os.path.expanduser(pattern)).parts:  # noqa: PTH111 (which leaves an unknown ~name alone)
        if part == "**":
            matches = [below for match in matches for below in match.glob("**/")]
        elif set(part) & set("*?["):
            # The glob module would list and match a folder of thousands of images anew for each of them.
            literal = max(re.split(r"\[.+?\]|[*?]", part), key=len)
            matches = [
                match / name
                for match in matches
                for name in listing(match)
                if literal in name and fnmatch.fnmatchcase(name, part)
            ]
        else:
            matches = [match / part for match in matches]
    matches = [match for match in matches if os.path.isfile(match)]  # noqa: PTH113 (which takes any text)
    matches = [match for match in matches if not (match.suffix == ".hdr" and match.with_suffix(".img") in matches)]
    sides = {side_in(match.name) for match in matches} - {""}
    if len(matches) > 1 and not (len(matches) == len(sides) and len({without_side(m.name) for m in matches}) == 1):
        raise MindreadError(
            f"{len(matches)} images match {pattern} for {quoted(who)}: {listed((m.name for m in matches), 4)}. "
            "Make the pattern stricter."
        )
    return matches


def _listing(folder: Path) -> list[str]:
    return sorted(entry.name for entry in folder.iterdir() if entry.name[0] != ".") if folder.is_dir() else []


def shared_depth(paths: Sequence[Path]) -> int:
    """How many folders, from the top, all of these paths lie in."""
    levels = zip(*(path.parts[:-1] for path in paths), strict=False)
    return len(list(takewhile(lambda names: len(set(names)) == 1, levels)))


def stretches(given: Sequence[Scan | None], *columns: np.ndarray) -> np.ndarray:
    """Number each stretch of rows that come from one file and agree in every column."""
    scans = [scan or Scan(Path(), "", None) for scan in given]
    order = sorted(range(len(scans)), key=lambda row: (scans[row].path, scans[row].volume or 0))
    keys = [(scans[row].path, *(column[row] for column in columns)) for row in order]
    numbers = np.empty(len(scans), int)
    numbers[order] = np.cumsum([True, *(a != b for a, b in pairwise(keys))])
    return numbers
