"""The evidence of a regression on one kernel, for any ratio of signal to noise, from one reduction of that kernel.

Rotate K to a tridiagonal T whose first axis is along y. Then yᵀ(I + h·K)⁻¹y is |y|² times the first entry of
(I + h·T)⁻¹, and one sweep up T gives that and the determinant. The reduction, in float32, costs about one inverse.
"""

import math

import numpy as np
from scipy.optimize import minimize_scalar

from mindread.gp.lapack import tridiagonalise
from mindread.gp.scoring import VARIANCE_RANGE
from mindread.gp.tuning import COLD
from mindread.runtime.jit import jit

_STEP = 0.5  # in log h


def regression_start(kernel: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """As `head_start`, for centred `targets`: the peak of the evidence that lies uphill of where `tune` would start."""
    m, size, length = len(kernel), float(kernel.diagonal().mean()), float(np.linalg.norm(targets))
    if not (size > 0 and length > 0):
        return None
    bands = reduce(kernel, size, targets / length)

    def loss(log_ratio: float) -> float:
        """Less twice the log evidence, with the noise at its best. The mean takes up one of the m directions."""
        log_determinant, first = sweep(bands, math.exp(log_ratio))
        return log_determinant + (m - 1) * math.log(first) if first > 0 else math.inf

    at = math.log(2.0)
    step = _STEP if loss(at + _STEP) < loss(at) else -_STEP
    while abs(at + step) < VARIANCE_RANGE and loss(at + step) < loss(at):
        at += step
    ends = np.clip([at - _STEP, at + _STEP], -VARIANCE_RANGE, VARIANCE_RANGE)
    if not math.isfinite(loss(ends[1])):  # rounding has made the kernel indefinite
        return None
    at = minimize_scalar(loss, bounds=ends, method="bounded", options={"xatol": 1e-4}).x
    noise = length**2 * sweep(bands, math.exp(at))[1] / (m - 1)
    return np.log([math.exp(at) * noise / size, length**2 / m, noise]), COLD


def reduce(kernel: np.ndarray, size: float, direction: np.ndarray) -> np.ndarray:
    """The bands (2, m) of T, for `kernel`/`size`, with the first axis along a `direction` of unit length."""
    bordered = np.empty((len(kernel) + 1,) * 2, np.float32)
    np.divide(kernel, size, out=bordered[1:, 1:], casting="same_kind")
    bordered[0] = bordered[:, 0] = np.append(0, direction)
    return tridiagonalise(bordered)[:, 1:].astype(float)


@jit
def sweep(bands: np.ndarray, ratio: float) -> tuple[float, float]:
    """log|I + ratio·T|, and the first entry of its inverse, which is 0 if it is not positive definite."""
    log_determinant = corner = 0.0
    for i in range(bands.shape[1] - 1, -1, -1):
        pivot = 1 + ratio * bands[0, i] - (ratio * bands[1, i]) ** 2 * corner
        if not pivot > 0:
            return math.nan, 0.0
        log_determinant, corner = log_determinant + math.log(pivot), 1 / pivot
    return log_determinant, corner
