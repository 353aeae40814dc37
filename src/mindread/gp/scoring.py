"""One step of Fisher scoring on the hyperparameters, within bounds.

A step changes each variance v to v·(1 + δ). The evidence is nearly quadratic in δ even where it flattens in log v, so
a variance that belongs at 0 or ∞ gets there in a few steps. A length scale moves by δ in its log.
"""

import math

import numpy as np

from mindread.gp.ep import dot
from mindread.gp.lapack import invert
from mindread.runtime.jit import jit

VARIANCE_RANGE = math.log(1e6)  # how far a kernel's mean variance may be from the noise's, either way
_LENGTH_RANGE = math.log(1e3)  # how far a length scale may move from its start
_VARIANCE_STEP, _LENGTH_STEP = math.log(30.0), 0.7


@jit
def limits(
    offsets: np.ndarray, free: np.ndarray, traces: np.ndarray, noise: int, radius: float
) -> tuple[np.ndarray, np.ndarray]:
    """The least and greatest δ within a trust `radius` of at most 1. `offsets` are from the middles of the ranges."""
    low, high = np.zeros(len(free)), np.zeros(len(free))
    highest = -VARIANCE_RANGE
    for j in range(len(free)):
        if j < noise:
            highest = max(highest, offsets[j])
        if not free[j]:
            continue
        if j > noise:
            low[j] = min(max(-_LENGTH_STEP * radius, -_LENGTH_RANGE - offsets[j]), 0.0)
            high[j] = max(min(_LENGTH_STEP * radius, _LENGTH_RANGE - offsets[j]), 0.0)
            continue
        down = VARIANCE_RANGE + offsets[j] if j < noise else VARIANCE_RANGE - highest
        up = VARIANCE_RANGE - offsets[j]
        # A variance that does nothing may grow until it does.
        growth = max(_VARIANCE_STEP, -math.log(max(traces[j], 1e-12)))
        low[j] = math.expm1(-max(min(_VARIANCE_STEP * radius, down), 0.0))
        high[j] = math.expm1(max(min(growth * radius, up), 0.0))
    return low, high


@jit
def remove_scale(gradient: np.ndarray, information: np.ndarray, n_variances: int) -> None:
    """Take out of `gradient` the part that would scale all variances alike.

    That leaves a probit model as it was, so such a part comes only from sites that have not yet converged.
    """
    along = _scale_direction(information, n_variances)
    slope = curvature = 0.0
    for j in range(n_variances):
        slope += gradient[j]
        curvature += along[j]
    for j in range(len(gradient)):
        gradient[j] -= along[j] * slope / curvature


@jit
def correct(
    information: np.ndarray, gradient: np.ndarray, last: np.ndarray, n_variances: int, scale_free: bool
) -> None:
    """Make `information` agree with how the gradient changed over the `last` (step, gradient), by damped BFGS.

    The information holds the sites still. They do move, most of all where the classes are separable.
    """
    p = len(gradient)
    step, change, image = np.empty(p), np.empty(p), np.empty(p)
    for j in range(p):
        step[j] = -math.expm1(-last[0, j]) if j < n_variances else last[0, j]
        change[j] = last[1, j] * (math.exp(last[0, j]) if j < n_variances else 1.0) - gradient[j]
    for j in range(p):
        image[j] = dot(information[j], step)
    if scale_free:
        remove_scale(change, information, n_variances)
        remove_scale(image, information, n_variances)
    expected, seen = dot(step, image), dot(step, change)
    if not expected > 1e-12:
        return
    trust = 0.85 * expected / (expected - seen) if seen < 0.15 * expected else 1.0
    for j in range(p):
        change[j] = trust * change[j] + (1 - trust) * image[j]
    seen = dot(step, change)
    for i in range(p):
        for j in range(p):
            information[i, j] += change[i] * change[j] / seen - image[i] * image[j] / expected


@jit
def best_step(
    gradient: np.ndarray, information: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, float]:
    """The δ between `low` and `high` that maximises gradient·δ − ½·δᵀ·information·δ, and that maximum."""
    p = len(gradient)
    step, slope, direction, held = np.zeros(p), np.empty(p), np.empty(p), np.zeros(p)
    for j in range(p):
        information[j, j] = information[j, j] * (1 + 1e-8) + 1e-24
        slope[j], held[j] = gradient[j], low[j] == high[j]
    for _ in range(5 * p):
        inverse = np.zeros((p, p))
        for i in range(p):
            for j in range(p):
                inverse[i, j] = information[i, j] if i == j or not (held[i] or held[j]) else 0.0
        if math.isnan(invert(inverse)):
            break
        length, blocker = 1.0, -1
        for j in range(p):
            direction[j] = 0.0 if held[j] else dot(inverse[j], slope)
            reach = ((high[j] if direction[j] > 0 else low[j]) - step[j]) / direction[j]
            if direction[j] and reach < length:
                length, blocker = reach, j
        for j in range(p):
            step[j] = min(max(step[j] + length * direction[j], low[j]), high[j])
            slope[j] -= length * dot(information[j], direction)
        if blocker >= 0:
            step[blocker], held[blocker] = high[blocker] if direction[blocker] > 0 else low[blocker], 1.0
            continue
        for j in range(p):
            if held[j] and (step[j] < high[j] if slope[j] > 0 else step[j] > low[j]):
                blocker = j
        if blocker < 0:
            break
        held[blocker] = 0.0
    return step, 0.5 * (dot(gradient, step) + dot(slope, step))


@jit
def bend(step: np.ndarray, information: np.ndarray, starts: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    """Make each signal variance's `step` follow the ridge that it shares with its length scale ℓ.

    Where ℓ is long the kernel is nearly linear, and only variance/ℓ² matters. Such a ridge, variance ∝ a power of ℓ, is
    straight in the logs. A step that is straight in the variance would leave it.
    """
    for j in range(len(starts) - 1):
        for own in range(starts[j], starts[j + 1]):
            power = min(-information[j, own] / information[j, j], 2.0)
            if power > 1 and step[j] > low[j]:  # a variance that is falling as fast as it may is on no ridge
                bent = math.exp(power * step[own]) * max(1 + step[j] - power * step[own], 1 + low[j]) - 1
                step[j] = min(max(bent, low[j]), high[j])


@jit
def _scale_direction(information: np.ndarray, n_variances: int) -> np.ndarray:
    along = np.zeros(len(information))
    for i in range(len(along)):
        for j in range(n_variances):
            along[i] += information[i, j]
    return along
