"""A new site's offset, learned from its own controls.

A site's controls are taken to be like the training rows of their class or, in a regression, to have no error on
average. So the offset is never the controls' plain mean, which would make them look like the average of patients and
controls. Each control is left out of the offset that is applied to it, with any other rows of the same person.
"""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mindread.decoding.confounds import Confounds
from mindread.files.cells import listed
from mindread.runtime.errors import MindreadError, MindreadWarning

FEWEST = 5
_PRIOR_CONTROLS = 4  # a site's level of noise starts from the model's, with the weight of so many people


def new_sites(confounds: Confounds, table: pd.DataFrame, design: np.ndarray, strata: np.ndarray | None) -> np.ndarray:
    """Each row's site, or "" to leave it alone.

    Sites are the levels of confounds that training never saw or, with none, the strata, or else the whole table.
    """
    names = np.full(len(design), "", object)
    for confound, span in confounds.spans():
        if confound.levels:
            unseen = design[:, span].max(axis=1) < 1
            names[unseen] += np.where(names[unseen] == "", "", " ") + table[confound.name].to_numpy(object)[unseen]
    if (names != "").any():
        return names
    return np.full(len(design), "all", object) if strata is None else strata


@dataclass(frozen=True)
class Controls:
    names: list[str]
    members: np.ndarray  # (row, site), of the sites that have enough controls
    chosen: np.ndarray  # (row,): the controls there
    persons: np.ndarray  # (row,) codes

    @classmethod
    def of(cls, sites: np.ndarray, chosen: np.ndarray, persons: np.ndarray) -> "Controls":
        counts = {site: len(set(persons[chosen & (sites == site)])) for site in sorted(set(sites) - {""})}
        names = [site for site, count in counts.items() if count >= FEWEST]
        if not names:
            raise MindreadError(
                f"A site needs {FEWEST} usable controls to learn its offset from, and the most that a new one has is "
                f"{max(counts.values(), default=0)}. Widen --controls, or leave it out."
            )
        if few := [site for site in counts if site not in names]:
            message = f"No offset is learned for {listed(few)}, with fewer than {FEWEST} controls."
            warnings.warn(message, MindreadWarning, stacklevel=4)
        members = sites[:, None] == np.array(names, object)
        return cls(names, members, chosen & members.any(axis=1), persons)

    @property
    def corrected(self) -> np.ndarray:
        return self.members.sum(axis=1) > 0

    @property
    def counts(self) -> dict[str, int]:
        return dict(zip(self.names, self.members[self.chosen].sum(axis=0).tolist(), strict=True))

    @property
    def n_others(self) -> np.ndarray:
        """How many people each row's offset rests on."""
        return np.maximum(self._total(self._shares), 1)

    def mean(self, values: np.ndarray) -> np.ndarray:
        """For each row, the mean over the other people who are its site's controls. Zero at any other site."""
        return self._total(np.where(self.chosen, values, 0) * self._shares) / self.n_others

    def noise(self, errors: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """The factor on each row's predictive variance that the scatter of those controls' errors calls for."""
        n, scatter = self.n_others, self.mean(errors**2) - self.mean(errors) ** 2
        expected = np.where(self.corrected, self.mean(variance), 1)
        return (_PRIOR_CONTROLS + n * scatter / expected) / (_PRIOR_CONTROLS + n - 1)

    @property
    def _cells(self) -> np.ndarray:
        return np.unique(self.persons * len(self.names) + self.members.argmax(axis=1), return_inverse=True)[1]

    @property
    def _shares(self) -> np.ndarray:
        """Each control's rows weigh 1 together."""
        return self.chosen / np.maximum(np.bincount(self._cells, self.chosen), 1)[self._cells]

    def _total(self, values: np.ndarray) -> np.ndarray:
        own = np.bincount(self._cells, values)[self._cells]
        return np.where(self.corrected, self.members @ (values @ self.members) - own, 0)
