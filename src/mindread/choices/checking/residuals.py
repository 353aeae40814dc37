"""Score tests of whether left-out residuals depend on something that the observer knows nothing of.

If a covariate z does not matter, its score U = Σ z·(y − p) has mean 0 and variance V = Σ z·zᵀ·p(1 − p), so UᵀV⁻¹U is
χ². The tests see only arrays, and so serve any response that has a predicted mean and variance.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

_LEAST_INFORMATION = 0.1  # added to V, so that a covariate that hardly varies counts for nothing
_MOST_AXES = 6


class Series(NamedTuple):
    """The trials that one observer answered, in order, for one response."""

    person: int
    observed: np.ndarray
    predicted: np.ndarray
    variance: np.ndarray
    weight: np.ndarray
    """How far a change in the person's evidence would move this trial's log odds, from 0 to 1."""
    stimuli: np.ndarray
    """(trial, axis), standardised over the study."""


class Scores(NamedTuple):
    """For each person, or summed over them."""

    score: np.ndarray
    """(person, covariate) U"""
    expected: np.ndarray
    """(person, covariate, covariate) V"""
    observed: np.ndarray
    """V with the squared residuals in place of their variances."""

    @classmethod
    def of(cls, series: Sequence[Series], covariates: Sequence[np.ndarray]) -> "Scores":
        n_people, n = max(each.person for each in series) + 1, covariates[0].shape[1]
        sums = cls(np.zeros((n_people, n)), np.zeros((n_people, n, n)), np.zeros((n_people, n, n)))
        for each, z in zip(series, covariates, strict=True):
            residual = each.observed - each.predicted
            sums.score[each.person] += residual @ z
            sums.expected[each.person] += (z.T * each.variance) @ z
            sums.observed[each.person] += (z.T * residual**2) @ z
        return sums

    def only(self, columns: slice) -> "Scores":
        return Scores(self.score[:, columns], self.expected[:, columns, columns], self.observed[:, columns, columns])

    def summed(self) -> "Scores":
        return Scores(*(part.sum(axis=0, keepdims=True) for part in self))

    def chi_square(self) -> tuple[np.ndarray, np.ndarray]:
        """The statistic and its degrees of freedom.

        Of the two variances, the one that gives less is used. A few surprising trials, such as lapses, then cannot make
        a large statistic by themselves.
        """
        ridge = _LEAST_INFORMATION * np.eye(self.score.shape[1])
        inverses = np.linalg.inv(np.array([self.expected, self.observed]) + ridge)
        statistics = np.einsum("pi,vpij,pj->vp", self.score, inverses, self.score)
        return statistics.min(axis=0), np.einsum("pij,pji->p", inverses[0], self.expected)


def p_values(statistics: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    return chdtrc(np.maximum(freedom, 1), statistics)


def principal_axes(stimuli: np.ndarray) -> np.ndarray:
    """(trial, axis) the stimuli (trial, value) along the few axes in which they vary most, each with an SD of 1."""
    centred = stimuli - stimuli.mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    kept = np.flatnonzero(variances > 1e-9)[-_MOST_AXES:]
    return centred @ axes[:, kept] / np.sqrt(variances[kept])


def fixed_terms(series: Series) -> np.ndarray:
    """(trial, term) ways to miss that do not change: a bias, the wrong certainty, and a tilt by stimulus."""
    terms = np.column_stack([np.ones(len(series.weight)), 2 * series.predicted - 1, series.stimuli])
    return terms * series.weight[:, None]


def apart_from(covariates: np.ndarray, terms: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """The covariates less what the terms explain of them, so that a miss along the terms leaves their scores alone."""
    weighted = terms.T * variance
    return covariates - terms @ np.linalg.solve(weighted @ terms + 1e-6 * np.eye(len(weighted)), weighted @ covariates)
