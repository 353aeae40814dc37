"""The edges of a connectome."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mindread.brain.spaces.base import Space

_SCHAEFER = re.compile(r"\d+Networks_[LR]H_([^_]+)")


@dataclass(frozen=True)
class Edges(Space):
    """Those above the diagonal or, if they are `directed`, all that are off it, row by row.

    `stated` are the regions' names in the files. `given` and `given_networks` are from the user's list.
    """

    kind, unit = "edges", "edges"
    n_regions: int
    directed: bool = False
    stated: tuple[str, ...] = field(default=(), repr=False)
    from_series: bool = False
    is_covariance: bool = field(default=False, compare=False)
    given: tuple[str, ...] = field(default=(), repr=False, compare=False)
    given_networks: tuple[str, ...] = field(default=(), repr=False, compare=False)

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> "Edges":
        return cls(**{name: tuple(v) if isinstance(v, list) else v for name, v in saved.items() if name != "kind"})  # type: ignore[arg-type]

    def saved(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("kind", *self.__match_args__)}

    @property
    def size(self) -> int:
        return self.n_regions * (self.n_regions - 1) // (1 if self.directed else 2)

    @property
    def suffix(self) -> str:
        return ".tsv"

    @cached_property
    def ends(self) -> tuple[np.ndarray, ...]:
        """Each edge's row and column."""
        n = self.n_regions
        return np.nonzero(~np.eye(n, dtype=bool)) if self.directed else np.triu_indices(n, 1)

    @property
    def names(self) -> list[str]:
        return list(self.given or self.stated) or [f"region {at + 1}" for at in range(self.n_regions)]

    @property
    def networks(self) -> list[str]:
        """Each region's: from the user's list, or from names like 7Networks_LH_Vis_1 and Auditory_01. Or none."""
        if self.given_networks:
            return list(self.given_networks)
        found = [known[1] if (known := _SCHAEFER.match(n)) else re.sub(r"[\W_]*\d+$", "", n) for n in self.names]
        return found if all(found) and 1 < len(set(found)) <= self.n_regions / 2 else []

    def __str__(self) -> str:
        what = "correlations over time" if self.from_series else "a directed matrix" if self.directed else "a matrix"
        return f"{what} of {self.n_regions:,} regions"

    def difference(self, other: Space) -> str | None:
        if not isinstance(other, Edges) or str(self) != str(other):
            return self.unlike(other)
        if self.stated and other.stated and self.stated != other.stated:
            if strangers := set(self.stated) - set(other.stated):
                return f'it has other regions, such as "{min(strangers)}"'
            if len(set(self.stated)) < self.n_regions:
                return "its regions are in another order, and their names repeat"
        return None

    def reorder(self, values: np.ndarray, other: "Edges") -> np.ndarray:
        if self.stated == other.stated or not (self.stated and other.stated):
            return values
        order = pd.Index(self.stated).get_indexer(pd.Index(other.stated))
        return self.matrix(values, 0)[np.ix_(order, order)][other.ends]

    def resample(self, labels: np.ndarray, other: Space) -> np.ndarray | None:
        if not isinstance(other, Edges) or self.n_regions != other.n_regions:
            return None
        if self.stated and other.stated and self.stated != other.stated:
            return None
        return self.matrix(labels, 0)[other.ends]

    def matrix(self, values: np.ndarray, diagonal: float) -> np.ndarray:
        """(..., region, region), from (..., edge)."""
        whole = np.full((*values.shape[:-1], self.n_regions, self.n_regions), diagonal, values.dtype)
        rows, columns = self.ends
        whole[..., columns, rows] = values
        whole[..., rows, columns] = values
        return whole

    def filled(self, values: np.ndarray, positions: np.ndarray, names: list[str], outside: float) -> pd.DataFrame:
        table = super().filled(values, positions, names, outside)
        return table.mask(np.tile(np.eye(self.n_regions, dtype=bool), (len(values), 1)), outside)

    def image(self, values: np.ndarray, names: list[str]) -> pd.DataFrame:
        """A matrix with the regions' names. Those of several classes are stacked."""
        index = pd.Index(self.names, name="region")
        frames = [pd.DataFrame(matrix, index, self.names) for matrix in self.matrix(values, 0)]
        return frames[0] if len(frames) == 1 else pd.concat(frames, keys=names, names=["class"])

    def places(self, positions: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(
            {
                f"{what}_{letter}": np.array(names, object)[end[positions]]
                for what, names in (("region", self.names), ("network", self.networks))
                for letter, end in zip("ab", self.ends, strict=True)
                if names
            }
        )

    def links(self, positions: np.ndarray) -> np.ndarray:
        """Edges touch if they share a region, so each region is a junction."""
        return np.hstack([[np.arange(len(positions)), len(positions) + end[positions]] for end in self.ends])

    def blur(self, width: float) -> Callable[[np.ndarray], np.ndarray]:
        raise ValueError("edges have no distances between them. Leave it out")
