import numpy as np
import pandas as pd
import pytest

import mindread as mr


def test_a_cell_that_one_person_at_a_site_has_is_not_saved_as_the_sites_mean():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(80, 3)), columns=["f0", "f1", "f2"])
    table = table.assign(site=np.repeat(list("abcd"), 20), score=table.f0 + table.f1 + rng.normal(size=80))
    table.loc[0, "f0"], table.loc[1:19, "f0"] = 2.5, np.nan
    result = mr.regress(table, target="score", features="f*", confounds="site", cv=2, repeats=1)
    part, fits = result.model.parts[0], result.study.fits
    assert abs(fits.design[0] @ part.means[:, 0] * part.scales[0] - 2.5) > 2

    [posterior] = fits.posteriors
    exact = posterior.cavity_mean + posterior.cavity_variance * posterior.alpha
    assert result.predict(table).predictions.predicted.to_numpy()[1:] == pytest.approx(exact[1:], abs=0.01)
