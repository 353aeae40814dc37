"""From a latent value to the probability of a class: the probit."""

import math

import numpy as np
from scipy.special import log_ndtr, softmax

from mindread.runtime.jit import jit

UNCALIBRATED = (0.0, 1.0, 0.0)


@jit
def log_probit(z: float) -> tuple[float, float, float]:
    """log Φ(z), its derivative φ(z)/Φ(z), and minus its second derivative, however far into the tail z is."""
    if z > -25.0:
        mass = 0.5 * math.erfc(-z / math.sqrt(2.0))
        slope = math.exp(-0.5 * z * z) / (math.sqrt(2 * math.pi) * mass)
        return math.log(mass), slope, slope * (z + slope)
    excess = 0.0  # slope + z, by Laplace's continued fraction for Mills' ratio
    for term in range(8, 0, -1):
        excess = term / (excess - z)
    slope = excess - z
    return -0.5 * z * z - math.log(math.sqrt(2 * math.pi) * slope), slope, slope * excess


def class_signs(y: np.ndarray, n_classes: int) -> list[np.ndarray]:
    """The ±1 targets of each output: the second of two classes, or each of several against the rest."""
    return [np.where(y == label, 1.0, -1.0) for label in ([1] if n_classes == 2 else range(n_classes))]


def probit_scores(mean: np.ndarray, variance: np.ndarray, calibration: np.ndarray | None = None) -> np.ndarray:
    """z = base + (slope·mean + shift)/√(1 + variance), where Φ(z) is the probability of an output against the rest.

    `mean` and `variance` are (row, output), and `calibration` is (output, 3): base, slope and shift. Without it this
    is the exact expectation of the probit (Rasmussen and Williams 2006, equation 3.82).
    """
    base, slope, shift = UNCALIBRATED if calibration is None else np.moveaxis(calibration, -1, 0)
    return base + (slope * mean + shift) / np.sqrt(1 + variance)


def probabilities(mean: np.ndarray, variance: np.ndarray, calibration: np.ndarray | None = None) -> np.ndarray:
    """(row, class) probabilities. One output stands for the second of two classes; several are scaled to sum to one."""
    z = probit_scores(mean, variance, calibration)
    return softmax(log_ndtr(np.hstack([-z, z]) if z.shape[1] == 1 else z), axis=1)
