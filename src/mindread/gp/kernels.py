"""The kernels. Each is a class with its value, its derivatives and the names of its hyperparameters.

A kernel works on a base, which `relate` makes once from the rows' inner products and no hyperparameter changes. To add
one, write its class, and list it in `KERNELS`, `value` and `slope`.
"""

import math
from typing import ClassVar

import numpy as np

from mindread.runtime.jit import jit


class Kernel:
    """Every kernel is multiplied by a signal variance. `hyperparameters` are its others, which are tuned as logs."""

    name: ClassVar[str]
    hyperparameters: ClassVar[tuple[str, ...]] = ()
    curved: ClassVar[bool] = True  # only a straight model has weights, and so maps

    @staticmethod
    def relate(products: np.ndarray, lengths: np.ndarray, training: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The base (n, m), and each row's kernel with itself, from inner products and both sides' squared lengths."""
        raise NotImplementedError

    @staticmethod
    def start(base: np.ndarray) -> list[float]:
        """Where tuning starts each hyperparameter, from the training rows' base."""
        return []


class Linear(Kernel):
    """k = x·x′"""

    name, curved = "linear", False

    @staticmethod
    def relate(products: np.ndarray, lengths: np.ndarray, training: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return products, lengths

    @staticmethod
    @jit
    def value(base: np.ndarray, signal: float, logs: np.ndarray, out: np.ndarray) -> None:
        for c in range(len(out)):
            out[c] = signal * base[c]


class Rbf(Kernel):
    """k = exp(−|x − x′|² / (2·length_scale²))"""

    name, hyperparameters = "rbf", ("length_scale",)

    @staticmethod
    def relate(products: np.ndarray, lengths: np.ndarray, training: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.maximum(lengths[:, None] + training - 2 * products, 0.0), np.ones(len(lengths))

    @staticmethod
    def start(base: np.ndarray) -> list[float]:
        """A length that reaches a tenth of the rows. Structure shows from too short a one, but not from too long."""
        apart = base[base > 1e-12 * base.max()]
        return [math.sqrt(np.partition(apart, len(apart) // 10)[len(apart) // 10] / 2) if len(apart) else 1.0]

    @staticmethod
    @jit
    def value(base: np.ndarray, signal: float, logs: np.ndarray, out: np.ndarray) -> None:
        rate = -0.5 * math.exp(-2 * logs[0])
        for c in range(len(out)):
            out[c] = signal * math.exp(max(rate * base[c], -100.0))  # the floor keeps subnormal numbers out of BLAS

    @staticmethod
    @jit
    def slope(base: np.ndarray, row: np.ndarray, logs: np.ndarray, which: int, out: np.ndarray) -> None:
        rate = math.exp(-2 * logs[0])
        for c in range(len(out)):
            out[c] = row[c] * rate * base[c]


KERNELS: tuple[type[Kernel], ...] = (Linear, Rbf)

# Compiled code cannot look into a class, so it finds a kernel by its place in `KERNELS`.
_linear_value, _rbf_value, _rbf_slope = Linear.value, Rbf.value, Rbf.slope


@jit
def value(kind: int, base: np.ndarray, signal: float, logs: np.ndarray, out: np.ndarray) -> None:
    """One row of a kernel, times `signal`. `logs` are of its own hyperparameters."""
    if kind == 0:
        _linear_value(base, signal, logs, out)
    elif kind == 1:
        _rbf_value(base, signal, logs, out)


@jit
def slope(kind: int, base: np.ndarray, row: np.ndarray, logs: np.ndarray, which: int, out: np.ndarray) -> None:
    """The derivative of that `row` by one of the `logs`."""
    if kind == 1:
        _rbf_slope(base, row, logs, which, out)
