"""What `images=` stands for. Beside columns and patterns, Python may give a list with an image for each row."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import pandas as pd

from mindread.brain.cohort.paths import SUFFIX, VOLUME, Pattern, columns_named, scan_of, shared_depth
from mindread.brain.cohort.people import People
from mindread.brain.images.reading import ImageFile, Scan, is_image, open_image
from mindread.brain.options import several
from mindread.brain.spaces.mesh import side_in
from mindread.files.cells import key, quoted
from mindread.runtime.errors import MindreadError

LIST = "<list>"
"""What a result keeps of a list of images, whose paths would name people."""


class Listed:
    """One modality's images, in the order of the rows of the whole table. A 4-D one covers a row for each volume."""

    text, name, columns = LIST, "images", list[str]()

    def __init__(self, items: Sequence[Any], people: People, argument: str) -> None:
        self.files: dict[Path, ImageFile] = {}
        self._rows: list[tuple[ImageFile, int] | str] = []
        file_names: list[str] = []
        folder = _folder(items, people)
        for at, item in enumerate(items):
            rows = self._open(item, folder, f"{argument}[{at}]" if len(items) > 1 else argument)
            file_name = item.get_filename() if is_image(item) else item if _is_path(item) else None
            self._rows += rows
            file_names += [str(file_name or "")] * len(rows)
        if len(self._rows) != len(people.whole):
            raise MindreadError(
                f"{argument} holds {len(self._rows):,} images, but {people.whole.name} has {len(people.whole):,} rows. "
                "Give one for each row, in order, with None where there is none."
            )
        if people.id_column:
            _refuse_another_order(file_names, list(people.whole.labels(people.id_column)))

    def _open(self, item: Any, folder: Path, place: str) -> list[tuple[ImageFile, int] | str]:
        if _is_nothing(item):
            return [place]
        if is_image(item):
            path, number = Path(place), None
            self.files[path] = open_image(path, item)
        elif _is_path(item):
            name, number = VOLUME.fullmatch(os.fspath(item)).groups()  # type: ignore[union-attr]
            path = folder / Path(name).expanduser()
            if not path.is_file():
                return [str(path)]
            self.files[path] = self.files.get(path) or open_image(path)
        else:
            raise MindreadError(
                f"{place} is of type {type(item).__name__}. Give a column, a pattern, or paths or nibabel images."
            )
        file = self.files[path]
        return [(file, volume) for volume in ([int(number) - 1] if number else range(file.n_volumes))]

    def find(self, people: People) -> list[Scan | str]:
        """Each row's image or, where there is none, the path that was tried."""
        found = zip((self._rows[row] for row in people.table.row), people.names(), strict=True)
        return [row if isinstance(row, str) else scan_of(row[0], who, row[1]) for row, who in found]


class ImageSource(Protocol):
    """One modality's images. `files` gathers the headers of those that have been found."""

    text: str
    columns: list[str]
    files: dict[Path, ImageFile]

    @property
    def name(self) -> str: ...

    def find(self, people: People) -> list[Scan | str]: ...


def columns_in(images: Any) -> list[str]:
    """The columns that the table must have for these images to be found."""
    texts = [os.fspath(entry) for entry in several(images) if _is_path(entry) and not _is_one_image(entry)]
    return [name for text in texts for name in columns_named(text)]


def read_sources(images: Any, people: People, table: object) -> list[ImageSource]:
    """A source for each modality. `table` is what the user gave, with which a pandas Series is aligned."""
    entries = several(images)
    if len(entries) > 1 and all(map(_is_one_image, entries)) and not _is_whole_series(entries[0], people):
        return [Listed(_aligned(images, table), people, "images")]
    sources: list[ImageSource] = []
    for at, entry in enumerate(entries):
        argument = f"images[{at}]" if len(entries) > 1 else "images"
        if _is_path(entry) and not (len(people.whole) == 1 and _is_one_image(entry) and Path(entry).is_file()):
            sources.append(Pattern(os.fspath(entry)))
        else:
            sources.append(Listed(_aligned(entry, table), people, argument))
    return sources


def _is_path(entry: object) -> bool:
    return isinstance(entry, str | os.PathLike)


def _is_nothing(entry: object) -> bool:
    return not entry if isinstance(entry, str) else pd.isna(entry) is True


def _is_one_image(entry: Any) -> bool:
    """An image, a plain path to one, or the lack of one: not a column, a pattern or a list."""
    if _is_nothing(entry) or not _is_path(entry):
        return _is_nothing(entry) or is_image(entry)
    name = VOLUME.fullmatch(os.fspath(entry))[1]  # type: ignore[index]
    is_curv = bool(side_in(Path(name).name)) and (len(Path(name).parts) > 1 or Path(name).is_file())
    return (is_curv or bool(SUFFIX.search(name))) and not re.search(r"\{.+\}|[*?]", name)


def _is_whole_series(entry: Any, people: People) -> bool:
    """Whether this image has a volume for every row, and so is a modality by itself."""
    if _is_nothing(entry):
        return False
    if is_image(entry):
        return open_image(Path("images[0]"), entry).n_volumes == len(people.whole)
    path = _folder([entry], people) / Path(entry).expanduser()
    return path.is_file() and open_image(path).n_volumes == len(people.whole)


def _folder(items: Sequence[Any], people: People) -> Path:
    """Where the paths of a list start: here, as `glob` gives them, unless none is here, as when a table gave them."""
    here = any(Path(VOLUME.fullmatch(os.fspath(item))[1]).is_file() for item in items if _is_path(item))  # type: ignore[index]
    return Path() if here else people.whole.folder(0)


def _aligned(images: Any, table: object) -> list[Any]:
    if not (isinstance(images, pd.Series) and isinstance(table, pd.DataFrame)) or images.index.equals(table.index):
        return several(images)
    if not (images.index.is_unique and table.index.isin(images.index).all()):
        raise MindreadError("images and the table have different indexes. Give them one, or make images a list.")
    return list(images[table.index])


def _refuse_another_order(paths: Sequence[str], ids: Sequence[str]) -> None:
    """A sorted list has sub-10 before sub-2. Where the files' names show whose they are, they must follow the table."""
    own = [_words(name) for name in ids]
    known = dict(zip(own, ids, strict=True))
    lengths = set(map(len, known)) - {0}
    shared = shared_depth([Path(path) for path in paths if path])
    named = []
    for words in (_words("/".join(Path(path).parts[shared:])) for path in paths):
        named.append({words[at : at + n] for n in lengths for at in range(len(words))} & known.keys())
    everywhere = set.intersection(*(names for names, path in zip(named, paths, strict=True) if path), set(known))
    # A bare number in a file's name may be anything, unless the files have everyone's between them.
    numbers_tell = len(set().union(*named)) >= len({name for name, path in zip(own, paths, strict=True) if path})
    for row, (name, names) in enumerate(zip(own, named, strict=True)):
        others = sorted(other for other in names - everywhere if numbers_tell or not "".join(other).isdecimal())
        if name and name not in names and others:
            raise MindreadError(
                f"Row {row + 1} is of {quoted(ids[row])}, but its image, {paths[row]}, is named after "
                f"{quoted(known[others[0]])}. List the images in the table's order, or give a pattern or a column."
            )


def _words(text: str) -> tuple[str, ...]:
    return tuple(word.lstrip("0") or "0" for word in re.findall(r"\d+|[^\W\d_]+", key(text)))
