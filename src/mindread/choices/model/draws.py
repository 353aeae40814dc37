"""The draws of a fit, and which of them answer for a given person, condition or trial."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr

from mindread.choices.arguments import Condition, Label
from mindread.choices.model.factors import ANY
from mindread.choices.model.labels import Labels, groups_of
from mindread.choices.model.parameters import coordinates, thinned
from mindread.choices.model.roster import Roster
from mindread.choices.model.setup import Setup
from mindread.choices.trials import Trials
from mindread.files.cells import quoted
from mindread.observer.tasks import resolve_task
from mindread.runtime.docstrings import explained
from mindread.runtime.errors import MindreadError
from mindread.runtime.parallel import generator, stop_if_interrupted, thread_map

_TRIALS_AT_ONCE = 1024


class Setting(NamedTuple):
    """What else an observer depends on. By default the covariates and the trials are averaged over."""

    covariates: tuple[float, ...] = ()
    """Standardised. A fitted person has their own."""
    stretch: int | None = None


class Member(NamedTuple):
    """A stored observer."""

    group: str
    person: int | None
    condition: int
    setting: Setting = Setting()


@explained
@dataclass(frozen=True, eq=False, repr=False)
class Draws:
    setup: Setup
    trials: list[Trials]
    groups: dict[str, xr.Dataset]
    settings: dict
    n_jobs: int | None = None
    setting: Setting = field(default=Setting(), kw_only=True)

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
        """Internal: who was in which condition."""
        return Roster.of(self.trials, self.settings.get("drift", False))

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

    @property
    def whole(self) -> Self:
        """Internal: the fit that this is one setting of."""
        return self if self.setting == Setting() else replace(self, setting=Setting())

    def setting_at(self, covariates: Mapping[str, object] | None, trial: object) -> Setting:
        """Internal: change this fit's setting.

        Parameters
        ----------
        covariates : dict or None
            Their new values, if any.
        trial : int or None
            The new trial, if any.

        Returns
        -------
        Setting
            The setting.
        """
        roster, setting = self.roster, self.setting
        if covariates is not None:
            if not isinstance(covariates, Mapping) or any(map(np.ndim, covariates.values())):  # type: ignore[arg-type]
                raise MindreadError(f'covariates is {quoted(covariates)}. Give one value for each, like {{"age": 40}}.')
            for name in covariates:
                Labels(each.name for each in roster.covariates).position(name, "covariate")
            setting = setting._replace(covariates=tuple(roster.covariates.codes(covariates, 1)[0].tolist()))
        if trial is not None:
            if roster.timeline is None:
                raise MindreadError("This fit is the same on every trial. To let it change, fit with drift=True.")
            setting = setting._replace(stretch=roster.timeline.stretch_of(trial))
        return setting

    def observers(self, member: Member, n_draws: int | None = None) -> np.ndarray:
        """Internal: read one observer's draws.

        Parameters
        ----------
        member : Member
            A stored observer.
        n_draws : int, optional
            Thin the draws evenly to at most this many.

        Returns
        -------
        ndarray of shape (draw, coordinate)
            Its coordinates.
        """
        roster, (name, person, condition, (covariates, stretch)) = self.roster, member
        if person is not None:
            index = roster.index(person, condition)
        else:
            index = (condition,) if any(roster.conditions) else ()
        group = self.groups[name]
        x = coordinates(self.setup, group, index, n_draws)
        if covariates and person is None:
            x += np.array(covariates) @ thinned(self.groups["population"].variables["slope"].values, (), n_draws)
        if roster.timeline is not None:
            about = ("coordinate", "count", "wave", "divisor")
            first, count, wave, divisor = (group.variables[f"drift_{it}"].values for it in about)
            offsets = np.arange(x.shape[1]) - first[:, None]
            moved = (offsets >= 0) & (offsets < count[:, None])
            amplitudes = thinned(group.variables["drift"].values, index, n_draws)
            amplitudes[:, divisor >= 0] /= np.exp(x[:, divisor[divisor >= 0]])
            x += amplitudes @ (roster.timeline.waves(person, condition, stretch)[wave - 1, None] * moved)
        return x

    def n_summarised(self, member: Member) -> int:
        """Internal: say how many draws a summary takes of an observer.

        Parameters
        ----------
        member : Member
            A stored observer.

        Returns
        -------
        int
            The number, which is lower among many people.
        """
        if member.group == "population":
            return 2000
        return int(np.clip(8000 // len(self.roster.units[0]), 200, 2000))

    def conditions_of(self, participant: Label | None) -> list[str | None]:
        """Internal: list the conditions that someone met.

        Parameters
        ----------
        participant : str, int or None
            The person, or None for the population.

        Returns
        -------
        list
            Their names. A study without any has one, which is None.
        """
        person = self.locate(participant, None)[0]
        met = [name for at, name in enumerate(self.conditions) if person is None or self.roster.counts[person, at]]
        return list(met) or [None]

    def locate(self, participant: Label | None, condition: Condition | None) -> tuple[int | None, tuple[int, ...]]:
        """Internal: turn names into positions.

        Parameters
        ----------
        participant : str, int or None
            The person, or None for the population.
        condition : str, int, list, dict or None
            As in `Fit.density`.

        Returns
        -------
        person : int or None
            The person, if one is named.
        cells : tuple of int
            The conditions that are meant.
        """
        roster, factors = self.roster, self.roster.factors
        person = None if participant is None else roster.participants.position(participant, "participant")
        cells = factors.matching(np.array(ANY) if condition is None else factors.parse(condition))
        if person is not None and not roster.is_unit[person, list(cells)].any():
            raise MindreadError(f'Participant "{participant}" was not in condition "{condition}".')
        if person is not None and self.setting.covariates:
            raise MindreadError("A participant has their own covariates. Give either participant or covariates.")
        return person, cells

    def members(
        self, person: int | None, conditions: int | Sequence[int] | None, group: str = "population"
    ) -> list[Member]:
        """Internal: find the stored observers whose average answers for a person and some conditions.

        Parameters
        ----------
        person : int or None
            Their position, or None for someone who was not fitted.
        conditions : int, list of int or None
            Their positions, or None for all. If the person met any of them, only those count.
        group : str, default "population"
            Where someone who was not fitted comes from.

        Returns
        -------
        list of Member
            The observers.
        """
        roster, cells = self.roster, np.arange(len(self.roster.conditions))
        cells = cells if conditions is None else np.atleast_1d(conditions)
        if person is not None and roster.is_unit[person, cells].any():
            is_met = roster.counts[person, cells] > 0
            own = cells[is_met if is_met.any() else roster.is_unit[person, cells]]
            return [Member("posterior", person, at, self.setting) for at in own.tolist()]
        if group in self.groups:
            return [Member(group, None, at, self.setting) for at in cells.tolist()]
        units = np.argwhere(roster.counts[:, cells]).tolist()
        return [Member("posterior", who, int(cells[at]), self.setting) for who, at in units]

    def average(
        self,
        function: Callable[[np.ndarray], np.ndarray],
        participant: Label | None,
        condition: Condition | None,
        n_draws: int | None = None,
    ) -> np.ndarray:
        """Internal: average a function of observers.

        Parameters
        ----------
        function : callable
            From coordinates (draw, coordinate) to values (draw, value).
        participant : str, int or None
            The person, or None for the population.
        condition : str, int, list, dict or None
            As in `Fit.density`.
        n_draws : int, optional
            Thin the draws evenly to at most this many.

        Returns
        -------
        ndarray of shape (draw, value)
            Draws of the average.
        """
        return self.combine(lambda member: function(self.observers(member, n_draws)), participant, condition)

    def combine(
        self, draws_of: Callable[[Member], np.ndarray], participant: Label | None, condition: Condition | None
    ) -> np.ndarray:
        """Internal: average some members' draws. People fitted apart get a Bayesian bootstrap's weights.

        Parameters
        ----------
        draws_of : callable
            From a member to its values (draw, value).
        participant : str, int or None
            The person, or None for the population.
        condition : str, int, list, dict or None
            As in `Fit.density`.

        Returns
        -------
        ndarray of shape (draw, value)
            Draws of the average.
        """
        person, cells = self.locate(participant, condition)
        total, weight, members = np.zeros(1), np.zeros(1), self.members(person, cells)
        for member in members:
            stop_if_interrupted()
            values, share = draws_of(member), np.ones((1, 1))
            if len(members) == 1:
                return values
            if member.person is not None and person is None and self.participants:
                share = generator(self.settings["seed"], "bootstrap", member.person).exponential(size=(len(values), 1))
            total, weight = total + share * np.nan_to_num(values), weight + share * ~np.isnan(values)
        return np.divide(total, weight, out=np.full_like(total, np.nan), where=weight > 0)

    def adopt(self, trials: Trials) -> Trials:
        """Internal: check trials that are to be predicted.

        Parameters
        ----------
        trials : Trials
            What the user gave.

        Returns
        -------
        Trials
            The same. Categorisation trials that name no categories take the fitted ones.
        """
        if not isinstance(trials, Trials):
            raise MindreadError("Give trials from read_trials or random_trials. The response may be left out.")
        fitted = next((each for each in self.trials if each.task.name == trials.task.name == "categorisation"), None)
        if fitted is None or trials.response is not None or trials.task != resolve_task("categorisation"):
            return trials
        is_named = self.setup.task_number(trials.task) is not None
        return trials if is_named else replace(trials, task=fitted.task, responses=fitted.responses)

    def predictive_draws[Reduced](
        self,
        trials: Trials,
        reduce: Callable[[np.ndarray, np.ndarray], Reduced],
        n_draws: int | None = None,
        binned: bool = False,
    ) -> Iterator[tuple[np.ndarray, Reduced]]:
        """Internal: predict trials in parts, to bound memory.

        Parameters
        ----------
        trials : Trials
            Those to predict.
        reduce : callable
            What to make of a part's probabilities (draw, trial, response) and its rows.
        n_draws : int, optional
            Thin the draws evenly to at most this many.
        binned : bool, default False
            Whether to predict an estimate as shares of bins.

        Returns
        -------
        iterator
            Each part's rows, and what `reduce` made of it.
        """
        predict = self.setup.shares if binned else self.setup.probabilities

        def work(part: tuple[list[Member], np.ndarray]) -> Reduced:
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
        """Internal: split trials into sets that the same observers answer for.

        Parameters
        ----------
        trials : Trials
            Those to split.

        Returns
        -------
        list
            Each set's members and rows.
        """
        roster, n = self.roster, len(trials)
        person = np.full(n, -1 if len(roster.participants) > 1 else 0)
        if trials.participant is not None and len(roster.participants) > 1:
            found = {name: roster.participants.find(name) for name in dict.fromkeys(trials.participant)}
            person = np.array([-1 if found[name] is None else found[name] for name in trials.participant], int)
        levels = roster.factors.locate(trials)
        sizes = np.array([len(roster.participants), *roster.factors.shape]) + 1
        sets = []
        for _, rows in groups_of(np.ravel_multi_index((person + 1, *(levels.T + 1)), tuple(sizes))):
            who = int(person[rows[0]]) if person[rows[0]] >= 0 else None
            members = self.members(who, roster.factors.matching(levels[rows[0]]), "new_participant")
            if not roster.covariates and roster.timeline is None:
                sets.append((members, rows))
                continue
            for setting, own in self._settings(trials[rows], members[0] if who is not None else None):
                sets.append(([member._replace(setting=setting) for member in members], rows[own]))
        return sets

    def _settings(self, trials: Trials, fitted: Member | None) -> Iterator[tuple[Setting, np.ndarray]]:
        """Each setting among the trials of one fitted person or of new people, with the positions that have it."""
        roster, timeline, n = self.roster, self.roster.timeline, len(trials)
        codes = np.tile(self.setting.covariates, (n, 1))
        if trials.covariates and not self.setting.covariates:
            codes = roster.covariates.codes(trials.covariates, n)
        stretches = np.full(n, -1 if self.setting.stretch is None else self.setting.stretch)
        if timeline is not None and self.setting.stretch is None:
            if fitted and fitted.person is not None and roster.counts[fitted.person, fitted.condition]:
                starts = timeline.starts[fitted.person, fitted.condition]
            else:
                people = np.zeros(n) if trials.participant is None else trials.participant
                starts = pd.Series(trials.numbers).groupby(people).transform("min").to_numpy()
            stretches = timeline.stretch_at(trials.numbers - starts)
        for _, own in groups_of(np.unique(np.column_stack([codes, stretches]), axis=0, return_inverse=True)[1]):
            stretch = int(stretches[own[0]])
            yield Setting(tuple(codes[own[0]].tolist()), stretch if stretch >= 0 else None), own

    def mixed(self, members: Sequence[Member], n_draws: int | None = None) -> np.ndarray:
        """Internal: draw from several observers in turn.

        Parameters
        ----------
        members : list of Member
            The observers.
        n_draws : int, optional
            Thin the draws evenly to at most this many.

        Returns
        -------
        ndarray of shape (draw, coordinate)
            Their coordinates.
        """
        x = self.observers(members[0], n_draws)
        for at, member in enumerate(members[1 : len(x)], 1):
            x[at :: len(members)] = self.observers(member, n_draws)[at :: len(members)]
        return x
