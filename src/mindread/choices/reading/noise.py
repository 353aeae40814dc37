"""Noise levels that differ between the stimuli of a trial."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np

from mindread.choices.reading.stimuli import listify
from mindread.files.cells import key, quoted
from mindread.files.join import Joined
from mindread.runtime.errors import MindreadError


def noise_entries(noise_by: Any, n_stimuli: int) -> tuple[Any, list[str]]:
    """The one column for all the stimuli, or else a column or a name for each."""
    if not isinstance(noise_by, list | tuple):
        return noise_by, []
    entries = listify("noise_by", noise_by)
    if len(entries) == 1:
        return entries[0], []
    if len(entries) != n_stimuli:
        raise MindreadError(
            f"noise_by lists {len(entries)} entries for {n_stimuli} stimuli. Give one column, or a column or a name "
            "for each stimulus."
        )
    return None, entries


def noise_columns(rows: Joined, entries: Sequence[str]) -> list[str]:
    """The entries that are columns. The rest are names, unless one looks like a slip for a column."""
    headers = {key(name): name for table in rows.tables() for name in table.columns}
    for entry in entries:
        for near in [] if rows.has(entry) else get_close_matches(key(entry), headers, 1, 0.85):
            raise MindreadError(
                f"noise_by has {quoted(entry)}, which is no column. Did you mean {quoted(headers[near])}? "
                "If it is the name of a noise level, choose one less like that."
            )
    return [entry for entry in entries if rows.has(entry)]


def noise_labels(rows: Joined, entries: Sequence[str]) -> np.ndarray:
    """(trial, stimulus)"""
    return np.column_stack([rows.labels(it) if rows.has(it) else np.full(len(rows), it, object) for it in entries])
