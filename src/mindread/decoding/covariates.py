"""What a model may know of each row beside its features: the confounds, and which of its cells are missing."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mindread.decoding.confounds import Confounds
from mindread.decoding.modalities import Modality, missing_cells
from mindread.decoding.steps import FoldModality

_BEND = 0.5  # the size that is expected of a curve's first bend, against its slope
_PATTERNS = 2


class Covariates(NamedTuple):
    """Each becomes a linear kernel of its own, after those of the modalities."""

    maps: tuple[np.ndarray, ...] = ()  # (q, t): from the design to the quantities, and to the categories
    holes: np.ndarray | None = None  # (row, t): they take up what missingness says in training, and never predict

    @property
    def width(self) -> int:
        return sum(each.shape[1] for each in self.maps) + (0 if self.holes is None else self.holes.shape[1])

    def blocks(self, design: np.ndarray, rows: np.ndarray, m: int) -> list[FoldModality]:
        tables = [design[rows] @ each for each in self.maps] + ([] if self.holes is None else [self.holes[rows]])
        tables = [table - table[:m].mean(axis=0) for table in tables]
        if self.holes is not None:
            holes, known = tables[-1], design[rows[:m]]
            holes[m:] = 0
            if self.maps:  # a site that lacks a modality must keep its own offset, which does predict
                holes[:m] -= known @ np.linalg.lstsq(known, holes[:m], rcond=1e-9)[0]
                holes[np.abs(holes) < 1e-9] = 0
        return [FoldModality(table, None, m, np.empty(0)) for table in tables]


def confound_maps(confounds: Confounds, design: np.ndarray) -> tuple[np.ndarray, ...]:
    """Slopes and bends of unit variance, the bends scaled down, and then the categories as they are."""
    quantities, categories, eye = [], [], np.eye(design.shape[1])
    for confound, span in confounds.spans():
        if confound.levels:
            categories.append(eye[:, span])
            continue
        triangle = np.linalg.qr(design[:, span] / np.sqrt(len(design)), mode="r")
        sizes = np.concatenate([[1], np.full(len(triangle) - 1, _BEND)])
        quantities.append(eye[:, span] @ np.linalg.pinv(triangle) * sizes)
    return tuple(np.hstack(parts) for parts in (quantities, categories) if parts)


def describe_holes(modalities: Iterable[Modality]) -> np.ndarray | None:
    """(row, t): each modality's share of missing cells, and the main patterns of which ones. None if there are none."""
    columns: list[np.ndarray] = []
    for holes in filter(np.any, map(missing_cells, modalities)):
        holes = holes[:, holes.any(axis=0)]
        holes = holes[:, :: holes.shape[1] // 500 + 1].astype(float)
        share = holes.mean(axis=1)
        rest = holes - holes.mean(axis=0) - (share - share.mean())[:, None]
        columns += [share, *(rest @ np.linalg.eigh(rest.T @ rest)[1][:, -_PATTERNS:]).T]
    varied = [np.divide(column, np.std(column)) for column in columns if np.std(column) > 1e-9]
    return np.column_stack(varied) if varied else None
