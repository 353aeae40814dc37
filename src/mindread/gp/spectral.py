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

from mindread.gp.evidence import from_terms
from mindread.gp.lapack import invert
from mindread.gp.tuning import COLD, tuner


def decompose(kernel: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Λ (d,) and U (n, d), in the d directions that an orthonormal `basis` leaves. `kernel` is overwritten."""
    kernel -= basis @ (basis.T @ kernel)
    kernel -= (kernel @ basis) @ basis.T
    kernel -= (max(kernel.trace(), 1e-300) / len(kernel) * basis) @ basis.T  # which puts its directions first
    values, vectors = np.linalg.eigh(kernel)
    return values[basis.shape[1] :], np.ascontiguousarray(vectors[:, basis.shape[1] :])


class _State(NamedTuple):
    alpha: np.ndarray  # (d + q,)
    half_log_determinant: float  # of B, up to a constant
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
        self._inside, self._outside, self._rows = basis[train], basis[~train], vectors[~train]
        roots = [self._inside.T @ table[train] for table in (*tables, np.ones((len(y), 1)))]
        self._kernels = np.array([root @ root.T for root in roots])  # of the tables and the bias, (q, q)
        self._centre, m = float(y[train].mean()), len(self._inside)

        centred, free = y[train] - self._centre, np.zeros(len(y))
        explained = centred @ self._inside
        free[train] = centred - self._inside @ explained
        self._targets = np.concatenate([free @ vectors, explained])
        lost = sum(np.einsum("ij,ij->j", rows, rows) for rows in (self._rows, self._outside.T @ self._rows))
        sizes = [values @ (1 - lost), *np.trace(self._kernels[:-1], axis1=1, axis2=2)]
        self.diagonals = np.repeat(np.array(sizes)[:, None] / m, m, axis=1)  # `tune` asks only for their means

        given = np.array([[math.nan, 1.0]] * (len(sizes) + 2)).T.copy()
        given[1, len(sizes)] = 0.0  # the bias variance is that of the targets
        tune = tuner(lambda _, logs: np.exp(logs), self._condition, self._derivatives)
        _, self.variances, _, self._state, _, self.converged = tune(self, self._targets, False, given, COLD)

    def predict(self) -> np.ndarray:
        """The mean and variance (2, t) of a new observation at each row that is left out.

        Such a row, less its regression on the design, has the coordinates (I + Q·Qᵀ)·V, with Q the `basis` there.
        """
        state, basis, d, noise = self._state, self._outside, len(self._values), self.variances[-1]
        prior = np.tensordot(self.variances[1:-1], self._kernels, 1)
        signal = self._rows @ (self.variances[0] * self._values * state.alpha[:d])
        mean = self._centre + signal + basis @ (signal @ basis + prior @ state.alpha[d:])
        # The design's posterior covariance is noise − noise²·R there, and the signal's is A⁻¹ − noise·(I + Q·Qᵀ).
        return np.array([mean, state.left_out.diagonal() - noise**2 * np.vecdot(basis @ state.on_design, basis)])

    def squared_errors(self) -> np.ndarray:
        """Of each training row as if it had been left out, over their expectations: αi²/Rii."""
        state, vectors, d = self._state, self._vectors, len(self._values)
        cross = vectors @ (self._rows * state.shrinkage).T
        diagonal = np.einsum("ij,ij,j->i", vectors, vectors, state.shrinkage) - np.vecdot(cross @ state.left_out, cross)
        diagonal = diagonal[self._train] + np.vecdot(self._inside @ state.on_design, self._inside)
        return ((vectors @ state.alpha[:d])[self._train] + self._inside @ state.alpha[d:]) ** 2 / diagonal

    def _condition(self, variances: np.ndarray, _: np.ndarray) -> _State:
        noise, q = variances[-1], self._inside.shape[1]
        shrinkage = 1 / (variances[0] * self._values + noise)
        scaled = self._rows * np.sqrt(shrinkage)
        left_out = scaled @ scaled.T
        on_design = (self._kernels.T @ variances[1:-1]) + noise * np.eye(q)
        half = invert(left_out) + invert(on_design) - 0.5 * np.log(shrinkage).sum()
        state = _State(np.empty(0), half - 0.5 * len(self._inside) * math.log(noise), shrinkage, left_out, on_design)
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
        return from_terms(k, fits, traces, self._times_precision(pushes, state) @ pushes.T)
