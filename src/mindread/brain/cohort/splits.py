"""Folds that the user gave by the rows of the table, of which some may since have been left out."""

from typing import Any

import numpy as np

from mindread.brain.cohort.people import People
from mindread.runtime.errors import MindreadError


def among(cv: Any, people: People) -> Any:
    """`cv` for the rows in use. Only a list of splits, or a splitter that holds one, depends on which they are."""
    if hasattr(cv, "test_fold"):  # scikit-learn's PredefinedSplit
        if len(cv.test_fold) != len(people.whole) and len(cv.test_fold) == len(people):
            return cv
        cv = list(cv.split())
    if not isinstance(cv, list):
        return cv
    place = np.full(len(people.whole), -1)
    place[people.table.row] = np.arange(len(people))
    splits = []
    for number, split in enumerate(cv, 1):
        sides = list(map(np.asarray, split)) if np.iterable(split) else []
        if len(sides) != 2 or not all(_are_rows(side, len(place)) for side in sides):
            raise MindreadError(
                f"Split {number} of cv is not a pair (train, test) of positions among the {len(place):,} rows of "
                f"{people.whole.name}. Count from 0, and count the rows that are left out."
            )
        train, test = (place[side if side.size else []] for side in sides)
        if (test >= 0).any():
            splits.append((train[train >= 0], test[test >= 0]))
    return splits


def _are_rows(side: np.ndarray, n_rows: int) -> bool:
    if side.dtype == bool:
        return side.shape == (n_rows,)
    return side.ndim == 1 and (not side.size or (side.dtype.kind in "iu" and 0 <= side.min() <= side.max() < n_rows))
