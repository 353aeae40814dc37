"""The calibration slope: 1 if predictions are as bold as they should be, less if too bold, more if too cautious."""

from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, stdtrit

_STEPS, _TINY = 60, 1e-12


class Estimate(NamedTuple):
    """A value and its 95% interval. What the data cannot give is NaN.

    Attributes
    ----------
    value : float
        The estimate.
    lower, upper : float
        The ends of the interval.
    """

    value: float
    lower: float
    upper: float


UNKNOWN = Estimate(np.nan, np.nan, np.nan)


def slope_of_scores(observed: np.ndarray, predicted: np.ndarray, cases: np.ndarray, worth: float) -> Estimate:
    """b in the least-squares line observed = a + b · predicted."""
    if np.ptp(predicted) <= _TINY * np.abs(predicted).max():
        return UNKNOWN
    x, y = predicted - predicted.mean(), observed - observed.mean()
    slope = x @ y / (x @ x)
    return _with_interval(slope, x * (y - slope * x) / (x @ x), cases, worth)


def slope_of_classes(truth: np.ndarray, probabilities: np.ndarray, cases: np.ndarray, worth: float) -> Estimate:
    """b in the most likely P(class k) ∝ exp(aₖ + b · log pₖ), from (row, class) probabilities p.

    For two classes that is the logistic regression of the label on the log odds (Cox 1958). It has no maximum if the
    probabilities separate the classes.
    """
    present, truth = np.unique(truth, return_inverse=True)
    logs = np.log(np.maximum(probabilities[:, present], _TINY))
    logs -= logs[:, :1]
    logs -= logs.mean(axis=0)
    if (scale := logs.std()) < _TINY:
        return UNKNOWN
    rows, offsets = np.arange(len(truth)), np.eye(len(present))[:, 1:]
    terms = np.dstack([logs / scale, np.broadcast_to(offsets, (len(truth), *offsets.shape))])  # (row, class, term)

    def likelihood(coefficients: np.ndarray) -> float:
        return log_softmax(terms @ coefficients, axis=1)[rows, truth].sum()

    coefficients = np.zeros(len(present))
    for _ in range(_STEPS):
        fitted = np.exp(log_softmax(terms @ coefficients, axis=1))
        centred = terms - np.einsum("rk,rkt->rt", fitted, terms)[:, None]
        flat = (centred * np.sqrt(fitted)[..., None]).reshape(-1, len(present))
        information, gradients = flat.T @ flat, centred[rows, truth]
        if np.linalg.eigvalsh(information)[0] < 1e-8:
            break
        influences = np.linalg.solve(information, gradients.T)
        step = influences.sum(axis=1)
        if np.abs(step).max() < 1e-7:
            return _with_interval(coefficients[0] / scale, influences[0] / scale, cases, worth)
        while likelihood(coefficients + step) < likelihood(coefficients) - 1e-9:
            step /= 2
        coefficients = coefficients + step
    return UNKNOWN


def _with_interval(slope: float, influences: np.ndarray, cases: np.ndarray, worth: float) -> Estimate:
    """The sandwich interval over cases, each of which is `worth` so much of an independent one."""
    totals = np.bincount(np.unique(cases, return_inverse=True)[1], influences)
    if len(totals) < 3:
        return Estimate(float(slope), np.nan, np.nan)
    variance = totals @ totals * len(totals) / (len(totals) - 2) / worth
    reach = stdtrit(len(totals) - 2, 0.975) * np.sqrt(variance)
    return Estimate(float(slope), float(slope - reach), float(slope + reach))
