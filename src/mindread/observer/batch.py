"""Trials as the model takes them."""

from typing import NamedTuple

import numpy as np

from mindread.observer.tasks import ESTIMATION, Task


class Batch(NamedTuple):
    """Trials that share a task, and a noise level for each stimulus."""

    task: Task
    stimuli: np.ndarray
    """(trial, stimulus, feature), in the layout's units."""
    response: np.ndarray | None
    """Positions among the hypotheses, or estimates in the layout's units."""
    mixtures: dict[str, int]
    """The layout's number for each of the task's distributions. Any other is uniform, with density 1."""
    task_number: int = 0
    noise_level: int | tuple[int, ...] = 0
    """One for all the stimuli, or one for each."""
    unit: np.ndarray | int = 0
    """The number of each trial's observer."""
    rounding: float = 0.0
    """The step to which estimates were rounded."""
    stretch: float = 0.0
    """The range of the natural log, for estimates on a log scale."""
    bias: np.ndarray | None = None
    """(trial, column) of the task's bias terms, with the powers of each column in turn. Without them there is none."""
    weight: np.ndarray | float = 1.0
    """How many trials each stands for, after `merging`."""

    @property
    def levels(self) -> tuple[int, ...]:
        return self.noise_level if isinstance(self.noise_level, tuple) else (self.noise_level,) * self.task.n_stimuli

    @property
    def rows(self) -> np.ndarray:
        """(trial, column, feature) the stimuli, after any estimate. Trials that share them and a bias are pooled."""
        if self.task.kind != ESTIMATION:
            return self.stimuli
        estimates = self.stimuli if self.response is None else self.response[:, None, None]
        return np.concatenate([estimates, self.stimuli], axis=1)
