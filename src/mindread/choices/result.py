"""A fit, and the questions that it answers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from mindread.choices import quantities, stored, suggestion
from mindread.choices.labels import groups_of
from mindread.choices.parameters import coordinates
from mindread.choices.roster import Roster
from mindread.choices.setup import Setup
from mindread.choices.trials import Trials
from mindread.files.store import write_result
from mindread.observer.priors import Priors
from mindread.runtime.errors import MindreadError
from mindread.runtime.parallel import generator, stop_if_interrupted, thread_map
from mindread.sampling.sampler import MAX_RHAT

KIND = "choices"
_TRIALS_AT_ONCE = 1024
Member = tuple[str, tuple[int, ...]]
"""A group of the fit, and a position within it."""


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """The posterior over what each person holds in mind.

    Where a method takes `participant` and `condition`, leaving one out gives the population, or the average over
    conditions. With pooling the population is its typical member, and without it the average of the people.
    """

    setup: Setup
    trials: list[Trials]
    groups: dict[str, xr.Dataset]
    settings: dict[str, Any]
    _tables: dict[tuple, pd.DataFrame] = field(default_factory=dict, init=False)

    @property
    def posterior(self) -> xr.Dataset:
        """Draws of each person's parameters, in the user's units."""
        return self.groups["posterior"]

    @property
    def population(self) -> xr.Dataset | None:
        """With pooling, draws of the typical person's parameters, and of the `spread` between people."""
        return self.groups.get("population")

    @cached_property
    def roster(self) -> Roster:
        return Roster.of(self.trials)

    @property
    def participants(self) -> list[str]:
        return [name for name in self.roster.participants if name]

    @property
    def conditions(self) -> list[str]:
        return [name for name in self.roster.conditions if name]

    @property
    def distributions(self) -> list[str]:
        return list(self.setup.distributions)

    @property
    def bounds(self) -> np.ndarray:
        return self.setup.space.bounds

    @property
    def priors(self) -> Priors:
        return self.setup.priors

    @property
    def n_trials(self) -> int:
        return sum(map(len, self.trials))

    @property
    def converged(self) -> bool:
        return bool(self.groups["diagnostics"]["converged"].all())

    @property
    def max_rhat(self) -> float:
        return float(self.groups["diagnostics"]["max_rhat"].max())

    @property
    def min_ess(self) -> float:
        return float(self.groups["diagnostics"]["min_ess"].min())

    @property
    def convergence(self) -> str:
        """Whether the sampler converged and, if not, what to do."""
        figures = f"R-hat {self.max_rhat:.3f}, effective sample size {self.min_ess:.0f}"
        if self.converged:
            return f"The sampler converged ({figures})."
        failed = [name for name, ok in self.groups["diagnostics"]["converged"].to_series().items() if name and not ok]
        who = f" for {', '.join(failed[:5])}" + f" and {len(failed) - 5} more" * (len(failed) > 5)
        return (
            f"The sampler did not converge{who if failed and self.population is None else ''} ({figures}; it needs at "
            f"most {MAX_RHAT} and at least {self.settings['min_ess']}), so do not report this fit. Run it again with "
            f"max_steps (--max-steps) above {self.settings['max_steps']:,}, or with fewer components or tighter priors."
        )

    def density(
        self, points: Any, of: Any = None, *, participant: Any = None, condition: Any = None, renormalise: bool = True
    ) -> xr.DataArray:
        """Draws (chain, draw, point) of a distribution's density, per unit of the features.

        Choices say little of the mass outside the bounds, so unless `renormalise` is false the density is scaled to
        integrate to 1 inside them. `of` names the distribution, where there are several.
        """
        points, mixture = self.setup.space.points(points), self.setup.mixture(of)
        values = self.average(lambda x: self.setup.density(x, points, mixture, renormalise), participant, condition)
        return self._over_points(values, points, "density")

    def decision_curve(
        self, points: Any, *, participant: Any = None, condition: Any = None, noise_level: Any = None
    ) -> xr.DataArray:
        """Draws (chain, draw, point) of β·(logit π + log P/Q), which is what categorisation and membership determine.

        It is the log odds of the first response when the person attends, and is cut off at ±40.
        """
        points = self.setup.space.points(points)
        curve = quantities.decision_curve(self.setup, points, noise_level)
        return self._over_points(self.average(curve, participant, condition), points, "log_odds")

    def predict(self, trials: Trials) -> np.ndarray:
        """The probability (trial, response) of each response, for the trials' own participants and conditions.

        Someone who was not fitted is a new member of the population. In a task that was not fitted, π is even and β
        and κ are typical of their priors.
        """
        result = np.empty((len(trials), trials.task.n_responses))
        for rows, probabilities in self.predictive_draws(trials, lambda draws, _: draws.mean(axis=0, dtype=float)):
            result[rows] = probabilities
        return result / result.sum(axis=1, keepdims=True)

    def suggest(self, candidates: Trials, n: int = 1) -> np.ndarray:
        """The positions of the n candidates that together tell most about the distribution, best first."""
        draws = np.empty(
            (min(self.n_draws, suggestion.N_DRAWS), len(candidates), candidates.task.n_responses), np.float32
        )
        for rows, part in self.predictive_draws(candidates, n_draws=len(draws)):
            draws[:, rows] = part
        return suggestion.choose(draws, n)

    def summary(self, participant: Any = None, condition: Any = None) -> pd.DataFrame:
        """Each quantity's median and 90% interval, beside the prior's, and whether the data or the prior set it."""
        return self._table(quantities.summary, participant, condition)

    def by_participant(self) -> pd.DataFrame:
        """A row of posterior medians for each person, or for each person in each of their conditions."""
        return self._table(quantities.by_participant)

    def contrasts(self) -> pd.DataFrame:
        """For each pair of conditions and each quantity, the population's difference with its 95% interval."""
        return self._table(quantities.contrasts)

    def to_tree(self) -> xr.DataTree:
        """The groups that a saved fit holds, named as ArviZ expects."""
        return stored.to_tree(self)

    def save(self, path: str | Path) -> None:
        write_result(path, self.to_tree(), KIND, stored.settings_of(self))

    @classmethod
    def from_tree(cls, tree: xr.DataTree, settings: dict[str, Any]) -> "Fit":
        return cls(*stored.from_tree(tree, settings))

    def __repr__(self) -> str:
        return f"{self._heading()}\n{self.summary().to_string(float_format='{:.3g}'.format)}"

    def _repr_html_(self) -> str:
        return f"<p>{escape(self._heading())}</p>{self.summary().to_html(float_format='{:.3g}'.format)}"

    # The rest serves the modules that compute from a fit.

    @property
    def n_draws(self) -> int:
        return self.posterior.sizes["chain"] * self.posterior.sizes["draw"]

    def observers(self, member: Member, n_draws: int | None = None) -> np.ndarray:
        """(draw, coordinate), evenly thinned to at most `n_draws`."""
        return coordinates(self.setup, self.groups[member[0]], member[1], n_draws)

    def locate(self, participant: Any, condition: Any) -> tuple[int | None, int | None]:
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
        self, function: Callable[[np.ndarray], np.ndarray], participant: Any, condition: Any, n_draws: int | None = None
    ) -> np.ndarray:
        """Draws (draw, value) of a function of observers. People fitted apart are weighted by a Bayesian bootstrap."""
        person, level = self.locate(participant, condition)
        total, weight, members = np.zeros(1), np.zeros(1), self.members(person, level)
        for member in members:
            stop_if_interrupted()
            values, share = function(self.observers(member, n_draws)), np.ones((1, 1))
            if len(members) == 1:
                return values
            if member[0] == "posterior" and person is None and self.participants:
                share = generator(self.settings["seed"], "bootstrap", member[1][0]).exponential(size=(len(values), 1))
            total, weight = total + share * np.nan_to_num(values), weight + share * ~np.isnan(values)
        return np.divide(total, weight, out=np.full_like(total, np.nan), where=weight > 0)

    def predictive_draws(
        self, trials: Trials, reduce: Callable[..., Any] = lambda draws, rows: draws, n_draws: int | None = None
    ) -> Iterator[tuple[np.ndarray, Any]]:
        """In parts: some trials' rows, and `reduce` of their probabilities (draw, trial, response) and rows."""
        if not isinstance(trials, Trials):
            raise MindreadError("Give trials from read_trials or random_trials. The response may be left out.")

        def work(part: tuple[list[Member], np.ndarray]) -> Any:
            return reduce(self.setup.probabilities(self.mixed(part[0], n_draws), trials[part[1]]), part[1])

        parts = [
            (members, rows[start : start + _TRIALS_AT_ONCE])
            for members, rows in self.members_of(trials)
            for start in range(0, len(rows), _TRIALS_AT_ONCE)
        ]
        for first in range(0, len(parts), 16):
            some = parts[first : first + 16]
            yield from zip((rows for _, rows in some), thread_map(work, some, None), strict=True)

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

    def _table(self, make: Callable[..., pd.DataFrame], *arguments: Any) -> pd.DataFrame:
        if (make, *arguments) not in self._tables:
            self._tables[make, *arguments] = make(self, *arguments)
        return self._tables[make, *arguments].copy()

    def _over_points(self, values: np.ndarray, points: np.ndarray, name: str) -> xr.DataArray:
        coords = {axis: self.posterior[axis] for axis in ("chain", "draw")}
        features = {
            feature: ("point", column) for feature, column in zip(self.setup.space.features, points.T, strict=True)
        }
        shape = (*(len(axis) for axis in coords.values()), len(points))
        features = {feature: column for feature, column in features.items() if feature not in ("chain", "draw")}
        return xr.DataArray(values.reshape(shape), coords | features, ("chain", "draw", "point"), name)

    def _heading(self) -> str:
        people = f" from {len(self.participants)} participants (pooling: {self.settings['pooling']})"
        tasks = " and ".join(self.setup.task_labels)
        return f"Fit of {self.n_trials:,} {tasks} trials{people * (len(self.participants) > 1)}. {self.convergence}"
