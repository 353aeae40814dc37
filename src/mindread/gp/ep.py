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
WEAKEST_SITE = 1e-10  # of the prior's precision, in float32. A weaker one brings subnormal numbers, which are slow.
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
    scaled = np.empty((m, r))
    if r == m:
        return condition_rows(prior, sites, scaled, scaled)
    tau, nu = sites[0], sites[1]
    alpha, mean, variance, pull = np.empty(m), np.empty(m), np.empty(m), np.zeros(r)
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
        alpha[i], variance[i] = nu[i] - tau[i] * mean[i], max(variance[i] / (1 - tau[i] * variance[i]), 0.0)
        mean[i] -= variance[i] * alpha[i]
    return Conditioned(inverse, alpha, mean, variance, half_log_determinant)


@jit
def condition_rows(prior: np.ndarray, sites: np.ndarray, work: np.ndarray, inverse: np.ndarray) -> Conditioned:
    """`condition` for a square K. B is inverted in `work`, to its precision, and R is left in `inverse`."""
    m, tau = len(prior), sites[0]
    least = WEAKEST_SITE if work.itemsize == 4 else 0.0
    into, back, alpha, mean, variance = np.empty(m), np.empty(m), np.empty(m), np.empty(m), np.empty(m)
    for i in range(m):
        # Off its diagonal, B⁻¹ is in proportion to a weak site's √τ. So that can be raised here, and lowered after.
        into[i] = math.sqrt(least / prior[i, i] if 0 < tau[i] * prior[i, i] < least else tau[i])
        back[i], mean[i] = tau[i] / into[i], sites[1, i] / tau[i]
    for i in range(m):
        for c in range(m):
            work[i, c] = into[i] * prior[i, c] * into[c]
        work[i, i] += 1.0
    half_log_determinant = invert(work)
    for i in range(m):
        row, kept = work[i], work[i, i]
        for c in range(m):
            inverse[i, c] = row[c] * (back[i] * back[c])
        inverse[i, i] = tau[i] * kept
        alpha[i] = dot(inverse[i], mean)
        # (1 − kept)/τ would cancel where a site is weak
        variance[i] = max(dot(inverse[i], prior[i]) / tau[i] / kept, 0.0)
    for i in range(m):
        mean[i] = dot(prior[i], alpha) - variance[i] * alpha[i]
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
        log_mass, alpha, matched[0, i], matched[1, i] = tilt(signs[i], mean, variance)
        log_evidence += log_mass + 0.5 * (math.log1p(tau * variance) - state.alpha[i] * mean)
        mismatch[i] = (alpha - state.alpha[i]) * math.sqrt(1 + variance)
        shared = (1 + variance) / ((1 + tau * variance) * (1 + matched[0, i] * variance))
        mismatch[m + i] = (matched[0, i] - tau) * shared * math.sqrt(0.5)
    return log_evidence, matched, mismatch


@jit
def refine(state: Conditioned, sites: np.ndarray, signs: np.ndarray, matched: np.ndarray) -> np.ndarray:
    """Better sites than `matched`, by sequential EP on the covariance Σ as it stands. It needs R, and costs m².

    If that does not settle, Σ is too far out of date, and the result is `matched`.
    """
    m = len(signs)
    refined, alpha, influences = sites.copy(), state.alpha.copy(), np.zeros((2, m))
    moved = math.inf
    for _ in range(_REFINEMENTS):
        moved, before = 0.0, moved
        for i in range(m):
            old = state.cavity_variance[i]
            shift, variance = felt(state, sites[0, i], influences, i)
            mean = state.cavity_mean[i] + shift - (variance - old) * alpha[i]
            _, slope, refined[0, i], refined[1, i] = tilt(signs[i], mean, variance)
            moved += (slope - alpha[i]) ** 2 * (1 + old)
            alpha[i] = slope
            influences[0, i], influences[1, i] = influence(sites, refined, i, old, mean + variance * slope)
        if not moved <= 0.5 * before:
            return matched
    return refined


@jit
def influence(
    before: np.ndarray, after: np.ndarray, i: int, cavity_variance: float, mean: float
) -> tuple[float, float]:
    """How a change of site i pushes and tightens the other rows, given its new latent `mean`.

    Changing it by (Δτ, Δν) pushes row j's mean by Σij·(Δν − Δτ·mean), exactly, and lowers its variance by
    Σij²·Δτ/(1 + Δτ·Σii), to first order. Off the diagonal, Σij = −Rij/(τi·τj).
    """
    tau, change = before[0, i], after[0, i] - before[0, i]
    push = (after[1, i] - before[1, i] - change * mean) / tau
    return push, change * (1 + tau * cavity_variance) / ((1 + after[0, i] * cavity_variance) * tau * tau)


@jit
def felt(state: Conditioned, tau: float, influences: np.ndarray, i: int) -> tuple[float, float]:
    """The shift of row i's cavity mean, and its new variance, under the others' `influences`. Its own is cleared."""
    row, old = state.inverse[i], state.cavity_variance[i]
    influences[0, i] = influences[1, i] = pushed = tightened = 0.0
    for j in range(len(row)):
        pushed += row[j] * influences[0, j]
        tightened += row[j] * influences[1, j] * row[j]
    reach = 1 / tau + old  # turns Rij/τj into the covariance of j with the cavity of i
    return -reach * pushed, old / max(1 + reach * reach * tightened / (old + 1e-300), 0.5)


@jit
def independent_sites(signs: np.ndarray, variance: float) -> np.ndarray:
    """A probit's sites (2, m), as they would be if the rows were independent, with this prior `variance`."""
    spread = math.pi / 2 * (1 + variance)
    sites = np.full((2, len(signs)), 1 / (spread - variance))
    for i in range(len(signs)):
        sites[1, i] *= math.sqrt(spread) * signs[i]
    return sites


@jit
def tilt(sign: float, mean: float, variance: float) -> tuple[float, float, float, float]:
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


@jit
def add_multiple(total: np.ndarray, factor: float, row: np.ndarray) -> None:
    for c in range(len(row)):
        total[c] += factor * row[c]
