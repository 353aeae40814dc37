"""Small cells of people with like confounds, inside which labels can be permuted."""

from dataclasses import dataclass

import numpy as np

from mindread.validation.grouping import crossed


@dataclass(frozen=True)
class Likeness:
    """What makes two units alike. A unit is a row, or rows that change label together."""

    categories: list[np.ndarray]  # (unit,) codes, the most important first
    coordinates: np.ndarray  # (unit, c): above all, the label that the confounds predict


def match(cells: np.ndarray, likeness: Likeness) -> np.ndarray:
    """Cut `cells` into smaller ones: by each category that has units enough, and then by halving the widest coordinate.

    A cell of s units keeps 1/s of a true effect under permutation, and a wide one lets a confound through.
    """
    size = max(3, round(len(cells) ** (1 / 3) / 2))
    for codes in likeness.categories:
        finer = crossed(cells, codes)
        cells = crossed(cells, np.where(np.bincount(finer)[finer] >= 2 * size, codes + 1, 0))
    waiting = np.split(np.argsort(cells, kind="stable"), np.cumsum(np.bincount(cells))[:-1])
    matched, count = np.empty(len(cells), np.int64), 0
    while waiting:
        units = waiting.pop()
        if halves := _halve(units, likeness.coordinates[units], size):
            waiting += halves
        else:
            matched[units], count = count, count + 1
    return matched


def _halve(units: np.ndarray, coordinates: np.ndarray, size: int) -> list[np.ndarray]:
    """Two parts of at least `size`, if there are any. Units that tie are never parted."""
    if len(units) < 2 * size:
        return []
    for column in coordinates.T[np.argsort(-coordinates.std(axis=0))]:
        order = np.argsort(column, kind="stable")
        places = np.flatnonzero(np.diff(column[order]) > 1e-9) + 1
        places = places[(places >= size) & (places <= len(units) - size)]
        if len(places):
            return np.split(units[order], [places[np.abs(places - len(units) // (2 * size) * size).argmin()]])
    return []
