"""The slope and curvature of the log evidence in the hyperparameters."""

import math

import numpy as np

from mindread.gp.ep import Conditioned, dot, precision
from mindread.gp.kernels import slope
from mindread.gp.stack import Stack, kernel_row
from mindread.runtime.jit import jit


@jit
def derivatives(
    stack: Stack, logs: np.ndarray, prior: np.ndarray, state: Conditioned, tau: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The gradient (p,), an estimate of the Fisher information (p, p), and the traces tr(R·Kj) (p,).

    With Kj the derivative of K by the jth log, the gradient is ½·(αᵀKjα − tr(R·Kj)), exact once EP has converged
    (Rasmussen and Williams 2006, equation 5.27). The probit's own unit variance counts as noise, with Kj = I.

    The information ½·tr(R·Ki·R·Kj) would cost m³. Its estimate ½·(Kiα)ᵀR(Kjα), the average information of REML, costs
    m², and is scaled here by how far each αᵀKjα is from its expectation. The bias has rank one, so its own is exact.
    """
    k, m = stack.diagonals.shape
    p, alpha = len(logs), state.alpha
    pushes, traces = np.zeros((p, m)), np.zeros(p)  # Kj·α, and tr(R·Kj)
    bias, noise, total = math.exp(logs[k]), math.exp(logs[k + 1]), 0.0
    for i in range(m):
        pushes[k + 1, i] = noise * alpha[i]
        traces[k + 1] += noise * tau[i] / (1 + tau[i] * state.cavity_variance[i])
        total += alpha[i]
    if len(stack.owners):
        traces[k] = 1 - state.inverse[-1, -1]
        information = _on_weights(stack.owners, prior, state, tau, pushes, traces)
    else:
        information = _on_rows(stack, logs, precision(prior, state.inverse, tau), alpha, pushes, traces)

    fits = np.empty(p)
    for j in range(p):
        fits[j] = bias * total * total if j == k else dot(pushes[j], alpha)
    return from_terms(stack.starts, fits, traces, information)


@jit
def from_terms(
    starts: np.ndarray, fits: np.ndarray, traces: np.ndarray, information: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`derivatives`, from a stack's `starts`, each αᵀKjα, each tr(R·Kj), and (Kiα)ᵀR(Kjα) with none for the bias."""
    k, p = len(starts) - 1, len(fits)
    gradient, scales = np.empty(p), np.ones(p)
    for j in range(p):
        gradient[j] = 0.5 * (fits[j] - traces[j])
        if j < k + 2:
            scales[j] = math.sqrt(traces[j] / fits[j]) if min(fits[j], traces[j]) > 1e-200 else 0.0
    for j in range(k):  # a kernel's own are scaled as its variance is, which keeps the ridge between them in place
        for own in range(starts[j], starts[j + 1]):
            scales[own] = scales[j]
    for i in range(p):
        for j in range(p):
            information[i, j] *= 0.5 * scales[i] * scales[j]
    information[k, k] = 0.5 * traces[k] * traces[k]
    return gradient, information, traces


@jit
def _on_rows(
    stack: Stack, logs: np.ndarray, r: np.ndarray, alpha: np.ndarray, pushes: np.ndarray, traces: np.ndarray
) -> np.ndarray:
    """Fill in the kernels' pushes and traces from matrices, and return pushes·R·pushesᵀ."""
    k, m = stack.diagonals.shape
    row, change, bias = np.empty(m), np.empty(m), np.full(m, math.exp(logs[k]))
    for i in range(m):
        traces[k] += dot(r[i], bias)
        for j in range(k):
            kernel_row(stack, logs, j, i, row)
            pushes[j, i] = dot(row, alpha)
            traces[j] += dot(row, r[i])
            first, last = stack.starts[j], stack.starts[j + 1]
            for own in range(first, last):
                slope(stack.kinds[j], stack.matrices[j, i], row, logs[first:last], own - first, change)
                pushes[own, i] = dot(change, alpha)
                traces[own] += dot(change, r[i])
    return (pushes @ r) @ pushes.T


@jit
def _on_weights(
    owners: np.ndarray, root: np.ndarray, state: Conditioned, tau: np.ndarray, pushes: np.ndarray, traces: np.ndarray
) -> np.ndarray:
    """The same from features, without forming R."""
    p, m = pushes.shape
    weights = np.zeros(len(owners))
    for i in range(m):
        for c in range(len(owners)):
            weights[c] += root[i, c] * state.alpha[i]
    for c in range(len(owners)):
        traces[owners[c]] += 1 - state.inverse[c, c]
    weighted = np.empty((p, m))
    for i in range(m):
        for c in range(len(owners)):
            pushes[owners[c], i] += root[i, c] * weights[c]
        for j in range(p):
            weighted[j, i] = tau[i] * pushes[j, i]
    pulled = weighted @ root
    result, explained = weighted @ pushes.T, (pulled @ state.inverse) @ pulled.T
    for i in range(p):
        for j in range(p):
            result[i, j] -= explained[i, j]
    return result
