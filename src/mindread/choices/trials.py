"""Trials of one task, as arrays."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from mindread.observer.tasks import Task

PER_TRIAL = ("stimuli", "response", "participant", "condition", "noise_level", "row")


@dataclass(frozen=True, eq=False, repr=False)
class Trials:
    """The usable trials of one task. Index them like an array to take a subset: `trials[:100]`, `trials[mask]`."""

    task: Task
    stimuli: np.ndarray
    """(trial, stimulus, feature), finite floats in the user's units."""
    response: np.ndarray | None
    """(trial,) positions in `responses` or, in estimation, numbers. None for trials that have not been run."""
    responses: tuple[str, ...]
    """The label of each of the task's hypotheses."""
    features: tuple[str, ...]
    participant: np.ndarray | None = None
    """(trial,) text labels, as are `condition` and `noise_level`. None when there is no such column."""
    condition: np.ndarray | None = None
    noise_level: np.ndarray | None = None
    """Or (trial, stimulus), where each stimulus has its own."""
    row: np.ndarray | None = None
    """(trial,) the position of each trial's row in the table that it was read from."""
    left_out: dict[str, int] = field(default_factory=dict)
    """How many rows were not used, by reason."""
    reading: dict[str, Any] = field(default_factory=dict)
    """The options of `read_trials`, as JSON values, so that a saved fit can read another table in the same way."""
    truth: Any = None
    """For simulated trials, the `Observer` who answered; with several, a dict of them by participant."""

    def __len__(self) -> int:
        return len(self.stimuli)

    def __getitem__(self, index: Any) -> "Trials":
        chosen = index if isinstance(index, np.ndarray) and index.ndim else np.atleast_1d(np.arange(len(self))[index])
        columns = {name: getattr(self, name) for name in PER_TRIAL}
        return replace(self, **{name: column[chosen] for name, column in columns.items() if column is not None})

    @property
    def outcome(self) -> np.ndarray:
        """(trial,) the column of predictions that has the given response's probability, or an estimate's density."""
        assert self.response is not None
        return np.zeros(len(self), int) if self.task.is_estimation else self.response

    @property
    def noise_levels(self) -> np.ndarray | None:
        """(trial, stimulus)"""
        levels = self.noise_level
        return levels if levels is None or levels.ndim == 2 else np.repeat(levels[:, None], self.task.n_stimuli, axis=1)

    def log_probability(self, probabilities: np.ndarray, rows: Any = slice(None)) -> np.ndarray:
        """The log probability (..., trial) of the responses given in these rows, from (..., trial, response)."""
        return np.log(probabilities[..., np.arange(probabilities.shape[-2]), self.outcome[rows]])

    def to_frame(self) -> pd.DataFrame:
        """A row for each trial, with a column such as `size_2` for each feature of each stimulus."""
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
        return pd.DataFrame(columns)

    def frame_reading(self) -> dict[str, Any]:
        """The options with which `read_trials` reads what `to_frame` writes."""
        options: dict[str, Any] = {"task": self.task.as_json(), "stimuli": self._columns(), "features": self.features}
        options |= {"response": "response", "responses": self.responses}
        if self.noise_level is not None:
            options["noise_by"] = self._noise_columns() if self.noise_level.ndim == 2 else "noise_level"
        return options | {name: name for name in ("participant", "condition") if getattr(self, name) is not None}

    def _noise_columns(self) -> list[str]:
        if np.ndim(self.noise_level) < 2:  # type: ignore[arg-type]
            return ["noise_level"]
        return [f"noise_level_{at + 1}" for at in range(self.task.n_stimuli)]

    def _columns(self) -> list[list[str]]:
        n = self.task.n_stimuli
        return [[name + f"_{at + 1}" * (n > 1) for name in self.features] for at in range(n)]

    def __repr__(self) -> str:
        people = "" if self.participant is None else f" from {len(set(self.participant))} participants"
        left_out = "".join(f"\n  left out: {count} rows, {reason}" for reason, count in self.left_out.items())
        return f"{len(self)} {self.task.name} trials{people}, over {', '.join(self.features)}{left_out}"
