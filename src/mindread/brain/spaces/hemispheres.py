"""Two files, one for each hemisphere, as one space."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mindread.brain.spaces.base import Space
from mindread.brain.spaces.cortex import Cortex, Patch
from mindread.brain.spaces.surface import Surface


@dataclass(frozen=True)
class Hemispheres(Cortex):
    """`names` are what the files of each side's maps are called after."""

    kind = "hemispheres"
    left: Surface
    right: Surface
    names: tuple[str, str] = field(default=("lh", "rh"), compare=False)

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> "Hemispheres":
        return cls(Surface.restored(saved["left"]), Surface.restored(saved["right"]), tuple(saved["names"]))

    def saved(self) -> dict[str, Any]:
        return {"kind": self.kind, "left": self.left.saved(), "right": self.right.saved(), "names": self.names}

    @property
    def size(self) -> int:
        return self.left.size + self.right.size

    @property
    def suffix(self) -> str:
        return self.left.suffix

    @property
    def patches(self) -> list[Patch]:
        return [self.left.patches[0], self.right.patches[0]._replace(start=self.left.size)]

    def __str__(self) -> str:
        return f"{self.size:,} vertices of both hemispheres, in {self.left.form}'s format"

    def difference(self, other: Space) -> str | None:
        if not isinstance(other, Hemispheres):
            return self.unlike(other)
        return self.left.difference(other.left) or self.right.difference(other.right)

    def reorder(self, values: np.ndarray, other: "Hemispheres") -> np.ndarray:
        left, right = np.split(values, [self.left.size])
        return np.concatenate([self.left.reorder(left, other.left), self.right.reorder(right, other.right)])

    def image(self, values: np.ndarray, names: list[str]) -> dict[str, Any]:
        left, right = map(np.ascontiguousarray, np.split(values, [self.left.size], axis=1))
        return {"left": self.left.image(left, names), "right": self.right.image(right, names)}

    def endings(self, name: str) -> dict[str, str]:
        return {"left": f"_{self.names[0]}{self.left.suffix}", "right": f"_{self.names[1]}{self.right.suffix}"}
