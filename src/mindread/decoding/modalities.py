"""Sources of features, and the stack of kernels that they make in one fold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from mindread.gp.kernels import Stack, feature_stack, features_are_few, matrix_stack
from mindread.gp.projection import project_features, project_gram
from mindread.runtime.errors import MindreadError

MAX_KERNEL_ROWS = 20_000
_FEW_FEATURES = 16


@dataclass(frozen=True)
class Gram:
    """A modality given by its rows' inner products X·Xᵀ, in float64. X may be less any one reference row."""

    matrix: np.ndarray


Modality = Gram | np.ndarray


class FoldKernels(NamedTuple):
    train: Stack
    test: Stack
    scales: dict[int, np.ndarray]  # what each table's columns were divided by


def uses_features(modalities: Sequence[Modality], n_rows: int) -> bool:
    """Whether the fit is on the weights, so that no m×m matrix is needed."""
    tables = [modality for modality in modalities if not isinstance(modality, Gram)]
    return len(tables) == len(modalities) and features_are_few(sum(t.shape[1] for t in tables), n_rows)


def as_gram(modality: Modality) -> Gram:
    return modality if isinstance(modality, Gram) else Gram((shifted := modality - modality[0]) @ shifted.T)


def check_kernel_size(n_rows: int) -> None:
    if n_rows > MAX_KERNEL_ROWS:
        raise MindreadError(
            f"There are {n_rows:,} rows, past the limit of {MAX_KERNEL_ROWS:,} for a kernel. "
            "Use fewer rows, or the linear kernel on a table of fewer features."
        )


def fold_kernels(
    modalities: Sequence[Modality], basis: np.ndarray, train: np.ndarray, test: np.ndarray, standardise: bool, form: str
) -> FoldKernels:
    """Standardise, centre and remove confounds by the training rows alone, and relate both sets of rows to those.

    `form` is "weights" for linear kernels on few features, and otherwise the kernel's name.
    """
    m, rows, radial = len(train), np.concatenate([train, test]), form == "rbf"
    tables, scales = {}, {}
    for j, modality in enumerate(modalities):
        if not isinstance(modality, Gram):
            tables[j], scales[j] = project_features(modality, basis, rows, m, standardise)
    if form == "weights" and sum(map(len, scales.values())) + 1 < m:
        features = np.hstack(list(tables.values()))
        owners = np.repeat(list(scales), list(map(len, scales.values())))
        return FoldKernels(feature_stack(features[:m], owners), feature_stack(features[m:], owners), scales)

    matrices, diagonals = np.empty((len(modalities), len(rows), m)), np.empty((len(modalities), len(rows)))
    for j, modality in enumerate(modalities):
        if not isinstance(modality, Gram):
            matrices[j], diagonals[j] = relate(tables[j], tables[j][:m], radial)
            continue
        project_gram(modality.matrix, basis, train, rows, matrices[j], diagonals[j])
        if radial:
            matrices[j], diagonals[j] = _distances(matrices[j], diagonals[j], diagonals[j, :m]), 1.0
    inside, outside = (
        matrix_stack(np.ascontiguousarray(matrices[:, part]), np.ascontiguousarray(diagonals[:, part]), radial)
        for part in (slice(m), slice(m, None))
    )
    return FoldKernels(inside, outside, scales)


def relate(rows: np.ndarray, training: np.ndarray, radial: bool) -> tuple[np.ndarray, np.ndarray]:
    """One kernel's matrix and diagonal for a `Stack`, from centred features."""
    if radial and rows.shape[1] <= _FEW_FEATURES:
        return cdist(rows, training, "sqeuclidean"), np.ones(len(rows))
    products, lengths = rows @ training.T, np.einsum("ij,ij->i", rows, rows)
    if radial:
        return _distances(products, lengths, np.einsum("ij,ij->i", training, training)), np.ones(len(rows))
    return products, lengths


def distances_between(modality: Modality, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The squared distance of each row of `a` from its partner in `b`."""
    if isinstance(modality, Gram):
        return modality.matrix[a, a] + modality.matrix[b, b] - 2 * modality.matrix[a, b]
    return np.array([np.square(modality[i] - modality[j]).sum() for i, j in zip(a, b, strict=True)])


def _distances(products: np.ndarray, lengths: np.ndarray, training_lengths: np.ndarray) -> np.ndarray:
    return np.maximum(lengths[:, None] + training_lengths - 2 * products, 0.0)
