"""What every step is given, and what it must do."""

from dataclasses import dataclass, field

import numpy as np


@dataclass
class FoldModality:
    """One modality in one fold. It has the fold's rows, with the `m` training rows first, and steps change it in place.

    `values` are features (n, d) or, where there are `lengths`, inner products with the training rows (n, m).
    """

    values: np.ndarray
    lengths: np.ndarray | None  # (n,) each row's inner product with itself
    m: int
    basis: np.ndarray  # (n, q) the mean and the confounds, orthonormal on the training rows
    doubt: np.ndarray | None = None  # (n,) the squared length that each row's missing values would have added
    learned: dict[str, np.ndarray] = field(default_factory=dict)  # whatever maps and the saved model need

    @property
    def is_table(self) -> bool:
        return self.lengths is None


class Step:
    """It learns from `block.values[: block.m]` alone, and never sees a label."""

    words = ""  # for the methods section
    needs_features = False  # whether inner products, computed once for all folds, will not do

    def apply(self, block: FoldModality) -> None:
        raise NotImplementedError
