"""Codes for missing values, such as -9999: those that the user declared, and those that stand out undeclared."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mindread.files import cells
from mindread.files.where import split
from mindread.runtime.errors import MindreadError

type Missing = float | str | Iterable[float | str] | Mapping[str, object] | None

_LONG = [int(digit * n) for digit in "6789" for n in range(3, 11)]
_LONG += [10**n - less for n in range(3, 11) for less in (2, 3)]
_LONG += [round(10**n - fraction, 3) for n in range(3, 7) for fraction in (0.1, 0.01, 0.001)]
_SHORT = [99, 99.9, 99.99]
_WEAK = [66, 77, 88, 97, 98]
_GAPS = {
    stored(sign * code): gap
    for codes, gap in ((_LONG, 1.0), (_SHORT, 1.5), (_WEAK, 3.0))
    for code in codes
    for sign in (1, -1)
    for stored in (float, lambda code: float(np.float32(code)) if abs(code) < 10**7 else float(code))
} | dict.fromkeys([-1.0, -2.0, -3.0, -4.0, -7.0, -8.0, -9.0], 3.0)
"""The usual codes, and how far each must lie from the rest of its column, in units of the range of that rest."""
_USUAL = np.array(list(_GAPS))
_NEIGHBOURS = 6
_PEERS = 5


class Code(NamedTuple):
    """A value that looks like a code, the first cell that has it, and the range of the rest of that column."""

    value: float
    row: int
    column: int
    n_rows: int
    low: float
    high: float

    @property
    def text(self) -> str:
        return f"{self.value:.7g}" if abs(self.value) < 10**7 else f"{self.value:.0f}"

    @property
    def problem(self) -> str:
        """To follow `"iq" is -9999, `."""
        rows = f"{self.n_rows:,} rows have it, and " if self.n_rows > 1 else ""
        return (
            f"which looks like a code for a missing value: {rows}the rest run from {self.low:.4g} to {self.high:.4g}."
        )

    @property
    def remedy(self) -> str:
        return f'Declare it with --missing={self.text} or, if it is a real value, with --missing="not {self.text}".'


@dataclass(frozen=True)
class Codes:
    """What `missing=` says. Each entry is a column ("" for all), a value, and whether that value is missing or real."""

    entries: tuple[tuple[str, str, bool], ...] = ()

    @classmethod
    def of(cls, missing: "Missing | Codes") -> "Codes":
        """From `-999`, `"-999,999"`, `"age=99"`, `"not 999"`, a list of those, or a dict of them by column."""
        if missing is None or isinstance(missing, Codes):
            return missing or cls()
        stated = []
        if isinstance(missing, Mapping):
            stated = [(str(column), value) for column, values in missing.items() for value in _items(values)]
        else:
            for item in _items(missing):
                column, _, values = item.rpartition("=")
                stated += [(column.strip(), value) for value in split(values)]
        entries = []
        for column, value in stated:
            if column.endswith(("!", "<", ">", "=")) or re.search(r"[<>]=?\s*-?\d", value):
                raise MindreadError('missing takes values, like -999, age=99 or "not 999". For a range, use where.')
            is_real = value.startswith("not ") and cells.number(value[4:]) is not None
            entries.append((column, value[4:].strip() if is_real else value, not is_real))
        return cls(tuple(entries))

    def saved(self) -> list[str]:
        """As JSON values, which `Codes.of` reads back."""
        texts = []
        for column, value, is_missing in self.entries:
            value = '"' + value.replace('"', '""') + '"' if set(value) & set(',"') else value
            texts.append((f"{column}=" if column else "") + (value if is_missing else f"not {value}"))
        return texts

    def columns(self) -> list[str]:
        """Those that have codes of their own."""
        return list(dict.fromkeys(column for column, _, _ in self.entries if column))

    def within(self, has: Callable[[str], bool]) -> "Codes":
        """Without what is said of the columns that a table lacks."""
        return Codes(tuple(entry for entry in self.entries if not entry[0] or has(entry[0])))

    def missing(self, column: str = "") -> set[str | float]:
        """The values that are missing in this column, each as its `cells.value_key`."""
        return {value for value, is_missing in self._in(column).items() if is_missing}

    def real(self, column: str = "") -> set[float]:
        return {float(value) for value, is_missing in self._in(column).items() if not is_missing}

    def blank(self, values: np.ndarray, column: str = "") -> np.ndarray:
        """These floats, with NaN for each declared code."""
        codes = [code for code in self.missing(column) if not isinstance(code, str)]
        if not codes:
            return values
        with np.errstate(over="ignore"):
            return np.where(np.isin(values, [*codes, *np.array(codes, np.float32)]), np.nan, values)

    def _in(self, column: str) -> dict[str | float, bool]:
        """What is said of one column overrides what is said of all."""
        names = ["", cells.key(column)] if self.entries else []
        return {
            cells.value_key(value): is_missing
            for name in names
            for own, value, is_missing in self.entries
            if cells.key(own) == name
        }


def _items(values: Any) -> list[str]:
    items = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    for item in items:
        if isinstance(item, bool) or not isinstance(item, str | int | float | np.number):
            raise MindreadError(f"missing has {cells.quoted(item)}. List the codes for missing values, like [-999].")
    return list(map(str, items))


def find_code(values: ArrayLike, real: Collection[float] = ()) -> Code | None:
    """The first of the usual codes that stands apart from the rest of its column, in (row,) or (row, column) floats.

    NaN and masked cells are passed over, and the values in `real` are taken as measurements.
    """
    table = np.ma.filled(values.astype(float), np.nan) if isinstance(values, np.ma.MaskedArray) else np.asarray(values)
    if not table.size:
        return None
    table = table.reshape(len(table), -1)
    usual = _USUAL[~np.isin(_USUAL, [*real, *np.array(list(real), np.float32)])]
    lowest, highest = np.fmin.reduce(table), np.fmax.reduce(table)
    candidates = set(usual.tolist())
    peers: dict[float, np.ndarray] = {}
    for column in np.flatnonzero(np.isin(lowest, usual) | np.isin(highest, usual)):
        own = table[:, column].astype(float)
        found = _apart(own[np.isfinite(own)], candidates)
        if found is None:
            continue
        value, low, high = found
        if value not in peers:
            peers[value] = _medians_of_columns_near(table, value)
        # Among thousands of sparse counts, some column's one large value is 99 by chance. Columns like it show that.
        if np.count_nonzero(np.abs(peers[value] - np.nanmedian(own)) <= (high - low) / 4) < _PEERS:
            rows = np.flatnonzero(own == value)
            return Code(value, int(rows[0]), int(column), len(rows), low, high)
    return None


def _medians_of_columns_near(table: np.ndarray, code: float) -> np.ndarray:
    low, high = sorted([code / 1.5, code * 1.5])
    near = ((table > low) & (table < high) & (table != code)).any(axis=0)
    return np.nanmedian(table[:, near], axis=0) if near.any() else np.empty(0)


def _apart(column: np.ndarray, usual: set[float]) -> tuple[float, float, float] | None:
    """A code at either end of one column, and the range of the rest. Codes may come together, as 998 and 999 do."""
    distinct, counts = np.unique(column, return_counts=True)
    for sign in (-1, 1):
        values, times = sign * distinct[::sign], counts[::sign]  # the end in question is now the high one
        start = 0
        while start < len(values) - 2 and values[start] < -90 and sign * values[start] in usual:
            start += 1  # past any codes at the other end
        for at in range(len(values) - 1, start, -1):
            if values[at] <= 0 or sign * values[at] not in usual:
                break
            rest, gap = values[start:at], _GAPS[sign * values[at]]
            only_negative = (
                sign < 0 and rest[-1] <= 0 and _is_stray_negative(values[at], times[at], rest, times[start:at])
            )
            if only_negative or _is_far(values[at], times[at], rest, times[start:at], gap):
                low, high = sorted(sign * rest[[0, -1]] + 0.0)
                return float(sign * values[-1]), float(low), float(high)
    return None


def _is_far(code: float, count: int, rest: np.ndarray, counts: np.ndarray, least_gap: float) -> bool:
    """Whether a code lies too far above the rest, which are distinct and sorted, to be their tail or last level."""
    gap, spread = code - rest[-1], rest[-1] - rest[0]
    if len(rest) == 1:
        return least_gap == 1 and code > 20 * abs(rest[0])
    if len(rest) >= 20 and count >= 5 * counts[-_NEIGHBOURS:].max() and code > 9:
        least_gap = 0.25  # a pile of one value, out beyond a thin tail
    if gap <= least_gap * spread:
        return False
    # Skewed data and levels that double have even steps on a log scale.
    tail = np.log(rest[rest > 0][-_NEIGHBOURS:])
    return len(tail) < 2 or np.log(code) - tail[-1] > (2 if code > 100 else 3) * np.diff(tail).mean()


def _is_stray_negative(code: float, count: int, rest: np.ndarray, counts: np.ndarray) -> bool:
    """Whether the only negative value is not just the next step below the rest. All the signs are reversed here."""
    if len(rest) < 3 or (len(rest) < 10 and code <= -rest[0] <= 2 * code):
        return False  # contrasts such as -1, 0, 1
    if code > 9 and len(rest) >= 10:
        return True
    gap, steps = code - rest[-1], np.diff(rest[-_NEIGHBOURS:])
    if count == 1 and 1 < code < 9:
        return gap > max(4 * steps.mean(), rest[-1] - rest[0])  # a rare code, and a likely change in a score
    nearest = np.repeat(rest[-_NEIGHBOURS:], np.minimum(counts[-_NEIGHBOURS:], _NEIGHBOURS))[-_NEIGHBOURS:]
    is_sharp_edge = gap > 10 * np.diff(nearest).mean()
    return gap > 1.5 * steps.mean() and (is_sharp_edge or gap > max(4 * steps.mean(), 0.3 * (rest[-1] - rest[0])))
