"""What each percept m makes the person believe: p(x | m)^β ∝ (P(x) · N(m; F(x), σ²))^β, on the nodes x of the axis."""

import numpy as np

from mindread.observer.panels import AXIS, D_IMAGE, D_LOG_DENSITY, D_VALUE, IMAGE, LOG_DENSITY, POINT, VALUE, Scratch
from mindread.runtime.jit import inner
from mindread.runtime.lanes import WIDTH, every, exp, get, largest, load, log, put, total

_NEGLIGIBLE = 16.0  # below the largest log belief


@inner
def believe(scratch: Scratch, i: int, n_vectors: int, n_axis: int, variance: float, beta: float) -> None:
    """From stimulus i's POINT to its `beliefs` and their `spans`. Their slopes are zeroed."""
    axis, beliefs, half = scratch.nodes[AXIS], scratch.beliefs[i], 0.5 / variance
    for v in range(n_vectors):
        percepts, top = load(scratch.nodes[i, POINT], v * WIDTH), every(-1e30)
        for j in range(n_axis):
            gap = percepts - axis[IMAGE, j]
            top = np.maximum(top, axis[LOG_DENSITY, j] - gap * gap * half)
        low, high = scratch.nodes[i, POINT, v * WIDTH], scratch.nodes[i, POINT, v * WIDTH + WIDTH - 1]
        least, start, stop = -largest(0 - top) * 1.00001 - _NEGLIGIBLE / beta, n_axis, 0
        for j in range(n_axis):
            if axis[LOG_DENSITY, j] - max(low - axis[IMAGE, j], axis[IMAGE, j] - high, 0) ** 2 * half > least:
                start, stop = min(start, j), j + 1
        start = min(start, stop)
        scratch.spans[i, v, 0], scratch.spans[i, v, 1] = start, stop
        norm = every(0.0)
        for j in range(start, stop):
            gap = percepts - axis[IMAGE, j]
            put(beliefs, VALUE, v, j, exp((axis[LOG_DENSITY, j] - gap * gap * half - top) * beta))
            norm += get(beliefs, VALUE, v, j)
        norm = 1 / norm
        for j in range(start, stop):
            put(beliefs, VALUE, v, j, get(beliefs, VALUE, v, j) * norm)
            put(beliefs, D_VALUE, v, j, 0.0)


@inner
def believe_reverse(scratch: Scratch, i: int, n_vectors: int, variance: float, beta: float) -> tuple[float, float]:
    """Add to the slopes of log P and of F on the axis, and return those of the variance and of log β."""
    axis, beliefs = scratch.nodes[AXIS], scratch.beliefs[i]
    d_variance = d_log_beta = every(0.0)
    for v in range(n_vectors):
        percepts, pull = load(scratch.nodes[i, POINT], v * WIDTH), every(0.0)
        for j in range(scratch.spans[i, v, 0], scratch.spans[i, v, 1]):
            pull += get(beliefs, VALUE, v, j) * get(beliefs, D_VALUE, v, j)
        for j in range(scratch.spans[i, v, 0], scratch.spans[i, v, 1]):
            belief, gap = get(beliefs, VALUE, v, j), percepts - axis[IMAGE, j]
            slope = belief * (get(beliefs, D_VALUE, v, j) - pull)
            d_log_beta += slope * log(belief)
            axis[D_LOG_DENSITY, j] += beta * total(slope)
            axis[D_IMAGE, j] += beta / variance * total(slope * gap)
            d_variance += slope * gap * gap
    return 0.5 * beta / variance**2 * total(d_variance), 1.0 * total(d_log_beta)
