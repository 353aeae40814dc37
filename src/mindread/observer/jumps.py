"""Proposals that move a whole component at once, between modes that no gradient connects.

One component is redrawn from a blend of the prior and the neighbourhoods of the others. Half the time a neighbourhood
places only the mean, within the neighbour's width. Otherwise it copies the neighbour's shape too, to a random
closeness. The weight always comes from the prior.

Now and then κ jumps instead. Its logit has a long tail in which no response changes, and which a trajectory is slow to
cross.
"""

import math
from typing import Any

import numpy as np

from mindread.observer.families import CIRCLE, FIXED, draw, log_normaliser, log_prior
from mindread.observer.layout import field_rows
from mindread.observer.posterior import StudyModel
from mindread.runtime.jit import inner, routine

_FROM_PRIOR = 0.3
_OF_ATTENTION = 0.25
_WIDEST_ARC = 0.1  # of a neighbourhood on a circle, so that nothing is proposed the long way round
_SHAPE_SPREAD = 0.7  # of a copy's log variances and correlations, at closeness 1


@routine
def propose(model: StudyModel, theta: np.ndarray, rng: np.random.Generator) -> float:
    """Change θ in place, and return log q(old | new) − log q(new | old)."""
    if len(model.attentions) and rng.random() < _OF_ATTENTION:
        return _propose_attention(model, theta, rng)
    if not len(model.movable):
        return -math.inf
    mixture, n = model.movable[int(rng.random() * len(model.movable))], len(model.work.axes)
    priors, x, size = model.priors[mixture.start :], theta[mixture.start :], mixture.size
    closeness = 1.0 if rng.random() < 0.5 else math.exp(-2.5 * rng.random())
    k = int(rng.random() * size)
    neighbour = (k + 1 + int(rng.random() * (size - 1))) % size
    is_near = size > 1 and rng.random() > _FROM_PRIOR
    before = _log_proposal(priors, x, size, n, k, closeness)
    for field in range(field_rows(n)[4]):
        at, spread = field * size, _spread(priors, x, size, n, neighbour, field, closeness) if is_near else 0.0
        x[at + k] = x[at + neighbour] + spread * rng.standard_normal() if spread else draw(priors[at + k], rng)
    return before - _log_proposal(priors, x, size, n, k, closeness)


@inner
def _propose_attention(model: StudyModel, theta: np.ndarray, rng: np.random.Generator) -> float:
    """From the prior, or by a random step."""
    at = model.attentions[int(rng.random() * len(model.attentions))]
    if rng.random() < 0.3:
        theta[at] += 1.5 * rng.standard_normal()
        return 0.0
    before = log_prior(model.priors[at], theta[at])[0]
    theta[at] = draw(model.priors[at], rng)
    return before - log_prior(model.priors[at], theta[at])[0]


@inner
def _spread(priors: Any, x: np.ndarray, size: int, n: int, j: int, field: int, closeness: float) -> float:
    """The SD of one field in the neighbourhood of component j, or 0 if that field comes from the prior."""
    mean, scale, variance, _, _ = field_rows(n)
    if priors[field * size].family == FIXED or field < mean:
        return 0.0
    if field < scale:
        spread = closeness * math.exp(0.5 * (x[scale * size + j] + x[(variance + field - mean) * size + j]))
        return min(spread, _WIDEST_ARC) if priors[field * size].family == CIRCLE else spread
    return closeness * _SHAPE_SPREAD if closeness < 1 else 0.0


@inner
def _log_proposal(priors: Any, x: np.ndarray, size: int, n: int, k: int, closeness: float) -> float:
    """log q of component k given the others, up to a constant."""
    n_fields, blend, always_from_prior = field_rows(n)[4], math.log(_FROM_PRIOR), 0.0
    for field in range(n_fields):
        at = field * size + k
        if _spread(priors, x, size, n, k, field, closeness):
            blend += log_prior(priors[at], x[at])[0] + log_normaliser(priors[at])
        else:
            always_from_prior += log_prior(priors[at], x[at])[0]
    for j in range(size):
        if j != k:
            distance, height = 0.0, (1 - _FROM_PRIOR) / (size - 1)
            for field in range(n_fields):
                spread = _spread(priors, x, size, n, j, field, closeness)
                if spread:
                    gap = x[field * size + k] - x[field * size + j]
                    if priors[field * size].family == CIRCLE:
                        gap -= np.rint(gap)
                    distance += (gap / spread) ** 2
                    height /= spread * math.sqrt(2 * math.pi)
            near = math.log(height) - 0.5 * distance
            blend = max(blend, near) + math.log1p(math.exp(-abs(blend - near)))
    return blend + always_from_prior
