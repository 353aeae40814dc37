"""The draws of a fit, and which of them answer for a given person, condition or trial."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from mindread.choices.arguments import Label
from mindread.choices.model.labels import groups_of
from mindread.choices.model.parameters import coordinates
from mindread.choices.model.roster import Roster
from mindread.choices.model.setup import Setup
from mindread.choices.trials import Trials
from mindread.observer.tasks import resolve_task
from mindread.runtime.errors import MindreadError
from mindread.runtime.parallel import generator, stop_if_interrupted, thread_map

_TRIALS_AT_ONCE = 1024
Member = tuple[str, tuple[int, ...]]
"""A group of the fit, and a position within it."""


@dataclass(frozen=True, eq=False, repr=False)
class Draws:
    setup: Setup
    trials: list[Trials]
    groups: dict[str, xr.Dataset]
    settings: dict[str, Any]
    n_jobs: int | None = None

    @property
    def posterior(self) -> xr.Dataset:
        """Draws of each person's parameters, in your units, as in the `posterior` group of model.nc."""
        return self.groups["posterior"]

    @property
    def population(self) -> xr.Dataset | None:
        """With pooling, draws of the typical person's parameters and of the `spread` between people. Otherwise None."""
        return self.groups.get("population")

    @cached_property
    def roster(self) -> Roster:
        return Roster.of(self.trials)

    @property
    def participants(self) -> list[str]:
        """The people's IDs. The list is empty if the trials name no one."""
        return [name for name in self.roster.participants if name]

    @property
    def conditions(self) -> list[str]:
        """The names of the conditions. The list is empty if the trials have none."""
        return [name for name in self.roster.conditions if name]

    @property
    def is_apart(self) -> bool:
        """Whether several people were fitted without pooling, so that the population is their average."""
        return self.population is None and len(self.participants) > 1

    @property
    def n_trials(self) -> int:
        """How many trials were fitted, over all people and tasks."""
        return sum(map(len, self.trials))

    @property
    def n_draws(self) -> int:
        """How many draws the fit holds, over all chains."""
        return self.posterior.sizes["chain"] * self.posterior.sizes["draw"]

    @property
    def n_divergent(self) -> int | None:
        """How many draws followed a numerical failure of the sampler. It is None in a fit from version 0.1.0."""
        counts = self.groups["diagnostics"].get("n_divergent")
        return None if counts is None else int(counts.sum() if self.is_apart else counts[0])

    def observers(self, member: Member, n_draws: int | None = None) -> np.ndarray:
        """(draw, coordinate), evenly thinned to at most `n_draws`."""
        return coordinates(self.setup, self.groups[member[0]], member[1], n_draws)

    def n_summarised(self, member: Member) -> int:
        """How many draws a summary takes of this observer: fewer of each among many people."""
        return 2000 if member[0] == "population" else int(np.clip(8000 // len(self.roster.units[0]), 200, 2000))

    def condition_of(self, member: Member) -> int:
        if not any(self.roster.conditions):
            return 0
        if member[0] != "posterior" or self.roster.is_crossed:
            return member[1][-1]
        return int(self.roster.counts[member[1][0] if member[1] else 0].argmax())

    def conditions_of(self, participant: Label | None) -> list[str | None]:
        """The conditions that this person met, or all of them. A study without any has one, which is None."""
        person = self.locate(participant, None)[0]
        met = [name for at, name in enumerate(self.conditions) if person is None or self.roster.counts[person, at]]
        return list(met) or [None]

    def locate(self, participant: Label | None, condition: Label | None) -> tuple[int | None, int | None]:
        roster = self.roster
        person = None if participant is None else roster.participants.position(participant, "participant")
        level = None if condition is None else roster.conditions.position(condition, "condition")
        if person is not None and level is not None and not (roster.is_crossed or roster.counts[person, level]):
            raise MindreadError(f'Participant "{participant}" was not in condition "{condition}".')
        return person, level

    def members(self, person: int | None, condition: int | None, group: str = "population") -> list[Member]:
        """The stored observers whose average answers for this person and condition. Someone else comes from `group`."""
        roster = self.roster
        counts = roster.counts * (np.arange(len(roster.conditions)) == condition if condition is not None else 1)
        if person is not None and (counts[person].any() or roster.is_crossed):
            met = np.flatnonzero(counts[person]).tolist() if condition is None else [condition]
            return [("posterior", roster.index(person, at)) for at in met]
        if group in self.groups:
            return [(group, (at,) * any(roster.conditions)) for at in np.flatnonzero(counts.any(axis=0)).tolist()]
        return [("posterior", roster.index(*unit)) for unit in zip(*np.nonzero(counts), strict=True)]

    def average(
        self,
        function: Callable[[np.ndarray], np.ndarray],
        participant: Label | None,
        condition: Label | None,
        n_draws: int | None = None,
    ) -> np.ndarray:
        """Draws (draw, value) of a function of observers."""
        return self.combine(lambda member: function(self.observers(member, n_draws)), participant, condition)

    def combine(
        self, draws_of: Callable[[Member], np.ndarray], participant: Label | None, condition: Label | None
    ) -> np.ndarray:
        """The average of some members' draws (draw, value). People fitted apart get a Bayesian bootstrap's weights."""
        person, level = self.locate(participant, condition)
        total, weight, members = np.zeros(1), np.zeros(1), self.members(person, level)
        for member in members:
            stop_if_interrupted()
            values, share = draws_of(member), np.ones((1, 1))
            if len(members) == 1:
                return values
            if member[0] == "posterior" and person is None and self.participants:
                share = generator(self.settings["seed"], "bootstrap", member[1][0]).exponential(size=(len(values), 1))
            total, weight = total + share * np.nan_to_num(values), weight + share * ~np.isnan(values)
        return np.divide(total, weight, out=np.full_like(total, np.nan), where=weight > 0)

    def adopt(self, trials: Trials) -> Trials:
        """Trials to predict. Categorisation trials that name no categories take the fitted ones."""
        if not isinstance(trials, Trials):
            raise MindreadError("Give trials from read_trials or random_trials. The response may be left out.")
        fitted = next((each for each in self.trials if each.task.name == trials.task.name == "categorisation"), None)
        if fitted is None or trials.response is not None or trials.task != resolve_task("categorisation"):
            return trials
        is_named = self.setup.task_number(trials.task) is not None
        return trials if is_named else replace(trials, task=fitted.task, responses=fitted.responses)

    def predictive_draws(
        self,
        trials: Trials,
        reduce: Callable[..., Any] = lambda draws, rows: draws,
        n_draws: int | None = None,
        binned: bool = False,
    ) -> Iterator[tuple[np.ndarray, Any]]:
        """In parts: some trials' rows, and `reduce` of their probabilities (draw, trial, response) and rows."""
        predict = self.setup.shares if binned else self.setup.probabilities

        def work(part: tuple[list[Member], np.ndarray]) -> Any:
            return reduce(predict(self.mixed(part[0], n_draws), trials[part[1]]), part[1])

        parts = [
            (members, rows[start : start + _TRIALS_AT_ONCE])
            for members, rows in self.members_of(trials)
            for start in range(0, len(rows), _TRIALS_AT_ONCE)
        ]
        for first in range(0, len(parts), 16):
            some = parts[first : first + 16]
            yield from zip((rows for _, rows in some), thread_map(work, some, self.n_jobs), strict=True)

    def members_of(self, trials: Trials) -> list[tuple[list[Member], np.ndarray]]:
        """The trials in sets that the same observers answer for."""
        roster, n = self.roster, len(trials)
        person, level = np.zeros(n, int) - (len(roster.participants) > 1), np.full(n, -1)
        if trials.participant is not None and len(roster.participants) > 1:
            found = {name: roster.participants.find(name) for name in dict.fromkeys(trials.participant)}
            person = np.array([-1 if found[name] is None else found[name] for name in trials.participant], int)
        if trials.condition is not None and self.conditions:
            level = roster.conditions.positions(trials.condition, n, "condition")
        sets = []
        for _, rows in groups_of(person * (len(roster.conditions) + 1) + level):
            who, where = (int(at) if at >= 0 else None for at in (person[rows[0]], level[rows[0]]))
            sets.append((self.members(who, where, "new_participant"), rows))
        return sets

    def mixed(self, members: Sequence[Member], n_draws: int | None = None) -> np.ndarray:
        """Draws that take the members in turn."""
        x = self.observers(members[0], n_draws)
        for at, member in enumerate(members[1 : len(x)], 1):
            x[at :: len(members)] = self.observers(member, n_draws)[at :: len(members)]
        return x
