"""A start for the tuning of a classifier with many rows and one linear kernel, so near the end that one sweep is left.

`tune` pays a matrix inverse, m³, for each step. But scaling the kernel up is the same as scaling the probit's noise
down, which changes only the sites, and the bias has rank one. So one inverse, of the kernel with no bias, serves while
the sites, the noise and the bias all move a long way, at m² a pass. The latent means stay exact meanwhile, and the
variances are right to first order. Two inverses are usually enough. `tune` then judges the result by its own rules.
"""

import math

import numpy as np
from scipy.optimize import brentq

from mindread.gp.ep import WEAKEST_SITE, Conditioned, condition_rows, felt, independent_sites, influence, tilt
from mindread.gp.scoring import VARIANCE_RANGE
from mindread.runtime.jit import jit
from mindread.runtime.parallel import stop_if_interrupted

_RANGE = math.exp(VARIANCE_RANGE)
_MOST_INVERSES, _MOST_PASSES = 6, 12
_FALL, _RISE = 4, 16  # how far noise + latent variance may move on one inverse
_FLAT = 0.01  # a slope of the log evidence that is not worth another inverse
_NEAR = 0.1  # the mean square of Δτ·(noise + variance), below which first order is enough
_SETTLED, _ASTRAY = 1e-6, 1.0  # a pass's squared change, on the scale of the error in the log evidence


def head_start(kernel: np.ndarray, signs: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The logs of the signal, bias and noise variances, and the sites (2, m). None if the passes do not settle."""
    size = float(kernel.diagonal().mean())
    if not size > 0:
        return None
    prior, work = np.empty(kernel.shape, np.float32), np.empty(kernel.shape, np.float32)
    np.divide(kernel, size, out=prior, casting="same_kind")
    sites, noise = independent_sites(signs, 1.0), 1.0
    for _ in range(_MOST_INVERSES):
        sites[0] = np.maximum(sites[0], WEAKEST_SITE)
        state = condition_rows(prior, sites, work, work)
        if math.isnan(state.half_log_determinant):
            return None
        nearby = _Nearby(state, sites, signs)
        noise, is_flat = nearby.best_noise(noise)
        if not nearby.moved < _ASTRAY:
            return None
        change, sites = (nearby.sites[0] - sites[0]) * (noise + state.cavity_variance), nearby.sites
        if is_flat or np.mean(change**2) < _NEAR:
            break
    noise = max(noise, nearby.bias / _RANGE)
    return np.log([1 / (noise * size), nearby.bias / noise, 1.0]), sites * [[noise], [math.sqrt(noise)]]


class _Nearby:
    """EP under another noise, and the bias variance that suits it, from the inverse in `state`."""

    def __init__(self, state: Conditioned, sites: np.ndarray, signs: np.ndarray) -> None:
        self._state, self._first, self._signs = state, sites, signs
        self._pulls = state.inverse.sum(axis=1, dtype=float)  # R·1
        self._variance = float(np.quantile(state.cavity_variance, 0.1))  # the surest rows feel the noise most
        self._alpha, self._influences, self._intercept = state.alpha.copy(), np.zeros(sites.shape), 0.0
        self.sites, self.bias, self.moved = sites.copy(), 0.0, math.inf

    def best_noise(self, noise: float) -> tuple[float, bool]:
        """Climb the evidence from `noise` while this inverse can be trusted, and say whether it has levelled off."""
        slope, variance = self._slope(noise), self._variance
        trusted = (noise + variance) * (_RISE if slope > 0 else 1 / _FALL) - variance
        best = far = min(max(trusted, 1 / _RANGE), _RANGE)
        if far != noise and (far_slope := self._slope(far)) * slope < 0:
            ends = {noise: slope, far: far_slope}  # asked again, a slope near 0 might change its sign
            tolerance = 2e-4 * (min(ends) + variance)
            best = brentq(lambda at: ends.get(at) or self._slope(at), noise, far, xtol=tolerance)
            if best > 2 * noise + variance:  # first order then gives the variances too small, and the peak too near
                best = min(2 * best, far)
        return best, 0 < self._slope(best, rough=False) < _FLAT and best == trusted

    def _slope(self, noise: float, rough: bool = True) -> float:
        """Of the log evidence, in log(noise + latent variance). A steep one can do with `rough` sites."""
        for _ in range(_MOST_PASSES):
            stop_if_interrupted()
            doubt = self._move_bias(noise)
            fixed = self._state, self._first, self._signs, self._pulls, noise, self._intercept, doubt
            slope, self.moved = _pass(*fixed, self.sites, self._alpha, self._influences)
            slope *= noise + self._variance
            if not self.moved > _SETTLED + (0.1 * slope * slope / len(self._signs) if rough else 0.0):
                break
        return slope if self.moved < math.inf else 0.0

    def _move_bias(self, noise: float) -> float:
        """Set the bias variance to its best, and step the intercept. Return the intercept's posterior variance.

        Under a flat prior the intercept would have a precision of s = 1ᵀR1 and a mean μ. The best is then μ² − 1/s.
        """
        pushes, tightenings = self._influences
        first, more = self._pulls.sum(), self._pulls**2 @ tightenings
        precision = first + more if more > 0 else first / (1 - more / first)
        total = self._state.alpha.sum() + self._pulls @ pushes - first * self._intercept  # Σα
        best = (self._intercept + total / precision) ** 2 - 1 / precision
        self.bias = min(max(best, noise / _RANGE), _RANGE)
        self._intercept += (self.bias * total - self._intercept) / (1 + self.bias * max(precision, first))
        return self.bias / (1 + self.bias * precision)


@jit
def _pass(
    state: Conditioned,
    first: np.ndarray,
    signs: np.ndarray,
    pulls: np.ndarray,
    noise: float,
    intercept: float,
    doubt: float,
    sites: np.ndarray,
    alpha: np.ndarray,
    influences: np.ndarray,
) -> tuple[float, float]:
    """Update the last three by rows, as `ep.refine` does. Give the evidence's slope in log noise, and the move."""
    slope = moved = 0.0
    width = math.sqrt(noise)
    for i in range(len(signs)):
        tau, old = first[0, i], state.cavity_variance[i]
        shift, variance = felt(state, tau, influences, i)
        share = (1 / tau + old) * pulls[i]  # of the intercept, which the other rows do not take up
        variance += doubt * share * share
        mean = state.cavity_mean[i] + shift + intercept * share - (variance - old) * alpha[i]
        _, pull, precision, natural = tilt(signs[i], mean / width, variance / noise)
        moved += (pull / width - alpha[i]) ** 2 * (noise + old)
        alpha[i], sites[0, i], sites[1, i] = pull / width, precision / noise, natural / width
        slope -= 0.5 * alpha[i] * mean / (noise + variance)
        influences[0, i], influences[1, i] = influence(first, sites, i, old, mean + variance * alpha[i])
    return slope, moved
