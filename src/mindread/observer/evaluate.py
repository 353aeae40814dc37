"""Densities and response probabilities for many observers at once."""

from collections.abc import Sequence

import numpy as np

from mindread.observer.beliefs.mixture import N_TABLES, evaluate, quadratic_features, smooth, unpack
from mindread.observer.design import BLOCK_ROWS, SURFACE, Batch, Design, Workspace, arrange, in_lanes, workspace
from mindread.observer.layout import Layout
from mindread.observer.likelihood import log_likelihood
from mindread.runtime import lanes
from mindread.runtime.jit import kernel
from mindread.runtime.seats import ALONE


def log_densities(layout: Layout, observers: np.ndarray, mixture: int, points: np.ndarray) -> np.ndarray:
    """log P (observer, point) for `observers` (observer, coordinate), at `points` (point, feature) in model units."""
    n, observers = layout.n_features, np.ascontiguousarray(observers, float)
    mixtures = layout.mixtures[[mixture]]
    result = np.empty((len(observers), len(points)), np.float32)
    for first in range(0, len(points), BLOCK_ROWS):
        block = points[first : first + BLOCK_ROWS]
        features = np.ascontiguousarray(in_lanes(quadratic_features(block)))
        values, shares = lanes.empty(len(observers), len(features)), lanes.empty(len(features), mixtures["size"][0] + 1)
        scratch = lanes.empty(1, N_TABLES, n, n), lanes.empty(1, n, n), lanes.empty(features.shape[1] + 1, 1), shares
        _log_densities(observers, mixtures, features, np.array([(0, 0, 0, len(features), 0)], SURFACE), scratch, values)
        result[:, first : first + BLOCK_ROWS] = values.reshape(len(observers), -1)[:, : len(block)]
    return result


def probabilities(layout: Layout, observers: np.ndarray, batch: Batch) -> np.ndarray:
    """P(response) (observer, trial, response) in one batch of trials."""
    design, (rows,) = arrange(layout, [batch])
    result = lanes.empty(len(observers), *design.counts.shape[:2])
    _probabilities(design, workspace(design, layout.n_features), np.ascontiguousarray(observers, float), result)
    by_row = result[:, :, : batch.task.n_responses].swapaxes(2, 3)
    return by_row.reshape(len(observers), -1, batch.task.n_responses)[:, rows]


@kernel
def _log_densities(
    observers: np.ndarray,
    mixtures: np.ndarray,
    features: np.ndarray,
    surfaces: np.ndarray,
    scratch: Sequence[np.ndarray],
    values: np.ndarray,
) -> None:
    state, precisions, terms, shares = scratch
    for at in range(len(observers)):
        unpack(ALONE, observers[at], mixtures[0], state)
        smooth(ALONE, mixtures[0].size, state, 0.0, state, precisions, terms)
        evaluate(ALONE, mixtures[0].size, features, surfaces[0], terms, values[at], shares)


@kernel
def _probabilities(design: Design, work: Workspace, observers: np.ndarray, out: np.ndarray) -> None:
    for at in range(len(observers)):
        log_likelihood(design, work, design.tiles[0], observers[at], observers[at, :0], out[at])
