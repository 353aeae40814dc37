"""From a column of paths, or a pattern such as `{participant_id}/anat/*_gm.nii.gz`, to each row's image."""

import fnmatch
import glob
import os
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from mindread.brain.images import ImageFile, Scan, open_image
from mindread.brain.people import People
from mindread.files.cells import listed, quoted
from mindread.runtime.errors import MindreadError

_FIELD = re.compile(r"\{([^{}]+)\}")
_SUFFIX = re.compile(r"(?i)(\.(dscalar|dtseries|func|shape))?\.(nii|img|hdr|gii|mgz|mgh|mnc)(\.\w+)?$")
_VOLUME = re.compile(r"(?s)(.*?)(?:,\s*(\d{1,9}))?")  # SPM's way to name one volume: bold.nii,12


def is_pattern(images: str) -> bool:
    return bool(_FIELD.search(images) or _SUFFIX.search(images))


def columns_named(images: str) -> list[str]:
    return _FIELD.findall(images) if is_pattern(images) else [images]


def short_name(images: str) -> str:
    """A name for the modality: the column, or what is constant in the file's name."""
    return _FIELD.sub("", _SUFFIX.sub("", Path(images).name)) if is_pattern(images) else images


def find_scans(people: People, images: str) -> tuple[list[Scan], dict[Path, ImageFile]]:
    """Each row's image, and the header of each file.

    The rows that name a 4-D file take its volumes in order, counting the rows that have since been left out.
    """
    in_main = all(map(people.table.has, columns_named(images)))
    everyone = replace(people, table=people.whole) if in_main else people
    entries = _entries(everyone, images)
    rows_naming = Counter[tuple[Path, str]]()
    order = []
    for entry in entries:
        order.append(rows_naming[entry])
        rows_naming[entry] += 1

    listing = cache(_listing)
    paths: dict[tuple[Path, str], Path] = {}
    files: dict[Path, ImageFile] = {}
    scans = []
    for at, who in zip(people.table.row if in_main else range(len(people)), people.names(), strict=True):
        folder, text = entries[at]
        name, number = _VOLUME.fullmatch(text).groups()  # type: ignore[union-attr]
        if (folder, name) not in paths:
            paths[folder, name] = _resolve(folder, name, who, listing)
        path = paths[folder, name]
        if path not in files:
            files[path] = open_image(path)
        n_volumes = files[path].n_volumes
        if number and not 1 <= int(number) <= n_volumes:
            raise MindreadError(f"{path} has {n_volumes} volumes, counted from 1, but {who} asks for number {number}.")
        if not number and n_volumes not in (1, rows_naming[entries[at]]):
            raise MindreadError(
                f"{path} ({who}) has {n_volumes} volumes, but the table has {rows_naming[entries[at]]} rows for it. "
                f"Give each volume a row, in order, or name a volume like {path.name},1."
            )
        scans.append(Scan(path, who, None if n_volumes == 1 else int(number) - 1 if number else order[at]))
    return scans, files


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


def _resolve(folder: Path, pattern: str, who: str, listing: Callable[[Path], list[str]]) -> Path:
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
    if not matches:
        raise MindreadError(
            f"There is no image {folder / pattern} for {quoted(who)}. "
            "Paths start from the table's folder. Correct it, or leave the row out with --where."
        )
    if len(matches) > 1:
        raise MindreadError(
            f"{len(matches)} images match {pattern} for {quoted(who)}: {listed((m.name for m in matches), 4)}. "
            "Make the pattern stricter."
        )
    return matches[0]


def _listing(folder: Path) -> list[str]:
    return sorted(entry.name for entry in folder.iterdir() if entry.name[0] != ".") if folder.is_dir() else []


def stretches(scans: list[Scan], *columns: np.ndarray) -> np.ndarray:
    """Number each stretch of rows that come from one file and agree in every column."""
    order = sorted(range(len(scans)), key=lambda row: (scans[row].path, scans[row].volume or 0))
    keys = [(scans[row].path, *(column[row] for column in columns)) for row in order]
    numbers = np.empty(len(scans), int)
    numbers[order] = np.cumsum([True, *(a != b for a, b in pairwise(keys))])
    return numbers
