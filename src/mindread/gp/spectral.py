"""The regression of any fold, from one eigendecomposition of the kernel among all n rows.

Take the design off the kernel, which leaves U·Λ·Uᵀ. In a fold the design is taken off anew, and the model falls into
two independent parts. The q directions of the design hold the bias and the confounds. The rest holds the signal: it is
the span of U, less the t rows that are left out. With D = (signal·Λ + noise)⁻¹ and V those rows of U, its precision is

    R = U·(D − D·Vᵀ·A⁻¹·V·D)·Uᵀ,    A = V·D·Vᵀ

So a sweep costs 2·t²·n in place of (n − t)³. It is the same model, tuned by the same steps, to within rounding.
Vectors over the training rows are held as coordinates: first along U, and then along the fold's basis of the design.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mindread.gp.ep import Conditioned
from mindread.gp.evidence import from_terms
from mindread.gp.lapack import invert
from mindread.gp.posterior import Posterior
from mindread.gp.tuning import COLD, tuner


def take_off(kernel: np.ndarray, basis: np.ndarray) -> None:
    """Leave in `kernel` only what is at right angles to an orthonormal `basis`."""
    kernel -= basis @ (basis.T @ kernel)
    kernel -= (kernel @ basis) @ basis.T


def decompose(kernel: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Λ (d,) and U (n, d), in the d directions that an orthonormal `basis` leaves. `kernel` is overwritten."""
    take_off(kernel, basis)
    kernel -= (max(kernel.trace(), 1e-300) / len(kernel) * basis) @ basis.T  # which puts its directions first
    values, vectors = np.linalg.eigh(kernel)
    return values[basis.shape[1] :], np.ascontiguousarray(vectors[:, basis.shape[1] :])


class _State(NamedTuple):
    alpha: np.ndarray  # (d + q,)
    half_log_determinant: float  # of B
    shrinkage: np.ndarray  # D
    left_out: np.ndarray  # A⁻¹
    on_design: np.ndarray  # (q, q) the precision there


class SpectralFold:
    """A regression fitted to the rows `train`, a mask, with one linear kernel and a kernel for each of `tables`.

    `basis` (n, q) is of the design that `values` and `vectors` are free of, and is orthonormal on the training rows.
    `tables` (n, any) lie in its span, and are centred on those rows.
    """

    def __init__(
        self,
        values: np.ndarray,
        vectors: np.ndarray,
        basis: np.ndarray,
        tables: Sequence[np.ndarray],
        y: np.ndarray,
        train: np.ndarray,
    ) -> None:
        self._values, self._vectors, self._train = values, vectors, train
        self.basis, self._outside, self._rows = basis[train], basis[~train], vectors[~train]
        roots = [self.basis.T @ table[train] for table in (*tables, np.ones((len(y), 1)))]
        self._kernels = np.array([root @ root.T for root in roots])  # of the tables and the bias, (q, q)
        self._centre, m = float(y[train].mean()), len(self.basis)

        self._centred, free = y[train] - self._centre, np.zeros(len(y))
        explained = self._centred @ self.basis
        free[train] = self._centred - self.basis @ explained
        self._targets = np.concatenate([free @ vectors, explained])
        lost = sum(np.einsum("ij,ij->j", rows, rows) for rows in (self._rows, self._outside.T @ self._rows))
        sizes = [values @ (1 - lost), *np.trace(self._kernels[:-1], axis1=1, axis2=2)]
        self.diagonals = np.repeat(np.array(sizes)[:, None] / m, m, axis=1)  # `tune` asks only for their means

        self.starts = np.full(len(sizes) + 1, len(sizes) + 2)  # as in a `Stack`
        self._offset = invert(np.eye(basis.shape[1]) + self._outside.T @ self._outside)  # −½·log|V·Vᵀ|
        given = np.array([np.full(len(sizes) + 2, math.nan), np.ones(len(sizes) + 2)])
        given[1, len(sizes)] = 0.0  # the bias variance is that of the targets
        tune = tuner(lambda _, logs: np.exp(logs), self._condition, self._derivatives)
        self._logs, self._variances, _, self._state, self._log_evidence, self.converged = tune(
            self, self._targets, False, given, COLD
        )
        self.noise_variance = self._variances[-1]

    def predict(self) -> np.ndarray:
        """The latent mean and variance (2, t) of the rows that are left out.

        Such a row, less its regression on the design, has the coordinates (I + Q·Qᵀ)·V, with Q the `basis` there.
        """
        state, basis, d, noise = self._state, self._outside, len(self._values), self.noise_variance
        prior = np.tensordot(self._variances[1:-1], self._kernels, 1)
        signal = self._rows @ self._signal()
        mean = self._centre + signal + basis @ (signal @ basis + prior @ state.alpha[d:])
        # The design's posterior covariance is noise − noise²·R there, and the signal's is A⁻¹ − noise·(I + Q·Qᵀ).
        variance = state.left_out.diagonal() - noise - noise**2 * np.vecdot(basis @ state.on_design, basis)
        return np.array([mean, np.maximum(variance, 0.0)])

    def signal(self) -> np.ndarray:
        """The linear kernel's part of the training rows' latent mean."""
        whole = (self._vectors @ self._signal())[self._train]
        return whole - self.basis @ (whole @ self.basis)

    def posterior(self) -> Posterior:
        """All but its inverse, which is never formed. The cavities, from R's diagonal, cost 2·t·n²."""
        state, vectors, d, noise = self._state, self._vectors, len(self._values), self.noise_variance
        cross = vectors @ (self._rows * state.shrinkage).T
        diagonal = np.einsum("ij,ij,j->i", vectors, vectors, state.shrinkage) - np.vecdot(cross @ state.left_out, cross)
        spread = 1 / (diagonal[self._train] + np.vecdot(self.basis @ state.on_design, self.basis))
        alpha = (vectors @ state.alpha[:d])[self._train] + self.basis @ state.alpha[d:]
        nothing, m = np.empty((0, 0)), len(alpha)
        rows = Conditioned(nothing, alpha, self._centred - spread * alpha, np.maximum(spread - noise, 0.0), math.nan)
        tau = np.full(m, 1 / noise)
        return Posterior.of(self.diagonals, self._logs, self._log_evidence, self._centre, tau, rows, nothing)

    def _signal(self) -> np.ndarray:
        return self._variances[0] * self._values * self._state.alpha[: len(self._values)]

    def _condition(self, variances: np.ndarray, _: np.ndarray) -> _State:
        noise, q = variances[-1], self.basis.shape[1]
        shrinkage = 1 / (variances[0] * self._values + noise)
        scaled = self._rows * np.sqrt(shrinkage)
        left_out = scaled @ scaled.T
        on_design = (self._kernels.T @ variances[1:-1]) + noise * np.eye(q)
        half = self._offset + invert(left_out) + invert(on_design) - 0.5 * np.log(shrinkage).sum()
        state = _State(np.empty(0), half - 0.5 * len(self.basis) * math.log(noise), shrinkage, left_out, on_design)
        return state._replace(alpha=self._times_precision(self._targets, state))

    def _times_precision(self, coordinates: np.ndarray, state: _State) -> np.ndarray:
        d = len(self._values)
        free = coordinates[..., :d] * state.shrinkage
        free -= free @ self._rows.T @ state.left_out @ self._rows * state.shrinkage
        return np.concatenate([free, coordinates[..., d:] @ state.on_design], axis=-1)

    def _derivatives(
        self, _stack: object, _logs: np.ndarray, variances: np.ndarray, state: _State, _tau: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        k, d, alpha, noise = len(self.diagonals), len(self._values), state.alpha, variances[-1]
        kernels, scaled = self._kernels * variances[1:-1, None, None], self._rows * state.shrinkage
        pushes, traces = np.zeros((k + 2, len(alpha))), np.empty(k + 2)
        pushes[0, :d], pushes[1:-1, d:] = variances[0] * self._values * alpha[:d], kernels @ alpha[d:]
        pushes[-1] = noise * alpha
        free = noise * (state.shrinkage.sum() - np.vdot(state.left_out, scaled @ scaled.T))
        traces[0], traces[1:-1] = d - len(scaled) - free, (kernels * state.on_design).sum(axis=(1, 2))
        traces[-1] = free + noise * state.on_design.trace()
        fits, pushes[k] = pushes @ alpha, 0.0
        return from_terms(self.starts, fits, traces, self._times_precision(pushes, state) @ pushes.T)
