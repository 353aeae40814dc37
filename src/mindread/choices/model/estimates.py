"""Predictions of a response that is a number.

They are a few columns for each trial, all of which can be averaged over draws. To those of `responses.estimation` this
adds the lapses, and the probability that the given response was no lapse. Only the errors stay those of attentive
trials.
"""

from collections.abc import Callable

import numpy as np

from mindread.observer.responses.estimation import (
    BELOW,
    DENSITY,
    ERROR,
    FIRST_MEAN,
    N_PREDICTIONS,
    SECOND_MEAN,
    SQUARED_ERROR,
)
from mindread.observer.responses.guess import guess_below, guess_density, random_guesses
from mindread.observer.space import FeatureSpace
from mindread.observer.tasks import Task

ATTENDED = N_PREDICTIONS
Attending = Callable[[np.ndarray | None], np.ndarray]
"""From responses (trial, response) in the model's units, or none, to (observer, trial, response, column)."""
_N_SECTIONS, _N_ROUNDS = 12, 3
_BIN_EDGES = np.array([-1.5, -0.7, 0, 0.7, 1.5])  # in SDs


def n_columns(task: Task) -> int:
    """Of the predictions for a trial of any task."""
    return ATTENDED + 1 if task.is_estimation else task.n_responses


def rounding_step(responses: np.ndarray) -> float:
    """The step of the scale on which responses were given, if ties show that there was one."""
    distinct = np.unique(responses)
    if len(responses) < 10 or not 1 < len(distinct) <= 0.9 * len(responses):
        return 0.0
    return float(np.quantile(np.diff(distinct), 0.25, method="lower"))


def errors(space: FeatureSpace, stimuli: np.ndarray, responses: np.ndarray) -> np.ndarray:
    """Response less stimulus, the short way round, in the model's units. Both are (trial,) in the user's."""
    return space.wrapped(space.to_model(responses[:, None]) - space.to_model(stimuli[:, None]))[:, 0]


def with_lapses(
    space: FeatureSpace, attending: np.ndarray, kappa: np.ndarray, stimuli: np.ndarray, responses: np.ndarray
) -> np.ndarray:
    """(observer, trial, column), from the kernel's predictions. The density is per unit of the user's feature."""
    is_circular, stretch, kappa = bool(space.circular), space.range[0] if space.log_scale else 0, kappa[:, None]
    points, result = space.to_model(responses[:, None])[:, 0], np.append(attending, attending[:, :, :1], axis=2)
    density = kappa * attending[:, :, DENSITY] + (1 - kappa) * guess_density(points, is_circular) + 1e-30
    result[:, :, ATTENDED] = kappa * attending[:, :, DENSITY] / density
    result[:, :, DENSITY] = np.maximum(density * np.exp(space.log_jacobian(responses[:, None])), 1e-37)
    of_guess = {
        BELOW: errors(space, stimuli, responses) + 0.5 if is_circular else guess_below(points),
        FIRST_MEAN: 2 * np.sinh(stretch / 2) / stretch if stretch else 0,
        SECOND_MEAN: 0,
    }
    for column, value in of_guess.items():
        result[:, :, column] = kappa * attending[:, :, column] + (1 - kappa) * value
    return result


def expected(space: FeatureSpace, predictions: np.ndarray) -> np.ndarray:
    """(trial, 1) the mean response or its direction, in the user's units, from predictions (trial, column)."""
    first, second = predictions[:, [FIRST_MEAN]].astype(float), predictions[:, [SECOND_MEAN]]
    if space.log_scale:
        return first * np.exp(space.middle)
    return space.to_user(np.arctan2(second, first) / (2 * np.pi) if space.circular else first)


def bias_and_spread(predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the SD of the attentive error, in the model's units, from predictions (..., column)."""
    bias = predictions[..., ERROR].astype(float)
    return bias, np.sqrt(np.maximum(predictions[..., SQUARED_ERROR] - bias**2, 1e-10))


def binned(attending: Attending, stimuli: np.ndarray, kappa: np.ndarray) -> np.ndarray:
    """(observer, trial, bin) the probabilities of a few ranges of the response, which all the observers share."""
    bias, spread = bias_and_spread(attending(None)[:, :, 0].mean(axis=0))
    below = attending((stimuli + bias)[:, None] + spread[:, None] * _BIN_EDGES)[..., BELOW]
    shares = np.maximum(np.diff(below, prepend=0, append=1), 1e-6)
    return (kappa[:, None, None] * shares + (1 - kappa[:, None, None]) / shares.shape[2]).astype(np.float32)


def drawn(
    space: FeatureSpace, attending: Attending, stimuli: np.ndarray, kappa: float, chances: np.ndarray
) -> np.ndarray:
    """One observer's responses in the user's units, as the quantiles at uniform `chances` (trial, 2)."""
    (bias, spread), trial = bias_and_spread(attending(None)[0, :, 0]), np.arange(len(stimuli))
    low, width = stimuli + bias - 12 * spread, 24 * spread
    for _ in range(_N_ROUNDS):
        width = width / _N_SECTIONS
        edges = low[:, None] + width[:, None] * np.arange(_N_SECTIONS + 1)
        below = attending(edges)[0, :, :, BELOW]
        at = (below[:, 1:-1] < chances[:, :1]).sum(axis=1)
        low = edges[trial, at]
    part = (chances[:, 0] - below[trial, at]) / np.maximum(below[trial, at + 1] - below[trial, at], 1e-9)
    guesses = random_guesses(chances[:, 0], bool(space.circular))
    responses = np.where(chances[:, 1] < kappa, low + width * part.clip(0, 1), guesses)
    return space.to_user(space.wrapped(responses[:, None]))[:, 0]
