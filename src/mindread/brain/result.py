"""What `classify` and `regress` return."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mindread.brain.findings.digest import conclusions, printed
from mindread.brain.findings.outcome import Cohort, Outcome
from mindread.brain.findings.wording import class_counts, identification
from mindread.brain.new_people.explanation import Explanation, explain
from mindread.brain.new_people.prediction import Prediction, predict
from mindread.brain.new_people.reading import NewCohort
from mindread.brain.new_people.training import read_roster
from mindread.decoding import reliability
from mindread.files.codes import Missing
from mindread.files.reader import Source
from mindread.files.where import Where, parse_where
from mindread.runtime.errors import MindreadError
from mindread.runtime.parallel import worker_count
from mindread.validation.calibration import Estimate

if TYPE_CHECKING:
    from mindread.files.store import Stored


class BrainResult(Outcome):
    """A validated study, its maps, and the model fitted to everyone, which can be saved and applied to new people."""

    @classmethod
    def from_stored(cls, stored: "Stored", path: str | Path) -> "BrainResult":
        """The result that was read from `path`."""
        from mindread.brain.findings.stored import restore

        result = cls(**vars(restore(stored)))
        result.roster = read_roster(Path(path).expanduser(), result.distances)
        return result

    def predict(
        self,
        table: Source,
        *,
        images: Any = None,
        join: Any = None,
        participant: str | None = None,
        where: Where = None,
        missing: Missing = None,
        controls: Where = None,
        n_jobs: int | None = None,
    ) -> Prediction:
        """Predict a second cohort, and score those in it who have a label and were not trained on.

        Give `images` if they are named another way. The codes in `missing` add to those of the study.
        `controls` is a condition, as in `where`, on the rows from which to learn each new site's offset.
        """
        given = Cohort(table, images, join, participant, where, missing, controls)
        return predict(NewCohort.read(self, given), worker_count(n_jobs))

    def explain(
        self,
        person: object,
        table: "Source | None" = None,
        *,
        images: Any = None,
        join: Any = None,
        participant: str | None = None,
        where: Where = None,
        missing: Missing = None,
        controls: Where = None,
        n_jobs: int | None = None,
    ) -> Explanation:
        """Split one person's latent mean among the voxels. `person` is an ID in `table`, by default the study's own."""
        given = Cohort(table, images, join, participant, where, missing, controls)
        if table is None:
            if self.source is None:
                raise MindreadError("A saved model holds nobody's data. Give the table that lists this person.")
            own, where = self.source, [*self.settings["where"], *map(str, parse_where(where))]
            given = Cohort(
                own.table, own.images if images is None else images, own.join, participant, where, missing, controls
            )
        return explain(NewCohort.read(self, given), person, worker_count(n_jobs))

    @property
    def calibration_slope(self) -> Estimate:
        """The slope of the outcome on the held-out predictions, with its 95% interval. Below 1 they are too bold."""
        return reliability.calibration_slope(self.study)

    def predictive_values(self, prevalence: float | Sequence[float] | None = None) -> pd.DataFrame:
        """How often a positive call (`ppv`) and a negative one (`npv`) are right, with 95% intervals.

        There is a row for each `prevalence`: by default the study's option of that name, or else the sample's own.
        """
        return reliability.predictive_values(
            self.study, self.settings.get("prevalence") if prevalence is None else prevalence
        )

    def summary(self) -> dict[str, Any]:
        """What `summary.json` holds."""
        study = self.study
        modalities = [
            {"name": m.name, "source": m.source, "n_used": len(m.positions), "n_missing": m.n_missing}
            | {"share": study.modality_shares[m.name], "smoothing": m.preparation.smoothing, "choices": m.choices}
            for m in self.modalities
        ]
        return {
            "kind": self.kind,
            "n_samples": self.n_samples,
            "n_people": self.identified.n_people if self.identified else None,
            "identification": identification(self),
            "classes": class_counts(self),
            **conclusions(self),
            "scores": self.scores,
            "intervals": self.intervals,
            "p_values": self.p_values,
            "added_value": {} if self.added_value is None else self.added_value.to_dict("index"),
            "gap": self._gap(),
            "comparisons": study.comparisons.to_dict("index"),
            "site_scores": {} if study.site_scores is None else study.site_scores.to_dict("index"),
            "modalities": modalities,
            "saved_model_error": self.model.error,
            "left_out": self.left_out,
            "scheme": study.scheme,
            "settings": self.settings,
        }

    def _gap(self) -> dict[str, float]:
        """The gaps' SD, and the errors' slope on the observed score, which they are free of."""
        if self.study.gaps is None or self.model.gap_line is None:
            return {}
        return {"sd": float(np.nanstd(self.study.gaps)), "slope_removed": float(self.model.gap_line[-1])}

    def save(self, path: str | Path) -> None:
        """Write the result to one netCDF file, without anyone's ID or image. `mindread.load` reads it."""
        from mindread.brain.findings.stored import save

        save(self, path)

    def __repr__(self) -> str:
        return printed(self)
