"""For drift, the stretches into which each person's trials in each condition are cut."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from mindread.choices.trials import Trials
from mindread.observer.drift import MOST_STRETCHES, cosines
from mindread.runtime.errors import MindreadError

_SHORTEST, _LONGEST_FIRST = 10, 25


@dataclass(frozen=True, eq=False)
class Timeline:
    """Time runs from a person's first fitted trial in a condition, so that learning is lined up between people."""

    edges: np.ndarray
    """Of the stretches, in trials from the start."""
    starts: np.ndarray
    """(participant, condition) the number of the first trial."""
    counts: np.ndarray
    """(participant, condition, stretch) trials."""

    @classmethod
    def of(cls, sets: Sequence[Trials], units: Sequence[tuple[np.ndarray, ...]], shape: tuple[int, ...]) -> "Timeline":
        """`units` has the person and the condition of each trial of each set.

        Stretches are equal, except that those of a long experiment start short, where learning is fastest.
        """
        unit, numbers = tuple(np.hstack(list(map(np.array, units)))), np.concatenate([it.numbers for it in sets])
        starts = np.full(shape, numbers.max())
        np.minimum.at(starts, unit, numbers)
        longest = (numbers - starts[unit]).max() + 1
        n = (
            MOST_STRETCHES
            if longest >= 2 * _SHORTEST * MOST_STRETCHES
            else min(MOST_STRETCHES // 2, longest // _SHORTEST)
        )
        if n < 2:
            raise MindreadError(f"Drift needs at least {2 * _SHORTEST} trials from someone, and the most is {longest}.")
        steps, even = np.linspace(0, 1, n + 1), min(longest, _LONGEST_FIRST * n)
        timeline = cls(np.round(even * steps + (longest - even) * steps**2), starts, np.zeros((*shape, n), int))
        np.add.at(timeline.counts, (*unit, timeline.stretch_at(numbers - starts[unit])), 1)
        return timeline

    @property
    def n_stretches(self) -> int:
        return len(self.edges) - 1

    @property
    def middles(self) -> np.ndarray:
        """The trial in the middle of each stretch, counting from 1."""
        return (self.edges[:-1] + self.edges[1:] + 1) / 2

    def stretch_at(self, elapsed: np.ndarray) -> np.ndarray:
        """Earlier and later trials belong to the first and the last."""
        return np.searchsorted(self.edges[1:-1], elapsed, "right")

    def stretch_of(self, trial: object) -> int:
        """Of a user's trial. Those that were left out may take it a little past the end."""
        if isinstance(trial, bool) or not isinstance(trial, Real) or not 0 <= float(trial) <= 1.25 * self.edges[-1]:
            raise MindreadError(f"trial is {trial!r}. Give a number from 1 to {self.edges[-1]:.0f}.")
        return int(self.stretch_at(np.array(float(trial) - 1)))

    def last(self, condition: int, person: int | None = None) -> int:
        """The last stretch that this person reached, or that half of the condition's people did."""
        counts = self.counts[:, condition] if person is None else self.counts[[person], condition]
        ends = self.n_stretches - 1 - (counts[counts.any(axis=1), ::-1] > 0).argmax(axis=1)
        return int(np.quantile(ends, 0.5, method="higher"))

    def waves(self, person: int | None, condition: int, stretch: int | None) -> np.ndarray:
        """(wave,) codes in one stretch, or their average over the trials of this person, or of everyone."""
        counts = self.counts[:, condition].sum(axis=0) if person is None else self.counts[person, condition]
        codes = cosines(self.n_stretches)
        return codes @ counts / max(counts.sum(), 1) if stretch is None else codes[:, stretch]

    def only(self, person: int, conditions: np.ndarray) -> "Timeline":
        return replace(self, starts=self.starts[[person]][:, conditions], counts=self.counts[[person]][:, conditions])
