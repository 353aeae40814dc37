"""Who took part, and in which conditions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mindread.choices.model.labels import Labels
from mindread.choices.model.setup import MAX_LEVELS
from mindread.choices.trials import Trials
from mindread.runtime.errors import MindreadError

MAX_PARTICIPANTS = 5_000


@dataclass(frozen=True, eq=False)
class Roster:
    """A *unit* has one observer. It is a person or, if anyone met several conditions, a person in a condition."""

    participants: Labels
    conditions: Labels
    counts: np.ndarray
    """(participant, condition) trials."""
    is_crossed: bool = False

    @classmethod
    def of(cls, sets: Sequence[Trials]) -> "Roster":
        for name in ("participant", "condition"):
            if len({getattr(trials, name) is None for trials in sets}) > 1:
                raise MindreadError(f"Only some of the tasks name a {name} column. Name it in all of them, or in none.")
        people = Labels.among(trials.participant for trials in sets)
        conditions = Labels.among(trials.condition for trials in sets)
        for labels, limit, what in ((people, MAX_PARTICIPANTS, "participants"), (conditions, MAX_LEVELS, "conditions")):
            if len(labels) > limit:
                raise MindreadError(f"There are {len(labels):,} {what}, and the limit is {limit:,}. Check the column.")
        roster = cls(people, conditions, np.zeros((len(people), len(conditions)), int))
        for trials in sets:
            np.add.at(roster.counts, roster.locate(trials), 1)
        return replace(roster, is_crossed=bool(((roster.counts > 0).sum(axis=1) > 1).any()))

    @property
    def units(self) -> tuple[np.ndarray, np.ndarray]:
        """The person and condition of each unit, sorted by condition."""
        condition, person = np.nonzero((self.counts.T > 0) | self.is_crossed)
        return person, condition

    def locate(self, trials: Trials) -> tuple[np.ndarray, np.ndarray]:
        """The person and condition of each trial."""
        person = self.participants.positions(trials.participant, len(trials), "participant")
        return person, self.conditions.positions(trials.condition, len(trials), "condition")

    def unit_of(self, trials: Trials) -> np.ndarray:
        numbers = np.zeros_like(self.counts)
        numbers[self.units] = np.arange(len(self.units[0]))
        return numbers[self.locate(trials)]

    def only(self, person: int) -> "Roster":
        """One person's roster, with every condition if the design is crossed, and otherwise with theirs."""
        kept = np.flatnonzero((self.counts[person] > 0) | self.is_crossed)
        conditions = Labels(self.conditions[at] for at in kept)
        return Roster(Labels([self.participants[person]]), conditions, self.counts[[person]][:, kept], self.is_crossed)

    @property
    def axes(self) -> dict[str, list[str]]:
        """The dimensions, with their labels, along which observers differ in a result."""
        axes = {"participant": list(self.participants)} if any(self.participants) else {}
        return axes | ({"condition": list(self.conditions)} if self.is_crossed else {})

    def index(self, person: int | np.integer, condition: int | np.integer) -> tuple[int, ...]:
        """Where a unit stands along `axes`."""
        return (int(person),) * any(self.participants) + (int(condition),) * self.is_crossed
