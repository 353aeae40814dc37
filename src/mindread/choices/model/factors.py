"""The condition columns. Each combination of their levels is a condition, with a name such as "old, late"."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from mindread.choices.model.labels import Labels
from mindread.choices.trials import Trials, condition_name
from mindread.files.cells import and_list, key, listed, quoted
from mindread.runtime.errors import MindreadError

MAX_CONDITIONS = 64
ANY = -1


@dataclass(frozen=True, eq=False)
class Factors:
    """A study without conditions has one factor, with one level whose label is empty."""

    names: Labels
    levels: tuple[Labels, ...]

    @classmethod
    def of(cls, sets: Sequence[Trials]) -> "Factors":
        if all(len(trials.factors) < 2 for trials in sets):
            named = (name for trials in sets for name in [*trials.factors, trials.reading.get("condition")] if name)
            factors = cls(Labels([next(named, "condition")]), (Labels.among(trials.condition for trials in sets),))
        else:
            columns = [{key(name): column for name, column in trials.factors.items()} for trials in sets]
            if any(each.keys() != columns[0].keys() for each in columns):
                raise MindreadError("The tasks name different condition columns. Name the same ones in all of them.")
            factors = cls(
                Labels(sets[0].factors), tuple(Labels.among(it[name] for it in columns) for name in columns[0])
            )
        if (n := np.prod(factors.shape, dtype=float)) > MAX_CONDITIONS:
            raise MindreadError(f"There are {n:,.0f} conditions, and the limit is {MAX_CONDITIONS}. Check the column.")
        if len(set(map(key, factors.conditions))) < n:
            raise MindreadError(
                f"Commas in the labels of {listed(factors.names)} give two conditions one name. Drop them."
            )
        return factors

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.levels))

    @cached_property
    def conditions(self) -> Labels:
        return Labels(map(condition_name, product(*self.levels)))

    @cached_property
    def table(self) -> np.ndarray:
        """(condition, factor) positions among the levels."""
        return np.array(list(np.ndindex(self.shape)))

    def locate(self, trials: Trials) -> np.ndarray:
        """(trial, factor) positions among the levels. A factor that the trials lack is ANY."""
        n, found = len(trials), np.full((len(trials), len(self.names)), ANY)
        if len(self.names) > 1 and trials.factors:
            for name, column in trials.factors.items():
                at = self.names.position(name, "condition column")
                found[:, at] = self.levels[at].positions(column, n, f"{name} called")
        elif len(self.names) == 1 and trials.condition is not None and any(self.conditions):
            found[:, 0] = self.conditions.positions(trials.condition, n, "condition")
        elif len(self.names) > 1 and trials.condition is not None:
            for label in dict.fromkeys(trials.condition):
                found[trials.condition == label] = self.parse(label)
        return found

    def positions(self, trials: Trials) -> np.ndarray:
        """(trial,) among the conditions. A factor that the trials lack is at its first level."""
        return np.ravel_multi_index(tuple(self.locate(trials).T), self.shape, "clip")

    def parse(self, condition: Any) -> np.ndarray:
        """As one row of `locate`, from a condition's name, one level, or several in a list or a dict."""
        found = np.full(len(self.names), ANY)
        if isinstance(condition, list | tuple) and len(condition) == len(self.names):
            condition = dict(zip(self.names, condition, strict=True))
        if isinstance(condition, Mapping):
            for name, label in condition.items():
                at = self.names.position(name, "condition column")
                found[at] = self.levels[at].position(label, f"{name} called")
            return found
        having = [at for at, levels in enumerate(self.levels) if levels.find(condition) is not None]
        if len(having) > 1:
            raise MindreadError(
                f"{quoted(condition)} is a level of {and_list([self.names[at] for at in having])}. "
                f"Say which, like condition={{{quoted(self.names[having[0]])}: {quoted(condition)}}}."
            )
        if having:
            return self.parse({self.names[having[0]]: condition})
        return self.table[self.conditions.position(condition, "condition")]

    def matching(self, levels: np.ndarray) -> tuple[int, ...]:
        """The conditions that have these levels."""
        return tuple(np.flatnonzero(((self.table == levels) | (levels == ANY)).all(axis=1)).tolist())

    def check_filled(self, counts: np.ndarray) -> None:
        """Without a trial in every condition, a main effect would be the prior's guess."""
        empty = [
            " with ".join(
                f"{name} {quoted(own[at])}" for name, own, at in zip(self.names, self.levels, row, strict=True)
            )
            for row in self.table[counts == 0]
        ]
        if empty:
            more = f"; or {len(empty) - 4} more such" if len(empty) > 4 else ""
            raise MindreadError(
                f"No trial has {'; or '.join(empty[:4])}{more}. Crossed conditions need trials in every combination. "
                "Leave a level out with --where, or give one condition column that names the combinations."
            )
