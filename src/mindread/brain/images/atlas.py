"""An atlas: the region at each position, and the regions' names."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import nibabel as nib
import numpy as np
import pandas as pd

from mindread.brain.images.reading import blamed_on, in_space, open_map, read_map
from mindread.brain.spaces import Contents, Edges, Space
from mindread.files.cells import is_missing, key, listed, number, quoted
from mindread.files.delimited import parse_rows, separator_of_rows
from mindread.files.formats import decode
from mindread.files.reader import read_table
from mindread.runtime.errors import MindreadError

# Headings, without case or punctuation. Those of names are in order of preference.
_REGION = "(roi|region|label|parcel|structure|area)"
_NUMBER_HEADING = re.compile(rf"{_REGION}?(index|idx|id|number|num|no|nr|value|intensity|code|key)|{_REGION}|roilabel")
_NAME_HEADINGS = ["name", f"({_REGION}|full|long)name", f"{_REGION}|roilabel", ".*name.*", "description|abbr.*"]
_BACKGROUND = re.compile(r"(?i)backg|^bg$|unknown|unlabel|undefined|unassigned|^no|null|clear|outside|empty|wall|^\W*$")


class Atlas(NamedTuple):
    numbers: np.ndarray  # for each position of the grid; 0 is no region
    names: Mapping[int, str]

    def name(self, number: int) -> str:
        return self.names.get(number, f"region {number}") if number else "outside the atlas"


def read_atlas(given: Any, space: Space) -> Atlas:
    """From a path or a nibabel image."""
    file = open_map(given, "atlas")
    values = read_map(file)
    numbers = np.rint(values).astype(np.int32)
    if np.abs(values - numbers).max() > 0.1 or numbers.min() < 0:  # scaled integers come back slightly off
        raise MindreadError(
            f"{file.path} is not an atlas: it should hold a whole number for each region, and 0 outside."
        )
    placed = in_space(numbers, file, space)
    image = file.load()
    names = dict(image.names) if isinstance(image, Contents) else _names_inside(image)
    if not names and (path := file.image.get_filename() if file.image else file.path):
        names = _names_beside(Path(path), set(pd.unique(numbers).tolist()) - {0})
    return Atlas(placed, names)


def join_atlases(atlases: Sequence[Atlas]) -> Atlas | None:
    """One, or those of the left and the right. Numbers that both use rise on the right by a power of ten."""
    if len(atlases) < 2:
        return atlases[0] if atlases else None
    left, right = (set(np.unique(atlas.numbers).tolist()) - {0} for atlas in atlases)
    shift = 10 ** len(str(max(left | right))) if left & right else 0
    names = [{number: atlas.name(number) for number in own} for atlas, own in zip(atlases, (left, right), strict=True)]
    before = ("left ", "right ") if set(names[0].values()) & set(names[1].values()) else ("", "")
    return Atlas(
        np.where(atlases[1].numbers, atlases[1].numbers + shift, atlases[0].numbers),
        {n: before[0] + name for n, name in names[0].items()}
        | {n + shift: before[1] + name for n, name in names[1].items()},
    )


def name_regions(given: Any, space: Edges) -> Edges:
    """A connectome's atlas is a list of its regions in order, perhaps with their networks, or the atlas's image."""
    if isinstance(given, str | os.PathLike) and Path(given).suffix.lower() in (".txt", ".csv", ".tsv"):
        names, networks = _listed_regions(Path(given).expanduser(), space.n_regions)
    else:
        file = open_map(given, "atlas")
        atlas = read_atlas(file, file.space)
        names, networks = [atlas.name(n) for n in np.unique(atlas.numbers).tolist() if n], []
    if len(names) != space.n_regions:
        raise MindreadError(
            f"The atlas has {len(names):,} regions, but the connectomes have {space.n_regions:,}. List those in order."
        )
    if len(set(names)) == len(names) and set(names) == set(space.stated):
        order = [names.index(name) for name in space.stated]
        names, networks = list(space.stated), [networks[at] for at in order if networks]
    return replace(space, given=tuple(names), given_networks=tuple(networks))


def _listed_regions(path: Path, count: int) -> tuple[list[str], list[str]]:
    with blamed_on(path, "a list of regions"):
        lines, separator = _lines(path)
        first = _cells(lines[0], separator)
    networks = [cell for cell in first if _bare(cell) in ("network", "networks", "networkname", "system", "community")]
    named = [cell for cell in first if _name_rank(cell) is not None and cell not in networks]
    if named:
        names = _by_header(path, named)[1]
        groups = list(read_table(path, networks).text(networks[0])) if networks else []
    else:
        names, groups = _by_content(lines, separator)[1], []
    start = int(len(names) == count + 1 and bool(_BACKGROUND.search(names[0])))
    return names[start:], groups[start:]


def atlas_of_networks(space: Edges) -> Atlas | None:
    """Its regions are the edges within a network, and those between each two."""
    if not space.networks:
        return None
    codes, names = pd.factorize(np.array(space.networks))
    ends = codes[np.array(space.ends)]
    pairs, numbers = np.unique(ends if space.directed else np.sort(ends, axis=0), axis=1, return_inverse=True)
    link = "to" if space.directed else "with"
    words = [f"within {names[a]}" if a == b else f"{names[a]} {link} {names[b]}" for a, b in pairs.T]
    return Atlas(numbers.ravel().astype(np.int32) + 1, dict(enumerate(words, 1)))


def _names_inside(image: Any) -> dict[int, str]:
    if isinstance(image, nib.GiftiImage):
        return image.labeltable.get_labels_as_dict()
    if isinstance(image, nib.Cifti2Image) and isinstance(axis := image.header.get_axis(0), nib.cifti2.LabelAxis):
        return {number: name for number, (name, _) in axis.label[0].items()}
    return {}


def _names_beside(atlas: Path, present: set[int]) -> dict[int, str]:
    """The names of the regions that are `present`, from a list with the atlas's own name."""
    stem = re.sub(r"(?i)(\.\w+)(\.gz)?$", "", atlas.name)
    lists = (atlas.with_name(name + suffix) for name in (stem, f"{stem}.nii") for suffix in (".tsv", ".csv", ".txt"))
    path = next(filter(Path.is_file, lists), None)
    if path is None:
        return {}
    lines, separator = _lines(path)
    if not lines:
        return {}
    first = _cells(lines[0], separator)
    has_header = all(number(cell) is None for cell in first)
    if has_header and (named := [cell for cell in first if _is_number_heading(cell) or _name_rank(cell) is not None]):
        candidates, names = _by_header(path, named)
    else:
        candidates, names = _by_content(lines[has_header:], separator)
    return _match(path, candidates, names, present) if candidates and names else {}


def _lines(path: Path) -> tuple[list[str], str]:
    """A list's lines, and what separates their cells."""
    lines = [line for line in decode(path.read_bytes()).splitlines() if line.strip() and not line.startswith("#")]
    return lines, separator_of_rows("\n".join(lines)) or " "


def _cells(line: str, separator: str) -> list[str]:
    line = " ".join(line.split()) if separator == " " else line
    return [cell.strip() for cell in next(parse_rows([line], separator))]


def _bare(heading: str) -> str:
    return re.sub(r"[\W_]+", "", key(heading))


def _is_number_heading(heading: str) -> bool:
    return _NUMBER_HEADING.fullmatch(_bare(heading)) is not None


def _name_rank(heading: str) -> int | None:
    return next((rank for rank, form in enumerate(_NAME_HEADINGS) if re.fullmatch(form, _bare(heading))), None)


def _by_header(path: Path, headings: Sequence[str]) -> tuple[dict[str, list[str]], list[str]]:
    """The columns that may hold the regions' numbers, and the names. A column with no heading only counts rows."""
    table = read_table(path, headings)
    columns = {name: list(table.text(name)) for name in table.columns if _bare(name) and "unnamed" not in key(name)}
    numeric = {name: cells for name, cells in columns.items() if _are_numbers(cells)}
    words = [name for name, cells in columns.items() if _are_names(cells)]
    ranks = {name: rank for name in words if (rank := _name_rank(name)) is not None}
    if not ranks and len(words) > 1:
        raise MindreadError(f'{path}: the names of the regions could be in {listed(words)}. Call their column "name".')
    chosen = min(words, key=lambda name: ranks.get(name, len(_NAME_HEADINGS)), default=None)
    headed = {name: cells for name, cells in numeric.items() if _is_number_heading(name)}
    return headed or numeric, columns[chosen] if chosen else []


def _by_content(lines: Sequence[str], separator: str) -> tuple[dict[str, list[str]], list[str]]:
    """The same with no header to go by: any column of numbers, and the fullest column of words."""
    if separator == " ":  # words that follow each other are one name
        pattern = r'"[^"]*"|[-\d.]+(?!\S)|\S+(?:\s+(?![-\d.]+(?!\S)|["#])\S+)*'
        rows = [[cell.strip('"') for cell in re.findall(pattern, line)] for line in lines]
    else:
        rows = [_cells(line, separator) for line in lines]
    columns = {f"column {at + 1}": list(cells) for at, cells in pd.DataFrame(rows).fillna("").items()}
    names = max(filter(_are_names, columns.values()), key=lambda cells: sum(map(len, set(cells))), default=[])
    return {name: cells for name, cells in columns.items() if _are_numbers(cells)}, names


def _are_numbers(cells: Sequence[str]) -> bool:
    return 2 * sum(number(cell) is not None for cell in cells) > len(cells)


def _are_names(cells: Sequence[str]) -> bool:
    """Words, and not colours such as #ff00aa."""
    words = [cell for cell in cells if re.search(r"[^\W\d_]", cell) and cell[0] != "#" and number(cell) is None]
    return 2 * len(words) >= len(cells) > 0


def _match(path: Path, candidates: Mapping[str, list[str]], names: list[str], present: set[int]) -> dict[int, str]:
    """Pair the names with the column of numbers that covers most regions, unless that could misname one."""
    listings = {
        column: [(int(n), name) for n, name in zip(map(number, cells), names, strict=True) if n is not None]
        for column, cells in candidates.items()
    }
    covered = {column: len(present & dict(pairs).keys()) for column, pairs in listings.items()}
    best = [column for column in listings if covered[column] == max(covered.values())]
    best = [column for column in best if not _repeated(listings[column], present)] or best
    best = [column for column in best if not _counts_from_zero(dict(listings[column]), present)] or best
    first, *others = ({n: name for n, name in listings[column] if n in present} for column in best)
    if any(other != first for other in others):
        raise MindreadError(
            f'{path}: the numbers of the regions could be in {listed(best)}. Keep one, under the heading "index".'
        )
    if repeated := _repeated(listings[best[0]], present):
        raise MindreadError(f"{path} gives region {repeated[0]} more than one name. Keep one row for each region.")
    if _counts_from_zero(listing := dict(listings[best[0]]), present):
        raise MindreadError(
            f"{path} counts from 0, which it calls {quoted(listing[0])}, but in the atlas 0 is outside and the regions "
            f"run from {min(present)} to {max(present)}. Number the list as the atlas is numbered."
        )
    return {n: name for n, name in first.items() if not is_missing(name)}


def _repeated(pairs: Iterable[tuple[int, str]], present: set[int]) -> list[int]:
    seen: dict[int, str] = {}
    return [n for n, name in pairs if n in present and seen.setdefault(n, name) != name]


def _counts_from_zero(listing: Mapping[int, str], present: set[int]) -> bool:
    return 0 in listing and not _BACKGROUND.search(listing[0]) and max(listing) != max(present)
