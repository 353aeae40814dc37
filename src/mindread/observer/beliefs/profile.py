"""The log density of a mixture on one feature, at points that themselves depend on the parameters.

    log f(m) = log Σk wk N(m; μk, max(σk² + variance, least))

On a circle, each component is summed over its three images nearest to the point.
"""

import math
from typing import Any

import numpy as np

from mindread.observer.beliefs.mixture import COVARIANCE, D_COVARIANCE, D_LOG_WEIGHT, D_MEAN, LOG_WEIGHT, MEAN
from mindread.observer.panels import D_LOG_DENSITY, D_POINT, LOG_DENSITY, POINT, Scratch
from mindread.runtime.jit import inner
from mindread.runtime.lanes import WIDTH, Lanes, every, exp, get, load, log, put, store, total, wrap

_PRECISION, _LOG_HEIGHT = range(2)


@inner
def _offset(points: Lanes, mean: float, n_images: int) -> Lanes:
    """From the first image of the mean."""
    return wrap(points - mean) - 1 if n_images > 1 else points - mean


@inner
def profile(
    scratch: Scratch, slot: int, n: int, state: np.ndarray, source: Any, n_images: int, variance: float, least: float
) -> None:
    """From a slot's first n vectors of POINT to their LOG_DENSITY, whose slopes are zeroed."""
    nodes, shares, components = scratch.nodes[slot], scratch.shares[slot], scratch.components
    own, n_shares = state[source.mixture, 0], source.size * n_images
    smoothed = np.maximum(get(own, COVARIANCE, 0, 0) + variance, least)
    put(components, _PRECISION, 1 / smoothed)
    put(components, _LOG_HEIGHT, get(own, LOG_WEIGHT, 0, 0) - 0.5 * log(2 * math.pi * smoothed))
    for v in range(n):
        store(nodes[D_LOG_DENSITY], v * WIDTH, 0.0)
        store(nodes[LOG_DENSITY], v * WIDTH, 0.0)
    for v in range(n if n_shares else 0):
        points, top = load(nodes[POINT], v * WIDTH), every(-1e30)
        for k in range(source.size):
            offset = _offset(points, own[MEAN, 0, 0, k], n_images)
            for image in range(n_images):
                log_density = components[_LOG_HEIGHT, k] - offset * offset * (0.5 * components[_PRECISION, k])
                put(shares, v, k * n_images + image, log_density)
                top = np.maximum(top, log_density)
                offset += 1
        density = every(0.0)
        for k in range(n_shares):
            share = exp(get(shares, v, k) - top)
            put(shares, v, k, share)
            density += share
        put(shares, v, n_shares, density)
        store(nodes[LOG_DENSITY], v * WIDTH, top + log(density))


@inner
def profile_reverse(
    scratch: Scratch, slot: int, n: int, state: np.ndarray, source: Any, n_images: int, variance: float, least: float
) -> float:
    """From D_LOG_DENSITY to the mixture's slopes and D_POINT. Return the slope of `variance`."""
    nodes, shares, own, d_variance = scratch.nodes[slot], scratch.shares[slot], state[source.mixture, 0], 0.0
    for v in range(n):
        store(nodes[D_POINT], v * WIDTH, 0.0)
    for v in range(n if source.size else 0):
        slope = load(nodes[D_LOG_DENSITY], v * WIDTH) / get(shares, v, source.size * n_images)
        store(nodes[D_LOG_DENSITY], v * WIDTH, slope)
    for k in range(source.size):
        smoothed = own[COVARIANCE, 0, 0, k] + variance
        precision = 1 / max(smoothed, least)
        count = first = second = every(0.0)
        for v in range(n):
            offset, pull = _offset(load(nodes[POINT], v * WIDTH), own[MEAN, 0, 0, k], n_images), every(0.0)
            for image in range(n_images):
                weight = get(shares, v, k * n_images + image) * load(nodes[D_LOG_DENSITY], v * WIDTH)
                count += weight
                pull += weight * offset
                second += weight * offset * offset
                offset += 1
            first += pull
            store(nodes[D_POINT], v * WIDTH, load(nodes[D_POINT], v * WIDTH) - pull * precision)
        own[D_LOG_WEIGHT, 0, 0, k] += total(count)
        own[D_MEAN, 0, 0, k] += precision * total(first)
        if smoothed > least:
            d_smoothed = 0.5 * precision * total(second * precision - count)
            own[D_COVARIANCE, 0, 0, k] += d_smoothed
            d_variance += d_smoothed
    return d_variance
