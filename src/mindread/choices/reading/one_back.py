"""Which stimulus came before each one-back trial."""

from typing import NamedTuple

import numpy as np

from mindread.choices.reading.stimuli import StimulusColumns
from mindread.files.table import Table
from mindread.runtime.errors import MindreadError


class Order(NamedTuple):
    """The columns that say whose sequence a row is in, where a sequence restarts, and which rows are one trial."""

    participant: str | None
    block: str | None
    trial: str | None


def pair_with_previous(
    whole: Table, selected: Table, usable: Table, columns: StimulusColumns, answered: np.ndarray, order: Order
) -> tuple[Table, np.ndarray]:
    """The usable rows that have a previous stimulus, and their (previous, current) pairs.

    The sequence comes from the `whole` table: a trial that timed out, or that `where` did not select, was still seen.
    """
    seen = columns.values(whole, strict=False)[:, 0]
    person, block, trial = (_codes(whole, column) for column in order)
    rows = np.flatnonzero(answered | columns.shown(whole) | whole.damaged)
    rows = rows[np.lexsort((person[rows], whole.origin[rows]))]
    restarts = _changes(whole.origin[rows]) | _changes(person[rows]) | _changes(block[rows])
    if order.trial is not None:
        starts = restarts | _changes(trial[rows])
    else:
        starts = restarts | _changes(seen[rows])
        wanted = np.isin(rows, selected.row)
        edges = np.flatnonzero(_changes(whole.origin[rows]))
        for file in np.split(np.arange(len(rows)), edges[1:]) if len(rows) else ():
            name = whole.origins[whole.origin[rows[file[0]]]].name
            starts[file] |= _repeats(name, starts[file], answered[rows[file]], wanted[file])

    number = np.cumsum(starts) - 1
    known = np.isfinite(seen[rows]).all(axis=1)
    stimulus = np.full((starts.sum(), seen.shape[1]), np.nan)
    stimulus[number[known]] = seen[rows[known]]
    trial_of = np.zeros(len(whole), int)
    trial_of[rows] = number

    last = len(usable) - 1 - np.unique(trial_of[usable.row][::-1], return_index=True)[1]
    usable = usable.keep(np.isin(np.arange(len(usable)), last), "another row of the same trial")
    usable = usable.keep(~restarts[starts][trial_of[usable.row]], "no previous stimulus")
    usable = usable.keep(np.isfinite(stimulus[trial_of[usable.row] - 1, 0]), "the previous stimulus is unknown")
    return usable, np.stack([stimulus[trial_of[usable.row] - 1], seen[usable.row]], axis=1)


def _repeats(name: str, starts: np.ndarray, answered: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Which rows of a file begin a trial with the same stimulus as the trial before.

    `starts` marks runs of rows with one stimulus. A second response in a run is a repeat. Rows without a response
    ahead of the first are the trial's own events if every run has them, and an unanswered trial if there are more.
    """
    run, first_rows = np.cumsum(starts) - 1, np.flatnonzero(starts)
    if _doubled(run, answered):
        answered = answered & wanted
    at = np.flatnonzero(answered)
    if not len(at):
        return answered
    first = at[_changes(run[at])]
    leading = first - first_rows[run[first]]
    own, extra = leading.min(), leading - leading.min()
    if _doubled(run, answered) or np.count_nonzero(extra) > max(3, 0.3 * len(first)):
        raise MindreadError(
            f"{name} seems to have several rows for each trial, and does not show where one trial ends. "
            "Name the column that numbers the trials with --trial."
        )
    unanswered = np.delete(np.bincount(run), run[first])
    fewest = max(1, own, unanswered.min(initial=own + 1))  # a trial that timed out may lack its response's row
    repeats = answered.copy()
    repeats[first[extra < fewest]] = False
    return repeats


def _doubled(run: np.ndarray, answered: np.ndarray) -> bool:
    """Whether nearly every stimulus has several responses, as when a file copies them to each of a trial's rows."""
    counts = np.bincount(run[answered])
    return bool(np.count_nonzero(counts > 1) > max(2, 0.9 * np.count_nonzero(counts)))


def _changes(values: np.ndarray) -> np.ndarray:
    """Which rows differ from the one above. The first does."""
    differs = values[1:] != values[:-1]
    return np.concatenate([np.ones(min(len(values), 1), bool), differs.any(axis=1) if values.ndim > 1 else differs])


def _codes(table: Table, column: str | None) -> np.ndarray:
    """A number for each row's label. A row without one continues the row above."""
    if column is None:
        return np.zeros(len(table), int)
    labels, numbers = table.labels(column), dict[str, int]()
    codes = np.array([numbers.setdefault(label, len(numbers)) for label in labels])
    return codes[np.maximum.accumulate(np.where(labels != "", np.arange(len(table)), 0))]
