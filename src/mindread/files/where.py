"""The conditions of `where`, such as `task=B`, `session!=1,2` and `rt<3`."""

import csv
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from mindread.files.cells import may_be_thousands, number, quoted
from mindread.runtime.errors import MindreadError

Where = str | Iterable[str] | Mapping[str, object] | None

_CONDITION = re.compile(r'(?:"((?:[^"]|"")+)"\s*|([^=<>"]*[^=<>"!]))(==|!=|<=|>=|=|<|>)(.*)', re.DOTALL)


class Condition(NamedTuple):
    column: str
    operator: str
    values: tuple[str, ...]

    @property
    def failure(self) -> str:
        """What to call the rows that do not meet this condition."""
        return str(self._replace(operator="=")) if self.operator == "!=" else f"not {self}"

    def __str__(self) -> str:
        """The text that parses to this condition."""
        return _quote(self.column) + self.operator + ",".join(map(_quote, self.values))


def parse_where(where: Where) -> list[Condition]:
    """Read one condition, several that must all hold, or a mapping from columns to their allowed values."""
    if where is None:
        return []
    if isinstance(where, Mapping):
        return [Condition(str(column), "=", _allowed(values)) for column, values in where.items()]
    several = isinstance(where, Iterable) and not isinstance(where, str)
    return [_parse(str(text)) for text in (where if several else [where])]


def split(text: str) -> list[str]:
    """The items of a comma-separated list. An item with a comma of its own goes in double quotes."""
    try:
        return [item.strip() for item in next(csv.reader([text.strip()], skipinitialspace=True, strict=True))]
    except csv.Error as error:
        raise MindreadError(f"Cannot read the list {quoted(text)}. Write it like a,b or close its quotes.") from error


def _parse(text: str) -> Condition:
    match = _CONDITION.fullmatch(text.strip())
    if not match or match[4].lstrip().startswith(("=", "<", ">")):
        raise MindreadError(
            f"Cannot read the condition {quoted(text)}. Write it like task=B, task=A,B, task!=A or rt<3, "
            "and in a shell put quotes around one with < or >."
        )
    column = match[1].replace('""', '"') if match[1] else match[2].strip()
    operator = match[3].replace("==", "=")
    if operator in ("=", "!="):
        return Condition(column, operator, tuple(split(match[4])) or ("",))
    limit = match[4].strip().strip('"')
    if number(limit) is None:
        raise MindreadError(f"In the condition {quoted(text)}, {operator} needs one number. Give each limit its own.")
    if "," in limit and may_be_thousands(limit):
        raise MindreadError(f"In the condition {quoted(text)}, the comma may mark thousands. Write 1250 or 1.25.")
    return Condition(column, operator, (limit,))


def _allowed(values: Any) -> tuple[str, ...]:
    several = isinstance(values, Iterable) and not isinstance(values, str)
    return tuple("" if value is None else str(value) for value in (values if several else [values]))


def _quote(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if re.search(r'[,"=<>!\r\n]', text) else text
