"""`cross_validate`: how well a Gaussian process predicts people whom it has not seen."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mindread.decoding import inputs
from mindread.decoding.arguments import Folding, Matrix, Vector
from mindread.decoding.conclusions import Sites, conclude
from mindread.decoding.confounds import Confounds
from mindread.decoding.covariates import Covariates
from mindread.decoding.expectation import among_like_confounds
from mindread.decoding.fold_loop import Procedure
from mindread.decoding.likeness import keep_alike_together
from mindread.decoding.modalities import Gram, missing_cells
from mindread.decoding.procedures import OWN, make_procedures
from mindread.decoding.spectral_folds import SpectralFolds
from mindread.decoding.steps import steps_for
from mindread.decoding.study import Study
from mindread.decoding.work import Plan, permute, validate
from mindread.files.codes import Codes, Missing
from mindread.runtime.docstrings import explained
from mindread.runtime.errors import MindreadError, check_count
from mindread.runtime.parallel import generator
from mindread.validation.folds import LEAVE_ONE_OUT, Folds, make_folds, most_folds, read_splits
from mindread.validation.grouping import Grouping, independent_shares
from mindread.validation.permutations import Exchanges

MAX_PERMUTATIONS, MAX_REPEATS, MAX_FOLDS_TIMES_ROWS = 1_000_000, 1000, 100_000_000


@explained
def cross_validate(
    X: Matrix | Gram | Mapping[str, Matrix | Gram],
    y: Vector,
    *,
    positive: str | float | None = None,
    regression: bool = False,
    kernel: str = "linear",
    standardise: bool = False,
    cv: Folding = 10,
    repeats: int | None = None,
    groups: Vector | None = None,
    strata: Vector | None = None,
    blocks: Vector | None = None,
    confounds: Matrix | Vector | Mapping[str, Vector] | None = None,
    categorical: Sequence[str] | None = None,
    missing: Missing | bool = None,
    recalibrate: bool = True,
    permutations: int = 0,
    seed: int = 0,
    n_jobs: int | None = None,
) -> Study:
    """Find how well the rows of an array predict a class or a score, in people whom the model has not seen.

    This is the analysis of `classify` and `regress`, for data that you already hold as arrays. Everything is learned
    inside the training folds. Rows are matched by position, so pandas objects whose indexes disagree are refused.

    Parameters
    ----------
    X : array of shape (row, feature), Gram, or a dict of them
        What to predict from. A dict has one entry for each modality (kind of data), by name. NaN, NaT and masked cells
        are missing values.
    y : array of shape (row,)
        Each row's class or, with `regression`, its score. Drop the rows that have none.
    positive : str or number, optional
        Which of two classes the probability and the sensitivity refer to. The default is the later one in sorted order.
    regression : bool, default False
        Whether `y` is a score.
    kernel : {"linear", "rbf", "precomputed"}, default "linear"
        As in `classify`. "precomputed" treats each `X` as a `Gram`.
    standardise : bool, default False
        Scale each column to unit variance inside each fold. Use it when the columns have different units.
    cv : int, "loo", splitter or list of (train, test), default 10
        The number of folds, or "loo" to leave out one row or group at a time. Folds keep the classes in proportion, and
        there are fewer if a class is too small. You can also give a scikit-learn splitter, or your own lists of rows.
    repeats
        As in `classify`.
    groups : array of shape (row,), optional
        Each row's person, pair, run or site. Rows with the same value are never split between training and test. Rows
        that are far more alike than any others stay together too.
    strata : array of shape (row,), optional
        Each row's site, say. Each value gets its own scores, and labels are shuffled only within one.
    blocks : array of shape (row,), optional
        Each row's block. A block has one label, and is shuffled as a whole. In groups that are plainly time series,
        blocks are found by themselves.
    confounds : DataFrame, array or dict of arrays, optional
        A table of what may explain the result by itself, such as age and site. Each fold removes their effect from `X`.
        The result says how well they predict alone, and what `X` adds to them.
    categorical : list of str, optional
        As in `classify`.
    missing : number, str, list, dict or False, optional
        As in `read_trials`. False takes every number as real.
    recalibrate : bool, default True
        With many features, a linear classifier's probabilities are too timid. This corrects them from the training
        rows. False gives the model's own probabilities.
    permutations, seed, n_jobs
        As in `classify`.

    Returns
    -------
    Study
        Each row's prediction, and the scores with their intervals. Print it for a summary.

    Examples
    --------
    >>> import mindread as mr
    >>> import numpy as np
    >>> group = np.repeat(["control", "patient"], 30)
    >>> X = np.random.default_rng(0).normal(size=(60, 20)) + (group == "patient")[:, None]
    >>> study = mr.cross_validate(X, group, positive="patient", permutations=19)
    >>> study.scores["auc"] > 0.9, study.p_values["auc"]
    (True, 0.05)
    """
    form = inputs.read_kernel(kernel)
    permutations = check_count("permutations", permutations, 0, MAX_PERMUTATIONS)
    seed = check_count("seed", seed, 0, 2**64)
    index = inputs.check_indexes(
        {"y": y, "X": X, "groups": groups, "strata": strata, "blocks": blocks, "confounds": confounds}
    )
    codes = None if missing is False else Codes.of(missing)
    truth, classes = (inputs.read_targets(y, codes), []) if regression else inputs.read_labels(y, positive, codes)
    modalities = inputs.read_modalities(X, len(truth), kernel == "precomputed", codes)
    table = inputs.read_confounds(confounds, len(truth), codes)
    coding = Confounds.learn(table, categorical)
    design = coding.design(table, len(truth))
    layout = inputs.read_layout(truth, groups, blocks, strata)
    known = [layout.strata, *coding.categories(design), *([truth] if classes else [])]
    layout, n_alike = keep_alike_together(layout, truth, list(modalities.values()), known, form.curved)
    if blocks is None and (groups is not None or (strata is None and confounds is None)):
        layout = inputs.heed_time_series(layout, truth, modalities.values())
    if regression:
        layout = inputs.heed_drift(layout, truth, modalities.values())
    exchanges = Exchanges.of(truth, layout)
    if permutations and not exchanges.possible:
        raise MindreadError(
            "Each stratum has one label, so none can be permuted. The label cannot be told from strata."
        )
    cv, repeats = _settle_folds(truth, len(classes), layout, cv, repeats)
    folds = make_folds(truth, len(classes), layout, cv, repeats, generator(seed, "folds"))
    _check_folds(folds, truth, classes)

    cases, incomplete = layout.cases(truth), any(missing_cells(modality).any() for modality in modalities.values())
    steps, shares = steps_for(bool(standardise), incomplete), independent_shares(cases, truth)
    plain = Procedure((), Covariates(), coding, design, len(classes), form, steps, cases, shares, recalibrate)
    procedures = make_procedures(plain, modalities, int(folds.train.sum(1).min()))
    if permutations:
        exchanges = among_like_confounds(exchanges, len(classes), coding, design, procedures[OWN].covariates.holes)
    plan = Plan(
        procedures, truth, layout, cv, repeats, folds, seed, exchanges, SpectralFolds.of(procedures[OWN], folds)
    )
    validated, permuted = validate(plan, n_jobs), permute(plan, permutations, n_jobs)

    sites = groups if strata is None else strata
    return conclude(
        plan,
        validated,
        permuted,
        modalities,
        classes=classes,
        index=pd.RangeIndex(len(truth)) if index is None else index,
        sites=None if sites is None else Sites(*inputs.read_codes("sites", sites, len(truth)), strata is not None),
        n_alike=n_alike,
    )


def _settle_folds(y: np.ndarray, n_classes: int, layout: Grouping, cv: Any, repeats: int | None) -> tuple[Any, int]:
    """A number of folds comes down to what the rows allow. With one group a fold, repeats would be all alike."""
    n_groups = int(layout.groups.max() + 1)
    if n_groups < 2:
        raise MindreadError("All rows are in one group, so none can be left out. Give at least two groups.")
    if isinstance(cv, str) and cv != LEAVE_ONE_OUT:
        raise MindreadError(f'cv is "{cv}". Give a number of folds, "loo" or a scikit-learn splitter.')
    if isinstance(cv, type):
        raise MindreadError(f"cv is the class {cv.__name__}. Give a splitter made from it, as in cv={cv.__name__}(5).")
    if isinstance(cv, Iterable) and not isinstance(cv, str):
        cv = read_splits(cv, len(y))
    if isinstance(cv, str | Folds) or hasattr(cv, "split"):
        if repeats not in (None, 1):
            raise MindreadError("repeats applies to a number of folds. Leave it out, or give cv a number.")
        repeats, n_folds = 1, n_groups if isinstance(cv, str) else 1
    else:
        cv = max(min(check_count("cv", cv, 2, MAX_FOLDS_TIMES_ROWS), most_folds(y, n_classes, layout)), 2)
        usual = min(max(math.ceil(1000 / len(y)), 2), 5)
        repeats = check_count("repeats", usual if repeats is None else repeats, 1, MAX_REPEATS)
        cv, repeats, n_folds = (LEAVE_ONE_OUT, 1, cv) if cv == n_groups else (cv, repeats, cv * repeats)
    if n_folds * len(y) > MAX_FOLDS_TIMES_ROWS:
        raise MindreadError(f"{n_folds:,} folds of {len(y):,} rows are past the limit. Use fewer folds.")
    return cv, repeats


def _check_folds(folds: Folds, y: np.ndarray, classes: list[Any]) -> None:
    for index, label in enumerate(classes):
        if not folds.train[:, y == index].any(1).all():
            raise MindreadError(
                f'A fold has no training row of "{label}". Each class needs rows in at least two groups or folds.'
            )
    if not folds.test.any() or folds.train.sum(1).min() < 2:
        raise MindreadError("There are too few rows to cross-validate. Give more rows, or use other folds.")
