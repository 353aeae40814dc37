"""A study in words, for the terminal and the report alike."""

from collections.abc import Mapping

import numpy as np

from mindread.brain.findings.outcome import Outcome
from mindread.brain.maps.regions import ALPHA
from mindread.files.cells import and_list, number, quoted

SCORE_NAMES = {
    "auc": "AUC",
    "balanced_accuracy": "Balanced accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "accuracy": "Accuracy",
    "partial_r2": "Partial R²",
    "r2": "R²",
    "correlation": "Correlation",
    "rmse": "Root mean square error",
    "mae": "Mean absolute error",
    "coverage": "Interval coverage",
    "log_loss": "Log loss",
    "brier": "Brier score",
    "bits": "Information (bits)",
}
PERCENT = frozenset({"balanced_accuracy", "sensitivity", "specificity", "accuracy", "coverage"})
_IN_FORMAT_1 = {"r2": "R² against the training mean", "correlation": "Correlation after rescaling"}


def has_confounds_in_model(result: Outcome) -> bool:
    """If so, the predictions and all scores but the partial R² are of the confounds and the images together."""
    return "partial_r2" in result.scores


def score_names(result: Outcome) -> dict[str, str]:
    """The names of this result's scores, in the order in which they are listed."""
    names = SCORE_NAMES | _IN_FORMAT_1 if result.earlier_scores else SCORE_NAMES
    return {score: name for score, name in names.items() if score in result.scores}


def in_sentence(name: str) -> str:
    """A score's name, away from the start of a sentence."""
    return name[0].lower() + name[1:] if name[1].islower() and not name.startswith("Brier") else name


def rounded(name: str, value: float, extra: int = 0, sign: str = "") -> str:
    """A score for a sentence, with `extra` decimals."""
    if name in PERCENT:
        form = f".{extra}%"
    else:
        form = f"#.{2 + extra}g" if name in ("mae", "rmse") and abs(value) < 0.1 else f".{2 + extra}f"
    return format(value, f"{sign}z{form}").replace("-", "−")


def p_text(p: float) -> str:
    """To two figures, or as many as show that it is above 0.05."""
    texts = (f"{p:.{figures}g}" for figures in range(2, 17))
    return "p = " + next(text for text in texts if (float(text) <= ALPHA) == (p <= ALPHA))


def sources(result: Outcome) -> str:
    return "the " + and_list(
        list(
            dict.fromkeys(
                "connectomes" if m.unit == "edges" else "images" if m.space else "features" for m in result.modalities
            )
        )
    )


def whose_model(result: Outcome) -> str:
    """A sentence to end a caption with, if there are confounds."""
    if has_confounds_in_model(result):
        return f" The model has both the confounds and {sources(result)}."
    return f" The model has only {sources(result)}, with the confounds removed." if result.settings["confounds"] else ""


def whose_scores(result: Outcome) -> str:
    """What a reader must know of the scores before quoting one."""
    inputs, notes = sources(result), []
    if has_confounds_in_model(result):
        notes.append(
            f"The partial R² is the share that {inputs} explain of what the confounds leave. "
            f"The other scores are of the confounds and {inputs} together."
        )
    elif result.settings["confounds"]:
        notes.append(f"These scores are of {inputs} with the confounds removed.")
    if result.earlier_scores:
        dots = result.study.predictions.dropna()
        r2 = 1 - np.mean((dots.observed - dots.predicted) ** 2) / np.var(dots.observed)
        notes.append(
            "An earlier version saved this result. Its R² is against each fold's training mean, and its correlation is "
            "of predictions that were rescaled in each fold. Of the predictions themselves, the usual R² is "
            f"{rounded('r2', r2)} and the correlation is {rounded('r2', dots.observed.corr(dots.predicted))}."
        )
    return " ".join(notes)


def own_p_values(result: Outcome) -> dict[str, float]:
    """The p-values that test their score itself. With confounds in the model, the rest test only what is added."""
    if has_confounds_in_model(result):
        return {name: p for name, p in result.p_values.items() if name == "partial_r2"}
    return {name: p for name, p in result.p_values.items() if name != "coverage"}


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
    parts = [f"{count:,} with {name}" if " = " in name else f"{count:,} {name}" for name, count in counts]
    return f" ({', '.join(parts)})" if 0 < len(parts) <= 10 else ""


def class_counts(result: Outcome) -> dict[str, int]:
    return dict(zip(result.classes, np.bincount(result.study.truth).tolist(), strict=True)) if result.classes else {}


def higher(result: Outcome) -> str:
    """Where a positive pattern says that values are higher."""
    if result.kind == "binary":
        return f"for {spoken(result)[1]}"
    return "for that class" if result.classes else f"with higher {result.settings['label']}"


def site_column(result: Outcome) -> str:
    """What the scores by site are by."""
    return result.settings["strata"] or result.settings["groups"] or "participant"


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
    scores: Mapping[str, float],
    intervals: Mapping[str, tuple[float, float]],
    p_values: Mapping[str, float],
    names: Mapping[str, str] = SCORE_NAMES,
    heading: str = "score",
) -> list[str]:
    shown = [name for name in names if name in scores]
    width = max([26, *(len(names[name]) + 1 for name in shown)])
    lines = [f"  {heading:>{width + 7}}   95% interval"] if scores else []
    for name in shown:
        low, high = intervals[name]
        p = p_text(p_values[name]) if name in p_values and name != "coverage" else ""
        lines.append(f"  {names[name]:<{width}}{scores[name]:7.3f}   {f'{low:.3f} to {high:.3f}':<19}{p}".rstrip())
    return lines
