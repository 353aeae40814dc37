"""How often a call is right, in a population with a given share of positives."""

import numpy as np

from mindread.validation.calibration import Estimate


def predictive_values(sensitivity: Estimate, specificity: Estimate, prevalence: float) -> tuple[Estimate, Estimate]:
    """The positive and the negative predictive value, by Bayes' rule."""
    return (
        _share_right(sensitivity, _complement(specificity), prevalence),
        _share_right(specificity, _complement(sensitivity), 1 - prevalence),
    )


def _complement(rate: Estimate) -> Estimate:
    return Estimate(1 - rate.value, 1 - rate.upper, 1 - rate.lower)


def _share_right(hits: Estimate, false_alarms: Estimate, prior: float) -> Estimate:
    odds = prior / (1 - prior)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = np.divide(hits.value, false_alarms.value)
        ratios = np.array([ratio, _least_ratio(hits, false_alarms), np.divide(1, _least_ratio(false_alarms, hits))])
        return Estimate(*(1 / (1 + 1 / (odds * ratios))).tolist())


def _least_ratio(top: Estimate, bottom: Estimate) -> float:
    """The least r for which top − r · bottom may be 0, with each one's variance recovered from its own interval.

    That is the smaller root of (top − r · bottom)² = (top − its lower end)² + r² (bottom's upper end − bottom)².
    """
    if top.lower <= 0:
        return 0.0
    a = bottom.upper * (2 * bottom.value - bottom.upper)
    b, c = top.value * bottom.value, top.lower * (2 * top.value - top.lower)
    return c / (b + np.sqrt(max(b * b - a * c, 0)))
