"""Metropolis-Hastings moves, with the model's own proposals."""

import math

import numpy as np

from mindread.runtime.jit import inner
from mindread.runtime.linking import call_at, pair_at
from mindread.sampling.state import LOG_LIKELIHOOD, LOG_PRIOR, Chain, Linked, copy


@inner
def jump(target: Linked, chain: Chain, rung: int, rng: np.random.Generator, trial: np.ndarray) -> bool:
    """Try one jump from a rung, whose record must be current, and return whether it was taken."""
    theta, power, record = chain.position[rung], chain.power[rung], chain.record[rung]
    copy(theta, trial)
    log_ratio = call_at(target.propose, target.model, trial, rng)
    if not log_ratio > -math.inf:
        return False
    prior, likelihood = pair_at(target.log_density, target.model, trial, power, trial[:0])
    log_ratio += prior - record[LOG_PRIOR] + power * (likelihood - record[LOG_LIKELIHOOD])
    is_taken = math.log(rng.random()) < log_ratio
    if is_taken:
        record[LOG_PRIOR], record[LOG_LIKELIHOOD] = prior, likelihood
        copy(trial, theta)
    return is_taken
