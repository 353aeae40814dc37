"""A table whose columns are read on demand as labels or numbers, and whose rows remember where they came from."""

import fnmatch
import operator
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mindread.files import cells
from mindread.files.cells import key, listed, quoted, suggestion
from mindread.files.codes import Codes, find_code
from mindread.files.where import Condition, Where, parse_where, split
from mindread.runtime.errors import MindreadError, MindreadWarning

if TYPE_CHECKING:
    import pandas as pd

FILE_NAME = "file_name"
"""A column that every table has: the name of each row's file, without its ending."""

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Origin(NamedTuple):
    """The file, or one of the files pasted into it, that some rows came from."""

    name: str
    stem: str
    folder: Path
    decimal_marks: set[str]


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

    def __len__(self) -> int:
        return len(self.row)

    @property
    def origin(self) -> np.ndarray:
        """Each row's position in `origins`."""
        return self._origin[self.row]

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
        return self.convert(column, self.missing_test(column, spellings), bool)

    def missing_test(self, column: str, spellings: frozenset[str] = cells.MISSING) -> Callable[[str], bool]:
        """A function that says whether a cell's text is missing in this column, by its spelling or a declared code."""
        declared = set() if key(column) in {*self.id_keys, FILE_NAME} else self.codes.missing(column)
        return lambda text: cells.is_missing(text, spellings) or (bool(declared) and cells.value_key(text) in declared)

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
        if all("." in origin.decimal_marks for origin in self.origins):
            with suppress(ValueError, TypeError, OverflowError):
                values = raw.astype(float)
                # Python alone reads 1_000 and inf as numbers.
                if not np.isinf(values).any() and "_" not in "".join([cell for cell in raw if type(cell) is str]):
                    return self.codes.blank(values, column)
        values = self.convert(column, lambda text: np.nan if (value := cells.number(text)) is None else value, float)
        is_missing = self.missing_test(column, cells.NO_VALUE)
        for index in np.flatnonzero(np.isnan(values)) if strict else ():
            if not is_missing(str(raw[index])):
                raise self.error(index, column, "not a number. Correct it, or leave the row out with --where.")
        self._refuse_thousands(column, raw)
        return self.codes.blank(values, column)

    def measurements(self, columns: str | Sequence[str]) -> np.ndarray:
        """As `numbers`, (row,) for a name or (row, column) for a list, but a code like -9999 is an error."""
        names = [columns] if isinstance(columns, str) else list(columns)
        values = np.empty((len(self), len(names)))
        for at, name in enumerate(names):
            values[:, at] = self.numbers(name)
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
        wanted = {cells.value_key(value) for value in values}
        is_missing = self.missing_test(column)
        return self.convert(
            column, lambda text: cells.value_key(text) in wanted or ("" in wanted and is_missing(text)), bool
        )

    def keep(self, mask: ArrayLike, reason: str) -> "Table":
        """The rows where `mask` is true. The others are counted under `reason`."""
        row = self.row[np.asarray(mask, bool)]
        count = self.left_out.get(reason, 0) + len(self) - len(row)
        return replace(self, row=row, left_out={**self.left_out, reason: count} if count else self.left_out)

    def where(self, where: Where) -> "Table":
        """The rows that meet every condition."""
        table = self
        # Equalities go first, so that `age!=89+` can clear the way for `age>50`.
        for condition in sorted(parse_where(where), key=lambda condition: condition.operator in _ORDERINGS):
            column, values = condition.column, condition.values
            if condition.operator in _ORDERINGS:
                mask = _ORDERINGS[condition.operator](table.numbers(column), cells.number(values[0]) or 0.0)
            else:
                mask = table.equals(column, values) == (condition.operator == "=")
            if not mask.any():
                seen = [label for label in dict.fromkeys(table.labels(column)) if label]
                raise MindreadError(
                    f"{self.name}: no row is left by the condition {quoted(condition)}. "
                    f"The values to choose from are {listed(seen) or 'all missing'}."
                )
            self._warn_of_absent_values(condition)
            table = table.keep(mask, f"not {condition}" if condition.operator != "!=" else _negated(condition))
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
        return MindreadError(f"{self.locate(index)}: {quoted(self.find(column))} is {quoted(cell)}, {problem}")

    def _position(self, column: str) -> int | None:
        if not self.has(column):
            raise no_such_column(self.name, column, self.columns)
        positions = self._positions.get(key(column))
        if positions is None:
            return None
        first, *others = [at for at in positions if self.columns[at] == str(column).strip()] or positions
        if any(list(self._cells[:, first]) != list(self._cells[:, other]) for other in others):
            raise MindreadError(
                f"{self.name} has {len(others) + 1} columns named {quoted(column)}. Rename all but one."
            )
        return first

    def _refuse_thousands(self, column: str, raw: np.ndarray) -> None:
        """The mark in 1,234 is decimal only if its column shows so, or, where that shows nothing, its file."""
        texts = {cell for cell in raw if isinstance(cell, str)}
        shown = cells.decimal_marks(texts)
        doubts = {text: "," if "," in text else "." for text in texts if cells.may_be_thousands(text)}
        for index, (cell, origin) in enumerate(zip(raw, self.origin, strict=True)) if doubts else ():
            mark = doubts.get(cell) if isinstance(cell, str) else None
            if mark and mark not in (shown or self.origins[origin].decimal_marks):
                problem = "which may have a decimal mark or a thousands separator. Save it with plain numbers."
                raise self.error(index, column, problem)

    def _warn_of_absent_values(self, condition: Condition) -> None:
        if condition.operator in _ORDERINGS:
            return
        texts = list(dict.fromkeys(map(str, self.raw(condition.column))))
        present = {"", *map(cells.value_key, texts)}
        for value in condition.values:
            if cells.value_key(value) not in present:
                message = f"{self.name}: no row has {quoted(value)} in {quoted(condition.column)}."
                warnings.warn(message + suggestion(value, texts[:1000]), MindreadWarning, stacklevel=3)


def no_such_column(table: str, column: str, columns: Sequence[str]) -> MindreadError:
    names = [name for name in columns if name]
    advice = suggestion(column, names) or (f" Its columns are {listed(names)}." if names else " It is empty.")
    return MindreadError(f"{table} has no column {quoted(column)}.{advice}")


def _negated(condition: Condition) -> str:
    return str(condition._replace(operator="="))
