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

    @classmethod
    def of(cls, y: np.ndarray, layout: Layout) -> "Exchanges":
        """Whole groups swap where their label is constant, else blocks inside a group; always within strata."""
        whole = is_constant(y, layout.groups)[layout.groups]
        units = crossed(layout.groups, np.where(whole, 0, layout.blocks))
        cells = crossed(layout.strata, np.where(whole, 0, layout.groups + 1))
        first = first_rows(units)
        return cls(units, np.unique(cells[first], return_inverse=True)[1], y[first])

    @property
    def possible(self) -> bool:
        return not is_constant(self.labels, self.cells).all()

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        labels = np.empty_like(self.labels)
        labels[np.argsort(self.cells, kind="stable")] = self.labels[np.lexsort((rng.random(len(labels)), self.cells))]
        return labels[self.units]


def p_value(observed: float, null: np.ndarray) -> float:
    """(b + 1)/(n + 1), where b of the n null scores are not below the observed one.

    Ties to within rounding count in b, and so does a score that could not be computed.
    """
    return float((np.count_nonzero(~(null < observed - 1e-9 * abs(observed))) + 1) / (len(null) + 1))
