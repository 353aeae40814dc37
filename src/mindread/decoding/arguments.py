"""The types of what users pass to `cross_validate` and the estimators."""

from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np
import pandas as pd

type Matrix = np.ndarray | pd.DataFrame | Sequence[Sequence[float]]
type Vector = np.ndarray | pd.Series | Sequence[object]
type Split = tuple[Sequence[int] | np.ndarray, Sequence[int] | np.ndarray]


class Splitter(Protocol):
    """One of scikit-learn's, such as `GroupKFold(5)`."""

    def split(self, X: np.ndarray, y: np.ndarray, groups: np.ndarray, /) -> Iterable[Split]: ...


type Folding = int | str | Splitter | Iterable[Split]
