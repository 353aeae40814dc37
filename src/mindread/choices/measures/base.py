"""What every measure provides, and how peaks and boundaries keep their numbers across conditions and people."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from mindread.choices.model.setup import Setup

CLEAR_LEAD = 1 / 3
"""Of a clear favourite's probability over the next response's. With two responses that is odds of 2 to 1."""
LIKELY = 0.5
"""A peak or a boundary is listed if it is this probable in some condition."""
SURE = 0.9
"""And a report claims it if it is this probable."""
_NO_MATCH = 50.0


class Quantity(NamedTuple):
    name: str
    kind: str
    words: str
    """What a sentence calls it."""
    landmark: str = ""
    """The peak or boundary that it describes, if it does. The quantity is NaN in a draw that has no such landmark."""
    is_scale: bool = False
    """Whether it is positive, and best compared by ratios."""
    period: float = 0.0
    """Of an angle."""
    term: str = ""
    """The entry of `bias_by` that it describes, if it does."""


class Measure(Protocol):
    quantities: list[Quantity]

    def __call__(self, setup: Setup, x: np.ndarray, condition: int, like: np.ndarray | None = None) -> np.ndarray:
        """(draw, quantity) in the user's units, for draws x (draw, coordinate) of one observer in this condition.

        A measure that looks for landmarks where the draws agree looks where those of `like` do, if it is given.
        """


def name_of(stem: str, *where: str) -> str:
    labels = ", ".join(filter(None, where))
    return f"{stem}[{labels}]" if labels else stem


def numbered(stem: str, at: int, count: int) -> str:
    return f"{stem}_{at + 1}" if count > 1 else stem


def pair(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which landmarks of two observers are the same: the rows of each, paired so that they have moved least.

    A row is a place in the model's units, and then a prominence from 0 to 1, which counts only in choosing who is left
    over when the lists differ in length. It counts for more in the second, whose main landmark should not lose its
    place to a stray one. Places that are 10 apart are never paired.
    """
    from scipy.optimize import linear_sum_assignment

    distances = np.square(first[:, None, :-1] - second[:, :-1]).sum(axis=2)
    prominence = 0.1 * first[:, -1:] + 0.5 * second[:, -1]
    rows, columns = linear_sum_assignment(np.minimum(distances, _NO_MATCH) - prominence)
    is_near = distances[rows, columns] < _NO_MATCH
    return rows[is_near], columns[is_near]


def align(landmarks: Sequence[np.ndarray]) -> np.ndarray:
    """Several observers' landmarks, as `pair` takes them, in one table (observer, landmark, column).

    A landmark that an observer lacks has another observer's place, and no prominence.
    """
    shared = max(landmarks, key=len)
    for own in landmarks:
        shared = np.vstack([shared, np.delete(own, pair(shared, own)[1], axis=0)])
    table = np.tile(shared, (len(landmarks), 1, 1))
    table[:, :, -1] = 0
    for rows, own in zip(table, landmarks, strict=True):
        slots, found = pair(shared, own)
        rows[slots] = own[found]
    return table
