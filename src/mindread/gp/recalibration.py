"""Recalibration of a linear classifier from its own training rows.

With many more features than rows, nearly all of a new row is unlike anything seen, and the GP counts it as doubt about
the latent value. Probabilities then huddle together even when they rank well. So predict each training row as if it had
been left out, from EP's cavities, and learn the probit line that these predictions deserve.
"""

import math

import numpy as np
from scipy.special import ndtri

from mindread.gp.ep import add_multiple, dot
from mindread.gp.lapack import invert
from mindread.gp.link import log_probit
from mindread.gp.posterior import Posterior
from mindread.gp.stack import Stack, covariance
from mindread.runtime.jit import jit

# Beforehand the GP's own slope of 1 is as likely as all of these, which are per standard deviation of the signal.
_SLOPES = np.geomspace(0.01, 6.0, 20)
# Each pair of rows informs two held-out predictions, so chance agreement with the labels has twice the usual variance.
_TEMPER = 0.5


def recalibrate(
    posterior: Posterior,
    stack: Stack,
    signs: np.ndarray,
    basis: np.ndarray,
    groups: np.ndarray,
    weights: np.ndarray,
    n_own: int,
) -> tuple[float, float, float]:
    """The base, slope and shift of `link.probit_scores`.

    Rows with the same entry in `groups` are left out together, and each counts as `weights` of an independent one.
    The slope is for the first `n_own` kernels. Any others are of covariates, whose part of the latent mean is kept.
    """
    order, logs = np.argsort(groups, kind="stable"), posterior.logs.copy()
    logs[n_own : posterior.n_kernels] = -math.inf
    signal = held_out_signal(stack, logs, posterior.inverse, posterior.alpha, basis, groups, order)
    variance = posterior.cavity_variance
    if posterior.n_kernels > n_own:
        known = (posterior.intercept + posterior.signal(stack, slice(n_own, None))) / np.sqrt(1 + variance)
        slope, shift = _probit_line(signal, variance, signs, weights, known)
        slope = slope or 1.0
        return 0.0, slope, shift + (1 - slope) * posterior.intercept
    members = float(np.count_nonzero(signs > 0))
    base = float(ndtri(min(max(members, 0.5), len(signs) - 0.5) / len(signs)))
    slope, shift = _probit_line(signal, variance, signs, weights, np.full(len(signs), base))
    return base, slope, shift - slope * posterior.intercept


@jit
def held_out_signal(
    stack: Stack,
    logs: np.ndarray,
    precision: np.ndarray,
    alpha: np.ndarray,
    basis: np.ndarray,
    groups: np.ndarray,
    order: np.ndarray,
) -> np.ndarray:
    """Each row's x·w, with the weights w learned without its group's sites.

    Plain cavities would give the label away: centred rows sum to zero, so the others betray the one left out. Here the
    mean and the confounds Q are first given flat priors, R⊥ = R − RQ·(QᵀRQ)⁻¹·QᵀR, which makes the weights free of
    that row. Leaving out group g then changes α⊥ by −R⊥[:, g]·R⊥[g, g]⁻¹·α⊥[g].
    """
    m, q = basis.shape
    logs = logs.copy()
    logs[len(stack.diagonals)] = -math.inf  # no bias
    kernel = covariance(stack, logs)
    pulled = precision @ basis
    inverse = basis.T @ pulled
    for c in range(q):
        inverse[c, c] *= 1 + 1e-12
    invert(inverse)
    gain, totals = pulled @ inverse, np.zeros(q)
    overlaps, free_alpha = kernel @ pulled, np.empty(m)
    for i in range(m):
        for c in range(q):
            totals[c] += basis[i, c] * alpha[i]
    for i in range(m):
        free_alpha[i] = alpha[i] - dot(gain[i], totals)

    signal, start = np.empty(m), 0
    while start < m:
        n = 1
        while start + n < m and groups[order[start + n]] == groups[order[start]]:
            n += 1
        rows, block, own = order[start : start + n], np.empty((n, n)), np.empty(n)
        for a in range(n):
            for b in range(n):
                block[a, b] = precision[rows[a], rows[b]] - dot(gain[rows[a]], pulled[rows[b]])
            block[a, a] += 1e-9 * precision[rows[a], rows[a]]  # a confound may span the whole group
            own[a] = free_alpha[rows[a]]
        invert(block)
        rest, gained = free_alpha.copy(), np.zeros(q)  # α⊥ without the group is rest + RQ·gained
        for a in range(n):
            share = dot(block[a], own)
            add_multiple(rest, -share, precision[rows[a]])
            add_multiple(gained, share, gain[rows[a]])
        for i in rows:
            signal[i] = dot(kernel[i], rest) + dot(overlaps[i], gained)
        start += n
    return signal


@jit
def _probit_line(
    signal: np.ndarray, variance: np.ndarray, signs: np.ndarray, weights: np.ndarray, base: np.ndarray
) -> tuple[float, float]:
    """The posterior mean slope and shift of Φ(base + (slope·signal + shift)/√(1 + variance)), over a grid of slopes.

    The slope stays positive, so that the ranking is kept, and near the GP's own unless the labels ask for another.
    """
    m = len(signs)
    scaled, reach = np.empty(m), np.empty(m)
    for i in range(m):
        reach[i] = 1 / math.sqrt(1 + variance[i])
        scaled[i] = signal[i] * reach[i]
    spread = math.sqrt(dot(scaled, scaled) / m)
    if not spread > 1e-14:
        return 0.0, 0.0
    best, total, mean_slope, mean_shift, shift, drift, previous = -math.inf, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    own = 0  # where the GP's slope comes among the others
    for size in _SLOPES:
        if size < spread:
            own += 1
    for place in range(len(_SLOPES) + 1):
        slope = 1.0 if place == own else _SLOPES[place - (place > own)] / spread
        shift += drift * (slope - previous)
        log_likelihood = gradient = mixed = 0.0
        curvature = 0.01 * dot(reach, reach) / m
        for i in range(m):
            value, first, second = log_probit(signs[i] * (base[i] + slope * scaled[i] + shift * reach[i]))
            log_likelihood += weights[i] * value
            gradient += signs[i] * first * reach[i]
            curvature += second * reach[i] * reach[i]
            mixed += second * reach[i] * scaled[i]
        shift += gradient / curvature  # the best shift moves little between slopes, so one Newton step follows it
        drift, previous = -mixed / curvature, slope
        log_weight = _TEMPER * log_likelihood + (math.log(len(_SLOPES)) if place == own else 0.0)
        if log_weight < best - 15:
            break
        old, new = math.exp(min(best - log_weight, 0.0)), math.exp(min(log_weight - best, 0.0))
        total, best = old * total + new, max(best, log_weight)
        mean_slope, mean_shift = old * mean_slope + new * slope, old * mean_shift + new * shift
    return mean_slope / total, mean_shift / total
