"""Many trials that are nearly alike, as a few weighted ones with nearly the same log likelihood.

They only guide the trajectories. All the trials decide whether a trajectory is accepted, so the posterior is exact.
"""

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.optimize import nnls

from mindread.observer.batch import Batch

_STIMULUS_CELL, _RESPONSE_CELL = 0.15, 0.5  # of estimates, in SDs of the responses to one stimulus
_CHOICE_CELL, _DEGREE = 1 / 16, 4  # in ranges
_N_NODES = 2
_FEWEST = 500
_LEAST_GAIN = {True: 2, False: 5}  # by whether the trials are estimates


def merge(batch: Batch) -> Batch:
    """Merge the trials of each unit where that saves enough. If none are, return the batch itself."""
    if batch.response is None or batch.bias is not None or np.prod(batch.stimuli.shape[1:]) > 2:
        return batch
    if len(batch.stimuli) < _FEWEST:
        return batch
    units = np.broadcast_to(batch.unit, len(batch.stimuli))
    parts = []
    for own in _cells(units):
        points, responses = batch.stimuli[own].reshape(len(own), -1), batch.response[own]
        part: tuple[np.ndarray, ...] = points, responses, np.ones(len(own))
        if len(own) >= _FEWEST and (n := len(np.unique(batch.rows[own], axis=0))) >= _FEWEST:
            fewer = (_estimates if batch.task.is_estimation else _choices)(points, responses)
            part = fewer if len(fewer[0]) <= n / _LEAST_GAIN[batch.task.is_estimation] else part
        parts.append((*part, np.full(len(part[0]), units[own[0]])))
    points, responses, weights, units = map(np.concatenate, zip(*parts, strict=True))
    if len(points) == len(batch.stimuli):
        return batch
    stimuli = points.reshape(-1, *batch.stimuli.shape[1:])
    return batch._replace(stimuli=stimuli, response=responses, unit=units, weight=weights)


def _choices(points: np.ndarray, responses: np.ndarray) -> tuple[np.ndarray, ...]:
    """Of the trials with one response in one cell, keep a few, weighted to have the same moments (Carathéodory)."""
    places, within = np.divmod(points / _CHOICE_CELL, 1)
    powers = np.array([each for each in np.ndindex(*[_DEGREE + 1] * points.shape[1]) if sum(each) <= _DEGREE])
    weights = np.ones(len(points))
    for own in _cells(places, responses):
        if len(own) > len(powers):
            moments = legvander(2 * within[own] - 1, _DEGREE)[:, np.arange(points.shape[1]), powers].prod(axis=2).T
            weights[own] = nnls(moments, moments.sum(axis=1), maxiter=100 * len(own))[0]
    return points[weights > 0], responses[weights > 0], weights[weights > 0]


def _estimates(points: np.ndarray, responses: np.ndarray) -> tuple[np.ndarray, ...]:
    """Replace the trials in a cell by the nodes of Gaussian quadrature over their responses (Golub and Welsch 1969)."""
    order = np.argsort(points[:, 0], kind="stable")
    stimuli, responses = points[order, 0], responses[order]
    spread = _spread(stimuli, responses)
    if not spread > 0:
        return points[order], responses, np.ones(len(order))
    is_first = np.append(True, np.diff(stimuli) > _STIMULUS_CELL * spread)
    cluster = np.cumsum(is_first) - 1
    along = (stimuli - stimuli[is_first][cluster]) // (_STIMULUS_CELL * spread)
    places, within = np.divmod(responses / (_RESPONSE_CELL * spread), 1)
    found = []
    for own in _cells(cluster, along, places):
        basis = np.linalg.qr(legvander(2 * within[own] - 1, min(_N_NODES, len(set(within[own]))) - 1))[0]
        nodes, turn = np.linalg.eigh(basis.T * responses[own] @ basis)
        found.append([stimuli[own] @ (basis @ turn) ** 2, nodes, len(own) * turn[0] ** 2])
    stimuli, responses, weights = np.hstack(found)
    return stimuli[:, None], responses, weights


def _cells(*keys: np.ndarray) -> list[np.ndarray]:
    """The positions of the trials that share these keys, for each combination."""
    cell = np.unique(np.column_stack(keys), axis=0, return_inverse=True)[1]
    return np.split(np.argsort(cell, kind="stable"), np.cumsum(np.bincount(cell))[:-1])


def _spread(stimuli: np.ndarray, responses: np.ndarray) -> float:
    """A robust SD of the responses about the mean of those to about the same stimulus. The stimuli must be sorted."""
    group = np.unique(np.searchsorted(stimuli, stimuli) // 20, return_inverse=True)[1]
    return 1.48 * float(np.median(np.abs(responses - (np.bincount(group, responses) / np.bincount(group))[group])))
