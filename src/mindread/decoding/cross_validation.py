"""`cross_validate`: how well a Gaussian process predicts people whom it has not seen."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mindread.decoding import inputs
from mindread.decoding.conclusions import Sites, conclude
from mindread.decoding.confounds import Confounds
from mindread.decoding.covariates import Covariates
from mindread.decoding.expectation import among_like_confounds
from mindread.decoding.fold_loop import Procedure
from mindread.decoding.likeness import keep_alike_together
from mindread.decoding.modalities import missing_cells
from mindread.decoding.procedures import OWN, make_procedures
from mindread.decoding.steps import steps_for
from mindread.decoding.study import Study
from mindread.decoding.work import Plan, permute, validate
from mindread.files.codes import Codes, Missing
from mindread.runtime.errors import MindreadError, check_count
from mindread.runtime.parallel import generator
from mindread.validation.folds import LEAVE_ONE_OUT, Folds, make_folds, most_folds, read_splits
from mindread.validation.grouping import Grouping, independent_shares
from mindread.validation.permutations import Exchanges

MAX_PERMUTATIONS, MAX_REPEATS, MAX_FOLDS_TIMES_ROWS = 1_000_000, 1000, 100_000_000


def cross_validate(
    X: Any,
    y: Any,
    *,
    positive: Any = None,
    regression: bool = False,
    kernel: str = "linear",
    standardise: bool = False,
    cv: Any = 10,
    repeats: int | None = None,
    groups: Any = None,
    strata: Any = None,
    blocks: Any = None,
    confounds: Any = None,
    categorical: Sequence[str] | None = None,
    missing: "Missing | bool" = None,
    recalibrate: bool = True,
    permutations: int = 0,
    seed: int = 0,
    n_jobs: int | None = None,
) -> Study:
    """Predict each row from the others, learning everything inside the training fold, and score the predictions.

    X: a (row, feature) table, a `Gram`, or a dict of these by name, one for each modality. NaN is a missing value.
    y: each row's class or, with `regression`, its score.
    positive: which of two classes `probability` and sensitivity refer to; by default the later in order.
    kernel: "linear", "rbf", or "precomputed" if X holds inner products.
    standardise: scale each column of a table to unit variance.
    cv: a number of stratified folds, "loo" to leave out one row (or one group) at a time, a scikit-learn splitter,
        or a list of (train, test) rows.
    repeats: how often a number of folds is drawn; by default 5, falling to 2 from 500 rows.
    groups: rows that are never split between training and test, such as one person's, run's or site's. Rows that are
        far more alike than any others stay together too.
    strata: labels are permuted only within these, and each gets its own scores.
    blocks: rows of one label that are permuted as a whole. In groups that are plainly time series, they are found.
    confounds: a table of what to take out of X, and to set X against. `categorical` names its columns of codes.
    missing: codes for a missing value, such as [-999]. Any other such code is refused, unless this is False.
    recalibrate: sharpen a linear classifier's probabilities where features are many, from its training rows.
    permutations: how many times to repeat it all on permuted labels, for p-values.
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
    plan = Plan(procedures, truth, layout, cv, repeats, folds, seed, exchanges)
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
