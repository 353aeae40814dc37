"""Sources of features, and the stack of kernels that they make in one fold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mindread.decoding.steps import FoldModality, Step
from mindread.gp.kernels import Kernel
from mindread.gp.stack import Stack, feature_stack, matrix_stack
from mindread.runtime.errors import MindreadError
from mindread.runtime.jit import jit

MAX_KERNEL_ROWS = 20_000  # a kernel then takes 3 GiB, and a study of images about six of its size


@dataclass(frozen=True)
class Gram:
    """Data for `cross_validate`, as the inner products of their rows. Use it if the features are too many to hold.

    Parameters
    ----------
    matrix : ndarray of shape (row, row)
        `X @ X.T`, in float64. You may first subtract any one reference row from all of `X`. Someone who lacks this
        modality has NaN in their row and column.
    """

    matrix: np.ndarray


class Training(NamedTuple):
    """What a `Learned` kernel may know of a fold."""

    rows: np.ndarray
    targets: np.ndarray  # (row, output)
    basis: np.ndarray  # (row, q): the mean and the confounds


@dataclass(frozen=True)
class Learned(Gram):
    """Inner products that each fold makes anew. `matrix` is a plain form of them, which shows who is like whom."""

    def learn(self, training: Training) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The inner products of all rows, and whatever was learned to make them."""
        raise NotImplementedError


Modality = Gram | np.ndarray


class FoldKernels(NamedTuple):
    train: Stack
    test: Stack
    learned: list[dict[str, np.ndarray]]  # by the steps, for each modality
    doubts: dict[int, np.ndarray]  # what missing values hide of the test rows' diagonals, by straight kernel


def missing_cells(modality: Modality) -> np.ndarray:
    """(row, feature), or (row, 1) for a `Gram`, which lacks whole rows."""
    return np.isnan(modality.matrix.diagonal()[:, None] if isinstance(modality, Gram) else modality)


def as_gram(modality: Modality) -> Gram:
    return modality if isinstance(modality, Gram) else Gram((shifted := modality - modality[0]) @ shifted.T)


def check_kernel_size(n_rows: int) -> None:
    if n_rows > MAX_KERNEL_ROWS:
        raise MindreadError(
            f"There are {n_rows:,} rows, past the limit of {MAX_KERNEL_ROWS:,} for a kernel. "
            "Use fewer rows, or the linear kernel on a table of fewer features."
        )


def prepare(
    modality: Modality,
    steps: Sequence[Step],
    rows: np.ndarray,
    m: int,
    basis: np.ndarray,
    targets: Sequence[np.ndarray] = (),
) -> FoldModality:
    """Take `rows`, of which the first `m` are for training and have `targets`, through the steps."""
    if isinstance(modality, Learned):
        matrix, learned = modality.learn(Training(rows[:m], np.transpose(targets), basis[:m]))
        block = FoldModality(_gather(matrix, rows, rows[:m]), matrix[rows, rows], m, basis, learned=learned)
    elif isinstance(modality, Gram):
        block = FoldModality(_gather(modality.matrix, rows, rows[:m]), modality.matrix[rows, rows], m, basis)
    else:
        block = FoldModality(_shifted(modality, rows), None, m, basis)
    for step in steps:
        step.apply(block)
    return block


def fold_kernels(blocks: Sequence[FoldModality], kernels: Sequence[type[Kernel]], on_weights: bool) -> FoldKernels:
    """Relate the training rows and the others to the training rows: `on_weights` by features, or else by matrices."""
    m, learned = blocks[0].m, [block.learned for block in blocks]
    doubts = {j: b.doubt[m:] for j, b in enumerate(blocks) if b.doubt is not None and not kernels[j].curved}
    widths = [block.values.shape[1] for block in blocks]
    if on_weights and sum(widths) + 1 < m:
        features, owners = np.hstack([block.values for block in blocks]), np.arange(len(blocks)).repeat(widths)
        return FoldKernels(feature_stack(features[:m], owners), feature_stack(features[m:], owners), learned, doubts)

    related = []
    for block, kernel in zip(blocks, kernels, strict=True):
        products, lengths = block.values, block.lengths
        if lengths is None:
            features, products = products, np.empty((len(products), m))
            np.matmul(features[:m], features[:m].T, out=products[:m])  # being symmetric, this takes half the time
            np.matmul(features[m:], features[:m].T, out=products[m:])
            lengths = np.concatenate([products.diagonal(), np.vecdot(features[m:], features[m:])])
        if block.doubt is not None and kernel.curved:  # a row with holes must not look nearer to everyone
            lengths = lengths + block.doubt
            np.fill_diagonal(products, lengths)
        related.append(kernel.relate(products, lengths, lengths[:m]))
    bases, diagonals = zip(*related, strict=True)
    inside, outside = (
        matrix_stack(_stacked(bases, rows), _stacked(diagonals, rows), kernels) for rows in (np.s_[:m], np.s_[m:])
    )
    return FoldKernels(inside, outside, learned, doubts)


def _stacked(arrays: Sequence[np.ndarray], rows: slice) -> np.ndarray:
    """These rows of each. Those of a lone array are not copied."""
    return arrays[0][None, rows] if len(arrays) == 1 else np.array([each[rows] for each in arrays])


def distances_between(modality: Modality, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The squared distance of each row of `a` from its partner in `b`."""
    if isinstance(modality, Gram):
        return modality.matrix[a, a] + modality.matrix[b, b] - 2 * modality.matrix[a, b]
    return np.array([np.nansum(np.square(modality[i] - modality[j])) for i, j in zip(a, b, strict=True)])


def _gather(matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    part = np.empty((len(rows), len(columns)))  # NumPy asks for huge pages, which Numba does not
    _gather_into(part, matrix, rows, columns)
    return part


@jit
def _gather_into(part: np.ndarray, matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
    for a, i in enumerate(rows):
        for b, j in enumerate(columns):
            part[a, b] = matrix[i, j]


@jit
def _shifted(table: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """These rows, less the first values. A large mean then costs no precision, and a constant column is zero."""
    part, origin = np.empty((len(rows), table.shape[1])), np.empty(table.shape[1])
    for c in range(len(origin)):
        first = 0
        while first + 1 < len(rows) and np.isnan(table[rows[first], c]):
            first += 1
        origin[c] = table[rows[first], c]
    for a, i in enumerate(rows):
        for c in range(len(origin)):
            part[a, c] = table[i, c] - origin[c]
    return part
