"""Who took part, in which conditions, with which covariates and, for drift, when."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from mindread.choices.model.covariates import Covariates
from mindread.choices.model.factors import Factors
from mindread.choices.model.labels import Labels
from mindread.choices.model.timeline import Timeline
from mindread.choices.trials import Trials, condition_name
from mindread.observer.structure import Units
from mindread.runtime.errors import MindreadError

MAX_PARTICIPANTS = 5_000


@dataclass(frozen=True, eq=False)
class Roster:
    """A *unit* has one observer. It is a person at each combination of the factors that vary within anyone."""

    participants: Labels
    factors: Factors
    counts: np.ndarray
    """(participant, condition) trials."""
    is_within: tuple[bool, ...] = (False,)
    """Of each factor."""
    covariates: Covariates = field(default_factory=Covariates)
    timeline: Timeline | None = None

    @classmethod
    def of(cls, sets: Sequence[Trials], drift: bool = False) -> "Roster":
        for name in ("participant", "condition"):
            if len({getattr(trials, name) is None for trials in sets}) > 1:
                raise MindreadError(f"Only some of the tasks name a {name} column. Name it in all of them, or in none.")
        people, factors = Labels.among(trials.participant for trials in sets), Factors.of(sets)
        if len(people) > MAX_PARTICIPANTS:
            raise MindreadError(
                f"There are {len(people):,} participants, and the limit is {MAX_PARTICIPANTS:,}. Check the column."
            )
        roster = cls(people, factors, np.zeros((len(people), len(factors.conditions)), int))
        units = list(map(roster.locate, sets))
        for unit in units:
            np.add.at(roster.counts, unit, 1)
        factors.check_filled(roster.counts.sum(axis=0))
        met = (roster.counts @ np.eye(n)[column] > 0 for n, column in zip(factors.shape, factors.table.T, strict=True))
        roster = replace(
            roster,
            is_within=tuple(bool((each.sum(axis=1) > 1).any()) for each in met),
            covariates=Covariates.of(sets, [person for person, _ in units], people),
            timeline=Timeline.of(sets, units, roster.counts.shape) if drift else None,
        )
        roster.covariates.check(roster.is_unit)
        return roster

    @property
    def conditions(self) -> Labels:
        return self.factors.conditions

    @property
    def is_crossed(self) -> bool:
        """Whether anyone met several conditions."""
        return any(self.is_within)

    @property
    def n_stretches(self) -> int:
        return self.timeline.n_stretches if self.timeline else 1

    @cached_property
    def is_unit(self) -> np.ndarray:
        """(participant, condition)"""
        between = self.factors.table[:, np.logical_not(self.is_within)]
        return (between[self.counts.argmax(axis=1), None] == between).all(axis=2)

    @property
    def units(self) -> tuple[np.ndarray, np.ndarray]:
        """The person and condition of each unit, sorted by condition."""
        condition, person = np.nonzero(self.is_unit.T)
        return person, condition

    @property
    def design(self) -> Units:
        sizes = dict(zip(self.factors.names, self.factors.shape, strict=True))
        return Units(*self.units, sizes, self.covariates.of_people(len(self.participants)), self.n_stretches)

    def locate(self, trials: Trials) -> tuple[np.ndarray, np.ndarray]:
        """The person and condition of each fitted trial."""
        person = self.participants.positions(trials.participant, len(trials), "participant")
        return person, self.factors.positions(trials)

    def unit_of(self, trials: Trials) -> np.ndarray:
        """With drift, each of a unit's stretches has a number of its own."""
        numbers, unit = np.zeros_like(self.counts), self.locate(trials)
        numbers[self.units] = np.arange(len(self.units[0])) * self.n_stretches
        if self.timeline is None:
            return numbers[unit]
        return numbers[unit] + self.timeline.stretch_at(trials.numbers - self.timeline.starts[unit])

    def only(self, person: int) -> "Roster":
        """One person's roster, with the conditions in which they have an observer."""
        kept = np.flatnonzero(self.is_unit[person])
        levels = [
            Labels(own[at] for at in np.unique(column))
            for own, column in zip(self.factors.levels, self.factors.table[kept].T, strict=True)
        ]
        return Roster(
            Labels([self.participants[person]]),
            Factors(self.factors.names, tuple(levels)),
            self.counts[[person]][:, kept],
            self.is_within,
            timeline=self.timeline and self.timeline.only(person, kept),
        )

    @cached_property
    def _within(self) -> tuple[list[str], np.ndarray]:
        """The combinations of the factors that vary within people, and which of them each condition has."""
        rows, which = np.unique(self.factors.table * self.is_within, axis=0, return_inverse=True)
        varied = np.flatnonzero(self.is_within)
        return [condition_name([self.factors.levels[at][row[at]] for at in varied]) for row in rows], which

    @property
    def axes(self) -> dict[str, list[str]]:
        """The dimensions, with their labels, along which observers differ in a result."""
        axes = {"participant": list(self.participants)} if any(self.participants) else {}
        return axes | ({"condition": self._within[0]} if self.is_crossed else {})

    def index(self, person: int, condition: int) -> tuple[int, ...]:
        """Where a unit stands along `axes`."""
        position = {"participant": person, "condition": int(self._within[1][condition])}
        return tuple(position[axis] for axis in self.axes)
