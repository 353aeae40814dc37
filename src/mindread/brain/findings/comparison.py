"""Several results of the same people, set against each other."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from mindread.brain.findings.outcome import Outcome
from mindread.brain.findings.wording import SCORE_NAMES
from mindread.decoding.comparison import compare_studies
from mindread.decoding.study import Study
from mindread.files.cells import key, quoted
from mindread.runtime.errors import MindreadError, MindreadWarning
from mindread.validation.scores import LOWER_IS_BETTER


def has_studies(given: Any) -> bool:
    """Whether this is a brain result or a `Study`, or holds one."""
    items = given.values() if isinstance(given, Mapping) else given if isinstance(given, list | tuple) else [given]
    return any(isinstance(item, Outcome | Study) for item in items)


def compare_results(results: Any) -> pd.DataFrame:
    """The table of `compare_studies`, with rows matched by ID wherever the results know their IDs."""
    if not isinstance(results, Mapping):
        raise MindreadError('Name the results to compare, as in compare({"linear": result, "curved": other}).')
    for name, each in results.items():
        if not isinstance(each, Outcome | Study):
            raise MindreadError(f"{quoted(name)} is not a brain study, as others are. Give results all of one kind.")
    studies = {name: each if isinstance(each, Study) else each.study for name, each in results.items()}
    people = {name: ids for name, each in results.items() if (ids := _ids(each)) is not None}
    table = compare_studies(studies, people)
    (first, ours), *others = ((name, _confounds(each)) for name, each in results.items())
    for name, theirs in others:
        both_named = isinstance(ours, frozenset) and isinstance(theirs, frozenset)
        if bool(ours) != bool(theirs) or (both_named and ours != theirs):
            message = f"{quoted(first)} and {quoted(name)} have different confounds, which are part of the difference."
            warnings.warn(message, MindreadWarning, stacklevel=3)
    return table


def _ids(result: Outcome | Study) -> np.ndarray | None:
    if isinstance(result, Study):  # unnamed numbers are only the positions in some table
        return result.index.to_numpy() if result.index.name or result.index.dtype.kind == "O" else None
    if result.people is not None:
        return result.people.participant.to_numpy() if "participant" in result.people else None
    if result.roster is None or "participant" not in result.roster:
        return None
    return result.roster.sort_values("row", kind="stable").participant.to_numpy()


def _confounds(result: Outcome | Study) -> frozenset[str] | bool:
    """Their names or, since a Study does not keep those, whether there were any."""
    if isinstance(result, Study):
        return "confounds only" in result.comparisons.index
    return frozenset(map(key, result.settings["confounds"]))


def printed_comparison(table: pd.DataFrame) -> str:
    """A block for each pair."""
    blocks = []
    for (model, against), rows in table.groupby(["model", "against"], sort=False):
        scores = rows.droplevel(["model", "against"])
        lines = [f"A is {model}, and B is {against}.", f"  {'':<26}{'A':>9}{'B':>9}{'A - B':>9}   95% interval"]
        for name in filter(scores.index.__contains__, SCORE_NAMES):
            value, other, difference, lower, upper = scores.loc[name]
            better = "A" if (difference < 0) == (name in LOWER_IS_BETTER) else "B"
            verdict = f"{better} is better" if lower > 0 or upper < 0 else ""
            numbers = f"{value:9.3f}{other:9.3f}{difference:+9.3f}   {f'{lower:.3f} to {upper:.3f}':<19}"
            lines.append(f"  {SCORE_NAMES[name]:<26}{numbers}{verdict}".rstrip())
        blocks.append("\n".join(lines))
    note = "Differences are paired by person. Where an interval includes 0, neither is shown to be better."
    return "\n\n".join([*blocks, note])
