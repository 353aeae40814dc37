"""From a table to trials."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mindread.choices.history import NOW, RESPONSE, STIMULUS, Term
from mindread.choices.reading.design import (
    MAX_COVARIATES,
    MAX_FACTORS,
    bias_terms,
    distinct,
    is_absent,
    order_of,
    person_values,
    read_history,
    trial_numbers,
    with_roles,
)
from mindread.choices.reading.noise import noise_columns, noise_entries, noise_labels
from mindread.choices.reading.one_back import Order, Shown, pair_with_previous, shown_trials
from mindread.choices.reading.responses import (
    NONE,
    TIE,
    UNKNOWN,
    chosen_codes,
    count_labels,
    key_maps,
    mapped_codes,
    read_counts,
    response_codes,
    response_labels,
)
from mindread.choices.reading.stimuli import Columns, StimulusColumns, listify, stimulus_entries
from mindread.choices.trials import Trials
from mindread.files.cells import key, listed, quoted
from mindread.files.codes import Missing
from mindread.files.ids import WORD_RANK, id_rank
from mindread.files.join import Join, Joined, read_to_join, source_name
from mindread.files.reader import Source, read_table
from mindread.files.table import FILE_NAME, Table
from mindread.files.where import Where, parse_where
from mindread.observer.tasks import CHOICE, Task, resolve_task
from mindread.runtime.checkpoints import fingerprint
from mindread.runtime.errors import MindreadError, MindreadWarning
from mindread.runtime.parallel import generator

if TYPE_CHECKING:
    import pandas as pd


def read_trials(
    table: "Source | Table",
    task: str | Task | Mapping[str, object],
    stimuli: Sequence[Columns] | None = None,
    response: str | None = None,
    responses: Sequence[object] | None = None,
    *,
    participant: str | None = None,
    condition: Columns | None = None,
    covariates: Columns | None = None,
    bias_by: Columns | None = None,
    block: str | None = None,
    trial: str | None = None,
    noise_by: str | Sequence[str] | None = None,
    where: Where = None,
    winner: Columns | None = None,
    loser: Columns | None = None,
    features: Columns | None = None,
    stimulus_table: "Source | None" = None,
    keys: Mapping[str, Sequence[object]] | None = None,
    counts: Columns | None = None,
    total: str | None = None,
    join: "Source | Sequence[Source] | None" = None,
    missing: Missing = None,
) -> Trials:
    """Read the trials of one task from a table, as your experiment program saved it.

    Each row with anything in it is used, or is counted with its reason in the result's `left_out`.

    Parameters
    ----------
    table : path, DataFrame or list of paths
        The trials: a file, a folder of files, or a pattern such as "data/*.csv".

        A list of dicts or a dict of lists will do too.
    task : str, Task or dict
        What people were asked to do: "discrimination", "one-back", "preference", "preference-inferred-q", "membership",
        "categorisation", "odd-one-out", "match-to-sample", "estimation" or "comparison".

        Declare any other with a `Task`.
    stimuli : list of str, or list of lists of str, optional
        The columns that describe each stimulus on the screen. A stimulus has one column for each of its features.

        Two stimuli with one feature are `["left", "right"]`. With two features they are
        `[["left_size", "left_hue"], ["right_size", "right_hue"]]`.
    response : str, optional
        The column of responses.

        Leave it out to read trials that have not been run, for `Fit.predict` or `Fit.suggest`.
    responses : list, optional
        The values in the column of responses, in the task's order. That is "same" before "different", or else the
        order of the stimuli: the first value says that the first was chosen, or was the larger. In go/no-go, list the
        lack of a key press as "none". Leave this out in estimation, or if the column repeats the chosen stimulus.
    participant : str, optional
        The column of people's IDs. If there are several files and you name none, each file is a person.
    condition : str or list of str, optional
        The column of conditions or groups to contrast. Several columns are crossed, with main effects and interactions.
    covariates : str or list of str, optional
        Columns with one value for each person, such as age, whose effects to estimate.
    bias_by : str or list of str, optional
        Columns that may bias the response on a trial. "previous:COL" is the column on the trial before, and
        "recent:COL" is its average over earlier trials, with a memory that is learned for each person.
    block : str, optional
        The column of blocks. One-back pairs, and the history in `bias_by`, stay inside a block.
    trial : str, optional
        The column of trial numbers, for one-back, history and drift. Neighbouring rows with the same number are one
        trial. Without it, trials are counted in the order of the rows.
    noise_by : str or list of str, optional
        A column, such as contrast, whose levels each have their own sensory noise. If the stimuli of a trial differ in
        noise, give a column or the name of a level for each stimulus.
    where : str, list of str or dict, optional
        Use only the rows that meet a condition, such as "task=B", "session=2,3", "phase!=practice" or "rt<3". Several
        conditions must all hold.

        A dict gives the values to keep in each column: `{"session": [2, 3]}`.
    winner : str or list of str, optional
        For preference: the columns of the chosen stimulus. With `loser`, this replaces `stimuli` and `response`.
    loser : str or list of str, optional
        The columns of the stimulus that was not chosen.
    features : str or list of str, optional
        Names for the features. The default is the words that their columns share. With `stimulus_table`, these are the
        columns of that table to use.
    stimulus_table : path or DataFrame, optional
        If the trials give stimuli by name: a table with a column of those names, and a column for each feature.
    keys : dict, optional
        For counterbalanced keys: which keys stand for the `responses` in the rows that meet each condition.

        For example, `{"order=1": ["f", "j"], "order=2": ["j", "f"]}`.
    counts : str or list of str, optional
        If a row sums up many trials: the columns that count each response. This replaces `response`.
    total : str, optional
        The column with each row's number of trials. It replaces the last of the `counts`.
    join : path, DataFrame or a list of them, optional
        A table with a row for each person, matched by `participant`. Then `condition`, `covariates`, `noise_by`,
        `where` and `keys` may name its columns.
    missing : number, str, list or dict, optional
        Codes for missing values, such as -999. "age=99" is a code in one column only, and "not 999" says that 999 is a
        real value. A value that looks like a code stops the run until you say which it is.

    Returns
    -------
    Trials
        The usable trials, for `fit`.

    Examples
    --------
    >>> import mindread as mr
    >>> table = {"left size": [5.3, 7.5, 3.1], "right size": [2.4, 7.3, 6.2], "key": ["f", "j", "timeout"]}
    >>> trials = mr.read_trials(table, "preference", ["left size", "right size"], "key", ["f", "j"])
    >>> len(trials), trials.features, trials.left_out
    (2, ('size',), {'no response': 1})
    """
    response, total = _columns(response=response, total=total)
    participant, block, trial = _columns(participant=participant, block=block, trial=trial)
    factors, traits = distinct("condition", condition, MAX_FACTORS), distinct("covariates", covariates, MAX_COVARIATES)
    terms = bias_terms(bias_by)
    maps, counted, conditions = key_maps(keys), listify("counts", counts), parse_where(where)
    labels = response_labels(responses) or next(iter(maps.values()), ())
    ranked = winner is not None or loser is not None
    if ranked and (winner is None or loser is None or stimuli is not None or response is not None or labels or counted):
        raise MindreadError("Give both winner and loser, and then no stimuli, response or responses.")
    if (counted and (response is not None or maps)) or (total is not None and not counted):
        raise MindreadError("Give counts, with or without total, in place of response and keys.")
    if counted:
        labels = labels or count_labels(counted, total)
    sizes = [*map(len, maps.values()), *([len(counted) + (total is not None)] if counted else [])]
    if set(sizes) - {len(labels)}:
        raise MindreadError(f"{'counts' if counted else 'keys'} must give one for each response: {listed(labels)}.")
    entries = [listify("winner", winner), listify("loser", loser)] if ranked else stimulus_entries(stimuli)
    declared, one_back = _resolve(task, len(entries), labels, ranked)
    shared_noise, own_noise = noise_entries(noise_by, declared.n_stimuli)
    (noise_by,) = _columns(noise_by=shared_noise)
    if declared.kind != CHOICE and (n_features := len(entries[0])) > 1:
        raise MindreadError(
            f"{declared.name.capitalize()} takes one feature, not {n_features}. Give each stimulus one column."
        )
    if one_back and counted:
        raise MindreadError('Counts have no order. For counts of pairs, use the task "discrimination".')
    _check_terms(terms, ranked, bool(counted))

    essential = _named(*(column for entry in entries for column in entry), response, *counted, total)
    tested = [test.column for test in [*conditions, *parse_where(list(maps))]]
    own, joinable = _named(participant, block, trial), _named(*factors, *traits, noise_by, *tested)
    joinable += [term.column for term in terms if key(term.column) not in (RESPONSE, STIMULUS)]
    sources = _sources(join)
    whole = read_table(table, essential + own + ([] if sources else joinable), missing, essential)
    if participant is None and len({origin.stem for origin in whole.origins}) > 1:
        participant = FILE_NAME
    whole = whole.with_ids(participant)
    columns = StimulusColumns.of(whole, entries, listify("features", features), stimulus_table)
    rows = selected = _joined(whole, participant, sources, joinable).where(list(map(str, conditions)))
    for column in whole.codes.columns():
        rows.having(column)
    present, noise_from = columns.present(whole), noise_columns(rows, own_noise)
    joinable += noise_from
    terms = with_roles(terms, whole, response, columns)

    codes = np.zeros(len(whole), int)
    if response is not None:
        is_trial = present[rows.table.row].all(axis=1)
        codes = response_codes(whole, response, labels)
        if declared.is_estimation:
            codes[codes == UNKNOWN] = 0
        elif maps:
            codes[rows.table.row] = mapped_codes(rows, response, maps, is_trial)
        elif not labels:
            codes[rows.table.row] = chosen_codes(rows.table, response, declared, columns.entries, is_trial)
    rows = _answered(rows, present, codes, str(response), labels, maps)
    for column in _named(participant, *factors, noise_by, *noise_from, *(it.column for it in terms if it.when == NOW)):
        rows = rows.keep(~rows.having(column).missing(column), f"no {rows.having(column).find(column)}")
    of_people = {}
    for column in traits:
        found = person_values(selected, column)
        of_people[column] = np.empty(len(whole), found.dtype)
        of_people[column][selected.table.row] = found
        rows = rows.keep(~is_absent(of_people[column][rows.table.row]), f"no {rows.having(column).find(column)}")
    chosen = None if response is None else codes[rows.table.row]
    if declared.is_estimation and response is not None:
        chosen = rows.table.measurements(response)
    if counted:
        rows, chosen = _repeated(rows, counted, total)
    values = columns.values(rows.table)

    def shown(order: Order) -> Shown:
        answered = (codes >= 0) & (present.any(axis=1) | ~whole.missing(response or entries[0][0]))
        return shown_trials(whole, selected.table, columns, answered, order, by_number=not one_back)

    if one_back:
        paired, values = pair_with_previous(whole, rows.table, columns, shown(Order(participant, block, trial)))
        rows, chosen = replace(rows, table=paired), None if response is None else codes[paired.row]
    if not len(rows):
        reasons = "; ".join(f"{count:,} rows, {reason}" for reason, count in rows.table.left_out.items())
        raise MindreadError(f"{whole.name} has no usable trial. Left out: {reasons}. Check the columns that you named.")
    columns.refuse_codes(values, rows.table, whole)
    if participant is None and not isinstance(table, Table):  # `read_like` passes one, and follows a fit
        _warn_of_several_people(rows.table)

    if ranked and own_noise:
        raise MindreadError("With winner and loser, noise_by takes one column. Otherwise list the stimuli by side.")
    if ranked:
        # Any order that followed from the stimuli or the choice would be read as a bias to one side.
        chosen = generator(0, "winner", fingerprint(values)).integers(2, size=len(values))
        values = np.where(chosen[:, None, None] == 1, values[:, ::-1], values)
    history = place = None
    if terms:
        given = np.where((codes >= 0) & (response is not None), codes, np.nan)
        if declared.is_estimation and response is not None:
            given = whole.numbers(response, strict=False)
        looks_back = any(term.when for term in terms)
        order = shown(order_of(whole, participant, block, trial)) if looks_back else Shown.each_row(len(whole))
        history, place = read_history(terms, rows, order, given, columns)
    people, noise = (None if name is None else rows.labels(name) for name in (participant, noise_by))
    levels = {name: rows.labels(name) for name in factors}
    if own_noise:
        noise = noise_labels(rows, own_noise)
    reading = {
        "task": task if isinstance(task, str) else declared.as_json(),
        **({"winner": entries[0], "loser": entries[1]} if ranked else {"stimuli": entries}),
        **{"response": response, "responses": list(labels), "participant": participant},
        "condition": factors[0] if len(factors) == 1 else factors,
        **{"covariates": traits, "bias_by": [term.name for term in terms]},
        **{"noise_by": own_noise or noise_by, "block": block, "trial": trial},
        "where": list(map(str, conditions)),
        "features": list(columns.features),
        "stimulus_table": columns.records(),
        "keys": {rule: list(each) for rule, each in maps.items()},
        "counts": counted,
        "total": total,
        "join": [each.records([name for name in joinable if not whole.has(name)]) for each in rows.joins],
        "missing": whole.codes.saved(),
    }
    return Trials(
        task=declared,
        stimuli=values,
        response=chosen,
        responses=labels or _default_labels(declared),
        features=columns.features,
        participant=people,
        condition=levels[factors[0]] if len(factors) == 1 else None,
        noise_level=noise,
        row=rows.table.row,
        left_out=rows.table.left_out,
        reading={name: value for name, value in reading.items() if value},
        factors=levels if len(factors) > 1 else {},
        covariates={name: column[rows.table.row] for name, column in of_people.items()},
        number=trial_numbers(rows.table, trial, people),
        history=history,
        place=place,
    )


def read_like(table: Source, reading: Mapping[str, Any], where: Where = None) -> tuple[Trials, "pd.DataFrame"]:
    """Read a table to predict, as another was read, and give each trial's own row beside the trials.

    The table may lack the response, the participant and the other columns of labels, and the conditions that
    concern columns that it lacks are dropped. `where` replaces those conditions. A row of counts is one trial.
    """
    options = {name: value for name, value in reading.items() if name not in ("counts", "total")}
    entries = options.get("stimuli") or [options["winner"], options["loser"]]
    whole = read_table(table, [column for entry in entries for column in entry], options.get("missing"))
    participant = options.get("participant") if whole.has(options.get("participant", "")) else None
    joins = _sources(options.get("join")) if participant else []
    options["join"] = [each for each in joins if not (_is_records(each) and all(map(whole.has, each[0])))]
    has = _joined(whole, participant, options["join"], []).has
    for name in ("response", "participant", "condition", "block", "trial", "noise_by"):
        if isinstance(options.get(name), str) and not has(options[name]):
            del options[name]
    for name in ("condition", "covariates"):
        if isinstance(options.get(name), list):
            options[name] = list(filter(has, options[name]))
    if "response" in options and (response_codes(whole, options["response"], []) == NONE).all():
        del options["response"]
    if "response" not in options:
        options.pop("keys", None)
    options["bias_by"] = [
        term.name
        for term in bias_terms(options.get("bias_by"))
        if key(term.column) in (RESPONSE, STIMULUS)
        or (has(term.column) and (key(term.column) != key(reading.get("response")) or "response" in options))
    ]
    options["missing"] = whole.codes.within(has)
    options["where"] = where or [str(test) for test in parse_where(options.get("where")) if has(test.column)]
    trials = read_trials(whole, **options)
    return trials, whole.keep(np.isin(whole.row, np.asarray(trials.row)), "not a trial").frame()


def _check_terms(terms: Sequence[Term], is_ranked: bool, is_counted: bool) -> None:
    if terms and is_ranked:
        raise MindreadError("bias_by needs the stimuli by side, with a response, in place of winner and loser.")
    if is_counted and any(term.when for term in terms):
        raise MindreadError("Counts have no order, so bias_by cannot look back. Give a row for each trial.")


def _columns(**options: Any) -> list[str | None]:
    for name, column in options.items():
        if isinstance(column, bool) or not isinstance(column, str | int | np.integer | None):
            raise MindreadError(f"{name} takes the name of one column, not this {type(column).__name__}.")
    return [None if column is None else str(column) for column in options.values()]


def _named(*columns: str | None) -> list[str]:
    return [column for column in columns if column is not None]


def _is_records(source: Any) -> bool:
    return isinstance(source, list | tuple) and bool(source) and isinstance(source[0], Mapping)


def _warn_of_several_people(trials: Table) -> None:
    for column in trials.columns:
        rank = id_rank(column)
        if rank is not None and rank < WORD_RANK and (count := len(set(trials.labels(column)) - {""})) > 1:
            warnings.warn(
                f'All trials of {trials.name} are taken to be one person\'s, but "{column}" has {count:,} values. If '
                f"they are people, name that column with participant (--participant), or intervals will be too narrow.",
                MindreadWarning,
                stacklevel=3,
            )
            return


def _sources(join: Any) -> list[Any]:
    if join is None:
        return []
    return list(join) if isinstance(join, list | tuple) and not _is_records(join) else [join]


def _joined(whole: Table, participant: str | None, sources: list[Any], columns: list[str]) -> Joined:
    joins = []
    for source in sources:
        if participant is None:
            raise MindreadError(f"To join a table to {whole.name}, name its column of IDs with --participant.")
        id_column = whole.find(participant)
        joins.append(Join.of(read_to_join(source, whole, id_column, columns), source_name(source), whole, id_column))
    return Joined(whole, whole, participant, tuple(joins))


def _answered(
    rows: Joined, present: np.ndarray, codes: np.ndarray, column: str, labels: Sequence[str], maps: Mapping[str, Any]
) -> Joined:
    """The rows that have all their stimuli and one of the responses."""
    rows = rows.keep(present[rows.table.row].any(axis=1), "no stimulus")
    rows = rows.keep(codes[rows.table.row] != NONE, "no response")
    for index in np.flatnonzero(codes[rows.table.row] == UNKNOWN)[:1]:
        known = list(dict.fromkeys(label for each in maps.values() or [labels] for label in each))
        rows.table.check_encoding(known)
        if not known:
            raise rows.table.error(index, column, "not one of the row's stimuli. Correct it, or use --where.")
        remedy = f"Correct it, list it in {'--keys' if maps else '--responses'}, or leave the row out with --where."
        raise rows.table.error(index, column, f"not one of the responses {listed(known)}. {remedy}")
    rows = rows.keep(present[rows.table.row].all(axis=1), "part of the stimuli is missing")
    return rows.keep(codes[rows.table.row] != TIE, "the chosen stimulus was shown twice")


def _repeated(rows: Joined, counts: list[str], total: str | None) -> tuple[Joined, np.ndarray]:
    """Each row once for every trial that it counts, and the responses of those trials."""
    counted = read_counts(rows.table, counts, total)
    is_used = counted.sum(axis=1) > 0
    rows, counted = rows.keep(is_used, "no count"), counted[is_used].astype(int)
    row, chosen = np.divmod(np.repeat(np.arange(counted.size), counted.ravel()), counted.shape[1])
    order = np.lexsort((generator(0, "counts").random(len(row)), row))  # sorted responses would look like a habit
    return replace(rows, table=replace(rows.table, row=rows.table.row[row])), chosen[order]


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
    if len(labels) == 1 and str(task).strip().lower() != "estimation":
        raise MindreadError(f'{listed(labels)} is the only response. If the other is no key press, list it as "none".')
    declared = resolve_task(task, 2 if needs_pairing else n_entries, labels)
    if ranked and (declared.shares_sources or declared.n_responses != 2 or declared.kind != CHOICE):
        raise MindreadError(f'Winner and loser columns suit the task "preference", not {quoted(declared.name)}.')
    return declared, needs_pairing


def _default_labels(task: Task) -> tuple[str, ...]:
    if task.kind != CHOICE:
        return () if task.is_estimation else ("first", "second")
    if task.name in ("discrimination", "one-back"):
        return "same", "different"
    return tuple(str(number + 1) for number in range(task.n_responses))
