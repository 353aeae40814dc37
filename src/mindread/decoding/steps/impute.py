"""Filling in missing cells, and the rows that lack a whole modality."""

import numpy as np

from mindread.decoding.steps.base import FoldModality, Step

_RIDGE = 1e-4  # for a site in which nobody has the value, which is then given the mean of the others


class Impute(Step):
    """A missing value becomes what the training rows with like confounds have. Once those are removed it is zero, so it
    pulls a prediction neither way. `block.doubt` keeps the squared length that it would have had.
    """

    words, needs_features = "filling of missing values", True

    def apply(self, block: FoldModality) -> None:
        if block.lengths is None:
            block.doubt = _fill_table(block.values, block.basis, block.m)
        else:
            block.doubt = _fill_products(block.values, block.lengths, block.basis)


def filled(table: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """A copy of a table as the model of all its rows sees it."""
    table = table.copy()
    _fill_table(table, basis, len(table))
    return table


def stand_ins(basis: np.ndarray, present: np.ndarray) -> np.ndarray:
    """(q, m), such that `basis` @ this gives each row's stand-in as a combination of the training rows `present`."""
    own = basis[: len(present)] * present[:, None]
    mean = present / max(present.sum(), 1)
    slopes = np.linalg.solve(own.T @ own + _RIDGE * np.eye(own.shape[1]), own.T - np.outer(own.sum(axis=0), mean))
    return slopes + np.outer(basis[: len(present)].sum(axis=0), mean)


def _fill_table(table: np.ndarray, basis: np.ndarray, m: int) -> np.ndarray | None:
    columns = np.flatnonzero(np.isnan(table).any(axis=0))
    if not len(columns):
        return None
    part, q = table[:, columns], basis.shape[1]
    holes = np.isnan(part)
    counts = np.maximum((~holes[:m]).sum(axis=0), 1)
    means = np.nansum(part[:m], axis=0) / counts
    centred = np.where(holes, 0, part - means)[:m]
    # One regression for each column, on the rows that have it.
    normal = ~holes[:m].T @ (basis[:m, :, None] * basis[:m, None]).reshape(m, -1)
    slopes = np.linalg.solve(normal.reshape(-1, q, q) + _RIDGE * np.eye(q), (centred.T @ basis[:m])[..., None])
    fitted = basis @ slopes[..., 0].T
    table[:, columns] = np.where(holes, means + fitted, part)
    return holes @ (np.square(np.where(holes[:m], 0, centred - fitted[:m])).sum(axis=0) / counts)


def _fill_products(products: np.ndarray, lengths: np.ndarray, basis: np.ndarray) -> np.ndarray | None:
    absent, m = np.isnan(lengths), products.shape[1]
    if not absent.any():
        return None
    present, mix = ~absent[:m], stand_ins(basis, ~absent[:m])
    products[absent], products[:, ~present] = 0, 0
    with_terms = products @ mix.T
    between_terms = mix @ with_terms[:m]
    products[absent] = basis[absent] @ with_terms[:m].T
    with_terms[absent] = basis[absent] @ between_terms
    products[:, ~present] = with_terms @ basis[:m][~present].T
    expected = ((basis @ between_terms) * basis).sum(axis=1)
    lengths[absent] = expected[absent]
    residuals = lengths - 2 * (with_terms * basis).sum(axis=1) + expected
    return absent * residuals[:m][present].sum() / max(present.sum(), 1)
