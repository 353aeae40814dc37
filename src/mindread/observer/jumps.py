"""Proposals that move a whole component at once, between modes that no gradient connects."""

import math

import numpy as np

from mindread.observer.families import FIXED, draw, log_normaliser, log_prior
from mindread.observer.layout import field_rows
from mindread.observer.posterior import Posterior
from mindread.runtime.jit import inner, kernel

_FROM_PRIOR = 0.3


@kernel
def propose(model: Posterior, theta: np.ndarray, rng: np.random.Generator) -> float:
    """Change θ in place, and return log q(old | new) − log q(new | old)."""
    if not len(model.movable):
        return -math.inf
    mixture = model.movable[int(rng.random() * len(model.movable))]
    n, size = model.work.state.shape[2], mixture.size
    k = int(rng.random() * size)
    mode = rng.random()
    closeness = 1.0 if mode < 0.5 else math.exp(-2.5 * rng.random())
    clone = mode >= 0.5
    before = _log_proposal(model.priors, theta, mixture.start, size, n, k, closeness, clone)
    neighbour = (k + 1 + int(rng.random() * (size - 1))) % size
    near = size > 1 and rng.random() > _FROM_PRIOR
    for field in range(field_rows(n)[4]):
        at = mixture.start + field * size
        spread = (
            _spread(model.priors, theta, mixture.start, size, n, neighbour, field, closeness, clone) if near else 0.0
        )
        if spread:
            theta[at + k] = theta[at + neighbour] + spread * rng.standard_normal()
        else:
            theta[at + k] = draw(model.priors[at + k], rng)
    return before - _log_proposal(model.priors, theta, mixture.start, size, n, k, closeness, clone)


@inner
def _spread(
    priors: np.ndarray,
    theta: np.ndarray,
    start: int,
    size: int,
    n: int,
    j: int,
    field: int,
    closeness: float,
    clone: bool,
) -> float:
    mean, scale, variance, _, _ = field_rows(n)
    if priors[start + field * size].family == FIXED or field < mean:
        return 0.0
    if field < scale:
        return closeness * math.exp(
            0.5 * (theta[start + scale * size + j] + theta[start + (variance + field - mean) * size + j])
        )
    return closeness * 0.7 if clone else 0.0


@inner
def _log_proposal(
    priors: np.ndarray, theta: np.ndarray, start: int, size: int, n: int, k: int, closeness: float, clone: bool
) -> float:
    n_fields = field_rows(n)[4]
    from_prior = 0.0
    shared = 0.0
    for field in range(n_fields):
        at = start + field * size + k
        if _spread(priors, theta, start, size, n, k, field, closeness, clone):
            from_prior += log_prior(priors[at], theta[at])[0] + log_normaliser(priors[at])
        else:
            shared += log_prior(priors[at], theta[at])[0]
    result = from_prior + math.log(_FROM_PRIOR)
    for j in range(size):
        if j != k:
            near = math.log((1 - _FROM_PRIOR) / (size - 1))
            for field in range(n_fields):
                spread = _spread(priors, theta, start, size, n, j, field, closeness, clone)
                if spread:
                    offset = (theta[start + field * size + k] - theta[start + field * size + j]) / spread
                    near -= 0.5 * offset * offset + math.log(spread * math.sqrt(2 * math.pi))
            result = max(result, near) + math.log1p(math.exp(-abs(result - near)))
    return result + shared
