"""Trials of one task, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mindread.choices.history import History
from mindread.observer.tasks import Task

if TYPE_CHECKING:
    from mindread.choices.experiments.simulation import Observer

PER_TRIAL = ("stimuli", "response", "participant", "condition", "noise_level", "row")


def condition_name(levels: Sequence[object]) -> str:
    return ", ".join(map(str, levels))


@dataclass(frozen=True, eq=False, repr=False)
class Trials:
    """The usable trials of one task. `read_trials`, `random_trials` and `simulate` make them.

    Index them like an array to take some: `trials[:100]` or `trials[trials.participant == "p1"]`. Each parameter below
    is also an attribute.

    Parameters
    ----------
    task : Task
        What people were asked.
    stimuli : ndarray of shape (trial, stimulus, feature)
        What they were shown, in your units.
    response : ndarray of shape (trial,) or None
        What they answered, as a position in `responses`. In estimation it is the number that they gave. It is None
        for trials that have not been run.
    responses : tuple of str
        The names of the possible responses, in the task's order.
    features : tuple of str
        The names of the features.
    participant : ndarray of shape (trial,), optional
        Who answered, as text.
    condition : ndarray of shape (trial,), optional
        Each trial's condition, as text. With several `factors` it joins their levels, as in "old, late".
    noise_level : ndarray of shape (trial,) or (trial, stimulus), optional
        The noise level of each trial, or of each stimulus, as text.
    row : ndarray of shape (trial,), optional
        The position of each trial's row in the table that it was read from.
    left_out : dict, optional
        How many rows of that table were not used, for each reason.
    reading : dict, optional
        The options that the table was read with. A saved fit reads new tables in the same way.
    truth : Observer or dict of Observer, optional
        For simulated trials, who answered. With several people it is a dict by participant.
    factors : dict of ndarray, optional
        If there are several condition columns, each trial's level in each.
    covariates : dict of ndarray, optional
        Each trial's value of each of the people's covariates.
    number : ndarray of shape (trial,), optional
        When each trial came among its person's, which drift needs. By default they are counted in order, from 1.
    history : History, optional
        The columns of `bias_by` over all the trials that were shown, as `read_trials` keeps them.
    place : ndarray of shape (trial,), optional
        Each trial's position in `history`.
    """

    task: Task
    stimuli: np.ndarray
    response: np.ndarray | None
    responses: tuple[str, ...]
    features: tuple[str, ...]
    participant: np.ndarray | None = None
    condition: np.ndarray | None = None
    noise_level: np.ndarray | None = None
    row: np.ndarray | None = None
    left_out: dict[str, int] = field(default_factory=dict)
    reading: dict = field(default_factory=dict)
    truth: "Observer | dict[str | tuple[str, ...], Observer] | None" = None
    factors: dict[str, np.ndarray] = field(default_factory=dict)
    covariates: dict[str, np.ndarray] = field(default_factory=dict)
    number: np.ndarray | None = None
    history: History | None = None
    place: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.factors and self.condition is None:
            names = list(map(condition_name, zip(*self.factors.values(), strict=True)))
            object.__setattr__(self, "condition", np.array(names, object))

    def __len__(self) -> int:
        return len(self.stimuli)

    def __getitem__(self, index: int | slice | Sequence[int] | np.ndarray) -> "Trials":
        chosen = index if isinstance(index, np.ndarray) and index.ndim else np.atleast_1d(np.arange(len(self))[index])
        columns = {name: getattr(self, name) for name in (*PER_TRIAL, "place")}
        return replace(
            self,
            **{name: column[chosen] for name, column in columns.items() if column is not None},
            number=self.numbers[chosen],
            factors={name: column[chosen] for name, column in self.factors.items()},
            covariates={name: column[chosen] for name, column in self.covariates.items()},
        )

    @cached_property
    def numbers(self) -> np.ndarray:
        """Internal: `number`, or its default."""
        if self.number is not None:
            return self.number
        if self.participant is None:
            return np.arange(1, len(self) + 1)
        return pd.Series(self.participant).groupby(self.participant, sort=False).cumcount().to_numpy() + 1

    def answered(self, response: np.ndarray) -> "Trials":
        """Internal: give these trials other responses, which later trials remember.

        Parameters
        ----------
        response : ndarray of shape (trial,)
            The new responses.

        Returns
        -------
        Trials
            A copy that has them.
        """
        if self.history is None or self.place is None:
            return replace(self, response=response)
        return replace(self, response=response, history=self.history.with_responses(self.place, response))

    @property
    def outcome(self) -> np.ndarray:
        """Internal: for each trial, the column of predictions that holds the given response's probability."""
        assert self.response is not None
        return np.zeros(len(self), int) if self.task.is_estimation else self.response

    @property
    def noise_levels(self) -> np.ndarray | None:
        """Internal: `noise_level` as (trial, stimulus)."""
        levels = self.noise_level
        return levels if levels is None or levels.ndim == 2 else np.repeat(levels[:, None], self.task.n_stimuli, axis=1)

    def log_probability(self, probabilities: np.ndarray, rows: slice | np.ndarray = slice(None)) -> np.ndarray:
        """Internal: pick out the responses that were given.

        Parameters
        ----------
        probabilities : ndarray of shape (..., trial, response)
            Predictions for `rows`.
        rows : slice or ndarray, optional
            Which trials those are. The default is all.

        Returns
        -------
        ndarray of shape (..., trial)
            The log probability of each trial's response.
        """
        return np.log(probabilities[..., np.arange(probabilities.shape[-2]), self.outcome[rows]])

    def to_frame(self) -> pd.DataFrame:
        """Write the trials as a table.

        Returns
        -------
        DataFrame
            A row for each trial. Each feature of each stimulus has a column, such as `size_2` for the second stimulus.
            `participant`, `condition`, `noise_level` and `response` are there if the trials have them, and so
            are the factors, the covariates and any other columns of `bias_by`.
        """
        labels = {name: getattr(self, name) for name in ("participant", "condition")}
        columns = {name: column for name, column in labels.items() if column is not None}
        if self.noise_level is not None:
            columns |= dict(zip(self._noise_columns(), np.atleast_2d(self.noise_level.T), strict=True))
        for at, names in enumerate(self._columns()):
            columns |= dict(zip(names, self.stimuli[:, at].T, strict=True))
        if self.response is not None:
            columns["response"] = (
                self.response if self.task.is_estimation else np.array(self.responses, object)[self.response]
            )
        others = self.factors | self.covariates
        for term, values in zip(self.history.terms, self.history.values, strict=True) if self.history else ():
            if not term.role:
                others[term.column] = values[self.place]
        return pd.DataFrame(columns | {name: column for name, column in others.items() if name not in columns})

    def frame_reading(self) -> dict:
        """Internal: say how to read what `to_frame` writes.

        Returns
        -------
        dict
            The options for `read_trials`.
        """
        options: dict[str, Any] = {"task": self.task.as_json(), "stimuli": self._columns(), "features": self.features}
        options |= {"response": "response", "responses": self.responses}
        if self.noise_level is not None:
            options["noise_by"] = self._noise_columns() if self.noise_level.ndim == 2 else "noise_level"
        options |= {name: name for name in ("participant", "condition") if getattr(self, name) is not None}
        lists = {"condition": list(self.factors), "covariates": list(self.covariates)}
        return options | {name: columns for name, columns in lists.items() if columns}

    def _noise_columns(self) -> list[str]:
        if np.ndim(self.noise_level) < 2:  # type: ignore[arg-type]
            return ["noise_level"]
        return [f"noise_level_{at + 1}" for at in range(self.task.n_stimuli)]

    def _columns(self) -> list[list[str]]:
        n = self.task.n_stimuli
        return [[f"{name}_{at + 1}" if n > 1 else name for name in self.features] for at in range(n)]

    def __repr__(self) -> str:
        people = "" if self.participant is None else f" from {len(set(self.participant))} participants"
        left_out = "".join(f"\n  left out: {count} rows, {reason}" for reason, count in self.left_out.items())
        return f"{len(self)} {self.task.name} trials{people}, over {', '.join(self.features)}{left_out}"
