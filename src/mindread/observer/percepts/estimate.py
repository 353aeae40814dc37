"""The estimate ŝ(m) that follows from each percept, at the edges of the percepts' cells.

With even encoding the mean is m + σ² · d log f/dm (Tweedie's formula), where f is P smoothed by the noise. Otherwise
the estimate is read from the belief. The median of a belief with two peaks would jump from one to the other between two
nodes, so it is the average of the quantiles from 0.46 to 0.54. On a circle, the belief is unrolled about the percept.
"""

from typing import Any

import numpy as np

from mindread.observer.beliefs.profile import profile, profile_reverse
from mindread.observer.panels import (
    AXIS,
    D_IMAGE,
    D_LOG_DENSITY,
    D_VALUE,
    IMAGE,
    LOG_DENSITY,
    POINT,
    VALUE,
    Grid,
    Panels,
    Scratch,
)
from mindread.observer.perception import MEDIAN, SOFTMAX
from mindread.observer.percepts.belief import believe, believe_reverse
from mindread.observer.percepts.encoding import has_axis
from mindread.runtime.jit import inner
from mindread.runtime.lanes import WIDTH, Lanes, every, get, load, n_vectors, put, store

_MIDDLE = 0.08  # the share of the belief over which its median is averaged


@inner
def _short_of_median(before: Lanes, own: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The share of a node's cell that lies below the median, from the belief before the cell and within it.

    Also how fast that falls with each of the two. A ramp runs from 1 at the lowest of the quantiles to 0 at the
    highest, and this is its mean over the cell.
    """
    middle, width = 0.5 + (0.5 - before - 0.5 * own) * (1 / _MIDDLE), own * (1 / _MIDDLE) + 0.05
    start, end = middle + 0.5 * width, middle - 0.5 * width
    high, low = np.minimum(np.maximum(start, 0.0), 1.0), np.minimum(np.maximum(end, 0.0), 1.0)
    per_width, level = 1 / width, 0.5 * (high + low)
    share = ((high - low) * level + np.minimum(np.maximum(start - 1, 0.0), width)) * per_width
    fall = (high - low) * per_width * (1 / _MIDDLE)
    return share, fall, 0.5 * fall + (share - level) * per_width * (1 / _MIDDLE)


@inner
def estimate(
    panels: Panels,
    panel: Any,
    scratch: Scratch,
    state: np.ndarray,
    i: int,
    variance: float,
    beta: float,
    grid: Grid,
    axis: Grid,
) -> None:
    """Fill stimulus i's IMAGE, and zero its slopes. The softmax rule has no one estimate, and gets only the beliefs."""
    (first, step, n), nodes, n_used = grid, scratch.nodes[i], n_vectors(grid[2] + 2)
    first -= step / 2 if has_axis(panel) else step
    for j in range(n_used * WIDTH):
        nodes[POINT, j], nodes[D_IMAGE, j] = first + j * step, 0.0
    if not has_axis(panel):
        profile(scratch, i, n_used, state, panels.sources[panel.source], panel.n_images, variance, 0.0)
        for v in range(n_vectors(n + 1)):
            rise = load(nodes[LOG_DENSITY], v * WIDTH + 1) - load(nodes[LOG_DENSITY], v * WIDTH)
            store(nodes[IMAGE], v * WIDTH, load(nodes[POINT], v * WIDTH) + step / 2 + rise * (variance / step))
        return
    believe(scratch, i, n_used, axis[2], variance, beta)
    for v in range(n_used if panel.rule != SOFTMAX else 0):
        steps, below = every(-0.5 if panel.rule == MEDIAN else 0.0), every(0.0)
        for j in range(scratch.spans[i, v, 0], scratch.spans[i, v, 1]):
            own = get(scratch.beliefs, i, VALUE, v, j)
            steps += _short_of_median(below, own)[0] if panel.rule == MEDIAN else own * (j - scratch.spans[i, v, 0])
            below += own
        store(nodes[IMAGE], v * WIDTH, scratch.nodes[AXIS, POINT, scratch.spans[i, v, 0]] + steps * axis[1])


@inner
def estimate_reverse(
    panels: Panels,
    panel: Any,
    scratch: Scratch,
    state: np.ndarray,
    i: int,
    variance: float,
    beta: float,
    grid: Grid,
    axis: Grid,
) -> tuple[float, float]:
    """From D_IMAGE or, for the softmax rule, the beliefs' slopes. Return the slopes of the variance and of log β."""
    (_, step, n), nodes, n_used = grid, scratch.nodes[i], n_vectors(grid[2] + 2)
    if not has_axis(panel):
        d_variance = before = 0.0
        for j in range(n + 1):
            slope = nodes[D_IMAGE, j] / step
            d_variance += slope * (nodes[LOG_DENSITY, j + 1] - nodes[LOG_DENSITY, j])
            nodes[D_LOG_DENSITY, j], before = variance * (before - slope), slope
        nodes[D_LOG_DENSITY, n + 1] = variance * before
        source = panels.sources[panel.source]
        return d_variance + profile_reverse(scratch, i, n_used, state, source, panel.n_images, variance, 0.0), 0.0
    for v in range(n_used if panel.rule != SOFTMAX else 0):
        d_steps = load(nodes[D_IMAGE], v * WIDTH) * axis[1]
        earlier = below = every(0.0)  # beliefs sum to 1, so their slopes may all be off by one constant
        for j in range(scratch.spans[i, v, 0], scratch.spans[i, v, 1]):
            own, fall, own_fall = get(scratch.beliefs, i, VALUE, v, j), every(1.0), every(1.0)
            if panel.rule == MEDIAN:
                _, fall, own_fall = _short_of_median(below, own)
            earlier += fall
            below += own
            put(scratch.beliefs, i, D_VALUE, v, j, d_steps * (earlier - own_fall))
    return believe_reverse(scratch, i, n_used, variance, beta)
