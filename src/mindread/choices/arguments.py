"""The types of what users pass to more than one function."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from mindread.observer.priors import Priors

type Bounds = Sequence[Sequence[float]] | Sequence[float] | np.ndarray
type Points = float | Sequence[float] | Sequence[Sequence[float]] | np.ndarray | pd.Series | pd.DataFrame
type Label = str | int | float
type Condition = Label | Sequence[Label] | Mapping[str, Label]
type Features = str | Sequence[str]
type StatedPriors = Priors | str | Mapping[str, object]
