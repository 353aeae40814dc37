"""People's covariates as standardised columns. One with labels has a column for each label but the first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mindread.choices.model.labels import Labels
from mindread.choices.trials import Trials
from mindread.files.cells import key, listed, number, quoted
from mindread.runtime.errors import MindreadError

MAX_COLUMNS = 16


class Slope(NamedTuple):
    """A covariate's effect is the change from `low` to `high`, over the `distance` between them."""

    term: str
    name: str
    low: Any
    high: Any
    distance: float = 1.0


@dataclass(frozen=True, eq=False)
class Covariate:
    name: str
    values: np.ndarray
    """Each person's."""
    levels: Labels
    """Empty for numbers."""

    @classmethod
    def of(cls, name: str, values: np.ndarray, person: np.ndarray, people: Labels) -> "Covariate":
        """From the value and the person of each trial."""
        own = values[np.unique(person, return_index=True)[1]]
        is_numeric = values.dtype.kind in "biuf"
        covariate = cls(name, own.astype(float) if is_numeric else own, Labels.among([] if is_numeric else [own]))
        columns = covariate._columns(values)
        for at in np.flatnonzero((columns != covariate._columns(own)[person]).any(axis=1))[:1]:
            raise MindreadError(
                f"{quoted(people[person[at]])} has two values of {quoted(name)}, {own[person[at]]} and {values[at]}. "
                "A covariate has one value for each person."
            )
        if not np.ptp(columns, axis=0).any():
            raise MindreadError(f"Everyone has the same {quoted(name)}, so it can have no effect. Leave it out.")
        return covariate

    @property
    def slopes(self) -> list[Slope]:
        """Of numbers, it is taken from one SD below the mean to one above, within the values that people have."""
        if self.levels:
            first = self.levels[0]
            return [Slope(f"{self.name}[{level} - {first}]", self.name, first, level) for level in self.levels[1:]]
        low, high = (self.values.mean() + self.values.std() * np.array([-1, 1])).clip(
            min(self.values), max(self.values)
        )
        return [Slope(self.name, self.name, low, high, high - low)]

    def codes(self, values: np.ndarray) -> np.ndarray:
        """(value, column), in SDs from the people's mean."""
        own = self._columns(self.values)
        return (self._columns(values) - own.mean(axis=0)) / own.std(axis=0)

    def _columns(self, values: np.ndarray) -> np.ndarray:
        if self.levels:
            return np.eye(len(self.levels))[self.levels.positions(values, len(values), f"{self.name} called"), 1:]
        numbers = values if values.dtype.kind in "biuf" else np.array([number(str(it)) for it in values], float)
        for value in values[~np.isfinite(numbers)][:1]:
            raise MindreadError(f"{quoted(self.name)} is {quoted(value)}. Give a number.")
        return numbers[:, None].astype(float)


class Covariates(tuple[Covariate, ...]):
    @classmethod
    def of(cls, sets: Sequence[Trials], persons: Sequence[np.ndarray], people: Labels) -> "Covariates":
        """`persons` has the person of each trial of each set. Those that name a covariate must cover everyone."""
        found = []
        for name in {key(name): name for trials in sets for name in trials.covariates}.values():
            parts = [
                (np.asarray(values), person)
                for trials, person in zip(sets, persons, strict=True)
                for other, values in trials.covariates.items()
                if key(other) == key(name)
            ]
            values, person = map(np.concatenate, zip(*parts, strict=True))
            for lacking in np.setdiff1d(np.arange(len(people)), person)[:1]:
                raise MindreadError(f"{quoted(people[lacking])} has no {quoted(name)}. Name it in every task.")
            found.append(Covariate.of(name, values, person, people))
        return cls(found)

    @property
    def slopes(self) -> list[Slope]:
        return [slope for covariate in self for slope in covariate.slopes]

    def codes(self, given: Mapping[str, Any], n: int) -> np.ndarray:
        """(row, column) from n values of each covariate. One that is not given is at the people's mean."""
        values = {key(name): np.asarray(each).reshape(n) for name, each in given.items()}
        columns = [
            it.codes(values[key(it.name)]) if key(it.name) in values else np.zeros((n, len(it.slopes))) for it in self
        ]
        return np.hstack([np.zeros((n, 0)), *columns])

    def of_people(self, n: int) -> np.ndarray:
        return self.codes({it.name: it.values for it in self}, n)

    def check(self, groups: np.ndarray) -> None:
        """Refuse what no data could tell apart. `groups` (person, condition) says who could be in each condition."""
        if len(self.slopes) > MAX_COLUMNS:
            raise MindreadError(
                f"The covariates make {len(self.slopes)} columns, one for each number or label, and the limit is "
                f"{MAX_COLUMNS}. Choose fewer, or join some labels."
            )
        columns, earlier = groups.astype(float), ["the conditions"] if not groups.all() else []
        for covariate in self:
            wider = np.hstack([columns, covariate.codes(covariate.values)])
            if np.linalg.matrix_rank(wider, 1e-6) < np.linalg.matrix_rank(columns, 1e-6) + len(covariate.slopes):
                raise MindreadError(
                    f"{quoted(covariate.name)} follows exactly from {' and '.join(earlier)}, so their effects cannot "
                    "be told apart. Leave one out."
                )
            columns, earlier = wider, [*earlier, listed([covariate.name])]
