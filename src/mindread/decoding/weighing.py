"""Kernels that a fold's training rows choose among, or weigh: smoothings, and the regions of an atlas.

Both go by the evidence of a linear model with Gaussian noise, y ~ N(0, σ²(I + h·K)), once the mean and the confounds
are taken off. That needs one eigendecomposition, where tuning a variance for each region would need many inverses.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import logsumexp, softmax
from scipy.stats import median_abs_deviation

from mindread.decoding.modalities import Learned, Training
from mindread.gp.spectral import decompose, take_off
from mindread.gp.tridiagonal import reduce, sweep
from mindread.runtime.parallel import Arrays

_SIGNALS = np.geomspace(0.01, 30, 15)  # h, for a kernel whose mean diagonal is 1
_EFFECTS = np.array([0.03, 0.1, 0.3, 1, 3])  # f for a region that stands out; past 1, it keeps the strongest apart
_EXPECTED = np.array([0, 0.5, 2, 8])  # how many regions stand out,
_PRIOR = np.array([0.7, 0.2, 0.07, 0.03])  # and how likely each of those is beforehand
_MANY = 10  # regions, from which their scatter can be judged
_PROBES = 6
_LEAST_WEIGHT = 1e-4


class Spectrum(NamedTuple):
    """A kernel among the training rows that have it, in the d directions that the mean and the confounds leave."""

    rows: np.ndarray
    vectors: np.ndarray  # (row, d)
    values: np.ndarray  # (d,), with a mean of 1
    targets: np.ndarray  # (d, column)

    @classmethod
    def of(cls, matrix: np.ndarray, training: Training) -> "Spectrum":
        rows, targets, basis = _having(matrix, training)
        values, vectors = decompose(matrix[np.ix_(rows, rows)], basis)
        values = np.maximum(values, 0) * (len(values) / max(values.sum(), 1e-300))
        return cls(rows, vectors, values, vectors.T @ targets)

    def log_evidences(self) -> np.ndarray:
        """For each of the signals, with σ² at its best."""
        variances = 1 + np.outer(_SIGNALS, self.values)
        misfits = np.log(1 / variances @ self.targets**2 + 1e-300).sum(axis=1)
        return -0.5 * (self.targets.shape[1] * np.log(variances).sum(axis=1) + len(self.values) * misfits)


def _having(matrix: np.ndarray, training: Training) -> Training:
    """The training rows that have this kernel, with a basis that is orthonormal on them."""
    present = ~np.isnan(matrix.diagonal()[training.rows])
    return Training(training.rows[present], training.targets[present], linalg.orth(training.basis[present]))


def log_evidences(matrix: np.ndarray, training: Training) -> np.ndarray:
    """Those of the `Spectrum`. One column of targets needs no eigenvectors, and takes a fifth of the time."""
    rows, targets, basis = _having(matrix, training)
    if targets.shape[1] == 1:
        kernel, d = matrix[np.ix_(rows, rows)], len(rows) - basis.shape[1]
        take_off(kernel, basis)
        free = (targets - basis @ (basis.T @ targets))[:, 0]
        if d and kernel.trace() > 0 and (length := np.linalg.norm(free)) > 0:
            bands = reduce(kernel, kernel.trace() / d, free / length)
            log_determinants, firsts = np.transpose([sweep(bands, signal) for signal in _SIGNALS])
            if firsts.all():
                return -0.5 * (log_determinants + d * np.log(length**2 * firsts))
    return Spectrum.of(matrix, training).log_evidences()


@dataclass(frozen=True)
class Choice(Learned):
    """Whichever of the `options` has the most evidence. It learns the `choice`, and whatever that option learns."""

    options: tuple[Learned | np.ndarray, ...]

    def learn(self, training: Training) -> tuple[np.ndarray, Arrays]:
        made = [each.learn(training) if isinstance(each, Learned) else (each, {}) for each in self.options]
        best = int(np.argmax([logsumexp(log_evidences(matrix, training)) for matrix, _ in made]))
        return made[best][0], made[best][1] | {"choice": np.array(best)}


@dataclass(frozen=True)
class Regions(Learned):
    """A weighted sum of the regions' `kernels` (region, row, row), whose plain sum is the `matrix`.

    It learns their `weights`, which are all 1 if no region stands out, and their `shares` of the sum's variance.
    """

    kernels: np.ndarray

    def learn(self, training: Training) -> tuple[np.ndarray, Arrays]:
        sizes, shares = self._shares(Spectrum.of(self.matrix, training))
        weights = np.maximum(np.divide(shares, sizes, out=np.ones(len(sizes)), where=sizes > 0), _LEAST_WEIGHT)
        return self.weighted(weights), {"weights": weights, "shares": shares}

    def weighted(self, weights: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(self.matrix), np.nan, np.tensordot(weights, self.kernels, 1))

    def _shares(self, spectrum: Spectrum) -> tuple[np.ndarray, np.ndarray]:
        """Each region's share of the plain kernel, and of the weighted one.

        A region's score is zᵀLᵀKᵣLz, where z are the standardised labels, and L turns down the directions that
        dominate the whole brain. Over its expectation, that is about χ² with ν degrees of freedom, over ν. If the
        region has a share f of the labels' variance, it is larger by 1 + f·d/ν. Each region's f is its part, by size,
        of an effect that is everywhere, and perhaps more.
        """
        rows, vectors, values, targets = spectrum
        (k, n, _), (d, columns) = self.kernels.shape, targets.shape
        if d < 3 or not values.any():
            return np.full(k, 1 / k), np.full(k, 1 / k)
        z = targets / (np.sqrt(np.square(targets).mean(axis=0)) + 1e-300)
        whole = np.zeros((n, d))  # the other rows take no part
        whole[rows] = vectors
        root = whole / (1 + values)
        probes = vectors.T @ np.random.default_rng(0).choice([-1.0, 1.0], (len(rows), _PROBES))

        sizes, expected = np.stack([whole @ whole.T, root @ root.T]).reshape(2, -1) @ self.kernels.reshape(k, -1).T
        pushed = ((root @ np.hstack([z, probes])).T @ self.kernels).reshape(-1, n) @ root
        live = sizes > 1e-12 * sizes.max()
        pushed = pushed.reshape(k, -1, d)[live] / expected[live, None, None]
        scores = np.einsum("rcd,dc->r", pushed[:, :columns], z)[:, None] / columns
        freedom = 1 / (np.square(pushed[:, columns:] - probes.T / d).sum(axis=2).mean(axis=1)[:, None] + 1e-12)
        sizes, shares = np.where(live, sizes, 0) / sizes[live].sum(), np.zeros(k)
        effects = ((scores - 1) * freedom / d)[:, 0] / sizes[live]
        everywhere = max(np.median(effects), 0) if len(effects) > 2 else 0
        usual = 1 + everywhere * sizes[live, None] * d / freedom
        rises = 1 + _EFFECTS * d / freedom / usual
        log_ratios = 0.5 * freedom * columns * (scores / usual * (1 - 1 / rises) - np.log(rises))
        # An effect that is everywhere is never even, so a region must stand out from the scatter of the others.
        scatter = median_abs_deviation((scores / usual - 1) * np.sqrt(freedom * columns / 2), None, scale="normal")
        extra, chance = _standing_out(log_ratios / (max(scatter, 1) ** 2 if len(effects) >= _MANY else 1))

        # The whole brain keeps the signal that its evidence shows beyond those regions', and all if there are none.
        signal = softmax(spectrum.log_evidences()) @ (_SIGNALS / (1 + _SIGNALS))
        shares[live] = extra + max(signal - extra.sum(), 1 - chance) * sizes[live]
        return sizes, shares / shares.sum()


def _standing_out(log_ratios: np.ndarray) -> tuple[np.ndarray, float]:
    """From the evidence (region, effect): each region's expected effect, and the chance that any has one."""
    k = len(log_ratios)
    shares = np.minimum(_EXPECTED[1:] / k, 0.5)[:, None]
    each = logsumexp(log_ratios, axis=1) - np.log(len(_EFFECTS))
    either = np.logaddexp(np.log1p(-shares), np.log(shares) + each)
    evidence = np.r_[0, either.sum(axis=1)]
    counts = softmax(np.log(_PRIOR) + evidence)
    included = counts[1:] @ np.exp(np.log(shares) + each - either)
    none = counts @ np.exp(np.r_[0, k * np.log1p(-shares[:, 0])] - evidence)
    return included * (softmax(log_ratios, axis=1) @ _EFFECTS) + 1e-300, float(np.clip(1 - none, 0, 1))
