"""The order in which trials were shown, and which stimulus came before each one-back trial."""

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
    session: str | None = None


class Shown(NamedTuple):
    """Every trial of a table, in order. One that timed out, or that `where` did not select, was still seen."""

    rows: np.ndarray
    trial_of: np.ndarray
    """For each row of the table that is among `rows`."""
    is_first: np.ndarray
    """For each trial, whether a sequence restarts with it."""

    @classmethod
    def each_row(cls, n_rows: int) -> "Shown":
        """For where the order does not matter."""
        return cls(np.arange(n_rows), np.arange(n_rows), np.ones(n_rows, bool))


def shown_trials(
    whole: Table, selected: Table, columns: StimulusColumns, answered: np.ndarray, order: Order, by_number: bool
) -> Shown:
    """Trials are taken as the rows come or, if each has one row and a number of its own, `by_number`."""
    seen = columns.values(whole, strict=False).reshape(len(whole), -1)
    person, block, trial, session = (_codes(whole, column) for column in order)
    rows = np.flatnonzero(answered | columns.shown(whole) | whole.damaged)
    rows = rows[np.lexsort((person[rows], whole.origin[rows]))]
    if order.trial is not None and by_number:
        keys = np.array([whole.numbers(order.trial, strict=False), block, session, person, whole.origin])[:, rows]
        ranks = np.lexsort(keys)
        if np.isfinite(keys).all() and _changes(keys.T[ranks]).all():
            rows = rows[ranks]
    restarts = _changes(np.column_stack([whole.origin, person, block, session])[rows])
    if order.trial is not None:
        starts = restarts | _changes(trial[rows])
    else:
        starts = restarts | _changes(seen[rows])
        wanted = np.isin(rows, selected.row)
        edges = np.flatnonzero(_changes(whole.origin[rows]))
        for file in np.split(np.arange(len(rows)), edges[1:]) if len(rows) else ():
            name = whole.origins[whole.origin[rows[file[0]]]].name
            starts[file] |= _repeats(name, starts[file], answered[rows[file]], wanted[file])
    trial_of = np.zeros(len(whole), int)
    trial_of[rows] = np.cumsum(starts) - 1
    return Shown(rows, trial_of, restarts[starts])


def pair_with_previous(whole: Table, usable: Table, columns: StimulusColumns, shown: Shown) -> tuple[Table, np.ndarray]:
    """The usable rows that have a previous stimulus, and their (previous, current) pairs."""
    seen, trial_of = columns.values(whole, strict=False)[:, 0], shown.trial_of
    known = shown.rows[np.isfinite(seen[shown.rows]).all(axis=1)]
    stimulus = np.full((len(shown.is_first), seen.shape[1]), np.nan)
    stimulus[trial_of[known]] = seen[known]

    last = len(usable) - 1 - np.unique(trial_of[usable.row][::-1], return_index=True)[1]
    usable = usable.keep(np.isin(np.arange(len(usable)), last), "another row of the same trial")
    usable = usable.keep(~shown.is_first[trial_of[usable.row]], "no previous stimulus")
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
