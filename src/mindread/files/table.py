"""A table whose columns are read on demand as labels or numbers, and whose rows remember where they came from."""

import fnmatch
import operator
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mindread.files import cells
from mindread.files.cells import key, listed, quoted, suggestion
from mindread.files.codes import Codes, find_code
from mindread.files.floats import cells_as_floats
from mindread.files.ids import is_id_name
from mindread.files.sheet import Dialect
from mindread.files.where import Condition, Where, parse_where, split
from mindread.runtime.errors import MindreadError, MindreadWarning

if TYPE_CHECKING:
    import pandas as pd

FILE_NAME = "file_name"
"""A column that every table has: the name of each row's file, without its ending."""

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_BARE_NUMBER = re.compile(r"\n[ +-]*\d\d+ *\n")
_AS_UTF_8 = "Save it as CSV UTF-8."


class Origin(NamedTuple):
    """The file, or one of the files pasted into it, that some rows came from."""

    name: str
    stem: str = "table"
    folder: Path = Path()
    dialect: Dialect = Dialect()

    def cannot_hold(self, texts: Iterable[str]) -> str | None:
        """A message, if this file was read as Windows-1252, which has no way to write one of these texts."""
        for text in () if self.dialect.is_unicode else texts:
            if key(text).encode("cp1252", "ignore").decode("cp1252") != key(text):
                return f"{self.name} is not in UTF-8, so {quoted(text)} cannot be found in it. {_AS_UTF_8}"
        return None


class NoSuchColumn(MindreadError):
    def __reduce__(self) -> tuple:
        return MindreadError, self.args


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """What `read_table` returns. `keep` and `where` give a table of fewer rows, and count the rest."""

    name: str
    columns: tuple[str, ...]
    row: np.ndarray
    """The position of each row among all that were read."""
    origins: tuple[Origin, ...]
    _cells: np.ndarray
    _origin: np.ndarray
    _line: np.ndarray
    _positions: dict[str, list[int]]
    left_out: dict[str, int] = field(default_factory=dict)
    codes: Codes = field(default_factory=Codes)
    """The user's own codes for missing values."""
    id_keys: frozenset[str] = frozenset()
    _damaged: tuple[int, ...] = ()

    def __len__(self) -> int:
        return len(self.row)

    @property
    def origin(self) -> np.ndarray:
        """Each row's position in `origins`."""
        return self._origin[self.row]

    @property
    def damaged(self) -> np.ndarray:
        """Which rows have lost a cell. They are blank, and keep their places until `where` leaves them out."""
        return np.isin(self.row, self._damaged)

    def rows_by_origin(self) -> list[int]:
        return np.bincount(self.origin).tolist()

    def locate(self, index: int | np.integer) -> str:
        """The file and row, counted as a spreadsheet does, to begin a message."""
        return f"{self.origins[self._origin[self.row[index]]].name}, row {self._line[self.row[index]]}"

    def folder(self, index: int | np.integer) -> Path:
        """Where this row's relative paths start."""
        return self.origins[self._origin[self.row[index]]].folder

    def has(self, column: str) -> bool:
        return key(column) in self._positions or key(column) == FILE_NAME

    def find(self, column: str) -> str:
        """The column's name as the table spells it."""
        position = self._position(column)
        return FILE_NAME if position is None else self.columns[position]

    def glob(self, patterns: str | Iterable[str]) -> list[str]:
        """The columns that match names or patterns such as `lh_*`, each once, in the table's order for each."""
        found = []
        for pattern in split(patterns) if isinstance(patterns, str) else patterns:
            if self.has(pattern) or not set(pattern) & set("*?["):
                found.append(self.find(pattern))
                continue
            names = fnmatch.filter(filter(None, self._positions), key(pattern))
            if not names:
                raise MindreadError(
                    f"{self.name}: no column matches {quoted(pattern)}. The columns are {listed(self.columns)}."
                )
            found += [self.columns[position] for name in names for position in self._positions[name]]
        return list(dict.fromkeys(found))

    def raw(self, column: str) -> np.ndarray:
        """The cells as they were read."""
        position = self._position(column)
        if position is None:
            return np.array([cells.escape(origin.stem) for origin in self.origins], object)[self.origin]
        return self._cells[self.row, position]

    def convert(self, column: str, function: Callable[[str], Any], dtype: type = object) -> np.ndarray:
        """Apply a function to the text of each cell, once for each distinct text, in order of appearance."""
        texts = list(map(str, self.raw(column)))
        results = {text: function(text) for text in dict.fromkeys(texts)}
        return np.fromiter(map(results.__getitem__, texts), dtype, len(texts))

    def missing(self, column: str, spellings: frozenset[str] = cells.MISSING) -> np.ndarray:
        """Which cells hold nothing."""
        raw, is_missing = self.raw(column), self.missing_test(column, spellings)
        if not self.codes.entries:
            with suppress(ValueError, TypeError, OverflowError):
                if np.isfinite(raw.astype(float)).all():
                    return np.zeros(len(self), bool)
        return self.convert(column, is_missing, bool)

    def missing_test(self, column: str, spellings: frozenset[str] = cells.MISSING) -> Callable[[str], bool]:
        """A function that says whether a cell's text is missing in this column, by its spelling or a declared code."""
        declared = set() if key(column) in {*self.id_keys, FILE_NAME} else self.codes.missing(column)
        if not declared:
            return lambda text: cells.is_missing(text, spellings)
        meanings = self.meanings(column)
        return lambda text: cells.is_missing(text, spellings) or not declared.isdisjoint(meanings(text))

    def meanings(self, column: str) -> Callable[[str], list[str | float]]:
        """A function that gives the `value_key` of a cell, and for a label of SPSS or Stata also that of its number."""
        codes = self._value_codes(column)
        return lambda text: [cells.value_key(each) for each in (text, codes.get(key(text))) if each is not None]

    def with_ids(self, *columns: str | None) -> "Table":
        """This table, knowing that these columns hold IDs. There, 99 is not a code, and 007 is not 7."""
        return replace(self, id_keys=self.id_keys | {key(column) for column in columns if column})

    def text(self, column: str) -> np.ndarray:
        """The cells as typed, less the spaces around them. A missing one is empty."""
        is_missing = self.missing_test(column)
        return self.convert(column, lambda text: "" if is_missing(text) else cells.unescape(text.strip()))

    def labels(self, column: str) -> np.ndarray:
        """The cells as labels, each in the first of its spellings. A missing one is empty."""
        spellings: dict[str, str] = {}
        is_missing = self.missing_test(column)

        def label(text: str) -> str:
            if is_missing(text):
                return ""
            return spellings.setdefault(key(text), cells.tidy(cells.unescape(text.strip())))

        return self.convert(column, label)

    def numbers(self, column: str, strict: bool = True) -> np.ndarray:
        """The cells as finite numbers, NaN where missing. Other text is an error, or NaN too if not `strict`."""
        raw = self.raw(column)
        with suppress(ValueError, TypeError, OverflowError):
            values = raw.astype(float)
            text = "\n".join([cell for cell in raw if type(cell) is str])
            if not np.isinf(values).any() and "_" not in text:  # Python alone reads 1_000 and inf as numbers
                if "." in text and (not self._points_are_decimal or self._mixes_forms(values, text)):
                    self._refuse_thousands(column, raw)
                return self.codes.blank(values, column)
        stored = self._value_codes(column) if strict else {}

        def read(text: str) -> float:
            value = cells.number(text)
            value = cells.number(stored.get(key(text), "")) if value is None and stored else value
            return np.nan if value is None else value

        values = self.convert(column, read, float)
        is_missing = self.missing_test(column, cells.NO_VALUE)
        for index in np.flatnonzero(np.isnan(values)) if strict else ():
            if not is_missing(str(raw[index])):
                remedy = "Correct it, declare it with --missing, or leave the row out with --where."
                raise self.error(index, column, f"not a number. {remedy}")
        self._refuse_thousands(column, raw)
        return self.codes.blank(values, column)

    def number_columns(self, columns: Sequence[str]) -> np.ndarray:
        """The `numbers` of each, as (row, column). Plain ones are read together, which wide tables need."""
        positions = [self._position(name) for name in columns]
        values = np.full((len(self), len(columns)), np.inf)
        has_labels = any(origin.dialect.value_codes for origin in self.origins)
        if self._points_are_decimal and not has_labels and None not in positions:
            values = cells_as_floats(self._cells[self.row].take(np.array(positions, int), axis=1))
        doubtful = np.isinf(values).any(axis=0)
        for at in range(len(columns)) if self.codes.entries else np.flatnonzero(doubtful).tolist():
            values[:, at] = self.numbers(columns[at]) if doubtful[at] else self.codes.blank(values[:, at], columns[at])
        return values

    def measurements(self, columns: str | Sequence[str]) -> np.ndarray:
        """As `numbers`, (row,) for a name or (row, column) for a list, but a code like -9999 is an error."""
        names = [columns] if isinstance(columns, str) else list(columns)
        values = self.number_columns(names)
        self.refuse_codes(values, names)
        return values[:, 0] if isinstance(columns, str) else values

    def refuse_codes(self, values: np.ndarray, columns: Sequence[str]) -> None:
        """Stop at a value that looks like a code among these (row, column) numbers, unless it was declared real."""
        alike: dict[frozenset[float], list[int]] = {}
        for at, column in enumerate(columns):
            alike.setdefault(frozenset(self.codes.real(column)), []).append(at)
        for real, chosen in alike.items():
            if code := find_code(values[:, chosen] if len(alike) > 1 else values, real):
                raise self.error(code.row, columns[chosen[code.column]], f"{code.problem} {code.remedy}")

    def equals(self, column: str, values: Iterable[object]) -> np.ndarray:
        """Which rows hold one of these values. An empty value stands for every kind of missing."""
        matches = set().union(*self._matches(column, values).values())
        return self.convert(column, matches.__contains__, bool)

    def meets(self, condition: Condition) -> np.ndarray:
        if condition.operator in _ORDERINGS:
            return _ORDERINGS[condition.operator](
                self.numbers(condition.column), cells.number(condition.values[0]) or 0.0
            )
        return self.equals(condition.column, condition.values) == (condition.operator == "=")

    def keep(self, mask: ArrayLike, reason: str) -> "Table":
        """The rows where `mask` is true. The others are counted under `reason`."""
        row = self.row[np.asarray(mask, bool)]
        count = self.left_out.get(reason, 0) + len(self) - len(row)
        return replace(self, row=row, left_out={**self.left_out, reason: count} if count else self.left_out)

    def with_blank_row(self) -> "Table":
        """With one more row at the end, in which every cell is missing."""
        return replace(
            self,
            row=np.append(self.row, len(self._cells)),
            _cells=np.vstack([self._cells, np.full(self._cells.shape[1], np.nan, object)]),
            _origin=np.append(self._origin, 0),
            _line=np.append(self._line, self._line[-1]),
        )

    def where(self, where: Where) -> "Table":
        """The rows that meet every condition."""
        table = self.keep(~self.damaged, "too few cells") if self._damaged else self
        # Equalities go first, so that `age!=89+` can clear the way for `age>50`.
        for condition in sorted(parse_where(where), key=lambda condition: condition.operator in _ORDERINGS):
            column, values = condition.column, condition.values
            mask = table.meets(condition)
            if not mask.any():
                self.check_encoding(values)
                seen = [label for label in dict.fromkeys(table.labels(column)) if label]
                raise MindreadError(
                    f"{self.name}: no row is left by the condition {quoted(condition)}. "
                    f"The values to choose from are {listed(seen) or 'all missing'}."
                )
            self._check_absent_values(condition)
            table = table.keep(mask, condition.failure)
        return table

    def frame(self) -> "pd.DataFrame":
        """The rows as a DataFrame, to write again with columns added."""
        import pandas as pd

        def restore(cell: object) -> object:
            return (None if cells.is_missing(cell) else cells.unescape(cell)) if isinstance(cell, str) else cell

        restored = [[restore(cell) for cell in self._cells[self.row, at]] for at in range(len(self.columns))]
        kept = [at for at, name in enumerate(self.columns) if name or any(cell is not None for cell in restored[at])]
        frame = pd.DataFrame({at: restored[at] for at in kept}).set_axis([self.columns[at] for at in kept], axis=1)
        if len({origin.stem for origin in self.origins}) > 1 and FILE_NAME not in self._positions:
            frame.insert(0, FILE_NAME, self.text(FILE_NAME))
        return frame

    def error(self, index: int | np.integer, column: str, problem: str) -> MindreadError:
        """An error about one cell: `trials.csv, row 12: "left" is "8+", <problem>`."""
        cell = str(self.raw(column)[index]).strip()
        if not (cell.isascii() or self.origins[self.origin[index]].dialect.is_unicode):
            problem += f" If that looks garbled, the file is not in UTF-8. {_AS_UTF_8}"
        return MindreadError(f"{self.locate(index)}: {quoted(self.find(column))} is {quoted(cell)}, {problem}")

    def check_encoding(self, texts: Sequence[str]) -> None:
        """Stop if these texts, which the user typed, could not be read from one of the files."""
        for message in filter(None, (origin.cannot_hold(texts) for origin in self.origins)):
            raise MindreadError(message)

    def _value_codes(self, column: str) -> dict[str, str]:
        by_file = [origin.dialect.value_codes for origin in self.origins if origin.dialect.value_codes]
        return {label: code for codes in by_file for label, code in codes.get(key(column), {}).items()}

    def _matches(self, column: str, values: Iterable[object]) -> dict[str, set[str]]:
        """The texts in a column that each value stands for. 0.5 is also 0.50, but IDs are text, and 007 is not 7."""
        meanings, is_missing = self.meanings(column), self.missing_test(column)
        by_text: dict[str, set[str]] = {}
        by_value: dict[str | float, set[str]] = {}
        for text in dict.fromkeys(map(str, self.raw(column))):
            for spelling in {key(text), ""} if is_missing(text) else {key(text)}:
                by_text.setdefault(spelling, set()).add(text)
            for meaning in meanings(text):
                by_value.setdefault(meaning, set()).add(text)
        found = {}
        for value in map(str, values):
            exact, equal = by_text.get(key(value), set()), by_value.get(cells.value_key(value), set())
            is_text = self._holds_ids(column) or (exact and any(map(cells.has_leading_zero, equal)))
            found[value] = exact if is_text else exact | equal
        return found

    def _holds_ids(self, column: str) -> bool:
        is_named_so = key(column) in {*self.id_keys, FILE_NAME} or is_id_name(column)
        return is_named_so and not self._value_codes(column)

    def _position(self, column: str) -> int | None:
        positions = self._positions.get(key(column))
        if positions is None:
            if key(column) != FILE_NAME:
                raise no_such_column(self.name, column, self.columns)
            return None
        if len(positions) == 1:
            return positions[0]
        first, *others = [at for at in positions if self.columns[at] == str(column).strip()] or positions
        if any(list(self._cells[:, first]) != list(self._cells[:, other]) for other in others):
            raise MindreadError(
                f"{self.name} has {len(others) + 1} columns named {quoted(column)}. Rename all but one."
            )
        return first

    @cached_property
    def _points_are_decimal(self) -> bool:
        dialects = [origin.dialect for origin in self.origins]
        return all((dialect.decimal_marks or {dialect.usual_mark}) == {"."} for dialect in dialects)

    @staticmethod
    def _mixes_forms(values: np.ndarray, text: str) -> bool:
        """Whether a column may have both 750 and 1.250. Few do, and the others need no closer look."""
        return bool(
            np.abs(values[values == np.rint(values)]).max(initial=0) >= 10 and _BARE_NUMBER.search(f"\n{text}\n")
        )

    def _refuse_thousands(self, column: str, raw: np.ndarray) -> None:
        """Each file is judged apart, with the rows that were left out, since files may come from two countries."""
        if not any(cells.may_be_thousands(cell) for cell in raw if type(cell) is str and len(cell) > 4):
            return
        everything = replace(self, row=np.arange(len(self._cells))).raw(column)
        edges = np.searchsorted(self._origin, np.arange(len(self.origins) + 1))
        for at in np.unique(self.origin):
            texts = dict.fromkeys(cell for cell in everything[edges[at] : edges[at + 1]] if type(cell) is str)
            dialect = self.origins[at].dialect
            if doubtful := cells.doubtful_thousands(texts, dialect.decimal_marks, dialect.usual_mark):
                mark = "," if "," in doubtful else "."
                for index in np.flatnonzero(self.origin == at):
                    if cells.may_be_thousands(str(raw[index])) and mark in str(raw[index]):
                        problem = "which may have a decimal mark or a thousands separator. Save it with plain numbers."
                        raise self.error(index, column, problem)

    def _check_absent_values(self, condition: Condition) -> None:
        if condition.operator in _ORDERINGS:
            return
        absent = [value for value, texts in self._matches(condition.column, condition.values).items() if not texts]
        self.check_encoding(absent)
        for value in filter(None, absent):
            texts = list(dict.fromkeys(map(str, self.raw(condition.column))))
            message = f"{self.name}: no row has {quoted(value)} in {quoted(condition.column)}."
            if equal := [text for text in texts if cells.value_key(text) == cells.value_key(value)]:
                raise MindreadError(f"{message} IDs are text: write it as the table does, {listed(equal)}.")
            warnings.warn(message + suggestion(value, texts[:1000]), MindreadWarning, stacklevel=3)


def no_such_column(table: str, column: str, columns: Sequence[str]) -> NoSuchColumn:
    names = [name for name in columns if name]
    advice = suggestion(column, names) or (f" Its columns are {listed(names)}." if names else " It is empty.")
    return NoSuchColumn(f"{table} has no column {quoted(column)}.{advice}")
