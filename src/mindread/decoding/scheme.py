"""How a study was validated, in words for a methods section."""

import numpy as np

from mindread.decoding.work import Plan
from mindread.validation.folds import Folds
from mindread.validation.grouping import is_constant


def describe(plan: Plan, permutations: int, n_alike: int) -> str:
    alike = f"{n_alike:,} rows were far more like each other than like the rest, so were taken as repeated scans."
    return " ".join([*([alike] if n_alike else []), *_folds(plan), *_learning(plan), *_uncertainty(plan, permutations)])


def _folds(plan: Plan) -> list[str]:
    n_groups, n_folds = plan.layout.groups.max() + 1, len(plan.folds.test)
    grouped = n_groups < len(plan.y)
    if isinstance(plan.cv, str):
        how = f"Leave-one-{'group-' if grouped else ''}out cross-validation ({n_folds:,} folds)"
    else:
        splitter = "the given splits" if isinstance(plan.cv, Folds) else type(plan.cv).__name__
        how = f"Cross-validation by {splitter} ({n_folds:,} folds)"
        if isinstance(plan.cv, int):
            how = f"Stratified {plan.cv}-fold cross-validation"
            if plan.repeats > 1:
                how += f", repeated {plan.repeats} times"
        if grouped:
            how += f", with each of {n_groups:,} groups kept whole"
    if not plan.own.n_classes:
        return [f"{how}."]
    return [
        f"{how}.",
        "Training rows were dropped at random until all folds had the same class proportions, which set the threshold.",
    ]


def _learning(plan: Plan) -> list[str]:
    procedure = plan.own
    confounds = ", ".join(column.words for column in procedure.confounds.columns)
    has_table = any(isinstance(modality, np.ndarray) for modality in procedure.modalities)
    steps = [
        *(step.words for step in procedure.steps if has_table or not step.needs_features),
        *([f"removal of confounds ({confounds})"] if confounds else []),
        "tuning by the evidence",
        *(["recalibration"] if procedure.recalibrate else []),
    ]
    sentences = [f"{', '.join(steps[:-1])} and {steps[-1]} used each fold's training rows alone."]
    sentences[0] = sentences[0][0].upper() + sentences[0][1:]
    if procedure.covariates.maps:
        sentences.append("The confounds were in the model too, so only the partial R² is the features' own.")
    if procedure.covariates.maps and procedure.confounds.category_spans():
        sentences.append("Each category had its own level of noise, drawn towards the common one.")
    if procedure.covariates.holes is not None:
        sentences.append("Which values were missing was adjusted for in training, and never used to predict.")
    if any(
        procedure.confounds.as_trained_on(procedure.design, train) is not procedure.design for train in plan.folds.train
    ):
        sentences.append("A category that a fold had not seen was given the average offset of its training rows.")
    return sentences


def _uncertainty(plan: Plan, permutations: int) -> list[str]:
    layout, cases, n_rows = plan.layout, plan.own.cases, len(plan.y)
    case = "rows" if cases.max() + 1 == n_rows else "groups" if cases is layout.groups else "blocks"
    sentences = [
        f"The 95% intervals are from a bootstrap over {cases.max() + 1:,} {case}, widened for shared training."
    ]
    if permutations:
        constant = is_constant(plan.y, layout.groups)
        between = "between rows" if len(constant) == n_rows else "between whole groups"
        within = "between whole blocks within each group" if layout.blocks.max() + 1 < n_rows else "within each group"
        how = between if constant.all() else f"{between} of one label, else {within}" if constant.any() else within
        how = "as time series, by rotations among the groups" if layout.serial else how
        strata = f", inside each of {layout.strata.max() + 1} strata" if layout.strata.any() else ""
        alike = [
            *(["confounds"] if plan.own.confounds.columns else []),
            *(["missing values"] if plan.own.covariates.holes is not None else []),
        ]
        if alike and not layout.serial:
            strata += f", in {plan.exchanges.cells.max() + 1:,} sets with like {' and '.join(alike)}"
        sentences.append(
            f"The p-values are from {permutations:,} permutations of the labels {how}{strata}, "
            "each repeating the whole procedure with new folds and tuning."
        )
    return sentences
