"""The columns that `bias_by` names, over every trial that was shown, in the order in which they were run."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

NOW, PREVIOUS, RECENT = "", "previous", "recent"
RESPONSE, STIMULUS = "response", "stimulus"


class Term(NamedTuple):
    when: str
    column: str
    role: str = ""
    """RESPONSE or STIMULUS, if the column is one."""
    feature: str = ""
    """Of a stimulus."""

    @property
    def name(self) -> str:
        return f"{self.when}:{self.column}" if self.when else self.column


@dataclass(frozen=True, eq=False)
class History:
    """Trials that were left out are here too, since people saw them. A trial finds itself by its `place`."""

    terms: tuple[Term, ...]
    values: tuple[np.ndarray, ...]
    """Of each term's column: numbers with NaN, or labels with "", where there is none. A choice is its position."""
    is_first: np.ndarray
    """Where a person, a file, a session or a block begins."""
    coded: dict[Any, np.ndarray] = field(default_factory=dict, init=False)
    """What the model has made of the values, which every subset of the trials then shares."""

    @property
    def has_responses(self) -> bool:
        return any(term.role == RESPONSE for term in self.terms)

    def with_responses(self, places: np.ndarray, responses: np.ndarray) -> "History":
        values = [each.copy() for each in self.values]
        for term, column in zip(self.terms, values, strict=True):
            if term.role == RESPONSE:
                column[places] = responses
        return replace(self, values=tuple(values))

    def previous(self, columns: np.ndarray) -> np.ndarray:
        """For each trial, the row of `columns` (trial, column) before it. A first trial has zeros."""
        return np.where(self.is_first[:, None], 0, np.roll(columns, 1, axis=0))

    def recent(self, columns: np.ndarray, memory: float) -> np.ndarray:
        """Σk (1 − λ) λ^(k − 1) · the row k trials before, with λ = exp(−1/memory). Before the first there are zeros."""
        from scipy.signal import lfilter

        decay, trial = np.exp(-1 / memory), np.arange(len(columns))
        sums = lfilter([0, 1 - decay], [1, -decay], columns, axis=0)
        first = np.maximum.accumulate(np.where(self.is_first, trial, 0))
        return sums - decay ** (trial - first)[:, None] * sums[first]
