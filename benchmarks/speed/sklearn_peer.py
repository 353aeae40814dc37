"""scikit-learn's Gaussian processes, given mindread's kernel, start, bounds and stopping rule.

Its classifier is logistic, by Laplace's approximation, so its probabilities agree with those of EP only roughly.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import OptimizeResult, minimize
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Kernel, WhiteKernel

_BOUNDS = (1e-6, 1e6)
_LEAST_GAIN = 5e-4
_LOGISTIC = 1.7**2  # a logistic's latent variance, for each unit of a probit's


class Precomputed(Kernel):
    """scikit-learn takes no matrix for a Gaussian process. So X is a column of row numbers, and `look_up` has the rest.

    That is a function, since an array would be copied each time that the kernel is cloned.
    """

    def __init__(self, look_up: Callable[[], np.ndarray]) -> None:
        self.look_up = look_up

    def __call__(self, X: np.ndarray, Y: np.ndarray | None = None, eval_gradient: bool = False):
        rows, columns = (each[:, 0].astype(int) for each in (X, X if Y is None else Y))
        part = self.look_up()[rows].take(columns, axis=1)
        return (part, np.empty((*part.shape, 0))) if eval_gradient else part

    def diag(self, X: np.ndarray) -> np.ndarray:
        return self.look_up().diagonal()[X[:, 0].astype(int)]

    def is_stationary(self) -> bool:
        return False


def _climb(loss: Callable, start: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, float]:
    """L-BFGS-B, as scikit-learn has it, until a step gains less than mindread asks of one."""
    losses = []

    def stop_if_flat(intermediate_result: OptimizeResult) -> None:
        losses.append(intermediate_result.fun)
        if len(losses) > 1 and losses[-2] - losses[-1] < _LEAST_GAIN:
            raise StopIteration

    found = minimize(loss, start, method="L-BFGS-B", jac=True, bounds=bounds, callback=stop_if_flat)
    return found.x, found.fun


def classifier(kernel: Kernel) -> GaussianProcessClassifier:
    whole = ConstantKernel(_LOGISTIC, _BOUNDS) * kernel + ConstantKernel(0.3 * _LOGISTIC, _BOUNDS)
    return GaussianProcessClassifier(whole, optimizer=_climb, warm_start=True, copy_X_train=False)


def regressor(kernel: Kernel) -> GaussianProcessRegressor:
    whole = ConstantKernel(1.0, _BOUNDS) * kernel + ConstantKernel(1.0, "fixed") + WhiteKernel(0.5, _BOUNDS)
    return GaussianProcessRegressor(whole, optimizer=_climb, normalize_y=True, copy_X_train=False)


def rbf(length_scale: float) -> Kernel:
    return RBF(length_scale, (length_scale / 1e3, length_scale * 1e3))
