"""Finding rows that are far more alike than any others, as one person's scans are.

Sort a row's distances to the others, d₁ ≤ d₂ ≤ …. Among unrelated rows the gaps k·log(dₖ₊₁/dₖ) are exponential, with a
mean that depends only on the local dimension (Levina and Bickel 2004). A person with k + 1 scans shows as a kth gap
far above those after it. Each row is judged by its own neighbourhood, so a crowd of small lesions is not a person.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.special import bdtrc

_FEWEST_ROWS, _FEWEST_DIMENSIONS = 12, 8
_MOST_SCANS, _WINDOW = 30, 20  # of one person, and the later gaps that a gap is compared with
_COMMON_PATTERNS = 10
_FLOOR = 2e-3  # of the usual squared distance; rows closer than this are all equally close
_WIDEST, _WIDEST_ALONE = 0.9, 0.3  # a person's squared distances, as a share of that to the next row
_SUSPECT, _SURE, _SURE_ALONE = np.array([0.02, 0.1]), 1e-5, 1e-3  # chances: of a gap, of so many, and of one alone
_DISCOVERY_RATE = 0.2  # keeping two strangers together costs little, and parting a person's rows costs much
_CELLS_AT_ONCE = 4_000_000


def find_twins(products: np.ndarray, known: Sequence[np.ndarray] = (), rounding: float = 0.0) -> np.ndarray:
    """A code for each row, shared by those that seem to be one person's.

    `products` are the rows' inner products, and `rounding` is the variance of their rounding errors, summed over a row.
    `known` are codes, such as classes or sites, whose rows are expected to be alike.
    """
    n = len(products)
    if n < _FEWEST_ROWS:
        return np.arange(n)
    most = min(_MOST_SCANS, n // 5 + 1)
    window = min(_WINDOW, n // 2 - most + 2)
    nearest, squares = _neighbours(products, most + window, rounding)
    chances = _chances(squares, most - 1, window)
    for codes in known:
        _excuse(chances, nearest, codes)
    counts, chance = chances.argmin(axis=1) + 1, chances.min(axis=1)
    width = squares[np.arange(n), counts - 1] / squares[np.arange(n), counts]
    named = np.arange(nearest.shape[1]) < counts[:, None]
    links = csr_array((np.ones(counts.sum()), (np.nonzero(named)[0], nearest[named])), shape=(n, n))
    mutual = links * links.T

    # A clique's rows name each other and nobody else. Neighbours in a time series never do.
    cliques = connected_components(mutual)[1]
    open_ended = (counts != np.bincount(cliques)[cliques] - 1) | (mutual.sum(axis=1) < counts)
    worst = _largest(cliques, np.where(open_ended, 1.0, chance))
    suspects = (worst < _SUSPECT[:, None]).sum(axis=1)
    if bdtrc(suspects - 1, n // 2, _SUSPECT).min() < _SURE:  # repeats are common here, so look for all of them
        ordered = np.sort(chance)
        chosen = chance <= ordered[ordered <= _DISCOVERY_RATE * np.arange(1, n + 1) / n].max(initial=0)
    else:
        chosen = ((worst < _SURE_ALONE / n) & (_largest(cliques, width) < _WIDEST_ALONE))[cliques]
    people = connected_components(mutual * chosen[:, None] > 0, directed=False)[1]
    # In few dimensions the links can chain through a crowd. Only the cliques in such a chain are believed.
    chained = np.bincount(people)[people] > most
    own = np.where(worst[cliques] < 1, n + cliques, 2 * n + np.arange(n))
    return np.unique(np.where(chained, own, people), return_inverse=True)[1]


def _neighbours(products: np.ndarray, count: int, rounding: float) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest others in order, and the squared distances to them, as a share of the usual one.

    What marks a person is their own detail. So the few patterns that everyone varies along, such as size, are damped,
    and so is each row's length, which would make an average person near to everybody.
    """
    n, means = len(products), products.mean(axis=0)
    means -= means.mean() / 2
    patterns, excess, dimensions = _common_patterns(products)
    lengths = np.maximum(products.diagonal() - 2 * means - patterns**2 @ excess, 0) + rounding
    if not lengths.max() > 0:
        return np.zeros((n, count), int), np.ones((n, count))
    scales = lengths + 1e-9 * lengths.mean() if dimensions >= _FEWEST_DIMENSIONS else np.full(n, lengths.mean())
    lengths, scales = lengths / scales, scales**-0.5
    nearest, squares = np.empty((n, count), int), np.empty((n, count))
    size = max(_CELLS_AT_ONCE // n, 1)
    for start in range(0, n, size):
        rows = slice(start, start + size)
        damped = products[rows] - means[rows, None] - means - (patterns[rows] * excess) @ patterns.T
        block = (lengths[rows, None] + lengths) / 2 - damped * scales[rows, None] * scales
        np.fill_diagonal(block[:, start:], np.inf)
        near = np.argpartition(block, count - 1, axis=1)[:, :count]
        nearest[rows] = np.take_along_axis(near, np.take_along_axis(block, near, 1).argsort(axis=1), 1)
        squares[rows] = np.take_along_axis(block, nearest[rows], 1)
    return nearest, np.maximum(squares, 0) + _FLOOR


def _common_patterns(products: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """The first principal components (row, pattern), their variance above the next one's, and a floor on the rank."""
    n = len(products)
    span = np.random.default_rng(0).normal(size=(n, min(4 * _COMMON_PATTERNS, n - 1)))
    for _ in range(3):
        span = products @ (span - span.mean(axis=0))
        span = np.linalg.qr(span - span.mean(axis=0))[0]
    span -= span.mean(axis=0)
    variances, axes = np.linalg.eigh(span.T @ products @ span)
    variances, axes = variances[::-1], axes[:, ::-1]
    rank = int(np.count_nonzero(variances > 1e-9 * variances[0]))
    count = min(n // 8, rank // 4)
    return span @ axes[:, :count], variances[:count] - variances[count], rank


def _chances(squares: np.ndarray, most: int, window: int) -> np.ndarray:
    """(row, k): how often the gap after k neighbours would be so large, against the `window` of gaps after it."""
    steps = np.diff(np.log(squares), axis=1)
    gaps = steps * np.arange(1, steps.shape[1] + 1)
    totals = np.cumsum(gaps, axis=1)
    later = totals[:, window : window + most] - totals[:, :most] + 1e-12
    return np.where(steps[:, :most] > -np.log(_WIDEST), (1 + gaps[:, :most] / later) ** -window, 1.0)


def _excuse(chances: np.ndarray, nearest: np.ndarray, codes: np.ndarray) -> None:
    """A gap around all the rows of one class or site needs no other cause."""
    others = np.bincount(codes)[codes] - 1
    fellows = np.cumsum(codes[nearest] == codes[:, None], axis=1)[:, : chances.shape[1]]
    chances[(fellows == others[:, None]) & (fellows == np.arange(1, chances.shape[1] + 1))] = 1.0


def _largest(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    largest = np.zeros(codes.max() + 1)
    np.maximum.at(largest, codes, values)
    return largest
