"""How far a study's single predictions can be trusted."""

from collections.abc import Sequence
from numbers import Real

import numpy as np
import pandas as pd

from mindread.decoding.study import Study
from mindread.runtime.errors import MindreadError
from mindread.validation import predictive_values as bayes
from mindread.validation.calibration import Estimate, slope_of_classes, slope_of_scores
from mindread.validation.intervals import CROSS_VALIDATED


def calibration_slope(study: Study) -> Estimate:
    """Format 1 does not say which rows are one person's, so its slope has no interval."""
    tested = ~np.isnan(study.values[:, 0])
    truth, values = study.truth[tested], study.values[tested]
    cases = np.zeros(len(truth), int) if study.cases is None else study.cases[tested]
    if study.classes:
        return slope_of_classes(truth, values, cases, CROSS_VALIDATED)
    return slope_of_scores(truth, values[:, 0], cases, CROSS_VALIDATED)


def predictive_values(study: Study, prevalence: float | Sequence[float] | None = None) -> pd.DataFrame:
    """A row for each prevalence, by default the sample's own: `ppv` and `npv`, each with the ends of its interval."""
    if study.kind != "binary":
        raise MindreadError("Predictive values need two classes. Choose them with positive and negative.")
    given = study.truth.mean() if prevalence is None else prevalence
    shares = np.atleast_1d(np.array(given, object)).tolist()
    for share in shares:
        if not (isinstance(share, Real) and 0 < float(share) < 1):
            raise MindreadError(f"The prevalence is {share!r}. Give a share between 0 and 1, such as 0.02 for 2%.")
    sensitivity, specificity = (Estimate(study.scores[n], *study.intervals[n]) for n in ("sensitivity", "specificity"))
    rows = [np.ravel(bayes.predictive_values(sensitivity, specificity, float(share))) for share in shares]
    columns = [name + end for name in ("ppv", "npv") for end in ("", "_lower", "_upper")]
    return pd.DataFrame(rows, pd.Index(shares, float, name="prevalence"), columns)
