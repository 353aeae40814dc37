"""The types of what users pass to more than one function."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from mindread.observer.priors import Priors

Bounds: TypeAlias = Sequence[Sequence[float]] | Sequence[float] | np.ndarray
Points: TypeAlias = float | Sequence[float] | Sequence[Sequence[float]] | np.ndarray | pd.Series | pd.DataFrame
Label: TypeAlias = str | int | float
Condition: TypeAlias = Label | Sequence[Label] | Mapping[str, Label]
Features: TypeAlias = str | Sequence[str]
StatedPriors: TypeAlias = Priors | str | Mapping[str, object]
