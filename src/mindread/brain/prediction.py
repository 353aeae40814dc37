"""A saved model meets a second cohort."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mindread.brain import cohort
from mindread.brain.cohort import Runs
from mindread.brain.identity import gather_clues, stated, without_sessions
from mindread.brain.images import Scan
from mindread.brain.kernel import refuse_holes
from mindread.brain.modality import Columns, Values
from mindread.brain.options import lasting, several
from mindread.brain.outcome import Cohort, Outcome
from mindread.brain.people import People, read_people, refuse_informed_summaries
from mindread.brain.sources import LIST, ImageSource, columns_in, read_sources
from mindread.brain.tiles import Tiles
from mindread.brain.training import Overlap, checksums, find_overlap, table_checksum
from mindread.brain.wording import score_lines
from mindread.decoding.baseline import gaps
from mindread.decoding.study import prediction_table, score_cohort
from mindread.files.cells import key, listed, quoted, suggestion, value_key
from mindread.files.codes import Codes
from mindread.gp.link import probabilities
from mindread.runtime.errors import MindreadError, MindreadWarning

FROM_CONFOUNDS = "from_confounds"


@dataclass(frozen=True, repr=False)
class Prediction:
    """`predictions` has a row for each person. `scores` and `intervals` are of the `n_scored` new ones with a label.

    `n_trained` counts the rows of people who were trained on, and is None if nothing shows who they were.
    `n_namesakes` counts those that only share an ID with one. `unknown_labels` counts the rows of each other class.
    """

    predictions: pd.DataFrame
    scores: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    n_scored: int
    left_out: dict[str, int]
    n_trained: int | None
    n_namesakes: int
    unknown_labels: dict[str, int]

    def summary(self) -> dict[str, Any]:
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
        if far := self.predictions.far.sum():
            lines.append(f'{far:,} lie far from the training data (see the column "far"). Do not trust theirs.')
        return "\n".join(lines + [f"Left out: {count:,} with {reason}." for reason, count in self.left_out.items()])


@dataclass(frozen=True)
class Explanation:
    """Each voxel's or feature's part in one person's `latent_mean`, by modality. All the `maps` together sum to it.

    `baseline` is the latent mean of someone at the training average. It is spread evenly over the voxels or, when
    there are only features, listed as one more of them. What the confounds add to a regression has a table of its own,
    `maps["from_confounds"]`.
    """

    maps: dict[str, Any]
    latent_mean: np.ndarray
    baseline: np.ndarray


@dataclass(frozen=True)
class NewCohort:
    """The rows of a table that a result can be applied to, out of the `chosen` ones."""

    result: Outcome
    chosen: People
    people: People
    sources: list[ImageSource]

    @classmethod
    def read(cls, result: Outcome, given: Cohort) -> "NewCohort":
        settings = result.settings
        images = lasting(given.images)
        if not several(images):
            images = settings["images"]
            if LIST in images:
                raise MindreadError("The model was trained on a list of images. Say with --images where these are.")
        needed = [*columns_in(images), *filter(None, [settings["standardise_within"], *settings["confounds"]])]
        features = [name for modality in result.modalities for name in modality.features]
        missing = [*settings.get("missing", []), *Codes.of(given.missing).saved()]
        everyone = read_people(
            given.table,
            [*needed, *features[:3]],
            given.participant,
            several(given.join),
            settings["id_column"],
            missing,
        )
        sources = read_sources(images, everyone, given.table)
        if len(sources) != len(settings["images"]):
            raise MindreadError(f"The model takes {len(settings['images'])} --images, not {len(sources)}.")
        chosen = everyone.where(given.where)
        new = cls(result, chosen, chosen, sources)
        frames = [new.confounds(), *([new.features(features)] if features else [])]
        people = cohort.drop_lacking(chosen, cohort.complete(chosen, frames, needed))
        return replace(new, people=cohort.with_images(people, sources))

    def confounds(self) -> pd.DataFrame:
        coding = self.result.confounds
        return cohort.read_confounds(self.people, coding.names, [c.name for c in coding.columns if c.levels])

    def features(self, names: Sequence[str]) -> pd.DataFrame:
        return cohort.read_features([(self.people.having(name), name) for name in names])

    def design(self) -> np.ndarray:
        return self.result.confounds.design(self.confounds(), len(self.people))

    @contextmanager
    def values(self, at: int, threads: int) -> Iterator[Values]:
        """The values of the result's modality number `at`: its features, or its images on its grid."""
        modality, column = self.result.modalities[at], self.result.settings["standardise_within"]
        if modality.grid is None:
            yield Columns(self.features(modality.features).to_numpy(), self.result.model.parts[at].scales)
            return
        runs = Runs(column, self.chosen) if column else None
        images = cohort.find_images(self.people, self.sources[at], runs, modality.grid)
        with images.tiles(modality.positions, threads) as tiles:
            yield tiles

    def predict(self, threads: int) -> Prediction:
        result, model, design = self.result, self.result.model, self.design()
        projections, seen = [], []
        for at, (modality, part) in enumerate(zip(result.modalities, model.parts, strict=True)):
            with self.values(at, threads) as values:
                projections.append(part.project(values, modality.positions, design))
                seen.append(values)
                if isinstance(values, Tiles):
                    refuse_holes(values.scans, projections[-1].missing)
        mean, variance = model.latent(projections)
        frame, predicted, truth = (
            self._classes(mean, variance) if result.classes else self._scores(mean, variance, design)
        )

        distances = np.sqrt([projection.square for projection in projections])
        usual, far = np.array([part.distances for part in model.parts]).T[:, :, None]
        frame["distance"], frame["far"] = (distances / usual).max(axis=0), (distances > far).any(axis=0)
        frame["missing"] = np.max([projection.missing for projection in projections], axis=0)

        frame = pd.concat([self.people.identities(), frame], axis=1)
        overlap = self._overlap(frame.assign(checksum=checksums(seen)))
        known = np.isfinite(truth)
        if overlap:
            frame["trained"] = overlap.trained
            known &= ~overlap.trained
        scores: tuple[dict, dict] = {}, {}
        if len(set(truth[known])) > 1:
            self._refuse_informed_summaries()
            regression = result.kind == "regression"
            scores = score_cohort(
                truth[known] if regression else truth[known].astype(int),
                predicted[known],
                reference=frame.from_confounds[known] if model.baseline else None if regression else model.reference,
                regression=regression,
                seed=result.settings["seed"],
                cases=pd.factorize(self._cases()[known])[0],
            )
        return Prediction(
            frame,
            *scores,
            n_scored=int(known.sum()) if scores[0] else 0,
            left_out=dict(self.people.table.left_out),
            n_trained=int(overlap.trained.sum()) if overlap else None,
            n_namesakes=overlap.n_namesakes if overlap else 0,
            unknown_labels=self._unknown_labels(frame, truth),
        )

    def _cases(self) -> np.ndarray:
        """Whose each row is, so that intervals are over people."""
        return stated(self.people, gather_clues(self.people, [], [], only_ids=True)).persons

    def _overlap(self, frame: pd.DataFrame) -> Overlap | None:
        result = self.result
        roster = result.roster if result.people is None else result.predictions
        if roster is None:
            return None
        if self.people.id_column is None and "person" in roster:
            frame = frame.assign(person=self._persons(set(map(key, roster.person))))
        same_table = table_checksum(self.people, result.settings["label"]) == result.table_checksum
        return find_overlap(roster, frame, result.modalities, same_table)

    def _persons(self, known: set[str]) -> list[str]:
        """With no ID column, whichever column or paths name most of the training people."""
        scans = [[scan for scan in source.find(self.people) if isinstance(scan, Scan)] for source in self.sources]
        features = [name for modality in self.result.modalities for name in modality.features]
        named = [without_sessions(clue.texts) for clue in gather_clues(self.people, scans, features, only_ids=False)]
        return max(named, key=lambda names: len(known.intersection(names)), default=[""] * len(self.people))

    def _unknown_labels(self, frame: pd.DataFrame, truth: np.ndarray) -> dict[str, int]:
        if "label" not in frame:
            return {}
        counts = Counter(frame.label[np.isnan(truth)].dropna())
        if counts:
            warnings.warn(
                f"{self.people.table.name}: the model knows {listed(self.result.classes)}, so the rows whose "
                f"{quoted(self.result.settings['label'])} is {listed(counts)} are not scored. "
                "Write the labels as they were in training.",
                MindreadWarning,
                stacklevel=4,
            )
        return dict(counts)

    def _refuse_informed_summaries(self) -> None:
        label = self.result.settings["label"]
        for modality in self.result.modalities:
            for name in {*modality.features[:1], *modality.features[-1:]}:
                refuse_informed_summaries(self.people.having(name), label, self.people.labels(label))

    def _classes(self, mean: np.ndarray, variance: np.ndarray) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
        label, model, classes = self.result.settings["label"], self.result.model, self.result.classes
        chances = probabilities(mean, variance, model.calibration)
        frame = prediction_table(chances, classes, model.reference)
        if len(classes) == 2:
            frame["latent_mean"] = mean[:, 0]
        truth = np.full(len(frame), np.nan)
        if self.people.has(label):
            labels, index = self.people.labels(label), {value_key(name): at for at, name in enumerate(classes)}
            frame.insert(0, "label", np.where(labels == "", None, labels))  # type: ignore[call-overload]
            truth = np.array([index.get(value_key(name), np.nan) for name in labels], float)
        return frame, chances, truth

    def _scores(
        self, mean: np.ndarray, variance: np.ndarray, design: np.ndarray
    ) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
        label, model = self.result.settings["label"], self.result.model
        mean, variance = mean[:, 0], variance[:, 0] + model.noise_variance
        if model.baseline:
            mean = mean + model.baseline.mean(design)
            variance = model.baseline.variance(variance, self.result.confounds, design)
        frame = prediction_table(np.column_stack([mean, variance]), [], model.reference)
        if model.from_confounds is not None:
            frame["from_confounds"] = design @ model.from_confounds
        truth = np.full(len(frame), np.nan)
        if self.people.has(label):
            truth = self.people.having(label).measurements(label)
            frame.insert(0, "observed", truth)
            if model.gap_line is not None:
                frame["gap"] = gaps(mean, truth, design, model.gap_line)
        return frame, frame[["predicted", "sd"]].to_numpy(), truth

    def explain(self, person: object, threads: int) -> Explanation:
        ids = self.people.ids()
        matches = np.array([key(name) == key(person) for name in ids])
        if matches.sum() != 1:
            advice = " Choose one with --where." if matches.any() else suggestion(str(person), ids)
            raise MindreadError(
                f"{self.people.table.name} has {matches.sum()} usable rows for {quoted(person)}.{advice}"
            )
        one, result = replace(self, people=self.people.keep(matches, "another ID")), self.result
        design, parts = one.design(), []
        for at, (modality, part) in enumerate(zip(result.modalities, result.model.parts, strict=True)):
            with one.values(at, threads) as values:
                parts.append(part.contributions(values, modality.positions, design))
        baseline = result.model.intercepts - sum(design[0] @ part.offsets for part in result.model.parts)
        n_voxels = sum(len(modality.positions) for modality in result.modalities if modality.grid)
        maps = {}
        for modality, shares in zip(result.modalities, parts, strict=True):
            if modality.grid:
                maps[modality.name] = modality.image(shares + baseline[:, None] / n_voxels, result.outputs)
                continue
            if not maps:
                modality = replace(modality, features=(*modality.features, "(baseline)"))
                shares = np.column_stack([shares, baseline])
            maps[modality.name] = modality.frame({"contribution": shares}, result.outputs)
        total = baseline + sum(part.sum(axis=1) for part in parts)
        if own := result.model.baseline:
            terms = (design[0] - own.centre) * own.weights
            each = [terms[span].sum() for _, span in result.confounds.spans()]
            maps[FROM_CONFOUNDS] = pd.DataFrame({"confound": result.confounds.names, "contribution": each})
            total = total + terms.sum()
        return Explanation(maps, total, baseline)
