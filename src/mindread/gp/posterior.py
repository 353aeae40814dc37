"""A fitted Gaussian process on a stack of kernels, and its predictions."""

import math
import warnings
from dataclasses import dataclass

import numpy as np

from mindread.gp.ep import Conditioned, dot, precision
from mindread.gp.evidence import derivatives
from mindread.gp.head_start import head_start
from mindread.gp.single_precision import Sweeps
from mindread.gp.stack import Stack, covariance, training_prior
from mindread.gp.tridiagonal import regression_start
from mindread.gp.tuning import COLD, tune, tuner
from mindread.runtime.errors import MindreadError, MindreadWarning
from mindread.runtime.jit import jit

_LONG_FIT = 500**3  # operations in one sweep


@dataclass(frozen=True)
class Hyperparameters:
    """Values to hold fixed, for every kernel of the stack. None is tuned."""

    signal_variance: float | None = None
    bias_variance: float | None = None
    noise_variance: float | None = None
    length_scale: float | None = None


@dataclass(frozen=True)
class Posterior:
    """One latent function, given its training rows. Regression is in the units of its targets."""

    logs: np.ndarray  # the hyperparameters
    n_kernels: int
    log_evidence: float
    strength: float  # of the fitted signal; a row's margin is (mean − intercept)/√(noise + variance) over this
    alpha: np.ndarray  # (m,) the latent mean is k*·alpha + centre
    centre: float  # the mean target of a regression
    site_precision: np.ndarray  # (m,)
    cavity_mean: np.ndarray  # (m,) each training row's latent value, given the others
    cavity_variance: np.ndarray  # (m,)
    inverse: np.ndarray  # R (m, m), or P⁻¹ (d + 1, d + 1) if the stack held features
    root: np.ndarray  # Φ (m, d + 1) if it did, and otherwise (m, 0)

    @classmethod
    def of(
        cls,
        diagonals: np.ndarray,
        logs: np.ndarray,
        log_evidence: float,
        centre: float,
        tau: np.ndarray,
        state: Conditioned,
        root: np.ndarray,
    ) -> "Posterior":
        """From the `diagonals` of the training stack, and the `state` that tuning ended in."""
        strength, cavities = _strength(diagonals, logs, state), (centre + state.cavity_mean, state.cavity_variance)
        k = len(diagonals)
        return cls(logs, k, log_evidence, strength, state.alpha, centre, tau, *cavities, state.inverse, root)

    @property
    def signal_variances(self) -> np.ndarray:
        return np.exp(self.logs[: self.n_kernels])

    @property
    def bias_variance(self) -> float:
        return math.exp(self.logs[self.n_kernels])

    @property
    def noise_variance(self) -> float:
        return math.exp(self.logs[self.n_kernels + 1])

    @property
    def length_scales(self) -> np.ndarray:
        return np.exp(self.logs[self.n_kernels + 2 :])

    @property
    def intercept(self) -> float:
        """The latent mean where every kernel is zero."""
        return self.centre + self.bias_variance * float(self.alpha.sum())

    def signal(self, stack: Stack, kernels: slice = slice(None)) -> np.ndarray:
        """The part of the latent mean that some linear `kernels` give to the rows of `stack`."""
        if not len(stack.owners):
            return self.signal_variances[kernels] @ (stack.matrices[kernels] @ self.alpha)
        deviations = np.zeros(self.n_kernels)
        deviations[kernels] = np.sqrt(self.signal_variances[kernels])
        return stack.features @ (deviations[stack.owners] * (self.alpha @ self.root[:, :-1]))

    def predict(self, stack: Stack) -> np.ndarray:
        """The latent mean and variance (2, n) of the rows of `stack`."""
        return _predict(stack, self.logs, self.alpha, self.centre, self.inverse, self.root)


def fit(stack: Stack, targets: np.ndarray, probit: bool, fixed: Hyperparameters = Hyperparameters()) -> Posterior:
    """Fit a classifier to `targets` of ±1 if `probit`, and otherwise a regression, tuning all that is not `fixed`.

    A regression is centred on its targets' mean, whose uncertainty is a bias variance equal to their variance.
    """
    k = len(stack.diagonals)
    variances = [fixed.signal_variance] * k + [fixed.bias_variance, fixed.noise_variance]
    logs = [math.nan if value is None else math.log(max(value, 1e-300)) for value in variances]
    free = [value is None for value in variances]
    centre = 0.0
    if probit:
        free[-1] = all(free)  # moving the probit's noise stands for scaling all the rest
    else:
        centre, free[k] = float(targets.mean()), False
        targets = targets - centre
    for kernel, base in zip(stack.kernels, stack.matrices, strict=False):
        given = [getattr(fixed, name, None) for name in kernel.hyperparameters]
        starts = given if all(given) else kernel.start(base)
        logs += [math.log(value or start or 1) for value, start in zip(given, starts, strict=True)]
        free += [value is None for value in given]

    return _fit(stack, targets, probit, centre, np.array([logs, free]))


def refit(posterior: Posterior, stack: Stack, targets: np.ndarray) -> Posterior:
    """A regression of other rows, with the hyperparameters of `posterior`."""
    centre = float(targets.mean())
    return _fit(stack, targets - centre, False, centre, np.array([posterior.logs, 0 * posterior.logs]))


def _fit(stack: Stack, targets: np.ndarray, probit: bool, centre: float, given: np.ndarray) -> Posterior:
    k, m = stack.diagonals.shape
    run, sites = tune, COLD
    if m * (len(stack.owners) or m) ** 2 >= _LONG_FIT:  # the loop itself then costs nothing, so it is not compiled
        run = tuner(training_prior, Sweeps(), derivatives)
        is_one_matrix = k == len(stack.matrices) == 1 and not stack.kernels[0].curved
        if is_one_matrix and np.isnan(given[0]).all():  # nothing is fixed
            start = head_start(stack.matrices[0], targets) if probit else regression_start(stack.matrices[0], targets)
            given[0], sites = start or (given[0], COLD)
    tuned, prior, tau, state, log_evidence, converged = run(stack, targets, probit, given, sites)
    if math.isnan(log_evidence):
        raise MindreadError(
            "The kernel is not positive semi-definite to working precision. "
            "Give inner products in float64, and leave the variances to be tuned or make them smaller."
        )
    if not converged:
        message = "A Gaussian-process fit stopped before it converged. Standardise the features, or fix the variances."
        warnings.warn(message, MindreadWarning, stacklevel=2)
    if len(stack.owners):
        return Posterior.of(stack.diagonals, tuned, log_evidence, centre, tau, state, prior)
    state = state._replace(inverse=precision(prior, state.inverse, tau))
    return Posterior.of(stack.diagonals, tuned, log_evidence, centre, tau, state, stack.features)


@jit
def _strength(diagonals: np.ndarray, logs: np.ndarray, state: Conditioned) -> float:
    """The length of the weights, √(αᵀKα) without the bias, times a typical row's, over √(noise + its variance)."""
    k, m = diagonals.shape
    squared = total = variance = size = 0.0
    for i in range(m):
        squared += state.alpha[i] * (state.cavity_mean[i] + state.cavity_variance[i] * state.alpha[i])
        total += state.alpha[i]
        variance += state.cavity_variance[i] / m
        for j in range(k):
            size += math.exp(logs[j]) * diagonals[j, i] / m
    squared = (squared - math.exp(logs[k]) * total * total) * size / (math.exp(logs[k + 1]) + variance)
    return math.sqrt(squared) if squared > 0 else math.inf


@jit
def _predict(
    stack: Stack, logs: np.ndarray, alpha: np.ndarray, centre: float, inverse: np.ndarray, root: np.ndarray
) -> np.ndarray:
    """Mean k*ᵀα and variance k** − k*ᵀ·R·k* or, on the weights, φᵀΦᵀα and φᵀ·P⁻¹·φ."""
    k, n = stack.diagonals.shape
    cross, result = covariance(stack, logs), np.empty((2, n))
    spread = cross @ inverse
    weights = np.zeros(root.shape[1])
    for i in range(len(root)):
        for c in range(len(weights)):
            weights[c] += root[i, c] * alpha[i]
    for i in range(n):
        variance = dot(spread[i], cross[i])
        if not len(weights):
            variance = math.exp(logs[k]) - variance
            for j in range(k):
                variance += math.exp(logs[j]) * stack.diagonals[j, i]
        result[0, i], result[1, i] = centre + dot(cross[i], weights if len(weights) else alpha), max(variance, 0.0)
    return result
