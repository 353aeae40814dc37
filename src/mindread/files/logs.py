"""The logs of experiment programs: JSON, as jsPsych and JATOS write it, and E-Prime's text."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from mindread.files.cells import key, listed
from mindread.files.sheet import NotATable, Sheet, columns_sheet, records_sheet
from mindread.runtime.errors import MindreadError

Record = dict[str, Any]


def read_json(path: Path, text: str, wanted: set[str]) -> list[Sheet]:
    """Records, or an object of columns. Each list of records, bare or inside an object, is one person's run."""
    lines = list(_json_lines(path, text))
    values = [value for line in lines for value in line]
    if len(values) == 1 and isinstance(values[0], dict) and not _unwrapped(path, values[0], wanted, alone=True):
        return [_lone_object(path, values[0], wanted)]
    if len(values) == 1 and isinstance(values[0], list):
        lines = [[value] for value in values[0]]
    runs, loose = [], []
    for line in lines:
        run: list[Any] = []
        for value in line:
            if isinstance(value, list):
                run += value
            elif isinstance(value, dict) and (inner := _unwrapped(path, value, wanted, alone=len(lines) == 1)):
                run += inner
            else:
                loose.append(value)
        runs.append(run)
    runs = [run for run in [*runs, loose] if run]
    if all(len(run) == 1 for run in runs):  # sent a trial at a time
        runs = [[record for run in runs for record in run]]
    return _sheets(path, runs)


def _sheets(path: Path, runs: Sequence[list[Any]]) -> list[Sheet]:
    if len(runs) == 1:
        return [records_sheet(path, runs[0])]
    return [records_sheet(path, run)._replace(run=number) for number, run in enumerate(runs, 1)]


def _json_lines(path: Path, text: str) -> Iterator[list[Any]]:
    """The values on each line. JATOS puts all that one run appended on the same line."""
    decoder, space = json.JSONDecoder(strict=False), re.compile(r"\s*")
    position, line = len(text) - len(text.lstrip()), []
    try:
        while position < len(text):
            value, end = decoder.raw_decode(text, position)
            line.append(value)
            position = space.match(text, end).end()  # type: ignore[union-attr]
            if position == len(text) or set(text[end:position]) & set("\r\n"):
                yield line
                line = []
    except (ValueError, RecursionError) as error:
        raise MindreadError(f"{path} is not valid JSON ({error}). Correct it, or export it again.") from error


def _count(names: Iterable[str], wanted: set[str]) -> int:
    return len(wanted.intersection(map(key, names)))


def _unwrapped(path: Path, outer: Record, wanted: set[str], alone: bool) -> list[Any] | None:
    """The records inside an object, if they have wanted columns that it lacks. Each gets the object's own fields."""
    lists = {name: it for name, it in outer.items() if isinstance(it, list) and it and isinstance(it[0], dict)}
    if not lists:
        return None
    shared = {name: value for name, value in outer.items() if not isinstance(value, list | dict)}
    for name, group in outer.items():
        if isinstance(group, dict):
            for field, value in group.items():
                if key(field) in wanted or key(f"{name}.{field}") in wanted:
                    shared.setdefault(field if key(field) in wanted else f"{name}.{field}", value)
    counts = {
        name: _count({*shared, *(field for record in records if isinstance(record, dict) for field in record)}, wanted)
        for name, records in lists.items()
    }
    best = [name for name in lists if counts[name] == max(counts.values())]
    if not alone and counts[best[0]] <= _count([*shared, *outer], wanted):
        return None
    if len(best) > 1:
        error = MindreadError if counts[best[0]] else NotATable
        raise error(f"{path} has such records under {listed(best)}. Save the list that you want as its own file.")
    return [shared | record if isinstance(record, dict) else record for record in lists[best[0]]]


def _lone_object(path: Path, content: Record, wanted: set[str]) -> Sheet:
    named = [value for name, value in content.items() if key(name) in wanted or not wanted]
    if named and all(isinstance(value, dict) or (isinstance(value, str) and " " in value.strip()) for value in named):
        raise NotATable(f'{path} describes columns, and has no rows. Give a list like [{{"left": 1, "key": "f"}}].')
    length = next((len(value) for value in named if isinstance(value, list)), None)
    if length is None:
        return records_sheet(path, [content])
    columns = {
        name: value if isinstance(value, list) else [value] * length
        for name, value in content.items()
        if not isinstance(value, list) or len(value) == length or key(name) in wanted
    }
    return columns_sheet(path, columns)


def read_eprime(path: Path, text: str, wanted: set[str]) -> list[Sheet]:
    """A row for each frame, with the fields of the header and of the frames around it, which are written after it."""
    return _sheets(path, [_eprime_rows(log, wanted) for log in text.split("*** Header Start ***")[1:]])


def _eprime_rows(log: str, wanted: set[str]) -> list[Record]:
    header, _, body = log.partition("*** Header End ***")
    waiting: list[tuple[int, list[Record]]] = []  # the rows of each frame whose parent has not come yet
    before, *frames = body.split("*** LogFrame Start ***")
    for frame in frames:
        stated = re.search(r"Level: *(\d+)\s*\Z", before)
        level = int(stated[1]) if stated else len(before) - len(before.rstrip("\t")) + 1
        content, ended, before = frame.partition("*** LogFrame End ***")
        fields = _fields(content) if ended else {}  # a crash may have cut its last value
        children: list[list[Record]] = []
        while waiting and waiting[-1][0] > level:
            children.append(waiting.pop()[1])
        inner = [row for rows in reversed(children) for row in rows]
        if wanted and not _count({name for row in inner for name in row}, wanted):
            inner = []  # the events within a trial
        waiting.append((level, [fields | row for row in inner] or [fields]))
    session = _fields(header)
    return [session | row for _, rows in waiting for row in rows]


def _fields(lines: str) -> Record:
    pairs = (line.strip().partition(":") for line in lines.splitlines())
    return {name: value.strip() for name, colon, value in pairs if colon}
