"""Who took part, as the first table of a paper describes them."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from mindread.brain.cohort.design import StudyDesign
from mindread.brain.options import Options
from mindread.decoding.confounds import Confounds
from mindread.files.cells import key


def by_group(
    design: StudyDesign, options: Options, coding: Confounds, incomplete: Mapping[str, np.ndarray]
) -> pd.DataFrame:
    """Rows for each `group`, which is a class or, in a regression, "all". Their `kind` says what `n` counts:

    rows, people   all that were used
    quantity       the same rows, with the `mean` and `sd` of the `variable`
    level          the rows with this `level` of the `variable`
    missing        the rows that lack some or all of the modality named in `variable`, as marked in `incomplete`
    """
    coded = [confound.name for confound in coding.columns if confound.levels]
    quantities = {options.label: design.y} if options.regression else {}
    quantities |= {name: design.confounds[name].to_numpy() for name in coding.names if name not in coded}
    if options.strata and key(options.strata) not in map(key, coded):
        coded.append(options.strata)
    categories = {name: design.people.labels(name) for name in coded}
    groups = np.full(len(design.y), "all") if options.regression else design.y

    lines: list[tuple] = []
    for group in sorted(set(map(str, groups))):
        own = groups == group
        lines.append((group, "rows", "", "", own.sum()))
        lines.append((group, "people", "", "", len(set(design.identity.persons[own]))))
        for name, values in quantities.items():
            lines.append((group, "quantity", name, "", own.sum(), values[own].mean(), values[own].std(ddof=1)))
        for name, labels in categories.items():
            lines += [(group, "level", name, level, (labels[own] == level).sum()) for level in sorted(set(labels))]
        lines += [(group, "missing", name, "", rows[own].sum()) for name, rows in incomplete.items() if rows.any()]
    columns = ["group", "kind", "variable", "level", "n", "mean", "sd"]
    return pd.DataFrame([dict(zip(columns, line, strict=False)) for line in lines], columns=columns)
