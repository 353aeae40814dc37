"""Finding out that rows are a time series, whose neighbours cannot be permuted apart."""

from collections.abc import Callable

import numpy as np

_SURE = 5.0  # standard errors
_PLAIN = 1 / 3  # two rows in three; the order in which a study recruits people gives less, and fMRI gives more
_FEWEST_PAIRS, _MOST_PAIRS = 20, 1000


def stretches(y: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """A code for each run of consecutive rows with one label and one group."""
    return np.concatenate([[0], np.cumsum((np.diff(y) != 0) | (np.diff(groups) != 0))])


def neighbours_are_alike(stretch: np.ndarray, distance: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> bool:
    """Whether a row is nearer to the next than to one half its stretch away, as it is not in an arbitrary order.

    `distance` gives the squared distances between two lists of rows. The test is of signs, so outliers do not sway it.
    """
    rows = np.arange(len(stretch))
    length = np.bincount(stretch)[stretch]
    first = np.searchsorted(stretch, stretch)
    far = first + (rows - first + np.maximum(length // 2, 2)) % length
    usable = np.flatnonzero((rows + 1 < first + length) & (np.abs(far - rows) > 1))
    usable = usable[:: len(usable) // _MOST_PAIRS + 1]
    if len(usable) < _FEWEST_PAIRS:
        return False
    signs = np.sign(np.nan_to_num(distance(usable, far[usable]) - distance(usable, usable + 1)))
    return bool(signs.sum() > _SURE * np.sqrt(np.count_nonzero(signs)) and signs.mean() > _PLAIN)
