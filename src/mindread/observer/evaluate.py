"""Densities and response probabilities for many observers at once."""

from collections.abc import Sequence

import numpy as np

from mindread.observer.batch import Batch
from mindread.observer.beliefs import circle
from mindread.observer.beliefs.mixture import N_TABLES, evaluate, quadratic_features, smooth, unpack
from mindread.observer.design import BLOCK_ROWS, SURFACE, Design, Workspace, arrange, workspace
from mindread.observer.layout import Layout
from mindread.observer.likelihood import log_likelihood
from mindread.observer.responses.estimation import N_PREDICTIONS
from mindread.observer.tasks import ESTIMATION
from mindread.runtime import lanes
from mindread.runtime.jit import routine
from mindread.runtime.lanes import in_lanes
from mindread.runtime.seats import ALONE


def log_densities(layout: Layout, observers: np.ndarray, mixture: int, points: np.ndarray) -> np.ndarray:
    """log P (observer, point) for `observers` (observer, coordinate), at `points` (point, feature) in model units."""
    n, observers = layout.n_features, np.ascontiguousarray(observers, float)
    mixtures, around = layout.mixtures[[mixture]], circle.circle_of(layout.is_circular)
    result = np.empty((len(observers), len(points)), np.float32)
    for first in range(0, len(points), BLOCK_ROWS):
        block = points[first : first + BLOCK_ROWS]
        features = np.ascontiguousarray(in_lanes(quadratic_features(block)))
        values = lanes.empty(len(observers), len(features))
        shares = lanes.empty(len(features), mixtures["size"][0] * len(around.images) + 1)
        scratch = lanes.empty(1, N_TABLES, n, n), lanes.empty(1, n, n), lanes.empty(features.shape[1] + 1, 1), shares
        surfaces = np.array([(0, 0, 0, 0, len(features), 0, 0)], SURFACE)
        _log_densities(
            observers, mixtures, features, surfaces, scratch, values, around if any(layout.is_circular) else None
        )
        result[:, first : first + BLOCK_ROWS] = values.reshape(len(observers), -1)[:, : len(block)]
    return result


def probabilities(layout: Layout, observers: np.ndarray, batch: Batch) -> np.ndarray:
    """P(response) (observer, trial, response) in one batch of trials, or what `responses.estimation` predicts."""
    design, (rows,) = arrange(layout, [batch])
    result = lanes.empty(len(observers), *design.counts.shape[:2])
    _probabilities(design, workspace(design, layout), np.ascontiguousarray(observers, float), result)
    n = N_PREDICTIONS if batch.task.kind == ESTIMATION else batch.task.n_responses
    return result[:, :, :n].swapaxes(2, 3).reshape(len(observers), -1, n)[:, rows]


@routine
def _log_densities(
    observers: np.ndarray,
    mixtures: np.ndarray,
    features: np.ndarray,
    surfaces: np.ndarray,
    scratch: Sequence[np.ndarray],
    values: np.ndarray,
    around: circle.Circle | None,
) -> None:
    state, precisions, terms, shares = scratch
    for at in range(len(observers)):
        unpack(ALONE, observers[at], mixtures[0], state)
        smooth(ALONE, mixtures[0].size, state, 0.0, state, precisions, terms)
        if around is not None:
            circle.evaluate(around, np.intp(mixtures[0].size), state, features, terms, values[at], shares)
        else:
            evaluate(ALONE, state.shape[2], mixtures[0].size, features, surfaces[0], terms, values[at], shares)


@routine
def _probabilities(design: Design, work: Workspace, observers: np.ndarray, out: np.ndarray) -> None:
    for at in range(len(observers)):
        log_likelihood(design, work, design.tiles[0], observers[at], observers[at, :0], out[at])
