"""The percept m ~ N(code, σ²), as weights on a grid whose step is at most σ/3.

The step takes one of four values an octave, so between those the likelihood is smooth in σ, and its gradient exact.
"""

import math
from typing import Any

import numpy as np

from mindread.observer.beliefs.mixture import COVARIANCE, D_COVARIANCE
from mindread.observer.panels import Grid
from mindread.observer.perception import MEDIAN
from mindread.runtime.jit import inner
from mindread.runtime.lanes import WIDTH, Lanes, every, exp, get, largest, load, normal_density, put

LEAST_SD, _MOST_SD = 0.002, 2.0
"""Of the range. Noise beyond these acts as if it were at them."""
MOST_NODES_A_UNIT = 1800
_NODES_AN_SD, _REACH = 3, 5.0
_RUN, _FAR_BELOW, _FAR_ABOVE = 8, 8.8, 6.4  # a run that starts further off, in SDs, has no weight to speak of


@inner
def noise_variance(state: np.ndarray, noise: int) -> float:
    variance = state[noise, 0, COVARIANCE, 0, 0, 0]
    return min(variance, _MOST_SD**2) if variance > LEAST_SD**2 else LEAST_SD**2


@inner
def noise_variance_reverse(state: np.ndarray, noise: int, slope: float) -> None:
    if LEAST_SD**2 < state[noise, 0, COVARIANCE, 0, 0, 0] < _MOST_SD**2:
        state[noise, 0, D_COVARIANCE, 0, 0, 0] += slope


@inner
def nodes_a_unit(variance: float) -> int:
    return math.ceil(2 ** (math.ceil(2 * math.log2(_NODES_AN_SD**2 / variance)) / 4))


@inner
def grid_around(panel: Any, codes: np.ndarray, variance: float, margin: float, capacity: int) -> Grid:
    """The nodes that the percepts of these codes can reach, and a margin. A median can jump, so it gets more."""
    low = high = load(codes, 0)
    for v in range(panel.n_vectors):
        low, high = np.minimum(low, load(codes, v * WIDTH)), np.maximum(high, load(codes, v * WIDTH))
    resolved = max(variance / 4, LEAST_SD**2) if panel.rule == MEDIAN else variance
    step, reach = 1 / nodes_a_unit(resolved), _REACH * math.sqrt(variance) + margin
    first = step * np.floor((-largest(0 - low) - reach) / step)
    return first, step, max(1, _clipped((largest(high) + reach - first) / step + 2, capacity - 2 * WIDTH))


@inner
def _clipped(position: float, n: int) -> int:
    """From 0 to n, even for NaN."""
    return int(min(position, n)) if position > 0 else 0


@inner
def weigh(codes: Lanes, variance: float, grid: Grid, weights: np.ndarray) -> tuple[int, int]:
    """Fill in the weights of the nodes that matter to one vector of trials, and return their range."""
    (first, step, n), scale = grid, 1 / math.sqrt(variance)
    start = _clipped((-largest(0 - codes) - _REACH / scale - first) / step + 1, n)
    stop = _clipped((largest(codes) + _REACH / scale - first) / step + 1, n)
    # The ratio of neighbouring weights falls by a constant factor, so only one node in a few needs exponentials.
    rise = step * scale
    fall = every(math.exp(-rise * rise))
    for anchor in range(start, stop, _RUN):
        z = np.minimum(np.maximum((first + anchor * step - codes) * scale, -_FAR_BELOW), _FAR_ABOVE)
        weight, ratio = normal_density(z) * rise, exp((z + rise / 2) * -rise)
        for j in range(anchor, min(anchor + _RUN, stop)):
            put(weights, j, weight)
            weight, ratio = weight * ratio, ratio * fall
    return start, stop


@inner
def weigh_reverse(
    codes: Lanes, variance: float, grid: Grid, start: int, stop: int, weights: np.ndarray, d_weights: np.ndarray
) -> tuple[Lanes, Lanes]:
    """The slopes of the codes and of the variance."""
    (first, step, _), scale = grid, 1 / math.sqrt(variance)
    z, rise = (first + start * step - codes) * scale, every(step * scale)
    count = pull = spread = every(0.0)
    for j in range(start, stop):
        slope = get(weights, j) * get(d_weights, j)
        count += slope
        pull += slope * z
        spread += slope * z * z
        z += rise
    return pull * scale, (spread - count) * (0.5 / variance)
