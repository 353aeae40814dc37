"""Participants, conditions, noise levels and distributions by name."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from mindread.files.cells import key
from mindread.runtime.errors import MindreadError


class Labels(tuple[str, ...]):
    """Users' labels, which match whatever their case or spacing, and whether written 1 or 1.0."""

    @classmethod
    def among(cls, columns: Iterable[Iterable[Any] | None]) -> "Labels":
        """The distinct labels in natural order. A column that is None counts as the empty label."""
        found: dict[str, str] = {}
        for column in columns:
            for label in [""] if column is None else dict.fromkeys(column):
                found.setdefault(key(str(label)), str(label))
        return cls(sorted(found.values(), key=_natural))

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {key(label): at for at, label in enumerate(self)}

    def find(self, label: Any) -> int | None:
        return self._positions.get(key(str(label)))

    def position(self, label: Any, what: str) -> int:
        if (at := self.find(label)) is not None:
            return at
        choices = ", ".join(filter(None, self[:12]))
        if len(self) > 12:
            choices += ", ..."
        problem = f'There is no {what} "{label}".' if label != "" else f"No {what} is given."
        raise MindreadError(f"{problem} Choose one of: {choices}." if choices else f"{problem} This fit has none.")

    def positions(self, column: np.ndarray | None, n: int, what: str) -> np.ndarray:
        if column is None:
            return np.full(n, self.position("", what))
        found = {label: self.position(label, what) for label in dict.fromkeys(column)}
        return np.array([found[label] for label in column], int)


def _natural(label: str) -> tuple[float, list[str]]:
    try:
        return float(np.nan_to_num(float(label), nan=np.inf)), []
    except ValueError:
        return np.inf, [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", label.casefold())]


def groups_of(codes: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Each distinct code, with the positions that have it."""
    order = np.argsort(codes, kind="stable")
    distinct, starts = np.unique(codes[order], return_index=True)
    return list(zip(distinct.tolist(), np.split(order, starts[1:]), strict=False))
