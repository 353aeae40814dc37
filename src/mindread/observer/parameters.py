"""The named blocks of an observer's parameters, beside its mixtures. Each is listed here, once.

The layout, the priors, the random effects, the stored draws, `Observer` and the summaries all follow from this list.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, log_expit, logit

from mindread.observer.tasks import COMPARISON, ESTIMATION

N_WAVES = 12
"""Of a free encoding."""
_CERTAIN = 36.0  # the logit beyond which a float64 probability is 1


class Transform(NamedTuple):
    """Between unconstrained coordinates (..., coordinate) and values (..., value)."""

    constrain: Callable[[np.ndarray], np.ndarray]
    unconstrain: Callable[[np.ndarray], np.ndarray]


def _finite_logit(probabilities: np.ndarray) -> np.ndarray:
    return np.clip(logit(probabilities), -_CERTAIN, _CERTAIN)


def _break_stick(logits: np.ndarray) -> np.ndarray:
    none = np.zeros((*logits.shape[:-1], 1))
    return np.exp(np.append(log_expit(logits), none, -1) + np.append(none, np.cumsum(log_expit(-logits), -1), -1))


def _mend_stick(shares: np.ndarray) -> np.ndarray:
    return np.log(shares[..., :-1] / np.cumsum(shares[..., :0:-1], axis=-1)[..., ::-1])


SIMPLEX = Transform(_break_stick, _mend_stick)
POSITIVE = Transform(np.exp, np.log)
PROBABILITY = Transform(expit, _finite_logit)
REAL = Transform(np.asarray, np.asarray)


class Block(NamedTuple):
    name: str
    """In `Priors`, `Observer`, the stored draws and the summaries."""
    transform: Transform
    families: tuple[str, ...]
    """Of the priors that it takes."""
    example: str
    symbol: str
    words: str
    """What a sentence calls it."""
    axis: str = ""
    """The dimension of its values, if it has several."""
    has_units: bool = False
    """Whether the user has it in the units of the feature. The model has it in units of the range."""

    def __reduce__(self) -> str:
        """A block is told by identity, so a cluster's worker must get its own and not a copy."""
        return self.name.upper()

    def size(self, n_responses: int) -> int:
        """The number of its coordinates in a task with this many responses."""
        if self.transform is SIMPLEX:
            return n_responses - 1
        return N_WAVES if self.axis else 1

    def unit(self, ranges: np.ndarray) -> float:
        """The user's value of the model's 1."""
        return float(ranges[0]) if self.has_units else 1.0

    def read(self, coordinates: np.ndarray) -> np.ndarray:
        values = self.transform.constrain(coordinates)
        return values if self.axis else values[..., 0]

    def write(self, values: Any) -> np.ndarray:
        values = np.asarray(values, float)
        return self.transform.unconstrain(values if self.axis else values[..., None])


PRIOR_BIAS = Block("prior_bias", SIMPLEX, ("dirichlet", "beta"), "dirichlet(1.5)", "π", "the prior bias", "hypothesis")
INVERSE_TEMPERATURE = Block(
    "inverse_temperature", POSITIVE, ("gamma", "lognormal"), "gamma(3, 3)", "β", "the inverse temperature"
)
ATTENTION = Block("attention", PROBABILITY, ("beta",), "beta(9, 1)", "κ", "attention")
MOTOR_NOISE = Block(
    "motor_noise",
    POSITIVE,
    ("lognormal", "gamma"),
    "lognormal(0.2, 0.8)",
    "motor noise SD",
    "the motor noise SD",
    has_units=True,
)
COMPARISON_BIAS = Block(
    "comparison_bias", REAL, ("normal",), "normal(0, 1)", "bias", "the bias towards the first", has_units=True
)
ENCODING_WEIGHTS = Block(
    "encoding_weights", REAL, ("normal",), "normal(0, 0.5)", "encoding weights", "the encoding", "wave"
)
BLOCKS = (PRIOR_BIAS, INVERSE_TEMPERATURE, ATTENTION, MOTOR_NOISE, COMPARISON_BIAS, ENCODING_WEIGHTS)
OF_A_CHOICE = (PRIOR_BIAS, INVERSE_TEMPERATURE, ATTENTION)


def blocks_of(kind: str, rule: str) -> tuple[Block, ...]:
    """The blocks of a task of this kind, in the order in which its response rule reads them."""
    if kind == ESTIMATION:
        return (MOTOR_NOISE, INVERSE_TEMPERATURE, ATTENTION) if rule == "softmax" else (MOTOR_NOISE, ATTENTION)
    return (COMPARISON_BIAS, ATTENTION) if kind == COMPARISON else OF_A_CHOICE


class Slot(NamedTuple):
    """A block's place in an observer's vector."""

    block: Block
    task: int | None
    """None for a block that all tasks share."""
    positions: np.ndarray
