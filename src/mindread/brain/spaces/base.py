"""What every kind of space must do."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np


@dataclass(frozen=True)
class Space:
    """The places that one image gives a value to. Values travel as flat vectors, and a position is a place in one."""

    kind: ClassVar[str]
    unit: ClassVar[str]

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
