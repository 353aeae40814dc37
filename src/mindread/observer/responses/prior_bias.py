"""log π, from its stick-breaking logits."""

import numpy as np

from mindread.runtime.jit import inner
from mindread.runtime.lanes import every, exp, get, log, put
from mindread.runtime.seats import Seats, collect, spread

LOG_BIAS, D_LOG_BIAS = range(2)
"""The tables of `bias`, each with one entry a hypothesis."""


@inner
def log_bias(seats: Seats, x: np.ndarray, at: int, n: int, bias: np.ndarray) -> None:
    """From the n − 1 logits that start at coordinate `at`. The slopes are zeroed."""
    stick = every(0.0)  # the log of what is left of π
    for j in range(n):
        logit = spread(seats, x, (at + j) * len(seats)) if j < n - 1 else every(0.0)
        if j < n - 1:
            stick -= np.maximum(logit, 0.0) + log(1 + exp(np.minimum(logit, 0 - logit)))
        put(bias, LOG_BIAS, j, stick + logit)
        put(bias, D_LOG_BIAS, j, 0.0)


@inner
def log_bias_reverse(seats: Seats, x: np.ndarray, dx: np.ndarray, at: int, n: int, bias: np.ndarray) -> None:
    """The slopes must sum to 0, as a softmax's do."""
    later = get(bias, D_LOG_BIAS, n - 1)
    for j in range(n - 2, -1, -1):
        own = get(bias, D_LOG_BIAS, j)
        later += own
        if j:  # for the first, `later` is that sum
            own -= later / (1 + exp(0 - spread(seats, x, (at + j) * len(seats))))
        collect(seats, dx, (at + j) * len(seats), own)
