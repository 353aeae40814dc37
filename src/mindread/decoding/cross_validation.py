"""`cross_validate`: how well a Gaussian process predicts people whom it has not seen."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mindread.decoding import inputs
from mindread.decoding.confounds import Confounds
from mindread.decoding.fits import Duals, Fits
from mindread.decoding.fold_loop import Procedure, held_out
from mindread.decoding.likeness import keep_alike_together
from mindread.decoding.modalities import Modality, as_gram, check_kernel_size, uses_features
from mindread.decoding.scheme import describe
from mindread.decoding.steps import steps_for
from mindread.decoding.study import Study
from mindread.decoding.work import Plan, Validated, permute, validate
from mindread.files.codes import Codes, Missing
from mindread.gp.kernels import Linear
from mindread.runtime.errors import MindreadError, check_count
from mindread.runtime.parallel import Arrays, generator
from mindread.validation.folds import LEAVE_ONE_OUT, Folds, make_folds, most_folds, read_splits
from mindread.validation.intervals import CROSS_VALIDATED, intervals
from mindread.validation.layout import Layout, independent_shares, is_constant
from mindread.validation.permutations import Exchanges
from mindread.validation.scores import HeldOut, score

MAX_PERMUTATIONS, MAX_REPEATS, MAX_FOLDS_TIMES_ROWS = 1_000_000, 1000, 100_000_000
_ROWS_A_SITE = 5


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

    X: a (row, feature) table, a `Gram`, or a dict of these by name, one for each modality.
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
    confounds: a table of what to regress out of X. `categorical` names those of its columns that are codes.
    missing: codes that stand for a missing value, such as [-999]. Any other such code is refused, unless this is False.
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
    if permutations and not Exchanges.of(truth, layout).possible:
        raise MindreadError(
            "Each stratum has one label, so none can be permuted. The label cannot be told from strata."
        )
    cv, repeats = _settle_folds(truth, len(classes), layout, cv, repeats)
    folds = make_folds(truth, len(classes), layout, cv, repeats, generator(seed, "folds"))
    _check_folds(folds, truth, classes)

    own = Procedure(
        (),
        coding,
        design,
        len(classes),
        form,
        steps_for(bool(standardise)),
        False,
        recalibrate,
        cases := layout.cases(truth),
        independent_shares(cases, truth),
    )
    procedures = _procedures(own, modalities, int(folds.train.sum(1).min()))
    plan = Plan(tuple(procedures.values()), truth, layout, cv, repeats, folds, seed)
    validated, permuted = validate(plan, n_jobs), permute(plan, permutations, n_jobs)

    held, *others = (held_out(truth, len(classes), folds, predicted) for predicted in validated.predicted)
    scores = score(held)
    return Study(
        classes=classes,
        index=pd.RangeIndex(len(truth)) if index is None else index,
        truth=truth,
        values=held.averaged(),
        prevalence=np.empty(0) if held.prevalence is None else held.prevalence,
        scores=scores,
        intervals=intervals(held, own.cases, CROSS_VALIDATED, generator(seed, "intervals")),
        null=pd.DataFrame(permuted.get("scores"), columns=list(scores), dtype=float),
        site_scores=_site_scores(held, groups if strata is None else strata, strata is not None),
        comparisons=pd.DataFrame([score(other) for other in others], list(procedures)[1:], list(scores), float),
        modality_shares=dict(zip(modalities, _shares(validated).tolist(), strict=True)),
        scheme=describe(plan, permutations, n_alike),
        n_alike=n_alike,
        seed=seed,
        fits=None if form.curved else _fits(modalities, plan, validated, permuted),
    )


def _settle_folds(y: np.ndarray, n_classes: int, layout: Layout, cv: Any, repeats: int | None) -> tuple[Any, int]:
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


def _procedures(own: Procedure, modalities: dict[str, Modality], n_train: int) -> dict[str, Procedure]:
    """The study's procedure, and then by name those to compare it with."""
    n_rows, n_confounds = len(own.design), np.linalg.matrix_rank(own.design) - 1
    if n_confounds and n_confounds + 2 > n_train:
        raise MindreadError(
            f"The confounds take {n_confounds} columns, too many for {n_train} training rows. Use fewer."
        )

    def using(procedure: Procedure, *chosen: Modality) -> Procedure:
        linear = not procedure.kernel.curved
        if linear and uses_features(chosen, n_train):
            return replace(procedure, modalities=chosen, on_weights=True, recalibrate=False)
        check_kernel_size(n_rows)
        if not any(step.needs_features for step in procedure.steps):  # no fold then needs to touch a feature
            chosen = tuple(as_gram(modality) for modality in chosen)
        many = procedure.recalibrate and procedure.n_classes > 0 and linear
        return replace(procedure, modalities=chosen, recalibrate=many)

    procedures = {"": using(own, *modalities.values())}
    if own.confounds.columns:
        bare = replace(
            own, confounds=Confounds(), design=own.design[:, :1].copy(), kernel=Linear, steps=steps_for(True)
        )
        procedures["confounds only"] = using(bare, own.design[:, 1:].copy())
    if len(modalities) > 1:
        procedures |= {f"{name} alone": using(own, modality) for name, modality in modalities.items()}
    return procedures


def _fits(modalities: dict[str, Modality], plan: Plan, validated: Validated, permuted: Arrays) -> Fits:
    own, y = plan.procedures[0], plan.y
    return Fits(
        names=list(modalities),
        final=Duals.gather(modalities, own, [validated.final]),
        folds=Duals.gather(modalities, own, validated.fold_duals),
        permuted_y=permuted.get("y", np.empty((0, len(y)), y.dtype)),
        confounds=own.confounds,
        design=own.design,
        posteriors=validated.posteriors,
        calibration=validated.final["calibration"],
        prevalence=np.bincount(y) / len(y) if own.n_classes else np.empty(0),
    )


def _shares(validated: Validated) -> np.ndarray:
    """Each modality's share of the signal's prior variance in the final model, averaged over its outputs."""
    variances = np.array([p.signal_variances for p in validated.posteriors]) * validated.final["kernel_sizes"] + 1e-300
    return (variances / variances.sum(1, keepdims=True)).mean(0)


def _site_scores(held: HeldOut, sites: Any, are_strata: bool) -> pd.DataFrame | None:
    """Scores for each stratum or, failing strata, for each group if groups are large and of mixed labels."""
    if sites is None:
        return None
    codes, labels = inputs.read_codes("sites", sites, len(held.truth))
    if not are_strata and (is_constant(held.truth, codes).all() or len(codes) < _ROWS_A_SITE * len(labels)):
        return None
    rows = [
        {"n_samples": np.count_nonzero(codes == code), **score(held.among(codes == code))}
        for code in range(len(labels))
    ]
    return pd.DataFrame(rows, labels.rename("site"))
