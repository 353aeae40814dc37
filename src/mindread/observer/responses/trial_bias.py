"""A bias that differs from trial to trial: a weighted sum of columns, added to the log odds or to an estimate.

    bias = Σ weight · column

A column may depend on a learned scale, such as the memory of a running average, through t = tanh(x/2). It is then
given as the coefficients of a polynomial in t, so that the sum stays linear in fixed numbers and no trial waits.
"""

from collections.abc import Callable

import numpy as np

from mindread.runtime.jit import inner
from mindread.runtime.lanes import Lanes, add, every, exp, get, put
from mindread.runtime.seats import Seats, collect, spread

N_POWERS = 12
ENTRY = np.dtype([(name, np.int32) for name in ("column", "power", "weight", "scale", "response")])
"""One product in the sum. `weight` and `scale` are coordinates. The powers of one column follow each other."""
FACTOR, D_FACTOR = range(2)
"""The tables of `factors`, each with one entry a product."""
_NODES = np.cos(np.pi * (np.arange(N_POWERS) + 0.5) / N_POWERS)


def polynomial(column: Callable[[float], np.ndarray]) -> np.ndarray:
    """The coefficients (..., power) that interpolate a function of t at Chebyshev's nodes."""
    values = np.stack([column(node) for node in _NODES], axis=-1)
    return values @ np.linalg.inv(np.vander(_NODES, increasing=True)).T


@inner
def _argument(seats: Seats, x: np.ndarray, at: int) -> Lanes:
    return 1 - 2 / (1 + exp(spread(seats, x, at * len(seats))))


@inner
def set_factors(seats: Seats, x: np.ndarray, entries: np.ndarray, gain: Lanes, factors: np.ndarray) -> None:
    """What multiplies each column, times a `gain`. The slopes are zeroed."""
    factor = argument = every(0.0)
    for at in range(len(entries)):
        if entries[at].power == 1:
            argument = _argument(seats, x, entries[at].scale)
        factor = factor * argument if entries[at].power else gain * spread(seats, x, entries[at].weight * len(seats))
        put(factors, FACTOR, at, factor)
        put(factors, D_FACTOR, at, 0.0)


@inner
def set_factors_reverse(
    seats: Seats, x: np.ndarray, dx: np.ndarray, entries: np.ndarray, gain: Lanes, factors: np.ndarray
) -> Lanes:
    """Return the slope of the log of the gain."""
    d_log_gain = basis = argument = every(0.0)
    for at in range(len(entries)):
        entry, slope = entries[at], get(factors, D_FACTOR, at)
        if entry.power == 1:
            argument = _argument(seats, x, entry.scale)
        if entry.power:
            rise = get(factors, FACTOR, at - 1) * (1 - argument * argument) * (0.5 * entry.power)
            collect(seats, dx, entry.scale * len(seats), slope * rise)
        basis = basis * argument if entry.power else gain
        collect(seats, dx, entry.weight * len(seats), slope * basis)
        d_log_gain += slope * get(factors, FACTOR, at)
    return d_log_gain


@inner
def trial_bias(entries: np.ndarray, factors: np.ndarray, columns: np.ndarray, row: int, response: int) -> Lanes:
    """Of one vector of trials, towards one response."""
    bias = every(0.0)
    for at in range(len(entries)):
        if entries[at].response == response:
            bias += get(factors, FACTOR, at) * get(columns, row, entries[at].column)
    return bias


@inner
def trial_bias_reverse(
    entries: np.ndarray, factors: np.ndarray, columns: np.ndarray, row: int, response: int, slope: Lanes
) -> None:
    for at in range(len(entries)):
        if entries[at].response == response:
            add(factors, D_FACTOR, at, slope * get(columns, row, entries[at].column))
