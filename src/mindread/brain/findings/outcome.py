"""What a study found and learned: the data of a `BrainResult`."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mindread.brain.arguments import Map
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
    settings: dict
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
        """The kind of study: "binary", "multiclass" or "regression"."""
        return self.study.kind

    @property
    def classes(self) -> list[str]:
        """The names of the classes. Of two, the positive one is last. A regression has none."""
        return [] if self.kind == "regression" else list(map(str, self.study.classes))

    @property
    def outputs(self) -> list[str]:
        """What each map is of: the positive class, each of several classes, or the score."""
        return {"binary": self.classes[1:], "multiclass": self.classes}.get(self.kind, [self.settings["label"]])

    @property
    def n_samples(self) -> int:
        """How many rows of the table were used."""
        return self.study.n_samples

    @property
    def scores(self) -> dict[str, float]:
        """How well people were predicted, by the name of the score, such as "auc" or "r2"."""
        return self.study.scores

    @property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """The low and high end of each score's 95% interval."""
        return self.study.intervals

    @property
    def p_values(self) -> dict[str, float]:
        """Each score's p-value. The dict is empty if the study had no permutations."""
        return self.study.p_values

    @property
    def added_value(self) -> pd.DataFrame | None:
        """What the images or features add to the confounds, as `Study` describes it. None without confounds."""
        return self.study.added_value

    @property
    def earlier_scores(self) -> bool:
        """Whether this is a regression of version 0.1.0, whose R² and correlation are against each fold's mean."""
        return self.kind == "regression" and self.study.held is None

    @property
    def predictions(self) -> pd.DataFrame:
        """Each row's prediction by models that had not seen it, as in predictions.tsv. A loaded result has no IDs."""
        frame = pd.concat([self.people, self.study.predictions], axis=1).assign(distance=self.distances)
        return frame if self.checksums is None else frame.assign(checksum=self.checksums)

    def index(self, modality: str | None) -> int:
        """Internal: find a modality.

        Parameters
        ----------
        modality : str or None
            Its name, or None for the first.

        Returns
        -------
        int
            Its position in `modalities`.
        """
        names = [known.name for known in self.modalities]
        if modality is not None and modality not in names:
            raise MindreadError(f"There is no modality {quoted(modality)}. There are {listed(names)}.")
        return 0 if modality is None else names.index(modality)

    def maps(self, modality: str | None = None) -> dict[str, Map] | pd.DataFrame:
        """Give the maps of where the signal lies.

        "pattern" shows where the data differ along with the prediction, and is the map to report. "weights" is what the
        model multiplies each voxel by. "stability" is the share of folds that agree on that weight's sign. A curved
        model has neither of those two. Permutations add the corrected p-values "pattern_p" and "cluster_p", and
        `by_region` adds each region's "share".

        Parameters
        ----------
        modality : str, optional
            The name of the modality, or of one of its hemispheres. The default is the first modality.

        Returns
        -------
        dict or DataFrame
            For images, a dict of nibabel images by the map's name, on the input's grid. If each hemisphere had its own
            file, each map is a dict of "left" and "right". For connectomes, each map is a matrix in a DataFrame. For
            features there is one DataFrame, with a column for each map.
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
        """List a connectome's maps by edge.

        Parameters
        ----------
        modality : str, optional
            The name of the connectome. The default is the first one.

        Returns
        -------
        DataFrame
            A row for each edge, with its two regions and a column for each map. The strongest pattern is first.
        """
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
