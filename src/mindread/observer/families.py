"""Independent priors on unconstrained coordinates, as one table of (family, a, b).

| family | coordinate |
|---|---|
| FIXED | equal to a |
| NORMAL | normal, with mean a and standard deviation b |
| LOG_GAMMA | the log of a gamma variable with shape a and rate b |
| LOGIT_BETA | the logit of a beta variable with shapes a and b |
| CIRCLE | uniform on a circle of length 1 |
"""

import math
from typing import Any

import numpy as np
from scipy.special import digamma, polygamma

from mindread.runtime.jit import inner, routine

FIXED, NORMAL, LOG_GAMMA, LOGIT_BETA, CIRCLE = range(5)
PRIOR = np.dtype([("family", np.int64), ("a", float), ("b", float)])


def moments(priors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of each coordinate."""
    a, b = priors["a"], priors["b"]
    with np.errstate(all="ignore"):
        mean = np.choose(priors["family"], [a, a, digamma(a) - np.log(b), digamma(a) - digamma(b), 0])
    shape_a, shape_b = np.where(np.isin(priors["family"], (LOG_GAMMA, LOGIT_BETA)), [a, b], 1)
    spread = polygamma(1, shape_a)
    return mean, np.choose(priors["family"], [0, b**2, spread, spread + polygamma(1, shape_b), 1 / 12])


@inner
def log_prior(prior: Any, x: float) -> tuple[float, float]:
    """The log density of one coordinate, up to a constant, and its slope."""
    a, b = prior.a, prior.b
    if prior.family == NORMAL:
        slope = (a - x) / (b * b)
        return 0.5 * slope * (x - a), slope
    if prior.family == LOG_GAMMA:
        rate = b * math.exp(x)
        return a * x - rate, a - rate
    if prior.family == LOGIT_BETA:
        small = math.exp(-abs(x))
        share = (1.0 if x > 0 else small) / (1 + small)
        return a * x - (a + b) * (max(x, 0.0) + math.log1p(small)), a - (a + b) * share
    return 0.0, 0.0


@inner
def log_normaliser(prior: Any) -> float:
    """The constant that `log_prior` leaves out."""
    a, b = prior.a, prior.b
    if prior.family == NORMAL:
        return -math.log(b * math.sqrt(2 * math.pi))
    if prior.family == LOG_GAMMA:
        return a * math.log(b) - math.lgamma(a)
    if prior.family == LOGIT_BETA:
        return math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b)
    return 0.0


@inner
def draw(prior: Any, rng: np.random.Generator) -> float:
    if prior.family == NORMAL:
        return prior.a + prior.b * rng.standard_normal()
    if prior.family == FIXED:
        return prior.a
    if prior.family == CIRCLE:
        return rng.random() - 0.5
    first = math.log(rng.standard_gamma(prior.a) + 1e-300)
    return first - math.log(prior.b if prior.family == LOG_GAMMA else rng.standard_gamma(prior.b) + 1e-300)


@routine
def fill_from_prior(priors: np.ndarray, rng: np.random.Generator, out: np.ndarray) -> None:
    """Fill each row of `out` (draw, coordinate) with a draw."""
    for row in range(len(out)):
        for at in range(len(priors)):
            out[row, at] = draw(priors[at], rng)
