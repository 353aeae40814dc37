"""One kind of measurement in a study: a set of images, or a set of columns."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from mindread.brain.images.preparation import Preparation
from mindread.brain.images.tiles import Tile, Tiles
from mindread.brain.spaces import Space


@dataclass(frozen=True, eq=False)
class Modality:
    """`source` is what the user gave as `images` or `features`.

    Images have a `space`, of which the model uses the `positions` in the mask; `n_missing` were lost to NaN.
    `choices` are the shares of the folds that chose each width of smoothing, if there were several.
    A table has `features`, and uses them all.
    """

    name: str
    source: str
    positions: np.ndarray
    space: Space | None = None
    features: tuple[str, ...] = ()
    n_missing: int = 0
    preparation: Preparation = field(default_factory=Preparation)
    choices: tuple[float, ...] = ()

    @property
    def unit(self) -> str:
        return self.space.unit if self.space else "features"

    @property
    def size(self) -> str:
        """In words, such as 68 features."""
        return "1 feature" if len(self.features) == 1 else f"{len(self.positions):,} {self.unit}"

    @property
    def suffix(self) -> str:
        return self.space.suffix if self.space else ".tsv"

    def endings(self) -> dict[str, str]:
        """See `Space.endings`."""
        return self.space.endings(self.name) if self.space else {"": f"_{self.name}.tsv"}

    def image(self, values: np.ndarray, names: list[str], outside: float = 0) -> Any:
        """Values of shape (map, position) as an image on the input's grid."""
        assert self.space is not None
        return self.space.filled(values, self.positions, names, outside)

    def frame(self, columns: dict[str, np.ndarray], classes: list[str]) -> pd.DataFrame:
        """Values of shape (class, feature) as a table with a row for each feature, and each class if several."""
        names = {"class": np.repeat(classes, len(self.features))} if len(classes) > 1 else {}
        values = {name: column.ravel() for name, column in columns.items()}
        return pd.DataFrame(names | {"feature": np.tile(self.features, len(classes))} | values)


class Columns:
    """A table's values, visited as images are: they are a single tile, which is divided by `scales`."""

    def __init__(self, values: np.ndarray, scales: np.ndarray | float = 1.0) -> None:
        self.values, self.scales = values, scales
        self.present = ~np.isnan(values).all(axis=1)

    @property
    def fingerprints(self) -> list[bytes]:
        """In single precision, so that a table which was saved again keeps them."""
        with np.errstate(over="ignore"):
            rows = np.where(np.isnan(self.values), np.nan, self.values).astype(np.float32, order="C")  # one kind of NaN
        return [hashlib.sha256(row.data).digest() for row in rows]

    def map[T](self, function: Callable[[Tile], T], label: str) -> Iterator[T]:
        yield function(Tile(np.arange(len(self.values)), np.arange(self.values.shape[1]), self.values / self.scales))


@dataclass(frozen=True)
class Images:
    """The images of the rows that are `present`. With `stand_ins` (A, B), the others' are A·B·X, and else 0.

    With `scales`, the values at `positions` are divided by them.
    """

    tiles: Tiles | None  # None if no row has an image
    present: np.ndarray
    stand_ins: tuple[np.ndarray, np.ndarray] | None = None
    positions: np.ndarray | None = None
    scales: np.ndarray = field(default_factory=lambda: np.empty(0))

    def scaled(self, positions: np.ndarray, scales: np.ndarray) -> "Images":
        return replace(self, positions=positions, scales=scales) if len(scales) else self

    @property
    def fingerprints(self) -> list[bytes]:
        own = iter(self.tiles.fingerprints if self.tiles else ())
        return [next(own) if there else b"" for there in self.present]

    def map[T](self, function: Callable[[Tile], T], label: str) -> Iterator[T]:
        if self.tiles is None:
            return iter(())
        return self.tiles.map(lambda tile: function(self._spread(tile)), label)

    def _spread(self, tile: Tile) -> Tile:
        if self.positions is not None:
            tile.values[:] /= self.scales.take(np.searchsorted(self.positions, tile.positions), mode="clip")
        if self.present.all():
            return tile
        rows = np.flatnonzero(self.present)[tile.rows]
        if self.stand_ins is None:
            return tile._replace(rows=rows)
        terms, mix = self.stand_ins
        with np.errstate(invalid="ignore"):  # where a voxel is not finite, and so outside the mask
            values = np.vstack([tile.values, terms @ (mix[:, rows] @ tile.values)])
        rows = np.concatenate([rows, np.flatnonzero(~self.present)])
        return Tile(np.sort(rows), tile.positions, values[np.argsort(rows)])


Values = Images | Columns
