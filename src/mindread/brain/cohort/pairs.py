"""Two sources of images that are the two hemispheres of one measurement, and so are one modality."""

from collections.abc import Sequence
from pathlib import Path

from mindread.brain.cohort.columns import scans_by_row
from mindread.brain.cohort.people import People
from mindread.brain.cohort.sources import ImageSource
from mindread.brain.images.reading import ImageFile, Scan, both_sides, side_of
from mindread.brain.spaces.mesh import LEFT, RIGHT, without_side
from mindread.runtime.errors import MindreadError


class Paired:
    """A row has the modality if it has both files. They go by the first one's path."""

    def __init__(self, first: ImageSource, second: ImageSource) -> None:
        self.sources = first, second
        self.text, self.columns = f"{first.text} and {second.text}", [*first.columns, *second.columns]
        self.files: dict[Path, ImageFile] = {}
        words = [[word for word in source.name.replace(".", "_").split("_") if word] for source in self.sources]
        self.name = "_".join(word for word in words[0] if word in words[1] and word != "hemi") or "cortex"

    def find(self, people: People) -> list[Scan | str]:
        return [self._join(*found) for found in zip(*(source.find(people) for source in self.sources), strict=True)]

    def _join(self, first: Scan | str, second: Scan | str) -> Scan | str:
        if isinstance(first, str) or isinstance(second, str):
            return first if isinstance(first, str) else second
        files = self.sources[0].files[first.path], self.sources[1].files[second.path]
        if first.path not in self.files:
            self.files[first.path] = both_sides(*files)
        if first.volume != second.volume or {part.path for part in self.files[first.path].parts} != {
            file.path for file in files
        }:
            raise MindreadError(f"{first} is paired with {second}. Stack both hemispheres alike, in the same order.")
        return first


def find_pairs(sources: Sequence[ImageSource], people: People) -> list[list[int]]:
    """The places among `sources` of each left hemisphere and of the right one that goes with it."""
    if len(sources) < 2:
        return []
    firsts = [next(filter(None, scans_by_row(people, source)), None) for source in sources]
    files = {at: sources[at].files[scan.path] for at, scan in enumerate(firsts) if scan}
    return couples(files)


def couples(files: dict[int, ImageFile]) -> list[list[int]]:
    """Those whose names differ only in the side go together, and then the rest in the order given."""
    lefts, rights = ([at for at, file in files.items() if side_of(file) == side] for side in (LEFT, RIGHT))
    pairs = []
    for left in list(lefts):
        name = without_side(files[left].path.name)
        if same := [right for right in rights if without_side(files[right].path.name) == name]:
            pairs.append([left, same[0]])
            lefts.remove(left)
            rights.remove(same[0])
    return pairs + [[left, right] for left, right in zip(lefts, rights, strict=False) if len(lefts) == len(rights)]


def grouped(count: int, pairs: Sequence[Sequence[int]]) -> list[list[int]]:
    """The places that make up each modality, in the order of their first."""
    alone = set(range(count)).difference(*pairs)
    return sorted([*map(list, pairs), *([at] for at in alone)], key=min)


def joined(sources: Sequence[ImageSource], pairs: Sequence[Sequence[int]]) -> list[ImageSource]:
    groups = [[sources[at] for at in group] for group in grouped(len(sources), pairs)]
    return [Paired(*group) if len(group) == 2 else group[0] for group in groups]
