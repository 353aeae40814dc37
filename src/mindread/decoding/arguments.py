"""The types of what users pass to `cross_validate` and the estimators."""

from collections.abc import Iterable, Sequence
from typing import Protocol, TypeAlias

import numpy as np
import pandas as pd

Matrix: TypeAlias = np.ndarray | pd.DataFrame | Sequence[Sequence[float]]
Vector: TypeAlias = np.ndarray | pd.Series | Sequence[object]
Split: TypeAlias = tuple[Sequence[int] | np.ndarray, Sequence[int] | np.ndarray]


class Splitter(Protocol):
    """One of scikit-learn's, such as `GroupKFold(5)`."""

    def split(self, X: np.ndarray, y: np.ndarray, groups: np.ndarray, /) -> Iterable[Split]: ...


Folding: TypeAlias = int | str | Splitter | Iterable[Split]
