"""Expectation propagation, with every site updated at once so that a sweep is one matrix inverse.

Each row has a Gaussian site of precision τ and natural mean ν. With S = diag(τ), the posterior is described by
R = (K + S⁻¹)⁻¹ and α = R·ν/τ (Rasmussen and Williams 2006, section 3.6). K is never inverted: on the rows the work is
on B = I + S½·K·S½, and on the weights, where K = ΦΦᵀ, it is on P = I + ΦᵀSΦ. Regression is the case of exact sites.
"""

import math
from typing import NamedTuple

import numpy as np

from mindread.gp.lapack import invert
from mindread.gp.link import log_probit
from mindread.runtime.jit import jit

LEAST_PRECISION = 1e-30
_REFINEMENTS = 3


class Conditioned(NamedTuple):
    """The prior times the sites."""

    inverse: np.ndarray  # R (m, m) on the rows, or P⁻¹ (r, r) on the weights
    alpha: np.ndarray  # (m,)
    cavity_mean: np.ndarray  # (m,) each row's latent value without its own site
    cavity_variance: np.ndarray
    half_log_determinant: float  # of B, which is that of P; NaN if K is not positive semi-definite


@jit
def condition(prior: np.ndarray, sites: np.ndarray) -> Conditioned:
    """Multiply `prior`, K or a root of it, by `sites` (2, m): τ and ν."""
    m, r = prior.shape
    tau, nu = sites[0], sites[1]
    root_tau, scaled = np.empty(m), np.empty((m, r))
    alpha, mean, variance, kept = np.empty(m), np.empty(m), np.empty(m), np.empty(m)  # kept = diag(B⁻¹)
    for i in range(m):
        root_tau[i] = math.sqrt(tau[i])
    if r == m:
        inverse = scaled
        for i in range(m):
            for c in range(m):
                inverse[i, c] = root_tau[i] * prior[i, c] * root_tau[c]
            inverse[i, i] += 1.0
        half_log_determinant = invert(inverse)
        for i in range(m):
            mean[i] = nu[i] / tau[i]
        for i in range(m):
            kept[i] = inverse[i, i]
            for c in range(m):
                inverse[i, c] *= root_tau[i] * root_tau[c]
            alpha[i] = dot(inverse[i], mean)
            variance[i] = dot(inverse[i], prior[i]) / tau[i]  # (1 − kept)/τ would cancel where a site is weak
        for i in range(m):
            mean[i] = dot(prior[i], alpha)
    else:
        pull = np.zeros(r)
        for i in range(m):
            for c in range(r):
                scaled[i, c] = tau[i] * prior[i, c]
                pull[c] += nu[i] * prior[i, c]
        inverse = prior.T @ scaled
        for c in range(r):
            inverse[c, c] += 1.0
        half_log_determinant = invert(inverse)
        spread = prior @ inverse
        for i in range(m):
            mean[i], variance[i] = dot(spread[i], pull), dot(spread[i], prior[i])
            alpha[i], kept[i] = nu[i] - tau[i] * mean[i], 1 - tau[i] * variance[i]
    for i in range(m):
        variance[i] = max(variance[i] / kept[i], 0.0)
        mean[i] -= variance[i] * alpha[i]
    return Conditioned(inverse, alpha, mean, variance, half_log_determinant)


@jit
def match_moments(state: Conditioned, sites: np.ndarray, signs: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """The log evidence, the sites (2, m) that would match the probit's moments, and how far off (2·m) the present are.

    These are equations 3.58, 3.59 and 3.65, rearranged to stay finite as a site's precision goes to zero. The squared
    length of the last result is on the scale of the error in the log evidence.
    """
    m = len(signs)
    matched, mismatch = np.empty((2, m)), np.empty(2 * m)
    log_evidence = -state.half_log_determinant
    for i in range(m):
        mean, variance, tau = state.cavity_mean[i], state.cavity_variance[i], sites[0, i]
        log_mass, alpha, matched[0, i], matched[1, i] = _tilt(signs[i], mean, variance)
        log_evidence += log_mass + 0.5 * (math.log1p(tau * variance) - state.alpha[i] * mean)
        mismatch[i] = (alpha - state.alpha[i]) * math.sqrt(1 + variance)
        shared = (1 + variance) / ((1 + tau * variance) * (1 + matched[0, i] * variance))
        mismatch[m + i] = (matched[0, i] - tau) * shared * math.sqrt(0.5)
    return log_evidence, matched, mismatch


@jit
def refine(state: Conditioned, sites: np.ndarray, signs: np.ndarray, matched: np.ndarray) -> np.ndarray:
    """Better sites than `matched`, by sequential EP on the covariance Σ as it stands. It needs R, and costs m².

    Changing site j by (Δτ, Δν) pushes the other rows' means by Σij·(Δν − Δτ·μj), exactly, where μj is its new mean, and
    lowers their variances by Σij²·Δτ/(1 + Δτ·Σjj), to first order. Off the diagonal, Σij = −Rij/(τi·τj).
    If that does not settle, Σ is too far out of date, and the result is `matched`.
    """
    m = len(signs)
    refined, alpha, pushes, tightenings = sites.copy(), state.alpha.copy(), np.zeros(m), np.zeros(m)
    moved = math.inf
    for _ in range(_REFINEMENTS):
        moved, before = 0.0, moved
        for i in range(m):
            row, tau, old = state.inverse[i], sites[0, i], state.cavity_variance[i]
            pushes[i] = tightenings[i] = pushed = tightened = 0.0
            for j in range(m):
                pushed += row[j] * pushes[j]
                tightened += row[j] * row[j] * tightenings[j]
            reach = 1 / tau + old  # turns Rij/τj into the covariance of j with the cavity of i
            variance = old / max(1 + reach * reach * tightened / (old + 1e-300), 0.5)
            mean = state.cavity_mean[i] - reach * pushed - (variance - old) * alpha[i]
            _, slope, refined[0, i], refined[1, i] = _tilt(signs[i], mean, variance)
            moved += (slope - alpha[i]) ** 2 * (1 + old)
            alpha[i], change = slope, refined[0, i] - tau
            pushes[i] = (refined[1, i] - sites[1, i] - change * (mean + variance * alpha[i])) / tau
            tightenings[i] = change * (1 + tau * old) / ((1 + refined[0, i] * old) * tau * tau)
        if not moved <= 0.5 * before:
            return matched
    return refined


@jit
def _tilt(sign: float, mean: float, variance: float) -> tuple[float, float, float, float]:
    """For a cavity times the probit: its log mass, that log's slope in the mean, and the τ and ν with its moments."""
    width = math.sqrt(1 + variance)
    log_mass, slope, curvature = log_probit(sign * mean / width)
    alpha, tau = sign * slope / width, max(curvature / (1 + variance * (1 - curvature)), LEAST_PRECISION)
    return log_mass, alpha, tau, alpha * (1 + tau * variance) + tau * mean


@jit
def precision(prior: np.ndarray, inverse: np.ndarray, tau: np.ndarray) -> np.ndarray:
    """R (m, m). On the weights it is S − SΦ·P⁻¹·ΦᵀS."""
    m, r = prior.shape
    if r == m:
        return inverse
    result = (prior @ inverse) @ prior.T
    for i in range(m):
        for c in range(m):
            result[i, c] *= -tau[i] * tau[c]
        result[i, i] += tau[i]
    return result


@jit
def dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total
