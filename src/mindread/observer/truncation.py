"""A mixture inside the bounds, which are the box from −½ to ½ in the model's units."""

from functools import lru_cache

import numpy as np
from scipy.special import ndtr, ndtri


@lru_cache(16)
def spread_points(n: int, n_features: int) -> np.ndarray:
    """n points spread evenly over the unit cube: midpoints in one feature, a Kronecker sequence in the rest."""
    ratio = 2.0
    for _ in range(50):  # the root of xᵈ = x + 1, which generalises the golden ratio
        ratio = (1 + ratio) ** (1 / max(n_features, 2))
    index = np.arange(n)[:, None] + 0.5
    return np.hstack([index / n, (0.5 + index / ratio ** np.arange(1, n_features)) % 1])


def weighted_points(
    weights: np.ndarray, means: np.ndarray, covariances: np.ndarray, n: int
) -> tuple[np.ndarray, np.ndarray]:
    """Points (draw, point, feature) inside the box, n for each component, and weights that sum to the mass inside.

    Each feature is drawn from its conditional normal cut to the box, and the weight takes the mass that is left (Genz
    1992). With one feature the mass is exact.
    """
    n_draws, n_components, n_features = means.shape
    root, uniform = np.linalg.cholesky(covariances), spread_points(n, n_features)
    mass, points = weights[:, :, None] / n, np.empty((n_features, n_draws, n_components, n))
    standard: list[np.ndarray] = []
    for i in range(n_features):
        centre = means[:, :, i, None] + sum(root[:, :, i, j, None] * standard[j] for j in range(i))
        sd, side = root[:, :, i, i, None], np.where(centre < 0, -1, 1)  # reflected, to work in the accurate tail
        low, high = ndtr((-0.5 - np.abs(centre)) / sd), ndtr((0.5 - np.abs(centre)) / sd)
        mass = mass * (high - low)
        share = 0.5 + side * (uniform[:, i] - 0.5)
        standard.append(side * ndtri(np.clip(low + share * (high - low), 1e-300, 1 - 1e-16)))
        points[i] = np.clip(centre + sd * standard[i], -0.5, 0.5)
    mass = np.maximum(np.broadcast_to(mass, points.shape[1:]), 1e-300)
    return np.moveaxis(points.reshape(n_features, n_draws, -1), 0, -1), mass.reshape(n_draws, -1)


def mass_inside(weights: np.ndarray, means: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """The mass of each draw's mixture inside the box, to about 1% with several features."""
    return weighted_points(weights, means, covariances, 1 if means.shape[2] == 1 else 32)[1].sum(axis=1)
