"""Where each of an observer's parameters sits in one vector of unconstrained coordinates.

Features are measured from the middle of the bounds, in units of their range. The vector holds each distribution, then
each noise level, then each bias term, then any free encoding's weights, then each task:

- A distribution of K components is a (field, K) table, row by row. Its fields are the log of an unnormalised weight,
  D means, one log variance shared by the features, D log variances to add to it, and the D(D−1)/2 canonical partial
  correlations z, as logit((1 + z)/2). Wishart and LKJ priors are both independent in these coordinates.
- A noise level is a distribution of one component, with its mean at 0.
- A bias term has a weight for each of its columns and each response but the last, and then the log of any scale.
- A task has its blocks of `parameters`. A choice among R has R − 1 stick-breaking logits for π, then log β and logit κ.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from mindread.observer.parameters import ENCODING_WEIGHTS, OF_A_CHOICE, Block, Slot, blocks_of
from mindread.observer.perception import Perception
from mindread.observer.tasks import CHOICE
from mindread.runtime.jit import inner

MIXTURE = np.dtype([("start", np.int32), ("size", np.int32)])


@inner
def field_rows(n_features: int) -> tuple[int, int, int, int, int]:
    """The first rows of the means, the shared scale, the variances and the correlations, and the number of rows."""
    return (
        1,
        n_features + 1,
        n_features + 2,
        2 * n_features + 2,
        2 * n_features + 2 + n_features * (n_features - 1) // 2,
    )


class Fields(NamedTuple):
    """The positions of one mixture's coordinates, each with shape (row, component)."""

    weight: np.ndarray
    mean: np.ndarray
    scale: np.ndarray
    variance: np.ndarray
    correlation: np.ndarray


class Behaviour(NamedTuple):
    """The positions of the coordinates of one task of choice."""

    prior_bias: np.ndarray
    inverse_temperature: int
    attention: int


class BiasTerm(NamedTuple):
    """Columns of a trial that bias one task, as `responses.trial_bias` describes."""

    name: str
    task: int
    n_columns: int
    scale: str = ""
    """What its learned scale is called, if it has one."""


@dataclass(frozen=True)
class Layout:
    """The sizes that fix the vector. Mixtures are numbered with distributions first, then noise levels."""

    n_features: int
    components: tuple[int, ...]
    n_noise_levels: int
    responses: tuple[int, ...]
    kinds: tuple[str, ...] = ()
    """Of the tasks. By default they are choices."""
    perception: Perception = field(default_factory=Perception)
    circular: tuple[int, ...] = ()
    """The positions of the circular features."""
    biases: tuple[BiasTerm, ...] = ()

    @property
    def is_circular(self) -> tuple[bool, ...]:
        return tuple(at in self.circular for at in range(self.n_features))

    @cached_property
    def mixtures(self) -> np.ndarray:
        sizes = np.array(self.components + (1,) * self.n_noise_levels)
        starts = (np.cumsum(sizes) - sizes) * self._rows[-1]
        return np.array(list(zip(starts, sizes, strict=True)), MIXTURE)

    @cached_property
    def bias_positions(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each term, those of its weights (column, response), and of its one scale or none."""
        found, start = [], self.first_block
        for term in self.biases:
            weights = start + np.arange(term.n_columns * max(self.responses[term.task] - 1, 1))
            found.append((weights.reshape(term.n_columns, -1), weights[-1:] + 1 if term.scale else weights[:0]))
            start += weights.size + found[-1][1].size
        return found

    @property
    def of_biases(self) -> slice:
        """The positions of all the bias terms."""
        return slice(self.first_block, self.first_block + sum(it.size for each in self.bias_positions for it in each))

    @cached_property
    def slots(self) -> list[Slot]:
        owned: list[tuple[Block, int | None]] = [(ENCODING_WEIGHTS, None)] if self.perception.encoding == "free" else []
        for number, kind in enumerate(self.kinds or [CHOICE] * len(self.responses)):
            owned += [(block, number) for block in blocks_of(kind, self.perception.rule)]
        slots, start = [], self.of_biases.stop
        for block, task in owned:
            slots.append(Slot(block, task, start + np.arange(block.size(0 if task is None else self.responses[task]))))
            start += len(slots[-1].positions)
        return slots

    def start_of(self, task: int) -> int:
        return next(int(slot.positions[0]) for slot in self.slots if slot.task == task)

    @property
    def first_block(self) -> int:
        """Where the mixtures end."""
        return (sum(self.components) + self.n_noise_levels) * self._rows[-1]

    @cached_property
    def size(self) -> int:
        return self.of_biases.stop + sum(len(slot.positions) for slot in self.slots)

    def positions(self, block: Block, task: int | None) -> np.ndarray:
        return next(slot.positions for slot in self.slots if (slot.block, slot.task) == (block, task))

    def read(self, x: np.ndarray, block: Block, task: int | None) -> np.ndarray:
        """A block's values in vectors x (..., size), in the model's units."""
        return block.read(x[..., self.positions(block, task)])

    def write(self, x: np.ndarray, block: Block, task: int | None, values: Any) -> None:
        x[..., self.positions(block, task)] = block.write(values)

    def noise(self, level: int) -> int:
        """The number of the mixture that is this noise level."""
        return len(self.components) + level

    def fields(self, mixture: int) -> Fields:
        start, size = self.mixtures[mixture]
        return Fields(*np.split(start + np.arange(self._rows[-1] * size).reshape(-1, size), self._rows[:-1]))

    def behaviour(self, task: int) -> Behaviour:
        bias, (beta,), (kappa,) = (self.positions(block, task) for block in OF_A_CHOICE)
        return Behaviour(bias, beta, kappa)

    def read_mixture(self, x: np.ndarray, mixture: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Weights (..., K), means (..., K, D) and covariances (..., K, D, D) of vectors x (..., size)."""
        weight, mean, scale, variance, partial = (x[..., rows.T] for rows in self.fields(mixture))
        root = np.zeros((*mean.shape, self.n_features), x.dtype)
        left = np.exp((scale + variance) / 2)
        for at, (i, j) in enumerate(zip(*np.tril_indices(self.n_features, -1), strict=True)):
            root[..., i, j] = left[..., i] * np.tanh(partial[..., at] / 2)
            left[..., i] /= np.cosh(partial[..., at] / 2)
        root += left[..., None] * np.eye(self.n_features)
        return softmax(weight[..., 0], axis=-1), mean, root @ root.swapaxes(-1, -2)

    def write_mixture(self, x: np.ndarray, mixture: int, weights: Any, means: Any, covariances: np.ndarray) -> None:
        """The inverse of `read_mixture`."""
        fields, root = self.fields(mixture), np.linalg.cholesky(covariances)
        left = np.cumsum(root[..., ::-1] ** 2, axis=-1)[..., ::-1]
        i, j = np.tril_indices(self.n_features, -1)
        x[..., fields.weight[0]] = np.log(np.maximum(weights, np.finfo(np.float32).tiny))
        x[..., fields.mean.T] = means
        x[..., fields.scale] = 0
        x[..., fields.variance.T] = np.log(left[..., 0])
        x[..., fields.correlation.T] = 2 * np.arcsinh(root[..., i, j] / np.sqrt(left[..., i, j + 1]))

    def read_behaviour(self, x: np.ndarray, task: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """π (..., R), β (...) and κ (...) of vectors x (..., size)."""
        bias, beta, kappa = (self.read(x, block, task) for block in OF_A_CHOICE)
        return bias, beta, kappa

    def write_behaviour(self, x: np.ndarray, task: int, bias: np.ndarray, beta: Any, kappa: Any) -> None:
        """The inverse of `read_behaviour`."""
        for block, values in zip(OF_A_CHOICE, (bias, beta, kappa), strict=True):
            self.write(x, block, task, values)

    @property
    def _rows(self) -> tuple[int, ...]:
        return field_rows.py_func(self.n_features)
