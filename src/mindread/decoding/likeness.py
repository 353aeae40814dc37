"""Rows that are one person's though nothing says so, copies and near copies, which must stay in one fold."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mindread.decoding.modalities import MAX_KERNEL_ROWS, Gram, Modality, missing_cells
from mindread.decoding.steps.impute import filled
from mindread.runtime.errors import MindreadError
from mindread.runtime.threads import one_blas_thread
from mindread.validation.grouping import Grouping, crossed, first_rows, is_constant, joined
from mindread.validation.twins import find_twins

_COINCIDENCE = 1e-6
_ROWS_A_FEATURE, _ALWAYS_SEARCHED = 200, 2000  # with so few features, a straight model cannot recognise anybody


class SameRows(MindreadError):
    """Two rows that would be trained and tested on apart. A caller who knows their names can put those in."""

    def __init__(self, problem: str, first: int, second: int) -> None:
        super().__init__(f"Rows {first + 1} and {second + 1} {problem}")
        self.problem, self.rows = problem, (first, second)

    def __reduce__(self) -> tuple:
        return MindreadError, self.args

    def named(self, names: Sequence[Any]) -> MindreadError:
        return MindreadError(f"The rows of {names[self.rows[0]]} and {names[self.rows[1]]} {self.problem}")


def keep_alike_together(
    layout: Grouping, y: np.ndarray, modalities: Sequence[Modality], known: Sequence[np.ndarray], curved: bool
) -> tuple[Grouping, int]:
    """Merge the groups that share a person. Also count the rows that were brought together.

    `known` are codes, such as classes and sites, that explain why their rows are alike.
    """
    n, groups = len(y), layout.groups
    # Runs and sites mix labels. Across them, rows of one label may be a leak, but mixed ones are the design.
    large = n > 4 * (groups.max() + 1) and not is_constant(y, groups).all()
    pairs = []
    excused = [*known, groups] if large else known
    with one_blas_thread():
        found = [_twins(modality, excused, curved) for modality in modalities]
    found += [find_copies(modality) for modality in modalities if not isinstance(modality, Gram)]
    for people in found:
        leaks = ~is_constant(groups, people)
        if large:
            leaks &= is_constant(y, people)
        rows = np.flatnonzero(leaks[people])
        pairs.append([first_rows(people)[people[rows]], rows])
    firsts, rows = np.concatenate(pairs, axis=1)
    if not len(rows):
        return layout, 0
    if large:
        at = int(np.argmax(groups[firsts] != groups[rows]))
        problem = (
            "are far more alike than any others, as one person's scans are, but they are in different groups. "
            "Give groups that keep each person's rows together, or leave one of them out."
        )
        raise SameRows(problem, firsts[at], rows[at])
    merged = joined(groups, *found)
    return replace(layout, groups=merged, stated=groups), len(set(rows))


def _twins(modality: Modality, known: Sequence[np.ndarray], curved: bool) -> np.ndarray:
    holes = missing_cells(modality)
    n, d = holes.shape
    straight_and_few = not (curved or isinstance(modality, Gram)) and n > max(_ALWAYS_SEARCHED, _ROWS_A_FEATURE * d)
    if n > MAX_KERNEL_ROWS or straight_and_few:
        return np.arange(n)
    rows = np.flatnonzero(holes.mean(axis=1) < 0.5)
    known = [codes[rows] for codes in known]
    if isinstance(modality, Gram):
        found = find_twins(modality.matrix[np.ix_(rows, rows)] if holes.any() else modality.matrix, known)
    else:
        table = filled(modality, np.full((n, 1), n**-0.5))[rows]
        scaled = (table - table.mean(axis=0)) / np.where((table != table[:1]).any(axis=0), table.std(axis=0), np.inf)
        found = find_twins(scaled @ scaled.T, known, _rounding(scaled)) if len(rows) else rows
    people = n + np.arange(n)
    people[rows] = found
    return crossed(people)


def _rounding(table: np.ndarray) -> float:
    """Ratings and counts tie by chance. Each value stands for a whole step, as if noise of half a step were added."""
    sample = table[:500, :: table.shape[1] // 200 + 1]
    steps = np.diff(np.sort(sample, axis=0), axis=0)
    least = steps.min(axis=0, where=steps > 0, initial=np.inf)
    return float(np.square(np.where(least < np.inf, np.minimum(least, 1), 0) / 2).mean() * table.shape[1])


def find_copies(table: np.ndarray) -> np.ndarray:
    """A code for each row, shared by equal rows unless their values are so common that they may be equal by chance."""
    n, table = len(table), np.nan_to_num(table) if np.isnan(table).any() else table
    fingerprints = np.einsum("ij,j->i", table, np.random.default_rng(0).normal(size=table.shape[1]))
    _, firsts, codes, counts = np.unique(fingerprints, return_index=True, return_inverse=True, return_counts=True)
    if len(firsts) == n:
        return np.arange(n)
    log_chances = np.full(len(firsts), 2 * np.log(n))
    for column in table[firsts, :: table.shape[1] // 500 + 1].T:
        levels, level, holders = np.unique(column, return_inverse=True, return_counts=True)
        shares = np.maximum((holders - 1) / len(column), 1 / n**2)
        # The values in a row of zeros go together, so only unusual values count.
        log_chances += np.where((shares < 0.3) & (levels != 0), np.log(shares), 0)[level]
    copied = (log_chances < np.log(_COINCIDENCE)) & (counts <= n / 4)
    return crossed(np.where(copied[codes], firsts[codes], np.arange(n)))
