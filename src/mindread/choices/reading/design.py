"""The columns of a study's design: covariates of people, the numbers of trials, and what may bias a trial."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mindread.choices.history import NOW, PREVIOUS, RECENT, RESPONSE, STIMULUS, History, Term
from mindread.choices.reading.one_back import Order, Shown
from mindread.choices.reading.stimuli import StimulusColumns, listify
from mindread.files.cells import key, listed, quoted
from mindread.files.ids import is_session_name
from mindread.files.join import Joined
from mindread.files.table import Table
from mindread.runtime.errors import MindreadError

MAX_FACTORS, MAX_COVARIATES, MAX_TERMS = 4, 8, 8


def distinct(option: str, given: Any, limit: int) -> list[str]:
    names = listify(option, given)
    if len(set(map(key, names))) < len(names):
        raise MindreadError(f"{option} names a column twice: {listed(names)}. Give each once.")
    if len(names) > limit:
        raise MindreadError(f"{option} names {len(names)} columns, and the limit is {limit}. Choose fewer.")
    return names


def bias_terms(bias_by: Any) -> list[Term]:
    terms = []
    for text in distinct("bias_by", bias_by, MAX_TERMS):
        when, colon, column = text.partition(":")
        terms.append(Term(key(when), column.strip()) if colon and key(when) in (PREVIOUS, RECENT) else Term(NOW, text))
    return terms


def with_roles(terms: Sequence[Term], whole: Table, response: str | None, columns: StimulusColumns) -> list[Term]:
    """ "response" and "stimulus" stand for those columns, unless the table has others of these names."""
    found = []
    for term in terms:
        name = whole.find(term.column) if whole.has(term.column) else None
        if name is None and key(term.column) == STIMULUS and np.size(columns.entries) == 1:
            name = columns.entries[0][0]
        features = [entry.index(name) for entry in columns.entries if name in entry and columns.catalogue is None]
        if key(term.column) == RESPONSE if name is None else response is not None and name == whole.find(response):
            term = term._replace(role=RESPONSE)
        elif features:
            term = term._replace(role=STIMULUS, feature=columns.features[features[0]])
        if term.role and term.when == NOW:
            raise MindreadError(
                f"bias_by names {quoted(term.column)}, which is the trial's own {term.role}. "
                f'For that of the trial before, write "previous:{term.column}".'
            )
        found.append(term)
    return found


def numbers_or_labels(table: Table, column: str) -> np.ndarray:
    """A column that is mostly numbers must be all numbers."""
    is_numeric = 2 * np.isfinite(table.numbers(column, strict=False)).sum() >= (~table.missing(column)).sum()
    return table.measurements(column) if is_numeric else table.labels(column)


def is_absent(values: np.ndarray) -> np.ndarray:
    return values == "" if values.dtype == object else np.isnan(values)


def person_values(rows: Joined, column: str) -> np.ndarray:
    """A covariate for each row. One that is written in only some of a person's rows holds for all."""
    table = rows.having(column)
    values = numbers_or_labels(table, column)
    people = rows.labels(rows.id_column) if rows.id_column else np.zeros(len(rows), int)
    person, given = pd.factorize(people)[0], np.flatnonzero(~is_absent(values))[::-1]
    by_person = np.full(person.max(initial=0) + 1, "" if values.dtype == object else np.nan, values.dtype)
    by_person[person[given]] = values[given]
    for at in given[values[given] != by_person[person[given]]][-1:]:
        raise table.error(
            at,
            column,
            f"but an earlier row of this person has {quoted(by_person[person[at]])}. A covariate has one value for "
            "each person. Give a column that changes between trials to --condition or --bias-by.",
        )
    return by_person[person]


def trial_numbers(table: Table, column: str | None, people: np.ndarray | None) -> np.ndarray | None:
    """The column's whole numbers, if none of them comes twice in one person."""
    if column is None:
        return None
    numbers = table.numbers(column, strict=False)
    if not (numbers == numbers.round()).all() or pd.DataFrame({"n": numbers, "who": people}).duplicated().any():
        return None
    return numbers.astype(int)


def order_of(whole: Table, participant: str | None, block: str | None, trial: str | None) -> Order:
    """History also ends with a session, if a column is so named."""
    sessions = (name for name in whole.columns if is_session_name(name) and key(name).startswith("ses"))
    return Order(participant, block, trial, next(sessions, None))


def read_history(
    terms: Sequence[Term], rows: Joined, shown: Shown, responses: np.ndarray, columns: StimulusColumns
) -> tuple[History, np.ndarray]:
    """The history, and the place in it of each of these rows. `responses` are of the whole table, with NaN for none."""
    whole, values = rows.whole, []
    for term in terms:
        if term.role == RESPONSE:
            own, column = shown.rows, responses[shown.rows]
        elif term.role == STIMULUS:
            name = term.column if whole.has(term.column) else columns.entries[0][0]
            own, column = shown.rows, whole.numbers(name, strict=False)[shown.rows]
        else:
            own, column = _beside(rows, term, shown)
        is_given = ~is_absent(column)
        values.append(np.full(len(shown.is_first), "" if column.dtype == object else np.nan, column.dtype))
        values[-1][shown.trial_of[own[is_given]]] = column[is_given]
    return History(tuple(terms), tuple(values), shown.is_first), shown.trial_of[rows.table.row]


def _beside(rows: Joined, term: Term, shown: Shown) -> tuple[np.ndarray, np.ndarray]:
    """Some rows, and their values. The usable rows say whether those are numbers, and only they must be readable."""
    whole, usable = rows.whole, numbers_or_labels(rows.having(term.column), term.column)
    if term.when == NOW or not whole.has(term.column):
        return rows.table.row, usable
    if usable.dtype == object:
        return shown.rows, whole.labels(term.column)[shown.rows]
    numbers = np.full(len(whole), np.nan)
    numbers[shown.rows] = whole.numbers(term.column, strict=False)[shown.rows]
    whole.refuse_codes(numbers[:, None], [term.column])
    return shown.rows, numbers[shown.rows]
