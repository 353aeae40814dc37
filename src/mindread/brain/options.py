"""The options of a study, under the names that Python and the command share."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mindread.brain.finding import columns_named
from mindread.files.where import parse_where, split
from mindread.runtime.errors import MindreadError


@dataclass(frozen=True)
class Options:
    """`label` is the column to predict, which `regress` calls its `target`."""

    label: str
    regression: bool
    positive: str | None
    negative: str | None
    images: list[str]
    features: list[str]
    join: list[Any]
    participant: str | None
    where: list[str]
    mask: list[str]
    atlas: list[str]
    confounds: list[str]
    categorical: list[str] | None
    groups: str | None
    strata: str | None
    blocks: str | None
    standardise_within: str | None
    cv: Any
    repeats: int | None
    permutations: int
    seed: int

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Options":
        """Take one value or several wherever an option can repeat."""
        values: dict[str, Any] = {field.name: given.get(field.name) for field in fields(cls)}
        values |= {name: list(map(str, several(values[name]))) for name in ("images", "features", "mask", "atlas")}
        values |= {name: names(values[name]) for name in ("confounds", "categorical") if values[name] is not None}
        values |= {name: str(values[name]) for name in ("positive", "negative") if values[name] is not None}
        values |= {"join": several(values["join"]), "where": list(map(str, parse_where(values["where"])))}
        values["features"] = _gathered(values["features"], values["join"])
        values["confounds"] = values["confounds"] or []
        options = cls(**values)
        if not (options.images or options.features):
            raise MindreadError("There is nothing to predict from. Give --images, --features or both.")
        for name in ("mask", "atlas", "standardise_within"):
            if values[name] and not options.images:
                raise MindreadError(f"--{name.replace('_', '-')} applies to images. Give --images, or leave it out.")
        for name in ("mask", "atlas"):
            if len(values[name]) not in (0, 1, len(options.images)):
                raise MindreadError(f"Give one --{name} for all the images, or one for each --images.")
        return options

    @property
    def design_columns(self) -> list[str]:
        """The columns that shape the folds, the permutations and the images' scaling."""
        return [name for name in (self.groups, self.strata, self.blocks, self.standardise_within) if name]

    @property
    def image_columns(self) -> list[str]:
        return [name for images in self.images for name in columns_named(images)]

    def saved(self) -> dict[str, Any]:
        """As JSON. A DataFrame or a splitter is only named."""
        join = [os.fspath(table) if isinstance(table, str | os.PathLike) else "DataFrame" for table in self.join]
        return vars(self) | {"join": join, "cv": self.cv if isinstance(self.cv, int | str) else repr(self.cv)}


def _gathered(features: list[str], join: list[Any]) -> list[str]:
    """Each glob, list or joined table is a modality. Columns that are named one by one make one together."""
    tables = {Path(table) for table in join if isinstance(table, str | os.PathLike)}
    single = [entry for entry in features if not set(entry) & set('*?[,"') and Path(entry) not in tables]
    return [entry for entry in features if entry not in single] + [",".join(single)] * bool(single)


def several(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple | np.ndarray | pd.Index) else [value]


def names(value: str | Iterable[str]) -> list[str]:
    return split(value) if isinstance(value, str) else list(map(str, value))
