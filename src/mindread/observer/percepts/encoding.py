"""The code F(s) around which a stimulus's percepts fall.

| encoding | F′ |
|---|---|
| even | 1 |
| efficient | P's density (Wei and Stocker 2015) |
| free | exp(Σ weight · wave), scaled so that F rises by 1 over the bounds (Hahn and Wei 2024) |

F is summed along the *axis*, a grid over the feature's true values that also holds log P for `belief`. A component of P
that is narrower than the axis can show is widened to that.
"""

from typing import Any

import numpy as np

from mindread.observer.beliefs.profile import profile, profile_reverse
from mindread.observer.panels import (
    AXIS,
    D_IMAGE,
    D_LOG_DENSITY,
    D_VALUE,
    GAIN,
    IMAGE,
    LOG_DENSITY,
    POINT,
    VALUE,
    Grid,
    Panels,
    Scratch,
)
from mindread.observer.parameters import N_WAVES
from mindread.observer.perception import EFFICIENT, EVEN, FREE, MEAN
from mindread.observer.percepts.noise import nodes_a_unit
from mindread.runtime.jit import inner
from mindread.runtime.lanes import WIDTH, every, exp, get, load, n_vectors, store, total

FINENESSES = (64, 128, 256)
"""Nodes a unit."""
NARROWEST = 0.6
"""The least SD of anything that is summed along the axis, in steps."""
_NARROWEST_EFFICIENT = 0.01
"""In ranges. A narrower peak would make F leap by more than the noise between two nodes, and the likelihood rough."""


def waves(points: np.ndarray, is_circular: bool) -> np.ndarray:
    """(wave, point) harmonics on a circle, or cosines that are level beyond the bounds. Faster waves count for less."""
    if is_circular:
        order = np.arange(N_WAVES)[:, None] // 2 + 1
        return np.cos(2 * np.pi * order * points - np.pi / 2 * (np.arange(N_WAVES)[:, None] % 2)) / np.sqrt(order)
    order = np.arange(N_WAVES)[:, None] + 1
    return np.cos(np.pi * order * (points.clip(-0.5, 0.5) + 0.5)) / order


@inner
def has_axis(panel: Any) -> bool:
    return panel.rule != MEAN or panel.encoding != EVEN


@inner
def _fineness(panel: Any, variance: float) -> int:
    if panel.encoding == EFFICIENT:
        return len(FINENESSES) - 1
    return int(nodes_a_unit(variance) > FINENESSES[0]) + int(nodes_a_unit(variance) > FINENESSES[1])


@inner
def _least_variance(panel: Any, step: float) -> float:
    return (_NARROWEST_EFFICIENT if panel.encoding == EFFICIENT else NARROWEST * step) ** 2


@inner
def encode(
    panels: Panels, panel: Any, scratch: Scratch, state: np.ndarray, x: np.ndarray, variance: float, shift: float
) -> Grid:
    """Write the stimuli's codes to `percepts`, the first's after a `shift`. Return an axis that suits this variance."""
    for i in range(panel.n_stimuli):
        for v in range(panel.n_vectors):
            store(scratch.percepts[i, VALUE], v * WIDTH, get(panels.points, panel.points + v, i) + (0 if i else shift))
            store(scratch.percepts[i, D_VALUE], v * WIDTH, 0.0)
    fineness, nodes = _fineness(panel, variance), scratch.nodes[AXIS]
    step, n = 1 / FINENESSES[fineness], int(2 * panels.reach * FINENESSES[fineness]) + 1
    if not has_axis(panel):
        return -panels.reach, step, 0
    for j in range(n_vectors(n) * WIDTH):
        nodes[POINT, j] = nodes[IMAGE, j] = j * step - panels.reach
        nodes[D_IMAGE, j] = 0.0
    source = panels.sources[panel.source]
    profile(scratch, AXIS, n_vectors(n), state, source, panel.n_images, 0.0, _least_variance(panel, step))
    if panel.encoding != EVEN:
        for v in range(n_vectors(n)):
            log_gain = load(nodes[LOG_DENSITY], v * WIDTH) if panel.encoding == EFFICIENT else every(0.0)
            for k in range(N_WAVES if panel.encoding == FREE else 0):
                log_gain += load(panels.basis[fineness, k], v * WIDTH) * x[panel.encoding_weights + k]
            store(nodes[GAIN], v * WIDTH, exp(log_gain))
        _integrate(nodes, n, step, panel.encoding == FREE)
        for i in range(panel.n_stimuli):
            codes = scratch.percepts[i, VALUE]
            for t in range(panel.n_vectors * WIDTH):
                j, part = _place(codes[t], panels.reach, step, n)
                codes[t] = nodes[IMAGE, j] + part * (nodes[IMAGE, j + 1] - nodes[IMAGE, j])
    return -panels.reach, step, n


@inner
def encode_reverse(
    panels: Panels, panel: Any, scratch: Scratch, state: np.ndarray, dx: np.ndarray, axis: Grid, shift: float
) -> float:
    """From the slopes of the codes, and of F and log P on the axis. Return that of the shift."""
    (_, step, n), nodes, d_shift = axis, scratch.nodes[AXIS], 0.0
    if panel.encoding == EVEN:
        for v in range(panel.n_vectors):
            d_shift += total(load(scratch.percepts[0, D_VALUE], v * WIDTH))
    else:
        for i in range(panel.n_stimuli):
            for t in range(panel.n_vectors * WIDTH):
                stimulus = panels.points[panel.points + t // WIDTH, i, t % WIDTH] + (0 if i else shift)
                (j, part), slope = _place(stimulus, panels.reach, step, n), scratch.percepts[i, D_VALUE, t]
                nodes[D_IMAGE, j] += slope * (1 - part)
                nodes[D_IMAGE, j + 1] += slope * part
                if i == 0:
                    d_shift += slope * (nodes[IMAGE, j + 1] - nodes[IMAGE, j]) / step
        _integrate_reverse(nodes, n, step, panel.encoding == FREE)
        fineness = int(step < 1 / FINENESSES[0]) + int(step < 1 / FINENESSES[1])
        for k in range(N_WAVES if panel.encoding == FREE else 0):
            slopes = every(0.0)
            for v in range(n_vectors(n)):
                slopes += load(panels.basis[fineness, k], v * WIDTH) * load(nodes[D_IMAGE], v * WIDTH)
            dx[panel.encoding_weights + k] += total(slopes)
        for j in range(n if panel.encoding == EFFICIENT else 0):
            nodes[D_LOG_DENSITY, j] += nodes[D_IMAGE, j]
    if has_axis(panel):
        source = panels.sources[panel.source]
        profile_reverse(scratch, AXIS, n_vectors(n), state, source, panel.n_images, 0.0, _least_variance(panel, step))
    return d_shift


@inner
def _place(value: float, reach: float, step: float, n: int) -> tuple[int, float]:
    """The node below a value, and how far it is towards the next."""
    position = (value + reach) / step
    j = int(min(position, n - 2)) if position > 0 else 0
    return j, position - j


@inner
def _integrate(nodes: np.ndarray, n: int, step: float, rescale: bool) -> None:
    """From GAIN to IMAGE, which is 0 in the middle. If asked, both are scaled to a rise of 1 over the bounds."""
    running, middle, half = 0.0, n // 2, round(0.5 / step)
    for j in range(n):
        nodes[IMAGE, j] = running + 0.5 * step * nodes[GAIN, j]
        running += step * nodes[GAIN, j]
    origin = nodes[IMAGE, middle]
    scale = 1 / (nodes[IMAGE, middle + half] - nodes[IMAGE, middle - half]) if rescale else 1.0
    for j in range(n):
        nodes[IMAGE, j] = (nodes[IMAGE, j] - origin) * scale
        nodes[GAIN, j] *= scale


@inner
def _integrate_reverse(nodes: np.ndarray, n: int, step: float, rescale: bool) -> None:
    """Turn D_IMAGE into the slope of the log gain."""
    d_origin = d_log_scale = later = 0.0
    for j in range(n):
        d_origin += nodes[D_IMAGE, j]
        d_log_scale += nodes[D_IMAGE, j] * nodes[IMAGE, j]
    nodes[D_IMAGE, n // 2] -= d_origin
    if rescale:
        nodes[D_IMAGE, n // 2 + round(0.5 / step)] -= d_log_scale
        nodes[D_IMAGE, n // 2 - round(0.5 / step)] += d_log_scale
    for j in range(n - 1, -1, -1):
        own = nodes[D_IMAGE, j]
        nodes[D_IMAGE, j] = step * nodes[GAIN, j] * (later + 0.5 * own)
        later += own
