"""Folds whose training rows say nothing about their test rows' labels."""

import copy
import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from mindread.runtime.errors import MindreadError
from mindread.validation.grouping import Grouping, first_rows, is_constant

LEAVE_ONE_OUT = "loo"


class Folds(NamedTuple):
    train: np.ndarray  # (fold, row) masks
    test: np.ndarray


def make_folds(
    y: np.ndarray, n_classes: int, layout: Grouping, cv: Any, repeats: int, rng: np.random.Generator
) -> Folds:
    """Split the rows by `cv`: a number of folds, "loo", a splitter or `Folds`. With no classes, `y` is a score."""
    if isinstance(cv, int):
        test = np.vstack([_deal(y, n_classes, layout, cv, rng) == np.arange(cv)[:, None] for _ in range(repeats)])
        train = ~test
    elif isinstance(cv, str):
        test = layout.groups == np.arange(layout.groups.max() + 1)[:, None]
        train = ~test
    else:
        train, test = _keep_groups_whole(cv if isinstance(cv, Folds) else _ask(cv, y, layout, rng), layout)
    return Folds(balance(train, y, n_classes, rng) if n_classes else train, test)


def balance(train: np.ndarray, y: np.ndarray, n_classes: int, rng: np.random.Generator) -> np.ndarray:
    """Drop training rows at random until every fold has the same class counts.

    Otherwise a fold has fewer of whatever it tests, and pooled predictions on noise are worse than chance. A fold that
    could keep a quarter more of every class, as when a small site is left out, keeps more in the same proportions.
    """
    members = [np.flatnonzero(y == label) for label in range(n_classes)]
    counts = np.column_stack([train[:, rows].sum(1) for rows in members])
    least = counts.min(0)
    if not least.all():
        return train
    multiples = (4 * counts // least).min(1, keepdims=True) / 4
    excess, kept = counts - (multiples * least).astype(int), train.copy()
    for rows, extra in zip(members, excess.T, strict=True):
        if extra.any():
            doomed = np.argsort(rng.random((len(train), len(rows))) - train[:, rows], axis=1)[:, : extra.max()]
            folds, places = np.nonzero(np.arange(extra.max()) < extra[:, None])
            kept[folds, rows[doomed[folds, places]]] = False
    return kept


def _deal(y: np.ndarray, n_classes: int, layout: Grouping, k: int, rng: np.random.Generator) -> np.ndarray:
    """Each row's fold. Groups are sorted by label and stratum, shuffled among equals, and dealt round like cards."""
    level = np.bincount(layout.groups, y) / np.bincount(layout.groups)
    if not n_classes or (level % 1).any():  # a score, or a mix of labels, is stratified by rank, k groups at a time
        level = np.floor(np.argsort(np.lexsort((rng.random(len(level)), level))) / k)
    order = np.lexsort((rng.random(len(level)), layout.strata[first_rows(layout.groups)], level))
    return (np.argsort(order) % k)[layout.groups]


def _ask(splitter: Any, y: np.ndarray, layout: Grouping, rng: np.random.Generator) -> Folds:
    splitter = copy.deepcopy(splitter)
    if getattr(splitter, "random_state", 0) is None:
        splitter.random_state = int(rng.integers(2**31))
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            splits = list(splitter.split(np.zeros((len(y), 1)), y, layout.groups))
    except ValueError as error:
        raise MindreadError(f"cv cannot split these rows: {' '.join(str(error).split())}") from error
    return read_splits(splits, len(y))


def read_splits(splits: Iterable[Any], n_rows: int) -> Folds:
    """From pairs of training and test rows, as positions from 0 or as masks."""
    splits = list(splits)
    train, test = np.zeros((2, len(splits), n_rows), bool)
    for fold, split in enumerate(splits):
        try:
            inside, outside = map(np.asarray, split)
            if not (inside.ndim == outside.ndim == 1 and min(inside.min(), outside.min()) >= 0):
                raise IndexError
            train[fold, inside], test[fold, outside] = True, True
        except (TypeError, ValueError, IndexError) as error:
            raise MindreadError(
                f"Split {fold + 1} of cv is not a pair of training rows and test rows, numbered from 0 to {n_rows - 1}."
            ) from error
    return Folds(train, test)


def _keep_groups_whole(folds: Folds, layout: Grouping) -> Folds:
    """Refuse a split of the user's own groups. A row that was only found to be a test row's twin leaves training."""
    stated = layout.groups if layout.stated is None else layout.stated
    for fold, (train, test) in enumerate(zip(*folds, strict=True)):
        if np.isin(stated[train], stated[test]).any():
            raise MindreadError(
                f"cv puts rows of one group on both sides of fold {fold + 1}, which would flatter the scores. "
                "Use splits that keep groups whole, or give cv a number of folds."
            )
    twins = [np.isin(layout.groups, layout.groups[test]) for test in folds.test]
    return Folds(folds.train & ~np.array(twins, bool).reshape(folds.train.shape), folds.test)


def most_folds(y: np.ndarray, n_classes: int, layout: Grouping) -> int:
    """The greatest number of folds that can each test every class."""
    if n_classes and is_constant(y, layout.groups).all():
        return int(np.bincount(y[first_rows(layout.groups)]).min())
    return int(layout.groups.max() + 1)
