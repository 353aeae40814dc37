"""What `classify` and `regress` return."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from mindread.brain.arguments import Images, Tables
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
from mindread.runtime.docstrings import explained
from mindread.runtime.errors import MindreadError
from mindread.runtime.parallel import worker_count
from mindread.validation.calibration import Estimate

if TYPE_CHECKING:
    from mindread.files.store import Stored


@explained
class BrainResult(Outcome):
    """What `classify` and `regress` found: scores, predictions, maps, and a model for new people.

    Print it for a summary. `load` opens a saved one.

    Attributes
    ----------
    study : Study
        The rest of the cross-validation, such as the ROC curve, the scores by site and those of shuffled labels.
    regions : DataFrame
        With an atlas, the maps summed up by region, as in regions.tsv.
    clusters : DataFrame
        With permutations, the peak and size of each significant cluster, as in clusters.tsv.
    participants : DataFrame or None
        A description of each `group`, as for a paper's first table. A row's `kind` is "rows", "people", "quantity"
        (with its `mean` and `sd`), "level" or "missing", and `n` is its count. Results of version 0.1.0 have none.
    left_out : dict
        How many rows of the table were not used, for each reason.
    settings : dict
        The options of the study.
    modalities, values, model, distances, confounds, identified, table_checksum, people, checksums, source, roster
        Internal: the stored form of the maps and the model, and who took part.

    Examples
    --------
    >>> import mindread as mr
    >>> table = mr.simulate_cohort("cohort", n=40, loss=0.3, voxel_size=8)
    >>> mr.classify(table, images="image", label="group", positive="patient").save("model.nc")
    >>> second = mr.simulate_cohort("second", n=20, loss=0.3, voxel_size=8, seed=1)
    >>> prediction = mr.load("model.nc").predict(second)
    >>> prediction.n_scored, prediction.scores["auc"] > 0.8
    (20, True)
    """

    @classmethod
    def from_stored(cls, stored: "Stored", path: str | Path) -> "BrainResult":
        """Internal: rebuild a saved result.

        Parameters
        ----------
        stored : Stored
            What the file holds.
        path : str or Path
            Where it was read from. Predictions beside it say who took part.

        Returns
        -------
        BrainResult
            The result.
        """
        from mindread.brain.findings.stored import restore

        result = cls(**vars(restore(stored)))
        result.roster = read_roster(Path(path).expanduser(), result.distances)
        return result

    def predict(
        self,
        table: Source,
        *,
        images: Images | None = None,
        join: Tables | None = None,
        participant: str | None = None,
        where: Where = None,
        missing: Missing = None,
        controls: Where = None,
        n_jobs: int | None = None,
    ) -> Prediction:
        """Predict a second cohort, and score those in it who have a label and were not trained on.

        Parameters
        ----------
        table : path or DataFrame
            The new people, with the columns that the study used.
        images : str, or list of str, paths or nibabel images, optional
            Where the new images are, if they are not named as in the study. Give a column or a pattern for each
            modality, in the study's order.

            A model that was trained on a list of images always needs this.
        join, participant, where
            As in `classify`.
        missing
            As in `classify`. These codes add to those of the saved result.
        controls : str, list of str or dict, optional
            A condition that picks the control people, such as "group=control". Each new site's offset is then learned
            from its own controls, of whom it needs five.
        n_jobs
            As in `fit`.

        Returns
        -------
        Prediction
            Each person's prediction, and the scores.
        """
        given = Cohort(table, images, join, participant, where, missing, controls)
        return predict(NewCohort.read(self, given), worker_count(n_jobs))

    def explain(
        self,
        person: str | int,
        table: Source | None = None,
        *,
        images: Images | None = None,
        join: Tables | None = None,
        participant: str | None = None,
        where: Where = None,
        missing: Missing = None,
        controls: Where = None,
        n_jobs: int | None = None,
    ) -> Explanation:
        """Split one person's prediction into what each voxel or feature adds to it.

        Parameters
        ----------
        person : str or int
            The person's ID. If the table has no IDs, give the number of their row, from 1.
        table : path or DataFrame, optional
            The table that lists them. The default is the study's own, which a loaded result does not have.
        images, join, participant, where, missing, controls, n_jobs
            As in `BrainResult.predict`.

        Returns
        -------
        Explanation
            A map of contributions for each modality.
        """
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
        """The slope of the outcome on the predictions: its `value`, and a 95% interval from `lower` to `upper`.

        A slope of 1 is ideal. Below 1 the predictions are too bold, and above 1 too cautious.
        """
        return reliability.calibration_slope(self.study)

    def predictive_values(self, prevalence: float | Sequence[float] | None = None) -> pd.DataFrame:
        """Say how often a positive or a negative call would be right, for two classes.

        Parameters
        ----------
        prevalence : float or list of float, optional
            The share of positive people where the model would be used. The default is the study's option of this name,
            or else the share in the sample.

        Returns
        -------
        DataFrame
            A row for each prevalence. `ppv` is the share of positive calls that are right, and `npv` the share of
            negative ones. Each has a 95% interval, such as `ppv_lower` to `ppv_upper`.
        """
        return reliability.predictive_values(
            self.study, self.settings.get("prevalence") if prevalence is None else prevalence
        )

    def summary(self) -> dict[str, object]:
        """Gather the findings, scores and settings.

        Returns
        -------
        dict
            What the command writes to summary.json.
        """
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
        """Save the result for `load`. The file holds nobody's image and no column of IDs.

        Parameters
        ----------
        path : str or Path
            The netCDF file to write, such as "model.nc".
        """
        from mindread.brain.findings.stored import save

        save(self, path)

    def __repr__(self) -> str:
        return printed(self)
