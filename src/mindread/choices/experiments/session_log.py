"""The table of a live session, which grows by a row for each trial, and the study file that says how to fit it."""

import csv
import io
import json
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from mindread.choices.reading.responses import NONE, UNKNOWN, response_codes
from mindread.choices.study_file import read_toml
from mindread.choices.trials import Trials
from mindread.files.cells import escape, listed, quoted
from mindread.files.drafts import WORK, locked_draft, not_ours, real_file, replacing, writing
from mindread.files.formats import decode
from mindread.files.reader import read_table
from mindread.files.table import Table
from mindread.observer.tasks import TASK_NAMES, resolve_task
from mindread.runtime.errors import MindreadError, MindreadWarning, OutputError

Response = str | float | None
"""A label, an estimate, or the lack of a response."""
_OWN_COLUMNS = ("trial_number", "candidate_number", "response", "logged_at")
_UNSAID: tuple[Any, ...] = (None, [], {})  # TOML has no null
_ROW_END = re.compile(rb",\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}[+-]\d\d:\d\d\Z")


class SessionLog:
    def __init__(self, path: Path, file: io.FileIO, template: Trials) -> None:
        self._path, self._file, self._template = path, file, template

    def append(self, number: int, candidate: int | None, trial: Trials, response: Response) -> None:
        """Return once the row is on the disk. If it cannot be written whole, leave no part of it."""
        levels = [] if trial.noise_level is None else trial.noise_level.ravel().tolist()
        time = datetime.now().astimezone().isoformat(timespec="milliseconds")
        row, size = _line([number, candidate, *levels, *trial.stimuli.ravel().tolist(), response, time]), self._size()
        with writing(self._path):
            try:
                while row:
                    row = row[self._file.write(row) :]
                os.fsync(self._file.fileno())
            except OSError:
                self._file.truncate(size)
                raise

    def rows(self) -> list[tuple[Trials, Response]]:
        """Each trial that the file already has, with its response."""
        self._file.seek(0)
        if self._file.read().strip().count(b"\n") == 0:
            return []
        template, reading = self._template, self._template.frame_reading()
        table = read_table(self._path, _columns(template))
        stimuli = np.stack([np.column_stack(list(map(table.numbers, entry))) for entry in reading["stimuli"]], axis=1)
        for index in np.flatnonzero(np.isnan(stimuli).any(axis=(1, 2)))[:1]:
            raise MindreadError(f"{table.locate(index)} lacks a stimulus. Correct the row, or delete it.")
        trials = replace(template[np.zeros(len(table), int)], stimuli=stimuli)
        if template.noise_level is not None:
            levels = np.column_stack([table.labels(column) for column in np.atleast_1d(reading["noise_by"])])
            trials = replace(trials, noise_level=levels.reshape(-1, *template.noise_level.shape[1:]))
        return [(trials[at], response) for at, response in enumerate(responses_in(table, template))]

    def _size(self) -> int:
        return os.fstat(self._file.fileno()).st_size


def responses_in(table: Table, trials: Trials) -> list[Response]:
    """The column "response", read as `read_trials` reads it."""
    codes = response_codes(table, "response", trials.responses)
    if trials.task.is_estimation:
        numbers = table.numbers("response", strict=False)
        is_wrong, wanted = (codes != NONE) & ~np.isfinite(numbers), "a number"
        responses = [None if code == NONE else number for code, number in zip(codes, numbers.tolist(), strict=True)]
    else:
        is_wrong, wanted = codes == UNKNOWN, f"one of {listed(trials.responses)}"
        responses = [None if code < 0 else trials.responses[code] for code in codes]
    for text in table.raw("response")[is_wrong][:1]:
        raise MindreadError(f"The response {quoted(text)} is not {wanted}.")
    return responses


@contextmanager
def open_log(path: Path, template: Trials, options: dict[str, Any]) -> Iterator[SessionLog]:
    """Begin the log of trials like `template`, or take it up again. `options` are those of `fit`."""
    if path.suffix.lower() != ".csv":
        raise OutputError(f"A session is logged as CSV, so {path} must end with .csv.")
    header, log = _line(_columns(template)), real_file(path)
    with writing(path), locked_draft(log.with_name(f".{log.name}{WORK}"), path):
        content = log.read_bytes() if log.exists() else b""
        if content and decode(content).splitlines()[:1] != header.decode().splitlines():
            raise OutputError(f"{path} exists, and has other columns than this session's. Choose another --out.")
        _keep_study(path, _study(path, template, options), [*options, *template.frame_reading()])
        if not content:
            with replacing(path) as draft:
                draft.write_bytes(header)
        with io.FileIO(log, "a+") as file:
            _end_last_line(path, file, content)
            yield SessionLog(path, file, template)


def _end_last_line(path: Path, file: io.FileIO, content: bytes) -> None:
    """A crash may have cut the last row short, and then its response was never confirmed. The time comes last."""
    _, newline, last = content.rpartition(b"\n")
    if last and (not newline or _ROW_END.search(last.rstrip())):
        file.write(b"\n")
    elif last:
        file.truncate(len(content) - len(last))
        message = f"The last row of {path} was cut short, and has been removed: {quoted(decode(last))}."
        warnings.warn(message, MindreadWarning, stacklevel=1)


def _columns(template: Trials) -> list[str]:
    own = [str(column) for column in template.to_frame().columns]
    for column in own:
        if column.casefold() in _OWN_COLUMNS:
            raise MindreadError(f"The log has its own column {quoted(column)}. Rename the feature with --features.")
    return [*_OWN_COLUMNS[:2], *own, *_OWN_COLUMNS[2:]]


def _line(cells: list[Any]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(escape(it) if isinstance(it, str) else it for it in cells)
    return text.getvalue().encode()


def _study(path: Path, template: Trials, options: dict[str, Any]) -> dict[str, Any]:
    task, reading = template.task, template.frame_reading()
    is_built_in = task.name in TASK_NAMES and task == resolve_task(task.name, task.n_stimuli, template.responses)
    if is_built_in and task.name != "one-back":  # whose name means one stimulus a row
        reading["task"] = task.name
    study = json.dumps(options | {"trials": [{"table": path.name} | reading]})
    return json.loads(study, object_hook=lambda table: {key: it for key, it in table.items() if it not in _UNSAID})


def _keep_study(path: Path, study: dict[str, Any], settings: list[str]) -> None:
    """Write the study file beside the log. One that is there may have gained options, but must agree with ours."""
    place = path.with_suffix(".toml")
    if not place.exists():
        with replacing(place) as draft:
            draft.write_bytes(tomli_w.dumps(study).encode())
        return
    kept = read_toml(place)
    match kept:
        case {"trials": [{"table": path.name} as reading]}:
            kept |= reading
        case _:
            raise not_ours(place)
    for name in settings:
        if kept.get(name) != (study | study["trials"][0]).get(name):
            raise OutputError(
                f'The session in {path} began with another "{name}", as {place.name} shows. '
                "Give the same options to go on with it, or choose another --out."
            )
