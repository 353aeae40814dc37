"""The state of one chain, and what it records of each draw."""

from typing import NamedTuple

import numpy as np

from mindread.runtime.jit import inner

POSITION, SQUARE, GRADIENT_SQUARE = range(3)
LOG_LIKELIHOOD, LOG_PRIOR, ACCEPTED, STEPS = range(4)
STATISTICS = np.dtype(
    [(name, float) for name in ("log_likelihood", "lp", "energy", "acceptance_rate", "step_size")]
    + [("n_steps", np.int32), ("diverging", np.bool_)],
    align=True,
)
"""Of a draw and of the last trajectory before it, under ArviZ's names."""


class Chain(NamedTuple):
    """The state of one chain. Rung 0 of its ladder samples the posterior, and the rest flatten the likelihood."""

    position: np.ndarray
    """(rung, coordinate)"""
    power: np.ndarray
    """(rung,) the exponent of the likelihood."""
    step: np.ndarray
    """(rung,) the largest leapfrog step."""
    n_steps: np.ndarray
    """(rung,) the mean number of steps in a trajectory."""
    scale: np.ndarray
    """(rung, coordinate) the root of the inverse mass, which is 0 for a fixed coordinate."""
    sums: np.ndarray
    """(rung, 3, coordinate) of POSITION, SQUARE and GRADIENT_SQUARE while tuning."""
    record: np.ndarray
    """(rung, 4) the current LOG_LIKELIHOOD and LOG_PRIOR, and the totals ACCEPTED and STEPS."""

    @classmethod
    def start(
        cls, position: np.ndarray, power: np.ndarray, step: np.ndarray, n_steps: np.ndarray, scale: np.ndarray
    ) -> "Chain":
        return cls(position, power, step, n_steps, scale, np.zeros((len(position), 3, 0)), np.zeros((len(position), 4)))


@inner
def copy(source: np.ndarray, target: np.ndarray) -> None:
    for at in range(len(source)):
        target[at] = source[at]
