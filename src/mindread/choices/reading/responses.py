"""The response of each row: a key, the lack of one, the name of the chosen stimulus, or a count of each response."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from mindread.choices.reading.stimuli import in_order
from mindread.files import cells
from mindread.files.cells import listed, quoted
from mindread.files.join import Joined
from mindread.files.sheet import MAX_ROWS
from mindread.files.table import Table
from mindread.files.where import parse_where, split
from mindread.observer.tasks import Task
from mindread.runtime.errors import MindreadError

NONE, UNKNOWN, TIE = -1, -2, -3
NO_RESPONSE = "no response"

_TIME_OUT = re.compile(r"time[d]?[ _-]?out|no[ _-]?(response|answer)|too[ _-]?(slow|late)|miss(ed|ing)?")
_WITHHELD = re.compile(r"none|nothing|null|nan?|n/a|no[ _-]?(go|key|press|response)|withh[eo]ld")
_KEY_LIST = re.compile(r"""\[\s*u?(['"])(.*?)\1(\s*,\s*u?\1\2\1)*\s*\]""")  # PsychoPy's ['f'], and ['f', 'f']
_EPRIME_KEY = re.compile(r"\{([A-Z]\w+)\}")  # {SPACE}
_AMONG_STIMULI = {"preference": 0, "preference-inferred-q": 0, "odd-one-out": 0, "match-to-sample": 1, "comparison": 0}
"""The tasks whose responses are stimuli, and the first stimulus that can be chosen."""


def response_labels(responses: Any, name: str = "responses") -> tuple[str, ...]:
    if isinstance(responses, Mapping):
        raise MindreadError(
            'responses is a list. For keys that differ between people, add keys={"group=1": [...], ...}.'
        )
    items = split(responses) if isinstance(responses, str) and "," in responses[1:] else in_order(name, responses)
    labels = tuple(
        "space"
        if item == " "
        else NO_RESPONSE
        if item is None or item != item
        else cells.tidy(str(item)) or NO_RESPONSE
        for item in items
    )
    if len(set(map(cells.value_key, labels))) < len(labels):
        raise MindreadError(f"The {name} {listed(labels)} must all differ, in more than case.")
    return labels


def key_maps(keys: Any) -> dict[str, tuple[str, ...]]:
    """For each condition such as `mapping=fj`, the keys in the order of the responses."""
    if keys is None:
        return {}
    if not isinstance(keys, Mapping) or not all("=" in str(rule) for rule in keys):
        raise MindreadError(
            'keys lists the keys for each condition, like {"order=1": ["f", "j"], "order=2": ["j", "f"]}.'
        )
    return {str(parse_where(rule)[0]): response_labels(labels, "keys") for rule, labels in keys.items()}


def response_codes(table: Table, column: str, labels: Sequence[str]) -> np.ndarray:
    """Each row's position in `labels`, or NONE or UNKNOWN."""
    positions = {cells.value_key(label): position for position, label in enumerate(labels)}
    is_missing, meanings = table.missing_test(column, cells.NO_VALUE), table.meanings(column)

    def code(text: str) -> int:
        for value in meanings(text) + meanings(_pressed(text)):
            if value in positions:
                return positions[value]
        return NONE if is_missing(_pressed(text)) or _TIME_OUT.fullmatch(cells.key(text)) else UNKNOWN

    codes = table.convert(column, code, int)
    for position, label in enumerate(labels):
        # Where "none" is itself written in the column, it is an answer, and an empty cell is still a time-out.
        if label == NO_RESPONSE or (_WITHHELD.fullmatch(cells.key(label)) and position not in codes):
            codes[codes == NONE] = position
    return codes


def _pressed(text: str) -> str:
    if match := _KEY_LIST.fullmatch(text.strip()):
        text = match[2]
    elif match := _EPRIME_KEY.fullmatch(text.strip()):
        text = match[1]
    return "space" if text == " " else text  # jsPsych writes the space bar as a space


def mapped_codes(rows: Joined, column: str, maps: Mapping[str, Sequence[str]], is_trial: np.ndarray) -> np.ndarray:
    """As `response_codes`, for keys that depend on another column. A trial must meet exactly one of the conditions."""
    codes, n_met = np.full(len(rows), NONE), np.zeros(len(rows), int)
    for rule, labels in maps.items():
        (condition,) = parse_where(rule)
        meets = rows.having(condition.column).meets(condition)
        codes[meets] = response_codes(rows.table, column, labels)[meets]
        n_met += meets
    answered = response_codes(rows.table, column, next(iter(maps.values()))) != NONE
    for index in np.flatnonzero((n_met != 1) & is_trial & answered)[:1]:
        problem = f"which meets {n_met[index]} of the conditions of keys, {listed(maps)}. It must meet one."
        raise rows.having(condition.column).error(index, condition.column, problem)
    return codes


def chosen_codes(table: Table, column: str, task: Task, entries: list[list[str]], is_trial: np.ndarray) -> np.ndarray:
    """As `response_codes`, for a column that repeats the chosen stimulus. Any other needs its responses listed."""
    answers = table.convert(column, cells.value_key)
    answered = response_codes(table, column, []) != NONE
    given = set(answers[answered & is_trial])
    if task.name in _AMONG_STIMULI and len(entries[0]) == 1 and not given <= set(range(task.n_responses + 1)):
        options = [table.convert(name, cells.value_key) for (name,) in entries[_AMONG_STIMULI[task.name] :]]
        matches = np.column_stack([answers == option for option in options])
        n_matches = matches.sum(axis=1)
        if n_matches[answered & is_trial].astype(bool).mean() > 0.75:
            return np.select([~answered, n_matches == 0, n_matches > 1], [NONE, UNKNOWN, TIE], matches.argmax(axis=1))
    raise MindreadError(
        f"List the responses, in the order of the task's hypotheses. {table.name} has "
        f"{listed(filter(None, dict.fromkeys(table.labels(column))))} in {quoted(column)}."
    )


def count_labels(counts: Sequence[str], total: str | None) -> tuple[str, ...]:
    if total is None:
        return response_labels(counts, "counts")
    return response_labels([*counts, f"not {counts[0]}" if len(counts) == 1 else "other"], "counts")


def read_counts(table: Table, counts: Iterable[str], total: str | None) -> np.ndarray:
    """(row, response): how often each was given, or NaN. With a `total`, the last response takes what is left."""
    columns = [*counts, *filter(None, [total])]
    values = np.column_stack([table.numbers(column) for column in columns])
    for index, at in np.argwhere((values < 0) | (np.abs(values - values.round()) > 1e-6))[:1]:
        raise table.error(index, columns[at], "not a count. Give whole numbers of trials, not proportions.")
    values = values.round()
    if total is not None:
        values[:, -1] -= values[:, :-1].sum(axis=1)
        for index in np.flatnonzero(values[:, -1] < 0)[:1]:
            raise table.error(index, total, f"which is less than {listed(columns[:-1])}. Check the columns.")
    table.refuse_codes(np.column_stack([table.numbers(column) for column in columns]), columns)
    if np.nansum(values) > MAX_ROWS:
        raise MindreadError(f"{table.name} counts {np.nansum(values):,.0f} trials, and the limit is {MAX_ROWS:,}.")
    return values
