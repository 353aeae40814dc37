"""A saved model's predictions for a second cohort, and their scores."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mindread.brain.cohort.columns import scans_by_row
from mindread.brain.cohort.identity import gather_clues, without_sessions
from mindread.brain.cohort.summaries import refuse_informed_summaries
from mindread.brain.findings.wording import score_lines
from mindread.brain.images.modality import Columns, Modality
from mindread.brain.new_people.reading import Applied, NewCohort
from mindread.brain.new_people.training import Overlap, checksums, find_overlap, table_checksum
from mindread.decoding.baseline import gaps
from mindread.decoding.study import prediction_table, score_cohort
from mindread.files.cells import key, listed, quoted
from mindread.gp.link import probabilities
from mindread.runtime.errors import MindreadWarning

_MOST_NAMED = 3
_ROUGH = 0.25  # predictive SDs; an error of that size adds 6% to the squared errors


@dataclass(frozen=True, repr=False)
class Prediction:
    """A model's predictions for a second cohort, and how good they are.

    Attributes
    ----------
    predictions : DataFrame
        A row for each person. Do not trust those that are marked `far` from the training data.
    scores : dict
        How well the new people were predicted, by the name of the score. It is empty if they have no labels.
    intervals : dict
        The low and high end of each score's 95% interval.
    n_scored : int
        How many rows the scores are of: those that have a label, and are of people who were not trained on.
    left_out : dict
        How many rows of the table were not used, for each reason.
    n_trained : int or None
        How many rows are of people who were trained on. It is None if nothing shows who those were.
    n_namesakes : int
        How many rows share only their ID with someone who was trained on. They count as new people.
    unknown_labels : dict
        How many rows have each label that the model does not know.
    controls : dict
        How many controls each new site's offset was learned from.
    """

    predictions: pd.DataFrame
    scores: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    n_scored: int
    left_out: dict[str, int]
    n_trained: int | None
    n_namesakes: int
    unknown_labels: dict[str, int]
    controls: dict[str, int]

    def summary(self) -> dict[str, object]:
        """Gather everything but the predictions themselves.

        Returns
        -------
        dict
            The other attributes, with the number of rows (`n_samples`) and of far ones (`n_far`).
        """
        counts = {"n_samples": len(self.predictions), "n_far": int(self.predictions.far.sum())}
        return counts | {name: value for name, value in vars(self).items() if name != "predictions"}

    def __repr__(self) -> str:
        lines = [f"Predictions for {len(self.predictions):,} rows, of which {self.n_scored:,} are scored."]
        lines += score_lines(self.scores, self.intervals, {})
        if self.n_trained:
            lines.append(
                f'{self.n_trained:,} are of people whom the model was trained on (see the column "trained"), and are '
                "not scored."
            )
        if self.n_namesakes:
            lines.append(
                f"{self.n_namesakes:,} have an ID from training but other data, and are taken to be new people."
            )
        if self.n_trained is None and self.scores:
            lines.append("The study's predictions.tsv is not beside the model, so nothing shows that they are new.")
        if self.unknown_labels:
            counts = [f"{count:,} with {quoted(label)}" for label, count in list(self.unknown_labels.items())[:8]]
            lines.append(f"Not scored, since the model does not know their label: {', '.join(counts)}.")
        if self.controls:
            lines.append(
                f"Offsets were learned from {sum(self.controls.values()):,} controls, for {listed(self.controls)}. "
                "No control's offset rests on its own rows."
            )
        if incomplete := (self.predictions.missing > 0).sum():
            lines.append(
                f'{incomplete:,} lack some values (see the column "missing"), and are predicted from the rest.'
            )
        if far := self.predictions.far.sum():
            lines.append(f'{far:,} lie far from the training data (see "far" and "far_in"). Do not trust theirs.')
        return "\n".join(lines + [f"Left out: {count:,} with {reason}." for reason, count in self.left_out.items()])


def predict(new: NewCohort, threads: int) -> Prediction:
    result, model, truth = new.result, new.result.model, new.truth()
    if model.error > _ROUGH:
        warnings.warn(
            "This curved model leans on single participants, whose data are not saved. So its predictions depart from "
            f"the validated model's, by about {model.error:.1f} predictive SDs. Score it on people with known "
            "answers before trusting it, or use the linear kernel.",
            MindreadWarning,
            stacklevel=3,
        )
    applied = list(new.apply(threads))
    mean, variance = model.latent([each.projection for each in applied])
    frame, predicted = _classes(new, mean, variance) if result.classes else _scores(new, truth, mean, variance)
    frame = pd.concat([new.people.identities(), frame, _distances(result.modalities, applied)], axis=1)
    if new.controls:
        frame["control"] = new.controls.chosen

    overlap = _overlap(new, frame.assign(checksum=checksums([each.values for each in applied])))
    known = np.isfinite(truth)
    if overlap:
        frame["trained"] = overlap.trained
        known &= ~overlap.trained
    scores: tuple[dict, dict] = {}, {}
    if len(set(truth[known])) > 1:
        _refuse_informed_summaries(new)
        scores = score_cohort(
            truth[known].astype(int) if result.classes else truth[known],
            predicted[known],
            reference=model.reference if result.classes else frame[known].get("from_confounds"),
            regression=not result.classes,
            seed=result.settings["seed"],
            cases=pd.factorize(new.persons()[known])[0],
        )
    return Prediction(
        frame,
        *scores,
        n_scored=int(known.sum()) if scores[0] else 0,
        left_out=dict(new.people.table.left_out),
        n_trained=int(overlap.trained.sum()) if overlap else None,
        n_namesakes=overlap.n_namesakes if overlap else 0,
        unknown_labels=_unknown_labels(new, frame, truth),
        controls=new.controls.counts if new.controls else {},
    )


def _classes(new: NewCohort, mean: np.ndarray, variance: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
    label, model, classes = new.result.settings["label"], new.result.model, new.result.classes
    offsets, doubt = new.offsets(mean)
    chances = probabilities(mean + offsets, variance + doubt, model.calibration)
    frame = prediction_table(chances, classes, model.reference)
    if len(classes) == 2:
        frame["latent_mean"] = (mean + offsets)[:, 0]
    if new.people.has(label):
        labels = new.people.labels(label)
        frame.insert(0, "label", np.where(labels == "", None, labels))  # type: ignore[call-overload]
    return frame, chances


def _scores(
    new: NewCohort, truth: np.ndarray, mean: np.ndarray, variance: np.ndarray
) -> tuple[pd.DataFrame, np.ndarray]:
    model, controls, design = new.result.model, new.controls, new.design()
    mean, variance = mean[:, 0], variance[:, 0] + model.noise_variance
    placed = variance  # as if the site's offset were known
    if baseline := model.baseline:
        mean = mean + baseline.mean(design)
        placed = replace(baseline, noise=replace(baseline.noise, between=0)).variance(
            variance, new.result.confounds, design
        )
        variance = baseline.variance(variance, new.result.confounds, design)
    extra = {}
    if model.from_confounds is not None:
        extra["from_confounds"] = design @ model.from_confounds
    if model.gap_line is not None and new.people.has(new.result.settings["label"]):
        extra["gap"] = gaps(mean, truth, design, model.gap_line)
    if controls:
        placed = placed * controls.noise(truth - mean, placed) * (1 + 1 / controls.n_others)
        mean, variance = mean + new.offsets(mean[:, None])[0][:, 0], np.where(controls.corrected, placed, variance)
        if "from_confounds" in extra:  # or the site's mean would be credited to the features
            extra["from_confounds"] += controls.mean(truth - extra["from_confounds"])
        if "gap" in extra:
            extra["gap"] -= controls.mean(extra["gap"])
    frame = prediction_table(np.column_stack([mean, variance]), [], model.reference).assign(**extra)
    if new.people.has(new.result.settings["label"]):
        frame.insert(0, "observed", truth)
    return frame, frame[["predicted", "sd"]].to_numpy()


def _distances(modalities: Sequence[Modality], applied: Sequence[Applied]) -> pd.DataFrame:
    distances = np.sqrt([each.projection.points.square * each.values.present for each in applied])
    usual, least_far = np.array([each.part.distances for each in applied]).T[:, :, None]
    far, causes = distances > least_far, np.full(distances.shape[1], None, object)
    for row in np.flatnonzero(far.any(axis=0)).tolist():
        named = (_far_in(modalities[at], applied[at], row) for at in np.flatnonzero(far[:, row]).tolist())
        causes[row] = "; ".join(named)
    missing = np.max([each.projection.missing for each in applied], axis=0)
    return pd.DataFrame(
        {"distance": (distances / usual).max(axis=0), "far": far.any(axis=0), "far_in": causes, "missing": missing}
    )


def _far_in(modality: Modality, applied: Applied, row: int) -> str:
    """The images' name, or the fewest features without which the row would not be far, up to three of them."""
    part, values = applied.part, applied.values
    if not isinstance(values, Columns):
        return modality.name
    x = np.nan_to_num(values.values[row] / values.scales - applied.design[row] @ part.means)
    order = np.argsort(-np.abs(x), kind="stable")
    excess = applied.projection.square[row] + applied.projection.doubt[row] - part.distances[1] ** 2
    count = min(np.searchsorted(np.cumsum(x[order] ** 2), excess) + 1, len(x))
    text = ", ".join(f"{modality.features[at]} ({x[at]:+.1f} SD)" for at in order[: min(count, _MOST_NAMED)])
    return f"{text} and {count - _MOST_NAMED:,} more" if count > _MOST_NAMED else text


def _overlap(new: NewCohort, frame: pd.DataFrame) -> Overlap | None:
    result = new.result
    roster = result.roster if result.people is None else result.predictions
    if roster is None:
        return None
    if new.people.id_column is None and "person" in roster:
        frame = frame.assign(person=_persons(new, set(map(key, roster.person))))
    same_table = table_checksum(new.people, result.settings["label"]) == result.table_checksum
    return find_overlap(roster, frame, result.modalities, same_table)


def _persons(new: NewCohort, known: set[str]) -> list[str]:
    """With no ID column, whichever column or paths name most of the training people."""
    scans = [scans_by_row(new.people, source) for source in new.sources]
    features = [name for modality in new.result.modalities for name in modality.features]
    named = [without_sessions(clue.texts) for clue in gather_clues(new.people, scans, features, only_ids=False)]
    return max(named, key=lambda names: len(known.intersection(names)), default=[""] * len(new.people))


def _unknown_labels(new: NewCohort, frame: pd.DataFrame, truth: np.ndarray) -> dict[str, int]:
    if "label" not in frame:
        return {}
    counts = Counter(frame.label[np.isnan(truth)].dropna())
    if counts:
        warnings.warn(
            f"{new.people.table.name}: the model knows {listed(new.result.classes)}, so the rows whose "
            f"{quoted(new.result.settings['label'])} is {listed(counts)} are not scored. "
            "Write the labels as they were in training.",
            MindreadWarning,
            stacklevel=4,
        )
    return dict(counts)


def _refuse_informed_summaries(new: NewCohort) -> None:
    label = new.result.settings["label"]
    for modality in new.result.modalities:
        for name in {*modality.features[:1], *modality.features[-1:]}:
            refuse_informed_summaries(new.people.having(name), label, new.people.labels(label))
