"""Relabellings that are as likely as the true one if the features say nothing, and the p-values that they give."""

from dataclasses import dataclass

import numpy as np

from mindread.validation.layout import Layout, crossed, first_rows, is_constant


@dataclass(frozen=True)
class Exchanges:
    """Units, whose rows share a label, and cells, inside which units swap labels."""

    units: np.ndarray  # (row,) codes
    cells: np.ndarray  # (unit,) codes
    labels: np.ndarray  # (unit,)
    times: np.ndarray | None  # (unit,) if labels may only be shifted along their cell, in this order

    @classmethod
    def of(cls, y: np.ndarray, layout: Layout) -> "Exchanges":
        """Whole groups swap where their label is constant, else blocks inside a group; always within strata."""
        whole = is_constant(y, layout.groups)[layout.groups]
        units = crossed(layout.groups, np.where(whole, 0, layout.blocks))
        cells = crossed(layout.strata, np.where(whole, 0, layout.groups + 1))
        first = first_rows(units)
        return cls(units, np.unique(cells[first], return_inverse=True)[1], y[first], first if layout.serial else None)

    @property
    def possible(self) -> bool:
        return not is_constant(self.labels, self.cells).all()

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        labels = np.empty_like(self.labels)
        if self.times is None:
            places, sources = np.argsort(self.cells, kind="stable"), np.lexsort((rng.random(len(labels)), self.cells))
        else:
            places = np.lexsort((self.times, self.cells))
            cells = np.split(places, np.cumsum(np.bincount(self.cells))[:-1])
            sources = np.concatenate([_shifted(cell, rng) for cell in cells])
        labels[places] = self.labels[sources]
        return labels[self.units]


def _shifted(series: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random stretch of the series run forwards and then backwards.

    Wrapping it round would put a jump in it, and labels that are rougher than the true ones are beaten too often.
    """
    return np.roll(np.concatenate([series, series[::-1]]), rng.integers(2 * len(series)))[: len(series)]


def p_value(observed: float, null: np.ndarray) -> float:
    """(b + 1)/(n + 1), where b of the n null scores are not below the observed one.

    Ties to within rounding count in b, and so does a score that could not be computed.
    """
    return float((np.count_nonzero(~(null < observed - 1e-9 * abs(observed))) + 1) / (len(null) + 1))
