"""The result of a cross-validation."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mindread.decoding.fits import Fits
from mindread.runtime.parallel import generator
from mindread.validation.intervals import INDEPENDENT, intervals
from mindread.validation.permutations import score_p_value
from mindread.validation.scores import Z95, HeldOut, decide, main_score, score

if TYPE_CHECKING:
    import xarray as xr

KIND = "study"


@dataclass(frozen=True, repr=False, eq=False)
class Study:
    """What `cross_validate` found: each row's prediction, the scores, and how sure those are.

    Print it for a summary. `load` opens a saved one.

    Attributes
    ----------
    classes : list
        The classes. Of two, the positive one is last. A regression has none.
    scores : dict
        How well the rows were predicted, by the name of the score, such as "auc" or "r2".
    intervals : dict
        The low and high end of each score's 95% interval.
    null : DataFrame
        The scores on shuffled labels, with a row for each permutation.
    site_scores : DataFrame or None
        The scores in each stratum. Without strata, those in each group, if groups are large and mix labels. `lower`
        and `upper` are the interval of the main score.
    comparisons : DataFrame
        The scores of the confounds alone and of each modality alone, on the same folds. `difference` is the study's
        lead over each in the main score, with its interval from `lower` to `upper`.
    modality_shares : dict
        The share of the signal that the model of all rows gives to each modality (of its prior variance).
    scheme : str
        What was done, in sentences for a methods section.
    seed : int
        The seed that was used.
    n_alike : int
        How many rows were kept together in the folds because they are far more alike than any others.
    added_value : DataFrame or None
        With confounds, a row for each score: its value with the `confounds` alone, and with `both` them and the
        features. Their `difference` has a 95% interval from `lower` to `upper`, and a p-value `p`.
    gaps : ndarray of shape (row,) or None
        In a regression, the predicted less the observed score, after taking off what is usual at that observed score
        and those confounds. For age, this is the brain-age gap.
    index, truth, values, prevalence, held, cases, fits
        Internal: the arrays behind `predictions` and the scores.
    """

    classes: list
    index: pd.Index
    truth: np.ndarray  # (row,) class indices, or values
    values: np.ndarray  # (row, class) probabilities, or (row, 2): mean and variance
    prevalence: np.ndarray  # (class,) in the training folds
    scores: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    null: pd.DataFrame
    site_scores: pd.DataFrame | None
    comparisons: pd.DataFrame
    modality_shares: dict[str, float]
    scheme: str
    seed: int
    n_alike: int = 0
    added_value: pd.DataFrame | None = None
    gaps: np.ndarray | None = None
    held: HeldOut | None = None  # every fold's predictions; format 1 has none
    cases: np.ndarray | None = None  # (row,) codes of what intervals count as one person
    fits: Fits | None = field(default=None)  # for maps and the saved model, and not itself saved

    @property
    def kind(self) -> str:
        """The kind of study: "binary", "multiclass" or "regression"."""
        return {0: "regression", 2: "binary"}.get(len(self.classes), "multiclass")

    @property
    def main_score(self) -> str:
        """The name of the score to quote.

        It is "auc" for two classes and "balanced_accuracy" for more. For a regression it is "r2", or "partial_r2" if
        there are confounds.
        """
        return main_score(self.scores)

    @property
    def n_samples(self) -> int:
        """How many rows there are."""
        return len(self.truth)

    @property
    def threshold(self) -> float | np.ndarray | None:
        """The probability above which a row is called positive, which is the share of positives in training.

        More than two classes have one each, and the class that is furthest above its own wins. A regression has None.
        """
        return float(self.prevalence[1]) if self.kind == "binary" else self.prevalence if self.classes else None

    @property
    def p_values(self) -> dict[str, float]:
        """Each score's p-value: how often shuffled labels did as well. The dict is empty without permutations."""
        if not len(self.null):
            return {}
        return {name: score_p_value(name, value, self.null[name].to_numpy()) for name, value in self.scores.items()}

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A row for each input row, in order, averaged over the folds that tested it.

        For classes it has the true `label`, the `predicted` one and its `probability`. Of two classes that is always
        the positive one's, and more than two each add a `probability_CLASS`.

        For a score it has `observed`, `predicted`, the `sd`, a 95% interval from `lower` to `upper`, and the `gap`.
        `from_confounds` is what any confounds predict alone.
        """
        frame = prediction_table(self.values, self.classes, self.prevalence).set_axis(self.index)
        if self.classes:
            frame.insert(0, "label", pd.Index(self.classes)[self.truth])
        else:
            frame.insert(0, "observed", self.truth)
        if self.held is not None and self.held.baseline is not None:
            frame["from_confounds"] = self.held.averaged(self.held.baseline[:, None])[:, 0]
        if self.gaps is not None:
            frame["gap"] = self.gaps
        return frame

    @property
    def confusion(self) -> pd.DataFrame | None:
        """How many rows of each true class (down) were called each class (across). None for a regression."""
        if not self.classes:
            return None
        counts = np.zeros((len(self.classes),) * 2, int)
        np.add.at(counts, (self.truth[self._tested], decide(self.values[self._tested], self.prevalence)), 1)
        return pd.DataFrame(counts, pd.Index(self.classes, name="label"), pd.Index(self.classes, name="predicted"))

    @property
    def roc(self) -> pd.DataFrame | None:
        """For two classes, the ROC curve of all the probabilities. Its area is near the AUC, which is within folds."""
        from sklearn.metrics import roc_curve

        if self.kind != "binary":
            return None
        false, true, _ = roc_curve(self.truth[self._tested], self.values[self._tested, 1])
        return pd.DataFrame({"false_positive_rate": false, "true_positive_rate": true})

    @property
    def calibration(self) -> pd.DataFrame:
        """Mean prediction against mean outcome, in up to ten bins of equal size. Several classes are pooled."""
        truth, values = self.truth[self._tested], self.values[self._tested]
        predicted, observed = values[:, 0], truth
        if self.classes:
            shown = np.array([1]) if self.kind == "binary" else np.arange(len(self.classes))
            predicted, observed = values[:, shown].ravel(), (truth[:, None] == shown).ravel()
        bins = np.array_split(np.argsort(predicted, kind="stable"), min(max(len(truth) // 15, 2), 10))
        rows = [(predicted[part].mean(), observed[part].mean(), len(part)) for part in bins]
        return pd.DataFrame(rows, columns=["predicted", "observed", "count"])

    def summary(self) -> pd.DataFrame:
        """List the scores.

        Returns
        -------
        DataFrame
            A row for each score, with its value, its 95% interval and any p-value. Each of the `comparisons` has a
            column too.
        """
        table = pd.DataFrame(self.intervals, ["2.5%", "97.5%"]).T
        table.insert(0, "score", pd.Series(self.scores))
        others = self.comparisons[list(self.scores)].T
        return pd.concat([table.assign(p=self.p_values) if len(self.null) else table, others], axis=1)

    def __repr__(self) -> str:
        import textwrap

        tables = [title + "\n\n" + table.to_string(float_format="{:.3f}".format) for title, table in self._tables]
        return "\n\n".join([*tables, textwrap.fill(self.scheme, 100)])

    def _repr_html_(self) -> str:
        from html import escape

        number = "{:.3f}".format
        tables = [f"<p><b>{escape(title)}</b></p>{table.to_html(float_format=number)}" for title, table in self._tables]
        return f"{''.join(tables)}<p>{escape(self.scheme)}</p>"

    def save(self, path: str | Path) -> None:
        """Save the study for `load`. The file holds each row's label and prediction, and no features.

        Parameters
        ----------
        path : str or Path
            The netCDF file to write, such as "study.nc".
        """
        from mindread.files.store import write_result

        write_result(path, self.to_tree(), KIND, {"seed": self.seed})

    def to_tree(self) -> "xr.DataTree":
        """Give the study as xarray's groups of arrays.

        Returns
        -------
        xarray.DataTree
            The groups that a saved study holds.
        """
        from mindread.decoding.study_tree import to_tree

        return to_tree(vars(self))

    @classmethod
    def from_tree(cls, tree: "xr.DataTree") -> "Study":
        """Internal: rebuild a saved study.

        Parameters
        ----------
        tree : xarray.DataTree
            What `to_tree` gave.

        Returns
        -------
        Study
            The study.
        """
        from mindread.decoding.study_tree import fields_from_tree

        return cls(**fields_from_tree(tree))

    @property
    def _tested(self) -> np.ndarray:
        return ~np.isnan(self.values[:, 0])

    @property
    def _tables(self) -> list[tuple[str, pd.DataFrame]]:
        tables = [(self._title, self.summary())]
        if self.added_value is not None:
            tables.append(("What the features add to the confounds", self.added_value.dropna(axis=1, how="all")))
        return tables

    @property
    def _title(self) -> str:
        if not self.classes:
            return f"Regression on {self.n_samples:,} rows"
        counts = [f"{count:,} {label}" for label, count in zip(self.classes, np.bincount(self.truth), strict=True)]
        return f"Classification of {self.n_samples:,} rows: " + (
            f"{counts[1]} (positive) against {counts[0]}" if self.kind == "binary" else ", ".join(counts)
        )


def prediction_table(values: np.ndarray, classes: list[Any], prevalence: np.ndarray) -> pd.DataFrame:
    """From (row, class) probabilities or, with no classes, from each row's mean and variance."""
    if not classes:
        mean, sd = values[:, 0], np.sqrt(values[:, 1])
        return pd.DataFrame({"predicted": mean, "sd": sd, "lower": mean - Z95 * sd, "upper": mean + Z95 * sd})
    chosen = decide(values, prevalence)
    frame = pd.DataFrame({"predicted": pd.Index(classes)[chosen].where(~np.isnan(values[:, 0]))})
    if len(classes) == 2:
        return frame.assign(probability=values[:, 1])
    each = {f"probability_{label}": column for label, column in zip(classes, values.T, strict=True)}
    return frame.assign(probability=values[np.arange(len(chosen)), chosen], **each)


def score_cohort(
    truth: np.ndarray,
    predictions: np.ndarray,
    reference: Any,
    regression: bool = False,
    seed: int = 0,
    cases: np.ndarray | None = None,
) -> tuple[dict[str, float], dict[str, tuple[float, float]]]:
    """Scores and 95% intervals of one model on new people. See `HeldOut.of_one_model`. `cases` are people's codes."""
    held = HeldOut.of_one_model(truth, predictions, reference, regression)
    return score(held), intervals(
        held, held.rows if cases is None else cases, INDEPENDENT, generator(seed, "intervals")
    )
