"""What every kind of space must do."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

FWHM_IN_SDS = 2.3548200450309493


@dataclass(frozen=True)
class Space:
    """The places that one image gives a value to. Values travel as flat vectors, and a position is a place in one."""

    kind: ClassVar[str]
    unit: ClassVar[str]
    extent_power: ClassVar[float] = 0.5  # what a cluster's size is raised to, when it is enhanced

    @property
    def size(self) -> int:
        raise NotImplementedError

    @property
    def suffix(self) -> str:
        """Of the files that maps are written to."""
        raise NotImplementedError

    @property
    def lattice(self) -> tuple[int, ...]:
        """The shape, first axis fastest, in which positions that are close share a tile."""
        return (self.size,)

    def saved(self) -> dict[str, Any]:
        """As JSON, for `restored`."""
        return {"kind": self.kind, **vars(self)}

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> "Space":
        raise NotImplementedError

    def maps_of(self, image: Any) -> np.ndarray:
        """The values of a nibabel image in this space, with one map along the first axis."""
        return np.asanyarray(image.dataobj)

    def difference(self, other: "Space") -> str | None:
        """How this space departs from `other`, in words, or None if `reorder` can take values from here to there."""
        raise NotImplementedError

    def unlike(self, other: "Space") -> str:
        return f"it is {self}, not {other}"

    def reorder(self, values: np.ndarray, other: Any) -> np.ndarray:
        """Put a flat image from this space into the order of `other`, which has no `difference` from it."""
        return values

    def resample(self, labels: np.ndarray, other: "Space") -> np.ndarray | None:
        """A mask or an atlas from this space on one that differs from it, or None if that cannot be done."""
        return None

    def image(self, values: np.ndarray, names: list[str]) -> Any:
        """An image in the input's format, from single-precision values (map, size), with a name for each map."""
        raise NotImplementedError

    def filled(self, values: np.ndarray, positions: np.ndarray, names: list[str], outside: float) -> Any:
        """The `image` that has `values` at these positions, and is `outside` elsewhere."""
        whole = np.full((len(values), self.size), outside, np.float32)
        whole[:, positions] = values
        return self.image(whole, names)

    def endings(self, name: str) -> dict[str, str]:
        """How the files of one map end, if they must be told from those of another modality, by the `image`'s key."""
        return {"": f"_{name}{self.suffix}"}

    def places(self, positions: np.ndarray) -> pd.DataFrame:
        """What is known of where each of these is."""
        raise NotImplementedError

    def linked(self, positions: np.ndarray) -> np.ndarray:
        """Which of these have neighbours that are known."""
        return np.ones(len(positions), bool)

    def links(self, positions: np.ndarray) -> np.ndarray:
        """(2, link): the places among `positions` of each pair of neighbours.

        A place past the last is a junction, which has no value, and joins all that are linked to it.
        """
        raise NotImplementedError

    def graph(self, positions: np.ndarray) -> sparse.csr_array:
        """The `links`, both ways."""
        a, b = self.links(positions).astype(np.int32)
        n = max(len(positions), b.max(initial=0) + 1)
        return sparse.csr_array((np.ones(2 * len(a), bool), (np.r_[a, b], np.r_[b, a])), (n, n))

    def components(self, positions: np.ndarray) -> np.ndarray:
        """A number for each of these, which those that touch share."""
        return connected_components(self.graph(positions), directed=False)[1][: len(positions)]

    def blur(self, width: float) -> Callable[[np.ndarray], np.ndarray]:
        """A function that smooths a finite flat image, to this full width at half maximum in millimetres.

        Raises ValueError, with the reason and the remedy, if there are no distances to smooth over.
        """
        raise NotImplementedError


class Contents(NamedTuple):
    """All of a file that nibabel has no image for."""

    space: Space
    maps: np.ndarray  # (map, position)
    names: Mapping[int, str] = {}  # of an atlas's regions
