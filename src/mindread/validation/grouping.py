"""Which rows belong together."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

_ENOUGH_GROUPS = 10


@dataclass(frozen=True)
class Grouping:
    """Codes from 0, one a row. Without groups or blocks each row is its own; without strata all rows share one."""

    groups: np.ndarray  # never split between training and test: a person, a run, a site
    blocks: np.ndarray  # rows of one group and one label that change label together
    strata: np.ndarray  # labels are exchanged only inside these
    serial: bool = False  # a score drifts through each group's rows, so it is shifted in time and never shuffled
    stated: np.ndarray | None = None  # the user's groups, if some were merged for sharing a person

    def among(self, mask: np.ndarray) -> "Grouping":
        """The layout of some of the rows. If they are all one group, such as a site, their blocks stand for groups."""
        groups, blocks, strata = (crossed(codes[mask]) for codes in (self.groups, self.blocks, self.strata))
        return Grouping(groups if groups.any() else blocks, blocks, strata, self.serial)

    def cases(self, y: np.ndarray) -> np.ndarray:
        """What counts as one independent case: a group, unless groups are a few sites or runs of mixed labels."""
        if self.serial or self.groups.max() + 1 >= _ENOUGH_GROUPS or is_constant(y, self.groups).all():
            return self.groups
        return self.blocks


def independent_shares(cases: np.ndarray, y: np.ndarray) -> np.ndarray:
    """What each row is worth, if the rows of one case and one label are together worth one."""
    pairs = crossed(cases, np.unique(y, return_inverse=True)[1])
    return (np.bincount(cases[first_rows(pairs)]) / np.bincount(cases))[cases]


def crossed(*codes: np.ndarray) -> np.ndarray:
    """One code for each combination that occurs."""
    return np.unique(np.ravel_multi_index(codes, [code.max() + 1 for code in codes]), return_inverse=True)[1]


def joined(*codes: np.ndarray) -> np.ndarray:
    """One code for all the rows that any of these codes link, directly or through others."""
    rows = np.tile(np.arange(len(codes[0])), len(codes))
    firsts = np.concatenate([first_rows(each)[crossed(each)] for each in codes])
    links = csr_array((np.ones(len(rows)), (rows, firsts)), shape=(len(codes[0]),) * 2)
    return connected_components(links, directed=False)[1].astype(np.int64)


def first_rows(codes: np.ndarray) -> np.ndarray:
    """The first row of each code."""
    return np.unique(codes, return_index=True)[1]


def is_constant(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """For each code, whether all its rows have one value."""
    return np.bincount(codes, values != values[first_rows(codes)][codes]) == 0
