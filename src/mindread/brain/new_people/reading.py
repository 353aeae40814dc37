"""A second cohort, read as a saved model needs it, and taken through to its latent means."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from mindread.brain.cohort import coverage
from mindread.brain.cohort.columns import (
    Runs,
    complete,
    drop_lacking,
    find_images,
    read_confounds,
    read_features,
    scans_by_row,
)
from mindread.brain.cohort.identity import gather_clues, stated
from mindread.brain.cohort.pairs import joined
from mindread.brain.cohort.people import People, read_people
from mindread.brain.cohort.sources import LIST, ImageSource, columns_in, read_sources
from mindread.brain.findings.outcome import Cohort, Outcome
from mindread.brain.images.inner_products import refuse_holes
from mindread.brain.images.modality import Columns, Images, Values
from mindread.brain.model.saved import ModelPart, Projection
from mindread.brain.new_people.controls import Controls, new_sites
from mindread.brain.options import lasting, several
from mindread.files.cells import quoted, value_key
from mindread.files.codes import Codes
from mindread.files.where import Where, parse_where
from mindread.runtime.errors import MindreadError


class Applied(NamedTuple):
    """One modality, and what the model made of it."""

    part: ModelPart  # with any sites' shifts
    design: np.ndarray  # with a column for each of those
    values: Values
    projection: Projection


@dataclass(frozen=True)
class NewCohort:
    """The rows of a table that a result can be applied to, out of the `chosen` ones."""

    result: Outcome
    chosen: People
    people: People
    sources: list[ImageSource]
    controls: Controls | None = None

    @classmethod
    def read(cls, result: Outcome, given: Cohort) -> "NewCohort":
        settings = result.settings
        images = lasting(given.images)
        if not several(images):
            images = settings["images"]
            if LIST in images:
                raise MindreadError("The model was trained on a list of images. Say with --images where these are.")
        required = list(filter(None, [settings["standardise_within"], *settings["confounds"]]))
        features = [name for modality in result.modalities for name in modality.features]
        missing = [*settings.get("missing", []), *Codes.of(given.missing).saved()]
        named = [*columns_in(images), *required, *features[:3]]
        everyone = read_people(
            given.table, named, given.participant, several(given.join), settings["id_column"], missing
        )
        sources = read_sources(images, everyone, given.table)
        if len(sources) != len(settings["images"]):
            raise MindreadError(f"The model takes {len(settings['images'])} --images, not {len(sources)}.")
        sources = joined(sources, settings.get("hemispheres", []))
        fills = result.model.fills
        chosen = (
            coverage.choose(everyone, given.where, required, features, images) if fills else everyone.where(given.where)
        )
        new = cls(result, chosen, chosen, sources)
        tables = [new.features(modality.features) for modality in result.modalities if modality.features]
        if fills:
            lacking = complete(chosen, [new.confounds()], required)
            people = coverage.with_values(
                drop_lacking(chosen, lacking), [t[lacking == ""] for t in tables], sources, None
            )
        else:
            people = drop_lacking(
                chosen, complete(chosen, [new.confounds(), *tables], [*columns_in(images), *required])
            )
            for source in sources:
                people = coverage.with_values(people, [], [source], None)
        new = replace(new, people=people)
        return replace(new, controls=new._controls(given.controls)) if parse_where(given.controls) else new

    def _controls(self, condition: Where) -> Controls:
        result, people, strata = self.result, self.people, self.result.settings["strata"]
        if result.classes and result.model.class_means is None:
            raise MindreadError("This model was saved before --controls could be used. Run its study again.")
        chosen = np.isin(people.table.row, people.where(condition).table.row)
        known = np.isfinite(self.truth())
        if result.kind != "binary":  # of two classes, a control with no label is of the negative one
            if not (chosen & known).any():
                raise MindreadError(
                    f"No control has a value of {quoted(result.settings['label'])} that the model can use, so nothing "
                    "says what they should be predicted as. Add it to their rows."
                )
            chosen &= known
        within = people.labels(strata) if strata and people.has(strata) else None
        return Controls.of(new_sites(result.confounds, self.confounds(), self.design(), within), chosen, self.persons())

    def confounds(self) -> pd.DataFrame:
        coding = self.result.confounds
        return read_confounds(self.people, coding.names, [c.name for c in coding.columns if c.levels])

    def features(self, names: Sequence[str]) -> pd.DataFrame:
        return read_features([(self.people.having(name), name) for name in names])

    def design(self) -> np.ndarray:
        return self.result.confounds.design(self.confounds(), len(self.people))

    def persons(self) -> np.ndarray:
        """A code for whose each row is."""
        return pd.factorize(stated(self.people, gather_clues(self.people, [], [], only_ids=True)).persons)[0]

    def truth(self) -> np.ndarray:
        """Each row's score or the index of its class, and NaN where it has none that the model knows."""
        label = self.result.settings["label"]
        if not self.people.has(label):
            return np.full(len(self.people), np.nan)
        if not self.result.classes:
            return self.people.having(label).measurements(label)
        index = {value_key(name): at for at, name in enumerate(self.result.classes)}
        return np.array([index.get(value_key(name), np.nan) for name in self.people.labels(label)], float)

    @contextmanager
    def values(self, at: int, threads: int) -> Iterator[Values]:
        """The values of the result's modality number `at`: its features, or its images on its grid."""
        modality, column = self.result.modalities[at], self.result.settings["standardise_within"]
        if modality.space is None:
            yield Columns(self.features(modality.features).to_numpy(), self.result.model.parts[at].scales)
        elif any(scans_by_row(self.people, self.sources[at])):
            runs = Runs(column, self.chosen) if column else None
            images = find_images(self.people, self.sources[at], runs, modality.space)
            with images.tiles(modality.positions, threads, modality.preparation.on(modality.space)) as tiles:
                yield Images(tiles, images.present).scaled(modality.positions, self.result.model.parts[at].scales)
        else:
            yield Images(None, np.zeros(len(self.people), bool))

    def apply(self, threads: int) -> Iterator[Applied]:
        """Each modality in turn. Its values can be visited until the next is asked for.

        With controls, each site is first moved so that they lie at the training mean. That is what `far` and a curved
        model need. `offsets` then puts them where they belong.
        """
        for at, (modality, part) in enumerate(zip(self.result.modalities, self.result.model.parts, strict=True)):
            design, positions = self.design(), modality.positions
            with self.values(at, threads) as values:
                if self.controls:
                    mixes = self.controls.members.T & self.controls.chosen
                    part = part.shifted(part.deviations(values, positions, design, mixes))
                    design = np.hstack([design, self.controls.members])
                projection = part.project(values, positions, design)
                if isinstance(values, Images) and values.tiles:
                    refuse_holes(values.tiles.scans, projection.missing[values.present])
                yield Applied(part, design, values, projection)

    def offsets(self, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What the controls add to these whole latent means (row, output), and the variance of that."""
        if self.controls is None:
            return np.zeros_like(mean), np.zeros_like(mean)
        truth, class_means = self.truth(), self.result.model.class_means
        expected = truth[:, None] if class_means is None else class_means[np.nan_to_num(truth).astype(int)]
        errors = (expected - mean).T
        offsets, squares = (np.array(list(map(self.controls.mean, terms))) for terms in (errors, errors**2))
        return offsets.T, ((squares - offsets**2) / np.maximum(self.controls.n_others - 1, 1)).T
