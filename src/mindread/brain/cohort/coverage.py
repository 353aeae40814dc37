"""Who has which modality. A row is used if it has a value in any of them."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mindread.brain.cohort.columns import complete, drop_lacking
from mindread.brain.cohort.people import People
from mindread.brain.cohort.sources import ImageSource, columns_in
from mindread.brain.options import several
from mindread.files.cells import listed, quoted
from mindread.files.where import Where
from mindread.runtime.errors import MindreadError, MindreadWarning

_FEW = 0.2  # of the rows


def choose(everyone: People, where: Where, needed: Sequence[str], features: Sequence[str], images: Any) -> People:
    """The rows that meet the conditions. A joined table that only gives features or images may lack some of them."""
    wanted = [*features, *columns_in(images)]
    has_others = any(map(everyone.table.has, wanted)) or (bool(several(images)) and not columns_in(images))
    return everyone.where_sparing(where, wanted, needed, has_others)


def with_values(
    people: People, tables: Sequence[pd.DataFrame], sources: Sequence[ImageSource], limit: int | None
) -> People:
    """Leave out and count the rows that have nothing to predict from.

    Training has a `limit` on the rows. There, a modality that the tables give for only a few rows marks those as the
    sample, like an imaging substudy of a large cohort.
    """
    blanks = [complete(people, [], source.columns) for source in sources]
    blanks += [np.where(table.isna().all(axis=1), table.columns[0], "").astype(object) for table in tables]
    reasons = [people.why_blank(columns) for columns in blanks]
    lacking = np.where((np.array(blanks) != "").all(axis=0), reasons[0], "")
    for reason in reasons if limit else ():
        if (reason == "").mean() < _FEW:
            lacking = np.where(lacking == "", reason, lacking)
    people, reasons = drop_lacking(people, lacking), [reason[lacking == ""] for reason in reasons]
    if limit and len(people) > limit:
        raise MindreadError(
            f"{people.table.name} has {len(people):,} usable rows, and the limit is {limit:,}. "
            "Choose some with --where."
        )
    for source, reason in zip(sources, reasons, strict=False):
        reason[_unfound(people, source, reason == "", alone=len(reasons) == 1)] = "image"
    return people.keep((np.array(reasons) == "").any(axis=0), "no image")


def _unfound(people: People, source: ImageSource, named: np.ndarray, alone: bool) -> np.ndarray:
    """Which of the rows that name an image have no such file. If most do, the paths must be wrong."""
    some, unfound = replace(people, table=people.table.keep(named, "")), np.zeros(len(people), bool)
    found, names = source.find(some) if named.any() else [], some.names()
    absent = np.array([isinstance(scan, str) for scan in found], bool)
    if absent.sum() > (0.5 if alone else 1 - _FEW) * len(some):
        first = int(absent.argmax())
        raise MindreadError(
            f"There is no image {found[first]} for {quoted(names[first])}, and {absent.sum():,} of the "
            f"{len(some):,} rows have none. Paths start from the table's folder. Correct them, or choose the "
            "rows that have images with --where."
        )
    if absent.any():
        who = listed(dict.fromkeys(names[row] for row in np.flatnonzero(absent)), 6)
        fate = "are left out" if alone else "are used if they have another modality"
        message = f"There is no image for {who}, such as {found[absent.argmax()]}. Those rows {fate}."
        warnings.warn(message, MindreadWarning, stacklevel=3)
    unfound[named] = absent
    return unfound
