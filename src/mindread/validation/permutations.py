"""Relabellings that are as likely as the true one if the features say nothing, and the p-values that they give."""

from dataclasses import dataclass, replace

import numpy as np

from mindread.validation.grouping import Grouping, crossed, first_rows, is_constant
from mindread.validation.matching import Likeness, match
from mindread.validation.scores import LOWER_IS_BETTER
from mindread.validation.serial import surrogates


@dataclass(frozen=True)
class Exchanges:
    """Units, whose rows share a label, and cells, inside which units swap labels."""

    units: np.ndarray  # (row,) codes
    cells: np.ndarray  # (unit,) codes
    labels: np.ndarray  # (unit,)
    series: np.ndarray | None  # (unit,) if each cell is a time series, codes of the cells that can be mixed
    expected: np.ndarray | None = None  # (unit,) the part of a score that stays in place (Freedman and Lane 1983)

    @classmethod
    def of(cls, y: np.ndarray, layout: Grouping) -> "Exchanges":
        """Whole groups swap where their label is constant, else blocks inside a group; always within strata."""
        whole = is_constant(y, layout.groups)[layout.groups]
        units = crossed(layout.groups, np.where(whole, 0, layout.blocks))
        cells = crossed(layout.strata, np.where(whole, 0, layout.groups + 1))
        first = first_rows(units)
        series = crossed(layout.strata, whole.astype(int))[first] if layout.serial else None
        return cls(units, np.unique(cells[first], return_inverse=True)[1], y[first], series)

    @property
    def possible(self) -> bool:
        return not is_constant(self.labels, self.cells).all()

    def among_alike(self, likeness: Likeness, expected: np.ndarray | None) -> "Exchanges":
        """Swap only between like units and, of a score, only what the confounds do not predict."""
        return replace(
            self, cells=match(self.cells, likeness) if self.series is None else self.cells, expected=expected
        )

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        moving = self.labels if self.expected is None else self.labels - self.expected
        labels = np.empty_like(moving)
        if self.series is not None:
            places = np.lexsort((first_rows(self.units), self.cells))
            runs = np.split(places, np.cumsum(np.bincount(self.cells))[:-1])
            for code in np.unique(self.series):
                own = [run for run in runs if self.series[run[0]] == code]
                labels[np.concatenate(own)] = np.concatenate(surrogates([moving[run] for run in own], rng))
        else:
            labels[np.argsort(self.cells, kind="stable")] = moving[np.lexsort((rng.random(len(labels)), self.cells))]
        return (labels if self.expected is None else labels + self.expected)[self.units]


def p_value(observed: float, null: np.ndarray) -> float:
    """(b + 1)/(n + 1), where b of the n null scores are not below the observed one.

    Ties to within rounding count in b, and so does a score that could not be computed.
    """
    return float((np.count_nonzero(~(null < observed - 1e-9 * abs(observed))) + 1) / (len(null) + 1))


def score_p_value(name: str, observed: float, null: np.ndarray) -> float:
    """The `p_value` of a score, or of a gain in it, whichever way is better."""
    return p_value(-observed, -null) if name in LOWER_IS_BETTER else p_value(observed, null)
