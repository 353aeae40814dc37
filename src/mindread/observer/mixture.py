"""The one hot kernel: the log density of a smoothed Gaussian mixture at many points, and its gradient.

    log f(s) = log Σk wk N(s; μk, Σk + factor · Σn)

A component's log density is linear in the quadratic features of s, which are (sd, then sd·se for e ≤ d). Lanes run
over components while the coefficients are made, and over points while they are used. Each forward step is followed by
its reverse. Matrices are lanes with leading axes (i, j), and gradients carry the prefix `d`.
"""

import math
from typing import Any

import numpy as np

from mindread.observer.layout import field_rows
from mindread.runtime.jit import inner
from mindread.runtime.lanes import add, every, exp, get, give, log, put, take, total

# The tables of `state[mixture]`, each (D, D) lanes. Vectors use row 0, and the log weight uses its first cell.
LOG_WEIGHT, MEAN, ROOT, PARTIAL, SLOPE, COVARIANCE, D_LOG_WEIGHT, D_MEAN, D_COVARIANCE, N_TABLES = range(10)


def quadratic_features(points: np.ndarray) -> np.ndarray:
    """(point, D) to (point, D + D(D+1)/2)."""
    i, j = np.tril_indices(points.shape[1])
    return np.hstack([points, points[:, i] * points[:, j]])


@inner
def unpack(x: np.ndarray, start: int, size: int, state: np.ndarray, m: int) -> None:
    """Turn coordinates into mixture m's log weights, means and covariances, and zero their gradients.

    Σ = L Lᵀ, where Lij = σi zij Πk<j √(1 − zik²) for partial correlations z, and zii = 1.
    """
    n = state.shape[2]
    mean, scale, variance, correlation, _ = field_rows(n)
    weight = take(x, start, size, -40.0)
    put(state, m, LOG_WEIGHT, 0, 0, weight - log(every(total(exp(weight)))))
    put(state, m, D_LOG_WEIGHT, 0, 0, 0.0)
    for i in range(n):
        put(state, m, MEAN, 0, i, take(x, start + (mean + i) * size, size, 0.0))
        put(state, m, D_MEAN, 0, i, 0.0)
        left = exp((take(x, start + scale * size, size, 0.0) + take(x, start + (variance + i) * size, size, 0.0)) * 0.5)
        for j in range(i):
            half = exp(take(x, start + correlation * size, size, 0.0) * 0.5)
            sech = 2 / (half + 1 / half)
            partial = half * sech - 1
            put(state, m, PARTIAL, i, j, partial)
            put(state, m, SLOPE, i, j, left * sech * sech)
            put(state, m, ROOT, i, j, left * partial)
            left *= sech
            correlation += 1
        put(state, m, ROOT, i, i, left)
        for j in range(i + 1):
            product = every(0.0)
            for k in range(j + 1):
                product += get(state, m, ROOT, i, k) * get(state, m, ROOT, j, k)
            put(state, m, COVARIANCE, i, j, product)
            put(state, m, D_COVARIANCE, i, j, 0.0)


@inner
def unpack_reverse(dx: np.ndarray, start: int, size: int, state: np.ndarray, m: int) -> None:
    n = state.shape[2]
    mean, scale, variance, correlation, _ = field_rows(n)
    d_weight = get(state, m, D_LOG_WEIGHT, 0, 0)
    give(dx, start, size, d_weight - exp(get(state, m, LOG_WEIGHT, 0, 0)) * total(d_weight))
    d_scale = every(0.0)
    for i in range(n):
        give(dx, start + (mean + i) * size, size, get(state, m, D_MEAN, 0, i))
        later = every(0.0)  # Σ dLik Lik / 2 over the columns k to the right of j
        for j in range(i, -1, -1):
            d_root = every(0.0)  # dLij / 2
            for k in range(j, n):
                d_root += get(state, m, D_COVARIANCE, max(i, k), min(i, k)) * get(state, m, ROOT, k, j)
            if j < i:
                d_partial = d_root * get(state, m, SLOPE, i, j) - get(state, m, PARTIAL, i, j) * later
                give(dx, start + (correlation + j) * size, size, d_partial)
            later += d_root * get(state, m, ROOT, i, j)
        give(dx, start + (variance + i) * size, size, later)
        d_scale += later
        correlation += i
    give(dx, start + scale * size, size, d_scale)


@inner
def smooth(state: np.ndarray, surface: Any, noise: int, precisions: np.ndarray, s: int, terms: np.ndarray) -> None:
    """Find the precisions Λ of the surface's smoothed components, and their coefficients `terms`, constant last."""
    n, m = state.shape[2], surface.mixture
    for i in range(n):
        for j in range(i + 1):
            smoothed = get(state, m, COVARIANCE, i, j) + surface.factor * state[noise, COVARIANCE, i, j, 0]
            put(precisions, s, i, j, smoothed)
            put(precisions, s, j, i, smoothed)
    constant = get(state, m, LOG_WEIGHT, 0, 0) - 0.5 * n * math.log(2 * math.pi)
    for k in range(n):  # Gauss-Jordan inversion in place, whose pivots multiply to the determinant
        pivot = np.maximum(get(precisions, s, k, k), 1e-20)
        constant -= 0.5 * log(pivot)
        put(precisions, s, k, k, 1.0)
        for j in range(n):
            put(precisions, s, k, j, get(precisions, s, k, j) / pivot)
        for i in range(n):
            if i != k:
                multiple = 0 - get(precisions, s, i, k)
                put(precisions, s, i, k, 0.0)
                for j in range(n):
                    add(precisions, s, i, j, multiple * get(precisions, s, k, j))
    f = n
    for i in range(n):
        linear = every(0.0)
        for j in range(n):
            linear += get(precisions, s, i, j) * get(state, m, MEAN, 0, j)
        put(terms, i, linear)
        constant -= 0.5 * linear * get(state, m, MEAN, 0, i)
        for j in range(i + 1):
            put(terms, f, get(precisions, s, i, j) * (-0.5 if i == j else -1.0))
            f += 1
    put(terms, f, constant)


@inner
def smooth_reverse(
    state: np.ndarray, surface: Any, noise: int, precisions: np.ndarray, s: int, moments: np.ndarray, spare: np.ndarray
) -> None:
    """From the weighted moments (m1, M2, m0) of the points: dμ = Λ(m1 − m0 μ) and dΣ = (Λ C Λ − m0 Λ)/2.

    C is the second moment about μ.
    """
    n, m = state.shape[2], surface.mixture
    count = get(moments, len(moments) - 1)
    add(state, m, D_LOG_WEIGHT, 0, 0, count)
    f = n
    for i in range(n):
        mean = get(state, m, MEAN, 0, i)
        offset = get(moments, i) - count * mean
        for j in range(n):
            add(state, m, D_MEAN, 0, j, get(precisions, s, j, i) * offset)
        for j in range(i + 1):
            central = get(moments, f) - offset * get(state, m, MEAN, 0, j) - mean * get(moments, j)
            put(spare, i, j, central)
            put(spare, j, i, central)
            f += 1
    for i in range(n):
        for j in range(n):
            product = every(0.0)
            for k in range(n):
                product += get(precisions, s, i, k) * get(spare, k, j)
            put(spare, n, j, product)
        for j in range(i + 1):
            product = (0 - count) * get(precisions, s, i, j)
            for k in range(n):
                product += get(spare, n, k) * get(precisions, s, k, j)
            add(state, m, D_COVARIANCE, i, j, 0.5 * product)
            state[noise, D_COVARIANCE, i, j, 0] += 0.5 * surface.factor * total(product)


@inner
def evaluate(
    features: np.ndarray, surface: Any, size: int, terms: np.ndarray, values: np.ndarray, shares: np.ndarray
) -> None:
    """Write the log density at the surface's points to `values`.

    `shares` gets each component's unnormalised share of the density, and in its last row their sum.
    """
    n_features = features.shape[1]
    for v in range(surface.n_vectors):
        point, out = surface.points + v, surface.values + v
        top = every(-1e30)
        for k in range(size):
            log_density = every(terms[n_features, k])
            for f in range(n_features):
                log_density += get(features, point, f) * terms[f, k]
            put(shares, out, k, log_density)
            top = np.maximum(top, log_density)
        density = every(0.0)
        for k in range(size):
            share = exp(get(shares, out, k) - top)
            put(shares, out, k, share)
            density += share
        put(shares, out, size, density)
        put(values, out, top + log(density))


@inner
def evaluate_reverse(
    features: np.ndarray, surface: Any, size: int, moments: np.ndarray, d_values: np.ndarray, shares: np.ndarray
) -> None:
    """Sum the features over points, weighted by `d_values` and each component's share, with the plain sum last."""
    n_features, points, values = features.shape[1], surface.points, surface.values
    for v in range(values, values + surface.n_vectors):
        put(d_values, v, get(d_values, v) / get(shares, v, size))
    for f in range(n_features + 1):
        put(moments, f, 0.0)
    for k in range(size):
        for f in range(0, n_features, 3):  # three sums at once keep the multipliers busy
            g, h = min(f + 1, n_features - 1), min(f + 2, n_features - 1)
            count = first = second = third = every(0.0)
            for v in range(surface.n_vectors):
                weight = get(shares, values + v, k) * get(d_values, values + v)
                count += weight
                first += weight * get(features, points + v, f)
                second += weight * get(features, points + v, g)
                third += weight * get(features, points + v, h)
            moments[f, k], moments[g, k] = total(first), total(second)
            if h > g:
                moments[h, k] = total(third)
            if f == 0:
                moments[n_features, k] = total(count)
