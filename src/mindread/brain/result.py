"""What `classify` and `regress` return."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mindread.brain.modality import Modality
from mindread.brain.model import Model
from mindread.brain.prediction import Explanation, NewCohort, Prediction
from mindread.brain.wording import MAIN_SCORE, SCORE_NAMES, class_counts, describe, score_lines
from mindread.decoding.confounds import Confounds
from mindread.decoding.study import Study
from mindread.files.cells import listed, quoted
from mindread.files.reader import Source
from mindread.files.where import Where, parse_where
from mindread.runtime.errors import MindreadError
from mindread.runtime.parallel import worker_count


@dataclass(eq=False, repr=False)
class BrainResult:
    """A validated study, its maps, and the model fitted to everyone.

    `study` has the rest of the validation: the permutation null, the ROC curve, scores by site and so on.
    `values` holds each modality's maps as arrays of shape (output, position in the mask).
    `distances` says how far each row lies from the others, as a multiple of the median.
    `people` and `source` say who took part. They are never saved.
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
    people: pd.DataFrame | None = None
    source: tuple[Any, Any] | None = None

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
    def predictions(self) -> pd.DataFrame:
        """Each row's prediction by models that were not trained on it, in the table's order."""
        return pd.concat([self.people, self.study.predictions], axis=1).assign(distance=self.distances)

    def index(self, modality: str | None) -> int:
        """The position of a modality, given by name. None is the first."""
        names = [known.name for known in self.modalities]
        if modality is not None and modality not in names:
            raise MindreadError(f"There is no modality {quoted(modality)}. There are {listed(names)}.")
        return 0 if modality is None else names.index(modality)

    def maps(self, modality: str | None = None) -> Any:
        """`weights`, `pattern`, `stability` and, after permutations, `pattern_p`, of the first or the named modality.

        For images this is a dict of nibabel images on the input's grid. For features it is a DataFrame.
        """
        at = self.index(modality)
        chosen, values = self.modalities[at], self.values[at]
        if chosen.grid is None:
            return chosen.frame(values, self.outputs).rename(columns={"weights": "weight"})
        return {name: chosen.image(value, self.outputs, outside=name == "pattern_p") for name, value in values.items()}

    def predict(
        self,
        table: Source,
        *,
        images: Any = None,
        join: Any = None,
        participant: str | None = None,
        where: Where = None,
        n_jobs: int | None = None,
    ) -> Prediction:
        """Predict a second cohort, and score it if it has labels. Give `images` if they are named another way."""
        return NewCohort.read(self, table, images, join, participant, where).predict(worker_count(n_jobs))

    def explain(
        self,
        person: object,
        table: "Source | None" = None,
        *,
        images: Any = None,
        join: Any = None,
        participant: str | None = None,
        where: Where = None,
        n_jobs: int | None = None,
    ) -> Explanation:
        """Split one person's latent mean among the voxels. `person` is an ID in `table`, by default the study's own."""
        if table is None:
            if self.source is None:
                raise MindreadError("A saved model holds nobody's data. Give the table that lists this person.")
            (table, join), where = self.source, [*self.settings["where"], *map(str, parse_where(where))]
        return NewCohort.read(self, table, images, join, participant, where).explain(person, worker_count(n_jobs))

    def summary(self) -> dict[str, Any]:
        """What `summary.json` holds."""
        study = self.study
        modalities = [
            {"name": m.name, "source": m.source, "n_used": len(m.positions), "n_missing": m.n_missing}
            | {"share": study.modality_shares[m.name]}
            for m in self.modalities
        ]
        return {
            "kind": self.kind,
            "n_samples": self.n_samples,
            "classes": class_counts(self),
            "scores": self.scores,
            "intervals": self.intervals,
            "p_values": self.p_values,
            "comparisons": study.comparisons.to_dict("index"),
            "site_scores": {} if study.site_scores is None else study.site_scores.to_dict("index"),
            "modalities": modalities,
            "left_out": self.left_out,
            "scheme": study.scheme,
            "settings": self.settings,
        }

    def save(self, path: str | Path) -> None:
        """Write the result to one netCDF file, without anyone's ID or image. `mindread.load` reads it."""
        from mindread.brain.storage import save

        save(self, path)

    def __repr__(self) -> str:
        lines = [describe(self), *score_lines(self.scores, self.intervals, self.p_values)]
        main = MAIN_SCORE[self.kind]
        for name, row in self.study.comparisons.iterrows():
            lines.append(f"With {name}: {SCORE_NAMES[main]} {row[main]:.3f}")
        return "\n".join(lines + [f"Left out: {count:,} with {reason}." for reason, count in self.left_out.items()])
