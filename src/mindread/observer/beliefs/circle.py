"""The smoothed mixture where some features are circular, with a period of 1 in the model's units.

Each component is a wrapped normal, summed over the three images nearest to the point in each circular feature. That is
exactly periodic, and misses under 0.3% of the mass of a component whose SD is half the period. These two steps stand
in for `mixture.evaluate` and its reverse, with one seat.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from mindread.observer.beliefs.mixture import MEAN, log_component
from mindread.runtime import lanes
from mindread.runtime.jit import inner, routine
from mindread.runtime.lanes import add, every, exp, get, log, put, total, wrap
from mindread.runtime.seats import ALONE


class Circle(NamedTuple):
    images: np.ndarray
    """(image, feature) whole periods. The first image's are −1 for the circular features, and 0 for the rest."""
    shifted: np.ndarray
    """Scratch lanes for the quadratic features of a point's image."""
    sums: np.ndarray


def images_of(is_circular: np.ndarray | tuple[bool, ...]) -> np.ndarray:
    return np.array(list(product(*[(-1, 0, 1) if each else (0,) for each in is_circular])), np.float32)


def circle_of(is_circular: tuple[bool, ...]) -> Circle:
    n_terms = len(is_circular) * (len(is_circular) + 3) // 2
    return Circle(images_of(is_circular), lanes.empty(n_terms), lanes.empty(n_terms))


def unrolled(
    weights: np.ndarray, means: np.ndarray, covariances: np.ndarray, is_circular: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Mixtures (draw, component, ...) on a line that have, inside the bounds, the density of these on the circle."""
    images = images_of(is_circular)
    means = (means - np.round(means) * is_circular)[:, :, None] + images
    weights, covariances = (np.repeat(each, len(images), axis=1) for each in (weights, covariances))
    return weights, means.reshape(*weights.shape, -1), covariances


@inner
def _shift(circle: Circle, features: np.ndarray, point: int, own: np.ndarray, k: int, image: int) -> None:
    n = circle.images.shape[1]
    for i in range(n):
        value, mean = get(features, point, i), own[0, MEAN, 0, i, k]
        if circle.images[0, i]:
            value = mean + wrap(value - mean) + circle.images[image, i]
        put(circle.shifted, i, value)
        for j in range(i + 1):
            put(circle.shifted, n + i * (i + 1) // 2 + j, value * get(circle.shifted, j))


@routine
def evaluate(
    circle: Circle,
    size: int,
    own: np.ndarray,
    features: np.ndarray,
    terms: np.ndarray,
    values: np.ndarray,
    shares: np.ndarray,
) -> float:
    """The log density of the mixture whose state is `own`, at each vector of `features`."""
    n_images = len(circle.images)
    for v in range(len(features)):
        top = every(-1e30)
        for k in range(size):
            for image in range(n_images):
                _shift(circle, features, v, own, k, image)
                log_density = log_component(ALONE, circle.images.shape[1], circle.shifted, terms, k)
                put(shares, v, k * n_images + image, log_density)
                top = np.maximum(top, log_density)
        density = every(0.0)
        for k in range(size * n_images):
            put(shares, v, k, exp(get(shares, v, k) - top))
            density += get(shares, v, k)
        put(shares, v, size * n_images, density)
        put(values, v, top + log(density))
    return 0.0


@routine
def evaluate_reverse(
    circle: Circle,
    size: int,
    own: np.ndarray,
    features: np.ndarray,
    moments: np.ndarray,
    d_values: np.ndarray,
    shares: np.ndarray,
) -> float:
    n_images, n_terms = len(circle.images), features.shape[1]
    for f in range(n_terms + 1):
        put(moments, f, 0, 0.0)
    for v in range(len(features)):
        put(d_values, v, get(d_values, v) / get(shares, v, size * n_images))
    for k in range(size):
        count = every(0.0)
        for f in range(n_terms):
            put(circle.sums, f, 0.0)
        for v in range(len(features)):
            for image in range(n_images):
                _shift(circle, features, v, own, k, image)
                weight = get(shares, v, k * n_images + image) * get(d_values, v)
                count += weight
                for f in range(n_terms):
                    add(circle.sums, f, weight * get(circle.shifted, f))
        for f in range(n_terms):
            moments[f, 0, k] = total(get(circle.sums, f))
        moments[n_terms, 0, k] = total(count)
    return 0.0
