"""Several studies of the same people, set against each other."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from mindread.decoding.study import Study
from mindread.files.cells import key, quoted
from mindread.runtime.errors import MindreadError
from mindread.runtime.parallel import generator
from mindread.validation.grouping import joined
from mindread.validation.intervals import CROSS_VALIDATED, Difference, bootstrap
from mindread.validation.scores import HeldOut


def compare_studies(studies: Mapping[Any, Study], people: Mapping[Any, np.ndarray] | None = None) -> pd.DataFrame:
    """A row for each pair of studies and each score: both values, and the first less the second with its 95% interval.

    `people` has each row's ID, for the studies that know them. Rows are then matched by it.
    """
    if len(studies) < 2:
        raise MindreadError('Give two or more results to compare, such as {"linear": result, "curved": other}.')
    first_name, first = next(iter(studies.items()))
    rows: dict[tuple, list[float]] = {}
    orders = _orders({name: study.n_samples for name, study in studies.items()}, people or {})
    held = {name: _held(study, orders[name]) for name, study in studies.items()}
    for name, study in studies.items():
        if list(map(key, study.classes)) != list(map(key, first.classes)):
            raise MindreadError(f"{quoted(first_name)} and {quoted(name)} have other classes, or another positive one.")
        if not np.allclose(held[name].truth, held[first_name].truth):
            raise MindreadError(
                f"{quoted(first_name)} and {quoted(name)} have different labels. Compare results of the same people, "
                "in the same order, that predict the same column."
            )
    cases = [study.cases[orders[name]] for name, study in studies.items() if study.cases is not None]
    tested = np.all([~np.isnan(study.values[orders[name], 0]) for name, study in studies.items()], axis=0)
    if not tested.any():
        raise MindreadError("No row was tested in all of these results. Run them with the same cv.")
    together = joined(np.arange(first.n_samples)[tested], *(codes[tested] for codes in cases))
    held = {name: each.among(tested) for name, each in held.items()}
    drawn = bootstrap(held, together, CROSS_VALIDATED, generator(first.seed, "intervals"))
    for (model, ours), (against, theirs) in combinations(drawn.items(), 2):
        for name, difference in ours.less(theirs).items():
            if name != "coverage":  # of which more is not better
                rows[model, against, name] = [ours.scores[name], theirs.scores[name], *difference]
    index = pd.MultiIndex.from_tuples(rows, names=["model", "against", "score"])
    return pd.DataFrame(list(rows.values()), index, ["value", "other", *Difference._fields])


def _orders(sizes: Mapping[Any, int], people: Mapping[Any, np.ndarray]) -> dict[Any, np.ndarray]:
    """For each study, its rows in the first one's order."""
    first = next(iter(sizes))
    orders = {}
    for name, size in sizes.items():
        if size != sizes[first]:
            raise MindreadError(
                f"{quoted(first)} has {sizes[first]:,} rows and {quoted(name)} has {size:,}. "
                "Run both on the same people, leaving the others out with where."
            )
        orders[name] = np.arange(size)
        if name in people and first in people:
            ours, theirs = (np.array(list(map(key, people[each]))) for each in (first, name))
            orders[name][np.argsort(ours, kind="stable")] = np.argsort(theirs, kind="stable")
            if strangers := set(ours) ^ set(theirs):
                raise MindreadError(f"Only one of {quoted(first)} and {quoted(name)} has {quoted(min(strangers))}.")
    return orders


def _held(study: Study, order: np.ndarray) -> HeldOut:
    """Format 1 kept only each row's mean prediction. A partial R² is left out, since confounds may differ."""
    held, rows = study.held, np.flatnonzero(~np.isnan(study.values[:, 0]))
    if held is None:
        values, prevalence = (study.values, study.prevalence) if study.classes else (study.values[:, :2], None)
        held = HeldOut(study.truth, rows, 0 * rows, values[rows], prevalence)
    return replace(held, truth=held.truth[order], rows=np.argsort(order)[held.rows], baseline=None)
