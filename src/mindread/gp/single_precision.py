"""The sweeps of a long fit, in float32 where that is safe, which halves their time.

Rounding leaves a relative error in the variances of about 6e-8 times the mean squared length of a row of S½·K·S½. That
is usually below 1e-6. The means are corrected in float64, and a sweep in which it would pass 2e-5 is made in float64.
"""

import math

import numpy as np

from mindread.gp.ep import Conditioned, condition, condition_rows
from mindread.runtime.jit import jit
from mindread.runtime.parallel import stop_if_interrupted

_LONGEST_ROWS = 300.0


class Sweeps:
    """`ep.condition`, for one fit. Each result overwrites the inverse of the last, and each call answers Ctrl-C."""

    def __init__(self) -> None:
        self._inverse = np.empty((0, 0))

    def __call__(self, prior: np.ndarray, sites: np.ndarray) -> Conditioned:
        stop_if_interrupted()
        m, r = prior.shape
        if r < m:
            return condition(prior, sites)
        if len(self._inverse) != m:
            self._inverse = np.empty((m, m))
        if _mean_squared_length(prior, sites[0]) < _LONGEST_ROWS:
            state = condition_rows(prior, sites, np.empty((m, m), np.float32), self._inverse)
            if not math.isnan(state.half_log_determinant):
                return _corrected(state, prior, sites)
        return condition_rows(prior, sites, self._inverse, self._inverse)


@jit
def _mean_squared_length(prior: np.ndarray, tau: np.ndarray) -> float:
    total = 0.0
    for i in range(len(tau)):
        for j in range(i + 1):
            total += (tau[i] * prior[i, j]) * (tau[j] * prior[i, j])
    return 2 * total / len(tau)


def _corrected(state: Conditioned, prior: np.ndarray, sites: np.ndarray) -> Conditioned:
    """One step of iterative refinement of (K + S⁻¹)·α = ν/τ."""
    latent = state.cavity_mean + state.cavity_variance * state.alpha
    alpha = state.alpha + state.inverse @ ((sites[1] - state.alpha) / sites[0] - latent)
    return state._replace(alpha=alpha, cavity_mean=prior @ alpha - state.cavity_variance * alpha)
