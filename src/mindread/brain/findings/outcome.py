"""What a study found and learned: the data of a `BrainResult`."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mindread.brain.images.modality import Modality
from mindread.brain.model.saved import Model
from mindread.brain.spaces import Edges, Hemispheres
from mindread.decoding.confounds import Confounds
from mindread.decoding.study import Study
from mindread.files.cells import listed, quoted
from mindread.runtime.errors import MindreadError


class Identified(NamedTuple):
    """How many people the rows are of, and how that was told: words to follow "People were identified", if it was."""

    n_people: int
    how: str


class Cohort(NamedTuple):
    """A table and what goes with it, as the user gave them."""

    table: Any
    images: Any = None
    join: Any = None
    participant: str | None = None
    where: Any = None
    missing: Any = None
    controls: Any = None


@dataclass(eq=False, repr=False)
class Outcome:
    """A validated study, its maps, and the model fitted to everyone.

    `study` has the rest of the validation: the permutation null, the ROC curve, scores by site and so on.
    `values` holds each modality's maps as arrays of shape (output, position in the mask).
    `distances` says how far each row lies from the others, as a multiple of the median.
    `participants` describes each class: see `participants.by_group`. Results of format 1 have none.
    `people`, `checksums` and `source` say who took part. They are never saved. A loaded result has instead the
    `roster` from the predictions in its folder, if they are there.
    """

    study: Study
    settings: dict[str, Any]
    modalities: list[Modality]
    values: list[dict[str, np.ndarray]]
    model: Model
    distances: np.ndarray
    confounds: Confounds
    left_out: dict[str, int]
    regions: pd.DataFrame = field(default_factory=pd.DataFrame)
    clusters: pd.DataFrame = field(default_factory=pd.DataFrame)
    identified: Identified | None = None
    table_checksum: str = ""
    participants: pd.DataFrame | None = None
    people: pd.DataFrame | None = None
    checksums: list[str] | None = None
    source: Cohort | None = None
    roster: pd.DataFrame | None = None

    @property
    def kind(self) -> str:
        """One of binary, multiclass and regression."""
        return self.study.kind

    @property
    def classes(self) -> list[str]:
        """With two classes, the negative one and then the positive."""
        return [] if self.kind == "regression" else list(map(str, self.study.classes))

    @property
    def outputs(self) -> list[str]:
        """What each map is of: the positive class, each of several classes, or the score."""
        return {"binary": self.classes[1:], "multiclass": self.classes}.get(self.kind, [self.settings["label"]])

    @property
    def n_samples(self) -> int:
        return self.study.n_samples

    @property
    def scores(self) -> dict[str, float]:
        return self.study.scores

    @property
    def intervals(self) -> dict[str, tuple[float, float]]:
        return self.study.intervals

    @property
    def p_values(self) -> dict[str, float]:
        return self.study.p_values

    @property
    def added_value(self) -> pd.DataFrame | None:
        """With confounds, by score: `confounds` alone, `both` with the features, and their `difference`."""
        return self.study.added_value

    @property
    def earlier_scores(self) -> bool:
        """Whether this is a regression of format 1, whose R² and correlation are against each fold's training mean."""
        return self.kind == "regression" and self.study.held is None

    @property
    def predictions(self) -> pd.DataFrame:
        """Each row's prediction by models that were not trained on it, in the table's order."""
        frame = pd.concat([self.people, self.study.predictions], axis=1).assign(distance=self.distances)
        return frame if self.checksums is None else frame.assign(checksum=self.checksums)

    def index(self, modality: str | None) -> int:
        """The position of a modality, given by name. None is the first."""
        names = [known.name for known in self.modalities]
        if modality is not None and modality not in names:
            raise MindreadError(f"There is no modality {quoted(modality)}. There are {listed(names)}.")
        return 0 if modality is None else names.index(modality)

    def maps(self, modality: str | None = None) -> Any:
        """`weights`, `pattern`, `stability` and, after permutations, `pattern_p`, of the first or the named modality.

        For images this is a dict of nibabel images on the input's grid, and for connectomes one of DataFrames. With a
        file for each hemisphere, each map is a dict of `left` and `right`, unless `modality` names one of those. For
        features it is a DataFrame. A curved model has neither weights nor their stability.
        """
        for each in self.modalities:
            if isinstance(each.space, Hemispheres) and modality != each.name and modality in each.space.names:
                side = ("left", "right")[each.space.names.index(modality)]
                return {name: both[side] for name, both in self.maps(each.name).items()}
        at = self.index(modality)
        chosen, values = self.modalities[at], self.values[at]
        if chosen.space is None:
            return chosen.frame(values, self.outputs).rename(columns={"weights": "weight"})
        return {name: chosen.image(value, self.outputs, name.endswith("_p")) for name, value in values.items()}

    def edges(self, modality: str | None = None) -> pd.DataFrame:
        """The maps of the first or the named connectome, with a row for each edge, the strongest pattern first."""
        connectomes = [each.name for each in self.modalities if isinstance(each.space, Edges)]
        at = self.index(modality or next(iter(connectomes), None))
        chosen = self.modalities[at]
        if not isinstance(chosen.space, Edges):
            raise MindreadError(f"{quoted(chosen.name)} is not a connectome, so it has no edges. See `maps`.")
        table = chosen.space.places(np.tile(chosen.positions, len(self.outputs)))
        if len(self.outputs) > 1:
            table.insert(0, "class", np.repeat(self.outputs, len(chosen.positions)))
        table = table.assign(**{name: values.ravel() for name, values in self.values[at].items()})
        return table.rename(columns={"weights": "weight"}).sort_values(
            "pattern", key=abs, ascending=False, ignore_index=True
        )
