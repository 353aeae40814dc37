"""Relabellings that are as likely as the true one if the features say nothing, and the p-values that they give."""

from dataclasses import dataclass, replace

import numpy as np

from mindread.validation.layout import Layout, crossed, first_rows, is_constant
from mindread.validation.matching import Likeness, match

_ROWS_A_DEGREE, _MOST_DEGREES = 10, 3


@dataclass(frozen=True)
class Exchanges:
    """Units, whose rows share a label, and cells, inside which units swap labels."""

    units: np.ndarray  # (row,) codes
    cells: np.ndarray  # (unit,) codes
    labels: np.ndarray  # (unit,)
    serial: bool  # labels may only be shifted along their cell
    expected: np.ndarray | None = None  # (unit,) the part of a score that stays in place (Freedman and Lane 1983)

    @classmethod
    def of(cls, y: np.ndarray, layout: Layout) -> "Exchanges":
        """Whole groups swap where their label is constant, else blocks inside a group; always within strata."""
        whole = is_constant(y, layout.groups)[layout.groups]
        units = crossed(layout.groups, np.where(whole, 0, layout.blocks))
        cells = crossed(layout.strata, np.where(whole, 0, layout.groups + 1))
        first = first_rows(units)
        return cls(units, np.unique(cells[first], return_inverse=True)[1], y[first], layout.serial)

    @property
    def possible(self) -> bool:
        return not is_constant(self.labels, self.cells).all()

    def among_alike(self, likeness: Likeness, expected: np.ndarray | None) -> "Exchanges":
        """Swap only between like units and, of a score, only what the confounds do not predict."""
        return replace(self, cells=self.cells if self.serial else match(self.cells, likeness), expected=expected)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        moving = self.labels if self.expected is None else self.labels - self.expected
        labels = np.empty_like(moving)
        if self.serial:
            places = np.lexsort((first_rows(self.units), self.cells))
            for cell in np.split(places, np.cumsum(np.bincount(self.cells))[:-1]):
                labels[cell] = _shifted(moving[cell], rng)
        else:
            labels[np.argsort(self.cells, kind="stable")] = moving[np.lexsort((rng.random(len(labels)), self.cells))]
        return (labels if self.expected is None else labels + self.expected)[self.units]


def _shifted(series: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The series' own slow trend, plus a random stretch of the rest run forwards and then backwards.

    Scanners drift too, so a trend that moved would lose an agreement that is no finding. And wrapping the series round
    would put a jump in it: labels that are rougher than the true ones are beaten too often.
    """
    n = len(series)
    slow = np.linalg.qr(np.vander(np.linspace(-1, 1, n), min(n // _ROWS_A_DEGREE, _MOST_DEGREES) + 1))[0]
    trend = slow @ (series @ slow)
    rest = series - trend
    moved = np.roll(np.concatenate([rest, rest[::-1]]), rng.integers(2 * n))[:n]
    moved -= slow @ (moved @ slow)
    return trend + moved * np.linalg.norm(rest) / (np.linalg.norm(moved) or 1)


def p_value(observed: float, null: np.ndarray) -> float:
    """(b + 1)/(n + 1), where b of the n null scores are not below the observed one.

    Ties to within rounding count in b, and so does a score that could not be computed.
    """
    return float((np.count_nonzero(~(null < observed - 1e-9 * abs(observed))) + 1) / (len(null) + 1))
