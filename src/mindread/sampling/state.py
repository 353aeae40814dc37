"""The state of one chain, and what it records of each draw."""

from typing import Any, NamedTuple

import numpy as np

from mindread.runtime.jit import inner

POSITION, SQUARE, GRADIENT, GRADIENT_SQUARE, N_SUMS = range(5)
"""What is summed over each pool of coordinates, to learn the metric from."""
LOG_LIKELIHOOD, LOG_PRIOR, ACCEPTED, MISLED, STEPS, N_RECORDS = range(6)
STATISTICS = np.dtype(
    [(name, float) for name in ("log_likelihood", "lp", "energy", "acceptance_rate", "step_size")]
    + [("n_steps", np.int32), ("diverging", np.bool_)],
    align=True,
)
"""Of a draw and of the last trajectory before it, under ArviZ's names."""
RUN = np.dtype([("start", np.uint32), ("stop", np.uint32), ("pool", np.uint32)])
"""Adjacent coordinates that are free, and of one pool."""


class Linked(NamedTuple):
    """A target as compiled code calls it: the addresses of its functions, and one thread's model."""

    log_density: int
    propose: int
    refresh: int
    model: Any
    guide: Any
    """The model that trajectories follow."""
    is_guided: bool
    """Whether that is another one."""
    runs: np.ndarray
    first_latent: int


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
    """(rung, pool) how fast a coordinate's own momentum moves it: the root of its inverse mass."""
    ridges: np.ndarray
    """(rung, ridge, pool) how fast a ridge's momentum moves each coordinate of a pool."""
    record: np.ndarray
    """(rung, N_RECORDS) the current LOG_LIKELIHOOD and LOG_PRIOR, and three totals: STEPS, the chance that the guide
    ACCEPTED a trajectory, and the part of that chance which was lost because the guide MISLED it."""


class Scratch(NamedTuple):
    position: np.ndarray
    """Of a trajectory or a jump that is being tried."""
    gradient: np.ndarray
    start_gradient: np.ndarray
    momentum: np.ndarray
    """Of each ridge, and then of each coordinate."""
    ridge_force: np.ndarray
    pooled: np.ndarray
    """A number for each pool."""


@inner
def copy(source: np.ndarray, target: np.ndarray) -> None:
    for at in range(len(source)):
        target[at] = source[at]
