"""Every quantity of a fit, and its draws for a person, a condition or the population."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mindread.choices.measures.base import LIKELY, Measure, Quantity
from mindread.choices.measures.boundaries import Crossings, Planes, sorting_task
from mindread.choices.measures.parameters import Parameters, undetermined
from mindread.choices.measures.peaks import Peaks, task_showing
from mindread.choices.measures.thresholds import Thresholds
from mindread.choices.model.draws import Draws, Member, Setting
from mindread.choices.model.setup import Setup
from mindread.observer.tasks import COMPARISON
from mindread.runtime.parallel import generator, thread_map

_N_PRIOR_DRAWS = 1000
_N_BOOTSTRAPS = 2000


class Quantities:
    """The measures that suit a fit's tasks, with those of what the tasks determine first."""

    def __init__(self, fit: Draws) -> None:
        self.fit, setup = fit, fit.setup
        finder = Crossings if len(setup.space.features) == 1 else Planes
        has_boundaries = sorting_task(setup) is not None and not (finder is Planes and setup.space.circular)
        self.boundaries = [finder(fit, level) for level in setup.noise_levels] if has_boundaries else []
        self.thresholds = [Thresholds(fit)] if COMPARISON in setup.layout.kinds else []
        tasks = {name: task_showing(setup, name) for name in setup.distributions}
        self.peaks = {name: Peaks(fit, name, task) for name, task in tasks.items() if task is not None}
        self.measures: list[Measure] = [*self.boundaries, *self.thresholds, *self.peaks.values(), Parameters(setup)]
        self.listed: list[Quantity] = [quantity for measure in self.measures for quantity in measure.quantities]
        self.names = pd.Index([quantity.name for quantity in self.listed], name="quantity")
        self.reasons = undetermined(setup)
        self.is_open = np.array([quantity.kind in self.reasons for quantity in self.listed])
        self._kept: dict[Member, np.ndarray] = {}
        self._prior = setup.draw_from_prior(generator(0, "prior"), _N_PRIOR_DRAWS)

    @property
    def landmarks(self) -> dict[str, int]:
        """Each peak and boundary, with the position of its first quantity."""
        names = [quantity.landmark for quantity in self.listed]
        return {name: names.index(name) for name in names if name}

    @property
    def has_honest_bands(self) -> bool:
        """In a group, how people are assumed to differ settles what the tasks leave open, and too firmly."""
        return len(self.fit.participants) < 2 or "sd" not in self.reasons

    def __getitem__(self, name: Any) -> Quantity:
        return self.listed[self.names.get_loc(name)]

    def __call__(self, x: np.ndarray, condition: int = 0, setup: Setup | None = None) -> np.ndarray:
        """(draw, quantity) of one observer's draws. A stated observer has a set-up of their own."""
        return np.hstack([measure(setup or self.fit.setup, x, condition) for measure in self.measures])

    def of_member(self, member: Member) -> np.ndarray:
        if member in self._kept:
            return self._kept[member]
        values = self(self.fit.observers(member, self.fit.n_summarised(member)), member.condition)
        if member.group == "population" or self.fit.population is None:  # others are wanted once
            self._kept[member] = values
        return values

    @cached_property
    def of_people(self) -> np.ndarray:
        """(unit, 4, quantity) the median, 90% interval and probability for each person in each condition they met."""
        roster = self.fit.roster

        def summarise(unit: list[int]) -> np.ndarray:
            draws = self.of_member(Member("posterior", unit[0], unit[1], self.fit.setting))
            probability = (~np.isnan(draws)).mean(axis=0)
            return np.vstack(
                [np.where(probability >= LIKELY, quantiles(draws, [0.5, 0.05, 0.95]), np.nan), probability]
            )

        return np.array(thread_map(summarise, np.argwhere(roster.counts).tolist(), self.fit.n_jobs))

    def draws(self, participant: Any, condition: Any, setting: Setting | None = None) -> tuple[np.ndarray, np.ndarray]:
        """(draw, quantity), and the probability (quantity,) that its peak or boundary exists."""
        fit = self.fit
        members = fit.members(*fit.locate(participant, condition))
        moved = [member._replace(setting=setting or member.setting) for member in members]
        each = dict(zip(members, thread_map(self.of_member, moved, fit.n_jobs), strict=True))
        probability = np.mean([(~np.isnan(values)).mean(axis=0) for values in each.values()], axis=0)
        periods = np.array([quantity.period for quantity in self.listed])
        first = quantiles(each[members[0]], [0.5])[0]

        def values(member: Member) -> np.ndarray:
            found = each[member]
            if member.condition != members[0].condition or fit.setup.space.circular:
                found = found - whole_turns(quantiles(found, [0.5])[0] - first, periods)
            return np.resize(found, (_N_BOOTSTRAPS, len(periods))) if fit.is_apart and participant is None else found

        return fit.combine(values, participant, condition), probability

    def prior(self, member: Member) -> np.ndarray:
        """(draw, quantity) before the data, with landmarks looked for where this observer has them."""
        like, condition = self.fit.observers(member, self.fit.n_summarised(member)), member.condition
        return np.hstack([measure(self.fit.setup, self._prior, condition, like) for measure in self.measures])


def whole_turns(differences: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """What to take from differences of angles to bring them within half a period of 0. Others have a period of 0."""
    return periods * np.round(np.nan_to_num(differences) / np.where(periods > 0, periods, np.inf))


def quantiles(draws: np.ndarray, levels: Any) -> np.ndarray:
    """(level, quantity) over the draws that have each quantity. One that under a twentieth of them have is NaN."""
    ordered, counts = np.sort(draws, axis=0), (~np.isnan(draws)).sum(axis=0)
    at = np.round(np.outer(levels, np.maximum(counts - 1, 0))).astype(int)
    return np.where(counts > len(draws) / 20, np.take_along_axis(ordered, at, axis=0), np.nan)
