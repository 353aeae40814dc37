"""Confounds, coded as the columns of a regression."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from mindread.decoding.curves import bends, most_bends, place_knots
from mindread.files.cells import key
from mindread.runtime.errors import MindreadError, MindreadWarning

_NAMES_A_CODE = re.compile(r"(?<![a-z])(site|scanner|cent(re|er)|batch|cohort|hospital|code|id)s?(id|no|num)?(?![a-z])")
_NAMES_A_QUANTITY = re.compile(r"(?<![a-z])(age|years?|months?|days?|education|iq|volume|voxels)(?![a-z])")
_FEW_CODES, _ROWS_A_CODE = 20, 3


@dataclass(frozen=True)
class Confound:
    """Each level has a column. A quantity has no levels, but a column for itself, over `scale`, and for each bend."""

    name: str
    levels: list[str]
    centre: list[float]  # each level's share of the rows, or the means that are taken off a quantity's columns
    scale: float
    knots: list[float] = field(default_factory=list)  # of a quantity's curve

    @property
    def words(self) -> str:
        if self.levels:
            return f"{self.name} as {len(self.levels)} categories"
        return f"{self.name} as " + (f"a spline with {len(self.knots) - 2} knots" if self.knots else "a straight line")


@dataclass(frozen=True)
class Confounds:
    """How a table of confounds becomes a design. A level that training never saw gets the training rows' average."""

    columns: tuple[Confound, ...] = ()

    @classmethod
    def learn(cls, table: pd.DataFrame | None, categorical: Sequence[str] | str | None = None) -> "Confounds":
        """Text is categorical, and so are the columns named by `categorical`. If that is None, codes are guessed."""
        table = pd.DataFrame() if table is None else table
        declared = None if categorical is None else [str(name) for name in np.atleast_1d(np.array(categorical, object))]
        if unknown := set(declared or ()) - set(map(str, table)):
            raise MindreadError(
                f'categorical names "{min(unknown)}", which is not among the confounds. Add it to them.'
            )
        coded = [
            str(name) in (declared or ()) or _is_categorical(str(name), column, guess=declared is None)
            for name, column in table.items()
        ]
        n_bends = most_bends(len(table), coded.count(False))
        return cls(
            tuple(
                _learn_levels(str(name), column) if is_code else _learn_curve(str(name), column, n_bends)
                for (name, column), is_code in zip(table.items(), coded, strict=True)
            )
        )

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def design(self, table: pd.DataFrame | None, n_rows: int) -> np.ndarray:
        """(row, q): a column of ones, then each confound's."""
        given = {} if table is None else {str(name): column for name, column in table.items()}
        parts = [np.ones((n_rows, 1))]
        for confound in self.columns:
            if confound.name not in given:
                raise MindreadError(
                    f'The confound "{confound.name}" is missing. The model was trained with it; add it.'
                )
            column = given[confound.name]
            if confound.levels:
                found = pd.Index(confound.levels).get_indexer(_levels(confound.name, column))
                parts.append(np.vstack([np.eye(len(confound.levels)), confound.centre])[found])
            else:
                values = _quantity(confound.name, column)
                parts.append(np.column_stack([values, bends(values, confound.knots)]) - confound.centre)
                parts[-1][:, 0] /= confound.scale
        return np.hstack(parts)

    def spans(self) -> Iterator[tuple[Confound, slice]]:
        """Each confound, and its columns in the design."""
        start = 1
        for confound in self.columns:
            yield confound, slice(start, start + len(confound.centre))
            start += len(confound.centre)

    def category_spans(self) -> list[slice]:
        """The columns of each confound that has levels, from the one with most levels."""
        spans = [span for confound, span in self.spans() if confound.levels]
        return sorted(spans, key=lambda span: span.start - span.stop)

    def categories(self, design: np.ndarray) -> list[np.ndarray]:
        """Each row's level in each of those."""
        return [design[:, span].argmax(axis=1) for span in self.category_spans()]

    def as_trained_on(self, design: np.ndarray, train: np.ndarray) -> np.ndarray:
        """`design` as it would have been coded from the rows `train` alone."""
        for span in self.category_spans():
            if not (shares := design[train, span].mean(0)).all():
                design = design.copy()
                design[design[:, span] @ shares == 0, span] = shares
        return design

    def to_dict(self) -> dict[str, Any]:
        return {"columns": [asdict(column) for column in self.columns]}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Confounds":
        return cls(tuple(Confound(**column) for column in stored["columns"]))


def _learn_levels(name: str, column: pd.Series) -> Confound:
    levels, counts = np.unique(_levels(name, column), return_counts=True)
    if len(levels) > max(len(column) / 2, 2):
        raise MindreadError(
            f'The confound "{name}" has {len(levels):,} categories in {len(column):,} rows, so removing it would '
            "leave next to nothing. If it is a quantity, make every value a number."
        )
    return Confound(name, levels.tolist(), (counts / len(column)).tolist(), 1.0)


def _learn_curve(name: str, column: pd.Series, n_bends: int) -> Confound:
    values = _quantity(name, column)
    knots = place_knots(values, n_bends)
    centre = [float(values.mean()), *bends(values, knots).mean(axis=0).tolist()]
    return Confound(name, [], centre, float(values.std()) if np.ptp(values) else 1.0, knots)


def _is_categorical(name: str, column: pd.Series, guess: bool) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    numbers = pd.to_numeric(column.dropna(), errors="coerce").astype(float)
    if 0.8 < numbers.notna().mean() < 1 and numbers.nunique() > _FEW_CODES:
        return False  # a quantity with a few cells such as "89+", which `_quantity` will name
    if numbers.isna().any():
        return True
    words, n_values = re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower(), numbers.nunique()
    if not guess or (numbers % 1 != 0).any() or _NAMES_A_QUANTITY.search(words):
        return False
    if _NAMES_A_CODE.search(words):
        return True
    if n_values <= 2 or n_values * _ROWS_A_CODE > len(numbers):
        return False  # two codes are removed alike either way
    as_codes = n_values <= _FEW_CODES
    warnings.warn(
        f'The confound "{name}" has {n_values} whole-number values, so it could be codes or a quantity. It was taken '
        f"as {'codes' if as_codes else 'a quantity'}. To settle it, list the confounds that are codes in categorical.",
        MindreadWarning,
        stacklevel=2,
    )
    return bool(as_codes)


def _levels(name: str, column: pd.Series) -> np.ndarray:
    codes, values = pd.factorize(column)
    if (codes < 0).any():
        raise MindreadError(
            f'The confound "{name}" is missing in row {codes.argmin() + 1}. Fill it in, or drop the row.'
        )
    return np.array([key(str(value)) for value in values], object)[codes]


def _quantity(name: str, column: pd.Series) -> np.ndarray:
    values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    if not np.isfinite(values).all():
        row = int(np.isfinite(values).argmin())
        found = "missing" if pd.isna(column.iloc[row]) else f'"{column.iloc[row]}", not a number,'
        raise MindreadError(f'The confound "{name}" is {found} in row {row + 1}. Correct it, or drop the row.')
    return values
