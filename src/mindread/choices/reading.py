"""From a table to trials."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mindread.choices.reading_one_back import Order, pair_with_previous
from mindread.choices.reading_stimuli import Columns, StimulusColumns, listify, stimulus_entries
from mindread.choices.trials import Trials
from mindread.files import cells
from mindread.files.cells import listed, quoted
from mindread.files.reader import Source, read_table
from mindread.files.table import FILE_NAME, Table
from mindread.files.where import Where, parse_where
from mindread.observer.tasks import Task, resolve_task
from mindread.runtime.errors import MindreadError
from mindread.runtime.parallel import generator

if TYPE_CHECKING:
    import pandas as pd

_NONE, _UNKNOWN = -1, -2
_TIME_OUT = re.compile(r"time[d]?[ _-]?out|no[ _-]?(response|answer)|too[ _-]?(slow|late)|miss(ed|ing)?")
_KEY_LIST = re.compile(r"""\[\s*u?(['"])(.*?)\1(\s*,\s*u?\1\2\1)*\s*\]""")  # PsychoPy's ['f'], and ['f', 'f']


def read_trials(
    table: "Source | Table",
    task: str | Task | Mapping[str, Any],
    stimuli: Sequence[Columns] | None = None,
    response: str | None = None,
    responses: Sequence[object] | None = None,
    *,
    participant: str | None = None,
    condition: str | None = None,
    block: str | None = None,
    trial: str | None = None,
    noise_by: str | None = None,
    where: Where = None,
    winner: Columns | None = None,
    loser: Columns | None = None,
    features: Columns | None = None,
    stimulus_table: "Source | None" = None,
) -> Trials:
    """Read the trials of one task from a file, a folder, a glob or a DataFrame.

    Parameters
    ----------
    task
        A name such as "preference", or a `Task`.
    stimuli
        One entry for each stimulus on the screen: a column, or a list of columns, one for each feature.
    response, responses
        The column of responses, and its values in the order of the task's hypotheses. Leave `response` out to read
        trials that have not been run, for `predict` or `suggest`.
    participant, condition, noise_by
        Columns of labels. With several files and no `participant`, each file is a person.
    block, trial
        For one-back: pairs stay inside a block, and neighbouring rows with one `trial` value are one trial.
    where
        Conditions such as "task=B" or ["session!=1", "rt<3"], or a dict of columns and their values.
    winner, loser
        For preference, in place of `stimuli` and `response`: the chosen stimulus and the other.
    features
        Names for the features. With `stimulus_table`, which of its columns to use.
    stimulus_table
        A table with a row of features for each stimulus, when the trials give stimuli by name.
    """
    ranked = winner is not None or loser is not None
    if ranked and (winner is None or loser is None or stimuli is not None or response is not None or responses):
        raise MindreadError("Give both winner and loser, and then no stimuli, response or responses.")
    entries = [listify(winner), listify(loser)] if ranked else stimulus_entries(stimuli)
    labels = _response_labels(responses)
    declared, one_back = _resolve(task, len(entries), labels, ranked)
    conditions = parse_where(where)
    grouping = {"participant": participant, "condition": condition, "noise_by": noise_by}
    named = [*(column for entry in entries for column in entry), response, block, trial, *grouping.values()]
    whole = read_table(table, [name for name in named if name is not None] + [test.column for test in conditions])
    if response is not None and not labels:
        raise MindreadError(
            f"List the responses, in the order of the task's hypotheses. {whole.name} has "
            f"{listed(filter(None, dict.fromkeys(whole.labels(response))))} in {quoted(response)}."
        )
    if participant is None and len({origin.stem for origin in whole.origins}) > 1:
        grouping["participant"] = FILE_NAME
    columns = StimulusColumns.of(whole, entries, listify(features), stimulus_table)

    codes = np.zeros(len(whole), int) if response is None else _response_codes(whole, response, labels)
    rows = selected = whole.where(list(map(str, conditions)))
    present = columns.present(whole)
    rows = rows.keep(present[rows.row].any(axis=1), "no stimulus")
    rows = rows.keep(codes[rows.row] != _NONE, "no response")
    for index in np.flatnonzero(codes[rows.row] == _UNKNOWN)[:1]:
        remedy = "Correct it, list it in --responses, or leave the row out with --where."
        raise rows.error(index, str(response), f"not one of the responses {listed(labels)}. {remedy}")
    rows = rows.keep(present[rows.row].all(axis=1), "part of the stimuli is missing")
    for column in filter(None, grouping.values()):
        rows = rows.keep(~rows.missing(column), f"no {rows.find(column)}")
    values = columns.values(rows)
    if one_back:
        order = Order(grouping["participant"], block, trial)
        rows, values = pair_with_previous(whole, selected, rows, columns, codes >= 0, order)
    if not len(rows):
        reasons = "; ".join(f"{count:,} rows, {reason}" for reason, count in rows.left_out.items())
        raise MindreadError(f"{whole.name} has no usable trial. Left out: {reasons}. Check the columns that you named.")

    chosen = None if response is None else codes[rows.row]
    if ranked:
        # Any order that followed from the stimuli or the choice would be read as a bias to one side.
        chosen = generator(0, "winner").integers(2, size=len(whole))[rows.row]
        values = np.where(chosen[:, None, None] == 1, values[:, ::-1], values)
    people, levels, noise = (None if name is None else rows.labels(name) for name in grouping.values())
    reading = {
        "task": task if isinstance(task, str) else declared.as_json(),
        **({"winner": entries[0], "loser": entries[1]} if ranked else {"stimuli": entries}),
        **{"response": response, "responses": list(labels), **grouping, "block": block, "trial": trial},
        "where": list(map(str, conditions)),
        "features": list(columns.features),
        "stimulus_table": columns.records(),
    }
    return Trials(
        task=declared,
        stimuli=values,
        response=chosen,
        responses=labels or _default_labels(declared),
        features=columns.features,
        participant=people,
        condition=levels,
        noise_level=noise,
        row=rows.row,
        left_out=rows.left_out,
        reading={name: value for name, value in reading.items() if value},
    )


def read_like(table: Source, reading: Mapping[str, Any], where: Where = None) -> tuple[Trials, "pd.DataFrame"]:
    """Read a table to predict, as another was read, and give each trial's own row beside the trials.

    The table may lack the response, the participant and the other columns of labels, and the conditions that
    concern columns that it lacks are dropped. `where` replaces those conditions.
    """
    options = dict(reading)
    entries = options.get("stimuli") or [options["winner"], options["loser"]]
    whole = read_table(table, [column for entry in entries for column in entry])
    for name in ("response", "participant", "condition", "block", "trial", "noise_by"):
        if name in options and not whole.has(options[name]):
            del options[name]
    if "response" in options and (_response_codes(whole, options["response"], options["responses"]) == _NONE).all():
        del options["response"]
    options["where"] = where or [str(test) for test in parse_where(options.get("where")) if whole.has(test.column)]
    trials = read_trials(whole, **options)
    return trials, whole.keep(np.isin(whole.row, np.asarray(trials.row)), "not a trial").frame()


def _resolve(task: Any, n_entries: int, labels: tuple[str, ...], ranked: bool) -> tuple[Task, bool]:
    """The task, and whether each row is to be paired with the one before."""
    if not n_entries:
        raise MindreadError("Name the stimuli: a column, or a list of columns, for each stimulus on the screen.")
    if not isinstance(task, str | Task | Mapping):
        raise MindreadError(f'The task is {quoted(task)}. Give a name such as "preference", or a Task.')
    task = Task(**task) if isinstance(task, Mapping) else task
    is_one_back = (task if isinstance(task, str) else task.name).strip().lower() == "one-back"
    needs_pairing = is_one_back and n_entries == 1  # a declared task may come in pairs, as `Trials.to_frame` writes it
    if is_one_back and not needs_pairing and isinstance(task, str):
        raise MindreadError('Task "one-back" takes 1 stimulus a row. For pairs in one row, use "discrimination".')
    declared = resolve_task(task, 2 if needs_pairing else n_entries, labels)
    if ranked and (declared.shares_sources or declared.n_responses != 2):
        raise MindreadError(f'Winner and loser columns suit the task "preference", not {quoted(declared.name)}.')
    return declared, needs_pairing


def _default_labels(task: Task) -> tuple[str, ...]:
    if task.name in ("discrimination", "one-back"):
        return "same", "different"
    return tuple(str(number + 1) for number in range(task.n_responses))


def _response_labels(responses: Sequence[object] | None) -> tuple[str, ...]:
    labels = tuple("space" if label == " " else cells.tidy(label) for label in listify(responses))
    if "" in labels or len(set(map(cells.value_key, labels))) < len(labels):
        raise MindreadError(f"The responses {listed(labels)} must all differ, in more than case, and not be empty.")
    return labels


def _response_codes(table: Table, column: str, labels: Sequence[str]) -> np.ndarray:
    positions = {cells.value_key(label): position for position, label in enumerate(labels)}

    def code(text: str) -> int:
        pressed = _KEY_LIST.fullmatch(text.strip())
        text = pressed[2] if pressed else text
        value = "space" if text == " " else cells.value_key(text)  # jsPsych writes the space bar as a space
        if value in positions:
            return positions[value]
        return _NONE if cells.is_missing(text, cells.NO_VALUE) or _TIME_OUT.fullmatch(str(value)) else _UNKNOWN

    return table.convert(column, code, int)
