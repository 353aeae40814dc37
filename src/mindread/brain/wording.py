"""A study in words, for the terminal and the report alike."""

from collections.abc import Mapping

import numpy as np

from mindread.brain.outcome import Outcome
from mindread.files.cells import and_list, number, quoted

MAIN_SCORE = {"binary": "auc", "multiclass": "balanced_accuracy", "regression": "r2"}
SCORE_NAMES = {
    "auc": "AUC",
    "balanced_accuracy": "Balanced accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "accuracy": "Accuracy",
    "r2": "R²",
    "correlation": "Correlation",
    "rmse": "Root mean square error",
    "mae": "Mean absolute error",
    "coverage": "Interval coverage",
    "log_loss": "Log loss",
    "brier": "Brier score",
    "bits": "Information (bits)",
}


def chance(result: Outcome) -> float:
    """The main score of a model that knows nothing."""
    return 0.0 if result.kind == "regression" else 1 / len(result.classes)


def spoken(result: Outcome) -> list[str]:
    """The names of the classes, for a sentence. A code such as 1 means nothing without its column."""
    codes = any(number(name) is not None or name.lower() in ("true", "yes", "y") for name in result.classes)
    return [f"{result.settings['label']} = {name}" if codes else name for name in result.classes]


def census(result: Outcome) -> str:
    """How many rows each class has, in brackets."""
    counts = zip(spoken(result), class_counts(result).values(), strict=True)
    parts = [f"{count:,} {'with ' * (' = ' in name)}{name}" for name, count in counts]
    return f" ({', '.join(parts)})" if 0 < len(parts) <= 10 else ""


def class_counts(result: Outcome) -> dict[str, int]:
    return dict(zip(result.classes, np.bincount(result.study.truth).tolist(), strict=True)) if result.classes else {}


def higher(result: Outcome) -> str:
    """Where a positive pattern says that values are higher."""
    if result.kind == "binary":
        return f"for {spoken(result)[1]}"
    return "for that class" if result.classes else f"with higher {result.settings['label']}"


def question(result: Outcome) -> str:
    label, classes = result.settings["label"], result.classes
    return f"{label}: {classes[1]} or {classes[0]}" if result.kind == "binary" else label


def describe(result: Outcome) -> str:
    rows = f"{result.n_samples:,} rows{census(result)}"
    sources = and_list([m.size for m in result.modalities])
    return f"Predicting {result.settings['label']} in {rows} from {sources}."


def identification(result: Outcome) -> str:
    """How people were told apart, and so which rows were kept on one side of every fold."""
    text, alike = identification_by_table(result), result.study.n_alike
    if not alike:
        return text
    return f"{text} {alike:,} rows were so alike as to be taken for repeated scans, and kept together."


def identification_by_table(result: Outcome) -> str:
    groups, n_rows, alike = result.settings["groups"], result.n_samples, result.study.n_alike
    if result.identified is None:  # an earlier version saved only the column
        column = result.settings["id_column"]
        sentences = [f"People were identified by {quoted(column)}." if column else "No column identified people."]
    elif not result.identified.how:
        sentences = ["No column identified people" + ("." if groups or alike else ", so each row was taken to be one.")]
    else:
        n_people, how = result.identified
        count = "one row each" if n_people == n_rows else f"{n_rows:,} rows are of {n_people:,} people"
        together = ", and each one's rows were kept in one fold" if n_people < n_rows and not groups else ""
        sentences = [f"People were identified {how}: {count}{together}."]
    if groups:
        sentences.append(f"Rows that share {quoted(groups)} were kept in one fold.")
    return " ".join(sentences)


def score_lines(
    scores: Mapping[str, float], intervals: Mapping[str, tuple[float, float]], p_values: Mapping[str, float]
) -> list[str]:
    lines = [f"  {'':<26}{'score':>7}   95% interval"] if scores else []
    for name in filter(scores.__contains__, SCORE_NAMES):
        low, high = intervals[name]
        p = f"p = {p_values[name]:.2g}" if name in p_values and name != "coverage" else ""
        lines.append(f"  {SCORE_NAMES[name]:<26}{scores[name]:7.3f}   {f'{low:.3f} to {high:.3f}':<19}{p}".rstrip())
    return lines
